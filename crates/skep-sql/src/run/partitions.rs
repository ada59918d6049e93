//! PARTITION clauses, and the statements about partitions.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::sql::sqlparser::ast::{Expr, Value, ValueWithSpan};
use skep::internals::{self, Statement};
use skep_core::{Column, PartitionPath, Result, TableDef, TableKind, bail, error};
use skep_layout::partition;
use skep_txn::LockKind;

use super::values::column_of;
use super::{Run, check_transactional};
use crate::Output;
use crate::errors::near_name;
use crate::parser::ast::{Name, PartitionSpec};
use crate::planner::{Planner, Usage};

/// A PARTITION clause, checked against its table.
#[derive(Default)]
pub(super) struct Partitions {
    /// By depth.
    pub(super) fixed: Vec<FixedValue>,
    /// The columns that are named without a value.
    pub(super) dynamic: Vec<Column>,
}

pub(super) struct FixedValue {
    depth: usize,
    pub(super) column: Column,
    pub(super) value: ArrayRef,
}

impl Partitions {
    /// By value, since another program may have spelled a plain table's folder its own way.
    pub(super) fn contains(&self, path: &str) -> bool {
        self.fixed.iter().all(|fixed| {
            partition::values_of(&fixed.column, fixed.depth, [path])
                .is_ok_and(|found| *found == *fixed.value)
        })
    }

    pub(super) fn is_one_of(&self, table: &TableDef) -> bool {
        self.fixed.len() == table.partition_by.len()
    }

    pub(super) fn path(&self) -> Result<PartitionPath> {
        let (columns, values): (Vec<_>, Vec<_>) =
            self.fixed.iter().map(|it| (it.column.clone(), it.value.clone())).unzip();
        partition::path_of(&columns, &values, 0)
    }

    /// Those of `paths` that it names. An error if it names some partition and none is there.
    pub(super) fn select(
        &self,
        table: &TableDef,
        paths: Vec<PartitionPath>,
    ) -> Result<Vec<PartitionPath>> {
        let selected = Vec::from_iter(paths.into_iter().filter(|path| self.contains(path)));
        if selected.is_empty() && !self.fixed.is_empty() {
            bail!(NotFound, "{} has no partition {}", table.name, self.path()?);
        }
        Ok(selected)
    }
}

