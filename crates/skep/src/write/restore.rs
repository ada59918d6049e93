//! RESTORE: a commit that overwrites each partition that has changed with the rows that it had.
//!
//! If the columns or the layout have changed too, the table is replaced as a whole, as by CREATE OR
//! REPLACE. The versions in between stay in its history either way.

use std::collections::BTreeSet;

use skep_catalog::define_restored;
use skep_core::{PartitionPath, Result, TableId, TableSnapshot, bail};
use skep_reader::ScanRequest;
use skep_txn::{AsOf, LockKind, Positions, RowCounts};

use super::{Statement, WriteResult};
use crate::alone::Alone;
use crate::table::Binding;
use crate::txn_state::TxnState;
use crate::{Frame, Scan, Table};

const OPERATION: &str = "RESTORE";

impl Table {
    /// Makes a new version with the rows and the columns of an earlier one, and puts each `app_version`
    /// back to what it was then. It rewrites the partitions that have changed since.
    pub fn restore(&self, version: u64) -> Result<WriteResult> {
        let (as_of, is_alone) = (AsOf::Version(version), matches!(self.binding, Binding::Alone(_)));
        let alone = Alone { lock: LockKind::ExclusiveWrite, reads_others: false, retries: true };
        self.in_transaction(alone, |txn| txn.restore(self.id, as_of, is_alone, &|| Ok(())))
    }
}

impl TxnState {
    /// Restores a table. Unless it `is_alone` in its transaction, it cannot change the definition. It
    /// stops when `check` fails.
    pub fn restore(
        &mut self,
        id: TableId,
        as_of: AsOf,
        is_alone: bool,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<RowCounts> {
        self.check_usable()?;
        let (reader, table) = (self.reader_of(|other| other == id), self.table(id)?);
        let mut old = reader.past(id, as_of)?;
        let latest = self.connection().metastore.version(Some(self.pin.id), id)?;
        let own = self.tables.get(&id).into_iter().flat_map(|pending| &pending.change.dirs);
        let mut changed = BTreeSet::from_iter(own.map(|(path, _)| path.clone()));
        let mut rewinds = Positions::new();
        reader.for_each_pinned_commit(id, old.version + 1..latest + 1, |commit| {
            changed.extend(
                [commit.inserted_into, commit.deleted_from, commit.overwritten]
                    .into_iter()
                    .flatten(),
            );
            for (app_id, position) in commit.earlier_positions {
                rewinds.entry(app_id).or_insert(position);
            }
        })?;

        if let Some(restored) = define_restored(&table, &old.table)? {
            if !is_alone {
                bail!(
                    Invalid,
                    "version {} of {} has other columns, so restoring it cannot be part of a transaction",
                    old.version,
                    table.name
                );
            }
            self.alter_table(id, OPERATION, |_| Ok(restored))?;
        }
        // A column that was dropped and added again looks the same, but has lost its values.
        if old.table.columns == table.columns {
            old.partitions.retain(|partition| changed.contains(&partition.path));
        } else {
            changed.extend(self.snapshot(id)?.partitions.into_iter().map(|it| it.path));
        }
        let counts = Statement::run(self, id, OPERATION, LockKind::ExclusiveWrite, |statement| {
            statement.copy_version(&old, &changed, is_alone, check)
        })?;
        self.tables.entry(id).or_default().change.rewinds = Some(rewinds);
        Ok(counts)
    }
}

impl Statement<'_> {
    /// Gives the partitions of `old` its rows, and empties the others that have `changed`.
    fn copy_version(
        &mut self,
        old: &TableSnapshot,
        changed: &BTreeSet<PartitionPath>,
        may_drop: bool,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let mut existed = BTreeSet::new();
        for partition in &old.partitions {
            if skep_layout::select(&partition.dirs, &old.write_ids, &old.txns)?.to_read().count()
                > 0
            {
                existed.insert(partition.path.clone());
            }
        }
        let rows = Scan::of_snapshot(old, self.txn.pin.clone(), &ScanRequest::default())?;
        let frame = Frame::new(None, rows.map(|batch| check().and(batch)));
        self.replaces_table = true;
        self.replace_partitions(frame, None, |now| {
            let is_replaced =
                |path| existed.contains(path) || (!may_drop && changed.contains(path));
            Ok(now.partitions.iter().map(|partition| is_replaced(&partition.path)).collect())
        })?;
        existed.iter().try_for_each(|path| self.add_partition(path))?;
        if may_drop { self.drop_partitions(&(changed - &existed)) } else { Ok(()) }
    }
}
