//! What this workspace's other crates build on. It is not part of the public interface, and may change
//! in any release.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use skep_compactor::Upkeep;
use skep_core::{Result, Storage, TableDef, TableId};
use skep_layout::WarehouseDir;
use skep_metastore::Metastore;
pub use skep_metastore::remote::{Errand, is_address};
use skep_reader::ScanRequest;
use skep_reader::hive::HivePlan;

pub use crate::adopt::Plan;
pub use crate::alone::Alone;
pub use crate::audit::{Finding, FindingKind};
pub use crate::backup::Vault;
pub use crate::connection::Connection;
pub use crate::ddl::{NewTable, define_plain, warehouse_dir};
pub use crate::inspect::{DirReport, Inspection};
pub use crate::job::{Part, ReadJob, TaskOutput, WriteJob};
pub use crate::reader::{Contents, Explainer, Reader};
pub use crate::txn_state::TxnState;
pub use crate::write::{Change, LostFile, NamedWrite, Statement, live_rows, write_result};
use crate::{Commit, Frame, HiveScanBuilder, Options, Table, Transaction, Warehouse, WriteResult};

/// A warehouse over any store, storage and clock.
pub fn connect(metastore: Metastore, dir: WarehouseDir, options: Options) -> Result<Warehouse> {
    Ok(Warehouse { link: Connection::start(metastore, dir, options)? })
}

/// What is behind a warehouse's handle.
pub fn connection(warehouse: &Warehouse) -> Result<Arc<Connection>> {
    warehouse.link.connection()
}

/// The warehouse's metastore.
pub fn metastore(warehouse: &Warehouse) -> Result<Metastore> {
    Ok(connection(warehouse)?.metastore.clone())
}

/// The warehouse's compactor, to be run a step at a time.
pub fn upkeep(warehouse: &Warehouse) -> Result<Arc<Upkeep>> {
    Ok(connection(warehouse)?.upkeep.clone())
}

/// Stops the background threads, as if they could not keep up.
pub fn stop_background(warehouse: &Warehouse) -> Result<()> {
    connection(warehouse).map(|connection| connection.stop_background())
}

/// Has small files ride in their commit records, at any pace and with no background thread to write them.
pub fn force_redo(warehouse: &Warehouse) -> Result<()> {
    connection(warehouse).map(|connection| connection.redo.force())
}

/// Empties the cache of the table's connection.
pub fn clear_cache(table: &Table) -> Result<()> {
    table.connection().map(|connection| connection.cache.clear())
}

/// The table's id in the metastore.
pub fn table_id(table: &Table) -> TableId {
    table.id
}

/// The id of the table that was written.
pub fn table_written(result: &WriteResult) -> TableId {
    result.table
}

/// The table's definition, as its handle sees it.
pub fn definition(table: &Table) -> Result<Arc<TableDef>> {
    table.def()
}

/// The version that a commit gave each table that it changed.
pub fn versions(commit: Commit) -> BTreeMap<TableId, u64> {
    commit.versions
}

/// Runs a statement of the transaction.
pub fn within<T>(
    txn: &Transaction,
    statement: impl FnOnce(&mut TxnState) -> Result<T>,
) -> Result<T> {
    txn.state.with(statement)
}

/// A frame of these batches.
pub fn frame<'a>(
    schema: SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>> + 'a,
) -> Frame<'a> {
    Frame::new(Some(schema), batches)
}

/// All of a frame, in memory.
pub fn collect(frame: Frame<'_>) -> Result<(Option<SchemaRef>, Vec<RecordBatch>)> {
    Ok((frame.schema, frame.batches.collect::<Result<_>>()?))
}

/// How many threads the options allow one scan, and whether they let a warehouse be created.
pub fn threads_and_create(options: &Options) -> (usize, bool) {
    (options.threads, options.create && !options.read_only)
}

/// Local files, and S3 as the options describe it.
pub fn storage(options: &Options) -> Result<Arc<dyn Storage>> {
    options.storage()
}

/// The options that a connection was opened with.
pub fn options(connection: &Connection) -> &Options {
    &connection.options
}

/// A warehouse's path or address, in a form that does not depend on the current directory.
pub fn absolute(warehouse: &Path) -> Result<PathBuf> {
    // Made absolute, any URL would be the name of a local directory.
    match skep_storage::check_is_local(&warehouse.to_string_lossy()) {
        Ok(()) => Ok(std::path::absolute(warehouse)?),
        Err(_) => Ok(warehouse.into()),
    }
}

/// Plans a scan of a Hive table's directory, with this request in place of the builder's.
pub fn plan_hive(scan: &HiveScanBuilder, request: &ScanRequest) -> Result<HivePlan> {
    scan.plan(request)
}

/// Refuses options that ask for something that the table is not. Their location is not looked at.
pub fn check_agrees(table: &TableDef, options: &crate::TableOptions) -> Result<()> {
    skep_catalog::check_agrees(table, &options.spec)
}
