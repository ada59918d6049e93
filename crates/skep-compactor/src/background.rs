//! Two threads that run the roles: one for major compactions, which may take long, and one for the rest.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;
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

/// What work a round has left.
#[derive(Clone, Copy, PartialEq)]
enum More {
    None,
    Soon,
    Now,
}

/// One thread's view.
struct Lane {
    upkeep: Arc<Upkeep>,
    wake: Receiver<()>,
    stopping: Arc<AtomicBool>,
    alive: Receiver<()>,
    turn: Turn,
}

/// Held while a thread lets commits settle and then works.
type Turn = Arc<Mutex<()>>;

/// A process's connections to one warehouse share it, or their small jobs would be as many times smaller.
fn shared_turn(warehouse: &str) -> Turn {
    type ProcessAndPath = (u32, String);
    static TURNS: Mutex<BTreeMap<ProcessAndPath, Weak<Mutex<()>>>> = Mutex::new(BTreeMap::new());
    // A fork may have left it locked.
    let Some(mut turns) = TURNS.try_lock_for(SETTLE) else { return Turn::default() };
    turns.retain(|_, turn| turn.strong_count() > 0);
    let known = turns.entry((std::process::id(), warehouse.into())).or_default();
    let turn = known.upgrade().unwrap_or_default();
    *known = Arc::downgrade(&turn);
    turn
}

impl Background {
    /// Starts the threads for the warehouse at this path.
    pub fn start(upkeep: &Arc<Upkeep>, warehouse: &str) -> Result<Self> {
        let ((commits, commit_made), (majors, major_queued), (alive, is_alive)) =
            (bounded(1), bounded(1), bounded(0));
        let mut background = Self {
            commits: commits.clone(),
            stopping: Arc::default(),
            alive: Some(alive),
            threads: Vec::new(),
        };
        let lane = |wake, turn| Lane {
            turn,
            upkeep: upkeep.clone(),
            wake,
            stopping: background.stopping.clone(),
            alive: is_alive.clone(),
        };
        let (small, large) =
            (lane(commit_made, shared_turn(warehouse)), lane(major_queued, Turn::default()));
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
    /// Runs `round` when woken or idle, and again for as long as it says that there is more.
    fn repeat(&self, round: impl Fn() -> More) {
        let mut more = More::None;
        loop {
            if more == More::None {
                crossbeam_channel::select! {
                    recv(self.wake) -> _ => {}
                    recv(self.alive) -> _ => return,
                    default(IDLE_INTERVAL) => {}
                }
            }
            let turn = self.turn.try_lock();
            if self.alive.recv_timeout(SETTLE) == Err(RecvTimeoutError::Disconnected) {
                return;
            }
            more = if turn.is_some() { More::Now } else { More::Soon };
            while more == More::Now && self.is_wanted() {
                more = round();
            }
        }
    }

    fn is_wanted(&self) -> bool {
        !self.stopping.load(Ordering::Relaxed)
    }

    fn compact(&self, kind: CompactionKind) -> bool {
        self.is_wanted()
            && progressed(self.upkeep.worker.step(Claim::Kind(kind), Effort::Until(&self.stopping)))
    }

    fn small_work(&self, majors: &Sender<()>) -> More {
        progressed(self.upkeep.check_heartbeats().map(|()| false));
        // Bounded, because busy writers can mark partitions as fast as they are looked at.
        let looked_at = (0..PARTITIONS_PER_ROUND)
            .take_while(|_| progressed(self.upkeep.initiator.step()))
            .count();
        let _ = majors.try_send(());
        let jobs =
            (0..JOBS_BETWEEN_CLEANINGS).take_while(|_| self.compact(CompactionKind::Minor)).count();
        progressed(self.upkeep.cleaner.step());
        match (jobs, looked_at) {
            (JOBS_BETWEEN_CLEANINGS, _) | (_, PARTITIONS_PER_ROUND) => More::Now,
            (0, _) => More::None,
            _ => More::Soon,
        }
    }

    fn major_work(&self, others: &Sender<()>) -> More {
        // Waking the other thread only after real work keeps the two from waking each other for ever.
        if !self.compact(CompactionKind::Major) {
            return More::None;
        }
        let _ = others.try_send(());
        More::Now
    }
}
