//! The catalog as one statement sees it.

use std::sync::Arc;

use skep::internals::Reader;
use skep_core::{
    DatabaseDef, Error, ErrorKind, Result, Storage, TableDef, TableName, bail, error, fold_case,
};

use crate::control::Progress;
use crate::errors::{hinted, near_name};

#[derive(Clone)]
pub(crate) struct Lookup {
    /// An error if there is no warehouse yet, which then reads as an empty one.
    pub(crate) reader: Result<Reader>,
    /// For the files that a query names while there is no warehouse.
    pub(crate) own_storage: Option<Arc<dyn Storage>>,
    pub(crate) progress: Arc<Progress>,
    /// Whether scans hold the snapshot. A session holds it for them, so that it is released when the
    /// statement ends and not when the last task has noticed.
    pub(crate) scans_hold_snapshot: bool,
}

impl Lookup {
    pub(crate) fn reader(&self) -> Result<&Reader> {
        self.reader.as_ref().map_err(Error::clone)
    }

    pub(crate) fn storage(&self) -> Result<Arc<dyn Storage>> {
        match self.reader() {
            Ok(reader) => Ok(reader.connection().dir.on_own_disk().storage().clone()),
            Err(absent) => self.own_storage.clone().ok_or(absent),
        }
    }

    pub(crate) fn databases(&self) -> Result<Vec<DatabaseDef>> {
        match &self.reader {
            Ok(reader) => reader.connection().databases(),
            Err(_) => Ok(vec![skep_catalog::define_database(TableName::DEFAULT_DATABASE.into())?]),
        }
    }

    pub(crate) fn database(&self, name: &str) -> Result<DatabaseDef> {
        let databases = self.databases()?;
        let found = databases.iter().find(|database| fold_case(&database.name) == fold_case(name));
        found.cloned().ok_or_else(|| match &self.reader {
            Ok(_) => error!(
                NotFound,
                "there is no database {name}{}",
                near_name(name, databases.iter().map(|it| &it.name))
            ),
            Err(why) => error!(NotFound, "there is no database {name}: {why}"),
        })
    }

    pub(crate) fn tables(&self, database: &str) -> Result<Vec<Arc<TableDef>>> {
        let database = self.database(database)?;
        self.reader.as_ref().map_or(Ok(Vec::new()), |reader| reader.tables(&database.name))
    }

    pub(crate) fn all_tables(&self) -> Result<Vec<Arc<TableDef>>> {
        let mut tables = Vec::new();
        for database in self.databases()? {
            tables.extend(self.tables(&database.name)?);
        }
        Ok(tables)
    }

    pub(crate) fn find(&self, name: TableName) -> Result<Arc<TableDef>> {
        let table = self.find_entry(name)?;
        self.reader()?.current(table)
    }

    /// As the catalog has it, which takes no look at another writer's log.
    pub(crate) fn find_entry(&self, name: TableName) -> Result<Arc<TableDef>> {
        let reader = match &self.reader {
            Ok(reader) => reader,
            Err(why) => bail!(NotFound, "there is no table {name}: {why}"),
        };
        match reader.find_table(name.clone()) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(hinted(&error, &self.hint(reader, &name)?))
            }
            found => found,
        }
    }

    fn hint(&self, reader: &Reader, name: &TableName) -> Result<String> {
        let near = near_name(
            &name.table,
            self.tables(&name.database)?.iter().map(|table| &table.name.table),
        );
        let namesake = |database: DatabaseDef| {
            reader.find_table(TableName { database: database.name, ..name.clone() }).ok()
        };
        Ok(match self.databases()?.into_iter().find_map(namesake) {
            Some(elsewhere) => format!("; did you mean {}?", elsewhere.name),
            None => near,
        })
    }
}
