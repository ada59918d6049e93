//! What all handles on one opened warehouse share.
//!
//! Warehouse and table handles hold a [`Link`], which closing cuts. Transactions and scans hold the
//! [`Connection`] itself, so that they keep their snapshots, and the warehouse stays open, until they end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use skep_compactor::{Background, Upkeep};
use skep_core::{Error, ErrorKind, PartitionPath, Result, TableId, TableSnapshot, error};
use skep_delta::{ForeignVersion, Publisher};
use skep_layout::WarehouseDir;
use skep_metastore::Metastore;
use skep_metastore::remote::Errand;
use skep_reader::ScanRequest;
use skep_txn::{Committed, PinId, Scope};

use crate::Options;
use crate::publishing::Publishing;

/// A Worker reports no progress while it syncs a file.
const LEAST_WAIT_FOR_WORKER: Duration = Duration::from_secs(10);

/// An open warehouse.
pub struct Connection {
    background: Mutex<Option<Background>>,
    owes_share: AtomicBool,
    pub(crate) publishing: Publishing,
    /// Its compactor.
    pub upkeep: Arc<Upkeep>,
    /// Its state.
    pub metastore: Metastore,
    /// Its directory.
    pub dir: WarehouseDir,
    pub(crate) options: Options,
}

impl Connection {
    pub(crate) fn start(metastore: Metastore, dir: WarehouseDir, options: Options) -> Result<Link> {
        let options = Options {
            background_compaction: options.background_compaction && !metastore.is_read_only(),
            ..options
        };
        let patience = options.lock_wait.max(LEAST_WAIT_FOR_WORKER);
        let upkeep =
            Arc::new(Upkeep::new(metastore.clone(), dir.clone(), options.threads, patience));
        let has_background = options.background_compaction && !metastore.is_remote();
        let background = has_background.then(|| Background::start(&upkeep)).transpose()?;
        let publisher = Publisher::new(metastore.clone(), dir.clone());
        let publishing = Publishing::new(publisher, background.as_ref(), metastore.is_remote())?;
        let background = Mutex::new(background);
        let owes_share = has_background.into();
        let connection =
            Arc::new(Self { background, owes_share, publishing, upkeep, metastore, dir, options });
        Ok(Link(Arc::new(Mutex::new(Some(connection)))))
    }

    pub(crate) fn pin(self: &Arc<Self>, scope: Scope) -> Result<Arc<Pin>> {
        Ok(self.adopt_pin(self.metastore.pin(self.metastore.session(), scope)?))
    }

    pub(crate) fn adopt_pin(self: &Arc<Self>, id: PinId) -> Arc<Pin> {
        Arc::new(Pin {
            connection: self.clone(),
            id,
            reads: OnceLock::new(),
            is_of_job: false.into(),
            foreign: Mutex::default(),
        })
    }

    /// Says that there may be compaction or cleaning to do.
    pub fn wake_upkeep(&self) {
        if !self.metastore.is_inherited() {
            self.background.lock().iter().for_each(Background::wake);
        }
    }

    pub(crate) fn help_after(&self, commit: &Committed) {
        self.publishing.owe(&commit.to_publish);
        for crowded in commit.crowded.iter().filter(|_| self.options.background_compaction) {
            self.try_errand(Errand::Relieve(crowded.clone()));
        }
    }

    /// Takes on the publishing of a client's commit.
    pub fn publish_for_client(&self, commit: &Committed) {
        self.publishing.owe(&commit.to_publish);
    }

    pub(crate) fn stop_background(&self) {
        // Joined outside the mutex, so that no committer waits for it.
        let background = self.background.lock().take();
        drop(background);
        self.publishing.stop();
    }

    /// Stops the background threads, does this process's share of their work, and publishes its commits.
    pub(crate) fn wind_down(&self) -> Result<()> {
        if self.metastore.is_inherited() {
            // The threads stayed in the parent.
            std::mem::forget(self.background.try_lock().and_then(|mut it| it.take()));
            self.publishing.disown();
            return Ok(());
        }
        self.stop_background();
        if !self.owes_share.swap(false, Ordering::Relaxed) {
            return self.publish_at_close(false);
        }
        self.publish_ahead();
        let share = self.upkeep.do_share();
        self.publish_at_close(true).and(share)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.wind_down().unwrap_or_else(|error| log::warn!("{error}"));
    }
}

#[derive(Clone)]
pub(crate) struct Link(Arc<Mutex<Option<Arc<Connection>>>>);

impl Link {
    pub(crate) fn connection(&self) -> Result<Arc<Connection>> {
        self.0.lock().clone().ok_or_else(|| error!(Invalid, "the warehouse is closed"))
    }

    pub(crate) fn cut(&self) -> Option<Arc<Connection>> {
        self.0.lock().take()
    }
}

/// A snapshot that the cleaner honours until this is dropped, or until its job ends.
pub(crate) struct Pin {
    pub(crate) connection: Arc<Connection>,
    pub(crate) id: PinId,
    /// Set for a serializable transaction: each table read, with the partitions that no read covered.
    pub(crate) reads: OnceLock<Mutex<BTreeMap<TableId, BTreeSet<PartitionPath>>>>,
    /// Whether it outlives this process.
    pub(crate) is_of_job: AtomicBool,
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
        if !*self.is_of_job.get_mut() {
            // This fails only once the metastore has stopped, and then recovery releases it.
            let _ = self.connection.metastore.unpin(self.id);
        }
    }
}
