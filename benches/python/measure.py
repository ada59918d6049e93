"""What all the benchmarks share: their folders, the kernel's counters, and the form of a figure beside its target."""

import argparse
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path


def add_folder_options(parser: argparse.ArgumentParser) -> None:
    bench = Path(os.environ.get("CARGO_TARGET_DIR") or Path(__file__).resolve().parents[2] / "target") / "bench"
    parser.add_argument("--data", type=Path, default=bench / "data", help="folder for the generated TPC-H data")
    parser.add_argument("--work", type=Path, default=bench, help="folder for scratch tables and results")


@contextmanager
def scratch(folder: Path, keep: bool = False) -> Iterator[Path]:
    """A folder that starts empty and is removed afterwards. With `keep`, neither."""
    if not keep:
        shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder.resolve()
    finally:
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)


def size(folder: Path) -> int:
    """The bytes of all files under `folder`, which a cleaner may be removing meanwhile."""
    total = 0
    for parent, _, files in os.walk(folder):
        for file in files:
            with suppress(FileNotFoundError):
                total += Path(parent, file).stat().st_size
    return total


def peak_rss_mb() -> float:
    """This process's own peak. `ru_maxrss` would start at its parent's."""
    return _counter("status", "VmHWM") * 1024 / 1e6


def bytes_written() -> int:
    """What all of this process's threads have passed to `write` and its like."""
    return _counter("io", "wchar")


def _counter(file: str, name: str) -> int:
    return int(re.findall(rf"^{name}:\s*(\d+)", Path("/proc/self", file).read_text(), re.MULTILINE)[0])


def check(what: str, found: object, expected: object) -> None:
    """Ends the run if a result is wrong. A missed target does not end it."""
    if found != expected:
        raise SystemExit(f"MISMATCH in {what}: found {found}, expected {expected}")


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def at_most(value: float, limit: float) -> str:
    return f"{value:.2f} (at most {limit:g}: {verdict(value <= limit)})"


def at_least(value: float, limit: float) -> str:
    return f"{value:.2f} (at least {limit:g}: {verdict(value >= limit)})"


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *rows])
