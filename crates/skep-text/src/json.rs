//! Cuts JSON into the texts of its values. serde_json would round long numbers, and refuses the bare
//! `NaN` and `Infinity` that Python writes.

use std::borrow::Cow;

use memchr::memchr3;

use crate::parse::scalar::Number;
use crate::value::NOT_FINITE;

/// An item of an array, or a key or a value of an object.
pub struct Member<'a> {
    /// A string's characters, or any other value's JSON. `None` for `null`.
    pub text: Option<Cow<'a, str>>,
    /// Whether it is a string.
    pub is_quoted: bool,
    /// Where it starts in its array or object.
    pub offset: usize,
}

/// How many bytes the string, array or object at the start of `json` takes, or `None` if its end is
/// not there. Only brackets and quotes are looked at. A line feed in a string ends the value, which is
/// then not valid.
pub fn value_length(json: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0usize);
    loop {
        match json.get(at)? {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'"' => loop {
                at += 1 + memchr3(b'"', b'\\', b'\n', json.get(at + 1..)?)?;
                match json[at] {
                    b'"' => break,
                    b'\\' => at += 1,
                    _ => return Some(at + 1),
                }
            },
            _ => {}
        }
        at += 1;
        if depth == 0 {
            return Some(at);
        }
    }
}

/// An array's items, or an object's keys and values in turn. `None` if it is neither, or is not valid.
/// The arrays and objects inside it are checked only when they are cut up in their turn.
pub fn members(json: &str) -> Option<Vec<Member<'_>>> {
    let (closing, is_object) = match json.as_bytes().first()? {
        b'[' => (']', false),
        b'{' => ('}', true),
        _ => return None,
    };
    let inner = json.strip_suffix(closing)?;
    let (mut rest, mut members) = (inner[1..].trim_ascii_start(), Vec::new());
    while !rest.is_empty() {
        let is_key = is_object && members.len().is_multiple_of(2);
        if !members.is_empty() {
            let separator = if is_object && !is_key { ':' } else { ',' };
            rest = rest.strip_prefix(separator)?.trim_ascii_start();
        }
        let (member, after) = take(rest, inner.len() - rest.len())?;
        members.push((member.is_quoted || !is_key).then_some(member)?);
        rest = after.trim_ascii_start();
    }
    (!is_object || members.len().is_multiple_of(2)).then_some(members)
}

/// The value at the start of `json`, and what follows it.
fn take(json: &str, offset: usize) -> Option<(Member<'_>, &str)> {
    let first = *json.as_bytes().first()?;
    let length = match first {
        b'"' | b'[' | b'{' => value_length(json.as_bytes())?,
        _ => json.bytes().take_while(|byte| *byte != b',' && !byte.is_ascii_whitespace()).count(),
    };
    let (value, after) = json.split_at_checked(length)?;
    let text = match first {
        b'"' if value.contains('\\') => Some(Cow::Owned(serde_json::from_str(value).ok()?)),
        b'"' => Some(value[1..].strip_suffix('"')?.into()),
        b'[' | b'{' => Some(value.into()),
        _ if value == "null" => None,
        _ => {
            let is_word = matches!(value, "true" | "false") || NOT_FINITE.contains(&value);
            Some((is_word || Number::split(value).is_some()).then_some(value)?.into())
        }
    };
    Some((Member { text, is_quoted: first == b'"', offset }, after))
}
