//! When a connection writes Delta logs: beside its commits, as it closes, and when it is asked to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skep_core::{Ownership, Result, TableDef, TableId};
use skep_delta::{Background, Chore, Outcome, Publisher};
use skep_metastore::remote::Errand;

use crate::connection::Connection;

/// How long to wait for another publisher, which has a log for one version at a time.
const PATIENCE: Duration = Duration::from_secs(30);
/// How often to compact for a log, while others may go on deleting.
const COMPACTION_ROUNDS: usize = 4;

/// A connection's part in keeping up the logs.
pub(crate) struct Publishing {
    publisher: Arc<Publisher>,
    thread: Mutex<Thread>,
    /// The tables with logs that this connection has committed to.
    owed: Mutex<BTreeSet<TableId>>,
}

enum Thread {
    /// A connection that does nothing unasked starts it with its first commit to such a table.
    NotStarted,
    Running(Background),
    Stopped,
}

impl Publishing {
    /// Starts the thread if there is a compactor beside it. A server publishes for its clients.
    pub(crate) fn new(
        publisher: Publisher,
        compactor: Option<&skep_compactor::Background>,
        is_remote: bool,
    ) -> Result<Self> {
        let publisher = Arc::new(publisher);
        let thread = match compactor {
            _ if is_remote => Thread::Stopped,
            Some(it) => Thread::Running(Background::start(publisher.clone(), it.waker())?),
            None => Thread::NotStarted,
        };
        Ok(Self { publisher, thread: Mutex::new(thread), owed: Mutex::default() })
    }

    /// Says that these tables' logs lack a commit of this connection.
    pub(crate) fn owe(&self, tables: &[TableId]) {
        if tables.is_empty() {
            return;
        }
        self.owed.lock().extend(tables);
        let mut thread = self.thread.lock();
        if let Thread::NotStarted = *thread {
            match Background::start(self.publisher.clone(), || ()) {
                Ok(started) => *thread = Thread::Running(started),
                Err(error) => log::warn!("{error}"),
            }
        }
        if let Thread::Running(thread) = &*thread {
            thread.wake();
        }
    }

    fn patience_for(&self, table: TableId) -> Duration {
        if self.owed.lock().contains(&table) { PATIENCE } else { Duration::ZERO }
    }

    pub(crate) fn stop(&self) {
        // Joined outside the mutex, so that no committer waits for it.
        let thread = std::mem::replace(&mut *self.thread.lock(), Thread::Stopped);
        drop(thread);
    }

    /// For a forked child, whose parent has the thread.
    pub(crate) fn disown(&self) {
        let thread = self.thread.try_lock();
        std::mem::forget(thread.map(|mut thread| std::mem::replace(&mut *thread, Thread::Stopped)));
    }
}

impl Connection {
    /// Its publisher, to be run a step at a time.
    pub fn publisher(&self) -> &Publisher {
        &self.publishing.publisher
    }

    fn tables_behind(&self) -> Result<Vec<TableId>> {
        let tables = self.metastore.logged_tables()?;
        Ok(tables.iter().filter(|it| it.is_behind).map(|it| it.table).collect())
    }

    /// Publishes commits before a compaction can be folded in with them, and queues the compactions
    /// that logs wait for. What goes wrong is for the next attempt to report.
    pub(crate) fn publish_ahead(&self) {
        for table in self.tables_behind().unwrap_or_default() {
            let patience = self.publishing.patience_for(table);
            match patience.is_zero() {
                false => drop(self.run_errand(Errand::Publish(table))),
                true if self.metastore.is_remote() => {}
                true => drop(self.publisher().publish(table, Chore::Follow, patience)),
            }
        }
    }

    /// Runs a compaction that was asked for, and gives it a Delta version of its own.
    pub(crate) fn publishing_around<T>(&self, table: &TableDef, compact: impl FnOnce() -> T) -> T {
        let has_stopped = || matches!(*self.publishing.thread.lock(), Thread::Stopped);
        if !table.is_delta || (!self.metastore.is_remote() && has_stopped()) {
            return compact();
        }
        let publish = || drop(self.run_errand(Errand::Publish(table.id)));
        publish();
        let compacted = compact();
        publish();
        // In case that failed, or the compaction has only been queued.
        self.publishing.owe(&[table.id]);
        compacted
    }

    /// Publishes this connection's commits, and with `others_too` whatever else nobody is publishing.
    /// A log that has to wait is a warning. Only the failure of one that is owed is an error.
    pub(crate) fn publish_at_close(&self, others_too: bool) -> Result<()> {
        let owed = std::mem::take(&mut *self.publishing.owed.lock());
        if owed.is_empty() && !others_too {
            return Ok(());
        }
        let mut outcome = Ok(());
        for table in self.tables_behind()? {
            let is_owed = owed.contains(&table);
            if !is_owed && !others_too {
                continue;
            }
            if self.metastore.is_remote() {
                self.try_errand(Errand::Publish(table));
                continue;
            }
            let patience = if is_owed { PATIENCE } else { Duration::ZERO };
            match self.publisher().publish(table, Chore::Follow, patience) {
                Ok(Outcome::Busy(_) | Outcome::Barred(_)) if !is_owed => {}
                Err(error) if is_owed && outcome.is_ok() => outcome = Err(error),
                published => warn_of(published),
            }
        }
        outcome
    }

    /// Publishes a table, and runs the compactions that this takes.
    fn publish_fully(&self, table: TableId, chore: Chore) -> Result<Outcome> {
        for _ in 0..COMPACTION_ROUNDS {
            match self.publisher().publish(table, chore, PATIENCE)? {
                Outcome::Waiting(waiting) if !waiting.requests.is_empty() => {
                    waiting.requests.iter().try_for_each(|it| self.upkeep.finish(*it))?
                }
                outcome => return Ok(outcome),
            }
        }
        self.publisher().publish(table, chore, PATIENCE)
    }

    /// See [`Warehouse::maintain`](crate::Warehouse::maintain). The first error is returned at the end.
    pub(crate) fn maintain(&self) -> Result<()> {
        self.publish_ahead();
        let mut outcome = self.upkeep.maintain();
        let tables = self.metastore.logged_tables()?;
        for logged in &tables {
            match self.publish_fully(logged.table, Chore::Tidy) {
                Ok(Outcome::Barred(_)) if !logged.is_behind => {}
                Err(error) if outcome.is_ok() => outcome = Err(error),
                published => warn_of(published),
            }
        }
        // For what the logs have just let go of.
        if tables.is_empty() { outcome } else { outcome.and(self.upkeep.cleaner.step().map(drop)) }
    }

    /// Completes the log of a table whose writers are locked out. No publisher's pin then keeps the
    /// cleaner from its directory.
    pub(crate) fn complete_log(&self, table: &TableDef) -> Result<()> {
        let stays = table.ownership == Ownership::External
            && table.settings().is_ok_and(|settings| !settings.purge);
        if !stays {
            return self.publish(table.id, Chore::Follow).or(Ok(()));
        }
        match self.publish_fully(table.id, Chore::Follow)? {
            Outcome::Barred(_) => Ok(()),
            published => published.into_lag().map_or(Ok(()), Err),
        }
    }

    /// Brings a table's log up to date, or says why it is still behind.
    pub(crate) fn publish(&self, table: TableId, chore: Chore) -> Result<()> {
        self.publisher().publish(table, chore, PATIENCE)?.into_lag().map_or(Ok(()), Err)
    }
}

fn warn_of(published: Result<Outcome>) {
    if let Some(why) = published.map_or_else(Some, Outcome::into_lag) {
        log::warn!("{why}");
    }
}
