//! Cuts a CSV file into lines and fields.
//!
//! The `csv` crate and Arrow's reader do not say whether a field was quoted, which is what tells
//! NULL from the empty string. They also pass over a blank line, which is a NULL in a file of one
//! column, and let a stray quote swallow the rows after it without an error.

use std::fmt::Display;
use std::io::BufRead;
use std::ops::Range;

use memchr::memchr2;
use skep_core::{Error, Result, bail, error};

/// Stops a quote that is never closed from taking the rest of a large file into memory.
pub const MAX_ROW_BYTES: usize = 256 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const OTHER_FORMATS: [(&[u8], &str); 7] = [
    (b"PAR1", "Parquet"),
    (b"ORC", "ORC"),
    (b"\x1f\x8b", "compressed with gzip"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"PK\x03\x04", "a ZIP archive or a spreadsheet"),
    (b"\xff\xfe", "UTF-16"),
    (b"\xfe\xff", "UTF-16"),
];

/// What marks a file's fields.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// Comes between fields.
    pub delimiter: u8,
    /// May enclose a field.
    pub quote: Option<u8>,
    /// Never the quote. A doubled quote is always understood.
    pub escape: Option<u8>,
    /// Whether spaces around a field, outside its quotes, are left out.
    pub trims: bool,
    /// What an error advises for a quote inside quotes.
    pub quote_advice: &'static str,
    /// What an error advises for text that is not UTF-8.
    pub encoding_advice: &'static str,
}

/// The fields of some lines, in order.
#[derive(Default)]
pub struct Cells {
    /// Holds the text of each.
    pub text: String,
    /// The fields.
    pub cells: Vec<Cell>,
}

/// One field.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    start: u32,
    end: u32,
    /// Whether it was in quotes.
    pub is_quoted: bool,
    /// The line on which it starts.
    pub line: u64,
}

impl Cell {
    /// The field at `range` in a text of at most [`MAX_ROW_BYTES`].
    #[inline]
    pub fn new(range: Range<usize>, is_quoted: bool, line: u64) -> Self {
        Self { start: range.start as u32, end: range.end as u32, is_quoted, line }
    }

    /// Its part of the text that it was cut from.
    #[inline]
    pub fn within<'a>(&self, text: &'a str) -> &'a str {
        &text[self.start as usize..self.end as usize]
    }

    /// Whether it has no quotes and nothing but spaces.
    #[inline]
    pub fn is_blank(&self, text: &str) -> bool {
        !self.is_quoted && self.within(text).trim_ascii_start().is_empty()
    }
}

impl Cells {
    pub(super) fn text(&self, cell: &Cell) -> &str {
        cell.within(&self.text)
    }

    pub(super) fn bytes(&self) -> usize {
        self.text.len() + self.cells.len() * size_of::<Cell>()
    }

    /// Removes the last field if it has nothing but spaces, and says whether it did.
    pub(super) fn pop_blank(&mut self) -> bool {
        let blank = self.cells.pop_if(|cell| cell.is_blank(&self.text));
        blank.map(|cell| self.text.truncate(cell.start as usize)).is_some()
    }
}

/// Reads a file a row at a time. Its errors name the line and the column.
pub struct Scanner<R> {
    input: R,
    dialect: Dialect,
    /// The header's names, once they are known.
    pub names: Vec<String>,
    line: u64,
    field: Vec<u8>,
}

fn is_line_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

impl<R: BufRead> Scanner<R> {
    /// Starts after the lines that are to be skipped.
    pub fn new(mut input: R, dialect: Dialect, skipped_lines: u64) -> Result<Self> {
        let start = input.fill_buf()?;
        // A header may well begin with `ORC`.
        let is_binary =
            start.contains(&0) || str::from_utf8(start).is_err_and(|why| why.error_len().is_some());
        match OTHER_FORMATS.iter().find(|(magic, _)| is_binary && start.starts_with(magic)) {
            Some((_, format)) => bail!(Invalid, "it is {format}, not CSV text in UTF-8"),
            None if start.starts_with(BYTE_ORDER_MARK) => input.consume(BYTE_ORDER_MARK.len()),
            None => {}
        }
        let mut scanner = Self { input, dialect, names: Vec::new(), line: 1, field: Vec::new() };
        for _ in 0..skipped_lines {
            scanner.field.clear();
            let Some(end) = scanner.copy_until(is_line_break)? else { break };
            scanner.end_line(end)?;
        }
        Ok(scanner)
    }

    /// Names a line, and the column at `index`.
    pub fn place(&self, line: u64, index: usize) -> impl Display {
        match self.names.get(index).filter(|name| !name.is_empty()) {
            Some(name) => format!("line {line}, column '{name}'"),
            None => format!("line {line}, column {}", index + 1),
        }
    }

    /// Appends the fields of the next row, and counts them. There are none only at the end.
    pub fn next_row(&mut self, cells: &mut Cells) -> Result<usize> {
        let before = cells.cells.len();
        if let Some((length, line_break)) =
            simple_row(self.input.fill_buf()?, &self.dialect, self.line, cells)
        {
            self.input.consume(length + 1);
            self.end_line(line_break)?;
            return Ok(cells.cells.len() - before);
        }
        cells.cells.truncate(before);
        let mut count = 0;
        let mut has_more = !self.input.fill_buf()?.is_empty();
        while has_more {
            let line = self.line;
            has_more =
                self.next_field(cells).map_err(|why| why.context(self.place(line, count)))?;
            count += 1;
        }
        Ok(count)
    }

