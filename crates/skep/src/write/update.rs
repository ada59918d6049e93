//! An update deletes each row's old version and inserts its new one, under one write id.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use skep_core::{Column, Result, TableDef, bail};
use skep_layout::{DeletedRows, conform};
use skep_reader::filter::{Filter, Value, coerce};
use skep_txn::WriteKind;

use super::statement::Statement;

type Compute = dyn Fn(&RecordBatch) -> Result<ArrayRef> + Send + Sync;

#[derive(Clone)]
enum Assignment {
    Value(Value),
    Computed(Arc<Compute>),
}

/// The new values of an update. The other columns keep theirs.
///
#[doc = include_str!("../example_orders.md")]
/// use skep::arrow::compute::kernels::numeric::add;
///
/// let changes = skep::Assignments::new()
///     .set("status", "REISSUED")
///     .compute("id", |old| Ok(add(&old["id"], &Int64Array::new_scalar(100))?));
/// orders.update(changes, skep::filter::eq("id", 2))?;
/// assert_eq!(orders.scan().filter(skep::filter::eq("id", 102)).count()?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Assignments(Vec<(String, Assignment)>);

impl Assignments {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the column this value.
    pub fn set(mut self, column: impl Into<String>, value: impl Into<Value>) -> Self {
        self.0.push((column.into(), Assignment::Value(value.into())));
        self
    }

    /// Gives the column what `values` returns for each batch of matching rows, which has all their old
    /// values. It is called again for the same rows if the update is retried.
    pub fn compute(
        mut self,
        column: impl Into<String>,
        values: impl Fn(&RecordBatch) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        self.0.push((column.into(), Assignment::Computed(Arc::new(values))));
        self
    }

    /// For each of the table's columns, its assignment if it has one.
    fn by_column(&self, table: &TableDef) -> Result<Vec<Option<&Assignment>>> {
        if self.0.is_empty() {
            bail!(Invalid, "an update must set at least one column");
        }
        let mut assigned = std::collections::BTreeMap::new();
        for (name, assignment) in &self.0 {
            let column = table.column(name)?;
            if let Assignment::Value(value) = assignment {
                coerce(value, column)?;
            }
            if assigned.insert(column.id, assignment).is_some() {
                bail!(Invalid, "column '{name}' is set twice");
            }
        }
        Ok(table.columns.iter().map(|column| assigned.get(&column.id).copied()).collect())
    }
}

impl fmt::Debug for Assignments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = Vec::from_iter(self.0.iter().map(|(column, _)| column));
        f.debug_struct("Assignments").field("columns", &columns).finish_non_exhaustive()
    }
}

impl Assignment {
    fn evaluate(&self, column: &Column, old: &RecordBatch) -> Result<ArrayRef> {
        let values = match self {
            Self::Value(value) => {
                return Ok(take(
                    &coerce(value, column)?,
                    &UInt32Array::from_value(0, old.num_rows()),
                    None,
                )?);
            }
            Self::Computed(compute) => compute(old)?,
        };
        if values.len() != old.num_rows() {
            bail!(
                Invalid,
                "{} values were computed for '{}' in {} rows",
                values.len(),
                column.name,
                old.num_rows()
            );
        }
        conform(&values, column)
    }
}

impl Statement<'_> {
    pub(super) fn update(
        &mut self,
        assignments: &Assignments,
        filter: Arc<dyn Filter>,
    ) -> Result<()> {
        let table = self.table.clone();
        let assignments = assignments.by_column(&table)?;
        let mut replaced = DeletedRows::new(&table);
        for old in self.find_rows(table.columns.iter().map(|column| column.name.clone()), filter)? {
            let mut old = old?;
            replaced.add(&old)?;
            old.remove_column(0);
            let new = table.columns.iter().zip(&assignments).zip(old.columns()).map(
                |((column, assignment), values)| {
                    assignment.map_or_else(
                        || Ok(values.clone()),
                        |assignment| assignment.evaluate(column, &old),
                    )
                },
            );
            self.insert_rows(
                WriteKind::Update,
                &RecordBatch::try_new(old.schema(), new.collect::<Result<_>>()?)?,
            )?;
        }
        self.counts.updated += self.delete_rows(WriteKind::Update, replaced)?;
        Ok(())
    }
}
