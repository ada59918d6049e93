//! Text to values. Arrow's casts round decimals and cut times short, and these refuse instead.

mod nested;
pub(crate) mod scalar;

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, PrimitiveBuilder, StringArray, StringBuilder,
};
use arrow::datatypes::*;
use skep_core::{Column, Error, Result, Type, error};

const SHOWN_CHARACTERS: usize = 60;

/// The index of the first text that is no value of its type.
pub struct Misfit(pub usize);

/// An array of the one value that `text` spells. `None` is NULL.
pub fn parse_value(column: &Column, text: Option<&str>) -> Result<ArrayRef> {
    parse(column, &[text]).map_err(|_| misfit_error(column, text))
}

/// As much of a text as a message shows.
pub fn shortened(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// Says why `text` is no value of the column.
pub fn misfit_error(column: &Column, text: Option<&str>) -> Error {
    let Some(text) = text.filter(|text| !text.trim_ascii().is_empty()) else {
        return error!(Invalid, "it is NOT NULL, but a value is NULL");
    };
    let form = match column.ty {
        Type::Binary => " (hexadecimal)",
        Type::Date => " (such as 2026-10-09)",
        Type::Timestamp | Type::TimestampWithLocalTimeZone => {
            " (such as 2026-10-09 08:30:00.25, in whole microseconds)"
        }
        Type::Array(_) | Type::Map { .. } | Type::Struct(_) => " (as JSON)",
        _ => "",
    };
    error!(Invalid, "'{}' does not fit {}{form}", shortened(text), column.ty)
}

/// The values that `texts` spell. `None` is NULL.
pub fn parse(column: &Column, texts: &[Option<&str>]) -> Result<ArrayRef, Misfit> {
    let field = column.field();
    let ty = field.data_type();
    let values: ArrayRef = match &column.ty {
        Type::String | Type::Varchar(_) => {
            let bytes = texts.iter().flatten().map(|text| text.len()).sum();
            let mut strings = StringBuilder::with_capacity(texts.len(), bytes);
            strings.extend(texts.iter().copied());
            Arc::new(strings.finish())
        }
        Type::Char(_) => Arc::new(StringArray::from_iter(
            texts.iter().map(|text| text.map(|text| text.trim_end_matches(' '))),
        )),
        Type::Binary => {
            let bytes = texts.iter().enumerate().map(|(row, text)| {
                text.map(|text| scalar::hexadecimal(text).ok_or(Misfit(row))).transpose()
            });
            Arc::new(bytes.collect::<Result<BinaryArray, _>>()?)
        }
        Type::Boolean => Arc::new(BooleanArray::from(each(texts, scalar::boolean)?)),
        Type::TinyInt => primitives::<Int8Type>(texts, ty, scalar::integer)?,
        Type::SmallInt => primitives::<Int16Type>(texts, ty, scalar::integer)?,
        Type::Int => primitives::<Int32Type>(texts, ty, scalar::integer)?,
        Type::BigInt => primitives::<Int64Type>(texts, ty, scalar::integer)?,
        Type::Float => primitives::<Float32Type>(texts, ty, scalar::float)?,
        Type::Double => primitives::<Float64Type>(texts, ty, scalar::float)?,
        &Type::Decimal { precision, scale } => {
            primitives::<Decimal128Type>(texts, ty, |text| scalar::decimal(text, precision, scale))?
        }
        Type::Date => primitives::<Date32Type>(texts, ty, scalar::date)?,
        Type::Timestamp | Type::TimestampWithLocalTimeZone => {
            primitives::<TimestampMicrosecondType>(texts, ty, scalar::timestamp)?
        }
        Type::Array(item) => nested::arrays(item, texts)?,
        Type::Map { key, value } => nested::maps(key, value, texts)?,
        Type::Struct(fields) => nested::structs(fields, texts)?,
    };
    let forbidden = values.nulls().filter(|_| !column.nullable);
    match forbidden.and_then(|nulls| nulls.iter().position(|is_valid| !is_valid)) {
        Some(row) => Err(Misfit(row)),
        None => Ok(values),
    }
}

/// Spaces around a value do not count, and a text of nothing else is NULL.
#[inline]
fn one<'a, T>(
    row: usize,
    text: Option<&'a str>,
    parse: impl Fn(&'a str) -> Option<T>,
) -> Result<Option<T>, Misfit> {
    let text = text.map(str::trim_ascii).filter(|text| !text.is_empty());
    text.map(|text| parse(text).ok_or(Misfit(row))).transpose()
}

fn each<'a, T>(
    texts: &[Option<&'a str>],
    parse: impl Fn(&'a str) -> Option<T>,
) -> Result<Vec<Option<T>>, Misfit> {
    texts.iter().enumerate().map(|(row, text)| one(row, *text, &parse)).collect()
}

fn primitives<T: ArrowPrimitiveType>(
    texts: &[Option<&str>],
    data_type: &DataType,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> Result<ArrayRef, Misfit> {
    let mut values = PrimitiveBuilder::<T>::with_capacity(texts.len());
    for (row, text) in texts.iter().enumerate() {
        values.append_option(one(row, *text, &parse)?);
    }
    Ok(Arc::new(values.finish().with_data_type(data_type.clone())))
}
