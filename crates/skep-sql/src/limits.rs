//! What one statement may ask of the parser and the planner, which both recurse.

use std::panic::{AssertUnwindSafe, catch_unwind};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use skep_core::{Result, bail};

const MAX_BYTES: usize = 8 << 20;
/// Of brackets and CASE.
pub(crate) const MAX_NESTING: usize = 64;
/// In one expression.
pub(crate) const MAX_OPERATORS: usize = 2000;
/// Tables and SELECTs, with views and WITH queries counted at each use.
pub(crate) const MAX_RELATIONS: usize = 1000;
/// Each key doubles the number of groupings.
pub(crate) const MAX_CUBE_KEYS: usize = 12;
/// Operators other than AND and OR, one above the other. The time to plan them grows as the cube.
pub(crate) const MAX_ARITHMETIC: usize = 256;
/// Of subqueries in expressions, and of coalesce and its like. Each level doubles the time to plan.
pub(crate) const MAX_DOUBLINGS: usize = 10;
/// Views within views.
pub(crate) const MAX_VIEW_DEPTH: usize = 32;
/// Enough for all of the above in an unoptimised build. Only the pages that are used cost memory.
pub(crate) const STACK_BYTES: usize = 256 << 20;
const MOST_IN_SHORT: usize = 24;

pub(crate) fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES {
        bail!(Invalid, "a statement is limited to {} MiB", MAX_BYTES >> 20);
    }
    Ok(())
}

/// Runs `work` with room to recurse, whatever the caller's stack.
pub(crate) fn on_deep_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, work)
}

/// Whether an expression has so few operators that any thread's stack holds its evaluation.
pub(crate) fn is_short(expr: &Expr) -> bool {
    let mut operators = 0;
    let count = |part: &Expr| {
        operators += usize::from(!matches!(part, Expr::Column(_) | Expr::Literal(..)));
        Ok(TreeNodeRecursion::Continue)
    };
    expr.apply(count).is_ok() && operators <= MOST_IN_SHORT
}

/// Evaluates expressions on one of the reader's threads. A deep stack takes longer to get than short ones to run.
pub(crate) fn with_room<T>(are_short: bool, evaluate: impl FnOnce() -> T) -> T {
    if are_short { evaluate() } else { on_deep_stack(evaluate) }
}

/// Runs work on a user's SQL. DataFusion's planner can panic on odd input, which becomes an error. A
/// statement that does so has committed nothing.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    on_deep_stack(|| catch_unwind(AssertUnwindSafe(work))).unwrap_or_else(|panic| {
        let why =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        bail!(
            Invalid,
            "the query engine failed on this statement: {}",
            why.unwrap_or("no cause is known")
        )
    })
}
