//! One file's columns, and the convention that each of them follows.

use skep_core::{Result, Type, error};

use super::evidence::{Evidence, Witness};
use crate::Options;
use crate::read::Syntax;
use crate::spelling::Topic;

const POINT: usize = 0;
const DAY_FIRST: usize = 1;

pub(super) struct Sheet<'a> {
    pub(super) file: &'a str,
    /// `None` for Parquet and ORC.
    pub(super) syntax: Option<Syntax>,
    pub(super) fields: Vec<Field>,
    pub(super) rows: usize,
    /// Whether `""` has been converted to NULL in a column of strings.
    pub(super) has_nulled_strings: bool,
    /// From its reader.
    pub(super) notes: Vec<String>,
}

#[derive(Default)]
pub(super) struct Field {
    /// Empty if it has none.
    pub(super) name: String,
    pub(super) binding: Binding,
    pub(super) evidence: Evidence,
    /// Its type in a Parquet or ORC file.
    pub(super) stored: Option<Type>,
    /// The convention by which an ambiguous value has been converted.
    pub(super) relied_on: Option<usize>,
}

/// Where a field's values go.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Binding {
    /// It has had neither a name nor a value.
    #[default]
    None,
    Target(usize),
    Ignored,
}

impl Sheet<'_> {
    /// A file that quotes every field has no other way to write NULL than `""`.
    pub(super) fn quotes_all(&self) -> bool {
        matches!(self.syntax, Some(Syntax::Csv { quotes_all: true, .. }))
    }

    /// For each field, the convention that it follows, or the question that the user must answer.
    pub(super) fn conventions(&self, options: &Options) -> Vec<Result<usize>> {
        let followed = |topic| {
            let evidence = self.fields.iter().map(|field| &field.evidence);
            let sure = evidence.filter(|it| it.topic == Some(topic) && it.is_convincing);
            let stands = Vec::from_iter(sure.map(Evidence::stands));
            [stands.contains(&[true, false]), stands.contains(&[false, true])]
        };
        let (numbers, dates) = (followed(Topic::Number), followed(Topic::Date));
        let choose = |Field { name, evidence, .. }: &Field| {
            let ask = |witness: &Witness, question: String| {
                let Witness { line, text } = witness;
                error!(Invalid, "{}: line {line}, column '{name}': '{text}' {question}", self.file)
            };
            if let Some(witness) =
                evidence.short_year.as_ref().filter(|_| options.date_order.is_none())
            {
                return Err(ask(witness, SHORT_YEAR.into()));
            }
            let (stands, Some((witness, spelt))) = (evidence.stands(), &evidence.ambiguous) else {
                return Ok(usize::from(evidence.stands() == [false, true]));
            };
            let is_date = evidence.topic == Some(Topic::Date);
            let mut likely = if is_date { dates } else { numbers };
            self.usual(is_date, &witness.text).into_iter().for_each(|usual| likely[usual] = true);
            match (stands, likely) {
                ([true, true], [true, true] | [false, false]) => {
                    Err(ask(witness, question(is_date, spelt)))
                }
                ([true, true], [_, second]) | ([_, second], _) => Ok(second.into()),
            }
        };
        self.fields.iter().map(choose).collect()
    }

    /// What a value that is spelt so means in nearly every file of this form.
    fn usual(&self, is_date: bool, text: &str) -> Option<usize> {
        let has_points =
            text.chars().find(|it| "./-,".contains(*it) && (is_date || *it != '-')) == Some('.');
        match self.syntax? {
            _ if is_date => has_points.then_some(DAY_FIRST),
            Syntax::Csv { delimiter: b';', .. } => None,
            Syntax::Csv { delimiter: b',', .. } | Syntax::Json => Some(POINT),
            Syntax::Csv { .. } => has_points.then_some(POINT),
        }
    }
}

const SHORT_YEAR: &str = "has a year of two digits; give --date-order dmy, mdy or ymd to read it as \
                          one from 1969 to 2068";

fn question(is_date: bool, [first, second]: &[String; 2]) -> String {
    match is_date {
        true => format!("may be {first} or {second}; give --date-order mdy or --date-order dmy"),
        false => format!("may be {first} or {second}; give --decimal-mark . or --decimal-mark ,"),
    }
}
