//! When a connection lets small files ride in their commit records. `skep-txn/src/redo.rs` has the protocol.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skep_txn::{Committed, STREAM_GAP};

/// For one transaction. Beyond this, writing files is a small part of its cost.
const MOST_BYTES: u64 = 32 * 1024;

pub(crate) struct Redo {
    usage: Mutex<Use>,
    is_owed: AtomicBool,
}

enum Use {
    Never,
    /// With when the last commit ended, if it was part of a stream.
    InStreams(Option<Instant>),
    Always,
}

impl Redo {
    /// Redo needs a cleaner to write it.
    pub(crate) fn new(has_cleaner: bool) -> Self {
        let usage = if has_cleaner { Use::InStreams(None) } else { Use::Never };
        Self { usage: usage.into(), is_owed: false.into() }
    }

    pub(crate) fn stop(&self) {
        *self.usage.lock() = Use::Never;
    }

    pub(crate) fn force(&self) {
        *self.usage.lock() = Use::Always;
    }

    /// The bytes left to a transaction that has `used` so many.
    pub(crate) fn room(&self, used: u64) -> u64 {
        match *self.usage.lock() {
            Use::InStreams(Some(last)) if last.elapsed() <= Duration::from_millis(STREAM_GAP) => {}
            Use::Always => {}
            _ => return 0,
        }
        MOST_BYTES.saturating_sub(used)
    }

    pub(crate) fn owe(&self, bytes: u64) {
        self.is_owed.fetch_or(bytes > 0, Relaxed);
    }

    pub(crate) fn heed(&self, commit: &Committed) {
        if let Use::InStreams(last) = &mut *self.usage.lock()
            && !commit.versions.is_empty()
        {
            *last = commit.takes_redo.then(Instant::now);
        }
    }

    /// Whether it has committed any since it was last asked.
    pub(crate) fn take_debt(&self) -> bool {
        self.is_owed.swap(false, Relaxed)
    }
}
