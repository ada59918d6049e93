from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
import skepdb
from polars.testing import assert_frame_equal

ID, DAY, NAME = pl.col("id"), pl.col("day"), pl.col("the `name`")
ROWS = pl.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "the `name`": ["a", "it's", None, "é"],
        "x": [0.1, float("nan"), None, -0.0],
        "amount": [Decimal("1.50"), Decimal("2.25"), None, Decimal("0.00")],
        "at": [datetime(2026, 1, 1, hour) for hour in range(4)],
        "day": [date(2026, 1, 1)] * 2 + [date(2026, 1, 2)] * 2,
    },
    schema_overrides={"x": pl.Float32},
)


@pytest.fixture
def table(wh):
    wh.write(ROWS, "t", partition_by="day")
    return wh.table("t")


@pytest.mark.parametrize(
    "query",
    [
        lambda rows: rows,
        lambda rows: rows.select(pl.len()),
        lambda rows: rows.head(3).filter(ID > 1),
        lambda rows: rows.filter(ID > 1).head(2).select(DAY, ID),
        lambda rows: rows.filter(ID > 9),
        lambda rows: rows.filter((NAME == "it's") | NAME.is_null()).select(ID),
        lambda rows: rows.filter((NAME > "b") | (ID % 2 == 1)),
        lambda rows: rows.filter(((ID == 1) & (ID % 2 == 0)) | (NAME != "a")),
        lambda rows: rows.filter(NAME.is_in(["a", None], nulls_equal=True)),
        lambda rows: rows.filter(~ID.is_in([1, 2]), ID.is_between(1, 4, closed="left")),
        lambda rows: rows.filter(pl.col("x") == 0.1),
        lambda rows: rows.filter(pl.col("amount") >= Decimal("1.5"), ID < 2.5),
        lambda rows: rows.filter(pl.col("at") >= date(2026, 1, 1), DAY < datetime(2026, 1, 2, 12)),
        lambda rows: rows.join(rows, on="day").group_by("id").len().sort("id"),
    ],
)
def test_a_lazy_scan_gives_what_polars_gives(table, query):
    assert_frame_equal(query(table.scan_polars()).collect(), query(ROWS.lazy()).collect())


@pytest.mark.parametrize(
    "condition",
    [
        DAY == date(2026, 1, 1),
        (ID <= 2) & (ID % 1 == 0),
        ID.is_in([1, 2]),
        ID.is_between(0, 3, closed="none"),
        (ID == 1) | (NAME == "it's") & (ID < 3),
        pl.col("at") < datetime(2026, 1, 1, 2),
        pl.col("amount") > Decimal("1.25"),
    ],
)
def test_a_filter_keeps_other_files_from_being_read(table, condition):
    (file,) = Path(table.location).glob("day=2026-01-02/*/*.parquet")
    file.unlink()
    assert table.scan_polars().filter(condition).collect()["id"].to_list() == [1, 2]
    with pytest.raises((skepdb.DamagedError, pl.exceptions.ComputeError), match=file.name):
        table.scan_polars().collect()


def test_only_the_columns_of_the_query_are_read(table, monkeypatch):
    lazy, scan, asked = table.scan_polars(), table.scan, []
    monkeypatch.setattr(
        table, "scan", lambda columns, *more, **named: asked.append(columns) or scan(columns, *more, **named)
    )
    assert lazy.filter(ID > 3).select("x").collect().item() == 0
    assert [sorted(columns) for columns in asked] == [["id", "x"]]
