//! Which columns a scan decodes, which of them its filter sees, and which it returns.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt64Array, new_null_array,
};
use arrow::compute::{concat, filter_record_batch};
use arrow::datatypes::{Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use skep_core::{Column, Result, RowIdColumns, TableDef, bail, schema_of};
use skep_layout::partition;

use crate::ScanRequest;
use crate::filter::{Bounds, ColumnRange, Filter};

/// Where a column's values come from.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Origin {
    /// From files. It is the table's data column at this position.
    Data(usize),
    /// From the partition's path, at this depth.
    Partition(usize),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Projection {
    /// Every column needed, once.
    pub(crate) columns: Vec<(Column, Origin)>,
    /// Indices into `columns`.
    pub(crate) returned: Vec<usize>,
    pub(crate) filtered: Vec<usize>,
    pub(crate) row_ids: bool,
}

impl Projection {
    pub(crate) fn new(table: &TableDef, request: &ScanRequest) -> Result<Self> {
        let mut columns: Vec<(Column, Origin)> = Vec::new();
        let mut index_of = |column: &Column| {
            columns.iter().position(|(known, _)| known.id == column.id).unwrap_or_else(|| {
                let origin = match table.partition_by.iter().position(|id| *id == column.id) {
                    Some(depth) => Origin::Partition(depth),
                    None => Origin::Data(
                        table.data_columns().take_while(|data| data.id != column.id).count(),
                    ),
                };
                columns.push((column.clone(), origin));
                columns.len() - 1
            })
        };
        let returned = match &request.columns {
            Some(names) => names
                .iter()
                .map(|name| table.column(name).map(&mut index_of))
                .collect::<Result<_>>()?,
            None => table.columns.iter().map(&mut index_of).collect(),
        };
        let filtered = request.filter.iter().flat_map(|filter| filter.columns());
        let filtered =
            filtered.map(|name| table.column(&name).map(&mut index_of)).collect::<Result<_>>()?;
        let projection = Self { columns, returned, filtered, row_ids: request.row_ids };
        // A filter that cannot work on these types fails now, even if the table has no rows.
        if let Some(filter) = &request.filter {
            filter.mask(&RecordBatch::new_empty(projection.filter_schema()))?;
        }
        Ok(projection)
    }

    pub(crate) fn schema(&self) -> SchemaRef {
        let ids = self.row_ids.then(RowIdColumns::field);
        let columns = self.returned.iter().map(|index| self.columns[*index].0.field());
        Arc::new(Schema::new(ids.into_iter().chain(columns).collect::<Vec<_>>()))
    }

    /// How many of `columns` are returned. They come first.
    pub(crate) fn returned_columns(&self) -> usize {
        self.returned.iter().max().map_or(0, |last| last + 1)
    }

    /// The needed columns that come from files, each with its position among the table's.
    pub(crate) fn data_columns(&self) -> impl Iterator<Item = (&Column, usize)> {
        self.columns.iter().filter_map(|(column, origin)| match origin {
            Origin::Data(position) => Some((column, *position)),
            Origin::Partition(_) => None,
        })
    }

    /// Those of them that the filter sees.
    pub(crate) fn filtered_data_columns(&self) -> impl Iterator<Item = (&Column, usize)> {
        let is_filtered = |id| self.filtered.iter().any(|index| self.columns[*index].0.id == id);
        self.data_columns().filter(move |(column, _)| is_filtered(column.id))
    }

    pub(crate) fn filter_schema(&self) -> SchemaRef {
        schema_of(self.filtered.iter().map(|index| &self.columns[*index].0))
    }

    /// Each stands as one row of which only the partition is known.
    pub(crate) fn partitions_may_match(
        &self,
        filter: &dyn Filter,
        partitions: &[&str],
    ) -> Result<Vec<bool>> {
        let count = partitions.len();
        let unknown = |column: &Column, _| Ok(ColumnRange::all_unknown(column, count));
        self.may_match(filter, partitions, UInt64Array::from_value(1, count), unknown)
    }

    /// Which of some files or chunks may hold a match. Each has a partition and a number of rows, and
    /// `range_of` gives their bounds in a data column.
    pub(crate) fn may_match(
        &self,
        filter: &dyn Filter,
        partitions: &[&str],
        rows: UInt64Array,
        range_of: impl Fn(&Column, usize) -> Result<ColumnRange>,
    ) -> Result<Vec<bool>> {
        let ranges = self.filtered.iter().map(|index| match &self.columns[*index] {
            (column, Origin::Data(position)) => range_of(column, *position),
            (column, Origin::Partition(depth)) => {
                let values = partition::values_of(column, *depth, partitions.iter().copied())?;
                let nulls = rows
                    .iter()
                    .enumerate()
                    .map(|(index, rows)| if values.is_null(index) { rows } else { Some(0) });
                Ok(ColumnRange { nulls: nulls.collect(), min: values.clone(), max: values })
            }
        });
        let columns = ranges.collect::<Result<_>>()?;
        Ok(match filter.prune(&Bounds { rows, columns })? {
            Some(verdicts) => checked(verdicts, partitions.len())?
                .iter()
                .map(|verdict| verdict != Some(false))
                .collect(),
            None => vec![true; partitions.len()],
        })
    }
}

impl ColumnRange {
    /// The range of one file or chunk that has no bounds for the column.
    pub(crate) fn unknown(column: &Column, nulls: Option<u64>) -> Self {
        let unknown = new_null_array(column.field().data_type(), 1);
        Self { min: unknown.clone(), max: unknown, nulls: vec![nulls].into() }
    }

    pub(crate) fn all_unknown(column: &Column, count: usize) -> Self {
        let unknown = new_null_array(column.field().data_type(), count);
        Self { min: unknown.clone(), max: unknown, nulls: UInt64Array::new_null(count) }
    }

    pub(crate) fn concat(each: &[Self]) -> Result<Self> {
        let joined = |part: fn(&Self) -> &dyn Array| concat(&Vec::from_iter(each.iter().map(part)));
        let nulls = each.iter().flat_map(|range| &range.nulls).collect();
        Ok(Self { min: joined(|range| &range.min)?, max: joined(|range| &range.max)?, nulls })
    }
}

pub(crate) fn checked(verdicts: BooleanArray, expected: usize) -> Result<BooleanArray> {
    if verdicts.len() != expected {
        bail!(Invalid, "a filter gave {} answers where {expected} were asked for", verdicts.len());
    }
    Ok(verdicts)
}

/// Makes the batches that a scan returns out of the decoded columns.
pub(crate) struct Assembler {
    projection: Arc<Projection>,
    schema: SchemaRef,
    filter: Option<(Arc<dyn Filter>, SchemaRef)>,
}

impl Assembler {
    pub(crate) fn new(projection: Arc<Projection>, filter: Option<Arc<dyn Filter>>) -> Self {
        Self {
            schema: projection.schema(),
            filter: filter.map(|filter| (filter, projection.filter_schema())),
            projection,
        }
    }

    /// `columns` has an array for each of the projection's, or with no filter for the returned ones.
    pub(crate) fn assemble(
        &self,
        columns: &[ArrayRef],
        ids: Option<ArrayRef>,
        rows: usize,
    ) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = |schema: &SchemaRef, first: Option<ArrayRef>, indices: &[usize]| {
            let arrays =
                first.into_iter().chain(indices.iter().map(|index| columns[*index].clone()));
            RecordBatch::try_new_with_options(schema.clone(), arrays.collect(), &options)
        };
        let all = batch(&self.schema, ids, &self.projection.returned)?;
        let Some((filter, schema)) = &self.filter else { return Ok(all) };
        let mask = checked(filter.mask(&batch(schema, None, &self.projection.filtered)?)?, rows)?;
        Ok(filter_record_batch(&all, &mask)?)
    }
}
