use std::io::{self, Write};

use arrow::array::ArrayRef;
use skep_core::error;

use super::Layout;
use crate::CsvOptions;
use crate::parse::shortened;
use crate::value::spell;

pub(super) struct Csv {
    pub(super) options: CsvOptions,
    pub(super) names: Vec<String>,
}

impl Csv {
    /// The names go on the last line before the rows, whether or not a reader will look at them.
    pub(super) fn start(
        out: &mut dyn Write,
        options: CsvOptions,
        names: Vec<String>,
    ) -> io::Result<Self> {
        let csv = Self { options, names };
        let lines = usize::from(csv.options.skipped_lines) + usize::from(csv.options.header);
        if let Some(blank) = lines.checked_sub(1) {
            out.write_all(&b"\n".repeat(blank))?;
            for (index, name) in csv.names.iter().enumerate() {
                let on_one_line = (!csv.options.header).then(|| name.replace(['\n', '\r'], " "));
                csv.write_field(out, index, Some(on_one_line.as_ref().unwrap_or(name)))?;
            }
            out.write_all(b"\n")?;
        }
        Ok(csv)
    }

    fn needs_quotes(&self, text: &str) -> bool {
        let CsvOptions { delimiter, quote, ref null_value, .. } = self.options;
        let is_special =
            |byte| byte == delimiter || Some(byte) == quote || matches!(byte, b'\n' | b'\r');
        text.is_empty()
            || text == null_value
            || text.starts_with('\u{feff}')
            || text.bytes().any(is_special)
    }

    fn write_field(&self, out: &mut dyn Write, index: usize, text: Option<&str>) -> io::Result<()> {
        self.write_quoted_if(false, out, index, text)
    }

    /// Also quotes a text that has to be.
    pub(super) fn write_quoted_if(
        &self,
        is_wanted: bool,
        out: &mut dyn Write,
        index: usize,
        text: Option<&str>,
    ) -> io::Result<()> {
        if index > 0 {
            out.write_all(&[self.options.delimiter])?;
        }
        let Some(text) = text else { return out.write_all(self.options.null_value.as_bytes()) };
        if !is_wanted && !self.needs_quotes(text) {
            return out.write_all(text.as_bytes());
        }
        let Some(quote) = self.options.quote else {
            let (name, text) = (&self.names[index], shortened(text));
            let why = "needs quotes, and the option 'quote' is empty";
            return Err(error!(Invalid, "column '{name}': '{text}' {why}").into());
        };
        let escape = self.options.escape.unwrap_or(quote);
        let mut quoted = Vec::with_capacity(text.len() + 2);
        quoted.push(quote);
        for byte in text.bytes() {
            quoted.extend((byte == quote || byte == escape).then_some(escape));
            quoted.push(byte);
        }
        quoted.push(quote);
        out.write_all(&quoted)
    }
}

impl Layout for Csv {
    fn row(&mut self, out: &mut dyn Write, columns: &[ArrayRef], row: usize) -> io::Result<()> {
        for (index, column) in columns.iter().enumerate() {
            self.write_field(out, index, spell(column, row)?.as_deref())?;
        }
        out.write_all(b"\n")
    }
}
