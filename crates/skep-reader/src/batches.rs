//! Runs a plan's splits on several threads, and returns their batches in order.
//!
//! Each split in flight has a bounded channel, and only a few more splits than threads are in
//! flight, so a slow consumer holds about one decoded row group per thread. A shared pool would let
//! one such consumer starve every other scan, so each scan starts its own helpers.
//!
//! The consumer is one of the threads: while its next batch is not ready, it decodes one itself. If
//! it only waited, it would be a thread more than there are cores. It would then wake late, the others
//! would fill every channel, and the page faults for that memory would cost a tenth of the scan.
//! It does only wait if a split is long or in S3, as such a job would keep it from batches that are ready.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::JoinHandle;

use arrow::array::RecordBatch;
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use skep_core::{Result, error, interrupt};

use crate::decoder::BATCH_ROWS;
use crate::{BatchIter, Opening, ScanPlan, Split, SplitContext, open_ahead};

/// Enough for a whole row group of ours, so that a thread that is ahead need not stop.
const BATCHES_AHEAD: usize = 18;
/// In flight beyond one for each thread, so that one that ends a split finds another.
const SPARE_SPLITS: usize = 2;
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
    let consumer = if splits.iter().all(is_brief) { Consumer::Helps } else { Consumer::Waits };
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
    let splits = splits.map(move |split| batches_of(split, context.clone()));
    if rows - largest < MIN_PARALLEL_ROWS {
        return Box::new(splits.flatten());
    }
    Box::new(Parallel::new(splits, threads, consumer))
}

fn is_brief(split: &Split) -> bool {
    split.stored_rows() <= BATCHES_AHEAD * BATCH_ROWS && !split.is_in_s3()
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

/// The split is opened by the thread that asks for its first batch.
fn batches_of(split: Opening, context: SplitContext) -> BatchIter {
    let open = move || {
        let batches = interrupt::check().and_then(|()| split.finish(&context));
        batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
    };
    Box::new(std::iter::once_with(open).flatten())
}

/// A split's batches and then `None`. A channel that closes before that has met a panic.
type Message = Option<Result<RecordBatch>>;

struct Job {
    batches: BatchIter,
    results: Sender<Message>,
}

impl Job {
    /// Sends one message, and says whether there are more.
    fn step(&mut self) -> bool {
        // A user's filter may panic.
        catch_unwind(AssertUnwindSafe(|| self.batches.next())).is_ok_and(|message| {
            let has_more = message.is_some();
            self.results.send(message).is_ok() && has_more
        })
    }
}

/// The threads beside the consumer's, and the jobs that no thread has begun.
struct Helpers {
    queue: Option<Sender<Job>>,
    unstarted: Receiver<Job>,
    threads: Vec<JoinHandle<()>>,
}

impl Helpers {
    /// Makes do with fewer if the system refuses a thread.
    fn start(threads: usize) -> Self {
        let (queue, unstarted) = unbounded::<Job>();
        let spawn = |_| {
            let jobs = unstarted.clone();
            let work = move || jobs.iter().for_each(|mut job| while job.step() {});
            std::thread::Builder::new().name("skep-scan".into()).spawn(work).ok()
        };
        Self { threads: (0..threads).map_while(spawn).collect(), queue: Some(queue), unstarted }
    }

    fn submit(&self, batches: BatchIter) -> Receiver<Message> {
        let (results, receiver) = bounded(BATCHES_AHEAD);
        if let Some(queue) = &self.queue {
            let _ = queue.send(Job { batches, results });
        }
        receiver
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.queue = None;
        self.unstarted.try_iter().for_each(drop);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

/// What it does while its next batch is not ready.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Consumer {
    Helps,
    Waits,
}

struct Parallel {
    // Dropped before the helpers, which frees those that are waiting to send.
    in_flight: VecDeque<Receiver<Message>>,
    waiting: Box<dyn Iterator<Item = BatchIter> + Send>,
    most_in_flight: usize,
    consumer: Consumer,
    /// The job that the consumer has begun.
    own: Option<Job>,
    helpers: Helpers,
}

impl Parallel {
    fn new(
        splits: impl Iterator<Item = BatchIter> + Send + 'static,
        threads: usize,
        consumer: Consumer,
    ) -> Self {
        let helpers = Helpers::start(threads - usize::from(consumer == Consumer::Helps));
        Self {
            in_flight: VecDeque::new(),
            waiting: Box::new(splits),
            most_in_flight: threads + SPARE_SPLITS,
            consumer: if helpers.threads.is_empty() { Consumer::Helps } else { consumer },
            own: None,
            helpers,
        }
    }

    /// Decodes a batch on this thread, unless there is none to decode or no room for it. Jobs are begun in
    /// order, so in either case the first in flight is a helper's, and waiting for it is safe.
    fn help(&mut self) -> bool {
        self.own = self.own.take().or_else(|| self.helpers.unstarted.try_recv().ok());
        let Some(job) = self.own.as_mut().filter(|job| !job.results.is_full()) else {
            return false;
        };
        if !job.step() {
            self.own = None;
        }
        true
    }
}

impl Iterator for Parallel {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let room = self.most_in_flight - self.in_flight.len();
            self.in_flight
                .extend(self.waiting.by_ref().take(room).map(|split| self.helpers.submit(split)));
            let may_help = self.in_flight.front()?.is_empty() && self.consumer == Consumer::Helps;
            if !(may_help && self.help()) {
                match self.in_flight.front()?.recv() {
                    Ok(None) => drop(self.in_flight.pop_front()),
                    Ok(batch) => return batch,
                    Err(_) => return Some(Err(error!(Invalid, "a scan's thread panicked"))),
                }
            }
            if let Err(why) = interrupt::check() {
                return Some(Err(why));
            }
        }
    }
}
