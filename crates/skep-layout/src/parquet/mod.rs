//! Writes a Parquet file, with its row groups encoded side by side.
//!
//! A row group's batches are held until it ends, and are then encoded on a thread of their own if the
//! [`Crew`] has one. Only the caller's thread touches the file, and it writes the groups in order.

mod flat;
mod group;
mod properties;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, mpsc};
use std::thread;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use skep_core::{Codec, Column, Result, RowIdColumns, TableDef, TableKind, error};
use skep_storage::ChecksumWriter;

use self::group::{Encoded, GroupEncoder};
use self::properties::properties;
use crate::crew::{Crew, Shift};
use crate::encoder::{Encoder, from_parquet, unnamed_batch};
use crate::stored_ids;

/// Small batches take more memory than their rows, so each so many are joined into one.
const MOST_LOOSE: usize = 64;
/// A smaller row group is not worth a thread.
const LEAST_SHARED_ROWS: usize = 16 * 1024;

pub(crate) struct ParquetEncoder {
    schema: SchemaRef,
    codec: Codec,
    deletes: bool,
    /// Not in the files that Hive and older programs read, some of which lack that encoding.
    packs_deltas: bool,
    crew: Crew,
    /// Until the first rows have shown how to encode the columns.
    unopened: Option<ChecksumWriter>,
    file: Option<OpenFile>,
    /// The open row group, of which the first `joined` batches are large enough.
    held: Vec<RecordBatch>,
    joined: usize,
    ended: VecDeque<EndedGroup>,
}

type OpenFile = (SerializedFileWriter<ChecksumWriter>, Arc<GroupEncoder>);

struct EndedGroup {
    columns: mpsc::Receiver<Result<Vec<Encoded>, ParquetError>>,
    number: usize,
    stored_ids: Option<Vec<u8>>,
    /// Held until the group is written, which bounds the memory of those that wait.
    shift: Option<Shift>,
}

fn fields_of(table: &TableDef, deletes: bool) -> Vec<Field> {
    if deletes {
        let (long, int) = (|| DataType::Int64, DataType::Int32);
        let columns =
            [("write_id", long()), ("bucket", int), ("row_id", long()), ("deleted_by", long())];
        return Vec::from(columns.map(|(name, data_type)| Field::new(name, data_type, false)));
    }
    let field_id = |column: &Column| {
        HashMap::from([(PARQUET_FIELD_ID_META_KEY.into(), column.id.to_string())])
    };
    let field = |column: &Column| match &table.mapping {
        Some(mapping) => mapping.physical(column).field_with(&field_id),
        None => column.field_with(&field_id),
    };
    table.data_columns().map(field).collect()
}

impl ParquetEncoder {
    pub(crate) fn new(
        file: ChecksumWriter,
        table: &TableDef,
        codec: Codec,
        deletes: bool,
        crew: Crew,
    ) -> Self {
        let (schema, unopened) = (Arc::new(Schema::new(fields_of(table, deletes))), Some(file));
        let (file, held, joined, ended) = Default::default();
        let packs_deltas = table.kind == TableKind::FullAcid;
        Self { schema, codec, deletes, packs_deltas, crew, unopened, file, held, joined, ended }
    }

    fn open(&mut self) -> Result<&mut OpenFile> {
        if let Some(file) = self.unopened.take() {
            let options = ArrowWriterOptions::new()
                .with_properties(properties(self.codec, &self.schema, &self.held))
                .with_skip_arrow_metadata(true);
            let writer = ArrowWriter::try_new_with_options(file, self.schema.clone(), options);
            let (file, library) =
                writer.and_then(ArrowWriter::into_serialized_writer).map_err(from_parquet)?;
            let encoder = GroupEncoder::new(self.schema.clone(), &file, library, self.packs_deltas);
            self.file = Some((file, Arc::new(encoder)));
        }
        self.file.as_mut().ok_or_else(|| error!(Io, "a Parquet file could not be begun"))
    }

    /// Waits for the oldest group that has ended, and writes it. `false` if there is none.
    fn write_oldest(&mut self) -> Result<bool> {
        let Some(EndedGroup { columns, number, stored_ids, .. }) = self.ended.pop_front() else {
            return Ok(false);
        };
        let columns =
            columns.recv().map_err(|_| error!(Io, "a thread that encodes rows has failed"))?;
        let (file, _) = self.open()?;
        let mut group = file.next_row_group().map_err(from_parquet)?;
        columns
            .and_then(|columns| columns.into_iter().try_for_each(|it| it.append_to(&mut group)))
            .and_then(|()| group.close())
            .map_err(from_parquet)?;
        if let Some(blob) = stored_ids {
            let start = file.bytes_written();
            file.write_all(&blob)?;
            let place = format!("{start}:{}", start + blob.len());
            file.append_key_value_metadata(KeyValue::new(stored_ids::key(number), place));
        }
        Ok(true)
    }
}

impl Encoder for ParquetEncoder {
    fn has_id_columns(&self) -> bool {
        self.deletes
    }

    fn write(&mut self, rows: &RecordBatch, ids: Option<&RowIdColumns>) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.held.push(match ids {
            Some(ids) => unnamed_batch([&ids.to_columns(), rows.columns()].concat())?,
            None => rows.clone(),
        });
        if let loose @ [first, ..] = &self.held[self.joined..]
            && loose.len() == MOST_LOOSE
        {
            let all = concat_batches(first.schema_ref(), loose)?;
            self.held.splice(self.joined.., [all]);
            self.joined += 1;
        }
        Ok(())
    }

    fn end_chunk(&mut self, chunk: usize, stored_ids: Option<Vec<u8>>) -> Result<()> {
        let is_large =
            self.held.iter().map(RecordBatch::num_rows).sum::<usize>() >= LEAST_SHARED_ROWS;
        let mut shift = None;
        while is_large && shift.is_none() {
            shift = self.crew.take_shift();
            if shift.is_none() && !self.write_oldest()? {
                break;
            }
        }
        let (encoder, (done, columns)) = (self.open()?.1.clone(), mpsc::channel());
        let batches = std::mem::take(&mut self.held);
        self.joined = 0;
        self.ended.push_back(EndedGroup { columns, number: chunk, stored_ids, shift: None });
        let work = move || drop(done.send(encoder.encode(batches)));
        if let Some((group, shift)) = self.ended.back_mut().zip(shift) {
            group.shift = Some(shift);
            let thread = thread::Builder::new().name("skep-encode".into()).spawn(work);
            return thread
                .map(drop)
                .map_err(|cause| error!(Io, "cannot start a thread to encode rows: {cause}"));
        }
        work();
        while self.write_oldest()? {}
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<ChecksumWriter> {
        if !self.held.is_empty() {
            self.end_chunk(0, None)?;
        }
        while self.write_oldest()? {}
        self.open()?;
        let file = self.file.take().map(|(file, _)| file.into_inner());
        // Only the file can fail here, and the Parquet writer may have reduced its error to text.
        let file = file.transpose().map_err(|why| error!(Io, "{}", from_parquet(why)))?;
        file.ok_or_else(|| error!(Io, "a Parquet file could not be begun"))
    }
}
