//! An embedded ACID table engine: open Parquet or ORC files on disk, and real transactions over them.
//!
//! ```
//! use std::sync::Arc;
//! use skep::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
//! use skep::{Assignments, TableOptions, filter};
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//!
//! let rows = RecordBatch::try_from_iter([
//!     ("id", Arc::new(Int64Array::from(vec![1, 2])) as ArrayRef),
//!     ("status", Arc::new(StringArray::from(vec!["PAID", "PAID"]))),
//! ])?;
//!
//! let warehouse = skep::connect(dir.path())?;
//! let orders = warehouse.create_table("orders", rows.schema_ref(), TableOptions::new())?;
//! orders.append(&rows)?;
//!
//! let before = warehouse.transaction()?;
//! orders.update(Assignments::new().set("status", "REFUNDED"), filter::eq("id", 1))?;
//!
//! let paid = |orders: &skep::Table| orders.scan().filter(filter::eq("status", "PAID")).count();
//! assert_eq!(paid(&orders)?, 1);
//! assert_eq!(paid(&before.table("orders")?)?, 2);
//! # Ok(()) }
//! ```
//!
//! Every call blocks, and none needs an async runtime. All handles are `Send` and `Sync`.
//! Hidden items, and the form in which serde writes a type, are not part of the API.

mod adopt;
mod alone;
mod audit;
mod backup;
mod commit;
mod connection;
mod ddl;
mod errands;
mod foreign;
mod frame;
mod history;
mod hive;
mod holdings;
mod inspect;

#[doc(hidden)]
pub mod internals;
mod job;
mod options;
mod pin;
mod publishing;
mod reader;
mod redo;
mod scan;
mod status;
mod survey;
mod table;
mod transaction;
mod txn_state;
mod vacuum;
mod verify;
mod warehouse;
mod write;

pub use adopt::{AdoptOptions, Adoption};
pub use arrow;
pub use backup::Backup;
pub use frame::Frame;
pub use hive::{HiveScanBuilder, read_hive};
pub use options::{Isolation, Options, TableOptions, TransactionOptions};
pub use scan::{Scan, ScanBuilder};
pub use skep_core::{
    CHAR_LENGTH_KEY, Error, ErrorKind, Format, ROW_ID_COLUMN, Result, VARCHAR_LENGTH_KEY,
};
pub use skep_reader::filter::Value;
pub use skep_txn::CompactionKind;
pub use table::Table;
pub use transaction::{Commit, Transaction};
pub use verify::{Damage, DamageKind, Verification};
pub use warehouse::{Warehouse, connect};
pub use write::{Assignments, Upsert, WriteMode, WriteResult};

/// Which rows a scan, an update or a delete is about.
///
#[doc = include_str!("example_orders.md")]
/// use skep::arrow::array::AsArray;
/// use skep::filter;
///
/// let short = filter::matching(["status"], |rows| {
///     let statuses = rows.column(0).as_string::<i32>().iter();
///     Ok(statuses.map(|status| status.map(|text| text.len() < 5)).collect())
/// });
/// assert_eq!(orders.scan().filter(filter::and(filter::range("id", 2..), short)).count()?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub mod filter {
    pub use skep_reader::filter::{Bounds, Filter, all, and, eq, keys, matching, range};
}

/// Runs the README's example as a test.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
