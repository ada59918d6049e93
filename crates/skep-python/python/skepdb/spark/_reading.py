"""A scan: planned on the driver, and read in parts on the executors."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator

import pyarrow
from pyspark.sql.datasource import DataSourceReader, Filter, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from .. import _native
from .._frames import streams_of
from .._result import Result
from ._filters import Condition, condition_of
from ._options import Options


class _Table:
    """A snapshot that its warehouse holds."""

    def __init__(self, options: Options) -> None:
        self._place, version, lease = options.place(), options.number("version"), options.lease()
        options.refuse_the_rest("a read of a table")
        with self._place.connect() as warehouse:
            self._job = _native.begin_read(warehouse._native, self._place.table, version, lease)

    def plan(self, columns: list[str] | None, conditions: list[_native.Condition]) -> _native.Planned:
        with self._place.connect() as warehouse:
            return _native.plan_read(warehouse._native, self._job, columns, conditions)

    def read(self, part: bytes, conditions: list[_native.Condition]) -> Iterator[pyarrow.RecordBatch]:
        with (
            self._place.connect() as warehouse,
            Result(_native.read_part(warehouse._native, self._job, part, conditions)) as rows,
        ):
            yield from rows


class _Directory:
    """A Hive table's, which nothing holds."""

    def __init__(self, path: str, options: Options) -> None:
        self._path, self._write_ids = path, options.text("valid_write_ids")
        self._storage = list(options.storage().items())
        options.refuse_the_rest("a read of a Hive directory")

    def plan(self, columns: list[str] | None, conditions: list[_native.Condition]) -> _native.Planned:
        planned, assumption = _native.plan_hive_read(self._path, self._write_ids, self._storage, columns, conditions)
        if assumption:
            warnings.warn(assumption, stacklevel=1)
        return planned

    def read(self, part: bytes, conditions: list[_native.Condition]) -> Iterator[pyarrow.RecordBatch]:
        return iter(Result(_native.read_hive_part(self._storage, part, conditions)))


class Snapshot:
    """What `load` gave."""

    def __init__(self, options: Options) -> None:
        columns, self.pushes_filters = options.names("columns"), options.flag("push_filters")
        directory = options.directory()
        self.origin = _Table(options) if directory is None else _Directory(directory, options)
        no_rows, _ = self.origin.plan(columns, [])
        self.schema = from_arrow_schema(Result(no_rows).schema, prefer_timestamp_ntz=True)


class Reader(DataSourceReader):
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._conditions: list[Condition] = []

    def _native_conditions(self) -> list[_native.Condition]:
        return [(operator, streams_of(values)) for operator, values in self._conditions]

    def partitions(self) -> list[InputPartition]:
        _, parts = self._snapshot.origin.plan(self._snapshot.schema.names, self._native_conditions())
        return [InputPartition(part) for part in parts]

    def read(self, partition: InputPartition | None) -> Iterator[pyarrow.RecordBatch]:
        # With no parts, Spark runs one task that has none.
        if partition is not None:
            schema = to_arrow_schema(self._snapshot.schema)
            for batch in self._snapshot.origin.read(partition.value, self._native_conditions()):
                yield batch.cast(schema)


class PushingReader(Reader):
    """Spark keeps one plan for all the scans of a `load`, the last that it pushed filters into. So a second scan
    would get the first one's rows, and this is used only if it is asked for."""

    def pushFilters(self, filters: list[Filter]) -> Iterable[Filter]:
        for given in filters:
            condition = condition_of(given, self._snapshot.schema)
            if condition is None:
                yield given
            else:
                self._conditions.append(condition)
