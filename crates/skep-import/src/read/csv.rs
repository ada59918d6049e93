//! A CSV or TSV file's rows, without those that are empty.

use std::io::{BufReader, Cursor, Read};
use std::sync::Arc;

use itertools::Itertools;
use skep_core::{Result, bail, fold_case};
use skep_text::parts::{Cell, Cells, Scanner, is_bare_name, is_total_label, unguarded, unnamed};

use super::{BLOCK_BYTES, BLOCK_ROWS, Block, Body, Reader, Syntax, Texts, has_room, layout};
use crate::input::{BUFFER_BYTES, Bytes, Input};
use crate::names::tidy;
use crate::spelling::is_value;
use crate::{Import, Options};

const SAMPLE_BYTES: u64 = 1 << 20;
/// A total, and remarks of one field each below it.
const FOOTER_ROWS: usize = 4;

pub(super) struct Csv<'a> {
    scanner: Scanner<BufReader<Bytes<'a>>>,
    options: &'a Options,
    names: Arc<[String]>,
    /// The fields that a row must have. Any after those have no name.
    least_width: usize,
    delimiter: u8,
    quotes_all: bool,
    /// The rows of the block that is being read, and the fields of the last one until they are taken.
    row: Cells,
    /// The line of one of the last rows that looks like the sum of the others, and the rows from there on.
    total: Option<(u64, usize)>,
    empty_rows: u64,
    notes: Vec<String>,
}

impl<'a> Csv<'a> {
    pub(super) fn open(mut text: Bytes<'a>, input: &Input, import: &Import<'a>) -> Result<Self> {
        let (options, mut start) = (import.options, Vec::new());
        let is_whole =
            text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut start)? < SAMPLE_BYTES as usize;
        let layout = layout::find(&start, is_whole, input.format, import)?;
        let text: Bytes<'a> = Box::new(Cursor::new(start).chain(text));
        let text = BufReader::with_capacity(BUFFER_BYTES, text);
        let mut scanner = Scanner::new(text, layout.dialect, layout.skipped_lines)?;
        let mut row = Cells::default();
        while scanner.next_row(&mut row)? > 0 && row.cells.iter().all(|it| it.is_blank(&row.text)) {
            row = Cells::default();
        }
        if !options.no_header && row.text.contains('\0') {
            bail!(
                Invalid,
                "its header has NUL bytes; if it is text, give --encoding utf-16le or the like"
            );
        }
        let names = names(&row, import)?;
        let is_bare = |cell: &Cell| is_bare_name(cell.within(&row.text));
        let quotes_all = row.cells.iter().all(|it| it.is_quoted) && row.cells.iter().any(is_bare);
        if !options.no_header {
            row = Cells::default();
        }
        scanner.names.clone_from(&names);
        Ok(Self {
            scanner,
            options,
            least_width: names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
            names: names.into(),
            delimiter: layout.dialect.delimiter,
            quotes_all,
            row,
            total: None,
            empty_rows: 0,
            notes: layout.notes,
        })
    }

    /// Whether the row is to be kept. It then has a field for each column.
    fn check_row(&mut self) -> Result<bool> {
        let (Cells { text, cells }, width) = (&mut self.row, self.names.len());
        let (line, count) = (cells[0].line, cells.len());
        let is_empty =
            |cell: &Cell| cell.is_blank(text) || self.quotes_all && cell.within(text).is_empty();
        let Some(first) = cells.iter().position(|cell| !is_empty(cell)) else {
            // In a file of one column, that is the only way to write NULL.
            let is_kept = width == 1 || self.options.keep_empty_rows && count == width;
            self.empty_rows += u64::from(width == 1 || !is_kept && count > 1);
            cells.truncate(width);
            return Ok(is_kept);
        };
        if count < self.least_width || !cells.iter().skip(width).all(is_empty) {
            bail!(
                Invalid,
                "{}: the line has {count} field{}, but the {} has {width}{}",
                self.scanner.place(line, count.min(width)),
                if count == 1 { "" } else { "s" },
                if self.options.no_header { "first line" } else { "header" },
                match count {
                    1 => "; if it is a footer, give --skip-last",
                    _ if count > width => "; a value that holds the delimiter must be in quotes",
                    _ => "",
                }
            );
        }
        let (label, rest) = (cells[first], &cells[first + 1..]);
        let is_total = label.is_quoted == self.quotes_all
            && is_total_label(label.within(text))
            && rest.iter().all(|cell| is_empty(cell) || is_value(cell.within(text)))
            && !rest.iter().all(is_empty);
        let earlier =
            self.total.filter(|(_, rows)| *rows < FOOTER_ROWS && rest.iter().all(is_empty));
        let earlier = earlier.map(|(line, rows)| (line, rows + 1));
        self.total = is_total.then_some((line, 1)).or(earlier);
        self.quotes_all = self.quotes_all && cells.iter().all(|cell| cell.is_quoted);
        cells.resize(width, Cell::new(0..0, false, line));
        Ok(true)
    }

    fn finish(&mut self) -> Result<()> {
        if let Some((line, rows)) = self.total.filter(|_| self.options.skip_last.is_none()) {
            bail!(
                Invalid,
                "line {line} looks like the total of the rows above it; give --skip-last {rows} to \
                 leave it out, or --skip-last 0 to keep it"
            );
        }
        let (count, plural) = (self.empty_rows, if self.empty_rows == 1 { " is" } else { "s are" });
        self.notes.extend((count > 0).then(|| match self.names.len() {
            1 => format!("it has one column, so {count} blank line{plural} NULL"),
            _ => {
                format!("{count} empty row{plural} left out; --keep-empty-rows makes rows of NULLs")
            }
        }));
        Ok(())
    }
}

