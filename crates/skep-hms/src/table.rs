//! What a metastore says of a table. It can be saved, to be used where that metastore is out of reach.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_core::{Format, Result, TableKind, TableName, bail};

use crate::wire::{Struct, Value};

/// A table at one snapshot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HiveTable {
    /// Its name.
    pub name: TableName,
    /// Its directory, as a URI.
    pub location: String,
    /// Full ACID, insert-only or plain.
    pub kind: TableKind,
    /// ORC or Parquet.
    pub format: Format,
    /// The columns that files hold.
    pub columns: Vec<HiveColumn>,
    /// The others, outermost first.
    pub partition_columns: Vec<HiveColumn>,
    /// Its buckets, if any.
    pub buckets: Option<HiveBuckets>,
    /// Its comment.
    pub comment: Option<String>,
    /// The writes that the snapshot sees, in Hive's form. Empty for a plain table.
    pub valid_write_ids: String,
    /// The same for transactions.
    pub valid_txns: String,
    /// One, with no values, if it has no partition columns.
    pub partitions: Vec<HivePartition>,
}

/// A column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HiveColumn {
    /// Its name.
    pub name: String,
    /// Its type, for [`parse_type`](crate::parse_type).
    #[serde(rename = "type")]
    pub ty: String,
    /// Its comment.
    pub comment: Option<String>,
}

/// How a table is bucketed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HiveBuckets {
    /// The columns that are hashed.
    pub columns: Vec<String>,
    /// The number of buckets.
    pub count: u32,
    /// The property `bucketing_version`.
    pub version: String,
    /// Whether each bucket is sorted.
    pub is_sorted: bool,
}

/// A partition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HivePartition {
    /// One for each partition column, with Hive's own name for NULL.
    pub values: Vec<String>,
    /// Its directory, as a URI.
    pub location: String,
    /// The size of its files when Hive last counted them.
    pub total_size: Option<u64>,
    /// The size of each file that the snapshot reads, by its path in the directory. The metastore does
    /// not know them, but whoever can list the directory may add them.
    pub files: Option<BTreeMap<String, u64>>,
}

impl HiveTable {
    /// From Thrift's `Table`, with no snapshot and none of its partitions. `None` for a view.
    pub(crate) fn decode(name: &TableName, table: &Struct) -> Result<Option<Self>> {
        if table.text(12)?.as_deref() == Some("VIRTUAL_VIEW") {
            return Ok(None);
        }
        let (storage, parameter) = (table.get(7)?.fields()?, |key| table.parameter(9, key));
        let input_format = parameter("storage_handler")?.or(storage.text(3)?).unwrap_or_default();
        let format = match input_format.rsplit('.').next() {
            Some("OrcInputFormat") => Format::Orc,
            Some("MapredParquetInputFormat") => Format::Parquet,
            _ => bail!(
                Invalid,
                "{name} is read by '{input_format}', and Skep reads only ORC and Parquet; have Hive \
                 copy it to a table that is STORED AS ORC"
            ),
        };
        // Spark enters these as Parquet tables, whose files would show deleted rows.
        let provider = parameter("spark.sql.sources.provider")?.unwrap_or_default().to_lowercase();
        if !matches!(provider.as_str(), "" | "hive" | "orc" | "parquet") {
            bail!(Invalid, "{name} is a {provider} table, which only its own directory describes");
        }
        let is = |key, value: &str| {
            parameter(key).map(|it| it.is_some_and(|it| it.eq_ignore_ascii_case(value)))
        };
        let kind =
            match (is("transactional", "true")?, is("transactional_properties", "insert_only")?) {
                (false, _) => TableKind::Plain,
                (true, true) => TableKind::InsertOnly,
                (true, false) => TableKind::FullAcid,
            };
        let count = storage.0.get(&6).map_or(Ok(0), Value::int)?;
        let buckets = HiveBuckets {
            columns: storage.list(8, Value::text)?,
            count: u32::try_from(count).unwrap_or(0),
            version: parameter("bucketing_version")?.unwrap_or("1".into()),
            is_sorted: !storage.list(9, Ok)?.is_empty(),
        };
        let whole = HivePartition::at(Vec::new(), storage, parameter("totalSize")?)?;
        Ok(Some(Self {
            name: name.clone(),
            location: whole.location.clone(),
            kind,
            format,
            columns: storage.list(1, HiveColumn::decode)?,
            partition_columns: table.list(8, HiveColumn::decode)?,
            buckets: Some(buckets).filter(|it| it.count > 0 && !it.columns.is_empty()),
            comment: parameter("comment")?,
            valid_write_ids: String::new(),
            valid_txns: String::new(),
            partitions: vec![whole],
        }))
    }
}

impl HiveColumn {
    fn decode(column: &Value) -> Result<Self> {
        let column = column.fields()?;
        let comment = column.text(3)?.filter(|comment| !comment.is_empty());
        Ok(Self { name: column.get(1)?.text()?, ty: column.get(2)?.text()?, comment })
    }
}

impl HivePartition {
    /// From Thrift's `Partition`.
    pub(crate) fn decode(partition: &Struct) -> Result<Self> {
        let (values, storage) = (partition.list(1, Value::text)?, partition.get(6)?.fields()?);
        Self::at(values, storage, partition.parameter(7, "totalSize")?)
    }

    fn at(values: Vec<String>, storage: &Struct, total_size: Option<String>) -> Result<Self> {
        let total_size = total_size.and_then(|size| size.parse().ok());
        Ok(Self { values, location: storage.get(2)?.text()?, total_size, files: None })
    }
}
