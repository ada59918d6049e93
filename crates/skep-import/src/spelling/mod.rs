//! Numbers and dates as people write them, spelt again as Skep reads them.

mod date;
mod number;

use skep_core::Type;
use skep_text::parts::Guess;

use crate::{DateOrder, DecimalMark, Options};

/// What a text is taken for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Topic {
    Number,
    Date,
}

impl Topic {
    /// `None` for a type whose values have one spelling.
    pub(crate) fn of(ty: &Type) -> Option<Self> {
        use Type::*;
        match ty {
            TinyInt | SmallInt | Int | BigInt | Float | Double | Decimal { .. } => {
                Some(Self::Number)
            }
            Date | Timestamp | TimestampWithLocalTimeZone => Some(Self::Date),
            _ => None,
        }
    }
}

/// One way to read `1.234` and `01/02/2024`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Convention {
    pub(crate) mark: DecimalMark,
    order: DateOrder,
}

/// What a text had that its new spelling lacks.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extras {
    pub(crate) currency: Option<char>,
    /// Whether it could as well be a telephone number, an address or a footnote.
    pub(crate) could_be_code: bool,
    pub(crate) has_short_year: bool,
}

impl Convention {
    /// The two that a file may follow. They agree on whatever the user has settled.
    pub(crate) fn candidates(options: &Options) -> [Self; 2] {
        let usual = [
            (DecimalMark::Point, DateOrder::MonthFirst),
            (DecimalMark::Comma, DateOrder::DayFirst),
        ];
        usual.map(|(mark, order)| Self {
            mark: options.decimal_mark.unwrap_or(mark),
            order: options.date_order.unwrap_or(order),
        })
    }

    /// Appends Skep's spelling of `text` to `out`. If there is none, what is appended means nothing.
    pub(crate) fn respell(self, topic: Topic, text: &str, out: &mut String) -> Option<Extras> {
        match topic {
            Topic::Number => number::respell(text.trim(), self.mark, out),
            Topic::Date => date::respell(text.trim(), self.order, out),
        }
    }
}

/// Whether the text is a number, a date or a boolean in any spelling.
pub(crate) fn is_value(text: &str) -> bool {
    let is_read = |convention: Convention| {
        let respell = |topic| convention.respell(topic, text, &mut String::new());
        respell(Topic::Number).or_else(|| respell(Topic::Date)).is_some()
    };
    match Guess::of(text.trim()) {
        Guess::Nothing => false,
        Guess::Boolean => true,
        _ => Convention::candidates(&Options::default()).into_iter().any(is_read),
    }
}
