"""One adapter for each engine. To add one, subclass `Engine` and list it in `ENGINES`."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property, reduce
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as pads
import pyarrow.parquet as pq

from lineitem import BATCH, KEY, add, stream, without_views

ON_KEY = " AND ".join(f"t.{c} = s.{c}" for c in KEY)
BUMP = {"l_quantity": "l_quantity + 1"}
Q6_COLUMNS = ["l_extendedprice", "l_discount"]
Q6_WHERE = (
    "l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01' AND l_quantity < CAST(24 AS DECIMAL(15,2)) "
    "AND l_discount >= CAST(0.05 AS DECIMAL(15,2)) AND l_discount <= CAST(0.07 AS DECIMAL(15,2))"
)
Q6 = f"SELECT sum(l_extendedprice * l_discount) FROM t WHERE {Q6_WHERE}"
STRIPE = "l_orderkey % {} BETWEEN {} AND {}"


def revenue(rows: pa.Table) -> Decimal:
    return pc.sum(pc.multiply(*rows.select(Q6_COLUMNS).columns)).as_py()


class Engine:
    """One thread's handle on the table under `path`."""

    module, copy_on_write = "pyarrow", False
    runs = ""  # regular expression for the workloads that apply; the others show n/a

    def __init__(self, path: Path) -> None:
        self.path, self.lib = path, import_module(self.module)

    def load(self, source: Path) -> None:
        """Create the table from a Parquet file."""
        raise NotImplementedError

    def scan(self, columns: list[str] | None) -> Iterable[Any]:
        """Stream these columns, or all, as Arrow batches."""
        raise NotImplementedError

    def q6(self) -> Decimal:
        raise NotImplementedError

    def update(self, where: str) -> None:
        """Add 1 to l_quantity where this SQL predicate holds, in one commit."""
        raise NotImplementedError

    def merge(self, rows: pa.Table) -> None:
        """Upsert on KEY, in one commit."""
        raise NotImplementedError

    def insert(self, row: pa.Table) -> None:
        """Add one row, in one commit."""
        raise NotImplementedError

    def compact(self) -> None:
        raise NotImplementedError

    def totals(self) -> tuple[int, Decimal]:
        """Read back the row count and sum(l_quantity)."""
        self.refresh()
        rows, quantity = 0, Decimal(0)
        for batch in self.scan(["l_quantity"]):
            rows += batch.num_rows
            quantity += pc.sum(pa.record_batch(batch)[0], min_count=0).as_py()
        return rows, quantity

    def refresh(self) -> None:
        """Catch up with other writers."""

    def index(self) -> None:
        """Prepare for updates by key (not timed), where min/max statistics do not already serve."""

    def close(self) -> None:
        """Leave the files ready to be copied."""


class ArrowParquet(Engine):
    runs = "load$|.*_clean"

    def load(self, source: Path) -> None:
        with pq.ParquetWriter(self.path / "t.parquet", pq.read_schema(source), compression="snappy") as writer:
            for batch in stream(source):
                writer.write_batch(batch)

    def scan(self, columns: list[str] | None) -> Iterable[Any]:
        return pads.dataset(self.path).to_batches(columns=columns)

    def q6(self) -> Decimal:
        year, discount = pa.array(["1994-01-01", "1995-01-01"]).cast(pa.date32()), pc.field("l_discount")
        where = (pc.field("l_shipdate") >= year[0]) & (pc.field("l_shipdate") < year[1])
        where &= (discount >= Decimal("0.05")) & (discount <= Decimal("0.07"))
        return revenue(pads.dataset(self.path).to_table(Q6_COLUMNS, where & (pc.field("l_quantity") < Decimal(24))))


