//! One statement: it takes ids, writes directories, and joins its transaction only if all went well.
//!
//! A statement writes under the transaction's newest write id or under fresh ones, never an older one.
//! Hive skips a delete whose id is below its row's, and a major compaction would bring that row back.
//! The newest id is used again, with the next statement id, only for inserts after inserts and deletes
//! after deletes. So no write id ever deletes its own rows, and an update's two halves have one to
//! themselves, which tells them from a delete and an insert. If a transaction's other statements take
//! away one half, no link is left to the other, and all its updates count as deletes and inserts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use skep_core::{
    BucketProperty, DirKind, DirName, PartitionPath, Result, RowSet, TableDef, TableId, TableKind,
    WriteId, bail, interrupt,
};
use skep_layout::{
    DeletedRows, InsertTask, Inserter, OutputDirs, conform_batch, write_delete_events,
};
use skep_reader::ScanRequest;
use skep_reader::filter::Filter;
use skep_txn::{Lock, LockKind, Resource, RowCounts, WriteKind};

use crate::txn_state::TxnState;
use crate::{Frame, Scan};

/// A check on rows that have the table's own columns and types.
pub(super) type RowCheck<'a> = &'a dyn Fn(&RecordBatch) -> Result<()>;

/// The part of its table that a statement overwrites, whether or not that has or gets rows.
pub(super) enum Overwritten {
    /// The partitions that have all the levels of this path.
    Named(PartitionPath),
    /// The rows that match its guard.
    Guarded,
}

/// A statement that is running on one table.
pub struct Statement<'t> {
    pub(super) txn: &'t mut TxnState,
    pub(super) table: Arc<TableDef>,
    pub(super) outputs: OutputDirs,
    pub(super) counts: RowCounts,
    pub(super) guard: Option<Arc<dyn Filter>>,
    pub(super) replaces_table: bool,
    pub(super) overwritten: Option<Overwritten>,
    pub(super) dropped_partitions: BTreeSet<PartitionPath>,
    tasks: Vec<(WriteKind, InsertTask)>,
    deleted: Vec<(PartitionPath, RowSet)>,
    splits_updates: bool,
    inserters: BTreeMap<WriteId, Inserter>,
}

impl<'t> Statement<'t> {
    /// Runs `body` as a statement of the transaction. If it fails, nothing of it remains.
    pub fn run(
        txn: &'t mut TxnState,
        id: TableId,
        operation: &str,
        lock: LockKind,
        body: impl FnOnce(&mut Statement) -> Result<()>,
    ) -> Result<RowCounts> {
        txn.check_usable()?;
        let table = txn.table(id)?;
        table.check_not_foreign()?;
        match table.kind {
            TableKind::View => bail!(Invalid, "{} is a view, and cannot be changed", table.name),
            TableKind::Plain => bail!(
                Invalid,
                "{} is a table of plain files: it takes only SQL's INSERT INTO, outside a transaction",
                table.name
            ),
            _ => {}
        }
        txn.lock_once(Lock { resource: Resource::table(&table), kind: lock })?;
        let outputs = OutputDirs::new(
            table.clone(),
            txn.connection().dir.owned_table(id, &table.location)?,
            None,
        )
        .with_threads(txn.connection().options.threads)
        .with_redo(txn.connection().redo.room(txn.redo_bytes));
        txn.is_doomed = true;
        let (counts, guard, replaces_table, tasks, deleted, inserters) = Default::default();
        let mut statement = Statement {
            txn,
            table,
            outputs,
            counts,
            guard,
            replaces_table,
            overwritten: None,
            dropped_partitions: BTreeSet::new(),
            tasks,
            deleted,
            splits_updates: false,
            inserters,
        };
        let outcome = body(&mut statement).and_then(|()| statement.join_transaction(operation));

        let Statement { txn, outputs, counts, inserters, .. } = statement;
        drop(inserters);
        txn.touched.entry(id).or_default().extend(outputs.partitions().map(String::from));
        // If the transaction committed with files left under one of its ids, Hive would read them.
        // But once it is no longer held, the same names may be another's.
        txn.is_doomed =
            outcome.is_err() && txn.pin.check().and_then(|()| outputs.discard()).is_err();
        outcome.map(|()| counts)
    }

    fn join_transaction(&mut self, operation: &str) -> Result<()> {
        self.finish_inserts()?;
        let dirs = self.outputs.seal()?;
        interrupt::check()?;
        self.txn.redo_bytes += dirs.iter().map(|(_, dir)| dir.redo_bytes()).sum::<u64>();
        let pending = self.txn.tables.entry(self.table.id).or_default();
        pending.note(operation);
        pending.guards.extend(self.guard.take());
        pending.overwrites |= self.replaces_table || self.overwritten.is_some();
        let change = &mut pending.change;
        let hides_updates = self.tasks.iter().any(|(kind, _)| *kind == WriteKind::Overwrite)
            && change.writes.values().any(|kind| *kind == WriteKind::Update);
        pending.splits_updates |= self.splits_updates || hides_updates;
        if let Some(Overwritten::Named(path)) = self.overwritten.take() {
            change.named_partitions.insert(path);
        }
        change.writes.extend(self.tasks.iter().map(|(kind, task)| (task.write_id, *kind)));
        change.dirs.extend(dirs);
        self.deleted
            .drain(..)
            .for_each(|(partition, rows)| change.deleted.entry(partition).or_default().merge(rows));
        change.counts += self.counts;
        change.replaces_table |= self.replaces_table;
        change.dropped_partitions.append(&mut self.dropped_partitions);
        Ok(())
    }

