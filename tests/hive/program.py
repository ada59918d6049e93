"""The `skep` program: $SKEP_PROGRAM, or else the development build."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("SKEP_PROGRAM") or ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/skep"


class SkepError(Exception):
    """The program failed. This is what it wrote to standard error."""


class Skep:
    def __init__(self, warehouse: Path) -> None:
        self.warehouse = warehouse

    def run(self, *arguments: str | Path) -> str:
        done = subprocess.run([PROGRAM, "--warehouse", self.warehouse, *arguments], capture_output=True, check=False)
        if done.returncode != 0:
            raise SkepError(done.stderr.decode())
        return done.stdout.decode()

    def start(self, *arguments: str | Path) -> "subprocess.Popen[bytes]":
        """A command that goes on while its output is read."""
        return subprocess.Popen([PROGRAM, "--warehouse", self.warehouse, *arguments], stdout=subprocess.PIPE)

    def rows(self, *arguments: str | Path) -> list[list[Any]]:
        """The rows that a command prints, in the shape of Hive's."""
        lines = self.run(*arguments, "--format", "json").split("\n")
        return [list(json.loads(line).values()) for line in lines if line]

    def sql(self, statements: str) -> list[list[Any]]:
        return self.rows("sql", statements)
