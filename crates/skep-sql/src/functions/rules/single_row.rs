//! Correlated scalar subqueries without an aggregate, which DataFusion cannot turn into joins.
//!
//! Such a subquery becomes one that collects its rows into an array. The array's length is checked
//! outside, after the join, so that only duplicates which some outer row asks for are an error.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result, exec_err};
use datafusion::functions_aggregate::expr_fn::{array_agg, first_value};
use datafusion::logical_expr::{
    Expr, FetchType, LogicalPlan, LogicalPlanBuilder, SkipType, Subquery,
};

use crate::functions::function::{Arg, Function, Notation, Returns};

pub(super) fn rewrite(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    super::map_expressions(plan, |expr, _| {
        expr.transform_up(|expr| match &expr {
            Expr::ScalarSubquery(subquery)
                if !subquery.outer_ref_columns.is_empty()
                    && subquery.subquery.schema().fields().len() == 1 =>
            {
                Ok(aggregated(subquery)?.map_or(Transformed::no(expr), Transformed::yes))
            }
            _ => Ok(Transformed::no(expr)),
        })
    })
}

fn aggregated(subquery: &Subquery) -> Result<Option<Expr>> {
    let over = |input: &LogicalPlan, aggregate: Expr| -> Result<Expr> {
        let name = aggregate.schema_name().to_string();
        let plan = LogicalPlanBuilder::from(input.clone())
            .aggregate(Vec::<Expr>::new(), [aggregate])?
            .project([Expr::Column(Column::new_unqualified(name)).alias("value")])?
            .build()?;
        Ok(Expr::ScalarSubquery(subquery.with_plan(Arc::new(plan))))
    };
    let only_column = |plan: &LogicalPlan| Expr::from(plan.schema().qualified_field(0));
    let is_single = |plan: &LogicalPlan| plan.max_rows().is_some_and(|rows| rows <= 1);
    match subquery.subquery.as_ref() {
        LogicalPlan::Limit(limit)
            if matches!(limit.get_skip_type()?, SkipType::Literal(0))
                && matches!(limit.get_fetch_type()?, FetchType::Literal(Some(1))) =>
        {
            // A projection follows the sort when the order is by columns that are not selected.
            let (value, rows) = match limit.input.as_ref() {
                LogicalPlan::Projection(top) if matches!(*top.input, LogicalPlan::Sort(_)) => {
                    (top.expr[0].clone().unalias(), top.input.as_ref())
                }
                rows => (only_column(rows), rows),
            };
            let (rows, order) = match rows {
                LogicalPlan::Sort(sort) => (sort.input.as_ref(), sort.expr.clone()),
                _ => (rows, Vec::new()),
            };
            if !is_single(rows) {
                return over(rows, first_value(value, order)).map(Some);
            }
            // A second aggregate would lose the row that the first gives for no rows.
            let plan =
                LogicalPlanBuilder::from(rows.clone()).project([value.alias("value")])?.build()?;
            Ok(Some(Expr::ScalarSubquery(subquery.with_plan(Arc::new(plan)))))
        }
        plan if is_single(plan) => Ok(None),
        plan => Ok(Some(only_value().call(vec![over(plan, array_agg(only_column(plan)))?]))),
    }
}

fn only_value() -> Function {
    let returns = Returns::Derived(|args| match args.arg_fields[0].data_type() {
        DataType::List(value) => Ok(value.data_type().clone()),
        other => Ok(other.clone()),
    });
    Function::new("only_value", &[Arg::Array], returns, |call| {
        let lists = call.args[0].as_list::<i32>();
        let found = call.collect(|row| match lists.value_length(row.cell(0).1) {
            0 => Ok(None),
            1 => Ok(Some(lists.value_offsets()[row.cell(0).1] as u32)),
            rows => exec_err!("a subquery that stands for one value returned {rows} rows"),
        })?;
        Ok(take(lists.values(), &UInt32Array::from(found), None)?)
    })
    .written(Notation::Hidden)
}
