//! A statement's text and parameters, and how an error points into it.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::sql::sqlparser::tokenizer::Span;
use skep::{Error, Frame, Result, Value};
use skep_core::fold_case;
use unicode_width::UnicodeWidthChar;

use crate::provider::BoundTable;

/// How many characters of a long line are shown on each side of the place.
const CONTEXT: usize = 40;

/// One statement, with values for its parameters.
///
/// ```
/// use skep::arrow::array::AsArray;
/// # let dir = tempfile::tempdir()?;
/// # let mut session = skep_sql::Session::connect(&dir, skep::Options::new())?;
///
/// let greeting = skep_sql::Sql::new("SELECT upper(:name)").bind_named("name", "o'hara");
/// let rows = session.query(greeting)?.collect::<skep::Result<Vec<_>>>()?;
/// assert_eq!(rows[0].column(0).as_string::<i32>().value(0), "O'HARA");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sql {
    text: String,
    /// Lines before it in its script.
    pub(crate) lines_before: u64,
    pub(crate) positional: Vec<Value>,
    pub(crate) named: Vec<(String, Value)>,
    pub(crate) tables: BTreeMap<String, Arc<BoundTable>>,
}

impl Sql {
    /// A statement with no values bound yet.
    pub fn new(text: impl Into<String>) -> Self {
        let (positional, named, tables) = Default::default();
        Self { text: text.into(), lines_before: 0, positional, named, tables }
    }

    /// Gives the next `?`, or `$1`, `$2` and so on, its value.
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.positional.push(value.into());
        self
    }

    /// Gives `:name` its value.
    pub fn bind_named(mut self, name: &str, value: impl Into<Value>) -> Self {
        let name = fold_case(name);
        self.named.retain(|(known, _)| *known != name);
        self.named.push((name, value.into()));
        self
    }

    /// Lets the statement read these rows as a table of this name, which hides any other of that name.
    /// They are read into memory now.
    pub fn bind_table<'a>(mut self, name: &str, rows: impl Into<Frame<'a>>) -> Result<Self> {
        let table = BoundTable::new(rows.into()).map_err(|why| why.context(name))?;
        self.tables.insert(fold_case(name), Arc::new(table));
        Ok(self)
    }

    /// The statement as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Adds an excerpt that underlines `span`, unless the error has one.
    pub(crate) fn point_at(&self, span: Span, error: Error) -> Error {
        let line = span.start.line.checked_sub(1).and_then(|at| self.text.lines().nth(at as usize));
        let Some(line) = line.filter(|_| error.excerpt().is_none()) else { return error };
        let start = span.start.column.saturating_sub(1) as usize;
        let is_one_line = span.end.line == span.start.line;
        let length =
            if is_one_line { span.end.column.saturating_sub(span.start.column) } else { 1 };
        let length = (length as usize).clamp(1, CONTEXT);

        let part = |from: usize, count: usize| -> String {
            let visible = |c: char| if c.is_control() { ' ' } else { c };
            line.chars().skip(from).take(count).map(visible).collect()
        };
        let width = |text: &str| text.chars().filter_map(char::width).sum::<usize>();
        let first = start.saturating_sub(CONTEXT);
        let before = format!("{}{}", if first > 0 { "…" } else { "" }, part(first, start - first));
        let (place, after) = (part(start, length), part(start + length, CONTEXT));
        let more = line.chars().nth(start + length + CONTEXT).map_or("", |_| "…");
        let label = format!("line {}: ", self.lines_before + span.start.line);
        let indent = " ".repeat(label.len() + width(&before));
        let marks = "^".repeat(width(&place).max(1));
        error.with_excerpt(format!("{label}{before}{place}{after}{more}\n{indent}{marks}"))
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for Sql {
    fn from(text: &T) -> Self {
        Self::new(text.as_ref())
    }
}

impl From<String> for Sql {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}
