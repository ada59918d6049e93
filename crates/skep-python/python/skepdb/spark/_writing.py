"""A write: begun and committed on the driver, with its files written on the executors."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from .. import _native
from .._errors import InvalidError
from .._warehouse import as_text
from ._options import Options


@dataclass(frozen=True)
class _Output(WriterCommitMessage):
    written: bytes | None


def _properties(text: str | None) -> dict[str, str]:
    try:
        return as_text(json.loads(text or "{}"))
    except (ValueError, AttributeError):
        raise InvalidError(f"the option properties must be a JSON object, not {text!r}") from None


class Writer(DataSourceArrowWriter):
    def __init__(self, options: Options, schema: StructType, overwrite: bool) -> None:
        self._place, lease = options.place(), options.lease()
        how = {
            "mode": "overwrite" if overwrite else "append",
            "partition_by": options.names("partition_by") or [],
            "format": options.text("format"),
            "location": options.text("location"),
            "properties": _properties(options.text("properties")),
            "condition": None,
            "merges_schema": False,
        }
        options.refuse_the_rest("a write")
        # That this DataFrame has no NULLs says nothing of the table's later rows.
        no_rows = to_arrow_schema(schema.toNullable()).empty_table()
        with self._place.connect(create=True) as warehouse:
            self._job = _native.begin_write(warehouse._native, self._place.table, (no_rows, None), how, lease)

    def write(self, iterator: Iterator[pyarrow.RecordBatch]) -> WriterCommitMessage:
        first = next(iterator, None)
        if first is None:
            return _Output(None)
        frame = first.slice(0, 0), itertools.chain([first], iterator)
        with self._place.connect() as warehouse:
            return _Output(_native.run_task(warehouse._native, self._job, frame))

    def commit(self, messages: list[_Output]) -> None:
        outputs = [message.written for message in messages if message.written is not None]
        with self._place.connect(background_compaction=True) as warehouse:
            _native.end_write(warehouse._native, self._job, outputs)

    def abort(self, messages: list[_Output | None]) -> None:
        with self._place.connect(background_compaction=True) as warehouse:
            _native.end_write(warehouse._native, self._job, None)
