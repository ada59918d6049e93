//! Times scans of TPC-H lineitem in S3 against a stock DataFusion that reads the very same Parquet file
//! from the same server. `tests/cluster/s3_server.py` starts one and sets the variables that this needs.
//!
//! `SKEP_BENCH_SCALE` (1) is the scale, and `SKEP_BENCH_ROUNDS` (5) the number of timed runs of each query.

use std::sync::Arc;

use object_store::aws::AmazonS3Builder;
use skep::{Options, TableOptions};
use skep_alloc as _;
use skep_benches::{Result, lineitem, load, print_times, setting, time_both};
use skep_sql::Session;
use skep_sql::datafusion::datasource::listing::ListingTableUrl;
use skep_sql::datafusion::prelude::SessionContext;
use tokio::runtime::Runtime;

/// Each has a filter that no statistics can answer, so that both sides decode the columns.
const QUERIES: [&str; 3] = [
    // Every column.
    "SELECT sum(l_orderkey), sum(l_partkey), sum(l_suppkey), sum(l_linenumber), sum(l_quantity),
            sum(l_extendedprice), sum(l_discount), sum(l_tax), max(l_returnflag), max(l_linestatus),
            max(l_shipdate), max(l_commitdate), max(l_receiptdate), max(l_shipinstruct), max(l_shipmode),
            max(l_comment)
     FROM lineitem WHERE l_orderkey % 100 <> 7",
    // Four columns, as in Q6.
    "SELECT sum(l_extendedprice * l_discount) FROM lineitem
     WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01' AND l_quantity < 24",
    // One.
    "SELECT sum(l_partkey) FROM lineitem WHERE l_partkey % 100 <> 7",
];

fn variable(name: &str) -> Result<String> {
    std::env::var(name).map_err(|_| format!("{name} is not set; run `make s3-bench`").into())
}

fn main() -> Result<()> {
    let (scale, rounds) = (setting("SKEP_BENCH_SCALE", 1.0)?, setting("SKEP_BENCH_ROUNDS", 5)?);
    let (prefix, dir) = (variable("SKEP_S3_PREFIX")?, tempfile::tempdir()?);
    let warehouse = Options::new().data_root(&prefix).connect(&dir)?;
    let table = load(&warehouse, "lineitem", TableOptions::new(), lineitem()?)?;
    let mut skep = Session::new(&warehouse)?;

    // Without keys of its own, the builder would ask a cloud's metadata address.
    let store = AmazonS3Builder::from_env().with_access_key_id(variable("AWS_ACCESS_KEY_ID")?);
    let (runtime, context) = (Runtime::new()?, SessionContext::new());
    let bucket = ListingTableUrl::parse(&prefix)?.object_store();
    context.register_object_store(bucket.as_ref(), Arc::new(store.with_url(&prefix).build()?));
    let files = format!("{}/delta_0000001_0000001_0000/", table.location()?);
    runtime.block_on(context.register_parquet("lineitem", files, Default::default()))?;

    let cores = std::thread::available_parallelism()?;
    println!(
        "Lineitem at scale {scale}, on {cores} cores with the server: medians of {rounds} rounds."
    );
    let mut answers = Vec::new();
    let run = |side, query: &str| {
        Ok(match side {
            0 => skep.query(query)?.collect::<skep::Result<_>>()?,
            _ => runtime.block_on(async { context.sql(query).await?.collect().await })?,
        })
    };
    let times = time_both(&QUERIES, rounds, run, |_, _, answer| {
        let cells =
            answer.iter().flat_map(|batch| batch.columns()).map(|it| skep_text::text(it, 0));
        answers.push(cells.collect::<skep::Result<Vec<_>>>()?);
        Ok(())
    })?;
    if let Some(pair) = answers.chunks(2).find(|pair| pair[0] != pair[1]) {
        return Err(format!("the answers differ: {pair:?}").into());
    }
    print_times("Every column, four columns and one", times, 1.3);
    Ok(())
}
