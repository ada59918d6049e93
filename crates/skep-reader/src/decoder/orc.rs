use std::collections::HashMap;
use std::io;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Fields, Int32Type, Int64Type};
use bytes::Bytes;
use skep_core::{
    CHAR_LENGTH_KEY, Column, ReadFile, Result, RowIdColumns, RowIdRuns, Scalar, Type,
    VARCHAR_LENGTH_KEY, bail, error,
};
use skep_layout::{EVENT_COLUMNS, bounds, from_orc, stored_ids};
use skep_orc::{Bound, ReadOptions, Reader};

use super::{BATCH_ROWS, Decoder, Event, Operation, map_leaves};
use crate::BatchIter;
use crate::filter::ColumnRange;

// Positions among `EVENT_COLUMNS`.
const ROW_ID_PARTS: [usize; 3] = [1, 2, 3];
const DELETE_EVENT_PARTS: [usize; 4] = [1, 2, 3, 4];
const EVENT_PARTS: [usize; 5] = [1, 2, 3, 4, 0];
const ROW: usize = 5;

struct Source(Arc<dyn ReadFile>);

impl skep_orc::Source for Source {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        Ok(self.0.read(range)?)
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        Ok(self.0.read_ranges(ranges)?)
    }
}

pub(crate) struct OrcDecoder {
    reader: Reader,
    events: bool,
    /// The table's columns as this file has them.
    fields: Fields,
}

impl OrcDecoder {
    pub(crate) fn open(file: Arc<dyn ReadFile>, events: bool) -> Result<Self> {
        Self::new(Reader::open(Arc::new(Source(file))).map_err(from_orc)?, events)
    }

    /// Opens a file that may or may not have event columns. Their names vary in case, and Hive's
    /// footer keys may be missing.
    pub(crate) fn detect(file: Arc<dyn ReadFile>) -> Result<Self> {
        let reader = Reader::open(Arc::new(Source(file))).map_err(from_orc)?;
        let schema = reader.schema();
        let names = schema.fields().iter().map(|field| field.name().to_ascii_lowercase());
        let events = names.eq(EVENT_COLUMNS.map(str::to_ascii_lowercase));
        Self::new(reader, events)
    }

    fn new(reader: Reader, events: bool) -> Result<Self> {
        let schema = reader.schema();
        let fields = match schema.fields().get(ROW).map(|row| row.data_type()) {
            _ if !events => schema.fields().clone(),
            Some(DataType::Struct(fields)) => fields.clone(),
            _ => bail!(Damaged, "it lacks the columns of an ACID file"),
        };
        Ok(Self { reader, events, fields })
    }

    pub(crate) fn has_events(&self) -> bool {
        self.events
    }

    pub(crate) fn has_stored_ids(&self) -> bool {
        self.reader.user_metadata(&stored_ids::key(0)).is_some()
    }

    /// The table's columns as this file has them, with lengths under Skep's keys.
    pub(crate) fn table_fields(&self) -> Fields {
        let keys = [
            (skep_orc::CHAR_LENGTH_KEY, CHAR_LENGTH_KEY),
            (skep_orc::VARCHAR_LENGTH_KEY, VARCHAR_LENGTH_KEY),
        ];
        let mut rekey = |leaf: Field| {
            let lengths = keys.iter().filter_map(|(theirs, ours)| {
                Some((ours.to_string(), leaf.metadata().get(*theirs)?.clone()))
            });
            leaf.clone().with_metadata(lengths.collect::<HashMap<_, _>>())
        };
        self.fields.iter().map(|field| map_leaves(field, &mut rekey)).collect()
    }

    /// The whole file's bounds for the top-level integer column at `index`, if it records them.
    pub(crate) fn integer_bounds(&self, index: usize) -> Option<RangeInclusive<i64>> {
        let statistics = self.reader.statistics(&[index], None)?;
        match (statistics.min?, statistics.max?) {
            (Bound::Integer(min), Bound::Integer(max)) => Some(min..=max),
            _ => None,
        }
    }

    fn path_of(&self, index: usize) -> Vec<usize> {
        if self.events { vec![ROW, index] } else { vec![index] }
    }

    fn read_paths(
        &self,
        stripe: usize,
        columns: Vec<Vec<usize>>,
        keep: Option<BooleanBuffer>,
    ) -> Result<BatchIter> {
        let options =
            ReadOptions { columns, keep, batch_rows: Some(BATCH_ROWS), ..ReadOptions::default() };
        Ok(Box::new(
            self.reader
                .read_stripe(stripe, &options)
                .map_err(from_orc)?
                .map(|batch| batch.map_err(from_orc)),
        ))
    }
}

