"""The rate of one-row commits in delta-rs, to set beside that of `cargo bench --bench delta`."""

import statistics
import tempfile
import time

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

ROUNDS = 3
# It slows down as the log grows, so few commits flatter it.
COMMITS = 200


def commits_per_second() -> float:
    with tempfile.TemporaryDirectory() as folder:
        write_deltalake(folder, pa.table({"id": [0]}))
        table, start = DeltaTable(folder), time.perf_counter()
        for number in range(COMMITS):
            write_deltalake(table, pa.table({"id": [number]}), mode="append")
        return COMMITS / (time.perf_counter() - start)


if __name__ == "__main__":
    print(f"delta-rs makes {statistics.median(commits_per_second() for _ in range(ROUNDS)):.0f} commits/s")
