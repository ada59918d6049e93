//! Functions of regular expressions, with Java's replacement strings and its way of splitting.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, MapBuilder, MapFieldNames, StringBuilder};
use datafusion::arrow::datatypes::DataType::{Boolean, Utf8};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use itertools::Itertools;
use regex::{Captures, Match, Regex};

use crate::functions::call::{Call, Compiled, Output, Row, check_text_size};
use crate::functions::function::Arg::{Int, Text};
use crate::functions::function::Function;
use crate::functions::types::{list_of, map_of};

pub(super) fn functions() -> Vec<Function> {
    let rlike = |name| {
        Function::new(name, &[Text, Text], Boolean, |call| {
            with_regex(call, |row, regex| Ok(regex.is_match(row.text(0))))
        })
    };
    vec![
        rlike("rlike"),
        rlike("regexp"),
        regexp_like(),
        Function::new("regexp_extract", &[Text, Text], Utf8, |call| {
            with_regex(call, |row, regex| Ok(extract(row, regex)?.next().unwrap_or("")))
        })
        .optional(&[Int]),
        Function::new("regexp_extract_all", &[Text, Text], list_of(Utf8), |call| {
            with_regex(call, |row, regex| Ok(extract(row, regex)?.collect_vec()))
        })
        .optional(&[Int]),
        Function::new("regexp_replace", &[Text, Text, Text], Utf8, |call| {
            with_regex(call, replace)
        }),
        Function::new("split", &[Text, Text], list_of(Utf8), |call| {
            with_regex(call, |row, regex| Ok(split(row.text(0), regex, row.int_or(2, -1))))
        })
        .optional(&[Int]),
        Function::new("str_to_map", &[Text], map_of(Utf8, Utf8), str_to_map)
            .optional(&[Text, Text]),
    ]
}

/// DataFusion's, without its rewriting to LIKE, which gets backslashes and NULLs wrong.
pub(in crate::functions) fn regexp_like() -> Function {
    let stock = datafusion::functions::regex::regexp_like();
    Function::guarded("regexp_like", &[Text, Text], stock).optional(&[Text])
}

fn compile(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| {
        let error = error.to_string();
        let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        exec_datafusion_err!("'{pattern}' is not a supported regular expression: {why}")
    })
}

/// Computes each row with the expression that is its second argument.
fn with_regex<'a, T: Output>(
    call: &Call<'a>,
    compute: impl Fn(Row<'a>, &Regex) -> Result<T>,
) -> Result<ArrayRef> {
    let mut regexes = Compiled::new(compile);
    call.map(|row| compute(row, regexes.get(row.text(1))?))
}

fn group(regex: &Regex, index: i64) -> Result<usize> {
    let found = usize::try_from(index).ok().filter(|index| *index < regex.captures_len());
    found.ok_or_else(|| exec_datafusion_err!("'{regex}' has no group {index}"))
}

fn captured<'a>(captures: &Captures<'a>, group: usize) -> &'a str {
    captures.get(group).map_or("", |found| found.as_str())
}

fn extract<'a>(row: Row<'a>, regex: &Regex) -> Result<impl Iterator<Item = &'a str>> {
    let group = group(regex, row.int_or(2, 1))?;
    Ok(regex.captures_iter(row.text(0)).map(move |captures| captured(&captures, group)))
}

fn replace(row: Row, regex: &Regex) -> Result<String> {
    let (text, template) = (row.text(0), template(row.text(2), regex)?);
    // A text has one match more than bytes at most, and each can grow to the whole template.
    if check_text_size((text.len() + 1).saturating_mul(template.len())).is_err() {
        let references = template.matches("${").count();
        let growth = |found: Match| template.len().saturating_add(references * found.len());
        check_text_size(regex.find_iter(text).map(growth).fold(0, usize::saturating_add))?;
    }
    Ok(regex.replace_all(text, template).into())
}

/// Restates a Java replacement, in which `\` escapes and `$1a` is group 1 and an `a`.
fn template(replacement: &str, regex: &Regex) -> Result<String> {
    let mut template = String::new();
    let mut chars = replacement.chars().peekable();
    while let Some(next) = chars.next() {
        match (next, if matches!(next, '\\' | '$') { chars.next() } else { Some(next) }) {
            ('$', Some('{')) => {
                let name: String = chars.by_ref().take_while(|letter| *letter != '}').collect();
                if !regex.capture_names().contains(&Some(name.as_str())) {
                    return exec_err!("'{regex}' has no group named '{name}'");
                }
                template += &format!("${{{name}}}");
            }
            ('$', Some(digit @ '0'..='9')) => {
                let mut index = group(regex, i64::from(digit as u8 - b'0'))?;
                // A further digit belongs to the number only while such a group exists.
                while let Some(digit) = chars.peek().and_then(|digit| digit.to_digit(10))
                    && index * 10 + (digit as usize) < regex.captures_len()
                {
                    index = index * 10 + digit as usize;
                    chars.next();
                }
                template += &format!("${{{index}}}");
            }
            ('$', _) | (_, None) => {
                return exec_err!(
                    "'{next}' needs a '\\' before it in the replacement '{replacement}'"
                );
            }
            (_, Some('$')) => template += "$$",
            (_, Some(literal)) => template.push(literal),
        }
    }
    Ok(template)
}

/// At most `limit` pieces if that is positive. An empty match at either end splits nothing off.
fn split<'a>(text: &'a str, regex: &Regex, limit: i64) -> Vec<&'a str> {
    let cuts = usize::try_from(limit).ok().and_then(|limit| limit.checked_sub(1));
    let separators =
        regex.find_iter(text).filter(|found| found.end() > 0 && found.start() < text.len());
    let mut pieces = Vec::new();
    let mut start = 0;
    for separator in separators.take(cuts.unwrap_or(usize::MAX)) {
        pieces.push(&text[start..separator.start()]);
        start = separator.end();
    }
    pieces.push(&text[start..]);
    pieces
}

fn str_to_map(call: &Call) -> Result<ArrayRef> {
    let (mut between, mut within) = (Compiled::new(compile), Compiled::new(compile));
    let rows = call.collect(|row| {
        let within = within.get(row.text_or(2, ":"))?;
        let entries = split(row.text(0), between.get(row.text_or(1, ","))?, -1);
        let entries = entries.into_iter().map(|entry| split(entry, within, 2)).collect_vec();
        match entries.iter().map(|entry| entry[0]).duplicates().next() {
            Some(key) => exec_err!("the key '{key}' appears twice"),
            None => Ok(Some(entries)),
        }
    })?;
    let names = MapFieldNames { entry: "entries".into(), key: "key".into(), value: "value".into() };
    let mut maps = MapBuilder::new(Some(names), StringBuilder::new(), StringBuilder::new());
    for entries in rows {
        for entry in entries.iter().flatten() {
            maps.keys().append_value(entry[0]);
            maps.values().append_option(entry.get(1));
        }
        maps.append(entries.is_some())?;
    }
    Ok(Arc::new(maps.finish()))
}
