//! SQL expressions on one row at a time, as the library's filters and assignments.
//!
//! They go through the same rules as those of a statement, so they mean the same, but no query is
//! planned or started for them. That keeps a change of one row cheap.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, Projection};
use datafusion::optimizer::Optimizer;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::sqlparser::ast::{Query, Visit, Visitor};
use itertools::Itertools;
use skep::Assignments;
use skep::filter::{Bounds, Filter};
use skep_core::{Column, Result, TableDef, TableName, bail, error, fold_case};

use crate::assign::{assign, name_of};
use crate::errors::Converted;
use crate::functions::ShortCircuit;
use crate::limits::{guarded, is_short, with_room};
use crate::lookup::Lookup;
use crate::parser::parse_expression;
use crate::planner::{Planner, Usage, folded_name};
use crate::provider::Pruner;
use crate::{Session, Sql};

/// Compiles expressions on the columns of a table or a frame.
pub struct Expressions {
    state: SessionState,
    table: Arc<TableDef>,
}

impl Expressions {
    /// For the rows of a table.
    pub fn on_table(session: &Session, table: Arc<TableDef>) -> Result<Self> {
        Ok(Self { state: session.executor.state()?, table })
    }

    /// For rows of this schema, in the types that a table would give them.
    pub fn on_schema(session: &Session, schema: &Schema) -> Result<Self> {
        let (mut next_id, fields) = (1, schema.fields().iter());
        let columns = fields.filter_map(|field| Column::for_reading(field, &mut next_id).ok());
        let name = TableName { database: TableName::DEFAULT_DATABASE.into(), table: "rows".into() };
        Self::on_table(session, Arc::new(TableDef::new(name, columns.collect())))
    }

    /// The filter that matches the rows of which `condition` is true.
    pub fn filter(&self, condition: &Sql) -> Result<impl Filter + use<>> {
        guarded(|| {
            let expr = self.plan(condition)?;
            let pruner =
                Pruner::new(&self.table, &split_conjunction_owned(expr.clone()), &[], &self.state);
            let test = Compiled::new(expr, self)?;
            match test.expr.data_type(&test.inputs).converted()? {
                DataType::Boolean | DataType::Null => {}
                other => bail!(Invalid, "a condition must be a BOOLEAN, not {}", name_of(&other)),
            }
            Ok(Condition::new(test, pruner))
        })
    }

    /// Adds the assignment of `value` to a column, with the conversions of an UPDATE.
    pub fn assign(&self, others: Assignments, column: &str, value: &Sql) -> Result<Assignments> {
        let column = self.table.column(column)?.clone();
        let value = guarded(|| Compiled::new(self.plan(value)?, self))?;
        let (name, no_rows) = (column.name.clone(), RecordBatch::new_empty(self.table.schema()));
        let compute = move |old: &RecordBatch| assign(&value.evaluate(old)?, &column);
        // A type that cannot fit is an error even if no row changes.
        compute(&no_rows)?;
        Ok(others.compute(name, compute))
    }

    fn plan(&self, sql: &Sql) -> Result<Expr> {
        let (syntax, words) = parse_expression(sql)?;
        let no_subquery = || error!(Invalid, "a subquery can stand only in a whole SQL statement");
        if syntax.visit(&mut FindsQuery).is_break() {
            return Err(no_subquery());
        }
        let lookup = Lookup {
            reader: Err(no_subquery()),
            own_storage: None,
            progress: Arc::default(),
            scans_hold_snapshot: false,
        };
        let (state, name) = (&self.state, self.table.name.folded());
        let (usage, database) = (&Usage::default(), name.database.as_str());
        let planner =
            Planner { lookup: &lookup, state, usage, database, sql, words: &words, view_depth: 0 };
        let schema = folded(&self.table.columns);
        let schema = DFSchema::try_from_qualified_schema(folded_name(&self.table), &schema);
        let schema = Arc::new(schema.converted()?);
        let expr = planner.expr(&syntax, &schema)?;
        let input = LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema });
        let plan = Projection::try_new(vec![expr.alias("value")], input.into());
        let plan =
            planner.bind(LogicalPlan::Projection(plan.map_err(|why| planner.explain(&why))?))?;
        let plan = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {});
        let rules = Optimizer::with_rules(vec![
            Arc::new(SimplifyExpressions::new()),
            Arc::new(ShortCircuit),
        ]);
        let plan = plan.and_then(|plan| rules.optimize(plan, state, |_, _| {})).converted()?;
        let expr = plan.expressions().pop().ok_or_else(|| error!(Invalid, "it has no value"))?;
        Ok(unnormalize_col(expr.unalias()))
    }
}

