//! The three roles put together, for those who wait for the result.

use std::sync::Arc;
use std::time::Duration;

use skep_core::{PartitionPath, Result, TableDef, TableId, bail, if_found, interrupt};
use skep_layout::WarehouseDir;
use skep_metastore::Metastore;
use skep_txn::{Claim, CompactionId, CompactionKind, CompactionState, CrowdedPartition};

use crate::{Cleaner, Effort, Initiator, Worker};

/// With this many directories in a partition, a committer waits for a merge that it cannot join.
const OVERCROWDED: usize = 170;
/// How many partitions a closing process looks at, and how many jobs it takes.
const SHARE_OF_PARTITIONS: usize = 10_000;
const SHARE_OF_JOBS: usize = 8;
const POLL: Duration = Duration::from_millis(20);
/// The longest that a committer waits for a Worker that makes no progress.
const COMMITTERS_PATIENCE: Duration = Duration::from_secs(5);

/// One warehouse's Initiator, Worker and Cleaner.
pub struct Upkeep {
    pub(crate) metastore: Metastore,
    /// The Initiator.
    pub initiator: Initiator,
    /// The Worker. Any number of threads may run it.
    pub worker: Worker,
    /// The Cleaner.
    pub cleaner: Cleaner,
    patience: Duration,
}

impl Upkeep {
    /// The roles, with no thread behind them. A wait for another Worker fails once that has made no
    /// progress for `patience`.
    pub fn new(
        metastore: Metastore,
        warehouse: WarehouseDir,
        threads: usize,
        patience: Duration,
    ) -> Self {
        Self {
            initiator: Initiator::new(metastore.clone()),
            worker: Worker::new(metastore.clone(), warehouse.clone(), threads),
            cleaner: Cleaner::new(metastore.clone(), warehouse),
            metastore,
            patience,
        }
    }

    /// Says that this process is alive, and then times out those that are not.
    pub fn check_heartbeats(&self) -> Result<()> {
        self.metastore.heartbeat(self.metastore.session())?;
        self.metastore.time_out_sessions()
    }

    /// Compacts a partition as far as it can be now, and waits for that.
    pub fn compact(
        &self,
        table: TableId,
        partition: PartitionPath,
        kind: CompactionKind,
    ) -> Result<()> {
        self.metastore
            .enqueue(table, partition, kind, true)?
            .map_or(Ok(()), |request| self.finish(request))
    }

    /// Runs a request, or waits for whoever does.
    pub fn finish(&self, id: CompactionId) -> Result<()> {
        self.see_through(id, self.patience)
    }

    fn see_through(&self, id: CompactionId, patience: Duration) -> Result<()> {
        let mut wait = Duration::ZERO;
        loop {
            let ran = self.worker.step(Claim::Request(id), Effort::Full)?;
            let Some(request) = self.metastore.compaction(id, wait)? else { return Ok(()) };
            match request.state {
                CompactionState::Failed => bail!(Io, "{}", request.error.unwrap_or_default()),
                // An earlier attempt's files may be in the way.
                CompactionState::Initiated if !ran => {
                    let Some(table) = self.live_table(request.table)? else { return Ok(()) };
                    self.cleaner.clean_table(table.id)?;
                }
                _ if request.is_active() => {}
                _ => return Ok(()),
            }
            interrupt::check()?;
            self.metastore.check_progress(id, patience)?;
            wait = POLL;
        }
    }

    /// `None` if it has been dropped, which can happen at any time.
    fn live_table(&self, table: TableId) -> Result<Option<Arc<TableDef>>> {
        if_found(self.metastore.table(None, table))
    }

    /// Runs all the compaction and cleaning that is due anywhere. The first error is returned at the end.
    pub fn maintain(&self) -> Result<()> {
        self.check_heartbeats()?;
        self.metastore.mark_all_changed()?;
        self.metastore.hasten_redo(None, None)?;
        let mut outcome = Ok(());
        let mut seen = None;
        loop {
            while self.initiator.step()? {}
            let active = self
                .metastore
                .compactions()?
                .into_iter()
                .filter(|request| request.is_active() && Some(request.id) > seen);
            let active: Vec<_> = active.map(|request| request.id).collect();
            let Some(&last) = active.last() else {
                return outcome.and(self.cleaner.step().map(drop));
            };
            outcome = active
                .into_iter()
                .map(|request| self.see_through(request, self.patience))
                .fold(outcome, first_error);
            seen = Some(last);
        }
    }

    /// A committer's help where the background has fallen behind.
    pub fn relieve(&self, crowded: &CrowdedPartition) -> Result<()> {
        let Some(table) = self.live_table(crowded.table)? else { return Ok(()) };
        if !table.settings()?.auto_compaction {
            return Ok(());
        }
        let patience = self.patience.min(COMMITTERS_PATIENCE);
        match self.metastore.enqueue(
            crowded.table,
            crowded.partition.clone(),
            CompactionKind::Minor,
            false,
        )? {
            Some(request) if crowded.dirs >= OVERCROWDED => self
                .see_through(request, patience)
                .and_then(|()| self.await_minors(crowded, patience)),
            Some(request) => self.worker.step(Claim::Request(request), Effort::Full).map(drop),
            None => Ok(()),
        }
    }

    /// The directories may all be inputs of a minor compaction that was already running.
    fn await_minors(&self, crowded: &CrowdedPartition, patience: Duration) -> Result<()> {
        let running = self.metastore.compactions()?.into_iter().filter(|request| {
            (request.table, &request.partition, request.kind)
                == (crowded.table, &crowded.partition, CompactionKind::Minor)
                && request.state == CompactionState::Working
        });
        running.into_iter().try_for_each(|request| self.see_through(request.id, patience))
    }

    /// Writes the files that have redo by now, in one table or in all.
    pub fn write_redo(&self, only: Option<TableId>) -> Result<()> {
        let (cut, mut owing) = self.metastore.hasten_redo(only, None)?;
        let mut waited = Duration::ZERO;
        while !owing.is_empty() {
            let cleaned =
                Vec::from_iter(owing.iter().map(|table| self.cleaner.clean_with_redo(*table)));
            if cleaned.into_iter().collect::<Result<Vec<_>>>()?.contains(&false) {
                if waited > self.patience {
                    bail!(
                        Conflict,
                        "another process has been cleaning a table for over {waited:?}"
                    );
                }
                interrupt::check()?;
                std::thread::sleep(POLL);
                waited += POLL;
            }
            owing = self.metastore.hasten_redo(only, Some(cut))?.1;
        }
        Ok(())
    }

    /// The small, bounded share that a process does before it exits. Large jobs stay queued.
    pub fn do_share(&self) -> Result<()> {
        for _ in 0..SHARE_OF_PARTITIONS {
            if !self.initiator.step()? {
                break;
            }
        }
        // Newest first: the oldest may be large ones that no short-lived process will ever take.
        let waiting = self
            .metastore
            .compactions()?
            .into_iter()
            .rev()
            .filter(|request| request.state == CompactionState::Initiated);
        let jobs = waiting.take(SHARE_OF_JOBS).map(|request| {
            self.worker.step(Claim::Request(request.id), Effort::SmallJobs).map(drop)
        });
        jobs.fold(Ok(()), first_error).and(self.cleaner.small_step().map(drop))
    }
}

/// For a fold that goes on after an error.
fn first_error(earlier: Result<()>, later: Result<()>) -> Result<()> {
    earlier.and(later)
}
