use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Float32Array, Float64Array, Int64Array,
    NullArray, Scalar, StringArray,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Float32Type, Float64Type, TimeUnit};
use skep_core::{Column, Result, Type, bail, error};
use skep_layout::conform;

/// One value, to compare a column with or to store in it. It is converted to the column's type when
/// used, and it is an error if that would change it. Decimals, dates and timestamps can be given as
/// text, such as `"99.00"` or `"2026-10-09"`, and any type as an Arrow [`Scalar`].
#[derive(Clone, Debug)]
pub struct Value(ArrayRef);

impl Value {
    /// It, as an array of one row.
    pub fn as_array(&self) -> &ArrayRef {
        &self.0
    }

    /// NULL.
    pub fn null() -> Self {
        Self(Arc::new(NullArray::new(1)))
    }
}

macro_rules! value_from {
    ($($from:ty => $array:ty as $element:ty),+ $(,)?) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self(Arc::new(<$array>::from(vec![<$element>::from(value)])))
            }
        }
    )+};
}

value_from! {
    bool => BooleanArray as bool,
    i8 => Int64Array as i64,
    i16 => Int64Array as i64,
    i32 => Int64Array as i64,
    i64 => Int64Array as i64,
    f32 => Float32Array as f32,
    f64 => Float64Array as f64,
    &str => StringArray as String,
    String => StringArray as String,
    &[u8] => BinaryArray as &[u8],
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(Self::null, Into::into)
    }
}

impl<T: Array> From<Scalar<T>> for Value {
    fn from(scalar: Scalar<T>) -> Self {
        Self(scalar.into_inner().slice(0, 1))
    }
}

/// The value as a one-element array of the column's type.
pub fn coerce(Value(value): &Value, column: &Column) -> Result<ArrayRef> {
    // Text is parsed into a finer type, so that `conform` sees digits that would be lost.
    let finer = match column.ty {
        _ if value.data_type() != &DataType::Utf8 => return conform(value, column),
        Type::Decimal { .. } => DataType::Decimal256(76, 38),
        Type::Date => DataType::Date64,
        Type::Timestamp | Type::TimestampWithLocalTimeZone
            if value.as_string::<i32>().iter().flatten().any(has_digits_beyond_microseconds) =>
        {
            bail!(
                Invalid,
                "column '{}' holds whole microseconds, and the value is finer",
                column.name
            )
        }
        Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::TimestampWithLocalTimeZone => {
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
        }
        _ => return conform(value, column),
    };
    let parsed =
        cast_with_options(value, &finer, &CastOptions { safe: false, ..CastOptions::default() });
    conform(
        &parsed
            .map_err(|why| error!(Invalid, "column '{}' is a {}: {why}", column.name, column.ty))?,
        column,
    )
}

/// A column for values that are only compared with others of this type, so need fit no length.
pub(super) fn comparable(name: &str, data_type: &DataType) -> Result<Column> {
    Column::from_field(&Field::new(name, data_type.clone(), true), &mut 0)
}

/// Makes every NaN the one that is above all numbers, and -0.0 equal to 0.0, as in SQL. Arrow's
/// kernels compare floats by their bits.
pub fn normalised(values: &ArrayRef) -> ArrayRef {
    match values.data_type() {
        DataType::Float32 => Arc::new(
            values
                .as_primitive::<Float32Type>()
                .unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x + 0.0 }),
        ),
        DataType::Float64 => Arc::new(
            values
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }),
        ),
        _ => values.clone(),
    }
}

/// Arrow's parser would drop these in silence.
fn has_digits_beyond_microseconds(text: &str) -> bool {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.chars().take_while(char::is_ascii_digit).skip(6).any(|digit| digit != '0')
}
