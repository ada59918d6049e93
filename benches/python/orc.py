"""Times Skep's write and read of lineitem as an ORC table against the Apache ORC C++ library, on one thread.

Both start from the same Arrow table in memory and read back into one, so no Python loop is timed. The library is
reached through pyarrow.orc, with its defaults, which use no dictionaries, and with the threshold for them that Hive
uses. Skep's write includes its syncs and its commit, and the library syncs nothing. All take turns on one core.
"""

import argparse
import os
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import pyarrow as pa
import pyarrow.orc as paorc
import pyarrow.parquet as pq
import pyorc
import skepdb

from lineitem import generate, without_views
from measure import add_folder_options, at_least, at_most, check, markdown, scratch

SKEP = {"Skep, full ACID": "default", "Skep, insert-only": "insert_only"}  # transactional_properties
LIBRARY = {"C++": 0.0, "C++ with dictionaries": 0.8}  # dictionary_key_size_threshold


@dataclass
class Sample:
    write: float  # seconds
    read: float  # into one table, much of which is the first touch of a gigabyte of memory
    stream: float
    size: float  # bytes


def verified_size(files: list[Path], codec: str, found: pa.Table, rows: pa.Table) -> int:
    check("the rows read back being those written", found.cast(rows.schema).equals(rows), True)
    for path in files:
        with path.open("rb") as file:
            check(f"the codec of {path.name}", pyorc.Reader(file).compression.name.lower(), codec)
    return sum(path.stat().st_size for path in files)


def sample_skep(rows: pa.Table, folder: Path, codec: str, kind: str) -> Sample:
    with skepdb.connect(folder, threads=1) as warehouse:
        start = perf_counter()
        warehouse.write(rows, "t", format="orc", properties={"orc.compress": codec, "transactional_properties": kind})
        written = perf_counter()
        found = warehouse.table("t").scan().to_arrow()
        read = perf_counter()
        check("the rows streamed", sum(map(len, warehouse.table("t").scan().to_reader())), len(rows))
        streamed = perf_counter()
        files = [path for path in Path(warehouse.table("t").location).glob("delta_*/*") if path.name[0] not in "_."]
        return Sample(written - start, read - written, streamed - read, verified_size(files, codec, found, rows))


def sample_library(rows: pa.Table, folder: Path, codec: str, threshold: float) -> Sample:
    path, start = folder / "t.orc", perf_counter()
    paorc.write_table(rows, path, compression=codec, dictionary_key_size_threshold=threshold)
    written = perf_counter()
    found = paorc.ORCFile(path).read()
    read, file = perf_counter(), paorc.ORCFile(path)
    check("the rows streamed", sum(len(file.read_stripe(stripe)) for stripe in range(file.nstripes)), len(rows))
    streamed = perf_counter()
    return Sample(written - start, read - written, streamed - read, verified_size([path], codec, found, rows))


def measure(rows: pa.Table, work: Path, codec: str, rounds: int) -> dict[str, Sample]:
    """The medians of `rounds` rounds, after one that warms up."""
    samples = defaultdict(list)
    for _ in range(rounds + 1):
        for name in (*SKEP, *LIBRARY):
            with scratch(work / "orc") as folder:
                if name in SKEP:
                    samples[name].append(sample_skep(rows, folder, codec, SKEP[name]))
                else:
                    samples[name].append(sample_library(rows, folder, codec, LIBRARY[name]))
    return {
        name: Sample(*map(statistics.median, zip(*((s.write, s.read, s.stream, s.size) for s in taken[1:]))))
        for name, taken in samples.items()
    }


def report(codec: str, medians: dict[str, Sample]) -> None:
    lines = [
        [name, *(f"{time:.3f} s" for time in (s.write, s.read, s.stream)), f"{s.size / 1e6:.2f} MB"]
        for name, s in medians.items()
    ]
    print(markdown([f"ORC with {codec}", "Write", "Read", "Stream", "Size"], lines), end="\n\n")
    lines = []
    for skep, library in ((skep, library) for skep in SKEP for library in LIBRARY):
        ours, theirs = medians[skep], medians[library]
        speeds = [at_least(theirs.write / ours.write, 2), at_least(theirs.read / ours.read, 1)]
        speeds.append(at_least(theirs.stream / ours.stream, 1))
        lines.append([skep, library, *speeds, at_most(ours.size / theirs.size, 1.1)])
    print(
        markdown(["Table", "Against", "Write speed", "Read speed", "Stream speed", "Size"], lines),
        end="\n\n",
        flush=True,
    )


def use_one_core() -> None:
    """No helper thread of either side can then work beside the one that is timed."""
    core = min(os.sched_getaffinity(0))
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})
    pa.set_cpu_count(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_options(parser)
    parser.add_argument("--scale", type=float, default=1, help="TPC-H scale factor")
    parser.add_argument("--codecs", nargs="+", choices=["snappy", "zstd", "zlib"], default=["snappy"])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    source = generate(args.data, args.scale)
    rows = pq.read_table(source, schema=without_views(pq.read_schema(source)))
    use_one_core()
    for codec in args.codecs:
        report(codec, measure(rows, args.work, codec, args.rounds))


if __name__ == "__main__":
    main()
