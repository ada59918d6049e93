//! The table that an import writes. It, its database and its warehouse are created as late as can be.

use std::sync::Arc;

use skep::arrow::array::RecordBatch;
use skep::internals::{self, frame};
use skep::{
    Error, ErrorKind, Format, Result, Table, TableOptions, Upsert, Warehouse, WriteMode,
    WriteResult,
};
use skep_core::{Column, TableDef, TableName, bail, if_found};
use skep_import::{Batches, Plan};
use skep_text::printable;

use super::{Mode, StoredAs};
use crate::interrupt;
use crate::messages::{self, count};
use crate::settings::Settings;
use crate::table_name::quoted;

/// How often an upsert is tried while others keep changing its rows first.
const UPSERT_ATTEMPTS: usize = 16;

pub(super) struct Target<'a> {
    settings: &'a Settings,
    name: TableName,
    mode: Mode,
    stored_as: Option<StoredAs>,
    warehouse: Option<Warehouse>,
    /// `None` if it is to be created.
    table: Option<Arc<TableDef>>,
    has_created_database: bool,
}

pub(super) struct Written {
    result: WriteResult,
    added: Vec<Column>,
}

impl<'a> Target<'a> {
    pub(super) fn find(
        settings: &'a Settings,
        name: TableName,
        mode: Mode,
        stored_as: Option<StoredAs>,
    ) -> Result<Self> {
        let warehouse = if_found(settings.writable_warehouse(false))?;
        let find = |it| internals::connection(it)?.table_named(&name);
        let table = warehouse.as_ref().map(find).transpose()?.flatten();
        Ok(Self { settings, name, mode, stored_as, warehouse, table, has_created_database: false })
    }

    /// None if it is to be created.
    pub(super) fn columns(&self) -> Vec<Column> {
        self.table.as_ref().map_or(Vec::new(), |table| table.columns.clone())
    }

    /// Commits all the rows, or else leaves nothing.
    pub(super) fn write(&mut self, plan: &Plan, batches: Batches<'_>) -> Result<Written> {
        if plan.is_blank && self.mode == Mode::Overwrite {
            bail!(
                Invalid,
                "the input has not even a header; to empty {}, use TRUNCATE TABLE",
                self.name
            );
        }
        if let Some(table) = &self.table {
            internals::check_agrees(table, &self.table_options(plan))?;
        }
        let warehouse = self.prepare()?;
        let last_check = std::iter::from_fn(|| interrupt::check().err().map(Err));
        let rows = batches.chain(last_check);
        let result = match self.mode {
            Mode::Upsert => self.upsert(&warehouse, plan, &rows.collect::<Result<Vec<_>>>()?),
            mode if self.table.is_none() || plan.added.is_empty() => {
                let mode =
                    if mode == Mode::Append { WriteMode::Append } else { WriteMode::Overwrite };
                let rows = frame(plan.schema.clone(), rows);
                warehouse.write(rows, &self.name.to_string(), mode, self.table_options(plan))
            }
            mode => {
                let (txn, rows) = (warehouse.transaction()?, frame(plan.schema.clone(), rows));
                let table = self.widened(txn.table(&self.name.to_string())?, plan)?;
                let result =
                    if mode == Mode::Append { table.append(rows) } else { table.overwrite(rows) }?;
                txn.commit().map(|_| result)
            }
        };
        Ok(Written { result: result?, added: plan.added.clone() })
    }

    fn prepare(&mut self) -> Result<Warehouse> {
        let warehouse =
            self.warehouse.take().map_or_else(|| self.settings.writable_warehouse(true), Ok)?;
        let warehouse = self.warehouse.insert(warehouse).clone();
        let database = &self.name.database;
        if !internals::connection(&warehouse)?.has_database(database)? {
            match warehouse.create_database(&quoted(database)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => self.has_created_database = created.map(|()| true)?,
            }
        }
        Ok(warehouse)
    }

