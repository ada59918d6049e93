//! A key that is handed on from each write to the next, so that a gap in the writes shows.
//!
//! RocksDB replays whatever logs it finds over whatever its MANIFEST names. A reader or a `cp -r` that
//! overlaps a change of owner can get an old MANIFEST and a new log, without the writes in between.
//! Each write removes the last baton and adds its own, so such a store has two.

use rocksdb::{DB, IteratorMode, PrefixRange, ReadOptions, WriteBatch};

/// No key of the manager's begins with it.
const PREFIX: &[u8] = b"#";

pub(crate) struct Baton(Option<Vec<u8>>);

impl Baton {
    /// `None` if the store has a gap.
    pub(crate) fn find(db: &DB) -> Result<Option<Self>, rocksdb::Error> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(PrefixRange(PREFIX));
        let mut found = db.iterator_opt(IteratorMode::Start, options);
        let first = found.next().transpose()?.map(|(key, _)| key.into());
        Ok(found.next().transpose()?.is_none().then_some(Self(first)))
    }

    /// `sequence` must be one that no earlier write to the store was given.
    pub(crate) fn hand_on(&mut self, batch: &mut WriteBatch, sequence: u64) {
        let key = [PREFIX, &sequence.to_be_bytes()].concat();
        if let Some(last) = self.0.replace(key.clone()) {
            // It leaves no tombstone once it meets its key.
            batch.single_delete(last);
        }
        // Last, because a flushed store's sequence number is that of the newest entry that it kept.
        batch.put(key, []);
    }
}
