//! Operators and subscripts whose type differs from DataFusion's, so that they must be settled
//! before anything is planned on top of them.

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Column, DFSchema, Result, ScalarValue, TableReference, plan_err};
use datafusion::functions::core::expr_fn::{get_field, r#struct};
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::planner::PlannerResult::{self, Original, Planned};
use datafusion::logical_expr::planner::{
    ExprPlanner, RawAggregateExpr, RawBinaryExpr, RawFieldAccessExpr, RawWindowExpr,
};
use datafusion::logical_expr::{Expr, ExprSchemable, GetFieldAccess, cast, lit, when};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use datafusion_spark::function::aggregate::collect_set;
use itertools::Itertools;
use skep_core::fold_case;

use super::scalar::{arithmetic, collections, dates, regexes, strings};
use super::types::{self, TIMESTAMP};

#[derive(Debug)]
pub(super) struct HivePlanner;

impl ExprPlanner for HivePlanner {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::*;
        let RawBinaryExpr { op, left, right } = expr;
        let function = match op {
            Divide => arithmetic::divide(),
            MyIntegerDivide | DuckIntegerDivide => arithmetic::integer_divide(),
            PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch => {
                let flags = matches!(op, PGRegexIMatch | PGRegexNotIMatch).then(|| lit("i"));
                let found =
                    regexes::regexp_like().call([left, right].into_iter().chain(flags).collect());
                return Ok(Planned(if matches!(op, PGRegexMatch | PGRegexIMatch) {
                    found
                } else {
                    !found
                }));
            }
            StringConcat => {
                let [left, right] = [left, right].map(|operand| match operand.get_type(schema) {
                    Ok(of) if types::stands_for_text(&of) => cast(operand, DataType::Utf8),
                    _ => operand,
                });
                return Ok(Original(RawBinaryExpr { op, left, right }));
            }
            Plus | Minus | Multiply | Modulo => {
                return Ok(match (left.get_type(schema), right.get_type(schema)) {
                    (Ok(a), Ok(b)) => plan_arithmetic(op, (left, a), (right, b)),
                    // DataFusion has the better message for an unknown column.
                    _ => Original(RawBinaryExpr { op, left, right }),
                });
            }
            _ => return Ok(Original(RawBinaryExpr { op, left, right })),
        };
        Ok(Planned(function.call(vec![left, right])))
    }

    fn plan_field_access(
        &self,
        RawFieldAccessExpr { expr, field_access }: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        Ok(Planned(match field_access {
            GetFieldAccess::NamedStructField { name } => match expr.get_type(schema)? {
                DataType::Map(..) => collections::subscript().call(vec![expr, lit(name)]),
                base => member(expr, &base, &name.to_string())?.0,
            },
            GetFieldAccess::ListIndex { key } => collections::subscript().call(vec![expr, *key]),
            GetFieldAccess::ListRange { .. } => {
                return plan_err!("a range is not a subscript; use slice(array, start, length)");
            }
        }))
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        qualifier: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let column = (Expr::Column(Column::from((qualifier, field))), field.data_type().clone());
        let found =
            names.iter().try_fold(column, |(expr, base), name| member(expr, &base, name))?;
        Ok(Planned(found.0))
    }

    fn plan_array_literal(
        &self,
        args: Vec<Expr>,
        _: &DFSchema,
    ) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(Planned(collections::array().call(args)))
    }

    fn plan_make_map(&self, args: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(Planned(collections::map().call(args)))
    }

    fn plan_extract(&self, args: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(Planned(dates::date_part("date_part").call(args)))
    }

    fn plan_substring(&self, args: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(Planned(strings::substring("substring").call(args)))
    }

    fn plan_aggregate(
        &self,
        mut expr: RawAggregateExpr,
    ) -> Result<PlannerResult<RawAggregateExpr>> {
        if !expr.order_by.is_empty() && matches!(expr.func.name(), "collect_list" | "collect_set") {
            return plan_err!("{} takes no ORDER BY; array_agg does", expr.func.name());
        }
        // Its accumulator overlooks DISTINCT.
        if expr.distinct && expr.func.name() == "collect_list" {
            expr.func = collect_set();
        }
        // Several values are counted as one, unless one of them is NULL.
        if expr.distinct && expr.func.name() == "count" && expr.args.len() > 1 {
            let present = expr.args.iter().cloned().map(Expr::is_not_null).reduce(Expr::and);
            expr.args = vec![when(present.unwrap_or_default(), r#struct(expr.args)).end()?];
        }
        if expr.func.name() != "approx_distinct" {
            return Ok(Original(expr));
        }
        let RawAggregateExpr { func, args, distinct, filter, order_by, null_treatment } = expr;
        let unsigned =
            AggregateFunction::new_udf(func, args, distinct, filter, order_by, null_treatment);
        Ok(Planned(cast(Expr::AggregateFunction(unsigned), DataType::Int64)))
    }

    /// DataFusion's ranks are unsigned, which makes decimals of them in arithmetic and in tables.
    fn plan_window(&self, mut expr: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        if expr.distinct && expr.func_def.name() == "collect_list" {
            expr.func_def = collect_set().into();
        }
        if !matches!(expr.func_def.name(), "row_number" | "rank" | "dense_rank" | "ntile") {
            return Ok(Original(expr));
        }
        let mut rank = WindowFunction::new(expr.func_def, expr.args);
        rank.params.partition_by = expr.partition_by;
        rank.params.order_by = expr.order_by;
        rank.params.window_frame = expr.window_frame;
        rank.params.filter = expr.filter;
        rank.params.null_treatment = expr.null_treatment;
        rank.params.distinct = expr.distinct;
        Ok(Planned(cast(rank.into(), DataType::Int64)))
    }
}

/// A struct's field, found without regard to case, and its type.
fn member(expr: Expr, base: &DataType, name: &str) -> Result<(Expr, DataType)> {
    let DataType::Struct(fields) = base else {
        return plan_err!("'{name}' cannot be a field of {}", types::name(base));
    };
    let exact = fields.iter().find(|field| field.name() == name);
    match exact.or_else(|| fields.iter().find(|field| fold_case(field.name()) == fold_case(name))) {
        Some(field) => Ok((get_field(expr, field.name().as_str()), field.data_type().clone())),
        None => {
            let names = fields.iter().map(|field| field.name()).join(", ");
            plan_err!("no field '{name}' in a struct of {names}")
        }
    }
}

type Operand = (Expr, DataType);

fn plan_arithmetic(
    op: BinaryOperator,
    left: Operand,
    right: Operand,
) -> PlannerResult<RawBinaryExpr> {
    use BinaryOperator::*;
    let (to_left, to_right) = (operand_type(&left.1, &right), operand_type(&right.1, &left));
    let convert = |(expr, from): Operand, to: &DataType| match from == *to {
        true => expr,
        false => cast(expr, to.clone()),
    };
    let (left, right) = (convert(left, &to_left), convert(right, &to_right));
    let (function, args) = match (&op, &to_left, &to_right) {
        // DataFusion counts days in nanoseconds, which span only 292 years.
        (Plus, DataType::Date32, days) if days.is_integer() => (dates::date_add(), [left, right]),
        (Plus, days, DataType::Date32) if days.is_integer() => (dates::date_add(), [right, left]),
        (Minus, DataType::Date32, days) if days.is_integer() => (dates::date_sub(), [left, right]),
        (Multiply, a, b) if arithmetic::product_needs_rounding(a, b) => {
            (arithmetic::rounded_multiply(), [left, right])
        }
        _ => return Original(RawBinaryExpr { op, left, right }),
    };
    Planned(function.call(args.into()))
}

/// The type that an operand of `+`, `-`, `*` or `%` takes beside another.
fn operand_type(own: &DataType, (other, other_type): &Operand) -> DataType {
    use DataType::*;
    let part_of_a_day = match other {
        Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(span)), _) => span.nanoseconds != 0,
        _ => matches!(other_type, Timestamp(..) | Duration(_)),
    };
    match (own, other_type) {
        (Date32, _) if part_of_a_day => TIMESTAMP,
        (Float32, other) if other.is_decimal() => Float64,
        (text, Timestamp(..) | Interval(_) | Duration(_)) if text.is_string() => TIMESTAMP,
        (text, Date32) if text.is_string() => Date32,
        (text, _) if text.is_string() => Float64,
        _ => own.clone(),
    }
}
