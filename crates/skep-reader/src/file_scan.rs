//! What the splits of a partition and of a file share, and how a file's columns become the table's.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::{Field, Schema};
use serde::{Deserialize, Serialize};
use skep_core::{
    BucketProperty, Column, PartitionPath, Result, RowId, RowSet, Type, ValidWriteIdList, WriteId,
    bail,
};
use skep_layout::partition;

use crate::BatchIter;
use crate::decoder::{BATCH_ROWS, Decoder};
use crate::deletes::Deletes;
use crate::projection::{Origin, Projection};
use crate::split::Chunk;
use crate::stored_file::StoredFile;

/// For each of a table's data columns, its index in one file.
pub(crate) type Places = Arc<[Option<usize>]>;

/// What the splits of one partition share.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PartitionScan {
    pub(crate) path: PartitionPath,
    pub(crate) projection: Arc<Projection>,
    pub(crate) write_ids: Arc<ValidWriteIdList>,
    pub(crate) deletes: Deletes,
}

/// What the splits of one file share.
#[derive(Serialize, Deserialize)]
pub(crate) struct FileScan {
    pub(crate) partition: Arc<PartitionScan>,
    pub(crate) file: StoredFile,
    pub(crate) bucket: u16,
    /// As in the manifest: `None` if the file stores its ids.
    pub(crate) first_id: Option<RowId>,
    /// The write ids that its rows may have.
    pub(crate) write_ids: RangeInclusive<WriteId>,
    /// Whether some of those may be invalid for the snapshot.
    pub(crate) check_write_ids: bool,
    /// Set if the planner has matched the file's columns, and the decoder is not to.
    pub(crate) places: Option<Places>,
    #[serde(skip)]
    pub(crate) decoder: OnceLock<Result<Box<dyn Decoder>>>,
    /// For each chunk, whether the filter may match in it.
    #[serde(skip)]
    pub(crate) verdicts: OnceLock<Result<Vec<bool>>>,
}

impl FileScan {
    /// Of a file that no transaction of Skep's or Hive's has touched.
    pub(crate) fn without_ids(
        file: StoredFile,
        partition: &str,
        projection: &Arc<Projection>,
    ) -> Self {
        let partition = Arc::new(PartitionScan {
            path: partition.into(),
            projection: projection.clone(),
            write_ids: Arc::new(ValidWriteIdList::all_valid()),
            deletes: Deletes::new(Vec::new()),
        });
        Self {
            partition,
            file,
            bucket: 0,
            first_id: None,
            write_ids: 0..=0,
            check_write_ids: false,
            places: None,
            decoder: OnceLock::new(),
            verdicts: OnceLock::new(),
        }
    }

    /// Whether its write ids leave room for one of these rows.
    pub(crate) fn may_hold_any(&self, rows: &RowSet) -> bool {
        let edge = |write_id: &WriteId, bucket, row| RowId {
            write_id: *write_id,
            bucket: BucketProperty(bucket),
            row,
        };
        let (lowest, highest) = (self.write_ids.start(), self.write_ids.end());
        rows.any_between(edge(lowest, i32::MIN, i64::MIN), edge(highest, i32::MAX, i64::MAX))
    }

    /// As [`Decoder::locate`].
    pub(crate) fn locate(
        &self,
        decoder: &dyn Decoder,
        column: &Column,
        position: usize,
    ) -> Option<usize> {
        match &self.places {
            Some(places) => places.get(position).copied().flatten(),
            None => decoder.locate(column, position),
        }
    }
}

/// How one of the projection's columns gets its values.
enum Supply {
    /// From the decoder's column at this index.
    File(usize),
    /// This one value, repeated: a partition's value, or NULL for a column newer than the file.
    Constant(ArrayRef),
}

/// The kept rows of a chunk in the projection's columns. It does not keep the file open.
pub(crate) struct ColumnReader {
    file: Arc<FileScan>,
    decoded: BatchIter,
    wanted: Vec<usize>,
    supplies: Vec<Supply>,
    /// The decoder's indices of the columns in `decoded`.
    indices: Vec<usize>,
    done: usize,
    rows: usize,
}

impl ColumnReader {
    pub(crate) fn new(
        chunk: &Chunk,
        decoder: &dyn Decoder,
        keep: Option<BooleanBuffer>,
    ) -> Result<Self> {
        let all = 0..chunk.file.partition.projection.columns.len();
        Self::of(chunk, decoder, keep, all.collect())
    }

