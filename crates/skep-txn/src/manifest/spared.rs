//! Adopted directories that nothing needs any longer are *spared*, until the table allows their removal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skep_core::{AdoptedDir, PartitionPath, Seq};

use super::{DirRecord, Epoch, Manifest};
use crate::store::Store;

impl Manifest {
    /// Follows the table's property.
    pub(crate) fn set_cleans_adopted(&mut self, cleans_adopted: bool) {
        if std::mem::replace(&mut self.cleans_adopted, cleans_adopted) != cleans_adopted {
            let unneeded = [&mut self.transient, &mut self.spared].map(std::mem::take);
            let records = unneeded.into_iter().flat_map(BTreeMap::into_values).flatten();
            records.for_each(|record| self.file(record));
        }
    }

    pub(super) fn spares(&self, record: &DirRecord) -> bool {
        record.entry.adopted.is_some() && !self.cleans_adopted
    }

    /// The adopted directories that nothing needs, and that may not be removed.
    pub(crate) fn spared(&self) -> impl Iterator<Item = &DirRecord> {
        self.spared.values().flatten()
    }

    /// Ends partitions whose one live directory is an empty base. That base stays for as long as what
    /// it hides, or a reader that lists would see those rows again. So it is spared with adopted ones.
    pub(crate) fn end_partitions(
        &mut self,
        store: &mut Store,
        partitions: &BTreeSet<PartitionPath>,
        now: Seq,
        epoch: Epoch,
    ) {
        let adopted = self.all().filter(|record| record.entry.adopted.is_some());
        let with_adopted: BTreeSet<_> =
            adopted.filter_map(|record| partitions.get(&record.partition)).collect();
        for partition in partitions {
            let bases = self.live.remove(partition).into_iter().flat_map(BTreeMap::into_values);
            for mut record in bases {
                if with_adopted.contains(partition) {
                    let dirs = record.entry.paths(partition);
                    Arc::make_mut(&mut record.entry).adopted =
                        Some(AdoptedDir { dirs, ..AdoptedDir::default() });
                }
                self.save(
                    store,
                    DirRecord { replaced: Some(now), history_from: Some(epoch.end), ..record },
                );
            }
        }
    }
}
