//! One column of a row group, a page at a time.

use std::ops::Range;

use arrow::array::{ArrayRef, NullBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use skep_core::{Error, Result, error};
use skep_layout::from_parquet;

use super::builders::{Builder, COPY_WIDTH};
use super::packed;

/// Ascending positions in a row group.
#[derive(Clone)]
pub(super) enum Picks<'a> {
    All(Range<usize>),
    These(&'a [u32]),
}

impl Picks<'_> {
    fn len(&self) -> usize {
        match self {
            Self::All(range) => range.len(),
            Self::These(positions) => positions.len(),
        }
    }

    fn first(&self) -> Option<usize> {
        match self {
            Self::All(range) => range.clone().next(),
            Self::These(positions) => positions.first().map(|first| *first as usize),
        }
    }

    /// Takes off those before `end`, which is above the first.
    fn take_before(&mut self, end: usize) -> Self {
        match self {
            Self::All(range) => {
                let end = end.min(range.end);
                Self::All(std::mem::replace(&mut range.start, end)..end)
            }
            Self::These(all) => {
                let taken;
                (taken, *all) = all.split_at(all.partition_point(|at| (*at as usize) < end));
                Self::These(taken)
            }
        }
    }
}

pub(super) trait ColumnPages: Send {
    /// The values at positions after those of the last call.
    fn read(&mut self, picks: Picks<'_>) -> Result<ArrayRef>;
}

/// What a column's pages hold.
pub(super) struct Shape {
    pub(super) data_type: DataType,
    pub(super) has_levels: bool,
    pub(super) rows: usize,
}

pub(super) struct Pages<B: Builder> {
    pages: Box<dyn PageReader>,
    shape: Shape,
    builder: B,
    /// With one more item, for NULLs, and with its page.
    dictionary: (Vec<B::Item>, Vec<u8>),
    /// The rows of the decoded page. Each has a key if `is_keyed`, and else an item of `page`.
    rows: Range<usize>,
    is_keyed: bool,
    keys: Vec<u32>,
    items: Vec<B::Item>,
    page: Bytes,
    /// `None` if the page has no NULL.
    present: Option<BooleanBuffer>,
}

fn damaged() -> Error {
    error!(Damaged, "a page of it cannot be decoded")
}

/// Moves each value to the place of its set bit.
fn spread<T: Copy>(values: &mut Vec<T>, present: &BooleanBuffer, null: T) {
    let mut all = vec![null; present.len()];
    present.set_indices().zip(&*values).for_each(|(row, value)| all[row] = *value);
    *values = all;
}

impl<B: Builder + Default> Pages<B> {
    pub(super) fn new(pages: Box<dyn PageReader>, shape: Shape) -> Self {
        let (builder, rows, is_keyed, keys, items, page, present) = Default::default();
        let dictionary = (vec![B::Item::default()], Vec::new());
        Self { pages, shape, builder, dictionary, rows, is_keyed, keys, items, page, present }
    }

    /// Decodes the page that holds a row, and decompresses none on the way.
    fn seek(&mut self, row: usize) -> Result<()> {
        while row >= self.rows.end {
            let next = self.pages.peek_next_page().map_err(from_parquet)?.ok_or_else(damaged)?;
            let rows = next.num_rows.or(next.num_levels).filter(|_| !next.is_dict);
            match rows.map(|rows| self.rows.end.saturating_add(rows)) {
                Some(end) if end <= row => {
                    self.pages.skip_next_page().map_err(from_parquet)?;
                    self.rows = end..end;
                }
                _ => {
                    let page = self.pages.get_next_page().map_err(from_parquet)?;
                    page.and_then(|page| self.decode(page)).ok_or_else(damaged)?;
                }
            }
        }
        Ok(())
    }

