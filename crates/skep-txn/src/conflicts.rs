//! Whether a transaction's change to a table can follow the commits made since its snapshot.
//!
//! | This transaction              | A commit since its snapshot                  |
//! |-------------------------------|----------------------------------------------|
//! | updates or deletes a row      | updated or deleted it, or overwrote its partition |
//! | overwrites a partition        | wrote to that partition                      |
//! | overwrites the whole table    | wrote to any partition, even a new one       |
//! | writes under an id            | put a base with a higher id in that partition |
//! | is serializable, and writes    | wrote to a partition that it read, or to a new one |
//! | restores an earlier version   | did anything to the table                    |
//! | has an `app_version`          | restored the table, and so rewound that application |
//! | upserts                       | added a row with one of its keys             |
//!
//! The manager holds no keys, so for the last case it only finds out whether rows were added. The
//! committer then reads those rows itself: see `commit`. Compactions keep row ids and leave no commit
//! record, so they conflict with nothing.

use std::collections::BTreeSet;

use skep_core::{DirKind, PartitionPath, Result, Seq, bail};

use crate::store::Store;
use crate::table::Table;
use crate::{CommitRecord, TableChange};

fn place(partition: &str) -> String {
    if partition.is_empty() { "the table".into() } else { format!("partition {partition}") }
}

impl Table {
    /// Fails on a conflict. Otherwise says whether rows have been added after `keys_checked_at`.
    pub(crate) fn check_conflicts(
        &self,
        store: &Store,
        change: &TableChange,
        snapshot: Seq,
        keys_checked_at: Seq,
    ) -> Result<bool> {
        for (partition, dir) in &change.dirs {
            if self
                .manifest
                .live(partition)
                .any(|base| base.name.kind == DirKind::Base && base.name.last >= dir.name.first)
            {
                bail!(
                    Conflict,
                    "{} was overwritten after this transaction began to write to it",
                    place(partition)
                );
            }
        }
        let overwritten = change.partitions_with(DirKind::Base);
        if overwritten.is_empty()
            && change.deleted.is_empty()
            && !change.replaces_table
            && change.named_partitions.is_empty()
            && !change.checks_keys
        {
            return Ok(false);
        }
        let mut rows_were_added = false;
        for commit in self.commits_since(store, snapshot)? {
            self.check_against(store, change, &overwritten, &commit)?;
            rows_were_added |= commit.seq > keys_checked_at
                && !(commit.inserted_into.is_empty() && commit.overwritten.is_empty());
        }
        Ok(change.checks_keys && rows_were_added)
    }

    pub(crate) fn check_reads(
        &self,
        store: &Store,
        unread: &BTreeSet<PartitionPath>,
        snapshot: Seq,
    ) -> Result<()> {
        for commit in self.commits_since(store, snapshot)? {
            let mut written =
                commit.inserted_into.iter().chain(&commit.deleted_from).chain(&commit.overwritten);
            if let Some(partition) = written.find(|partition| !unread.contains(*partition)) {
                bail!(
                    Conflict,
                    "{}: transaction {} wrote to {}, which this serializable transaction read",
                    self.def()?.name,
                    commit.txn,
                    place(partition)
                );
            }
        }
        Ok(())
    }

    fn check_against(
        &self,
        store: &Store,
        change: &TableChange,
        overwritten: &BTreeSet<PartitionPath>,
        commit: &CommitRecord,
    ) -> Result<()> {
        let winner = commit.txn;
        if change.rewinds.is_some() {
            bail!(
                Conflict,
                "transaction {winner} changed the table, which this transaction restores"
            );
        }
        let mut written =
            commit.inserted_into.iter().chain(&commit.deleted_from).chain(&commit.overwritten);
        if let Some(partition) = written.find(|partition| {
            change.replaces_table || overwritten.contains(*partition) || change.names(partition)
        }) {
            bail!(
                Conflict,
                "transaction {winner} wrote to {}, which this transaction overwrites",
                place(partition)
            );
        }
        if let Some(partition) =
            commit.overwritten.iter().find(|partition| change.deleted.contains_key(*partition))
        {
            bail!(
                Conflict,
                "transaction {winner} overwrote {}, in which this transaction changes rows",
                place(partition)
            );
        }
        if commit.deleted_from.iter().any(|partition| change.deleted.contains_key(partition)) {
            for (partition, theirs) in self.deleted_rows(store, commit.version)? {
                if change.deleted.get(&partition).is_some_and(|ours| ours.intersects(&theirs)) {
                    bail!(
                        Conflict,
                        "transaction {winner} changed a row of {} that this transaction also changes",
                        place(&partition)
                    );
                }
            }
        }
        Ok(())
    }
}
