//! The life of a request for compaction.
//!
//! ```text
//! enqueue ─► Initiated ─claim─► Working ─plan─► (files written) ─publish─► ReadyForCleaning ─► Succeeded
//!                ▲                 │
//!                └─ Worker lost ───┴─► Failed, Refused
//! ```
//!
//! What a claimed request writes is in [`crate::merges`].

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skep_core::{Millis, PartitionPath, Result, TableId, TableSnapshot, TxnId, WriteId, error};

use crate::CompactionState::{Failed, Initiated, Refused, Working};
use crate::state::State;
use crate::{
    Begun, Compaction, CompactionId, CompactionKind, CompactionState, Leftovers, Manager, Scope,
    SessionId,
};

/// A compaction that kills its process must not do so for ever.
const MAX_INTERRUPTIONS: u32 = 3;
/// As in Hive, two failures in a row stop a partition's automatic compaction, here for this long.
const PAUSE_AFTER_FAILURES: Millis = 10 * 60 * 1000;

/// What the compactor needs to know to choose merges.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionStatus {
    /// A snapshot of that one partition.
    pub snapshot: TableSnapshot,
    /// The write ids that other Workers are merging.
    pub busy: Vec<RangeInclusive<WriteId>>,
}

/// Which request a Worker wants.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Claim {
    /// The oldest that can start.
    Any,
    /// The oldest of this kind that can start.
    Kind(CompactionKind),
    /// This one, if it can start.
    Request(CompactionId),
}

/// A claimed request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// The request.
    pub request: Compaction,
    /// Its transaction and pin.
    pub begun: Begun,
    /// The partition as that pin sees it.
    pub status: PartitionStatus,
}

/// Why a Worker hands a request back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Setback {
    /// There is nothing to merge.
    NothingToDo,
    /// It is left for another Worker.
    Postponed,
    /// An error.
    Failed(String),
}

impl Manager {
    /// Queues a request, or returns the like one that is waiting. `None` if an automatic one is
    /// declined, because the last two failed or the table has been dropped meanwhile.
    pub fn enqueue(
        &self,
        table: TableId,
        partition: PartitionPath,
        kind: CompactionKind,
        by_hand: bool,
    ) -> Result<Option<CompactionId>> {
        self.run(|state| {
            let found = state.table(table).and_then(|table| table.def());
            if !by_hand && (found.is_err() || state.keeps_failing(table, &partition)) {
                return Ok(None);
            }
            found?;
            let waiting = state.queue.of_partition(table, &partition).find(|request| {
                request.state == Initiated && (request.kind, request.by_hand) == (kind, by_hand)
            });
            if let Some(waiting) = waiting {
                return Ok(Some(waiting.id));
            }
            let request = state.new_request(table, partition, kind, by_hand);
            let id = request.id;
            state.queue.save(&mut state.store, request);
            Ok(Some(id))
        })
    }

    /// Starts on a request.
    pub fn claim(&self, session: SessionId, claim: Claim) -> Result<Option<Job>> {
        self.run(|state| {
            let found = match claim {
                Claim::Request(id) => state
                    .queue
                    .get(id)
                    .filter(|request| request.state == Initiated && state.can_start(request, true)),
                Claim::Kind(kind) => state
                    .queue
                    .initiated()
                    .find(|request| request.kind == kind && state.can_start(request, false)),
                Claim::Any => {
                    state.queue.initiated().find(|request| state.can_start(request, false))
                }
            };
            let job = found.cloned().map(|request| state.start(session, request)).transpose()?;
            Ok(job.map(|job| Job { status: self.fit_for_receipt(job.status), ..job }))
        })
    }

    /// Ends a job without publishing.
    pub fn hand_back(&self, txn: TxnId, setback: Setback) -> Result<()> {
        self.run_and_wake(|state| {
            let request = state.job(txn)?.clone();
            match setback {
                Setback::NothingToDo => state.end_job(txn, request, Refused),
                Setback::Postponed => state.end_job(txn, request, Initiated),
                Setback::Failed(error) => {
                    state.end_job(txn, Compaction { error: Some(error), ..request }, Failed)
                }
            }
            Ok(())
        })
    }

    /// A request, after waiting up to `wait` for some transaction to end if it is still active.
    /// `None` if it is long finished.
    pub fn compaction(&self, id: CompactionId, wait: Duration) -> Result<Option<Compaction>> {
        let mut state = self.enter()?;
        if state.queue.get(id).is_some_and(Compaction::is_active) {
            self.wait(&mut state, self.instant().checked_add(wait))?;
        }
        let request = state.queue.get(id).cloned();
        self.sync_to(
            &mut state,
            request.as_ref().and_then(|request| request.committed).unwrap_or(0),
        )?;
        Ok(request)
    }

    /// Every request on record, oldest first.
    pub fn compactions(&self) -> Result<Vec<Compaction>> {
        self.run(|state| Ok(state.queue.all().cloned().collect()))
    }
}

