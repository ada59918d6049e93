//! Has floats compared as in Hive and Spark, where every NaN is above all numbers and -0.0 equals 0.0.
//!
//! DataFusion goes by their bits in most places. So a NaN with its sign set, which is what `sqrt(-1)` and
//! NumPy's `0 / 0` give, would be below all numbers.

use std::mem;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::{AggregateFunction, SetComparison, Sort};
use datafusion::logical_expr::{
    Between, BinaryExpr, Distinct, Expr, ExprSchemable, LogicalPlan, Operator,
};
use skep_reader::filter::normalised;

use crate::functions::aggregate::FloatBound;
use crate::functions::function::{Arg, FIRST_TYPE, Function, Notation};

const NORMALISED: &str = "normalised";

pub(super) fn rewrite(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let has_keys = match &mut plan {
        LogicalPlan::Sort(sort) => normalise(keys(&mut sort.expr).collect(), sort.input.schema())?,
        // Its order must start with its groups' keys as they are.
        LogicalPlan::Distinct(Distinct::On(on)) => {
            let order = on.sort_expr.as_deref_mut().unwrap_or_default();
            normalise(keys(order).skip(on.on_expr.len()).collect(), on.input.schema())?
        }
        _ => false,
    };
    let mut plan = super::map_expressions(plan, |expr, schema| {
        expr.transform_up(|mut expr| {
            let changed = normalise(compared(&mut expr), schema)?;
            if changed {
                adapt(&mut expr)?;
            }
            Ok(Transformed::new_transformed(expr, changed))
        })
    })?;
    plan.transformed |= has_keys;
    Ok(plan)
}

/// What an expression needs beyond its operands, once they are known to be floats.
fn adapt(expr: &mut Expr) -> Result<()> {
    match expr {
        Expr::AggregateFunction(call) if matches!(call.func.name(), "min" | "max") => {
            call.func = Arc::new(FloatBound(call.func.clone()).into());
        }
        Expr::SetComparison(SetComparison { subquery, .. }) => {
            super::map_column(subquery, "__normalised", normalising)?;
        }
        _ => {}
    }
    Ok(())
}

/// The filter as it can be tried on bounds, which are kept in this order already. A negation does not
/// reverse the order, as DataFusion would think, since it leaves NaN on top.
pub(crate) fn with_bare_floats(filter: Expr) -> Result<Expr> {
    let negates = |expr: &Expr| expr.exists(|part| Ok(matches!(part, Expr::Negative(_))));
    let bare = |expr| match expr {
        Expr::ScalarFunction(mut call) if call.name() == NORMALISED && !negates(&call.args[0])? => {
            Ok(Transformed::yes(call.args.remove(0)))
        }
        other => Ok(Transformed::no(other)),
    };
    filter.transform_up(bare).data()
}

fn keys(order: &mut [Sort]) -> impl Iterator<Item = &mut Expr> {
    order.iter_mut().map(|key| &mut key.expr)
}

/// The operands that it compares with each other, or with those of other rows.
fn compared(expr: &mut Expr) -> Vec<&mut Expr> {
    use Operator::*;
    match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom,
            right,
        }) => vec![left, right],
        Expr::Between(Between { expr, low, high, .. }) => vec![expr, low, high],
        Expr::InList(test) => [&mut *test.expr].into_iter().chain(&mut test.list).collect(),
        Expr::SetComparison(test) => vec![&mut test.expr],
        Expr::Case(case) => case.expr.as_deref_mut().map_or(Vec::new(), |subject| {
            let tests = case.when_then_expr.iter_mut().map(|(when, _)| &mut **when);
            tests.chain([subject]).collect()
        }),
        Expr::ScalarFunction(call) if matches!(call.name(), "nullif" | "greatest" | "least") => {
            call.args.iter_mut().collect()
        }
        Expr::AggregateFunction(AggregateFunction { func, params }) => {
            let args = compared_arguments(func.name(), params.distinct, &mut params.args);
            args.chain(keys(&mut params.order_by)).collect()
        }
        Expr::WindowFunction(window) => {
            let params = &mut window.params;
            let args = compared_arguments(window.fun.name(), params.distinct, &mut params.args);
            args.chain(&mut params.partition_by).chain(keys(&mut params.order_by)).collect()
        }
        _ => Vec::new(),
    }
}

fn compared_arguments<'a>(
    aggregate: &str,
    is_distinct: bool,
    args: &'a mut [Expr],
) -> impl Iterator<Item = &'a mut Expr> + use<'a> {
    let (skipped, count) = match aggregate {
        _ if is_distinct => (0, args.len()),
        "max_by" | "min_by" => (1, 1),
        "min" | "max" | "median" | "collect_set" => (0, 1),
        _ => (0, usize::from(aggregate.contains("percentile"))),
    };
    args.iter_mut().skip(skipped).take(count)
}

/// Says whether any was a float.
fn normalise(operands: Vec<&mut Expr>, schema: &DFSchema) -> Result<bool> {
    let mut changed = false;
    for operand in operands {
        if operand.get_type(schema)?.is_floating() {
            *operand = normalising(mem::take(operand));
            changed = true;
        }
    }
    Ok(changed)
}

fn normalising(float: Expr) -> Expr {
    let function =
        Function::new(NORMALISED, &[Arg::Any], FIRST_TYPE, |call| Ok(normalised(&call.args[0])));
    function.written(Notation::Hidden).total().call(vec![float])
}
