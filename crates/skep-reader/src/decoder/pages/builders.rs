//! How a page's values are found, and how those that are kept become an array.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, PrimitiveArray, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use skep_core::{Result, bail, error};

use super::packed;

/// Builds one batch's array of a column.
pub(super) trait Builder: Send {
    /// A value, or where it is in its page. The default stands under a NULL.
    type Item: Copy + Default + Send;

    fn plain(page: &[u8], count: usize, out: &mut Vec<Self::Item>) -> Option<()>;

    fn deltas(_page: &[u8], _count: usize, _out: &mut Vec<Self::Item>) -> Option<()> {
        None
    }

    fn begin(&mut self, rows: usize);

    fn extend(&mut self, page: &[u8], items: impl Iterator<Item = Self::Item>);

    fn finish(&mut self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef>;
}

/// A number as Parquet stores it.
pub(super) trait Stored: Copy + Default + Send {
    fn plain(page: &[u8], count: usize, out: &mut Vec<Self>) -> Option<()>;
    fn narrow(value: i64) -> Self;
}

macro_rules! stored {
    ($($number:ty),*) => {$(
        impl Stored for $number {
            fn plain(page: &[u8], count: usize, out: &mut Vec<Self>) -> Option<()> {
                out.extend(page.as_chunks().0.get(..count)?.iter().map(|it| Self::from_le_bytes(*it)));
                Some(())
            }

            fn narrow(value: i64) -> Self {
                value as Self
            }
        }
    )*};
}

stored!(i32, i64, f32, f64);

/// Numbers that are stored as `S`.
pub(super) struct Numbers<S, T: ArrowPrimitiveType>(Vec<T::Native>, PhantomData<S>);

impl<S, T: ArrowPrimitiveType> Default for Numbers<S, T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<S: Stored, T: ArrowPrimitiveType<Native: From<S>>> Builder for Numbers<S, T> {
    type Item = S;

    fn plain(page: &[u8], count: usize, out: &mut Vec<S>) -> Option<()> {
        S::plain(page, count, out)
    }

    fn deltas(page: &[u8], count: usize, out: &mut Vec<S>) -> Option<()> {
        packed::deltas(page, count, S::narrow, out)
    }

    fn begin(&mut self, rows: usize) {
        self.0 = Vec::with_capacity(rows);
    }

    fn extend(&mut self, _: &[u8], items: impl Iterator<Item = S>) {
        self.0.extend(items.map(T::Native::from));
    }

    fn finish(&mut self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let values = PrimitiveArray::<T>::try_new(std::mem::take(&mut self.0).into(), nulls)?;
        Ok(Arc::new(values.with_data_type(data_type.clone())))
    }
}

/// A short value is copied with this many bytes, and the next one overwrites the excess. That is much
/// faster than a call of `memcpy` for each.
pub(super) const COPY_WIDTH: usize = 48;

/// Strings or binary values.
#[derive(Default)]
pub(super) struct Texts {
    spans: Vec<(u32, u32)>,
    ends: Vec<i32>,
    bytes: Vec<u8>,
    is_too_large: bool,
}

impl Texts {
    fn copy<const WIDTH: usize>(&mut self, page: &[u8], mut end: usize) {
        let bytes = &mut self.bytes[..];
        self.ends.extend(self.spans.iter().map(|&(start, len)| {
            let (start, len) = (start as usize, len as usize);
            match page.get(start..start + WIDTH) {
                Some(padded) if len <= WIDTH => bytes[end..end + WIDTH].copy_from_slice(padded),
                _ => bytes[end..end + len].copy_from_slice(&page[start..start + len]),
            }
            end += len;
            end as i32
        }));
    }
}

impl Builder for Texts {
    /// The start and the length.
    type Item = (u32, u32);

    fn plain(page: &[u8], count: usize, out: &mut Vec<Self::Item>) -> Option<()> {
        let mut end = 0;
        out.resize(Some(count).filter(|count| *count <= page.len() / 4)?, (0, 0));
        for span in out {
            let len = u32::from_le_bytes(*page.get(end..)?.first_chunk()?);
            *span = (end as u32 + 4, len);
            end += 4 + len as usize;
        }
        (end <= page.len()).then_some(())
    }

    fn begin(&mut self, rows: usize) {
        (self.ends, self.bytes) = (Vec::with_capacity(rows + 1), Vec::new());
        self.ends.push(0);
    }

    fn extend(&mut self, page: &[u8], items: impl Iterator<Item = Self::Item>) {
        self.spans.clear();
        self.spans.extend(items);
        let (start, lengths) = (self.bytes.len(), self.spans.iter().map(|(_, len)| *len));
        let (all_bits, added) =
            lengths.fold((0, 0), |(bits, sum), len| (bits | len, sum + len as usize));
        self.is_too_large |= start + added > i32::MAX as usize;
        if self.is_too_large {
            return;
        }
        self.bytes.resize(start + added + COPY_WIDTH, 0);
        match all_bits {
            ..16 => self.copy::<16>(page, start),
            16..32 => self.copy::<32>(page, start),
            _ => self.copy::<COPY_WIDTH>(page, start),
        }
        self.bytes.truncate(start + added);
    }

    #[allow(unsafe_code, reason = "Arrow's checks of each offset take a tenth of a scan's time")]
    fn finish(&mut self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        if self.is_too_large {
            bail!(Invalid, "one batch of a column's values would take over 2 GiB");
        }
        let (ends, bytes) = (std::mem::take(&mut self.ends), std::mem::take(&mut self.bytes));
        let has_all_nulls = nulls.as_ref().is_none_or(|nulls| nulls.len() + 1 == ends.len());
        // SAFETY: they begin with 0, and each adds a length to the last, up to the length of `bytes`.
        let ends = unsafe { OffsetBuffer::new_unchecked(ends.into()) };
        Ok(match data_type {
            DataType::Binary => Arc::new(BinaryArray::try_new(ends, bytes.into(), nulls)?),
            // SAFETY: ASCII is UTF-8 wherever it is cut.
            _ if has_all_nulls && bytes.is_ascii() => {
                Arc::new(unsafe { StringArray::new_unchecked(ends, bytes.into(), nulls) })
            }
            _ => Arc::new(
                StringArray::try_new(ends, bytes.into(), nulls)
                    .map_err(|why| error!(Damaged, "{why}"))?,
            ),
        })
    }
}
