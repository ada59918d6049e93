//! Where statements run: a warehouse, in which each is its own transaction, or one transaction of it.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::prelude::*;
use skep::internals::{self, NamedWrite};
use skep::{
    Format, Frame, Isolation, Options, Result, TableOptions, Transaction, TransactionOptions,
    Warehouse, WriteMode,
};
use skep_core::{bail, error};
use skep_sql::internals::{Expressions, branch, qualify};
use skep_sql::{Output, Script, Session, Sql};

use crate::call::{Owned, call, collect_warnings};
use crate::frame::PythonFrame;
use crate::rows::Rows;
use crate::statement::Statement;
use crate::table::{Table, Written, written};

#[pyclass(frozen, module = "skepdb._native")]
pub(crate) struct Scope(Owned<State>);

struct State {
    warehouse: Warehouse,
    /// Holds the current database. Each call runs on a branch of it, so that calls do not take turns.
    session: Mutex<Session>,
    /// Empty once it has ended. Statements hold clones.
    txn: Option<Mutex<Option<Arc<Transaction>>>>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct ConnectOptions {
    create: bool,
    read_only: bool,
    memory_limit: Option<String>,
    threads: usize,
    background_compaction: bool,
    lock_wait: Option<Duration>,
    token: Option<String>,
    data_root: Option<String>,
    storage_options: Vec<(String, String)>,
}

#[pyfunction]
pub(crate) fn connect(py: Python<'_>, path: PathBuf, given: ConnectOptions) -> PyResult<Scope> {
    collect_warnings();
    call(py, || {
        let options = Options::new()
            .create(given.create)
            .read_only(given.read_only)
            .threads(given.threads)
            .background_compaction(given.background_compaction);
        let options = given.lock_wait.into_iter().fold(options, Options::lock_wait);
        let options = given.token.into_iter().fold(options, Options::token);
        let options = given.data_root.into_iter().fold(options, Options::data_root);
        let options = given
            .storage_options
            .into_iter()
            .fold(options, |it, (key, value)| it.storage_option(key, value));
        if let Some(limit) = &given.memory_limit {
            // Checked before a warehouse is created for it.
            Session::connect(&path, options.clone())?.set_memory_limit(limit)?;
        }
        let warehouse = options.connect(path)?;
        let mut session = Session::new(&warehouse)?;
        given.memory_limit.map_or(Ok(()), |limit| session.set_memory_limit(&limit))?;
        Ok(Scope(Owned::new(State { warehouse, session: Mutex::new(session), txn: None })))
    })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct WriteOptions {
    mode: String,
    partition_by: Vec<String>,
    format: Option<String>,
    location: Option<PathBuf>,
    properties: BTreeMap<String, String>,
    condition: Option<Statement>,
    merges_schema: bool,
}

impl WriteOptions {
    pub(crate) fn mode(&self) -> Result<WriteMode> {
        Ok(match self.mode.as_str() {
            "overwrite" => WriteMode::Overwrite,
            "append" | "error" | "ignore" if self.condition.is_some() => {
                bail!(Invalid, "where says which rows to replace, and needs mode='overwrite'")
            }
            "append" => WriteMode::Append,
            "error" => WriteMode::Error,
            "ignore" => WriteMode::Ignore,
            other => bail!(
                Invalid,
                "mode must be 'append', 'overwrite', 'error' or 'ignore', not '{other}'"
            ),
        })
    }

    pub(crate) fn table(&self) -> Result<TableOptions> {
        let options = TableOptions::new().partition_by(&self.partition_by);
        let options = self.location.iter().fold(options, TableOptions::location);
        let options =
            self.properties.iter().fold(options, |it, (key, value)| it.property(key, value));
        Ok(match self.format.as_deref() {
            None => options,
            Some("parquet") => options.format(Format::Parquet),
            Some("orc") => options.format(Format::Orc),
            Some("delta") => options.delta(),
            Some(other) => {
                bail!(Invalid, "format must be 'parquet', 'orc' or 'delta', not '{other}'")
            }
        })
    }
}

impl State {
    fn session(&self) -> Session {
        branch(&self.session.lock())
    }

    fn txn(&self) -> Result<Option<Arc<Transaction>>> {
        self.txn.as_ref().map(|slot| slot.lock().clone().ok_or_else(has_ended)).transpose()
    }

    /// Returns what the last statement gave.
    fn run(&self, statements: Vec<Sql>) -> Result<Output> {
        let (txn, mut session) = (self.txn()?, self.session());
        let (database, mut output) = (session.database().to_owned(), Output::Done);
        for sql in statements {
            output = match &txn {
                Some(txn) => session.sql_in(txn, sql)?,
                None => session.sql(sql)?,
            };
        }
        if session.in_transaction() {
            bail!(
                Invalid,
                "BEGIN had no COMMIT in the same call, and was rolled back; use `with warehouse.transaction() as txn`"
            );
        } else if session.database() != database {
            *self.session.lock() = session;
        }
        Ok(output)
    }
}

impl Scope {
    pub(crate) fn warehouse(&self) -> Result<&Warehouse> {
        Ok(&self.0.get()?.warehouse)
    }
}

fn has_ended() -> skep::Error {
    error!(Invalid, "the transaction has ended")
}

/// Text with values is one statement. Any other may be several.
fn split(statement: Statement) -> Result<Vec<Sql>> {
    let (mut script, mut statements) = (Script::default(), Vec::new());
    if !statement.has_values {
        script.push(statement.sql.text());
        while let Some(sql) = script.next_statement()? {
            statements.push(sql);
        }
        statements.extend(script.finish());
    }
    Ok(if statements.is_empty() { vec![statement.sql] } else { statements })
}

#[pymethods]
impl Scope {
    fn sql(
        &self,
        py: Python<'_>,
        mut statement: Statement,
        tables: Vec<(String, Bound<'_, PyAny>)>,
    ) -> PyResult<(Rows, Option<Written>)> {
        // Each is read before the next is opened, since two may share a connection that has one result.
        for (name, frame) in tables {
            let (sql, frame) = (statement.sql, frame.extract::<PythonFrame>()?);
            let sql = call(py, || sql.bind_table(&name, frame.into_frame(false)))?;
            statement = Statement { sql, has_values: true };
        }
        call(py, || {
            Ok(match self.0.get()?.run(split(statement)?)? {
                Output::Rows(rows) => (Rows::new(rows.schema(), rows), None),
                Output::Written(result) => (Rows::none(), Some(written(result))),
                _ => (Rows::none(), None),
            })
        })
    }

    fn table(&self, py: Python<'_>, name: &str) -> PyResult<Table> {
        call(py, || {
            let (state, session) = self.0.get().map(|state| (state, state.session()))?;
            let name = qualify(&session, name)?;
            let table =
                state.txn()?.map_or_else(|| state.warehouse.table(&name), |it| it.table(&name));
            Ok(Table::new(table?, session))
        })
    }

    fn write(
        &self,
        py: Python<'_>,
        frame: PythonFrame,
        name: &str,
        options: WriteOptions,
    ) -> PyResult<Written> {
        call(py, || {
            let (state, session) = self.0.get().map(|state| (state, state.session()))?;
            let replace = options.condition.as_ref().map(|condition| {
                |table: &skep::Table, frame: Frame<'_>| {
                    let on_table = Expressions::on_table(&session, internals::definition(table)?)?;
                    table.overwrite_where(frame, on_table.filter(&condition.sql)?)
                }
            });
            let write = NamedWrite {
                name: &qualify(&session, name)?,
                mode: options.mode()?,
                options: options.table()?,
                put: replace.as_ref().map(|replace| replace as _),
            };
            let frame = frame.into_frame(options.merges_schema);
            Ok(written(match state.txn()? {
                Some(txn) => write.within(&txn, frame)?,
                None => write.alone(&state.warehouse, frame)?,
            }))
        })
    }

    fn begin(&self, py: Python<'_>, isolation: &str, app: Option<(String, i64)>) -> PyResult<Self> {
        call(py, || {
            let options = TransactionOptions::new().isolation(match isolation {
                "snapshot" => Isolation::Snapshot,
                "serializable" => Isolation::Serializable,
                other => {
                    bail!(Invalid, "isolation must be 'snapshot' or 'serializable', not '{other}'")
                }
            });
            let options =
                app.into_iter().fold(options, |it, (id, version)| it.app_version(id, version));
            let state = self.0.get()?;
            Ok(Self(Owned::new(State {
                txn: Some(Mutex::new(Some(state.warehouse.transaction_with(options)?.into()))),
                warehouse: state.warehouse.clone(),
                session: Mutex::new(state.session()),
            })))
        })
    }

    /// Returns the version of each table that was changed, by its id.
    fn end(&self, py: Python<'_>, commits: bool) -> PyResult<HashMap<u64, u64>> {
        call(py, || {
            let txn = self.0.get()?.txn.as_ref().and_then(|slot| slot.lock().take());
            match Arc::into_inner(txn.ok_or_else(has_ended)?) {
                Some(txn) if commits => {
                    let versions = internals::versions(txn.commit()?);
                    Ok(versions.into_iter().map(|(table, version)| (table.0, version)).collect())
                }
                Some(txn) => txn.rollback().map(|()| HashMap::new()),
                None if commits => bail!(
                    Invalid,
                    "the transaction was rolled back, because one of its statements was still running"
                ),
                None => Ok(HashMap::new()),
            }
        })
    }

    fn databases(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        call(py, || self.0.get()?.warehouse.databases())
    }

    fn tables(&self, py: Python<'_>, database: Option<String>) -> PyResult<Vec<String>> {
        call(py, || {
            let state = self.0.get()?;
            let in_use = || format!("`{}`", state.session.lock().database().replace('`', "``"));
            state.warehouse.tables(&database.unwrap_or_else(in_use))
        })
    }

    fn maintain(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.get()?.warehouse.maintain())
    }

    /// In a forked child there is nothing to close.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.get().map_or(Ok(()), |state| state.warehouse.clone().close()))
    }
}
