//! Reads one row group's part of a Parquet file's index of pages. All of it can take longer than the row group.

use std::sync::Arc;

use arrow::array::UInt64Array;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    FileMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataBuilder, ParquetMetaDataReader,
    ParquetOffsetIndex, RowGroupMetaData,
};
use skep_core::{ReadFile, Result};
use skep_layout::from_parquet;

use super::fetched::Fetched;
use crate::filter::ColumnRange;

/// The bounds and the places lie far apart, so each takes a read of its own.
fn read(
    file: &Arc<dyn ReadFile>,
    footer: &ParquetMetaData,
    group: &RowGroupMetaData,
    choose: fn(ParquetMetaDataReader, PageIndexPolicy) -> ParquetMetaDataReader,
) -> Result<ParquetMetaDataBuilder> {
    let whole = footer.file_metadata();
    let bare = FileMetaData::new(whole.version(), 0, None, None, whole.schema_descr_ptr(), None);
    let reader =
        ParquetMetaDataReader::new_with_metadata(ParquetMetaData::new(bare, vec![group.clone()]));
    let mut reader = choose(reader, PageIndexPolicy::Optional);
    reader.read_page_indexes(&Fetched::on_demand(file.clone())).map_err(from_parquet)?;
    Ok(reader.finish().map_err(from_parquet)?.into_builder())
}

/// Where the pages are, as for a file of this one group.
pub(super) fn places(
    file: &Arc<dyn ReadFile>,
    footer: &ParquetMetaData,
    group: &RowGroupMetaData,
) -> Result<Option<ParquetOffsetIndex>> {
    Ok(read(file, footer, group, ParquetMetaDataReader::with_offset_index_policy)?
        .take_offset_index())
}

/// As [`Decoder::page_ranges`](super::Decoder::page_ranges), for columns that are not nested.
pub(super) fn ranges(
    file: &Arc<dyn ReadFile>,
    footer: &ArrowReaderMetadata,
    group: &RowGroupMetaData,
    roots: &[usize],
) -> Result<Option<(UInt64Array, Vec<ColumnRange>)>> {
    let bounds =
        read(file, footer.metadata(), group, ParquetMetaDataReader::with_column_index_policy);
    let Some((bounds, places)) =
        bounds?.take_column_index().zip(places(file, footer.metadata(), group)?)
    else {
        return Ok(None);
    };
    let of_column = |root: &usize| -> Result<_, ParquetError> {
        let (schema, groups) = (footer.schema(), std::slice::from_ref(group));
        let known = StatisticsConverter::try_new(
            schema.field(*root).name(),
            schema,
            footer.parquet_schema(),
        )?;
        let range = ColumnRange {
            min: known.data_page_mins(&bounds, &places, [&0])?,
            max: known.data_page_maxes(&bounds, &places, [&0])?,
            nulls: known.data_page_null_counts(&bounds, &places, [&0])?,
        };
        Ok((known.data_page_row_counts(&places, groups, [&0])?, range))
    };
    let each = roots.iter().map(of_column).collect::<Result<Vec<_>, _>>().map_err(from_parquet)?;
    let (mut rows, ranges): (Vec<_>, Vec<_>) = each.into_iter().unzip();
    rows.dedup();
    let [Some(rows)] = &rows[..] else { return Ok(None) };
    let is_whole = rows.values().iter().sum::<u64>() == group.num_rows() as u64
        && ranges.iter().all(|it| [it.min.len(), it.max.len(), it.nulls.len()] == [rows.len(); 3]);
    Ok(is_whole.then(|| (rows.clone(), ranges)))
}
