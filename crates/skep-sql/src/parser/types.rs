//! SQL's types, in both directions.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{
    ArrayElemTypeDef, CharacterLength, DataType as Sql, ExactNumberInfo, Ident, TimezoneInfo,
};
use datafusion::sql::sqlparser::keywords::{
    ALL_KEYWORDS, ALL_KEYWORDS_INDEX, Keyword, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS,
};
use itertools::Itertools;
use skep_core::{CHAR_LENGTH_KEY, Result, Type, VARCHAR_LENGTH_KEY, bail, error};

use crate::errors::{near_name, to_datafusion};

const NAMES: [&str; 17] = [
    "MAP",
    "BOOLEAN",
    "TINYINT",
    "SMALLINT",
    "INT",
    "BIGINT",
    "FLOAT",
    "DOUBLE",
    "DECIMAL",
    "STRING",
    "CHAR",
    "VARCHAR",
    "BINARY",
    "DATE",
    "TIMESTAMP",
    "ARRAY",
    "STRUCT",
];

/// A nullable field of this type. `spell` gives a struct's fields their names.
pub(super) fn field_of(name: &str, ty: &Sql, spell: &dyn Fn(&Ident) -> String) -> Result<Field> {
    let of = |data_type| Field::new(name, data_type, true);
    let with_length = |key: &str, length: &u64| {
        of(DataType::Utf8).with_metadata([(key.into(), length.to_string())].into())
    };
    let timestamp =
        |zone: Option<&str>| DataType::Timestamp(TimeUnit::Microsecond, zone.map(Into::into));
    let custom = if let Sql::Custom(name, modifiers) = ty
        && modifiers.is_empty()
    {
        name.to_string()
    } else {
        String::new()
    };
    Ok(of(match ty {
        Sql::Boolean | Sql::Bool => DataType::Boolean,
        Sql::TinyInt(None) => DataType::Int8,
        Sql::SmallInt(None) => DataType::Int16,
        Sql::Int(None) | Sql::Integer(None) => DataType::Int32,
        Sql::BigInt(None) => DataType::Int64,
        Sql::Float(ExactNumberInfo::None) | Sql::Real => DataType::Float32,
        Sql::Double(ExactNumberInfo::None) | Sql::DoublePrecision => DataType::Float64,
        Sql::Decimal(digits) | Sql::Dec(digits) | Sql::Numeric(digits) => decimal(digits)?,
        Sql::String(None) | Sql::Text | Sql::Varchar(None) => DataType::Utf8,
        Sql::Char(Some(CharacterLength::IntegerLength { length, unit: None }))
        | Sql::Character(Some(CharacterLength::IntegerLength { length, unit: None })) => {
            return Ok(with_length(CHAR_LENGTH_KEY, length));
        }
        Sql::Varchar(Some(CharacterLength::IntegerLength { length, unit: None })) => {
            return Ok(with_length(VARCHAR_LENGTH_KEY, length));
        }
        Sql::Binary(None) | Sql::Varbinary(None) | Sql::Bytea => DataType::Binary,
        Sql::Date => DataType::Date32,
        Sql::Timestamp(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone)
        | Sql::TimestampNtz(None | Some(6)) => timestamp(None),
        Sql::Timestamp(None | Some(6), _) => timestamp(Some("UTC")),
        _ if custom == "timestamp_ltz" => timestamp(Some("UTC")),
        _ if custom == "byte" => DataType::Int8,
        _ if custom == "short" => DataType::Int16,
        Sql::Array(
            ArrayElemTypeDef::AngleBracket(item) | ArrayElemTypeDef::SquareBracket(item, None),
        ) => DataType::List(field_of("item", item, spell)?.into()),
        Sql::Map(key, value) => {
            let entry = vec![
                field_of("key", key, spell)?.with_nullable(false),
                field_of("value", value, spell)?,
            ];
            DataType::Map(Field::new_struct("entries", entry, false).into(), false)
        }
        Sql::Struct(fields, _) if fields.iter().all(|field| field.options.is_none()) => {
            let fields = fields.iter().map(|field| {
                let name = field
                    .field_name
                    .as_ref()
                    .ok_or_else(|| error!(Invalid, "each field of a STRUCT needs a name"))?;
                field_of(&spell(name), &field.field_type, spell)
            });
            DataType::Struct(fields.collect::<Result<_>>()?)
        }
        _ => bail!(
            Invalid,
            "the type {} is not supported{}",
            ty.to_string().to_uppercase(),
            near_name(&custom, NAMES)
        ),
    }))
}

fn decimal(digits: &ExactNumberInfo) -> Result<DataType> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::None => (10, 0),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    if !(1..=38).contains(&precision) || !(0..=precision as i64).contains(&scale) {
        bail!(
            Invalid,
            "a DECIMAL has a precision from 1 to 38, and a scale from 0 to its precision"
        );
    }
    Ok(DataType::Decimal128(precision as u8, scale as i8))
}

/// Gives CAST the types that columns have. DataFusion's others remain for expressions.
#[derive(Debug)]
pub(crate) struct CastTypes;

impl TypePlanner for CastTypes {
    fn plan_type_field(&self, ty: &Sql) -> datafusion::error::Result<Option<FieldRef>> {
        match field_of("", ty, &|name| name.value.clone()) {
            Ok(field) => Ok(Some(Arc::new(field.with_metadata(Default::default())))),
            Err(error) if matches!(ty, Sql::Custom(..) | Sql::Decimal(_)) => {
                Err(to_datafusion(error))
            }
            Err(_) => Ok(None),
        }
    }
}

/// The type as a statement would give it.
pub(crate) fn type_text(ty: &Type) -> String {
    match ty {
        Type::Array(item) => format!("array<{}>", type_text(&item.ty)),
        Type::Map { key, value } => format!("map<{},{}>", type_text(&key.ty), type_text(&value.ty)),
        Type::Struct(fields) => {
            let mut fields = fields
                .iter()
                .map(|field| format!("{}:{}", quoted(&field.name), type_text(&field.ty)));
            format!("struct<{}>", fields.join(","))
        }
        simple => simple.to_string().to_lowercase(),
    }
}

/// The name, in backticks if it needs them.
pub(crate) fn quoted(name: &str) -> String {
    let keyword =
        ALL_KEYWORDS.binary_search(&name.to_uppercase().as_str()).map(|at| ALL_KEYWORDS_INDEX[at]);
    let is_reserved = keyword.is_ok_and(|keyword| {
        use Keyword::{CHECK, CONSTRAINT, FALSE, IF, NULL, TRUE, UNIQUE};
        [
            RESERVED_FOR_COLUMN_ALIAS,
            RESERVED_FOR_TABLE_ALIAS,
            &[CHECK, CONSTRAINT, FALSE, IF, NULL, TRUE, UNIQUE],
        ]
        .iter()
        .any(|reserved| reserved.contains(&keyword))
    });
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain && !is_reserved { name.into() } else { format!("`{}`", name.replace('`', "``")) }
}
