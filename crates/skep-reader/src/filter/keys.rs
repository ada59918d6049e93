//! A set of keys as a filter, and as the index with which an upsert finds its source rows.

use std::collections::HashMap;
use std::sync::Arc;

use ahash::RandomState;
use arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use parking_lot::Mutex;
use skep_core::{Column, Result, bail, fold_case};
use skep_layout::conform;

use super::sieve::Sieve;
use super::value::{comparable, normalised};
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

/// Finds rows of a source by their key. Its keys must have the table's own types.
pub struct KeyIndex {
    names: Vec<String>,
    keys: Vec<ArrayRef>,
    converter: RowConverter,
    rows: HashMap<Box<[u8]>, usize, RandomState>,
    columns: Vec<SortedColumn>,
    sieve: Option<Sieve>,
}

/// One key column's values in order, to find whether any lies within a file's bounds.
struct SortedColumn {
    converter: RowConverter,
    values: Rows,
    order: Vec<usize>,
}

fn position_of(column: &Column, names: &[String]) -> Option<usize> {
    names.iter().position(|name| fold_case(name) == fold_case(&column.name))
}

fn converter_for(columns: &[ArrayRef]) -> Result<RowConverter> {
    Ok(RowConverter::new(
        columns.iter().map(|column| SortField::new(column.data_type().clone())).collect(),
    )?)
}

fn encode(converter: &RowConverter, columns: &[ArrayRef]) -> Result<Rows> {
    Ok(converter.convert_columns(&Vec::from_iter(columns.iter().map(normalised)))?)
}

impl KeyIndex {
    /// Indexes the `rows` of `keys`. Of those with one key, the last one given is kept.
    pub fn new(
        names: Vec<String>,
        keys: &[ArrayRef],
        rows: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        if keys.is_empty() {
            bail!(Invalid, "a key needs at least one column");
        }
        let converter = converter_for(keys)?;
        let encoded = encode(&converter, keys)?;
        let rows: HashMap<_, _, _> =
            rows.map(|row| (encoded.row(row).data().into(), row)).collect();
        let columns = keys.chunks(1).map(|column| {
            let converter = converter_for(column)?;
            let values = encode(&converter, column)?;
            let mut order: Vec<_> = rows.values().copied().collect();
            order.sort_unstable_by_key(|row| values.row(*row));
            Ok(SortedColumn { converter, values, order })
        });
        let columns = columns.collect::<Result<_>>()?;
        Ok(Self { names, keys: keys.to_vec(), converter, rows, columns, sieve: Sieve::of(keys) })
    }

    /// For each row of `keys`, the source row that has its key.
    pub fn find(&self, keys: &[ArrayRef]) -> Result<Vec<Option<usize>>> {
        Ok(encode(&self.converter, keys)?
            .iter()
            .map(|key| self.rows.get(key.data()).copied())
            .collect())
    }
}

impl SortedColumn {
    fn rule_out(&self, min: &ArrayRef, max: &ArrayRef, possible: &mut [bool]) -> Result<()> {
        let encode = |bounds| encode(&self.converter, std::slice::from_ref(bounds));
        let (lows, highs) = (encode(min)?, encode(max)?);
        for (index, possible) in possible.iter_mut().enumerate() {
            // An unknown minimum encodes as NULL, which sorts first.
            let first = self
                .order
                .get(self.order.partition_point(|row| self.values.row(*row) < lows.row(index)));
            *possible &= first
                .is_some_and(|row| max.is_null(index) || self.values.row(*row) <= highs.row(index));
        }
        Ok(())
    }
}

impl Filter for KeyIndex {
    fn columns(&self) -> Vec<String> {
        self.names.clone()
    }

    fn mask(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        let Some(passed) = self.sieve.as_ref().and_then(|sieve| sieve.pass(rows.columns())) else {
            return Ok(
                Vec::from_iter(self.find(rows.columns())?.iter().map(Option::is_some)).into()
            );
        };
        let candidates = filter_record_batch(rows, &passed.clone().into())?;
        let mut matches = BooleanBufferBuilder::new(rows.num_rows());
        matches.append_n(rows.num_rows(), false);
        for (row, found) in passed.set_indices().zip(self.find(candidates.columns())?) {
            matches.set_bit(row, found.is_some());
        }
        Ok(matches.finish().into())
    }

    fn prune(&self, bounds: &Bounds) -> Result<Option<BooleanArray>> {
        let mut possible = vec![true; bounds.row_counts().len()];
        for (index, column) in self.columns.iter().enumerate() {
            column.rule_out(bounds.min(index), bounds.max(index), &mut possible)?;
        }
        Ok(Some(possible.into()))
    }

    fn is_pure(&self) -> bool {
        true
    }

    fn only_values(&self, column: &Column) -> Option<ArrayRef> {
        self.keys.get(position_of(column, &self.names)?).cloned()
    }
}
