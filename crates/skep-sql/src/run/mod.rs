//! Carries out statements.

mod alter;
mod change;
mod change_plan;
mod create;
mod describe;
mod history;
mod insert;
mod partitions;
mod query;
mod show;
mod upkeep;
mod values;

use std::sync::Arc;

use skep::Transaction;
use skep::internals::{self, Alone, Connection, Reader, TxnState, write_result};
use skep_core::{
    DatabaseDef, Error, ErrorKind, Result, Storage, TableDef, TableId, TableKind, TableName, TxnId,
    bail,
};
use skep_txn::{LockKind, RowCounts, Scope};

use crate::control::Progress;
use crate::errors::allowing;
use crate::executor::Executor;
use crate::lookup::Lookup;
use crate::parser::Words;
use crate::parser::ast::{Name, Statement, Word};
use crate::planner::{Planner, Usage};
use crate::{Output, Sql};

/// One statement's view of its session.
pub(crate) struct Run<'a> {
    /// An error if there is no warehouse yet.
    pub(crate) connection: Result<Arc<Connection>>,
    pub(crate) own_storage: Option<&'a Arc<dyn Storage>>,
    pub(crate) txn: Option<&'a Transaction>,
    pub(crate) in_transaction: bool,
    pub(crate) executor: &'a Executor,
    pub(crate) database: &'a str,
    pub(crate) progress: Arc<Progress>,
    pub(crate) sql: &'a Sql,
    pub(crate) words: &'a Words,
}

