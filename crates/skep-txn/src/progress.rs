//! Telling a Worker that is slow from one that is stopped, for those who wait for it.
//!
//! A Worker reports each batch. A waiter notes when it first saw a Worker without a new report, and
//! that time counts for all waiters, so only the first one waits out its patience.

use std::time::Duration;

use skep_core::{Result, TxnId, bail};

use crate::state::State;
use crate::{Compaction, CompactionId, CompactionState, Manager};

impl Manager {
    /// Says that a job is getting on. A `Conflict` if it has been aborted.
    pub fn note_progress(&self, txn: TxnId) -> Result<()> {
        self.run(|state| {
            state.idle_since.remove(&txn);
            state.open_txn(txn).map(drop)
        })
    }

    /// A `Conflict` if the request depends on a Worker that has made no progress for `patience`.
    pub fn check_progress(&self, id: CompactionId, patience: Duration) -> Result<()> {
        let (mut state, now) = (self.enter()?, self.instant());
        let Some(request) = state.queue.get(id).cloned() else { return Ok(()) };
        let Ok(name) = state.table(request.table).and_then(|it| Ok(it.def()?.name.clone())) else {
            return Ok(());
        };
        for txn in state.workers_awaited(&request) {
            if !state.idle_since.contains_key(&txn) {
                state.forget_ended_workers();
            }
            if now.duration_since(*state.idle_since.entry(txn).or_insert(now)) >= patience {
                bail!(
                    Conflict,
                    "a compaction of {name} waits for transaction {txn}, which has made no progress for {patience:?}; its process may be stopped"
                );
            }
        }
        Ok(())
    }
}

impl State {
    /// Its own Worker. Before it has one, those at work in its partition or with files left there.
    fn workers_awaited(&self, request: &Compaction) -> Vec<TxnId> {
        let is_working = |request: &&Compaction| request.state == CompactionState::Working;
        if request.state != CompactionState::Initiated {
            return Vec::from_iter(request.txn.filter(|_| is_working(&request)));
        }
        let others = self.queue.of_partition(request.table, &request.partition).filter(is_working);
        let leftovers = self.table(request.table).into_iter().flat_map(|it| &it.record.leftovers);
        let leftovers = leftovers.filter(|it| it.partition == request.partition);
        others.filter_map(|other| other.txn).chain(leftovers.map(|it| it.txn)).collect()
    }

    fn forget_ended_workers(&mut self) {
        let leftovers = self.tables.values().flat_map(|table| &table.record.leftovers);
        self.idle_since.retain(|txn, _| {
            self.txns.contains_key(txn) || leftovers.clone().any(|it| it.txn == *txn)
        });
    }
}
