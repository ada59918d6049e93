//! The data files that a version lists: where they are, their partitions and their statistics.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use roaring::RoaringTreemap;
use serde_json::Value;
use skep_core::{Column, ColumnBounds, Millis, PartitionPath, Result, Scalar, Type, bail, error};
use skep_layout::{TableDir, bounds, partition};
use skep_reader::LoggedFile;
use skep_text::parse_value;

use super::ForeignVersion;
use crate::actions::{Add, Descriptor, PartitionValues};

/// delta-rs puts a decimal's bounds through a double, which keeps this many digits.
const DOUBLE_DIGITS: u8 = 15;
/// Writers cut a time to milliseconds, and Spark cuts the seconds off an old offset from UTC.
const TIME_MARGIN_MICROS: i128 = 60_000_000;

/// A data file of another writer's table.
pub struct ForeignFile<'a> {
    version: &'a ForeignVersion,
    path: String,
    partition: PartitionPath,
    size: u64,
    modified: Millis,
    rows: Option<u64>,
    bounds: Vec<ColumnBounds>,
    vector: Option<Descriptor>,
}

impl ForeignVersion {
    /// Its files, by partition and then oldest first.
    pub fn files(&self) -> Result<Vec<ForeignFile<'_>>> {
        self.files_with_bounds(&[])
    }

    /// The partitions that have a file, in order.
    pub fn partitions(&self) -> Result<Vec<PartitionPath>> {
        let paths = BTreeSet::from_iter(self.files()?.into_iter().map(|file| file.partition));
        Ok(paths.into_iter().collect())
    }

    pub(super) fn files_with_bounds(&self, columns: &[&Column]) -> Result<Vec<ForeignFile<'_>>> {
        let mut files = Vec::new();
        self.snapshot.for_each_file(|add| self.file(&add, columns).map(|it| files.push(it)))?;
        files.sort_by(|a, b| {
            (&a.partition, a.modified, &a.path).cmp(&(&b.partition, b.modified, &b.path))
        });
        Ok(files)
    }

    pub(super) fn file(&self, add: &Add, columns: &[&Column]) -> Result<ForeignFile<'_>> {
        let path = path_of_uri(&self.log.dir, &add.path)?;
        // Statistics only save work, so those that make no sense are passed over.
        let stats = add.stats.as_ref().filter(|_| !columns.is_empty());
        let stats: Value = stats.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let bounds = columns
            .iter()
            .filter_map(|column| bounds_in(&stats, self.mapping.name_of(column), column));
        Ok(ForeignFile {
            version: self,
            partition: self.partition(&add.partition_values).map_err(|why| why.context(&path))?,
            path,
            size: add.size,
            modified: add.modification_time,
            rows: stats["numRecords"].as_u64(),
            bounds: bounds.collect(),
            vector: add.deletion_vector.clone(),
        })
    }

    /// The protocol makes the empty string NULL, but Spark and delta-rs keep it in a column of text.
    fn partition(&self, values: &PartitionValues) -> Result<PartitionPath> {
        let name = |column: &Column| {
            let text = values.get(self.mapping.name_of(column));
            let is_text = matches!(column.ty, Type::String | Type::Varchar(_));
            let text = text.and_then(Option::as_deref).filter(|text| is_text || !text.is_empty());
            let value = parse_value(column, text)
                .map_err(|why| why.context(format!("partition column '{}'", column.name)))?;
            partition::name_of(column, &value, 0)
        };
        Ok(self.table.partition_columns().map(name).collect::<Result<Vec<_>>>()?.join("/"))
    }
}

impl LoggedFile for ForeignFile<'_> {
    fn path(&self) -> &str {
        &self.path
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn partition(&self) -> &PartitionPath {
        &self.partition
    }

    fn rows(&self) -> Option<u64> {
        self.rows
    }

    fn bounds(&self, column: &Column) -> Option<ColumnBounds> {
        self.bounds.iter().find(|bounds| bounds.column == column.id).cloned()
    }

    fn deleted(&self) -> Result<RoaringTreemap> {
        let Some(vector) = &self.vector else { return Ok(RoaringTreemap::new()) };
        self.version.snapshot.vector(vector).map_err(|why| why.context(&self.path))
    }
}

/// The file that a log names by a URI. One with a scheme is outside the table, as in a shallow clone.
pub(super) fn path_of_uri(dir: &TableDir, uri: &str) -> Result<String> {
    let decoded = |text: &str| match percent_decode_str(text).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err(error!(Damaged, "the path {uri} in the Delta log is not UTF-8")),
    };
    match uri.split_once(":/").filter(|it| it.0.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
        None if uri.starts_with('/') => decoded(uri),
        None => Ok(dir.path_of(&decoded(uri)?)),
        Some(("file", path)) if !path.starts_with('/') || path.starts_with("//") => {
            Ok(format!("/{}", decoded(path.trim_start_matches('/'))?))
        }
        Some(("s3" | "s3a", path)) => Ok(format!("s3:/{}", decoded(path)?)),
        Some(_) => bail!(Invalid, "the Delta log names {uri}, which is where Skep cannot read"),
    }
}

/// Writers leave NaN out of bounds, and count the NULLs of nested values in different ways.
fn bounds_in(stats: &Value, name: &str, column: &Column) -> Option<ColumnBounds> {
    let nulls = stats["nullCount"][name].as_u64().filter(|_| column.ty.children().is_empty())?;
    let bound = |side: &str| {
        let text = match &stats[side][name] {
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => return None,
        };
        bounds::scalar_of(&parse_value(column, Some(&text)).ok()?)
    };
    let (min, max) = match (&column.ty, bound("minValues"), bound("maxValues")) {
        (Type::Float | Type::Double, ..) => (None, None),
        (Type::Decimal { precision, .. }, ..) if *precision > DOUBLE_DIGITS => (None, None),
        (Type::Timestamp | Type::TimestampWithLocalTimeZone, min, max) => {
            let moved = |bound, by| match bound {
                Some(Scalar::Integer(micros)) => Some(Scalar::Integer(micros + by)),
                _ => None,
            };
            (moved(min, -TIME_MARGIN_MICROS), moved(max, TIME_MARGIN_MICROS))
        }
        // It may be only the beginning of the greatest, and perhaps a mark that is not above all else.
        (_, min, Some(Scalar::Text(max))) => {
            let start = max.trim_end_matches(char::REPLACEMENT_CHARACTER);
            (min, Some(Scalar::Text(format!("{start}{}", char::MAX))))
        }
        (_, min, max) => (min, max),
    };
    Some(ColumnBounds { column: column.id, nulls, min, max })
}