class DuckNative(Engine):
    module, runs = "duckdb", "(?!compaction)"  # updates in place and checkpoints on close

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.db = self.open()  # connecting is engine start-up, so it is not timed

    def open(self) -> Any:
        return self.lib.connect(self.path / "native.duckdb")

    def load(self, source: Path) -> None:
        self.db.execute(f"CREATE TABLE t AS FROM '{source}'")

    def scan(self, columns: list[str] | None) -> Iterable[Any]:
        self.db.execute("SET preserve_insertion_order = false; SET streaming_buffer_size = '32MB'")
        return self.db.execute(f"SELECT {', '.join(columns or ['*'])} FROM t").to_arrow_reader(BATCH)

    def q6(self) -> Decimal:
        return self.db.execute(Q6).fetchone()[0]

    def update(self, where: str) -> None:
        self.db.execute(f"UPDATE t SET l_quantity = l_quantity + 1 WHERE {where}")

    def merge(self, rows: pa.Table) -> None:
        self.db.register("s", rows)
        self.db.execute(f"MERGE INTO t USING s ON {ON_KEY} WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT")

    def insert(self, row: pa.Table) -> None:
        self.db.execute(f"INSERT INTO t VALUES {tuple(str(column[0]) for column in row.columns)}")

    def close(self) -> None:
        self.db.close()


class DuckParquet(DuckNative):
    runs = ArrowParquet.runs

    def open(self) -> Any:
        db = self.lib.connect()
        return db.execute(f"CREATE VIEW t AS FROM '{self.path}/*.parquet'") if any(self.path.iterdir()) else db

    def load(self, source: Path) -> None:
        self.db.execute(f"COPY (FROM '{source}') TO '{self.path}/t.parquet' (COMPRESSION snappy)")
        self.db = self.open()


class DuckLake(DuckNative):
    runs, options = "", ""  # DuckDB-file catalog, which by default inlines changes of up to 10 rows

    def open(self) -> Any:
        db = self.lib.connect(":memory:shared")  # named, so that all threads share one instance
        db.load_extension(str(next(Path(*import_module("duckdb_extension_ducklake").__path__).rglob("*.duckdb_ext*"))))
        return db.execute(f"ATTACH IF NOT EXISTS 'ducklake:{self.path}/meta.ducklake' AS lake {self.options}; USE lake")

    def compact(self) -> None:
        self.db.execute("CALL ducklake_merge_adjacent_files('lake')")
        self.db.execute("CALL ducklake_rewrite_data_files('lake', 't', delete_threshold => 0.0)")


class DuckLakeNoInline(DuckLake):
    runs, options = "load|point|small|concurrent|fsyncs", "(DATA_INLINING_ROW_LIMIT 0)"


class Delta(Engine):
    module, copy_on_write = "deltalake", True

    @cached_property
    def table(self) -> Any:
        return self.lib.DeltaTable(self.path)

    def load(self, source: Path) -> None:
        self.lib.write_deltalake(self.path, stream(source))

    def scan(self, columns: list[str] | None) -> Iterable[Any]:
        return self.table.scan(columns=columns)

    def q6(self) -> Decimal:
        return pa.table(self.lib.QueryBuilder().register("t", self.table).execute(Q6))[0][0].as_py()

    def update(self, where: str) -> None:
        self.table.update(BUMP, predicate=where)

    def merge(self, rows: pa.Table) -> None:
        merger = self.table.merge(rows, ON_KEY, source_alias="s", target_alias="t", streamed_exec=False)
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    def insert(self, row: pa.Table) -> None:
        self.lib.write_deltalake(self.table, row, mode="append")

    def compact(self) -> None:  # compaction alone defaults to Zstandard
        self.table.optimize.compact(writer_properties=self.lib.WriterProperties(compression="SNAPPY"))

    def refresh(self) -> None:
        self.table.update_incremental()


class Lance(Engine):
    module = "lance"

    @cached_property
    def table(self) -> Any:
        return self.lib.dataset(self.path)

    def load(self, source: Path) -> None:
        self.lib.write_dataset(stream(source), self.path)

    def scan(self, columns: list[str] | None) -> Iterable[Any]:
        return self.table.to_batches(columns=columns, batch_size=BATCH, scan_in_order=False)

    def q6(self) -> Decimal:
        return revenue(self.table.to_table(Q6_COLUMNS, Q6_WHERE, batch_size=BATCH, late_materialization=False))

    def update(self, where: str) -> None:
        self.table.update(BUMP, where)

    def merge(self, rows: pa.Table) -> None:
        self.table.merge_insert(KEY).when_matched_update_all().when_not_matched_insert_all().execute(rows)

    def insert(self, row: pa.Table) -> None:
        self.table.insert(row)

    def compact(self) -> None:
        self.table.optimize.compact_files(materialize_deletions_threshold=0.0)

    def refresh(self) -> None:
        self.table.checkout_latest()

    def index(self) -> None:
        self.table.create_scalar_index("l_orderkey", "BTREE")


