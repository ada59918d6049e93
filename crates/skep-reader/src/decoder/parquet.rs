use std::sync::Arc;

use arrow::array::UInt64Array;
use arrow::buffer::BooleanBuffer;
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
    RowSelectionPolicy,
};
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use skep_core::{Column, ReadFile, Result, RowIdRuns, Type, error};
use skep_layout::{from_parquet, stored_ids};

use super::fetched::Fetched;
use super::pages::{Flat, GroupReader};
use super::{BATCH_ROWS, Decoder, page_index};
use crate::BatchIter;
use crate::filter::ColumnRange;

/// A page is unpacked whole, and another writer's may have all the rows of its row group.
const MOST_UNPACKED: usize = 1 << 23;

type PageIndex = Vec<OffsetIndexMetaData>;

pub(crate) struct ParquetDecoder {
    file: Arc<dyn ReadFile>,
    pub(super) footer: ArrowReaderMetadata,
    /// Whether it is worth reading single pages, and its index of them can be believed.
    seeks_pages: bool,
}

/// Reads a file's footer.
pub(crate) fn footer_of(file: &dyn ReadFile) -> Result<ArrowReaderMetadata> {
    let before = |end: u64, len: usize| {
        end.checked_sub(len as u64)
            .ok_or_else(|| error!(Damaged, "it is too short for a Parquet file"))
    };
    let end = before(file.size(), FOOTER_SIZE)?;
    let tail = FooterTail::try_from(&file.read(end..file.size())?[..]).map_err(from_parquet)?;
    let bytes = file.read(before(end, tail.metadata_length())?..end)?;
    let metadata = ParquetMetaDataReader::decode_metadata(&bytes).map_err(from_parquet)?;
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    ArrowReaderMetadata::try_new(Arc::new(metadata), options).map_err(from_parquet)
}

impl ParquetDecoder {
    pub(crate) fn new(
        file: Arc<dyn ReadFile>,
        footer: ArrowReaderMetadata,
        seeks_pages: bool,
    ) -> Self {
        Self { file, footer, seeks_pages }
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
        self.stored_ranges(std::slice::from_ref(self.row_group(chunk)?), index)
    }

    fn stored_ranges(&self, group: &[RowGroupMetaData], index: usize) -> Result<ColumnRange> {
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

    /// Parquet leaves NaN out of its bounds, and counts NULLs only in leaves.
    fn has_bounds(&self, index: usize, column: &Column) -> bool {
        let stored = self.footer.schema().field(index).data_type();
        !matches!(column.ty, Type::Float | Type::Double)
            && !stored.is_nested()
            && stored == column.field().data_type()
    }

    /// Where the pages of each of a row group's columns are, if few of them hold a kept row.
    fn page_index(
        &self,
        group: &RowGroupMetaData,
        keep: &BooleanBuffer,
    ) -> Result<Option<PageIndex>> {
        let pages = keep
            .set_slices()
            .flat_map(|(start, end)| start / BATCH_ROWS..end.div_ceil(BATCH_ROWS))
            .dedup();
        let few = keep.len() / BATCH_ROWS / 4;
        if !self.seeks_pages || pages.take(few + 1).count() > few {
            return Ok(None);
        }
        Ok(page_index::places(&self.file, self.footer.metadata(), group)?
            .and_then(|mut groups| groups.pop()))
    }

    /// The batches of the `parquet` crate's own reader.
    fn read_by_library(
        &self,
        chunk: usize,
        roots: Vec<usize>,
        bytes: Fetched,
        keep: Option<BooleanBuffer>,
    ) -> Result<BatchIter> {
        let mut builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, self.footer.clone())
                .with_row_groups(vec![chunk])
                .with_projection(ProjectionMask::roots(self.footer.parquet_schema(), roots))
                .with_batch_size(BATCH_ROWS.min(self.row_group(chunk)?.num_rows().max(1) as usize));
        if let Some(keep) = keep {
            // Skipping a few scattered rows costs more than decoding and masking them. But a mask
            // decodes until a batch is full, which with few rows kept is most of the row group.
            if keep.count_set_bits() >= keep.len() / 2 {
                builder = builder.with_row_selection_policy(RowSelectionPolicy::Mask);
            }
            builder = builder.with_row_selection(RowSelection::from_boolean_buffer(keep));
        }
        let batches = builder.build().map_err(from_parquet)?;
        Ok(Box::new(batches.map(|batch| batch.map_err(|why| error!(Damaged, "{why}")))))
    }

