//! Hive 4's locks, for writers and DDL. Readers take none.
//!
//! Two locks meet when one's resource is or contains the other's. Requests are served in order, so a
//! stream of writers cannot starve an overwrite. A request that would close a cycle of waits fails
//! at once, and any other fails at its wait limit. Locks are held until the transaction ends.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skep_core::{Result, TableDef, TableId, TableName, TxnId, bail, fold_case};

use crate::Manager;
use crate::manager::Locked;
use crate::state::State;

/// What a lock lets others do meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LockKind {
    /// Anything but `Exclusive`.
    SharedRead,
    /// Read, or write with `SharedWrite`.
    SharedWrite,
    /// Only read.
    ExclusiveWrite,
    /// Nothing that takes a lock.
    Exclusive,
}

/// What is locked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    /// The database's name, in lower case.
    pub database: String,
    /// A table in it.
    pub table: Option<TableId>,
    /// A name that no table has yet. It meets only itself.
    pub new_name: Option<String>,
}

impl Resource {
    /// A database with all its tables.
    pub fn database(name: &str) -> Self {
        Self { database: fold_case(name), table: None, new_name: None }
    }

    /// A table with all its partitions.
    pub fn table(table: &TableDef) -> Self {
        Self { table: Some(table.id), ..Self::database(&table.name.database) }
    }

    /// The name of a table that is about to be created.
    pub fn new_name(name: &TableName) -> Self {
        Self { new_name: Some(fold_case(&name.table)), ..Self::database(&name.database) }
    }

    fn meets(&self, other: &Self) -> bool {
        match self.table.zip(other.table) {
            None => self.database == other.database && self.new_name == other.new_name,
            Some((mine, theirs)) => mine == theirs,
        }
    }
}

/// A kind of lock on a resource.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    /// What is locked.
    pub resource: Resource,
    /// How.
    pub kind: LockKind,
}

impl Lock {
    /// Whether its holder has no need of `other`.
    pub fn covers(&self, other: &Lock) -> bool {
        self.resource == other.resource && self.kind >= other.kind
    }

    fn excludes(&self, other: &Lock) -> bool {
        use LockKind::*;
        let (weaker, stronger) =
            if self.kind <= other.kind { (self, other) } else { (other, self) };
        self.resource.meets(&other.resource)
            && match (weaker.kind, stronger.kind) {
                // It only keeps the database itself in place, not the tables in it.
                (SharedRead, Exclusive) => {
                    weaker.resource.table.is_some() || stronger.resource.table.is_none()
                }
                (SharedRead, _) | (SharedWrite, SharedWrite) => false,
                _ => true,
            }
    }
}

impl Manager {
    /// Takes a lock, waiting for up to `wait`. A `Conflict` if it cannot be had.
    pub fn lock(&self, txn: TxnId, lock: Lock, wait: Duration) -> Result<()> {
        let mut state = self.enter()?;
        if state.open_txn(txn)?.locks.iter().any(|held| held.covers(&lock)) {
            return Ok(());
        }
        state.waiting.push((txn, lock.clone()));
        let outcome = self.await_turn(&mut state, txn, &lock, wait);
        state.waiting.retain(|(waiter, _)| *waiter != txn);
        self.released.notify_all();
        outcome?;
        state.update_txn(txn, |txn| {
            txn.locks.push(lock);
            true
        })?;
        self.flush(&mut state)
    }

    fn await_turn(
        &self,
        state: &mut Locked<'_>,
        txn: TxnId,
        lock: &Lock,
        wait: Duration,
    ) -> Result<()> {
        let deadline = self.instant().checked_add(wait);
        loop {
            state.open_txn(txn)?;
            let Some(&blocker) = state.blockers(txn).first() else { return Ok(()) };
            if state.waits_for_itself(txn) {
                bail!(
                    Conflict,
                    "waiting for transaction {blocker} to unlock {} would be a deadlock",
                    state.describe(&lock.resource)
                );
            }
            if !self.wait(state, deadline)? {
                bail!(
                    Conflict,
                    "transaction {blocker} did not unlock {} within {wait:?}",
                    state.describe(&lock.resource)
                );
            }
        }
    }
}

impl State {
    /// Takes a new transaction's first lock if that needs no wait.
    pub(crate) fn try_lock(&mut self, txn: TxnId, lock: Lock) -> Result<bool> {
        self.waiting.push((txn, lock));
        let is_free = self.blockers(txn).is_empty();
        let wanted = self.waiting.pop().map(|(_, lock)| lock).filter(|_| is_free);
        self.update_txn(txn, |txn| {
            txn.locks.extend(wanted);
            is_free
        })?;
        Ok(is_free)
    }

    fn holds_against(&self, holder: TxnId, wanted: &Lock) -> bool {
        self.txns.get(&holder).is_some_and(|txn| txn.locks.iter().any(|held| held.excludes(wanted)))
    }

    /// The transactions that `txn` is waiting for.
    fn blockers(&self, txn: TxnId) -> Vec<TxnId> {
        let Some(place) = self.waiting.iter().position(|(waiter, _)| *waiter == txn) else {
            return Vec::new();
        };
        let wanted = &self.waiting[place].1;
        let holders = self
            .txns
            .keys()
            .copied()
            .filter(|holder| *holder != txn && self.holds_against(*holder, wanted));
        // No use queueing behind a request that is itself waiting for us.
        let ahead = self.waiting[..place]
            .iter()
            .filter(|(_, theirs)| theirs.excludes(wanted) && !self.holds_against(txn, theirs));
        holders.chain(ahead.map(|(waiter, _)| *waiter)).collect()
    }

    fn waits_for_itself(&self, txn: TxnId) -> bool {
        let (mut reached, mut to_visit) = (BTreeSet::new(), vec![txn]);
        while let Some(waiter) = to_visit.pop() {
            to_visit.extend(
                self.blockers(waiter).into_iter().filter(|blocker| reached.insert(*blocker)),
            );
        }
        reached.contains(&txn)
    }

    fn describe(&self, resource: &Resource) -> String {
        match resource.table.and_then(|table| self.table(table).ok()?.def().ok()) {
            Some(def) => def.name.to_string(),
            None => match &resource.new_name {
                Some(name) => format!("{}.{name}", resource.database),
                None => format!("database {}", resource.database),
            },
        }
    }
}
