//! What the catalog stores about databases and tables.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

use crate::{
    Column, ColumnMapping, PartitionPath, Result, Settings, TableId, WriteId, bail, error,
    schema_of,
};

/// The form in which names are compared. They keep their spelling everywhere else.
pub fn fold_case(name: &str) -> String {
    name.to_lowercase()
}

/// A table's name within the warehouse.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    /// The database.
    pub database: String,
    /// The name within it.
    pub table: String,
}

impl TableName {
    /// The database that every warehouse has.
    pub const DEFAULT_DATABASE: &str = "default";

    /// Both parts under [`fold_case`].
    pub fn folded(&self) -> Self {
        Self { database: fold_case(&self.database), table: fold_case(&self.table) }
    }
}

/// Quotes a part only where it would not parse back otherwise.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |part: &str| match part.contains(['.', '`', '"']) {
            true => format!("`{}`", part.replace('`', "``")),
            false => part.to_owned(),
        };
        write!(f, "{}.{}", quoted(&self.database), quoted(&self.table))
    }
}

/// A database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatabaseDef {
    /// The name as it was spelt.
    pub name: String,
    /// Where its managed tables go, relative to the warehouse unless absolute.
    pub location: String,
    /// The user's comment.
    pub comment: Option<String>,
    /// The user's properties.
    pub properties: BTreeMap<String, String>,
}

/// The format of a table's data files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Format {
    /// Parquet files that any Parquet reader opens.
    #[default]
    Parquet,
    /// ORC files laid out as Hive lays them out.
    Orc,
    /// Delimited text. Only for plain tables.
    Csv,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Parquet => "parquet",
            Self::Orc => "orc",
            Self::Csv => "csv",
        })
    }
}

/// Which changes a table accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TableKind {
    /// Inserts, overwrites, updates and deletes.
    FullAcid,
    /// Inserts and overwrites. Its ORC files are plain ones.
    InsertOnly,
    /// A user's folder of ordinary files, which is listed for each scan, or another writer's Delta
    /// table. It has no transactions.
    Plain,
    /// A stored query. It has no directory.
    View,
}

impl TableKind {
    /// Whether commits say which files the table has.
    pub fn is_transactional(self) -> bool {
        matches!(self, Self::FullAcid | Self::InsertOnly)
    }
}

/// A view's query.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewDef {
    /// Its text, as it was typed.
    pub sql: String,
    /// The database of the names in it that give none.
    pub database: String,
    /// For each of the view's columns, the name of the query's column that it shows.
    pub outputs: Vec<String>,
}

/// Whose the table's directory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ownership {
    /// Skep's: dropping the table removes it.
    Managed,
    /// The user's: Skep removes only what it wrote there.
    External,
}

/// Hive's two bucket hash functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BucketingVersion {
    /// Java's hash codes, used before Hive 3.
    V1,
    /// Murmur3.
    V2,
}

/// How rows are spread over the files of a directory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucketing {
    /// The ids of the columns that are hashed.
    pub columns: Vec<u32>,
    /// The number of buckets.
    pub buckets: u16,
    /// The hash function.
    pub version: BucketingVersion,
}

/// A table as of one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableDef {
    /// The id.
    pub id: TableId,
    /// The name as it was spelt.
    pub name: TableName,
    /// Its directory, relative to the warehouse unless absolute.
    pub location: String,
    /// Whose that directory is.
    pub ownership: Ownership,
    /// Which changes it accepts.
    pub kind: TableKind,
    /// The format of its files.
    pub format: Format,
    /// All columns, in the order in which they are returned.
    pub columns: Vec<Column>,
    /// The ids of the partition columns, outermost directory first.
    pub partition_by: Vec<u32>,
    /// Its buckets, if any.
    pub bucketing: Option<Bucketing>,
    /// The id that the next new column gets.
    pub next_column_id: u32,
    /// Skep's properties and the user's own.
    pub properties: BTreeMap<String, String>,
    /// The user's comment.
    pub comment: Option<String>,
    /// Whether it was created `USING delta`.
    pub is_delta: bool,
    /// Set if another writer began its Delta log.
    pub mapping: Option<Arc<ColumnMapping>>,
    /// How a plain table's files are spelt, such as a CSV file's delimiter. Keys are in lower case.
    pub options: BTreeMap<String, String>,
    /// The partitions of a plain table that were dropped, and whose files are therefore not read.
    pub dropped_partitions: BTreeSet<PartitionPath>,
    /// The query, if it is a view.
    pub view: Option<ViewDef>,
    /// For a plain table outside the warehouse, the path of the warehouse that may change its folder.
    pub claimed_by: Option<String>,
    /// If it was adopted, the write ids that had files and had not committed.
    pub uncommitted_at_adoption: Vec<WriteId>,
}