impl Run<'_> {
    pub(crate) fn statement(&self, statement: &Statement) -> Result<Output> {
        if let Some(name) = statement.needs_own_transaction() {
            self.check_no_transaction(name)?;
        }
        let done = |()| Output::Done;
        match statement {
            Statement::Query(query) => self.query(query),
            Statement::Explain { analyze, statement } => self.explain(statement, *analyze),
            Statement::Show(show) => self.show(show),
            Statement::Insert(insert) => self.insert(insert),
            Statement::Change(change) => self.change(change),
            Statement::Truncate { table, partition } => self.truncate(table, partition),
            Statement::CreateDatabase(create) => self.create_database(create).map(done),
            Statement::DropDatabase { name, if_exists, cascade } => {
                let found = allowing(ErrorKind::NotFound, *if_exists, self.database(name))?;
                found
                    .map_or(Ok(()), |it| self.connection()?.drop_database(&it.name, *cascade))
                    .map(done)
            }
            Statement::CreateTable(create) => self.create_table(create),
            Statement::CreateView(create) => self.create_view(create).map(done),
            Statement::Drop { name, is_view, if_exists, purge } => {
                let found = allowing(ErrorKind::NotFound, *if_exists, self.find_entry(name))?;
                found.map_or(Ok(()), |table| self.drop(&table, *is_view, *purge)).map(done)
            }
            Statement::Undrop(name) => {
                self.connection()?.undrop_table(&self.full_name(name)).map(done)
            }
            Statement::Alter { table, action } => self.alter(&self.find_entry(table)?, action),
            Statement::Compact { table, partition, kind, wait } => {
                self.compact(table, partition, *kind, *wait).map(done)
            }
            Statement::Vacuum { table, retain, dry_run } => self.vacuum(table, *retain, *dry_run),
            Statement::Restore { table, version } => self.restore(table, version),
            Statement::Fsck { table, dry_run } => self.fsck(table, *dry_run),
            Statement::Refresh(table) => self.refresh(table).map(done),
            Statement::RepairPartitions(table) => self.repair_partitions(table).map(done),
            Statement::Abort(ids) => self
                .connection()?
                .abort_transactions(ids.iter().copied().map(TxnId).collect())
                .map(done),
            Statement::Use(_)
            | Statement::Set { .. }
            | Statement::Begin(_)
            | Statement::Commit
            | Statement::Rollback => {
                bail!(Invalid, "this statement changes the session, and cannot stand here")
            }
        }
    }

    fn drop(&self, table: &TableDef, is_view: bool, purge: bool) -> Result<()> {
        match (table.kind == TableKind::View, is_view) {
            (true, false) => bail!(Invalid, "{} is a view; use DROP VIEW", table.name),
            (false, true) => bail!(Invalid, "{} is a table; use DROP TABLE", table.name),
            _ => self.connection()?.drop_table(table.id, purge),
        }
    }

    fn check_no_transaction(&self, what: &str) -> Result<()> {
        if self.in_transaction {
            bail!(Invalid, "{what} cannot run inside a transaction; COMMIT or ROLLBACK first");
        }
        Ok(())
    }

    fn connection(&self) -> Result<&Arc<Connection>> {
        self.connection.as_ref().map_err(Error::clone)
    }

    /// At the transaction's snapshot, or else at a new one.
    fn lookup(&self) -> Result<Lookup> {
        Ok(self.lookup_at(match (self.txn, &self.connection) {
            (Some(txn), _) => Ok(internals::within(txn, |txn| Ok(txn.reader()))?),
            (None, Ok(connection)) => Ok(connection.reader(Scope::All)?),
            (None, Err(absent)) => Err(absent.clone()),
        }))
    }

    fn lookup_at(&self, reader: Result<Reader>) -> Lookup {
        Lookup {
            reader,
            own_storage: self.own_storage.cloned(),
            progress: self.progress.clone(),
            scans_hold_snapshot: false,
        }
    }

    fn full_name(&self, name: &Name) -> TableName {
        TableName {
            database: name.database.as_deref().unwrap_or(self.database).into(),
            table: name.table.clone(),
        }
    }

    fn find(&self, name: &Name) -> Result<Arc<TableDef>> {
        self.find_in(&self.lookup()?, name)
    }

    /// For statements that must work on a table whose folder is gone.
    fn find_entry(&self, name: &Name) -> Result<Arc<TableDef>> {
        let found = self.lookup()?.find_entry(self.full_name(name));
        found.map_err(|why| self.sql.point_at(name.span, why))
    }

    fn find_in(&self, lookup: &Lookup, name: &Name) -> Result<Arc<TableDef>> {
        lookup.find(self.full_name(name)).map_err(|why| self.sql.point_at(name.span, why))
    }

    pub(crate) fn database(&self, name: &Word) -> Result<DatabaseDef> {
        self.lookup()?.database(&name.text).map_err(|why| self.sql.point_at(name.span, why))
    }

    fn planning<T>(
        &self,
        lookup: &Lookup,
        usage: Usage,
        work: impl FnOnce(&Planner) -> Result<T>,
    ) -> Result<T> {
        let (state, database) = (&self.executor.state()?, &skep_core::fold_case(self.database));
        work(&Planner {
            lookup,
            state,
            usage: &usage,
            database,
            sql: self.sql,
            words: self.words,
            view_depth: 0,
        })
    }

    /// Plans on the snapshot of the transaction that is writing.
    fn planning_in<T>(
        &self,
        reader: Reader,
        work: impl FnOnce(&Planner) -> Result<T>,
    ) -> Result<T> {
        self.planning(&self.lookup_at(Ok(reader)), Usage::default(), work)
    }

    /// Once a lone statement knows its tables, a long run of it holds back the cleaning of no other.
    fn release_other_tables(&self, planner: &Planner, target: Option<TableId>) -> Result<()> {
        match (&planner.lookup.reader, self.txn) {
            (Ok(reader), None) => {
                reader.narrow(planner.usage.table_ids().into_iter().chain(target).collect())
            }
            _ => Ok(()),
        }
    }

    /// Runs `body` in the open transaction, or in one of its own that is tried again after a conflict.
    fn write(
        &self,
        table: TableId,
        lock: LockKind,
        mut body: impl FnMut(&mut TxnState) -> Result<RowCounts>,
    ) -> Result<Output> {
        let (counts, version) = match self.txn {
            Some(txn) => (internals::within(txn, body)?, None),
            None => {
                let alone = Alone { lock, reads_others: true, retries: true };
                let (counts, version) = self.connection()?.run_alone(table, alone, |txn| {
                    self.progress.check().and_then(|()| body(txn))
                })?;
                (counts, Some(version))
            }
        };
        Ok(Output::Written(write_result(table, counts, version)))
    }

    /// Runs `body` in the open transaction, or in one of its own. Returns the version that it gave the table.
    fn define(&self, body: impl FnOnce(&mut TxnState) -> Result<TableId>) -> Result<Option<u64>> {
        if let Some(txn) = self.txn {
            return internals::within(txn, body).map(|_| None);
        }
        let mut txn = TxnState::begin(self.connection()?, Scope::All, None)?;
        let table = body(&mut txn)?;
        Ok(txn.commit()?.versions.get(&table).copied())
    }

    fn alter_table(
        &self,
        table: TableId,
        operation: &str,
        alter: impl Fn(&TableDef) -> Result<TableDef>,
    ) -> Result<()> {
        match self.txn {
            Some(txn) => internals::within(txn, |txn| txn.alter_table(table, operation, alter)),
            None => self.connection()?.alter_table(table, operation, alter),
        }
    }
}

fn check_transactional(table: &TableDef, what: &str) -> Result<()> {
    table.check_not_foreign()?;
    match table.kind {
        TableKind::View => {
            bail!(Invalid, "{what} needs a transactional table, and {} is a view", table.name)
        }
        TableKind::Plain => bail!(
            Invalid,
            "{what} needs a transactional table, and {} is a table of plain files",
            table.name
        ),
        _ => Ok(()),
    }
}
