//! A result on its way to Python.
//!
//! Batches that have been read for display, or by `load`, are held. A stream takes those and all the
//! rest, so it can be had once, unless all are held already. It takes them only when it is first
//! pulled, since some libraries ask for a stream just to see its schema.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::ThreadId;

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use parking_lot::Mutex;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use skep::{Error, Result};
use skep_core::error;
use skep_text::{Printer, Style};

use crate::call::{Owned, call, from_anywhere, without_panic};
use crate::ffi::{export_schema, export_stream};

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

struct Source {
    held: Vec<RecordBatch>,
    /// `None` once all are held.
    rest: Result<Option<Batches>>,
}

impl Source {
    fn hold(&mut self, rows: usize) -> Result<()> {
        let mut held: usize = self.held.iter().map(RecordBatch::num_rows).sum();
        while let Some(rest) = self.rest.as_mut().map_err(|why| why.clone())?
            && held < rows
        {
            match rest.next().transpose() {
                Ok(Some(batch)) => {
                    held += batch.num_rows();
                    self.held.push(batch);
                }
                Ok(None) => self.rest = Ok(None),
                Err(why) => {
                    self.end(error!(Invalid, "this result could not be read to its end: {why}"));
                    return Err(why);
                }
            }
        }
        Ok(())
    }

    fn take(&mut self) -> Result<Batches> {
        let held = self.held.clone().into_iter().map(Ok);
        let Some(rest) = self.rest.as_mut().map_err(|why| why.clone())?.take() else {
            return Ok(Box::new(held));
        };
        self.end(error!(
            Invalid,
            "this result has been streamed already; run it again, or keep its rows with to_arrow()"
        ));
        Ok(Box::new(held.chain(rest)))
    }

    fn end(&mut self, why: Error) {
        (self.held, self.rest) = (Vec::new(), Err(why));
    }
}

#[pyclass(frozen, module = "skepdb._native")]
pub(crate) struct Rows {
    schema: SchemaRef,
    source: Arc<Owned<Mutex<Source>>>,
}

/// The column names, some rows as text, and whether there are more.
type Sample = (Vec<String>, Vec<Vec<Option<String>>>, bool);

impl Rows {
    pub(crate) fn new(
        schema: SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        let source = Source { held: Vec::new(), rest: Ok(Some(Box::new(batches))) };
        Self { schema, source: Arc::new(Owned::new(Mutex::new(source))) }
    }

    pub(crate) fn none() -> Self {
        Self::new(Arc::new(Schema::empty()), std::iter::empty())
    }

    fn names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    fn first(&self, mut rows: usize) -> Result<(Vec<RecordBatch>, bool)> {
        let mut source = self.source.get()?.lock();
        source.hold(rows + 1)?;
        let has_more = source.held.iter().map(RecordBatch::num_rows).sum::<usize>() > rows;
        let parts = source.held.iter().map(|batch| {
            let part = batch.slice(0, rows.min(batch.num_rows()));
            rows -= part.num_rows();
            part
        });
        Ok((parts.collect(), has_more))
    }

    fn open(&self) -> Stream {
        let taken = Owned::new(Mutex::new(None));
        Stream { schema: self.schema.clone(), source: self.source.clone(), taken }
    }
}

#[pymethods]
impl Rows {
    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        export_schema(py, &self.schema)
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        call(py, || self.source.get()?.lock().hold(0))?;
        let (stream, opener) = (self.open(), std::thread::current().id());
        let batches = std::iter::from_fn(move || stream.pull_for_c(opener).transpose());
        export_stream(py, RecordBatchIterator::new(batches, self.schema.clone()))
    }

    fn batches(&self, py: Python<'_>) -> PyResult<Stream> {
        call(py, || self.source.get()?.lock().hold(0)).map(|()| self.open())
    }

    fn load(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.source.get()?.lock().hold(usize::MAX))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let closed = error!(Invalid, "this result is closed");
        call(py, || self.source.get().map(|source| source.lock().end(closed)))
    }

    fn text(&self, py: Python<'_>, rows: usize) -> PyResult<(String, bool)> {
        call(py, || {
            let (batches, has_more) = self.first(rows)?;
            if self.schema.fields().is_empty() {
                return Ok((String::new(), false));
            }
            let mut printer = Printer::new(Style::Table, self.names(), Vec::new())?;
            batches.iter().try_for_each(|batch| printer.write(batch))?;
            Ok((String::from_utf8_lossy(&printer.finish()?).into(), has_more))
        })
    }

    fn sample(&self, py: Python<'_>, rows: usize) -> PyResult<Sample> {
        call(py, || {
            let (batches, has_more) = self.first(rows)?;
            let cells = batches.iter().flat_map(|batch| {
                let row = |row| batch.columns().iter().map(|it| skep_text::text(it, row)).collect();
                (0..batch.num_rows()).map(row)
            });
            Ok((self.names(), cells.collect::<Result<_>>()?, has_more))
        })
    }
}

