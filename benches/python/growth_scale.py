"""The workloads of peers.py on Skep at two scales, which take turns: time against size, and peak memory."""

import argparse
import statistics
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lineitem import column, count, generate, total_quantity
from measure import at_most, check, markdown, scratch, verdict
from runner import Runner, outcome
from workloads import Result, prepare

# Churn, the same twenty updates at both scales, only makes the table that is compacted.
STEPS = {
    "load": "Load",
    "scan_clean": "Scan",
    "update_1pct": "Update 1%",
    "merge_1pct": "Upsert 1%",
    "churn": None,
    "compaction": "Major compaction",
}
MOST_MB = 1000
SLACK = 1.1  # ten times the rows may take eleven times as long
TIMEOUT = 3600  # seconds


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("scale")
    group.add_argument("--large-scale", type=float, default=10, help="the scale that is compared with --scale")
    group.add_argument("--repeats", type=int, default=3)


def rows_in_stripe(source: Path, modulus: int, low: int, high: int) -> int:
    rests = (pc.subtract(keys, pc.multiply(pc.divide(keys, modulus), modulus)) for keys in column(source, "l_orderkey"))
    return sum(pc.is_in(rest, pa.array(range(low, high + 1))).true_count for rest in rests)


def expected(source: Path, work: Path) -> dict[str, list[float]]:
    """What each step's sample must read back, worked out from the inputs alone."""
    rows, quantity = count(source), total_quantity(source)
    half = count(work / "upsert.parquet") // 2  # adds 1 to as many rows, and inserts copies of the results
    churned = [rows, quantity + rows_in_stripe(source, 200, 0, 19)]
    return {
        "load": [rows, quantity],
        "scan_clean": [rows],
        "update_1pct": [rows, quantity + rows_in_stripe(source, 100, 42, 42)],
        "merge_1pct": [rows + half, quantity + half + total_quantity(work / "upsert.parquet") / 2],
        "churn": churned,
        "compaction": churned,
    }


def measure(args: argparse.Namespace) -> dict[str, list[list[Result]]]:
    """The samples of each step, at the small scale and at the large one."""
    samples: dict[str, list[list[Result]]] = {step: [[], []] for step in STEPS}
    with scratch(args.work / "scale") as work:
        sides = []
        for name, scale in (("small", args.scale), ("large", args.large_scale)):
            runner = Runner(generate(args.data, scale), work / name, cap=TIMEOUT)
            runner.plan("skep", list(STEPS))
            prepare(runner.source, runner.work)
            sides.append((scale, runner, expected(runner.source, runner.work)))
        for step, title in STEPS.items():
            for _ in range(args.repeats if title else 1):
                for (scale, runner, checks), taken in zip(sides, samples[step]):
                    taken.append(sample := runner.spawn("skep", step, TIMEOUT))
                    print(step, f"at scale {scale:g}", outcome(sample), file=sys.stderr)
                    check(f"{step} at scale {scale:g}", sample.get("check") or sample["error"], checks[step])
    return samples


def run(args: argparse.Namespace) -> None:
    lines = []
    for step, sides in measure(args).items():
        if title := STEPS[step]:
            small, large = (statistics.median(sample["seconds"] for sample in side) for side in sides)
            small_mb, large_mb = (max(sample["rss_mb"] for sample in side) for side in sides)
            ratio = at_most(large / small, SLACK * args.large_scale / args.scale)
            memory = f"{large_mb:.0f} MB (under {MOST_MB}: {verdict(large_mb < MOST_MB)})"
            lines.append([title, f"{small:.3f} s", f"{large:.3f} s", ratio, f"{small_mb:.0f} MB", memory])
    scales = [f"{scale:g}" for scale in (args.scale, args.large_scale)]
    print(markdown(["Step", *(f"Scale {s}" for s in scales), "Ratio", *(f"Peak RSS at {s}" for s in scales)], lines))
