//! How the columns of a table that another Delta writer began are found in its files.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Delta's `delta.columnMapping.mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MappingMode {
    /// The log gives no physical names, so they are the columns' own.
    None,
    /// By physical name.
    Name,
    /// By Parquet field id, which is the column's id.
    Id,
}

/// What a table's columns are called in its files, whatever they are called now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnMapping {
    /// The mode that the other writer set.
    pub mode: MappingMode,
    /// The physical name of each column and struct field, by its id.
    pub names: BTreeMap<u32, String>,
}
