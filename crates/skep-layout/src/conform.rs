//! Turns a user's arrays into a table's own types, or says why they do not fit.
//!
//! A conversion may change how a value is held but not the value. The one exception is a
//! floating-point number put in a narrower floating-point column, which is rounded.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StringArray, StructArray,
    UInt64Array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{CastOptions, cast, cast_with_options, take};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, FieldRef, Fields, Float32Type,
    Float64Type, TimestampMicrosecondType,
};
use arrow::util::display::array_value_to_string;
use skep_core::{Column, Error, Result, TableDef, Type, bail, error, fold_case};

const MICROS_PER_DAY: i64 = 86_400_000_000;
/// 0001-01-01 to 9999-12-31.
const DAYS: RangeInclusive<i32> = -719_162..=2_932_896;

/// Whether values must be within Skep's own lengths and ranges of years.
#[derive(Clone, Copy, PartialEq)]
enum Limits {
    Checked,
    Waived,
    /// Also waived. The values are from a plain file, whose types no table dictated.
    Plain,
}

/// The batch as all of the table's columns, in order. A nullable column that it lacks is NULL.
pub fn conform_batch(batch: &RecordBatch, table: &TableDef) -> Result<RecordBatch> {
    let conformed = conform_fields(
        batch.schema_ref().fields(),
        batch.columns(),
        batch.num_rows(),
        &table.columns,
        Limits::Checked,
    );
    let conformed =
        conformed.map_err(|why| why.context(format!("the rows do not fit {}", table.name)))?;
    Ok(RecordBatch::try_new(table.schema(), conformed)?)
}

/// For each column, the index of the field of its name. Refuses a field that is repeated or unknown.
pub fn match_columns(fields: &Fields, columns: &[Column]) -> Result<Vec<Option<usize>>> {
    let positions: HashMap<_, _> = columns
        .iter()
        .enumerate()
        .map(|(position, column)| (fold_case(&column.name), position))
        .collect();
    let mut matches = vec![None; columns.len()];
    for (index, field) in fields.iter().enumerate() {
        let Some(&position) = positions.get(&fold_case(field.name())) else {
            let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
            bail!(Invalid, "there is no column '{}' among {}", field.name(), names.join(", "));
        };
        if matches[position].replace(index).is_some() {
            bail!(Invalid, "column '{}' is given twice", field.name());
        }
    }
    Ok(matches)
}

fn conform_fields(
    fields: &Fields,
    arrays: &[ArrayRef],
    rows: usize,
    columns: &[Column],
    limits: Limits,
) -> Result<Vec<ArrayRef>> {
    let matched = columns.iter().zip(match_columns(fields, columns)?);
    matched
        .map(|(column, index)| match index {
            Some(index) => conform_within(&arrays[index], column, limits),
            None if column.nullable => Ok(new_null_array(column.field().data_type(), rows)),
            None => bail!(Invalid, "column '{}' is NOT NULL and is missing", column.name),
        })
        .collect()
}

/// The values in the column's own Arrow type.
pub fn conform(values: &ArrayRef, column: &Column) -> Result<ArrayRef> {
    conform_within(values, column, Limits::Checked)
}

/// As [`conform`], for values read from a file. Another program's may be beyond Skep's limits.
pub fn conform_stored(values: &ArrayRef, column: &Column) -> Result<ArrayRef> {
    conform_within(values, column, Limits::Waived)
}

/// As [`conform_stored`], for a plain file. Nothing is rounded, a struct may have more fields than
/// the column, bytes may be a string, and a timestamp with no zone is in UTC.
pub fn conform_plain(values: &ArrayRef, column: &Column) -> Result<ArrayRef> {
    conform_within(values, column, Limits::Plain)
}

fn conform_within(values: &ArrayRef, column: &Column, limits: Limits) -> Result<ArrayRef> {
    let conformed =
        convert(values, &column.ty, column.field().data_type(), limits).and_then(|values| {
            if !column.nullable && values.null_count() > 0 {
                bail!(Invalid, "it is NOT NULL, but a value is NULL");
            }
            check_limits(values, &column.ty, limits)
        });
    conformed.map_err(|why| why.context(format!("column '{}'", column.name)))
}

