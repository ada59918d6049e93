//! Writes to a table that is created first if it does not exist.

use skep_catalog::parse_table_name;
use skep_core::{ErrorKind, Result, bail, error, if_found};
use skep_txn::{LockKind, Resource, Scope};

use super::write_result;
use crate::{Frame, Table, TableOptions, Transaction, TransactionOptions, Warehouse, WriteResult};

/// What [`Warehouse::write`] does if the table exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WriteMode {
    /// Adds the rows.
    #[default]
    Append,
    /// Replaces all its rows.
    Overwrite,
    /// Fails with `AlreadyExists`.
    Error,
    /// Changes nothing.
    Ignore,
}

/// A write to the table of a name.
pub struct NamedWrite<'a> {
    /// The table's name.
    pub name: &'a str,
    /// What to do if it exists.
    pub mode: WriteMode,
    /// What it is to be like.
    pub options: TableOptions,
    /// Writes the rows, to a new table or an old one, in place of what `mode` would do.
    pub put: Option<&'a Put<'a>>,
}

type Put<'a> = dyn Fn(&Table, Frame<'_>) -> Result<WriteResult> + 'a;

impl NamedWrite<'_> {
    /// Carries it out as a transaction of its own.
    pub fn alone(self, warehouse: &Warehouse, frame: Frame<'_>) -> Result<WriteResult> {
        if let Some(table) = if_found(warehouse.table(self.name))? {
            return self.to_existing(&table, frame);
        }
        let (connection, name) = (warehouse.link.connection()?, parse_table_name(self.name)?);
        let has_made_database = if_found(connection.metastore.database(name.database.clone()))?
            .is_none()
            && match connection.create_database(name.database.clone(), None, |it| it) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => false,
                made => made.map(|()| true)?,
            };
        self.first(warehouse, frame).inspect_err(|_| {
            if has_made_database {
                // This fails if another has put a table in it meanwhile.
                let _ = connection.drop_database(&name.database, false);
            }
        })
    }

    fn first(self, warehouse: &Warehouse, frame: Frame<'_>) -> Result<WriteResult> {
        // Of several first writers one creates the table, and the others then find it.
        let (name, scope) = (self.name, Scope::Tables(Default::default()));
        let txn =
            Transaction::begin(&warehouse.link.connection()?, scope, TransactionOptions::new())?;
        let new_name = Resource::new_name(&parse_table_name(name)?);
        txn.state.with(|txn| txn.lock(new_name, LockKind::Exclusive))?;
        if let Some(table) = if_found(warehouse.table(name))? {
            drop(txn);
            return self.to_existing(&table, frame);
        }
        let (table, written) = self.create(&txn, frame)?;
        match txn.commit() {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!(Conflict, "another transaction created {name} meanwhile")
            }
            commit => Ok(WriteResult { version: commit?.version(&table), ..written }),
        }
    }

    /// Carries it out as a statement of the transaction.
    pub fn within(self, txn: &Transaction, frame: Frame<'_>) -> Result<WriteResult> {
        match if_found(txn.table(self.name))? {
            Some(table) => Ok(WriteResult { version: None, ..self.to_existing(&table, frame)? }),
            None => self.create(txn, frame).map(|(_, written)| written),
        }
    }

    fn to_existing(&self, table: &Table, frame: Frame<'_>) -> Result<WriteResult> {
        match self.mode {
            WriteMode::Error => bail!(AlreadyExists, "table {} already exists", table.name()?),
            WriteMode::Ignore => {
                return Ok(write_result(table.id, Default::default(), Some(table.version()?)));
            }
            WriteMode::Append | WriteMode::Overwrite => table.check_agrees_with(&self.options)?,
        }
        self.write_rows(table, frame)
    }

    fn write_rows(&self, table: &Table, frame: Frame<'_>) -> Result<WriteResult> {
        match (self.put, self.mode) {
            (Some(put), _) => put(table, frame),
            (None, WriteMode::Overwrite) => table.overwrite(frame),
            (None, _) => table.append(frame),
        }
    }

    fn create(&self, txn: &Transaction, frame: Frame<'_>) -> Result<(Table, WriteResult)> {
        let schema = frame.schema.clone().ok_or_else(|| {
            error!(Invalid, "there is no batch to take the columns of {} from", self.name)
        })?;
        let table = txn.create_table(self.name, &schema, self.options.clone())?;
        let written = self.write_rows(&table, frame).inspect_err(|_| {
            let _ = txn.state.with(|txn| {
                txn.abandon_table(table.id);
                Ok(())
            });
        })?;
        Ok((table, written))
    }
}

impl Warehouse {
    /// Writes rows to a table. If there is none, it is created from their schema and `options` in the
    /// same transaction, after its database if need be. If there is one, `options` must not contradict it.
    pub fn write<'a>(
        &self,
        frame: impl Into<Frame<'a>>,
        name: &str,
        mode: WriteMode,
        options: TableOptions,
    ) -> Result<WriteResult> {
        NamedWrite { name, mode, options, put: None }.alone(self, frame.into())
    }
}

impl Transaction {
    /// As [`Warehouse::write`], as one statement of this transaction. The database must exist.
    pub fn write<'a>(
        &self,
        frame: impl Into<Frame<'a>>,
        name: &str,
        mode: WriteMode,
        options: TableOptions,
    ) -> Result<WriteResult> {
        NamedWrite { name, mode, options, put: None }.within(self, frame.into())
    }
}
