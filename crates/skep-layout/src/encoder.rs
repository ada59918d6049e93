//! What differs between a Parquet file and an ORC file while it is written.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use parquet::errors::ParquetError;
use skep_core::{
    Codec, Column, Error, Format, Result, RowId, RowIdColumns, TableDef, TableKind, Type, error,
    fold_case,
};
use skep_storage::ChecksumWriter;

use crate::crew::Crew;
use crate::parquet::ParquetEncoder;
use crate::stored_ids;

/// The top-level columns of a full ACID ORC file.
pub const EVENT_COLUMNS: [&str; 6] =
    ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"];
/// The key by which a Parquet footer tells Hive 4 that old dates are Gregorian. It assumes Julian.
pub const PROLEPTIC_DATES_KEY: &str = "writer.date.proleptic";
const INSERT_EVENT: i32 = 0;
const DELETE_EVENT: i32 = 2;

/// Encodes one file, a row group or stripe at a time.
pub(crate) trait Encoder: Send {
    /// Whether [`write`](Self::write) needs ids, because the file has columns for them.
    fn has_id_columns(&self) -> bool;

    /// In a delete file, `rows` has one column: the deleter's write id.
    fn write(&mut self, rows: &RecordBatch, ids: Option<&RowIdColumns>) -> Result<()>;

    /// Ends row group or stripe number `chunk`, with its [`stored_ids`] if it has any.
    fn end_chunk(&mut self, chunk: usize, stored_ids: Option<Vec<u8>>) -> Result<()>;

    /// Writes the footer, and gives back the file.
    fn finish(self: Box<Self>) -> Result<ChecksumWriter>;
}

pub(crate) fn encoder(
    file: ChecksumWriter,
    table: &TableDef,
    deletes: bool,
    crew: &Crew,
) -> Result<Box<dyn Encoder>> {
    let codec = table.settings()?.codec;
    Ok(match table.format {
        Format::Orc => Box::new(OrcEncoder::new(file, table, codec, deletes)?),
        _ => Box::new(ParquetEncoder::new(file, table, codec, deletes, crew.clone())),
    })
}

/// A Parquet error as ours. What does not come from storage means a damaged file.
pub fn from_parquet(error: ParquetError) -> Error {
    let ParquetError::External(inner) = error else { return error!(Damaged, "{error}") };
    match inner.downcast::<Error>().map_err(|other| other.downcast::<std::io::Error>()) {
        Ok(ours) => *ours,
        Err(Ok(io)) => (*io).into(),
        Err(Err(other)) => error!(Damaged, "{other}"),
    }
}

/// An ORC error as ours.
pub fn from_orc(error: skep_orc::Error) -> Error {
    match error {
        skep_orc::Error::Io(io) => io.into(),
        skep_orc::Error::Corrupt(_) => error!(Damaged, "{error}"),
        other => error!(Invalid, "{other}"),
    }
}

pub(crate) fn unnamed_batch(columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter(columns.into_iter().map(|column| ("", column)))?)
}

struct OrcEncoder {
    writer: skep_orc::Writer<ChecksumWriter>,
    metadata: Vec<(String, Vec<u8>)>,
    /// `None` for the plain files of an insert-only table.
    events: Option<Events>,
}

/// What Hive wants to find in the footer of an event file.
struct Events {
    row_type: DataType,
    deletes: bool,
    count: u64,
    last: Option<RowId>,
    key_index: String,
}

