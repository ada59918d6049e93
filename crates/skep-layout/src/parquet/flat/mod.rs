//! Encodes flat columns of integers or short strings, a page at a time.
//!
//! The `parquet` crate's column writer hashes, compares and packs one value at a time, which made it three
//! quarters of a load. It still writes every other kind of column, the page headers and the footer.
//!
//! A column has a dictionary for as long as its values repeat. Without one, integers may be stored as
//! their differences. All columns here have pages of the same rows, so that a filter can skip pages.

mod chunk;
mod packing;
#[cfg(test)]
mod tests;
mod values;

use std::collections::HashMap;

use ahash::RandomState;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnIndexBuilder;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnDescPtr;

use self::chunk::{Chunk, Compressor};
use self::values::{Value, is_integer};
use super::properties::{FEW_ROWS, PAGE_ROWS, SAMPLE_ROWS, seldom_repeat};
use crate::word::{Word, extremes};

/// Longer strings need pages of fewer rows.
const MOST_AVERAGE_BYTES: usize = 128;
/// A dictionary takes no more pages once it has this many values.
const MOST_WORDS: usize = 32 * 1024;

/// Encodes the columns of one row group.
pub(super) struct FlatEncoder {
    compression: Compression,
    compressor: Compressor,
    has_index: bool,
    packs_deltas: bool,
    page: Vec<u8>,
}

/// Gives each distinct value a key.
struct Dictionary<V> {
    keys: HashMap<V, u32, RandomState>,
    words: Vec<V>,
}

impl<'a, V: Value<'a>> Dictionary<V> {
    fn add(&mut self, values: &[V], keys: &mut Vec<u32>) {
        keys.extend(values.iter().map(|value| match self.keys.get(value) {
            Some(key) => *key,
            None => {
                let key = self.words.len() as u32;
                self.keys.insert(*value, key);
                self.words.push(*value);
                key
            }
        }));
    }

    /// Sets the keys of a page, unless it is better off without.
    fn encode(&mut self, values: &[V], keys: &mut Vec<u32>, packs_deltas: bool) -> bool {
        let is_first = self.words.is_empty();
        if self.words.len() >= MOST_WORDS || (is_first && values.len() < FEW_ROWS) {
            return false;
        }
        let (sample, rest) = values.split_at(values.len().min(SAMPLE_ROWS));
        keys.clear();
        self.add(sample, keys);
        let distinct = self.words.len();
        if is_first
            && (seldom_repeat(sample.len(), distinct)
                || (packs_deltas && V::packs_well(sample, distinct)))
        {
            self.words.clear();
            return false;
        }
        self.add(rest, keys);
        true
    }
}

impl FlatEncoder {
    /// `None` if the codec is left to the library.
    pub(super) fn new(properties: &WriterProperties, packs_deltas: bool) -> Option<Self> {
        let compression = properties.compression(&"".into());
        let (compressor, has_index) =
            (Compressor::of(compression)?, !properties.offset_index_disabled());
        Some(Self { compression, compressor, has_index, packs_deltas, page: Vec::new() })
    }

    /// A top-level column from its parts, which have the type `stored_as`. `None` if it is left to the library.
    pub(super) fn encode(
        &mut self,
        column: &ColumnDescPtr,
        stored_as: &DataType,
        parts: &[&ArrayRef],
    ) -> Result<Option<(Bytes, ColumnCloseResult)>> {
        let text_bytes = |part: &&ArrayRef| {
            let ends = part.as_string::<i32>().value_offsets();
            (ends[part.len()] - ends[0]) as usize
        };
        let rows: usize = parts.iter().map(|part| part.len()).sum();
        if parts.iter().any(|part| part.data_type() != stored_as) {
            Ok(None)
        } else if is_integer(stored_as) {
            self.encode_as::<i64>(column, &pages_of(parts)).map(Some)
        } else if *stored_as == DataType::Utf8
            && parts.iter().map(text_bytes).sum::<usize>() <= rows * MOST_AVERAGE_BYTES
        {
            self.encode_as::<Word>(column, &pages_of(parts)).map(Some)
        } else {
            Ok(None)
        }
    }

