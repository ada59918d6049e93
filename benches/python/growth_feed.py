"""A change feed: each commit upserts random keys of lineitem. Skep compacts by itself, and runs the whole feed."""

import argparse
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import pyarrow as pa

from engines import Delta, DuckLake, Engine, Iceberg, Lance, Skep
from lineitem import KEY, add, count, generate, take, total_quantity
from measure import at_least, at_most, check, markdown, scratch

SEED = 1
UPKEEP_EVERY = 50  # commits


class SkepByDefault(Skep):
    def load(self, source: Path) -> None:
        self.warehouse.sql(f"CREATE TABLE t AS SELECT * FROM '{source}'")


class DuckLakeKeptUp(DuckLake):
    def compact(self) -> None:
        self.db.execute("CALL ducklake_merge_adjacent_files('lake')")


class LanceKeptUp(Lance):
    def compact(self) -> None:
        self.table.optimize.compact_files()
        self.table.optimize.optimize_indices()


class LanceWholeKey(LanceKeptUp):
    def index(self) -> None:
        for column in KEY:
            self.table.create_scalar_index(column, "BTREE")


# The engine, whether it gets its index first, and whether it is compacted as the feed goes. The fastest counts.
SETUPS: dict[str, tuple[type[Engine], bool, bool]] = {
    "skep": (SkepByDefault, False, False),
    "delta-rs": (Delta, False, False),
    "ducklake": (DuckLake, False, False),
    "ducklake-compacted": (DuckLakeKeptUp, False, True),
    "lance": (Lance, False, False),
    "lance-compacted": (LanceKeptUp, False, True),
    "lance-indexed": (Lance, True, False),
    "lance-indexed-compacted": (LanceKeptUp, True, True),
    "lance-both-indexed": (LanceWholeKey, True, False),
    "lance-both-indexed-compacted": (LanceWholeKey, True, True),
    "pyiceberg": (Iceberg, False, False),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("feed")
    group.add_argument("--feed-commits", type=int, default=1000)
    group.add_argument("--feed-keys", type=int, default=1000, help="keys in each commit")
    group.add_argument("--feed-window", type=int, default=100, help="how many commits are the first, and the last")
    group.add_argument("--feed-cap", type=float, default=45, help="seconds after which a peer stops")
    group.add_argument("--feed-engines", nargs="+", choices=SETUPS, default=list(SETUPS))


def write_feed(source: Path, commits: list[list[int]], feed: Path) -> None:
    """A batch for each commit, of the rows at its positions. Commit n has their first l_quantity plus n."""
    positions = sorted({position for commit in commits for position in commit})
    rows, index = take(source, positions), {position: i for i, position in enumerate(positions)}
    with pa.ipc.new_file(feed, rows.schema) as writer:
        for number, commit in enumerate(commits, 1):
            writer.write_table(add(rows.take([index[position] for position in commit]), "l_quantity", number))


def added_quantity(commits: list[list[int]]) -> int:
    return sum({position: number for number, commit in enumerate(commits, 1) for position in commit}.values())


def play(name: str, source: Path, feed: Path, path: Path, cap: float) -> tuple[list[float], tuple[int, Decimal]]:
    """The seconds of each commit, with any compaction before it, and the table's totals after the last."""
    kind, is_indexed, is_compacted = SETUPS[name]
    engine = kind(path)
    engine.load(source)
    if is_indexed:
        engine.index()
    batches = [pa.table(batch) for batch in pa.ipc.open_file(pa.OSFile(str(feed))).read_all().to_batches()]
    seconds: list[float] = []
    deadline = perf_counter() + cap
    for number, batch in enumerate(batches):
        start = perf_counter()
        if is_compacted and number and number % UPKEEP_EVERY == 0:
            engine.compact()
        engine.merge(batch)
        seconds.append(perf_counter() - start)
        if perf_counter() > deadline:
            break
    totals = engine.totals()
    engine.close()
    return seconds, totals


def measure(args: argparse.Namespace) -> dict[str, list[float]]:
    source, chance = generate(args.data, args.scale), random.Random(SEED)
    rows, quantity = count(source), total_quantity(source)
    commits = [chance.sample(range(rows), args.feed_keys) for _ in range(args.feed_commits)]
    times = {}
    with scratch(args.work / "feed") as work:
        write_feed(source, commits, feed := work / "feed.arrow")
        for name in args.feed_engines:
            cap = float("inf") if name == "skep" else args.feed_cap
            with scratch(work / name) as path, ProcessPoolExecutor(1, get_context("spawn")) as child:
                times[name], totals = child.submit(play, name, source, feed, path, cap).result()
            check(name, totals, (rows, quantity + added_quantity(commits[: len(times[name])])))
            print("feed", name, f"{len(times[name])} commits in {sum(times[name]):.1f} s", file=sys.stderr)
    return times


def run(args: argparse.Namespace) -> None:
    times, window = measure(args), args.feed_window
    rates = {name: args.feed_keys * len(seconds) / sum(seconds) for name, seconds in times.items()}

    def line(name: str, seconds: list[float]) -> list[str]:
        done = f"{len(seconds):,}" + f", capped at {args.feed_cap:g} s" * (len(seconds) < args.feed_commits)
        ends = [
            f"{sum(end):.2f} s" if len(seconds) >= 2 * window else "" for end in (seconds[:window], seconds[-window:])
        ]
        return [name, done, f"{rates[name]:,.0f}", *ends]

    title = f"Upserts of {args.feed_keys:,} keys at scale {args.scale:g}"
    header = [title, "Commits", "Rows/s", f"First {window}", f"Last {window}"]
    print(markdown(header, [line(name, seconds) for name, seconds in times.items()]))
    print(f"\nA capped rate is that of the feed's start. A compacted peer is compacted every {UPKEEP_EVERY} commits.")
    if skep := times.get("skep"):
        print(f"Skep's last / first: {at_most(sum(skep[-window:]) / sum(skep[:window]), 1.3)}")
        if peers := [(rate, name) for name, rate in rates.items() if name != "skep"]:
            rate, name = max(peers)
            print(f"Skep's rows/s / those of {name}, the fastest peer: {at_least(rates['skep'] / rate, 2)}")
