//! The builders of warehouses, tables and transactions.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::Schema;
use skep_catalog::{TableSpec, parse_table_name};
use skep_core::{Format, Result, Storage};
use skep_storage::{AnyStorage, StorageOptions};
use skep_txn::AppVersion;

use crate::Warehouse;
use crate::ddl::{NewTable, as_text};

pub(crate) fn names(names: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

/// How to open a warehouse. [`connect`](crate::connect) uses the defaults.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # skep::connect(&dir)?.close()?;
/// let warehouse = skep::Options::new().read_only(true).threads(1).connect(&dir)?;
/// assert!(warehouse.create_database("shop").is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) create: bool,
    pub(crate) read_only: bool,
    pub(crate) threads: usize,
    pub(crate) background_compaction: bool,
    pub(crate) lock_wait: Duration,
    pub(crate) data_root: Option<String>,
    pub(crate) storage: StorageOptions,
    pub(crate) token: Option<Token>,
}

#[derive(Clone)]
pub(crate) struct Token(pub(crate) String);

impl std::fmt::Debug for Token {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("<hidden>")
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            create: true,
            read_only: false,
            threads: all_cores(),
            background_compaction: true,
            lock_wait: Duration::from_secs(30),
            data_root: None,
            storage: StorageOptions::default(),
            token: None,
        }
    }
}

pub(crate) fn all_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to create the warehouse if there is none. The default is to.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Whether to refuse every change. Such a connection still sees what others commit, and never
    /// creates, compacts or cleans. The default is `false`.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// How many threads decode one scan, or encode one write. The default, and 0, mean one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: if threads == 0 { all_cores() } else { threads }, ..self }
    }

    /// Whether this connection compacts and cleans on its own. The default is that it does. Without
    /// it, that work waits for [`Warehouse::maintain`].
    pub fn background_compaction(self, background_compaction: bool) -> Self {
        Self { background_compaction, ..self }
    }

    /// How long a write waits for an overwrite or DDL, and those for open writers, before failing
    /// with a conflict. The default is 30 seconds.
    pub fn lock_wait(self, lock_wait: Duration) -> Self {
        Self { lock_wait, ..self }
    }

    /// Has a new warehouse keep its managed tables under an empty `s3://bucket/prefix`, and only its metastore
    /// in its own directory. The choice is stored. If a warehouse that exists has another, it is not opened.
    pub fn data_root(self, root: impl Into<String>) -> Self {
        Self { data_root: Some(root.into()), ..self }
    }

    /// Says how to reach S3, as with `endpoint`, `region`, `access_key_id` and `secret_access_key`. What
    /// no option says comes from the `AWS_*` variables. An unknown one fails the connection. None is stored.
    pub fn storage_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.storage.set(key.into(), value.into());
        self
    }

    pub(crate) fn storage(&self) -> Result<Arc<dyn Storage>> {
        Ok(Arc::new(AnyStorage::open(&self.storage)?))
    }

    /// The token of the server at a `skep://` address. The default is `$SKEP_TOKEN`.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(Token(token.into())), ..self }
    }

    /// Opens the warehouse in the directory `path`, or the one that is served at `skep://HOST:PORT`.
    pub fn connect(self, path: impl AsRef<Path>) -> Result<Warehouse> {
        Warehouse::open(path.as_ref(), self)
    }
}

/// What a new table is like. The default is a managed, unpartitioned, full ACID table of Parquet files.
///
#[doc = include_str!("example_orders.md")]
/// let options = skep::TableOptions::new()
///     .format(skep::Format::Orc)
///     .partition_by(["status"])
///     .property("skep.history.retention", "30d");
/// let by_status = warehouse.create_table("by_status", rows.schema_ref(), options)?;
/// assert_eq!(by_status.partition_by()?, ["status"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TableOptions {
    pub(crate) spec: TableSpec,
    pub(crate) location: Option<PathBuf>,
}

impl TableOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The format of its files.
    pub fn format(mut self, format: Format) -> Self {
        self.spec.format = Some(format);
        self
    }

    /// Makes it a table of Parquet files that also publishes a Delta log, as `USING delta` does.
    pub fn delta(mut self) -> Self {
        self.spec.is_delta = true;
        self.format(Format::Parquet)
    }

    /// Gives each combination of values in these columns a directory of its own.
    pub fn partition_by(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.spec.partition_by = names(columns);
        self
    }

    /// Spreads rows over 1 to 4,096 buckets by Hive's hash of these columns.
    pub fn clustered_by(
        mut self,
        columns: impl IntoIterator<Item: Into<String>>,
        buckets: u32,
    ) -> Self {
        self.spec.cluster_by = Some((names(columns), buckets));
        self
    }

    /// Makes it refuse updates and deletes.
    pub fn insert_only(mut self) -> Self {
        self.spec.insert_only = true;
        self
    }

    /// Makes it an external table in this directory, which may be an `s3://` path. That must be empty
    /// or absent, or else be one that a dropped table of the same columns left, whose rows it then has.
    pub fn location(self, path: impl Into<PathBuf>) -> Self {
        Self { location: Some(path.into()), ..self }
    }

    /// Sets a property, one of Skep's or one of the user's own.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.spec.properties.insert(key.into(), value.into());
        self
    }

    pub(crate) fn for_table(self, name: &str, schema: &Schema) -> Result<NewTable> {
        let location = self.location.as_deref().map(as_text).transpose()?.map(String::from);
        let schema = Some(Arc::new(schema.clone()));
        Ok(NewTable { name: parse_table_name(name)?, schema, spec: self.spec, location })
    }
}

/// How to run a transaction.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TransactionOptions {
    pub(crate) app: Option<AppVersion>,
    pub(crate) isolation: Isolation,
}

/// What a transaction's commit checks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isolation {
    /// That nobody has changed the rows that it changed. Two transactions may each change what the other read.
    #[default]
    Snapshot,
    /// Also, if it wrote, that nobody has written to a partition that it read or to a new one.
    Serializable,
}

impl TransactionOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Snapshot isolation unless this says otherwise.
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }

    /// Makes a feed exactly-once: the commit fails with `AlreadyApplied` unless `version` is above the
    /// last one that `app_id` committed to each table written.
    pub fn app_version(mut self, app_id: impl Into<String>, version: i64) -> Self {
        self.app = Some(AppVersion { app_id: app_id.into(), version });
        self
    }
}
