//! What the user can say of an import's files. Whatever is not said is worked out from each file.

use std::path::Path;

use encoding_rs::Encoding;
use skep_core::Type;

/// The format of a file that is imported or exported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants are the formats' names")]
pub enum FileFormat {
    Parquet,
    Orc,
    Csv,
    Tsv,
    Json,
}

impl FileFormat {
    /// Each format's names, which are also its extensions. The usual one is first.
    pub const NAMES: [(Self, &[&str]); 5] = [
        (Self::Parquet, &["parquet"]),
        (Self::Orc, &["orc"]),
        (Self::Csv, &["csv"]),
        (Self::Tsv, &["tsv"]),
        (Self::Json, &["json", "jsonl", "ndjson"]),
    ];

    /// The format of this name, in any case.
    pub fn named(name: &str) -> Option<Self> {
        let is_given = |known: &&str| known.eq_ignore_ascii_case(name);
        Self::NAMES.iter().find(|(_, names)| names.iter().any(is_given)).map(|(format, _)| *format)
    }

    /// Its usual name.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1[0]
    }

    /// What a file's extensions say: its format, and whether it is gzipped.
    pub fn of_path(path: &Path) -> (Option<Self>, bool) {
        let is_gzipped = path.extension().is_some_and(|last| last.eq_ignore_ascii_case("gz"));
        let inner = if is_gzipped { Path::new(path.file_stem().unwrap_or_default()) } else { path };
        (inner.extension().and_then(|extension| Self::named(extension.to_str()?)), is_gzipped)
    }
}

/// What comes before a number's fraction. The other of the two may come between its thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// The order of a date's numbers, unless it starts with a year of four digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// `31/01/2024`
    DayFirst,
    /// `01/31/2024`
    MonthFirst,
    /// `24/01/31`
    YearFirst,
}

/// What becomes of a file's column that an existing table lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NewColumns {
    /// The import fails.
    #[default]
    Refuse,
    /// The table gets it.
    Add,
    /// Its values are left out.
    Ignore,
}

/// One field for each flag of `skep import` that bears on reading.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs, reason = "the program's help describes the flags")]
pub struct Options {
    pub format: Option<FileFormat>,
    pub encoding: Option<&'static Encoding>,
    pub delimiter: Option<u8>,
    /// `Some(None)` for no quoting.
    pub quote: Option<Option<u8>>,
    pub escape: Option<u8>,
    pub skip: Option<u64>,
    pub skip_last: Option<usize>,
    pub no_header: bool,
    pub columns: Vec<String>,
    pub nulls: Vec<String>,
    pub trim: bool,
    pub keep_empty_rows: bool,
    pub spreadsheet: bool,
    pub decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
    /// By name. `*` stands for every other column whose type would be inferred.
    pub types: Vec<(String, Type)>,
    pub new_columns: NewColumns,
    /// Empty unless it is an upsert.
    pub key: Vec<String>,
    pub order_by: Vec<String>,
    pub partition_by: Vec<String>,
}

impl Options {
    /// A flag that was given, and that files of this format cannot honour.
    pub(crate) fn idle_flag(&self, format: FileFormat) -> Option<&'static str> {
        let of_csv = [
            ("--delimiter", self.delimiter.is_some()),
            ("--quote", self.quote.is_some()),
            ("--escape", self.escape.is_some()),
            ("--no-header", self.no_header),
            ("--columns", !self.columns.is_empty()),
            ("--trim", self.trim),
            ("--keep-empty-rows", self.keep_empty_rows),
            ("--spreadsheet", self.spreadsheet),
        ];
        let of_text = [
            ("--encoding", self.encoding.is_some()),
            ("--skip", self.skip.is_some()),
            ("--skip-last", self.skip_last.is_some()),
            ("--null", !self.nulls.is_empty()),
            ("--decimal-mark", self.decimal_mark.is_some()),
            ("--date-order", self.date_order.is_some()),
        ];
        let idle = match format {
            FileFormat::Csv | FileFormat::Tsv => Vec::new(),
            FileFormat::Json => of_csv.to_vec(),
            FileFormat::Parquet | FileFormat::Orc => [&of_csv[..], &of_text].concat(),
        };
        idle.into_iter().find(|(_, is_given)| *is_given).map(|(flag, _)| flag)
    }
}
