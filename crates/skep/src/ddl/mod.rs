//! Changes to the catalog, and what they do to directories.

mod create;
mod data_root;
mod drop;
mod places;
mod relocate;

use std::sync::Arc;

use arrow::datatypes::Field;
pub use create::{NewTable, define_plain};
pub use data_root::warehouse_dir;
pub(crate) use data_root::{resolve_root, take_root};
pub(crate) use places::as_text;
use skep_catalog::{add_columns, define_database};
use skep_core::{CatalogChange, DatabaseDef, Result, TableDef, TableId, join};
use skep_txn::{LockKind, Resource, Scope};

use crate::alone::Alone;
use crate::connection::Connection;
use crate::txn_state::TxnState;

/// The alterations that change only what the catalog says, and so also suit another writer's table.
const OF_THE_CATALOG: [&str; 2] = ["RENAME TABLE", "SET LOCATION"];

fn check_alterable(table: &TableDef, operation: &str) -> Result<()> {
    if OF_THE_CATALOG.contains(&operation) { Ok(()) } else { table.check_not_foreign() }
}

impl TxnState {
    /// Gives a table a new definition, once no other transaction is writing to it.
    pub fn alter_table(
        &mut self,
        id: TableId,
        operation: &str,
        alter: impl FnOnce(&TableDef) -> Result<TableDef>,
    ) -> Result<()> {
        self.check_usable()?;
        let table = self.table(id)?;
        check_alterable(&table, operation)?;
        let altered = alter(&table)?;
        self.lock(Resource::table(&table), LockKind::Exclusive)?;
        if altered.settings()?.purge && !table.settings()?.purge {
            self.connection().check_place(&altered)?;
        }
        let pending = self.tables.entry(id).or_default();
        pending.def = Some(Arc::new(altered));
        pending.note(operation);
        Ok(())
    }

    /// Adds columns, if there are any, for a statement that fills them. They go again if it fails.
    pub fn with_columns<T>(
        &mut self,
        id: TableId,
        fields: &[Field],
        statement: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if fields.is_empty() {
            return statement(self);
        }
        let before = self.tables.get(&id).map(|it| (it.def.clone(), it.change.operations.clone()));
        self.alter_table(id, "ADD COLUMNS", |table| add_columns(table, fields))?;
        statement(self).inspect_err(|_| {
            let pending = self.tables.entry(id).or_default();
            (pending.def, pending.change.operations) = before.unwrap_or_default();
        })
    }
}

impl Connection {
    /// As [`TxnState::alter_table`], in a transaction of its own.
    pub fn alter_table(
        self: &Arc<Self>,
        id: TableId,
        operation: &str,
        alter: impl Fn(&TableDef) -> Result<TableDef>,
    ) -> Result<()> {
        // A bad request is refused without waiting for the lock.
        let table = self.metastore.table(None, id)?;
        check_alterable(&table, operation)?;
        alter(&table)?;
        self.run_alone(id, Alone::DDL, |txn| txn.alter_table(id, operation, &alter)).map(drop)
    }

    /// Creates a database, whose tables go under `location` or else in the warehouse.
    pub fn create_database(
        self: &Arc<Self>,
        name: String,
        location: Option<&str>,
        describe: impl FnOnce(DatabaseDef) -> DatabaseDef,
    ) -> Result<()> {
        let mut database = describe(define_database(name)?);
        if let Some(path) = location {
            database.location = self.database_location(path)?;
        } else if let Some(root) = self.data_root()? {
            database.location = join(&root, &database.location);
        }
        let mut txn = self.begin_ddl()?;
        txn.catalog.push(CatalogChange::CreateDatabase(database));
        txn.commit().map(drop)
    }

    /// A transaction that reads no table's rows.
    pub(crate) fn begin_ddl(self: &Arc<Self>) -> Result<TxnState> {
        TxnState::begin(self, Scope::Tables(Default::default()), None)
    }
}