    fn table_options(&self, plan: &Plan) -> TableOptions {
        let options = TableOptions::new().partition_by(&plan.partition_by);
        match self.stored_as {
            None => options,
            Some(StoredAs::Parquet) => options.format(Format::Parquet),
            Some(StoredAs::Orc) => options.format(Format::Orc),
            Some(StoredAs::Delta) => options.delta(),
        }
    }

    /// The table with the plan's new columns, unless another import has added them meanwhile.
    fn widened(&self, table: Table, plan: &Plan) -> Result<Table> {
        let schema = table.schema()?;
        let is_new = |column: &&Column| schema.field_with_name(&column.name).is_err();
        let fields = Vec::from_iter(plan.added.iter().filter(is_new).map(Column::field));
        if !fields.is_empty() {
            table.add_columns(fields)?;
        }
        Ok(table)
    }

    /// It is a transaction even alone, so that Ctrl-C still counts once the rows are read.
    fn upsert(
        &self,
        warehouse: &Warehouse,
        plan: &Plan,
        rows: &[RecordBatch],
    ) -> Result<WriteResult> {
        let (name, mut attempts) = (self.name.to_string(), 1..UPSERT_ATTEMPTS);
        loop {
            let txn = warehouse.transaction()?;
            let table = match txn.table(&name) {
                Err(error) if error.kind() == ErrorKind::NotFound && self.table.is_none() => {
                    txn.create_table(&name, &plan.schema, self.table_options(plan))?
                }
                found => self.widened(found?, plan)?,
            };
            let rows = frame(plan.schema.clone(), rows.iter().cloned().map(Ok));
            let result = table.upsert(rows, Upsert::on(&plan.key).order_by(&plan.order_by));
            let result =
                result.map_err(|why| Error::new(why.kind(), with_flag(&why.to_string())))?;
            interrupt::check()?;
            let has_lost = |error: &Error| {
                matches!(error.kind(), ErrorKind::Conflict | ErrorKind::AlreadyExists)
            };
            match txn.commit() {
                Err(error) if has_lost(&error) && attempts.next().is_some() => {}
                commit => return commit.map(|_| result),
            }
        }
    }

    pub(super) fn report_columns(&self, Written { added, .. }: &Written) {
        if self.has_created_database {
            messages::status(format!("created the database {}", self.name.database));
        }
        match (&self.table, count(added.len() as u64, "column")) {
            (None, columns) => messages::status(format!("created {} with {columns}:", self.name)),
            (Some(_), _) if added.is_empty() => {}
            (Some(table), columns) => {
                messages::status(format!("added {columns} to {}:", table.name))
            }
        }
        let width = added.iter().map(|it| printable(&it.name).chars().count()).max().unwrap_or(0);
        added.iter().for_each(|it| messages::status(format!("  {:width$}  {}", it.name, it.ty)));
    }

    pub(super) fn report_rows(&self, Written { result, .. }: &Written) {
        let name = self.table.as_ref().map_or(&self.name, |table| &table.name);
        let inserted = count(result.rows_inserted, "row");
        messages::status(match self.mode {
            Mode::Append => format!("{inserted} imported into {name}"),
            Mode::Overwrite => {
                format!(
                    "{inserted} imported into {name}, in place of {}",
                    count(result.rows_deleted, "row")
                )
            }
            Mode::Upsert => {
                format!(
                    "{inserted} inserted and {} updated in {name}",
                    count(result.rows_updated, "row")
                )
            }
        });
    }

    /// Trouble here concerns only tidying, so the command's outcome stands.
    pub(super) fn close(self, has_committed: bool) {
        let Some(warehouse) = self.warehouse else { return };
        if self.has_created_database && !has_committed {
            // This fails if another has put a table in it meanwhile.
            let _ = warehouse.drop_database(&quoted(&self.name.database));
        }
        warehouse.close().unwrap_or_else(messages::warning);
    }
}

/// The engine's advice on a repeated key, which ends its message, with the program's name for it.
fn with_flag(message: &str) -> String {
    match message.rsplit_once("order_by") {
        Some((before, after)) if after.ends_with("which row is last") => {
            format!("{before}--order-by{after}")
        }
        _ => message.into(),
    }
}
