//! Runs a plan's splits on threads of the scan's own, and returns their batches in order.
//!
//! Each split in flight has a bounded channel, and only a few more splits than threads are in
//! flight, so a slow consumer holds about one decoded row group per thread. A shared pool would let
//! one such consumer starve every other scan.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::JoinHandle;

use arrow::array::RecordBatch;
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use skep_core::{Result, error, interrupt};

use crate::{BatchIter, Opening, ScanPlan, SplitContext, open_ahead};

/// Enough for a whole row group of ours, so that a thread that is ahead need not stop.
const BATCHES_AHEAD: usize = 18;
/// Below this, starting threads costs more than it saves.
const MIN_PARALLEL_ROWS: usize = 16 * 1024;

/// The batches of a scan. It ends after its first error.
pub struct Batches(BatchIter);

impl Batches {
    /// Reads on up to `threads` threads. With one, all work happens in `next`.
    pub fn new(plan: ScanPlan, threads: usize) -> Self {
        Self(Box::new(std::iter::once_with(move || start(plan, threads)).flatten()))
    }
}

fn start(ScanPlan { splits, context, .. }: ScanPlan, threads: usize) -> BatchIter {
    let (threads, judge) = (threads.min(splits.len()), context.clone());
    let mut splits = splits.into_iter().filter(move |split| !split.is_ruled_out(&judge));
    // What other threads could take on is all but the largest split.
    let (mut first, mut rows, mut largest) = (Vec::new(), 0, 0);
    while threads > 1
        && rows - largest < MIN_PARALLEL_ROWS
        && let Some(split) = splits.next()
    {
        (rows, largest) = (rows + split.stored_rows(), largest.max(split.stored_rows()));
        first.push(split);
    }
    let splits = open_ahead(first.into_iter().chain(splits), context.clone(), 1);
    if rows - largest >= MIN_PARALLEL_ROWS
        && let Some(pool) = Pool::start(&context, threads)
    {
        return Box::new(Parallel { in_flight: VecDeque::new(), waiting: Box::new(splits), pool });
    }
    Box::new(splits.flat_map(move |split| batches_of(split, &context)))
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = interrupt::check().map_or_else(|why| Some(Err(why)), |()| self.0.next());
        if !matches!(next, Some(Ok(_))) {
            self.0 = Box::new(std::iter::empty());
        }
        next
    }
}

fn batches_of(split: Opening, context: &SplitContext) -> BatchIter {
    let batches = interrupt::check().and_then(|()| split.finish(context));
    batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
}

/// A split's batches and then `None`. A channel that closes before that has lost its thread.
type Message = Option<Result<RecordBatch>>;
type Job = (Opening, Sender<Message>);

struct Pool {
    jobs: Option<(Sender<Job>, Receiver<Job>)>,
    threads: Vec<JoinHandle<()>>,
}

impl Pool {
    fn start(context: &SplitContext, threads: usize) -> Option<Self> {
        let (sender, receiver) = unbounded::<Job>();
        let spawn = |_| {
            let (jobs, context) = (receiver.clone(), context.clone());
            let work = move || {
                for (split, results) in jobs {
                    let run = || {
                        batches_of(split, &context)
                            .map(Some)
                            .chain([None])
                            .all(|message| results.send(message).is_ok())
                    };
                    // A user's filter may panic. The consumer then sees the channel close.
                    let _ = catch_unwind(AssertUnwindSafe(run));
                }
            };
            std::thread::Builder::new().name("skep-scan".into()).spawn(work).ok()
        };
        let threads: Vec<_> = (0..threads).map_while(spawn).collect();
        (!threads.is_empty()).then_some(Self { jobs: Some((sender, receiver)), threads })
    }

    fn submit(&self, split: Opening) -> Receiver<Message> {
        let (sender, receiver) = bounded(BATCHES_AHEAD);
        if let Some((jobs, _)) = &self.jobs {
            let _ = jobs.send((split, sender));
        }
        receiver
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if let Some((_, unstarted)) = self.jobs.take() {
            unstarted.try_iter().for_each(drop);
        }
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

struct Parallel {
    // Dropped before the pool, which frees threads that are waiting to send.
    in_flight: VecDeque<Receiver<Message>>,
    waiting: Box<dyn Iterator<Item = Opening> + Send>,
    pool: Pool,
}

impl Iterator for Parallel {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let room = self.pool.threads.len() + 2 - self.in_flight.len();
            self.in_flight
                .extend(self.waiting.by_ref().take(room).map(|split| self.pool.submit(split)));
            match self.in_flight.front()?.recv() {
                Ok(None) => match interrupt::check() {
                    Ok(()) => drop(self.in_flight.pop_front()),
                    Err(why) => return Some(Err(why)),
                },
                Ok(batch) => return batch,
                Err(_) => return Some(Err(error!(Invalid, "a scan's thread panicked"))),
            }
        }
    }
}
