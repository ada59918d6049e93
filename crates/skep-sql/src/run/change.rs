//! Carries out UPDATE, DELETE and MERGE.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch};
use datafusion::arrow::compute::kernels::cmp::eq;
use datafusion::arrow::compute::{FilterBuilder, concat_batches};
use datafusion::arrow::datatypes::Field;
use itertools::Itertools;
use skep::filter::{self, Filter};
use skep::internals::{Change, Statement, TxnState};
use skep_core::{Column, ROW_ID_COLUMN, Result, TableDef, TableId, fold_case, schema_of};
use skep_txn::{LockKind, RowCounts, WriteKind};

use super::Run;
use super::change_plan::{ChangePlan, source_plan};
use crate::Output;
use crate::assign::{assign, column_for};
use crate::parser::ast::{Action, Assigned, RowChange};
use crate::planner::{Planner, Usage};

/// A MERGE that inserts more rows than this conflicts with any insert, not only with one of its keys.
const MAX_GUARDED_KEYS: usize = 1 << 20;

impl Run<'_> {
    pub(super) fn change(&self, change: &RowChange) -> Result<Output> {
        let table = self.find(&change.table)?;
        let evolves = change.evolves_schema
            && !self
                .planning(&self.lookup()?, Usage::default(), |planner| {
                    new_columns(planner, &table, change)
                })?
                .is_empty();
        let lock = if evolves { LockKind::Exclusive } else { LockKind::SharedWrite };
        self.write(table.id, lock, |txn| {
            if !evolves {
                return self.change_rows(txn, table.id, &[], change);
            }
            let before = txn.table(table.id)?;
            let fields =
                self.planning_in(txn.reader(), |planner| new_columns(planner, &before, change))?;
            txn.with_columns(table.id, &fields, |txn| {
                self.change_rows(txn, table.id, &fields, change)
            })
        })
    }

    fn change_rows(
        &self,
        txn: &mut TxnState,
        id: TableId,
        added: &[Field],
        change: &RowChange,
    ) -> Result<RowCounts> {
        let table = txn.table(id)?;
        let has = |action| change.clauses.iter().any(|clause| clause.action == action);
        let kind = match (has(Action::Insert), has(Action::Delete)) {
            (true, true) => WriteKind::InsertAndDelete,
            (true, false) => WriteKind::Insert,
            (false, _) => WriteKind::Delete,
        };
        self.planning_in(txn.reader(), |planner| {
            let plan = ChangePlan::new(planner, &table, added, change)?;
            self.release_other_tables(planner, Some(id))?;
            let rows = self.start(planner, &plan.plan)?;
            // Types that cannot fit are an error even if no row changes.
            changes_in(&RecordBatch::new_empty(rows.schema()), &plan, &table)?;
            Statement::run(txn, id, change.operation, LockKind::SharedWrite, |statement| {
                let mut inserted =
                    InsertedKeys { columns: &plan.keys, batches: Vec::new(), rows: 0 };
                let batches = rows.map(|batch| {
                    let mut changes = changes_in(&batch?, &plan, &table)?;
                    changes.retain(|change| rows_of(change).num_rows() > 0);
                    for change in &changes {
                        self.progress.count_written(rows_of(change).num_rows())?;
                        if let Change::Insert(rows) = change {
                            inserted.add(rows)?;
                        }
                    }
                    Ok(changes)
                });
                statement.apply(kind, batches.flatten_ok())?;
                inserted.guard()?.into_iter().for_each(|guard| statement.guard(guard));
                self.progress.check()
            })
        })
    }
}

fn rows_of(change: &Change) -> &RecordBatch {
    let (Change::Insert(rows) | Change::Update(rows, _) | Change::Delete(rows)) = change;
    rows
}

/// One change for each clause.
fn changes_in(batch: &RecordBatch, plan: &ChangePlan, table: &TableDef) -> Result<Vec<Change>> {
    let changes = (0..).zip(&plan.steps).map(|(number, step)| {
        let its_rows = FilterBuilder::new(&eq(batch.column(0), &Int32Array::new_scalar(number))?)
            .optimize()
            .build();
        let values = |place: usize| Ok(its_rows.filter(batch.column(place))?);
        let old = || {
            let names = [ROW_ID_COLUMN]
                .into_iter()
                .chain(table.partition_columns().map(|column| column.name.as_str()));
            let columns = plan
                .old_row
                .iter()
                .map(|place| values(*place))
                .collect::<Result<Vec<ArrayRef>>>()?;
            Result::<_>::Ok(RecordBatch::try_from_iter(names.zip(columns))?)
        };
        let new = || {
            let columns =
                step.values.iter().map(|(column, place)| assign(&values(*place)?, column));
            let schema = schema_of(step.values.iter().map(|(column, _)| column));
            Result::<_>::Ok(RecordBatch::try_new(schema, columns.collect::<Result<_>>()?)?)
        };
        Ok(match step.action {
            Action::Insert => Change::Insert(new()?),
            Action::Update => Change::Update(old()?, new()?),
            Action::Delete => Change::Delete(old()?),
        })
    });
    changes.collect()
}

/// Two MERGEs that insert one key must not both commit, since each would have matched the other's row.
struct InsertedKeys<'a> {
    columns: &'a [Column],
    batches: Vec<RecordBatch>,
    rows: usize,
}

impl InsertedKeys<'_> {
    fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        self.rows += rows.num_rows();
        let positions = self.columns.iter().map(|key| rows.schema_ref().index_of(&key.name).ok());
        match positions.collect::<Option<Vec<_>>>().filter(|_| self.rows <= MAX_GUARDED_KEYS) {
            Some(positions) => self.batches.push(rows.project(&positions)?),
            None => (self.columns, self.batches) = (&[], Vec::new()),
        }
        Ok(())
    }

    fn guard(self) -> Result<Option<Arc<dyn Filter>>> {
        Ok(match (self.rows, self.columns) {
            (0, _) => None,
            (_, []) => Some(Arc::new(filter::all())),
            (_, columns) => {
                Some(Arc::new(filter::keys(concat_batches(&schema_of(columns), &self.batches)?)))
            }
        })
    }
}

/// The source's columns that the table lacks and a clause would set.
fn new_columns(planner: &Planner, table: &TableDef, change: &RowChange) -> Result<Vec<Field>> {
    let Some((source, _)) = &change.source else { return Ok(Vec::new()) };
    let plan = source_plan(planner, source)?;
    let is_set = |name: &str| {
        change.clauses.iter().any(|clause| match &clause.values {
            Assigned::Star => true,
            Assigned::InOrder(_) => false,
            Assigned::Named(values) => values
                .iter()
                .filter_map(|(parts, _)| parts.last())
                .any(|it| fold_case(&it.text) == fold_case(name)),
        })
    };
    let columns = planner.spellings(None, plan.schema()).into_iter().zip(plan.schema().fields());
    columns
        .filter(|(name, _)| table.column(name).is_err() && is_set(name))
        .map(|(name, field)| column_for(&name, field.data_type()))
        .collect()
}
