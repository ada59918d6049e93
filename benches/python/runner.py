"""Takes samples, each in a fresh process on a fresh copy of its starting table."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import workloads
from engines import ENGINES
from workloads import ONCE, ORIGIN, PRODUCT, Result

Results = dict[str, dict[str, list[Result]]]  # by workload, then by engine
MAKER = {table: workload for workload, table in PRODUCT.items()}


@dataclass
class Runner:
    source: Path
    work: Path  # holds the inputs of `prepare`, and a folder of tables for each engine
    cap: float  # seconds after which a loop of commits stops

    def plan(self, name: str, selected: list[str]) -> set[str]:
        """The selected workloads that this engine runs, and the set-up steps for the starting tables that it lacks."""
        tables = self.work / name
        (tables / "empty").mkdir(parents=True, exist_ok=True)
        steps = {w for w in selected if re.match(ENGINES[name].runs, w)}
        stale: set[str] = set()
        for workload, table in PRODUCT.items():  # a kept table gives way to a new one, as do those made from it
            if workload in steps or ORIGIN[workload] in stale:
                stale.add(table)
                shutil.rmtree(tables / table, ignore_errors=True)
        for workload in reversed(ORIGIN):
            if workload in steps and not (tables / ORIGIN[workload]).exists():
                steps.add(MAKER[ORIGIN[workload]])
        return steps

    def spawn(self, name: str, workload: str, timeout: float) -> Result:
        """Restore the starting table (always to one path: catalogs hold absolute paths) and sample it in a child."""
        origin, product, start = ORIGIN[workload], PRODUCT.get(workload), perf_counter()
        tables, trace = self.work / name, self.work / "strace.txt"
        if timeout <= 0 or not (tables / origin).exists():
            return {"error": "skipped: out of budget" if timeout <= 0 else f"skipped: no {origin} table"}
        shutil.rmtree(live := tables / "live", ignore_errors=True)
        shutil.copytree(tables / origin, live, copy_function=link_or_copy)
        os.sync()
        tracer = ["strace", "--seccomp-bpf", "-fyo", str(trace), "-e", "fsync,fdatasync"] * (workload == "fsyncs")
        child = [sys.executable, workloads.__file__, name, workload, str(self.source), str(self.work), str(self.cap)]
        try:
            output = subprocess.run([*tracer, *child], capture_output=True, check=True, timeout=timeout).stdout
        except subprocess.TimeoutExpired:
            return {"error": f"timed out at {timeout:.0f} s"}
        except subprocess.CalledProcessError as error:
            return {"error": f"failed: exit {error.returncode}", "stderr": error.stderr.decode()[-2000:]}
        result: Result = json.loads(output)
        if tracer:
            result["synced"] = Counter(Path(p).suffix or "folder" for p in re.findall(r"<(/.*?)>", trace.read_text()))
        if product and not (tables / product).exists():
            live.rename(tables / product)
        return result | {"wall": perf_counter() - start}

    def run(self, names: list[str], selected: list[str], repeats: int, timeout: float, deadline: float) -> Results:
        """Run every cell once, then repeat workloads until `deadline`: single statements first, cheapest first."""
        selected = [w for w in selected if w != "fsyncs" or shutil.which("strace")]
        plans = {name: self.plan(name, selected) for name in names}
        results: Results = {w: {name: [] for name in names} for w in ORIGIN if any(w in p for p in plans.values())}

        def take(w: str, name: str) -> None:
            results[w][name].append(result := self.spawn(name, w, min(timeout, deadline - perf_counter())))
            print(w, name, outcome(result), file=sys.stderr)

        for w, name in ((w, name) for w in results for name in names if w in plans[name]):
            take(w, name)
        repeated = [w for w in results if w in selected and w not in ONCE]
        firsts = {w: {name: s[0] for name, s in results[w].items() if s and "wall" in s[0]} for w in repeated}
        costs = {w: sum(first["wall"] for first in firsts[w].values()) for w in repeated}
        for w in sorted(repeated, key=lambda w: (any("commits" in first for first in firsts[w].values()), costs[w])):
            # The engines take turns, so that a slow minute of the machine falls on them all.
            for _ in range(repeats - 1 if perf_counter() + 1.2 * costs[w] * (repeats - 1) < deadline else 0):
                for name in firsts[w]:
                    take(w, name)
        return results


def link_or_copy(source: str, target: str) -> None:
    if Path(source).suffix in (".parquet", ".lance"):  # data files are immutable, so links will do
        os.link(source, target)
    else:
        shutil.copy(source, target)


def outcome(result: Result) -> str:
    if "error" in result:
        return f"{result['error']}\n{result.get('stderr', '')}".strip()
    return f"{result['seconds']:.3f} s"
