//! What differs between a column of integers and one of strings.

use std::hash::Hash;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::*;
use parquet::basic::{Encoding, Type as Physical};
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::packing;
use crate::bounds::{prefix, shorten_upwards};
use crate::word::Word;

pub(super) trait Value<'a>: Copy + Hash + Ord {
    /// Appends the values that are not NULL.
    fn gather(values: &'a ArrayRef, out: &mut Vec<Self>);

    fn plain(values: &[Self], physical: Physical, out: &mut Vec<u8>);

    /// Appends values that have no dictionary.
    fn packed(values: &[Self], physical: Physical, out: &mut Vec<u8>) -> Encoding {
        Self::plain(values, physical, out);
        Encoding::PLAIN
    }

    /// Whether, sorted and with this many distinct, they are smaller without a dictionary.
    fn packs_well(_values: &[Self], _distinct: usize) -> bool {
        false
    }

    fn statistics(range: Option<(Self, Self)>, nulls: u64, physical: Physical) -> Statistics;
}

fn gather_as<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    widen: impl Fn(T::Native) -> i64,
    out: &mut Vec<i64>,
) {
    let all = values.as_primitive::<T>().values();
    match values.nulls() {
        Some(nulls) => out.extend(nulls.valid_indices().map(|row| widen(all[row]))),
        None => out.extend(all.iter().copied().map(widen)),
    }
}

/// Whether [`Value`] for `i64` takes this type.
pub(super) fn is_integer(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(
        data_type,
        Int32 | Int64 | Date32 | Timestamp(TimeUnit::Microsecond, _) | Decimal128(..=18, _)
    )
}

impl Value<'_> for i64 {
    fn gather(values: &ArrayRef, out: &mut Vec<Self>) {
        match values.data_type() {
            DataType::Int32 => gather_as::<Int32Type>(values, Into::into, out),
            DataType::Date32 => gather_as::<Date32Type>(values, Into::into, out),
            DataType::Timestamp(..) => {
                gather_as::<TimestampMicrosecondType>(values, Into::into, out)
            }
            DataType::Decimal128(..) => {
                gather_as::<Decimal128Type>(values, |digits| digits as i64, out)
            }
            _ => gather_as::<Int64Type>(values, Into::into, out),
        }
    }

    fn plain(values: &[Self], physical: Physical, out: &mut Vec<u8>) {
        match physical {
            Physical::INT32 => out.extend(values.iter().flat_map(|it| (*it as i32).to_le_bytes())),
            _ => out.extend(values.iter().flat_map(|it| it.to_le_bytes())),
        }
    }

    fn packed(values: &[Self], physical: Physical, out: &mut Vec<u8>) -> Encoding {
        packing::deltas(values, if physical == Physical::INT32 { 32 } else { 64 }, out);
        Encoding::DELTA_BINARY_PACKED
    }

    fn packs_well(values: &[Self], distinct: usize) -> bool {
        distinct > values.len() / 16 && values.is_sorted()
    }

    fn statistics(range: Option<(Self, Self)>, nulls: u64, physical: Physical) -> Statistics {
        fn of<T>(range: Option<(T, T)>, nulls: u64) -> ValueStatistics<T> {
            let (min, max) = range.unzip();
            ValueStatistics::new(min, max, None, Some(nulls), false)
                .with_backwards_compatible_min_max(true)
        }
        match physical {
            Physical::INT32 => {
                Statistics::Int32(of(range.map(|(min, max)| (min as i32, max as i32)), nulls))
            }
            _ => Statistics::Int64(of(range, nulls)),
        }
    }
}

impl<'a> Value<'a> for Word<'a> {
    fn gather(values: &'a ArrayRef, out: &mut Vec<Self>) {
        Word::gather(values.as_string(), out);
    }

    fn plain(values: &[Self], _: Physical, out: &mut Vec<u8>) {
        for word in values {
            out.extend_from_slice(&(word.bytes.len() as u32).to_le_bytes());
            out.extend_from_slice(word.bytes);
        }
    }

    fn statistics(range: Option<(Self, Self)>, nulls: u64, _: Physical) -> Statistics {
        let Some((min, max)) = range.map(|(min, max)| (min.text(), max.text())) else {
            return Statistics::ByteArray(ValueStatistics::new(
                None,
                None,
                None,
                Some(nulls),
                false,
            ));
        };
        let (below, above) = (prefix(&min), shorten_upwards(&max).unwrap_or_else(|| max.clone()));
        let bound = |text: &str| Some(ByteArray::from(text));
        let statistics =
            ValueStatistics::new(bound(below), bound(&above), None, Some(nulls), false);
        Statistics::ByteArray(
            statistics.with_min_is_exact(below == min).with_max_is_exact(above == max),
        )
    }
}
