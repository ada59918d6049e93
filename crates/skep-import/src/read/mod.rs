//! Files as blocks of rows, whose values have not been looked at yet.

mod columnar;
mod csv;
mod footer;
mod json;
mod layout;
mod row;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use skep_core::Result;
use skep_text::parts::Cell;

use self::footer::WithoutFooter;
use crate::input::{Bytes, Input};
use crate::{FileFormat, Import};

const BLOCK_ROWS: usize = 8192;
const BLOCK_BYTES: usize = 8 << 20;
const ENCODING_ADVICE: &str = "name its encoding, such as --encoding windows-1252";

/// Some rows of one file. Every file gives at least one, even if it has no rows.
pub(crate) struct Block {
    /// The file's position among the inputs.
    pub(crate) input: usize,
    /// The file's columns so far. One that has no name has an empty one.
    pub(crate) names: Arc<[String]>,
    pub(crate) rows: usize,
    pub(crate) body: Body,
    /// What the user should know of how the file was read.
    pub(crate) notes: Vec<String>,
}

pub(crate) enum Body {
    Texts(Texts),
    /// Also the number of the file's rows before these.
    Typed(RecordBatch, usize),
}

pub(crate) struct Texts {
    pub(crate) text: String,
    /// A cell for each row in each. An empty one with no quotes is NULL.
    pub(crate) columns: Vec<Vec<Cell>>,
    pub(crate) syntax: Syntax,
}

/// What a file's form says of its values.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Syntax {
    Json,
    Csv {
        delimiter: u8,
        /// Whether every field so far is in quotes, those of the header without need.
        quotes_all: bool,
    },
}

/// A field that is not NULL.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    pub(crate) text: &'a str,
    pub(crate) line: u64,
    pub(crate) is_quoted: bool,
    pub(crate) is_json: bool,
}

impl Value<'_> {
    pub(crate) fn is_json_string(&self) -> bool {
        self.is_json && self.is_quoted
    }

    /// Whether it is a number, a boolean, an array or an object in JSON's own spelling.
    pub(crate) fn is_bare_json(&self) -> bool {
        self.is_json && !self.is_quoted
    }
}

impl Texts {
    /// One column. The texts in `nulls` are NULL too.
    pub(crate) fn values<'a>(
        &'a self,
        column: usize,
        nulls: &'a [String],
    ) -> impl Iterator<Item = Option<Value<'a>>> + Clone {
        let is_json = self.syntax == Syntax::Json;
        self.columns[column].iter().map(move |cell| {
            let (text, &Cell { line, is_quoted, .. }) = (cell.within(&self.text), cell);
            let is_null =
                text.is_empty() && !is_quoted || nulls.iter().any(|null| null == text.trim_ascii());
            (!is_null).then_some(Value { text, line, is_quoted, is_json })
        })
    }
}

impl Block {
    pub(crate) fn bytes(&self) -> usize {
        match &self.body {
            Body::Texts(texts) => bytes_of(texts.text.len(), self.rows, texts.columns.len()),
            Body::Typed(batch, _) => batch.get_array_memory_size(),
        }
    }
}

fn bytes_of(text_bytes: usize, rows: usize, width: usize) -> usize {
    text_bytes + rows * width * size_of::<Cell>()
}

/// Whether a block of texts can take another row.
fn has_room(text_bytes: usize, rows: usize, width: usize) -> bool {
    rows < BLOCK_ROWS && bytes_of(text_bytes, rows, width) < BLOCK_BYTES
}

trait Reader: Send {
    /// The next rows, and whether they are the file's last.
    fn next_block(&mut self, input: usize) -> Result<(Block, bool)>;
}

fn open<'a>(input: &'a Input, import: &Import<'a>) -> Result<Box<dyn Reader + 'a>> {
    let text = || -> Result<Bytes<'a>> {
        let text = input.text(import.options, import.watch)?;
        Ok(match import.options.skip_last {
            None | Some(0) => text,
            Some(lines) => Box::new(WithoutFooter::new(text, lines)),
        })
    };
    Ok(match input.format {
        FileFormat::Csv | FileFormat::Tsv => Box::new(csv::Csv::open(text()?, input, import)?),
        FileFormat::Json => Box::new(json::Json::open(text()?, import.options)?),
        FileFormat::Parquet | FileFormat::Orc => Box::new(columnar::Columnar::open(input, import)?),
    })
}

/// The blocks of all the files, in order. An error names its file.
pub(crate) fn blocks<'a>(
    import: &'a Import<'a>,
) -> impl Iterator<Item = Result<Block>> + Send + 'a {
    let (mut index, mut current) = (0, None);
    std::iter::from_fn(move || {
        let input = import.inputs.get(index)?;
        let mut next = || {
            let mut reader = current.take().map_or_else(|| open(input, import), Ok)?;
            let (mut block, is_last) = reader.next_block(index)?;
            if is_last && matches!(block.body, Body::Texts(_)) && input.is_western.load(Relaxed) {
                block.notes.push(
                    "it is not UTF-8, and is read as Windows-1252; --encoding names another".into(),
                );
            }
            (index, current) = if is_last { (index + 1, None) } else { (index, Some(reader)) };
            import.watch.count(block.rows, 0).map(|()| block)
        };
        Some(next().map_err(|why| why.context(&input.name)))
    })
}
