//! Lets a member call an owner in its own process with no socket, as when each thread has a connection.
//!
//! The member still connects first, which is how it is admitted, and its calls still leave receipts.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use crate::Request;
use crate::home::Card;
use crate::host::Host;
use crate::wire::{Answer, Letter};

/// A fork may leave it locked for good, so nobody waits for long. The socket serves as well.
static OWNERS: Mutex<Vec<Near>> = Mutex::new(Vec::new());
const WAIT: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub(crate) struct Near {
    card: Card,
    host: Weak<Host>,
    is_closing: Arc<AtomicBool>,
}

impl Near {
    pub(crate) fn announce(card: Card, host: &Arc<Host>, is_closing: &Arc<AtomicBool>) {
        if let Some(mut owners) = OWNERS.try_lock_for(WAIT) {
            owners.retain(|owner| owner.host.strong_count() > 0);
            owners.push(Self { card, host: Arc::downgrade(host), is_closing: is_closing.clone() });
        }
    }

    pub(crate) fn find(card: Card) -> Option<Self> {
        let owners = (card.process == std::process::id()).then(|| OWNERS.try_lock_for(WAIT))??;
        owners.iter().find(|owner| owner.card == card).cloned()
    }

    /// `None` if the owner has gone or is going. The next one then has the true answer.
    pub(crate) fn answer(&self, letter: Letter<Request>) -> Option<Answer> {
        Some(self.host.upgrade()?.answer(letter)).filter(|_| !self.is_closing.load(SeqCst))
    }
}
