//! The model's rows and statements as the engine's.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::Int64Type;
use skep::{Assignments, Result, Scan, Table, Upsert, WriteResult, filter};
use skep_core::{RowId, RowIdColumns};
use skep_testkit::model::{Change, Row, Statement, Zone, new_rows};

use crate::support::{batch, longs};

fn zones(zones: impl Iterator<Item = Zone>) -> arrow::array::ArrayRef {
    longs(zones.map(|zone| zone.map(i64::from)))
}

pub(crate) fn to_batch(rows: &[Row]) -> RecordBatch {
    batch([
        ("key", longs(rows.iter().map(|row| row.key))),
        ("zone", zones(rows.iter().map(|row| row.zone))),
        ("serial", longs(rows.iter().map(|row| row.serial))),
        ("stamp", longs(rows.iter().map(|row| row.stamp))),
    ])
}

pub(crate) fn start_scan(table: &Table) -> Scan {
    table.scan().row_ids().read().unwrap()
}

/// The rows of [`start_scan`], sorted, each with its id.
pub(crate) fn finish_scan(scan: Scan) -> Vec<(Row, RowId)> {
    from_batch(&scan.to_arrow().unwrap())
}

/// As [`finish_scan`], of what a scan has read.
pub(crate) fn from_batch(all: &RecordBatch) -> Vec<(Row, RowId)> {
    let ids = RowIdColumns::from_struct(all.column(0)).unwrap();
    let mut rows: Vec<_> = rows_of(all).zip(ids.iter()).collect();
    rows.sort();
    rows
}

fn number(all: &RecordBatch, column: &str, row: usize) -> Option<i64> {
    let values = all[column].as_primitive::<Int64Type>();
    values.is_valid(row).then(|| values.value(row))
}

fn rows_of(all: &RecordBatch) -> impl Iterator<Item = Row> {
    (0..all.num_rows()).map(|row| Row {
        key: number(all, "key", row).unwrap(),
        zone: number(all, "zone", row).map(|zone| zone as u8),
        serial: number(all, "serial", row),
        stamp: number(all, "stamp", row).unwrap(),
    })
}

/// The rows of a change feed, sorted.
pub(crate) fn changes_in(all: &RecordBatch) -> Vec<Change> {
    let types = ["insert", "delete", "update_preimage", "update_postimage"];
    let mut changes = Vec::from_iter(rows_of(all).enumerate().map(|(at, row)| {
        let given = all["_change_type"].as_string::<i32>().value(at);
        let version = number(all, "_commit_version", at).unwrap() as usize;
        (version, types.into_iter().find(|it| *it == given).unwrap(), row)
    }));
    changes.sort();
    changes
}

/// The versions that the table's history lists, which have no gap.
pub(crate) fn kept_versions(table: &Table) -> Result<RangeInclusive<u64>> {
    let history = table.history()?;
    let versions = history["version"].as_primitive::<Int64Type>().values();
    let kept = *versions.last().unwrap() as u64..=versions[0] as u64;
    assert!(kept.clone().rev().eq(versions.iter().map(|it| *it as u64)), "{versions:?}");
    Ok(kept)
}

/// The first version whose changes are kept.
pub(crate) fn first_of_feed(kept: &RangeInclusive<u64>) -> u64 {
    kept.start() + u64::from(*kept.start() > 0)
}

pub(crate) fn read(table: &Table) -> Vec<Row> {
    finish_scan(start_scan(table)).into_iter().map(|(row, _)| row).collect()
}

pub(crate) fn counts(result: &WriteResult) -> [usize; 3] {
    [result.rows_inserted, result.rows_updated, result.rows_deleted].map(|count| count as usize)
}

pub(crate) fn execute(table: &Table, statement: &Statement, stamp: i64) -> Result<WriteResult> {
    match statement {
        Statement::Append(given) => table.append(to_batch(&new_rows(given, stamp))),
        Statement::Overwrite(given) => table.overwrite(to_batch(&new_rows(given, stamp))),
        Statement::OverwritePartitions(given) => {
            table.overwrite_partitions(to_batch(&new_rows(given, stamp)))
        }
        Statement::Delete(keys) => table.delete(filter::range("key", keys.clone())),
        Statement::Update(keys, zone) => {
            let stamped = Assignments::new().set("stamp", stamp);
            let assignments = zone
                .iter()
                .fold(stamped, |assignments, zone| assignments.set("zone", zone.map(i64::from)));
            table.update(assignments, filter::range("key", keys.clone()))
        }
        Statement::Upsert(given) => {
            let frame = batch([
                ("key", longs(given.keys().copied())),
                ("zone", zones(given.values().map(|zone| zone.flatten()))),
                ("stamp", longs(given.values().map(|_| stamp))),
                (
                    "gone",
                    Arc::new(BooleanArray::from_iter(
                        given.values().map(|zone| Some(zone.is_none())),
                    )),
                ),
            ]);
            table.upsert(frame, Upsert::on(["key"]).delete_when(filter::eq("gone", true)))
        }
    }
}
