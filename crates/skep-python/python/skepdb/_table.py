"""A table's handle."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any, Literal

from . import _display, _native, _polars
from ._errors import Error, InvalidError
from ._frames import Frame, library, merges_schema, names, streams_of
from ._parameters import Parameters, condition, statement
from ._result import Result, WriteResult

if TYPE_CHECKING:
    import polars
    import pyarrow

    from ._warehouse import Scope


class Table:
    """A table. From a `Warehouse`, each call sees the latest commit and is a transaction of its own. From a
    `Transaction`, each call is a statement of that.

    Conditions are SQL on the table's columns, with `?` or `:name` for the values in `params`. A table is also a
    frame: each read of it is a new scan.

    >>> orders = wh.table("orders")
    >>> orders.upsert(pyarrow.table({"id": [3, 4], "status": ["PAID", "NEW"]}), on="id")
    WriteResult(rows_inserted=1, rows_updated=1, rows_deleted=0, version=2)
    >>> orders.count("status = ?", ["PAID"])
    3
    """

    def __init__(self, native: _native.Table, scope: Scope) -> None:
        self._native = native
        self._scope = scope

    @property
    def name(self) -> str:
        """Its full name, `database.table`."""
        return self._native.describe()["name"]

    @property
    def schema(self) -> pyarrow.Schema:
        """Its columns, partition columns included. Needs pyarrow."""
        return library("pyarrow").schema(self)

    @property
    def format(self) -> str:
        """`"parquet"`, `"orc"`, `"delta"` or `"csv"`."""
        return self._native.describe()["format"]

    @property
    def partition_by(self) -> list[str]:
        """The names of its partition columns."""
        return self._native.describe()["partition_by"]

    @property
    def location(self) -> str:
        """The absolute path of its directory."""
        return self._native.describe()["location"]

    @property
    def properties(self) -> dict[str, str]:
        """A copy of its properties."""
        return self._native.describe()["properties"]

    @property
    def version(self) -> int:
        """The number of its last commit. Its creation is 0, and compactions do not count."""
        return self._native.version()

    def app_version(self, app_id: str) -> int | None:
        """The last version that `app_id` has committed to this table."""
        return self._native.app_version(app_id)

    def count(self, filter: str | None = None, params: Parameters = None) -> int:
        """The number of its rows, or of those that match."""
        return self._native.count(condition(filter, params))

    def scan(
        self,
        columns: Iterable[str] | None = None,
        filter: str | None = None,
        version: int | None = None,
        *,
        timestamp: datetime | None = None,
        params: Parameters = None,
        row_ids: bool = False,
    ) -> Result:
        """Reads rows from one snapshot.

        Args:
            columns: The columns to read, in this order. The default is all.
            filter: A condition, such as `"amount > 10"`. It also skips partitions, files and row groups.
            version: An earlier version to read, with the columns that the table had then.
            timestamp: Picks the last version at or before this time, which is in UTC if it has no zone.
            params: The values of the filter's parameters.
            row_ids: Whether to put the column `ROW__ID` first.
        """
        wanted = None if columns is None else names(columns)
        return Result(self._native.scan(wanted, condition(filter, params), _as_of(version, timestamp), row_ids))

    def scan_polars(self, version: int | None = None) -> polars.LazyFrame:
        """The table as a Polars LazyFrame, which reads only the columns, files and row groups that a query needs.

        Each scan that Polars runs sees the latest commit, unless `version` is given or the table is a transaction's.
        """
        return _polars.lazy_frame(lambda columns, filter, params: self.scan(columns, filter, version, params=params))

    def append(self, frame: Frame, *, schema_mode: Literal["merge"] | None = None) -> WriteResult:
        """Adds rows. Columns match by name, and a nullable one that the frame lacks is NULL.

        With `schema_mode="merge"`, columns that the table lacks are added to it.
        """
        merges = merges_schema(schema_mode)
        return self._result(self._native.append(streams_of(frame), merges))

    def overwrite(
        self,
        frame: Frame,
        where: str | None = None,
        params: Parameters = None,
        *,
        schema_mode: Literal["merge"] | None = None,
    ) -> WriteResult:
        """Replaces all rows, or those that match `where`, which the new rows must then match too."""
        replaced, merges = condition(where, params), merges_schema(schema_mode)
        return self._result(self._native.overwrite(streams_of(frame), replaced, merges))

    def upsert(
        self,
        frame: Frame,
        on: str | Iterable[str],
        order_by: str | Iterable[str] | None = None,
        delete_when: str | None = None,
        *,
        schema_mode: Literal["merge"] | None = None,
    ) -> WriteResult:
        """Updates the rows whose keys the frame has, and inserts its other rows. The frame is held in memory.

        Args:
            frame: The rows. A column that it lacks keeps its old value.
            on: The key's columns. A key may not be NULL, nor be repeated without `order_by`.
            order_by: Of the rows with one key, only the one that is greatest in these columns counts.
            delete_when: A condition on the frame's columns. A row that matches deletes its key.
            schema_mode: With `"merge"`, columns that the table lacks are added to it, but for those of `order_by`
                and `delete_when`, which need not be in the table.
        """
        deletes, merges = condition(delete_when, None), merges_schema(schema_mode)
        return self._result(self._native.upsert(streams_of(frame), names(on), names(order_by), deletes, merges))

    def update(
        self, values: Mapping[str, Any], where: str | None = None, params: Mapping[str, Any] | None = None
    ) -> WriteResult:
        """Changes all rows, or those that match `where`.

        Args:
            values: Each column's new value. A `str` is SQL, as in `{"qty": "qty + 1", "status": "'PAID'"}`. Anything
                else is the value itself.
            where: A condition.
            params: The values of each `:name` in `values` and `where`.
        """
        if not isinstance(params, Mapping | None):
            raise TypeError("an update has several expressions, so its params must be a dict for :name")
        assigned = [
            (column, statement(value, params) if isinstance(value, str) else statement("?", [value]))
            for column, value in values.items()
        ]
        return self._result(self._native.update(assigned, None if where is None else statement(where, params)))

    def delete(self, where: str | None = None, params: Parameters = None) -> WriteResult:
        """Deletes all rows, or those that match `where`."""
        return self._result(self._native.delete(condition(where, params)))

    def history(self) -> Result:
        """The versions that can be read, newest first, with their times, operations and row counts."""
        return Result(self._native.history())

    def changes(self, from_version: int, to_version: int | None = None) -> Result:
        """The rows that these versions added and removed, both included. The default is to end at the latest.

        The rows come in no order, each with its `_change_type` (`insert`, `delete`, `update_preimage` or
        `update_postimage`), `_commit_version` and `_commit_timestamp`.
        """
        last = None if to_version is None else _version(to_version)
        return Result(self._native.changes(_version(from_version), last))

    def restore(self, version: int) -> WriteResult:
        """Makes a new version with the rows, the columns and each `app_version` of an earlier one."""
        return self._result(self._native.restore(_version(version)))

    def vacuum(self, retain: timedelta | None = None) -> list[str]:
        """Removes the versions that were replaced longer ago than `retain`, or than the table's retention, and the
        files that nothing else needs. Returns a sentence on each thing that still keeps some."""
        return self._native.vacuum(retain)

    def compact(self, kind: Literal["minor", "major"] = "major") -> None:
        """Compacts every partition as far as open writers allow, and waits for that."""
        self._native.compact(kind)

    def _result(self, written: _native.Written) -> WriteResult:
        return WriteResult(written, self._scope._committed)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__()

    def __arrow_c_schema__(self) -> object:
        return self._native.schema()

    def __repr__(self) -> str:
        try:
            return f"<skepdb.Table {self._summary()}>"
        except Error as error:
            return f"<skepdb.Table: {error}>"

    def _repr_html_(self) -> str | None:
        try:
            with self.scan() as result:
                return _display.html(result._rows, self._summary())
        except Error:
            return None

    def _summary(self) -> str:
        table = self._native.describe()
        partitions = f", partitioned by {', '.join(table['partition_by'])}" if table["partition_by"] else ""
        return f"{table['name']}: {table['format']}, version {self.version}{partitions}"


def _version(version: int) -> int:
    if not 0 <= operator.index(version) < 2**63:
        raise InvalidError(f"a version is a number from 0, not {version}")
    return version


def _as_of(version: int | None, timestamp: datetime | None) -> int | datetime | None:
    if timestamp is None:
        return None if version is None else _version(version)
    if version is not None:
        raise InvalidError("give a version or a timestamp, not both")
    if not isinstance(timestamp, datetime):
        raise TypeError(f"timestamp must be a datetime, not {type(timestamp).__name__}")
    # No commit is older, and the native half takes no earlier time.
    return max(timestamp.replace(tzinfo=timestamp.tzinfo or timezone.utc), datetime.fromtimestamp(0, timezone.utc))
