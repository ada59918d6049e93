//! Creating a table within a transaction: managed, on a user's folder, or on one that a DROP left.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use skep_catalog::{TableSpec, define_again, define_table};
use skep_core::{
    DatabaseDef, ErrorKind, Ownership, Result, TableDef, TableId, TableKind, TableName, WriteId,
    bail, error, fold_case,
};
use skep_layout::Title;
use skep_reader::plain;
use skep_txn::{LockKind, PortableManifest, Resource, Site};

use crate::connection::Connection;
use crate::txn_state::TxnState;

/// A table that is asked for.
pub struct NewTable {
    /// Its name.
    pub name: TableName,
    /// Its columns. Without them, they are taken from what is at `location`.
    pub schema: Option<SchemaRef>,
    /// All else about it. `plain` gives way if a transactional table was left at `location`.
    pub spec: TableSpec,
    /// The user's folder, if it is external.
    pub location: Option<String>,
}

impl TxnState {
    /// Creates a table that others see once this transaction commits.
    pub fn create_table(&mut self, new: &NewTable) -> Result<TableId> {
        self.check_name_is_free(&new.name)?;
        let connection = self.connection().clone();
        let Some(path) = &new.location else {
            let schema = new.schema.as_ref().ok_or_else(|| needs_columns(new))?;
            return self.create_defined(define_table(new.name.clone(), schema, &new.spec)?);
        };
        let location = connection.location_of(path)?;
        connection.check_may_create_in(&location)?;
        let database = self.hold_database(&new.name)?;
        let (table, left) = connection.after_cleaning(|| {
            let (mut table, left) = connection.define_external(new, &location)?;
            table.name.database.clone_from(&database.name);
            let last_write_id = left.as_ref().map_or(0, |left| left.last_write_id);
            table.id = self.reserve(&table, last_write_id)?;
            Ok((table, left))
        })?;
        if table.kind == TableKind::Plain {
            // An empty one may be from an attempt that did not get to sync it.
            if connection.is_vacant(&location)? {
                connection.dir.create_dir(&location)?;
            }
        } else {
            connection.dir.create_table(table.id, &location, table.ownership)?;
        }
        if left.is_some() && connection.manifest_at(&location)? != left {
            bail!(Conflict, "another warehouse used {path} meanwhile");
        }
        let id = self.define(table);
        self.tables.entry(id).or_default().change.adopted = left.map(Arc::new);
        Ok(id)
    }

    /// Creates a managed table or a view from a checked definition.
    pub fn create_defined(&mut self, mut table: TableDef) -> Result<TableId> {
        self.check_name_is_free(&table.name)?;
        let database = self.hold_database(&table.name)?;
        table.name.database.clone_from(&database.name);
        if table.kind == TableKind::View {
            table.id = self.reserve(&table, 0)?;
        } else {
            let connection = self.connection();
            connection.check_may_create_in(&database.location)?;
            let candidates = connection.locations_for(&database, &table.name.table)?;
            (table.location, table.id) = connection.first_free(candidates, |location| {
                self.reserve(&TableDef { location: location.into(), ..table.clone() }, 0)
            })?;
            connection.dir.create_table(table.id, &table.location, table.ownership)?;
        }
        Ok(self.define(table))
    }

    /// Takes back the creation of a table whose statement failed before it had written to it.
    pub fn abandon_table(&mut self, id: TableId) {
        self.tables.remove(&id);
    }

    pub(crate) fn define(&mut self, table: TableDef) -> TableId {
        let (id, pending) = (table.id, self.tables.entry(table.id).or_default());
        (pending.def, pending.is_new) = (Some(Arc::new(table)), true);
        pending.note("CREATE TABLE");
        id
    }

