//! Committing: check everything, write one batch, wait for the shared sync, release the locks.
//!
//! An upsert may need one more round. If rows have been added to its table since its snapshot, it
//! gets [`CommitOutcome::CheckKeys`] with a new pin, reads the new rows, and asks again. Meanwhile it
//! holds a *gate* on its tables, for which other committers wait a few seconds at most. Without that,
//! a steady stream of commits would send it round for ever.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skep_core::{
    CatalogChange, DirEntry, DirKind, PartitionPath, Result, RowSet, Seq, TableId, TxnId, WriteId,
    bail, error,
};

use crate::manager::Locked;
use crate::manifest::Moment;
use crate::state::State;
use crate::table::Table;
use crate::transactions::Txn;
use crate::{
    AppVersion, CommitRecord, Manager, PinId, PortableManifest, Positions, RowCounts, Scope,
    WriteKind,
};

const GATE_WAIT: Duration = Duration::from_secs(5);
/// With this many directories in a partition, its committers are asked to help compact it.
const CROWDED: usize = 128;

/// All that a transaction commits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitRequest {
    /// The transaction.
    pub txn: TxnId,
    /// Its changes to the catalog, at most one for each table.
    pub catalog: Vec<CatalogChange>,
    /// The tables that get a new version, which includes those that it creates or alters.
    pub tables: BTreeMap<TableId, Arc<TableChange>>,
    /// Must be above the application's last version in each of those tables.
    pub app: Option<AppVersion>,
    /// The pin of the last [`CommitOutcome::CheckKeys`], if that check found no conflict.
    pub keys_checked: Option<PinId>,
    /// If it is serializable: each table that it read, with the partitions that none of its reads covered.
    pub reads: BTreeMap<TableId, BTreeSet<PartitionPath>>,
    /// Whether to release its snapshot too if it commits, which saves a request.
    pub releases_pin: bool,
}

/// What a transaction did to one table. Its files are already durable, or have redo.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableChange {
    /// As in [`CommitRecord`].
    pub operations: Vec<String>,
    /// The write ids that its directories bear.
    pub writes: BTreeMap<WriteId, WriteKind>,
    /// Its directories, in the order written.
    pub dirs: Vec<(PartitionPath, Arc<DirEntry>)>,
    /// The rows that it deleted or updated.
    pub deleted: BTreeMap<PartitionPath, RowSet>,
    /// The rows changed.
    pub counts: RowCounts,
    /// Whether it overwrote the table as a whole.
    pub replaces_table: bool,
    /// The partitions that it overwrote by name, whether or not they had or got rows. A path may
    /// leave levels out, and then stands for every partition that has the others.
    pub named_partitions: BTreeSet<PartitionPath>,
    /// Whether it conflicts with some rows that others may have added, which only it can tell.
    pub checks_keys: bool,
    /// The partitions that end with the empty base that it wrote in them.
    pub dropped_partitions: BTreeSet<PartitionPath>,
    /// What a new table found in its directory.
    pub adopted: Option<Arc<PortableManifest>>,
    /// Set if it restores an earlier version: the positions to which applications go back.
    pub rewinds: Option<Positions>,
}

impl TableChange {
    pub(crate) fn names(&self, partition: &str) -> bool {
        let has = |level| partition.split('/').any(|own| own == level);
        self.named_partitions.iter().any(|named| named.split('/').all(has))
    }

    pub(crate) fn partitions_with(&self, kind: DirKind) -> BTreeSet<PartitionPath> {
        self.dirs
            .iter()
            .filter(|(_, dir)| dir.name.kind == kind)
            .map(|(partition, _)| partition.clone())
            .collect()
    }
}

/// The answer to a commit that did not fail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CommitOutcome {
    /// It is durable and visible.
    Committed(Committed),
    /// Check the rows that this pin sees and the last one did not, ask again, and release the pin.
    CheckKeys(PinId),
}

/// A durable commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Committed {
    /// The new version of each table.
    pub versions: BTreeMap<TableId, u64>,
    /// Where compaction is falling behind.
    pub crowded: Vec<CrowdedPartition>,
    /// The tables whose Delta logs have yet to show it.
    pub to_publish: Vec<TableId>,
    /// Whether the next commit to its tables may have redo, if it comes soon.
    pub takes_redo: bool,
    /// Whether its snapshot is released too.
    pub has_released_pin: bool,
}

/// A partition with too many directories.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CrowdedPartition {
    /// The table.
    pub table: TableId,
    /// The partition.
    pub partition: PartitionPath,
    /// How many it has.
    pub dirs: usize,
}

