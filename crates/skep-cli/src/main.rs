//! The `skep` program's entry.

use std::process::ExitCode;

use skep_alloc as _;

fn main() -> ExitCode {
    skep_cli::run(std::env::args_os()).into()
}
