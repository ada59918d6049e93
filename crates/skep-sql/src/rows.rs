use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use skep::{Frame, Result, WriteResult, internals};

/// What a statement gives.
#[derive(Debug)]
#[non_exhaustive]
pub enum Output {
    /// The result of a query, SHOW, DESCRIBE or EXPLAIN.
    Rows(Rows),
    /// What a statement that writes rows did.
    Written(WriteResult),
    /// It has nothing to tell.
    Done,
}

/// A stream of batches. It keeps the snapshot of its statement until it ends or is dropped.
pub struct Rows {
    schema: SchemaRef,
    batches: Option<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>>,
}

impl Rows {
    pub(crate) fn new(
        schema: SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self { schema, batches: Some(Box::new(batches)) }
    }

    /// The columns of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The rows under other names. `held` lives for as long as they can be read.
    pub(crate) fn renamed(self, names: Vec<String>, held: impl Send + 'static) -> Self {
        let fields = names.into_iter().zip(self.schema.fields());
        let fields = fields.map(|(name, field)| Field::new(name, field.data_type().clone(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        Self::new(
            schema.clone(),
            self.map(move |batch| {
                let (batch, _held) = (batch?, &held);
                let options = RecordBatchOptions::new()
                    .with_row_count(Some(batch.num_rows()))
                    .with_match_field_names(false);
                Ok(RecordBatch::try_new_with_options(
                    schema.clone(),
                    batch.columns().into(),
                    &options,
                )?)
            }),
        )
    }
}

impl From<RecordBatch> for Rows {
    fn from(batch: RecordBatch) -> Self {
        Self::new(batch.schema(), (batch.num_rows() > 0).then_some(Ok(batch)).into_iter())
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.batches.as_mut()?.next();
        if !matches!(next, Some(Ok(_))) {
            self.batches = None;
        }
        next
    }
}

impl From<Rows> for Frame<'static> {
    fn from(rows: Rows) -> Self {
        internals::frame(rows.schema(), rows)
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.schema.fields().iter().map(|field| field.name())).finish()
    }
}
