//! The lowest and highest value of each column of a file, for the manifest.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, StringArray,
    new_null_array,
};
use arrow::compute::{cast, max, max_boolean, min, min_boolean};
use arrow::datatypes::*;
use skep_core::{Column, ColumnBounds, Result, Scalar, Type};

use crate::word::{Word, extremes};

const MAX_TEXT_BYTES: usize = 64;

/// Gathers one column's bounds, batch by batch.
pub struct BoundsBuilder {
    column: u32,
    nulls: u64,
    range: Option<(Scalar, Scalar)>,
}

impl BoundsBuilder {
    /// No values yet.
    pub fn new(column: &Column) -> Self {
        Self { column: column.id, nulls: 0, range: None }
    }

    /// Takes in values of the column's own type.
    pub fn add(&mut self, values: &dyn Array) {
        self.nulls += values.null_count() as u64;
        let Some((low, high)) = range_of(values) else { return };
        self.range = Some(match self.range.take() {
            Some((min, max)) => (
                if is_below(&low, &min) { low } else { min },
                if is_below(&max, &high) { high } else { max },
            ),
            None => (low, high),
        });
    }

    /// The bounds of them all.
    pub fn finish(self) -> ColumnBounds {
        let (min, max) = match self.range {
            Some((Scalar::Text(min), Scalar::Text(max))) => {
                (Some(Scalar::Text(prefix(&min).into())), shorten_upwards(&max).map(Scalar::Text))
            }
            // A NaN with its sign bit set sorts first in Arrow and last in SQL.
            Some((Scalar::Float(min), _)) if min.is_nan() && min.is_sign_negative() => (None, None),
            other => other.unzip(),
        };
        ColumnBounds { column: self.column, nulls: self.nulls, min, max }
    }
}

fn is_below(a: &Scalar, b: &Scalar) -> bool {
    match (a, b) {
        (Scalar::Integer(a), Scalar::Integer(b))
        | (Scalar::Decimal(a, _), Scalar::Decimal(b, _)) => a < b,
        (Scalar::Float(a), Scalar::Float(b)) => a.total_cmp(b).is_lt(),
        (Scalar::Text(a), Scalar::Text(b)) => a < b,
        _ => false,
    }
}

pub(crate) fn prefix(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

pub(crate) fn shorten_upwards(text: &str) -> Option<String> {
    let kept = prefix(text);
    match text[kept.len()..].chars().next() {
        None => Some(kept.into()),
        Some(char::MAX) => None,
        Some(_) => Some(format!("{kept}{}", char::MAX)),
    }
}

/// The one value of an array as a bound. `None` if it is NULL, or of a type that has no bounds.
pub fn scalar_of(value: &dyn Array) -> Option<Scalar> {
    range_of(value).map(|(lowest, _)| lowest)
}

fn range_of(values: &dyn Array) -> Option<(Scalar, Scalar)> {
    fn of<T: ArrowPrimitiveType>(
        values: &dyn Array,
        scalar: impl Fn(T::Native) -> Scalar,
    ) -> Option<(Scalar, Scalar)> {
        let values = values.as_primitive::<T>();
        Some((scalar(min(values)?), scalar(max(values)?)))
    }
    fn integer(value: impl Into<i128>) -> Scalar {
        Scalar::Integer(value.into())
    }
    match values.data_type() {
        DataType::Boolean => Some((
            integer(min_boolean(values.as_boolean())?),
            integer(max_boolean(values.as_boolean())?),
        )),
        DataType::Int8 => of::<Int8Type>(values, integer),
        DataType::Int16 => of::<Int16Type>(values, integer),
        DataType::Int32 => of::<Int32Type>(values, integer),
        DataType::Int64 => of::<Int64Type>(values, integer),
        DataType::Date32 => of::<Date32Type>(values, integer),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            of::<TimestampMicrosecondType>(values, integer)
        }
        DataType::Decimal128(_, scale) if values.null_count() == 0 => {
            let (min, max) = extremes(values.as_primitive::<Decimal128Type>().values())?;
            Some((Scalar::Decimal(min, *scale), Scalar::Decimal(max, *scale)))
        }
        DataType::Decimal128(_, scale) => {
            of::<Decimal128Type>(values, |digits| Scalar::Decimal(digits, *scale))
        }
        DataType::Float32 => of::<Float32Type>(values, |value| Scalar::Float(value.into())),
        DataType::Float64 => of::<Float64Type>(values, Scalar::Float),
        DataType::Utf8 => {
            let mut words = Vec::new();
            Word::gather(values.as_string(), &mut words);
            extremes(&words).map(|(min, max)| (Scalar::Text(min.text()), Scalar::Text(max.text())))
        }
        _ => None,
    }
}

/// Bounds as an array of the column's type, with NULL where one is unknown.
pub fn to_array(column: &Column, bounds: &[Option<&Scalar>]) -> Result<ArrayRef> {
    let target = column.field().data_type().clone();
    let integers = bounds
        .iter()
        .map(|bound| if let Some(Scalar::Integer(value)) = bound { Some(*value) } else { None });
    let plain: ArrayRef = match column.ty {
        Type::Binary | Type::Array(_) | Type::Map { .. } | Type::Struct(_) => {
            new_null_array(&target, bounds.len())
        }
        Type::Decimal { scale, .. } => {
            let digits = bounds.iter().map(|bound| at_scale((*bound)?, scale));
            Arc::new(Decimal128Array::from_iter(digits).with_data_type(target.clone()))
        }
        Type::Float | Type::Double => {
            Arc::new(Float64Array::from_iter(bounds.iter().map(|bound| {
                if let Some(Scalar::Float(value)) = bound { Some(*value) } else { None }
            })))
        }
        Type::String | Type::Char(_) | Type::Varchar(_) => Arc::new(StringArray::from_iter(
            bounds
                .iter()
                .map(|bound| if let Some(Scalar::Text(text)) = bound { Some(text) } else { None }),
        )),
        _ => Arc::new(Int64Array::from_iter(integers.map(|value| i64::try_from(value?).ok()))),
    };
    Ok(cast(&plain, &target)?)
}

fn at_scale(bound: &Scalar, wanted: i8) -> Option<i128> {
    let (digits, scale) = match *bound {
        Scalar::Integer(digits) => (digits, 0),
        Scalar::Decimal(digits, scale) => (digits, scale),
        _ => return None,
    };
    digits.checked_mul(10i128.checked_pow(u32::try_from(wanted.checked_sub(scale)?).ok()?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortened_bound_still_bounds() {
        for text in ["é".repeat(100), format!("a{}", "é".repeat(100)), "z".repeat(64)] {
            assert!(prefix(&text) <= text.as_str() && shorten_upwards(&text).unwrap() >= text);
        }
        assert_eq!(shorten_upwards(&char::MAX.to_string().repeat(20)), None);
    }
}
