"""skepdb.spark on a cluster of two executors."""

import datetime
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
import skepdb
from pyspark.sql import functions
from skepdb.spark import SkepDataSource

# Spark leaves the socket of each `collect` open.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

SCALE = os.environ.get("SKEP_SPARK_SCALE", "0.01")
SUMS = "count(*)", "sum(l_quantity)", "sum(l_extendedprice)", "sum(l_orderkey)", "max(l_shipdate)", "min(l_comment)"


def load(spark, options, **more):
    return spark.read.format("skep").options(**options | more).load()


def save(frame, options, mode="append", source="skep", **more):
    frame.write.format(source).options(**options | more).mode(mode).save()


def values(frame):
    return sorted(row[0] for row in frame.collect())


def ids(wh):
    return sorted(wh.table("t").scan().to_arrow()["id"].to_pylist())


def test_lineitem_is_loaded_in_one_commit_and_read_while_another_client_updates_and_compacts(
    spark, service, served, tmp_path
):
    generator = Path(sys.executable).with_name("tpchgen-cli")
    arguments = ["parquet", "--scale-factor", SCALE, "--tables", "lineitem", "--output-dir", tmp_path / "tpch"]
    subprocess.run([generator, *arguments], check=True, capture_output=True)
    source = spark.read.parquet(str(tmp_path / "tpch"))
    expected = source.selectExpr(*SUMS).first()
    properties = '{"skep.history.retention": "0s"}'
    save(source.repartition(4), served, table="lineitem", partition_by="l_linestatus", properties=properties)

    with service.connect() as wh, ThreadPoolExecutor() as pool:
        table, has_read = wh.table("lineitem"), threading.Event()
        assert table.history().to_arrow().select(["version", "rows_inserted"]).to_pylist() == [
            {"version": 0, "rows_inserted": expected[0]}
        ]
        loaded = load(spark, served, table="lineitem")

        def churn():
            added = 0
            while not has_read.is_set() or not added:
                added += table.update({"l_quantity": "l_quantity + 1"}, where="l_orderkey % 100 = 1").rows_updated
                table.compact("major")
                wh.maintain()
            return added

        churning = pool.submit(churn)
        try:
            sums = [loaded.selectExpr(*SUMS).first() for _ in range(2)]
        finally:
            has_read.set()
        added = churning.result()
        assert [*sums, loaded.selectExpr(*SUMS).first()] == [expected] * 3
        now = load(spark, served, table="lineitem").selectExpr(*SUMS).first()
        assert tuple(now) == (expected[0], expected[1] + added, *expected[2:])
    assert spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3


def unreliable_source():
    """The source, with a different misfortune for the first attempt at each of four tasks."""

    class Unreliable(SkepDataSource):
        @classmethod
        def name(cls):
            return "unreliable"

        def writer(self, schema, overwrite):
            writer = super().writer(schema, overwrite)

            class Writer(type(writer)):
                def write(self, iterator):
                    from pyspark import TaskContext

                    task, batches = TaskContext.get(), list(iterator)
                    fate = task.partitionId() if task.attemptNumber() == 0 else None

                    def failing():
                        yield from batches
                        raise OSError("the input failed")

                    message = super().write(failing() if fate == 0 else iter(batches))
                    if fate == 1:
                        raise OSError("the answer was lost")
                    if fate == 2:
                        os.kill(os.getpid(), 9)
                    return super().write(iter(batches)) if fate == 3 else message

            writer.__class__ = Writer
            return writer

    return Unreliable


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_failed_retried_or_duplicated_task_adds_no_row_twice(spark, service, served, s3_server, mode):
    spark.dataSource.register(unreliable_source())
    with service.connect() as wh:
        wh.write(pa.table({"id": [-1]}), "t", format="orc")
        save(spark.range(0, 100, 1, 5), served, mode, "unreliable", table="t")
        expected = [-1] * (mode == "append") + list(range(100))
        assert (ids(wh), wh.table("t").version) == (expected, 1)
        changes = wh.table("t").changes(1).to_arrow()["_change_type"].to_pylist()
        assert (changes.count("insert"), changes.count("delete")) == (100, mode == "overwrite")
        # One that lists the folder finds the other attempts aborted, and then finds them gone.
        listed = wh.sql("SHOW SNAPSHOT t").to_arrow()["valid_write_ids"][0].as_py()
        folder = f"{service.root}/default.db/t"
        storage = {name: value for name, value in served.items() if name.startswith("storage.")}
        assert values(load(spark, storage, path=folder, valid_write_ids=listed)) == expected
        wh.maintain()
        assert len([key for key in s3_server.keys(folder) if "/bucket_" in key]) == 6 + (mode == "overwrite")


@pytest.mark.parametrize(("mode", "table"), [("append", "t"), ("overwrite", "t"), ("append", "new")])
def test_a_failed_job_adds_nothing(spark, service, served, s3_server, mode, table):
    with service.connect() as wh:
        wh.write(pa.table({"id": [-1]}), "t")
        before = s3_server.keys(service.root)
        doomed = spark.range(0, 100, 1, 4).selectExpr("if(id < 99, id, raise_error('the last row')) AS id")
        with pytest.raises(Exception, match="the last row"):
            save(doomed, served, mode, table=table)
        wh.maintain()
        assert (ids(wh), wh.table("t").version, wh.tables()) == ([-1], 0, ["default.t"])
        assert wh.sql("SHOW LOCKS").to_arrow().num_rows == 0
        assert s3_server.keys(service.root) == before


