//! The flags that say how an import's files are written.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use encoding_rs::Encoding;
use skep_import::{DateOrder, DecimalMark, FileFormat, Options};
use skep_text::parts::character;

use crate::failure::Failure;
use crate::file_format;

#[derive(Args)]
#[command(next_help_heading = "How the files are written")]
pub(super) struct FileFlags {
    /// The format [default: from each file's first bytes and its extension]
    #[arg(long, value_parser = file_format::parser())]
    format: Option<FileFormat>,

    /// Such as windows-1250 [default: UTF-8, UTF-16 with a byte order mark, or else Windows-1252]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,

    /// What separates fields, such as ';' or '\t' [default: found in each file]
    #[arg(long, alias = "sep", value_name = "CHAR", value_parser = mark)]
    delimiter: Option<u8>,

    /// What encloses fields, or '' for nothing [default: "]
    #[arg(long, value_name = "CHAR", value_parser = |text: &str| character(text).map(Quote))]
    quote: Option<Quote>,

    /// What may come before a quote inside quotes, such as '\' in Spark's files
    #[arg(long, value_name = "CHAR", value_parser = mark)]
    escape: Option<u8>,

    /// Leave out so many lines at the top [default: a title above the header is found]
    #[arg(long, value_name = "N")]
    skip: Option<u64>,

    /// Leave out so many lines at the end, such as a total
    #[arg(long, value_name = "N")]
    skip_last: Option<usize>,

    /// The first line is a row, and columns go by position
    #[arg(long)]
    no_header: bool,

    /// The columns' names in the files' order, in place of the header's
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    columns: Vec<String>,

    /// A text that stands for NULL, such as NA. May be repeated
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,

    /// What comes before a number's fraction [default: what the values show]
    #[arg(long, value_name = "MARK", value_parser = decimal_mark())]
    decimal_mark: Option<DecimalMark>,

    /// How to read 01/02/2024 [default: what the values show]
    #[arg(long, value_name = "ORDER", value_parser = date_order())]
    date_order: Option<DateOrder>,

    /// Remove the spaces around strings that are not in quotes
    #[arg(long)]
    trim: bool,

    /// Read a line of nothing but delimiters as a row of NULLs
    #[arg(long)]
    keep_empty_rows: bool,

    /// Remove the apostrophes that export --spreadsheet adds
    #[arg(long)]
    spreadsheet: bool,
}

#[derive(Clone)]
struct Quote(Option<u8>);

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("expected a name such as windows-1252, iso-8859-2, utf-16le or shift_jis")
}

fn mark(text: &str) -> skep::Result<u8> {
    character(text)?.ok_or_else(|| skep_core::error!(Invalid, "it is empty"))
}

fn decimal_mark() -> impl TypedValueParser<Value = DecimalMark> {
    PossibleValuesParser::new([".", ","])
        .map(|mark| if mark == "." { DecimalMark::Point } else { DecimalMark::Comma })
}

fn date_order() -> impl TypedValueParser<Value = DateOrder> {
    PossibleValuesParser::new(["dmy", "mdy", "ymd"]).map(|order| match &*order {
        "dmy" => DateOrder::DayFirst,
        "mdy" => DateOrder::MonthFirst,
        _ => DateOrder::YearFirst,
    })
}

impl FileFlags {
    pub(super) fn options(self) -> Result<Options, Failure> {
        let quote = self.quote.map(|quote| quote.0);
        let marks = [quote.unwrap_or(Some(b'"')), self.escape];
        if self.delimiter.is_some() && marks.contains(&self.delimiter) {
            return Err(Failure::Usage(
                "--delimiter is the same as the quote or the escape".into(),
            ));
        }
        if let [None, Some(_)] = marks {
            return Err(Failure::Usage(
                "--escape works only inside quotes, and --quote is empty".into(),
            ));
        }
        Ok(Options {
            format: self.format,
            encoding: self.encoding,
            delimiter: self.delimiter,
            quote,
            escape: self.escape,
            skip: self.skip,
            skip_last: self.skip_last,
            no_header: self.no_header,
            columns: self.columns.iter().map(|name| name.trim().into()).collect(),
            nulls: self.nulls,
            trim: self.trim,
            keep_empty_rows: self.keep_empty_rows,
            spreadsheet: self.spreadsheet,
            decimal_mark: self.decimal_mark,
            date_order: self.date_order,
            ..Options::default()
        })
    }
}