impl OrcEncoder {
    fn new(file: ChecksumWriter, table: &TableDef, codec: Codec, deletes: bool) -> Result<Self> {
        let length = |column: &Column| match column.ty {
            Type::Char(length) => {
                HashMap::from([(skep_orc::CHAR_LENGTH_KEY.into(), length.to_string())])
            }
            Type::Varchar(length) => {
                HashMap::from([(skep_orc::VARCHAR_LENGTH_KEY.into(), length.to_string())])
            }
            _ => HashMap::new(),
        };
        let name = |column: &Column| match table.kind {
            TableKind::Plain => column.name.clone(),
            _ => fold_case(&column.name),
        };
        let fields =
            table.data_columns().map(|column| column.field_with(&length).with_name(name(column)));
        let mut schema =
            Schema::new(fields.map(|field| field.with_nullable(true)).collect::<Vec<_>>());
        let mut events = None;
        if table.kind == TableKind::FullAcid {
            use DataType::{Int32, Int64};
            let row_type = DataType::Struct(schema.fields);
            let types = [Int32, Int64, Int32, Int64, Int64, row_type.clone()];
            schema = Schema::new(Vec::from_iter(
                EVENT_COLUMNS.into_iter().zip(types).map(|(name, ty)| Field::new(name, ty, true)),
            ));
            events =
                Some(Events { row_type, deletes, count: 0, last: None, key_index: String::new() });
        }
        let compression = match codec {
            Codec::None => skep_orc::Compression::None,
            Codec::Deflate => skep_orc::Compression::Zlib,
            Codec::Snappy => skep_orc::Compression::Snappy,
            Codec::Zstd => skep_orc::Compression::Zstd,
        };
        let writer = skep_orc::Writer::new(
            file,
            SchemaRef::new(schema),
            skep_orc::WriterOptions { compression },
        )
        .map_err(from_orc)?;
        Ok(Self { writer, metadata: Vec::new(), events })
    }
}

impl Events {
    fn wrap(&mut self, rows: &RecordBatch, ids: &RowIdColumns) -> Result<RecordBatch> {
        let len = rows.num_rows();
        self.count += len as u64;
        self.last = ids.iter().next_back().or(self.last);
        let (operation, writer, row): (_, ArrayRef, ArrayRef) = match self.deletes {
            true => (DELETE_EVENT, rows.column(0).clone(), new_null_array(&self.row_type, len)),
            false => (
                INSERT_EVENT,
                Arc::new(ids.write_ids.clone()),
                Arc::new(StructArray::from(rows.clone())),
            ),
        };
        let operation: ArrayRef = Arc::new(Int32Array::from_value(operation, len));
        unnamed_batch([vec![operation], ids.to_columns(), vec![writer, row]].concat())
    }

    fn footer(self) -> [(String, Vec<u8>); 3] {
        let counts = if self.deletes {
            format!("0,0,{}", self.count)
        } else {
            format!("{},0,0", self.count)
        };
        [
            ("hive.acid.key.index", self.key_index),
            ("hive.acid.stats", counts),
            ("hive.acid.version", "2".into()),
        ]
        .map(|(key, value)| (key.into(), value.into()))
    }
}

impl Encoder for OrcEncoder {
    fn has_id_columns(&self) -> bool {
        self.events.is_some()
    }

    fn write(&mut self, rows: &RecordBatch, ids: Option<&RowIdColumns>) -> Result<()> {
        match self.events.as_mut().zip(ids) {
            Some((events, ids)) => self.writer.write(&events.wrap(rows, ids)?),
            None => self.writer.write(rows),
        }
        .map_err(from_orc)
    }

    fn end_chunk(&mut self, chunk: usize, stored_ids: Option<Vec<u8>>) -> Result<()> {
        if let Some(Events { last: Some(last), key_index, .. }) = &mut self.events {
            key_index.push_str(&format!("{},{},{};", last.write_id, last.bucket.0, last.row));
        }
        self.metadata.extend(stored_ids.map(|blob| (stored_ids::key(chunk), blob)));
        self.writer.end_stripe().map_err(from_orc)
    }

    fn finish(mut self: Box<Self>) -> Result<ChecksumWriter> {
        self.metadata.extend(self.events.into_iter().flat_map(Events::footer));
        let metadata: Vec<_> =
            self.metadata.iter().map(|(key, value)| (key.as_str(), value.as_slice())).collect();
        self.writer.finish(&metadata).map_err(from_orc)
    }
}