impl Manager {
    /// Commits. After `CommitUnknown` the transaction's files must be left alone. After any other
    /// error nothing is committed, and the caller aborts.
    pub fn commit(&self, request: CommitRequest) -> Result<CommitOutcome> {
        let (txn, mut state) = (request.txn, self.enter()?);
        let deadline = Some(self.instant() + GATE_WAIT);
        while state.is_gated(&request) && self.wait(&mut state, deadline)? {}
        match state.check_commit(&request) {
            Ok(false) => {}
            Ok(true) => return self.ask_for_key_check(&mut state, &request),
            Err(error) => {
                // So that a retry's snapshot holds the commit that this one lost to.
                let written = state.counters.seq;
                return self.sync_to(&mut state, written).and(Err(error));
            }
        }
        let earlier = state.positions_before(&request)?;
        let partitions = request.tables.iter().flat_map(|(table, change)| {
            change.dirs.iter().map(|(partition, _)| (*table, partition.clone()))
        });
        let partitions: BTreeSet<_> = partitions.collect();
        let State { changed, store, .. } = &mut *state;
        partitions.iter().for_each(|partition| changed.mark(store, partition.clone()));
        // A job ends with its pin, and must outlast its commit.
        let own =
            state.txns.get(&txn).filter(|own| request.releases_pin && !state.is_job(own.session));
        let released = own.map(|own| own.pin);
        let (seq, versions) = state.apply_commit(request, earlier);
        released.into_iter().for_each(|pin| state.unpin(pin));
        let to_publish = versions.keys().copied().filter(|table| state.has_log(*table)).collect();
        let takes_redo = versions.keys().flat_map(|id| state.table(*id)).all(Table::takes_redo);
        let committed = Committed {
            versions,
            crowded: Vec::new(),
            to_publish,
            takes_redo,
            has_released_pin: released.is_some(),
        };
        self.keep_receipt(&mut state, &CommitOutcome::Committed(committed.clone()));
        self.released.notify_all();
        let durable = self.flush(&mut state).and_then(|()| self.sync_to(&mut state, seq));
        durable.map_err(|cause| {
            error!(CommitUnknown, "transaction {txn} may or may not have committed: {cause}")
        })?;
        state.finish(txn);
        self.released.notify_all();
        let crowded = partitions.iter().filter_map(|(table, partition)| {
            let dirs = state.table(*table).ok()?.manifest.live(partition).count();
            (dirs >= CROWDED).then(|| CrowdedPartition {
                table: *table,
                partition: partition.clone(),
                dirs,
            })
        });
        let crowded = crowded.collect();
        // Again, since an Initiator that looked during the sync did not see this commit.
        state.changed.remind(partitions);
        Ok(CommitOutcome::Committed(Committed { crowded, ..committed }))
    }

    fn ask_for_key_check(
        &self,
        state: &mut Locked<'_>,
        request: &CommitRequest,
    ) -> Result<CommitOutcome> {
        // All its tables and not just those with keys, or two committers could wait for each other.
        for table in request.tables.keys() {
            state.update_txn(request.txn, |txn| txn.tables.insert(*table))?;
            state.table_mut(*table)?.0.gate = Some(request.txn);
        }
        let written = state.counters.seq;
        self.flush(state)?;
        self.sync_to(state, written)?;
        let session = state.open_txn(request.txn)?.session;
        let pin = state.add_pin(
            session,
            Scope::Tables(request.tables.keys().copied().collect()),
            None,
        )?;
        self.keep_receipt(state, &CommitOutcome::CheckKeys(pin));
        self.flush(state).map(|()| CommitOutcome::CheckKeys(pin))
    }
}

impl State {
    fn is_gated(&self, request: &CommitRequest) -> bool {
        request
            .tables
            .keys()
            .filter_map(|table| self.tables.get(table)?.gate)
            .any(|holder| holder != request.txn)
    }

    pub(crate) fn open_gates(&mut self, txn: &Txn) {
        for table in &txn.tables {
            self.tables
                .get_mut(table)
                .and_then(|table| table.gate.take_if(|holder| *holder == txn.id));
        }
    }

    /// Does all that can fail, and says whether the committer has keys to check.
    fn check_commit(&mut self, request: &CommitRequest) -> Result<bool> {
        let snapshot = self.live_pin(self.open_txn(request.txn)?.pin)?.seq;
        let keys_checked_at =
            request.keys_checked.map_or(Ok(snapshot), |pin| self.seq_of(Some(pin)))?;
        for (&id, change) in &request.tables {
            self.check_app_version(id, change, request.app.as_ref(), snapshot)?;
        }
        self.check_catalog(request.txn, &request.catalog)?;
        for change in &request.catalog {
            let CatalogChange::PutTable(def) = change else { continue };
            let table = self.loaded_table(def.id)?;
            if def.location != table.site.location
                && table.manifest.all().any(|dir| dir.added > snapshot)
            {
                bail!(Conflict, "{} was compacted while its new location was checked", def.name);
            }
        }
        // One that changes nothing takes its place in the order at its snapshot.
        for (&id, unread) in request.reads.iter().filter(|_| !request.tables.is_empty()) {
            self.check_unaltered(request.txn, id)?;
            self.table(id)?.check_reads(&self.store, unread, snapshot)?;
        }
        let mut has_keys_to_check = false;
        for (&id, change) in &request.tables {
            self.check_unaltered(request.txn, id)?;
            let own: BTreeSet<_> = self.loaded_table(id)?.ids_of(request.txn).into_iter().collect();
            let is_own = |id: &WriteId| own.contains(id) && change.writes.contains_key(id);
            if !change
                .dirs
                .iter()
                .all(|(_, dir)| dir.name.first == dir.name.last && is_own(&dir.name.first))
            {
                bail!(
                    Invalid,
                    "transaction {} cannot commit directories under write ids that it does not hold",
                    request.txn
                );
            }
            let table = self.table(id)?;
            let verdict = table.check_conflicts(&self.store, change, snapshot, keys_checked_at);
            has_keys_to_check |= verdict.map_err(|error| {
                table.def().map_or(error.clone(), |def| error.context(&def.name))
            })?;
        }
        Ok(has_keys_to_check)
    }

