//! Statements. Names in these types keep their spelling; those within `sqlparser`'s are folded.

use std::collections::BTreeMap;

use datafusion::arrow::datatypes::Field;
use datafusion::sql::sqlparser::ast::{Expr, Query, TableFactor, TableVersion};
use datafusion::sql::sqlparser::tokenizer::Span;
use skep::{CompactionKind, Isolation};
use skep_catalog::TableSpec;
use skep_core::Millis;

pub(crate) enum Statement {
    Query(Box<Query>),
    Explain { analyze: bool, statement: Box<Statement> },
    Show(Show),
    Insert(Box<Insert>),
    Change(Box<RowChange>),
    Truncate { table: Name, partition: PartitionSpec },
    CreateDatabase(CreateDatabase),
    DropDatabase { name: Word, if_exists: bool, cascade: bool },
    CreateTable(Box<CreateTable>),
    CreateView(Box<CreateView>),
    Drop { name: Name, is_view: bool, if_exists: bool, purge: bool },
    Undrop(Name),
    Alter { table: Name, action: Alteration },
    Compact { table: Name, partition: PartitionSpec, kind: CompactionKind, wait: bool },
    Vacuum { table: Name, retain: Option<Millis>, dry_run: bool },
    Restore { table: Name, version: Box<TableVersion> },
    Fsck { table: Name, dry_run: bool },
    Refresh(Name),
    RepairPartitions(Name),
    Abort(Vec<i64>),
    Use(Word),
    Set { key: String, value: String },
    Begin(Isolation),
    Commit,
    Rollback,
}

impl Statement {
    /// Whether it is reason enough to create a warehouse.
    pub(crate) fn creates(&self) -> bool {
        matches!(self, Self::CreateDatabase(_) | Self::CreateTable(_) | Self::CreateView(_))
    }

    /// Its name, if it cannot be a part of a longer transaction.
    pub(crate) fn needs_own_transaction(&self) -> Option<&'static str> {
        Some(match self {
            Self::CreateDatabase(_) => "CREATE DATABASE",
            Self::DropDatabase { .. } | Self::Drop { .. } => "DROP",
            Self::Undrop(_) => "UNDROP",
            Self::Alter { action: Alteration::Rename(_), .. } => "RENAME TO",
            Self::Alter { action: Alteration::SetLocation(_), .. } => "SET LOCATION",
            Self::Alter { action: Alteration::AddPartitions { .. }, .. } => "ADD PARTITION",
            Self::Alter { action: Alteration::DropPartitions { .. }, .. } => "DROP PARTITION",
            Self::Compact { .. } => "a compaction",
            Self::Vacuum { .. } => "VACUUM",
            Self::Fsck { .. } => "FSCK REPAIR TABLE",
            _ => return None,
        })
    }

    pub(crate) fn gives_rows(&self) -> bool {
        matches!(
            self,
            Self::Query(_)
                | Self::Explain { .. }
                | Self::Show(_)
                | Self::Vacuum { dry_run: true, .. }
                | Self::Fsck { .. }
        )
    }
}

#[derive(Clone)]
pub(crate) struct Word {
    pub(crate) text: String,
    pub(crate) span: Span,
}

/// Of a table or a view.
#[derive(Clone)]
pub(crate) struct Name {
    pub(crate) database: Option<String>,
    pub(crate) table: String,
    pub(crate) span: Span,
}

/// Partition columns, some with values. Empty if there was no PARTITION clause.
pub(crate) type PartitionSpec = Vec<(Word, Option<Expr>)>;

pub(crate) enum Show {
    Databases { like: Option<String> },
    Tables { database: Option<Word>, like: Option<String>, which: Listed },
    Partitions { table: Name, partition: PartitionSpec },
    Properties { table: Name, key: Option<String> },
    Create(Name),
    Columns(Name),
    Snapshot(Name),
    History { table: Name, limit: Option<u64> },
    Transactions,
    Locks { table: Option<Name> },
    Compactions,
    Table { table: Name, extended: bool },
    Query(Box<Query>),
    Database { name: Word, extended: bool },
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Listed {
    All,
    Views,
    Dropped,
}

pub(crate) struct Insert {
    pub(crate) table: Name,
    pub(crate) overwrite: bool,
    pub(crate) partition: PartitionSpec,
    pub(crate) columns: Vec<Word>,
    pub(crate) by_name: bool,
    pub(crate) source: Query,
}

/// MERGE. UPDATE and DELETE are one with no source and a single clause.
pub(crate) struct RowChange {
    pub(crate) operation: &'static str,
    pub(crate) table: Name,
    pub(crate) alias: Option<String>,
    pub(crate) source: Option<(TableFactor, Expr)>,
    pub(crate) clauses: Vec<Clause>,
    pub(crate) evolves_schema: bool,
}

pub(crate) struct Clause {
    pub(crate) when: When,
    pub(crate) condition: Option<Expr>,
    pub(crate) action: Action,
    pub(crate) values: Assigned,
    pub(crate) span: Span,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum When {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    Insert,
    Update,
    Delete,
}

pub(crate) enum Assigned {
    /// Each column takes the source's of the same name.
    Star,
    /// One for each of the table's columns.
    InOrder(Vec<Expr>),
    /// Each name may have the table's before it.
    Named(Vec<(Vec<Word>, Expr)>),
}

pub(crate) struct CreateDatabase {
    pub(crate) name: Word,
    pub(crate) if_not_exists: bool,
    pub(crate) location: Option<String>,
    pub(crate) comment: Option<String>,
    pub(crate) properties: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfExists {
    Fail,
    Keep,
    Replace,
}

pub(crate) struct CreateTable {
    pub(crate) name: Name,
    pub(crate) if_exists: IfExists,
    pub(crate) columns: Vec<Field>,
    pub(crate) spec: TableSpec,
    pub(crate) location: Option<String>,
    pub(crate) like: Option<Name>,
    pub(crate) query: Option<Query>,
}

pub(crate) struct CreateView {
    pub(crate) name: Name,
    pub(crate) if_exists: IfExists,
    pub(crate) columns: Vec<Word>,
    pub(crate) spec: TableSpec,
    pub(crate) query: Query,
    pub(crate) query_text: String,
}

pub(crate) struct ColumnDef {
    pub(crate) field: Field,
    pub(crate) comment: Option<String>,
}

pub(crate) enum Alteration {
    Rename(Name),
    AddColumns(Vec<ColumnDef>),
    DropColumns {
        names: Vec<Word>,
        if_exists: bool,
    },
    RenameColumn {
        name: Word,
        to: String,
    },
    /// Hive's CHANGE, which gives a name and a type whether or not they differ.
    ChangeColumn {
        name: Word,
        to: ColumnDef,
    },
    Widen {
        name: Word,
        to: Field,
    },
    CommentColumn {
        name: Word,
        comment: String,
    },
    DropNotNull(Word),
    SetProperties(BTreeMap<String, String>),
    UnsetProperties {
        keys: Vec<String>,
        if_exists: bool,
    },
    SetLocation(String),
    AddPartitions {
        specs: Vec<PartitionSpec>,
        if_not_exists: bool,
    },
    DropPartitions {
        specs: Vec<PartitionSpec>,
        if_exists: bool,
    },
}
