//! Reading CSV files.

mod file;
mod infer;
mod options;
mod reader;
mod scanner;

pub use file::unnamed;
pub use infer::CsvSchema;
pub use options::{CsvOptions, character, check_options};
pub use reader::CsvReader;
pub use scanner::{Cell, Cells, Dialect, MAX_ROW_BYTES, Scanner};
