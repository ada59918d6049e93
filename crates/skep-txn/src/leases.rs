//! A session on another machine has no lock to show that it is alive, so it holds a *lease*.
//!
//! ```text
//! held ── silence, lost records, or given up ──► lapsed ── an hour ──► ended
//! ```
//!
//! Each call renews the lease. It is stored, so it outlives the process that owns the metastore. When
//! it lapses, the session's transactions are aborted and its pins keep no files. Its client may only
//! have been paused and may still be writing, so its files stay on record until the session ends.
//!
//! A power cut loses unsynced records, such as locks, while the client lives on. So a lease counts
//! the batches that its calls have written, and the client shows the highest count that it was told.
//! If the stored one is lower, the lease lapses.

use serde::{Deserialize, Serialize};
use skep_core::{Millis, Result, TxnId, bail};

use crate::state::State;
use crate::store::{Key, Space};
use crate::{Manager, PinId, SessionId};

const KEPT_AFTER_LAPSE: Millis = 3_600_000;

/// What a client says of its lease with each call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Renewal {
    /// For how long the client may now be silent.
    pub length: Millis,
    /// The highest [`Manager::lease_writes`] that it was told. With 0 it asks for a new lease.
    pub seen: u64,
    /// Earlier sessions of the same client, whose leases it gives up.
    pub replaces: Vec<SessionId>,
}

/// How a lease stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It has been renewed.
    Held,
    /// It is lost, but the receipts of its calls are still there.
    Lapsed,
    /// Nothing is known of it or of its calls.
    Unknown,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Lease {
    pub(crate) session: SessionId,
    length: Millis,
    /// When it was last renewed, or when it lapsed.
    since: Millis,
    writes: u64,
    has_lapsed: bool,
    is_job: bool,
}

impl Lease {
    fn why_it_lapsed(&self) -> &'static str {
        match self.is_job {
            true => "its job was idle for longer than its lease",
            false => "the client lost its lease on the server",
        }
    }
}

fn key(session: SessionId) -> Key {
    Space::Lease.key().number(session.0)
}

impl Manager {
    /// Renews a lease, or grants one.
    pub fn renew_lease(&self, session: SessionId, renewal: &Renewal) -> Result<Standing> {
        let Renewal { length, seen, ref replaces } = *renewal;
        let standing = self.run_repeatable(|state| {
            replaces.iter().for_each(|earlier| state.lapse(*earlier));
            let writes = match state.leases.get(&session) {
                Some(lease) if lease.has_lapsed || lease.writes < seen => {
                    state.lapse(session);
                    return Ok(Standing::Lapsed);
                }
                Some(lease) => lease.writes,
                None if seen == 0 && !state.sessions.contains_key(&session) => 1,
                None => return Ok(Standing::Unknown),
            };
            state.hold_lease(session, length, writes, false);
            Ok(Standing::Held)
        });
        if !replaces.is_empty() || standing == Ok(Standing::Lapsed) {
            self.released.notify_all();
        }
        standing
    }

    /// Fails if another client holds the transaction or the pin. A metastore that was put back to an
    /// earlier state gives out ids again, which the clients of the later one still have.
    pub fn check_holder(
        &self,
        session: SessionId,
        txn: Option<TxnId>,
        pin: Option<PinId>,
    ) -> Result<()> {
        let state = self.enter()?;
        let of_txn = txn.and_then(|txn| state.txns.get(&txn)).map(|txn| txn.session);
        let of_pin = pin.and_then(|pin| state.pins.get(&pin)).filter(|pin| !pin.expired);
        let mut holders = of_txn.into_iter().chain(of_pin.map(|pin| pin.session));
        if holders.any(|holder| holder != session && !state.is_job(holder)) {
            bail!(
                Conflict,
                "the client lost its lease on the server, and with it its transactions and snapshots"
            );
        }
        Ok(())
    }

