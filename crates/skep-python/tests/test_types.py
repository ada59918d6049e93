"""Every type goes into a table, out to a frame library, and from there into a second table."""

import itertools
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skepdb
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import rows


def integers(bits):
    return st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def decimals(precision, scale):
    return st.integers(1 - 10**precision, 10**precision - 1).map(lambda digits: Decimal(f"{digits}E-{scale}"))


def maybe(values):
    return st.none() | values


# ORC cannot hold the last second of 1969.
TIMES = st.datetimes().filter(lambda time: not datetime(1969, 12, 31, 23, 59, 59) < time < datetime(1970, 1, 1))
COLUMNS = {
    "BOOLEAN": st.booleans(),
    "TINYINT": integers(8),
    "SMALLINT": integers(16),
    "INT": integers(32),
    "BIGINT": integers(64),
    "FLOAT": st.floats(width=32),
    "DOUBLE": st.floats(),
    "DECIMAL(5,2)": decimals(5, 2),
    "DECIMAL(38,10)": decimals(38, 10),
    "STRING": st.text(),
    "CHAR(4)": st.text(max_size=4).map(lambda text: text.rstrip(" ")),
    "VARCHAR(4)": st.text(max_size=4),
    "BINARY": st.binary(),
    "DATE": st.dates(),
    "TIMESTAMP": TIMES,
    "TIMESTAMP WITH LOCAL TIME ZONE": TIMES.map(lambda time: time.replace(tzinfo=timezone.utc)),
    "ARRAY<BIGINT>": st.lists(maybe(integers(64)), max_size=3),
    "MAP<STRING,DATE>": st.dictionaries(st.text(), maybe(st.dates()), max_size=3).map(lambda it: list(it.items())),
    "STRUCT<a:BIGINT,b:ARRAY<STRING>>": st.fixed_dictionaries(
        {"a": maybe(integers(64)), "b": maybe(st.lists(maybe(st.text()), max_size=2))}
    ),
}
LIBRARIES = {
    "pyarrow": skepdb.Result.to_arrow,
    "pandas": skepdb.Result.to_pandas,
    "polars": skepdb.Result.to_polars,
    "duckdb": lambda result: duckdb.from_arrow(result),
}
NUMBERS = itertools.count()


def exactly(table, nan_is_null):
    # repr tells -0.0 from 0.0, and makes NaN equal to itself.
    values = [column.to_pylist() for column in table.scan().to_arrow().columns]
    return repr([[None if nan_is_null and repr(value) == "nan" else value for value in column] for column in values])


@pytest.mark.parametrize("format", ["parquet", "orc"])
@settings(derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck))
@given(values=st.lists(st.tuples(*map(maybe, COLUMNS.values())), max_size=6), skipped=st.integers(0, 2))
def test_every_type_comes_back_from_every_library(wh, format, values, skipped):
    def new_table():
        name, columns = f"t{next(NUMBERS)}", ", ".join(f"c{at} {type}" for at, type in enumerate(COLUMNS))
        wh.sql(f"CREATE TABLE {name} ({columns}) STORED AS {format}")
        return wh.table(name)

    first = new_table()
    frame = pa.Table.from_pylist([dict(zip(first.schema.names, row)) for row in values], first.schema).slice(skipped)
    first.append(frame)
    assert exactly(first, False) == repr([column.to_pylist() for column in frame.columns])
    for library, convert in LIBRARIES.items():
        second = new_table()
        second.append(convert(first.scan()))
        # pandas has only NaN for a missing float.
        assert exactly(second, library == "pandas") == exactly(first, library == "pandas"), library


NOON = datetime(2026, 10, 9, 12, 0, 0, 250)
UTC_NOON = NOON.replace(tzinfo=timezone.utc)


