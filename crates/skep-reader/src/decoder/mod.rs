//! What differs between a Parquet file and an ORC file while it is read.

mod fetched;
mod foreign_parquet;
mod hive_times;
mod mapped;
mod orc;
mod page_index;
mod pages;
mod parquet;
mod plain;

use std::sync::Arc;

use arrow::array::UInt64Array;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, FieldRef};
use skep_core::{Column, Result, RowId, RowIdRuns, WriteId};

pub(crate) use self::foreign_parquet::ForeignParquetDecoder;
pub(crate) use self::mapped::{MappedDecoder, unmapped};
pub(crate) use self::orc::OrcDecoder;
pub(crate) use self::parquet::{ParquetDecoder, footer_of};
pub(crate) use self::plain::PlainDecoder;
use crate::BatchIter;
use crate::filter::ColumnRange;

pub(crate) const BATCH_ROWS: usize = 8192;

/// Far more rows than any file has, and few enough that sums of them do not overflow.
pub(crate) const MAX_ROWS: u64 = 1 << 40;

/// What one write did to one row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Event {
    pub(crate) id: RowId,
    pub(crate) writer: WriteId,
    pub(crate) operation: Operation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Insert,
    Update,
    Delete,
}

/// A file whose footer has been read. A chunk is a row group or a stripe.
pub(crate) trait Decoder: Send + Sync {
    fn chunk_rows(&self) -> Vec<u64>;

    /// The file's own index for the table's data column at `position`. `None` if it is older than it.
    fn locate(&self, column: &Column, position: usize) -> Option<usize>;

    /// The chunk's bounds for the column that [`locate`](Self::locate) found at `index`.
    fn range(&self, chunk: usize, index: usize, column: &Column) -> Result<ColumnRange>;

    /// The same for every chunk. There must be one.
    fn ranges(&self, index: usize, column: &Column) -> Result<ColumnRange> {
        let each = (0..self.chunk_rows().len()).map(|chunk| self.range(chunk, index, column));
        ColumnRange::concat(&each.collect::<Result<Vec<_>>>()?)
    }

    /// The rows in each of the chunk's pages and their bounds in these columns, if it knows them and
    /// the columns have pages of the same rows.
    fn page_ranges(
        &self,
        _chunk: usize,
        _columns: &[(usize, &Column)],
    ) -> Result<Option<(UInt64Array, Vec<ColumnRange>)>> {
        Ok(None)
    }

    /// The kept rows of the columns at `indices`, which ascend, in the file's own types.
    fn read(
        &self,
        chunk: usize,
        indices: &[usize],
        keep: Option<BooleanBuffer>,
    ) -> Result<BatchIter>;

    /// The ids that the file stores for the chunk's rows.
    fn row_ids(&self, chunk: usize, rows: usize) -> Result<RowIdRuns>;

    /// A delete file's events: the three parts of a row id, and then the deleter's write id.
    fn delete_events(&self, chunk: usize) -> Result<BatchIter>;

    /// The event of each row of the chunk, if the file has Hive's event columns.
    fn events(&self, _chunk: usize) -> Result<Option<Vec<Event>>> {
        Ok(None)
    }
}

/// Whether it is a name such as `_col0`, which Hive gives to a column by its position.
pub(crate) fn is_made_up(name: &str) -> bool {
    name.strip_prefix("_col").is_some_and(|number| number.parse::<u32>().is_ok())
}

/// The field with each of its primitive fields, in order, passed through `change`.
pub(crate) fn map_leaves(field: &Field, change: &mut dyn FnMut(Field) -> Field) -> Field {
    let mut child = |child: &FieldRef| Arc::new(map_leaves(child, change));
    field.clone().with_data_type(match field.data_type() {
        DataType::List(item) => DataType::List(child(item)),
        DataType::Map(entries, sorted) => DataType::Map(child(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(child).collect()),
        _ => return change(field.clone()),
    })
}
