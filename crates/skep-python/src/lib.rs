//! The native half of the `skepdb` package. Its documented interface is the Python half, in `python/`.

mod call;
mod errors;
mod ffi;
mod frame;
mod jobs;
mod rows;
mod scope;
mod statement;
mod table;

use pyo3::prelude::*;
use skep_alloc as _;

#[pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;
    use std::io::Write;

    use super::*;
    #[pymodule_export]
    use crate::jobs::{
        begin_read, begin_write, end_write, plan_hive_read, plan_read, read_hive_part, read_part,
        run_task,
    };
    #[pymodule_export]
    use crate::rows::{Rows, read_hive};
    #[pymodule_export]
    use crate::scope::{Scope, connect};
    #[pymodule_export]
    use crate::table::Table;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn run_program(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| {
            let status = skep_cli::run(arguments);
            // Rust does this only after a `main` of its own.
            let _ = std::io::stdout().flush();
            status
        })
    }
}