    pub(super) fn fetch(&self, chunk: usize, columns: &ProjectionMask) -> Result<Fetched> {
        let wanted = self
            .row_group(chunk)?
            .columns()
            .iter()
            .enumerate()
            .filter(|(leaf, _)| columns.leaf_included(*leaf));
        Fetched::of_columns(&*self.file, wanted.map(|(_, column)| column))
    }
}

impl Decoder for ParquetDecoder {
    fn chunk_rows(&self) -> Vec<u64> {
        self.footer.metadata().row_groups().iter().map(|group| group.num_rows() as u64).collect()
    }

    fn locate(&self, column: &Column, _position: usize) -> Option<usize> {
        let mut fields = self.footer.parquet_schema().root_schema().get_fields().iter();
        fields.position(|field| {
            let info = field.get_basic_info();
            info.has_id() && u32::try_from(info.id()) == Ok(column.id)
        })
    }

    fn range(&self, chunk: usize, index: usize, column: &Column) -> Result<ColumnRange> {
        match self.has_bounds(index, column) {
            true => self.stored_range(chunk, index),
            false => Ok(ColumnRange::unknown(column, None)),
        }
    }

    fn ranges(&self, index: usize, column: &Column) -> Result<ColumnRange> {
        let groups = self.footer.metadata().row_groups();
        match self.has_bounds(index, column) {
            true => self.stored_ranges(groups, index),
            false => Ok(ColumnRange::all_unknown(column, groups.len())),
        }
    }

    fn page_ranges(
        &self,
        chunk: usize,
        columns: &[(usize, &Column)],
    ) -> Result<Option<(UInt64Array, Vec<ColumnRange>)>> {
        if !self.seeks_pages
            || !columns.iter().all(|(index, column)| self.has_bounds(*index, column))
        {
            return Ok(None);
        }
        let roots = Vec::from_iter(columns.iter().map(|(index, _)| *index));
        page_index::ranges(&self.file, &self.footer, self.row_group(chunk)?, &roots)
    }

    fn read(
        &self,
        chunk: usize,
        indices: &[usize],
        keep: Option<BooleanBuffer>,
    ) -> Result<BatchIter> {
        let (group, schema) = (self.row_group(chunk)?, self.footer.parquet_schema());
        let (rows, fields) = (group.num_rows() as usize, self.footer.schema().fields());
        let mut flat = Vec::from_iter(indices.iter().map(|_| None));
        for (leaf, column) in group.columns().iter().enumerate() {
            let root = schema.get_column_root_idx(leaf);
            if let Ok(place) = indices.binary_search(&root)
                && rows.saturating_mul(place + 1) <= MOST_UNPACKED
            {
                flat[place] = Flat::of(&fields[root], column, rows).map(|flat| (flat, leaf));
            }
        }
        let others = indices.iter().zip(&flat).filter(|(_, flat)| flat.is_none());
        let others = Vec::from_iter(others.map(|(root, _)| *root));
        let fetch = |roots: &[usize]| {
            self.fetch(chunk, &ProjectionMask::roots(schema, roots.iter().copied()))
        };
        if others.len() == indices.len() {
            return self.read_by_library(chunk, others, fetch(indices)?, keep);
        }
        let index = keep.as_ref().map(|keep| self.page_index(group, keep)).transpose()?.flatten();
        let bytes = Arc::new(match index {
            Some(_) => Fetched::on_demand(self.file.clone()),
            None => fetch(indices)?,
        });
        let start = |(flat, leaf): (Flat, usize)| {
            let pages = index
                .as_ref()
                .and_then(|index| index.get(leaf))
                .map(|it| it.page_locations().clone());
            let pages = SerializedPageReader::new(bytes.clone(), group.column(leaf), rows, pages);
            Ok(flat.start(Box::new(pages.map_err(from_parquet)?)))
        };
        let columns =
            flat.into_iter().map(|flat| flat.map(start).transpose()).collect::<Result<_>>()?;
        let others = (!others.is_empty()).then(|| {
            let bytes = if index.is_some() { fetch(&others)? } else { (*bytes).clone() };
            self.read_by_library(chunk, others, bytes, keep.clone())
        });
        let fields = indices.iter().map(|root| fields[*root].clone()).collect();
        Ok(Box::new(GroupReader::new(fields, columns, others.transpose()?, rows, keep.as_ref())))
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
