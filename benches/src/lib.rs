//! TPC-H as Skep tables, for the benchmarks. `docs/performance.md` has the method.

mod comparison;
mod queries;

use std::error::Error;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{Decimal128Type, Int32Type, Int64Type};
use skep::{Format, Frame, Table, TableOptions, Upsert, Warehouse, filter};
use tpchgen::generators::LineItemGenerator;
use tpchgen_arrow::LineItemArrow;

pub use crate::comparison::{print_times, time_both};
pub use crate::queries::queries;

/// Any error ends a benchmark.
pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Both formats, with their names.
pub const FORMATS: [(&str, Format); 2] = [("parquet", Format::Parquet), ("orc", Format::Orc)];

const KEY: [&str; 2] = ["l_orderkey", "l_linenumber"];
/// Rows are dealt into this many lots by a hash of their key.
const LOTS: u64 = 10_000;

/// The value of an environment variable, or else the default.
pub fn setting<T: FromStr>(name: &str, default: T) -> Result<T> {
    let parse =
        |text: String| text.parse().map_err(|_| format!("{name} cannot be '{text}'").into());
    std::env::var(name).map_or(Ok(default), parse)
}

/// The middle value, or the mean of the two in the middle.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// Lineitem at the scale in `SKEP_BENCH_SCALE`, or else 1, generated as it is read.
pub fn lineitem() -> Result<Frame<'static>> {
    let scale = setting("SKEP_BENCH_SCALE", 1.0)?;
    Ok(Frame::from_reader(LineItemArrow::new(LineItemGenerator::new(scale, 1, 1))))
}

/// Creates a table that stays as it is written, with nothing compacted behind the benchmark's back.
pub fn load(
    warehouse: &Warehouse,
    name: &str,
    options: TableOptions,
    rows: Frame<'_>,
) -> Result<Table> {
    warehouse.write(
        rows,
        name,
        skep::WriteMode::Error,
        options.property("no_auto_compaction", "true"),
    )?;
    Ok(warehouse.table(name)?)
}

/// The rows, of a batch that starts with the key, whose lot is among `lots`.
fn in_lots(keys: &RecordBatch, lots: std::ops::Range<u64>) -> BooleanArray {
    let (orders, lines) =
        (keys.column(0).as_primitive::<Int64Type>(), keys.column(1).as_primitive::<Int32Type>());
    let lot = |order: i64, line: i32| {
        let mixed = (order as u64 * 8 + line as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        ((mixed ^ mixed >> 31).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 32) % LOTS
    };
    orders
        .values()
        .iter()
        .zip(lines.values())
        .map(|(order, line)| Some(lots.contains(&lot(*order, *line))))
        .collect()
}

fn share_of_rows(percent: u64) -> impl filter::Filter {
    filter::matching(KEY, move |keys| Ok(in_lots(keys, 0..LOTS * percent / 100)))
}

/// Raises the quantity in a scattered share of the rows, in `commits` equal commits. Each leaves a
/// delta and a delete delta.
pub fn change(table: &Table, percent: u64, commits: u64) -> Result<()> {
    let scan = table.scan().filter(share_of_rows(percent)).read()?;
    let schema = scan.schema();
    let (key, quantity) = (KEY.map(|name| schema.index_of(name)), schema.index_of("l_quantity")?);
    let (key, batches) = (
        key.into_iter().collect::<std::result::Result<Vec<_>, _>>()?,
        scan.collect::<skep::Result<Vec<_>>>()?,
    );
    let lots = LOTS * percent / 100 / commits;
    for commit in 0..commits {
        let part = |rows: &RecordBatch| {
            filter_record_batch(
                rows,
                &in_lots(&rows.project(&key)?, commit * lots..(commit + 1) * lots),
            )
        };
        let rows = concat_batches(
            &schema,
            &batches.iter().map(part).collect::<std::result::Result<Vec<_>, _>>()?,
        )?;
        let mut columns = rows.columns().to_vec();
        let raised = columns[quantity]
            .as_primitive::<Decimal128Type>()
            .unary::<_, Decimal128Type>(|quantity| quantity + 100);
        columns[quantity] = Arc::new(raised.with_data_type(columns[quantity].data_type().clone()));
        let result =
            table.upsert(RecordBatch::try_new(schema.clone(), columns)?, Upsert::on(KEY))?;
        assert_eq!((result.rows_updated, result.rows_inserted), (rows.num_rows() as u64, 0));
    }
    Ok(())
}

/// Deletes a scattered share of the rows in one commit.
pub fn delete(table: &Table, percent: u64) -> Result<()> {
    Ok(table.delete(share_of_rows(percent)).map(drop)?)
}

/// Decodes every batch, and returns the number of rows.
pub fn drain<E: Error + 'static>(
    batches: impl Iterator<Item = std::result::Result<RecordBatch, E>>,
) -> Result<usize> {
    batches.map(|batch| Ok(std::hint::black_box(batch?).num_rows())).sum()
}
