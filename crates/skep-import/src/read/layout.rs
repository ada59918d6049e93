//! Finds a CSV file's delimiter and its header, from its first lines.
//!
//! Each delimiter is tried, and with each the likeliest header is found. A line that names the table's
//! columns is the header. Otherwise it is the first that has a name for each column with values, as a
//! title or a note has not. Lines are left out only if the rows below show that, and else the user is
//! asked.

use std::collections::HashSet;

use itertools::Itertools;
use skep_core::{Result, bail};
use skep_text::parts::{Cells, DELIMITERS, Dialect, Scanner};

use super::ENCODING_ADVICE;
use super::row::{Row, are_values};
use crate::names::loose;
use crate::{FileFormat, Import};

const SAMPLE_ROWS: usize = 200;
/// No UTF-8 text has this byte, so each line is one field.
const NO_DELIMITER: u8 = 0xff;

pub(super) struct Layout {
    pub(super) dialect: Dialect,
    /// The lines before the header, or before the rows if there is none.
    pub(super) skipped_lines: u64,
    pub(super) notes: Vec<String>,
}

/// What a header's cell and the name of its column have in common.
fn key(name: &str) -> String {
    loose(name.trim_start_matches('\''))
}

/// The first lines, as one delimiter cuts them.
struct Trial {
    dialect: Dialect,
    rows: Vec<Row>,
    /// The header's position among the rows.
    header: usize,
    /// How many of the table's columns it names.
    known_names: usize,
}

impl Trial {
    fn new(sample: &Sample<'_>, dialect: Dialect, known: &HashSet<String>) -> Self {
        let mut trial = Self { dialect, rows: sample.rows(dialect), header: 0, known_names: 0 };
        let count_known = |row: &Row| {
            let names = row.fields.iter().map(|(text, _)| key(text));
            names.filter(|name| known.contains(name)).unique().count()
        };
        let searched = match (known.is_empty(), sample.starts_at_header) {
            (true, _) => 0,
            (_, true) => 1,
            _ => SAMPLE_ROWS,
        };
        let counts = trial.rows.iter().take(searched).map(count_known).enumerate();
        match counts.rev().max_by_key(|(_, count)| *count) {
            Some((header, count @ 1..)) => (trial.header, trial.known_names) = (header, count),
            _ if sample.starts_at_header => {}
            _ => trial.header = trial.likeliest_header(),
        }
        trial
    }

    fn likeliest_header(&self) -> usize {
        let widths =
            self.rows.iter().map(|row| row.fields.len()).filter(|width| *width > 1).counts();
        let Some((width, _)) = widths.into_iter().max_by_key(|(width, rows)| (*rows, *width))
        else {
            return 0;
        };
        let is_used = |index: &usize| {
            self.rows.iter().any(|row| row.fields.len() == width && row.has(*index))
        };
        // pandas gives its index no name.
        let used = Vec::from_iter((1..width).filter(is_used));
        let is_full = |row: &Row| {
            !row.is_remark(width)
                && row.fields.len() > 1
                && used.iter().all(|index| row.has(*index))
        };
        let full = self.rows.iter().position(is_full).unwrap_or(self.rows.len());
        let is_names = |row: &Row, below: &[Row]| {
            let alike = below.iter().filter(|other| other.fields.len() > 1).count();
            2 * alike > below.len() && !(0..width).any(|index| row.is_datum(index, below))
        };
        match &self.rows[full..] {
            // A title can have a comma in it.
            [title, row, below @ ..]
                if title.line + 1 < row.line
                    && is_full(row)
                    && below.first().is_some_and(|next| next.line == row.line + 1)
                    && row.names_values(below) =>
            {
                full + 1
            }
            [row, below @ ..] if is_names(row, below) => full,
            _ => {
                let above = self.rows[..full].iter().enumerate().rev();
                above
                    .max_by_key(|(_, row)| (!row.is_remark(width), row.filled()))
                    .map_or(0, |(at, _)| at)
            }
        }
    }

    fn width(&self) -> usize {
        self.rows.get(self.header).map_or(0, |header| header.fields.len())
    }

    fn score(&self) -> impl Ord + use<> {
        let table = || self.rows.iter().skip(self.header);
        let regular = table().filter(|row| row.fields.len() == self.width()).count();
        let fields = table().flat_map(|row| &row.fields);
        let stray_quotes =
            fields.filter(|(text, is_quoted)| !is_quoted && text.contains('"')).count();
        (self.known_names, self.width() > 1, regular, std::cmp::Reverse(stray_quotes))
    }

    /// Refuses a header that could be a row, or that rows could be taken for a title above.
    fn check_header(&self) -> Result<()> {
        let (above, [header, below @ ..]) = self.rows.split_at(self.header) else { return Ok(()) };
        let typed = Vec::from_iter((0..self.width()).filter(|index| are_values(below, *index)));
        let starts_like_a_row = match below {
            [] => (0..self.width()).any(|index| header.is_datum(index, below)),
            _ => {
                typed.iter().all(|index| header.has_value(*index) || !header.has(*index))
                    && typed.iter().any(|index| header.is_datum(*index, below))
            }
        };
        if starts_like_a_row {
            bail!(
                Invalid,
                "line {} ({}) looks like a row and not like a header; give --no-header, or \
                 --skip {} if it is the header",
                header.line,
                header.shown(),
                header.line - 1
            );
        }
        let is_set_apart = |last: &Row| {
            last.line + 1 < header.line
                || last.is_remark(self.width())
                || self.width() > 2 && above.iter().all(|row| row.filled() == 1)
        };
        let (first, second) = match (above, below) {
            ([.., last], _) if !is_set_apart(last) && !header.names_values(below) => {
                (&above[0], header)
            }
            (_, [next, ..]) if self.width() > 1 && 2 * header.filled() < next.filled() => {
                (header, next)
            }
            _ => return Ok(()),
        };
        bail!(
            Invalid,
            "the header may be line {} ({}) or line {} ({}); give --skip {} or --skip {}",
            first.line,
            first.shown(),
            second.line,
            second.shown(),
            first.line - 1,
            second.line - 1
        )
    }
}

