//! Hive's bucket hash, both versions, with its quirks: a bucketed join in Hive is only right if
//! every row is in the file where Hive would have put it.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    Date32Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use skep_core::BucketingVersion::{self, V1, V2};
use skep_core::{Bucketing, Column, Result, Type, bail};

/// Refuses a type whose hash depends on Hive's objects in memory.
pub fn check_hashable(ty: &Type, version: BucketingVersion) -> Result<()> {
    if matches!(ty, Type::Decimal { .. } | Type::Timestamp | Type::TimestampWithLocalTimeZone) {
        bail!(Invalid, "Hive's bucket hash of a {ty} cannot be reproduced");
    }
    // Version 2 hashes the whole buffer that holds the value, with whatever lies after it.
    if *ty == Type::Binary && version == V2 {
        bail!(
            Invalid,
            "Hive's bucket hash of a {ty} cannot be reproduced unless 'bucketing_version'='1'"
        );
    }
    ty.children().into_iter().try_for_each(|child| check_hashable(&child.ty, version))
}

/// The bucket of `row`. The arrays must have their columns' types.
pub(crate) fn bucket_of(
    bucketing: &Bucketing,
    columns: &[(&Column, &ArrayRef)],
    row: usize,
) -> u16 {
    let hash = fold(
        0,
        columns.iter().map(|(column, values)| hash(&column.ty, values, row, bucketing.version)),
    );
    ((hash & i32::MAX) % i32::from(bucketing.buckets.max(1))) as u16
}

fn fold(start: i32, parts: impl Iterator<Item = i32>) -> i32 {
    parts.fold(start, |hash, part| hash.wrapping_mul(31).wrapping_add(part))
}

fn hash(ty: &Type, values: &dyn Array, row: usize, version: BucketingVersion) -> i32 {
    if values.is_null(row) {
        return 0;
    }
    let either = |first: i32, bytes: &[u8]| if version == V2 { murmur3(bytes) } else { first };
    let bytes = |start: i32, bytes: &[u8]| match version {
        V1 => fold(start, bytes.iter().map(|byte| i32::from(*byte as i8))),
        V2 => murmur3(bytes),
    };
    let halves = |bits: i64| (bits ^ (bits >> 32)) as i32;
    match ty {
        Type::Boolean => values.as_boolean().value(row).into(),
        Type::TinyInt => values.as_primitive::<Int8Type>().value(row).into(),
        Type::SmallInt => {
            let value = values.as_primitive::<Int16Type>().value(row);
            either(value.into(), &value.to_be_bytes())
        }
        Type::Int => {
            let value = values.as_primitive::<Int32Type>().value(row);
            either(value, &value.to_be_bytes())
        }
        Type::Date => {
            let value = values.as_primitive::<Date32Type>().value(row);
            either(value, &value.to_be_bytes())
        }
        Type::BigInt => {
            let value = values.as_primitive::<Int64Type>().value(row);
            either(halves(value), &value.to_be_bytes())
        }
        // Version 2 converts the bits, as a number, back to floating point.
        Type::Float => {
            let value = values.as_primitive::<Float32Type>().value(row);
            let bits = if value.is_nan() { 0x7FC0_0000 } else { value.to_bits() as i32 };
            either(bits, &(bits as f32).to_be_bytes())
        }
        Type::Double => {
            let value = values.as_primitive::<Float64Type>().value(row);
            let bits = if value.is_nan() { 0x7FF8_0000_0000_0000 } else { value.to_bits() as i64 };
            either(halves(bits), &(bits as f64).to_be_bytes())
        }
        Type::String => bytes(0, values.as_string::<i32>().value(row).as_bytes()),
        Type::Char(_) | Type::Varchar(_) => {
            bytes(1, values.as_string::<i32>().value(row).as_bytes())
        }
        Type::Binary => bytes(1, values.as_binary::<i32>().value(row)),
        Type::Array(item) => {
            let items = values.as_list::<i32>().value(row);
            fold(0, (0..items.len()).map(|index| hash(&item.ty, &items, index, version)))
        }
        Type::Struct(fields) => fold(
            0,
            fields
                .iter()
                .zip(values.as_struct().columns())
                .map(|(field, values)| hash(&field.ty, values, row, version)),
        ),
        // A map's values are hashed by version 1 in both versions.
        Type::Map { key, value } => {
            let entries = values.as_map().value(row);
            let entry = |index| {
                hash(&key.ty, entries.column(0), index, version)
                    ^ hash(&value.ty, entries.column(1), index, V1)
            };
            (0..entries.len()).map(entry).fold(0, i32::wrapping_add)
        }
        // `check_hashable` keeps these out of a table's definition.
        Type::Decimal { .. } | Type::Timestamp | Type::TimestampWithLocalTimeZone => 0,
    }
}

