//! Keeps apart the columns of one name in a correlated subquery, as in `u.id = m.a AND g.id = m.b`.
//!
//! DataFusion lifts such a condition into a join, and there knows the subquery's columns by name alone,
//! so both would be the same one. Each gets a name of its own first. This runs just before those
//! rules in every pass of the optimizer, since the others would take the new names out again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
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
                let inner = outer.subquery.as_ref().clone().transform_up(|node| match &node {
                    LogicalPlan::Filter(filter) => Ok(renamed(filter, &shared, config)?
                        .map_or(Transformed::no(node), Transformed::yes)),
                    _ => Ok(Transformed::no(node)),
                })?;
                Ok(inner.update_data(|plan| LogicalPlan::Subquery(outer.with_plan(plan.into()))))
            }
            other => Ok(Transformed::no(other)),
        })
    }
}

/// The names that more than one column has, anywhere in the plan.
fn shared_names(plan: &LogicalPlan) -> Result<HashSet<String>> {
    let mut columns = HashSet::new();
    plan.apply(|node| {
        columns.extend(node.schema().columns());
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(columns.into_iter().map(|column| column.name).duplicates().collect())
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
