//! Has floats compared as in Hive and Spark, where every NaN is above all numbers and -0.0 equals 0.0.
//!
//! DataFusion goes by their bits in most places. So a NaN with its sign set, which is what `sqrt(-1)` and
//! NumPy's `0 / 0` give, would be below all numbers.

use std::mem;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::{AggregateFunction, Sort};
use datafusion::logical_expr::{Between, BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};
use skep_reader::filter::normalised;

use crate::functions::function::{Arg, FIRST_TYPE, Function, Notation};

const NORMALISED: &str = "normalised";

pub(super) fn rewrite(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut has_keys = false;
    if let LogicalPlan::Sort(sort) = &mut plan {
        has_keys = normalise(keys(&mut sort.expr).collect(), sort.input.schema())?;
    }
    let mut plan = super::map_expressions(plan, |expr, schema| {
        expr.transform_up(|mut expr| {
            let changed = normalise(compared(&mut expr), schema)?;
            Ok(Transformed::new_transformed(expr, changed))
        })
    })?;
    plan.transformed |= has_keys;
    Ok(plan)
}

/// The filter as it can be tried on bounds, which are kept in this order already.
pub(crate) fn with_bare_floats(filter: Expr) -> Result<Expr> {
    let bare = |expr| match expr {
        Expr::ScalarFunction(mut call) if call.name() == NORMALISED => {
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
    let is_extreme = |name: &str| matches!(name, "min" | "max");
    match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom,
            right,
        }) => vec![left, right],
        Expr::Between(Between { expr, low, high, .. }) => vec![expr, low, high],
        Expr::InList(test) => [&mut *test.expr].into_iter().chain(&mut test.list).collect(),
        Expr::Case(case) => case.expr.as_deref_mut().map_or(Vec::new(), |subject| {
            let tests = case.when_then_expr.iter_mut().map(|(when, _)| &mut **when);
            tests.chain([subject]).collect()
        }),
        Expr::ScalarFunction(call) if matches!(call.name(), "nullif" | "greatest" | "least") => {
            call.args.iter_mut().collect()
        }
        Expr::AggregateFunction(AggregateFunction { func, params }) => {
            let compares = params.distinct || is_extreme(func.name());
            params.args.iter_mut().filter(|_| compares).chain(keys(&mut params.order_by)).collect()
        }
        Expr::WindowFunction(window) => {
            let compares = window.params.distinct || is_extreme(window.fun.name());
            let params = &mut window.params;
            let args = params.args.iter_mut().filter(|_| compares);
            args.chain(&mut params.partition_by).chain(keys(&mut params.order_by)).collect()
        }
        _ => Vec::new(),
    }
}

/// Says whether any was a float.
fn normalise(operands: Vec<&mut Expr>, schema: &DFSchema) -> Result<bool> {
    let mut changed = false;
    for operand in operands {
        if operand.get_type(schema)?.is_floating() {
            let function = Function::new(NORMALISED, &[Arg::Any], FIRST_TYPE, |call| {
                Ok(normalised(&call.args[0]))
            });
            *operand = function.written(Notation::Hidden).total().call(vec![mem::take(operand)]);
            changed = true;
        }
    }
    Ok(changed)
}
