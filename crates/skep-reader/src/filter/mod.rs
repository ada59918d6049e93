//! Which rows a scan, an update or a delete is about.

mod key_index;
mod keys;
mod ready;
mod sieve;
mod value;

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt64Array};
use skep_core::{Column, Result};

pub use key_index::KeyIndex;
pub use keys::keys;
pub use ready::{all, and, eq, matching, range};
pub use value::{Value, coerce, normalised};

/// A condition on rows.
pub trait Filter: Send + Sync {
    /// The names of the columns that it looks at.
    fn columns(&self) -> Vec<String>;

    /// For each row, whether it matches. NULL counts as no. `rows` has the [`columns`](Self::columns)
    /// in order, and may be empty.
    fn mask(&self, rows: &RecordBatch) -> Result<BooleanArray>;

    /// For each file, row group or stripe in `bounds`, `false` if no row in it can match. NULL
    /// counts as maybe, and so does `None` for all of them.
    fn prune(&self, _bounds: &Bounds) -> Result<Option<BooleanArray>> {
        Ok(None)
    }

    /// Whether its mask leaves most rows for its caller to filter, and is not worth a pass of its own.
    #[doc(hidden)]
    fn only_prunes(&self) -> bool {
        false
    }

    /// Whether no user's code would notice if it were also tried on deleted rows.
    #[doc(hidden)]
    fn is_pure(&self) -> bool {
        false
    }

    /// Values of which every matching row has one in this column, if it knows them.
    #[doc(hidden)]
    fn only_values(&self, _column: &Column) -> Option<ArrayRef> {
        None
    }
}

impl fmt::Debug for dyn Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter").field("columns", &self.columns()).finish_non_exhaustive()
    }
}

impl<F: Filter + ?Sized> Filter for Arc<F> {
    fn columns(&self) -> Vec<String> {
        (**self).columns()
    }

    fn mask(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        (**self).mask(rows)
    }

    fn prune(&self, bounds: &Bounds) -> Result<Option<BooleanArray>> {
        (**self).prune(bounds)
    }

    fn only_prunes(&self) -> bool {
        (**self).only_prunes()
    }

    fn is_pure(&self) -> bool {
        (**self).is_pure()
    }

    fn only_values(&self, column: &Column) -> Option<ArrayRef> {
        (**self).only_values(column)
    }
}

/// What is known of some files, row groups or stripes without decoding them. Every array has one
/// element for each, which is NULL where unknown. `column` is an index into [`Filter::columns`].
#[derive(Clone, Debug)]
pub struct Bounds {
    pub(crate) rows: UInt64Array,
    pub(crate) columns: Vec<ColumnRange>,
}

#[derive(Clone, Debug)]
pub(crate) struct ColumnRange {
    pub(crate) min: ArrayRef,
    pub(crate) max: ArrayRef,
    pub(crate) nulls: UInt64Array,
}

impl Bounds {
    /// The number of rows, deleted ones included.
    pub fn row_counts(&self) -> &UInt64Array {
        &self.rows
    }

    /// No value is below this one, in the order of Arrow's comparison kernels.
    pub fn min(&self, column: usize) -> &ArrayRef {
        &self.columns[column].min
    }

    /// No value is above this one.
    pub fn max(&self, column: usize) -> &ArrayRef {
        &self.columns[column].max
    }

    /// The number of NULLs.
    pub fn null_counts(&self, column: usize) -> &UInt64Array {
        &self.columns[column].nulls
    }
}
