//! How the columns of a table that another Delta writer began are found in its files.
//!
//! Such a table may have files without field ids, so its readers go by physical names. A column keeps
//! its physical name for life, no later column gets it, and Skep too writes it into files.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Column, Type, fold_case};

/// Delta's `delta.columnMapping.mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MappingMode {
    /// The log gave no physical names, so they are the names that the columns had at first.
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
    /// Physical names by id, those of dropped columns too. A nested field that has none goes by its own.
    pub names: BTreeMap<u32, String>,
}

impl ColumnMapping {
    /// The physical name of a column or a nested field.
    pub fn name_of<'a>(&'a self, column: &'a Column) -> &'a str {
        self.names.get(&column.id).unwrap_or(&column.name)
    }

    /// The column with physical names at every level.
    pub fn physical(&self, column: &Column) -> Column {
        let inner = |column: &Column| Box::new(self.physical(column));
        let ty = match &column.ty {
            Type::Array(item) => Type::Array(inner(item)),
            Type::Map { key, value } => Type::Map { key: inner(key), value: inner(value) },
            Type::Struct(fields) => {
                Type::Struct(fields.iter().map(|it| self.physical(it)).collect())
            }
            other => other.clone(),
        };
        Column { name: self.name_of(column).into(), ty, comment: None, ..*column }
    }

    /// With a name for each of these columns that has none: its own if no file can have that.
    pub fn extended(&self, columns: &[Column]) -> Self {
        let mut names = self.names.clone();
        let mut taken = BTreeSet::from_iter(names.values().map(|name| fold_case(name)));
        for column in columns.iter().filter(|column| !self.names.contains_key(&column.id)) {
            // A log that maps its columns no longer says what the dropped ones were called.
            let mut name = match self.mode {
                MappingMode::None => column.name.clone(),
                _ => format!("col-skep-{}", column.id),
            };
            while !taken.insert(fold_case(&name)) {
                name = format!("{name}-{}", column.id);
            }
            names.insert(column.id, name);
        }
        Self { mode: self.mode, names }
    }

    /// For new columns that take the place of all others, in files that are all new.
    pub fn renewed(&self, columns: &[Column]) -> Self {
        Self { mode: self.mode, names: BTreeMap::new() }.extended(columns)
    }
}