impl TableDef {
    /// A managed, full ACID Parquet table of these columns that has no id and no directory yet.
    pub fn new(name: TableName, columns: Vec<Column>) -> Self {
        fn last_id(column: &Column) -> u32 {
            column.ty.children().into_iter().map(last_id).fold(column.id, u32::max)
        }
        Self {
            id: TableId(0),
            name,
            location: String::new(),
            ownership: Ownership::Managed,
            kind: TableKind::FullAcid,
            format: Format::default(),
            next_column_id: columns.iter().map(last_id).fold(0, u32::max) + 1,
            columns,
            partition_by: Vec::new(),
            bucketing: None,
            properties: BTreeMap::new(),
            comment: None,
            is_delta: false,
            mapping: None,
            options: BTreeMap::new(),
            dropped_partitions: BTreeSet::new(),
            view: None,
            claimed_by: None,
            uncommitted_at_adoption: Vec::new(),
        }
    }

    /// The Arrow schema of all columns.
    pub fn schema(&self) -> SchemaRef {
        schema_of(&self.columns)
    }

    /// The columns that files hold: all but the partition columns.
    pub fn data_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !self.partition_by.contains(&column.id))
    }

    /// The partition columns, outermost first.
    pub fn partition_columns(&self) -> impl Iterator<Item = &Column> {
        self.partition_by
            .iter()
            .filter_map(|id| self.columns.iter().find(|column| column.id == *id))
    }

    /// The column of this name, in any case.
    pub fn column(&self, name: &str) -> Result<&Column> {
        let wanted = fold_case(name);
        self.columns.iter().find(|column| fold_case(&column.name) == wanted).ok_or_else(|| {
            let names: Vec<_> = self.columns.iter().map(|column| column.name.as_str()).collect();
            error!(
                Invalid,
                "{} has no column '{name}'; its columns are {}",
                self.name,
                names.join(", ")
            )
        })
    }

    /// Whether it is another writer's Delta table, whose log says what its columns and files are.
    pub fn is_foreign(&self) -> bool {
        self.kind == TableKind::Plain && self.is_delta
    }

    /// Refuses a change to another writer's Delta table.
    pub fn check_not_foreign(&self) -> Result<()> {
        if self.is_foreign() {
            bail!(
                Invalid,
                "{name} is another writer's Delta table, which Skep only reads; to change it, stop \
                 that writer and run `skep adopt DIR --table {name}` on its folder",
                name = self.name
            );
        }
        Ok(())
    }

    /// What its properties ask for.
    pub fn settings(&self) -> Result<Settings> {
        Settings::parse(self)
    }
}

/// A checked change to the catalog, which a commit applies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CatalogChange {
    /// Adds a database.
    CreateDatabase(DatabaseDef),
    /// Removes the database of this name, which must hold no table by then.
    DropDatabase(String),
    /// Gives a table its first definition, or a new one.
    PutTable(Arc<TableDef>),
    /// Removes a table. With `purge`, a managed one skips the trash.
    DropTable {
        /// The table.
        table: TableId,
        /// Whether it may never be brought back.
        purge: bool,
    },
    /// Brings back a dropped table that the transaction has taken out of the trash.
    UndropTable(Arc<TableDef>),
}
