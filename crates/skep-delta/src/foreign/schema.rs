//! Another writer's `metaData` and `protocol` as a table's definition.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field, TimeUnit};
use serde::Deserialize;
use serde_json::{Map, Value};
use skep_core::{
    Column, ColumnMapping, Format, MappingMode, Result, TableDef, TableKind, Type,
    VARCHAR_LENGTH_KEY, bail, error,
};

use crate::actions::{Metadata, Protocol};
use crate::metadata::{COLUMN_ID, COLUMN_MAPPING, LAST_COLUMN_ID, MAPPING_MODE, PHYSICAL_NAME};

/// Where Spark keeps a CHAR or VARCHAR, which are strings to Delta.
pub(super) const SPARK_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";

/// What a log may ask of readers. Those for variants do no harm until a column has the type.
pub(super) const READER_FEATURES: [&str; 12] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "timestampWithoutTimezone",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

#[derive(Deserialize)]
pub(super) struct DeltaField {
    pub(super) name: String,
    #[serde(rename = "type")]
    pub(super) ty: DeltaType,
    pub(super) nullable: bool,
    #[serde(default)]
    pub(super) metadata: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum DeltaType {
    Struct {
        fields: Vec<DeltaField>,
    },
    Array {
        element_type: Box<DeltaType>,
        contains_null: bool,
    },
    Map {
        key_type: Box<DeltaType>,
        value_type: Box<DeltaType>,
        value_contains_null: bool,
    },
    #[serde(untagged)]
    Named(String),
}

pub(super) fn fields_of(metadata: &Metadata) -> Result<Vec<DeltaField>> {
    match serde_json::from_str(&metadata.schema_string) {
        Ok(DeltaType::Struct { fields }) if !fields.is_empty() => Ok(fields),
        Ok(_) => bail!(Invalid, "it has no columns"),
        Err(why) => bail!(Invalid, "its schema is not understood: {why}"),
    }
}

/// The table that these describe, with the name and the place of `entry`.
pub(super) fn define(
    entry: &TableDef,
    protocol: &Protocol,
    metadata: &Metadata,
) -> Result<(TableDef, ColumnMapping)> {
    let mut features = protocol.reader_features.iter().flatten();
    if let Some(feature) = features.find(|it| !READER_FEATURES.contains(&it.as_str())) {
        bail!(Invalid, "it needs the table feature '{feature}', which Skep lacks");
    }
    if metadata.format.provider != "parquet" {
        bail!(Invalid, "its files are {}, not Parquet", metadata.format.provider);
    }
    let (fields, mode) = (fields_of(metadata)?, mapping_mode(protocol, metadata)?);
    let last_id = metadata.configuration.get(LAST_COLUMN_ID).and_then(|id| id.parse().ok());
    let last_id = last_id.filter(|_| mode != MappingMode::None).unwrap_or(0);
    let next_id = fields.iter().map(DeltaField::last_id).fold(last_id, u64::max);
    let mut next_id = match i32::try_from(next_id.saturating_add(1)) {
        Ok(id) => id as u32,
        Err(_) => bail!(Invalid, "it has a column id of {next_id}"),
    };

    let (mut mapping, mut columns) = (ColumnMapping { mode, names: BTreeMap::new() }, Vec::new());
    for field in &fields {
        let arrow = field.to_arrow().map_err(|why| why.context(format!("column '{}'", field.name)));
        let mut column = Column::from_field(&arrow?, &mut next_id)?;
        field.describe(&mut column, &mut mapping)?;
        columns.push(column);
    }
    let mut table = TableDef {
        kind: TableKind::Plain,
        format: Format::Parquet,
        is_delta: true,
        columns,
        next_column_id: next_id,
        properties: metadata.configuration.clone(),
        comment: metadata.description.clone(),
        ..entry.clone()
    };
    skep_catalog::check_columns(&table)?;
    let partition = |name: &String| match table.column(name)? {
        // Spark and delta-rs spell its values in different ways.
        column if column.ty == Type::Binary || !column.ty.children().is_empty() => {
            bail!(Invalid, "Skep cannot read partitions by '{name}', which is a {}", column.ty)
        }
        column => Ok(column.id),
    };
    table.partition_by = metadata.partition_columns.iter().map(partition).collect::<Result<_>>()?;
    let mapping = mapping.extended(&table.columns);
    Ok((table, mapping))
}

/// The property counts only if the protocol has the feature.
fn mapping_mode(protocol: &Protocol, metadata: &Metadata) -> Result<MappingMode> {
    let has_feature = protocol.min_reader_version == 2
        || protocol.reader_features.iter().any(|features| features.contains(COLUMN_MAPPING));
    Ok(match metadata.configuration.get(MAPPING_MODE).filter(|_| has_feature).map(String::as_str) {
        None | Some("none") => MappingMode::None,
        Some("name") => MappingMode::Name,
        Some("id") => MappingMode::Id,
        Some(other) => bail!(Invalid, "Skep does not know the column mapping mode '{other}'"),
    })
}

impl DeltaField {
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }

