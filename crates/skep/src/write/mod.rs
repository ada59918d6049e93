//! A table's writes. Each comes down to one [`Statement`]: delete these row ids, insert these rows.

mod by_name;
mod changes;
mod overwrite;
mod plain;
mod repair;
mod restore;
mod statement;
mod update;
mod upsert;

use std::sync::Arc;

use arrow::datatypes::Field;
use skep_core::{Result, TableDef, TableId, error};
use skep_reader::filter::Filter;
use skep_txn::{LockKind, RowCounts};
pub use update::Assignments;
pub use upsert::Upsert;

pub use self::by_name::{NamedWrite, WriteMode};
pub use self::changes::Change;
pub use self::overwrite::live_rows;
pub use self::repair::LostFile;
pub use self::statement::Statement;
use crate::alone::Alone;
use crate::table::Binding;
use crate::txn_state::TxnState;
use crate::{Frame, Table};

/// What a write did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteResult {
    /// New rows.
    pub rows_inserted: u64,
    /// Rows that got a new version.
    pub rows_updated: u64,
    /// Rows deleted or overwritten.
    pub rows_deleted: u64,
    /// The table's version after the write. `None` inside a transaction, where it is not known yet.
    pub version: Option<u64>,
    pub(crate) table: TableId,
}

/// Outside a transaction, these run again by themselves after a conflict.
const CHANGES_ROWS: Alone =
    Alone { lock: LockKind::SharedWrite, reads_others: false, retries: true };

impl Table {
    /// Adds rows. It waits for an open overwrite of the table, and conflicts with no other write.
    pub fn append<'a>(&self, frame: impl Into<Frame<'a>>) -> Result<WriteResult> {
        self.write_frame("INSERT", LockKind::SharedWrite, frame.into(), |statement, frame| {
            statement.append(frame)
        })
    }

    /// Replaces all rows. It waits for open writers of the table to end.
    pub fn overwrite<'a>(&self, frame: impl Into<Frame<'a>>) -> Result<WriteResult> {
        self.write_frame("OVERWRITE", LockKind::ExclusiveWrite, frame.into(), |statement, frame| {
            statement.overwrite(frame)
        })
    }

    /// Replaces the partitions that the frame has rows for, as Hive's `INSERT OVERWRITE` does.
    pub fn overwrite_partitions<'a>(&self, frame: impl Into<Frame<'a>>) -> Result<WriteResult> {
        self.write_frame("OVERWRITE", LockKind::ExclusiveWrite, frame.into(), |statement, frame| {
            statement.overwrite_partitions(frame, |_| false)
        })
    }

    /// Replaces the rows that match `filter`. Every row of the frame must match it too.
    pub fn overwrite_where<'a>(
        &self,
        frame: impl Into<Frame<'a>>,
        filter: impl Filter + 'static,
    ) -> Result<WriteResult> {
        let filter = Arc::new(filter);
        self.write_frame("OVERWRITE", LockKind::ExclusiveWrite, frame.into(), |statement, frame| {
            statement.overwrite_where(frame, filter.clone())
        })
    }

    /// Changes the rows that match `filter`. A row whose partition or bucket columns change moves.
    pub fn update(
        &self,
        assignments: Assignments,
        filter: impl Filter + 'static,
    ) -> Result<WriteResult> {
        let filter = Arc::new(filter);
        self.write("UPDATE", CHANGES_ROWS, &[], |statement| {
            statement.update(&assignments, filter.clone())
        })
    }

    /// Deletes the rows that match `filter`.
    pub fn delete(&self, filter: impl Filter + 'static) -> Result<WriteResult> {
        let filter = Arc::new(filter);
        self.write("DELETE", CHANGES_ROWS, &[], |statement| statement.delete(filter.clone()))
    }

    /// Updates the rows whose keys the frame has, and inserts the frame's other rows. A column that
    /// the frame lacks keeps its old value. The frame is held in memory.
    pub fn upsert<'a>(&self, frame: impl Into<Frame<'a>>, upsert: Upsert) -> Result<WriteResult> {
        let frame = frame.into();
        let mut offered = frame.offered_columns();
        offered.retain(|field| !upsert.is_steered_by(field.name()));
        let source = upsert::gather(frame)?;
        self.write("UPSERT", CHANGES_ROWS, &offered, |statement| {
            statement.upsert(source.as_ref(), &upsert)
        })
    }

    fn write_frame<'a>(
        &self,
        operation: &str,
        lock: LockKind,
        frame: Frame<'a>,
        body: impl Fn(&mut Statement, Frame<'a>) -> Result<()>,
    ) -> Result<WriteResult> {
        let (offered, mut frame) = (frame.offered_columns(), Some(frame));
        let alone = Alone { lock, reads_others: false, retries: false };
        self.write(operation, alone, &offered, |statement| {
            body(
                statement,
                frame.take().ok_or_else(|| error!(Conflict, "the frame has already been read"))?,
            )
        })
    }

    /// Those of the `offered` columns that the table lacks are added first.
    fn write(
        &self,
        operation: &str,
        alone: Alone,
        offered: &[Field],
        mut body: impl FnMut(&mut Statement) -> Result<()>,
    ) -> Result<WriteResult> {
        let lacking = |table: Arc<TableDef>| {
            Vec::from_iter(offered.iter().filter(|it| table.column(it.name()).is_err()).cloned())
        };
        // Two writers that each had a weaker lock first would wait for each other.
        let alters = !offered.is_empty() && !lacking(self.def()?).is_empty();
        let lock = if alters { LockKind::Exclusive } else { alone.lock };
        self.in_transaction(Alone { lock, ..alone }, |txn| {
            let new = if offered.is_empty() { Vec::new() } else { lacking(txn.table(self.id)?) };
            txn.with_columns(self.id, &new, |txn| {
                Statement::run(txn, self.id, operation, alone.lock, &mut body)
            })
        })
    }

    /// Runs `work` in the handle's transaction, or in one of its own.
    fn in_transaction(
        &self,
        alone: Alone,
        work: impl FnMut(&mut TxnState) -> Result<RowCounts>,
    ) -> Result<WriteResult> {
        let (counts, version) = match &self.binding {
            Binding::Within(txn) => (txn.with(work)?, None),
            Binding::Alone(link) => {
                let (counts, version) = link.connection()?.run_alone(self.id, alone, work)?;
                (counts, Some(version))
            }
        };
        Ok(write_result(self.id, counts, version))
    }
}

/// The result of a write that changed so many rows.
pub fn write_result(table: TableId, counts: RowCounts, version: Option<u64>) -> WriteResult {
    let RowCounts { inserted, updated, deleted } = counts;
    WriteResult {
        rows_inserted: inserted,
        rows_updated: updated,
        rows_deleted: deleted,
        version,
        table,
    }
}
