use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::Schema;
use skep_catalog::{parse_database_name, parse_table_name, rename};
use skep_core::{Result, Storage, bail, is_s3};
use skep_metastore::Metastore;
use skep_metastore::remote::{Errand, is_address};
use skep_storage::LocalStorage;
use skep_txn::Scope;

use crate::connection::{Connection, Link};
use crate::ddl::{as_text, warehouse_dir};
use crate::{Options, Table, TableOptions, Transaction, TransactionOptions};

/// How long to wait for a sign of life from the process that owns the metastore.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);
const MOST_PATIENCE: Duration = Duration::from_secs(10);

/// Opens the warehouse in the directory `path`, and creates it if there is none. See [`Options`].
pub fn connect(path: impl AsRef<Path>) -> Result<Warehouse> {
    Options::new().connect(path)
}

/// The metastore at a path or an address, and the warehouse's directory.
fn open_metastore(
    path: &str,
    options: &Options,
    storage: &Arc<dyn Storage>,
) -> Result<(Metastore, String)> {
    let token = options.token.as_ref().map(|token| token.0.clone());
    if is_address(path) {
        let token = token.or_else(|| std::env::var("SKEP_TOKEN").ok().filter(|it| !it.is_empty()));
        let metastore = Metastore::dial(path, token.as_deref())?;
        let path = as_text(&metastore.premises()?.path)?.to_owned();
        return Ok((metastore, path));
    } else if storage.resolve(path).is_ok_and(|path| is_s3(&path)) {
        bail!(
            Invalid,
            "{path} is a URL, and a warehouse is a directory; its data root can be in S3"
        );
    }
    let path = LocalStorage.resolve(path)?;
    if token.is_some() {
        bail!(Invalid, "a token is only for a skep:// address, and {path} is a directory");
    }
    let patience = options.lock_wait.clamp(LEAST_PATIENCE, MOST_PATIENCE);
    let create = options.create && !options.read_only;
    if create {
        options.check_before_creating(&path, storage)?;
    }
    Ok((Metastore::open(Path::new(&path), create, patience)?, path))
}

/// A directory of databases and tables. Clones share one connection.
///
/// A table's name is `table`, in the database `default`, or `database.table`. Case does not matter.
/// Put backticks around a part that has a dot.
#[derive(Clone)]
pub struct Warehouse {
    pub(crate) link: Link,
}

impl Warehouse {
    pub(crate) fn open(path: &Path, options: Options) -> Result<Self> {
        let storage = options.storage()?;
        let (metastore, path) = open_metastore(as_text(path)?, &options, &storage)?;
        let metastore = if options.read_only { metastore.read_only() } else { metastore };
        let dir = warehouse_dir(&metastore, path, storage, &options)?;
        Ok(Self { link: Connection::start(metastore, dir, options)? })
    }

    /// Creates a database.
    pub fn create_database(&self, name: &str) -> Result<()> {
        self.link.connection()?.create_database(parse_database_name(name)?, None, |it| it)
    }

    /// Drops a database that holds no table.
    pub fn drop_database(&self, name: &str) -> Result<()> {
        self.link.connection()?.drop_database(&parse_database_name(name)?, false)
    }

    /// The names of the databases.
    pub fn databases(&self) -> Result<Vec<String>> {
        Ok(self.link.connection()?.databases()?.into_iter().map(|database| database.name).collect())
    }

    /// The full names of a database's tables.
    pub fn tables(&self, database: &str) -> Result<Vec<String>> {
        Ok(self
            .link
            .connection()?
            .metastore
            .tables(None, parse_database_name(database)?)?
            .iter()
            .map(|table| table.name.to_string())
            .collect())
    }

    /// Creates a table with the columns of `schema`, its partition columns among them.
    pub fn create_table(
        &self,
        name: &str,
        schema: &Schema,
        options: TableOptions,
    ) -> Result<Table> {
        let mut txn = self.link.connection()?.begin_ddl()?;
        let id = txn.create_table(&options.for_table(name, schema)?)?;
        txn.commit().map(|_| Table::alone(self.link.clone(), id))
    }

    /// The table of this name. Each of its calls is a transaction of its own.
    pub fn table(&self, name: &str) -> Result<Table> {
        let table = self.link.connection()?.metastore.find_table(None, parse_table_name(name)?)?;
        Ok(Table::alone(self.link.clone(), table.id))
    }

    /// Drops a table. A managed one goes to the trash once no snapshot can reach it, and an external
    /// one's files stay.
    pub fn drop_table(&self, name: &str) -> Result<()> {
        self.link.connection()?.drop_table(self.table(name)?.id, false)
    }

    /// Brings back the managed table of this name that was dropped last, within its retention.
    pub fn undrop_table(&self, name: &str) -> Result<()> {
        self.link.connection()?.undrop_table(&parse_table_name(name)?)
    }

    /// Renames a table, within its database or into another. No file moves, and handles on it stay valid.
    pub fn rename_table(&self, name: &str, new_name: &str) -> Result<()> {
        let mut new_name = parse_table_name(new_name)?;
        new_name.database = self.link.connection()?.metastore.database(new_name.database)?.name;
        self.table(name)?.alter_alone("RENAME TABLE", |table| rename(table, new_name.clone()))
    }

    /// Begins a transaction on a snapshot of all tables, taken now.
    pub fn transaction(&self) -> Result<Transaction> {
        self.transaction_with(TransactionOptions::new())
    }

    /// As [`transaction`](Self::transaction), with options.
    pub fn transaction_with(&self, options: TransactionOptions) -> Result<Transaction> {
        Transaction::begin(&self.link.connection()?, Scope::All, options)
    }

    /// Runs all the compaction, publishing of Delta logs and cleaning that is due, and waits for it.
    pub fn maintain(&self) -> Result<()> {
        self.link.connection()?.run_errand(Errand::Maintain)
    }

    /// Closes the connection for all its handles, after a small share of any compaction that is due,
    /// and after publishing its commits in their tables' Delta logs.
    /// Open transactions and scans go on, and keep the warehouse open until they end.
    ///
    /// Dropping every handle does the same. An error here concerns that work, never a commit.
    pub fn close(self) -> Result<()> {
        self.link.cut().map_or(Ok(()), |connection| connection.wind_down())
    }
}

impl fmt::Debug for Warehouse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let connection = self.link.connection().ok();
        f.debug_tuple("Warehouse")
            .field(&connection.as_ref().map_or("closed", |connection| connection.dir.path()))
            .finish()
    }
}
