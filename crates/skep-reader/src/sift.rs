//! Filters a chunk on the filter's own columns, so that the others are decoded only for the rows that match.

use arrow::array::{Array, BooleanBufferBuilder, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::prep_null_mask_filter;
use skep_core::{ErrorKind, Result};

use crate::decoder::Decoder;
use crate::file_scan::ColumnReader;
use crate::filter::Filter;
use crate::projection::{Origin, Projection, checked};
use crate::split::Chunk;

/// In a smaller chunk, setting up a second pass costs more than it saves.
const LEAST_ROWS: usize = 1024;

/// Whether a scan would otherwise decode something for rows that the filter rejects.
pub(crate) fn pays(projection: &Projection, filter: &dyn Filter, rows: usize) -> bool {
    let is_only_returned = |index: &usize| {
        matches!(projection.columns[*index].1, Origin::Data(_))
            && !projection.filtered.contains(index)
    };
    let has_more = projection.row_ids || projection.returned.iter().any(is_only_returned);
    rows >= LEAST_ROWS && has_more && !filter.only_prunes()
}

/// Those of the kept rows that match.
pub(crate) fn matching(
    chunk: &Chunk,
    decoder: &dyn Decoder,
    keep: Option<BooleanBuffer>,
    filter: &dyn Filter,
) -> Result<BooleanBuffer> {
    // It is faster to test a few deleted rows than to leave them out, but their values may be an error.
    if let Some(keep) = keep.as_ref().filter(|keep| keep.count_set_bits() > keep.len() / 2)
        && filter.is_pure()
    {
        match matching_among(chunk, decoder, None, filter) {
            Err(error) if error.kind() != ErrorKind::Io => {}
            matching => return Ok(&matching? & keep),
        }
    }
    matching_among(chunk, decoder, keep, filter)
}

fn matching_among(
    chunk: &Chunk,
    decoder: &dyn Decoder,
    keep: Option<BooleanBuffer>,
    filter: &dyn Filter,
) -> Result<BooleanBuffer> {
    let (projection, file) = (&chunk.file.partition.projection, &chunk.file.file);
    let reader = ColumnReader::of(chunk, decoder, keep.clone(), projection.filtered.clone());
    let (mut reader, schema) =
        (reader.map_err(|error| file.blame(error))?, projection.filter_schema());
    let mut verdicts = BooleanBufferBuilder::new(chunk.rows);
    while let Some((columns, rows)) = reader.next_columns()? {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(schema.clone(), columns, &options)?;
        let mask = checked(filter.mask(&batch)?, rows)?;
        let mask = if mask.null_count() > 0 { prep_null_mask_filter(&mask) } else { mask };
        verdicts.append_buffer(mask.values());
    }
    let verdicts = verdicts.finish();
    Ok(keep.map_or_else(|| verdicts.clone(), |keep| spread(&verdicts, &keep)))
}

/// Puts one verdict in the place of each set bit of `keep`.
fn spread(verdicts: &BooleanBuffer, keep: &BooleanBuffer) -> BooleanBuffer {
    let (mut all, mut used) = (BooleanBufferBuilder::new(keep.len()), verdicts.offset());
    for (start, end) in keep.set_slices() {
        all.append_n(start - all.len(), false);
        all.append_packed_range(used..used + end - start, verdicts.values());
        used += end - start;
    }
    all.append_n(keep.len() - all.len(), false);
    all.finish()
}
