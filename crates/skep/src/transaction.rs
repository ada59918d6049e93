use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::Schema;
use parking_lot::ReentrantMutex;
use skep_catalog::parse_table_name;
use skep_core::{Error, Result, TableId, TxnId, error};
use skep_txn::Scope;

use crate::connection::Connection;
use crate::txn_state::TxnState;
use crate::{Isolation, Table, TableOptions, TransactionOptions};

const LEAST_PATIENCE: Duration = Duration::from_secs(5);
const MOST_PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);

/// A transaction's state, shared with its table handles. Threads take turns at it. The mutex is
/// re-entrant so that a frame which calls back into the transaction gets an error and does not hang.
#[derive(Clone)]
pub(crate) struct SharedTxn {
    slot: Arc<ReentrantMutex<RefCell<Option<TxnState>>>>,
    /// How long a statement waits for its turn. The one before may be waiting for it, through its frame.
    patience: Duration,
}

fn has_ended() -> Error {
    error!(Invalid, "the transaction has ended")
}

impl SharedTxn {
    fn with_slot<T>(&self, work: impl FnOnce(&mut Option<TxnState>) -> Result<T>) -> Result<T> {
        let turn = self.slot.lock();
        let mut slot = turn.try_borrow_mut().map_err(|_| {
            error!(Invalid, "a transaction cannot be used from within its own statement")
        })?;
        work(&mut slot)
    }

    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut TxnState) -> Result<T>) -> Result<T> {
        let _turn = self.slot.try_lock_for(self.patience).ok_or_else(|| {
            error!(
                Conflict,
                "another statement of the transaction is still running after {:?}", self.patience
            )
        })?;
        self.with_slot(|slot| work(slot.as_mut().ok_or_else(has_ended)?))
    }

    fn take(&self) -> Result<TxnState> {
        self.with_slot(|slot| slot.take().ok_or_else(has_ended))
    }
}

/// Any number of statements on any number of tables, which see one snapshot and their own writes,
/// and which commit together or not at all. Dropping it rolls it back.
///
/// A statement that fails leaves nothing behind, and the transaction can go on.
///
#[doc = include_str!("example_orders.md")]
/// let txn = warehouse.transaction()?;
/// let (moving, first) = (txn.table("orders")?, || skep::filter::eq("id", 1));
/// let archive = txn.create_table("archive", rows.schema_ref(), Default::default())?;
/// archive.append(moving.scan().filter(first()).read()?)?;
/// moving.delete(first())?;
///
/// assert_eq!(orders.count()?, 2); // nobody else sees any of it yet
/// txn.commit()?;
/// assert_eq!((orders.count()?, warehouse.table("archive")?.count()?), (1, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a transaction that is dropped is rolled back"]
pub struct Transaction {
    id: TxnId,
    pub(crate) state: SharedTxn,
}

/// What a transaction committed.
#[derive(Clone, Debug)]
pub struct Commit {
    pub(crate) versions: BTreeMap<TableId, u64>,
}

impl Commit {
    /// The version that it gave the table. `None` if it did not change that table.
    pub fn version(&self, table: &Table) -> Option<u64> {
        self.versions.get(&table.id).copied()
    }
}

impl Transaction {
    pub(crate) fn begin(
        connection: &Arc<Connection>,
        scope: Scope,
        options: TransactionOptions,
    ) -> Result<Self> {
        let state = TxnState::begin(connection, scope, options.app)?;
        if options.isolation == Isolation::Serializable {
            state.pin.reads.get_or_init(Default::default);
        }
        Ok(Self {
            id: state.id,
            state: SharedTxn {
                patience: connection.options.lock_wait.clamp(LEAST_PATIENCE, MOST_PATIENCE),
                slot: Arc::new(ReentrantMutex::new(RefCell::new(Some(state)))),
            },
        })
    }

    /// Its id within the warehouse.
    pub fn id(&self) -> i64 {
        self.id.0
    }

    /// The table that had this name at the snapshot. Its calls are statements of this transaction.
    pub fn table(&self, name: &str) -> Result<Table> {
        let table = self.state.with(|txn| txn.find_table(parse_table_name(name)?))?;
        Ok(Table::within(self.state.clone(), table.id))
    }

    /// Creates a table that others see once this transaction commits.
    pub fn create_table(
        &self,
        name: &str,
        schema: &Schema,
        options: TableOptions,
    ) -> Result<Table> {
        let id = self.state.with(|txn| txn.create_table(&options.for_table(name, schema)?))?;
        Ok(Table::within(self.state.clone(), id))
    }

    /// Makes all its writes durable and visible at once. After any error but `CommitUnknown` it has
    /// been rolled back, and after a `Conflict` it is worth running again from the start.
    pub fn commit(self) -> Result<Commit> {
        Ok(Commit { versions: self.state.take()?.commit()?.versions })
    }

    /// Undoes all its writes.
    pub fn rollback(self) -> Result<()> {
        self.state.take()?.abort().map(drop)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // Table handles may outlive it, and must not keep it open.
        drop(self.state.take());
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transaction").field(&self.id.0).finish()
    }
}
