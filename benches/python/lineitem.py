"""TPC-H lineitem, and inputs cut from it. Nothing here holds the whole table in memory."""

import shutil
import subprocess
import sys
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

KEY = ["l_orderkey", "l_linenumber"]
BATCH = 65_536


def generate(data: Path, scale: float) -> Path:
    """The Parquet file of this scale under `data`, which is generated if it is not there."""
    source = data.resolve() / f"sf{scale:g}" / "lineitem.parquet"
    if not source.exists():
        generator = shutil.which("tpchgen-cli", path=Path(sys.executable).parent) or "tpchgen-cli"
        subprocess.run([generator, "parquet", "-s", str(scale), "-T", "lineitem", "-o", source.parent], check=True)
    return source


def stream(source: Path) -> pa.RecordBatchReader:
    file = pq.ParquetFile(source)
    return pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches(BATCH))


def without_views(schema: pa.Schema) -> pa.Schema:
    return pa.schema(f.with_type(pa.string()) if f.type == pa.string_view() else f for f in schema)


def count(source: Path) -> int:
    return int(pq.read_metadata(source).num_rows)


def column(source: Path, name: str) -> Any:
    """One column, an array at a time."""
    return (batch[0] for batch in pq.ParquetFile(source).iter_batches(BATCH, columns=[name]))


def total_quantity(source: Path) -> float:
    return float(sum(pc.sum(part).as_py() for part in column(source, "l_quantity")))


def take(source: Path, positions: Sequence[int]) -> pa.Table:
    """The rows at these ascending positions, with plain strings."""
    file = pq.ParquetFile(source)
    schema, parts, start = without_views(file.schema_arrow), [], 0
    for group in range(file.num_row_groups):
        rows = file.read_row_group(group).cast(schema)
        wanted = positions[bisect_left(positions, start) : bisect_left(positions, start + len(rows))]
        parts.append(rows.take(pa.array([position - start for position in wanted], pa.int64())))
        start += len(rows)
    return pa.concat_tables(parts).combine_chunks()


def add(rows: pa.Table, column: str, amount: int) -> pa.Table:
    field = rows.field(column)
    return rows.set_column(rows.schema.get_field_index(column), field, pc.add(rows[column], amount).cast(field.type))
