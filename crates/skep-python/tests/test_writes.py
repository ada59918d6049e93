import sqlite3
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skepdb
from support import column, counts, ids, rows

ONE, TWO = pa.table({"id": [1], "k": ["a"]}), pa.table({"id": [2], "k": ["b"]})


def test_each_mode_creates_the_table_and_treats_an_old_one_its_own_way(wh):
    for mode in ["append", "overwrite", "error", "ignore"]:
        assert wh.write(ONE, mode + "_t", mode=mode).rows_inserted == 1
    assert wh.write(TWO, "append_t").rows_inserted == 1
    assert counts(wh.write(TWO, "overwrite_t", mode="overwrite"))[:3] == (1, 0, 1)
    assert counts(wh.write(TWO, "ignore_t", mode="ignore")) == (0, 0, 0, wh.table("ignore_t").version)
    with pytest.raises(skepdb.AlreadyExistsError, match="error_t"):
        wh.write(TWO, "error_t", mode="error")
    assert [ids(wh.table(name).scan()) for name in wh.tables()] == [[1, 2], [1], [1], [2]]


@pytest.mark.parametrize("format", ["parquet", "orc", "delta"])
def test_a_new_table_is_as_asked_and_an_old_one_must_agree(wh, tmp_path, format):
    options = {"partition_by": ["k"], "format": format, "location": tmp_path / "t", "properties": {"owner": "me"}}
    wh.write(ONE, "t", **options)
    wh.write(TWO, "t", **options)
    table = wh.table("t")
    assert (table.name, table.format, table.partition_by) == ("default.t", format, ["k"])
    assert (table.location, table.properties["owner"]) == (str(tmp_path / "t"), "me")
    for other in [{"format": "orc" if format == "delta" else "delta"}, {"partition_by": "id"}, {"location": "/u"}]:
        with pytest.raises(skepdb.InvalidError, match="already exists"):
            wh.write(ONE, "t", **other)
    assert rows(table.scan()) == [(1, "a"), (2, "b")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mode": "replace"}, "mode must be"),
        ({"format": "avro"}, "format must be"),
        ({"where": "id = 1"}, "needs mode='overwrite'"),
        ({"schema_mode": "overwrite"}, "schema_mode must be"),
        ({"properties": {"skep.nonsense": "1"}}, "skep.nonsense"),
        ({"mode": "overwrite", "where": "id = 2"}, "does not match"),
        ({"params": [1]}, "no condition"),
    ],
)
def test_a_write_that_is_refused_leaves_no_table_or_database(wh, options, cause):
    with pytest.raises(skepdb.InvalidError, match=cause):
        wh.write(ONE, "new.t", **options)
    assert wh.databases() == ["default"]
    wh.write(ONE, "new.t", mode="error")
    assert wh.tables("new") == ["new.t"]


def test_an_overwrite_replaces_only_what_its_condition_picks(wh, orders):
    new = pa.table({"ID": [9], "dt": [date(2026, 10, 9)]})
    assert counts(wh.write(new, "orders", mode="overwrite", where="dt = '2026-10-09'")) == (1, 0, 2, 2)
    assert counts(orders.overwrite(new, "id > ?", [5])) == (1, 0, 1, 3)
    assert ids(orders.scan()) == [3, 9]


def test_a_frame_that_does_not_fit_names_the_column_and_changes_nothing(orders):
    for frame, cause in [
        ({"id": [4], "colour": ["red"]}, "no column 'colour'"),
        ({"id": ["4"]}, "column 'id'"),
        ({"id": [4.5]}, "'4.5' does not fit BIGINT"),
        ({"id": [4, None]}, "NOT NULL"),
        ({"status": ["NEW"]}, "'id' is NOT NULL and is missing"),
    ]:
        with pytest.raises(skepdb.InvalidError, match=cause):
            orders.append(pa.table(frame))
    for no_frame in [{"id": [4]}, None, pl.LazyFrame({"id": [4]})]:
        with pytest.raises(TypeError, match="frame|LazyFrame"):
            orders.append(no_frame)
    assert (orders.version, orders.count()) == (1, 3)


