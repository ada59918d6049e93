//! What has been worked out from committed files, which never change: their footers, delete bitmaps and row ids.
//!
//! A file is still opened for each scan, so one that is missing or short is noticed. Entries are kept in
//! two generations. When the young one has half the budget, the old one goes, less what was used meanwhile.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

use ahash::RandomState;
use parking_lot::Mutex;
use skep_core::{BlockChecksums, Result};

const BUDGET: usize = 64 << 20;
const BYTES_PER_ENTRY: usize = 256;

/// One connection's cache. Clones share it, and the default keeps nothing.
#[derive(Clone, Default)]
pub struct Cache(Option<Arc<Mutex<Generations>>>);

#[derive(Default)]
struct Generations {
    young: HashMap<Key, Entry, RandomState>,
    young_bytes: usize,
    old: HashMap<Key, Entry, RandomState>,
}

/// A file's path, which of its parts, and what is kept of that.
type Key = (String, usize, TypeId);

struct Entry {
    /// A new table may have a file where a dropped one had.
    checksums: BlockChecksums,
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
}

impl Generations {
    fn insert(&mut self, key: Key, entry: Entry) {
        if entry.bytes > BUDGET / 2 {
            return;
        } else if self.young_bytes + entry.bytes > BUDGET / 2 {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += entry.bytes;
        self.young.insert(key, entry);
    }

    fn find(
        &mut self,
        key: &Key,
        checksums: &BlockChecksums,
    ) -> Option<Arc<dyn Any + Send + Sync>> {
        if let Some((key, entry)) = self.old.remove_entry(key) {
            self.insert(key, entry);
        }
        self.young.get(key).filter(|it| it.checksums == *checksums).map(|it| it.value.clone())
    }
}

impl Cache {
    /// An empty one that keeps up to 64 MiB.
    pub fn new() -> Self {
        Self(Some(Arc::default()))
    }

    /// Forgets everything.
    pub fn clear(&self) {
        self.0.iter().for_each(|all| *all.lock() = Generations::default());
    }

    /// What is known of a part of a file, or else what `make` gives, with its size in bytes.
    pub(crate) fn get_or_make<T: Any + Send + Sync>(
        &self,
        (path, checksums): (&str, &BlockChecksums),
        part: usize,
        make: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        let Some(all) = &self.0 else { return Ok(Arc::new(make()?.0)) };
        let key = (path.to_owned(), part, TypeId::of::<T>());
        let found = all.lock().find(&key, checksums);
        if let Some(found) = found.and_then(|found| found.downcast().ok()) {
            return Ok(found);
        }
        let (value, bytes) = make()?;
        let bytes = bytes + BYTES_PER_ENTRY + path.len() + 4 * checksums.blocks.len();
        let value = Arc::new(value);
        all.lock().insert(key, Entry { checksums: checksums.clone(), value: value.clone(), bytes });
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_what_is_used_within_its_budget_and_tells_files_apart_by_their_checksums() {
        let cache = Cache::new();
        let get = |path: &str, checksum: u32, value: usize| {
            let checksums = BlockChecksums { size: 1, block_size: 1, blocks: vec![checksum] };
            *cache.get_or_make((path, &checksums), 0, || Ok((value, BUDGET / 10))).unwrap()
        };
        assert_eq!([get("used", 1, 1), get("used", 1, 2), get("used", 2, 3)], [1, 1, 3]);
        assert_eq!(get("unused", 1, 4), 4);
        for other in 0..20 {
            assert_eq!([get(&other.to_string(), 1, other), get("used", 2, 0)], [other, 3]);
        }
        assert_eq!(get("unused", 1, 5), 5);
    }
}