    /// Says whether another field follows on the line.
    fn next_field(&mut self, cells: &mut Cells) -> Result<bool> {
        let (line, Dialect { delimiter, trims, quote_advice, encoding_advice, .. }) =
            (self.line, self.dialect);
        self.field.clear();
        while trims && delimiter != b' ' && self.take_if(Some(b' '))?.is_some() {}
        let quote = self.take_if(self.dialect.quote)?;
        if let Some(quote) = quote {
            self.copy_quoted(quote)?;
        }
        let quoted_length = self.field.len();
        let end = self.copy_until(|byte| byte == delimiter || is_line_break(byte))?;
        if trims {
            self.field.truncate(quoted_length + self.field[quoted_length..].trim_ascii_end().len());
        }
        if quote.is_some() && self.field.len() > quoted_length {
            bail!(
                Invalid,
                "text follows a closing quote; a quote inside a value must be doubled, or \
                 {quote_advice}"
            );
        }
        let text = str::from_utf8(&self.field)
            .map_err(|_| error!(Invalid, "the text is not UTF-8; {encoding_advice}"))?;
        if cells.bytes() + text.len() > MAX_ROW_BYTES {
            return Err(too_long());
        }
        let start = cells.text.len();
        cells.text.push_str(text);
        cells.cells.push(Cell::new(start..cells.text.len(), quote.is_some(), line));
        if let Some(line_break) = end.filter(|end| *end != delimiter) {
            self.end_line(line_break)?;
        }
        Ok(end == Some(delimiter))
    }

    /// Copies up to the closing quote, and takes that too.
    fn copy_quoted(&mut self, quote: u8) -> Result<()> {
        let escape = self.dialect.escape;
        loop {
            let is_special = |byte| byte == quote || Some(byte) == escape || is_line_break(byte);
            let Some(special) = self.copy_until(is_special)? else {
                bail!(Invalid, "its opening quote is never closed");
            };
            if is_line_break(special) {
                self.field.push(special);
                let line_feed = self.end_line(special)?;
                self.field.extend(line_feed);
            } else if self.take_if(Some(quote))?.is_some() {
                self.field.push(quote);
            } else if special == quote {
                return Ok(());
            } else {
                // Before anything but a quote or itself, the escape is an ordinary character.
                self.take_if(escape)?;
                self.field.push(special);
            }
        }
    }

    /// Counts a line break, and takes the second half of a CR LF.
    fn end_line(&mut self, line_break: u8) -> Result<Option<u8>> {
        self.line += 1;
        self.take_if((line_break == b'\r').then_some(b'\n'))
    }

    fn take_if(&mut self, wanted: Option<u8>) -> Result<Option<u8>> {
        let next = self.input.fill_buf()?.first().copied().filter(|next| Some(*next) == wanted);
        self.input.consume(next.is_some().into());
        Ok(next)
    }

    /// Adds bytes to the field, and takes and returns the one that stops it. `None` at the end.
    fn copy_until(&mut self, stops: impl Fn(u8) -> bool) -> Result<Option<u8>> {
        loop {
            let bytes = self.input.fill_buf()?;
            let length = bytes.iter().position(|byte| stops(*byte)).unwrap_or(bytes.len());
            let stop = bytes.get(length).copied();
            self.field.extend_from_slice(&bytes[..length]);
            self.input.consume(length + usize::from(stop.is_some()));
            if self.field.len() > MAX_ROW_BYTES {
                return Err(too_long());
            }
            if stop.is_some() || length == 0 {
                return Ok(stop);
            }
        }
    }
}

/// The short way, for a row that is one line, lies whole in `bytes` and has nothing to unescape: the
/// line is copied once, and its fields point into the copy. Returns its length and its line break.
fn simple_row(bytes: &[u8], dialect: &Dialect, line: u64, out: &mut Cells) -> Option<(usize, u8)> {
    let Dialect { delimiter, quote, escape, trims, .. } = *dialect;
    let length = memchr2(b'\n', b'\r', bytes)?;
    if trims || out.bytes() + length * size_of::<Cell>() > MAX_ROW_BYTES {
        return None;
    }
    let text = str::from_utf8(&bytes[..length]).ok()?;
    let (mut rest, mut start) = (text.as_bytes(), out.text.len());
    loop {
        let taken = match rest.split_first() {
            Some((&first, inner)) if Some(first) == quote => {
                let end = memchr2(first, escape.unwrap_or(first), inner)?;
                if inner[end] != first || inner.get(end + 1).is_some_and(|next| *next != delimiter)
                {
                    return None;
                }
                out.cells.push(Cell::new(start + 1..start + 1 + end, true, line));
                end + 2
            }
            _ => {
                let end = rest.iter().position(|byte| *byte == delimiter).unwrap_or(rest.len());
                out.cells.push(Cell::new(start..start + end, false, line));
                end
            }
        };
        let Some(after) = rest.get(taken + 1..) else { break };
        (rest, start) = (after, start + taken + 1);
    }
    out.text.push_str(text);
    Some((length, bytes[length]))
}

fn too_long() -> Error {
    error!(
        Invalid,
        "the row does not end within {} MiB; is a quote left open?",
        MAX_ROW_BYTES >> 20
    )
}
