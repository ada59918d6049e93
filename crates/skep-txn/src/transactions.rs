//! A transaction's beginning and its end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_core::{Millis, PartitionPath, Result, Seq, TableDef, TableId, TxnId, bail, error};

use crate::state::{State, was_dropped};
use crate::store::{Key, Space};
use crate::{CompactionId, Lock, LockKind, Manager, PinId, Resource, Scope, SessionId};

/// For each table, the partitions in which a transaction may have created files.
pub type Touched = BTreeMap<TableId, BTreeSet<PartitionPath>>;

/// A new transaction.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Begun {
    /// Its id.
    pub txn: TxnId,
    /// Its snapshot, which the caller releases after the transaction and its scans have ended.
    pub pin: PinId,
}

/// A new transaction for one statement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BegunAlone {
    /// The transaction.
    pub begun: Begun,
    /// Its table, at its snapshot.
    pub table: Arc<TableDef>,
    /// The table's version there, if it has its lock. If not, it is to wait for that and then refresh.
    pub version: Option<u64>,
}

/// A transaction that is open, or aborted and not yet cleaned away.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TxnInfo {
    /// Its id.
    pub id: TxnId,
    /// When it began.
    pub started: Millis,
    /// When its process was last heard from.
    pub last_heartbeat: Option<Millis>,
    /// Whether it is a compaction's.
    pub is_compaction: bool,
    /// Why it was aborted, if it was.
    pub aborted: Option<String>,
    /// The locks that it holds.
    pub locks: Vec<Lock>,
    /// The lock that it is waiting for.
    pub waiting_for: Option<Lock>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Txn {
    pub(crate) id: TxnId,
    pub(crate) session: SessionId,
    pub(crate) pin: PinId,
    pub(crate) started: Millis,
    pub(crate) locks: Vec<Lock>,
    /// The tables that it creates or has write ids in.
    pub(crate) tables: BTreeSet<TableId>,
    pub(crate) compaction: Option<CompactionId>,
    pub(crate) aborted: Option<String>,
    /// Set between writing its commit and the sync. Its record is gone by then.
    #[serde(skip)]
    pub(crate) committed: Option<Seq>,
}

fn key(txn: TxnId) -> Key {
    Space::Txn.key().number(txn.0 as u64)
}

impl Manager {
    /// Opens a transaction and takes its snapshot.
    pub fn begin(&self, session: SessionId, scope: Scope) -> Result<Begun> {
        self.run_synced(|state| {
            Ok((state.begin(session, scope, None)?, state.ids_durable_for(session)))
        })
    }

    /// Opens a transaction for one statement on `table`, and takes its lock on that if it is free.
    pub fn begin_alone(
        &self,
        session: SessionId,
        scope: Scope,
        table: TableId,
        kind: LockKind,
    ) -> Result<BegunAlone> {
        self.run_synced(|state| {
            let def = state.table(table)?.def_at(state.visible)?.clone();
            let begun = state.begin(session, scope, None)?;
            // After a failure here, the caller's own requests will meet it and abort.
            let lock = Lock { resource: Resource::table(&def), kind };
            let view = (state.try_lock(begun.txn, lock) == Ok(true))
                .then(|| state.pinned_view(begun.pin, table));
            let version = view.and_then(Result::ok).map(|view| view.version);
            Ok((BegunAlone { begun, table: def, version }, state.ids_durable_for(session)))
        })
    }

    /// Moves the snapshot of a transaction that has not read or written yet up to now. A lone
    /// statement does this after waiting for a lock.
    pub fn refresh(&self, txn: TxnId) -> Result<()> {
        self.run(|state| {
            let (seq, txns, txn) = (state.visible, state.txn_list(Some(txn)), state.open_txn(txn)?);
            if !txn.tables.is_empty() {
                bail!(Invalid, "a write id must be taken after the snapshot");
            }
            let pin = txn.pin;
            if let Some(pin) = state.pins.get_mut(&pin).filter(|pin| pin.seq < seq) {
                (pin.seq, pin.txns) = (seq, txns);
                pin.views.clear();
                pin.save(&mut state.store);
            }
            Ok(())
        })
    }

    /// Aborts a transaction, and says whether it was still open. Without `touched`, the cleaner
    /// searches every partition for its files.
    pub fn abort(&self, txn: TxnId, touched: Option<Touched>) -> Result<bool> {
        self.run_and_wake(|state| {
            let was_open = state.open_txn(txn).is_ok();
            state.abort(txn, touched.as_ref(), "it was rolled back");
            Ok(was_open)
        })
    }

    /// Aborts someone else's transactions: all of them, or none if one is not open.
    pub fn abort_by_hand(&self, txns: Vec<TxnId>) -> Result<()> {
        self.run_and_wake(|state| {
            if let Some(txn) = txns.iter().find(|txn| state.open_txn(**txn).is_err()) {
                bail!(NotFound, "there is no open transaction {txn}");
            }
            txns.into_iter().for_each(|txn| state.abort(txn, None, "ABORT TRANSACTIONS named it"));
            Ok(())
        })
    }

    /// The transactions that are open or still remembered as aborted.
    pub fn transactions(&self) -> Result<Vec<TxnInfo>> {
        self.run(|state| {
            let all = state.txns.values().chain(state.aborted.values());
            let info = |txn: &Txn| TxnInfo {
                id: txn.id,
                started: txn.started,
                last_heartbeat: state.sessions.get(&txn.session).copied(),
                is_compaction: txn.compaction.is_some(),
                aborted: txn.aborted.clone(),
                locks: txn.locks.clone(),
                waiting_for: state
                    .waiting
                    .iter()
                    .find(|(waiter, _)| *waiter == txn.id)
                    .map(|(_, lock)| lock.clone()),
            };
            Ok(all.map(info).collect())
        })
    }
}

