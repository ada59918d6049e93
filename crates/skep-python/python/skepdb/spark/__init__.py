"""A data source for Spark 4.1 and later: `spark.read.format("skep")` and `df.write.format("skep")`.

Spark runs each step of a source in another Python process, on the driver or on an executor. So nothing stays open
between steps: each connects anew, and is given its job as bytes.
"""

from __future__ import annotations

from pyspark.sql import SparkSession
from pyspark.sql.datasource import DataSource
from pyspark.sql.types import StructType

from .._errors import InvalidError
from ._options import Options
from ._reading import PushingReader, Reader, Snapshot
from ._writing import Writer

__all__ = ["SkepDataSource", "register"]


class SkepDataSource(DataSource):
    """The source that `register` adds to a session."""

    _snapshot: Snapshot | None = None

    @classmethod
    def name(cls) -> str:
        """The name that `format` takes."""
        return "skep"

    def schema(self) -> StructType:
        """Takes the snapshot. Spark calls it once, in `load`."""
        self._snapshot = Snapshot(Options(self.options))
        return self._snapshot.schema

    def reader(self, schema: StructType) -> Reader:
        """What plans and reads one scan of the snapshot."""
        if self._snapshot is None:
            raise InvalidError("the source takes no schema, as the table has its own; the option columns picks some")
        return (PushingReader if self._snapshot.pushes_filters else Reader)(self._snapshot)

    def writer(self, schema: StructType, overwrite: bool) -> Writer:
        """Begins a write."""
        return Writer(Options(self.options), schema, overwrite)


def register(spark: SparkSession) -> None:
    """Adds the format "skep" to a session. The driver and every executor need the same version of this package."""
    spark.conf.set("spark.sql.python.filterPushdown.enabled", "true")
    spark.dataSource.register(SkepDataSource)
