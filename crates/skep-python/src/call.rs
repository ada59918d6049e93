//! How Python calls the engine.
//!
//! **The GIL is never held while the engine works or waits**, not even while one of its values is
//! dropped. The engine takes the GIL in the middle of a statement, to pull a frame's next batch or to
//! run signal handlers, and a thread that waited for that statement with the GIL would deadlock.
//!
//! Work stays on the calling thread, since a frame may be fed by something that is bound to it, such
//! as a database cursor. A Python exception that is raised meanwhile, by a signal handler or a frame,
//! stops the statement and is raised again once the engine has undone it.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use parking_lot::Mutex;
use pyo3::prelude::*;
use skep::{Error, Result};
use skep_core::{bail, error, interrupt};

use crate::errors::to_python;

const MAX_WARNINGS: usize = 100;

thread_local! {
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
    static SIGNALS_CHECKED: Cell<Instant> = Cell::new(Instant::now());
}

/// Runs `work` without the GIL, until it ends or Ctrl-C stops it.
pub(crate) fn call<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    SIGNALS_CHECKED.set(Instant::now());
    let outcome = py.detach(|| without_panic(|| interrupt::watching(has_raised, work)));
    let raised = RAISED.take();
    pass_on_warnings(py)?;
    raised.map_or_else(|| outcome.map_err(|error| to_python(py, &error)), Err)
}

/// Takes the GIL in code that another library may call. `None` once the interpreter is exiting.
///
/// pyo3 takes the GIL to be held if a call of ours is further up the stack, though the library in
/// between may have released it.
#[allow(unsafe_code, reason = "pyo3 has no safe way to ask the interpreter")]
pub(crate) fn from_anywhere<T>(work: impl FnOnce(Python<'_>) -> T) -> Option<T> {
    struct Held(pyo3::ffi::PyGILState_STATE);
    impl Drop for Held {
        fn drop(&mut self) {
            // SAFETY: the state is from this thread's latest `PyGILState_Ensure`.
            unsafe { pyo3::ffi::PyGILState_Release(self.0) }
        }
    }
    // SAFETY: both may be called on any thread, with or without the GIL.
    let _held = unsafe {
        (pyo3::ffi::Py_IsInitialized() != 0).then(|| Held(pyo3::ffi::PyGILState_Ensure()))
    }?;
    Python::try_attach(work)
}

pub(crate) fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| bail!(Invalid, "Skep has a bug; standard error says where"))
}

/// Keeps an exception for the end of the call, and gives the error that gets it there.
pub(crate) fn defer(exception: PyErr) -> Error {
    RAISED.set(Some(exception));
    error!(Interrupted, "the statement was cancelled")
}

fn has_raised() -> bool {
    if RAISED.with_borrow(Option::is_none) && SIGNALS_CHECKED.get().elapsed() >= interrupt::POLL {
        Python::try_attach(|py| py.check_signals().map_err(defer));
        SIGNALS_CHECKED.set(Instant::now());
    }
    RAISED.with_borrow(Option::is_some)
}

/// A value of the engine's that Python owns. It is of use only in the process that made it.
pub(crate) struct Owned<T: Send> {
    value: Option<T>,
    process: u32,
}

impl<T: Send> Owned<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: Some(value), process: std::process::id() }
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub(crate) fn get(&self) -> Result<&T> {
        self.value.as_ref().filter(|_| !self.is_inherited()).ok_or_else(|| {
            error!(
                Invalid,
                "this was opened before the process was forked; connect again in the child"
            )
        })
    }
}

impl<T: Send> Drop for Owned<T> {
    fn drop(&mut self) {
        let value = self.value.take();
        if self.is_inherited() {
            // Its threads stayed in the parent, which still uses what it holds.
            return std::mem::forget(value);
        }
        from_anywhere(|py| py.detach(|| drop(value)));
    }
}

/// The engine's background threads must not take the GIL, so their warnings wait for the next call.
struct Warnings(Mutex<Vec<String>>);

static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.level() <= log::Level::Warn && metadata.target().starts_with("skep")
    }

    fn log(&self, record: &log::Record) {
        // It never waits for the mutex, which a fork may have left locked.
        if self.enabled(record.metadata())
            && let Some(mut waiting) = self.0.try_lock().filter(|it| it.len() < MAX_WARNINGS)
        {
            waiting.push(record.args().to_string());
        }
    }

    fn flush(&self) {}
}

/// Not done on import, since the program has a logger of its own.
pub(crate) fn collect_warnings() {
    if log::set_logger(&WARNINGS).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

fn pass_on_warnings(py: Python<'_>) -> PyResult<()> {
    let waiting = WARNINGS.0.try_lock().map(|mut it| std::mem::take(&mut *it));
    for warning in waiting.into_iter().flatten() {
        let logger = py.import("logging")?.call_method1("getLogger", ("skepdb",))?;
        logger.call_method1("warning", (warning,))?;
    }
    Ok(())
}
