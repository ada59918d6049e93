use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::Waker;

use futures::task::AtomicWaker;
use parking_lot::Mutex;
use skep_core::{Result, bail, interrupt};

/// Watches and cancels a session's latest statement, from any thread.
#[derive(Clone, Debug, Default)]
pub struct Control(Arc<Mutex<Arc<Progress>>>);

impl Control {
    /// Makes the statement fail with `Interrupted` and leave nothing behind, unless it has begun to commit.
    pub fn cancel(&self) {
        let progress = self.0.lock().clone();
        progress.is_cancelled.store(true, Relaxed);
        progress.waiter.wake();
    }

    /// How many rows it has read from tables. Some of those that a filter rejects are never read whole, or counted.
    pub fn rows_read(&self) -> u64 {
        self.0.lock().rows_read.load(Relaxed)
    }

    /// How many rows it has inserted, updated or deleted.
    pub fn rows_written(&self) -> u64 {
        self.0.lock().rows_written.load(Relaxed)
    }

    pub(crate) fn start_statement(&self) -> Arc<Progress> {
        let progress = Arc::<Progress>::default();
        *self.0.lock() = progress.clone();
        progress
    }
}

/// The state of one statement.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    is_cancelled: AtomicBool,
    waiter: AtomicWaker,
    rows_read: AtomicU64,
    rows_written: AtomicU64,
}

impl Progress {
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled.load(Relaxed) {
            bail!(Interrupted, "the statement was cancelled");
        }
        interrupt::check()
    }

    pub(crate) fn wake_on_cancel(&self, waker: &Waker) {
        self.waiter.register(waker);
    }

    pub(crate) fn count_read(&self, rows: usize) -> Result<()> {
        self.rows_read.fetch_add(rows as u64, Relaxed);
        self.check()
    }

    pub(crate) fn count_written(&self, rows: usize) -> Result<()> {
        self.rows_written.fetch_add(rows as u64, Relaxed);
        self.check()
    }
}
