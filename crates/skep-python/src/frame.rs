//! A Python frame as the engine's.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use skep::{Frame, Result, internals};

use crate::call::defer;
use crate::ffi::import_stream;

/// A frame is often one huge batch. In parts it is converted in bounded memory, and can be interrupted.
const PART_ROWS: usize = 64 * 1024;

pub(crate) struct PythonFrame {
    pub(crate) schema: SchemaRef,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
}

/// From a stream, and `None` or an iterator of further streams. What the iterator raises reaches the
/// caller as it is, where a stream could only pass on a message.
impl FromPyObject<'_, '_> for PythonFrame {
    type Error = PyErr;

    fn extract(parts: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (first, more): (Bound<'_, PyAny>, Option<Py<PyIterator>>) = parts.extract()?;
        let first = import_stream(&first)?;
        let more = std::iter::from_fn(move || {
            let more = more.as_ref()?;
            Python::attach(|py| {
                Some(more.bind(py).clone().next()?.and_then(|it| import_stream(&it)))
            })
        });
        let schema = first.schema.clone();
        let batches = std::iter::once(Ok(first)).chain(more).map(|stream| {
            stream
                .map(|mut it| std::iter::from_fn(move || it.next_batch().transpose()))
                .map_err(defer)
        });
        Ok(Self { schema, batches: Box::new(batches.flatten_ok().map(Result::flatten)) })
    }
}

impl PythonFrame {
    pub(crate) fn into_frame(self, merges_schema: bool) -> Frame<'static> {
        let parts = self.batches.map_ok(|batch| {
            let rows = batch.num_rows();
            (0..rows).step_by(PART_ROWS).map(move |at| batch.slice(at, PART_ROWS.min(rows - at)))
        });
        let frame = internals::frame(self.schema, parts.flatten_ok());
        if merges_schema { frame.merge_schema() } else { frame }
    }
}
