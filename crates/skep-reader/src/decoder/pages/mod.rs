//! Decodes the common kinds of flat Parquet column straight from their pages.
//!
//! The `parquet` crate finds and decompresses the pages. Its Arrow reader would then copy each value
//! several times, to widen it, to spell out its key and to mask it. Here a page is unpacked once, and
//! only the rows that are kept are copied, into their final type. Any other column goes to that reader.

mod builders;
mod column;
mod packed;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::*;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::PageReader;
use parquet::file::metadata::ColumnChunkMetaData;
use skep_core::{Result, bail};

use self::builders::{Builder, Numbers, Texts};
use self::column::{ColumnPages, Pages, Picks, Shape};
use super::BATCH_ROWS;
use crate::BatchIter;

type Start = fn(Box<dyn PageReader>, Shape) -> Box<dyn ColumnPages>;

fn start<B: Builder + Default + 'static>(
    pages: Box<dyn PageReader>,
    shape: Shape,
) -> Box<dyn ColumnPages> {
    Box::new(Pages::<B>::new(pages, shape))
}

/// A column that can be decoded here.
pub(super) struct Flat(Start, Shape);

/// A column whose decoding has begun.
pub(super) struct Started(Box<dyn ColumnPages>);

impl Flat {
    pub(super) fn of(field: &Field, chunk: &ColumnChunkMetaData, rows: usize) -> Option<Self> {
        use DataType::*;
        let (column, physical) = (chunk.column_descr(), chunk.column_type());
        let has = |wanted| chunk.encodings().any(|encoding| encoding == wanted);
        let has_levels = column.max_def_level() > 0;
        #[allow(deprecated, reason = "writers list it for the levels that a flat column lacks")]
        let is_known = |encoding| match encoding {
            Encoding::PLAIN
            | Encoding::PLAIN_DICTIONARY
            | Encoding::RLE_DICTIONARY
            | Encoding::RLE => true,
            Encoding::DELTA_BINARY_PACKED => matches!(physical, Physical::INT32 | Physical::INT64),
            Encoding::BIT_PACKED => !has_levels || has(Encoding::RLE),
            _ => false,
        };
        let is_flat = column.max_rep_level() == 0 && column.max_def_level() <= 1;
        let lists_encodings = chunk.encodings().any(|encoding| encoding != Encoding::RLE);
        if !is_flat || !lists_encodings || !chunk.encodings().all(is_known) {
            return None;
        }
        let start: Start = match (field.data_type(), physical) {
            (Int32, Physical::INT32) => start::<Numbers<i32, Int32Type>>,
            (Date32, Physical::INT32) => start::<Numbers<i32, Date32Type>>,
            (Decimal128(..), Physical::INT32) => start::<Numbers<i32, Decimal128Type>>,
            (Int64, Physical::INT64) => start::<Numbers<i64, Int64Type>>,
            (Timestamp(TimeUnit::Microsecond, _), Physical::INT64) => {
                start::<Numbers<i64, TimestampMicrosecondType>>
            }
            (Decimal128(..), Physical::INT64) => start::<Numbers<i64, Decimal128Type>>,
            (Float32, Physical::FLOAT) => start::<Numbers<f32, Float32Type>>,
            (Float64, Physical::DOUBLE) => start::<Numbers<f64, Float64Type>>,
            (Utf8 | Binary, Physical::BYTE_ARRAY) => start::<Texts>,
            _ => return None,
        };
        Some(Self(start, Shape { data_type: field.data_type().clone(), has_levels, rows }))
    }

    pub(super) fn start(self, pages: Box<dyn PageReader>) -> Started {
        Started(self.0(pages, self.1))
    }
}

/// The kept rows of a row group.
pub(super) struct GroupReader {
    schema: SchemaRef,
    /// `None` stands for the next column of `others`.
    columns: Vec<Option<Started>>,
    others: Option<BatchIter>,
    /// The positions of the kept rows, unless all are.
    kept: Option<Vec<u32>>,
    left: std::ops::Range<usize>,
}

impl GroupReader {
    pub(super) fn new(
        fields: Vec<FieldRef>,
        columns: Vec<Option<Started>>,
        others: Option<BatchIter>,
        rows: usize,
        keep: Option<&BooleanBuffer>,
    ) -> Self {
        let kept = keep.map(|keep| {
            let mut kept = Vec::with_capacity(keep.count_set_bits());
            keep.set_indices_u32().for_each(|row| kept.push(row));
            kept
        });
        let left = 0..kept.as_ref().map_or(rows, Vec::len);
        Self { schema: Arc::new(Schema::new(fields)), columns, others, kept, left }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let others = self.others.as_mut().map(|others| others.next().transpose()).transpose()?;
        let len = match &others {
            Some(others) => others.as_ref().map_or(0, RecordBatch::num_rows),
            None => self.left.len().min(BATCH_ROWS),
        };
        if len == 0 {
            return Ok(None);
        } else if len > self.left.len() {
            bail!(Damaged, "a column has more rows than its row group");
        }
        let rows = self.left.start..self.left.start + len;
        self.left.start = rows.end;
        let picks =
            self.kept.as_ref().map_or(Picks::All(rows.clone()), |kept| Picks::These(&kept[rows]));
        let mut others = others.iter().flatten().flat_map(RecordBatch::columns).cloned();
        let columns = self.columns.iter_mut().filter_map(|column| match column {
            Some(column) => Some(column.0.read(picks.clone())),
            None => others.next().map(Ok),
        });
        let columns = columns.collect::<Result<Vec<ArrayRef>>>()?;
        Ok(Some(RecordBatch::try_new(self.schema.clone(), columns)?))
    }
}

impl Iterator for GroupReader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.next_batch().transpose();
        if !matches!(next, Some(Ok(_))) {
            (self.left, self.others) = (0..0, None);
        }
        next
    }
}
