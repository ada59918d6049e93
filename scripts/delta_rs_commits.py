"""The rate of one-row commits in delta-rs, to set beside that of `cargo bench --bench delta`."""

import tempfile
import time

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

# It slows down as the log grows. The last is as many as Skep makes.
REPORT_AT = (200, 1000, 2000)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_deltalake(folder, pa.table({"id": [0]}))
        table, start = DeltaTable(folder), time.perf_counter()
        for commits in range(1, REPORT_AT[-1] + 1):
            write_deltalake(table, pa.table({"id": [commits]}), mode="append")
            if commits in REPORT_AT:
                print(f"delta-rs makes its first {commits} commits at {commits / (time.perf_counter() - start):.1f}/s")


if __name__ == "__main__":
    main()
