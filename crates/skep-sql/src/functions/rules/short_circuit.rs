//! Lets one operand of AND or OR protect another, as in `qty <> 0 AND price / qty > 2`.
//!
//! DataFusion computes both sides for a whole batch, so the rows that the first side rules out
//! would still fail the second. A CASE computes a branch only for the rows that reach it. This is
//! the optimizer's last rule, so that filters have been merged and pushed down before it.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::utils::split_binary_owned;
use datafusion::logical_expr::{
    BinaryExpr, Case, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

#[derive(Debug)]
pub(crate) struct ShortCircuit;

impl OptimizerRule for ShortCircuit {
    fn name(&self) -> &str {
        "short_circuit"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match &plan {
            // A later pass may yet find this join's keys in its filter, but not inside a CASE.
            LogicalPlan::Join(join) if join.on.is_empty() => Ok(Transformed::no(plan)),
            LogicalPlan::Filter(_)
            | LogicalPlan::Projection(_)
            | LogicalPlan::Join(_)
            | LogicalPlan::Aggregate(_) => super::map_expressions(plan, protect),
            _ => Ok(Transformed::no(plan)),
        }
    }
}

fn protect(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    expr.transform_down(|expr| {
        let (op, decisive) = match &expr {
            Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => (Operator::And, false),
            Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => (Operator::Or, true),
            _ if is_protected(&expr) => {
                return Ok(Transformed::new(expr, false, TreeNodeRecursion::Jump));
            }
            _ => return Ok(Transformed::no(expr)),
        };
        // A volatile operand must not be computed twice.
        if expr.is_volatile() || !may_fail(&expr, schema)? {
            return Ok(Transformed::new(expr, false, TreeNodeRecursion::Jump));
        }
        let (mut safe, mut risky) = (Vec::new(), Vec::new());
        for operand in split_binary_owned(expr, op) {
            match may_fail(&operand, schema)? {
                true => risky.push(protect(operand, schema)?.data),
                false => safe.push(operand),
            }
        }
        let chain = |operands: Vec<Expr>| operands.into_iter().reduce(|a, b| binary_expr(a, op, b));
        let earlier = risky.iter().take(risky.len().saturating_sub(1));
        let tests = chain(safe.clone()).into_iter().chain(earlier.cloned());
        let branches = tests.map(|test| (Box::new(test), Box::new(lit(decisive)))).collect();
        let subject = Some(Box::new(lit(decisive)));
        safe.push(Expr::Case(Case::new(subject, branches, chain(risky).map(Box::new))));
        Ok(Transformed::new(chain(safe).unwrap_or_default(), true, TreeNodeRecursion::Jump))
    })
}

/// Whether this is a CASE of the form that `protect` writes, which no other rule takes apart.
fn is_protected(expr: &Expr) -> bool {
    matches!(expr, Expr::Case(Case { expr: Some(subject), .. })
        if matches!(**subject, Expr::Literal(ScalarValue::Boolean(_), _)))
}

/// Whether it has an operation that people guard: a division, an index, or reading a string.
fn may_fail(expr: &Expr, schema: &DFSchema) -> Result<bool> {
    let mut found = false;
    expr.apply(|expr| {
        found = match expr {
            _ if is_protected(expr) => return Ok(TreeNodeRecursion::Jump),
            Expr::Cast(cast) => {
                !cast.field.data_type().is_string() && cast.expr.get_type(schema)?.is_string()
            }
            Expr::ScalarFunction(call) => match call.name() {
                "divide" | "div" | "remainder" | "mod" | "pmod" => {
                    call.args[1].as_literal().is_none()
                }
                "subscript" | "element_at" | "only_value" => true,
                "cast_to_date" | "cast_to_timestamp" => true,
                "to_date" | "to_timestamp" | "to_unix_timestamp" => true,
                _ => false,
            },
            _ => false,
        };
        Ok(if found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(found)
}
