"""Keeps a table equal to a source database, exactly once, however often it is killed.

    python change_feed.py WAREHOUSE FOLDER

FOLDER holds the source's changes in numbered batches: 1.parquet, 2.parquet and so on. Each row has the source's
columns, `op` (I, U or D) and `lsn`, its position in the source's log. A batch may change one key several times, and
may have a column that earlier ones lacked.
"""

import sys
from pathlib import Path

import pyarrow.parquet
import skepdb

FEED = "orders-feed"


def apply_changes(warehouse: skepdb.Warehouse, folder: Path) -> None:
    warehouse.sql("CREATE TABLE IF NOT EXISTS orders (id BIGINT NOT NULL)")
    # The position is committed with the rows, so the two cannot disagree.
    number = (warehouse.table("orders").app_version(FEED) or 0) + 1
    while (path := folder / f"{number}.parquet").exists():
        changes = pyarrow.parquet.read_table(path)
        try:
            with warehouse.transaction(app_id=FEED, app_version=number) as txn:
                txn.table("orders").upsert(
                    changes, on="id", order_by="lsn", delete_when="op = 'D'", schema_mode="merge"
                )
        except skepdb.ConflictError:
            continue
        except skepdb.AlreadyAppliedError:
            pass  # Another copy of this program was quicker.
        print(f"applied {number}", flush=True)
        number += 1


if __name__ == "__main__":
    with skepdb.connect(sys.argv[1]) as warehouse:
        apply_changes(warehouse, Path(sys.argv[2]))
