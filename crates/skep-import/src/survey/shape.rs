//! The type of a column of JSON arrays or objects. Where values disagree it is a string, which keeps
//! their JSON.

use arrow::datatypes::{DataType, Field};
use skep_core::fold_case;
use skep_text::parts::{Guess, Member, members};

/// Below the limits of a table. An object with more keys than this is a map more than a struct.
const MAX_FIELDS: usize = 500;
const MAX_DEPTH: usize = 30;
const TEXT: Shape = Shape::Scalar(Guess::Text);

#[derive(Clone, Default)]
pub(super) enum Shape {
    #[default]
    Nothing,
    Scalar(Guess),
    Array(Box<Shape>),
    Object(Vec<(String, Shape)>),
}

/// As [`Guess::of`], but for the year 0, which no column holds.
#[inline]
pub(super) fn guess_of(text: &str) -> Guess {
    if text.starts_with("0000-") { Guess::Text } else { Guess::of(text) }
}

/// Most objects have their keys in one order, so the field is most `likely` the next.
fn place_of(fields: &mut Vec<(String, Shape)>, name: &str, likely: usize) -> usize {
    if fields.get(likely).is_some_and(|(known, _)| known == name) {
        return likely;
    }
    let folded = fold_case(name);
    let exact = fields.iter().position(|(known, _)| known == name);
    exact
        .or_else(|| fields.iter().position(|(known, _)| fold_case(known) == folded))
        .unwrap_or_else(|| {
            fields.push((name.into(), Shape::Nothing));
            fields.len() - 1
        })
}

impl Shape {
    /// Makes it hold this array or object too.
    pub(super) fn add(&mut self, json: &str, depth: usize) {
        let is_array = json.starts_with('[');
        if let Self::Nothing = self {
            *self = if is_array { Self::Array(Box::default()) } else { Self::Object(Vec::new()) };
        }
        let is_open = depth < MAX_DEPTH && !matches!(self, Self::Scalar(_));
        let fits = match (&mut *self, is_open.then(|| members(json)).flatten()) {
            (Self::Array(item), Some(items)) if is_array => {
                items.iter().for_each(|member| item.add_member(member, depth));
                true
            }
            (Self::Object(fields), Some(members)) if !is_array => {
                let mut seen = Vec::new();
                members.as_chunks().0.iter().enumerate().all(|(position, [key, value])| {
                    let place = place_of(fields, key.text.as_deref().unwrap_or_default(), position);
                    fields[place].1.add_member(value, depth);
                    let is_repeated = seen.contains(&place);
                    seen.push(place);
                    !is_repeated && fields.len() <= MAX_FIELDS
                })
            }
            _ => false,
        };
        if !fits {
            *self = TEXT;
        }
    }

    fn add_member(&mut self, member: &Member<'_>, depth: usize) {
        let Some(text) = &member.text else { return };
        if !member.is_quoted && text.starts_with(['[', '{']) {
            return self.add(text, depth + 1);
        }
        self.merge(&match guess_of(text) {
            Guess::Nothing | Guess::Boolean | Guess::Number(_) if member.is_quoted => TEXT,
            guess => Self::Scalar(guess),
        });
    }

    /// Makes it hold the values of `other` too.
    pub(super) fn merge(&mut self, other: &Self) {
        match (&mut *self, other) {
            (_, Self::Nothing) => {}
            (Self::Nothing, _) => *self = other.clone(),
            (Self::Scalar(ours), Self::Scalar(theirs)) => *ours = ours.and(*theirs),
            (Self::Array(ours), Self::Array(theirs)) => ours.merge(theirs),
            (Self::Object(ours), Self::Object(theirs)) => {
                for (position, (name, shape)) in theirs.iter().enumerate() {
                    let place = place_of(ours, name, position);
                    ours[place].1.merge(shape);
                }
            }
            _ => *self = TEXT,
        }
    }

    pub(super) fn data_type(&self) -> DataType {
        match self {
            Self::Scalar(guess) => guess.data_type(),
            Self::Array(item) => DataType::new_list(item.data_type(), true),
            Self::Object(fields) if !fields.is_empty() => DataType::Struct(
                fields
                    .iter()
                    .map(|(name, shape)| Field::new(name, shape.data_type(), true))
                    .collect(),
            ),
            Self::Nothing | Self::Object(_) => DataType::Utf8,
        }
    }
}
