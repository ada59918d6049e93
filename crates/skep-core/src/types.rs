//! Column types, and the one Arrow type in which each is stored and returned.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::{Result, bail, error, fold_case};

pub(crate) const MAX_NESTING: usize = 32;
const MAX_CHAR_LENGTH: u32 = 255;
const MAX_VARCHAR_LENGTH: u32 = 65_535;

/// The Arrow field metadata key that makes a string field a `CHAR` of the length given as its value.
pub const CHAR_LENGTH_KEY: &str = "skep.char";
/// The Arrow field metadata key that makes a string field a `VARCHAR` of the length given as its value.
pub const VARCHAR_LENGTH_KEY: &str = "skep.varchar";

/// A column's SQL type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the variants are SQL's type names")]
pub enum Type {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal { precision: u8, scale: i8 },
    String,
    Char(u32),
    Varchar(u32),
    Binary,
    Date,
    Timestamp,
    TimestampWithLocalTimeZone,
    Array(Box<Column>),
    Map { key: Box<Column>, value: Box<Column> },
    Struct(Vec<Column>),
}

/// A column, or a field nested in one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// Unique within the table and never reused, so that files outlive a rename or a drop.
    pub id: u32,
    /// The name as it was spelt.
    pub name: String,
    /// The type.
    #[serde(deserialize_with = "crate::checked::column_type")]
    pub ty: Type,
    /// Whether it accepts NULL.
    pub nullable: bool,
    /// The user's comment.
    pub comment: Option<String>,
}

impl Column {
    /// The column that holds every value of an Arrow field. It and its nested fields take their
    /// ids from `next_id`.
    pub fn from_field(field: &Field, next_id: &mut u32) -> Result<Self> {
        let column = Self::nested(field.name(), field, next_id, 0);
        let column = column.map_err(|why| why.context(format!("column '{}'", field.name())))?;
        Ok(Self { nullable: field.is_nullable(), ..column })
    }

    /// As [`from_field`](Self::from_field), for a column that is only looked at. One that has no type is a STRING.
    pub fn for_reading(field: &Field, next_id: &mut u32) -> Result<Self> {
        match field.data_type() {
            DataType::Null => {
                Self::from_field(&field.clone().with_data_type(DataType::Utf8), next_id)
            }
            _ => Self::from_field(field, next_id),
        }
    }

    fn nested(name: &str, field: &Field, next_id: &mut u32, depth: usize) -> Result<Self> {
        if depth > MAX_NESTING {
            bail!(Invalid, "types nest more than {MAX_NESTING} deep");
        }
        let id = *next_id;
        *next_id += 1;
        let mut child = |name: &str, field: &Field| Self::nested(name, field, next_id, depth + 1);
        let ty = match value_type(field.data_type()) {
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::ListView(item)
            | DataType::LargeListView(item)
            | DataType::FixedSizeList(item, _) => Type::Array(Box::new(child("item", item)?)),
            DataType::Map(entries, _) => match entries.data_type() {
                DataType::Struct(entry) if entry.len() == 2 => Type::Map {
                    key: Box::new(Self { nullable: false, ..child("key", &entry[0])? }),
                    value: Box::new(child("value", &entry[1])?),
                },
                _ => bail!(Invalid, "a map's entries must be a key and a value"),
            },
            DataType::Struct(fields) => {
                let names: HashSet<_> =
                    fields.iter().map(|field| fold_case(field.name())).collect();
                if fields.is_empty() || names.len() < fields.len() {
                    bail!(
                        Invalid,
                        "a struct needs at least one field, and no two with the same name"
                    );
                }
                Type::Struct(
                    fields.iter().map(|field| child(field.name(), field)).collect::<Result<_>>()?,
                )
            }
            other => primitive_type(other, field)?,
        };
        Ok(Self { id, name: name.into(), ty, nullable: true, comment: None })
    }

    /// The field as users see it.
    pub fn field(&self) -> Field {
        self.field_with(&|column| match column.ty {
            Type::Char(length) => [(CHAR_LENGTH_KEY.into(), length.to_string())].into(),
            Type::Varchar(length) => [(VARCHAR_LENGTH_KEY.into(), length.to_string())].into(),
            _ => HashMap::new(),
        })
    }

