use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skep::{ErrorKind, Options, Transaction, TransactionOptions, Warehouse, internals};
use skep_core::{Result, Storage, TableName, bail, error, fold_case};

use crate::errors::{hinted, near_name, unsupported};
use crate::executor::Executor;
use crate::limits::guarded;
use crate::parser::ast::Statement;
use crate::parser::{Words, parse};
use crate::run::Run;
use crate::{Control, Output, Rows, Sql, memory};

const MEMORY_LIMIT: &str = "skep.memory_limit";
/// Settings that Hive's scripts begin with, at the values that say what Skep does anyway.
const ALWAYS_SET: [(&str, &str); 5] = [
    ("hive.support.concurrency", "true"),
    ("hive.enforce.bucketing", "true"),
    ("hive.exec.dynamic.partition", "true"),
    ("hive.exec.dynamic.partition.mode", "nonstrict"),
    ("hive.txn.manager", "org.apache.hadoop.hive.ql.lockmgr.dbtxnmanager"),
];

/// Runs statements one after another. It has a current database and at most one open transaction,
/// which is rolled back if the session is dropped.
pub struct Session {
    /// Ends before the warehouse is let go.
    txn: Option<Transaction>,
    /// Set from BEGIN on, though `txn` waits until there is a warehouse.
    begun: Option<TransactionOptions>,
    warehouse: Option<Warehouse>,
    /// Set if the session opens its warehouse itself.
    source: Option<(PathBuf, Options)>,
    /// For the files that a query names until then.
    own_storage: Option<Arc<dyn Storage>>,
    database: String,
    pub(crate) executor: Arc<Executor>,
    control: Control,
}

impl Session {
    /// A session on an open warehouse. Any number may share one.
    pub fn new(warehouse: &Warehouse) -> Result<Self> {
        let connection = internals::connection(warehouse)?;
        Ok(Self {
            warehouse: Some(warehouse.clone()),
            ..Self::with(internals::options(&connection))
        })
    }

    /// A session on the warehouse at `path`. If there is none, it reads as an empty one until a CREATE
    /// makes it.
    pub fn connect(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        Ok(Self {
            source: Some((internals::absolute(path.as_ref())?, options.clone())),
            own_storage: Some(internals::storage(&options)?),
            ..Self::with(&options)
        })
    }

    fn with(options: &Options) -> Self {
        Self {
            txn: None,
            begun: None,
            warehouse: None,
            source: None,
            own_storage: None,
            database: TableName::DEFAULT_DATABASE.into(),
            executor: Arc::new(Executor::new(internals::threads_and_create(options).0)),
            control: Control::default(),
        }
    }

    /// A session in the same database, with no transaction, that shares this one's threads and memory.
    pub(crate) fn branch(&self) -> Self {
        Self {
            txn: None,
            begun: None,
            warehouse: self.warehouse.clone(),
            source: self.source.clone().filter(|_| self.warehouse.is_none()),
            own_storage: self.own_storage.clone(),
            database: self.database.clone(),
            executor: self.executor.clone(),
            control: Control::default(),
        }
    }

    /// Runs one statement. Outside a transaction a change is committed when this returns. A statement
    /// that fails leaves nothing behind, and an open transaction can go on.
    pub fn sql(&mut self, sql: impl Into<Sql>) -> Result<Output> {
        self.parse_and_run(&sql.into(), None, false)
    }

    /// Runs one statement in a transaction of the same warehouse that the caller began and will end.
    pub fn sql_in(&mut self, txn: &Transaction, sql: impl Into<Sql>) -> Result<Output> {
        let theirs = internals::within(txn, |txn| Ok(txn.reader().connection().clone()))?;
        if !Arc::ptr_eq(&theirs, &internals::connection(&self.warehouse(false)??)?) {
            bail!(Invalid, "the transaction is of another connection than the session");
        } else if self.in_transaction() {
            bail!(Invalid, "the session has a transaction of its own");
        }
        self.parse_and_run(&sql.into(), Some(txn), false)
    }

    /// Runs one statement that gives rows. Any other is refused without being run.
    pub fn query(&mut self, sql: impl Into<Sql>) -> Result<Rows> {
        match self.parse_and_run(&sql.into(), None, true)? {
            Output::Rows(rows) => Ok(rows),
            _ => bail!(Invalid, "the statement gave no rows"),
        }
    }

    /// Sets how much joins, sorts and aggregates may hold before they spill to temporary files, such as
    /// `"512MB"`. It starts at half of the machine's memory.
    pub fn set_memory_limit(&mut self, limit: &str) -> Result<()> {
        memory::parse_limit(limit).map(|bytes| self.executor.set_memory_limit(bytes))
    }