impl State {
    /// The change for which a new transaction waits. A client on another machine outlives a power cut
    /// here, after which an id that was not reserved durably would be given out again.
    fn ids_durable_for(&self, session: SessionId) -> Seq {
        if self.leases.contains_key(&session) { self.txns_reserved_at } else { 0 }
    }

    pub(crate) fn begin(
        &mut self,
        session: SessionId,
        scope: Scope,
        compaction: Option<CompactionId>,
    ) -> Result<Begun> {
        self.touch(session)?;
        let id = self.next_txn_id();
        let pin = self.add_pin(session, scope, Some(id))?;
        let (locks, tables, aborted, committed) = Default::default();
        let txn = Txn {
            id,
            session,
            pin,
            started: self.now,
            locks,
            tables,
            compaction,
            aborted,
            committed,
        };
        self.store.put(key(id), &txn);
        self.txns.insert(id, txn);
        Ok(Begun { txn: id, pin })
    }

    pub(crate) fn open_txn(&self, id: TxnId) -> Result<&Txn> {
        self.txns.get(&id).filter(|txn| txn.committed.is_none()).ok_or_else(|| {
            let recorded = self.aborted.get(&id).and_then(|txn| txn.aborted.as_deref());
            let mut pins = self.pins.values().filter(|pin| pin.txn == Some(id));
            match recorded.or_else(|| pins.find_map(|pin| self.lapse_of(pin.session))) {
                Some(reason) => error!(Conflict, "transaction {id} was aborted: {reason}"),
                None => error!(Conflict, "transaction {id} is no longer open"),
            }
        })
    }

    /// Saves the transaction if `change` says that it changed it.
    pub(crate) fn update_txn(
        &mut self,
        id: TxnId,
        change: impl FnOnce(&mut Txn) -> bool,
    ) -> Result<()> {
        self.open_txn(id)?;
        if let Some(txn) = self.txns.get_mut(&id)
            && change(txn)
        {
            self.store.put(key(id), txn);
        }
        Ok(())
    }

    /// Fails if the table is not as the transaction's snapshot defines it.
    pub(crate) fn check_unaltered(&self, txn: TxnId, table: TableId) -> Result<()> {
        let seq = self.live_pin(self.open_txn(txn)?.pin)?.seq;
        let record = &self.table(table)?.record;
        match (record.defs.last(), record.dropped) {
            (None, None) if record.created_by == txn => Ok(()),
            (Some((made, _)), None) if *made <= seq => Ok(()),
            (Some((_, def)), None) => {
                bail!(Conflict, "{} was altered after this transaction began", def.name)
            }
            (Some((_, def)), Some(dropped)) if dropped.seq > seq => {
                bail!(Conflict, "{} was dropped after this transaction began", def.name)
            }
            _ => Err(was_dropped()),
        }
    }

    /// Writes the end of a committed transaction. It keeps its locks until [`finish`](Self::finish).
    pub(crate) fn mark_committed(&mut self, id: TxnId, seq: Seq) {
        let Some(txn) = self.txns.get_mut(&id) else { return };
        txn.committed = Some(seq);
        self.store.remove(key(id));
        for table in &txn.tables {
            let Some(table) = self.tables.get_mut(table) else { continue };
            table
                .ids_of(id)
                .into_iter()
                .for_each(|write_id| table.forget_write(&mut self.store, write_id));
        }
    }

    /// Takes a transaction off the open list, which releases its locks and gates.
    pub(crate) fn finish(&mut self, id: TxnId) -> Option<Txn> {
        let txn = self.txns.remove(&id)?;
        self.waiting.retain(|(waiter, _)| *waiter != id);
        self.open_gates(&txn);
        self.changed.txn_ended(id);
        Some(txn)
    }

    pub(crate) fn abort(&mut self, id: TxnId, touched: Option<&Touched>, reason: &str) {
        let Ok(compaction) = self.open_txn(id).map(|txn| txn.compaction) else { return };
        if let Some(compaction) = compaction {
            self.interrupt_compaction(compaction, reason);
        }
        let Some(txn) = self.finish(id) else { return };
        let nowhere = BTreeSet::new();
        for table_id in &txn.tables {
            let Some(table) = self.tables.get_mut(table_id) else { continue };
            table.abort_writes(
                &mut self.store,
                id,
                table.ids_of(id),
                touched.map(|touched| touched.get(table_id).unwrap_or(&nowhere)),
            );
        }
        self.drop_undefined(txn.tables.clone());
        self.remember_aborted(Txn { aborted: Some(reason.into()), locks: Vec::new(), ..txn });
    }

    fn remember_aborted(&mut self, txn: Txn) {
        if txn.tables.is_empty() {
            self.store.remove(key(txn.id));
        } else {
            self.store.put(key(txn.id), &txn);
            self.aborted.insert(txn.id, txn);
        }
    }

    /// Notes which aborted transactions have nothing left in `table`, and forgets those that have
    /// nothing left anywhere.
    pub(crate) fn forget_aborted_in(&mut self, table: TableId) {
        let remaining: Option<BTreeSet<_>> = self
            .tables
            .get(&table)
            .map(|table| table.writes.values().filter_map(|write| write.txn).collect());
        let is_clear = |txn: &Txn| {
            txn.tables.contains(&table)
                && remaining.as_ref().is_none_or(|remaining| !remaining.contains(&txn.id))
        };
        for (_, mut txn) in self.aborted.extract_if(.., |_, txn| is_clear(txn)).collect::<Vec<_>>()
        {
            txn.tables.remove(&table);
            self.remember_aborted(txn);
        }
    }
}
