//! Numbers such as `1.234,50 €`, `$1,234.50` and `(45.25)`.

use super::Extras;
use crate::DecimalMark;

const CURRENCIES: [char; 6] = ['$', '€', '£', '¥', '₹', '₩'];
const MINUS_SIGNS: [char; 2] = ['-', '\u{2212}'];
/// What may come between thousands, whichever the decimal mark is.
const GAPS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn respell(text: &str, mark: DecimalMark, out: &mut String) -> Option<Extras> {
    let Unwrapped { digits, sign, currency, has_late_sign } = unwrap(text)?;
    let (mark, other_mark) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let (digits, exponent) = digits.split_at(digits.find(['e', 'E']).unwrap_or(digits.len()));
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
    let gap = whole.chars().find(|character| !character.is_ascii_digit());
    let is_valid = whole.len() + fraction.len() > 0
        && is_digits(fraction)
        && (exponent.is_empty() || gap.is_none() && exponent[1..].parse::<i16>().is_ok())
        && gap
            .is_none_or(|gap| (gap == other_mark || GAPS.contains(&gap)) && is_grouped(whole, gap));
    if !is_valid {
        return None;
    }
    out.extend(sign);
    out.extend(whole.chars().filter(char::is_ascii_digit));
    out.extend([if fraction.is_empty() { "" } else { "." }, fraction, exponent]);
    let looks_dotted = gap == Some('.') && whole.matches('.').count() > 1;
    let is_odd = has_late_sign || gap == Some(' ') || looks_dotted;
    let could_be_code = is_odd && fraction.is_empty() && currency.is_none();
    Some(Extras { currency, could_be_code, has_short_year: false })
}

/// In thousands, or in India's lakhs and crores.
fn is_grouped(whole: &str, gap: char) -> bool {
    let mut groups = whole.split(gap);
    let (first, last) = (groups.next().unwrap_or_default(), groups.next_back().unwrap_or_default());
    let are_of =
        |size| (1..=size).contains(&first.len()) && groups.clone().all(|it| it.len() == size);
    whole.split(gap).all(is_digits)
        && !first.starts_with('0')
        && last.len() == 3
        && (are_of(3) || gap == ',' && are_of(2))
}

struct Unwrapped<'a> {
    digits: &'a str,
    sign: Option<char>,
    currency: Option<char>,
    /// Whether it is made negative by brackets, or by a minus after it.
    has_late_sign: bool,
}

/// Takes one sign and one currency from either end, in any order.
fn unwrap(text: &str) -> Option<Unwrapped<'_>> {
    let mut number = Unwrapped { digits: text, sign: None, currency: None, has_late_sign: false };
    loop {
        let rest = number.digits;
        let (first, last) = (rest.chars().next()?, rest.chars().next_back()?);
        let (after_first, before_last) =
            (&rest[first.len_utf8()..], &rest[..rest.len() - last.len_utf8()]);
        let inner = if number.currency.is_none() && CURRENCIES.contains(&first) {
            number.currency = Some(first);
            after_first
        } else if number.currency.is_none() && CURRENCIES.contains(&last) {
            number.currency = Some(last);
            before_last
        } else if number.sign.is_some() {
            return Some(number);
        } else if first == '+' || MINUS_SIGNS.contains(&first) {
            number.sign = Some(if first == '+' { '+' } else { '-' });
            after_first
        } else if MINUS_SIGNS.contains(&last) || (first, last) == ('(', ')') {
            (number.sign, number.has_late_sign) = (Some('-'), true);
            &before_last[usize::from(last == ')')..]
        } else {
            return Some(number);
        };
        number.digits = inner.trim();
    }
}
