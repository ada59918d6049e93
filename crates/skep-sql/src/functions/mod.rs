//! The expression language: Hive's and Spark's functions and operators, on top of DataFusion's.
//!
//! Each difference is made at the earliest stage that has the facts for it. `syntax` rewrites what
//! DataFusion's planner would refuse, `planner` settles what decides an expression's type, and
//! `rules` sees whole plans, with the casts that DataFusion has added.

mod aggregate;
mod calendar;
mod call;
mod function;
mod pattern;
mod planner;
mod rules;
mod scalar;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod types;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;

pub(crate) use rules::{ShortCircuit, with_bare_floats};
pub(crate) use syntax::rewrite;

/// DataFusion's default state, with the functions and rules of this module.
pub(crate) fn session_state(
    mut config: SessionConfig,
    runtime: Arc<RuntimeEnv>,
) -> Result<SessionState> {
    config.options_mut().execution.enable_ansi_mode = true;
    let mut builder = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime)
        .with_default_features()
        .with_analyzer_rules(rules::analyzer_rules())
        .with_optimizer_rules(rules::optimizer_rules())
        .with_physical_optimizer_rules(rules::physical_rules());
    // The first planner to accept an expression has it.
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(planner::HivePlanner));
    let stock = builder.scalar_functions().take().unwrap_or_default();
    let mut state = builder.with_scalar_functions(scalar::all(stock)).build();
    for function in aggregate::all() {
        state.register_udaf(function)?;
    }
    Ok(state)
}