    /// Lets the leases lapse that have not been renewed in time. Only a server can tell that a client
    /// could have renewed its own, so other processes allow each as long as any silent session.
    pub fn time_out_clients(&self) -> Result<()> {
        self.run_and_wake(|state| {
            state.time_out_leases(0);
            Ok(())
        })
    }

    /// How many batches the session's calls have written, counted from 1. `None` without a lease.
    pub fn lease_writes(&self, session: SessionId) -> Result<Option<u64>> {
        Ok(self.enter()?.leases.get(&session).map(|lease| lease.writes))
    }

    /// Starts every lease that is held afresh, since nobody could renew one while no server was running.
    pub fn extend_leases(&self) -> Result<()> {
        self.run(|state| {
            for lease in state.leases.values_mut().filter(|lease| !lease.has_lapsed) {
                lease.since = state.now;
                state.store.put(key(lease.session), lease);
            }
            Ok(())
        })
    }

    /// How many clients hold a lease.
    pub fn leases_held(&self) -> Result<usize> {
        self.run(|state| {
            Ok(state.leases.values().filter(|it| !it.has_lapsed && !it.is_job).count())
        })
    }
}

impl State {
    /// A renewal is stored only now and then, or with the session's next write.
    fn hold_lease(&mut self, session: SessionId, length: Millis, writes: u64, is_job: bool) {
        let lease = Lease { session, length, since: self.now, writes, has_lapsed: false, is_job };
        let period = |lease: &Lease| lease.since / (lease.length / 8).max(1);
        if self.leases.get(&lease.session).is_none_or(|old| period(old) != period(&lease)) {
            self.store.put(key(lease.session), &lease);
        }
        self.leases.insert(session, lease);
        self.sessions.insert(session, self.now);
    }

    pub(crate) fn grant_job_lease(&mut self, job: SessionId, length: Millis) {
        self.hold_lease(job, length, 1, true);
    }

    pub(crate) fn renew_job_lease(&mut self, job: SessionId) {
        if let Some(lease) = self.leases.get(&job).filter(|lease| lease.is_job) {
            self.grant_job_lease(job, lease.length);
        }
    }

    pub(crate) fn is_job(&self, session: SessionId) -> bool {
        self.leases.get(&session).is_some_and(|lease| lease.is_job)
    }

    /// Counts the batch that is about to be written.
    pub(crate) fn count_write_of(&mut self, session: SessionId) {
        if let Some(lease) = self.leases.get_mut(&session).filter(|_| self.store.has_changes()) {
            lease.writes += 1;
            self.store.put(key(session), lease);
        }
    }

    fn lapse(&mut self, session: SessionId) {
        if let Some(lease) = self.leases.get_mut(&session).filter(|lease| !lease.has_lapsed) {
            (lease.has_lapsed, lease.since) = (true, self.now);
            self.store.put(key(session), lease);
            let why = lease.why_it_lapsed();
            self.disown(session, why);
        }
    }

    pub(crate) fn time_out_leases(&mut self, least_for_clients: Millis) {
        let is_over = |lease: &&Lease| {
            let least = if lease.is_job { 0 } else { least_for_clients };
            let allowed = if lease.has_lapsed { KEPT_AFTER_LAPSE } else { lease.length.max(least) };
            self.now.saturating_sub(lease.since) > allowed
        };
        let over = self.leases.values().filter(is_over).map(|it| (it.session, it.has_lapsed));
        for (session, has_lapsed) in Vec::from_iter(over) {
            if has_lapsed { self.end_session(session) } else { self.lapse(session) }
        }
    }

    /// Why the session's lease has lapsed, if it has.
    pub(crate) fn lapse_of(&self, session: SessionId) -> Option<&'static str> {
        self.leases.get(&session).filter(|lease| lease.has_lapsed).map(Lease::why_it_lapsed)
    }

    pub(crate) fn forget_lease(&mut self, session: SessionId) {
        if self.leases.remove(&session).is_some() {
            self.store.remove(key(session));
        }
    }
}
