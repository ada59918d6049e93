//! The warehouse as of now, outside any snapshot: what SHOW lists, and what the program asks before it acts.

use std::sync::Arc;

use skep_core::{DatabaseDef, Result, TableDef, TableId, TableName, if_found, is_within};
use skep_txn::{Compaction, DroppedTable, Inventory, Tenancy, TxnInfo};

use crate::connection::Connection;

impl Connection {
    /// Every database.
    pub fn databases(&self) -> Result<Vec<DatabaseDef>> {
        self.metastore.databases()
    }

    /// Whether there is a database of this name.
    pub fn has_database(&self, name: &str) -> Result<bool> {
        Ok(if_found(self.metastore.database(name.into()))?.is_some())
    }

    /// The table of this name, if there is one.
    pub fn table_named(&self, name: &TableName) -> Result<Option<Arc<TableDef>>> {
        if_found(self.metastore.find_table(None, name.clone()))
    }

    /// `None` if the table has been dropped, or is not yet committed.
    pub fn name_of(&self, table: TableId) -> Result<Option<TableName>> {
        Ok(if_found(self.metastore.table(None, table))?.map(|table| table.name.clone()))
    }

    /// The table's directories and when it was last used. `None` as for [`name_of`](Self::name_of).
    pub fn inventory(&self, table: TableId) -> Result<Option<Inventory>> {
        if_found(self.metastore.inventory(table))
    }

    /// The table in whose directory this resolved path of the caller's lies.
    pub fn tenant_of(&self, path: &str) -> Result<Option<Tenancy>> {
        let dir = self.dir.on_own_disk();
        let holds = |it: &Tenancy| is_within(path, &dir.real_path(&it.site.location));
        Ok(self.metastore.tenancies()?.into_iter().find(holds))
    }

    /// The tables that UNDROP can bring back, in the order in which they were dropped.
    pub fn dropped_tables(&self) -> Result<Vec<DroppedTable>> {
        self.metastore.dropped_tables()
    }

    /// The transactions that are open or aborted, with their locks.
    pub fn transactions(&self) -> Result<Vec<TxnInfo>> {
        self.metastore.transactions()
    }

    /// The compactions that are queued, under way or lately ended.
    pub fn compactions(&self) -> Result<Vec<Compaction>> {
        self.metastore.compactions()
    }
}
