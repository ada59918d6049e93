//! CREATE.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::Query;
use skep::internals::{self, NewTable, Statement, TxnState, define_plain, write_result};
use skep_catalog::{TableSpec, define_replacement, define_view};
use skep_core::{
    DatabaseDef, ErrorKind, Result, Settings, TableDef, TableId, TableKind, ViewDef, bail,
    fold_case,
};
use skep_txn::{LockKind, RowCounts};

use super::Run;
use super::insert::check_count;
use crate::assign::column_for;
use crate::errors::{allowing, unsupported};
use crate::parser::ast::{CreateDatabase, CreateTable, CreateView, IfExists, Name};
use crate::planner::{Planner, Usage};
use crate::{Output, Rows, information_schema};

impl Run<'_> {
    pub(super) fn create_database(&self, create: &CreateDatabase) -> Result<()> {
        if fold_case(&create.name.text) == information_schema::NAME {
            bail!(Invalid, "the name {} is reserved", information_schema::NAME);
        } else if let Some(key) =
            create.properties.keys().find(|key| Settings::is_reserved(&fold_case(key)))
        {
            return Err(unsupported(format!("the property '{key}' on a database")));
        }
        let describe = |it| DatabaseDef {
            comment: create.comment.clone(),
            properties: create.properties.clone(),
            ..it
        };
        let may_skip = || create.if_not_exists && self.database(&create.name).is_ok();
        if may_skip() {
            return Ok(());
        }
        let created = self.connection()?.create_database(
            create.name.text.clone(),
            create.location.as_deref(),
            describe,
        );
        allowing(ErrorKind::AlreadyExists, created.is_err() && may_skip(), created).map(drop)
    }

    /// What stands in the way of a new table or view, or is to be replaced.
    fn existing(&self, name: &Name) -> Result<Option<Arc<TableDef>>> {
        let lookup = self.lookup()?;
        let full_name = self.full_name(name);
        lookup.database(&full_name.database).map_err(|why| self.sql.point_at(name.span, why))?;
        allowing(ErrorKind::NotFound, true, lookup.reader()?.find_table(full_name))
    }

    /// Of two that race to create a table IF NOT EXISTS, both succeed.
    fn unless_beaten<T>(
        &self,
        name: &Name,
        if_exists: IfExists,
        created: Result<T>,
    ) -> Result<Option<T>> {
        let is_beaten =
            created.is_err() && if_exists == IfExists::Keep && self.existing(name)?.is_some();
        allowing(ErrorKind::AlreadyExists, is_beaten, created)
    }

    pub(super) fn create_view(&self, create: &CreateView) -> Result<()> {
        let replaced = match (self.existing(&create.name)?, create.if_exists) {
            (Some(_), IfExists::Keep) => return Ok(()),
            (Some(old), IfExists::Replace) if old.kind == TableKind::View => Some(old.id),
            (Some(old), IfExists::Replace) => {
                bail!(Invalid, "{} is a table, which a view cannot replace", old.name)
            }
            _ => None,
        };
        if !self.sql.positional.is_empty() || !self.sql.named.is_empty() {
            bail!(Invalid, "a view cannot have parameters");
        } else if !self.sql.tables.is_empty() {
            bail!(Invalid, "a view cannot read rows that are only in memory");
        }
        let view = self.planning(&self.lookup()?, Usage::replacing(replaced), |planner| {
            let plan = planner.query(&create.query)?;
            let mut fields = columns_of(planner, &create.query, &plan)?;
            if !create.columns.is_empty() && create.columns.len() != fields.len() {
                bail!(
                    Invalid,
                    "the view names {} columns, but its query has {}",
                    create.columns.len(),
                    fields.len()
                );
            }
            fields
                .iter_mut()
                .zip(&create.columns)
                .for_each(|(field, name)| field.set_name(&name.text));
            let outputs = plan.schema().fields().iter().map(|field| field.name().clone()).collect();
            let text = ViewDef {
                sql: create.query_text.clone(),
                database: fold_case(self.database),
                outputs,
            };
            let view = define_view(
                self.full_name(&create.name),
                &Schema::new(fields),
                &create.spec,
                text,
            )?;
            // It is read back now, so that no view is stored that cannot be read.
            self.planning(planner.lookup, Usage::default(), |planner| planner.view(&view))?;
            Ok(view)
        })?;
        match replaced {
            Some(id) => self.alter_table(id, "REPLACE VIEW", |old| {
                Ok(TableDef { id, name: old.name.clone(), ..view.clone() })
            }),
            None => self
                .unless_beaten(
                    &create.name,
                    create.if_exists,
                    self.define(|txn| txn.create_defined(view)),
                )
                .map(drop),
        }
    }

    pub(super) fn create_table(&self, create: &CreateTable) -> Result<Output> {
        match (self.existing(&create.name)?, create.if_exists) {
            (Some(_), IfExists::Keep) => return Ok(Output::Done),
            (Some(old), IfExists::Replace) => return self.replace_table(&old, create),
            (Some(old), IfExists::Fail) => {
                bail!(AlreadyExists, "table {} already exists", old.name)
            }
            (None, _) => {}
        }
        if let (Some(_), Some(path)) = (&create.query, &create.location) {
            if create.spec.plain {
                self.check_no_transaction("filling a table of plain files")?;
            }
            if !self.connection()?.is_vacant(&self.connection()?.location_of(path)?)? {
                bail!(AlreadyExists, "CREATE TABLE AS needs an empty directory, and {path} is not");
            }
        }
        if let (IfExists::Replace, Some(path), false) =
            (create.if_exists, &create.location, create.spec.plain)
            && !self.connection()?.is_vacant(&self.connection()?.location_of(path)?)?
        {
            bail!(
                AlreadyExists,
                "{path} is not empty; CREATE TABLE takes over a table that was left there, which can then be replaced"
            );
        }
        let mut counts = None;
        let declared = self.new_table(create, create.columns.clone())?;
        let version = self.define(|txn| match &create.query {
            None => txn.create_table(&declared),
            Some(query) => self.planning_in(txn.reader(), |planner| {
                let (plan, fields) = self.filling(planner, create, query)?;
                let rows = self.start_for_writing(planner, &plan)?;
                let id = txn.create_table(&self.new_table(create, fields)?)?;
                counts =
                    Some((id, self.fill(txn, id, rows).inspect_err(|_| txn.abandon_table(id))?));
                Ok(id)
            }),
        });
        Ok(match (self.unless_beaten(&create.name, create.if_exists, version)?, counts) {
            (Some(version), Some((id, counts))) => {
                Output::Written(write_result(id, counts, version))
            }
            _ => Output::Done,
        })
    }

    fn fill(&self, txn: &mut TxnState, id: TableId, rows: Rows) -> Result<RowCounts> {
        let table = txn.table(id)?;
        check_count(&table, rows.schema().fields().len(), &table.columns)?;
        let frame = self.frame(rows, table.columns.clone(), &[])?;
        match table.kind {
            TableKind::Plain => txn.append_plain(id, frame),
            _ => Statement::run(txn, id, "INSERT", LockKind::SharedWrite, |statement| {
                statement.append(frame)
            }),
        }
    }

    /// The query of CREATE TABLE AS, and the table's columns.
    fn filling(
        &self,
        planner: &Planner,
        create: &CreateTable,
        query: &Query,
    ) -> Result<(LogicalPlan, Vec<Field>)> {
        let plan = planner.query(query)?;
        let fields = if create.columns.is_empty() {
            columns_of(planner, query, &plan)?
        } else {
            create.columns.clone()
        };
        if fields.len() != plan.schema().fields().len() {
            bail!(
                Invalid,
                "the table names {} columns, but its query has {}",
                fields.len(),
                plan.schema().fields().len()
            );
        }
        Ok((plan, fields))
    }

    fn new_table(&self, create: &CreateTable, mut fields: Vec<Field>) -> Result<NewTable> {
        let mut spec = create.spec.clone();
        if let Some(model) = &create.like {
            if !fields.is_empty() {
                bail!(Invalid, "a table LIKE another has no columns of its own");
            }
            let model = self.find(model)?;
            fields = model.columns.iter().map(|column| column.field()).collect();
            spec = like(&model, spec);
        }
        let schema = (!fields.is_empty()).then(|| Arc::new(Schema::new(fields)));
        Ok(NewTable {
            name: self.full_name(&create.name),
            schema,
            spec,
            location: create.location.clone(),
        })
    }

    /// The table stays the same one, in the same place, so that its history goes on.
    fn replace_table(&self, old: &TableDef, create: &CreateTable) -> Result<Output> {
        self.check_no_transaction("CREATE OR REPLACE of an existing table")?;
        old.check_not_foreign()?;
        let (id, connection) = (old.id, self.connection()?);
        let location =
            create.location.as_deref().map(|path| connection.location_of(path)).transpose()?;
        if old.kind == TableKind::View {
            bail!(Invalid, "{} is a view, which a table cannot replace", old.name);
        } else if location.is_some_and(|location| location != old.location) {
            bail!(
                Invalid,
                "{} is at {}, and replacing it cannot move it; DROP it first",
                old.name,
                connection.dir.path_of(&old.location)
            );
        } else if (old.kind == TableKind::Plain) != create.spec.plain {
            bail!(
                Invalid,
                "a table of plain files and a transactional one cannot replace each other; DROP {} first",
                old.name
            );
        } else if create.spec.plain {
            if create.query.is_some() {
                bail!(
                    Invalid,
                    "replacing {} with a query would remove files that Skep does not own",
                    old.name
                );
            }
            let new = define_plain(
                &**connection.dir.storage(),
                &self.new_table(create, create.columns.clone())?,
                &connection.dir.path_of(&old.location),
            )?;
            let placed = |old: &TableDef| TableDef {
                id,
                name: old.name.clone(),
                location: old.location.clone(),
                ownership: old.ownership,
                claimed_by: old.claimed_by.clone(),
                ..new.clone()
            };
            return self
                .alter_table(id, "REPLACE TABLE", |old| Ok(placed(old)))
                .map(|()| Output::Done);
        }
        self.write(id, LockKind::Exclusive, |txn| {
            self.planning_in(txn.reader(), |planner| {
                let filling = create
                    .query
                    .as_ref()
                    .map(|query| self.filling(planner, create, query))
                    .transpose()?;
                let rows = filling
                    .as_ref()
                    .map(|(plan, _)| self.start_for_writing(planner, plan))
                    .transpose()?;
                let new = self.new_table(
                    create,
                    filling.map_or_else(|| create.columns.clone(), |(_, fields)| fields),
                )?;
                let Some(schema) = &new.schema else {
                    bail!(Invalid, "{} needs columns", new.name)
                };
                txn.alter_table(id, "REPLACE TABLE", |old| {
                    define_replacement(old, schema, &new.spec)
                })?;
                let table = txn.table(id)?;
                let frame = match rows {
                    Some(rows) => self.frame(rows, table.columns.clone(), &[])?,
                    None => internals::frame(table.schema(), std::iter::empty()),
                };
                Statement::run(txn, id, "REPLACE TABLE", LockKind::Exclusive, |statement| {
                    statement.replace_table(frame)
                })
            })
        })
    }
}