    pub(super) fn check_name_is_free(&self, name: &TableName) -> Result<()> {
        self.check_usable()?;
        match self.find_table(name.clone()) {
            Ok(existing) => bail!(AlreadyExists, "table {} already exists", existing.name),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn hold_database(&self, name: &TableName) -> Result<DatabaseDef> {
        self.lock(Resource::database(&name.database), LockKind::SharedRead)?;
        self.connection().metastore.database(name.database.clone())
    }

    pub(crate) fn reserve(&self, table: &TableDef, last_write_id: WriteId) -> Result<TableId> {
        self.connection().metastore.reserve_table(self.id, Site::of(table), last_write_id)
    }
}

fn needs_columns(new: &NewTable) -> skep_core::Error {
    error!(Invalid, "{} needs columns, since there is no table or file to take them from", new.name)
}

impl Connection {
    /// The first of the locations that holds nobody's files and that `reserve` accepts.
    pub(super) fn first_free<T>(
        &self,
        candidates: impl Iterator<Item = String>,
        reserve: impl Fn(&str) -> Result<T>,
    ) -> Result<(String, T)> {
        let mut first_refusal = None;
        for location in candidates {
            let path = self.dir.path_of(&location);
            let attempt = || {
                if self.dir.real_path(&location) != path || !self.is_vacant(&location)? {
                    bail!(AlreadyExists, "{path} is not an empty directory");
                }
                self.check_holds_no_database(&path).and_then(|()| reserve(&location))
            };
            match if first_refusal.is_none() { self.after_cleaning(attempt) } else { attempt() } {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    first_refusal.get_or_insert(error);
                }
                reserved => return Ok((location, reserved?)),
            }
        }
        let why = first_refusal.map_or(String::new(), |error| format!(": {error}"));
        bail!(Invalid, "there is no free directory for the table{why}")
    }

    pub(crate) fn manifest_at(&self, location: &str) -> Result<Option<PortableManifest>> {
        let found = self.dir.manifest_at(location)?;
        found
            .map(|(path, bytes)| PortableManifest::decode(&bytes).map_err(|why| why.context(path)))
            .transpose()
    }

    pub(crate) fn check_has_no_owner(&self, location: &str) -> Result<()> {
        match self.dir.title_to(TableId(0), location, Ownership::External)? {
            Title::Theirs(_, owner) => bail!(
                AlreadyExists,
                "{} belongs to a table of the warehouse at {owner}; drop that table first",
                self.dir.path_of(location)
            ),
            _ => Ok(()),
        }
    }

    /// The definition of a table at a user's location, and what an earlier table left there.
    fn define_external(
        &self,
        new: &NewTable,
        location: &str,
    ) -> Result<(TableDef, Option<PortableManifest>)> {
        let placed = |table: TableDef| TableDef {
            claimed_by: self.dir.claim_on(location).filter(|_| table.kind == TableKind::Plain),
            id: TableId(0),
            location: location.into(),
            ownership: Ownership::External,
            ..table
        };
        let path = self.dir.path_of(location);
        let is_foreign = new.spec.is_delta && self.holds_foreign_log(location)?;
        let kind =
            if new.spec.plain || is_foreign { TableKind::Plain } else { TableKind::FullAcid };
        self.check_place(&placed(TableDef {
            kind,
            ..TableDef::new(new.name.clone(), Vec::new())
        }))?;
        self.check_has_no_owner(location)?;
        let left = self.manifest_at(location)?;
        let table = match (&left, &new.schema) {
            (Some(left), schema) => {
                let spec = TableSpec { plain: false, ..new.spec.clone() };
                let table = define_again(&left.table, new.name.clone(), schema.as_deref(), &spec);
                let table = table.map_err(|why| why.context(&path))?;
                self.check_holds(location, &Site::of(&table), &left.dirs, left.last_write_id)?;
                if table.is_delta {
                    skep_delta::check_no_other_writer(&self.dir.table(location))?;
                }
                table
            }
            (None, _) if new.spec.plain => define_plain(&**self.dir.storage(), new, &path)?,
            (None, _) if is_foreign => self.define_foreign(new, location)?,
            (None, _) if self.holds_foreign_log(location)? => {
                bail!(
                    AlreadyExists,
                    "{path} holds the Delta log of another writer; USING delta reads that table, and \
                     `skep adopt` takes it over"
                )
            }
            (None, _) if !self.is_vacant(location)? => {
                bail!(
                    AlreadyExists,
                    "a new transactional table needs an empty directory, and {path} is not; \
                     `skep adopt` takes over the files that are there"
                )
            }
            (None, Some(schema)) => define_table(new.name.clone(), schema, &new.spec)?,
            (None, None) => return Err(needs_columns(new)),
        };
        let table = placed(table);
        self.check_place(&table).map(|()| (table, left))
    }
}

/// A plain table's definition, with what the request leaves open taken from the files at `path`.
pub fn define_plain(
    storage: &dyn skep_core::Storage,
    new: &NewTable,
    path: &str,
) -> Result<TableDef> {
    let mut spec = new.spec.clone();
    let options = spec.options.iter().map(|(key, value)| (fold_case(key), value.clone())).collect();
    let infer = || plain::infer(storage, path, new.spec.format.unwrap_or_default(), &options);
    let named = |fields: &[Field], name: &str| {
        fields.iter().find(|it| fold_case(it.name()) == fold_case(name)).cloned()
    };
    let fields = match &new.schema {
        None => {
            let inferred = infer()?;
            if spec.partition_by.is_empty() {
                spec.partition_by = inferred.partition_by;
            }
            inferred.fields
        }
        Some(schema) => {
            let mut fields = Vec::from_iter(schema.fields().iter().map(|field| (**field).clone()));
            if spec.partition_by.is_empty() && storage.exists(path)? {
                spec.partition_by = plain::partition_keys(storage, path)?;
                if spec.partition_by.iter().any(|key| named(&fields, key).is_none()) {
                    let inferred = infer()?.fields;
                    let missing =
                        spec.partition_by.iter().filter(|key| named(&fields, key).is_none());
                    fields.extend(Vec::from_iter(missing.filter_map(|key| named(&inferred, key))));
                }
            }
            fields
        }
    };
    let table = define_table(new.name.clone(), &Schema::new(fields), &spec)?;
    if storage.exists(path)? {
        plain::list_files(storage, path, &table)?;
    }
    Ok(table)
}
