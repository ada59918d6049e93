//! Arrays, maps and structs from JSON. Members are cut out as text and parsed as their own types,
//! which keeps a number's digits and the order of a map's keys.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::Field;
use skep_core::{Column, fold_case};

use super::{Misfit, each, parse};
use crate::json;

/// A value's text, or `None` for NULL.
type Text<'a> = Option<Cow<'a, str>>;

/// An array's items, or an object's keys and values in turn.
fn members(json: &str, opening: char) -> Option<Vec<Text<'_>>> {
    let members = json::members(json.starts_with(opening).then_some(json)?)?;
    Some(members.into_iter().map(|member| member.text).collect())
}

/// The members of each row.
struct Rows<'a>(Vec<Option<Vec<Text<'a>>>>);

impl<'a> Rows<'a> {
    fn split(texts: &[Option<&'a str>], opening: char) -> Result<Self, Misfit> {
        each(texts, |json| members(json, opening)).map(Self)
    }

    fn nulls(&self) -> Option<NullBuffer> {
        Some(self.0.iter().map(Option::is_some).collect())
    }

    fn offsets(&self, step: usize) -> OffsetBuffer<i32> {
        OffsetBuffer::from_lengths(self.0.iter().map(|row| row.as_ref().map_or(0, Vec::len) / step))
    }

    /// Every `step`th member from the `first`, as values of `column`.
    fn child(&self, column: &Column, first: usize, step: usize) -> Result<ArrayRef, Misfit> {
        let members = self.0.iter().flatten().flatten().skip(first).step_by(step);
        parse(column, &Vec::from_iter(members.map(Option::as_deref))).map_err(|Misfit(member)| {
            Misfit(self.offsets(step).partition_point(|start| *start as usize <= member) - 1)
        })
    }
}

pub(super) fn arrays(item: &Column, texts: &[Option<&str>]) -> Result<ArrayRef, Misfit> {
    let rows = Rows::split(texts, '[')?;
    let items = rows.child(item, 0, 1)?;
    let lists = ListArray::try_new(item.field().into(), rows.offsets(1), items, rows.nulls());
    Ok(Arc::new(lists.map_err(|_| Misfit(0))?))
}

pub(super) fn maps(
    key: &Column,
    value: &Column,
    texts: &[Option<&str>],
) -> Result<ArrayRef, Misfit> {
    let rows = Rows::split(texts, '{')?;
    let (fields, parts) =
        (vec![key.field(), value.field()], vec![rows.child(key, 0, 2)?, rows.child(value, 1, 2)?]);
    let field = Arc::new(Field::new_struct("entries", fields.clone(), false));
    let maps = StructArray::try_new(fields.into(), parts, None).and_then(|entries| {
        MapArray::try_new(field, rows.offsets(2), entries, rows.nulls(), false)
    });
    Ok(Arc::new(maps.map_err(|_| Misfit(0))?))
}

/// Fields are matched by name, as a file's columns are.
pub(super) fn structs(fields: &[Column], texts: &[Option<&str>]) -> Result<ArrayRef, Misfit> {
    let rows = Rows::split(texts, '{')?;
    let children = fields.iter().map(|field| {
        let name = Some(fold_case(&field.name));
        let texts = rows.0.iter().map(|members| {
            let mut pairs = members.as_ref()?.chunks_exact(2);
            pairs.find(|pair| pair[0].as_deref().map(fold_case) == name)?[1].as_deref()
        });
        parse(field, &Vec::from_iter(texts))
    });
    let (fields, children) =
        (fields.iter().map(Column::field).collect(), children.collect::<Result<_, _>>()?);
    Ok(Arc::new(StructArray::try_new(fields, children, rows.nulls()).map_err(|_| Misfit(0))?))
}
