"""A table as Hive and Skep both see it, and the checks that they agree."""

import itertools
import json
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from harness import HERE, Hive, Row, Settings
from program import Skep

FULL_ACID = "STORED AS ORC TBLPROPERTIES ('transactional'='true')"
VECTORIZED = {"hive.fetch.task.conversion": "none", "hive.vectorized.execution.enabled": True}
ROW_BY_ROW = {"hive.vectorized.execution.enabled": False}
# Names in Hive's log, by log4j2.properties.
ACID_ROW_READER, ACID_BATCH_READER = "OrcRawRecordMerger", "VectorizedOrcAcidRowBatchReader"
BATCH_OPERATOR = "VectorMapOperator"


def insert_only(file_format: str) -> str:
    return f"STORED AS {file_format} TBLPROPERTIES ('transactional'='true', 'transactional_properties'='insert_only')"


def in_order(rows: list[Row]) -> list[str]:
    """As text, in which 0.0 differs from -0.0."""
    return sorted(json.dumps(row, ensure_ascii=False, sort_keys=True) for row in rows)


def with_flat_ids(rows: list[Row]) -> list[Row]:
    return [[*row_id.values(), *row] for row_id, *row in rows]


class HiveTable:
    """A table in Hive's metastore, which Skep reads from its directory."""

    def __init__(self, hive: Hive, skep: Skep, name: str, has_ids: bool = True) -> None:
        self.hive, self.skep, self.name, self.has_ids = hive, skep, name, has_ids
        # Skep's partition columns are strings, so a case with others casts them here.
        self.columns = "*"
        self.snapshots: dict[str, list[Row]] = {}

    @property
    def location(self) -> Path:
        return self.hive.location(self.name)

    def directories(self, pattern: str = "[bd]*") -> list[str]:
        return sorted(path.name for path in self.location.glob(pattern))

    def read(self, vectorized: bool = False, where: str = "", settings: Settings | None = None) -> list[Row]:
        """Hive's rows, after any row id. Hive's log must show that it used the reader asked for."""
        query = f"SELECT {'ROW__ID, ' * self.has_ids}{self.columns} FROM {self.name} {where and f'WHERE {where}'}"
        start = self.hive.log.stat().st_size
        rows = self.hive.sql(query, {**(VECTORIZED if vectorized else ROW_BY_ROW), **(settings or {})})
        with self.hive.log.open(errors="replace") as log:
            log.seek(start)
            used = set(re.findall(r"^\S+ (?:INFO|DEBUG) (\w+)", log.read(), re.MULTILINE))
        if rows:
            wanted = {BATCH_OPERATOR, ACID_BATCH_READER} if vectorized else {ACID_ROW_READER}
            assert wanted - (set() if self.has_ids else {ACID_ROW_READER, ACID_BATCH_READER}) <= used
            assert vectorized or not used & {BATCH_OPERATOR, ACID_BATCH_READER}
        return with_flat_ids(rows) if self.has_ids else rows

    def run(self, *statements: str, settings: Settings | None = None) -> None:
        """Has Hive run each statement, and checks after each."""
        for statement in statements:
            self.hive.sql(statement, settings)
            self.check()

    def check(self) -> list[Row]:
        """Skep reads what Hive does now, and at each earlier snapshot what Hive did then."""
        rows = self.snapshots[self.hive.valid_write_ids(self.name)] = self.read()
        self.check_snapshots()
        return rows

    def check_snapshots(self) -> None:
        for write_ids, expected in self.snapshots.items():
            found = self.skep.rows("cat", self.location, "--valid-write-ids", write_ids, *["--row-ids"] * self.has_ids)
            assert in_order(found) == in_order(expected), write_ids

    def compact(self, kind: str, partition: str = "", settings: Settings | None = None) -> None:
        """Has Hive compact, and checks before and after it cleans."""
        self.hive.compact(self.name, kind, partition, settings)
        if kind == "major" or not self.has_ids:
            self.snapshots.clear()
        self.check()
        before = self.directories("**/[bd]*")
        self.hive.clean()
        assert self.directories("**/[bd]*") != before
        self.check()

    def keep(self, name: str) -> None:
        """Under `make hive-fixtures`, stores the table and Hive's answers for the tests that have no Java."""
        if not os.environ.get("SKEP_STORE_HIVE_FIXTURES"):
            return
        folder = HERE / "fixtures" / self.hive.release / name
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.location, folder / "table", ignore=shutil.ignore_patterns(".*"))
        described = (row[0].strip() for row in self.hive.sql(f"DESCRIBE {self.name}"))
        names = ["writeid", "bucketid", "rowid"] * self.has_ids + list(itertools.takewhile(bool, described))
        with (folder / "snapshots.jsonl").open("w") as answers:
            for write_ids, rows in self.snapshots.items():
                snapshot = {
                    "valid_write_ids": "t:" + write_ids.partition(":")[2],
                    "row_ids": self.has_ids,
                    "rows": [dict(zip(names, row, strict=True)) for row in rows],
                }
                print(json.dumps(snapshot, ensure_ascii=False), file=answers)


class SkepTable:
    """A table `t` in Skep's warehouse, of which Hive is given copies."""

    def __init__(self, skep: Skep, create_in_hive: Callable[[str, str], HiveTable], definition: str) -> None:
        self.skep, self._create_in_hive, self.definition = skep, create_in_hive, definition
        self.location = skep.warehouse / "default.db/t"
        self._copies = itertools.count()
        skep.sql(f"CREATE TABLE t {definition}; ALTER TABLE t SET TBLPROPERTIES ('no_auto_compaction'='true')")

    def copy_to_hive(self) -> HiveTable:
        """A new table in Hive with the same files and snapshot. What is open in Skep is aborted there."""
        copy = self._create_in_hive(self.definition, f"copy{next(self._copies)}")
        _, watermark, _, *invalid = self.skep.sql("SHOW SNAPSHOT t")[0][0].split(":")
        for write_id in range(1, int(watermark) + 1):
            assert copy.hive.spend_write_id(copy.name, str(write_id) not in ",".join(invalid).split(",")) == write_id
        shutil.copytree(self.location, copy.location, dirs_exist_ok=True)
        if "PARTITIONED BY" in self.definition:
            copy.hive.sql(f"MSCK REPAIR TABLE {copy.name}", {"hive.msck.path.validation": "ignore"})
        return copy

    def read(self, has_ids: bool, columns: str = "*", where: str = "true") -> list[Row]:
        rows = self.skep.sql(f"SELECT {'ROW__ID, ' * has_ids}{columns} FROM t WHERE {where}")
        return with_flat_ids(rows) if has_ids else rows

    def check(self, columns: str = "*") -> HiveTable:
        """Both of Hive's readers find Skep's rows in a copy, which is returned."""
        copy = self.copy_to_hive()
        copy.columns = columns
        expected = in_order(self.read(copy.has_ids, columns))
        assert in_order(copy.read()) == expected
        assert in_order(copy.read(vectorized=True)) == expected
        return copy

    def run(self, statements: str, columns: str = "*") -> HiveTable:
        self.skep.sql(statements)
        return self.check(columns)
