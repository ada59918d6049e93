//! The metastore of a backup.

use std::path::Path;

use skep_core::{Kv, KvBatch, Result};

use crate::rocks::RocksKv;
use crate::sync_mark::SyncMark;

/// Makes a closed metastore of these records in a warehouse's hidden directory, which no process may
/// be using. It is durable once the caller has synced that directory.
pub fn create_copy(hidden: &Path, records: KvBatch) -> Result<()> {
    let path = hidden.join("metastore");
    RocksKv::create(&path)?;
    let store = RocksKv::open(&path, SyncMark::open(hidden.join("synced"))?, false)?;
    store.write(records)?;
    store.sync()
}
