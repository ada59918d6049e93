//! A file's statistics, from its bounds in the manifest.
//!
//! Readers skip files by them, so a bound that some reader might take for a tighter one is left out.
//! They are spelt here, since a JSON library would put decimals through floats.

use arrow::temporal_conversions::{date32_to_datetime, timestamp_ms_to_datetime};
use arrow::util::display::array_value_to_string;
use serde_json::Value;
use skep_core::{Column, FileEntry, Scalar, Type};
use skep_layout::bounds;

use crate::metadata::Presentation;

/// Delta's own default, which keeps a wide table's log small.
const MAX_COLUMNS: usize = 32;
/// A double keeps 15 digits, and some readers parse decimals as doubles.
const DECIMAL_LIMIT: u128 = 10u128.pow(15);
/// The days of the years 1 to 9999. Readers spell other years in different ways.
const DAYS: std::ops::RangeInclusive<i128> = -719_162..=2_932_896;
const MILLIS_IN_DAY: i128 = 86_400_000;

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Lower,
    Upper,
}

pub(crate) fn statistics(table: &Presentation, file: &FileEntry, has_vector: bool) -> String {
    let (mut lower, mut upper, mut nulls) = (Vec::new(), Vec::new(), Vec::new());
    let flat = table.table.data_columns().filter(|column| column.ty.children().is_empty());
    for column in flat.take(MAX_COLUMNS) {
        let Some(known) = file.bounds.iter().find(|it| it.column == column.id) else { continue };
        let name = Value::from(table.physical_name(column));
        nulls.push(format!("{name}:{}", known.nulls));
        let spell = |bound: &Option<Scalar>, side| spell(column, bound.as_ref()?, side);
        // Both or neither: readers differ on where a NaN sorts.
        if let Some((min, max)) = spell(&known.min, Side::Lower).zip(spell(&known.max, Side::Upper))
        {
            lower.push(format!("{name}:{min}"));
            upper.push(format!("{name}:{max}"));
        }
    }
    format!(
        r#"{{"numRecords":{},"minValues":{{{}}},"maxValues":{{{}}},"nullCount":{{{}}},"tightBounds":{}}}"#,
        file.chunk_rows.iter().sum::<u64>(),
        lower.join(","),
        upper.join(","),
        nulls.join(","),
        !has_vector
    )
}

fn spell(column: &Column, bound: &Scalar, side: Side) -> Option<String> {
    match (&column.ty, bound) {
        (Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt, Scalar::Integer(value)) => {
            Some(value.to_string())
        }
        (Type::Float | Type::Double, Scalar::Float(value)) if value.is_finite() => {
            Some(Value::from(*value).to_string())
        }
        (Type::Decimal { .. }, Scalar::Decimal(digits, _))
            if digits.unsigned_abs() < DECIMAL_LIMIT =>
        {
            let value = bounds::to_array(column, &[Some(bound)]).ok()?;
            array_value_to_string(&value, 0).ok().filter(|_| value.is_valid(0))
        }
        (Type::String | Type::Char(_) | Type::Varchar(_), Scalar::Text(text)) => {
            Some(Value::from(text.as_str()).to_string())
        }
        (Type::Date, Scalar::Integer(days)) if DAYS.contains(days) => {
            Some(format!("\"{}\"", date32_to_datetime(*days as i32)?.date()))
        }
        (Type::Timestamp | Type::TimestampWithLocalTimeZone, Scalar::Integer(micros)) => {
            // Delta keeps milliseconds, and not every reader allows for what was cut off.
            let millis = micros.saturating_add(if side == Side::Upper { 999 } else { 0 });
            let millis = Some(millis.div_euclid(1000))
                .filter(|millis| DAYS.contains(&millis.div_euclid(MILLIS_IN_DAY)))?;
            let time = timestamp_ms_to_datetime(millis as i64)?.format("%Y-%m-%dT%H:%M:%S%.3f");
            let zone = if column.ty == Type::Timestamp { "" } else { "Z" };
            Some(format!("\"{time}{zone}\""))
        }
        _ => None,
    }
}