struct Sample<'a> {
    text: &'a str,
    is_whole: bool,
    skipped_lines: u64,
    /// Whether the user has said that there is no title after those.
    starts_at_header: bool,
}

impl Sample<'_> {
    /// A fault ends them. If the dialect is the right one, the reader will report it.
    fn rows(&self, dialect: Dialect) -> Vec<Row> {
        let Ok(mut scanner) = Scanner::new(self.text.as_bytes(), dialect, self.skipped_lines)
        else {
            return Vec::new();
        };
        let rows = std::iter::from_fn(|| {
            let mut cells = Cells::default();
            scanner.next_row(&mut cells).ok()?;
            let fields = cells.cells.iter().map(|it| (it.within(&cells.text).into(), it.is_quoted));
            Some(Row { line: cells.cells.first()?.line, fields: fields.collect() })
        });
        let mut rows = Vec::from_iter(rows.filter(|row| row.filled() > 0).take(SAMPLE_ROWS));
        if !self.is_whole && rows.len() > 1 {
            rows.pop();
        }
        rows
    }

    /// The delimiter in Excel's first line `sep=;`.
    fn declared_delimiter(&self) -> Option<u8> {
        let line = self.text.split(['\n', '\r']).next()?;
        let (key, [delimiter, padding @ ..]) = line.as_bytes().split_at_checked(4)? else {
            return None;
        };
        (key.eq_ignore_ascii_case(b"sep=")
            && delimiter.is_ascii()
            && padding.iter().all(|it| it == delimiter))
        .then_some(*delimiter)
    }
}

/// `start` is the file's first bytes, or all of them if it `is_whole`.
pub(super) fn find(
    start: &[u8],
    is_whole: bool,
    format: FileFormat,
    import: &Import<'_>,
) -> Result<Layout> {
    let (options, text) = (import.options, String::from_utf8_lossy(start));
    let starts_at_header = options.skip.is_some() || options.no_header;
    let mut sample = Sample { text: &text, is_whole, skipped_lines: 0, starts_at_header };
    let declared = sample.declared_delimiter();
    sample.skipped_lines = options.skip.unwrap_or(0).max(declared.is_some().into());
    let quote = options.quote.unwrap_or(Some(b'"'));
    let dialect = |delimiter| Dialect {
        delimiter,
        quote,
        escape: options.escape.filter(|escape| Some(*escape) != quote),
        trims: options.trim,
        quote_advice: "come after the character given as --escape; if quotes are ordinary \
                       characters, give --quote ''",
        encoding_advice: ENCODING_ADVICE,
    };
    let is_named_by_file = !options.no_header && options.columns.is_empty();
    let known = import.table.iter().filter(|_| is_named_by_file).map(|column| key(&column.name));
    let known = HashSet::from_iter(known.filter(|name| !name.is_empty()));
    let given = options.delimiter.or(declared);
    let trial = |delimiter| Trial::new(&sample, dialect(delimiter), &known);
    let mut notes = Vec::new();
    let mut best = match given {
        Some(delimiter) => trial(delimiter),
        None => {
            let usual = if format == FileFormat::Tsv { b'\t' } else { b',' };
            let (others, usual) = (DELIMITERS.into_iter().filter(|it| *it != usual), trial(usual));
            match others.map(trial).filter(|other| other.width() > 1).max_by_key(Trial::score) {
                Some(other) if other.score() > usual.score() => other,
                // A decimal comma in each row is more likely than a semicolon in each.
                Some(other) if other.score() == usual.score() && format == FileFormat::Csv => {
                    let chosen = char::from(other.dialect.delimiter);
                    notes
                        .push(format!("it is cut at {chosen:?}, though --delimiter , fits it too"));
                    other
                }
                _ => usual,
            }
        }
    };
    // One value that happens to be a column's name must not make titles of the rows above it.
    let is_doubtful = best.header > 0 && 2 * best.known_names <= best.width();
    if !starts_at_header && (best.known_names == 0 || is_doubtful) {
        best.check_header()?;
    }
    let Some(header) = best.rows.get(best.header) else {
        return Ok(Layout { dialect: best.dialect, skipped_lines: sample.skipped_lines, notes });
    };
    match &header.fields[..] {
        [_] if given.is_none() && !options.no_header => best.dialect.delimiter = NO_DELIMITER,
        [_, rest @ ..] if !options.no_header && !rest.is_empty() => {
            best.dialect.trims |=
                rest.iter().all(|(name, is_quoted)| !is_quoted && name.starts_with(' '));
        }
        _ => {}
    }
    notes.extend((best.header > 0).then(|| {
        let (line, first) = (header.line, best.rows[0].shown());
        format!("line {line} is the header, and what is above it ({first}) is left out")
    }));
    let skipped_lines = if options.no_header { sample.skipped_lines } else { header.line - 1 };
    Ok(Layout { dialect: best.dialect, skipped_lines, notes })
}
