//! A warehouse that this process may not write, such as one on read-only media or a full disk.
//!
//! It is read as it was when it was opened. Pins go no further than memory, so a writer elsewhere does
//! not know of them, and its cleaner can make a read fail.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;

use parking_lot::Mutex;
use skep_core::{Kv, KvBatch, Result, SystemClock, bail};
use skep_txn::Manager;

use crate::home::Home;
use crate::rocks::RocksKv;
use crate::sync_mark::SyncMark;

/// An owner may replace the store's files while they are being opened, which looks like damage. It is
/// taken for that after so many failures between which the same files were there.
const LIKE_FAILURES: usize = 3;
const ATTEMPTS: usize = 50;

pub(crate) fn open(home: &Home) -> Result<Manager> {
    if let Some(owner) = home.owner() {
        log::warn!(
            "process {} may be writing to {}, and this one will not see its later commits",
            owner.process,
            home.warehouse.display()
        );
    }
    Manager::open(
        Arc::new(Overlay { stored: open_store(home)?, changes: Mutex::default() }),
        Arc::new(SystemClock),
        &|_| false,
    )
}

fn open_store(home: &Home) -> Result<RocksKv> {
    let (mut files, mut failures) = (BTreeSet::new(), 0);
    for _ in 0..ATTEMPTS {
        let mark = SyncMark::open_for_reading(home.sync_mark.clone());
        let error = match mark.and_then(|mark| RocksKv::open_for_reading(&home.store, mark)) {
            Err(error) => error,
            store => return store,
        };
        let entries = fs::read_dir(&home.store).into_iter().flatten().flatten();
        let now = BTreeSet::from_iter(entries.map(|entry| entry.file_name()));
        (failures, files) = (if now == files { failures + 1 } else { 1 }, now);
        if failures == LIKE_FAILURES {
            return Err(error);
        }
    }
    bail!(Io, "the files of {} change too fast to be opened for reading only", home.store.display())
}

struct Overlay {
    stored: RocksKv,
    changes: Mutex<BTreeMap<Vec<u8>, Option<Vec<u8>>>>,
}

impl Kv for Overlay {
    fn instance(&self) -> Result<Option<String>> {
        self.stored.instance()
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.changes.lock().get(key).cloned().map_or_else(|| self.stored.get(key), Ok)
    }

    fn scan(&self, prefix: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let mut pairs = BTreeMap::from_iter(self.stored.scan(prefix)?);
        for (key, value) in self
            .changes
            .lock()
            .range(prefix.to_vec()..)
            .take_while(|(key, _)| key.starts_with(prefix))
        {
            match value {
                Some(value) => pairs.insert(key.clone(), value.clone()),
                None => pairs.remove(key),
            };
        }
        Ok(pairs.into_iter().collect())
    }

    fn write(&self, batch: KvBatch) -> Result<()> {
        for (key, value) in batch {
            // So that the pins of a long life leave nothing behind.
            if value.is_none() && self.stored.get(&key)?.is_none() {
                self.changes.lock().remove(&key);
            } else {
                self.changes.lock().insert(key, value);
            }
        }
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }
}
