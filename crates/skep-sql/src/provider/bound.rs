//! Rows in memory that a statement reads as a table.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::datasource::MemTable;
use itertools::Itertools;
use skep::{Frame, internals};
use skep_core::{Column, Result, bail, fold_case};
use skep_layout::conform;

use crate::errors::Converted;

#[derive(Debug)]
pub(crate) struct BoundTable {
    /// Its columns have folded names and the types that a table would give them.
    pub(crate) rows: Arc<MemTable>,
    pub(crate) spellings: Vec<String>,
}

impl BoundTable {
    pub(crate) fn new(frame: Frame<'_>) -> Result<Self> {
        let (Some(given), batches) = internals::collect(frame)? else {
            bail!(Invalid, "there is no batch to take the columns from");
        };
        let spellings = Vec::from_iter(given.fields().iter().map(|field| field.name().clone()));
        if let Some(name) = spellings.iter().duplicates_by(|name| fold_case(name)).next() {
            bail!(Invalid, "column '{name}' is given twice");
        }
        // A column of nothing but NULLs has no type, and fits any.
        let columns = given.fields().iter().map(|field| match field.data_type() {
            DataType::Null => Ok(None),
            _ => Column::from_field(&field.as_ref().clone().with_nullable(true), &mut 0).map(Some),
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let fields = spellings.iter().zip(&columns).map(|(name, column)| {
            let ty = column.as_ref().map_or(DataType::Null, |it| it.field().data_type().clone());
            Field::new(fold_case(name), ty, true)
        });
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let batches = batches.iter().map(|batch| {
            if !batch.schema_ref().fields().iter().map(|field| field.name()).eq(&spellings) {
                bail!(Invalid, "its batches must all have the same columns");
            }
            let values = batch.columns().iter().zip(&columns).map(|(values, column)| {
                column.as_ref().map_or(Ok(values.clone()), |column| conform(values, column))
            });
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), values.try_collect()?, &options)?)
        });
        let batches = batches.collect::<Result<_>>()?;
        Ok(Self {
            rows: Arc::new(MemTable::try_new(schema, vec![batches]).converted()?),
            spellings,
        })
    }
}
