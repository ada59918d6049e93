//! A bitmap over a hash of a key's integer columns. Most rows of a table have none of an upsert's keys, and
//! this rules them out without encoding them.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Int32Type, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};

/// Each key sets two, both in one word. About one row in 170 then passes by chance.
const BITS_PER_KEY: usize = 32;
const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;

pub(super) struct Sieve {
    words: Vec<u64>,
    shift: u32,
}

/// `None` if no column is of integers.
fn hashes(keys: &[ArrayRef]) -> Option<Vec<u64>> {
    fn mix<T: ArrowPrimitiveType<Native: Into<i64>>>(
        hashes: &mut Option<Vec<u64>>,
        values: &ArrayRef,
    ) {
        let hashes = hashes.get_or_insert_with(|| vec![0; values.len()]);
        for (hash, value) in hashes.iter_mut().zip(values.as_primitive::<T>().values()) {
            *hash = (hash.rotate_left(29) ^ (*value).into() as u64).wrapping_mul(MULTIPLIER);
        }
    }
    let mut hashes = None;
    for values in keys {
        match values.data_type() {
            DataType::Int32 => mix::<Int32Type>(&mut hashes, values),
            DataType::Int64 => mix::<Int64Type>(&mut hashes, values),
            DataType::Date32 => mix::<Date32Type>(&mut hashes, values),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                mix::<TimestampMicrosecondType>(&mut hashes, values)
            }
            _ => {}
        }
    }
    hashes
}

impl Sieve {
    pub(super) fn of(keys: &[ArrayRef]) -> Option<Self> {
        let hashes = hashes(keys)?;
        let words = (hashes.len() * BITS_PER_KEY / 64).next_power_of_two();
        let mut sieve = Self { words: vec![0; words], shift: 64 - 12 - words.ilog2() };
        for hash in hashes {
            let (word, bits) = sieve.place(hash);
            sieve.words[word] |= bits;
        }
        Some(sieve)
    }

    /// Only the high bits of a product depend on all of the key.
    fn place(&self, hash: u64) -> (usize, u64) {
        let high = hash >> self.shift;
        ((high >> 12) as usize, 1 << (high >> 6 & 63) | 1 << (high & 63))
    }

    /// The rows that may have one of the keys. One with a NULL has none.
    pub(super) fn pass(&self, keys: &[ArrayRef]) -> Option<BooleanBuffer> {
        let hashes = hashes(keys)?;
        Some(BooleanBuffer::collect_bool(hashes.len(), |row| {
            let (word, bits) = self.place(hashes[row]);
            self.words[word] & bits == bits
        }))
    }
}
