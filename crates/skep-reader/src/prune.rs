//! Rules out a file's chunks, and then a chunk's pages, by their bounds.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use skep_core::{Column, Result, error};

use crate::SplitContext;
use crate::filter::ColumnRange;
use crate::split::Chunk;

/// A smaller chunk has too few pages.
const LEAST_PAGED_ROWS: usize = 32 * 1024;

impl Chunk {
    /// For each chunk of its file, whether the filter may match in it. None if there is no filter.
    fn verdicts(&self, context: &SplitContext) -> Result<&[bool]> {
        let Some(filter) = &context.filter else { return Ok(&[]) };
        let (file, partition, decoder) = (&self.file, &self.file.partition, self.decoder(context)?);
        let judge_all = || {
            let rows = decoder.chunk_rows();
            let range_of = |column: &Column, position| match file.locate(decoder, column, position)
            {
                Some(index) => {
                    decoder.ranges(index, column).map_err(|error| file.file.blame(error))
                }
                None => {
                    let nulls = rows.clone().into();
                    Ok(ColumnRange { nulls, ..ColumnRange::all_unknown(column, rows.len()) })
                }
            };
            let paths = vec![partition.path.as_str(); rows.len()];
            partition.projection.may_match(filter, &paths, rows.clone().into(), range_of)
        };
        file.verdicts.get_or_init(judge_all).as_deref().map_err(Clone::clone)
    }

    pub(crate) fn may_match(&self, context: &SplitContext) -> Result<bool> {
        Ok(self.verdicts(context)?.get(self.index) != Some(&false))
    }

    /// The rows of the pages that may hold a match. `None` stands for all.
    pub(crate) fn likely_rows(&self, context: &SplitContext) -> Result<Option<BooleanBuffer>> {
        let (file, partition, verdicts) =
            (&self.file, &self.file.partition, self.verdicts(context)?);
        // Where the bounds leave most chunks in, the rows are not in the order of the filter's columns.
        let is_ordered =
            verdicts.iter().filter(|may_match| **may_match).count() <= verdicts.len().div_ceil(4);
        let Some(filter) =
            context.filter.as_ref().filter(|_| is_ordered && self.rows >= LEAST_PAGED_ROWS)
        else {
            return Ok(None);
        };
        let decoder = self.decoder(context)?;
        let located = partition
            .projection
            .filtered_data_columns()
            .map(|(column, position)| Some((file.locate(decoder, column, position)?, column)));
        let Some(columns) = located.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty()) else {
            return Ok(None);
        };
        let pages =
            decoder.page_ranges(self.index, &columns).map_err(|error| file.file.blame(error))?;
        let Some((rows, ranges)) = pages else { return Ok(None) };
        let range_of = |column: &Column, _| {
            let found = columns.iter().zip(&ranges).find(|((_, known), _)| known.id == column.id);
            found
                .map(|(_, range)| range.clone())
                .ok_or_else(|| error!(Invalid, "no bounds were read for '{}'", column.name))
        };
        let paths = vec![partition.path.as_str(); rows.len()];
        let verdicts = partition.projection.may_match(filter, &paths, rows.clone(), range_of)?;
        let mut likely = BooleanBufferBuilder::new(self.rows);
        rows.values()
            .iter()
            .zip(&verdicts)
            .for_each(|(rows, verdict)| likely.append_n(*rows as usize, *verdict));
        Ok(verdicts.contains(&false).then(|| likely.finish()))
    }
}
