"""Times `skep import` of a CSV file like TPC-H's lineitem against DuckDB turning it into Parquet.

Takes the program's path. SKEP_BENCH_MB (5000) and SKEP_BENCH_ROUNDS (3) set the sizes, and the files go
in TMPDIR. Both programs infer the types and get two threads.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path

MEGABYTES = float(os.environ.get("SKEP_BENCH_MB", "5000"))
ROUNDS = int(os.environ.get("SKEP_BENCH_ROUNDS", "3"))
THREADS = 2
BYTES_PER_ROW = 126
MOST_RATIO = 1.5
MOST_MEGABYTES = 1000

GENERATE = """
CREATE MACRO draw(i, salt, n) AS (hash(i, salt) % n)::BIGINT;
CREATE MACRO pick(i, salt, words) AS words[1 + draw(i, salt, len(words))];
CREATE MACRO word(i, salt) AS pick(i, salt, [
    'furiously', 'slyly', 'carefully', 'blithely', 'quickly', 'final', 'regular', 'express', 'pending', 'ironic',
    'bold', 'even', 'special', 'packages', 'requests', 'accounts', 'deposits', 'foxes', 'ideas', 'theodolites',
    'pinto beans', 'sleep', 'wake', 'haggle', 'nag', 'cajole,', 'boost.', 'above the', 'along the', 'across']);
COPY (
    SELECT i // 4 + 1 AS l_orderkey, 1 + draw(i, 1, 1400000) AS l_partkey, 1 + draw(i, 2, 70000) AS l_suppkey,
        i % 4 + 1 AS l_linenumber, 1 + draw(i, 3, 50) AS l_quantity,
        (l_quantity * (90000 + l_partkey % 110000) * 0.01)::DECIMAL(15, 2) AS l_extendedprice,
        draw(i, 4, 11) * 0.01 AS l_discount, draw(i, 5, 9) * 0.01 AS l_tax,
        pick(i, 6, ['A', 'N', 'R']) AS l_returnflag, pick(i, 7, ['F', 'O']) AS l_linestatus,
        DATE '1992-01-02' + draw(i, 8, 2526)::INT AS l_shipdate,
        l_shipdate + draw(i, 9, 120)::INT - 60 AS l_commitdate, l_shipdate + draw(i, 10, 30)::INT AS l_receiptdate,
        pick(i, 11, ['DELIVER IN PERSON', 'COLLECT COD', 'NONE', 'TAKE BACK RETURN']) AS l_shipinstruct,
        pick(i, 12, ['REG AIR', 'AIR', 'RAIL', 'SHIP', 'TRUCK', 'MAIL', 'FOB']) AS l_shipmode,
        substr(concat_ws(' ', word(i, 13), word(i, 14), word(i, 15), word(i, 16), word(i, 17), word(i, 18)),
            1 + draw(i, 19, 6), 10 + draw(i, 20, 34)) AS l_comment
    FROM range({rows}) AS numbers(i)
) TO 'lineitem.csv'
"""
CONVERT = "COPY (FROM read_csv('lineitem.csv')) TO 'lineitem.parquet'"
SUMS = """
SELECT count(*), sum(l_orderkey), sum(l_partkey), sum(l_quantity), sum(CAST(l_extendedprice AS DECIMAL(15, 2))),
    sum(CAST(l_discount AS DECIMAL(15, 2))), sum(year(l_shipdate) + day(l_receiptdate)),
    sum(length(l_shipmode)), sum(length(l_comment))
FROM {table}
"""
# In a process of its own, since a child's peak memory is at least its parent's.
DUCKDB = f"""
import sys, duckdb
result = duckdb.connect(config={{"threads": {THREADS}}}).execute(sys.argv[1]).fetchone()
print()  # Ends the line of its progress bar.
print(*result, sep=",")
"""


def run(command: list[str], folder: Path) -> tuple[float, float, str]:
    """Returns the seconds, the peak memory in MB and the last line printed."""
    with tempfile.TemporaryFile("w+") as printed:
        start = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, stdout=printed, stderr=printed)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        printed.seek(0)
        output = printed.read()
    if status != 0:
        sys.exit(output)
    return seconds, usage.ru_maxrss * 1024 / 1e6, output.splitlines()[-1]


def duckdb(statement: str) -> list[str]:
    return [sys.executable, "-c", DUCKDB, statement]


def main(program: Path, folder: Path) -> int:
    skep = [str(program), "--warehouse", "warehouse", "--threads", str(THREADS)]
    rows = int(MEGABYTES * 1e6 / BYTES_PER_ROW)
    run(duckdb(GENERATE.format(rows=rows)), folder)
    os.sync()
    print(f"{rows:,} rows in {(folder / 'lineitem.csv').stat().st_size / 1e6:,.0f} MB of CSV, {ROUNDS} rounds:\n")

    commands = {"DuckDB": duckdb(CONVERT), "Skep": [*skep, "import", "lineitem.csv", "--table", "lineitem"]}
    runs: dict[str, list[tuple[float, float, str]]] = {name: [] for name in commands}
    for _ in range(ROUNDS):
        shutil.rmtree(folder / "warehouse", ignore_errors=True)
        (folder / "lineitem.parquet").unlink(missing_ok=True)
        for name, command in commands.items():
            os.sync()
            runs[name].append(run(command, folder))
        theirs = run(duckdb(SUMS.format(table="'lineitem.parquet'")), folder)[2]
        ours = run([*skep, "sql", "--format", "csv", SUMS.format(table="lineitem")], folder)[2]
        if [Decimal(it) for it in ours.split(",")] != [Decimal(it) for it in theirs.split(",")]:
            sys.exit(f"The sums differ: {ours} in Skep, and {theirs} in DuckDB.")

    medians = {name: statistics.median(seconds for seconds, _, _ in results) for name, results in runs.items()}
    peaks = {name: max(megabytes for _, megabytes, _ in results) for name, results in runs.items()}
    print("| | Median s | Each round | Peak MB |\n| --- | --- | --- | --- |")
    for name, results in runs.items():
        each = ", ".join(f"{seconds:.1f}" for seconds, _, _ in results)
        print(f"| {name} | {medians[name]:.1f} | {each} | {peaks[name]:.0f} |")
    ratio = medians["Skep"] / medians["DuckDB"]
    verdict = "met" if ratio <= MOST_RATIO and peaks["Skep"] < MOST_MEGABYTES else "missed"
    print(f"\nThe sums agree. Skep takes {ratio:.2f} times as long.")
    print(f"The target of {MOST_RATIO} times, in under {MOST_MEGABYTES} MB, is {verdict}.")
    return 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1]).resolve(), Path(scratch)))