@pytest.mark.parametrize("kind", ["parquet", "orc", "delta"])
def test_every_type_goes_there_and_back_through_a_local_warehouse(spark, tmp_path, kind):
    frame = spark.sql("""SELECT true b, 1Y t, 2S s, 3 i, 4L l, 1.5F f, 2.5D d, 12.34BD m, 'é' x, X'00ff' y,
        DATE'1500-01-02' dt, TIMESTAMP_NTZ'2026-10-09 08:30:00.25' ts, TIMESTAMP'2026-10-09 08:30:00' tz,
        array(1, NULL) a, map('k', 1) mp, named_struct('p', 1, 'q', array('r')) st""")
    frame = frame.union(spark.createDataFrame([(None,) * len(frame.columns)], frame.schema.toNullable()))
    options = {"warehouse": str(tmp_path / "wh"), "table": "t"}
    save(frame, options, format=kind)
    back = load(spark, options)
    assert back.schema.simpleString() == frame.schema.simpleString()
    assert back.orderBy("b").collect() == frame.orderBy("b").collect()


@pytest.fixture
def days(tmp_path):
    """Three partitions of three rows."""
    numbers = range(9)
    columns = {
        "id": numbers,
        "day": [datetime.date(2026, 10, 1 + n // 3) for n in numbers],
        "name": [None if n == 4 else f"it's {n}" for n in numbers],
        "price": [Decimal(n) / 4 for n in numbers],
        "at": [datetime.datetime(2026, 10, 1, n, tzinfo=datetime.timezone.utc) for n in numbers],
        "x": [float("nan") if n == 0 else float(n) for n in numbers],
    }
    with skepdb.connect(tmp_path / "wh") as wh:
        wh.write(pa.table(columns), "t", partition_by="day")
    return {"warehouse": str(tmp_path / "wh"), "table": "t"}


def test_pushed_filters_give_sparks_rows_and_open_no_other_file(spark, days, tmp_path):
    whole = load(spark, days).cache()
    for condition in [
        "id >= 2 AND id < 7 AND name IS NOT NULL AND price <= 1.25",
        "name IN ('it\\'s 1', 'it\\'s 8', NULL) AND at > TIMESTAMP'2026-10-01 01:00:00'",
        "x > 6 AND NOT id = 7 AND (id = 0 OR name LIKE '%8')",
    ]:
        pushed = load(spark, days, push_filters=True).where(condition)
        assert values(pushed) == values(whole.where(condition)) != []
    for file in (tmp_path / "wh/default.db/t").glob("day=2026-10-0[13]/*/bucket*"):
        file.unlink()
    assert values(load(spark, days, push_filters=True).where("day = DATE'2026-10-02'")) == [3, 4, 5]
    assert values(load(spark, days, push_filters=True).where("id > 100")) == []


def test_one_load_can_be_scanned_again_with_other_filters(spark, days):
    frame = load(spark, days)
    assert values(frame.where("id = 1")) == [1]
    assert values(frame) == list(range(9))
    assert values(frame.where("id = 1").union(frame.where("id = 8"))) == [1, 8]


def test_columns_a_version_and_a_hive_directory_can_be_read(spark, days, tmp_path):
    with skepdb.connect(days["warehouse"]) as wh:
        wh.write(pa.table({"id": [1, 2, 3], "dt": ["a", "a", "b"]}), "hive", format="orc", partition_by="dt")
        wh.table("hive").delete(where="id = 2")
    assert load(spark, days, columns="name, id").columns == ["name", "id"]
    assert values(load(spark, days, table="hive", version=0)) == [1, 2, 3]
    reader = spark.read.format("skep").option("valid_write_ids", "default.hive:2").option("push_filters", True)
    folder = str(tmp_path / "wh/default.db/hive")
    assert sorted(map(tuple, reader.load(folder).collect())) == [(1, "a"), (3, "b")]
    assert values(reader.load(folder).where(functions.col("dt") == "b")) == [3]


def test_what_cannot_be_honoured_is_refused_by_name(spark, days):
    one = spark.range(1)
    for attempt, cause in [
        (lambda: load(spark, days, versionAsOf=1), "no option versionasof"),
        (lambda: load(spark, days, version="latest"), "version must be a whole number"),
        (lambda: load(spark, days, table="absent"), "absent"),
        (lambda: spark.read.format("skep").load(), "options warehouse and table"),
        (lambda: spark.read.format("skep").options(**days).schema("id LONG").load().count(), "takes no schema"),
        (lambda: save(one, days, mergeSchema=True), "no option mergeschema"),
        (lambda: save(one, days, properties="[]"), "JSON object"),
        (lambda: save(one, days, format="orc"), "format"),
        (lambda: save(one.toDF("other"), days), "other"),
    ]:
        with pytest.raises(Exception, match=cause):
            attempt()
    with skepdb.connect(days["warehouse"]) as wh:
        assert (wh.table("t").version, wh.sql("SHOW LOCKS").to_arrow().num_rows) == (0, 0)
