//! The engine's errors as the package's exceptions.

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use skep::{Error, ErrorKind};

pub(crate) fn to_python(py: Python<'_>, error: &Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Interrupted => return PyKeyboardInterrupt::new_err(error.to_string()),
        ErrorKind::Conflict => "ConflictError",
        ErrorKind::Invalid => "InvalidError",
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::AlreadyExists => "AlreadyExistsError",
        ErrorKind::AlreadyApplied => "AlreadyAppliedError",
        ErrorKind::Damaged => "DamagedError",
        ErrorKind::Io => "IoError",
        ErrorKind::CommitUnknown => "CommitUnknownError",
        _ => "Error",
    };
    let message = error.excerpt().map_or(error.to_string(), |place| format!("{error}\n{place}"));
    let exception = py.import("skepdb._errors").and_then(|it| it.call_method1(class, (message,)));
    exception.map_or_else(|why| why, PyErr::from_value)
}
