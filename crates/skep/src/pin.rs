//! A snapshot that is held.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use skep_core::{Error, ErrorKind, PartitionPath, Result, TableId, TableSnapshot};
use skep_delta::ForeignVersion;
use skep_reader::{ScanPlan, ScanRequest, plan_scan};
use skep_txn::PinId;

use crate::connection::Connection;

/// A snapshot that the cleaner honours until this is dropped, or until its job ends.
pub(crate) struct Pin {
    pub(crate) connection: Arc<Connection>,
    pub(crate) id: PinId,
    /// Set for a serializable transaction: each table read, with the partitions that no read covered.
    pub(crate) reads: OnceLock<Mutex<BTreeMap<TableId, BTreeSet<PartitionPath>>>>,
    /// Whether it outlives this process.
    pub(crate) is_of_job: AtomicBool,
    /// Whether its transaction's commit has let go of it.
    pub(crate) is_released: AtomicBool,
    /// The version of each other writer's table that has been looked at.
    pub(crate) foreign: Mutex<BTreeMap<TableId, Arc<ForeignVersion>>>,
}

impl Pin {
    /// Fails if it was lost with a lease. What was seen of the files under it then proves nothing.
    pub(crate) fn check(&self) -> Result<()> {
        let metastore = &self.connection.metastore;
        if metastore.is_remote() { metastore.check_pin(self.id) } else { Ok(()) }
    }

    /// The error of a read, unless the true cause is that the snapshot's files are no longer kept.
    pub(crate) fn explain(&self, error: Error) -> Error {
        let is_of_files =
            matches!(error.kind(), ErrorKind::Damaged | ErrorKind::NotFound | ErrorKind::Io);
        let lost = is_of_files.then(|| self.connection.metastore.check_pin(self.id).err());
        lost.flatten().filter(|lost| lost.kind() == ErrorKind::Conflict).unwrap_or(error)
    }

    pub(crate) fn plan(&self, snapshot: &TableSnapshot, request: &ScanRequest) -> Result<ScanPlan> {
        self.note_read(snapshot, request)?;
        let dir = self.connection.dir.table(&snapshot.table.location);
        let mut plan = plan_scan(snapshot, &dir, request)?;
        plan.context.cache = self.connection.cache.clone();
        Ok(plan)
    }

    /// Notes that the rows that `request` selects have been looked at.
    pub(crate) fn note_read(&self, snapshot: &TableSnapshot, request: &ScanRequest) -> Result<()> {
        let Some(reads) = self.reads.get() else { return Ok(()) };
        let unread = skep_reader::partitions_ruled_out(snapshot, request)?;
        reads
            .lock()
            .entry(snapshot.table.id)
            .and_modify(|known| *known = &*known & &unread)
            .or_insert(unread);
        Ok(())
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if !*self.is_of_job.get_mut() && !*self.is_released.get_mut() {
            // This fails only once the metastore has stopped, and then recovery releases it.
            let _ = self.connection.metastore.unpin(self.id);
        }
    }
}
