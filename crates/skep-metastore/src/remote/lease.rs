//! A client's record of its lease.

use skep_core::Millis;
use skep_txn::{Call, Renewal, SessionId};

use crate::home::choose_session;

pub(super) struct Lease {
    session: SessionId,
    seen: u64,
    /// The sessions that the server has yet to hear were given up.
    replaces: Vec<SessionId>,
    channels: u64,
}

impl Lease {
    pub(super) fn new() -> Self {
        Self { session: choose_session(), seen: 0, replaces: Vec::new(), channels: 0 }
    }

    /// The next call on the channel of `last`, or else the first on a new one.
    pub(super) fn next_call(&mut self, last: Option<Call>) -> Call {
        let last = last.filter(|last| last.session == self.session).unwrap_or_else(|| {
            self.channels += 1;
            Call { session: self.session, channel: self.channels, number: 0 }
        });
        Call { number: last.number + 1, ..last }
    }

    pub(super) fn renewal(&self, call: Call, length: Millis) -> Renewal {
        match call.session == self.session {
            true => Renewal { length, seen: self.seen, replaces: self.replaces.clone() },
            // More than any lease has written, so the call is answered from its receipt or not at all.
            false => Renewal { length, seen: u64::MAX, replaces: Vec::new() },
        }
    }

    /// Notes the count in an answer. Any but 0 shows that the renewal was heard.
    pub(super) fn note(&mut self, call: Call, writes: u64) {
        if call.session == self.session && writes > 0 {
            self.seen = self.seen.max(writes);
            self.replaces.clear();
        }
    }

    /// Gives up the lease under which the call was made, unless that has been done.
    pub(super) fn give_up(&mut self, call: Call) {
        if call.session == self.session {
            self.replaces.push(std::mem::replace(&mut self.session, choose_session()));
            self.seen = 0;
        }
    }
}
