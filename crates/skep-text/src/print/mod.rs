//! The formats in which rows are printed. Each holds a bounded number of rows in memory.

mod csv;
pub(crate) mod export;
mod json;
mod table;

use std::io::{self, BufWriter, Write};

use arrow::array::{ArrayRef, RecordBatch};
use skep_core::error;

pub(crate) use json::write_json;
pub use table::printable;

use crate::CsvOptions;

const BUFFER_BYTES: usize = 64 * 1024;

/// How rows are printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// Aligned columns for a terminal, with control characters escaped.
    #[default]
    Table,
    /// A header and a line a row. NULL is an empty field, and the empty string is `""`.
    Csv,
    /// One object a line, with its keys in column order.
    Json,
}

/// What differs between the formats.
trait Layout: Send {
    fn row(&mut self, out: &mut dyn Write, columns: &[ArrayRef], row: usize) -> io::Result<()>;

    fn finish(&mut self, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

/// Prints one result. Its errors are those of `io`, so that a closed pipe can be told from others.
pub struct Printer<W: Write> {
    out: BufWriter<W>,
    layout: Box<dyn Layout>,
    columns: usize,
}

impl<W: Write> Printer<W> {
    /// Starts a result whose columns have these names.
    pub fn new(style: Style, names: Vec<String>, out: W) -> io::Result<Self> {
        let columns = names.len();
        let layout: Box<dyn Layout> = match style {
            Style::Table => Box::new(table::Table::new(&names)),
            Style::Csv => return Self::csv(&CsvOptions::default(), names, out),
            Style::Json => Box::new(json::JsonLines::new(names)),
        };
        Ok(Self { out: BufWriter::with_capacity(BUFFER_BYTES, out), layout, columns })
    }

    /// Starts a CSV file that reads back equal under the same options.
    pub fn csv(options: &CsvOptions, names: Vec<String>, out: W) -> io::Result<Self> {
        let (mut out, columns) = (BufWriter::with_capacity(BUFFER_BYTES, out), names.len());
        let layout = Box::new(csv::Csv::start(&mut out, options.clone(), names)?);
        Ok(Self { out, layout, columns })
    }

    /// Starts a CSV file in which an import takes nothing for a title, an empty row or a total. For a
    /// spreadsheet, it has a byte order mark and no text that would be run as a formula.
    pub fn export(
        delimiter: u8,
        for_spreadsheet: bool,
        names: Vec<String>,
        out: W,
    ) -> io::Result<Self> {
        let (mut out, columns) = (BufWriter::with_capacity(BUFFER_BYTES, out), names.len());
        let layout = Box::new(export::Export::start(&mut out, delimiter, for_spreadsheet, names)?);
        Ok(Self { out, layout, columns })
    }

    /// Prints a batch, which has a column for each name.
    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.print(batch.columns(), batch.num_rows())
    }

    /// Prints the first `rows` values of one array for each name.
    pub fn print(&mut self, columns: &[ArrayRef], rows: usize) -> io::Result<()> {
        if columns.len() != self.columns || columns.iter().any(|column| column.len() < rows) {
            return Err(error!(Invalid, "expected {} columns of {rows} rows", self.columns).into());
        }
        (0..rows).try_for_each(|row| self.layout.row(&mut self.out, columns, row))
    }

    /// Ends the result, flushes the output and gives it back.
    pub fn finish(mut self) -> io::Result<W> {
        self.layout.finish(&mut self.out)?;
        self.out.flush()?;
        self.out.into_inner().map_err(io::IntoInnerError::into_error)
    }
}