impl Reader for Csv<'_> {
    fn next_block(&mut self, input: usize) -> Result<(Block, bool)> {
        let width = self.names.len();
        let most_rows = BLOCK_ROWS.min(BLOCK_BYTES / size_of::<Cell>() / width.max(1) + 1);
        let mut columns = Vec::from_iter((0..width).map(|_| Vec::with_capacity(most_rows)));
        let (mut rows, mut is_last) = (0, false);
        while has_room(self.row.text.len(), rows, width) || !self.row.cells.is_empty() {
            if self.row.cells.is_empty() && self.scanner.next_row(&mut self.row)? == 0 {
                is_last = true;
                self.finish()?;
                break;
            }
            if self.check_row()? {
                columns
                    .iter_mut()
                    .zip(&self.row.cells)
                    .for_each(|(column, cell)| column.push(*cell));
                rows += 1;
            }
            self.row.cells.clear();
        }
        if is_last {
            columns.iter_mut().for_each(Vec::shrink_to_fit);
        }
        let room = if is_last { 0 } else { self.row.text.len().min(BLOCK_BYTES) * 9 / 8 };
        let text = std::mem::replace(&mut self.row.text, String::with_capacity(room));
        let syntax = Syntax::Csv { delimiter: self.delimiter, quotes_all: self.quotes_all };
        let texts = Texts { text, columns, syntax };
        let (names, notes) = (self.names.clone(), std::mem::take(&mut self.notes));
        Ok((Block { input, names, rows, body: Body::Texts(texts), notes }, is_last))
    }
}

/// The names of the columns of a file that starts with this row.
fn names(first: &Cells, import: &Import<'_>) -> Result<Vec<String>> {
    let (options, width) = (import.options, first.cells.len());
    // A delimiter may end each line.
    let least =
        first.cells.iter().rposition(|it| !it.is_blank(&first.text)).map_or(0, |last| last + 1);
    let mut names = if width == 0 {
        Vec::new()
    } else if !options.columns.is_empty() {
        if !(least..=width).contains(&options.columns.len()) {
            bail!(Invalid, "it has {width} columns, but --columns names {}", options.columns.len());
        }
        options.columns.clone()
    } else if !options.no_header {
        let names = first.cells.iter().map(|cell| cell.within(&first.text));
        names
            .map(|name| tidy(unguarded(name).filter(|_| options.spreadsheet).unwrap_or(name)))
            .collect()
    } else if import.table.is_empty() {
        (0..least.max(width - 1)).map(unnamed).collect()
    } else {
        import.table.iter().map(|column| column.name.clone()).collect()
    };
    names.resize(width, String::new());
    let named = names.iter().filter(|name| !name.is_empty());
    if let Some(name) = named.duplicates_by(|name| fold_case(name)).next() {
        bail!(Invalid, "it has column '{name}' twice; give other names with --columns");
    }
    Ok(names)
}
