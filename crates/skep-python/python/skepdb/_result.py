"""What statements give: rows, and the counts of a write."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from . import _display, _native
from ._errors import Error
from ._frames import library

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow
    from typing_extensions import Self


class WriteResult:
    """What a write did."""

    def __init__(self, written: _native.Written, committed: Mapping[int, int]) -> None:
        self._inserted, self._updated, self._deleted, self._version, self._table = written
        self._committed = committed

    @property
    def rows_inserted(self) -> int:
        """New rows."""
        return self._inserted

    @property
    def rows_updated(self) -> int:
        """Rows that got a new version."""
        return self._updated

    @property
    def rows_deleted(self) -> int:
        """Rows deleted or overwritten."""
        return self._deleted

    @property
    def version(self) -> int | None:
        """The table's version after the write. In a transaction it is None until that commits a change to the table."""
        return self._committed.get(self._table, self._version)

    def _counts(self) -> dict[str, int | None]:
        return {name: getattr(self, name) for name in ("rows_inserted", "rows_updated", "rows_deleted", "version")}

    def __repr__(self) -> str:
        return f"WriteResult({', '.join(f'{name}={value}' for name, value in self._counts().items())})"


class _Stream:
    """A capsule that has been made already, as the libraries expect to be given one."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._capsule


class Result(WriteResult):
    """The rows of a query or a scan, at the snapshot of the call that made it. They are read as they are needed.

    `to_arrow`, `to_pandas` and `to_polars` read all rows and keep them, so they can be called again. A result that
    is streamed, by `to_reader`, by iterating or as a frame, can be read once. Its snapshot is held until all rows
    have been read, or it is closed or collected.

    The result of a statement that changes rows has no rows, and has the counts of a `WriteResult`.

    >>> wh.sql("SELECT id FROM orders WHERE status = 'PAID' ORDER BY id").to_arrow().to_pydict()
    {'id': [1, 2]}
    """

    def __init__(
        self, rows: _native.Rows, written: _native.Written | None = None, committed: Mapping[int, int] | None = None
    ) -> None:
        super().__init__(written or (0, 0, 0, None, 0), {} if committed is None else committed)
        self._rows = rows
        self._is_write = written is not None

    @property
    def schema(self) -> pyarrow.Schema:
        """Its columns. Needs pyarrow."""
        return library("pyarrow").schema(self)

    def to_arrow(self) -> pyarrow.Table:
        """All rows as a pyarrow table."""
        pyarrow = library("pyarrow")
        self._rows.load()
        return pyarrow.table(self)

    def to_pandas(self) -> pandas.DataFrame:
        """All rows as a pandas DataFrame. Needs pyarrow too.

        No value is changed: a column of integers or booleans that has a NULL gets pandas' nullable type, and a nested
        one an `ArrowDtype`. For other choices, call `to_arrow().to_pandas(...)`.
        """
        pandas, types, table = library("pandas"), library("pyarrow").types, self.to_arrow()

        def convert(values: Any) -> Any:
            if types.is_nested(values.type):
                return values.to_pandas(types_mapper=pandas.ArrowDtype)
            if values.null_count and types.is_integer(values.type):
                return values.to_pandas(types_mapper=lambda _: pandas.api.types.pandas_dtype(_nullable(values.type)))
            if values.null_count and types.is_boolean(values.type):
                return values.to_pandas(types_mapper=lambda _: pandas.BooleanDtype())
            return values.to_pandas()

        # By position, since a query may give two columns one name.
        frame = pandas.DataFrame(dict(enumerate(map(convert, table.columns))), index=pandas.RangeIndex(len(table)))
        return frame.set_axis(table.column_names, axis="columns")

    def to_polars(self) -> polars.DataFrame:
        """All rows as a Polars DataFrame."""
        make = library("polars").DataFrame
        self._rows.load()
        frame: polars.DataFrame = make(self)
        return frame

    def to_reader(self) -> pyarrow.RecordBatchReader:
        """The rows as a pyarrow reader, which holds a few batches at a time."""
        return library("pyarrow").RecordBatchReader.from_batches(self.schema, iter(self))

    def close(self) -> None:
        """Lets go of its snapshot and its rows."""
        self._rows.close()

    def _parts(self) -> Iterator[_Stream]:
        return map(_Stream, self._rows.batches())

    def __iter__(self) -> Iterator[pyarrow.RecordBatch]:
        """The rows as pyarrow batches."""
        read = library("pyarrow").RecordBatchReader.from_stream
        return (batch for part in self._parts() for batch in read(part))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.stream()

    def __arrow_c_schema__(self) -> object:
        return self._rows.schema()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        try:
            return super().__repr__() if self._is_write else _display.text(self._rows)
        except Error as error:
            return f"<skepdb.Result: {error}>"

    def _repr_html_(self) -> str | None:
        try:
            return None if self._is_write else _display.html(self._rows)
        except Error:
            return None


def _nullable(integer: pyarrow.DataType) -> str:
    return str(integer).replace("uint", "UInt").replace("int", "Int")
