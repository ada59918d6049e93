//! The thread that publishes beside commits.
//!
//! A commit after a quiet spell is published at once. Then the thread rests, so that a stream of commits
//! is folded into few versions and keeps most of the disk and the processor for itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use skep_core::{Result, TableId, error};

use crate::{Chore, Outcome, Publisher};

/// Compactions, and processes that were killed, put logs behind without waking it.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);
/// It rests this many times as long as it worked, within the bounds below.
const REST_FACTOR: u32 = 10;
const LEAST_REST: Duration = Duration::from_millis(100);
const MOST_REST: Duration = Duration::from_secs(10);

/// The running thread. Dropping it stops it after the version that it is writing.
pub struct Background {
    commits: Sender<()>,
    /// Closed to end the thread's waits.
    alive: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    /// Starts the thread, which calls `wake_compactor` when it has queued a compaction.
    pub fn start(
        publisher: Arc<Publisher>,
        wake_compactor: impl Fn() + Send + 'static,
    ) -> Result<Self> {
        let ((commits, commit_made), (alive, is_alive)) = (bounded(1), bounded(0));
        let work = move || repeat(&publisher, &commit_made, &is_alive, &wake_compactor);
        let thread = std::thread::Builder::new().name("skep-delta".into()).spawn(work);
        let thread =
            thread.map_err(|cause| error!(Io, "cannot start a thread for Delta logs: {cause}"))?;
        Ok(Self { commits, alive: Some(alive), thread: Some(thread) })
    }

    /// Says that a log is behind. Never blocks.
    pub fn wake(&self) {
        let _ = self.commits.try_send(());
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.alive = None;
        drop(self.thread.take().map(JoinHandle::join));
    }
}

fn repeat(
    publisher: &Publisher,
    commit_made: &Receiver<()>,
    alive: &Receiver<()>,
    wake_compactor: &dyn Fn(),
) {
    // Each table's last error, so that one that lasts is logged once.
    let mut reported: BTreeMap<TableId, String> = BTreeMap::new();
    let mut wait = IDLE_INTERVAL;
    loop {
        crossbeam_channel::select! {
            recv(commit_made) -> _ => {}
            recv(alive) -> _ => return,
            default(wait) => {}
        }
        let started = Instant::now();
        wait = IDLE_INTERVAL;
        // A metastore that fails is reported to those who use it.
        let tables = publisher.metastore.logged_tables().unwrap_or_default();
        for table in tables.iter().filter(|it| it.is_behind).map(|it| it.table) {
            match publisher.publish(table, Chore::Follow, Duration::ZERO) {
                // Looking again gives a compaction that the commit set off a version of its own.
                Ok(Outcome::Published) => {
                    wait = Duration::ZERO;
                    reported.remove(&table);
                }
                Ok(Outcome::Barred(_)) => {}
                Ok(Outcome::Busy(_)) => wait = Duration::ZERO,
                Ok(Outcome::Waiting(waiting)) if waiting.requests.is_empty() => {}
                Ok(Outcome::Waiting(_)) => {
                    wait = Duration::ZERO;
                    wake_compactor();
                }
                Err(error) => {
                    if reported.insert(table, error.to_string()) != Some(error.to_string()) {
                        log::warn!("{error}");
                    }
                }
            }
        }
        let rest = (started.elapsed() * REST_FACTOR).clamp(LEAST_REST, MOST_REST);
        if alive.recv_timeout(rest) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
    }
}
