//! Statements that are transactions of their own.

use std::sync::Arc;
use std::time::Duration;

use skep_core::{Result, TableId, TableKind, interrupt};
use skep_txn::{BegunAlone, Lock, LockKind, Resource, Scope};

use crate::connection::Connection;
use crate::txn_state::TxnState;

const ATTEMPTS: u32 = 16;
/// Every so many attempts a lone statement tries to have the table to itself, which ends its conflicts.
const EXCLUSIVE_EVERY: u32 = 4;
/// Short, since other writers queue behind it, and an idle transaction may hold the table for long.
const EXCLUSIVE_WAIT: Duration = Duration::from_millis(500);

/// How a statement outside a transaction takes its table.
#[derive(Clone, Copy)]
pub struct Alone {
    /// The lock on the table.
    pub lock: LockKind,
    /// Whether it reads other tables too.
    pub reads_others: bool,
    /// Whether it can be run again after a conflict, which one that consumes a stream cannot.
    pub retries: bool,
}

impl Alone {
    /// For a change to a table's definition.
    pub const DDL: Self = Self { lock: LockKind::Exclusive, reads_others: false, retries: false };
}

impl Connection {
    /// Runs a statement as a transaction of its own, on a snapshot taken after its lock. Returns its
    /// result and the table's version.
    pub fn run_alone<T>(
        self: &Arc<Self>,
        table: TableId,
        alone: Alone,
        mut statement: impl FnMut(&mut TxnState) -> Result<T>,
    ) -> Result<(T, u64)> {
        let mut attempt = 1;
        loop {
            let scope = if alone.reads_others { Scope::All } else { Scope::of(table) };
            let is_greedy = attempt % EXCLUSIVE_EVERY == 0;
            let at_once =
                if is_greedy { alone.lock.max(LockKind::ExclusiveWrite) } else { alone.lock };
            let BegunAlone { begun, table: def, version } =
                self.metastore.begin_alone(self.metastore.session(), scope, table, at_once)?;
            let mut txn = TxnState::resume(begun.txn, self.adopt_pin(begun.pin), None);
            let resource = Resource::table(&def);
            let unchanged = match version {
                Some(version) => {
                    txn.known = Some((def.clone(), Lock { resource, kind: at_once }));
                    version
                }
                None => {
                    let wait = EXCLUSIVE_WAIT.min(self.options.lock_wait);
                    if !is_greedy || txn.lock_within(resource.clone(), at_once, wait).is_err() {
                        interrupt::check()?;
                        txn.lock(resource, alone.lock)?;
                    }
                    self.metastore.refresh(txn.id)?;
                    self.metastore.version(Some(txn.pin.id), table)?
                }
            };
            let value = statement(&mut txn)?;
            // An insert's plain files are in place by now, and no failure to commit could undo that.
            if def.kind == TableKind::Plain && txn.tables.is_empty() && txn.catalog.is_empty() {
                return Ok((value, unchanged));
            }
            let outcome = txn.send_commit();
            if !(alone.retries && attempt < ATTEMPTS && txn.gives_way(&outcome)) {
                let versions = txn.conclude(outcome)?.versions;
                return Ok((value, versions.get(&table).copied().unwrap_or(unchanged)));
            }
            attempt += 1;
        }
    }
}
