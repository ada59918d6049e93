//! An upsert indexes its source by key and scans the table's key columns against that index.
//!
//! Updated rows go under one write id, and inserted and deleted rows under another. The index is also
//! the statement's guard: at commit it conflicts with any row added meanwhile that has one of its keys.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt64Array};
use arrow::compute::{concat_batches, filter_record_batch, take_record_batch};
use arrow::datatypes::Fields;
use arrow::row::{RowConverter, Rows, SortField};
use arrow::util::display::array_value_to_string;
use skep_core::{Column, Result, TableDef, bail, error, fold_case};
use skep_layout::{DeletedRows, conform, match_columns};
use skep_reader::filter::{Filter, KeyIndex};
use skep_txn::WriteKind;

use super::statement::Statement;
use crate::Frame;
use crate::options::names;

/// How an upsert matches rows.
///
#[doc = include_str!("../example_orders.md")]
/// let changes = orders_of(vec![1, 2, 3], vec!["SHIPPED", "GONE", "NEW"])?;
/// let by_id = skep::Upsert::on(["id"]).delete_when(skep::filter::eq("status", "GONE"));
/// let result = orders.upsert(changes, by_id)?;
/// assert_eq!((result.rows_updated, result.rows_deleted, result.rows_inserted), (1, 1, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Upsert {
    on: Vec<String>,
    order_by: Vec<String>,
    delete_when: Option<Arc<dyn Filter>>,
}

impl Upsert {
    /// Matches rows by these columns. A key may not be NULL, nor be repeated without `order_by`.
    pub fn on(columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { on: names(columns), order_by: Vec::new(), delete_when: None }
    }

    /// Of the frame's rows with one key, only the one that is greatest in these columns counts. They
    /// need not be in the table.
    pub fn order_by(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { order_by: names(columns), ..self }
    }

    /// A row of the frame that matches `filter` deletes its key. The filter's columns need not be in
    /// the table.
    pub fn delete_when(self, filter: impl Filter + 'static) -> Self {
        Self { delete_when: Some(Arc::new(filter)), ..self }
    }

    pub(super) fn is_steered_by(&self, column: &str) -> bool {
        let marking = self.delete_when.iter().flat_map(Filter::columns);
        marking.chain(self.order_by.clone()).any(|name| fold_case(&name) == fold_case(column))
    }
}

/// The whole frame as one batch. `None` if it has not even a schema.
pub(super) fn gather(frame: Frame<'_>) -> Result<Option<RecordBatch>> {
    let Some(schema) = frame.schema else { return Ok(None) };
    let batches = frame.batches.collect::<Result<Vec<_>>>()?;
    let names =
        |fields: &Fields| fields.iter().map(|field| field.name().clone()).collect::<Vec<_>>();
    if batches.iter().any(|batch| names(batch.schema_ref().fields()) != names(schema.fields())) {
        bail!(Invalid, "the batches of an upsert must all have the same columns");
    }
    Ok(Some(concat_batches(&schema, &batches)?))
}

/// The frame, checked and indexed.
struct Source {
    /// The frame's columns that the table has, with the table's names and types.
    rows: RecordBatch,
    key_names: Vec<String>,
    index: Arc<KeyIndex>,
    /// For each row, whether it is the last of its key, and whether it deletes that key.
    is_last: Vec<bool>,
    deletes: Vec<bool>,
}

fn position_in(frame: &RecordBatch, name: &str, role: &str) -> Result<usize> {
    let position = frame
        .schema_ref()
        .fields()
        .iter()
        .position(|field| fold_case(field.name()) == fold_case(name));
    position.ok_or_else(|| error!(Invalid, "the frame lacks the column '{name}' of {role}"))
}

fn columns_named(rows: &RecordBatch, names: &[String], role: &str) -> Result<Vec<ArrayRef>> {
    names.iter().map(|name| Ok(rows.column(position_in(rows, name, role)?).clone())).collect()
}

/// The frame's columns that are not just there to steer. NOT NULL is checked later, on the rows that
/// are written, since a row that deletes its key may have nothing else.
fn table_part(frame: &RecordBatch, table: &TableDef, steering: &[usize]) -> Result<RecordBatch> {
    let fields = frame.schema_ref().fields();
    let own: Vec<_> = (0..fields.len())
        .filter(|index| !steering.contains(index) || table.column(fields[*index].name()).is_ok())
        .collect();
    let own = frame.project(&own)?;
    let given = table.columns.iter().zip(match_columns(own.schema_ref().fields(), &table.columns)?);
    let columns = given.filter_map(|(column, index)| {
        Some(
            conform(own.column(index?), &Column { nullable: true, ..column.clone() })
                .map(|values| (column.name.clone(), values, true)),
        )
    });
    Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
}

fn ranks(order_by: &[ArrayRef]) -> Result<Option<Rows>> {
    let converter = RowConverter::new(
        order_by.iter().map(|column| SortField::new(column.data_type().clone())).collect(),
    )?;
    Ok((!order_by.is_empty()).then(|| converter.convert_columns(order_by)).transpose()?)
}

