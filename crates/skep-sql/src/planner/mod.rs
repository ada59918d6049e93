//! From syntax to DataFusion's logical plans: names, views and parameters.

mod context;
mod cost;
mod history;
mod prepare;
mod select_list;
mod unsupported;
mod using;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::catalog::TableProvider;
use datafusion::common::{Column, DFSchema, DataFusionError, ScalarValue, SchemaError};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::{self, VisitMut};
use datafusion::sql::sqlparser::tokenizer::{Location, Span};
use itertools::Itertools;
use skep_core::{Error, Result, TableDef, TableId, bail, error, fold_case};

pub(crate) use self::context::folded_name;
use crate::Sql;
use crate::errors::{Converted, from_datafusion, hinted, near_name};
use crate::limits::{MAX_RELATIONS, MAX_VIEW_DEPTH};
use crate::lookup::Lookup;
use crate::parser::ast::Statement;
use crate::parser::{Words, parse};

/// In the names that the planner makes up. No statement can hold it in a name.
pub(crate) const MARK: char = '\u{1}';

/// A column's name without what was added to tell it from another.
pub(crate) fn visible_name(name: &str) -> &str {
    name.split(MARK).next().unwrap_or(name)
}

/// What a statement and the views within it have used so far.
#[derive(Default)]
pub(crate) struct Usage {
    tables: RefCell<Vec<Arc<TableDef>>>,
    /// The old versions and change feeds.
    history: RefCell<Vec<Arc<dyn TableProvider>>>,
    relations: Cell<usize>,
    /// A view that is being replaced, and so must not be reached.
    replaced_view: Option<TableId>,
}

impl Usage {
    pub(crate) fn replacing(view: Option<TableId>) -> Self {
        Self { replaced_view: view, ..Self::default() }
    }

    pub(crate) fn table_ids(&self) -> BTreeSet<TableId> {
        self.tables.borrow().iter().map(|table| table.id).collect()
    }

    fn count_relations(&self, more: usize) -> Result<()> {
        self.relations.set(self.relations.get() + more);
        if self.relations.get() > MAX_RELATIONS {
            bail!(
                Invalid,
                "a statement is limited to {MAX_RELATIONS} tables and SELECTs, counting each use of a view or a WITH query"
            );
        }
        Ok(())
    }
}

/// Plans the parts of one statement, or of one view's text.
pub(crate) struct Planner<'a> {
    pub(crate) lookup: &'a Lookup,
    pub(crate) state: &'a SessionState,
    pub(crate) usage: &'a Usage,
    pub(crate) database: &'a str,
    pub(crate) sql: &'a Sql,
    pub(crate) words: &'a Words,
    pub(crate) view_depth: usize,
}