    fn id(&self) -> Option<u64> {
        self.metadata.get(COLUMN_ID)?.as_u64()
    }

    fn last_id(&self) -> u64 {
        self.ty.fields().into_iter().map(Self::last_id).fold(self.id().unwrap_or(0), u64::max)
    }

    /// The length of a VARCHAR, if Skep has one so long.
    pub(super) fn varchar_length(&self) -> Option<u16> {
        let length = self.text(SPARK_TYPE)?.strip_prefix("varchar(")?.strip_suffix(')')?;
        length.parse().ok().filter(|length| *length > 0)
    }

    fn to_arrow(&self) -> Result<Field> {
        let length = self.varchar_length().map(|it| (VARCHAR_LENGTH_KEY.into(), it.to_string()));
        let field = Field::new(&self.name, self.ty.to_arrow()?, self.nullable);
        Ok(field.with_metadata(length.into_iter().collect()))
    }

    /// Gives the column what Arrow has no place for: its comment, its id and its physical name.
    fn describe(&self, column: &mut Column, mapping: &mut ColumnMapping) -> Result<()> {
        column.comment = self.text("comment").map(String::from);
        if mapping.mode != MappingMode::None {
            let id = self.id().and_then(|id| id.try_into().ok());
            let (id, name) = id.zip(self.text(PHYSICAL_NAME)).ok_or_else(|| {
                error!(Damaged, "column '{}' lacks its id or its physical name", self.name)
            })?;
            column.id = id;
            mapping.names.insert(id, name.into());
        }
        let mut inner = self.ty.fields().into_iter().zip(struct_fields(&mut column.ty));
        inner.try_for_each(|(field, column)| field.describe(column, mapping))
    }
}

/// As [`DeltaType::fields`].
fn struct_fields(ty: &mut Type) -> Vec<&mut Column> {
    match ty {
        Type::Struct(fields) => fields.iter_mut().collect(),
        Type::Array(item) => struct_fields(&mut item.ty),
        Type::Map { key, value } => {
            struct_fields(&mut key.ty).into_iter().chain(struct_fields(&mut value.ty)).collect()
        }
        _ => Vec::new(),
    }
}

impl DeltaType {
    /// The fields of the nearest structs, be they in arrays or maps.
    pub(super) fn fields(&self) -> Vec<&DeltaField> {
        match self {
            Self::Struct { fields } => fields.iter().collect(),
            Self::Array { element_type, .. } => element_type.fields(),
            Self::Map { key_type, value_type, .. } => {
                [key_type.fields(), value_type.fields()].concat()
            }
            Self::Named(_) => Vec::new(),
        }
    }

    fn to_arrow(&self) -> Result<DataType> {
        let field = |name, ty: &Self| ty.to_arrow().map(|ty| Field::new(name, ty, true));
        Ok(match self {
            Self::Struct { fields } => {
                DataType::Struct(fields.iter().map(DeltaField::to_arrow).collect::<Result<_>>()?)
            }
            Self::Array { element_type, .. } => DataType::List(field("item", element_type)?.into()),
            Self::Map { key_type, value_type, .. } => {
                let entry = vec![field("key", key_type)?, field("value", value_type)?];
                DataType::Map(Field::new_struct("entries", entry, false).into(), false)
            }
            Self::Named(name) => primitive(name)
                .ok_or_else(|| error!(Invalid, "Skep has no column type for Delta's {name}"))?,
        })
    }
}

fn primitive(name: &str) -> Option<DataType> {
    Some(match name {
        "boolean" => DataType::Boolean,
        "byte" => DataType::Int8,
        "short" => DataType::Int16,
        "integer" => DataType::Int32,
        "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "string" => DataType::Utf8,
        "binary" => DataType::Binary,
        "date" => DataType::Date32,
        "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        "timestamp_ntz" => DataType::Timestamp(TimeUnit::Microsecond, None),
        _ => {
            let digits = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            DataType::Decimal128(digits.0.trim().parse().ok()?, digits.1.trim().parse().ok()?)
        }
    })
}
