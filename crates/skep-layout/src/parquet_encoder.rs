//! Writes a Parquet file, with its row groups encoded side by side.
//!
//! A row group's batches are held until it ends, and are then encoded on a thread of their own if the
//! [`Crew`] has one. Only the caller's thread touches the file, and it writes the groups in order.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, mpsc};
use std::thread;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions,
    compute_leaves,
};
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::{Compression, Encoding};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;
use skep_core::{BlockChecksums, Codec, Column, Result, RowIdColumns, TableDef, error};
use skep_storage::ChecksumWriter;

use crate::crew::{Crew, Shift};
use crate::encoder::{Encoder, PROLEPTIC_DATES_KEY, from_parquet, unnamed_batch};
use crate::stored_ids;

/// Small batches take more memory than their rows, so no more than these are held.
const MOST_HELD: usize = 64;
/// A smaller row group is not worth a thread.
const LEAST_SHARED_ROWS: usize = 16 * 1024;
const SAMPLE_ROWS: usize = 2048;
/// With fewer repeats in the sample, a column has so many values that a dictionary only costs time.
const LEAST_REPEATS: usize = SAMPLE_ROWS / 40;

pub(crate) struct ParquetEncoder {
    schema: SchemaRef,
    codec: Codec,
    deletes: bool,
    crew: Crew,
    /// Until the first rows have shown how to encode the columns.
    unopened: Option<ChecksumWriter>,
    file: Option<(SerializedFileWriter<ChecksumWriter>, ArrowRowGroupWriterFactory)>,
    held: Vec<RecordBatch>,
    /// Those of the open row group, once some of its rows have been encoded.
    writers: Option<Vec<ArrowColumnWriter>>,
    groups: usize,
    ended: VecDeque<EndedGroup>,
}

type Encoded = Result<Vec<ArrowColumnChunk>, ParquetError>;

struct EndedGroup {
    columns: mpsc::Receiver<Encoded>,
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

fn seldom_repeats(values: &ArrayRef) -> bool {
    if values.len() < SAMPLE_ROWS || values.data_type().is_nested() {
        return false;
    }
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())]);
    let sample = converter.and_then(|it| it.convert_columns(&[values.slice(0, SAMPLE_ROWS)]));
    sample
        .is_ok_and(|rows| HashSet::<_>::from_iter(rows.iter()).len() + LEAST_REPEATS > SAMPLE_ROWS)
}

fn encode(
    schema: &Schema,
    batches: &[RecordBatch],
    writers: &mut [ArrowColumnWriter],
) -> Result<(), ParquetError> {
    let mut first_leaf = 0;
    // A column at a time, so that its dictionary stays in the processor's cache.
    for (index, field) in schema.fields().iter().enumerate() {
        let mut leaves = Vec::new();
        for batch in batches {
            leaves = compute_leaves(field, batch.column(index))?;
            let own = writers.iter_mut().skip(first_leaf);
            own.zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?;
        }
        first_leaf += leaves.len();
    }
    Ok(())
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
        let (file, held, writers, groups, ended) = Default::default();
        Self { schema, codec, deletes, crew, unopened, file, held, writers, groups, ended }
    }

    fn properties(&self) -> WriterProperties {
        let properties = WriterProperties::builder()
            .set_compression(match self.codec {
                Codec::None => Compression::UNCOMPRESSED,
                Codec::Deflate => Compression::GZIP(Default::default()),
                Codec::Snappy => Compression::SNAPPY,
                Codec::Zstd => Compression::ZSTD(Default::default()),
            })
            .set_key_value_metadata(Some(vec![KeyValue::new(
                PROLEPTIC_DATES_KEY.into(),
                "true".to_owned(),
            )]))
            // Names list and map levels as the Parquet specification does.
            .set_coerce_types(true);
        if self.deletes {
            return properties
                .set_dictionary_enabled(false)
                .set_encoding(Encoding::DELTA_BINARY_PACKED)
                .build();
        }
        let sample = self.held.iter().max_by_key(|batch| batch.num_rows());
        let columns =
            self.schema.fields().iter().zip(sample.into_iter().flat_map(RecordBatch::columns));
        columns
            .filter(|(_, values)| seldom_repeats(values))
            .map(|(field, _)| ColumnPath::new(vec![field.name().clone()]))
            .fold(properties, |properties, path| {
                properties.set_column_dictionary_enabled(path, false)
            })
            .build()
    }

    fn open(
        &mut self,
    ) -> Result<&mut (SerializedFileWriter<ChecksumWriter>, ArrowRowGroupWriterFactory)> {
        if let Some(file) = self.unopened.take() {
            let options = ArrowWriterOptions::new()
                .with_properties(self.properties())
                .with_skip_arrow_metadata(true);
            let writer = ArrowWriter::try_new_with_options(file, self.schema.clone(), options);
            self.file =
                Some(writer.and_then(ArrowWriter::into_serialized_writer).map_err(from_parquet)?);
        }
        self.file.as_mut().ok_or_else(|| error!(Io, "a Parquet file could not be begun"))
    }

    fn take_writers(&mut self) -> Result<Vec<ArrowColumnWriter>> {
        let number = self.groups;
        match self.writers.take() {
            Some(writers) => Ok(writers),
            None => self.open()?.1.create_column_writers(number).map_err(from_parquet),
        }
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
            .and_then(|columns| {
                columns.into_iter().try_for_each(|it| it.append_to_row_group(&mut group))
            })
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
        if self.held.len() == MOST_HELD {
            let mut writers = self.take_writers()?;
            encode(&self.schema, &std::mem::take(&mut self.held), &mut writers)
                .map_err(from_parquet)?;
            self.writers = Some(writers);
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
        let (mut writers, (done, columns)) = (self.take_writers()?, mpsc::channel());
        let (schema, batches) = (self.schema.clone(), std::mem::take(&mut self.held));
        self.groups += 1;
        self.ended.push_back(EndedGroup { columns, number: chunk, stored_ids, shift: None });
        let work = move || {
            let encoded = encode(&schema, &batches, &mut writers);
            drop(batches);
            drop(done.send(
                encoded.and_then(|()| writers.into_iter().map(ArrowColumnWriter::close).collect()),
            ));
        };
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

    fn finish(mut self: Box<Self>) -> Result<BlockChecksums> {
        if !self.held.is_empty() || self.writers.is_some() {
            self.end_chunk(self.groups, None)?;
        }
        while self.write_oldest()? {}
        self.open()?;
        let file = self.file.take().map(|(file, _)| file.into_inner());
        // Only the file can fail here, and the Parquet writer may have reduced its error to text.
        let file = file.transpose().map_err(|why| error!(Io, "{}", from_parquet(why)))?;
        file.ok_or_else(|| error!(Io, "a Parquet file could not be begun"))?.finish()
    }
}
