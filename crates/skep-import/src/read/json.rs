//! A JSON file's objects as rows. They may follow each other, on a line each or not, or be in arrays.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use serde::de::IgnoredAny;
use skep_core::{Error, Result, bail, error, fold_case};
use skep_text::parts::{Cell, MAX_ROW_BYTES, members, shortened, value_length};

use super::{Block, Body, ENCODING_ADVICE, Reader, Syntax, Texts, has_room};
use crate::Options;
use crate::input::{BUFFER_BYTES, Bytes};
use crate::names::tidy;

/// Where the text between two objects has come to.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Outside,
    AfterBracket,
    AfterObject,
    AfterComma,
}

pub(super) struct Json<'a> {
    text: Bytes<'a>,
    buffer: Vec<u8>,
    /// How much of the buffer has been dealt with, and the line that this has come to.
    at: usize,
    line: u64,
    state: State,
    keys: Keys,
    is_upsert: bool,
    /// The fewest keys that an object has had.
    fewest_keys: usize,
}

/// The columns, in the order in which their keys first appeared.
#[derive(Default)]
struct Keys {
    names: Vec<String>,
    by_spelling: HashMap<String, usize>,
    by_folded_name: HashMap<String, usize>,
}

impl Keys {
    /// Most objects have their keys in one order, so the column is most `likely` the next.
    fn column(&mut self, key: &str, likely: usize) -> usize {
        if self.names.get(likely).is_some_and(|name| name == key) {
            return likely;
        }
        if let Some(column) = self.by_spelling.get(key) {
            return *column;
        }
        let name = tidy(key);
        let column = *self.by_folded_name.entry(fold_case(&name)).or_insert(self.names.len());
        self.names.extend((column == self.names.len()).then_some(name));
        self.by_spelling.insert(key.into(), column);
        column
    }
}

fn count_lines(text: &[u8]) -> u64 {
    text.iter().filter(|byte| **byte == b'\n').count() as u64
}

impl<'a> Json<'a> {
    pub(super) fn open(text: Bytes<'a>, options: &Options) -> Result<Self> {
        let (buffer, keys) = Default::default();
        let (state, is_upsert, fewest_keys) = (State::Outside, !options.key.is_empty(), usize::MAX);
        let mut json = Self { text, buffer, at: 0, line: 1, state, keys, is_upsert, fewest_keys };
        while json.line <= options.skip.unwrap_or(0) && json.peek()?.is_some() {
            json.advance(1);
        }
        Ok(json)
    }

