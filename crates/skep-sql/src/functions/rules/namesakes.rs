//! Keeps apart the columns of one name in a correlated subquery, as in `u.id = m.a AND g.id = m.b`.
//!
//! DataFusion lifts such a condition into a join, and there knows the subquery's columns by name alone,
//! so both would be the same one. Each gets a name of its own first. This runs just before those
//! rules in every pass of the optimizer, since the others would take the new names out again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::expr::Alias;
use datafusion::logical_expr::expr_rewriter::replace_col;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection};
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
                let shared = shared_names(&outer.subquery)?;
                let inner = keep_apart(outer.subquery.as_ref().clone(), &shared, false, config)?;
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

fn keep_apart(
    plan: LogicalPlan,
    shared: &HashSet<String>,
    is_in_from: bool,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let is_in_from = is_in_from || matches!(plan, LogicalPlan::SubqueryAlias(_));
    let inputs = plan.map_children(|input| keep_apart(input, shared, is_in_from, config))?;
    inputs.transform_data(|plan| {
        let LogicalPlan::Filter(filter) = &plan else { return Ok(Transformed::no(plan)) };
        match renamed(filter, shared, config)? {
            None => Ok(Transformed::no(plan)),
            // DataFusion cannot lift a column through a subquery in FROM that does not show it.
            Some(_) if is_in_from => plan_err!(
                "a correlated subquery of this form is not supported, since two of its columns have one name; put the condition on the outer row in its own WHERE"
            ),
            Some(plan) => Ok(Transformed::yes(plan)),
        }
    })
}

/// The same rows, where the correlated conditions read renamed copies of their columns.
fn renamed(
    filter: &Filter,
    shared: &HashSet<String>,
    config: &dyn OptimizerConfig,
) -> Result<Option<LogicalPlan>> {
    let conditions = split_conjunction(&filter.predicate);
    let lifted = conditions.iter().filter(|it| it.contains_outer()).flat_map(|it| it.column_refs());
    let doubtful = lifted.filter(|column| shared.contains(&column.name)).sorted().dedup();
    let new_name = || Column::new_unqualified(config.alias_generator().next("__lifted"));
    let copies = Vec::from_iter(doubtful.map(|column| (column, new_name())));
    if copies.is_empty() {
        return Ok(None);
    }
    let own = || filter.input.schema().columns().into_iter().map(Expr::Column);
    let copied = copies.iter().map(|(old, new)| Expr::Column((*old).clone()).alias(&new.name));
    let input = Projection::try_new(own().chain(copied).collect(), filter.input.clone())?;
    let names = HashMap::from_iter(copies.iter().map(|(old, new)| (*old, new)));
    let conditions = conditions.into_iter().map(|condition| match condition.contains_outer() {
        true => replace_col(condition.clone(), &names),
        false => Ok(condition.clone()),
    });
    let predicate = conjunction(conditions.collect::<Result<Vec<_>>>()?).unwrap_or_default();
    let filtered = Filter::try_new(predicate, Arc::new(LogicalPlan::Projection(input)))?;
    let restored = Projection::try_new(own().collect(), Arc::new(LogicalPlan::Filter(filtered)))?;
    Ok(Some(LogicalPlan::Projection(restored)))
}
