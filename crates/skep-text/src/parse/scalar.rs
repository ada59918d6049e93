//! One value of a type that has no parts. `None` if the text is not exactly such a value.

use std::str::FromStr;

use arrow::compute::kernels::cast_utils::{Parser, string_to_datetime};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, Date32Type};
use chrono::{NaiveDate, Utc};

const MICROS_PER_DAY: i64 = 86_400_000_000;
pub(crate) const DATE_LENGTH: usize = "2026-10-09".len();
/// A BIGINT holds every number of this many digits.
pub(crate) const BIGINT_DIGITS: usize = 18;
const MINUTE_LENGTH: usize = "2026-10-09 08:30".len();

pub(crate) fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_among(["true", "t", "yes", "y", "1"]) {
        Some(true)
    } else {
        is_among(["false", "f", "no", "n", "0"]).then_some(false)
    }
}

/// Also `7.0`, which is how pandas writes a column of integers that has a NULL.
pub(crate) fn integer<T: FromStr + TryFrom<i128>>(text: &str) -> Option<T> {
    text.parse().ok().or_else(|| decimal(text, DECIMAL128_MAX_PRECISION, 0)?.try_into().ok())
}

/// A number too large for the type is refused, and not made infinite.
pub(crate) fn float<T: FromStr + Into<f64> + Copy>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    (value.into().is_finite() || !text.bytes().any(|byte| byte.is_ascii_digit())).then_some(value)
}

/// The parts of a number such as `-12.50e3`.
pub(crate) struct Number<'a> {
    is_negative: bool,
    pub(crate) whole: &'a str,
    pub(crate) fraction: &'a str,
    pub(crate) exponent: Option<i16>,
}

impl<'a> Number<'a> {
    #[inline]
    pub(crate) fn split(text: &'a str) -> Option<Self> {
        let leading_digits =
            |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let is_signed = matches!(text.as_bytes().first(), Some(b'-' | b'+'));
        let (whole, rest) = leading_digits(&text[is_signed.into()..]);
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), leading_digits);
        let exponent = match rest.as_bytes().first() {
            None => None,
            Some(b'e' | b'E') => Some(rest[1..].parse().ok()?),
            Some(_) => return None,
        };
        let number = Self { is_negative: text.starts_with('-'), whole, fraction, exponent };
        (whole.len() + fraction.len() > 0).then_some(number)
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes())
    }

    fn trailing_zeros(&self) -> usize {
        self.digits().rev().take_while(|digit| *digit == b'0').count()
    }

    /// Its digits without the zeros at either end.
    pub(crate) fn significant(&self) -> impl Iterator<Item = u8> {
        let end = self.whole.len() + self.fraction.len() - self.trailing_zeros();
        self.digits().take(end).skip_while(|digit| *digit == b'0')
    }
}

/// The unscaled value.
pub(crate) fn decimal(text: &str, precision: u8, scale: i8) -> Option<i128> {
    let number = Number::split(text)?;
    let (whole, fraction) = (number.whole.len(), number.fraction.len());
    let places = usize::try_from(scale).ok()?;
    let surely_fits = fraction <= places && whole + places <= BIGINT_DIGITS.min(precision.into());
    let unscaled = if surely_fits && number.exponent.is_none() {
        let digits = number.digits().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
        (digits * 10i64.pow((places - fraction) as u32)).into()
    } else {
        magnitude(&number, precision, scale)?
    };
    Some(if number.is_negative { -unscaled } else { unscaled })
}

fn magnitude(number: &Number<'_>, precision: u8, scale: i8) -> Option<i128> {
    let digits = number
        .significant()
        .try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()))?;
    if digits == 0 {
        return Some(0);
    }
    let shift = i64::from(scale) + i64::from(number.exponent.unwrap_or(0))
        - number.fraction.len() as i64
        + number.trailing_zeros() as i64;
    let unscaled = digits.checked_mul(10i128.checked_pow(shift.try_into().ok()?)?)?;
    (unscaled < 10i128.checked_pow(precision.into())?).then_some(unscaled)
}

pub(crate) fn hexadecimal(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair.first()?)? * 16 + digit(pair.get(1)?)?) as u8);
    text.as_bytes().chunks(2).map(byte).collect()
}

/// Days since 1970, for exactly the form `2026-10-09`.
#[inline]
pub(crate) fn iso_date(text: &str) -> Option<i32> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = text.as_bytes() else { return None };
    let pair = |tens: u8, ones: u8| {
        let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
        (tens < 10 && ones < 10).then(|| u32::from(tens * 10 + ones))
    };
    let year = pair(y1, y2)? * 100 + pair(y3, y4)?;
    Some(NaiveDate::from_ymd_opt(year as i32, pair(m1, m2)?, pair(d1, d2)?)?.to_epoch_days())
}

/// Also a timestamp at midnight.
pub(crate) fn date(text: &str) -> Option<i32> {
    if let Some(days) = iso_date(text) {
        return Some(days);
    }
    if text.len() <= DATE_LENGTH || text.starts_with(['+', '-']) {
        return Date32Type::parse(text);
    }
    let micros = timestamp(text).filter(|micros| micros % MICROS_PER_DAY == 0)?;
    (micros / MICROS_PER_DAY).try_into().ok()
}

/// Microseconds since 1970. A time with no zone is in UTC.
pub(crate) fn timestamp(text: &str) -> Option<i64> {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    if fraction.bytes().take_while(u8::is_ascii_digit).skip(6).any(|digit| digit != b'0') {
        return None;
    }
    let time = match text.split_at_checked(MINUTE_LENGTH) {
        Some((minute, zone)) if minute.contains(':') && !zone.starts_with(':') => {
            string_to_datetime(&Utc, &format!("{minute}:00{zone}"))
        }
        _ => string_to_datetime(&Utc, text),
    };
    let is_leap_second = |nanos| nanos >= 1_000_000_000;
    let time = time.ok().filter(|time| !is_leap_second(time.timestamp_subsec_nanos()))?;
    Some(time.timestamp_micros())
}

/// Whether a text that [`timestamp`] accepts names a zone or an offset.
pub(crate) fn has_zone(text: &str) -> bool {
    text.bytes().skip(MINUTE_LENGTH).any(|byte| !matches!(byte, b'0'..=b'9' | b':' | b'.'))
}
