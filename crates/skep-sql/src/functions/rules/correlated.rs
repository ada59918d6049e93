//! Refuses the correlated EXISTS, IN, ANY and ALL that DataFusion would turn into a join with another meaning.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, SkipType};

pub(super) fn check(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    plan.apply_expressions(|expr| {
        expr.apply(|part| {
            match part {
                Expr::Exists(Exists { subquery, .. }) => check_rows(&subquery.subquery, true)?,
                Expr::InSubquery(InSubquery { subquery, .. })
                | Expr::SetComparison(SetComparison { subquery, .. }) => {
                    check_rows(&subquery.subquery, false)?
                }
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(Transformed::no(plan))
}

/// With `only_any`, all that matters is whether the plan has a row.
fn check_rows(plan: &LogicalPlan, only_any: bool) -> Result<()> {
    if plan.all_out_ref_exprs().is_empty() {
        return Ok(());
    }
    match plan {
        LogicalPlan::Limit(limit) => {
            let keeps_first = matches!(limit.get_skip_type()?, SkipType::Literal(0))
                && matches!(limit.get_fetch_type()?, FetchType::Literal(_));
            if !only_any || !keeps_first {
                return plan_err!(
                    "this LIMIT or OFFSET in a correlated EXISTS, IN, ANY or ALL is not supported; use a join"
                );
            }
        }
        LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
            return plan_err!(
                "an aggregate without GROUP BY in a correlated EXISTS, IN, ANY or ALL is not supported; compare its value, as in (SELECT count(*) …) > 1"
            );
        }
        _ => {}
    }
    let only_any =
        only_any && matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_));
    plan.inputs().into_iter().try_for_each(|input| check_rows(input, only_any))
}
