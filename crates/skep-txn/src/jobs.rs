//! A *job* is work that no one process sees through, such as Spark's: one plans it, many run its tasks,
//! and yet another ends it.
//!
//! Its pin, with any transaction, is detached to a session of its own, under a lease that whoever works
//! on it renews. Each attempt at a write task takes a write id, and a pin that keeps the cleaner from
//! its files while it runs. The commit names the attempts that count, and the ids of all others are
//! aborted by it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skep_core::{Millis, Result, TableId, TxnId};

use crate::state::State;
use crate::{Manager, PinId, Scope, SessionId, TableChange};

impl Manager {
    /// Makes a pin a job's, which lasts until it is released or is not kept for `length`.
    pub fn detach(&self, pin: PinId, length: Millis) -> Result<()> {
        self.run_synced(|state| {
            let txn = state.live_pin(pin)?.txn;
            txn.map(|txn| state.open_txn(txn)).transpose()?;
            let job = state.new_session();
            state.grant_job_lease(job, length);
            if let Some(pin) = state.pins.get_mut(&pin) {
                pin.session = job;
                pin.save(&mut state.store);
            }
            if let Some(txn) = txn {
                state.update_txn(txn, |txn| std::mem::replace(&mut txn.session, job) != job)?;
            }
            Ok(((), state.next_seq()))
        })
    }

    /// Renews the lease of a job's pin.
    pub fn keep(&self, pin: PinId) -> Result<()> {
        self.run(|state| {
            let job = state.live_pin(pin)?.session;
            state.renew_job_lease(job);
            Ok(())
        })
    }

    /// A pin that says that this session may be writing files for a job's transaction.
    pub fn enlist(&self, session: SessionId, txn: TxnId) -> Result<PinId> {
        self.run(|state| {
            state.open_txn(txn)?;
            state.add_pin(session, Scope::Tables(BTreeSet::new()), Some(txn))
        })
    }
}

impl State {
    /// If the transaction is a job's, aborts the write ids that its commit does not name.
    pub(crate) fn abort_unnamed(
        &mut self,
        txn: TxnId,
        named: &BTreeMap<TableId, Arc<TableChange>>,
    ) {
        let Some(job) = self.txns.get(&txn).filter(|txn| self.is_job(txn.session)) else { return };
        for id in &job.tables {
            let Some(table) = self.tables.get_mut(id) else { continue };
            let mut ids = table.ids_of(txn);
            ids.retain(|write| named.get(id).is_none_or(|it| !it.writes.contains_key(write)));
            table.abort_writes(&mut self.store, txn, ids, None);
        }
    }
}
