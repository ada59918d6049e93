//! Parquet files that no checksum vouches for and that any program may have written.
//!
//! The parquet crate panics on some damage, so every call into it is caught. It also wraps an INT96
//! timestamp that is too far off for nanoseconds, and truncates one that is too fine for
//! microseconds. So those are read as microseconds, after a pass that shows that nothing is lost.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ColumnOrder, SortOrder, Type as PhysicalType};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::serialized_reader::SerializedPageReader;
use skep_core::{Column, ReadFile, Result, RowIdRuns, bail, error};
use skep_layout::{from_parquet, stored_ids};

use super::hive_times::HiveTimes;
use super::{BATCH_ROWS, Decoder, ParquetDecoder, footer_of, map_leaves};
use crate::BatchIter;
use crate::filter::ColumnRange;

pub(crate) struct ForeignParquetDecoder(ParquetDecoder);

fn caught<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let why = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no reason given");
        Err(error!(Damaged, "it cannot be decoded as Parquet: {why}"))
    })
}

/// The batches up to the first error, after which the decoder's state cannot be trusted.
fn caught_batches(start: impl FnOnce() -> Result<BatchIter>) -> Result<BatchIter> {
    let mut batches = Some(caught(start)?);
    Ok(Box::new(std::iter::from_fn(move || {
        let running = batches.as_mut()?;
        let next = caught(|| running.next().transpose()).transpose();
        batches.take_if(|_| !matches!(next, Some(Ok(_))));
        next
    })))
}

impl ForeignParquetDecoder {
    pub(crate) fn open(file: Arc<dyn ReadFile>) -> Result<Self> {
        caught(|| {
            let footer = footer_of(&*file)?;
            let mut decoder = Self(ParquetDecoder::new(file, footer, false));
            decoder.check_row_counts()?;
            decoder.retype_int96()?;
            Ok(decoder)
        })
    }

    pub(crate) fn table_fields(&self) -> Fields {
        self.0.footer.schema().fields().clone()
    }

    pub(crate) fn has_stored_ids(&self) -> bool {
        self.0.footer_value(&stored_ids::key(0)).is_some()
    }

