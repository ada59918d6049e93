"""Spark with Delta Lake, for `peers.rs`. In SQL, the table at the request's folder is `t`, or `$t` to change it."""

import functools
import logging
import tempfile

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import AtomicType, BinaryType
from serve import serve, texts

SCRATCH = tempfile.TemporaryDirectory()
SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.warehouse.dir": SCRATCH.name,
    "spark.log.level": "OFF",
    # The tables are tiny, so any parallelism or compiling costs more than it saves.
    "spark.sql.shuffle.partitions": "1",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m",
    "spark.driver.memory": "2g",
}


@functools.cache
def session() -> SparkSession:
    return SparkSession.builder.master("local[1]").config(map=SETTINGS).getOrCreate()


def load(folder: str, version: str | None = None) -> DataFrame:
    options = {"versionAsOf": version} if version else {}
    return session().read.format("delta").options(**options).load(folder)


def query(folder: str, sql: str, version: str | None = None) -> pa.Table:
    load(folder, version).createOrReplaceTempView("t")
    return session().sql(sql).toArrow()


def run(folder: str, *statements: str) -> pa.Table:
    """Returns the last one's rows."""
    results = [session().sql(sql.replace("$t", f"delta.`{folder}`")) for sql in statements]
    return results[-1].toArrow() if results[-1].columns else texts([])


def history(folder: str) -> pa.Table:
    commits = session().sql(f"DESCRIBE HISTORY delta.`{folder}`")
    return commits.selectExpr("version", "to_timestamp_ntz(timestamp)", "operation").toArrow()


def wrongly_skipped(folder: str) -> pa.Table:
    """Looks for each value of each flat column. Lists those for which statistics hid a row."""
    table, found = load(folder), []
    flat = [it for it in table.schema if isinstance(it.dataType, AtomicType) and it.dataType != BinaryType()]
    columns = [table[f"`{field.name}`"] for field in flat]
    rows = table.select([column.cast("string") for column in columns]).collect()
    for field, column, values in zip(flat, columns, zip(*rows, strict=True), strict=True):
        for value in set(values):
            test = column.isNull() if value is None else column == functions.lit(value).cast(field.dataType)
            if len(table.where(test).select(columns[0]).collect()) < values.count(value):
                found.append(f"{field.name} = {value}")
    return texts(found)


# The answer has the error, and this would print it again with its stack.
logging.disable()
serve(globals(), (PySparkException, Py4JJavaError))