struct FindsQuery;

impl Visitor for FindsQuery {
    type Break = ();

    fn pre_visit_query(&mut self, _: &Query) -> std::ops::ControlFlow<()> {
        std::ops::ControlFlow::Break(())
    }
}

fn folded<'a>(columns: impl IntoIterator<Item = &'a Column>) -> SchemaRef {
    let field = |it: &Column| Field::new(fold_case(&it.name), it.field().data_type().clone(), true);
    Arc::new(Schema::new(Vec::from_iter(columns.into_iter().map(field))))
}

struct Compiled {
    expr: Arc<dyn PhysicalExpr>,
    /// The columns that it reads.
    inputs: SchemaRef,
    is_short: bool,
}

impl Compiled {
    fn new(expr: Expr, on: &Expressions) -> Result<Self> {
        let is_read =
            |it: &&Column| expr.column_refs().iter().any(|read| read.name == fold_case(&it.name));
        let inputs = folded(on.table.columns.iter().filter(is_read));
        let schema = DFSchema::try_from(inputs.clone()).converted()?;
        let is_short = is_short(&expr);
        Ok(Self {
            expr: on.state.create_physical_expr(expr, &schema).converted()?,
            inputs,
            is_short,
        })
    }

    fn evaluate(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let inputs = self.inputs.fields().iter().map(|input| {
            let mut given = rows.schema_ref().fields().iter().zip(rows.columns());
            let found = given.find(|(field, _)| fold_case(field.name()) == *input.name());
            match found.map(|(_, values)| values) {
                Some(values) if values.data_type() == input.data_type() => Ok(values.clone()),
                _ => bail!(Conflict, "column '{}' was altered meanwhile", input.name()),
            }
        });
        let (inputs, count) = (inputs.collect::<Result<_>>()?, rows.num_rows());
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let inputs = RecordBatch::try_new_with_options(self.inputs.clone(), inputs, &options)?;
        with_room(self.is_short, || self.expr.evaluate(&inputs))
            .and_then(|values| values.into_array(count))
            .converted()
    }
}

struct Condition {
    test: Compiled,
    pruner: Option<Pruner>,
    /// The pruner's come first, since it knows their bounds by position.
    columns: Vec<String>,
}

impl Condition {
    fn new(test: Compiled, pruner: Option<Pruner>) -> Self {
        let read = test.inputs.fields().iter().map(|field| field.name().clone());
        let columns = pruner.iter().flat_map(Pruner::columns).chain(read).unique().collect();
        Self { test, pruner, columns }
    }
}

impl Filter for Condition {
    fn columns(&self) -> Vec<String> {
        self.columns.clone()
    }

    fn mask(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        Ok(cast(&self.test.evaluate(rows)?, &DataType::Boolean)?.as_boolean().clone())
    }

    fn prune(&self, bounds: &Bounds) -> Result<Option<BooleanArray>> {
        self.pruner.as_ref().map_or(Ok(None), |pruner| pruner.prune(bounds))
    }

    fn is_pure(&self) -> bool {
        true
    }

    fn only_values(&self, column: &Column) -> Option<ArrayRef> {
        self.pruner.as_ref()?.only_values(column)
    }
}
