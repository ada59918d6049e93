//! SELECT and EXPLAIN.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::sql::sqlparser::ast::Query;
use skep_core::{Result, bail};

use super::Run;
use super::change_plan::ChangePlan;
use crate::listing::Listing;
use crate::parser::ast::Statement;
use crate::planner::{MARK, Planner, Usage};
use crate::provider::InOrder;
use crate::{Output, Rows};

/// Each holds a row group, and the writer is slower than these.
const MOST_COPYING_THREADS: usize = 2;

fn is_plain_copy(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::TableScan(_) => true,
        LogicalPlan::SubqueryAlias(alias) => is_plain_copy(&alias.input),
        LogicalPlan::Projection(list) => {
            list.expr.iter().all(|it| matches!(it.clone().unalias(), Expr::Column(_)))
                && is_plain_copy(&list.input)
        }
        _ => false,
    }
}

impl Run<'_> {
    pub(super) fn query(&self, query: &Query) -> Result<Output> {
        self.planning(&self.lookup()?, Usage::default(), |planner| {
            let plan = planner.query(query)?;
            self.release_other_tables(planner, None)?;
            let names = planner.spellings(Some(query), plan.schema());
            Ok(Output::Rows(self.start(planner, &plan)?.renamed(names, planner.lookup.clone())))
        })
    }

    pub(super) fn start(&self, planner: &Planner, plan: &LogicalPlan) -> Result<Rows> {
        self.executor.start(planner.state, plan, &self.progress).map(|(rows, _)| rows)
    }

    /// As [`start`](Self::start), for rows that are to be written. A plain copy keeps the order of its
    /// source, on which the worth of the new files' bounds depends.
    pub(super) fn start_for_writing(&self, planner: &Planner, plan: &LogicalPlan) -> Result<Rows> {
        if !is_plain_copy(plan) {
            return self.start(planner, plan);
        }
        let mut state = planner.state.clone();
        let partitions = &mut state.config_mut().options_mut().execution.target_partitions;
        let threads = std::mem::replace(partitions, 1);
        state.config_mut().set_extension(Arc::new(InOrder(threads.min(MOST_COPYING_THREADS))));
        self.executor.start(&state, plan, &self.progress).map(|(rows, _)| rows)
    }

    /// Of a change, it shows the query that finds the rows.
    pub(super) fn explain(&self, statement: &Statement, analyze: bool) -> Result<Output> {
        let text = self.planning(&self.lookup()?, Usage::default(), |planner| {
            let (heading, plan) = match statement {
                Statement::Query(query) => (String::new(), planner.query(query)?),
                Statement::Insert(insert) => (
                    format!("INSERT {}\n", self.find(&insert.table)?.name),
                    planner.query(&insert.source)?,
                ),
                Statement::Change(change) => {
                    let table = self.find(&change.table)?;
                    (
                        format!("{} {}\n", change.operation, table.name),
                        ChangePlan::new(planner, &table, &[], change)?.plan,
                    )
                }
                _ => bail!(Invalid, "EXPLAIN takes a query, INSERT, UPDATE, DELETE or MERGE"),
            };
            if analyze {
                let (mut rows, physical) =
                    self.executor.start(planner.state, &plan, &self.progress)?;
                rows.try_for_each(|batch| batch.map(drop))?;
                return Ok(DisplayableExecutionPlan::with_metrics(&*physical)
                    .indent(false)
                    .to_string());
            }
            let physical = self.executor.physical_plan(planner.state, &plan, &self.progress)?;
            Ok(format!("{heading}{}", DisplayableExecutionPlan::new(&*physical).indent(false)))
        })?;
        Listing::of(&Vec::from_iter(text.lines()))
            .text("plan", |line| line.replace(MARK, "#"))
            .output()
    }
}
