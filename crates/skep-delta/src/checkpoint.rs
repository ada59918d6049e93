//! Classic checkpoints: one Parquet file with a row for each action. Its footer has a checksum of them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Boolean, Int32, Int64, Utf8};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use arrow::json::writer::LineDelimited;
use arrow::json::{ReaderBuilder, WriterBuilder};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use skep_core::{Result, bail};
use skep_layout::from_parquet;

use crate::actions::{Action, from_lines, to_lines};

const CHECKSUM_KEY: &str = "skep.checksum";

fn field(name: &str, data_type: DataType) -> Field {
    Field::new(name, data_type, true)
}

fn group<const N: usize>(name: &str, fields: [Field; N]) -> Field {
    Field::new_struct(name, Vec::from(fields), true)
}

fn list(name: &str) -> Field {
    Field::new_list(name, field("element", Utf8), true)
}

fn map(name: &str) -> Field {
    let key = Field::new("key", Utf8, false);
    Field::new_map(name, "key_value", key, field("value", Utf8), false, true)
}

fn schema() -> Schema {
    let vector = group(
        "deletionVector",
        [
            field("storageType", Utf8),
            field("pathOrInlineDv", Utf8),
            field("offset", Int32),
            field("sizeInBytes", Int32),
            field("cardinality", Int64),
        ],
    );
    let add = [
        field("path", Utf8),
        map("partitionValues"),
        field("size", Int64),
        field("modificationTime", Int64),
        field("dataChange", Boolean),
        field("stats", Utf8),
        map("tags"),
        vector.clone(),
    ];
    let remove = [
        field("path", Utf8),
        field("deletionTimestamp", Int64),
        field("dataChange", Boolean),
        field("extendedFileMetadata", Boolean),
        map("partitionValues"),
        field("size", Int64),
        vector,
    ];
    let metadata = [
        field("id", Utf8),
        field("name", Utf8),
        field("description", Utf8),
        group("format", [field("provider", Utf8), map("options")]),
        field("schemaString", Utf8),
        list("partitionColumns"),
        field("createdTime", Int64),
        map("configuration"),
    ];
    let protocol = [
        field("minReaderVersion", Int32),
        field("minWriterVersion", Int32),
        list("readerFeatures"),
        list("writerFeatures"),
    ];
    Schema::new(vec![
        group("txn", [field("appId", Utf8), field("version", Int64), field("lastUpdated", Int64)]),
        group("add", add),
        group("remove", remove),
        group("metaData", metadata),
        group("protocol", protocol),
    ])
}

fn checksum(lines: &str) -> String {
    crc32fast::hash(lines.as_bytes()).to_string()
}

pub(crate) fn encode(actions: &[Action]) -> Result<Vec<u8>> {
    let (schema, lines) = (Arc::new(schema()), to_lines(actions)?);
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(Some(vec![KeyValue::new(CHECKSUM_KEY.into(), checksum(&lines))]));
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)
        .map_err(from_parquet)?;
    for rows in ReaderBuilder::new(schema).build(lines.as_bytes())? {
        writer.write(&rows?).map_err(from_parquet)?;
    }
    writer.into_inner().map_err(from_parquet)
}

/// Its actions, and whether Skep wrote it. Another program may have, since a checkpoint takes no commit.
pub(crate) fn decode(bytes: Bytes) -> Result<(Vec<Action>, bool)> {
    // The Parquet reader can panic on a damaged file, and no checksum has vouched for this one yet.
    let Ok(read) = std::panic::catch_unwind(|| read_lines(bytes)) else {
        bail!(Damaged, "it is not a sound Parquet file")
    };
    let (lines, recorded) = read?;
    let actions = from_lines(&lines)?;
    match &recorded {
        Some(recorded) if *recorded != checksum(&to_lines(&actions)?) => {
            bail!(Damaged, "it fails its checksum")
        }
        _ => Ok((actions, recorded.is_some())),
    }
}

/// Its rows as JSON, and its checksum if it has one.
fn read_lines(bytes: Bytes) -> Result<(Vec<u8>, Option<String>)> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(bytes).map_err(from_parquet)?;
    let mut pairs = reader.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    let recorded = pairs.find(|pair| pair.key == CHECKSUM_KEY).and_then(|pair| pair.value.clone());
    Ok((lines_of(reader.build().map_err(from_parquet)?)?, recorded))
}

/// Rows as lines of JSON.
pub(crate) fn lines_of(
    batches: impl IntoIterator<Item = Result<RecordBatch, ArrowError>>,
) -> Result<Vec<u8>> {
    // A NULL partition value would else be left out of its map.
    let mut lines =
        WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    for rows in batches {
        lines.write(&rows?)?;
    }
    lines.finish()?;
    Ok(lines.into_inner())
}
