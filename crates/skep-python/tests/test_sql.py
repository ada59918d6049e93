from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skepdb
from support import column, counts, ids, rows


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        *[
            (value, value)
            for value in [
                None,
                True,
                -(2**63),
                1.5,
                "it's ? \\ \0",
                b"\0\xff",
                Decimal("-0.001"),
                Decimal("1E+30"),
                date(1, 1, 1),
                datetime(9999, 12, 31, 23, 59, 59, 999999),
                datetime(2026, 1, 1, tzinfo=timezone(timedelta(hours=2))),
            ]
        ],
        (2**64, Decimal(2**64)),
        (np.int32(7), 7),
        (np.datetime64("2026-01-02T03:04:05", "ns"), datetime(2026, 1, 2, 3, 4, 5)),
        (pd.Timestamp("2026-01-02"), datetime(2026, 1, 2)),
        (pd.NaT, None),
        (pa.scalar("x"), "x"),
    ],
    ids=repr,
)
def test_a_parameter_keeps_its_value(wh, given, expected):
    assert rows(wh.sql("SELECT ?", [given])) == rows(wh.sql("SELECT :v", {"v": given})) == [(expected,)]


def test_a_parameter_that_has_no_sql_value_is_refused(wh):
    for params in [[[1]], [object()], "x", 7, [timedelta(1)], [np.timedelta64(1, "ns")]]:
        with pytest.raises(TypeError, match="param"):
            wh.sql("SELECT ?", params)
    for params in [[10**38], [Decimal("NaN")], [pd.Timestamp(1)], [np.datetime64(1, "ns")], [], [1, 2]]:
        with pytest.raises(skepdb.InvalidError, match="fit|finer|bound"):
            wh.sql("SELECT ?", params)


def test_a_change_runs_at_once_and_gives_its_counts(wh, orders):
    result = wh.sql("UPDATE orders SET status = ? WHERE id < ?", ["X", 3])
    assert column(orders, "status") == ["X", "X", None]
    assert (counts(result), len(result.to_arrow())) == ((0, 2, 0, 2), 0)
    assert repr(result) == "WriteResult(rows_inserted=0, rows_updated=2, rows_deleted=0, version=2)"


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, pl.DataFrame])
def test_a_frame_is_a_table_for_one_statement(wh, orders, make):
    batch = {"Batch": make({"ID": [1, 7], "Status": ["A", "B"], "amount": [None, None]})}
    merged = wh.sql(
        """MERGE INTO orders o USING batch b ON o.id = b.id
           WHEN MATCHED THEN UPDATE SET status = b.status, amount = b.amount
           WHEN NOT MATCHED THEN INSERT (id, status) VALUES (b.id, b.status)""",
        tables=batch,
    )
    assert (counts(merged), column(orders, "status")) == ((1, 1, 0, 2), ["A", "PAID", None, "B"])
    joined = wh.sql("SELECT a.* FROM batch a JOIN batch b USING (id) WHERE id = ?", [7], tables=batch).to_arrow()
    assert joined.to_pylist() == [{"ID": 7, "Status": "B", "amount": None}]
    with pytest.raises(skepdb.NotFoundError, match="batch"):
        wh.sql("SELECT * FROM batch")


def test_a_frame_hides_a_table_but_not_from_a_view_or_a_full_name(wh, orders):
    wh.sql("CREATE VIEW v AS SELECT id FROM orders")
    tables = {"orders": pa.table({"id": [9]})}
    found = [ids(wh.sql(f"SELECT id FROM {name}", tables=tables)) for name in ["orders", "default.orders", "v"]]
    assert found == [[9], [1, 2, 3], [1, 2, 3]]
    with pytest.raises(skepdb.InvalidError, match="only in memory"):
        wh.sql("CREATE VIEW w AS SELECT id FROM orders", tables=tables)


def test_a_script_stops_at_its_first_error_and_rolls_back(wh, orders):
    with pytest.raises(skepdb.NotFoundError, match=r"no table default.order; did you mean orders\?\nline 2: .*\n +\^+"):
        wh.sql("DELETE FROM orders WHERE id = 1; BEGIN; DELETE FROM orders;\nSELECT * FROM `order`; COMMIT")
    assert ids(wh.sql("BEGIN; DELETE FROM orders WHERE id = 2; COMMIT; SELECT id FROM orders;")) == [3]


def test_begin_does_not_outlive_its_call(wh, orders):
    with pytest.raises(skepdb.InvalidError, match=r"warehouse.transaction\(\)"):
        wh.sql("BEGIN; DELETE FROM orders")
    assert orders.count() == 3


def test_use_holds_for_every_later_call(wh):
    wh.sql("CREATE DATABASE shop; USE shop")
    wh.write(pa.table({"id": [1]}), "t")
    assert (wh.databases(), wh.tables("shop"), wh.table("t").name) == (["default", "shop"], ["shop.t"], "shop.t")
    assert ids(wh.sql("SELECT * FROM t")) == ids(wh.table("spark_catalog.SHOP.T").scan()) == [1]
    assert (wh.tables(), wh.tables("default")) == (["shop.t"], [])


def test_two_frames_may_share_a_duckdb_connection(wh):
    with duckdb.connect() as db:
        tables = {"a": db.sql("SELECT 1 AS id"), "b": db.sql("SELECT 2 AS id")}
        assert ids(wh.sql("SELECT * FROM a UNION ALL SELECT * FROM b", tables=tables)) == [1, 2]
