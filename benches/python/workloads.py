"""The work that every engine does. As a program, it takes one sample and prints that as JSON."""

import json
import re
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from engines import ENGINES, STRIPE, Engine
from lineitem import KEY, add, column, count, take
from measure import peak_rss_mb, size

Result = dict[str, Any]

WORKLOADS = {  # by the table they start from
    "empty": ["load", "load_small"],
    "clean": ["scan_clean", "q6_clean", "update_1pct", "merge_1pct", "point_update", "churn"],
    "churned": ["scan_churned", "q6_churned", "compaction"],
    "small": ["small_commits_1", "small_commits_8", "concurrent_disjoint", "fsyncs"],
}
ORIGIN = {workload: table for table, workloads in WORKLOADS.items() for workload in workloads}
PRODUCT = {"load": "clean", "load_small": "small", "churn": "churned"}
ONCE = ("load_small", "churn", "fsyncs")  # set-up steps and counts, never repeated


def commit_each(engine: Engine, method: str, items: list[Any], threads: int, cap: float) -> Result:
    """Commit each item on its own, starting none after `cap` seconds. Failed inserts are retried, updates are not."""
    handles, retry = [engine, *(type(engine)(engine.path) for _ in range(threads - 1))], method == "insert"
    done: list[Any] = []
    errors: list[str] = []

    def work(handle: Engine, todo: list[Any]) -> None:
        while todo and perf_counter() - start < cap:
            item = todo.pop()
            try:
                if threads > 1:
                    handle.refresh()
                getattr(handle, method)(item)
                done.append(item)
            except Exception as error:  # noqa: BLE001 - each engine has its own conflict types
                errors.append(re.sub(r"\b[0-9a-f-]*\d[0-9a-f-]*\b", "N", f"{type(error).__name__}: {error}")[:240])
                todo.extend([item] * retry)

    start = perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, handles, [items[i::threads] for i in range(threads)]))
    seconds, finished = perf_counter() - start, len(done) + (0 if retry else len(errors))
    note = f"{len(errors)} retried" if retry else f"{len(errors)} of {finished} failed"
    note += f"; capped at {finished} of {len(items)}" if finished < len(items) else ""
    return {"seconds": seconds, "commits": len(done), method: len(done), "errors": Counter(errors), "note": note}


def churn(engine: Engine, cap: float) -> Result:
    """Twenty 0.5% updates. Copy-on-write leaves no deltas behind, so past `cap` the rest go in one statement."""
    start = perf_counter()
    for k in range(20):
        if engine.copy_on_write and perf_counter() - start > cap:
            engine.update(STRIPE.format(200, k, 19))
            return {"note": f"capped: last {20 - k} rounds as one"}
        engine.update(STRIPE.format(200, k, k))
    return {}


def prepare(source: Path, work: Path) -> Result:
    """Write the small inputs: 1,000 scattered rows, and an upsert of 1% of the table, half matched and half new."""
    rows = count(source)
    matched = add(take(source, range(0, rows - 199, 200)), "l_quantity", 1)
    new = add(matched, "l_orderkey", max(pc.max(keys).as_py() for keys in column(source, "l_orderkey")))
    pq.write_table(pa.concat_tables([matched, new]), work / "upsert.parquet")
    pq.write_table(take(source, [i * rows // 1000 for i in range(1000)]), work / "small.parquet")
    return {"rows": rows, "upsert_rows": 2 * len(matched)}


def sample(name: str, workload: str, source: Path, work: Path, cap: float) -> Result:
    """Run one workload in this process, then read back the row count and sum(l_quantity)."""
    engine, small = ENGINES[name](work / name / "live"), pq.read_table(work / "small.parquet")
    keys = [" AND ".join(f"{c} = {row[c]}" for c in KEY) for row in small.select(KEY).to_pylist()]
    rows = [add(small.slice(0, 1), "l_orderkey", -i) for i in range(1, 501)]
    upsert = pq.read_table(work / "upsert.parquet") if workload == "merge_1pct" else None
    steps: dict[str, Callable[[], Result | None]] = {
        "load": lambda: engine.load(source),
        "load_small": lambda: engine.load(work / "small.parquet"),
        "scan": lambda: {"check": [sum(batch.num_rows for batch in engine.scan(None))]},
        "q6": lambda: {"check": [float(engine.q6())]},
        "update_1pct": lambda: engine.update(STRIPE.format(100, 42, 42)),
        "merge_1pct": lambda: engine.merge(upsert),
        "churn": lambda: churn(engine, cap),
        "compaction": lambda: engine.compact(),
        "point_update": lambda: commit_each(engine, "update", keys[::20], 1, cap),
        "small_commits_1": lambda: commit_each(engine, "insert", rows, 1, cap),
        "small_commits_8": lambda: commit_each(engine, "insert", rows, 8, cap),
        "concurrent_disjoint": lambda: commit_each(engine, "update", keys[::10], 4, cap),
        "fsyncs": lambda: commit_each(engine, "insert", rows[:30], 1, cap),
    }
    if workload == "point_update":
        engine.index()
    before, start = size(engine.path), perf_counter()
    outcome = steps[re.sub("_clean|_churned", "", workload)]() or {}
    result = {"seconds": perf_counter() - start, **outcome, "added_mb": (size(engine.path) - before) / 1e6}
    result["rss_mb"] = peak_rss_mb()
    if "check" not in result:  # take back acknowledged commits: capped runs then compare equal, a lost write does not
        found, quantity = engine.totals()
        inserted, updated = result.get("insert", 0), result.get("update", 0)
        result["check"] = [found - inserted, float(quantity - inserted * small["l_quantity"][0].as_py() - updated)]
    engine.close()
    return result


def main() -> None:
    name, workload, source, work, cap = sys.argv[1:]
    print(json.dumps(sample(name, workload, Path(source), Path(work), float(cap))))


if __name__ == "__main__":
    main()
