"""Breaks one rule at a time in a copy of the source, and checks that the model tests notice."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent


class Mutant(NamedTuple):
    rule: str
    file: str
    right: str
    wrong: str


MUTANTS = [
    Mutant(
        "visibility: a write committed after the snapshot is not valid",
        "crates/skep-txn/src/pins.rs",
        ".chain(committed_later)",
        ".chain(committed_later.take(0))",
    ),
    Mutant(
        "visibility: a delta with no valid write id is not read",
        "crates/skep-core/src/valid_ids.rs",
        " - count_within(&self.ids.open, &below)",
        "",
    ),
    Mutant(
        "visibility: a compaction that the snapshot does not see is not read",
        "crates/skep-layout/src/select.rs",
        "Some(txn) if !txns.is_valid(txn) => {}",
        "",
    ),
    Mutant(
        "cleaner: what a pin can reach stays",
        "crates/skep-txn/src/cleaning.rs",
        "(dir.added..replaced).contains(&self.seq)",
        "(dir.added + 1..replaced).contains(&self.seq)",
    ),
    Mutant(
        "cleaner: an aborted write is remembered until its files are gone",
        "crates/skep-compactor/src/cleaner.rs",
        "found.push(entry.name)",
        "found.truncate(usize::MAX)",
    ),
    Mutant(
        "conflicts: two changes to one row",
        "crates/skep-txn/src/conflicts.rs",
        "ours.intersects(&theirs)",
        "ours.intersects(&theirs) && false",
    ),
    Mutant(
        "conflicts: two upserts of one key",
        "crates/skep-txn/src/conflicts.rs",
        "Ok(change.checks_keys && rows_were_added)",
        "Ok(rows_were_added && false)",
    ),
    Mutant(
        "conflicts: an overwrite and a write to its partition",
        "crates/skep-txn/src/conflicts.rs",
        "change.replaces_table || overwritten.contains(*partition)",
        "overwritten.contains(*partition) && false",
    ),
]


def copy_source(work: Path) -> None:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    for entry in work.glob("*"):
        if entry.is_dir() and entry.name != "target":
            shutil.rmtree(entry)
    for name in [*names, ".cargo/config.toml"]:
        if (ROOT / name).exists():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, work / name)


def failing_tests(work: Path) -> list[str]:
    """The model tests that fail. Source that does not build is an error, not a catch."""
    command = ["cargo", "test", "--workspace", "--locked", "--test", "engine"]
    env = os.environ | {"CARGO_TARGET_DIR": str(work / "target"), "PROPTEST_MAX_SHRINK_ITERS": "0"}
    run = subprocess.run([*command, "model::"], cwd=work, env=env, text=True, capture_output=True, check=False)
    if "test result:" not in run.stdout:
        sys.exit(run.stderr)
    return [line.split()[1] for line in run.stdout.splitlines() if line.endswith("... FAILED")]


def main(work: Path) -> int:
    copy_source(work)
    if failing_tests(work):
        sys.exit("The model tests fail with nothing broken.")
    survivors = 0
    for mutant in MUTANTS:
        path = work / mutant.file
        source = path.read_text()
        if source.count(mutant.right) != 1:
            sys.exit(f"{mutant.file} no longer holds, exactly once: {mutant.right}")
        path.write_text(source.replace(mutant.right, mutant.wrong))
        caught_by = failing_tests(work)
        path.write_text(source)
        print(f"{f'caught by {len(caught_by)}' if caught_by else 'SURVIVED':<11} {mutant.rule}", flush=True)
        survivors += not caught_by
    return int(survivors > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
