//! The id that a row keeps for life, alone, as Arrow columns and as runs.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, Int64Array, StructArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Fields};
use serde::{Deserialize, Serialize};

use crate::{Result, WriteId, error};

/// The name of the struct column in which a scan returns row ids.
pub const ROW_ID_COLUMN: &str = "ROW__ID";

/// Hive's packing of a bucket number and a statement id into 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BucketProperty(pub i32);

impl BucketProperty {
    /// The highest bucket number, and the highest statement id, that fit.
    pub const MAX_PART: u16 = 4095;
    const VERSION_1: i32 = 1 << 29;

    /// Packs two numbers of at most [`MAX_PART`](Self::MAX_PART).
    pub fn new(bucket: u16, statement: u16) -> Self {
        Self(
            Self::VERSION_1
                | i32::from(bucket & Self::MAX_PART) << 16
                | i32::from(statement & Self::MAX_PART),
        )
    }

    /// The bucket number. Before Hive 3 the property was that number itself.
    pub fn bucket(self) -> u16 {
        if self.0 >> 29 == 0 { self.0 as u16 } else { (self.0 >> 16) as u16 & Self::MAX_PART }
    }
}

/// Identifies a row within its partition. Files are sorted in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RowId {
    /// The write that inserted the row.
    pub write_id: WriteId,
    /// The bucket and statement that it was written under.
    pub bucket: BucketProperty,
    /// Its position in the file first written.
    pub row: i64,
}

/// Row ids as three Arrow columns of one length.
#[derive(Clone, Debug)]
pub struct RowIdColumns {
    /// `writeid`.
    pub write_ids: Int64Array,
    /// `bucketid`: the whole bucket property.
    pub buckets: Int32Array,
    /// `rowid`.
    pub rows: Int64Array,
}

impl RowIdColumns {
    fn fields() -> Fields {
        let types = [
            ("writeid", DataType::Int64),
            ("bucketid", DataType::Int32),
            ("rowid", DataType::Int64),
        ];
        types.into_iter().map(|(name, data_type)| Field::new(name, data_type, false)).collect()
    }

    /// The field of the [`ROW_ID_COLUMN`].
    pub fn field() -> Field {
        Field::new_struct(ROW_ID_COLUMN, Self::fields(), false)
    }

    /// Takes the first three columns. `Damaged` if they have other types or hold a NULL.
    pub fn from_columns(columns: &[ArrayRef]) -> Result<Self> {
        let typed = || {
            let column =
                |index: usize| columns.get(index).filter(|column| column.null_count() == 0);
            Some(Self {
                write_ids: column(0)?.as_primitive_opt()?.clone(),
                buckets: column(1)?.as_primitive_opt()?.clone(),
                rows: column(2)?.as_primitive_opt()?.clone(),
            })
        };
        typed().ok_or_else(|| {
            error!(Damaged, "row ids must be a BIGINT, an INT and a BIGINT, none of them NULL")
        })
    }

    /// Takes a [`ROW_ID_COLUMN`] apart.
    pub fn from_struct(column: &dyn Array) -> Result<Self> {
        Self::from_columns(column.as_struct_opt().map_or(&[], StructArray::columns))
    }

    /// The three columns, in order.
    pub fn to_columns(&self) -> Vec<ArrayRef> {
        vec![
            Arc::new(self.write_ids.clone()),
            Arc::new(self.buckets.clone()),
            Arc::new(self.rows.clone()),
        ]
    }

    /// A [`ROW_ID_COLUMN`].
    pub fn to_struct(&self) -> Result<ArrayRef> {
        Ok(Arc::new(StructArray::try_new(Self::fields(), self.to_columns(), None)?))
    }

    /// `len` ids from `offset` on.
    pub fn slice(&self, offset: usize, len: usize) -> Self {
        Self {
            write_ids: self.write_ids.slice(offset, len),
            buckets: self.buckets.slice(offset, len),
            rows: self.rows.slice(offset, len),
        }
    }

    /// The ids in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = RowId> + '_ {
        let parts =
            self.write_ids.values().iter().zip(self.buckets.values()).zip(self.rows.values());
        parts.map(|((&write_id, &bucket), &row)| RowId {
            write_id,
            bucket: BucketProperty(bucket),
            row,
        })
    }
}

impl FromIterator<RowId> for RowIdColumns {
    fn from_iter<I: IntoIterator<Item = RowId>>(ids: I) -> Self {
        let (write_ids, buckets, rows): (Vec<_>, Vec<_>, Vec<_>) =
            ids.into_iter().map(|id| (id.write_id, id.bucket.0, id.row)).collect();
        Self { write_ids: write_ids.into(), buckets: buckets.into(), rows: rows.into() }
    }
}

/// Ids that differ only in `row`, which counts up by one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowIdRun {
    /// The lowest id.
    pub first: RowId,
    /// How many ids there are.
    pub len: usize,
}

/// The ids of consecutive rows of a file: the map between row ids and positions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RowIdRuns(pub Vec<RowIdRun>);

impl RowIdRuns {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.0.iter().fold(0, |rows, run| rows.saturating_add(run.len))
    }

    /// The id of each row in turn.
    pub fn iter(&self) -> impl Iterator<Item = RowId> + '_ {
        self.0.iter().flat_map(|&RowIdRun { first, len }| {
            (0..len as i64)
                .map(move |offset| RowId { row: first.row.wrapping_add(offset), ..first })
        })
    }

    /// The ids as columns: all of them, or those at the set bits of `keep`.
    pub fn to_columns(&self, keep: Option<&BooleanBuffer>) -> RowIdColumns {
        let count = keep.map_or_else(|| self.rows(), BooleanBuffer::count_set_bits);
        let (mut write_ids, mut buckets) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let (mut rows, mut start) = (Vec::with_capacity(count), 0);
        let mut kept = keep.map(|keep| keep.set_indices().peekable());
        for &RowIdRun { first, len } in &self.0 {
            let row_at = |offset: usize| first.row.wrapping_add(offset as i64);
            match &mut kept {
                Some(kept) => {
                    while let Some(at) = kept.next_if(|at| *at < start + len) {
                        rows.push(row_at(at - start));
                    }
                }
                None => rows.extend((0..len).map(row_at)),
            }
            if rows.len() > buckets.len() {
                write_ids.resize(rows.len(), first.write_id);
                buckets.resize(rows.len(), first.bucket.0);
            }
            start += len;
        }
        RowIdColumns { write_ids: write_ids.into(), buckets: buckets.into(), rows: rows.into() }
    }
}

impl Extend<RowId> for RowIdRuns {
    fn extend<I: IntoIterator<Item = RowId>>(&mut self, ids: I) {
        for id in ids {
            match self.0.last_mut() {
                Some(RowIdRun { first, len })
                    if (first.write_id, first.bucket) == (id.write_id, id.bucket)
                        && first.row.checked_add(*len as i64) == Some(id.row) =>
                {
                    *len += 1;
                }
                _ => self.0.push(RowIdRun { first: id, len: 1 }),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bucket_properties_are_hives() {
        assert_eq!(BucketProperty::new(0, 0).0, 536870912);
        assert_eq!(BucketProperty::new(1, 0).0, 536936448);
        assert_eq!(BucketProperty::new(0, 1).0, 536870913);
        assert_eq!(BucketProperty::new(4095, 4095).bucket(), 4095);
        assert_eq!(BucketProperty(3).bucket(), 3);
    }
}