    /// The field with a file format's own metadata at every level.
    pub fn field_with(&self, metadata: &dyn Fn(&Column) -> HashMap<String, String>) -> Field {
        let data_type = match &self.ty {
            Type::Boolean => DataType::Boolean,
            Type::TinyInt => DataType::Int8,
            Type::SmallInt => DataType::Int16,
            Type::Int => DataType::Int32,
            Type::BigInt => DataType::Int64,
            Type::Float => DataType::Float32,
            Type::Double => DataType::Float64,
            Type::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale),
            Type::String | Type::Char(_) | Type::Varchar(_) => DataType::Utf8,
            Type::Binary => DataType::Binary,
            Type::Date => DataType::Date32,
            Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Type::TimestampWithLocalTimeZone => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            Type::Array(item) => DataType::List(Arc::new(item.field_with(metadata))),
            Type::Map { key, value } => {
                let entry = vec![key.field_with(metadata), value.field_with(metadata)];
                DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false)
            }
            Type::Struct(fields) => {
                DataType::Struct(fields.iter().map(|field| field.field_with(metadata)).collect())
            }
        };
        Field::new(&self.name, data_type, self.nullable).with_metadata(metadata(self))
    }
}

fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => value_type(values),
        DataType::RunEndEncoded(_, values) => value_type(values.data_type()),
        other => other,
    }
}

pub(crate) fn is_decimal(precision: u8, scale: i8) -> bool {
    (1..=38).contains(&precision) && (0..=precision as i8).contains(&scale)
}

fn primitive_type(data_type: &DataType, field: &Field) -> Result<Type> {
    use DataType::*;
    let length = |key: &str, most: u32| {
        let parse = |text: &String| text.parse().ok().filter(|length| (1..=most).contains(length));
        let length = field.metadata().get(key).map(parse);
        length
            .map(|length| {
                length.ok_or_else(|| error!(Invalid, "'{key}' must be a length from 1 to {most}"))
            })
            .transpose()
    };
    Ok(match *data_type {
        Boolean => Type::Boolean,
        Int8 => Type::TinyInt,
        Int16 | UInt8 => Type::SmallInt,
        Int32 | UInt16 => Type::Int,
        Int64 | UInt32 => Type::BigInt,
        UInt64 => Type::Decimal { precision: 20, scale: 0 },
        Float16 | Float32 => Type::Float,
        Float64 => Type::Double,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => {
            if !is_decimal(precision, scale) {
                bail!(
                    Invalid,
                    "a DECIMAL has a precision from 1 to 38, and a scale from 0 to its precision"
                );
            }
            Type::Decimal { precision, scale }
        }
        Utf8 | LargeUtf8 | Utf8View => {
            let (char, varchar) = (
                length(CHAR_LENGTH_KEY, MAX_CHAR_LENGTH)?,
                length(VARCHAR_LENGTH_KEY, MAX_VARCHAR_LENGTH)?,
            );
            char.map(Type::Char).or(varchar.map(Type::Varchar)).unwrap_or(Type::String)
        }
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Type::Binary,
        Date32 | Date64 => Type::Date,
        Timestamp(_, None) => Type::Timestamp,
        Timestamp(_, Some(_)) => Type::TimestampWithLocalTimeZone,
        Null => bail!(Invalid, "it holds only NULLs, and so has no type; give it one"),
        _ => bail!(Invalid, "Skep has no column type for Arrow's {data_type}"),
    })
}

/// The Arrow schema of these columns as users see it.
pub fn schema_of<'a>(columns: impl IntoIterator<Item = &'a Column>) -> SchemaRef {
    Arc::new(Schema::new(columns.into_iter().map(Column::field).collect::<Vec<_>>()))
}

impl Type {
    /// The columns directly inside it.
    pub fn children(&self) -> Vec<&Column> {
        match self {
            Type::Array(item) => vec![item],
            Type::Map { key, value } => vec![key, value],
            Type::Struct(fields) => fields.iter().collect(),
            _ => Vec::new(),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Boolean => f.write_str("BOOLEAN"),
            Type::TinyInt => f.write_str("TINYINT"),
            Type::SmallInt => f.write_str("SMALLINT"),
            Type::Int => f.write_str("INT"),
            Type::BigInt => f.write_str("BIGINT"),
            Type::Float => f.write_str("FLOAT"),
            Type::Double => f.write_str("DOUBLE"),
            Type::Decimal { precision, scale } => write!(f, "DECIMAL({precision},{scale})"),
            Type::String => f.write_str("STRING"),
            Type::Char(length) => write!(f, "CHAR({length})"),
            Type::Varchar(length) => write!(f, "VARCHAR({length})"),
            Type::Binary => f.write_str("BINARY"),
            Type::Date => f.write_str("DATE"),
            Type::Timestamp => f.write_str("TIMESTAMP"),
            Type::TimestampWithLocalTimeZone => f.write_str("TIMESTAMP WITH LOCAL TIME ZONE"),
            Type::Array(item) => write!(f, "ARRAY<{}>", item.ty),
            Type::Map { key, value } => write!(f, "MAP<{},{}>", key.ty, value.ty),
            Type::Struct(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|field| format!("{}:{}", field.name, field.ty)).collect();
                write!(f, "STRUCT<{}>", fields.join(","))
            }
        }
    }
}
