//! Renames the column of a subquery after ANY or ALL.
//!
//! DataFusion moves the comparison into the subquery, where in `id > ALL (SELECT id FROM t)` both sides
//! would be the subquery's column.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan};

pub(super) fn rewrite(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    super::map_expressions(plan, |expr, _| {
        expr.transform_up(|expr| match expr {
            Expr::SetComparison(mut test) => {
                super::map_column(&mut test.subquery, "__compared", |column| column)?;
                Ok(Transformed::yes(Expr::SetComparison(test)))
            }
            other => Ok(Transformed::no(other)),
        })
    })
}
