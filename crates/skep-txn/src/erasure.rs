//! The manager's part in getting deleted values off the disk: saying what still keeps files that hold
//! them, and rewriting its own store, whose old records have their bounds.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use skep_core::{DirKind, Result, TableId, TxnId};

use crate::pins::Pin;
use crate::state::State;
use crate::{CompactionState, Manager};

/// What keeps files that neither the table nor its history needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Holder {
    /// An open transaction's snapshot.
    Transaction(TxnId),
    /// An open write id, at which major compactions stop.
    Writer(TxnId),
    /// A compaction's snapshot.
    Compaction(TxnId),
    /// A scan outside any open transaction.
    Scan,
    /// A backup, a verification or a repair.
    WholeCopy,
    /// The table's Delta log, or its publisher.
    DeltaLog,
    /// The table's properties, which do not allow adopted files to be removed.
    Adoption,
    /// Another session's cleaner, which has the table.
    Cleaner,
    /// Nothing: the next cleaning removes them.
    Nobody,
}

impl Manager {
    /// What keeps directories of a table from being removed, and how many each keeps.
    pub fn holders(&self, id: TableId) -> Result<BTreeMap<Holder, usize>> {
        self.run(|state| {
            state.loaded_table(id)?;
            let (table, mut holders) = (state.table(id)?, BTreeMap::new());
            let mut hold = |holder| *holders.entry(holder).or_default() += 1;
            let pins = Vec::from_iter(state.pins_on(id).map(|pin| (state.holder(pin), pin)));
            for dir in table.manifest.transient() {
                let reaching = pins.iter().filter(|(_, pin)| pin.reaches(id, dir));
                let reaching = BTreeSet::from_iter(reaching.map(|(holder, _)| *holder));
                let nobody = reaching.is_empty().then_some(Holder::Nobody);
                reaching.into_iter().chain(nobody).for_each(&mut hold);
            }
            table.manifest.logged().for_each(|_| hold(Holder::DeltaLog));
            for adopted in table.manifest.spared().filter_map(|dir| dir.entry.adopted.as_ref()) {
                (0..adopted.dirs.len().max(1)).for_each(|_| hold(Holder::Adoption));
            }
            for write in table.writes.values().filter(|write| write.aborted.is_some()) {
                let own = pins.iter().find(|(_, pin)| pin.txn.is_some() && pin.txn == write.txn);
                own.into_iter().for_each(|(holder, _)| hold(*holder));
            }
            if let Some((lowest, txn)) = table.open_writes().next() {
                let live = table.manifest.all().filter(|dir| dir.replaced.is_none());
                live.map(|dir| dir.entry.name)
                    .filter(|name| name.kind == DirKind::DeleteDelta && name.last > lowest)
                    .for_each(|_| hold(Holder::Writer(txn)));
            }
            holders.extend(table.counters.cleaner.map(|_| (Holder::Cleaner, 0)));
            Ok(holders)
        })
    }

    /// Forgets the names of the table's partitions that are gone, and rewrites the store's files
    /// without any record that has been replaced or removed. `false` if this process cannot.
    pub fn purge(&self, id: TableId) -> Result<bool> {
        self.run_repeatable(|state| state.forget_ended_partitions(id))?;
        self.kv.purge()
    }
}

impl State {
    fn holder(&self, pin: &Pin) -> Holder {
        match pin.txn {
            _ if pin.scope.keeps_all_files() => Holder::WholeCopy,
            _ if self.is_log_claim(pin.id) => Holder::DeltaLog,
            Some(txn) if self.queue.all().any(|it| it.txn == Some(txn)) => Holder::Compaction(txn),
            Some(txn) if self.txns.contains_key(&txn) => Holder::Transaction(txn),
            _ => Holder::Scan,
        }
    }

    fn forget_ended_partitions(&mut self, id: TableId) -> Result<()> {
        self.loaded_table(id)?;
        let table = self.table(id)?;
        let stale = self.queue.all().filter(|request| {
            request.table == id
                && !request.is_active()
                && request.state != CompactionState::ReadyForCleaning
                && table.manifest.live(&request.partition).next().is_none()
        });
        for request in Vec::from_iter(stale.map(|request| request.id)) {
            self.queue.remove(&mut self.store, request);
        }
        let State { tables, changed, store, .. } = self;
        let Some(table) = tables.get(&id) else { return Ok(()) };
        changed.unmark(store, id, |partition| table.manifest.live(partition).next().is_none());
        table.forget_first_partitions(store)
    }
}