    pub(crate) fn next_moment(&mut self) -> Moment {
        self.counters.commit_time = self.counters.commit_time.max(self.now);
        let seq = self.next_seq();
        self.top_up_txn_ids(seq);
        Moment { seq, time: self.counters.commit_time }
    }

    /// Returns the sequence number to wait for, and the new versions.
    fn apply_commit(
        &mut self,
        request: CommitRequest,
        mut earlier: BTreeMap<TableId, Positions>,
    ) -> (Seq, BTreeMap<TableId, u64>) {
        let CommitRequest { txn, catalog, tables, app, .. } = request;
        self.abort_unnamed(txn, &tables);
        let reserved = self.txns.get(&txn).map(|txn| txn.tables.clone()).unwrap_or_default();
        if catalog.is_empty() && tables.is_empty() {
            self.mark_committed(txn, 0);
            self.drop_undefined(reserved);
            return (0, BTreeMap::new());
        }
        let now = self.next_moment();
        self.mark_committed(txn, now.seq);
        if let Some(pin) = self.txns.get(&txn).and_then(|txn| self.pins.get_mut(&txn.pin)) {
            pin.own_commit = Some(now.seq);
            pin.save(&mut self.store);
        }
        catalog.into_iter().for_each(|change| self.apply_catalog(change, now));
        self.drop_undefined(reserved);
        let versions = tables.iter().filter_map(|(id, change)| {
            let earlier = earlier.remove(id).unwrap_or_default();
            Some((*id, self.apply_change(txn, *id, change, app.clone(), earlier, now)?))
        });
        (now.seq, versions.collect())
    }

    fn apply_change(
        &mut self,
        txn: TxnId,
        id: TableId,
        change: &TableChange,
        app: Option<AppVersion>,
        earlier_positions: Positions,
        now: Moment,
    ) -> Option<u64> {
        let (table, store) = self.table_mut(id).ok()?;
        table.gate.take_if(|holder| *holder == txn);
        table.note_change(now.seq);
        change.adopted.iter().for_each(|manifest| table.adopt(store, manifest, now.seq));
        for (partition, dir) in &change.dirs {
            if dir.name.kind == DirKind::Base {
                let hidden: Vec<_> = table
                    .manifest
                    .live(partition)
                    .map(|old| old.name)
                    .filter(|old| old.last < dir.name.last)
                    .collect();
                let epoch = table.epoch(now);
                table.manifest.replace(store, partition, &hidden, now.seq, Some(epoch));
            }
            table.manifest.add(store, partition.clone(), dir.clone(), now.seq);
            table.add_redo(dir.redo_bytes(), now.time);
        }
        if !change.dropped_partitions.is_empty() {
            let epoch = table.epoch(now);
            table.manifest.end_partitions(store, &change.dropped_partitions, now.seq, epoch);
        }
        table.count_into_stream(now.time);
        if !change.dirs.is_empty() || table.counters.last_write.is_none() {
            table.counters.last_write = Some(now.time);
        }
        let record = CommitRecord {
            version: table.counters.versions.end,
            seq: now.seq,
            txn,
            time: now.time,
            operations: change.operations.clone(),
            writes: change.writes.clone(),
            counts: change.counts,
            inserted_into: change.partitions_with(DirKind::Delta),
            deleted_from: change.deleted.keys().cloned().collect(),
            overwritten: change.partitions_with(DirKind::Base),
            app,
            earlier_positions,
            last_write_id: table.counters.write_id,
            open_writes: table.open_writes().map(|(id, _)| id).collect(),
            is_restore: change.rewinds.is_some(),
        };
        for (app_id, position) in change.rewinds.iter().flatten() {
            table.set_position(store, app_id, *position);
        }
        table.record_commit(store, &record, &change.deleted);
        if !change.writes.is_empty() {
            table.top_up_write_ids(now.seq);
        }
        table.reschedule_cleaning(store);
        Some(record.version)
    }
}
