//! Values as text, in one spelling: [`text`] and [`Printer`] write it, and [`parse_value`] and
//! [`CsvReader`] read it back.

mod csv;
mod guess;
mod json;
mod parse;
mod print;
mod time;
mod value;

pub use csv::{CsvOptions, CsvReader, CsvSchema, check_options};
pub use parse::parse_value;
pub use print::{Printer, Style, printable};
pub use value::text;

/// What an import builds its readers from.
pub mod parts {
    pub use crate::csv::{Cell, Cells, Dialect, MAX_ROW_BYTES, Scanner, character, unnamed};
    pub use crate::guess::{Digits, Guess};
    pub use crate::json::{Member, members, value_length};
    pub use crate::parse::{Misfit, misfit_error, parse, shortened};
    pub use crate::print::export::{DELIMITERS, is_bare_name, is_total_label, unguarded};
}
