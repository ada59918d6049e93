//! The manager's side of compaction. The compactor chooses what to merge; this checks that it is safe.
//!
//! ```text
//! enqueue ─► Initiated ─claim─► Working ─plan─► (files written) ─publish─► ReadyForCleaning ─► Succeeded
//!                ▲                 │
//!                └─ Worker lost ───┴─► Failed, Refused
//! ```
//!
//! A Worker runs in a transaction, whose pin keeps its inputs. Its plan is synced before it creates
//! a file, so whenever it stops, its outputs are either published or known as [`Leftovers`]. One batch
//! swaps all inputs for all outputs.
//!
//! A merge takes a range of write ids that holds no open id and meets no other merge's range, and
//! every live directory in that range. So it cannot hide a write that commits later, and for a minor
//! compaction it cannot cross a base.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skep_core::{
    DirEntry, DirKind, DirName, Millis, PartitionPath, Result, Seq, TableId, TableSnapshot, TxnId,
    WriteId, bail, error,
};

use crate::CompactionState::{Failed, Initiated, ReadyForCleaning, Refused, Working};
use crate::state::State;
use crate::{
    Begun, Compaction, CompactionId, CompactionKind, CompactionState, Leftovers, Manager, Scope,
    SessionId,
};

/// A compaction that kills its process must not do so for ever.
const MAX_INTERRUPTIONS: u32 = 3;
/// As in Hive, two failures in a row stop a partition's automatic compaction, here for this long.
const PAUSE_AFTER_FAILURES: Millis = 10 * 60 * 1000;

/// Directories and what replaces them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    /// The directories to be replaced.
    pub inputs: Vec<DirName>,
    /// A base, or a delta and a delete delta, of which one may be left out if it has no events.
    pub outputs: Vec<DirName>,
}

impl Merge {
    fn write_ids(&self) -> Option<RangeInclusive<WriteId>> {
        self.outputs.first().map(DirName::write_ids)
    }
}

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

