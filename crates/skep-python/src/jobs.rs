//! The steps of a read or a write that is spread over a cluster. What passes between them is bytes.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::Scalar;
use arrow::compute::concat_batches;
use arrow::datatypes::{Schema, SchemaRef};
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use skep::internals::{self, Part, ReadJob, WriteJob};
use skep::{Options, Result, Scan, Value, filter};
use skep_core::{bail, error};
use skep_reader::{ScanPlan, ScanRequest};

use crate::call::call;
use crate::frame::PythonFrame;
use crate::rows::Rows;
use crate::scope::{Scope, WriteOptions};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// An operator, and a frame of one column that has its values.
type Condition = (String, PythonFrame);
type StorageOptions = Vec<(String, String)>;
/// No rows, for their schema, and the parts.
type Planned = (Rows, Vec<Vec<u8>>);

fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(&(VERSION, value))
        .map_err(|why| error!(Invalid, "a job cannot be encoded: {why}"))
}

fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let garbled = |why| error!(Invalid, "a job cannot be decoded: {why}");
    let (version, rest) = postcard::take_from_bytes::<&str>(bytes).map_err(garbled)?;
    if version != VERSION {
        bail!(Invalid, "a job of skepdb {version} has reached a process with skepdb {VERSION}");
    }
    postcard::from_bytes(rest).map_err(garbled)
}

fn request(columns: Option<Vec<String>>, conditions: Vec<Condition>) -> Result<ScanRequest> {
    let mut request = ScanRequest { columns, ..ScanRequest::default() };
    for (operator, frame) in conditions {
        let schema = frame.schema.clone();
        let values = concat_batches(&schema, &internals::collect(frame.into_frame(false))?.1)?;
        let ([field], [column]) = (&schema.fields()[..], values.columns()) else {
            bail!(Invalid, "a condition is on one column")
        };
        let value = || Value::from(Scalar::new(column.clone()));
        let range = match (operator.as_str(), values.num_rows()) {
            ("in", _) => {
                request.add_filter(filter::keys(values));
                continue;
            }
            ("not null", 0) => (Unbounded, Unbounded),
            ("=", 1) => (Included(value()), Included(value())),
            ("<", 1) => (Unbounded, Excluded(value())),
            ("<=", 1) => (Unbounded, Included(value())),
            (">", 1) => (Excluded(value()), Unbounded),
            (">=", 1) => (Included(value()), Unbounded),
            (_, count) => bail!(Invalid, "there is no condition '{operator}' of {count} values"),
        };
        request.add_filter(filter::range::<Value, _>(field.name(), range));
    }
    Ok(request)
}

fn planned(plan: ScanPlan) -> Result<Planned> {
    let rows = Rows::new(plan.schema.clone(), std::iter::empty());
    Ok((rows, Part::all_of(plan).iter().map(pack).collect::<Result<_>>()?))
}

fn rows_of(mut scan: Scan) -> Result<Rows> {
    let first = scan.next().transpose()?;
    let schema = first.as_ref().map_or_else(|| SchemaRef::new(Schema::empty()), |it| it.schema());
    Ok(Rows::new(schema, first.map(Ok).into_iter().chain(scan)))
}

fn options(storage: StorageOptions) -> Options {
    storage.into_iter().fold(Options::new(), |it, (key, value)| it.storage_option(key, value))
}

fn connection(scope: &Scope) -> Result<Arc<internals::Connection>> {
    internals::connection(scope.warehouse()?)
}

#[pyfunction]
pub(crate) fn begin_read(
    py: Python<'_>,
    scope: &Scope,
    name: &str,
    version: Option<u64>,
    lease: Duration,
) -> PyResult<Vec<u8>> {
    call(py, || pack(&ReadJob::begin(&scope.warehouse()?.table(name)?, version, lease)?))
}

#[pyfunction]
pub(crate) fn plan_read(
    py: Python<'_>,
    scope: &Scope,
    job: &[u8],
    columns: Option<Vec<String>>,
    conditions: Vec<Condition>,
) -> PyResult<Planned> {
    call(py, || {
        planned(unpack::<ReadJob>(job)?.plan(&connection(scope)?, &request(columns, conditions)?)?)
    })
}

#[pyfunction]
pub(crate) fn read_part(
    py: Python<'_>,
    scope: &Scope,
    job: &[u8],
    part: &[u8],
    conditions: Vec<Condition>,
) -> PyResult<Rows> {
    call(py, || {
        let (job, filter) = (unpack::<ReadJob>(job)?, request(None, conditions)?.filter);
        rows_of(job.read(&connection(scope)?, unpack(part)?, filter)?)
    })
}

/// Also returns what had to be assumed.
#[pyfunction]
pub(crate) fn plan_hive_read(
    py: Python<'_>,
    path: PathBuf,
    valid_write_ids: Option<&str>,
    storage: StorageOptions,
    columns: Option<Vec<String>>,
    conditions: Vec<Condition>,
) -> PyResult<(Planned, Option<String>)> {
    call(py, || {
        let scan = valid_write_ids
            .into_iter()
            .fold(skep::read_hive(path), |it, list| it.valid_write_ids(list));
        let scan = storage.into_iter().fold(scan, |it, (key, value)| it.storage_option(key, value));
        let hive = internals::plan_hive(&scan, &request(columns, conditions)?)?;
        Ok((planned(hive.plan)?, hive.assumption))
    })
}

#[pyfunction]
pub(crate) fn read_hive_part(
    py: Python<'_>,
    storage: StorageOptions,
    part: &[u8],
    conditions: Vec<Condition>,
) -> PyResult<Rows> {
    call(py, || {
        rows_of(unpack::<Part>(part)?.read(&options(storage), request(None, conditions)?.filter)?)
    })
}

#[pyfunction]
pub(crate) fn begin_write(
    py: Python<'_>,
    scope: &Scope,
    name: &str,
    columns: PythonFrame,
    options: WriteOptions,
    lease: Duration,
) -> PyResult<Vec<u8>> {
    call(py, || {
        let overwrites = options.mode()? == skep::WriteMode::Overwrite;
        pack(&WriteJob::begin(
            scope.warehouse()?,
            name,
            columns.schema,
            overwrites,
            options.table()?,
            lease,
        )?)
    })
}

#[pyfunction]
pub(crate) fn run_task(
    py: Python<'_>,
    scope: &Scope,
    job: &[u8],
    frame: PythonFrame,
) -> PyResult<Vec<u8>> {
    call(py, || {
        pack(&unpack::<WriteJob>(job)?.run_task(&connection(scope)?, frame.into_frame(false))?)
    })
}

/// Commits the outputs of tasks, or aborts if there is no list of them.
#[pyfunction]
pub(crate) fn end_write(
    py: Python<'_>,
    scope: &Scope,
    job: &[u8],
    outputs: Option<Vec<Vec<u8>>>,
) -> PyResult<()> {
    call(py, || {
        let (job, connection) = (unpack::<WriteJob>(job)?, connection(scope)?);
        match outputs {
            Some(outputs) => {
                job.commit(&connection, outputs.iter().map(|it| unpack(it)).collect::<Result<_>>()?)
            }
            None => job.abort(&connection),
        }
    })
}