impl Run<'_> {
    pub(super) fn partitions_with(
        &self,
        planner: &Planner,
        table: &TableDef,
        spec: &PartitionSpec,
    ) -> Result<Partitions> {
        let (mut partitions, mut seen) = (Partitions::default(), BTreeSet::new());
        for (name, value) in spec {
            let here = |error| self.sql.point_at(name.span, error);
            let id = table.column(&name.text).ok().map(|column| column.id);
            let Some((depth, column)) =
                table.partition_columns().enumerate().find(|(_, column)| Some(column.id) == id)
            else {
                let hint =
                    near_name(&name.text, table.partition_columns().map(|column| &column.name));
                return Err(here(error!(
                    Invalid,
                    "{} is not a partition column of {}{hint}", name.text, table.name
                )));
            };
            if !seen.insert(depth) {
                return Err(here(error!(Invalid, "column {} is given twice", name.text)));
            }
            match value {
                Some(value) => {
                    let value = as_written(value, column).map_err(here)?;
                    let value =
                        column_of(&self.constants(planner, [&value])?, column).map_err(here)?;
                    partitions.fixed.push(FixedValue { depth, column: column.clone(), value });
                }
                None => partitions.dynamic.push(column.clone()),
            }
        }
        partitions.fixed.sort_by_key(|fixed| fixed.depth);
        Ok(partitions)
    }

    /// For every statement but INSERT, where each column needs a value.
    pub(super) fn partitions(&self, table: &TableDef, spec: &PartitionSpec) -> Result<Partitions> {
        if spec.is_empty() {
            return Ok(Partitions::default());
        }
        let partitions = self.planning(&self.lookup()?, Usage::default(), |planner| {
            self.partitions_with(planner, table, spec)
        })?;
        match partitions.dynamic.first() {
            Some(column) => bail!(Invalid, "partition column {} needs a value here", column.name),
            None => Ok(partitions),
        }
    }

    pub(super) fn truncate(&self, name: &Name, spec: &PartitionSpec) -> Result<Output> {
        let table = self.find(name)?;
        check_transactional(&table, "TRUNCATE")?;
        let named = self.partitions(&table, spec)?;
        self.write(table.id, LockKind::ExclusiveWrite, |txn| {
            let nothing = internals::frame(txn.table(table.id)?.schema(), std::iter::empty());
            named.select(&table, txn.reader().partitions(table.id)?)?;
            Statement::run(txn, table.id, "TRUNCATE", LockKind::ExclusiveWrite, |statement| {
                match spec.is_empty() {
                    true => statement.overwrite(nothing),
                    false => {
                        statement.claim_partitions(named.path()?);
                        statement.overwrite_partitions(nothing, |path| named.contains(path))
                    }
                }
            })
        })
    }

    pub(super) fn add_partitions(
        &self,
        table: &Arc<TableDef>,
        specs: &[PartitionSpec],
        if_not_exists: bool,
    ) -> Result<()> {
        let wanted =
            specs.iter().map(|spec| self.partitions(table, spec)).collect::<Result<Vec<_>>>()?;
        if !wanted.iter().all(|named| named.is_one_of(table)) {
            bail!(
                Invalid,
                "ADD PARTITION needs a value for every partition column of {}",
                table.name
            );
        }
        let lock = if table.kind == TableKind::Plain {
            LockKind::Exclusive
        } else {
            LockKind::ExclusiveWrite
        };
        let added = self.write(table.id, lock, |txn| {
            let (existing, mut new) = (txn.reader().partitions(table.id)?, BTreeSet::new());
            for named in &wanted {
                match existing.iter().find(|path| named.contains(path)) {
                    Some(path) if !if_not_exists => {
                        bail!(AlreadyExists, "partition {path} of {} already exists", table.name)
                    }
                    Some(_) => {}
                    None => drop(new.insert(named.path()?)),
                }
            }
            if table.kind != TableKind::Plain {
                return Statement::run(txn, table.id, "ADD PARTITION", lock, |statement| {
                    new.iter().try_for_each(|path| statement.add_partition(path))
                });
            }
            let dropped = &txn.table(table.id)?.dropped_partitions;
            for named in
                wanted.iter().filter(|named| !dropped.iter().any(|path| named.contains(path)))
            {
                let path = named.path()?;
                if new.contains(&path) {
                    txn.add_folder(table.id, &path)?;
                }
            }
            txn.alter_table(table.id, "ADD PARTITION", |table| {
                let mut altered = table.clone();
                altered
                    .dropped_partitions
                    .retain(|path| !wanted.iter().any(|named| named.contains(path)));
                Ok(altered)
            })?;
            Ok(Default::default())
        });
        added.map(drop)
    }

    /// A plain table's files stay, and are no longer read.
    pub(super) fn drop_partitions(
        &self,
        table: &Arc<TableDef>,
        specs: &[PartitionSpec],
        if_exists: bool,
    ) -> Result<Output> {
        let unwanted =
            specs.iter().map(|spec| self.partitions(table, spec)).collect::<Result<Vec<_>>>()?;
        let lock = if table.kind == TableKind::Plain {
            LockKind::Exclusive
        } else {
            LockKind::ExclusiveWrite
        };
        let dropped = self.write(table.id, lock, |txn| {
            let (existing, mut paths) = (txn.reader().partitions(table.id)?, BTreeSet::new());
            for named in unwanted
                .iter()
                .filter(|named| !if_exists || existing.iter().any(|path| named.contains(path)))
            {
                paths.extend(named.select(table, existing.clone())?);
            }
            if table.kind != TableKind::Plain {
                return Statement::run(txn, table.id, "DROP PARTITION", lock, |statement| {
                    statement.drop_partitions(&paths)
                });
            }
            txn.alter_table(table.id, "DROP PARTITION", |table| {
                Ok(TableDef {
                    dropped_partitions: &table.dropped_partitions | &paths,
                    ..table.clone()
                })
            })?;
            Ok(Default::default())
        })?;
        Ok(if table.kind == TableKind::Plain { Output::Done } else { dropped })
    }

    /// A plain table finds its partitions at each query, so this only brings back the dropped ones.
    /// A transactional table's are those that commits made.
    pub(super) fn repair_partitions(&self, name: &Name) -> Result<()> {
        let table = self.find(name)?;
        if table.kind == TableKind::View {
            bail!(Invalid, "{} is a view, which has no partitions", table.name);
        }
        if !table.dropped_partitions.is_empty() {
            self.alter_table(table.id, "REPAIR", |table| {
                Ok(TableDef { dropped_partitions: BTreeSet::new(), ..table.clone() })
            })?;
        }
        self.refresh(name)
    }
}

/// Unquoted, `01` would name the partition `1`, and `2026-10-09` would be a subtraction.
fn as_written(value: &Expr, column: &Column) -> Result<Expr> {
    match value {
        Expr::BinaryOp { .. } => bail!(
            Invalid,
            "a partition value cannot be a calculation; if it is '{}', quote it",
            value.to_string().replace(' ', "")
        ),
        Expr::Value(ValueWithSpan { value: Value::Number(..), .. }) | Expr::UnaryOp { .. }
            if column.field().data_type().is_string() =>
        {
            Ok(Expr::value(Value::SingleQuotedString(value.to_string())))
        }
        _ => Ok(value.clone()),
    }
}
