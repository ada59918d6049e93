"""One-row commits with default settings: does the last cost what the first did, also beside an idle open writer?"""

import argparse
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

import pyarrow as pa
import skepdb

from measure import at_most, bytes_written, check, markdown, scratch, verdict

COLUMNS = "(id BIGINT, note STRING)"
MOST_DIRECTORIES = 200


@dataclass
class Run:
    seconds: list[float] = field(default_factory=list)  # of each commit
    directories: list[int] = field(default_factory=list)  # at each sample
    sampling: float = 0  # seconds
    written: dict[int, int] = field(default_factory=dict)  # bytes, by the number of commits


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("commits")
    group.add_argument("--commits", type=int, default=100_000)
    group.add_argument("--commit-window", type=int, default=1000, help="how many are the first, and the last")
    group.add_argument("--sample-every", type=int, default=47, help="commits between counts of the directories")


def row(number: int) -> pa.Table:
    return pa.table({"id": [number], "note": [f"row {number}"]})


def directories(warehouse: skepdb.Warehouse, table: str) -> int:
    """At most this many would be read by a scan: each has a split or more, as nothing is deleted here.

    `skep inspect` says exactly, but starting it would give the compactor time that a real feed would not.
    """
    plan = "\n".join(warehouse.sql(f"EXPLAIN SELECT * FROM {table}").to_arrow()["plan"].to_pylist())
    return int(re.findall(r"splits=(\d+)", plan)[0])


def warm_up(warehouse: skepdb.Warehouse, commits: int) -> None:
    warehouse.sql(f"CREATE TABLE uncompacted {COLUMNS} TBLPROPERTIES ('no_auto_compaction'='true')")
    for number in range(20):
        warehouse.table("uncompacted").append(row(number))
    check("the splits of 20 directories", directories(warehouse, "uncompacted"), 20)

    warehouse.sql(f"CREATE TABLE warm {COLUMNS}")
    for number in range(commits):
        warehouse.table("warm").append(row(number))
    warehouse.maintain()


def commit_all(warehouse: skepdb.Warehouse, commits: int, sample_every: int) -> Run:
    table, run, before = warehouse.table("t"), Run(), bytes_written()
    marks = {max(2, commits * percent // 100) for percent in (1, 3, 10, 30, 100)}
    for number in range(1, commits + 1):
        frame, start = row(number), perf_counter()
        table.append(frame)
        run.seconds.append((end := perf_counter()) - start)
        if number in marks:
            run.written[number] = bytes_written() - before
        if number % sample_every == 0 or number == commits:
            run.directories.append(directories(warehouse, "t"))
            run.sampling += perf_counter() - end
    return run


def check_ids(warehouse: skepdb.Warehouse, first: int, last: int) -> None:
    found = warehouse.sql("SELECT id FROM t ORDER BY id").to_arrow()["id"].to_pylist()
    check("the number of rows", len(found), last - first + 1)
    check("the rows with a wrong id", [a for a, b in zip(found, range(first, last + 1)) if a != b][:10], [])


def measure(folder: Path, args: argparse.Namespace, idle_writer: bool) -> Run:
    with scratch(folder) as path, skepdb.connect(path) as warehouse:
        warm_up(warehouse, args.commit_window)
        warehouse.sql(f"CREATE TABLE t {COLUMNS}")
        idle = warehouse.transaction() if idle_writer else None
        if idle:
            idle.table("t").append(row(0))
        run = commit_all(warehouse, args.commits, args.sample_every)
        check_ids(warehouse, 1, args.commits)
        if idle:
            idle.commit()
            check_ids(warehouse, 0, args.commits)
        return run


def describe(run: Run, window: int) -> dict[str, str]:
    first, last, most = sum(run.seconds[:window]), sum(run.seconds[-window:]), max(run.directories)
    unit = {n: written / (n * math.log2(n)) for n, written in run.written.items()}
    commits, tenth = len(run.seconds), max(2, len(run.seconds) // 10)
    return {
        "Commits/s": f"{commits / sum(run.seconds):.0f}",
        f"First {window:,}": f"{first:.3f} s",
        f"Last {window:,}": f"{last:.3f} s",
        "Last / first": at_most(last / first, 1.2),
        "Most directories in a scan": f"{most} (at most {MOST_DIRECTORIES}: {verdict(most <= MOST_DIRECTORIES)})",
        "Samples of that, not timed": f"{len(run.directories):,} in {run.sampling:.1f} s",
        **{f"Written by n = {n:,}": f"{run.written[n] / 1e6:.1f} MB = {unit[n]:.0f} n log2 n" for n in unit},
        f"That factor at {commits:,} / at {tenth:,}": at_most(unit[commits] / unit[tenth], 1),
    }


def run(args: argparse.Namespace) -> None:
    alone, beside = (describe(measure(args.work / "commits", args, idle), args.commit_window) for idle in (False, True))
    header = [f"{args.commits:,} one-row commits", "Alone", "Beside an idle open writer"]
    print(markdown(header, [[name, alone[name], beside[name]] for name in alone]))
