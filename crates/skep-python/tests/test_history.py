from datetime import datetime, timedelta, timezone

import polars as pl
import pytest
import skepdb
from support import counts, ids, rows


def test_an_old_version_has_its_own_rows_and_columns(wh, orders):
    orders.delete("id = 1")
    wh.sql("ALTER TABLE orders RENAME COLUMN status TO state")
    assert ids(orders.scan(filter="status = 'PAID'", version=1)) == [1, 2]
    assert orders.scan_polars(version=1).filter(pl.col("status") == "PAID").collect()["id"].to_list() == [1, 2]
    assert ids(orders.scan(version=0)) == []
    with pytest.raises(skepdb.NotFoundError, match="state"):
        orders.scan(filter="state = 'PAID'", version=1)
    for wrong in [{"version": -1}, {"version": 9}, {"timestamp": datetime(1900, 1, 1, tzinfo=timezone.utc)}]:
        with pytest.raises(skepdb.Error, match="version"):
            orders.scan(**wrong)


def test_a_time_of_the_history_picks_its_version(orders):
    orders.delete("id = 1")
    history = orders.history().to_arrow()
    assert history["version"].to_pylist() == [2, 1, 0]
    latest = history["timestamp"][0].as_py().replace(tzinfo=None)
    elsewhere = latest.replace(tzinfo=timezone.utc).astimezone(timezone(timedelta(hours=-8)))
    assert ids(orders.scan(timestamp=latest)) == ids(orders.scan(timestamp=elsewhere)) == [2, 3]


def test_changes_are_listed_undone_and_forgotten(orders):
    orders.update({"status": "'REFUNDED'"}, "id = 1")
    orders.delete("id = 2")
    changes = orders.changes(2).to_polars().select("_commit_version", "_change_type", "id", "status")
    assert sorted(changes.rows()) == [
        (2, "update_postimage", 1, "REFUNDED"),
        (2, "update_preimage", 1, "PAID"),
        (3, "delete", 2, "PAID"),
    ]
    assert ids(orders.changes(3, 3)) == [2]
    assert counts(orders.restore(1))[3] == 4
    assert rows(orders.scan()) == rows(orders.scan(version=1))
    assert orders.vacuum(timedelta(0)) == []
    with pytest.raises(skepdb.NotFoundError, match="oldest"):
        orders.scan(version=1)