/// MurmurHash3 as Hive has it. It sign-extends the last bytes, so no library gives the same result.
fn murmur3(bytes: &[u8]) -> i32 {
    const SEED: u32 = 104_729;
    let scramble =
        |word: u32| word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let (words, tail) = bytes.as_chunks::<4>();
    let mut hash = words.iter().fold(SEED, |hash, word| {
        (hash ^ scramble(u32::from_le_bytes(*word)))
            .rotate_left(13)
            .wrapping_mul(5)
            .wrapping_add(0xe654_6b64)
    });
    hash ^= scramble(
        tail.iter()
            .enumerate()
            .fold(0, |word, (index, byte)| word ^ (*byte as i8 as u32) << (8 * index)),
    );
    hash ^= bytes.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    (hash ^ hash >> 16) as i32
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::*;
    use arrow::datatypes::Field;

    use super::*;

    fn column_of(values: &dyn Array) -> Column {
        Column::from_field(&Field::new("c", values.data_type().clone(), true), &mut 1).unwrap()
    }

    fn both(values: impl Array) -> Vec<(i32, i32)> {
        let ty = column_of(&values).ty;
        (0..values.len())
            .map(|row| (hash(&ty, &values, row, V1), hash(&ty, &values, row, V2)))
            .collect()
    }

    // The expected values are Hive's, as Trino's tests record them.
    #[test]
    fn hashes_are_hives() {
        assert_eq!(both(Int8Array::from(vec![Some(-128), None])), [(-128, -128), (0, 0)]);
        assert_eq!(
            both(Int16Array::from(vec![300, -32768, 32767])),
            [(300, 2107031704), (-32768, 1342976838), (32767, -684075052)]
        );
        assert_eq!(
            both(Int32Array::from(vec![300000, i32::MIN])),
            [(300000, -678663480), (i32::MIN, 1194881028)]
        );
        assert_eq!(both(Int64Array::from(vec![300000000000])), [(-647710651, -888935297)]);
        assert_eq!(both(Float32Array::from(vec![12.34])), [(1095069860, -381747602)]);
        assert_eq!(
            both(Float64Array::from(vec![12.34, -f64::NAN])),
            [(986311098, -2070733568), (2146959360, 1138026565)]
        );
        assert_eq!(
            both(StringArray::from(vec!["", "test string", "强大的Trino引擎"])),
            [(0, -965378730), (-318923937, -138301454), (1688501507, 1784416344)]
        );
        assert_eq!(
            hash(&Type::Varchar(20), &StringArray::from(vec!["test string"]), 0, V1),
            -189841218
        );
        assert_eq!(both(Date32Array::from(vec![0, -6983])), [(0, 1362653161), (-6983, -431619185)]);
        let list = ListArray::from_iter_primitive::<Int16Type, _, _>([Some([5, 8, 13].map(Some))]);
        assert_eq!(both(list), [(5066, -905011156)]);
        let values = Int64Array::from(vec![123, 123456789, -123456]);
        let map = MapArray::new_from_strings(["key", "key2", "key3"].into_iter(), &values, &[0, 3])
            .unwrap();
        assert_eq!(both(map), [(127880789, -1910999650)]);
    }

    #[test]
    fn binary_is_hashed_only_by_version_1() {
        let values = BinaryArray::from(vec![&[0xff, 0x80][..]]);
        assert_eq!(hash(&Type::Binary, &values, 0, V1), 802);
        assert_eq!(check_hashable(&Type::Binary, V1), Ok(()));
        assert!(check_hashable(&Type::Binary, V2).is_err());
    }

    #[test]
    fn a_negative_hash_loses_its_sign_bit() {
        let values: ArrayRef = Arc::new(Int32Array::from(vec![1132136730, -399107423]));
        let bucketing = Bucketing { columns: vec![1], buckets: 4, version: V1 };
        assert_eq!(
            [0, 1].map(|row| bucket_of(&bucketing, &[(&column_of(&values), &values)], row)),
            [2, 1]
        );
    }
}
