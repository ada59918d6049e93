//! The threads on which the files of one statement or compaction are encoded.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// How many more may be started. Clones share the count. The default allows none.
#[derive(Clone, Default)]
pub(crate) struct Crew(Arc<AtomicUsize>);

/// The right to run one thread.
pub(crate) struct Shift(Crew);

impl Crew {
    /// With one thread, all work stays on the caller's.
    pub(crate) fn of(threads: usize) -> Self {
        Self(Arc::new(if threads > 1 { threads } else { 0 }.into()))
    }

    pub(crate) fn take_shift(&self) -> Option<Shift> {
        let taken = self.0.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(1));
        taken.ok().map(|_| Shift(self.clone()))
    }
}

impl Drop for Shift {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Relaxed);
    }
}