impl Planner<'_> {
    pub(crate) fn query(&self, query: &ast::Query) -> Result<LogicalPlan> {
        self.bind(self.unbound_query(query)?)
    }

    /// A plan that still has placeholders, to be built upon and then given to [`Self::bind`].
    pub(crate) fn unbound_query(&self, query: &ast::Query) -> Result<LogicalPlan> {
        self.plan_prepared(self.prepared(query)?.into())
    }

    fn plan_prepared(&self, query: Box<ast::Query>) -> Result<LogicalPlan> {
        let statement = ast::Statement::Query(query);
        let plan =
            SqlToRel::new(self).sql_statement_to_plan_with_context(statement, &mut self.context());
        plan.map_err(|why| self.explain(&why))
    }

    pub(crate) fn expr(&self, expr: &ast::Expr, schema: &DFSchema) -> Result<Expr> {
        let planned =
            SqlToRel::new(self).sql_to_expr(self.prepared(expr)?, schema, &mut self.context());
        planned.map_err(|why| self.explain(&why))
    }

    pub(crate) fn bind(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        match self.parameters()? {
            values if values.is_empty() => Ok(plan),
            values => plan.with_param_values(values).converted(),
        }
    }

    /// The value of a placeholder in a planned expression.
    pub(crate) fn bound_value(&self, id: &str) -> Result<ScalarValue> {
        let index =
            id.trim_start_matches('$').parse::<usize>().ok().and_then(|it| it.checked_sub(1));
        let value = index.and_then(|index| self.values().nth(index));
        let value = value.ok_or_else(|| error!(Invalid, "no value is bound to {id}"))?;
        ScalarValue::try_from_array(value.as_array(), 0).converted()
    }

    /// The value of `$n` or `:name`.
    pub(crate) fn parameter(&self, placeholder: &str) -> Result<ScalarValue> {
        self.bound_value(&format!("${}", self.parameter_index(placeholder)? + 1))
    }

    /// Named parameters are numbered after the others.
    fn parameter_index(&self, placeholder: &str) -> Result<usize> {
        let (positional, named) = (self.sql.positional.len(), &self.sql.named);
        let index = match placeholder.split_at_checked(1) {
            Some(("$", number)) => number
                .parse::<usize>()
                .ok()
                .and_then(|it| it.checked_sub(1))
                .filter(|it| *it < positional),
            Some((":", name)) => {
                named.iter().position(|(known, _)| known == name).map(|at| positional + at)
            }
            _ => None,
        };
        index.ok_or_else(|| error!(Invalid, "no value is bound to {placeholder}"))
    }

    fn values(&self) -> impl Iterator<Item = &skep::Value> {
        self.sql.positional.iter().chain(self.sql.named.iter().map(|(_, value)| value))
    }

    fn parameters(&self) -> Result<Vec<ScalarValue>> {
        self.values()
            .map(|value| ScalarValue::try_from_array(value.as_array(), 0).converted())
            .collect()
    }

    fn context(&self) -> PlannerContext {
        let fields = self
            .values()
            .map(|value| Some(Field::new("", value.as_array().data_type().clone(), true).into()));
        PlannerContext::new().with_prepare_param_data_types(fields.collect())
    }

    fn prepared<T: VisitMut + Clone>(&self, syntax: &T) -> Result<T> {
        let mut syntax = syntax.clone();
        prepare::prepare(self, &mut syntax).map(|()| syntax)
    }

    /// The view's query, with the columns that it had when it was created.
    pub(crate) fn view(&self, table: &TableDef) -> Result<LogicalPlan> {
        let Some(view) = &table.view else { bail!(Invalid, "{} is not a view", table.name) };
        if self.usage.replaced_view == Some(table.id) {
            bail!(Invalid, "the view {} would refer to itself", table.name);
        } else if self.view_depth >= MAX_VIEW_DEPTH {
            bail!(Invalid, "views are nested more than {MAX_VIEW_DEPTH} deep, which is the limit");
        }
        let plan = || {
            let sql = &Sql::new(&view.sql);
            let (Statement::Query(query), words) = &parse(sql)? else {
                bail!(Damaged, "its text is not a query")
            };
            let inner = Planner {
                database: &view.database,
                sql,
                words,
                view_depth: self.view_depth + 1,
                ..*self
            };
            let plan = inner.query(query)?;
            let mut unused = plan.schema().columns();
            let columns = view.outputs.iter().zip(&table.columns).map(|(output, column)| {
                let found = unused.iter().position(|it| it.name == *output);
                let found = found.ok_or_else(|| {
                    error!(NotFound, "there is no column {}", visible_name(output))
                })?;
                Ok(Expr::Column(unused.remove(found)).alias(fold_case(&column.name)))
            });
            let columns = columns.collect::<Result<Vec<_>>>()?;
            LogicalPlanBuilder::from(plan)
                .project(columns)
                .and_then(LogicalPlanBuilder::build)
                .converted()
        };
        // Without its excerpt, which is of a text that the user did not just type.
        plan().map_err(|why| match self.view_depth {
            0 => hinted(&why, "").context(format!("view {}", table.name)),
            _ => why,
        })
    }

    /// The names of a plan's columns, as their tables or the statement spell them.
    pub(crate) fn spellings(&self, query: Option<&ast::Query>, schema: &DFSchema) -> Vec<String> {
        let aliases = query.map(select_list::aliases).unwrap_or_default();
        let tables = self.usage.tables.borrow();
        let spelling = |column: Column| {
            let name = visible_name(&column.name);
            let alias =
                aliases.iter().find(|alias| alias.value == name && column.relation.is_none());
            let is_its = |table: &&Arc<TableDef>| {
                column
                    .relation
                    .as_ref()
                    .is_some_and(|it| it.table() == fold_case(&table.name.table))
            };
            let mut likeliest_first = tables.iter().filter(is_its).chain(tables.iter());
            (alias.map(|alias| self.words.spelling(alias)))
                .or_else(|| {
                    (name == fold_case(skep::ROW_ID_COLUMN)).then(|| skep::ROW_ID_COLUMN.into())
                })
                .or_else(|| {
                    let bound = self.sql.tables.values().flat_map(|table| &table.spellings);
                    let is_a_tables = tables.iter().any(|it| is_its(&it));
                    bound.filter(|_| !is_a_tables).find(|it| fold_case(it) == name).cloned()
                })
                .or_else(|| {
                    likeliest_first.find_map(|table| Some(table.column(name).ok()?.name.clone()))
                })
                .or_else(|| self.words.first(name).map(|word| word.spelling.clone()))
                .unwrap_or_else(|| name.into())
        };
        schema.columns().into_iter().map(spelling).collect()
    }

    /// DataFusion suggests the nearest name however far it is.
    fn unknown_function(&self, error: &DataFusionError) -> Option<Error> {
        let message = error.find_root().message();
        let (name, _) = message.strip_prefix("Invalid function '")?.split_once('\'')?;
        let known = [self.udf_names(), self.udaf_names(), self.udwf_names()];
        let hint = near_name(name, known.into_iter().flatten().sorted());
        Some(error!(NotFound, "there is no function {name}{hint}"))
    }

    /// The error, pointing at its place in the statement if that can be told.
    pub(crate) fn explain(&self, error: &DataFusionError) -> Error {
        let error = error.iter().next().unwrap_or(error);
        let ours = self.unknown_function(error).unwrap_or_else(|| from_datafusion(error));
        if let DataFusionError::SchemaError(cause, _) = error.find_root()
            && let SchemaError::FieldNotFound { field, .. }
            | SchemaError::AmbiguousReference { field } = &**cause
            && let Some(word) =
                self.words.reference_to(field.relation.as_ref().map(|it| it.table()), &field.name)
        {
            let is_string =
                word.is_double_quoted && matches!(**cause, SchemaError::FieldNotFound { .. });
            let hint = format!("; if it is a string, use single quotes: '{}'", word.spelling);
            return self
                .sql
                .point_at(word.span, if is_string { hinted(&ours, &hint) } else { ours });
        }
        if let Some((function, why)) = misuse_of_function(error)
            && let Some(word) = self.words.first(&function)
        {
            return self.sql.point_at(word.span, error!(Invalid, "{function}: {why}"));
        }
        let location = |at: datafusion::common::Location| Location::new(at.line, at.column);
        match error.diagnostic().and_then(|diagnostic| diagnostic.span) {
            Some(span) => {
                self.sql.point_at(Span::new(location(span.start), location(span.end)), ours)
            }
            None => ours,
        }
    }
}

/// The function and the fault, out of the several layers that DataFusion wraps them in.
fn misuse_of_function(error: &DataFusionError) -> Option<(String, String)> {
    let message = error.find_root().message();
    let (function, rest) =
        message.split_once("Function '")?.1.split_once("' user-defined coercion failed with: ")?;
    let why =
        rest.split(" No function matches").next()?.trim_start_matches("Error during planning: ");
    Some((function.into(), why.trim_end_matches('.').into()))
}
