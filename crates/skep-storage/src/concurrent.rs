//! Overlapping the round trips to an object store.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use skep_core::{Result, error, is_s3};

const THREADS: usize = 16;

thread_local! {
    /// How many threads the work of this one may take, so that nested calls do not multiply.
    static ALLOWANCE: Cell<usize> = const { Cell::new(THREADS) };
}

/// Does `work`, which mostly waits for the storage at `path`, on each item: in turn on a local disk, and
/// many at once in S3. After an error no more items are started.
pub fn map_requests<T: Sync, U: Send>(
    path: &str,
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let allowance = ALLOWANCE.get();
    let threads = allowance.min(items.len());
    if threads < 2 || !is_s3(path) {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let share = || {
        let take = || {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let outcome = work(items.get(index)?);
            Some((index, outcome.inspect_err(|_| next.store(items.len(), Ordering::Relaxed))))
        };
        ALLOWANCE.set(allowance / threads);
        let outcomes = Vec::from_iter(std::iter::from_fn(take));
        ALLOWANCE.set(allowance);
        outcomes
    };
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, share).ok();
        let helpers = Vec::from_iter((1..threads).map_while(spawn));
        let mut outcomes = share();
        for joined in Vec::from_iter(helpers.into_iter().map(|helper| helper.join())) {
            outcomes.extend(joined.map_err(|_| error!(Io, "a thread working on {path} panicked"))?);
        }
        outcomes.sort_by_key(|(index, _)| *index);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    })
}
