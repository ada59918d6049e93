//! Snapshots: taking one, and turning it into Hive's valid-id lists for a table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_core::{
    PartitionDirs, PartitionPath, Result, Seq, TableDef, TableId, TableSnapshot, TxnId,
    ValidTxnList, ValidWriteIdList, WriteId, bail,
};

use crate::past::Window;
use crate::state::State;
use crate::store::{Space, Store};
use crate::table::Table;
use crate::{CommitRecord, Manager, SessionId};

/// Identifies a pin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PinId(u64);

/// The tables whose files a pin keeps, and which alone can be read through it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Scope {
    /// Every table.
    All,
    /// These.
    Tables(BTreeSet<TableId>),
    /// One table or all, with every committed file: also history, the trash and later commits.
    AllFiles(Option<TableId>),
}

impl Scope {
    /// One table.
    pub fn of(table: TableId) -> Self {
        Self::Tables([table].into())
    }

    pub(crate) fn covers(&self, table: TableId) -> bool {
        match self {
            Self::All => true,
            Self::Tables(tables) => tables.contains(&table),
            Self::AllFiles(only) => only.is_none_or(|only| only == table),
        }
    }

    pub(crate) fn keeps_all_files(&self) -> bool {
        matches!(self, Self::AllFiles(_))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pin {
    pub(crate) id: PinId,
    pub(crate) session: SessionId,
    pub(crate) scope: Scope,
    pub(crate) seq: Seq,
    pub(crate) txns: ValidTxnList,
    /// The transaction whose own writes it sees. A pin outlives it while a scan is open.
    pub(crate) txn: Option<TxnId>,
    /// That transaction's commit, whose directories the scan may be reading.
    pub(crate) own_commit: Option<Seq>,
    /// The old versions that are being read through it.
    pub(crate) windows: BTreeMap<TableId, Window>,
    pub(crate) expired: bool,
    /// Worked out on first use, since that reads every commit since the pin.
    #[serde(skip)]
    pub(crate) views: BTreeMap<TableId, View>,
}

/// A table's version and write ids at a pin.
#[derive(Clone)]
pub(crate) struct View {
    pub(crate) version: u64,
    high_watermark: WriteId,
    open: Vec<WriteId>,
    aborted: Vec<WriteId>,
}

impl View {
    /// The table just before a commit. No committed file holds an aborted id, so none is listed.
    pub(crate) fn before(commit: &CommitRecord) -> Self {
        Self {
            version: commit.version.saturating_sub(1),
            high_watermark: commit.last_write_id,
            open: commit.open_writes.iter().chain(commit.writes.keys()).copied().collect(),
            aborted: Vec::new(),
        }
    }

    /// The table after its last commit, in the same way.
    pub(crate) fn latest(table: &Table) -> Self {
        Self {
            version: table.counters.versions.end.saturating_sub(1),
            high_watermark: table.counters.write_id,
            open: table.open_writes().map(|(id, _)| id).collect(),
            aborted: Vec::new(),
        }
    }

    pub(crate) fn last_id(&self) -> WriteId {
        self.high_watermark
    }

    pub(crate) fn into_snapshot(
        self,
        table: Arc<TableDef>,
        txns: ValidTxnList,
        partitions: Vec<PartitionDirs>,
    ) -> TableSnapshot {
        let name = table.name.folded();
        let name = format!("{}.{}", name.database, name.table);
        let write_ids = ValidWriteIdList::new(&name, self.high_watermark, self.open, self.aborted);
        TableSnapshot { table, version: self.version, write_ids, txns, partitions }
    }
}

impl Pin {
    pub(crate) fn save(&self, store: &mut Store) {
        store.put(Space::Pin.key().number(self.id.0), self);
    }
}

impl Manager {
    /// Takes a snapshot of all that is durable.
    pub fn pin(&self, session: SessionId, scope: Scope) -> Result<PinId> {
        self.run(|state| state.add_pin(session, scope, None))
    }

    /// Lets go of all but these tables, once a statement knows which it reads.
    pub fn narrow(&self, pin: PinId, tables: BTreeSet<TableId>) -> Result<()> {
        self.run(|state| {
            state.live_pin(pin)?;
            if let Some(pin) = state.pins.get_mut(&pin) {
                pin.scope = Scope::Tables(
                    tables.into_iter().filter(|table| pin.scope.covers(*table)).collect(),
                );
                pin.save(&mut state.store);
            }
            Ok(())
        })
    }

    /// Fails if the snapshot is no longer held, so that its files may be gone.
    pub fn check_pin(&self, pin: PinId) -> Result<()> {
        self.run(|state| state.live_pin(pin).map(drop))
    }

    /// Lets go of a snapshot. Its holder will touch no more files through it.
    pub fn unpin(&self, pin: PinId) -> Result<()> {
        self.run(|state| {
            state.unpin(pin);
            Ok(())
        })
    }

    /// A table as the pin sees it, in all partitions or in some.
    pub fn snapshot(
        &self,
        pin: PinId,
        table: TableId,
        partitions: Option<BTreeSet<PartitionPath>>,
    ) -> Result<TableSnapshot> {
        self.run(|state| state.snapshot(pin, table, partitions.as_ref()))
    }

    /// The table's version as the pin sees it, or its latest.
    pub fn version(&self, pin: Option<PinId>, table: TableId) -> Result<u64> {
        self.run(|state| match pin {
            Some(pin) => Ok(state.pinned_view(pin, table)?.version),
            None => Ok(state.view(state.visible, TxnId(i64::MAX), table)?.version),
        })
    }
}

impl State {
    pub(crate) fn add_pin(
        &mut self,
        session: SessionId,
        scope: Scope,
        txn: Option<TxnId>,
    ) -> Result<PinId> {
        self.touch(session)?;
        self.counters.pin += 1;
        self.save_counters();
        let id = PinId(self.counters.pin);
        let pin = Pin {
            id,
            session,
            scope,
            seq: self.visible,
            txns: self.txn_list(txn),
            txn,
            own_commit: None,
            windows: BTreeMap::new(),
            expired: false,
            views: BTreeMap::new(),
        };
        pin.save(&mut self.store);
        self.pins.insert(id, pin);
        Ok(id)
    }

    pub(crate) fn unpin(&mut self, pin: PinId) {
        let session = self.pins.remove(&pin).map(|pin| pin.session);
        self.store.remove(Space::Pin.key().number(pin.0));
        if let Some(job) = session.filter(|session| self.is_job(*session)) {
            self.end_session(job);
        }
    }

    /// A commit that is not durable yet counts as open.
    pub(crate) fn txn_list(&self, own: Option<TxnId>) -> ValidTxnList {
        let open = self.txns.values().filter(|txn| {
            Some(txn.id) != own && txn.committed.is_none_or(|seq| seq > self.visible)
        });
        ValidTxnList::new(
            TxnId(self.counters.txn),
            open.map(|txn| txn.id),
            self.aborted.keys().copied(),
        )
    }

    pub(crate) fn live_pin(&self, pin: PinId) -> Result<&Pin> {
        let lapse = match self.pins.get(&pin) {
            Some(pin) if !pin.expired => return Ok(pin),
            pin => pin.and_then(|pin| self.lapse_of(pin.session)),
        };
        let why = lapse.unwrap_or("it was released, or its process sent no heartbeat");
        bail!(Conflict, "the snapshot is no longer held: {why}")
    }

    pub(crate) fn seq_of(&self, pin: Option<PinId>) -> Result<Seq> {
        pin.map_or(Ok(self.visible), |pin| Ok(self.live_pin(pin)?.seq))
    }

    pub(crate) fn check_covers(&self, pin: PinId, table: TableId) -> Result<()> {
        if !self.live_pin(pin)?.scope.covers(table) {
            bail!(Invalid, "the snapshot does not include this table");
        }
        Ok(())
    }

    pub(crate) fn snapshot(
        &mut self,
        pin: PinId,
        table: TableId,
        only: Option<&BTreeSet<PartitionPath>>,
    ) -> Result<TableSnapshot> {
        let mut view = self.pinned_view(pin, table)?;
        self.loaded_table(table)?;
        self.check_covers(pin, table)?;
        let pin = self.live_pin(pin)?;
        let own = pin
            .txn
            .map_or(Ok(Vec::new()), |txn| self.table(table).map(|table| table.ids_of(txn)))?;
        if let Some(&newest) = own.last() {
            view.open.extend(view.high_watermark + 1..=newest);
            view.open.retain(|id| own.binary_search(id).is_err());
            view.high_watermark = view.high_watermark.max(newest);
        }
        self.snapshot_of(view, pin.seq, pin.txns.clone(), table, only)
    }

    /// One partition as a pin taken now would see it.
    pub(crate) fn latest_snapshot(
        &mut self,
        table: TableId,
        partition: &str,
    ) -> Result<TableSnapshot> {
        self.loaded_table(table)?;
        let view = self.view(self.visible, TxnId(i64::MAX), table)?;
        self.snapshot_of(
            view,
            self.visible,
            self.txn_list(None),
            table,
            Some(&[partition.into()].into()),
        )
    }

    pub(crate) fn pinned_view(&mut self, id: PinId, table: TableId) -> Result<View> {
        let pin = self.live_pin(id)?;
        if let Some(view) = pin.views.get(&table) {
            return Ok(view.clone());
        }
        let view = self.view(pin.seq, pin.txns.high_watermark(), table)?;
        self.pins.get_mut(&id).map(|pin| pin.views.insert(table, view.clone()));
        Ok(view)
    }

    /// The table at `seq`, when `last_txn` was the newest transaction.
    fn view(&self, seq: Seq, last_txn: TxnId, table: TableId) -> Result<View> {
        let table = self.table(table)?;
        table.def_at(seq)?;
        let later = table.commits_since(&self.store, seq)?;
        let committed_later =
            later.iter().flat_map(|commit| commit.writes.keys().map(|id| (*id, commit.txn)));
        let mut open: BTreeMap<_, _> = table.open_writes().chain(committed_later).collect();
        // As in Hive, the watermark leaves out the ids of transactions that began after the snapshot.
        let mut high_watermark = table.counters.write_id;
        while open.get(&high_watermark).is_some_and(|txn| *txn > last_txn) {
            open.pop_last();
            high_watermark -= 1;
        }
        Ok(View {
            version: table.counters.versions.end.saturating_sub(later.len() as u64 + 1),
            high_watermark,
            open: open.into_keys().collect(),
            aborted: table.aborted_ids().collect(),
        })
    }

    pub(crate) fn snapshot_of(
        &self,
        view: View,
        seq: Seq,
        txns: ValidTxnList,
        table: TableId,
        only: Option<&BTreeSet<PartitionPath>>,
    ) -> Result<TableSnapshot> {
        let table = self.table(table)?;
        Ok(view.into_snapshot(table.def_at(seq)?.clone(), txns, table.manifest.since(seq, only)))
    }
}
