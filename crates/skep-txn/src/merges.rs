//! A compaction's merges. The compactor chooses them; this checks that they are safe, and publishes them.
//!
//! A Worker runs in a transaction, whose pin keeps its inputs. Its plan is synced before it creates
//! a file, so whenever it stops, its outputs are either published or known as [`Leftovers`](crate::Leftovers). One batch
//! swaps all inputs for all outputs.
//!
//! A merge takes a range of write ids that holds no open id and meets no other merge's range, and
//! every live directory in that range. So it cannot hide a write that commits later, and for a minor
//! compaction it cannot cross a base.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_core::{DirEntry, DirKind, DirName, Result, Seq, TableId, TxnId, WriteId, bail, error};

use crate::CompactionState::{ReadyForCleaning, Refused};
use crate::state::State;
use crate::{Compaction, CompactionKind, Manager};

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

fn overlap(a: &RangeInclusive<WriteId>, b: &RangeInclusive<WriteId>) -> bool {
    a.start() <= b.end() && b.start() <= a.end()
}

impl Manager {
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
}

impl State {
    pub(crate) fn busy(
        &self,
        table: TableId,
        partition: &str,
    ) -> impl Iterator<Item = RangeInclusive<WriteId>> {
        self.queue
            .of_partition(table, partition)
            .flat_map(|request| &request.merges)
            .filter_map(Merge::write_ids)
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
            && table.def_at(began).is_ok_and(|def| def.location == table.site.location);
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
}
