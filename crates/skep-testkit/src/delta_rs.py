"""delta-rs, for `peers.rs`."""

import json
import math
import warnings
from operator import attrgetter

import pyarrow as pa
import pyarrow.dataset as ds
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from deltalake.exceptions import DeltaError
from serve import serve, texts


def run(table: DeltaTable, sql: str) -> pa.Table:
    return pa.table(QueryBuilder().register("t", table).execute(sql).read_all())


def query(folder: str, sql: str, version: str | None = None) -> pa.Table:
    return run(DeltaTable(folder, version=version and int(version)), sql)


def without_features(folder: str) -> pa.Table:
    """The engine behind `to_pandas()`, which knows neither deletion vectors nor column mapping."""
    return DeltaTable(folder).to_pyarrow_table()


def protocol(folder: str) -> pa.Table:
    found = DeltaTable(folder).protocol()
    return texts([f"{found.min_reader_version} {found.min_writer_version} {sorted(found.reader_features or [])}"])


def columns(folder: str) -> pa.Table:
    schema = pa.schema(DeltaTable(folder).schema().to_arrow())
    return texts([f"{at:02} {field.name} {field.type}" for at, field in enumerate(schema)])


def properties(folder: str) -> pa.Table:
    return texts([f"{key}={value}" for key, value in DeltaTable(folder).metadata().configuration.items()])


def operations(folder: str) -> pa.Table:
    return texts([f"{commit['version']:02} {commit['operation']}" for commit in DeltaTable(folder).history()])


def wrongly_skipped(folder: str) -> pa.Table:
    """Looks for each value of each flat column. Lists those for which statistics hid a row."""
    table = DeltaTable(folder)
    rows = run(table, "SELECT * FROM t")
    features = set(table.protocol().reader_features or [])
    is_simple = table.protocol().min_reader_version != 2 and features <= {"timestampNtz"}
    dataset = table.to_pyarrow_dataset() if is_simple else None
    found = []
    for field, values in zip(rows.schema, rows.columns, strict=True):
        if pa.types.is_nested(field.type) or "binary" in str(field.type):
            continue
        values = values.cast(pa.string()) if "string" in str(field.type) else values
        for counted in values.value_counts():
            value, least = counted["values"], counted["counts"].as_py()
            if isinstance(value.as_py(), float) and math.isnan(value.as_py()):
                test, condition = f'isnan("{field.name}")', ds.field(field.name).is_nan()
            elif value.is_valid:
                test, condition = f'"{field.name}" = {literal(value)}', ds.field(field.name) == value
            else:
                test, condition = f'"{field.name}" IS NULL', ds.field(field.name).is_null()
            if run(table, f"SELECT * FROM t WHERE {test}").num_rows < least:
                found.append(f"DataFusion: {test}")
            if dataset and dataset.to_table(filter=condition).num_rows < least:
                found.append(f"pyarrow: {test}")
    return texts(found)


def literal(value: pa.Scalar) -> str:
    if pa.types.is_timestamp(value.type):
        zone = 'Some("UTC")' if value.type.tz else "None"
        return f"arrow_cast({value.value}, 'Timestamp(Microsecond, {zone})')"
    text = "'" + value.cast(pa.string()).as_py().replace("'", "''") + "'"
    if pa.types.is_decimal(value.type):
        return f"CAST('{value.as_py():f}' AS DECIMAL({value.type.precision}, {value.type.scale}))"
    names = {"bool": "Boolean", "float": "Float32", "double": "Float64", "string": "Utf8", "date32[day]": "Date32"}
    return f"arrow_cast({text}, '{names.get(str(value.type), str(value.type).title())}')"


def append(folder: str) -> pa.Table:
    """Commits a row, as another writer. The table has, or gets, the one column `n`."""
    write_deltalake(folder, pa.table({"n": pa.array([-1], pa.int32())}), mode="append")
    return texts([])


def checkpoint(folder: str) -> pa.Table:
    DeltaTable(folder).create_checkpoint()
    return texts([])


def compact_log(folder: str) -> pa.Table:
    """Sums up all entries in one `.compacted.json`."""
    table = DeltaTable(folder)
    table.compact_logs(0, table.version())
    return texts([])


def copy(folder: str, source: str, sql: str, options: str) -> pa.Table:
    """Writes the result of a query, in which `t` is the table at `source`. The options are JSON."""
    write_deltalake(folder, run(DeltaTable(source), sql), **json.loads(options))
    return texts([])


def method(folder: str, name: str, arguments: str) -> pa.Table:
    """Calls a method of the table, such as `alter.add_constraint`. The arguments are JSON."""
    attrgetter(name)(DeltaTable(folder))(**json.loads(arguments))
    return texts([])


warnings.simplefilter("ignore", DeprecationWarning)
serve(globals(), (DeltaError, pa.ArrowException, OSError))