impl Decoder for OrcDecoder {
    fn chunk_rows(&self) -> Vec<u64> {
        self.reader.stripe_rows()
    }

    /// By position, as Hive does. Columns are only ever appended to an ORC table.
    fn locate(&self, _column: &Column, position: usize) -> Option<usize> {
        (position < self.fields.len()).then_some(position)
    }

    fn range(&self, chunk: usize, index: usize, column: &Column) -> Result<ColumnRange> {
        let same_type = self.fields[index].data_type() == column.field().data_type();
        let Some(statistics) =
            self.reader.statistics(&self.path_of(index), Some(chunk)).filter(|_| same_type)
        else {
            return Ok(ColumnRange::unknown(column, None));
        };
        // ORC leaves NaN out of its bounds, and pads those of a CHAR.
        let is_padded = self.fields[index].metadata().contains_key(skep_orc::CHAR_LENGTH_KEY);
        let scalar = |bound: Option<Bound>| match (bound?, &column.ty) {
            (Bound::Boolean(value), _) => Some(Scalar::Integer(value.into())),
            (Bound::Integer(value) | Bound::TimestampMicros(value), _) => {
                Some(Scalar::Integer(value.into()))
            }
            (Bound::Date(value), _) => Some(Scalar::Integer(value.into())),
            (Bound::Decimal { unscaled, scale }, _) => Some(Scalar::Decimal(unscaled, scale)),
            (Bound::Text(text), Type::String | Type::Varchar(_)) if !is_padded => {
                Some(Scalar::Text(text))
            }
            _ => None,
        };
        let array = |bound| bounds::to_array(column, &[scalar(bound).as_ref()]);
        let nulls = self
            .reader
            .stripe_rows()
            .get(chunk)
            .and_then(|rows| rows.checked_sub(statistics.values));
        Ok(ColumnRange {
            min: array(statistics.min)?,
            max: array(statistics.max)?,
            nulls: vec![nulls].into(),
        })
    }

    fn read(
        &self,
        chunk: usize,
        indices: &[usize],
        keep: Option<BooleanBuffer>,
    ) -> Result<BatchIter> {
        self.read_paths(chunk, indices.iter().map(|index| self.path_of(*index)).collect(), keep)
    }

    fn row_ids(&self, chunk: usize, rows: usize) -> Result<RowIdRuns> {
        if !self.events {
            let key = stored_ids::key(chunk);
            return stored_ids::decode(
                self.reader
                    .user_metadata(&key)
                    .ok_or_else(|| error!(Damaged, "its footer has no '{key}'"))?,
                rows,
            );
        }
        let mut runs = RowIdRuns::default();
        for batch in self.read_paths(chunk, ROW_ID_PARTS.map(|part| vec![part]).into(), None)? {
            runs.extend(RowIdColumns::from_columns(batch?.columns())?.iter());
        }
        Ok(runs)
    }

    fn delete_events(&self, chunk: usize) -> Result<BatchIter> {
        self.read_paths(chunk, DELETE_EVENT_PARTS.map(|part| vec![part]).into(), None)
    }

    fn events(&self, chunk: usize) -> Result<Option<Vec<Event>>> {
        if !self.events {
            return Ok(None);
        }
        let mut events = Vec::new();
        for batch in self.read_paths(chunk, EVENT_PARTS.map(|part| vec![part]).into(), None)? {
            append_events(&batch?, &mut events)?;
        }
        Ok(Some(events))
    }
}

/// `batch` has the `EVENT_PARTS`.
fn append_events(batch: &RecordBatch, events: &mut Vec<Event>) -> Result<()> {
    let ids = RowIdColumns::from_columns(batch.columns())?;
    let column =
        |index: usize| batch.columns().get(index).filter(|column| column.null_count() == 0);
    let typed = || {
        Some((
            column(3)?.as_primitive_opt::<Int64Type>()?,
            column(4)?.as_primitive_opt::<Int32Type>()?,
        ))
    };
    let (writers, operations) =
        typed().ok_or_else(|| error!(Damaged, "an event lacks its write id or its operation"))?;
    for ((id, &writer), code) in ids.iter().zip(writers.values()).zip(operations.values()) {
        let operation = match code {
            0 => Operation::Insert,
            1 => Operation::Update,
            2 => Operation::Delete,
            _ => bail!(Damaged, "an event has the unknown operation {code}"),
        };
        events.push(Event { id, writer, operation });
    }
    Ok(())
}
