"""The options of a read or a write, which Spark gives as text."""

from __future__ import annotations

import datetime
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from .._errors import InvalidError
from .._warehouse import Warehouse, absolute, connect

_STORAGE = "storage."
_DEFAULT_LEASE = 3600


@dataclass(frozen=True)
class Place:
    """A table's name, and how any process can reach its warehouse."""

    warehouse: str
    table: str
    token: str | None = field(repr=False)
    storage: dict[str, str] = field(repr=False)

    def connect(self, *, create: bool = False, background_compaction: bool = False) -> Warehouse:
        return connect(
            self.warehouse,
            create=create,
            threads=1,
            background_compaction=background_compaction,
            token=self.token,
            storage_options=self.storage,
        )


class Options:
    """Each is taken by whatever honours it, and any that is left is refused."""

    def __init__(self, given: Mapping[str, str]) -> None:
        self._left = {name.lower(): value for name, value in given.items()}

    def text(self, name: str) -> str | None:
        return self._left.pop(name, None)

    def names(self, name: str) -> list[str] | None:
        text = self.text(name)
        return None if text is None else [part.strip() for part in text.split(",")]

    def number(self, name: str) -> int | None:
        text = self.text(name)
        if text is not None and not (text.isascii() and text.isdigit() and len(text) <= 12):
            raise InvalidError(f"the option {name} must be a whole number of up to 12 digits, not {text!r}")
        return None if text is None else int(text)

    def flag(self, name: str) -> bool:
        text = self._left.pop(name, "false")
        if text.lower() not in ("true", "false"):
            raise InvalidError(f"the option {name} must be true or false, not {text!r}")
        return text.lower() == "true"

    def lease(self) -> datetime.timedelta:
        seconds = self.number("lease")
        if seconds == 0:
            raise InvalidError("the option lease must be at least 1 second")
        return datetime.timedelta(seconds=seconds or _DEFAULT_LEASE)

    def storage(self) -> dict[str, str]:
        names = [name for name in self._left if name.startswith(_STORAGE)]
        return {name.removeprefix(_STORAGE): self._left.pop(name) for name in names}

    def directory(self) -> str | None:
        """The Hive table's directory, if that is what they name."""
        if "table" in self._left or "warehouse" in self._left or "path" not in self._left:
            return None
        return absolute(self._left.pop("path"))

    def place(self) -> Place:
        warehouse = self.text("warehouse") or os.environ.get("SKEP_WAREHOUSE")
        table = self.text("table") or self.text("path")
        if not warehouse or not table:
            raise InvalidError("give the options warehouse and table")
        return Place(absolute(warehouse), table, self.text("token"), self.storage())

    def refuse_the_rest(self, use: str) -> None:
        if self._left:
            raise InvalidError(f"{use} has no option {', '.join(sorted(self._left))}")