    fn encode_as<'a, V: Value<'a>>(
        &mut self,
        column: &ColumnDescPtr,
        pages: &'a [Vec<ArrayRef>],
    ) -> Result<(Bytes, ColumnCloseResult)> {
        let (physical, page) = (column.physical_type(), &mut self.page);
        let bounds = self.has_index.then(|| ColumnIndexBuilder::new(physical));
        let mut chunk = Chunk::new(&mut self.compressor, bounds);
        let mut dictionary = Dictionary { keys: HashMap::default(), words: Vec::new() };
        let (mut values, mut keys, mut is_keyed) = (Vec::<V>::new(), Vec::new(), true);
        let (mut ends, mut all_nulls) = (Vec::new(), 0);
        for pieces in pages {
            values.clear();
            page.clear();
            pieces.iter().for_each(|piece| V::gather(piece, &mut values));
            let rows: usize = pieces.iter().map(|piece| piece.len()).sum();
            let (nulls, range) = ((rows - values.len()) as u64, extremes(&values));
            if column.max_def_level() > 0 {
                write_levels(pieces, rows, page);
            } else if nulls > 0 {
                return Err(ParquetError::General(format!(
                    "the required {} has a NULL",
                    column.path()
                )));
            }
            is_keyed = is_keyed && dictionary.encode(&values, &mut keys, self.packs_deltas);
            let encoding = if is_keyed {
                let width = dictionary.words.len().next_power_of_two().ilog2().max(1);
                page.push(width as u8);
                packing::hybrid(&keys, width, page);
                Encoding::RLE_DICTIONARY
            } else if self.packs_deltas && values.len() >= FEW_ROWS {
                V::packed(&values, physical, page)
            } else {
                V::plain(&values, physical, page);
                Encoding::PLAIN
            };
            chunk.add_page(page, rows, encoding, || V::statistics(range, nulls, physical))?;
            ends.extend(range.into_iter().flat_map(<[V; 2]>::from));
            all_nulls += nulls;
        }
        if !dictionary.words.is_empty() {
            page.clear();
            V::plain(&dictionary.words, physical, page);
            chunk.set_dictionary(page, dictionary.words.len())?;
        }
        chunk.finish(
            column.clone(),
            self.compression,
            V::statistics(extremes(&ends), all_nulls, physical),
        )
    }
}

/// The slices of `parts` that make up each page.
fn pages_of(parts: &[&ArrayRef]) -> Vec<Vec<ArrayRef>> {
    let (mut pages, mut room) = (Vec::<Vec<_>>::new(), 0);
    for part in parts {
        let mut done = 0;
        while done < part.len() {
            if room == 0 {
                pages.push(Vec::new());
                room = PAGE_ROWS;
            }
            let len = room.min(part.len() - done);
            let piece = if len == part.len() { (*part).clone() } else { part.slice(done, len) };
            pages.last_mut().into_iter().for_each(|page| page.push(piece.clone()));
            (done, room) = (done + len, room - len);
        }
    }
    pages
}

/// Begins a page with its definition levels, after their length.
fn write_levels(pieces: &[ArrayRef], rows: usize, page: &mut Vec<u8>) {
    page.extend_from_slice(&[0; 4]);
    if pieces.iter().all(|piece| piece.null_count() == 0) {
        packing::run(1, rows, 1, page);
    } else {
        let mut levels = Vec::with_capacity(rows);
        for piece in pieces {
            match piece.nulls() {
                Some(nulls) => levels.extend(nulls.iter().map(u32::from)),
                None => levels.resize(levels.len() + piece.len(), 1),
            }
        }
        packing::hybrid(&levels, 1, page);
    }
    let len = page.len() as u32 - 4;
    page[..4].copy_from_slice(&len.to_le_bytes());
}
