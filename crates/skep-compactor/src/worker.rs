use std::sync::atomic::{AtomicBool, Ordering};

use skep_core::{ErrorKind, Result, TableSnapshot, bail};
use skep_layout::{OutputDirs, WarehouseDir};
use skep_metastore::Metastore;
use skep_txn::{Claim, Job, Setback};

use crate::merge::{Merger, inputs};
use crate::policy;

/// A job this small takes about as long as a few commits.
const SMALL_JOB_BYTES: u64 = 4 << 20;

/// How much a Worker may take on. Small jobs are always finished.
#[derive(Clone, Copy)]
pub enum Effort<'a> {
    /// Any job.
    Full,
    /// Any job, but a large one is left for later as soon as the flag is set.
    Until(&'a AtomicBool),
    /// No large job.
    SmallJobs,
}

/// Carries out queued compactions.
pub struct Worker {
    metastore: Metastore,
    warehouse: WarehouseDir,
    threads: usize,
}

impl Worker {
    /// A Worker that decodes on up to `threads` threads.
    pub fn new(metastore: Metastore, warehouse: WarehouseDir, threads: usize) -> Self {
        Self { metastore, warehouse, threads }
    }

    /// Claims one request and sees it through. `false` if none could start.
    pub fn step(&self, claim: Claim, effort: Effort<'_>) -> Result<bool> {
        let Some(job) = self.metastore.claim(self.metastore.session(), claim)? else {
            return Ok(false);
        };
        self.run(&job, effort).map(|()| true)
    }

    /// Sees a claimed job through. A failure is recorded with the request, and returned.
    pub fn run(&self, job: &Job, effort: Effort<'_>) -> Result<()> {
        let _release = Release { metastore: &self.metastore, job };
        match self.compact(job, effort) {
            Ok(None) => Ok(()),
            Ok(Some(setback)) => self.metastore.hand_back(job.begun.txn, setback),
            Err(error) => {
                let error =
                    error.context(format!("cannot compact {}", job.status.snapshot.table.name));
                // If this fails too, the transaction is gone or the metastore has stopped.
                let _ = self.metastore.hand_back(job.begun.txn, Setback::Failed(error.to_string()));
                Err(error)
            }
        }
    }

    fn compact(&self, job: &Job, effort: Effort<'_>) -> Result<Option<Setback>> {
        let (request, snapshot, txn) = (&job.request, &job.status.snapshot, job.begun.txn);
        let mut merges = policy::merges(&job.status, request.kind, request.by_hand, txn)?;
        if merges.is_empty() && request.rewrites_base {
            merges.extend(policy::base_alone(snapshot, txn)?);
        }
        if merges.is_empty() {
            return Ok(Some(Setback::NothingToDo));
        }
        let is_large = merges
            .iter()
            .flat_map(|merge| inputs(snapshot, merge))
            .map(|dir| dir.bytes())
            .sum::<u64>()
            > SMALL_JOB_BYTES;
        let should_stop = || match effort {
            Effort::Full => false,
            Effort::Until(flag) => is_large && flag.load(Ordering::Relaxed),
            Effort::SmallJobs => is_large,
        };
        if should_stop() {
            return Ok(Some(Setback::Postponed));
        }
        let table_dir = self.warehouse.owned_table(snapshot.table.id, &snapshot.table.location)?;
        match self.metastore.plan(txn, merges.clone()) {
            Err(error) if error.kind() == ErrorKind::Conflict => {
                return Ok(Some(Setback::Postponed));
            }
            other => other?,
        }
        let partition = Some([request.partition.clone()].into());
        let with_redo = self.metastore.snapshot(job.begun.pin, snapshot.table.id, partition)?;
        let snapshot = &TableSnapshot { partitions: with_redo.partitions, ..snapshot.clone() };
        let mut outputs = OutputDirs::new(snapshot.table.clone(), table_dir.clone(), Some(txn))
            .with_threads(self.threads);
        let merger = Merger {
            snapshot,
            partition: &request.partition,
            table_dir: &table_dir,
            threads: self.threads,
            check: &|| match should_stop() {
                true => bail!(Conflict, "the compaction was stopped"),
                false => self.metastore.note_progress(txn),
            },
        };
        match merges.iter().try_for_each(|merge| merger.run(merge, &mut outputs)) {
            Err(why) if should_stop() || why.kind() == ErrorKind::Interrupted => {
                return Ok(Some(Setback::Postponed));
            }
            other => other?,
        }
        self.metastore
            .publish(txn, outputs.seal()?.into_iter().map(|(_, entry)| entry).collect())?;
        Ok(None)
    }
}

/// Ends a job's transaction and pin however the Worker leaves it.
struct Release<'a> {
    metastore: &'a Metastore,
    job: &'a Job,
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        // These fail only once the metastore has stopped, and then recovery does the same.
        let _ = self.metastore.abort(self.job.begun.txn, None);
        let _ = self.metastore.unpin(self.job.begun.pin);
    }
}
