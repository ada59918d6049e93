//! Replaces the casts and operators that DataFusion would run otherwise than Hive and Spark.
//!
//! This comes after type coercion so that it also meets the casts which that adds. It changes no
//! expression's type.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast,
};

use crate::functions::function::opaque;
use crate::functions::scalar::{arithmetic, casts};

pub(super) fn rewrite(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    super::map_expressions(plan, |expr, schema| expr.transform_up(|expr| replace(expr, schema)))
}

fn replace(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let lenient = matches!(expr, Expr::TryCast(_));
    Ok(match expr {
        Expr::Cast(Cast { expr: ref value, ref field })
        | Expr::TryCast(TryCast { expr: ref value, ref field }) => {
            casts::replacement(value, &value.get_type(schema)?, field.data_type(), lenient)
                .map_or(Transformed::no(expr), Transformed::yes)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.is_numerical_operators() => {
            let (a, b) = (left.get_type(schema)?, right.get_type(schema)?);
            let result = BinaryTypeCoercer::new(&a, &op, &b).get_result_type()?;
            match arithmetic::checked(op, &result).filter(|_| a.is_numeric() && b.is_numeric()) {
                Some(function) => Transformed::yes(function.call(vec![*left, *right])),
                None => Transformed::no(Expr::BinaryExpr(BinaryExpr { left, op, right })),
            }
        }
        // DataFusion cancels an operand that stands twice, even if it is NULL.
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::BitwiseXor, right }) => {
            Transformed::yes(opaque(opaque(*left) ^ *right))
        }
        Expr::Negative(value) if value.get_type(schema)?.is_integer() => {
            Transformed::yes(arithmetic::checked_negative().call(vec![*value]))
        }
        _ => Transformed::no(expr),
    })
}
