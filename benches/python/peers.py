"""Benchmark embedded table engines on TPC-H lineitem. Prints a Markdown table and writes JSON.

Each sample is a fresh process on a fresh copy of the table, with a warm page cache. Timings leave out imports and
engine start-up. Parquet is Snappy; retries and durability are the defaults; the fsyncs row counts calls per commit.
Every cell runs once, then the engines repeat each workload in turns while --budget lasts (single statements first,
cheapest first); a cell with fewer samples than --repeats says so. A second table gives Skep's share of the fastest
peer's time.
"""

import argparse
import json
import os
import re
import sys
from importlib import metadata
from pathlib import Path
from time import perf_counter

import chart
import report
from engines import ENGINES
from lineitem import generate
from measure import add_folder_options, scratch
from runner import Runner
from workloads import ORIGIN, prepare


def matching(pattern: str) -> list[str]:
    try:
        found = [workload for workload in ORIGIN if re.search(pattern, workload)]
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    if not found:
        raise argparse.ArgumentTypeError(f"matches none of {', '.join(ORIGIN)}")
    return found


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_options(parser)
    parser.add_argument("--scale", type=float, default=1, help="TPC-H scale factor")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cap", type=float, default=6, help="seconds after which a loop of commits stops")
    parser.add_argument("--timeout", type=float, default=120, help="seconds after which a sample is killed")
    parser.add_argument("--budget", type=float, default=700, help="seconds for the whole run")
    parser.add_argument(
        "--workloads",
        type=matching,
        default=list(ORIGIN),
        metavar="REGEX",
        help=f"only those that match, and the set-up steps that they need: {', '.join(ORIGIN)}",
    )
    parser.add_argument(
        "--keep",
        action="store_true",
        help="keep the starting tables, and reuse kept ones unless their load or churn is among the workloads",
    )
    parser.add_argument("--results", type=Path, help="where to write the samples (default: results.json in --work)")
    parser.add_argument("--chart", type=Path, help="where to write an SVG chart of the shares")
    return parser.parse_args()


def main() -> int:
    args = arguments()
    source = generate(args.data, args.scale)
    deadline = perf_counter() + args.budget
    with scratch(args.work / f"peers-sf{args.scale:g}", args.keep) as work:
        if not (inputs := work / "inputs.json").exists():
            inputs.write_text(json.dumps(prepare(source, work)))
        data = json.loads(inputs.read_text())
        runner = Runner(source, work, args.cap)
        results = runner.run(args.engines, args.workloads, args.repeats, args.timeout, deadline)

    versions = {p: metadata.version(p) for p in ("deltalake", "duckdb", "pylance", "pyiceberg", "pyarrow")}
    record = {"arguments": vars(args), "cpus": os.cpu_count(), "data": data, "versions": versions, "results": results}
    (saved := args.results or args.work / "results.json").write_text(json.dumps(record, indent=1, default=str))
    print(table := report.figures(results, args.engines, args.repeats))
    if shares := report.shares(results):
        print(f"\n{report.share_table(shares)}")
    if args.chart:
        chart.write(saved, args.chart)
    return int("MISMATCH" in table or "failed: exit" in table)


if __name__ == "__main__":
    sys.exit(main())