impl State {
    /// A request that has an id and is not in the queue yet.
    pub(crate) fn new_request(
        &mut self,
        table: TableId,
        partition: PartitionPath,
        kind: CompactionKind,
        by_hand: bool,
    ) -> Compaction {
        self.counters.compaction += 1;
        self.save_counters();
        let (id, queued) = (CompactionId(self.counters.compaction), self.now);
        let (started, ended, txn, merges, interruptions, committed, error) = Default::default();
        Compaction {
            id,
            table,
            partition,
            kind,
            by_hand,
            rewrites_base: false,
            state: Initiated,
            queued,
            started,
            ended,
            txn,
            merges,
            interruptions,
            committed,
            error,
        }
    }

    pub(crate) fn job(&self, txn: TxnId) -> Result<&Compaction> {
        let request = self.open_txn(txn)?.compaction.and_then(|id| self.queue.get(id));
        request.ok_or_else(|| error!(Invalid, "transaction {txn} is not a compaction"))
    }

    pub(crate) fn partition_status(
        &mut self,
        table: TableId,
        partition: &str,
    ) -> Result<PartitionStatus> {
        Ok(PartitionStatus {
            snapshot: self.latest_snapshot(table, partition)?,
            busy: self.busy(table, partition).collect(),
        })
    }

    pub(crate) fn keeps_failing(&self, table: TableId, partition: &str) -> bool {
        let ended =
            self.queue.of_partition(table, partition).rev().filter(|request| !request.is_active());
        let is_recent = |request: &Compaction| {
            request.ended.is_some_and(|ended| self.now < ended.saturating_add(PAUSE_AFTER_FAILURES))
        };
        ended.take(2).filter(|request| request.state == Failed && is_recent(request)).count() == 2
    }

    fn can_start(&self, request: &Compaction, jump_queue: bool) -> bool {
        let others = || self.queue.of_partition(request.table, &request.partition);
        let is_major = |request: &Compaction| request.kind == CompactionKind::Major;
        let has_long_wait = others().any(|other| other.state == Working && is_major(other));
        let blocks = |other: &Compaction| match other.state {
            // One made by hand is to merge everything, so it waits until it has the partition.
            Working => {
                other.merges.is_empty() || request.by_hand || (is_major(request) && is_major(other))
            }
            // Else a stream of small merges would keep that one waiting for ever.
            Initiated => other.id < request.id && other.by_hand && !has_long_wait && !jump_queue,
            // A new pin would not see its output yet.
            _ => other.committed > Some(self.visible),
        };
        // Without a `_v` suffix, a second attempt's output has the first one's name.
        let is_clear = self.table(request.table).is_ok_and(|table| {
            table.def().is_ok()
                && table
                    .record
                    .leftovers
                    .iter()
                    .all(|leftovers| leftovers.partition != request.partition)
        });
        is_clear && !others().any(blocks)
    }

    fn start(&mut self, session: SessionId, mut request: Compaction) -> Result<Job> {
        let table = request.table;
        let status = self.partition_status(table, &request.partition)?;
        let begun = self.begin(session, Scope::of(table), Some(request.id))?;
        (request.state, request.started, request.txn) = (Working, Some(self.now), Some(begun.txn));
        self.queue.save(&mut self.store, request.clone());
        Ok(Job { request, begun, status })
    }

    pub(crate) fn end_job(&mut self, txn: TxnId, request: Compaction, state: CompactionState) {
        self.stop_work(request, state);
        self.mark_committed(txn, 0);
        self.finish(txn);
    }

    /// Called when a job's transaction is aborted.
    pub(crate) fn interrupt_compaction(&mut self, id: CompactionId, reason: &str) {
        let Some(mut request) = self.queue.get(id).cloned() else { return };
        request.interruptions = request.interruptions.saturating_add(1);
        let gives_up = request.interruptions >= MAX_INTERRUPTIONS;
        request.error = gives_up.then(|| {
            format!("it was interrupted {MAX_INTERRUPTIONS} times, last because {reason}")
        });
        self.stop_work(request, if gives_up { Failed } else { Initiated });
    }

    fn stop_work(&mut self, mut request: Compaction, state: CompactionState) {
        let names: Vec<_> = request.merges.drain(..).flat_map(|merge| merge.outputs).collect();
        if let (Some(table), Some(txn), false) =
            (self.tables.get_mut(&request.table), request.txn, names.is_empty())
        {
            table.record.leftovers.push(Leftovers {
                txn,
                partition: request.partition.clone(),
                names,
            });
            table.save_record(&mut self.store);
        }
        let is_dropped = self.table(request.table).and_then(|table| table.def()).is_err();
        if (state == Refused && !request.by_hand) || (state == Initiated && is_dropped) {
            return self.queue.remove(&mut self.store, request.id);
        }
        let ended = (state != Initiated).then_some(self.now);
        self.queue.save(&mut self.store, Compaction { state, ended, ..request });
    }
}
