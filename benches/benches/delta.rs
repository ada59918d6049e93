//! The rate of one-row commits on a Delta table, against that on another table at a LOCATION. Each turn
//! has a new warehouse, and its time includes closing it, by when the log is complete.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use skep::TableOptions;
use skep_benches::Result;

const ROUNDS: usize = 7;
const COMMITS: i64 = 2000;

fn row(id: i64) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![id])) as ArrayRef)])?)
}

fn commits_per_second(options: TableOptions) -> Result<f64> {
    let dir = tempfile::tempdir()?;
    let warehouse = skep::connect(dir.path().join("warehouse"))?;
    let options = options.location(dir.path().join("t"));
    let table = warehouse.create_table("t", row(0)?.schema_ref(), options)?;
    let start = Instant::now();
    for id in 0..COMMITS {
        table.append(row(id)?)?;
    }
    warehouse.close()?;
    Ok(COMMITS as f64 / start.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    println!("| Commits/s | With a Delta log | Ratio |\n| --- | --- | --- |");
    let mut ratios = Vec::new();
    for _ in 0..ROUNDS {
        let plain = commits_per_second(TableOptions::new())?;
        let delta = commits_per_second(TableOptions::new().delta())?;
        println!("| {plain:.0} | {delta:.0} | {:.2} |", delta / plain);
        ratios.push(delta / plain);
    }
    ratios.sort_by(f64::total_cmp);
    println!("The median ratio is {:.2}", ratios[ROUNDS / 2]);
    Ok(())
}