/// The filter sees the frame's values in the types that a table would give them.
fn marked_rows(frame: &RecordBatch, filter: &dyn Filter, positions: &[usize]) -> Result<Vec<bool>> {
    let seen = frame.project(positions)?;
    let columns = seen
        .schema_ref()
        .fields()
        .iter()
        .map(|field| Column::for_reading(field, &mut 0))
        .collect::<Result<Vec<_>>>()?;
    let values = columns
        .iter()
        .zip(seen.columns())
        .map(|(column, values)| conform(values, column))
        .collect::<Result<Vec<_>>>()?;
    let marks = filter.mask(&if values.is_empty() {
        seen
    } else {
        RecordBatch::try_new(skep_core::schema_of(&columns), values)?
    })?;
    if marks.len() != frame.num_rows() {
        bail!(Invalid, "delete_when gave {} answers for {} rows", marks.len(), frame.num_rows());
    }
    Ok(marks.iter().map(|mark| mark == Some(true)).collect())
}

impl Source {
    fn new(frame: &RecordBatch, table: &TableDef, upsert: &Upsert) -> Result<Self> {
        let key_names = upsert
            .on
            .iter()
            .map(|name| Ok(table.column(name)?.name.clone()))
            .collect::<Result<Vec<_>>>()?;
        let positions = |names: &[String], role| {
            names.iter().map(|name| position_in(frame, name, role)).collect::<Result<Vec<_>>>()
        };
        positions(&key_names, "the key")?;
        let ordering = positions(&upsert.order_by, "order_by")?;
        let marking = positions(
            &upsert.delete_when.as_ref().map_or(Vec::new(), Filter::columns),
            "delete_when",
        )?;
        let rows = table_part(frame, table, &[ordering.as_slice(), &marking].concat())?;

        let keys = columns_named(&rows, &key_names, "the key")?;
        if let Some((name, _)) =
            key_names.iter().zip(&keys).find(|(_, values)| values.null_count() > 0)
        {
            bail!(Invalid, "the key column '{name}' holds a NULL");
        }
        let ranks = ranks(frame.project(&ordering)?.columns())?;
        let rank = |row: usize| ranks.as_ref().map(|ranks| ranks.row(row));
        let mut order = Vec::from_iter(0..rows.num_rows());
        order.sort_by_key(|row| rank(*row));
        let index = Arc::new(KeyIndex::new(key_names.clone(), &keys, order.into_iter())?);
        let last_of_key = index.kept_rows()?;
        if let Some(row) = (0..rows.num_rows())
            .find(|row| last_of_key[*row] != *row && rank(last_of_key[*row]) == rank(*row))
        {
            let key: Vec<_> = keys
                .iter()
                .map(|values| array_value_to_string(values, row).unwrap_or_default())
                .collect();
            let remedy =
                if ranks.is_some() { "order_by does not say" } else { "give order_by to say" };
            bail!(Invalid, "the key ({}) is repeated; {remedy} which row is last", key.join(", "));
        }
        let deletes = match &upsert.delete_when {
            Some(filter) => marked_rows(frame, filter, &marking)?,
            None => vec![false; rows.num_rows()],
        };
        let is_last = last_of_key.iter().enumerate().map(|(row, last)| row == *last).collect();
        Ok(Self { rows, key_names, index, is_last, deletes })
    }
}

impl Statement<'_> {
    pub(super) fn upsert(&mut self, frame: Option<&RecordBatch>, upsert: &Upsert) -> Result<()> {
        if upsert.on.is_empty() {
            bail!(Invalid, "an upsert needs at least one key column");
        }
        let (Some(frame), table) = (frame, self.table.clone()) else { return Ok(()) };
        let source = Source::new(frame, &table, upsert)
            .map_err(|why| why.context(format!("cannot upsert into {}", table.name)))?;
        let kept = table
            .columns
            .iter()
            .map(|column| column.name.clone())
            .filter(|name| source.rows.column_by_name(name).is_none());
        let kept: Vec<_> = kept.collect();

        let (mut replaced, mut removed) = (DeletedRows::new(&table), DeletedRows::new(&table));
        let mut is_new: Vec<_> = source
            .is_last
            .iter()
            .zip(&source.deletes)
            .map(|(is_last, deletes)| *is_last && !deletes)
            .collect();
        for old in
            self.find_rows([source.key_names.as_slice(), &kept].concat(), source.index.clone())?
        {
            let old = old?;
            let matches: Vec<_> = source
                .index
                .find(&columns_named(&old, &source.key_names, "the key")?)?
                .into_iter()
                .flatten()
                .collect();
            matches.iter().for_each(|row| is_new[*row] = false);
            let those_that = |delete| {
                filter_record_batch(
                    &old,
                    &matches
                        .iter()
                        .map(|row| source.deletes[*row] == delete)
                        .collect::<Vec<_>>()
                        .into(),
                )
            };
            removed.add(&those_that(true)?)?;
            let old = those_that(false)?;
            replaced.add(&old)?;

            let updating =
                matches.iter().filter(|row| !source.deletes[**row]).map(|row| *row as u64);
            let given = take_record_batch(&source.rows, &UInt64Array::from_iter_values(updating))?;
            let names = given.schema_ref().fields().iter().map(|field| field.name()).chain(&kept);
            let values =
                given.columns().iter().cloned().chain(columns_named(&old, &kept, "the table")?);
            self.insert_rows(WriteKind::Update, &RecordBatch::try_from_iter(names.zip(values))?)?;
        }
        let new = filter_record_batch(&source.rows, &BooleanArray::from(is_new))?;
        self.insert_rows(WriteKind::InsertAndDelete, &new)?;
        self.counts.inserted += new.num_rows() as u64;
        self.counts.updated += self.delete_rows(WriteKind::Update, replaced)?;
        self.counts.deleted += self.delete_rows(WriteKind::InsertAndDelete, removed)?;
        self.guard = Some(source.index);
        Ok(())
    }
}
