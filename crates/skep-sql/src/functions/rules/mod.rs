//! Rewrites of whole plans.

mod checked;
mod correlated;
mod floats;
mod in_list;
mod in_subquery;
mod namesakes;
mod operands;
mod padding;
mod quantified;
mod short_circuit;
mod single_row;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Subquery};
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::{AnalyzerRule, Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

pub(crate) use self::floats::with_bare_floats;
pub(crate) use self::short_circuit::ShortCircuit;

/// DataFusion's two rules, with ours on either side of its type coercion.
pub(super) fn analyzer_rules() -> Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    vec![
        Arc::new(ResolveGroupingFunction::new()),
        Arc::new(EachNode("correlated_subqueries", correlated::check)),
        Arc::new(EachNode("single_row_subqueries", single_row::rewrite)),
        Arc::new(EachNode("nulls_in_subqueries", in_subquery::rewrite)),
        Arc::new(EachNode("hive_operand_types", operands::rewrite)),
        Arc::new(EachNode("any_and_all", quantified::rewrite)),
        Arc::new(EachNode("unmerged_in_lists", in_list::rewrite)),
        Arc::new(TypeCoercion::new()),
        Arc::new(EachNode("hive_casts_and_overflow", checked::rewrite)),
        Arc::new(EachNode("nan_and_negative_zero", floats::rewrite)),
    ]
}

/// DataFusion's rules, with one of ours before it turns subqueries into joins and one at the end.
pub(super) fn optimizer_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let mut rules = Optimizer::new().rules;
    let first_join = rules.iter().position(|rule| rule.name() == "decorrelate_predicate_subquery");
    rules.insert(first_join.unwrap_or(0), Arc::new(namesakes::Namesakes));
    rules.push(Arc::new(ShortCircuit));
    rules
}

/// DataFusion's rules, after one of ours.
pub(super) fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    rules.insert(0, Arc::new(padding::Padding));
    rules
}

/// A named rewrite of each node of a plan and its subqueries, inputs first.
#[derive(Debug)]
struct EachNode(&'static str, fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>);

impl AnalyzerRule for EachNode {
    fn name(&self) -> &str {
        self.0
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| {
            self.1(node)?.map_data(LogicalPlan::recompute_schema)
        })
        .data()
    }
}

/// The columns that a node's expressions can read.
fn input_schema(plan: &LogicalPlan) -> Result<DFSchema> {
    match plan {
        LogicalPlan::TableScan(scan) => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())
        }
        _ => Ok(merge_schema(&plan.inputs())),
    }
}

/// Has a subquery of one column give something made from it, under a name that none of its tables has.
fn map_column(subquery: &mut Subquery, name: &str, make: impl FnOnce(Expr) -> Expr) -> Result<()> {
    let rows = subquery.subquery.clone();
    if rows.schema().fields().len() == 1 {
        let column = make(rows.schema().qualified_field(0).into()).alias(name);
        subquery.subquery =
            LogicalPlan::Projection(Projection::try_new(vec![column], rows)?).into();
    }
    Ok(())
}

/// Rewrites each of a node's expressions, keeping the names by which the nodes above know them.
fn map_expressions(
    plan: LogicalPlan,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let schema = input_schema(&plan)?;
    let names = NamePreserver::new(&plan);
    let named = |expr: Expr| {
        let name = names.save(&expr);
        let rewritten = rewrite(expr, &schema)?;
        Ok(if rewritten.transformed {
            rewritten.update_data(|expr| name.restore(expr))
        } else {
            rewritten
        })
    };
    plan.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(named),
        _ => named(expr),
    })
}
