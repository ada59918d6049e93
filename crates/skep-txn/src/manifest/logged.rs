//! The directories that a Delta log holds, and the partitions in which it is behind.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use skep_core::{DirName, Millis, PartitionPath, Seq};

use super::{DirRecord, Manifest, key};
use crate::store::Store;

/// Why a Delta reader may still want a directory.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum LogHold {
    /// The log's last version may list its files.
    Listed,
    /// Their removal was published at this time.
    Removed(Millis),
}

impl DirRecord {
    pub(super) fn note_in(&self, changes: &mut BTreeMap<PartitionPath, Seq>) {
        let last = changes.entry(self.partition.clone()).or_default();
        *last = self.replaced.unwrap_or(self.added).max(*last);
    }

    fn removal(&self) -> Option<Millis> {
        if let Some(LogHold::Removed(time)) = self.hold { Some(time) } else { None }
    }

    fn is_releasable(&self, retention: Millis, now: Millis) -> bool {
        self.removal().is_some_and(|time| now.saturating_sub(time) >= retention)
    }
}

impl Manifest {
    /// The partitions that have changed since `published`, which never goes down.
    pub(crate) fn changed_since(&mut self, published: Seq) -> Vec<PartitionPath> {
        let mut changes = self.unpublished.take().unwrap_or_else(|| {
            let mut changes = BTreeMap::new();
            self.all().for_each(|record| record.note_in(&mut changes));
            changes
        });
        changes.retain(|_, last| *last > published);
        self.unpublished.insert(changes).keys().cloned().collect()
    }

    /// Holds a directory that was live at `seq`.
    pub(crate) fn hold_for_log(
        &mut self,
        store: &mut Store,
        partition: &str,
        name: DirName,
        seq: Seq,
    ) {
        let is_it = |record: &DirRecord| record.entry.name == name && record.partition == partition;
        let live = self.live.get_mut(partition).and_then(|dirs| dirs.get_mut(&name));
        if let Some(record) = live {
            if record.hold.replace(LogHold::Listed).is_none() {
                store.put(key(self.table, partition, &name), &*record);
            }
            return;
        }
        let mut found = Vec::new();
        for class in [&mut self.transient, &mut self.historic, &mut self.spared] {
            let later = class.extract_if(seq.saturating_add(1).., |_, records| {
                found.extend(records.extract_if(.., |record| is_it(record)));
                records.is_empty()
            });
            later.for_each(drop);
        }
        for record in found {
            self.save(store, DirRecord { hold: Some(LogHold::Listed), ..record });
        }
    }

    /// Notes that the log has come to show the changes in `seqs`.
    pub(crate) fn note_removals(&mut self, store: &mut Store, seqs: Range<Seq>, now: Millis) {
        let replaced = self.logged.range_mut(seqs.clone()).chain(self.historic.range_mut(seqs));
        for record in replaced.flat_map(|(_, records)| records) {
            if record.hold == Some(LogHold::Listed) {
                record.hold = Some(LogHold::Removed(now));
                store.put(key(self.table, &record.partition, &record.entry.name), &*record);
            }
        }
    }

    /// The replaced directories that history has no use for, and the log holds.
    pub(crate) fn logged(&self) -> impl Iterator<Item = &DirRecord> {
        self.logged.values().flatten()
    }

    /// Lets go of those whose removal was published at least `retention` ago.
    pub(crate) fn release(&mut self, store: &mut Store, retention: Millis, now: Millis) {
        while let Some(oldest) = self.logged.first_entry()
            && oldest.get().iter().all(|record| record.is_releasable(retention, now))
        {
            for record in oldest.remove() {
                self.save(store, DirRecord { hold: None, ..record });
            }
        }
    }

    /// What [`release`](Self::release) would add to the [`expired`](Self::expired) directories.
    pub(crate) fn expired_once_released(
        &self,
        log_retention: Millis,
        retention: Millis,
        now: Millis,
    ) -> impl Iterator<Item = &DirRecord> {
        let is_releasable = move |record: &&DirRecord| record.is_releasable(log_retention, now);
        let logged = self.logged().take_while(is_releasable);
        let historic = self.out_of_history(retention, now).filter(is_releasable);
        logged.chain(historic).filter(|record| !self.spares(record))
    }

    pub(crate) fn next_release(&self, retention: Millis) -> Option<Millis> {
        Some(self.logged().next()?.removal()?.saturating_add(retention))
    }
}
