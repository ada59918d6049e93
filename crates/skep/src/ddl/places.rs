//! Where a table or a database may be. Paths are compared as they resolve now, since a link may have
//! been put in one since it was stored. The metastore checks the stored spellings again.

use std::path::Path;

use skep_catalog::locations_for;
use skep_core::{DatabaseDef, Result, TableDef, TableId, bail, error, is_within, overlap};
use skep_layout::HIDDEN_DIR;
use skep_metastore::remote::Errand;
use skep_txn::{Site, Tenancy};

use crate::connection::Connection;

pub(crate) fn as_text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| error!(Invalid, "the path {} is not UTF-8", path.display()))
}

impl Connection {
    /// The stored form of a path that a user gave.
    pub fn location_of(&self, path: &str) -> Result<String> {
        if path == "~" || path.starts_with("~/") {
            bail!(Invalid, "only a shell expands the ~ in {path}; give the full path");
        }
        let local = path.strip_prefix("file://").or(path.strip_prefix("file:"));
        let resolved =
            self.dir.storage().resolve(local.filter(|it| it.starts_with('/')).unwrap_or(path))?;
        if overlap(&resolved, &self.dir.real_path(HIDDEN_DIR))
            || is_within(self.dir.path(), &resolved)
        {
            bail!(Invalid, "the location {resolved} overlaps the warehouse's own files");
        }
        let location = self.dir.location_of(&resolved);
        if location.split('/').any(|name| name == HIDDEN_DIR) {
            bail!(Invalid, "the location {resolved} is in a directory that Skep keeps for itself");
        }
        Ok(location)
    }

    /// The tables other than `own` whose directories are, hold or lie in this one.
    pub(crate) fn neighbours(&self, location: &str, own: TableId) -> Result<Vec<Tenancy>> {
        let (path, mut others) = (self.dir.real_path(location), self.metastore.tenancies()?);
        others.retain(|other| {
            other.table != own && overlap(&self.dir.real_path(&other.site.location), &path)
        });
        Ok(others)
    }

    /// Refuses an external table's location if it could harm another's files, or another its.
    pub(crate) fn check_place(&self, table: &TableDef) -> Result<()> {
        let (site, path) = (Site::of(table), self.dir.real_path(&table.location));
        let neighbours = self.neighbours(&table.location, table.id)?;
        if let Some(other) = neighbours.iter().find(|other| other.site.excludes(&site)) {
            bail!(AlreadyExists, "{path} overlaps the directory of {other}");
        }
        self.check_holds_no_database(&path)
    }

    pub(super) fn check_holds_no_database(&self, path: &str) -> Result<()> {
        let databases = self.metastore.databases()?;
        match databases.iter().find(|it| is_within(&self.dir.real_path(&it.location), path)) {
            Some(database) => bail!(
                AlreadyExists,
                "{path} overlaps the directory of the database {}",
                database.name
            ),
            None => Ok(()),
        }
    }

    pub(super) fn database_location(&self, path: &str) -> Result<String> {
        let location = self.location_of(path)?;
        let path = self.dir.real_path(&location);
        let neighbours = self.neighbours(&location, TableId(0))?;
        match neighbours.iter().find(|it| is_within(&path, &self.dir.real_path(&it.site.location)))
        {
            Some(other) => bail!(Invalid, "{path} lies in the directory of {other}"),
            None => Ok(location),
        }
    }

    /// The directories that a managed table may take, free of the links in its database's path.
    pub(super) fn locations_for(
        &self,
        database: &DatabaseDef,
        table: &str,
    ) -> Result<impl Iterator<Item = String> + use<>> {
        let location = self.location_of(&self.dir.path_of(&database.location))?;
        Ok(locations_for(&DatabaseDef { location, ..database.clone() }, table))
    }

    /// A plain folder that a table has left is not for this warehouse to reclaim if it is another's.
    pub(super) fn forget_if_theirs(&self, table: &TableDef) {
        if self.dir.check_claim(table).is_err() {
            // The table has left whatever becomes of this.
            let forgotten = self.metastore.set_note(table.location.clone(), None);
            forgotten.unwrap_or_else(|error| log::warn!("{error}"));
        }
    }

    /// Whether nothing, or only an empty directory, is at the location.
    pub fn is_vacant(&self, location: &str) -> Result<bool> {
        let dir = self.dir.table(location);
        Ok(!dir.exists()?
            || dir.list("").is_ok_and(|entries| entries.is_some_and(|it| it.is_empty())))
    }

    /// Runs the cleaner where what is in the way may be garbage that is due to go.
    pub(crate) fn after_cleaning<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        attempt().or_else(|_| {
            self.try_errand(Errand::Clean);
            attempt()
        })
    }
}
