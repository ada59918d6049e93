//! Two threads that run the roles: one for major compactions, which may take long, and one for the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use skep_core::{Result, error};
use skep_txn::{Claim, CompactionKind};

use crate::{Effort, Upkeep};

/// Hive's cleaner interval. Files also become garbage when a reader ends or history expires.
const IDLE_INTERVAL: Duration = Duration::from_secs(5);
/// Lets a burst of commits be looked at once.
const SETTLE: Duration = Duration::from_millis(20);
const JOBS_BETWEEN_CLEANINGS: usize = 16;
const PARTITIONS_PER_ROUND: usize = 1000;

/// The running threads. Dropping it stops them, leaving a large job for later.
pub struct Background {
    commits: Sender<()>,
    stopping: Arc<AtomicBool>,
    /// Closed to end the threads' waits.
    alive: Option<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

/// One thread's view.
struct Lane {
    upkeep: Arc<Upkeep>,
    wake: Receiver<()>,
    stopping: Arc<AtomicBool>,
    alive: Receiver<()>,
}

impl Background {
    /// Starts the threads.
    pub fn start(upkeep: &Arc<Upkeep>) -> Result<Self> {
        let ((commits, commit_made), (majors, major_queued), (alive, is_alive)) =
            (bounded(1), bounded(1), bounded(0));
        let mut background = Self {
            commits: commits.clone(),
            stopping: Arc::default(),
            alive: Some(alive),
            threads: Vec::new(),
        };
        let lane = |wake| Lane {
            upkeep: upkeep.clone(),
            wake,
            stopping: background.stopping.clone(),
            alive: is_alive.clone(),
        };
        let (small, large) = (lane(commit_made), lane(major_queued));
        background.spawn("skep-upkeep", move || small.repeat(|| small.small_work(&majors)))?;
        background.spawn("skep-major", move || large.repeat(|| large.major_work(&commits)))?;
        Ok(background)
    }

    fn spawn(&mut self, name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
        let thread = std::thread::Builder::new().name(name.into()).spawn(work);
        self.threads.push(
            thread.map_err(|cause| error!(Io, "cannot start a thread for compaction: {cause}"))?,
        );
        Ok(())
    }

    /// Says that a transaction has ended. Never blocks.
    pub fn wake(&self) {
        let _ = self.commits.try_send(());
    }

    /// [`wake`](Self::wake), for a thread that queues compactions.
    pub fn waker(&self) -> impl Fn() + Send + 'static + use<> {
        let commits = self.commits.clone();
        move || commits.try_send(()).unwrap_or(())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::Relaxed);
        self.alive = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

/// Nobody waits for this work, so an error is logged, and it counts as no progress.
fn progressed(step: Result<bool>) -> bool {
    step.unwrap_or_else(|error| {
        log::warn!("{error}");
        false
    })
}

impl Lane {
    /// Runs `round` when woken or idle, and again at once while it says that there is more.
    fn repeat(&self, round: impl Fn() -> bool) {
        loop {
            crossbeam_channel::select! {
                recv(self.wake) -> _ => {}
                recv(self.alive) -> _ => return,
                default(IDLE_INTERVAL) => {}
            }
            if self.alive.recv_timeout(SETTLE) == Err(RecvTimeoutError::Disconnected) {
                return;
            }
            while self.is_wanted() && round() {}
        }
    }

    fn is_wanted(&self) -> bool {
        !self.stopping.load(Ordering::Relaxed)
    }

    fn compact(&self, kind: CompactionKind) -> bool {
        self.is_wanted()
            && progressed(self.upkeep.worker.step(Claim::Kind(kind), Effort::Until(&self.stopping)))
    }

    fn small_work(&self, majors: &Sender<()>) -> bool {
        progressed(self.upkeep.check_heartbeats().map(|()| false));
        // Bounded, because busy writers can mark partitions as fast as they are looked at.
        let looked_at = (0..PARTITIONS_PER_ROUND)
            .take_while(|_| progressed(self.upkeep.initiator.step()))
            .count();
        let _ = majors.try_send(());
        let jobs =
            (0..JOBS_BETWEEN_CLEANINGS).take_while(|_| self.compact(CompactionKind::Minor)).count();
        progressed(self.upkeep.cleaner.step());
        jobs > 0 || looked_at == PARTITIONS_PER_ROUND
    }

    fn major_work(&self, others: &Sender<()>) -> bool {
        // Waking the other thread only after real work keeps the two from waking each other for ever.
        let worked = self.compact(CompactionKind::Major);
        if worked {
            let _ = others.try_send(());
        }
        worked
    }
}
