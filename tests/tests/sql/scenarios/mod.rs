//! Kinds of fault that other table engines have shipped, on both formats and at each stage of upkeep.

mod catalog;
mod changes;
mod clients;
mod large;
mod merges;
mod partitions;
mod values;
mod versions;

use crate::support::{Ask, Db, FORMATS};

const BINS: [&str; 4] = ["1 10 a", "2 20 b", "3 NULL c", "4 40 NULL"];

fn empty() -> impl Iterator<Item = Db> {
    FORMATS.into_iter().map(Db::of)
}

fn with_bins() -> impl Iterator<Item = Db> {
    empty().map(Db::with_bins)
}

/// `bins`, and `picks` with these rows.
fn with_picks(rows: &str) -> impl Iterator<Item = Db> {
    with_bins().map(move |mut db| {
        db.create("picks (id INT, qty INT)");
        db.run(format!("INSERT INTO picks VALUES {rows}"));
        db
    })
}