    fn decode(&mut self, page: Page) -> Option<()> {
        let (rows, encoding, mut bytes) =
            (page.num_values() as usize, page.encoding(), page.buffer().clone());
        let mut cut =
            |len: u32| (len as usize <= bytes.len()).then(|| bytes.split_to(len as usize));
        let levels = match page {
            Page::DictionaryPage { .. } => return self.decode_dictionary(&bytes, rows),
            Page::DataPage { .. } if !self.shape.has_levels => Bytes::new(),
            Page::DataPage { def_level_encoding: Encoding::RLE, .. } => {
                let len = u32::from_le_bytes(*cut(4)?.first_chunk()?);
                cut(len)?
            }
            Page::DataPage { .. } => return None,
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
                cut(rep_levels_byte_len).and_then(|_| cut(def_levels_byte_len))?
            }
        };
        let rows =
            Some(self.rows.end..self.rows.end + rows).filter(|it| it.end <= self.shape.rows)?;
        self.present = None;
        if self.shape.has_levels && !packed::are_all_set(&levels, rows.len()) {
            packed::hybrid(&levels, 1, rows.len(), &mut self.keys)?;
            self.present = Some(BooleanBuffer::collect_bool(rows.len(), |row| self.keys[row] != 0));
        }
        let count = self.present.as_ref().map_or(rows.len(), BooleanBuffer::count_set_bits);
        self.is_keyed = matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
        self.items.clear();
        match encoding {
            _ if self.is_keyed => self.decode_keys(&bytes, count)?,
            Encoding::PLAIN => B::plain(&bytes, count, &mut self.items)?,
            Encoding::DELTA_BINARY_PACKED => B::deltas(&bytes, count, &mut self.items)?,
            _ => return None,
        }
        match &self.present {
            Some(present) if self.is_keyed => {
                spread(&mut self.keys, present, self.dictionary.0.len() as u32 - 1)
            }
            Some(present) => spread(&mut self.items, present, B::Item::default()),
            None => {}
        }
        (self.rows, self.page) = (rows, bytes);
        Some(())
    }

    fn decode_dictionary(&mut self, page: &[u8], count: usize) -> Option<()> {
        let mut items = Vec::new();
        B::plain(page, count, &mut items)?;
        items.push(B::Item::default());
        self.dictionary = (items, [page, &[0; COPY_WIDTH]].concat());
        Some(())
    }

    fn decode_keys(&mut self, page: &[u8], count: usize) -> Option<()> {
        let (width, keys) = page.split_first().unwrap_or((&0, &[]));
        packed::hybrid(keys, (*width).into(), count, &mut self.keys)?;
        let words = self.dictionary.0.len() as u32 - 1;
        (!self.keys.iter().fold(false, |is_bad, key| is_bad | (*key >= words))).then_some(())
    }

    /// Hands some rows of the decoded page to the builder.
    fn copy(&mut self, picks: Picks<'_>, nulls: &mut NullBufferBuilder) {
        let (first, (words, spelling)) = (self.rows.start, &self.dictionary);
        let (keys, items, words) = (&self.keys[..], &self.items[..], &words[..]);
        let word = |key: u32| words[key as usize];
        match (&self.present, &picks) {
            (None, _) => nulls.append_n_non_nulls(picks.len()),
            (Some(present), Picks::All(rows)) => {
                nulls.append_buffer(&present.slice(rows.start - first, rows.len()).into())
            }
            (Some(present), Picks::These(rows)) => {
                rows.iter().for_each(|row| nulls.append(present.value(*row as usize - first)))
            }
        }
        match picks {
            Picks::All(rows) => {
                let rows = rows.start - first..rows.end - first;
                match self.is_keyed {
                    true => self.builder.extend(spelling, keys[rows].iter().copied().map(word)),
                    false => self.builder.extend(&self.page, items[rows].iter().copied()),
                }
            }
            Picks::These(rows) => {
                let rows = rows.iter().map(move |row| *row as usize - first);
                match self.is_keyed {
                    true => self.builder.extend(spelling, rows.map(|row| word(keys[row]))),
                    false => self.builder.extend(&self.page, rows.map(|row| items[row])),
                }
            }
        }
    }
}

impl<B: Builder + Default> ColumnPages for Pages<B> {
    fn read(&mut self, mut picks: Picks<'_>) -> Result<ArrayRef> {
        let mut nulls = NullBufferBuilder::new(picks.len());
        self.builder.begin(picks.len());
        while let Some(row) = picks.first() {
            self.seek(row)?;
            self.copy(picks.take_before(self.rows.end), &mut nulls);
        }
        let nulls = nulls.finish().filter(|nulls| nulls.null_count() > 0);
        self.builder.finish(&self.shape.data_type, nulls)
    }
}
