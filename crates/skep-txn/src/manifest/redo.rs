//! The entries that hold their files' bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{DirRecord, Manifest, key};
use crate::KnownDir;
use crate::store::Store;

impl Manifest {
    pub(crate) fn with_redo(&self) -> impl Iterator<Item = &DirRecord> {
        self.all().filter(|record| record.entry.redo_bytes() > 0)
    }

    /// Returns the bytes of redo that remain in other directories.
    pub(crate) fn drop_redo(&mut self, store: &mut Store, written: &[KnownDir]) -> u64 {
        let written = BTreeSet::from_iter(written.iter().map(|it| (&*it.partition, it.entry.name)));
        let replaced =
            [&mut self.transient, &mut self.historic, &mut self.logged, &mut self.spared];
        let replaced = replaced.into_iter().flat_map(BTreeMap::values_mut).flatten();
        let mut left = 0;
        for record in self.live.values_mut().flat_map(BTreeMap::values_mut).chain(replaced) {
            let (bytes, name) = (record.entry.redo_bytes(), record.entry.name);
            if bytes > 0 && written.contains(&(&*record.partition, name)) {
                Arc::make_mut(&mut record.entry).files.iter_mut().for_each(|file| file.redo = None);
                store.put(key(self.table, &record.partition, &name), &*record);
            } else {
                left += bytes;
            }
        }
        left
    }
}
