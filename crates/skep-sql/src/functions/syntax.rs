//! Hive's and Spark's spellings that DataFusion's planner refuses or misreads, in forms it accepts.

use std::mem;
use std::ops::ControlFlow;

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, CastKind, DataType, ExactNumberInfo, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, Ident, LambdaFunction, NullTreatment, ObjectName,
    UnaryOperator, Value, visit_expressions_mut,
};

use super::types::MAX_DIGITS;

/// Other names for DataFusion's aggregate, window and higher-order functions.
const RENAMED: [(&str, &str); 10] = [
    ("approx_count_distinct", "approx_distinct"),
    ("every", "bool_and"),
    ("explode", "unnest"),
    ("explode_outer", "unnest_outer"),
    ("filter", "array_filter"),
    ("first", "first_value"),
    ("last", "last_value"),
    ("std", "stddev"),
    ("transform", "array_transform"),
    ("variance", "var"),
];

/// Rewrites one node, whose children have been rewritten already.
pub(crate) fn rewrite(expr: &mut Expr) -> Result<()> {
    match expr {
        Expr::Value(value) => {
            if let Value::Number(number, _) = &value.value
                && is_double(number)
            {
                *expr = Expr::Cast {
                    kind: CastKind::Cast,
                    expr: Box::new(string(number.replace('_', ""))),
                    data_type: DataType::Double(ExactNumberInfo::None),
                    array: false,
                    format: None,
                };
            }
        }
        Expr::RLike { negated, expr: text, pattern, .. } => {
            let matches = call("rlike", vec![take(text), take(pattern)]);
            *expr = match negated {
                true => Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(matches) },
                false => matches,
            };
        }
        Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr: bits } => {
            *expr = call("bitwise_not", vec![take(bits)]);
        }
        Expr::CompoundFieldAccess { root, access_chain } => {
            // The planner takes leading names as a column's, and any later field only as a string.
            let qualified = matches!(**root, Expr::Identifier(_));
            let is_name = |access: &&mut _| matches!(access, AccessExpr::Dot(Expr::Identifier(_)));
            for access in access_chain.iter_mut().skip_while(|access| qualified && is_name(access))
            {
                if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                    *access = field(name);
                }
            }
        }
        Expr::Lambda(lambda) => read_fields_of_parameters(lambda),
        Expr::Function(function) => rewrite_call(function)?,
        _ => {}
    }
    Ok(())
}

fn is_double(number: &str) -> bool {
    let digits = number.trim_start_matches('0').bytes().filter(u8::is_ascii_digit).count();
    number.contains(['e', 'E']) || digits > MAX_DIGITS as usize
}

/// The planner would take `x.name` in `x -> x.name` for a column of a table `x`.
fn read_fields_of_parameters(LambdaFunction { params, body, .. }: &mut LambdaFunction) {
    let is_parameter = |name: &Ident| {
        params.iter().any(|parameter| parameter.name.value.eq_ignore_ascii_case(&name.value))
    };
    let _ = visit_expressions_mut(body, |expr| {
        match expr {
            Expr::CompoundIdentifier(names) if names.first().is_some_and(is_parameter) => {
                *expr = Expr::CompoundFieldAccess {
                    root: Box::new(Expr::Identifier(names[0].clone())),
                    access_chain: names[1..].iter().map(field).collect(),
                };
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                if matches!(&**root, Expr::Identifier(name) if is_parameter(name))
                    && let Some(AccessExpr::Dot(Expr::Identifier(_))) = access_chain.first()
                {
                    for access in access_chain {
                        if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                            *access = field(name);
                        }
                    }
                }
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
}

fn rewrite_call(function: &mut Function) -> Result<()> {
    let written = function.name.to_string().trim_matches(['`', '"']).to_ascii_lowercase();
    let args = match &mut function.args {
        FunctionArguments::List(list) => &mut list.args,
        // The planner would drop the subquery, and call the function with nothing.
        FunctionArguments::Subquery(_) => {
            return plan_err!("a subquery in {written}(…) needs parentheses of its own");
        }
        FunctionArguments::None => return Ok(()),
    };
    let mut name = RENAMED.iter().find(|(from, _)| *from == written).map(|(_, to)| *to);
    match (name.unwrap_or(&written), args.as_mut_slice()) {
        ("first_value" | "last_value", [_, ignore_nulls]) => {
            let Some(Expr::Value(value)) = plain(ignore_nulls) else { return not_a_flag(&written) };
            let Value::Boolean(ignore) = value.value else { return not_a_flag(&written) };
            args.pop();
            function.null_treatment = ignore.then_some(NullTreatment::IgnoreNulls);
        }
        // DataFusion would put empty flags before the pattern, as `(?)`.
        ("regexp_like", [_, _, FunctionArg::Unnamed(FunctionArgExpr::Expr(flags))])
            if *flags == string(String::new()) =>
        {
            args.pop();
        }
        ("count_if", [condition]) => {
            if let Some(condition) = plain(condition) {
                let no = Expr::value(Value::Boolean(false));
                *condition = call("nullif", vec![take(condition), no]);
                name = Some("count");
            }
        }
        ("count_if", _) => return plan_err!("count_if: expected 1 argument, not {}", args.len()),
        _ => {}
    }
    if let Some(name) = name {
        function.name = ObjectName::from(vec![Ident::new(name)]);
    }
    Ok(())
}

fn not_a_flag(name: &str) -> Result<()> {
    plan_err!("{name}: the second argument, whether to ignore NULLs, must be TRUE or FALSE")
}

fn plain(arg: &mut FunctionArg) -> Option<&mut Expr> {
    match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    }
}

fn take(expr: &mut Expr) -> Expr {
    mem::replace(expr, Expr::value(Value::Null))
}

fn string(text: String) -> Expr {
    Expr::value(Value::SingleQuotedString(text))
}

fn field(name: &Ident) -> AccessExpr {
    AccessExpr::Dot(string(name.value.clone()))
}

fn call(name: &str, args: Vec<Expr>) -> Expr {
    let args = args.into_iter().map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)));
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: args.collect(),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
