//! A set of keys as a filter, in whatever types they were given.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow::datatypes::DataType;
use parking_lot::Mutex;
use skep_core::{Column, Result};
use skep_layout::conform;

use super::key_index::{KeyIndex, position_of};
use super::value::comparable;
use super::{Bounds, Filter};

/// Rows whose columns, named as in `keys`, equal some row of `keys`. A key with a NULL matches nothing.
pub fn keys(keys: RecordBatch) -> impl Filter + 'static {
    Keys { keys, index: Mutex::new(None) }
}

struct Keys {
    keys: RecordBatch,
    /// Built on first use, when the table's types are known.
    index: Mutex<Option<(Vec<DataType>, Arc<KeyIndex>)>>,
}

impl Keys {
    fn index_for<'a>(&self, columns: impl Iterator<Item = &'a ArrayRef>) -> Result<Arc<KeyIndex>> {
        let types: Vec<_> = columns.map(|column| column.data_type().clone()).collect();
        let mut cached = self.index.lock();
        if let Some((_, index)) = cached.as_ref().filter(|(built_for, _)| *built_for == types) {
            return Ok(index.clone());
        }
        let names = self.columns();
        let given = names.iter().zip(&types).zip(self.keys.columns());
        let keys = given
            .map(|((name, data_type), keys)| conform(keys, &comparable(name, data_type)?))
            .collect::<Result<Vec<_>>>()?;
        let complete =
            (0..self.keys.num_rows()).filter(|row| keys.iter().all(|column| column.is_valid(*row)));
        let index = Arc::new(KeyIndex::new(names, &keys, complete)?);
        *cached = Some((types, index.clone()));
        Ok(index)
    }
}

impl Filter for Keys {
    fn columns(&self) -> Vec<String> {
        self.keys.schema_ref().fields().iter().map(|field| field.name().clone()).collect()
    }

    fn mask(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        self.index_for(rows.columns().iter())?.mask(rows)
    }

    fn prune(&self, bounds: &Bounds) -> Result<Option<BooleanArray>> {
        self.index_for(bounds.columns.iter().map(|column| &column.min))?.prune(bounds)
    }

    fn is_pure(&self) -> bool {
        true
    }

    fn only_values(&self, column: &Column) -> Option<ArrayRef> {
        conform(self.keys.column(position_of(column, &self.columns())?), column).ok()
    }
}
