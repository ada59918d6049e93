use std::fmt;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{Field, SchemaRef};
use skep_core::Result;

use crate::Scan;

/// Rows to write. It is made from a batch, several batches, a [`Scan`] or any Arrow reader, and is read
/// once, a batch at a time.
///
/// Columns are matched to the table's by name, in any case and order. A nullable column that is left
/// out is NULL. Values are converted to the table's types where that loses nothing.
pub struct Frame<'a> {
    pub(crate) schema: Option<SchemaRef>,
    pub(crate) batches: Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>,
    merges_schema: bool,
}

impl<'a> Frame<'a> {
    pub(crate) fn new(
        schema: Option<SchemaRef>,
        batches: impl Iterator<Item = Result<RecordBatch>> + 'a,
    ) -> Self {
        Self { schema, batches: Box::new(batches), merges_schema: false }
    }

    /// The batches of a reader. If it fails, the write fails and changes nothing.
    pub fn from_reader(reader: impl RecordBatchReader + 'a) -> Self {
        Self::new(Some(reader.schema()), reader.map(|batch| Ok(batch?)))
    }

    /// Makes the write add the columns that the table lacks, in the same statement. It then waits for
    /// the table's open writers, as any change of columns does.
    #[must_use]
    pub fn merge_schema(self) -> Self {
        Self { merges_schema: true, ..self }
    }

    /// The columns to add to a table that lacks them.
    pub(crate) fn offered_columns(&self) -> Vec<Field> {
        let schema = self.schema.iter().filter(|_| self.merges_schema);
        let fields = schema.flat_map(|schema| schema.fields());
        fields.map(|field| field.as_ref().clone().with_nullable(true)).collect()
    }
}

impl fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").field("schema", &self.schema).finish_non_exhaustive()
    }
}

impl From<Vec<RecordBatch>> for Frame<'_> {
    fn from(batches: Vec<RecordBatch>) -> Self {
        Self::new(batches.first().map(RecordBatch::schema), batches.into_iter().map(Ok))
    }
}

impl From<&[RecordBatch]> for Frame<'_> {
    fn from(batches: &[RecordBatch]) -> Self {
        batches.to_vec().into()
    }
}

impl From<RecordBatch> for Frame<'_> {
    fn from(batch: RecordBatch) -> Self {
        vec![batch].into()
    }
}

impl From<&RecordBatch> for Frame<'_> {
    fn from(batch: &RecordBatch) -> Self {
        batch.clone().into()
    }
}

impl From<Scan> for Frame<'_> {
    fn from(scan: Scan) -> Self {
        Self::new(Some(scan.schema()), scan)
    }
}