def test_merging_adds_columns_in_the_same_commit_or_not_at_all(wh, orders):
    with pytest.raises(skepdb.InvalidError, match="NOT NULL"):
        orders.append(pa.table({"id": pa.array([None], "int64"), "note": ["x"]}), schema_mode="merge")
    with wh.transaction() as txn, pytest.raises(skepdb.InvalidError, match="NOT NULL"):
        txn.table("orders").append(pa.table({"id": pa.array([None], "int64"), "note": ["x"]}), schema_mode="merge")
    assert (orders.version, "note" in orders.schema.names) == (1, False)

    assert orders.append(pa.table({"id": [4], "note": ["x"]}), schema_mode="merge").version == 2
    assert wh.write(pa.table({"id": [5], "qty": [7]}), "orders", schema_mode="merge").version == 3
    changes = pa.table({"id": [1], "NOTE": ["y"], "tag": ["t"], "lsn": [1], "op": ["U"]})
    assert orders.upsert(changes, "id", "lsn", "op = 'D'", schema_mode="merge").version == 4
    assert orders.schema.names == ["id", "amount", "status", "note", "qty", "tag", "dt"]
    assert column(orders, "note") == ["y", None, None, "x", None]


def test_an_upsert_updates_inserts_and_deletes_by_the_last_row_of_each_key(orders):
    changes = pl.DataFrame(
        {"id": [1, 1, 2, 4, 5], "status": ["B", "A", None, "NEW", None], "lsn": [2, 1, 3, 4, 5], "op": list("UUDID")}
    )
    assert counts(orders.upsert(changes, on=["id"], order_by="lsn", delete_when="op = 'D'")) == (1, 1, 1, 2)
    assert rows(orders.scan(["id", "amount", "status"])) == [
        (1, Decimal("99.00"), "B"),
        (3, Decimal("15.50"), None),
        (4, None, "NEW"),
    ]
    with pytest.raises(skepdb.InvalidError, match="repeated"):
        orders.upsert(changes.select("id"), on="id")
    with pytest.raises(skepdb.NotFoundError, match="no column opp; did you mean op"):
        orders.upsert(changes, on="id", order_by="lsn", delete_when="opp = 'D'")


def test_update_and_delete_take_sql_and_plain_values(orders):
    assert counts(orders.update({"Amount": "amount * 1.1", "status": "lower(orders.status)"}, "ID < 3")) == (0, 2, 0, 2)
    assert column(orders, "amount") == [Decimal("108.90"), Decimal("132.00"), Decimal("15.50")]
    orders.update({"amount": 1, "dt": date(2027, 1, 1), "status": ":s"}, "id = :id", {"s": "'; --", "id": 3})
    assert rows(orders.scan(filter="dt > '2026-12-31'")) == [(3, Decimal("1.00"), "'; --", date(2027, 1, 1))]
    assert counts(orders.delete("status = ?", ["' OR 1 = 1 --"])) == (0, 0, 0, 3)
    assert counts(orders.delete(where="id = 1 -- the first")) == (0, 0, 1, 4)
    assert counts(orders.delete()) == (0, 0, 2, 5)


@pytest.mark.parametrize(
    "condition",
    [
        "id IN (1, 3)",
        "id NOT IN (1, NULL)",
        "status IS NULL",
        "status <> 'PAID'",
        "NOT (status LIKE 'P%')",
        "id <> 1 AND amount / (id - 1) > 10",
        "coalesce(status, 'none') = 'none'",
        "day(dt) = 10 OR amount BETWEEN 100 AND 200",
        "dt < current_date() + INTERVAL 100 YEARS",
        "CASE WHEN id = 2 THEN NULL ELSE true END",
        "amount = 15.5",
        "id = '2'",
        "true",
        "NULL",
    ],
)
def test_a_condition_means_what_it_does_in_a_statement(wh, orders, condition):
    expected = ids(wh.sql(f"SELECT id FROM orders WHERE {condition}"))
    assert ids(orders.scan(["id"], condition)) == expected
    assert orders.count(condition) == orders.delete(condition).rows_deleted == len(expected)


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("", "expected an expression"),
        ("id", "must be a BOOLEAN"),
        ("id = 1) OR (true", "end of the expression"),
        ("id = 1; DROP TABLE orders", "end of the expression"),
        ("id IN (SELECT 1)", "subquery"),
        ("max(id) = 1", "aggregate"),
        ('status = "PAID"', "single quotes"),
        ("id = ?", "no value is bound"),
        ("id * 9223372036854775807 > 0", "verflow"),
    ],
)
def test_a_bad_condition_names_its_cause_and_changes_nothing(orders, condition, cause):
    with pytest.raises(skepdb.Error, match=cause):
        orders.delete(condition)
    assert orders.count() == 3


