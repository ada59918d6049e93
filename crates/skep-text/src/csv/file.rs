//! A CSV file as rows of text that all have the same number of fields.

use std::io::BufRead;

use skep_core::{Error, Result, bail};

use super::scanner::{Cells, Scanner};
use crate::CsvOptions;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 16 << 20;

pub(super) struct CsvFile<R> {
    scanner: Scanner<R>,
    options: CsvOptions,
    /// 0 if the file has no lines.
    pub(super) width: usize,
    /// The rows last read.
    rows: Cells,
    /// Whether those have been handed out. The first row of a file with no header has not.
    is_used: bool,
    /// Another common delimiter, if the first line is one field and holds it.
    likely_delimiter: Option<char>,
}

impl<R: BufRead> CsvFile<R> {
    /// Reads up to the first line that is not blank. Only a file that has no header and is
    /// known to have `one_column` can start with a blank row.
    pub(super) fn open(input: R, options: &CsvOptions, one_column: bool) -> Result<Self> {
        let mut scanner = Scanner::new(input, options.dialect(), options.skipped_lines.into())?;
        let mut rows = Cells::default();
        let mut width = scanner.next_row(&mut rows)?;
        while width == 1 && (options.header || !one_column) && rows.pop_blank() {
            width = scanner.next_row(&mut rows)?;
        }
        let likely_delimiter = match &rows.cells[..] {
            [only] if !only.is_quoted && !options.has_own_delimiter => {
                rows.text(only).chars().find(|character| ";\t|\u{1}".contains(*character))
            }
            _ => None,
        };
        if options.header {
            let names = rows.cells.iter().map(|cell| rows.text(cell).trim()).enumerate();
            scanner.names = Vec::from_iter(names.map(|(index, name)| match name {
                "" => unnamed(index),
                _ => name.into(),
            }));
            if scanner.names.iter().any(|name| name.contains('\0')) {
                bail!(Invalid, "its header has NUL bytes, so it is not CSV text in UTF-8");
            }
        }
        let (is_used, options) = (options.header, options.clone());
        Ok(Self { scanner, options, width, rows, is_used, likely_delimiter })
    }

    /// The header's names, or made-up ones.
    pub(super) fn names(&self) -> Vec<String> {
        match self.options.header {
            true => self.scanner.names.clone(),
            false => (0..self.width).map(unnamed).collect(),
        }
    }

    /// Refuses to take a whole line for one value when it seems to be several.
    pub(super) fn check_delimiter(&self) -> Result<()> {
        match self.likely_delimiter.map(char::escape_default) {
            Some(likely) => bail!(
                Invalid,
                "its first line has no comma, but has '{}'; set the option 'sep' to its delimiter",
                likely.to_string().replace(r"\u{1}", r"\001")
            ),
            None => Ok(()),
        }
    }

    /// Reads the next rows, and counts them. There are none only at the end.
    pub(super) fn advance(&mut self) -> Result<usize> {
        if std::mem::replace(&mut self.is_used, true) {
            self.rows = Cells::default();
        }
        while self.rows.cells.len() < BATCH_ROWS * self.width && self.rows.bytes() < BATCH_BYTES {
            match self.scanner.next_row(&mut self.rows)? {
                0 => break,
                count if count == self.width => {}
                1 if self.rows.pop_blank() => {}
                count => {
                    let line = self.rows.cells[self.rows.cells.len() - count].line;
                    let model = if self.options.header { "header" } else { "first line" };
                    bail!(
                        Invalid,
                        "{}: the line has {count} field{}, but the {model} has {}",
                        self.scanner.place(line, count.min(self.width)),
                        if count == 1 { "" } else { "s" },
                        self.width
                    );
                }
            }
        }
        Ok(self.rows.cells.len() / self.width.max(1))
    }

    /// The texts of one column in the rows last read. `None` is NULL.
    pub(super) fn column(&self, index: usize) -> impl Iterator<Item = Option<&str>> {
        self.rows.cells.iter().skip(index).step_by(self.width.max(1)).map(|cell| {
            let text = self.rows.text(cell);
            let is_null = text.is_empty() || text == self.options.null_value;
            (cell.is_quoted || !is_null).then_some(text)
        })
    }

    /// Puts the place of a field among the rows last read in front of an error.
    pub(super) fn blame(&self, row: usize, index: usize, error: Error) -> Error {
        error.context(self.scanner.place(self.rows.cells[row * self.width + index].line, index))
    }
}

/// Spark's name for a column that has none.
pub fn unnamed(index: usize) -> String {
    format!("_c{index}")
}
