//! The type of a column of texts. It is a string unless another type holds all of them with nothing
//! lost, such as the zeros of `007`.

use std::fmt;
use std::io::{Cursor, Write};

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};

use crate::parse::scalar::{self, BIGINT_DIGITS, DATE_LENGTH, Number};

/// A double needs no more digits than this to be printed exactly.
const DOUBLE_DIGITS: usize = 17;
/// A double holds every number of this many digits.
const DOUBLE_SURE_DIGITS: usize = 15;

/// The narrowest type that holds some values.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs, reason = "the variants are kinds of value")]
pub enum Guess {
    #[default]
    Nothing,
    Boolean,
    Number(Digits),
    Date,
    Timestamp,
    Instant,
    Text,
}

/// What a type needs to hold some numbers.
#[derive(Clone, Copy, Default)]
pub struct Digits {
    whole: usize,
    fraction: usize,
    exceeds_bigint: bool,
    exceeds_double: bool,
    /// Whether one has an exponent or is not finite.
    needs_double: bool,
}

impl Guess {
    /// For one value, with no spaces around it.
    #[inline]
    pub fn of(text: &str) -> Self {
        let is = |word: &str| word.eq_ignore_ascii_case(text);
        match Number::split(text) {
            _ if text.is_empty() => Self::Nothing,
            Some(number) => Digits::of(text, &number).map_or(Self::Text, Self::Number),
            None if text.len() == DATE_LENGTH && scalar::iso_date(text).is_some() => Self::Date,
            None if is("true") || is("false") => Self::Boolean,
            None if scalar::float::<f64>(text).is_some() => {
                Self::Number(Digits { needs_double: true, ..Digits::default() })
            }
            None if scalar::timestamp(text).is_none() => Self::Text,
            None if scalar::has_zone(text) => Self::Instant,
            None => Self::Timestamp,
        }
    }

    /// For the values of both.
    #[inline]
    pub fn and(self, other: Self) -> Self {
        use Guess::*;
        match (self, other) {
            (Nothing, any) | (any, Nothing) => any,
            (Number(ours), Number(theirs)) => Number(ours.and(theirs)),
            (Boolean, Boolean) | (Date, Date) | (Instant, Instant) => self,
            (Date | Timestamp, Date | Timestamp) => Timestamp,
            _ => Text,
        }
    }

    /// The type of a column of them.
    pub fn data_type(self) -> DataType {
        match self {
            Self::Nothing | Self::Text => DataType::Utf8,
            Self::Boolean => DataType::Boolean,
            Self::Number(digits) => digits.data_type(),
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Instant => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        }
    }
}

impl Digits {
    /// `None` for what is more likely a code or a telephone number.
    #[inline]
    fn of(text: &str, number: &Number<'_>) -> Option<Self> {
        let (whole, fraction) = (number.whole.len(), number.fraction.len());
        if text.starts_with('+') || whole > 1 && number.whole.starts_with('0') {
            return None;
        }
        if number.exponent.is_some() {
            let underflows = |value: &f64| *value == 0.0 && number.significant().next().is_some();
            scalar::float::<f64>(text).filter(|value| !underflows(value))?;
            return Some(Self { needs_double: true, ..Self::default() });
        }
        Some(Self {
            whole,
            fraction,
            exceeds_bigint: fraction > 0
                || whole > BIGINT_DIGITS && scalar::integer::<i64>(text).is_none(),
            exceeds_double: whole > DOUBLE_SURE_DIGITS
                || whole + fraction > DOUBLE_SURE_DIGITS && !is_of_a_double(text, number),
            needs_double: false,
        })
    }

    #[inline]
    fn and(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            fraction: self.fraction.max(other.fraction),
            exceeds_bigint: self.exceeds_bigint || other.exceeds_bigint,
            exceeds_double: self.exceeds_double || other.exceeds_double,
            needs_double: self.needs_double || other.needs_double,
        }
    }

    fn data_type(self) -> DataType {
        let fits_decimal = self.whole + self.fraction <= DECIMAL128_MAX_PRECISION.into();
        match self {
            Self { exceeds_bigint: false, needs_double: false, .. } => DataType::Int64,
            Self { exceeds_double: false, .. } => DataType::Float64,
            Self { needs_double: false, .. } if fits_decimal => {
                DataType::Decimal128(DECIMAL128_MAX_PRECISION, self.fraction as i8)
            }
            _ => DataType::Utf8,
        }
    }
}

/// Whether the nearest double prints with the same digits, in its shortest form or rounded to as many.
fn is_of_a_double(text: &str, number: &Number<'_>) -> bool {
    let prints_alike = |printed: fmt::Arguments<'_>| {
        let mut buffer = Cursor::new([0; 32]);
        buffer.write_fmt(printed).ok()?;
        let printed = str::from_utf8(&buffer.get_ref()[..buffer.position() as usize]).ok()?;
        Number::split(printed)?.significant().eq(number.significant()).then_some(())
    };
    match number.significant().count() {
        ..=DOUBLE_SURE_DIGITS => true,
        digits @ ..=DOUBLE_DIGITS => text.parse().is_ok_and(|value: f64| {
            let rounded = || prints_alike(format_args!("{value:.*e}", digits - 1));
            prints_alike(format_args!("{value:e}")).or_else(rounded).is_some()
        }),
        _ => false,
    }
}
