//! DROP and UNDROP. The commit changes only the catalog; the cleaner sees to the files.

use std::sync::Arc;
use std::time::Duration;

use skep_core::{
    CatalogChange, Ownership, Result, TableDef, TableId, TableName, bail, error, fold_case, is_s3,
};
use skep_layout::{Title, WarehouseDir};
use skep_metastore::remote::Errand;
use skep_txn::{DroppedTable, LockKind, Resource, Shelf};

use crate::alone::Alone;
use crate::connection::Connection;
use crate::txn_state::TxnState;

/// How often UNDROP waits for a cleaner that is moving the table.
const UNDROP_ATTEMPTS: u32 = 100;
const UNDROP_PAUSE: Duration = Duration::from_millis(50);

impl Connection {
    /// Drops a table or a view. With `purge`, a managed table skips the trash.
    pub fn drop_table(self: &Arc<Self>, table: TableId, purge: bool) -> Result<()> {
        let (dropped, _) = self.run_alone(table, Alone::DDL, |txn| {
            txn.catalog.push(CatalogChange::DropTable { table, purge });
            txn.table(table).inspect(|table| self.try_errand(Errand::CompleteLog(table.id)))
        })?;
        self.forget_if_theirs(&dropped);
        self.clean_dropped([table]);
        Ok(())
    }

    /// The tables are dropped whatever becomes of their files, and the cleaner will try again.
    pub fn clean_dropped(&self, tables: impl IntoIterator<Item = TableId>) {
        for table in tables {
            if let Err(error) = self.run_errand(Errand::Vacuum(table, None)) {
                log::warn!("the table is dropped, but its files have yet to be seen to: {error}");
            }
        }
    }

    /// Drops a database, with its tables if `cascade`.
    pub fn drop_database(self: &Arc<Self>, name: &str, cascade: bool) -> Result<()> {
        if fold_case(name) == TableName::DEFAULT_DATABASE {
            bail!(Invalid, "the database '{name}' cannot be dropped");
        }
        let mut txn = self.begin_ddl()?;
        txn.lock(Resource::database(name), LockKind::Exclusive)?;
        self.metastore.refresh(txn.id)?;
        let tables = if cascade {
            self.metastore.tables(Some(txn.pin.id), name.into())?
        } else {
            Vec::new()
        };
        tables.iter().for_each(|table| self.try_errand(Errand::CompleteLog(table.id)));
        let drops =
            tables.iter().map(|table| CatalogChange::DropTable { table: table.id, purge: false });
        txn.catalog.extend(drops.chain([CatalogChange::DropDatabase(name.into())]));
        txn.commit()?;
        tables.iter().for_each(|table| self.forget_if_theirs(table));
        self.clean_dropped(tables.iter().map(|table| table.id));
        Ok(())
    }

    /// Brings back the table of this name that was dropped last.
    pub fn undrop_table(self: &Arc<Self>, name: &TableName) -> Result<()> {
        for _ in 1..UNDROP_ATTEMPTS {
            let mut txn = self.begin_ddl()?;
            let outcome = self.bring_back(&mut txn, name).and_then(|()| txn.send_commit());
            if !txn.gives_way(&outcome) {
                return txn.conclude(outcome).map(drop);
            }
            drop(txn);
            std::thread::sleep(UNDROP_PAUSE);
        }
        self.try_undrop(name)
    }

    /// As [`undrop_table`](Self::undrop_table), but a `Conflict` while a cleaner has the table.
    pub fn try_undrop(self: &Arc<Self>, name: &TableName) -> Result<()> {
        let mut txn = self.begin_ddl()?;
        self.bring_back(&mut txn, name)?;
        txn.commit().map(drop)
    }

    fn bring_back(&self, txn: &mut TxnState, name: &TableName) -> Result<()> {
        txn.check_name_is_free(name).map_err(|why| why.context("rename it first"))?;
        let database = txn.hold_database(name)?;
        let mut dropped = self.metastore.dropped_tables()?.into_iter();
        let hint = "an external table is created again on its LOCATION";
        let not_in_trash = || error!(NotFound, "the trash holds no table {name}; {hint}");
        let found = dropped.rfind(|dropped| dropped.table.name.folded() == name.folded());
        let DroppedTable { table, shelf, .. } = found.ok_or_else(not_in_trash)?;
        let reserve =
            |location: &str| self.metastore.reserve_dropped(txn.id, table.id, location.into());
        let trash = WarehouseDir::trash_location(table.id);
        let is_in_trash = || self.dir.is_in_trash(table.id, &table.location);
        let has_left = shelf == Some(Shelf::Away) || is_in_trash()?;
        // No directory is moved into S3, or within it.
        let is_in_s3 = is_s3(&table.location);
        let location = if has_left && table.ownership == Ownership::Managed && !is_in_s3 {
            let others = self.locations_for(&database, &table.name.table)?;
            self.first_free(
                [table.location.clone()].into_iter().chain(others.filter(|it| !is_s3(it))),
                reserve,
            )?
            .0
        } else {
            reserve(&table.location).map(|()| table.location.clone())?
        };
        // From here on the cleaner leaves the table alone.
        if is_in_trash()? {
            self.dir.move_dir(&trash, &location)?;
            if self.dir.title_to(table.id, &location, table.ownership)? != Title::Ours {
                self.dir.claim(table.id, &location, table.ownership)?;
            }
        } else if table.ownership == Ownership::Managed {
            // An earlier attempt may have moved it and been stopped before it could sync.
            if !is_in_s3 {
                self.dir.finish_move(&trash, &location)?;
            }
        } else if self.dir.manifest_at(&location)?.is_some()
            && self.dir.title_to(table.id, &location, table.ownership)? == Title::Unclaimed
        {
            // The cleaner gave up the directory, and was stopped before it could say so.
            return Err(not_in_trash());
        }
        txn.catalog.push(CatalogChange::UndropTable(Arc::new(TableDef { location, ..table })));
        Ok(())
    }
}
