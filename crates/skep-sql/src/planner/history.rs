//! `t VERSION AS OF n`, `t TIMESTAMP AS OF '…'` and `table_changes(…)`.
//!
//! DataFusion ignores the first two, and takes two calls of one table function for the same table. So
//! each is looked up before it plans, and is given a name of its own.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Int64Type, Schema, TimestampMicrosecondType};
use datafusion::catalog::TableProvider;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, ObjectName, Spanned, TableFactor, TableVersion,
};
use skep::internals::Contents;
use skep_catalog::parse_table_name_in;
use skep_core::{Column, Result, TableDef, TableKind, TableName, Type, bail, error};
use skep_txn::AsOf;

use super::Planner;
use super::context::{FILES, WITH_ROW_IDS};
use super::prepare::{alias_of, exact};
use crate::assign::assign;
use crate::errors::{Converted, unsupported};
use crate::information_schema;
use crate::provider::{Origin, SkepTable};

/// Stands as the database of such a table. Its name is its place in the statement's list of them.
pub(super) const HISTORY: &str = "\u{1}history";
const TABLE_CHANGES: &str = "table_changes";

impl Planner<'_> {
    /// If the factor reads a table's past, makes it name what it reads.
    pub(super) fn resolve_history(&self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, alias, args, version, .. } = factor else { return Ok(()) };
        let parts = Vec::from_iter(name.0.iter().filter_map(|it| it.as_ident()));
        let Some(last) = parts.last().copied().cloned() else { return Ok(()) };
        let parts = Vec::from_iter(parts.iter().map(|part| part.value.as_str()));
        let provider = match (version.take(), args.as_ref()) {
            (Some(_), Some(_)) => Err(unsupported("an earlier version of a table function")),
            (Some(version), None) => self.old_version(&parts, &version),
            (None, Some(args)) if parts == [TABLE_CHANGES] => self.changes(&args.args),
            _ => return Ok(()),
        };
        let provider = provider.map_err(|why| match why.excerpt() {
            Some(_) => why,
            None => self.sql.point_at(last.span, why),
        })?;
        let mut known = self.usage.history.borrow_mut();
        *name = ObjectName::from(vec![exact(HISTORY), exact(&known.len().to_string())]);
        known.push(provider);
        alias.get_or_insert(alias_of(last));
        *args = None;
        Ok(())
    }

    pub(super) fn resolved_history(&self, place: &str) -> Result<Arc<dyn TableProvider>> {
        let found =
            place.parse().ok().and_then(|it: usize| self.usage.history.borrow().get(it).cloned());
        found.ok_or_else(|| error!(NotFound, "there is no such table"))
    }

    fn old_version(&self, name: &[&str], version: &TableVersion) -> Result<Arc<dyn TableProvider>> {
        let (database, table, row_ids) = match *name {
            [FILES, _] => bail!(Invalid, "a file has no earlier versions"),
            [information_schema::NAME, table] => bail!(Invalid, "{table} has no earlier versions"),
            [table] => (self.database, table, false),
            [database, table] => (database, table, false),
            [WITH_ROW_IDS, database, table] => (database, table, true),
            _ => bail!(NotFound, "this name has too many parts"),
        };
        let table =
            self.lookup.find(TableName { database: database.into(), table: table.into() })?;
        let (table, contents) =
            self.lookup.reader()?.past_contents(table.id, self.as_of(version)?)?;
        let row_ids = row_ids && table.kind == TableKind::FullAcid;
        self.provide(table, contents, row_ids)
    }

    fn changes(&self, arguments: &[FunctionArg]) -> Result<Arc<dyn TableProvider>> {
        let usage = || {
            error!(
                Invalid,
                "{TABLE_CHANGES} takes a table's name in quotes, a first version or timestamp, and perhaps a last"
            )
        };
        let values = arguments.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => self.constant(expr),
            _ => Err(usage()),
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        let ([name, from], to @ ([] | [_])) = values.split_first_chunk().ok_or_else(usage)? else {
            return Err(usage());
        };
        if !name.data_type().is_string() {
            return Err(usage());
        }
        let name = as_type(name, "table", Type::String)?;
        let name = parse_table_name_in(self.database, name.as_string::<i32>().value(0))?;
        let table = self.lookup.find(name)?;
        let point = |value: &ArrayRef| match value.data_type().is_numeric() {
            true => version_of(value),
            false => time_of(value),
        };
        let feed = self.lookup.reader()?.feed(
            table.id,
            point(from)?,
            to.first().map(point).transpose()?,
        )?;
        self.provide(Arc::new(feed.table()?), Contents::Changes(feed), false)
    }

    fn provide(
        &self,
        table: Arc<TableDef>,
        contents: Contents,
        row_ids: bool,
    ) -> Result<Arc<dyn TableProvider>> {
        self.usage.tables.borrow_mut().push(table.clone());
        let origin = Origin::History(self.lookup.reader()?.clone(), Arc::new(contents));
        Ok(Arc::new(SkepTable::new(table, origin, row_ids, self.lookup)))
    }

    pub(crate) fn as_of(&self, version: &TableVersion) -> Result<AsOf> {
        match version {
            TableVersion::VersionAsOf(number) => version_of(&self.constant(number)?),
            TableVersion::TimestampAsOf(time) => time_of(&self.constant(time)?),
            _ => Err(unsupported("this way of naming a version")),
        }
    }

    /// The one value of an expression that reads no table.
    fn constant(&self, expr: &Expr) -> Result<ArrayRef> {
        let schema = DFSchema::empty();
        let plan = LogicalPlanBuilder::empty(true).project([self.expr(expr, &schema)?]);
        let plan = self.bind(plan.and_then(LogicalPlanBuilder::build).converted()?)?;
        let planned = match self.state.optimize(&plan).converted()? {
            LogicalPlan::Projection(it) if it.input.inputs().is_empty() => it.expr.first().cloned(),
            _ => None,
        };
        let physical = planned.and_then(|it| self.state.create_physical_expr(it, &schema).ok());
        let physical = physical.ok_or_else(|| {
            self.sql
                .point_at(expr.span(), error!(Invalid, "a version or a time must be a constant"))
        })?;
        let options = RecordBatchOptions::new().with_row_count(Some(1));
        let row =
            RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?;
        physical.evaluate(&row).and_then(|value| value.into_array(1)).converted()
    }
}

fn as_type(value: &ArrayRef, name: &str, ty: Type) -> Result<ArrayRef> {
    if value.logical_null_count() > 0 {
        bail!(Invalid, "the {name} is NULL");
    }
    let column = Column { id: 0, name: name.into(), ty, nullable: false, comment: None };
    assign(value, &column).map_err(|why| {
        error!(
            Invalid,
            "{}",
            why.to_string().replacen(&format!("column '{name}'"), &format!("the {name}"), 1)
        )
    })
}

fn version_of(value: &ArrayRef) -> Result<AsOf> {
    let version = as_type(value, "version", Type::BigInt)?.as_primitive::<Int64Type>().value(0);
    let version =
        u64::try_from(version).map_err(|_| error!(Invalid, "versions are counted from 0"))?;
    Ok(AsOf::Version(version))
}

fn time_of(value: &ArrayRef) -> Result<AsOf> {
    let time = as_type(value, "timestamp", Type::TimestampWithLocalTimeZone)?;
    Ok(AsOf::Time(time.as_primitive::<TimestampMicrosecondType>().value(0)))
}
