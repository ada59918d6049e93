//! Dates such as `31.01.2024`, `1/31/2024 5:05 PM` and `Wed, 31 Jan 2024 17:05:09 GMT`.

use std::fmt::Write;
use std::ops::RangeInclusive;

use chrono::{Month, Weekday};
use skep_text::parts::Guess;

use super::Extras;
use crate::DateOrder;

/// Years of two digits are from 1969 to 2068, as in POSIX.
const FIRST_SHORT_YEAR: u32 = 1969;

/// Takes the characters that pass `test` from the front of `rest`.
fn take<'a>(rest: &mut &'a str, test: impl Fn(char) -> bool) -> &'a str {
    let (taken, after) = rest.split_at(rest.find(|it| !test(it)).unwrap_or(rest.len()));
    *rest = after;
    taken
}

fn take_digits<'a>(rest: &mut &'a str) -> &'a str {
    take(rest, |character| character.is_ascii_digit())
}

fn take_word<'a>(rest: &mut &'a str) -> &'a str {
    take(rest, |character| character.is_ascii_alphabetic())
}

fn take_gap<'a>(rest: &mut &'a str) -> &'a str {
    take(rest, |character| character.is_whitespace() || "-/.,".contains(character))
}

/// A number without its `st` or `th`, or else a word.
fn take_part<'a>(rest: &mut &'a str) -> &'a str {
    let digits = take_digits(rest);
    if digits.is_empty() {
        return take_word(rest);
    }
    *rest = ["st", "nd", "rd", "th"].iter().find_map(|it| rest.strip_prefix(it)).unwrap_or(rest);
    digits
}

fn number(digits: &str, lengths: RangeInclusive<usize>) -> Option<u32> {
    digits.parse().ok().filter(|_| lengths.contains(&digits.len()))
}

fn named_month(word: &str) -> Option<u32> {
    let word = if word.eq_ignore_ascii_case("sept") { "sep" } else { word };
    word.parse::<Month>().ok().map(|month| month.number_from_month())
}

pub(super) fn respell(text: &str, order: DateOrder, out: &mut String) -> Option<Extras> {
    let (start, mut rest, mut after_weekday) = (out.len(), text, text);
    if take_word(&mut after_weekday).parse::<Weekday>().is_ok() {
        take_gap(&mut after_weekday);
        rest = after_weekday;
    }
    let (first, gap) = (take_part(&mut rest), take_gap(&mut rest));
    let (second, second_gap) = (take_part(&mut rest), take_gap(&mut rest));
    let third = take_part(&mut rest);
    let is_word = |part: &str| part.starts_with(char::is_alphabetic);
    let (year, month, day) = match order {
        _ if first.len() == 4 && !is_word(first) => (first, second, third),
        _ if is_word(first) => (third, first, second),
        DateOrder::YearFirst if third.len() != 4 => (first, second, third),
        _ if is_word(second) => (third, second, first),
        DateOrder::DayFirst => (third, second, first),
        DateOrder::MonthFirst => (third, first, second),
        DateOrder::YearFirst => return None,
    };
    let has_short_year = year.len() == 2;
    // `1.2.24` is more likely a version.
    let is_version = has_short_year && gap == "." && month.len() + day.len() < 4;
    let is_numeric = gap == second_gap && matches!(gap.trim_end(), "-" | "/" | ".") && !is_version;
    let month =
        if is_numeric { number(month, 1..=2) } else { None }.or_else(|| named_month(month))?;
    let year = match number(year, 2..=2) {
        Some(short) => FIRST_SHORT_YEAR + (short + 100 - FIRST_SHORT_YEAR % 100) % 100,
        None => number(year, 4..=4).filter(|year| *year > 0)?,
    };
    write!(out, "{year:04}-{month:02}-{:02}", number(day, 1..=2)?).ok()?;
    if !rest.is_empty() {
        respell_time(rest.strip_prefix(['T', ' ', ',', '\u{a0}'])?.trim_start(), out)?;
    }
    let is_valid = !matches!(Guess::of(&out[start..]), Guess::Text);
    is_valid.then_some(Extras { has_short_year, ..Extras::default() })
}

/// Such as `5:05 PM` or `17:05:09,25 +0200`.
fn respell_time(mut rest: &str, out: &mut String) -> Option<()> {
    let hour = number(take_digits(&mut rest), 1..=2)?;
    let mut after = |marks: &[char]| {
        rest = rest.strip_prefix(marks)?;
        Some(take_digits(&mut rest))
    };
    let minute = number(after(&[':'])?, 2..=2)?;
    let seconds = after(&[':']).map(|second| (second, after(&['.', ','])));
    let (second, fraction) = seconds.unwrap_or(("00", None));
    let mut after_half = rest.trim_start();
    let half = take_word(&mut after_half);
    let (hour, zone) = match ["am", "pm"].iter().position(|it| it.eq_ignore_ascii_case(half)) {
        Some(half) => {
            ((1..=12).contains(&hour).then_some(hour % 12 + 12 * half as u32)?, after_half)
        }
        None => (hour, rest),
    };
    write!(out, " {hour:02}:{minute:02}:{:02}", number(second, 2..=2)?).ok()?;
    out.extend(fraction.into_iter().flat_map(|digits| [".", digits]));
    let zone = zone.trim_start();
    out.extend([if zone.starts_with(char::is_alphabetic) && zone != "Z" { " " } else { "" }, zone]);
    Some(())
}
