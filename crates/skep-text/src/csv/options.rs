//! How a CSV file is spelt, from options with Spark's and Hive's names.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use skep_core::{Format, Result, bail, error, fold_case};

use super::Dialect;

const SKIP_OPTION: &str = "skip.header.line.count";
const KNOWN: &str = "header, sep, delimiter, field.delim, quote, escape, nullValue, inferSchema";

/// A CSV file's options, parsed, with defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsvOptions {
    /// Lines that come before the header, or before the rows if there is none.
    pub(crate) skipped_lines: u16,
    pub(crate) header: bool,
    pub(crate) delimiter: u8,
    /// Whether the user chose the delimiter, so that it is not to be doubted.
    pub(crate) has_own_delimiter: bool,
    pub(crate) quote: Option<u8>,
    /// Never the quote. A doubled quote is always understood.
    pub(crate) escape: Option<u8>,
    pub(crate) null_value: String,
    pub(crate) infer_types: bool,
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self {
            skipped_lines: 0,
            header: true,
            delimiter: b',',
            has_own_delimiter: false,
            quote: Some(b'"'),
            escape: None,
            null_value: String::new(),
            infer_types: true,
        }
    }
}

/// Refuses, by its name, any option that files of this format would not honour.
pub fn check_options(format: Format, options: &BTreeMap<String, String>) -> Result<()> {
    match options.keys().next() {
        _ if format == Format::Csv => CsvOptions::parse(options).map(drop),
        Some(key) => bail!(Invalid, "option '{key}' is not supported: {format} files take none"),
        None => Ok(()),
    }
}

impl CsvOptions {
    /// Names are matched in any case. An unknown one is an error.
    pub fn parse(options: &BTreeMap<String, String>) -> Result<Self> {
        let (mut parsed, mut given) = (Self::default(), HashMap::new());
        for (key, value) in options {
            let name = match fold_case(key) {
                alias if alias == "delimiter" || alias == "field.delim" => "sep".into(),
                name => name,
            };
            let before = parsed.clone();
            parsed
                .apply(&name, value)
                .map_err(|why| why.context(format!("option '{key}'='{value}'")))?;
            if let Some(other) = given.insert(name, key).filter(|_| parsed != before) {
                bail!(Invalid, "the options '{other}' and '{key}' disagree");
            }
        }
        if given.contains_key(SKIP_OPTION) {
            // Hive's count includes the header, and Hive matches columns by position.
            parsed.header &= given.contains_key("header");
            parsed.skipped_lines =
                parsed.skipped_lines.checked_sub(parsed.header.into()).ok_or_else(|| {
                    error!(Invalid, "the options 'header' and '{SKIP_OPTION}' disagree")
                })?;
        }
        parsed.escape.take_if(|escape| Some(*escape) == parsed.quote);
        parsed.check()?;
        Ok(parsed)
    }

    pub(super) fn dialect(&self) -> Dialect {
        Dialect {
            delimiter: self.delimiter,
            quote: self.quote,
            escape: self.escape,
            trims: false,
            quote_advice: "come after the character in the option 'escape'",
            encoding_advice: "save the file in that encoding",
        }
    }

    fn apply(&mut self, name: &str, value: &str) -> Result<()> {
        let boolean = || {
            fold_case(value.trim()).parse().map_err(|_| error!(Invalid, "expected true or false"))
        };
        // Spark turns quoting off with either.
        let optional = || character(value).map(|byte| byte.filter(|byte| *byte != 0));
        match name {
            "header" => self.header = boolean()?,
            "inferschema" => self.infer_types = boolean()?,
            "sep" => {
                self.delimiter = character(value)?.ok_or_else(|| error!(Invalid, "it is empty"))?;
                self.has_own_delimiter = true;
            }
            "quote" => self.quote = optional()?,
            "escape" => self.escape = optional()?,
            "nullvalue" => self.null_value = value.into(),
            SKIP_OPTION => {
                self.skipped_lines = value.trim().parse().map_err(|_| {
                    error!(Invalid, "expected a number of lines from 0 to {}", u16::MAX)
                })?;
            }
            _ => bail!(Invalid, "it is not supported; CSV files take {KNOWN} and {SKIP_OPTION}"),
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        for (name, byte) in [("quote", self.quote), ("escape", self.escape)] {
            if byte == Some(self.delimiter) {
                bail!(Invalid, "the option '{name}' is the same as the delimiter");
            }
        }
        if self.escape.is_some() && self.quote.is_none() {
            bail!(Invalid, "the option 'escape' works only inside quotes, and 'quote' is empty");
        }
        let ends_field = |byte| byte == self.delimiter || matches!(byte, b'\n' | b'\r');
        if self.null_value.bytes().any(|byte| ends_field(byte) || Some(byte) == self.quote) {
            bail!(Invalid, "the option 'nullValue' holds a delimiter, a quote or a line break");
        }
        Ok(())
    }
}

/// One ASCII character, or none. SQL leaves escapes such as `\t`, `\001` and `\u0001` as typed.
pub fn character(text: &str) -> Result<Option<u8>> {
    let byte = match text.as_bytes() {
        [] => return Ok(None),
        [byte] | [b'\\', byte @ (b'\\' | b'"' | b'\'')] => Some(*byte),
        br"\t" => Some(b'\t'),
        [b'\\', b'u', _, _, _, _] => u8::from_str_radix(&text[2..], 16).ok(),
        [b'\\', _, _, _] => u8::from_str_radix(&text[1..], 8).ok(),
        _ => None,
    };
    match byte {
        Some(byte) if byte.is_ascii() && !matches!(byte, b'\n' | b'\r') => Ok(Some(byte)),
        _ => bail!(Invalid, r"expected one ASCII character, such as ; or \t, and no line break"),
    }
}
