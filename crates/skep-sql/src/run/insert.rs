//! INSERT.

use std::collections::BTreeSet;

use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::sql::sqlparser::ast::{Query, SetExpr, Spanned, Values};
use itertools::Itertools;
use skep::Frame;
use skep::internals::{self, Statement};
use skep_core::{Column, Result, TableDef, TableKind, bail, error, schema_of};
use skep_txn::LockKind;

use super::partitions::FixedValue;
use super::values::column_of;
use super::{Run, check_transactional};
use crate::assign::assign;
use crate::errors::near_name;
use crate::parser::ast::{Insert, Word};
use crate::planner::{Planner, visible_name};
use crate::{Output, Rows};

/// How many rows of VALUES are worked out at a time.
const VALUES_ROWS: usize = 4096;

impl Run<'_> {
    pub(super) fn insert(&self, insert: &Insert) -> Result<Output> {
        let found = self.find(&insert.table)?;
        found.check_not_foreign()?;
        let (operation, lock) = match insert.overwrite {
            true => ("OVERWRITE", LockKind::ExclusiveWrite),
            false => ("INSERT", LockKind::SharedWrite),
        };
        match found.kind {
            TableKind::Plain if !insert.overwrite => {
                self.check_no_transaction("an insert into a table of plain files")?
            }
            _ => check_transactional(
                &found,
                if insert.overwrite { "INSERT OVERWRITE" } else { "INSERT" },
            )?,
        }
        self.write(found.id, lock, |txn| {
            let table = txn.table(found.id)?;
            self.planning_in(txn.reader(), |planner| {
                let partitions = self.partitions_with(planner, &table, &insert.partition)?;
                let is_fixed = |column: &Column| {
                    partitions.fixed.iter().any(|fixed| fixed.column.id == column.id)
                };
                let mut targets = self.listed_columns(&table, &insert.columns)?;
                if insert.columns.is_empty() {
                    targets
                        .extend(table.columns.iter().filter(|column| !is_fixed(column)).cloned());
                }
                targets.extend(Vec::from_iter(
                    partitions.dynamic.iter().filter(|column| !targets.contains(column)).cloned(),
                ));
                let rows = match values_of(&insert.source).filter(|_| !insert.by_name) {
                    Some(values) => self.values(planner, &table, values, &targets)?,
                    None => {
                        let plan = planner.query(&insert.source)?;
                        let names =
                            plan.schema().fields().iter().map(|field| visible_name(field.name()));
                        if insert.by_name {
                            let words = names
                                .clone()
                                .map(|name| Word { text: name.into(), span: insert.table.span });
                            targets = self.listed_columns(&table, &Vec::from_iter(words))?;
                        }
                        check_count(&table, names.len(), &targets)?;
                        self.release_other_tables(planner, Some(table.id))?;
                        self.start_for_writing(planner, &plan)?
                    }
                };
                if let Some(twice) = targets.iter().find(|column| is_fixed(column)) {
                    bail!(
                        Invalid,
                        "column {} has its value in the PARTITION clause already",
                        twice.name
                    );
                }
                let frame = self.frame(rows, targets, &partitions.fixed)?;
                if table.kind == TableKind::Plain {
                    return txn.append_plain(table.id, frame);
                }
                Statement::run(txn, table.id, operation, lock, |statement| match insert.overwrite {
                    true if partitions.is_one_of(&table) => {
                        statement.claim_partitions(partitions.path()?);
                        statement.overwrite_partitions(frame, |path| partitions.contains(path))
                    }
                    true => statement.overwrite_partitions(frame, |_| false),
                    false => statement.append(frame),
                })
            })
        })
    }

    pub(super) fn column<'t>(&self, table: &'t TableDef, name: &Word) -> Result<&'t Column> {
        column(self.sql, table, name)
    }

    fn listed_columns(&self, table: &TableDef, names: &[Word]) -> Result<Vec<Column>> {
        let mut seen = BTreeSet::new();
        let columns = names.iter().map(|name| match self.column(table, name)? {
            column if seen.insert(column.id) => Ok(column.clone()),
            column => Err(self
                .sql
                .point_at(name.span, error!(Invalid, "column {} is given twice", column.name))),
        });
        columns.collect()
    }

    fn values(
        &self,
        planner: &Planner,
        table: &TableDef,
        values: &Values,
        targets: &[Column],
    ) -> Result<Rows> {
        let (schema, mut batches) = (schema_of(targets), Vec::new());
        for rows in values.rows.chunks(VALUES_ROWS) {
            for row in rows {
                check_count(table, row.content.len(), targets)
                    .map_err(|why| self.sql.point_at(row.span(), why))?;
            }
            let columns = targets.iter().enumerate().map(|(at, column)| {
                let cells = self.constants(planner, rows.iter().map(|row| &row.content[at]))?;
                column_of(&cells, column).map_err(|why| {
                    let culprit = cells.chunks(1).position(|cell| column_of(cell, column).is_err());
                    culprit.map_or(why.clone(), |row| {
                        self.sql.point_at(rows[row].content[at].span(), why)
                    })
                })
            });
            batches
                .push(Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?));
            self.progress.check()?;
        }
        Ok(Rows::new(schema, batches.into_iter()))
    }

    /// The rows as values of `targets`, in order, with the fixed partition values beside them.
    pub(super) fn frame<'f>(
        &'f self,
        rows: Rows,
        targets: Vec<Column>,
        fixed: &'f [FixedValue],
    ) -> Result<Frame<'f>> {
        let schema = schema_of(targets.iter().chain(fixed.iter().map(|fixed| &fixed.column)));
        let batch_schema = schema.clone();
        let fit = move |batch: RecordBatch| {
            let assigned =
                batch.columns().iter().zip(&targets).map(|(values, column)| assign(values, column));
            let repeated = fixed.iter().map(|it| {
                Ok(take(&it.value, &UInt32Array::from_value(0, batch.num_rows()), None)?)
            });
            let columns = assigned.chain(repeated).collect::<Result<_>>()?;
            self.progress.count_written(batch.num_rows())?;
            Ok(RecordBatch::try_new(batch_schema.clone(), columns)?)
        };
        // Types that cannot fit are an error even if there are no rows.
        fit(RecordBatch::new_empty(rows.schema()))?;
        Ok(internals::frame(schema, rows.map(move |batch| fit(batch?))))
    }
}

pub(super) fn column<'t>(sql: &crate::Sql, table: &'t TableDef, name: &Word) -> Result<&'t Column> {
    table.column(&name.text).map_err(|_| {
        let hint = near_name(&name.text, table.columns.iter().map(|column| &column.name));
        sql.point_at(
            name.span,
            error!(NotFound, "there is no column {} in {}{hint}", name.text, table.name),
        )
    })
}

fn values_of(query: &Query) -> Option<&Values> {
    let is_bare = query.with.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && query.fetch.is_none()
        && query.locks.is_empty()
        && query.for_clause.is_none()
        && query.pipe_operators.is_empty();
    match &*query.body {
        SetExpr::Values(values) if is_bare => Some(values),
        _ => None,
    }
}

pub(super) fn check_count(table: &TableDef, given: usize, targets: &[Column]) -> Result<()> {
    if given != targets.len() {
        let names = targets.iter().map(|column| &column.name).join(", ");
        bail!(
            Invalid,
            "{} takes {} values here ({names}), but the row has {given}",
            table.name,
            targets.len()
        );
    }
    Ok(())
}
