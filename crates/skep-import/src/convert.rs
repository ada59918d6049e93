//! One column of a block as an array of its type, or an error that names the value and its place.

use arrow::array::{Array, ArrayRef};
use itertools::Itertools;
use skep_core::{Column, Error, Result, Type, error, fold_case};
use skep_layout::{conform, conform_plain};
use skep_text::parts::{Misfit, members, misfit_error, parse, shortened, unguarded};

use crate::DecimalMark;
use crate::read::Value;
use crate::spelling::{Convention, Topic};

/// The numbers that a spreadsheet has for the days from 1927 to 2119.
const DAY_NUMBERS: std::ops::Range<f64> = 10_000.0..80_000.0;
const NULL_MARKERS: [&str; 9] = ["null", "na", "n/a", "#n/a", "none", "nil", "nan", r"\n", "-"];

pub(crate) fn is_string(ty: &Type) -> bool {
    matches!(ty, Type::String | Type::Char(_) | Type::Varchar(_))
}

pub(crate) struct TextColumn<'a> {
    /// As the file has it.
    pub(crate) name: &'a str,
    pub(crate) values: Vec<Option<Value<'a>>>,
    pub(crate) line_of: &'a dyn Fn(usize) -> u64,
    /// Set unless every value is spelt as Skep spells it.
    pub(crate) respelling: Option<(Topic, Convention)>,
    pub(crate) unguards: bool,
    pub(crate) drops_unknown_fields: bool,
}

impl TextColumn<'_> {
    pub(crate) fn parse(&self, column: &Column) -> Result<ArrayRef> {
        let mut texts = Vec::from_iter(self.values.iter().map(|it| it.as_ref().map(|it| it.text)));
        let mut respelt = String::new();
        if let Some((topic, convention)) = self.respelling {
            self.respell(topic, convention, &mut texts, &mut respelt).map_err(|row| {
                let text = shortened(self.text(row).unwrap_or_default());
                self.blame(row, error!(Invalid, "'{text}' is not a number with a decimal comma"))
            })?;
        }
        if self.unguards && is_string(&column.ty) {
            texts.iter_mut().flatten().for_each(|text| *text = unguarded(text).unwrap_or(text));
        }
        let values = parse(column, &texts).map_err(|Misfit(row)| self.misfit(column, row))?;
        if !self.drops_unknown_fields && has_struct(&column.ty) {
            let lost = |(row, text): (usize, &Option<&str>)| {
                Some((row, lost_field(&column.ty, (*text)?)?))
            };
            if let Some((row, why)) = texts.iter().enumerate().find_map(lost) {
                return Err(self.blame(row, why));
            }
        }
        fit(&values, column, conform).map_err(|(row, why)| self.blame(row, why))
    }

    fn text(&self, row: usize) -> Option<&str> {
        self.values[row].as_ref().map(|value| value.text)
    }

    /// Points `texts` to new spellings in `respelt`. Fails with the row of a value that Skep would
    /// read, though the convention does not.
    fn respell<'t>(
        &self,
        topic: Topic,
        convention: Convention,
        texts: &mut [Option<&'t str>],
        respelt: &'t mut String,
    ) -> Result<(), usize> {
        let mut ranges = Vec::with_capacity(texts.len());
        for (row, value) in self.values.iter().enumerate() {
            let Some(value) = value.as_ref().filter(|value| !value.is_bare_json()) else {
                continue;
            };
            let start = respelt.len();
            if convention.respell(topic, value.text, respelt).is_some() {
                ranges.push((row, start..respelt.len()));
            } else if (topic, convention.mark) == (Topic::Number, DecimalMark::Comma)
                && value.text.contains('.')
            {
                return Err(row);
            }
        }
        let respelt = respelt.as_str();
        ranges.into_iter().for_each(|(row, range)| texts[row] = Some(&respelt[range]));
        Ok(())
    }

    fn misfit(&self, column: &Column, row: usize) -> Error {
        let text = self.text(row).unwrap_or_default().trim();
        let is_day_number = text.parse().is_ok_and(|number| DAY_NUMBERS.contains(&number));
        let hint = if NULL_MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(text)) {
            format!("; if it stands for NULL, give --null '{text}'")
        } else if is_day_number && Topic::of(&column.ty) == Some(Topic::Date) {
            "; if it is a spreadsheet's number for a day, format the cells as dates and save again"
                .into()
        } else {
            String::new()
        };
        self.blame(row, error!(Invalid, "{}{hint}", misfit_error(column, self.text(row))))
    }

    fn blame(&self, row: usize, error: Error) -> Error {
        error.context(format!("line {}, column '{}'", (self.line_of)(row), self.name))
    }
}

fn has_struct(ty: &Type) -> bool {
    matches!(ty, Type::Struct(_)) || ty.children().iter().any(|child| has_struct(&child.ty))
}

/// Why parsing this JSON as the type would drop part of it, if it would.
fn lost_field(ty: &Type, json: &str) -> Option<Error> {
    let members = members(has_struct(ty).then(|| json.trim_ascii())?)?;
    let mut texts = members.iter().map(|member| member.text.as_deref());
    match ty {
        Type::Array(item) => texts.find_map(|text| lost_field(&item.ty, text?)),
        Type::Map { value, .. } => {
            texts.skip(1).step_by(2).find_map(|text| lost_field(&value.ty, text?))
        }
        _ => {
            let mut unused = ty.children();
            texts.tuples().find_map(|(key, text)| {
                let key = key?;
                let exact = unused.iter().position(|field| field.name == key);
                match exact
                    .or_else(|| unused.iter().position(|it| fold_case(&it.name) == fold_case(key)))
                {
                    Some(field) => lost_field(&unused.remove(field).ty, text?),
                    None => Some(error!(
                        Invalid,
                        "{ty} has no place for the key '{key}'; --new-columns ignore leaves it out"
                    )),
                }
            })
        }
    }
}

/// Conforms all the values, or else finds the first that does not fit, and its row.
fn fit(
    values: &ArrayRef,
    column: &Column,
    conform: impl Fn(&ArrayRef, &Column) -> Result<ArrayRef>,
) -> Result<ArrayRef, (usize, Error)> {
    conform(values, column).map_err(|of_all| {
        let misfit = |row| Some((row, conform(&values.slice(row, 1), column).err()?));
        let (row, why) = (0..values.len()).find_map(misfit).unwrap_or((0, of_all));
        let (message, named) = (why.to_string(), format!("column '{}': ", column.name));
        (row, Error::new(why.kind(), message.strip_prefix(&named).unwrap_or(&message)))
    })
}

/// A column of a Parquet or ORC file that has `rows_before` these. Strings are parsed, as in CSV.
pub(crate) fn typed(values: &ArrayRef, column: &Column, rows_before: usize) -> Result<ArrayRef> {
    let blame = |(row, why): (usize, Error)| {
        why.context(format!("row {}, column '{}'", rows_before + row + 1, column.name))
    };
    let (field, from) = (column.field(), values.data_type());
    let to = field.data_type();
    if from == to || from.is_numeric() && to.is_numeric() || from.is_nested() && to.is_nested() {
        return fit(values, column, conform).map_err(blame);
    }
    let converted = if from.is_binary() {
        fit(values, column, conform_plain)
    } else {
        let texts = (0..values.len()).map(|row| skep_text::text(values, row));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let texts = Vec::from_iter(texts.iter().map(Option::as_deref));
        parse(column, &texts).map_err(|Misfit(row)| (row, misfit_error(column, texts[row])))
    };
    converted.and_then(|values| fit(&values, column, conform)).map_err(blame)
}