class Iceberg(Engine):
    """SQLite catalog. There is no UPDATE, and upsert() is too slow on a two-column key: both read and overwrite."""

    module, copy_on_write, runs = "pyiceberg.expressions", True, "(?!compaction)"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        import_module("pyiceberg.io.pyarrow")
        catalog = import_module("pyiceberg.catalog.sql").SqlCatalog
        self.catalog = catalog("local", uri=f"sqlite:///{path}/catalog.db", warehouse=path.as_uri())

    @cached_property
    def table(self) -> Any:
        return self.catalog.load_table("db.t")

    def load(self, source: Path) -> None:
        reader, codec = stream(source), {"write.parquet.compression-codec": "snappy"}
        # string_view columns can be written, but then every filtered read or overwrite of them fails.
        plain = without_views(reader.schema)
        self.catalog.create_namespace("db")
        self.catalog.create_table("db.t", plain, properties=codec).append(reader.cast(plain))

    def scan(self, columns: list[str] | None) -> Iterable[Any]:
        return self.table.scan(selected_fields=tuple(columns or ["*"])).to_arrow_batch_reader()

    def q6(self) -> Decimal:
        where = re.sub(r"DATE |CAST\(| AS DECIMAL\(15,2\)\)", "", Q6_WHERE).replace("< 24", "< 24.00")
        return revenue(self.table.scan(where, tuple(Q6_COLUMNS)).to_arrow())

    def update(self, where: str) -> None:
        if stripe := re.fullmatch(STRIPE.format(*[r"(\d+)"] * 3), where):  # no arithmetic in filters: list the keys
            modulus, low, high = map(int, stripe.groups())
            keys = pc.unique(self.table.scan(selected_fields=("l_orderkey",)).to_arrow()[0])
            rest = pc.subtract(keys, pc.multiply(pc.divide(keys, modulus), modulus))
            where = self.lib.In("l_orderkey", keys.filter(pc.is_in(rest, pa.array(range(low, high + 1)))).to_pylist())
        self.table.overwrite(add(self.table.scan(where).to_arrow(), "l_quantity", 1), where)

    def merge(self, rows: pa.Table) -> None:
        groups = rows.group_by(KEY[1]).aggregate([(KEY[0], "list")]).to_pylist()
        terms = (self.lib.EqualTo(KEY[1], g[KEY[1]]) & self.lib.In(KEY[0], g[f"{KEY[0]}_list"]) for g in groups)
        self.table.overwrite(rows, reduce(self.lib.Or, terms))

    def insert(self, row: pa.Table) -> None:
        self.table.append(row)

    def refresh(self) -> None:
        self.table.refresh()


class Skep(Engine):
    """The large table has automatic compaction off, so that the churned scans really merge on read."""

    module = "skepdb"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.warehouse = self.lib.connect(str(path))

    @cached_property
    def table(self) -> Any:
        return self.warehouse.table("t")

    def load(self, source: Path) -> None:
        manual = str(source.name != "small.parquet").lower()
        properties = f"'no_auto_compaction'='{manual}', 'parquet.compression'='snappy'"
        self.warehouse.sql(f"CREATE TABLE t TBLPROPERTIES ({properties}) AS SELECT * FROM '{source}'")

    def scan(self, columns: list[str] | None) -> Iterable[Any]:
        return self.table.scan(columns=columns).to_reader()

    def q6(self) -> Decimal:
        return self.warehouse.sql(Q6).to_arrow()[0][0].as_py()

    def update(self, where: str) -> None:
        self.table.update(BUMP, where=where)

    def merge(self, rows: pa.Table) -> None:
        self.table.upsert(rows, on=KEY)

    def insert(self, row: pa.Table) -> None:
        self.table.append(row)

    def compact(self) -> None:
        self.table.compact("major")

    def close(self) -> None:
        self.warehouse.close()


ENGINES: dict[str, type[Engine]] = {
    "skep": Skep,
    "parquet-pyarrow": ArrowParquet,
    "parquet-duckdb": DuckParquet,
    "delta-rs": Delta,
    "ducklake": DuckLake,
    "ducklake-noinline": DuckLakeNoInline,
    "lance": Lance,
    "pyiceberg": Iceberg,
    "duckdb-native": DuckNative,
}