    /// The bounds of a column that is not nested, in the file's own type, if they can be believed.
    /// Old writers compared every value as signed, which is right only for signed integers.
    pub(super) fn stored_range(&self, chunk: usize, index: usize) -> Result<Option<ColumnRange>> {
        caught(|| {
            let (footer, group) = (&self.0.footer, self.0.row_group(chunk)?);
            let mut leaves = group.columns().iter().enumerate();
            let Some((leaf, column)) = leaves
                .find(|(leaf, _)| footer.parquet_schema().get_column_root_idx(*leaf) == index)
            else {
                return Ok(None);
            };
            let order = footer.metadata().file_metadata().column_order(leaf);
            let is_believed = match column.column_type() {
                PhysicalType::INT96 => false,
                PhysicalType::INT32 | PhysicalType::INT64
                    if column.column_descr().sort_order() == SortOrder::SIGNED =>
                {
                    order != ColumnOrder::UNKNOWN
                }
                _ => {
                    matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))
                        && column.statistics().is_some_and(|known| !known.is_min_max_deprecated())
                }
            };
            if !is_believed {
                return Ok(None);
            }
            let (range, times) = (self.0.stored_range(chunk, index)?, HiveTimes::of(&self.0));
            let (min, max) = (times.restore(&range.min)?, times.restore(&range.max)?);
            Ok(Some(ColumnRange { min, max, ..range }))
        })
    }

    fn check_row_counts(&self) -> Result<()> {
        let metadata = self.0.footer.metadata();
        let total = metadata.row_groups().iter().try_fold(0i64, |total, group| {
            total.checked_add(group.num_rows()).filter(|_| group.num_rows() >= 0)
        });
        if total != Some(metadata.file_metadata().num_rows()) {
            bail!(Damaged, "the rows of its row groups do not add up to the rows of the file");
        }
        Ok(())
    }

    fn retype_int96(&mut self) -> Result<()> {
        let footer = &self.0.footer;
        let leaves = footer.parquet_schema().columns().iter();
        let mut is_int96 = leaves.map(|leaf| leaf.physical_type() == PhysicalType::INT96);
        if !is_int96.clone().any(|is_int96| is_int96) {
            return Ok(());
        }
        let micros = DataType::Timestamp(TimeUnit::Microsecond, None);
        let mut retype = |leaf: Field| match is_int96.next() {
            Some(true) => leaf.with_data_type(micros.clone()),
            _ => leaf,
        };
        let fields = footer.schema().fields().iter().map(|field| map_leaves(field, &mut retype));
        let options =
            ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(Fields::from_iter(fields))));
        self.0.footer = ArrowReaderMetadata::try_new(footer.metadata().clone(), options)
            .map_err(from_parquet)?;
        Ok(())
    }

    fn check_int96(&self, chunk: usize, roots: &[usize]) -> Result<()> {
        let (group, schema) = (self.0.row_group(chunk)?, self.0.footer.parquet_schema());
        let leaves = group.columns().iter().enumerate().filter(|(leaf, column)| {
            column.column_type() == PhysicalType::INT96
                && roots.contains(&schema.get_column_root_idx(*leaf))
        });
        for (leaf, column) in leaves {
            let bytes = Arc::new(self.0.fetch(chunk, &ProjectionMask::leaves(schema, [leaf]))?);
            let pages = SerializedPageReader::new(bytes, column, group.num_rows() as usize, None);
            let pages = Box::new(pages.map_err(from_parquet)?);
            let mut reader = ColumnReaderImpl::<Int96Type>::new(column.column_descr_ptr(), pages);
            loop {
                let (mut defined, mut repeated, mut times) = Default::default();
                let read = reader.read_records(
                    BATCH_ROWS,
                    Some(&mut defined),
                    Some(&mut repeated),
                    &mut times,
                );
                if let Some(misfit) = times.iter().find_map(misfit) {
                    bail!(
                        Invalid,
                        "column {}: a timestamp {misfit}",
                        column.column_path().string()
                    );
                }
                if read.map_err(from_parquet)? == (0, 0, 0) {
                    break;
                }
            }
        }
        Ok(())
    }
}

/// Why microseconds cannot hold this time, if they cannot. Its conversions wrap around.
fn misfit(time: &Int96) -> Option<&'static str> {
    if time.to_nanos() != time.to_micros().wrapping_mul(1000) {
        return Some("has digits finer than a microsecond");
    }
    let wrapped = (time.to_micros() / 1_000_000).abs_diff(time.to_seconds()) > 1;
    wrapped.then_some("is too far off for microseconds")
}

impl Decoder for ForeignParquetDecoder {
    fn chunk_rows(&self) -> Vec<u64> {
        self.0.chunk_rows()
    }

    fn locate(&self, column: &Column, position: usize) -> Option<usize> {
        self.0.locate(column, position)
    }

    /// Old writers ordered strings and decimals wrongly, so no bound is believed.
    fn range(&self, _chunk: usize, _index: usize, column: &Column) -> Result<ColumnRange> {
        Ok(ColumnRange::unknown(column, None))
    }

    fn read(
        &self,
        chunk: usize,
        indices: &[usize],
        keep: Option<BooleanBuffer>,
    ) -> Result<BatchIter> {
        caught_batches(|| {
            self.check_int96(chunk, indices)?;
            Ok(HiveTimes::of(&self.0).restore_all(self.0.read(chunk, indices, keep)?))
        })
    }

    fn row_ids(&self, chunk: usize, rows: usize) -> Result<RowIdRuns> {
        self.0.row_ids(chunk, rows)
    }

    fn delete_events(&self, chunk: usize) -> Result<BatchIter> {
        caught_batches(|| self.0.delete_events(chunk))
    }
}
