//! What all handles on one opened warehouse share.
//!
//! Warehouse and table handles hold a [`Link`], which closing cuts. Transactions and scans hold the
//! [`Connection`] itself, so that they keep their snapshots, and the warehouse stays open, until they end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use skep_compactor::{Background, Upkeep};
use skep_core::{Result, TxnId, error};
use skep_delta::Publisher;
use skep_layout::WarehouseDir;
use skep_metastore::Metastore;
use skep_metastore::remote::Errand;
use skep_reader::Cache;
use skep_txn::{Committed, PinId, Scope};

use crate::Options;
use crate::pin::Pin;
use crate::publishing::Publishing;
use crate::redo::Redo;

/// A Worker reports no progress while it syncs a file.
const LEAST_WAIT_FOR_WORKER: Duration = Duration::from_secs(10);

/// An open warehouse.
pub struct Connection {
    background: Mutex<Option<Background>>,
    owes_share: AtomicBool,
    pub(crate) redo: Redo,
    pub(crate) publishing: Publishing,
    /// Its compactor, for tests to run a step at a time.
    pub upkeep: Arc<Upkeep>,
    /// Its state. Outside this crate, only the server and tests go to it directly.
    pub metastore: Metastore,
    /// Its directory.
    pub dir: WarehouseDir,
    pub(crate) cache: Cache,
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
        let background =
            has_background.then(|| Background::start(&upkeep, dir.path())).transpose()?;
        let publisher = Publisher::new(metastore.clone(), dir.clone());
        let publishing = Publishing::new(publisher, background.as_ref(), metastore.is_remote())?;
        let background = Mutex::new(background);
        let owes_share = has_background.into();
        let redo = Redo::new(has_background);
        let connection = Arc::new(Self {
            background,
            owes_share,
            redo,
            publishing,
            upkeep,
            metastore,
            dir,
            cache: Cache::new(),
            options,
        });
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
            is_released: false.into(),
            foreign: Mutex::default(),
        })
    }

    /// Aborts other people's transactions, so that what they held back can go on.
    pub fn abort_transactions(&self, txns: Vec<TxnId>) -> Result<()> {
        self.metastore.abort_by_hand(txns)?;
        self.wake_upkeep();
        Ok(())
    }

    /// Says that there may be compaction or cleaning to do.
    pub fn wake_upkeep(&self) {
        if !self.metastore.is_inherited() {
            self.background.lock().iter().for_each(Background::wake);
        }
    }

    pub(crate) fn help_after(&self, commit: &Committed) {
        self.redo.heed(commit);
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
        self.redo.stop();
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
        let owes_share = self.owes_share.swap(false, Ordering::Relaxed);
        if owes_share {
            self.publish_ahead();
        }
        let share = if owes_share { self.upkeep.do_share() } else { Ok(()) };
        if self.redo.take_debt()
            && let Err(error) = self.upkeep.write_redo(None)
        {
            log::warn!("some small files are held only by the metastore for now: {error}");
        }
        self.publish_at_close(owes_share).and(share)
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