fn columns_of(planner: &Planner, query: &Query, plan: &LogicalPlan) -> Result<Vec<Field>> {
    let names = planner.spellings(Some(query), plan.schema());
    names
        .iter()
        .zip(plan.schema().fields())
        .map(|(name, field)| column_for(name, field.data_type()))
        .collect()
}

/// The model's layout, wherever the statement gives none. As in Hive, its properties are not copied.
fn like(model: &TableDef, mut spec: TableSpec) -> TableSpec {
    let name_of = |id: &u32| {
        model.columns.iter().find(|column| column.id == *id).map(|column| column.name.clone())
    };
    let comments = model
        .columns
        .iter()
        .filter_map(|column| Some((column.name.clone(), column.comment.clone()?)));
    spec.column_comments = comments.collect();
    if spec.partition_by.is_empty() {
        spec.partition_by = model.partition_by.iter().filter_map(name_of).collect();
    }
    if spec.format.is_none() && (spec.plain || model.format != skep::Format::Csv) {
        (spec.format, spec.is_delta) = (Some(model.format), model.is_delta && !spec.plain);
        if spec.plain && spec.options.is_empty() {
            spec.options = model.options.clone();
        }
    }
    if !spec.plain {
        let bucketing = model
            .bucketing
            .as_ref()
            .map(|it| (it.columns.iter().filter_map(name_of).collect(), it.buckets.into()));
        spec.cluster_by = spec.cluster_by.or(bucketing);
        spec.insert_only = model.kind == TableKind::InsertOnly;
    }
    spec
}
