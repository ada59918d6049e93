//! Refuses the correlated subqueries that DataFusion would turn into a join with another meaning.
//!
//! It lifts each condition on the outer row to the top of the subquery, through whatever lies between. That
//! is sound only where the nodes between treat each outer row's rows apart, and give none if there are none.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, plan_err};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, SkipType};

use super::namesakes::inner_key;

#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// All that matters is whether it has a row.
    Exists,
    /// After IN, ANY or ALL, or deeper within an EXISTS.
    Set,
    Scalar,
    Lateral,
}

/// What lies above a node of the subquery.
#[derive(Clone, Copy, Default)]
struct Above {
    /// Something that DataFusion cannot apply to the row which an aggregate gives for no rows.
    loses_empty_group: bool,
    grouping: bool,
}

pub(super) fn check(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    for input in plan.inputs() {
        if let LogicalPlan::Subquery(lateral) = input {
            check_rows(&lateral.subquery, Use::Lateral, Above::default())?;
        }
    }
    plan.apply_expressions(|expr| {
        expr.apply(|part| {
            let (subquery, usage) = match part {
                Expr::Exists(Exists { subquery, .. }) => (subquery, Use::Exists),
                Expr::InSubquery(InSubquery { subquery, .. })
                | Expr::SetComparison(SetComparison { subquery, .. }) => (subquery, Use::Set),
                Expr::ScalarSubquery(subquery) => (subquery, Use::Scalar),
                _ => return Ok(TreeNodeRecursion::Continue),
            };
            check_rows(&subquery.subquery, usage, Above::default())?;
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(Transformed::no(plan))
}

/// A LATERAL within it refers to rows of its own.
fn is_correlated(plan: &LogicalPlan) -> bool {
    !matches!(plan, LogicalPlan::Subquery(_))
        && (plan.contains_outer_reference() || plan.inputs().into_iter().any(is_correlated))
}

fn check_rows(plan: &LogicalPlan, usage: Use, mut above: Above) -> Result<()> {
    use LogicalPlan::*;
    if !is_correlated(plan) {
        return Ok(());
    }
    if let Some(form) = unsound_form(plan, usage, above)? {
        return plan_err!("{form} in a correlated subquery is not supported; use a join");
    }
    above.grouping |= matches!(plan, Aggregate(_) | Distinct(_));
    above.loses_empty_group |= match plan {
        Projection(_) | SubqueryAlias(_) | Sort(_) | Limit(_) => false,
        Filter(having) => usage == Use::Lateral || having.predicate.contains_outer(),
        _ => true,
    };
    let keeps_rows = matches!(plan, Projection(_) | SubqueryAlias(_));
    let usage = if usage == Use::Exists && !keeps_rows { Use::Set } else { usage };
    plan.inputs().into_iter().try_for_each(|input| check_rows(input, usage, above))
}

fn unsound_form(plan: &LogicalPlan, usage: Use, above: Above) -> Result<Option<&'static str>> {
    use JoinType::*;
    let is_test = matches!(usage, Use::Exists | Use::Set);
    let is_lifted_through = plan.inputs().into_iter().any(is_correlated);
    Ok(match plan {
        LogicalPlan::Limit(limit) if is_test => {
            let keeps_first = matches!(limit.get_skip_type()?, SkipType::Literal(0))
                && matches!(limit.get_fetch_type()?, FetchType::Literal(_));
            (usage == Use::Set || !keeps_first).then_some("this LIMIT or OFFSET")
        }
        _ if is_test && is_lifted_through && has_limit_aside(plan)? => Some("this LIMIT or OFFSET"),
        LogicalPlan::Window(_) => Some("a window function"),
        LogicalPlan::Aggregate(aggregate) => match &aggregate.group_expr[..] {
            [] if is_test || above.loses_empty_group => Some("this aggregate without GROUP BY"),
            keys => keys
                .iter()
                .any(|key| matches!(key, Expr::GroupingSet(_)))
                .then_some("ROLLUP, CUBE or GROUPING SETS"),
        },
        LogicalPlan::Join(join) => {
            let (left, right) = (is_correlated(&join.left), is_correlated(&join.right));
            let is_unsound = match join.join_type {
                Inner => false,
                Left | LeftSemi | LeftAnti | LeftMark => right,
                Right | RightSemi | RightAnti | RightMark => left,
                Full => left || right,
            };
            is_unsound
                .then_some("a condition on the outer row on this side of a join or set operation")
        }
        LogicalPlan::Filter(filter) if usage == Use::Lateral && above.grouping => {
            let adds_groups =
                |it: &&Expr| it.contains_outer() && it.any_column_refs() && inner_key(it).is_none();
            let conditions = split_conjunction(&filter.predicate);
            conditions
                .iter()
                .any(adds_groups)
                .then_some("grouping after an inequality with the outer row")
        }
        _ => None,
    })
}

/// Once DataFusion has lifted a condition out of an EXISTS, it drops every LIMIT that it meets.
fn has_limit_aside(plan: &LogicalPlan) -> Result<bool> {
    let mut found = false;
    let mut search = |aside: &LogicalPlan| {
        aside.apply_with_subqueries(|node| {
            found |= matches!(node, LogicalPlan::Limit(_));
            Ok(TreeNodeRecursion::Continue)
        })
    };
    for input in plan.inputs().into_iter().filter(|input| !is_correlated(input)) {
        search(input)?;
    }
    plan.apply_subqueries(search)?;
    Ok(found)
}
