//! What the values of one column of one file say of its type and its spelling.
//!
//! A column follows one of two conventions: decimal points and months first, or decimal commas and days
//! first. Each value is read under both, and refutes one that cannot read it. If both stand at the end
//! and have read some value differently, the column alone cannot say which is meant.

use std::fmt;

use skep_core::{Result, bail};
use skep_text::parts::{Guess, shortened, unguarded};

use super::shape::{Shape, guess_of};
use crate::DecimalMark;
use crate::read::Value;
use crate::spelling::{Convention, Extras, Topic, is_value};

/// How many values are looked at to say whether a column of strings is mostly something else.
const TYPICAL_VALUES: usize = 100;

/// A value that a message can point to.
#[derive(Clone)]
pub(super) struct Witness {
    pub(super) line: u64,
    pub(super) text: String,
}

impl Witness {
    fn of(value: &Value<'_>) -> Self {
        Self { line: value.line, text: shortened(value.text) }
    }
}

impl fmt::Display for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}' on line {}", self.text, self.line)
    }
}

#[derive(Default)]
pub(super) struct Candidate {
    /// For the values that needed a convention.
    guess: Guess,
    refuted_by: Option<Witness>,
    /// Whether there is a value that Skep would not read as it does.
    pub(super) needs_respelling: bool,
    /// One such, and how it reads that.
    pub(super) example: Option<(Witness, String)>,
}

#[derive(Default)]
pub(super) struct Evidence {
    /// For the values that are spelt as Skep spells them.
    plain: Guess,
    pub(super) candidates: [Candidate; 2],
    pub(super) topic: Option<Topic>,
    /// Whether some value could hardly be a word or a code.
    pub(super) is_convincing: bool,
    pub(super) shape: Shape,
    /// A value that the conventions read differently, and what each makes of it.
    pub(super) ambiguous: Option<(Witness, [String; 2])>,
    pub(super) short_year: Option<Witness>,
    currency: Option<(char, Witness)>,
    /// The value that made strings of what are mostly numbers or dates.
    pub(super) stray: Option<Witness>,
    /// A string with spaces around it, and one with a spreadsheet's guard.
    pub(super) padded: Option<Witness>,
    pub(super) guarded: Option<Witness>,
    /// The latest value as each convention spells it.
    spelt: [String; 2],
}

impl Evidence {
    /// What the column is under one convention.
    pub(super) fn guess(&self, candidate: usize) -> Guess {
        match &self.candidates[candidate] {
            Candidate { refuted_by: None, guess, .. } => self.plain.and(*guess),
            _ => Guess::Text,
        }
    }

    pub(super) fn stands(&self) -> [bool; 2] {
        [0, 1].map(|candidate| !matches!(self.guess(candidate), Guess::Text))
    }

