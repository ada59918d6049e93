//! How a Parquet file is encoded, as far as its first rows decide that.

use std::collections::HashSet;

use ahash::RandomState;
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use arrow::row::{RowConverter, SortField};
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
use skep_core::Codec;

use crate::encoder::PROLEPTIC_DATES_KEY;

/// Finding one row decodes a page of each column.
pub(super) const PAGE_ROWS: usize = 8192;
/// For fewer, dictionaries and an index of pages are most of the file and of the work.
pub(super) const FEW_ROWS: usize = 32;
pub(super) const SAMPLE_ROWS: usize = 2048;

/// Whether a sample shows that a column has so many values that a dictionary would only cost time.
pub(super) fn seldom_repeat(sampled: usize, distinct: usize) -> bool {
    sampled - distinct < sampled / 40
}

pub(super) fn properties(
    codec: Codec,
    schema: &Schema,
    first_rows: &[RecordBatch],
) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(match codec {
            Codec::None => Compression::UNCOMPRESSED,
            Codec::Deflate => Compression::GZIP(Default::default()),
            Codec::Snappy => Compression::SNAPPY,
            Codec::Zstd => Compression::ZSTD(Default::default()),
        })
        .set_key_value_metadata(Some(vec![KeyValue::new(
            PROLEPTIC_DATES_KEY.into(),
            "true".to_owned(),
        )]))
        .set_data_page_row_count_limit(PAGE_ROWS)
        // Names list and map levels as the Parquet specification does.
        .set_coerce_types(true);
    if first_rows.iter().map(RecordBatch::num_rows).sum::<usize>() < FEW_ROWS {
        properties = properties
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
    }
    let sample = first_rows.iter().max_by_key(|batch| batch.num_rows());
    let columns = schema.fields().iter().zip(sample.into_iter().flat_map(RecordBatch::columns));
    for (field, _) in columns.filter(|(_, values)| needs_no_dictionary(values) == Some(true)) {
        let path = ColumnPath::new(vec![field.name().clone()]);
        properties = properties.set_column_dictionary_enabled(path, false);
    }
    properties.build()
}

fn needs_no_dictionary(values: &ArrayRef) -> Option<bool> {
    if values.len() < SAMPLE_ROWS || values.data_type().is_nested() {
        return None;
    }
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())]).ok()?;
    let sample = converter.convert_columns(&[values.slice(0, SAMPLE_ROWS)]).ok()?;
    let distinct = HashSet::<_, RandomState>::from_iter(sample.iter()).len();
    Some(seldom_repeat(SAMPLE_ROWS, distinct))
}
