//! A table's definition as Delta's `metaData` and `protocol`.

use std::collections::{BTreeMap, BTreeSet};

use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde_json::{Map, Value, json};
use skep_core::{
    Column, DeltaSettings, MappingMode, Millis, Result, Settings, TableDef, Type, fold_case,
};
use skep_layout::partition;
use uuid::Uuid;

use crate::actions::{FileFormat, Metadata, PartitionValues, Protocol};

pub(crate) const MAPPING_MODE: &str = "delta.columnMapping.mode";
pub(crate) const LAST_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
pub(crate) const COLUMN_ID: &str = "delta.columnMapping.id";
pub(crate) const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
pub(crate) const COLUMN_MAPPING: &str = "columnMapping";
pub(crate) const DELETION_VECTORS: &str = "deletionVectors";
const TIMESTAMP_NTZ: &str = "timestampNtz";
/// The one feature here that concerns only writers. Delta counts NOT NULL under it.
const INVARIANTS: &str = "invariants";

/// A table as one log presents it.
#[derive(Clone, Copy)]
pub(crate) struct Presentation<'a> {
    pub(crate) table: &'a TableDef,
    pub(crate) settings: DeltaSettings,
    pub(crate) log_id: Uuid,
    /// Whether readers find columns by their ids, as Skep does, or by an adopted table's physical names.
    pub(crate) is_mapped: bool,
}

impl Metadata {
    pub(crate) fn is_mapped(&self) -> bool {
        self.configuration.get(MAPPING_MODE).is_some_and(|mode| mode != "none")
    }
}

/// Whether an adopted table's files call a column otherwise than the table does.
pub(crate) fn has_physical_names(table: &TableDef) -> bool {
    table.mapping.as_ref().is_some_and(|mapping| {
        mapping.mode != MappingMode::None
            || table.columns.iter().any(|column| mapping.name_of(column) != column.name)
    })
}