/// One reader of a result. As a Python iterator it gives a stream of one batch at a time.
#[pyclass(frozen, module = "skepdb._native")]
struct Stream {
    schema: SchemaRef,
    source: Arc<Owned<Mutex<Source>>>,
    taken: Owned<Mutex<Option<Batches>>>,
}

impl Stream {
    fn pull(&self) -> Result<Option<RecordBatch>> {
        let mut taken = self.taken.get()?.lock();
        let batches = match &mut *taken {
            Some(batches) => batches,
            none => none.insert(self.source.get()?.lock().take()?),
        };
        let next = batches.next().transpose();
        if let Err(why) = &next {
            // A reader that tried again must not take the failure for the end.
            let why = error!(Invalid, "this result could not be read to its end: {why}");
            *batches = Box::new(std::iter::repeat(Err(why)));
        }
        next
    }

    /// The thread that opened it is Python's, and may hold the GIL. Another may have no way to get it.
    fn pull_for_c(&self, opener: ThreadId) -> Result<Option<RecordBatch>, ArrowError> {
        let next = match std::thread::current().id() == opener {
            true => from_anywhere(|py| call(py, || self.pull()).map_err(|it| describe(py, it))),
            false => None,
        };
        let next =
            next.unwrap_or_else(|| without_panic(|| self.pull()).map_err(|it| it.to_string()));
        // A C string cannot hold a NUL.
        next.map_err(|why| ArrowError::ExternalError(why.replace('\0', "\\0").into()))
    }
}

/// A stream passes on only a message, so a Ctrl-C is pressed again for the consumer to see.
fn describe(py: Python<'_>, exception: PyErr) -> String {
    if exception.is_instance_of::<PyKeyboardInterrupt>(py) {
        let _ = py.import("_thread").and_then(|it| it.call_method0("interrupt_main"));
        return "the statement was cancelled".into();
    }
    exception.value(py).to_string()
}

#[pymethods]
impl Stream {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyCapsule>>> {
        let batch = call(py, || self.pull())?;
        let alone = |batch| RecordBatchIterator::new([Ok(batch)], self.schema.clone());
        batch.map(|batch| export_stream(py, alone(batch))).transpose()
    }
}

/// Also returns what had to be assumed.
#[pyfunction]
#[allow(clippy::too_many_arguments, reason = "they are those of the Python function")]
pub(crate) fn read_hive(
    py: Python<'_>,
    path: PathBuf,
    valid_write_ids: Option<&str>,
    columns: Option<Vec<String>>,
    row_ids: bool,
    metastore: Option<&str>,
    locations: Vec<(String, String)>,
    storage_options: Vec<(String, String)>,
) -> PyResult<(Rows, Option<String>)> {
    call(py, || {
        let mut scan = skep::read_hive(path);
        for (key, value) in storage_options {
            scan = scan.storage_option(key, value);
        }
        scan = locations.iter().fold(scan, |scan, (old, new)| scan.map_location(old, new));
        if let Some(uri) = metastore {
            scan = scan.metastore(uri);
        }
        if let Some(list) = valid_write_ids {
            scan = scan.valid_write_ids(list);
        }
        if let Some(columns) = columns {
            scan = scan.columns(columns);
        }
        let scan = if row_ids { scan.row_ids() } else { scan }.read()?;
        let assumption = scan.assumption().map(String::from);
        Ok((Rows::new(scan.schema(), scan), assumption))
    })
}