    /// Reads as much again as is held, so that a long object is looked through only a few times.
    fn read_more(&mut self) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.at));
        let wanted = BUFFER_BYTES.max(self.buffer.len()) as u64;
        Ok(self.text.by_ref().take(wanted).read_to_end(&mut self.buffer)? > 0)
    }

    fn peek(&mut self) -> Result<Option<u8>> {
        if self.at == self.buffer.len() {
            self.read_more()?;
        }
        Ok(self.buffer.get(self.at).copied())
    }

    fn advance(&mut self, length: usize) {
        self.line += count_lines(&self.buffer[self.at..][..length]);
        self.at += length;
    }

    /// Moves to the next object, and returns its length.
    fn next_object(&mut self) -> Result<Option<usize>> {
        use State::*;
        loop {
            self.state = match (self.state, self.peek()?) {
                (Outside, None) => return Ok(None),
                (_, None) => bail!(Invalid, "line {}: the array is never closed", self.line),
                (state, Some(byte)) if byte.is_ascii_whitespace() => state,
                (Outside | AfterBracket | AfterComma, Some(b'{')) => break,
                (Outside, Some(b'[')) => AfterBracket,
                (AfterObject, Some(b',')) => AfterComma,
                (AfterBracket | AfterObject, Some(b']')) => Outside,
                _ => return Err(self.unexpected()),
            };
            self.advance(1);
        }
        self.state = if self.state == Outside { Outside } else { AfterObject };
        loop {
            let rest = &self.buffer[self.at..];
            match value_length(rest) {
                Some(length) if length <= MAX_ROW_BYTES / 2 => return Ok(Some(length)),
                None if rest.len() <= MAX_ROW_BYTES / 2 && self.read_more()? => {}
                _ => return Err(invalid(&self.buffer[self.at..], self.line)),
            }
        }
    }

    fn unexpected(&self) -> Error {
        let line = self.buffer[self.at..].split(|byte| matches!(byte, b'\n' | b'\r')).next();
        let found = shortened(&String::from_utf8_lossy(line.unwrap_or_default()));
        let expected = match self.state {
            State::Outside => {
                "an object for each row; --skip and --skip-last leave out other lines"
            }
            State::AfterBracket => "an object for each row",
            State::AfterObject => "a comma or the end of the array",
            State::AfterComma => "another object after the comma",
        };
        error!(Invalid, "line {}: found '{found}', but expected {expected}", self.line)
    }

    /// Makes the object at hand row number `row`.
    fn add_row(&mut self, length: usize, texts: &mut Texts, row: usize) -> Result<()> {
        let bytes = &self.buffer[self.at..][..length];
        let object = str::from_utf8(bytes).map_err(|why| {
            let line = self.line + count_lines(&bytes[..why.valid_up_to()]);
            error!(Invalid, "line {line}: the text is not UTF-8; {ENCODING_ADVICE}")
        })?;
        let members = members(object).ok_or_else(|| invalid(bytes, self.line))?;
        let (absent, mut line, mut offset) = (Cell::new(0..0, false, self.line), self.line, 0);
        for (position, [key, value]) in members.as_chunks().0.iter().enumerate() {
            line += count_lines(&bytes[std::mem::replace(&mut offset, value.offset)..value.offset]);
            let key = key.text.as_deref().unwrap_or_default();
            let column = self.keys.column(key, position);
            texts.columns.resize(self.keys.names.len(), Vec::new());
            let cells = &mut texts.columns[column];
            if cells.len() > row {
                bail!(Invalid, "line {line}: the object has the key '{key}' twice");
            }
            let start = texts.text.len();
            texts.text.push_str(value.text.as_deref().unwrap_or_default());
            cells.resize(row, absent);
            cells.push(Cell::new(start..texts.text.len(), value.is_quoted, line));
        }
        texts.columns.iter_mut().for_each(|cells| cells.resize(row + 1, absent));
        self.fewest_keys = self.fewest_keys.min(members.len() / 2);
        self.advance(length);
        Ok(())
    }
}

/// What is wrong with the object that starts `json`, on `line`.
fn invalid(json: &[u8], line: u64) -> Error {
    match serde_json::Deserializer::from_slice(json).into_iter::<IgnoredAny>().next() {
        Some(Err(why)) if !why.is_eof() => {
            let message = why.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            let within = why.line() as u64 - 1;
            let start =
                if within > 0 { format!(" in the object from line {line}") } else { "".into() };
            error!(Invalid, "line {}: it is not valid JSON{start}: {cause}", line + within)
        }
        _ if json.len() > MAX_ROW_BYTES / 2 => {
            error!(
                Invalid,
                "line {line}: the object does not end within {} MiB",
                MAX_ROW_BYTES >> 21
            )
        }
        Some(Ok(_)) => {
            error!(Invalid, "line {line}: a string or a number in the object is not valid")
        }
        _ => error!(Invalid, "line {line}: the object is never closed"),
    }
}

impl Reader for Json<'_> {
    fn next_block(&mut self, input: usize) -> Result<(Block, bool)> {
        let columns = vec![Vec::new(); self.keys.names.len()];
        let mut texts = Texts { text: String::new(), columns, syntax: Syntax::Json };
        let (mut rows, mut is_last) = (0, false);
        while !is_last && has_room(texts.text.len(), rows, texts.columns.len()) {
            match self.next_object()? {
                Some(length) => self.add_row(length, &mut texts, rows).map(|()| rows += 1)?,
                None => is_last = true,
            }
        }
        let has_gaps = is_last && self.is_upsert && self.fewest_keys < self.keys.names.len();
        let gaps =
            "some objects lack keys that others have, and the upsert makes those values NULL";
        let notes = Vec::from_iter(has_gaps.then(|| gaps.into()));
        let names = Arc::from(&self.keys.names[..]);
        Ok((Block { input, names, rows, body: Body::Texts(texts), notes }, is_last))
    }
}
