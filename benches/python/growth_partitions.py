"""Queries and commits on one partition, in a table of many and in a table of few, which take turns."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from time import perf_counter

import pyarrow as pa
import skepdb

from measure import at_most, check, markdown, scratch

FEW = 10
ROWS = 100  # in each partition


class Subject:
    """A table in a warehouse of its own, and a model of it. Turns go round `FEW` partitions, so both age alike."""

    def __init__(self, warehouse: skepdb.Warehouse, partitions: int) -> None:
        self.warehouse, self.partitions = warehouse, partitions
        self.model = {(p, key): 0 for p in range(partitions) for key in range(ROWS)}
        keys = {"p": [p for p, _ in self.model], "id": [key for _, key in self.model]}
        warehouse.write(pa.table({**keys, "amount": list(self.model.values())}), "t", partition_by="p")
        warehouse.maintain()
        self.table = warehouse.table("t")

    def partition(self, turn: int) -> int:
        return turn % FEW * self.partitions // FEW

    def sql(self, turn: int) -> float:
        query = f"SELECT id, amount FROM t WHERE p = {self.partition(turn)}"
        return read(partial(self.warehouse.sql, query))

    def scan(self, turn: int) -> float:
        return read(partial(self.table.scan, ["id", "amount"], f"p = {self.partition(turn)}"))

    def append(self, turn: int) -> float:
        return timed(partial(self.table.append, self.put(turn, ROWS + turn)))

    def update(self, turn: int) -> float:
        p, key = self.partition(turn), turn % ROWS
        self.model[p, key] += 1
        return timed(partial(self.table.update, {"amount": "amount + 1"}, f"p = {p} AND id = {key}"))

    def upsert(self, turn: int) -> float:
        return timed(partial(self.table.upsert, self.put(turn, (turn + 1) % ROWS), on=["p", "id"]))

    def put(self, turn: int, key: int) -> pa.Table:
        """A row to write, which the model already has."""
        self.model[self.partition(turn), key] = turn + 1
        return pa.table({"p": [self.partition(turn)], "id": [key], "amount": [turn + 1]})

    def verify(self) -> None:
        found = self.table.scan(["p", "id", "amount"]).to_arrow().to_pydict()
        rows = set(zip(zip(found["p"], found["id"]), found["amount"]))
        check("the number of rows", len(found["p"]), len(self.model))
        check("the wrong rows", sorted(rows ^ set(self.model.items()))[:10], [])


def timed(action: Callable[[], object]) -> float:
    start = perf_counter()
    action()
    return perf_counter() - start


def read(query: Callable[[], skepdb.Result]) -> float:
    start = perf_counter()
    rows = query().to_arrow()
    seconds = perf_counter() - start
    check("a partition's ids", sorted(rows["id"].to_pylist()), list(range(ROWS)))
    return seconds


STEPS = {
    "Query by `sql`": Subject.sql,
    "Query by `scan`": Subject.scan,
    "One-row append": Subject.append,
    "One-row update": Subject.update,
    "One-row upsert": Subject.upsert,
}


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("partitions")
    group.add_argument("--partitions", type=int, default=10_000, help=f"how many are compared with {FEW}")
    group.add_argument("--turns", type=int, default=200, help="samples of each step on each table")


def run(args: argparse.Namespace) -> None:
    lines = []
    with (
        scratch(args.work / "partitions") as work,
        skepdb.connect(work / "few") as small,
        skepdb.connect(work / "many") as large,
    ):
        subjects = [Subject(small, FEW), Subject(large, args.partitions)]
        for title, step in STEPS.items():
            seconds: dict[Subject, list[float]] = {subject: [] for subject in subjects}
            for turn in range(args.turns):
                for subject in reversed(subjects) if turn % 2 else subjects:
                    seconds[subject].append(step(subject, turn))
            few, many = map(statistics.median, seconds.values())
            lines.append([title, f"{few * 1000:.2f} ms", f"{many * 1000:.2f} ms", at_most(many / few, 1.5)])
        for subject in subjects:
            subject.verify()
    print(markdown(["On one partition, median", f"Of {FEW}", f"Of {args.partitions:,}", "Ratio"], lines))