    /// The database of tables that are named without one.
    pub fn database(&self) -> &str {
        &self.database
    }

    /// Whether BEGIN has had no COMMIT or ROLLBACK yet.
    pub fn in_transaction(&self) -> bool {
        self.begun.is_some()
    }

    /// Whether a ROLLBACK now would undo anything.
    pub fn has_uncommitted_writes(&self) -> bool {
        self.txn
            .as_ref()
            .is_some_and(|txn| internals::within(txn, |txn| Ok(txn.has_written())).unwrap_or(false))
    }

    /// A handle for another thread to watch and cancel statements with.
    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// Rolls back an open transaction, and closes the warehouse if the session opened it.
    pub fn close(mut self) -> Result<()> {
        drop(self.txn.take());
        self.warehouse.take().filter(|_| self.source.is_some()).map_or(Ok(()), Warehouse::close)
    }

    fn parse_and_run(
        &mut self,
        sql: &Sql,
        outer: Option<&Transaction>,
        needs_rows: bool,
    ) -> Result<Output> {
        guarded(|| {
            let (statement, words) = parse(sql)?;
            if needs_rows && !statement.gives_rows() {
                bail!(Invalid, "a query is needed here, and this statement gives no rows");
            }
            self.run(&statement, sql, &words, outer)
        })
    }

    fn run(
        &mut self,
        statement: &Statement,
        sql: &Sql,
        words: &Words,
        outer: Option<&Transaction>,
    ) -> Result<Output> {
        let progress = self.control.start_statement();
        match statement {
            Statement::Set { key, value } => self.set(key, value)?,
            Statement::Begin(_) | Statement::Commit | Statement::Rollback if outer.is_some() => {
                bail!(
                    Invalid,
                    "this transaction is ended by its own commit or rollback, not in SQL"
                )
            }
            Statement::Commit => {
                drop(self.end_transaction()?.map(Transaction::commit).transpose()?)
            }
            Statement::Rollback => self.end_transaction()?.map_or(Ok(()), Transaction::rollback)?,
            Statement::Begin(_) if self.in_transaction() => {
                bail!(Invalid, "a transaction is already open")
            }
            Statement::Begin(isolation) => {
                let options = TransactionOptions::new().isolation(*isolation);
                self.txn = self
                    .warehouse(false)?
                    .ok()
                    .map(|it| it.transaction_with(options.clone()))
                    .transpose()?;
                self.begun = Some(options);
            }
            _ => {
                let warehouse = self.warehouse(statement.creates())?;
                let run = Run {
                    connection: match warehouse {
                        Ok(warehouse) => Ok(internals::connection(&warehouse)?),
                        Err(absent) => Err(absent),
                    },
                    own_storage: self.own_storage.as_ref(),
                    txn: outer.or(self.txn.as_ref()),
                    in_transaction: outer.is_some() || self.in_transaction(),
                    executor: &self.executor,
                    database: &self.database,
                    progress,
                    sql,
                    words,
                };
                let Statement::Use(name) = statement else { return run.statement(statement) };
                self.database = run.database(name)?.name;
            }
        }
        Ok(Output::Done)
    }

    /// The warehouse, or the error that says that there is none.
    fn warehouse(&mut self, create: bool) -> Result<Result<Warehouse>> {
        if let (None, Some((path, options))) = (&self.warehouse, &self.source) {
            let create = create && internals::threads_and_create(options).1;
            match options.clone().create(create).connect(path) {
                Err(absent) if absent.kind() == ErrorKind::NotFound && !create => {
                    return Ok(Err(absent));
                }
                opened => {
                    let warehouse = opened?;
                    self.txn = self
                        .begun
                        .clone()
                        .map(|options| warehouse.transaction_with(options))
                        .transpose()?;
                    self.warehouse = Some(warehouse);
                }
            }
        }
        Ok(self.warehouse.clone().ok_or_else(|| error!(Invalid, "the session is closed")))
    }

    fn end_transaction(&mut self) -> Result<Option<Transaction>> {
        if self.begun.take().is_none() {
            bail!(
                Invalid,
                "no transaction is open; each statement outside BEGIN commits by itself"
            );
        }
        Ok(self.txn.take())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        match fold_case(key).as_str() {
            MEMORY_LIMIT => self.set_memory_limit(value),
            folded if ALWAYS_SET.contains(&(folded, &fold_case(value))) => Ok(()),
            folded => Err(hinted(
                &unsupported(format!("SET {key}={value}")),
                &near_name(folded, [MEMORY_LIMIT]),
            )),
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("database", &self.database).field("txn", &self.txn).finish()
    }
}
