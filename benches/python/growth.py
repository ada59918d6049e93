"""Shows whether Skep's cost follows the change, and not the size or the age of the table.

Each benchmark prints its figures beside their targets, and ends the run if the table's rows are wrong.
"""

import argparse

import growth_commits
import growth_feed
import growth_partitions
import growth_scale
from measure import add_folder_options

BENCHMARKS = {"commits": growth_commits, "feed": growth_feed, "scale": growth_scale, "partitions": growth_partitions}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)} (default: all)")
    add_folder_options(parser)
    parser.add_argument("--scale", type=float, default=1, help="TPC-H scale factor, for feed and scale")
    for benchmark in BENCHMARKS.values():
        benchmark.add_options(parser)
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in BENCHMARKS]:
        parser.error(f"{unknown[0]} is none of {', '.join(BENCHMARKS)}")
    for name in args.names or BENCHMARKS:
        BENCHMARKS[name].run(args)
        print(flush=True)


if __name__ == "__main__":
    main()
