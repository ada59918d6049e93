//! Brings operands to a common type before DataFusion can choose another. A literal takes its
//! column's type where it can, so that the column is not cast and the comparison can still prune.

use std::mem;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::expr_rewriter::coerce_plan_expr_for_schema;
use datafusion::logical_expr::{
    Between, BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, Union, cast, lit,
};
use itertools::Itertools;

use crate::functions::types::{self, MAX_DIGITS, Meet};

pub(super) fn rewrite(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let plan = super::map_expressions(plan, |expr, schema| {
        expr.transform_up(|mut expr| {
            let changed = align(&mut expr, schema)?;
            Ok(Transformed::new_transformed(expr, changed))
        })
    })?;
    plan.map_data(|plan| match plan {
        LogicalPlan::Union(union) => align_union(union),
        LogicalPlan::Join(mut join) => {
            for (left, right) in &mut join.on {
                let sides = [(left, join.left.schema()), (right, join.right.schema())];
                let [a, b] = sides.each_ref().map(|(key, schema)| key.get_type(schema));
                let common = types::common([&a?, &b?], types::comparison)?;
                for (key, schema) in sides {
                    *key = mem::take(key).cast_to(&common, schema)?;
                }
            }
            Ok(LogicalPlan::Join(join))
        }
        _ => Ok(plan),
    })
}

fn align(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    use Operator::*;
    match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom,
            right,
        }) => compare(vec![left, right], schema),
        Expr::Between(Between { expr, low, high, .. }) => compare(vec![expr, low, high], schema),
        Expr::Like(like) if types::stands_for_text(&like.expr.get_type(schema)?) => {
            *like.expr = mem::take(&mut *like.expr).cast_to(&DataType::Utf8, schema)?;
            Ok(true)
        }
        Expr::InList(test) => {
            compare([&mut *test.expr].into_iter().chain(&mut test.list).collect(), schema)
        }
        Expr::InSubquery(InSubquery { expr, subquery, .. })
        | Expr::SetComparison(SetComparison { expr, subquery, .. }) => {
            let [column] = &subquery.subquery.schema().fields()[..] else { return Ok(false) };
            let Some(common) = types::comparison(&expr.get_type(schema)?, column.data_type())
            else {
                return Ok(false);
            };
            **expr = mem::take(&mut **expr).cast_to(&common, schema)?;
            if *column.data_type() != common {
                super::map_column(subquery, "__cast", |column| cast(column, common))?;
            }
            Ok(true)
        }
        Expr::Case(case) => {
            let (tests, mut results): (Vec<_>, Vec<_>) = case
                .when_then_expr
                .iter_mut()
                .map(|(when, then)| (&mut **when, &mut **then))
                .unzip();
            results.extend(case.else_expr.as_deref_mut());
            let compared = match case.expr.as_deref_mut() {
                Some(subject) => compare([subject].into_iter().chain(tests).collect(), schema)?,
                None => false,
            };
            Ok(unify(results, types::union, schema)? || compared)
        }
        _ => Ok(false),
    }
}

fn types_of(operands: &[&mut Expr], schema: &DFSchema) -> Result<Vec<DataType>> {
    operands.iter().map(|operand| operand.get_type(schema)).collect()
}

fn compare(mut operands: Vec<&mut Expr>, schema: &DFSchema) -> Result<bool> {
    let types = types_of(&operands, schema)?;
    if types.iter().all_equal() {
        return Ok(false);
    }
    if types.iter().any(DataType::is_numeric) {
        let in_floats = types.contains(&DataType::Float32) && !types.contains(&DataType::Float64);
        for operand in &mut operands {
            let Expr::Literal(value, _) = operand else { continue };
            if let Some(Some(text)) = value.try_as_str() {
                *value = number(text)?;
            }
            // The FLOAT 1.1 is not the DOUBLE 1.1, and `x = 1.1` should find what 1.1 stored.
            if in_floats && value.data_type().is_decimal() {
                **operand = lit(value.clone()).cast_to(&DataType::Float32, schema)?;
            }
        }
    }
    unify(operands, types::comparison, schema)?;
    Ok(true)
}

/// The number that a string literal would be without its quotes.
fn number(text: &str) -> Result<ScalarValue> {
    let bare = text.trim();
    if let Ok(integer) = bare.parse::<i64>() {
        return Ok(integer.into());
    }
    let (whole, fraction) = bare.split_once('.').unwrap_or((bare, ""));
    let precision = whole.trim_start_matches(['+', '-']).len() + fraction.len();
    match (format!("{whole}{fraction}").parse::<i128>(), bare.parse::<f64>()) {
        (Ok(digits), Ok(_)) if precision <= MAX_DIGITS as usize => {
            Ok(ScalarValue::Decimal128(Some(digits), precision as u8, fraction.len() as i8))
        }
        (_, Ok(double)) => Ok(double.into()),
        _ => plan_err!("'{text}' is compared with a number, but is not one"),
    }
}

fn unify(operands: Vec<&mut Expr>, meet: Meet, schema: &DFSchema) -> Result<bool> {
    let types = types_of(&operands, schema)?;
    if types.iter().all_equal() {
        return Ok(false);
    }
    let common = types::common(&types, meet)?;
    for operand in operands {
        *operand = mem::take(operand).cast_to(&common, schema)?;
    }
    Ok(true)
}

fn align_union(union: Union) -> Result<LogicalPlan> {
    let mut fields = Vec::new();
    for (index, (qualifier, field)) in union.schema.iter().enumerate() {
        let columns = union.inputs.iter().filter_map(|input| input.schema().fields().get(index));
        let common = types::common(columns.clone().map(|column| column.data_type()), types::union)?;
        let nullable = columns.clone().any(|column| column.is_nullable());
        let field = field.as_ref().clone().with_data_type(common).with_nullable(nullable);
        fields.push((qualifier.cloned(), Arc::new(field)));
    }
    let schema = Arc::new(DFSchema::new_with_metadata(fields, union.schema.metadata().clone())?);
    let align =
        |input| coerce_plan_expr_for_schema(Arc::unwrap_or_clone(input), &schema).map(Arc::new);
    let inputs = union.inputs.into_iter().map(align).try_collect()?;
    Ok(LogicalPlan::Union(Union { inputs, schema }))
}
