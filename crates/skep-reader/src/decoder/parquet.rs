use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use bytes::{Buf, Bytes};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
    RowSelectionPolicy,
};
use parquet::arrow::{PARQUET_FIELD_ID_META_KEY, ProjectionMask};
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use skep_core::{Column, ReadFile, Result, RowIdRuns, Type, error};
use skep_layout::{from_parquet, stored_ids};

use super::{BATCH_ROWS, Decoder, dictionary};
use crate::BatchIter;
use crate::filter::ColumnRange;

/// Reads closer together than this become one. They would share a checksum block anyway.
const MAX_GAP: u64 = 64 * 1024;

pub(crate) struct ParquetDecoder {
    file: Arc<dyn ReadFile>,
    pub(super) footer: ArrowReaderMetadata,
    index_by_id: HashMap<u32, usize>,
}

impl ParquetDecoder {
    pub(crate) fn open(file: Arc<dyn ReadFile>) -> Result<Self> {
        let before = |end: u64, len: usize| {
            end.checked_sub(len as u64)
                .ok_or_else(|| error!(Damaged, "it is too short for a Parquet file"))
        };
        let end = before(file.size(), FOOTER_SIZE)?;
        let tail = FooterTail::try_from(&file.read(end..file.size())?[..]).map_err(from_parquet)?;
        let metadata = ParquetMetaDataReader::decode_metadata(
            &file.read(before(end, tail.metadata_length())?..end)?,
        );
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let footer =
            ArrowReaderMetadata::try_new(Arc::new(metadata.map_err(from_parquet)?), options)
                .map_err(from_parquet)?;
        let ids = footer
            .schema()
            .fields()
            .iter()
            .map(|field| field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok());
        let index_by_id = ids.enumerate().filter_map(|(index, id)| Some((id?, index))).collect();
        Ok(Self { file, footer, index_by_id })
    }

    pub(super) fn footer_value(&self, key: &str) -> Option<&str> {
        let pairs = self.footer.metadata().file_metadata().key_value_metadata()?;
        pairs.iter().find(|pair| pair.key == key)?.value.as_deref()
    }

    pub(super) fn row_group(&self, chunk: usize) -> Result<&RowGroupMetaData> {
        self.footer
            .metadata()
            .row_groups()
            .get(chunk)
            .ok_or_else(|| error!(Damaged, "it has no row group {chunk}"))
    }

    /// The bounds of a column that is not nested, in the file's own type.
    pub(super) fn stored_range(&self, chunk: usize, index: usize) -> Result<ColumnRange> {
        let group = [self.row_group(chunk)?];
        let read = || -> Result<_, ParquetError> {
            let statistics = StatisticsConverter::try_new(
                self.footer.schema().field(index).name(),
                self.footer.schema(),
                self.footer.parquet_schema(),
            )?;
            let statistics = statistics.with_missing_null_counts_as_zero(false);
            let nulls = statistics.row_group_null_counts(group)?;
            Ok(ColumnRange {
                min: statistics.row_group_mins(group)?,
                max: statistics.row_group_maxes(group)?,
                nulls,
            })
        };
        read().map_err(from_parquet)
    }

    pub(super) fn fetch(&self, chunk: usize, columns: &ProjectionMask) -> Result<Fetched> {
        let wanted = self
            .row_group(chunk)?
            .columns()
            .iter()
            .enumerate()
            .filter(|(leaf, _)| columns.leaf_included(*leaf));
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for (_, column) in wanted {
            let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset()) as u64;
            let end = start.saturating_add(column.compressed_size() as u64);
            match ranges.last_mut() {
                Some(last) if start.checked_sub(last.end).is_some_and(|gap| gap <= MAX_GAP) => {
                    last.end = end
                }
                _ => ranges.push(start..end),
            }
        }
        let parts = ranges.iter().map(|range| range.start).zip(self.file.read_ranges(&ranges)?);
        Ok(Fetched { size: self.file.size(), parts: parts.collect() })
    }
}

impl Decoder for ParquetDecoder {
    fn chunk_rows(&self) -> Vec<u64> {
        self.footer.metadata().row_groups().iter().map(|group| group.num_rows() as u64).collect()
    }

    fn locate(&self, column: &Column, _position: usize) -> Option<usize> {
        self.index_by_id.get(&column.id).copied()
    }

    fn range(&self, chunk: usize, index: usize, column: &Column) -> Result<ColumnRange> {
        let field = self.footer.schema().field(index);
        // Parquet leaves NaN out of its bounds, and counts NULLs only in leaves.
        if matches!(column.ty, Type::Float | Type::Double)
            || field.data_type().is_nested()
            || field.data_type() != column.field().data_type()
        {
            return Ok(ColumnRange::unknown(column, None));
        }
        self.stored_range(chunk, index)
    }

    fn read(
        &self,
        chunk: usize,
        indices: &[usize],
        keep: Option<BooleanBuffer>,
    ) -> Result<BatchIter> {
        let columns = ProjectionMask::roots(self.footer.parquet_schema(), indices.iter().copied());
        let keyed = dictionary::asking_for_keys(&self.footer, self.row_group(chunk)?, indices);
        let has_keys = keyed.is_some();
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
            self.fetch(chunk, &columns)?,
            keyed.unwrap_or_else(|| self.footer.clone()),
        )
        .with_row_groups(vec![chunk])
        .with_projection(columns)
        .with_batch_size(BATCH_ROWS.min(self.row_group(chunk)?.num_rows().max(1) as usize));
        if let Some(keep) = keep {
            // Skipping a few scattered rows costs more than decoding and masking them. But a mask
            // decodes until a batch is full, which with few rows kept is most of the row group.
            if keep.count_set_bits() >= keep.len() / 2 {
                builder = builder.with_row_selection_policy(RowSelectionPolicy::Mask);
            }
            builder = builder.with_row_selection(RowSelection::from_boolean_buffer(keep));
        }
        Ok(Box::new(builder.build().map_err(from_parquet)?.map(move |batch| {
            let batch = batch.map_err(|why| error!(Damaged, "{why}"))?;
            if has_keys { dictionary::spell_out(&batch) } else { Ok(batch) }
        })))
    }

    fn row_ids(&self, chunk: usize, rows: usize) -> Result<RowIdRuns> {
        let key = stored_ids::key(chunk);
        let place = || {
            let (start, end) = self.footer_value(&key)?.split_once(':')?;
            Some(start.parse().ok()?..end.parse().ok()?)
        };
        stored_ids::decode(
            &self.file.read(
                place().ok_or_else(|| error!(Damaged, "its footer has no usable '{key}'"))?,
            )?,
            rows,
        )
    }

    fn delete_events(&self, chunk: usize) -> Result<BatchIter> {
        self.read(chunk, &Vec::from_iter(0..self.footer.schema().fields().len()), None)
    }
}

/// The parts of a file that one row group's columns need, each with its offset.
pub(super) struct Fetched {
    size: u64,
    parts: Vec<(u64, Bytes)>,
}

impl Fetched {
    fn bytes_from(&self, start: u64, at_least: usize) -> Result<Bytes, ParquetError> {
        let found = self.parts.iter().find_map(|(offset, bytes)| {
            let skipped = usize::try_from(start.checked_sub(*offset)?).ok()?;
            (skipped.checked_add(at_least)? <= bytes.len()).then(|| bytes.slice(skipped..))
        });
        found.ok_or_else(|| {
            ParquetError::General(format!("the page at byte {start} leaves its column"))
        })
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.bytes_from(start, 1)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.bytes_from(start, length)?.slice(..length))
    }
}
