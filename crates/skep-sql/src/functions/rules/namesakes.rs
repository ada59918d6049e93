//! Keeps apart the columns of one name in a correlated subquery, as in `u.id = m.a AND g.id = m.b`.
//!
//! DataFusion lifts such a condition into a join, and there knows the subquery's columns by name alone,
//! so both would be the same one. Each gets a name of its own first. So does a key that is computed below
//! an aggregate, as a float's is, since DataFusion groups only by columns. This runs just before those
//! rules in every pass of the optimizer, since the others would take the new names out again.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::expr::Alias;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, Projection};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use itertools::Itertools;

#[derive(Debug)]
pub(super) struct Namesakes;

impl OptimizerRule for Namesakes {
    fn name(&self) -> &str {
        "namesakes_in_subqueries"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Subquery(outer) if !outer.outer_ref_columns.is_empty() => {
                let names = shared_names(&outer.subquery)?;
                let doubtful = Doubtful { names, outer: &outer.outer_ref_columns };
                let inner = outer.subquery.as_ref().clone();
                let inner = keep_apart(inner, &doubtful, Above::default(), config)?;
                Ok(inner.update_data(|plan| LogicalPlan::Subquery(outer.with_plan(plan.into()))))
            }
            other => Ok(Transformed::no(other)),
        })
    }
}

/// The names of more than one column of the plan's tables and aliases.
fn shared_names(plan: &LogicalPlan) -> Result<HashSet<String>> {
    let mut names = Vec::new();
    plan.apply(|node| {
        if node.inputs().is_empty() {
            names.extend(node.schema().fields().iter().map(|field| field.name().clone()));
        }
        node.apply_expressions(|expr| {
            if let Expr::Alias(Alias { expr, name, .. }) = expr
                && expr.try_as_col().is_none_or(|column| column.name != *name)
            {
                names.push(name.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(names.into_iter().duplicates().collect())
}

/// The columns that could be taken for others.
struct Doubtful<'a> {
    names: HashSet<String>,
    /// ANY and ALL read the outer row's column inside their subquery, which may have the very same one.
    outer: &'a [Expr],
}

impl Doubtful<'_> {
    fn contains(&self, column: &Column) -> bool {
        let is_same = |it: &Expr| match it {
            Expr::OuterReferenceColumn(_, it) if it.relation.is_none() => it.name == column.name,
            Expr::OuterReferenceColumn(_, it) => it == column,
            _ => false,
        };
        self.names.contains(&column.name) || self.outer.iter().any(is_same)
    }
}

/// What lies above a node of the subquery.
#[derive(Clone, Copy, Default)]
struct Above {
    alias: bool,
    aggregate: bool,
}

fn keep_apart(
    plan: LogicalPlan,
    doubtful: &Doubtful,
    mut above: Above,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    above.alias |= matches!(plan, LogicalPlan::SubqueryAlias(_));
    above.aggregate |= matches!(plan, LogicalPlan::Aggregate(_));
    let inputs = plan.map_children(|input| keep_apart(input, doubtful, above, config))?;
    inputs.transform_data(|plan| {
        let LogicalPlan::Filter(filter) = &plan else { return Ok(Transformed::no(plan)) };
        let lifted = split_conjunction(&filter.predicate).into_iter().filter(|it| it.contains_outer());
        let keys = lifted.clone().filter_map(inner_key).filter(|key| above.aggregate && !above.alias && key.try_as_col().is_none());
        let columns = lifted.flat_map(Expr::column_refs).filter(|it| doubtful.contains(it)).sorted();
        let values = keys.cloned().chain(columns.cloned().map(Expr::Column)).unique().collect_vec();
        match values[..] {
            [] => Ok(Transformed::no(plan)),
            // DataFusion cannot lift a column through a subquery in FROM that does not show it.
            _ if above.alias => plan_err!(
                "a correlated subquery of this form is not supported, since two of its columns have one name; put the condition on the outer row in its own WHERE"
            ),
            _ => renamed(filter, values, config).map(Transformed::yes),
        }
    })
}

/// The inner side of an equality with the outer row.
pub(super) fn inner_key(condition: &Expr) -> Option<&Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else {
        return None;
    };
    let (inner, outer) = if left.contains_outer() { (right, left) } else { (left, right) };
    (!inner.contains_outer() && !outer.any_column_refs()).then_some(inner)
}

/// The same rows, where the correlated conditions read these values from new columns.
fn renamed(
    filter: &Filter,
    values: Vec<Expr>,
    config: &dyn OptimizerConfig,
) -> Result<LogicalPlan> {
    let new_name = || config.alias_generator().next("__lifted");
    let copies = Vec::from_iter(values.into_iter().map(|value| (value, new_name())));
    let (lifted, local): (Vec<_>, Vec<_>) =
        split_conjunction(&filter.predicate).into_iter().cloned().partition(Expr::contains_outer);
    let filtered = |conditions, input| match conjunction(conditions) {
        Some(predicate) => {
            Filter::try_new(predicate, input).map(|it| Arc::new(LogicalPlan::Filter(it)))
        }
        None => Ok(input),
    };
    let own = || filter.input.schema().columns().into_iter().map(Expr::Column);
    let copied = copies.iter().map(|(value, name)| value.clone().alias(name));
    // The other conditions come first, since they may guard a key from an error.
    let guarded = filtered(local, filter.input.clone())?;
    let input =
        LogicalPlan::Projection(Projection::try_new(own().chain(copied).collect(), guarded)?);
    let read_copy = |part: Expr| match copies.iter().find(|(value, _)| *value == part) {
        Some((_, name)) => Ok(Transformed::yes(Column::new_unqualified(name).into())),
        None => Ok(Transformed::no(part)),
    };
    let lifted = lifted.into_iter().map(|it| it.transform_down(read_copy).data()).try_collect()?;
    Projection::try_new(own().collect(), filtered(lifted, input.into())?)
        .map(LogicalPlan::Projection)
}