impl Presentation<'_> {
    /// The name under which statistics and partition values go. Once mapped it is one that no file has,
    /// so that a reader which falls back on names cannot take a dropped column for its successor.
    pub(crate) fn physical_name(&self, column: &Column) -> String {
        if let Some(mapping) = &self.table.mapping {
            return mapping.name_of(column).into();
        }
        let id = Uuid::from_u64_pair(self.log_id.as_u64_pair().0, column.id.into());
        if self.is_mapped { format!("col-{id}") } else { column.name.clone() }
    }

    /// To Delta, the empty string as a partition value is NULL.
    fn is_nullable(&self, column: &Column) -> bool {
        let is_text = matches!(column.ty, Type::String | Type::Char(_) | Type::Varchar(_));
        column.nullable || (is_text && self.table.partition_by.contains(&column.id))
    }

    /// The least that readers and writers need, and no less than the log asked for `before`.
    pub(crate) fn protocol(&self, before: &Protocol, has_new_vectors: bool) -> Protocol {
        fn has_ntz(column: &Column) -> bool {
            column.ty == Type::Timestamp || column.ty.children().into_iter().any(has_ntz)
        }
        let columns = &self.table.columns;
        let mut features = before.writer_features.clone().unwrap_or_default();
        let used = [
            (COLUMN_MAPPING, self.is_mapped),
            (DELETION_VECTORS, has_new_vectors),
            (TIMESTAMP_NTZ, columns.iter().any(has_ntz)),
            (INVARIANTS, columns.iter().any(|column| !self.is_nullable(column))),
        ];
        features.extend(used.into_iter().filter(|it| it.1).map(|(name, _)| name.to_owned()));
        let needed = match features.contains(DELETION_VECTORS) || features.contains(TIMESTAMP_NTZ) {
            true => 3,
            false => 1 + u8::from(self.is_mapped),
        };
        let reader = needed.max(before.min_reader_version).max(self.settings.min_reader_version);
        let needed = match reader {
            1 => 2,
            2 => 5,
            _ => 7,
        };
        let writer = needed.max(before.min_writer_version).max(self.settings.min_writer_version);
        // Reader version 2 is that feature by another name.
        features.extend((reader == 2).then(|| COLUMN_MAPPING.into()));
        let of_readers = [COLUMN_MAPPING, DELETION_VECTORS, TIMESTAMP_NTZ].map(String::from);
        let of_readers = of_readers.into_iter().filter(|name| features.contains(name));
        let of_readers = of_readers.chain(before.reader_features.iter().flatten().cloned());
        Protocol {
            min_reader_version: reader,
            min_writer_version: writer,
            reader_features: (reader == 3).then(|| BTreeSet::from_iter(of_readers)),
            writer_features: (writer == 7).then_some(features),
        }
    }

    pub(crate) fn metadata(
        &self,
        protocol: &Protocol,
        before: Option<&Metadata>,
        now: Millis,
    ) -> Metadata {
        let table = self.table;
        Metadata {
            id: before.map_or_else(|| self.log_id.to_string(), |it| it.id.clone()),
            name: Some(table.name.table.clone()),
            description: table.comment.clone(),
            format: FileFormat { provider: "parquet".into(), options: BTreeMap::new() },
            schema_string: self.struct_of(&table.columns).to_string(),
            partition_columns: table.partition_columns().map(|it| it.name.clone()).collect(),
            created_time: before.map_or(Some(now), |it| it.created_time),
            configuration: self.configuration(protocol),
        }
    }

    /// The user's own properties, and those of Delta's that are true of the log. That leaves out
    /// `delta.enableChangeDataFeed`, on which readers would expect change files.
    fn configuration(&self, protocol: &Protocol) -> BTreeMap<String, String> {
        let mut properties = self.table.properties.clone();
        let has_retention =
            properties.keys().any(|key| fold_case(key) == "delta.deletedfileretentionduration");
        properties.retain(|key, _| !Settings::is_reserved(key));
        let mut set = |key: &str, value: String| properties.insert(key.into(), value);
        if has_retention {
            let seconds = self.settings.retention / 1000;
            set("delta.deletedFileRetentionDuration", format!("interval {seconds} seconds"));
        }
        let has_vectors = protocol.reader_features.iter().any(|it| it.contains(DELETION_VECTORS));
        if has_vectors || !self.settings.deletion_vectors {
            set("delta.enableDeletionVectors", self.settings.deletion_vectors.to_string());
        }
        if self.is_mapped {
            let last_id = self.table.next_column_id.saturating_sub(1);
            let by_name = self.table.mapping.as_ref().is_some_and(|it| it.mode != MappingMode::Id);
            set(MAPPING_MODE, if by_name { "name" } else { "id" }.into());
            set(LAST_COLUMN_ID, last_id.to_string());
        }
        properties
    }

    fn struct_of(&self, columns: &[Column]) -> Value {
        let field = |column: &Column| {
            let mut metadata = Map::new();
            metadata.extend(column.comment.iter().map(|text| ("comment".into(), json!(text))));
            if self.is_mapped {
                let name = self.physical_name(column);
                metadata.insert(COLUMN_ID.into(), column.id.into());
                metadata.insert(PHYSICAL_NAME.into(), name.into());
            }
            let (name, ty) = (&column.name, self.type_of(&column.ty));
            let nullable = self.is_nullable(column);
            json!({ "name": name, "type": ty, "nullable": nullable, "metadata": metadata })
        };
        json!({ "type": "struct", "fields": Vec::from_iter(columns.iter().map(field)) })
    }

    fn type_of(&self, ty: &Type) -> Value {
        match ty {
            Type::Boolean => "boolean".into(),
            Type::TinyInt => "byte".into(),
            Type::SmallInt => "short".into(),
            Type::Int => "integer".into(),
            Type::BigInt => "long".into(),
            Type::Float => "float".into(),
            Type::Double => "double".into(),
            Type::Decimal { precision, scale } => format!("decimal({precision},{scale})").into(),
            Type::String | Type::Char(_) | Type::Varchar(_) => "string".into(),
            Type::Binary => "binary".into(),
            Type::Date => "date".into(),
            Type::Timestamp => "timestamp_ntz".into(),
            Type::TimestampWithLocalTimeZone => "timestamp".into(),
            Type::Array(item) => json!({
                "type": "array",
                "elementType": self.type_of(&item.ty),
                "containsNull": item.nullable,
            }),
            Type::Map { key, value } => json!({
                "type": "map",
                "keyType": self.type_of(&key.ty),
                "valueType": self.type_of(&value.ty),
                "valueContainsNull": value.nullable,
            }),
            Type::Struct(fields) => self.struct_of(fields),
        }
    }

    pub(crate) fn partition_values(&self, path: &str) -> Result<PartitionValues> {
        let options = FormatOptions::new()
            .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.6f"))
            .with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.6fZ"));
        let value = |(depth, column)| {
            let value = partition::values_of(column, depth, [path])?;
            let text = ArrayFormatter::try_new(&value, &options)?.value(0).try_to_string()?;
            Ok((self.physical_name(column), value.is_valid(0).then_some(text)))
        };
        self.table.partition_columns().enumerate().map(value).collect()
    }
}