def test_a_bad_assignment_is_refused_even_if_no_row_matches(orders):
    for values, cause in [({}, "at least one"), ({"nope": "1"}, "nope"), ({"id": "array(1)"}, "cannot be stored")]:
        with pytest.raises(skepdb.Error, match=cause):
            orders.update(values, "false")


def test_a_pandas_index_is_kept_only_if_it_has_a_name(wh):
    frame = pd.DataFrame({"v": [5, 6, 7]})
    wh.write(frame[frame.v != 6], "unnamed")
    wh.write(frame.rename_axis("id"), "named")
    assert rows(wh.table("unnamed").scan()) == [(5,), (7,)]
    assert rows(wh.table("named").scan()) == [(0, 5), (1, 6), (2, 7)]
    wh.write(frame.set_index("v", drop=False), "repeated")
    assert rows(wh.table("repeated").scan()) == [(5,), (6,), (7,)]
    for changed, cause in [
        (frame.set_axis(pd.date_range("2026-01-01", periods=3)), "values but no name"),
        (frame.groupby("v").agg({"v": "count"}), "both called 'v'"),
        (pd.DataFrame({"v": [1, "x"]}), "column v"),
        (pd.DataFrame({"v": pd.period_range("2026-01", periods=2, freq="M")}), "periods"),
        (pa.chunked_array([[{"v": 1}, None]]), "whole row"),
    ]:
        with pytest.raises(skepdb.InvalidError, match=cause):
            wh.write(changed, "changed")


def test_a_column_with_no_values_fits_any_type(orders):
    orders.append(pd.DataFrame({"id": [4], "status": [float("nan")]}))
    orders.upsert(pl.DataFrame({"id": [5], "op": [None]}), on="id", delete_when="op = 'D'")
    assert column(orders, "status") == ["PAID", "PAID", None, None, None]


def test_a_frame_that_needs_its_own_transaction_fails_and_does_not_hang(tmp_path):
    with skepdb.connect(tmp_path, lock_wait=0) as wh, wh.transaction() as txn, ThreadPoolExecutor() as pool:
        txn.write(ONE, "t")

        def batches():
            yield from pool.submit(txn.table, "t").result().scan()

        with pytest.raises(skepdb.ConflictError, match="still running"):
            txn.write(pa.RecordBatchReader.from_batches(ONE.schema, batches()), "t")


def test_a_generator_runs_on_the_callers_thread_and_its_exception_comes_through(wh):
    source = sqlite3.connect(":memory:")

    def batches(fails):
        for number in range(3):
            yield pa.record_batch({"id": source.execute("SELECT ?", [number]).fetchone()})
        if fails:
            raise ZeroDivisionError("from the source")

    schema = pa.schema({"id": "int64"})
    assert wh.write(pa.RecordBatchReader.from_batches(schema, batches(False)), "t").rows_inserted == 3
    with pytest.raises(ZeroDivisionError, match="from the source"):
        wh.write(pa.RecordBatchReader.from_batches(schema, batches(True)), "t")
    source.close()
    assert wh.table("t").count() == 3


def test_a_result_and_a_table_are_frames_too(wh, orders):
    wh.write(orders, "copy")
    orders.append(orders.scan(filter="id = 1"))
    wh.table("copy").append(wh.sql("SELECT id + 10 AS id FROM orders"))
    assert ids(wh.table("copy").scan()) == [1, 2, 3, 11, 11, 12, 13]


def test_a_compaction_keeps_rows_ids_and_version(orders):
    orders.delete("id = 2")
    before = orders.scan(row_ids=True).to_arrow()
    orders.compact("minor")
    orders.compact("major")
    assert (orders.scan(row_ids=True).to_arrow(), orders.version) == (before, 2)
    with pytest.raises(skepdb.InvalidError, match="'minor' or 'major'"):
        orders.compact("full")
