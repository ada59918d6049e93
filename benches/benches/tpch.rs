//! Times the 22 TPC-H queries on Skep's tables and, with a stock DataFusion, on plain Parquet files of
//! the same rows: as loaded, and after an update that is not compacted. DuckDB checks Skep's answers.
//!
//! `SKEP_BENCH_SCALE` (1) is the scale, `SKEP_BENCH_ROUNDS` (5) the number of timed runs of each query,
//! and `SKEP_PYTHON` a Python that has DuckDB.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use arrow::array::{RecordBatch, RecordBatchReader};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use skep::{Frame, TableOptions};
use skep_alloc as _;
use skep_benches::{Result, load, print_times, queries, setting, time_both};
use skep_sql::datafusion::common::DFSchema;
use skep_sql::datafusion::prelude::SessionContext;
use skep_sql::{Output, Session};
use tokio::runtime::Runtime;
use tpchgen::generators as generate;

const TABLES: [&str; 8] =
    ["region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem"];
/// As in Skep's own files, which are also compressed with Snappy.
const ROW_GROUP_ROWS: usize = 128 * 1024;

/// Changes a scattered tenth of a table, in a column that the queries read.
struct Update {
    table: &'static str,
    column: &'static str,
    value: &'static str,
    condition: &'static str,
}

const UPDATES: [Update; 2] = [
    Update {
        table: "lineitem",
        column: "l_quantity",
        value: "l_quantity + 1",
        condition: "(l_orderkey + l_linenumber) % 10 = 0",
    },
    Update {
        table: "orders",
        column: "o_orderpriority",
        value: "'1-URGENT'",
        condition: "o_orderkey % 10 = 0",
    },
];

fn rows_of(table: &str, scale: f64) -> Box<dyn RecordBatchReader + Send> {
    use tpchgen_arrow::*;
    match table {
        "region" => Box::new(RegionArrow::new(generate::RegionGenerator::new(scale, 1, 1))),
        "nation" => Box::new(NationArrow::new(generate::NationGenerator::new(scale, 1, 1))),
        "supplier" => Box::new(SupplierArrow::new(generate::SupplierGenerator::new(scale, 1, 1))),
        "customer" => Box::new(CustomerArrow::new(generate::CustomerGenerator::new(scale, 1, 1))),
        "part" => Box::new(PartArrow::new(generate::PartGenerator::new(scale, 1, 1))),
        "partsupp" => Box::new(PartSuppArrow::new(generate::PartSuppGenerator::new(scale, 1, 1))),
        "orders" => Box::new(OrderArrow::new(generate::OrderGenerator::new(scale, 1, 1))),
        _ => Box::new(LineItemArrow::new(generate::LineItemGenerator::new(scale, 1, 1))),
    }
}

impl Update {
    fn run_on(&self, skep: &mut Session) -> Result<()> {
        let Self { table, column, value, condition } = self;
        let start = Instant::now();
        let statement = format!("UPDATE {table} SET {column} = {value} WHERE {condition}");
        if let Output::Written(result) = skep.sql(statement)? {
            let seconds = start.elapsed().as_secs_f64();
            println!("Updated {} rows of {table} in {seconds:.2} s.", result.rows_updated);
        }
        Ok(())
    }

    /// The same change without Skep, so that DuckDB's answers also check the UPDATE.
    fn apply(&self, context: &SessionContext, rows: RecordBatch) -> Result<RecordBatch> {
        let Self { column, value, condition, .. } = self;
        let schema = DFSchema::try_from(rows.schema())?;
        let case = format!("CASE WHEN {condition} THEN {value} ELSE {column} END");
        let case =
            context.create_physical_expr(context.parse_sql_expr(&case, &schema)?, &schema)?;
        let values = case.evaluate(&rows)?.into_array(rows.num_rows())?;
        let (at, mut columns) = (rows.schema().index_of(column)?, rows.columns().to_vec());
        columns[at] = arrow::compute::cast(&values, columns[at].data_type())?;
        Ok(RecordBatch::try_new(rows.schema(), columns)?)
    }
}