fn convert(values: &ArrayRef, ty: &Type, target: &DataType, limits: Limits) -> Result<ArrayRef> {
    use DataType::*;
    match (values.data_type(), ty, target) {
        (Null, ..) => Ok(new_null_array(target, values.len())),
        (Dictionary(_, inner), ..) => convert(&strict_cast(values, inner)?, ty, target, limits),
        (RunEndEncoded(_, inner), ..) => {
            convert(&strict_cast(values, inner.data_type())?, ty, target, limits)
        }
        (
            LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _),
            Type::Array(_),
            _,
        ) => convert(&strict_cast(values, &List(item.clone()))?, ty, target, limits),
        (List(_), Type::Array(item), List(field)) => {
            let list = values.as_list::<i32>();
            let (offsets, items) = used_part(list.offsets(), list.values());
            Ok(Arc::new(ListArray::try_new(
                field.clone(),
                offsets,
                conform_within(&items, item, limits)?,
                list.nulls().cloned(),
            )?))
        }
        (Map(..), Type::Map { key, value }, Map(field, _)) => {
            let map = values.as_map();
            let ((offsets, keys), (_, items)) =
                (used_part(map.offsets(), map.keys()), used_part(map.offsets(), map.values()));
            let parts =
                vec![conform_within(&keys, key, limits)?, conform_within(&items, value, limits)?];
            let entries =
                StructArray::try_new(vec![key.field(), value.field()].into(), parts, None)?;
            Ok(Arc::new(MapArray::try_new(
                field.clone(),
                offsets,
                entries,
                map.nulls().cloned(),
                false,
            )?))
        }
        (Struct(given), Type::Struct(columns), Struct(fields)) => {
            let is_known = |field: &FieldRef| {
                columns.iter().any(|column| fold_case(&column.name) == fold_case(field.name()))
            };
            let skips_unknown = limits == Limits::Plain && given.iter().any(is_known);
            let (given, arrays): (Vec<_>, Vec<_>) = given
                .iter()
                .zip(values.as_struct().columns())
                .filter(|(field, _)| !skips_unknown || is_known(field))
                .map(|(field, values)| (field.clone(), values.clone()))
                .unzip();
            let children = conform_fields(&given.into(), &arrays, values.len(), columns, limits)?;
            Ok(Arc::new(StructArray::try_new(fields.clone(), children, values.nulls().cloned())?))
        }
        (given, ..) if given == target => Ok(values.clone()),
        // A slice of a large array may start beyond what small offsets reach.
        (LargeUtf8, _, Utf8) | (LargeBinary, _, Binary) => {
            strict_cast(values, target).or_else(|_| {
                let rows = UInt64Array::from_iter_values(0..values.len() as u64);
                strict_cast(&take(values, &rows, None)?, target)
            })
        }
        (Utf8View, _, Utf8) | (BinaryView | FixedSizeBinary(_), _, Binary) => {
            strict_cast(values, target)
        }
        (Float16 | Float32, _, Float32 | Float64) => strict_cast(values, target),
        (Binary, _, Utf8) if limits == Limits::Plain => strict_cast(values, target),
        (Float64, _, Float32) | (Timestamp(..), _, Timestamp(..)) if limits == Limits::Plain => {
            exact_cast(values, ty, target)
        }
        (Float64, _, Float32) => round_to_float(values),
        (Date64, _, Date32) => exact_cast(values, ty, target),
        // pandas holds dates as midnights.
        (Timestamp(_, None), _, Date32) if limits == Limits::Checked => {
            exact_cast(values, ty, target)
        }
        (Timestamp(_, given), _, Timestamp(_, wanted)) if given.is_some() == wanted.is_some() => {
            exact_cast(values, ty, target)
        }
        (given, ..) if given.is_numeric() && target.is_numeric() => exact_cast(values, ty, target),
        // Frame libraries give a column that has no values whatever type they like.
        _ if limits == Limits::Checked
            && !values.is_empty()
            && values.null_count() == values.len() =>
        {
            Ok(new_null_array(target, values.len()))
        }
        (given, ..) => bail!(Invalid, "its type is {ty}, but the values are Arrow's {given}"),
    }
}

