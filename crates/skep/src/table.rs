//! A handle on a table: looking at it, and altering it. Its writes are in `write`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Field, SchemaRef};
use skep_catalog::{add_columns, check_agrees, set_properties};
use skep_core::{Format, Result, TableDef, TableId, bail};
use skep_reader::ScanRequest;
use skep_txn::{CompactionKind, Scope};

use crate::connection::{Connection, Link};
use crate::ddl::as_text;
use crate::reader::Reader;
use crate::transaction::SharedTxn;
use crate::{ScanBuilder, TableOptions};

/// A table. If it came from a [`Warehouse`](crate::Warehouse), each call sees the latest commit and is
/// a transaction of its own. If from a [`Transaction`](crate::Transaction), each is a statement of that.
#[derive(Clone)]
pub struct Table {
    pub(crate) id: TableId,
    pub(crate) binding: Binding,
}

#[derive(Clone)]
pub(crate) enum Binding {
    Alone(Link),
    Within(SharedTxn),
}

impl Table {
    pub(crate) fn alone(link: Link, id: TableId) -> Self {
        Self { id, binding: Binding::Alone(link) }
    }

    pub(crate) fn within(txn: SharedTxn, id: TableId) -> Self {
        Self { id, binding: Binding::Within(txn) }
    }

    pub(crate) fn connection(&self) -> Result<Arc<Connection>> {
        match &self.binding {
            Binding::Alone(link) => link.connection(),
            Binding::Within(txn) => txn.with(|txn| Ok(txn.connection().clone())),
        }
    }

    pub(crate) fn outside_transaction(&self, action: &str) -> Result<Arc<Connection>> {
        match &self.binding {
            Binding::Alone(link) => link.connection(),
            Binding::Within(_) => bail!(Invalid, "{action} cannot be part of a transaction"),
        }
    }

    pub(crate) fn def(&self) -> Result<Arc<TableDef>> {
        match &self.binding {
            Binding::Alone(link) => link.connection()?.metastore.table(None, self.id),
            Binding::Within(txn) => txn.with(|txn| txn.table(self.id)),
        }
    }

    /// As [`def`](Self::def), with what another writer's log now says.
    fn current(&self) -> Result<Arc<TableDef>> {
        let table = self.def()?;
        if table.is_foreign() { self.reader()?.current(table) } else { Ok(table) }
    }

    pub(crate) fn reader(&self) -> Result<Reader> {
        match &self.binding {
            Binding::Alone(link) => link.connection()?.reader(Scope::of(self.id)),
            Binding::Within(txn) => txn.with(|txn| Ok(txn.reader_of(|id| id == self.id))),
        }
    }

    /// Its full name, `database.table`.
    pub fn name(&self) -> Result<String> {
        Ok(self.def()?.name.to_string())
    }

    /// Its columns, partition columns included.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.current()?.schema())
    }

    /// The names of its partition columns.
    pub fn partition_by(&self) -> Result<Vec<String>> {
        Ok(self.current()?.partition_columns().map(|column| column.name.clone()).collect())
    }

    /// The format of its files.
    pub fn format(&self) -> Result<Format> {
        Ok(self.def()?.format)
    }

    /// Whether it has a Delta log, its own or another writer's.
    pub fn is_delta(&self) -> Result<bool> {
        Ok(self.def()?.is_delta)
    }

    /// The absolute path of its directory.
    pub fn location(&self) -> Result<String> {
        Ok(self.connection()?.dir.table(&self.def()?.location).path_of(""))
    }

    /// Its properties.
    pub fn properties(&self) -> Result<BTreeMap<String, String>> {
        Ok(self.current()?.properties.clone())
    }

    /// The number of its last commit. Its creation is 0, and compactions do not count.
    pub fn version(&self) -> Result<u64> {
        let table = self.def()?;
        if table.is_foreign() {
            return Ok(self.reader()?.foreign(&table)?.number);
        }
        match &self.binding {
            Binding::Alone(link) => link.connection()?.metastore.version(None, self.id),
            Binding::Within(txn) => txn.with(|txn| match txn.is_new(self.id) {
                true => Ok(0),
                false => txn.connection().metastore.version(Some(txn.pin.id), self.id),
            }),
        }
    }

    /// The writes that a scan would see, in Hive's form: `shop.orders:7:6:6:4`.
    pub fn valid_write_ids(&self) -> Result<String> {
        Ok(self.reader()?.snapshot(self.id)?.write_ids_for_listing().to_string())
    }

    /// The last version that `app_id` has committed to this table.
    pub fn app_version(&self, app_id: &str) -> Result<Option<i64>> {
        self.connection()?.metastore.app_version(self.id, app_id.into())
    }

    /// Starts to set up a scan of all its rows and columns.
    pub fn scan(&self) -> ScanBuilder {
        ScanBuilder { table: self.clone(), request: ScanRequest::default(), as_of: None }
    }

    /// The number of its rows.
    pub fn count(&self) -> Result<u64> {
        self.scan().count()
    }

    /// Adds nullable columns, in which existing rows are NULL.
    pub fn add_columns(&self, fields: impl IntoIterator<Item = Field>) -> Result<()> {
        let fields = Vec::from_iter(fields);
        let alter = |table: &TableDef| add_columns(table, &fields);
        match &self.binding {
            Binding::Alone(_) => self.alter_alone("ADD COLUMNS", alter),
            Binding::Within(txn) => txn.with(|txn| txn.alter_table(self.id, "ADD COLUMNS", alter)),
        }
    }

    /// Sets properties.
    pub fn set_properties(
        &self,
        properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<()> {
        let changes: Vec<_> =
            properties.into_iter().map(|(key, value)| (key.into(), Some(value.into()))).collect();
        self.alter_alone("SET TBLPROPERTIES", |table| set_properties(table, &changes))
    }

    /// Removes properties.
    pub fn unset_properties(&self, keys: impl IntoIterator<Item: Into<String>>) -> Result<()> {
        let changes: Vec<_> = keys.into_iter().map(|key| (key.into(), None)).collect();
        self.alter_alone("UNSET TBLPROPERTIES", |table| set_properties(table, &changes))
    }

    pub(crate) fn alter_alone(
        &self,
        operation: &str,
        alter: impl Fn(&TableDef) -> Result<TableDef>,
    ) -> Result<()> {
        self.outside_transaction(operation)?.alter_table(self.id, operation, alter)
    }

    /// Compacts every partition as far as open writers allow, and waits for that. What it replaces is
    /// removed by the cleaner, once no snapshot and no retained history needs it.
    pub fn compact(&self, kind: CompactionKind) -> Result<()> {
        let connection = self.outside_transaction("a compaction")?;
        let snapshot = self.reader()?.snapshot(self.id)?;
        snapshot.table.check_not_foreign()?;
        let paths = snapshot.partitions.into_iter().map(|partition| Ok(partition.path));
        connection.compact(&snapshot.table, paths, kind, true)
    }

    pub(crate) fn check_agrees_with(&self, options: &TableOptions) -> Result<()> {
        let (table, location) = (self.current()?, self.location()?);
        if let Some(wanted) = options.location.as_deref()
            && self.connection()?.location_of(as_text(wanted)?)? != table.location
        {
            bail!(Invalid, "{} already exists at {location}", table.name);
        }
        check_agrees(&table, &options.spec)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table")
            .field(&self.name().unwrap_or_else(|error| error.to_string()))
            .finish()
    }
}
