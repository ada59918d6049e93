//! CSV for `skep export`. An import forgives what people leave in their files, such as titles, empty
//! rows and totals, but takes what is in quotes at its word. So whatever looks like those is quoted.

use std::io::{self, Write};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::Layout;
use super::csv::Csv;
use crate::CsvOptions;
use crate::guess::Guess;
use crate::value::{resolve, spell};

/// The delimiters that an import looks for. Of two that fit a file equally well, it takes the later.
pub const DELIMITERS: [u8; 5] = [b'\x01', b',', b'|', b';', b'\t'];
const TOTAL_LABELS: [&str; 8] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"];
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];
/// Makes a spreadsheet take the rest of a cell for text.
const GUARD: char = '\'';

/// Whether a row that starts with this text may be the sum of the others.
pub fn is_total_label(text: &str) -> bool {
    let word = text.trim_ascii().trim_end_matches(':');
    TOTAL_LABELS.iter().any(|label| label.eq_ignore_ascii_case(word))
}

/// Whether a column's name can be taken for nothing else, so that an export leaves it without quotes.
pub fn is_bare_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && !name.bytes().any(|byte| DELIMITERS.contains(&byte) || b"\"=:\r\n".contains(&byte))
        && matches!(Guess::of(name), Guess::Text)
}

/// Text that already starts with guards gets one more, so that taking one off is always right.
fn needs_guard(text: &str) -> bool {
    text.trim_start_matches(GUARD).starts_with(FORMULA_STARTS)
}

/// The text that an export for a spreadsheet wrote as `text`, if that differs.
pub fn unguarded(text: &str) -> Option<&str> {
    text.strip_prefix(GUARD).filter(|rest| needs_guard(rest))
}

/// Whether `""` would be a value of this type, and not NULL.
fn has_empty_value(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => has_empty_value(values),
        DataType::RunEndEncoded(_, values) => has_empty_value(values.data_type()),
        other => other.is_string() || other.is_binary() || other.is_null(),
    }
}

pub(super) struct Export {
    csv: Csv,
    for_spreadsheet: bool,
    has_warned: bool,
}

impl Export {
    pub(super) fn start(
        out: &mut dyn Write,
        delimiter: u8,
        for_spreadsheet: bool,
        names: Vec<String>,
    ) -> io::Result<Self> {
        let csv = Csv { options: CsvOptions { delimiter, ..CsvOptions::default() }, names };
        let export = Self { csv, for_spreadsheet, has_warned: false };
        if for_spreadsheet {
            out.write_all("\u{feff}".as_bytes())?;
        }
        for (index, name) in export.csv.names.iter().enumerate() {
            export.write_text(!is_bare_name(name), out, index, name)?;
        }
        out.write_all(b"\n").map(|()| export)
    }

    fn write_text(
        &self,
        in_quotes: bool,
        out: &mut dyn Write,
        index: usize,
        text: &str,
    ) -> io::Result<()> {
        let guarded = (self.for_spreadsheet && needs_guard(text)).then(|| format!("{GUARD}{text}"));
        self.csv.write_quoted_if(in_quotes, out, index, Some(guarded.as_deref().unwrap_or(text)))
    }

    /// The column that gets `""`, to tell a row of NULLs from an empty row.
    fn mark_of_null_row(&mut self, columns: &[ArrayRef]) -> Option<usize> {
        let mark = columns.iter().position(|column| !has_empty_value(column.data_type()));
        if mark.is_none() && !std::mem::replace(&mut self.has_warned, true) {
            log::warn!("a row has only NULLs, and an import skips it without --keep-empty-rows");
        }
        mark
    }
}

impl Layout for Export {
    fn row(&mut self, out: &mut dyn Write, columns: &[ArrayRef], row: usize) -> io::Result<()> {
        let first = columns.iter().position(|column| resolve(column, row).is_some());
        let is_alone = columns.len() == 1;
        let mark = (first.is_none() && !is_alone).then(|| self.mark_of_null_row(columns)).flatten();
        // A spreadsheet may cut the line at any of them, and find a formula after it.
        let hides_delimiters = is_alone || self.for_spreadsheet;
        for (index, column) in columns.iter().enumerate() {
            match spell(column, row)? {
                Some(text)
                    if has_empty_value(column.data_type()) || column.data_type().is_nested() =>
                {
                    let in_quotes = first == Some(index)
                        && (text.trim_ascii().is_empty() || is_total_label(&text))
                        || hides_delimiters && text.bytes().any(|byte| DELIMITERS.contains(&byte));
                    self.write_text(in_quotes, out, index, &text)?;
                }
                text => {
                    let text = text.as_deref().or((mark == Some(index)).then_some(""));
                    self.csv.write_quoted_if(false, out, index, text)?;
                }
            }
        }
        out.write_all(b"\n")
    }
}