    /// The ids under which this statement writes events of this kind, taken on first use.
    pub(super) fn task(&mut self, kind: WriteKind) -> Result<InsertTask> {
        if let Some((_, task)) = self.tasks.iter().find(|(known, _)| *known == kind) {
            return Ok(*task);
        }
        let newest = self.txn.tables.get(&self.table.id).and_then(|pending| pending.newest);
        let reusable = newest.filter(|(newest, task)| {
            *newest == kind
                && matches!(kind, WriteKind::Insert | WriteKind::Delete)
                && task.statement < BucketProperty::MAX_PART
        });
        let task = match reusable {
            Some((_, task)) => InsertTask { statement: task.statement + 1, ..task },
            None => {
                let write_id = self
                    .txn
                    .connection()
                    .metastore
                    .allocate_write_id(self.txn.id, self.table.id)?;
                InsertTask { write_id, statement: 0, overwrite: kind == WriteKind::Overwrite }
            }
        };
        self.txn.tables.entry(self.table.id).or_default().newest = Some((kind, task));
        self.tasks.push((kind, task));
        Ok(task)
    }

    pub(super) fn insert_rows(&mut self, kind: WriteKind, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let task = self.task(kind)?;
        self.inserters
            .entry(task.write_id)
            .or_insert_with(|| Inserter::new(task))
            .write(&mut self.outputs, rows)
    }

    /// Adds rows.
    pub fn append(&mut self, frame: Frame<'_>) -> Result<()> {
        self.insert(WriteKind::Insert, frame, None)
    }

    pub(super) fn insert(
        &mut self,
        kind: WriteKind,
        frame: Frame<'_>,
        check: Option<RowCheck>,
    ) -> Result<()> {
        let mut unchecked = frame.schema;
        for batch in frame.batches {
            let batch = batch?;
            unchecked.take_if(|_| batch.num_rows() > 0);
            interrupt::check()?;
            check.map_or(Ok(()), |check| check(&conform_batch(&batch, &self.table)?))?;
            self.insert_rows(kind, &batch)?;
            self.counts.inserted += batch.num_rows() as u64;
        }
        // Columns that do not fit are an error even with no rows.
        unchecked
            .map_or(Ok(()), |it| conform_batch(&RecordBatch::new_empty(it), &self.table).map(drop))
    }

    /// Lets the files begun so far be encoded while the statement goes on. They keep their threads until
    /// they are finished.
    fn end_rows(&mut self) -> Result<()> {
        self.inserters.values_mut().try_for_each(Inserter::end_rows)
    }

    pub(super) fn finish_inserts(&mut self) -> Result<()> {
        self.end_rows()?;
        std::mem::take(&mut self.inserters)
            .into_values()
            .try_for_each(|inserter| inserter.finish(&mut self.outputs))
    }

    /// Fails unless the table's rows can be updated and deleted.
    pub fn check_full_acid(&self) -> Result<()> {
        if self.table.kind == TableKind::InsertOnly {
            bail!(
                Invalid,
                "{} is insert-only, so its rows cannot be updated or deleted",
                self.table.name
            );
        }
        Ok(())
    }

    /// The rows that match, as they were before this statement. Each has its id, its partition
    /// columns and `columns`.
    pub(super) fn find_rows(
        &self,
        columns: impl IntoIterator<Item = String>,
        filter: Arc<dyn Filter>,
    ) -> Result<Scan> {
        self.check_full_acid()?;
        let mut columns = Vec::from_iter(columns);
        let partition_columns = self.table.partition_columns().map(|column| column.name.clone());
        columns
            .extend(partition_columns.filter(|name| !columns.contains(name)).collect::<Vec<_>>());
        let request = ScanRequest { columns: Some(columns), filter: Some(filter), row_ids: true };
        let snapshot =
            self.txn.reader_of(|id| id == self.table.id).snapshot_for(&self.table, &request)?;
        Scan::of_snapshot(&snapshot, self.txn.pin.clone(), &request)
    }

    /// Writes the delete events while the rows inserted so far are encoded, and returns their number.
    pub(super) fn delete_rows(&mut self, kind: WriteKind, rows: DeletedRows) -> Result<u64> {
        self.end_rows()?;
        let mut count = 0;
        for (partition, rows) in rows.finish() {
            let task = self.task(kind)?;
            let name = DirName::of_statement(DirKind::DeleteDelta, task.write_id, task.statement);
            write_delete_events(&mut self.outputs, &partition, name, &[(task.write_id, &rows)])?;
            let own = self.txn.tables.get(&self.table.id).map(|pending| &pending.change.writes);
            self.splits_updates |= (rows.write_ids().filter_map(|id| own?.get(&id)))
                .any(|theirs| (*theirs == WriteKind::Update) != (kind == WriteKind::Update));
            count += rows.len();
            self.deleted.push((partition, rows));
        }
        Ok(count)
    }

    pub(super) fn distinct_rows_deleted(&self) -> u64 {
        let mut all: BTreeMap<_, RowSet> = BTreeMap::new();
        for (partition, rows) in &self.deleted {
            all.entry(partition).or_default().merge(rows.clone());
        }
        all.values().map(RowSet::len).sum()
    }

    pub(super) fn delete_matching(
        &mut self,
        kind: WriteKind,
        filter: Arc<dyn Filter>,
    ) -> Result<()> {
        let mut rows = DeletedRows::new(&self.table);
        self.find_rows([], filter)?.try_for_each(|batch| rows.add(&batch?))?;
        self.counts.deleted += self.delete_rows(kind, rows)?;
        Ok(())
    }

    pub(super) fn delete(&mut self, filter: Arc<dyn Filter>) -> Result<()> {
        self.delete_matching(WriteKind::Delete, filter)
    }
}
