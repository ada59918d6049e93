//! Keeps DataFusion from merging IN lists where that changes the answer.
//!
//! It treats two lists on one value as sets. That is wrong if an item is NULL or not a constant. And an
//! empty result becomes plain true or false, even for a NULL value, which matters everywhere but in a
//! condition of plain INs. Such lists are hidden inside a function.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};

use crate::functions::function::opaque;

pub(super) fn rewrite(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let is_filter = matches!(plan, LogicalPlan::Filter(_));
    super::map_expressions(plan, |expr, schema| {
        let may_merge = is_filter && has_only_plain_lists(&expr);
        let mut seen = Vec::new();
        expr.transform_down(|expr| {
            let Some(value) = tested_value(&expr) else { return Ok(Transformed::no(expr)) };
            let is_repeat =
                !may_merge && seen.contains(value) && value.nullable(schema).unwrap_or(true);
            seen.extend((!may_merge && !is_repeat).then(|| value.clone()));
            Ok(match is_repeat || has_open_item(&expr, schema)? {
                true => Transformed::new(opaque(expr), true, TreeNodeRecursion::Jump),
                false => Transformed::new(expr, false, TreeNodeRecursion::Jump),
            })
        })
    })
}

/// Of an IN list, or of ORed equalities, which DataFusion makes into one.
fn tested_value(expr: &Expr) -> Option<&Expr> {
    fn of_operand(expr: &Expr) -> Option<&Expr> {
        match expr {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
                Some(if left.any_column_refs() { left } else { right })
            }
            Expr::InList(list) if list.negated => None,
            _ => tested_value(expr),
        }
    }
    match expr {
        Expr::InList(list) => Some(&list.expr),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            of_operand(right).filter(|value| of_operand(left) == Some(value))
        }
        _ => None,
    }
}

/// Whether every list stands under nothing but AND and OR, and none is a NOT IN.
fn has_only_plain_lists(expr: &Expr) -> bool {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
            has_only_plain_lists(left) && has_only_plain_lists(right)
        }
        Expr::InList(list) => !list.negated,
        _ => !expr.exists(|part| Ok(tested_value(part).is_some())).unwrap_or(true),
    }
}

fn has_open_item(expr: &Expr, schema: &DFSchema) -> Result<bool> {
    let is_open = |item: &Expr| {
        item.any_column_refs()
            || item.contains_outer()
            || item.is_volatile()
            || item.nullable(schema).unwrap_or(true)
    };
    expr.exists(|part| Ok(matches!(part, Expr::InList(list) if list.list.iter().any(is_open))))
}
