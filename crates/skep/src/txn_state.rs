//! The client's side of an open transaction: what it has written so far, and what it therefore sees.
//! The metastore learns of its directories only at commit.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use skep_core::{
    CatalogChange, ErrorKind, Result, TableDef, TableId, TableName, TableSnapshot, TxnId, bail,
    error, interrupt,
};
use skep_layout::InsertTask;
use skep_reader::filter::Filter;
use skep_txn::{AppVersion, Lock, LockKind, Resource, Scope, TableChange, Touched, WriteKind};

use crate::connection::Connection;
use crate::pin::Pin;

/// Aborts when dropped, unless it has committed.
pub struct TxnState {
    pub(crate) id: TxnId,
    pub(crate) pin: Arc<Pin>,
    pub(crate) app: Option<AppVersion>,
    /// Changes to the catalog other than the definitions in `tables`.
    pub(crate) catalog: Vec<CatalogChange>,
    pub(crate) tables: BTreeMap<TableId, Pending>,
    pub(crate) touched: Touched,
    pub(crate) redo_bytes: u64,
    /// A lone statement's table at its snapshot and its lock on that, which it need not ask for again.
    pub(crate) known: Option<(Arc<TableDef>, Lock)>,
    /// Set while a statement runs, and left set if it may have left files behind.
    pub(crate) is_doomed: bool,
    pub(crate) has_ended: bool,
}

/// A transaction's work on one table.
#[derive(Default)]
pub(crate) struct Pending {
    /// The definition, if this transaction made or changed it.
    pub(crate) def: Option<Arc<TableDef>>,
    pub(crate) is_new: bool,
    pub(crate) change: TableChange,
    /// It conflicts with any row added since its snapshot that matches one of these.
    pub(crate) guards: Vec<Arc<dyn Filter>>,
    /// Whether it overwrote something, which is a change even if no row was there or is now.
    pub(crate) overwrites: bool,
    /// The last write id and statement id that it took.
    pub(crate) newest: Option<(WriteKind, InsertTask)>,
    /// Whether some row that it updated will show only its old version or only its new one.
    pub(crate) splits_updates: bool,
}

impl Pending {
    pub(crate) fn note(&mut self, operation: &str) {
        if !self.change.operations.iter().any(|known| known == operation) {
            self.change.operations.push(operation.into());
        }
    }
}

impl TxnState {
    /// Opens a transaction.
    pub fn begin(
        connection: &Arc<Connection>,
        scope: Scope,
        app: Option<AppVersion>,
    ) -> Result<Self> {
        let begun = connection.metastore.begin(connection.metastore.session(), scope)?;
        Ok(Self::resume(begun.txn, connection.adopt_pin(begun.pin), app))
    }

    /// The state of an open transaction, with nothing written.
    pub(crate) fn resume(id: TxnId, pin: Arc<Pin>, app: Option<AppVersion>) -> Self {
        let (catalog, tables, touched, redo_bytes, known) = Default::default();
        Self {
            id,
            pin,
            app,
            catalog,
            tables,
            touched,
            redo_bytes,
            known,
            is_doomed: false,
            has_ended: false,
        }
    }

    pub(crate) fn connection(&self) -> &Arc<Connection> {
        &self.pin.connection
    }

    pub(crate) fn check_usable(&self) -> Result<()> {
        if self.is_doomed {
            self.pin.check()?;
            bail!(
                Invalid,
                "a failed statement could not be undone, so transaction {} can only be rolled back",
                self.id
            );
        }
        Ok(())
    }

    pub(crate) fn lock(&self, resource: Resource, kind: LockKind) -> Result<()> {
        self.lock_within(resource, kind, self.connection().options.lock_wait)
    }

    /// As [`lock`](Self::lock), but for a lock that it began with it does not check that it is still open.
    pub(crate) fn lock_once(&self, lock: Lock) -> Result<()> {
        match &self.known {
            Some((_, held)) if held.covers(&lock) => Ok(()),
            _ => self.lock(lock.resource, lock.kind),
        }
    }

    pub(crate) fn lock_within(
        &self,
        resource: Resource,
        kind: LockKind,
        wait: Duration,
    ) -> Result<()> {
        let (metastore, id, lock) =
            (&self.connection().metastore, self.id, Lock { resource, kind });
        if !interrupt::is_watched() {
            return metastore.lock(id, lock, wait);
        }
        match metastore.lock(id, lock.clone(), Duration::ZERO) {
            Err(taken) if taken.kind() == ErrorKind::Conflict => {}
            outcome => return outcome,
        }
        // Another thread waits, and keeps the place in the queue, while this one stays interruptible.
        std::thread::scope(|scope| {
            let (sender, outcome) = mpsc::channel();
            std::thread::Builder::new()
                .spawn_scoped(scope, move || sender.send(metastore.lock(id, lock, wait)))?;
            loop {
                match outcome.recv_timeout(interrupt::POLL) {
                    // Only the end of the transaction ends its wait.
                    Err(mpsc::RecvTimeoutError::Timeout) => {
                        interrupt::check().inspect_err(|_| drop(metastore.abort(id, None)))?
                    }
                    ended => return ended.map_err(|_| error!(Io, "the wait for a lock failed"))?,
                }
            }
        })
    }

    /// A table's definition, as this transaction sees it.
    pub fn table(&self, id: TableId) -> Result<Arc<TableDef>> {
        let known = self.known.as_ref().map(|(def, _)| def).filter(|def| def.id == id);
        match self.tables.get(&id).and_then(|pending| pending.def.as_ref()).or(known) {
            Some(def) => Ok(def.clone()),
            None => self.connection().metastore.table(Some(self.pin.id), id),
        }
    }

    /// The table of this name, as this transaction sees it.
    pub fn find_table(&self, name: TableName) -> Result<Arc<TableDef>> {
        let folded = name.folded();
        match self
            .tables
            .values()
            .filter_map(|pending| pending.def.as_ref())
            .find(|def| def.name.folded() == folded)
        {
            Some(own) => Ok(own.clone()),
            None => self.connection().metastore.find_table(Some(self.pin.id), name),
        }
    }

    /// Whether rolling back would lose anything.
    pub fn has_written(&self) -> bool {
        self.tables.values().any(|pending| pending.def.is_some() || !pending.change.dirs.is_empty())
    }

    pub(crate) fn is_new(&self, id: TableId) -> bool {
        self.tables.get(&id).is_some_and(|pending| pending.is_new)
    }

    /// The table at the transaction's snapshot, with its own writes on top.
    pub(crate) fn snapshot(&self, id: TableId) -> Result<TableSnapshot> {
        self.reader_of(|other| other == id).snapshot(id)
    }

    /// Says whether it was still open.
    pub(crate) fn abort(&mut self) -> Result<bool> {
        if std::mem::replace(&mut self.has_ended, true) {
            return Ok(false);
        }
        // A statement that panicked did not say where it had written.
        let touched = (!self.is_doomed).then(|| std::mem::take(&mut self.touched));
        self.connection().metastore.abort(self.id, touched)
    }
}

impl Drop for TxnState {
    fn drop(&mut self) {
        // This fails only once the metastore has stopped, and then recovery aborts it.
        let _ = self.abort();
        if !self.tables.is_empty() || !self.catalog.is_empty() {
            self.connection().wake_upkeep();
        }
    }
}
