//! Refuses counters and ids that no warehouse can have reached, whatever their checksums say. The rest
//! of the manager can then add to a counter, and list the ids of a block, without looking. Nor does it
//! wait for a compaction that its records would never let start or end.

use skep_core::{Error, Result, TxnId, WriteId, bail, error};

use crate::state::State;
use crate::table::Table;
use crate::write_ids::{WRITE_BLOCK, Write};
use crate::{Compaction, CompactionState};

const MAX_COUNT: u64 = 1 << 62;
const MAX_REFUSED_PLANS: u32 = 8;

fn is_count(number: impl TryInto<u64>) -> bool {
    number.try_into().is_ok_and(|number| number <= MAX_COUNT)
}

/// A table that takes over a directory must have room to count on from its last write id.
pub(crate) fn check_adopted(last_write_id: WriteId) -> Result<()> {
    if !is_count(last_write_id.saturating_mul(2)) {
        bail!(Damaged, "no table can have reached the write id {last_write_id}");
    }
    Ok(())
}

impl State {
    pub(crate) fn check_ranges(&self) -> Result<()> {
        let it = &self.counters;
        if ![it.seq, it.table, it.pin, it.session, it.compaction].into_iter().all(is_count)
            || ![it.txn, it.reserved_txn].into_iter().all(is_count)
        {
            bail!(Damaged, "the metastore's counters are out of range");
        }
        if let Some(request) = self.queue.all().find(|request| !self.can_end(request)) {
            bail!(Damaged, "the metastore's record of compaction {} is impossible", request.id.0);
        }
        let is_sound = |table: &Table| table.is_in_range() && table.counters.last_commit <= it.seq;
        match self.tables.values().find(|table| !is_sound(table)) {
            Some(table) => bail!(
                Damaged,
                "the metastore's ids for the table at {} are out of range",
                table.site.location
            ),
            None => Ok(()),
        }
    }

    fn can_end(&self, request: &Compaction) -> bool {
        let worker = request.txn.and_then(|txn| self.txns.get(&txn));
        let has_worker = worker.is_some_and(|txn| txn.compaction == Some(request.id));
        (request.state != CompactionState::Working || has_worker)
            && request.committed <= Some(self.counters.seq)
    }

    /// The error for a plan that does not fit the manifest. A Worker tries again after a `Conflict`,
    /// which is of no use if that keeps happening though nothing was committed meanwhile.
    pub(crate) fn refuse_plan(&mut self, request: &Compaction, txn: TxnId, why: Error) -> Error {
        let began = self.open_txn(txn).and_then(|txn| self.seq_of(Some(txn.pin)));
        let last_commit = self.table(request.table).map(|table| table.counters.last_commit);
        let is_unchanged = last_commit.is_ok_and(|last| began.is_ok_and(|began| last <= began));
        if is_unchanged && self.queue.count_refusal(request.id) > MAX_REFUSED_PLANS {
            return error!(
                Damaged,
                "the metastore's records of its directories contradict each other"
            );
        }
        why
    }
}

impl Table {
    fn is_in_range(&self) -> bool {
        let (last, versions) = (self.counters.write_id, &self.counters.versions);
        let was_given_out = |write: &Write| {
            let ids = write.aborted.as_ref().map_or(write.first..=write.first, |it| it.ids.clone());
            *ids.start() == write.first
                && (1..=last).contains(&write.first)
                && (write.first..=last.min(write.first + WRITE_BLOCK)).contains(ids.end())
        };
        is_count(last)
            && (last..=last + WRITE_BLOCK).contains(&self.counters.reserved_write_id)
            && (versions.start..=versions.end).contains(&self.counters.oldest_kept)
            && is_count(versions.end)
            && self.writes.values().all(was_given_out)
    }
}