struct Bench {
    skep: Session,
    runtime: Runtime,
    dir: PathBuf,
    scale: f64,
    rounds: usize,
}

impl Bench {
    fn plain_file(&self, table: &str) -> PathBuf {
        self.dir.join(table).with_extension("parquet")
    }

    fn write_plain(&self, table: &str, update: Option<&Update>) -> Result<()> {
        let (rows, context) = (rows_of(table, self.scale), SessionContext::new());
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
        let file = File::create(self.plain_file(table))?;
        let mut writer = ArrowWriter::try_new(file, rows.schema(), Some(properties.build()))?;
        for batch in rows {
            writer.write(&match update {
                Some(update) => update.apply(&context, batch?)?,
                None => batch?,
            })?;
        }
        Ok(writer.into_inner()?.sync_all()?)
    }

    fn stock_datafusion(&self) -> Result<SessionContext> {
        let context = SessionContext::new();
        for table in TABLES {
            let path = self.plain_file(table).display().to_string();
            self.runtime.block_on(context.register_parquet(table, path, Default::default()))?;
        }
        Ok(context)
    }

    /// Prints a table of median times. An untimed first round warms both up and saves Skep's answers.
    fn compare(&mut self, title: &str, target: f64) -> Result<()> {
        let (context, queries) = (self.stock_datafusion()?, queries(self.scale)?);
        let run = |side, query: &str| {
            Ok(match side {
                0 => self.skep.query(query)?.collect::<skep::Result<_>>()?,
                _ => self.runtime.block_on(async { context.sql(query).await?.collect().await })?,
            })
        };
        let times = time_both(&queries, self.rounds, run, |at, side, answer| match side {
            0 => save(&self.dir.join(format!("q{:02}", at + 1)), &queries[at], answer),
            _ => Ok(()),
        })?;
        print_times(title, times, target);
        check_with_duckdb(&self.dir)
    }
}

fn save(path: &Path, query: &str, answer: &[RecordBatch]) -> Result<()> {
    let mut lines = String::new();
    for batch in answer {
        for row in 0..batch.num_rows() {
            let cell = |column| Ok(skep_text::text(column, row)?.unwrap_or("NULL".into()));
            let cells = batch.columns().iter().map(|column| cell(column.as_ref()));
            lines += &(cells.collect::<Result<Vec<_>>>()?.join("|") + "\n");
        }
    }
    std::fs::write(path.with_extension("sql"), query)?;
    Ok(std::fs::write(path.with_extension("answer"), lines)?)
}

fn check_with_duckdb(dir: &Path) -> Result<()> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/tpch_answers.py");
    let python = setting("SKEP_PYTHON", "python3".to_string())?;
    match Command::new(python).arg(script).arg(dir).status()?.success() {
        true => Ok(()),
        false => Err("DuckDB did not confirm the answers".into()),
    }
}

fn main() -> Result<()> {
    let (scale, rounds) = (setting("SKEP_BENCH_SCALE", 1.0)?, setting("SKEP_BENCH_ROUNDS", 5)?);
    let dir = tempfile::Builder::new().prefix("tpch").tempdir()?;
    let warehouse = skep::connect(dir.path().join("warehouse"))?;
    let (skep, runtime) = (Session::new(&warehouse)?, Runtime::new()?);
    let mut bench = Bench { skep, runtime, dir: dir.path().into(), scale, rounds };
    let cores = std::thread::available_parallelism()?;
    println!("TPC-H at scale {scale}, on {cores} cores: medians of {rounds} rounds.");

    for table in TABLES {
        load(&warehouse, table, TableOptions::new(), Frame::from_reader(rows_of(table, scale)))?;
        bench.write_plain(table, None)?;
    }
    bench.compare("As loaded", 1.1)?;
    for update in &UPDATES {
        update.run_on(&mut bench.skep)?;
        bench.write_plain(update.table, Some(update))?;
    }
    bench.compare("With 10% of lineitem and orders updated, and not compacted", 1.3)
}
