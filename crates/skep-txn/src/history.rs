//! A table's commit records. Conflict checks and old snapshots read the recent ones, and history
//! keeps them all for the table's retention.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use skep_core::{Millis, PartitionPath, Result, RowSet, Seq, TableId, TxnId, WriteId, error};

use crate::store::{Space, Store};
use crate::table::Table;
use crate::{AppVersion, Manager, Positions};

/// Keeps one operation from holding the mutex for long.
const MAX_TRIMMED_AT_ONCE: usize = 10_000;

/// What the events under one write id mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WriteKind {
    /// New rows.
    Insert,
    /// Deleted rows.
    Delete,
    /// The old and the new versions of updated rows.
    Update,
    /// Rows that replace their partitions.
    Overwrite,
    /// New rows, and deleted rows that have nothing to do with them.
    InsertAndDelete,
}

/// How many rows a write changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowCounts {
    /// New rows.
    pub inserted: u64,
    /// Rows that got a new version.
    pub updated: u64,
    /// Rows deleted or overwritten.
    pub deleted: u64,
}

impl std::ops::AddAssign for RowCounts {
    fn add_assign(&mut self, other: Self) {
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
    }
}

/// What one transaction did to one table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitRecord {
    /// The table's version from then on. Its creation is 0.
    pub version: u64,
    /// The same in every table that the transaction changed.
    pub seq: Seq,
    /// The transaction.
    pub txn: TxnId,
    /// When. Never before an earlier commit.
    pub time: Millis,
    /// The kinds of statement, such as `UPDATE`, never their text.
    pub operations: Vec<String>,
    /// The write ids.
    pub writes: BTreeMap<WriteId, WriteKind>,
    /// The rows changed.
    pub counts: RowCounts,
    /// The partitions that got a delta.
    pub inserted_into: BTreeSet<PartitionPath>,
    /// The partitions that got a delete delta.
    pub deleted_from: BTreeSet<PartitionPath>,
    /// The partitions that got a base.
    pub overwritten: BTreeSet<PartitionPath>,
    /// The application's position.
    pub app: Option<AppVersion>,
    /// Where each application that it moved was before, which is what a restore goes back to.
    pub earlier_positions: Positions,
    /// The last write id that the table had given out.
    pub last_write_id: WriteId,
    /// The write ids that other transactions had open.
    pub open_writes: Vec<WriteId>,
    /// Whether it restored an earlier version.
    pub is_restore: bool,
}

impl Manager {
    /// The table's durable commit records, newest first.
    pub fn history(&self, table: TableId) -> Result<Vec<CommitRecord>> {
        self.run(|state| {
            let records = state.table(table)?.commits_since(&state.store, 0)?;
            Ok(records.into_iter().filter(|record| record.seq <= state.visible).collect())
        })
    }

    /// Those of these versions that are still on record, oldest first. The caller asks for a few at a time.
    pub fn commits(&self, table: TableId, versions: Range<u64>) -> Result<Vec<CommitRecord>> {
        self.run(|state| {
            let table = state.table(table)?;
            let known = &table.counters.versions;
            let versions = versions.start.max(known.start)..versions.end.min(known.end);
            versions.map(|version| table.commit(&state.store, version)).collect()
        })
    }
}

impl Table {
    pub(crate) fn commit(&self, store: &Store, version: u64) -> Result<CommitRecord> {
        let record = store.get(Space::Commit.of(self.record.id).number(version))?;
        record.ok_or_else(|| {
            error!(
                Damaged,
                "the metastore has lost version {version} of the table at {}", self.site.location
            )
        })
    }

    /// The first of these versions for which `test` is true, as it must be for all that follow. The end
    /// of the range if there is none.
    pub(crate) fn first_commit(
        &self,
        store: &Store,
        mut versions: Range<u64>,
        test: impl Fn(&CommitRecord) -> bool,
    ) -> Result<u64> {
        while !versions.is_empty() {
            let middle = versions.start.midpoint(versions.end);
            match test(&self.commit(store, middle)?) {
                true => versions.end = middle,
                false => versions.start = middle + 1,
            }
        }
        Ok(versions.start)
    }