    /// Reads only the projection's columns at `wanted`, in that order.
    pub(crate) fn of(
        chunk: &Chunk,
        decoder: &dyn Decoder,
        keep: Option<BooleanBuffer>,
        wanted: Vec<usize>,
    ) -> Result<Self> {
        let (file, partition) = (chunk.file.clone(), &chunk.file.partition);
        let columns = wanted.iter().map(|index| &partition.projection.columns[*index]);
        let supplies = columns.map(|(column, origin)| match *origin {
            Origin::Partition(depth) => {
                partition::values_of(column, depth, [partition.path.as_str()]).map(Supply::Constant)
            }
            Origin::Data(position) => Ok(match file.locate(decoder, column, position) {
                Some(index) => Supply::File(index),
                None => Supply::Constant(new_null_array(column.field().data_type(), 1)),
            }),
        });
        let supplies = supplies.collect::<Result<Vec<_>>>()?;
        let mut indices = Vec::from_iter(supplies.iter().filter_map(|supply| {
            if let Supply::File(index) = supply { Some(*index) } else { None }
        }));
        indices.sort_unstable();
        indices.dedup();

        let rows = keep.as_ref().map_or(chunk.rows, BooleanBuffer::count_set_bits);
        let decoded = if indices.is_empty() || rows == 0 {
            row_counts(rows)
        } else {
            decoder.read(chunk.index, &indices, keep)?
        };
        Ok(Self { file, decoded, wanted, supplies, indices, done: 0, rows })
    }

    /// The next batch's columns and its number of rows.
    pub(crate) fn next_columns(&mut self) -> Result<Option<(Vec<ArrayRef>, usize)>> {
        self.decode().map_err(|error| self.file.file.blame(error))
    }

    fn decode(&mut self) -> Result<Option<(Vec<ArrayRef>, usize)>> {
        let batch = self.decoded.next().transpose()?;
        self.done += batch.as_ref().map_or(0, RecordBatch::num_rows);
        if self.done > self.rows || (batch.is_none() && self.done < self.rows) {
            let expected = std::mem::replace(&mut self.rows, self.done);
            bail!(
                Damaged,
                "a row group or stripe gave {} rows where {expected} were expected",
                self.done
            );
        }
        let Some(batch) = batch else { return Ok(None) };
        let all = &self.file.partition.projection.columns;
        let columns = self.wanted.iter().map(|index| &all[*index]).zip(&self.supplies);
        let columns = columns.map(|((column, _), supply)| match supply {
            Supply::File(index) => {
                let index = self.indices.partition_point(|other| other < index);
                let field = batch.schema_ref().field(index);
                in_table_type(&self.file.file, batch.column(index), field, column)
            }
            Supply::Constant(value) => repeat(value, batch.num_rows()),
        });
        Ok(Some((columns.collect::<Result<_>>()?, batch.num_rows())))
    }
}

/// The one value of `value`, `rows` times.
pub(crate) fn repeat(value: &ArrayRef, rows: usize) -> Result<ArrayRef> {
    Ok(take(value, &UInt32Array::from_value(0, rows), None)?)
}

/// Batches with rows but no columns.
fn row_counts(rows: usize) -> BatchIter {
    Box::new((0..rows).step_by(BATCH_ROWS).map(move |done| {
        let options = RecordBatchOptions::new().with_row_count(Some(BATCH_ROWS.min(rows - done)));
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?)
    }))
}

/// Files name nested fields in their own way, pad a CHAR, and may predate a widening.
fn in_table_type(
    file: &StoredFile,
    values: &ArrayRef,
    stored_as: &Field,
    column: &Column,
) -> Result<ArrayRef> {
    if stored_as.metadata().contains_key(skep_orc::CHAR_LENGTH_KEY)
        && matches!(column.ty, Type::String | Type::Char(_) | Type::Varchar(_))
    {
        // The padding goes even if the column is no longer a CHAR.
        return file.conform(values, &Column { ty: Type::Char(u32::MAX), ..column.clone() });
    }
    let is_simple = !matches!(column.ty, Type::Char(_)) && !values.data_type().is_nested();
    let nulls_fit = column.nullable || values.null_count() == 0;
    if is_simple && nulls_fit && values.data_type() == column.field().data_type() {
        Ok(values.clone())
    } else {
        file.conform(values, column)
    }
}
