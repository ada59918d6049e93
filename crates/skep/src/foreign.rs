//! Other writers' Delta tables. The catalog has only their names and places: the rest is the log's to say.

use std::sync::Arc;

use skep_catalog::check_describes;
use skep_core::{Result, TableDef, join};
use skep_delta::ForeignVersion;
use skep_layout::DELTA_LOG_DIR;

use crate::connection::Connection;
use crate::ddl::NewTable;
use crate::reader::Reader;

impl Reader {
    /// The newest version when it is first asked for, and the same for as long as the snapshot lasts.
    pub(crate) fn foreign(&self, table: &TableDef) -> Result<Arc<ForeignVersion>> {
        let mut known = self.pin.foreign.lock();
        if let Some(version) = known.get(&table.id) {
            return Ok(version.clone());
        }
        self.check_in_place(table)?;
        let version = Arc::new(self.connection().latest_foreign(table)?);
        known.insert(table.id, version.clone());
        Ok(version)
    }

    /// The definition that a scan goes by. Only that of another writer's table differs from the catalog's.
    pub fn current(&self, table: Arc<TableDef>) -> Result<Arc<TableDef>> {
        if table.is_foreign() { Ok(self.foreign(&table)?.table.clone()) } else { Ok(table) }
    }
}

impl Connection {
    pub(crate) fn latest_foreign(&self, table: &TableDef) -> Result<ForeignVersion> {
        ForeignVersion::latest(self.dir.table(&table.location), table)
    }

    /// Whether a Delta log is there that no table of Skep's has left.
    pub(crate) fn holds_foreign_log(&self, location: &str) -> Result<bool> {
        let log = join(&self.dir.path_of(location), DELTA_LOG_DIR);
        Ok(self.dir.storage().exists(&log)? && self.manifest_at(location)?.is_none())
    }

    /// The table at `location`. Whatever the request says of it must be true.
    pub(crate) fn define_foreign(&self, new: &NewTable, location: &str) -> Result<TableDef> {
        let entry =
            TableDef { location: location.into(), ..TableDef::new(new.name.clone(), Vec::new()) };
        let table = TableDef::clone(&self.latest_foreign(&entry)?.table);
        let path = self.dir.path_of(location);
        check_describes(&table, new.schema.as_deref(), &new.spec)
            .map_err(|why| why.context(format!("{path} holds another writer's Delta table")))?;
        Ok(table)
    }
}
