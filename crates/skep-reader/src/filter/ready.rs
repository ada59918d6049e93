//! The ready-made filters.

use std::ops::{Bound, RangeBounds};

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, Scalar};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use arrow::compute::{and_kleene, is_not_null};
use skep_core::{Column, Result, fold_case};

use super::value::{coerce, comparable, normalised};
use super::{Bounds, Filter, Value};

/// Every row.
pub fn all() -> impl Filter + 'static {
    matching([""; 0], |rows| Ok(BooleanBuffer::new_set(rows.num_rows()).into()))
}

/// Rows whose `column` equals `value`. As in SQL, NULL equals nothing.
pub fn eq<V: Into<Value>>(column: &str, value: V) -> impl Filter + use<V> {
    let value = Bound::Included(value.into());
    Range { column: column.into(), low: value.clone(), high: value }
}

/// Rows whose `column` is within `range`, such as `10..20` or `"2026-10-01"..`.
pub fn range<V: Into<Value> + Clone, R: RangeBounds<V>>(
    column: &str,
    range: R,
) -> impl Filter + use<V, R> {
    let (low, high) =
        (range.start_bound().cloned().map(Into::into), range.end_bound().cloned().map(Into::into));
    Range { column: column.into(), low, high }
}

/// Rows for which `test` says so. It is given batches of `columns`. Such a filter skips no files.
pub fn matching<C, F>(columns: C, test: F) -> impl Filter + use<C, F>
where
    C: IntoIterator<Item: Into<String>>,
    F: Fn(&RecordBatch) -> Result<BooleanArray> + Send + Sync,
{
    Matching { columns: columns.into_iter().map(Into::into).collect(), test }
}

/// Rows that match both.
pub fn and<A: Filter, B: Filter>(first: A, second: B) -> impl Filter + use<A, B> {
    And { split: first.columns().len(), first, second }
}

struct Range {
    column: String,
    low: Bound<Value>,
    high: Bound<Value>,
}

impl Range {
    /// Whether the span from each of `lows` to the same element of `highs` reaches into the range.
    fn overlaps(&self, lows: &ArrayRef, highs: &ArrayRef) -> Result<BooleanArray> {
        let column = comparable(&self.column, lows.data_type())?;
        let scalar = |value| coerce(value, &column).map(|value| Scalar::new(normalised(&value)));
        let (lows, highs) = (&normalised(lows), &normalised(highs));
        let above = match &self.low {
            Bound::Included(low) => Some(cmp::gt_eq(highs, &scalar(low)?)?),
            Bound::Excluded(low) => Some(cmp::gt(highs, &scalar(low)?)?),
            Bound::Unbounded => None,
        };
        let below = match &self.high {
            Bound::Included(high) => Some(cmp::lt_eq(lows, &scalar(high)?)?),
            Bound::Excluded(high) => Some(cmp::lt(lows, &scalar(high)?)?),
            Bound::Unbounded => None,
        };
        Ok(both(above, below)?.unwrap_or_else(|| BooleanBuffer::new_set(lows.len()).into()))
    }
}

impl Filter for Range {
    fn columns(&self) -> Vec<String> {
        vec![self.column.clone()]
    }

    fn mask(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        let values = rows.column(0);
        match (&self.low, &self.high) {
            (Bound::Unbounded, Bound::Unbounded) => Ok(is_not_null(values)?),
            _ => self.overlaps(values, values),
        }
    }

    fn prune(&self, bounds: &Bounds) -> Result<Option<BooleanArray>> {
        let has_values = cmp::lt(bounds.null_counts(0), bounds.row_counts())?;
        both(Some(has_values), Some(self.overlaps(bounds.min(0), bounds.max(0))?))
    }

    fn is_pure(&self) -> bool {
        true
    }

    fn only_values(&self, column: &Column) -> Option<ArrayRef> {
        let (Bound::Included(low), Bound::Included(high)) = (&self.low, &self.high) else {
            return None;
        };
        let (low, high) = (coerce(low, column).ok()?, coerce(high, column).ok()?);
        (fold_case(&self.column) == fold_case(&column.name) && low == high.clone()).then_some(high)
    }
}

fn both(first: Option<BooleanArray>, second: Option<BooleanArray>) -> Result<Option<BooleanArray>> {
    match (first, second) {
        (Some(first), Some(second)) => Ok(Some(and_kleene(&first, &second)?)),
        (first, second) => Ok(first.or(second)),
    }
}

struct Matching<F> {
    columns: Vec<String>,
    test: F,
}

impl<F: Fn(&RecordBatch) -> Result<BooleanArray> + Send + Sync> Filter for Matching<F> {
    fn columns(&self) -> Vec<String> {
        self.columns.clone()
    }

    fn mask(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        (self.test)(rows)
    }
}

struct And<A, B> {
    first: A,
    second: B,
    /// How many of the columns are the first filter's.
    split: usize,
}

impl<A: Filter, B: Filter> Filter for And<A, B> {
    fn columns(&self) -> Vec<String> {
        [self.first.columns(), self.second.columns()].concat()
    }

    fn mask(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        let indices = Vec::from_iter(0..rows.num_columns());
        let (first, second) = indices.split_at(self.split);
        Ok(and_kleene(
            &self.first.mask(&rows.project(first)?)?,
            &self.second.mask(&rows.project(second)?)?,
        )?)
    }

    fn prune(&self, bounds: &Bounds) -> Result<Option<BooleanArray>> {
        let (first, second) = bounds.columns.split_at(self.split);
        let part = |columns: &[_]| Bounds { rows: bounds.rows.clone(), columns: columns.to_vec() };
        both(self.first.prune(&part(first))?, self.second.prune(&part(second))?)
    }

    fn is_pure(&self) -> bool {
        self.first.is_pure() && self.second.is_pure()
    }

    fn only_values(&self, column: &Column) -> Option<ArrayRef> {
        self.first.only_values(column).or_else(|| self.second.only_values(column))
    }
}
