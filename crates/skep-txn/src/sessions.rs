//! A session is one client process. Its transactions, locks and pins end with it, or when it falls silent.

use serde::{Deserialize, Serialize};
use skep_core::{Millis, Result, TxnId, bail};
use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use crate::Manager;
use crate::state::State;

/// Hive's `hive.txn.timeout`.
const TIMEOUT: Millis = 300_000;

/// Identifies a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SessionId(pub(crate) u64);

impl SessionId {
    /// An id that a process gives itself. None is like one from [`Manager::open_session`].
    pub fn chosen(random: u64) -> Self {
        Self(random | 1 << 63)
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for SessionId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

impl Manager {
    /// Starts a session.
    pub fn open_session(&self) -> Result<SessionId> {
        self.run(|state| Ok(state.new_session()))
    }

    /// Starts a session under an id of the caller's choice, or counts as its heartbeat.
    pub fn join(&self, session: SessionId) -> Result<()> {
        self.run(|state| {
            state.sessions.insert(session, state.now);
            Ok(())
        })
    }

    /// The sessions on this machine that have not ended.
    pub fn sessions(&self) -> Result<Vec<SessionId>> {
        self.run(|state| Ok(state.local_sessions().map(|(session, _)| session).collect()))
    }

    /// Says that the session's process is alive.
    pub fn heartbeat(&self, session: SessionId) -> Result<()> {
        self.run(|state| state.touch(session))
    }

    /// Aborts the transactions of every session that has been silent for five minutes, and for as long as
    /// any lease of its own, and stops honouring its pins. Its files stay on record until it ends, since it may
    /// still be writing.
    pub fn time_out_sessions(&self) -> Result<()> {
        self.run_and_wake(|state| {
            let silent = state
                .local_sessions()
                .filter(|(_, heard)| state.now.saturating_sub(*heard) > TIMEOUT);
            for (session, _) in Vec::from_iter(silent) {
                state.disown(session, "its process sent no heartbeat for five minutes");
            }
            state.time_out_leases(TIMEOUT);
            Ok(())
        })
    }

    /// Ends a session whose process will touch no more files.
    pub fn close_session(&self, session: SessionId) -> Result<()> {
        // With no receipt, which would outlive the session.
        let outcome = self.run_repeatable(|state| {
            state.end_session(session);
            Ok(())
        });
        self.released.notify_all();
        outcome
    }
}

impl State {
    pub(crate) fn new_session(&mut self) -> SessionId {
        self.counters.session += 1;
        self.save_counters();
        let session = SessionId(self.counters.session);
        self.sessions.insert(session, self.now);
        session
    }

    pub(crate) fn touch(&mut self, session: SessionId) -> Result<()> {
        if let Some(why) = self.lapse_of(session) {
            bail!(Conflict, "nothing was begun: {why}");
        }
        let Some(heard) = self.sessions.get_mut(&session) else {
            bail!(Invalid, "the session has ended")
        };
        *heard = self.now;
        Ok(())
    }

    /// The sessions that hold no lease, each with its last heartbeat.
    pub(crate) fn local_sessions(&self) -> impl Iterator<Item = (SessionId, Millis)> {
        let all = self.sessions.iter().map(|(session, heard)| (*session, *heard));
        all.filter(|(session, _)| !self.leases.contains_key(session))
    }

    /// Takes away all that a session holds, though its process may be alive.
    pub(crate) fn disown(&mut self, session: SessionId, reason: &str) {
        self.abort_txns_of(session, reason);
        for pin in self.pins.values_mut().filter(|pin| pin.session == session && !pin.expired) {
            pin.expired = true;
            pin.save(&mut self.store);
        }
    }

    fn abort_txns_of(&mut self, session: SessionId, reason: &str) {
        let open: Vec<TxnId> =
            self.txns.values().filter(|txn| txn.session == session).map(|txn| txn.id).collect();
        open.into_iter().for_each(|txn| self.abort(txn, None, reason));
    }

    pub(crate) fn end_session(&mut self, session: SessionId) {
        self.abort_txns_of(session, "its process ended");
        let pins: Vec<_> =
            self.pins.values().filter(|pin| pin.session == session).map(|pin| pin.id).collect();
        pins.into_iter().for_each(|pin| self.unpin(pin));
        for table in
            self.tables.values_mut().filter(|table| table.counters.cleaner == Some(session))
        {
            table.counters.cleaner = None;
            table.save_counters(&mut self.store);
        }
        self.forget_receipts(session);
        self.forget_lease(session);
        self.sessions.remove(&session);
    }
}
