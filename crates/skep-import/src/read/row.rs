//! One of a CSV file's first lines, and what it looks like.

use itertools::Itertools;
use skep_text::parts::shortened;

use crate::spelling::is_value;

/// Columns are often named for years.
const YEARS: std::ops::RangeInclusive<u16> = 1900..=2100;

/// A line that is not empty.
pub(super) struct Row {
    pub(super) line: u64,
    /// Each field's text, and whether it is in quotes.
    pub(super) fields: Vec<(String, bool)>,
}

impl Row {
    pub(super) fn has(&self, index: usize) -> bool {
        self.fields.get(index).is_some_and(|(text, _)| !text.trim().is_empty())
    }

    pub(super) fn filled(&self) -> usize {
        (0..self.fields.len()).filter(|index| self.has(*index)).count()
    }

    pub(super) fn has_value(&self, index: usize) -> bool {
        self.fields.get(index).is_some_and(|(text, _)| is_value(text))
    }

    /// Whether the field is a number or a date that is no likely name for the column of `below`.
    pub(super) fn is_datum(&self, index: usize, below: &[Row]) -> bool {
        let is_quoted = |row: &Row| row.fields.get(index).is_some_and(|(_, is_quoted)| *is_quoted);
        self.has_value(index)
            && !self.fields[index].0.trim().parse().is_ok_and(|year| YEARS.contains(&year))
            && (!is_quoted(self) || below.iter().any(|row| row.has_value(index) && is_quoted(row)))
    }

    /// Whether it has no values, and a name above a column of nothing else.
    pub(super) fn names_values(&self, below: &[Row]) -> bool {
        let columns = || 0..self.fields.len();
        columns().all(|index| !self.has_value(index))
            && columns().any(|index| self.has(index) && are_values(below, index))
    }

    /// Such as `# Source: sales` or `Exported:,2026-10-09`.
    pub(super) fn is_remark(&self, width: usize) -> bool {
        let Some((first, false)) = self.fields.first() else { return false };
        first.starts_with('#') && (self.fields.len() != width || first.contains(':'))
            || first.trim_end().ends_with(':') && self.filled() <= 2
    }

    pub(super) fn shown(&self) -> String {
        shortened(
            &self.fields.iter().map(|(text, _)| text.trim()).filter(|it| !it.is_empty()).join(", "),
        )
    }
}

/// Whether a column has numbers, dates or booleans, and nothing else.
pub(super) fn are_values(rows: &[Row], index: usize) -> bool {
    let mut rows = rows.iter().filter(|row| row.has(index)).peekable();
    rows.peek().is_some() && rows.all(|row| row.has_value(index))
}