fn overlap(a: &RangeInclusive<WriteId>, b: &RangeInclusive<WriteId>) -> bool {
    a.start() <= b.end() && b.start() <= a.end()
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

    /// Records what a job will write. A `Conflict` if the partition has changed under it.
    pub fn plan(&self, txn: TxnId, merges: Vec<Merge>) -> Result<()> {
        self.run_synced(|state| {
            let mut request = state.job(txn)?.clone();
            let mut taken: Vec<_> = state.busy(request.table, &request.partition).collect();
            for merge in &merges {
                let ids = state.check_merge(&request, merge, &taken);
                taken.push(ids.map_err(|why| state.refuse_plan(&request, txn, why))?);
            }
            request.merges.extend(merges);
            state.queue.save(&mut state.store, request);
            Ok(((), state.next_seq()))
        })
        .inspect(|()| {
            self.released.notify_all();
        })
    }

    /// Swaps a job's inputs for its durable outputs. `false` if an overwrite or a drop got there first.
    pub fn publish(&self, txn: TxnId, outputs: Vec<Arc<DirEntry>>) -> Result<bool> {
        let mut state = self.enter()?;
        let request = state.job(txn)?.clone();
        let partition = (request.table, request.partition.clone());
        let published = state.swap(txn, request, outputs)?;
        self.keep_receipt(&mut state, &published.is_some());
        self.flush(&mut state)?;
        if let Some(seq) = published {
            self.sync_to(&mut state, seq)?;
            state.finish(txn);
            // Its output may complete a larger tier.
            state.changed.remind([partition]);
        }
        self.released.notify_all();
        Ok(published.is_some())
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

    fn job(&self, txn: TxnId) -> Result<&Compaction> {
        let request = self.open_txn(txn)?.compaction.and_then(|id| self.queue.get(id));
        request.ok_or_else(|| error!(Invalid, "transaction {txn} is not a compaction"))
    }

    fn busy(
        &self,
        table: TableId,
        partition: &str,
    ) -> impl Iterator<Item = RangeInclusive<WriteId>> {
        self.queue
            .of_partition(table, partition)
            .flat_map(|request| &request.merges)
            .filter_map(Merge::write_ids)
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

    /// Returns the merge's range of write ids.
    fn check_merge(
        &self,
        request: &Compaction,
        merge: &Merge,
        taken: &[RangeInclusive<WriteId>],
    ) -> Result<RangeInclusive<WriteId>> {
        let makes_base = request.kind == CompactionKind::Major;
        let ids = merge.write_ids().filter(|ids| {
            let is_inside = |input: &DirName| {
                ids.contains(input.write_ids().start()) && ids.contains(&input.last)
            };
            let fits = |output: &DirName| {
                output.write_ids() == *ids
                    && (output.kind == DirKind::Base) == makes_base
                    && !merge.inputs.contains(output)
            };
            !merge.inputs.is_empty()
                && merge.inputs.iter().all(is_inside)
                && merge.outputs.iter().all(fits)
        });
        let ids = ids.ok_or_else(|| {
            error!(Invalid, "a merge's outputs must be new and must span its inputs")
        })?;
        let table = self.table(request.table)?;
        if table.open_writes().any(|(id, _)| ids.contains(&id))
            || *ids.end() > table.counters.write_id
        {
            bail!(Conflict, "a write id up to {} is still open", ids.end());
        }
        let live = table
            .manifest
            .live(&request.partition)
            .map(|dir| dir.name)
            .filter(|name| overlap(&name.write_ids(), &ids));
        if live.collect::<BTreeSet<_>>() != merge.inputs.iter().copied().collect()
            || taken.iter().any(|other| overlap(other, &ids))
        {
            bail!(Conflict, "the partition changed while its compaction was being planned");
        }
        Ok(ids)
    }

    fn swap(
        &mut self,
        txn: TxnId,
        request: Compaction,
        outputs: Vec<Arc<DirEntry>>,
    ) -> Result<Option<Seq>> {
        let was_planned = |output: &DirEntry| {
            request.merges.iter().any(|merge| merge.outputs.contains(&output.name))
        };
        let has_output =
            |merge: &Merge| outputs.iter().any(|output| merge.outputs.contains(&output.name));
        if !outputs.iter().all(|output| was_planned(output) && output.compacted_by == Some(txn))
            || !request.merges.iter().all(has_output)
        {
            bail!(Invalid, "a compaction's outputs must be those of its plan");
        }
        let began = self.seq_of(Some(self.open_txn(txn)?.pin))?;
        let table = self.loaded_table(request.table)?;
        let is_in_place = table.def().is_ok()
            && table.def_at(began).is_ok_and(|def| def.location == table.record.site.location);
        let live: BTreeSet<_> =
            table.manifest.live(&request.partition).map(|dir| dir.name).collect();
        let inputs: Vec<_> = request.merges.iter().flat_map(|merge| merge.inputs.clone()).collect();
        if !is_in_place || !inputs.iter().all(|input| live.contains(input)) {
            self.end_job(txn, request, Refused);
            return Ok(None);
        }
        let now = self.next_moment();
        let (table, store) = self.table_mut(request.table)?;
        let loses_history = request.kind == CompactionKind::Major
            || table.manifest.any_before(&request.partition, &inputs, table.record.lost_column);
        let epoch = loses_history.then(|| table.epoch(now));
        table.manifest.replace(store, &request.partition, &inputs, now.seq, epoch);
        outputs.into_iter().for_each(|output| {
            table.manifest.add(store, request.partition.clone(), output, now.seq)
        });
        // At once, so that the cleaner sees to this request even if history keeps all its inputs.
        table.counters.cleaning_due = Some(0);
        table.note_change(now.seq);
        table.save_counters(store);
        let (state, ended, committed) = (ReadyForCleaning, Some(now.time), Some(now.seq));
        self.queue.save(
            &mut self.store,
            Compaction { state, ended, committed, merges: Vec::new(), ..request },
        );
        self.mark_committed(txn, now.seq);
        Ok(Some(now.seq))
    }

    fn end_job(&mut self, txn: TxnId, request: Compaction, state: CompactionState) {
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