@pytest.mark.parametrize(
    ("frame", "type", "expected"),
    [
        (pd.DataFrame({"c": pd.Categorical(["a", None, "a"])}), "string", ["a", None, "a"]),
        (pd.DataFrame({"c": pd.Series([NOON, None], dtype="datetime64[ns]")}), "timestamp", [NOON, None]),
        (pd.DataFrame({"c": [pd.Timestamp(UTC_NOON).tz_convert("Asia/Tokyo")]}), "timestamp with local", [UTC_NOON]),
        (pd.DataFrame({"c": pd.array([2**63 - 1, None], "Int64")}), "bigint", [2**63 - 1, None]),
        (pl.DataFrame({"c": ["a", None]}, {"c": pl.Categorical}), "string", ["a", None]),
        (pl.DataFrame({"c": ["b", None]}, {"c": pl.Enum(["a", "b"])}), "string", ["b", None]),
        (pl.DataFrame({"c": [NOON]}, {"c": pl.Datetime("ns")}), "timestamp", [NOON]),
        (pl.DataFrame({"c": [2**64 - 1]}, {"c": pl.UInt64}), "decimal(20,0)", [Decimal(2**64 - 1)]),
        (pl.DataFrame({"c": [[1, 2], None]}, {"c": pl.Array(pl.Int8, 2)}), "array<tinyint>", [[1, 2], None]),
        (pl.DataFrame({"c": [[1], [], [2, 3]]}).slice(1), "array<bigint>", [[], [2, 3]]),
        (pl.DataFrame({"c": [{"s": "x" * 20}, None, {"s": "y"}]}).slice(1), "struct<s:string>", [None, {"s": "y"}]),
        (pa.table({"c": pa.array(["x" * 20, None], pa.string_view())}), "string", ["x" * 20, None]),
        (pa.table({"c": pa.array([b"a", b"b"], pa.large_binary())}).slice(1), "binary", [b"b"]),
        (pa.table({"c": pa.array([["a"], None], pa.list_view(pa.large_string()))}), "array<string>", [["a"], None]),
        (pa.table({"c": pa.RunEndEncodedArray.from_arrays([2, 3], [7, 8])}).slice(1), "bigint", [7, 8]),
        (lambda: duckdb.sql("SELECT 'b'::ENUM('a', 'b') AS c"), "string", ["b"]),
        (lambda: duckdb.sql(f"SELECT '{NOON}'::TIMESTAMP_NS AS c"), "timestamp", [NOON]),
        (lambda: duckdb.sql("SELECT sum(range) AS c FROM range(4)"), "decimal(38,0)", [Decimal(6)]),
    ],
)
def test_each_librarys_own_types_make_a_table(wh, frame, type, expected):
    make = frame if callable(frame) else lambda: frame
    wh.write(make(), "t")
    assert rows(wh.sql("DESCRIBE t"))[0][1].lower().startswith(type)
    assert wh.table("t").scan().to_arrow()["c"].to_pylist() == expected
    assert wh.sql("SELECT c FROM f", tables={"f": make()}).to_arrow()["c"].to_pylist() == expected


def test_what_pandas_has_in_place_of_a_type_fits_its_column(wh):
    wh.sql("CREATE TABLE t (id INT, day DATE, amount DECIMAL(10,2), note STRING)")
    frame = {"id": [1.0, None], "day": pd.to_datetime(["2026-10-09", None]), "amount": [19.99, 0.1], "note": None}
    wh.table("t").append(pd.DataFrame(frame))
    wh.table("t").append(pl.DataFrame({"id": [2], "note": [None]}))
    wh.sql("CREATE TABLE nested (tags ARRAY<STRING>, point STRUCT<x:INT>)")
    wh.table("nested").append(pl.DataFrame({"tags": [[]], "point": [{"x": None}]}))
    assert rows(wh.table("nested").scan()) == [([], {"x": None})]
    assert wh.table("t").scan().to_arrow().to_pydict() == {
        "id": [1, None, 2],
        "day": [date(2026, 10, 9), None, None],
        "amount": [Decimal("19.99"), Decimal("0.10"), None],
        "note": [None] * 3,
    }


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (pa.array([1], pa.timestamp("ns")), "whole microseconds"),
        (pa.array([timedelta(1)]), "no column type for Arrow's Duration"),
        (pa.array([None]), "only NULLs"),
    ],
)
def test_a_value_is_never_changed_to_make_it_fit(wh, values, cause):
    with pytest.raises(skepdb.InvalidError, match=f"column 'c'.*{cause}"):
        wh.write(pa.table({"c": values}), "t")
    assert wh.tables() == []


@pytest.mark.parametrize("wrap", [lambda it: {"a": it}, lambda it: [{"a": it}], lambda it: {"a": [{"b": it}]}])
def test_a_slice_of_structs_within_structs_keeps_its_rows(wh, wrap):
    whole = pa.table({"s": [wrap({"x": number}) for number in range(6)]})
    pairs = pa.table({"s": pa.FixedSizeListArray.from_arrays(whole["s"].chunk(0), 2)})
    for name, frame in {"whole": whole.slice(3, 2), "pairs": pairs.slice(1)}.items():
        wh.write(frame, name)
        assert wh.table(name).scan().to_arrow().to_pylist() == frame.to_pylist()
