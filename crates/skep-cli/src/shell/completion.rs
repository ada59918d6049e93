//! What Tab offers. A half-typed statement does not parse, so this goes by the words near the cursor.

use std::collections::BTreeSet;
use std::ops::Range;

use skep_core::{TableName, fold_case};
use skep_sql::internals::KEYWORDS;

use super::names::Names;
use crate::table_name::quoted;

const BEFORE_TABLE: [&str; 13] = [
    "from",
    "join",
    "into",
    "update",
    "table",
    "view",
    "describe",
    "extended",
    "optimize",
    "vacuum",
    "partitions",
    "snapshot",
    "overwrite",
];
const BEFORE_DATABASE: [&str; 3] = ["use", "database", "schema"];

#[derive(PartialEq)]
enum Kind {
    /// A name or a keyword.
    Word,
    /// A string or a comment.
    Prose,
    Symbol,
}

struct Token {
    kind: Kind,
    span: Range<usize>,
    /// In lower case, and without its quotes.
    text: String,
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The length of the string literal that the text starts with, which may not be closed yet.
fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    let end = text.bytes().skip(1).position(|byte| {
        let closes = byte == b'\'' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    });
    end.map_or(text.len(), |end| end + 2)
}

fn tokens(text: &str) -> Vec<Token> {
    let (mut tokens, mut start) = (Vec::new(), 0);
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        let through = |skipped: usize, end: &str| {
            rest[skipped..].find(end).map_or(rest.len(), |at| skipped + at + end.len())
        };
        let (kind, length) = match first {
            '`' | '"' => (Kind::Word, through(1, &rest[..1])),
            '\'' => (Kind::Prose, string_length(rest)),
            '-' if rest.starts_with("--") => (Kind::Prose, rest.find('\n').unwrap_or(rest.len())),
            '/' if rest.starts_with("/*") => (Kind::Prose, through(2, "*/")),
            _ if is_word_character(first) => {
                (Kind::Word, rest.find(|it| !is_word_character(it)).unwrap_or(rest.len()))
            }
            _ => (Kind::Symbol, first.len_utf8()),
        };
        if !first.is_whitespace() {
            let text = fold_case(rest[..length].trim_matches(['`', '"']));
            tokens.push(Token { kind, span: start..start + length, text });
        }
        start += length;
    }
    tokens
}

/// Where the word before the cursor starts, and what could take its place.
pub(super) fn complete(text: &str, cursor: usize, names: &Names) -> (usize, Vec<String>) {
    let mut before = tokens(&text[..cursor]);
    let typed = before.pop_if(|last| last.kind != Kind::Symbol && last.span.end == cursor);
    let (start, prefix) = match &typed {
        Some(Token { kind: Kind::Prose, .. }) => return (cursor, Vec::new()),
        Some(word) => (word.span.start, word.text.as_str()),
        None => (cursor, ""),
    };
    let is_quoted = text[start..cursor].starts_with(['`', '"']);
    let offer = |candidates: Vec<&String>| {
        let matching = candidates.into_iter().filter(|name| fold_case(name).starts_with(prefix));
        BTreeSet::from_iter(matching.map(|name| spelt(name, is_quoted)))
    };
    let keywords = || {
        let is_lower = text[start..cursor].starts_with(char::is_lowercase);
        let matching = KEYWORDS.iter().filter(|it| !is_quoted && fold_case(it).starts_with(prefix));
        BTreeSet::from_iter(
            matching.map(|it| if is_lower { fold_case(it) } else { it.to_uppercase() }),
        )
    };
    let tables = || {
        let databases = offer(names.databases.iter().collect()).into_iter();
        let mut tables = offer(tables_in(names, &fold_case(&names.current_database)));
        tables.extend(databases.map(|database| database + "."));
        tables
    };
    // Tables after the cursor count too, since FROM follows the columns.
    let words = BTreeSet::from_iter(tokens(text).into_iter().map(|token| token.text));
    let mentioned = || columns_of(names, |name| words.contains(&name.table));
    let or_else = |first: BTreeSet<String>, second: &dyn Fn() -> BTreeSet<String>| {
        if first.is_empty() { second() } else { first }
    };

    let candidates = match &before[..] {
        [.., owner, dot] if dot.text == "." => {
            let mut members = tables_in(names, &owner.text);
            members.extend(columns_of(names, |name| name.table == owner.text));
            // What is neither a database nor a table is taken for an alias.
            offer(if members.is_empty() { mentioned() } else { members })
        }
        [] => keywords(),
        [.., last] if last.text == ";" => keywords(),
        [.., last] if BEFORE_TABLE.contains(&last.text.as_str()) => or_else(tables(), &keywords),
        [.., last] if BEFORE_DATABASE.contains(&last.text.as_str()) => {
            or_else(offer(names.databases.iter().collect()), &keywords)
        }
        _ => {
            let mut columns = mentioned();
            if columns.is_empty() {
                let current = fold_case(&names.current_database);
                columns = columns_of(names, |name| name.database == current);
            }
            let mut candidates = offer(columns);
            if !prefix.is_empty() {
                candidates.extend(keywords());
            }
            or_else(candidates, &tables)
        }
    };
    (start, candidates.into_iter().collect())
}

fn tables_in<'a>(names: &'a Names, database: &str) -> Vec<&'a String> {
    let tables = names.tables.keys().filter(|name| fold_case(&name.database) == database);
    tables.map(|name| &name.table).collect()
}

/// `is_wanted` sees names in lower case.
fn columns_of(names: &Names, is_wanted: impl Fn(&TableName) -> bool) -> Vec<&String> {
    let tables = names.tables.iter().filter(|(name, _)| is_wanted(&name.folded()));
    tables.flat_map(|(_, columns)| columns).collect()
}

fn spelt(name: &str, always_quoted: bool) -> String {
    let is_plain = name.chars().all(is_word_character) && !name.starts_with(char::is_numeric);
    if is_plain && !always_quoted { name.into() } else { quoted(name) }
}
