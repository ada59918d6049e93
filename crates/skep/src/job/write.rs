//! One append or overwrite, whose tasks write in many processes and which commits once.
//!
//! It begins as the same write with no rows, which takes the lock, checks the columns, creates the table
//! or writes an overwrite's empty bases. The tasks then write deltas under later ids.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};
use skep_core::{DirEntry, ErrorKind, PartitionPath, Result, TableDef, TxnId, WriteId, interrupt};
use skep_layout::{InsertTask, Inserter, OutputDirs};
use skep_txn::{LockKind, PinId, Resource, Scope, TableChange, WriteKind};

use crate::connection::Connection;
use crate::txn_state::{Pending, TxnState};
use crate::{Frame, TableOptions, Transaction, TransactionOptions, Warehouse, WriteMode};

/// A transaction that is open for a job.
#[derive(Serialize, Deserialize)]
pub struct WriteJob {
    txn: TxnId,
    pin: PinId,
    lease: Duration,
    table: Arc<TableDef>,
    is_new: bool,
    overwrites: bool,
    change: TableChange,
}

/// What one attempt at a task wrote.
#[derive(Default, Serialize, Deserialize)]
pub struct TaskOutput {
    /// `None` if it had no rows.
    write_id: Option<WriteId>,
    dirs: Vec<(PartitionPath, Arc<DirEntry>)>,
}

impl WriteJob {
    /// As [`Warehouse::write`], but for rows that are yet to come. The database must exist.
    pub fn begin(
        warehouse: &Warehouse,
        name: &str,
        schema: SchemaRef,
        overwrites: bool,
        options: TableOptions,
        lease: Duration,
    ) -> Result<Self> {
        let connection = warehouse.link.connection()?;
        let existing = match warehouse.table(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?.def()?),
        };
        let scope = Scope::Tables(existing.iter().map(|table| table.id).collect());
        let txn = Transaction::begin(&connection, scope, TransactionOptions::new())?;
        let (mode, lock) = match overwrites {
            true => (WriteMode::Overwrite, LockKind::ExclusiveWrite),
            false => (WriteMode::Append, LockKind::SharedWrite),
        };
        if let Some(table) = &existing {
            txn.state.with(|txn| {
                txn.lock(Resource::table(table), lock)?;
                connection.metastore.refresh(txn.id)
            })?;
        }
        let id =
            txn.write(Frame::new(Some(schema), std::iter::empty()), name, mode, options)?.table;
        txn.state.with(|txn| {
            let (table, pin) = (txn.table(id)?, txn.pin.detach(lease)?);
            txn.has_ended = true;
            let Pending { is_new, overwrites, change, .. } =
                txn.tables.remove(&id).unwrap_or_default();
            Ok(Self { txn: txn.id, pin, lease, table, is_new, overwrites, change })
        })
    }

    /// Writes a task's rows. They count only if the commit is given what this returns.
    pub fn run_task(&self, connection: &Arc<Connection>, frame: Frame<'_>) -> Result<TaskOutput> {
        let (metastore, table) = (&connection.metastore, &self.table);
        let _writing = connection.adopt_pin(metastore.enlist(metastore.session(), self.txn)?);
        let mut outputs = OutputDirs::new(
            table.clone(),
            connection.dir.owned_table(table.id, &table.location)?,
            None,
        );
        let (mut started, mut kept) = (None, None::<Instant>);
        for batch in frame.batches {
            let batch = batch?;
            interrupt::check()?;
            if kept.is_none_or(|kept| kept.elapsed() > self.lease / 8) {
                kept = metastore.keep(self.pin).map(|()| Some(Instant::now()))?;
            }
            let (_, inserter) = match &mut started {
                _ if batch.num_rows() == 0 => continue,
                Some(started) => started,
                None => {
                    let write_id = metastore.allocate_write_id(self.txn, table.id)?;
                    let task = InsertTask { write_id, statement: 0, overwrite: false };
                    started.insert((write_id, Inserter::new(task)))
                }
            };
            inserter.write(&mut outputs, &batch)?;
        }
        let Some((write_id, inserter)) = started else { return Ok(TaskOutput::default()) };
        inserter.finish(&mut outputs)?;
        Ok(TaskOutput { write_id: Some(write_id), dirs: outputs.seal()? })
    }

    /// Commits the rows of these attempts, or else aborts.
    pub fn commit(self, connection: &Arc<Connection>, outputs: Vec<TaskOutput>) -> Result<()> {
        let mut change = self.change;
        for TaskOutput { write_id, dirs } in outputs {
            if write_id.is_some_and(|id| change.writes.insert(id, WriteKind::Insert).is_none()) {
                change.counts.inserted += dirs.iter().map(|(_, dir)| dir.rows()).sum::<u64>();
                change.dirs.extend(dirs);
            }
        }
        let (id, def) = (self.table.id, self.is_new.then_some(self.table));
        let pending = Pending {
            def,
            is_new: self.is_new,
            overwrites: self.overwrites,
            change,
            ..Pending::default()
        };
        let mut txn = TxnState::resume(self.txn, connection.adopt_pin(self.pin), None);
        txn.tables.insert(id, pending);
        let outcome = txn.send_commit();
        // Nobody knows in which partitions all the attempts wrote.
        txn.is_doomed = true;
        txn.conclude(outcome).map(drop)
    }

    /// Leaves all that its tasks wrote to the cleaner. It does nothing to a job that has ended.
    pub fn abort(self, connection: &Arc<Connection>) -> Result<()> {
        connection.metastore.abort(self.txn, None)?;
        connection.metastore.unpin(self.pin)
    }
}
