//! The casts that Arrow does otherwise than Hive and Spark, and those that mislead DataFusion's optimizer.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::{
    self, Boolean, Date32, Decimal128, Float32, Float64, Int64, Time32, Time64, Timestamp, Utf8,
};
use datafusion::arrow::datatypes::TimeUnit::Microsecond;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Expr, cast, lit, try_cast};

use crate::functions::call::{Call, Output, Row};
use crate::functions::function::{Arg, Function, Kernel, Notation, opaque};
use crate::functions::types::{MAX_DIGITS, TIMESTAMP};
use crate::functions::{calendar, text};

/// Seconds since 1970, to the microsecond.
const SECONDS: DataType = Decimal128(20, 6);

/// What replaces a cast of `expr`, if anything does. A `lenient` one gives NULL for a bad value.
pub(in crate::functions) fn replacement(
    expr: &Expr,
    from: &DataType,
    to: &DataType,
    lenient: bool,
) -> Option<Expr> {
    if let Expr::Literal(decimal, _) = expr
        && from.is_decimal()
        && to.is_floating()
    {
        return nearest_float(decimal, to).map(lit);
    }
    let convert = |expr, from: &DataType, to: &DataType| {
        if from == to {
            return expr;
        }
        let converted = if lenient { try_cast(expr, to.clone()) } else { cast(expr, to.clone()) };
        if misleads(from, to, lenient) { opaque(converted) } else { converted }
    };
    let own = if lenient { conversion::<true>(from, to) } else { conversion::<false>(from, to) };
    let Some((name, takes, gives, kernel)) = own else {
        return misleads(from, to, lenient).then(|| convert(expr.clone(), from, to));
    };
    let name = if lenient { name } else { name.trim_start_matches("try_") };
    let function =
        Function::new(name, &[Arg::Any], gives.clone(), kernel).written(Notation::Hidden);
    let function = if lenient { function } else { function.total() };
    Some(convert(function.call(vec![convert(expr.clone(), from, &takes)]), &gives, to))
}

/// DataFusion moves a cast to the constant that it is compared with, as if it changed no value, and applies
/// it to a file's bounds, as if it kept their order. These do not.
fn misleads(from: &DataType, to: &DataType, lenient: bool) -> bool {
    match (from, to) {
        _ if from == to => false,
        (_, Boolean) => from.is_numeric(),
        (Timestamp(..), Time32(_) | Time64(_)) => true,
        (Timestamp(_, old), Timestamp(_, new)) if old != new && !is_utc(new.as_deref()) => true,
        (Decimal128(_, old), Decimal128(_, new)) if new < old => true,
        (Decimal128(_, 1..), _) if !to.is_floating() && !to.is_decimal() && to.is_primitive() => {
            true
        }
        _ => lenient && from.is_primitive() && to.is_primitive(),
    }
}

fn is_utc(zone: Option<&str>) -> bool {
    matches!(zone, None | Some("UTC" | "+00:00"))
}

/// Arrow divides one float by another, which can miss the nearest by a bit.
fn nearest_float(decimal: &ScalarValue, to: &DataType) -> Option<ScalarValue> {
    decimal.cast_to(&Utf8).and_then(|text| text.cast_to(to)).ok()
}

/// A float without an exponent, cut after the last digit by which any decimal could be rounded.
fn shortest_digits(row: Row) -> String {
    let mut digits = match row.cell(0).0.data_type() {
        Float32 => (row.double(0) as f32).to_string(),
        _ => row.double(0).to_string(),
    };
    if let Some(point) = digits.find('.') {
        digits.truncate(point + MAX_DIGITS as usize + 2);
    }
    digits
}

/// A kernel with its name, and the types that it takes and gives.
fn conversion<const LENIENT: bool>(
    from: &DataType,
    to: &DataType,
) -> Option<(&'static str, DataType, DataType, Kernel)> {
    let to_timestamp = matches!(to, Timestamp(Microsecond, zone) if is_utc(zone.as_deref()));
    let from_timestamp = matches!(from, Timestamp(..));
    Some(if to.is_string() && text::differs_from_arrow(from) {
        ("try_cast_to_string", from.clone(), Utf8, |call| {
            each(call, LENIENT, |row| text::of(row.cell(0).0, row.cell(0).1))
        })
    } else if from.is_floating() && to.is_decimal() {
        // Arrow multiplies in floating point, which makes 1234.56 into 1234.559999999999868928.
        ("try_cast_to_digits", if *from == Float32 { Float32 } else { Float64 }, Utf8, |call| {
            each(call, LENIENT, |row| Ok(shortest_digits(row)))
        })
    } else if from.is_string() && *to == Date32 {
        ("try_cast_to_date", Utf8, Date32, |call| {
            each(call, LENIENT, |row| calendar::parse_date(row.text(0)))
        })
    } else if from.is_string() && to_timestamp {
        ("try_cast_to_timestamp", Utf8, TIMESTAMP, |call| {
            each(call, LENIENT, |row| calendar::parse_timestamp(row.text(0)))
        })
    } else if from.is_numeric() && to_timestamp {
        ("try_cast_from_seconds", SECONDS, TIMESTAMP, |call| {
            each(call, LENIENT, |row| calendar::from_micros(row.decimal(0).0))
        })
    } else if from_timestamp && to.is_integer() {
        ("try_cast_to_whole_seconds", TIMESTAMP, Int64, |call| {
            each(call, LENIENT, |row| Ok(row.timestamp(0)?.and_utc().timestamp()))
        })
    } else if from_timestamp && to.is_numeric() {
        ("try_cast_to_seconds", TIMESTAMP, SECONDS, |call| {
            each(call, LENIENT, |row| Ok(i128::from(calendar::micros(row.timestamp(0)?))))
        })
    } else {
        return None;
    })
}

fn each<T: Output>(call: &Call, lenient: bool, convert: fn(Row) -> Result<T>) -> Result<ArrayRef> {
    if lenient { call.filter_map(|row| Ok(convert(row).ok())) } else { call.map(convert) }
}