    /// For a column whose type is to be inferred.
    pub(super) fn infer<'a>(
        &mut self,
        values: impl Iterator<Item = Value<'a>> + Clone,
        conventions: &[Convention; 2],
    ) {
        if self.stands() != [false; 2] {
            let stray = values.clone().find(|value| !self.admits(value, conventions));
            let typical =
                Vec::from_iter(values.clone().take(stray.as_ref().map_or(0, |_| TYPICAL_VALUES)));
            let is_usual =
                2 * typical.iter().filter(|it| is_value(it.text)).count() >= typical.len();
            // Nobody is surprised that `007` is a string.
            let is_code = |value: &Value<'_>| {
                value.text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'+')
            };
            self.stray = stray.filter(|it| is_usual && !is_code(it)).as_ref().map(Witness::of);
        }
        if self.stands() == [false; 2] {
            self.note_strings(values);
        }
    }

    /// Whether the column can still be anything but strings.
    #[inline]
    fn admits(&mut self, value: &Value<'_>, conventions: &[Convention; 2]) -> bool {
        let text = value.text.trim_ascii();
        if value.is_bare_json() && text.starts_with(['[', '{']) {
            self.shape.add(text, 0);
            return true;
        }
        let guess = guess_of(text);
        if self.is_plain(value, guess, conventions) {
            self.plain = self.plain.and(guess);
            self.is_convincing |= match guess {
                Guess::Nothing => false,
                // `Nan` is a name too.
                Guess::Number(_) if text.ends_with(char::is_alphabetic) => false,
                Guess::Number(_) | Guess::Boolean => !value.is_json_string(),
                _ => true,
            };
            return !matches!(self.plain, Guess::Text);
        }
        let read = self.read(value, &[Topic::Number, Topic::Date], conventions);
        for (index, candidate) in self.candidates.iter_mut().enumerate() {
            if let Some(extras) = read[index] {
                let guess = Guess::of(&self.spelt[index]);
                candidate.guess = candidate.guess.and(guess);
                let is_quoted_number = value.is_json_string() && matches!(guess, Guess::Number(_));
                self.is_convincing |= !extras.could_be_code && !is_quoted_number;
            }
        }
        if self.weigh(value, read).is_err() {
            self.plain = Guess::Text;
        }
        self.stands() != [false; 2]
    }

    /// For a column of numbers or dates. A value that is neither is left for the conversion to refuse.
    pub(super) fn check<'a>(
        &mut self,
        values: impl Iterator<Item = Value<'a>>,
        topic: Topic,
        conventions: &[Convention; 2],
        name: &str,
    ) -> Result<()> {
        self.is_convincing = true;
        for value in values.filter(|value| !value.is_bare_json()) {
            if self.is_plain(&value, Guess::of(value.text.trim_ascii()), conventions) {
                continue;
            }
            let read = self.read(&value, &[topic], conventions);
            let mut spare = String::new();
            if read.iter().any(Option::is_some)
                || conventions.iter().any(|it| it.respell(topic, value.text, &mut spare).is_some())
            {
                let place = format_args!("line {}, column '{name}'", value.line);
                self.weigh(&value, read).map_err(|why| why.context(place))?;
            }
        }
        Ok(())
    }

    /// Whether Skep reads the value as every convention does that still stands.
    #[inline]
    fn is_plain(&self, value: &Value<'_>, guess: Guess, conventions: &[Convention; 2]) -> bool {
        let has_point = |index: usize| {
            conventions[index].mark == DecimalMark::Point
                || self.candidates[index].refuted_by.is_some()
        };
        match guess {
            Guess::Text => false,
            Guess::Number(_) => {
                has_point(0) && has_point(1)
                    || value.is_bare_json()
                    || !value.text.bytes().any(|byte| byte == b'.')
            }
            _ => true,
        }
    }

    /// Reads the value under each convention that stands.
    fn read(
        &mut self,
        value: &Value<'_>,
        topics: &[Topic],
        conventions: &[Convention; 2],
    ) -> [Option<Extras>; 2] {
        [0, 1].map(|index| {
            let (candidate, spelt) = (&mut self.candidates[index], &mut self.spelt[index]);
            let topics = topics.iter().filter(|_| candidate.refuted_by.is_none());
            let read = topics.copied().find_map(|topic| {
                spelt.clear();
                Some((topic, conventions[index].respell(topic, value.text, spelt)?))
            });
            candidate.needs_respelling |= read.is_none() || spelt != value.text.trim_ascii();
            self.topic = read.map(|(topic, _)| topic).or(self.topic);
            read.map(|(_, extras)| extras)
        })
    }

    /// Draws the conclusions from how a value was read. It is an error if it contradicts an earlier one.
    fn weigh(&mut self, value: &Value<'_>, read: [Option<Extras>; 2]) -> Result<()> {
        let witness = || Witness::of(value);
        let Some(extras) = read[0].or(read[1]) else {
            let earlier =
                self.candidates.iter().find_map(|candidate| candidate.refuted_by.as_ref());
            let earlier = earlier.map_or(String::new(), Witness::to_string);
            bail!(Invalid, "'{}' is written another way than {earlier}", witness().text);
        };
        for ((candidate, read), spelt) in self.candidates.iter_mut().zip(read).zip(&self.spelt) {
            if read.is_none() {
                candidate.refuted_by.get_or_insert_with(witness);
            } else if candidate.example.is_none() && spelt != value.text.trim_ascii() {
                candidate.example = Some((witness(), spelt.clone()));
            }
        }
        if read.iter().all(Option::is_some) && self.spelt[0] != self.spelt[1] {
            self.ambiguous.get_or_insert_with(|| (witness(), self.spelt.clone()));
        }
        if extras.has_short_year {
            self.short_year.get_or_insert_with(witness);
        }
        match extras
            .currency
            .map(|sign| (sign, self.currency.get_or_insert_with(|| (sign, witness()))))
        {
            Some((sign, (known, earlier))) if sign != *known => {
                bail!(Invalid, "'{}' is in another currency than {earlier}", witness().text)
            }
            _ => Ok(()),
        }
    }

    /// For a column of strings, which are kept as they are.
    pub(super) fn note_strings<'a>(&mut self, values: impl Iterator<Item = Value<'a>>) {
        for value in values.filter(|value| !value.is_json) {
            let text = value.text;
            if self.padded.is_none() && !value.is_quoted && text.trim_ascii().len() < text.len() {
                self.padded = Some(Witness::of(&value));
            }
            if text.starts_with('\'') && self.guarded.is_none() && unguarded(text).is_some() {
                self.guarded = Some(Witness::of(&value));
            }
        }
    }
}