    /// The commits after `seq`, newest first.
    pub(crate) fn commits_since(&self, store: &Store, seq: Seq) -> Result<Vec<CommitRecord>> {
        let versions =
            self.counters.versions.clone().rev().take_while(|_| self.counters.last_commit > seq);
        let records = versions.map(|version| self.commit(store, version));
        records.take_while(|record| !matches!(record, Ok(record) if record.seq <= seq)).collect()
    }

    /// The write set of a commit that deleted or updated rows.
    pub(crate) fn deleted_rows(
        &self,
        store: &Store,
        version: u64,
    ) -> Result<BTreeMap<PartitionPath, RowSet>> {
        let rows = store.get(Space::DeletedRows.of(self.record.id).number(version))?;
        rows.ok_or_else(|| {
            error!(
                Damaged,
                "the metastore has lost the write set of version {version} at {}",
                self.site.location
            )
        })
    }

    pub(crate) fn record_commit(
        &mut self,
        store: &mut Store,
        record: &CommitRecord,
        deleted: &BTreeMap<PartitionPath, RowSet>,
    ) {
        let id = self.record.id;
        store.put(Space::Commit.of(id).number(record.version), record);
        if !record.deleted_from.is_empty() {
            store.put(Space::DeletedRows.of(id).number(record.version), deleted);
        }
        if let Some(app) = &record.app {
            self.set_position(store, &app.app_id, Some(app.version));
        }
        if !self.counters.versions.is_empty() {
            self.counters.oldest_replaced.get_or_insert(record.time);
        }
        self.counters.versions.end = record.version + 1;
        self.counters.last_commit = record.seq;
    }

    /// Gives up the versions that were replaced before the retention, and the directories that only
    /// they need. Says whether there were such directories. The manifest must be loaded.
    pub(crate) fn expire_history(
        &mut self,
        store: &mut Store,
        retention: Millis,
        now: Millis,
    ) -> Result<bool> {
        let later = self.counters.oldest_kept + 1..self.counters.versions.end;
        let is_recent = |next: &CommitRecord| next.time.saturating_add(retention) > now;
        let oldest = self.first_commit(store, later, is_recent)? - 1;
        let has_garbage = self.manifest.expire(store, retention, now);
        if has_garbage && retention == 0 {
            self.counters.epoch.close();
        }
        if has_garbage || oldest > self.counters.oldest_kept {
            self.counters.oldest_kept = oldest;
            self.counters.cleaning_due = Some(0);
            self.save_counters(store);
        }
        Ok(has_garbage)
    }

    /// Takes the partitions out of the first record. Only an older pin would look at them, and that
    /// would have kept the record before.
    pub(crate) fn forget_first_partitions(&self, store: &mut Store) -> Result<()> {
        let Some(version) = self.counters.versions.clone().next() else { return Ok(()) };
        let (inserted_into, deleted_from, overwritten) = Default::default();
        let record = CommitRecord {
            inserted_into,
            deleted_from,
            overwritten,
            ..self.commit(store, version)?
        };
        store.put(Space::Commit.of(self.record.id).number(version), &record);
        store.remove(Space::DeletedRows.of(self.record.id).number(version));
        Ok(())
    }

    /// Drops the records and definitions of versions that have expired and were replaced before the
    /// oldest pin. The caller saves the counters.
    pub(crate) fn trim_history(&mut self, store: &mut Store, oldest_pin: Seq) -> Result<()> {
        let id = self.record.id;
        let (mut oldest, mut oldest_seq, mut replaced) = (self.counters.versions.start, 0, None);
        for version in oldest + 1..self.counters.versions.end {
            let next = self.commit(store, version)?;
            let trimmed = (oldest - self.counters.versions.start) as usize;
            if next.seq > oldest_pin
                || version > self.counters.oldest_kept
                || trimmed == MAX_TRIMMED_AT_ONCE
            {
                replaced = Some(next.time);
                break;
            }
            (oldest, oldest_seq) = (version, next.seq);
        }
        for version in self.counters.versions.start..oldest {
            store.remove(Space::Commit.of(id).number(version));
            store.remove(Space::DeletedRows.of(id).number(version));
        }
        (self.counters.versions.start, self.counters.oldest_replaced) = (oldest, replaced);
        let superseded =
            self.record.defs.partition_point(|(made, _)| *made <= oldest_seq).saturating_sub(1);
        if superseded > 0 {
            self.record.defs.drain(..superseded);
            self.save_record(store);
        }
        Ok(())
    }
}