/// The children that a possibly sliced list refers to, so that no others are checked or counted.
fn used_part(offsets: &OffsetBuffer<i32>, children: &ArrayRef) -> (OffsetBuffer<i32>, ArrayRef) {
    let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let offsets =
        if start == 0 { offsets.clone() } else { OffsetBuffer::from_lengths(offsets.lengths()) };
    (offsets, children.slice(start, end - start))
}

fn strict_cast(values: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, target, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// Arrow's casts round and truncate, so the proof that nothing was lost is the way back.
fn exact_cast(values: &ArrayRef, ty: &Type, target: &DataType) -> Result<ArrayRef> {
    let converted = cast(values, target)?;
    let changed = distinct(values, &cast(&converted, values.data_type())?)?;
    let is_negative_zero = |row: &usize| {
        values.data_type().is_floating()
            && text_of(values, *row).starts_with("-0")
            && text_of(values, *row).parse() == Ok(0.0)
    };
    match changed.values().set_indices().find(|row| !is_negative_zero(row)) {
        Some(row) => Err(does_not_fit(values, row, ty)),
        None => Ok(converted),
    }
}

fn round_to_float(values: &ArrayRef) -> Result<ArrayRef> {
    let doubles = values.as_primitive::<Float64Type>();
    match doubles.iter().position(|value| {
        value.is_some_and(|value| value.is_finite() && (value as f32).is_infinite())
    }) {
        Some(row) => Err(does_not_fit(values, row, &Type::Float)),
        None => Ok(Arc::new(doubles.unary::<_, Float32Type>(|value| value as f32))),
    }
}

/// Checks what the Arrow type leaves open. A CHAR loses its trailing spaces here.
fn check_limits(mut values: ArrayRef, ty: &Type, limits: Limits) -> Result<ArrayRef> {
    if matches!(ty, Type::Char(_)) {
        let trimmed = values
            .as_string::<i32>()
            .iter()
            .map(|text| text.map(|text| text.trim_end_matches(' ')));
        values = Arc::new(trimmed.collect::<StringArray>());
    }
    let misfit = match *ty {
        _ if limits != Limits::Checked => None,
        Type::Char(length) | Type::Varchar(length) => {
            let too_long =
                |text: &str| text.len() > length as usize && text.chars().count() > length as usize;
            values.as_string::<i32>().iter().position(|text| text.is_some_and(too_long))
        }
        Type::Decimal { precision, .. } => {
            let largest = 10i128.pow(precision.into()) - 1;
            first_outside::<Decimal128Type>(&values, -largest..=largest)
        }
        Type::Date => first_outside::<Date32Type>(&values, DAYS),
        Type::Timestamp | Type::TimestampWithLocalTimeZone => {
            let (first, last) = (i64::from(*DAYS.start()), i64::from(*DAYS.end()));
            first_outside::<TimestampMicrosecondType>(
                &values,
                first * MICROS_PER_DAY..=(last + 1) * MICROS_PER_DAY - 1,
            )
        }
        _ => None,
    };
    misfit.map_or(Ok(values.clone()), |row| Err(does_not_fit(&values, row, ty)))
}

fn first_outside<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    range: RangeInclusive<T::Native>,
) -> Option<usize> {
    let values = values.as_primitive::<T>();
    // What lies under a NULL may be outside too.
    if values.values().iter().all(|value| range.contains(value)) {
        return None;
    }
    values.iter().position(|value| value.is_some_and(|value| !range.contains(&value)))
}

fn text_of(values: &ArrayRef, row: usize) -> String {
    // Arrow cuts a decimal to its declared precision when printing it.
    let widened = match *values.data_type() {
        DataType::Decimal128(_, scale) => {
            cast(&values.slice(row, 1), &DataType::Decimal256(76, scale)).ok()
        }
        _ => None,
    };
    array_value_to_string(&widened.unwrap_or_else(|| values.slice(row, 1)), 0)
        .unwrap_or_else(|_| "a value".into())
}

fn does_not_fit(values: &ArrayRef, row: usize, ty: &Type) -> Error {
    let shown: String = text_of(values, row).chars().take(60).collect();
    let limits = match ty {
        Type::Date => " (whole days, years 1 to 9999)",
        Type::Timestamp | Type::TimestampWithLocalTimeZone => {
            " (whole microseconds, years 1 to 9999)"
        }
        _ => "",
    };
    error!(Invalid, "'{shown}' does not fit {ty}{limits}")
}
