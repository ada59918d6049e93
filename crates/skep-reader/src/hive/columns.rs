//! Works out a table's columns from its files, for want of the metastore that knew them.
//!
//! Files are taken from the oldest to the newest. Each of their fields is matched to a known column,
//! whose type it may widen and whose name it replaces, or else adds a column:
//!
//! - by field id, if both have one;
//! - by position, if the file has only made-up names such as `_col0`;
//! - by name in any other Parquet file, as in Hive;
//! - by position in any other ORC file, which follows a renamed column, unless one of its names is
//!   known at another position. Then by name.
//!
//! If the columns are given, each file is matched to them by the same rules and changes none.

use std::collections::{BTreeMap, HashMap};

use arrow::datatypes::{Field, Fields};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use skep_core::{Column, Result, TableDef, WriteId, bail, error, fold_case};

use super::footer::Footer;
use crate::decoder::is_made_up;
use crate::file_scan::Places;
use crate::widen::widen;

/// The distinct lists of fields among a table's files. There are few, however many files there are.
#[derive(Default)]
pub(super) struct Shapes {
    shapes: Vec<Shape>,
    index: HashMap<(Fields, bool), usize>,
}

struct Shape {
    fields: Fields,
    is_parquet: bool,
    /// The newest file that has it.
    write_id: WriteId,
    path: String,
}

/// A table's data columns, and their places in each shape.
pub(super) struct Matched {
    pub(super) columns: Vec<Column>,
    pub(super) places: Vec<Places>,
}

struct Known<'a> {
    column: Column,
    field_id: Option<&'a String>,
    /// The file that gave it its type.
    path: &'a str,
}

fn field_id(field: &Field) -> Option<&String> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)
}

impl Shapes {
    /// Notes a file, and returns the number of its shape.
    pub(super) fn add(&mut self, footer: &Footer, fields: Fields, write_id: WriteId) -> usize {
        let (is_parquet, next) = (footer.is_parquet(), self.shapes.len());
        let number = *self.index.entry((fields.clone(), is_parquet)).or_insert(next);
        let shape = Shape { fields, is_parquet, write_id, path: footer.path.clone() };
        match self.shapes.get_mut(number) {
            Some(known) if known.write_id < write_id => *known = shape,
            Some(_) => {}
            None => self.shapes.push(shape),
        }
        number
    }

    pub(super) fn to_columns(&self) -> Result<Matched> {
        let mut by_age = Vec::from_iter(self.shapes.iter().enumerate());
        by_age.sort_by_key(|(_, shape)| shape.write_id);
        let (mut known, mut places) = (Vec::new(), vec![Places::default(); self.shapes.len()]);
        for (number, shape) in by_age {
            places[number] =
                shape.merge_into(&mut known).map_err(|why| why.context(&shape.path))?;
        }
        let columns = known.into_iter().zip(0..).map(|(known, id)| Column { id, ..known.column });
        Ok(Matched { columns: columns.collect(), places })
    }

    /// The places of a given table's data columns in each shape.
    pub(super) fn fit(&self, table: &TableDef) -> Result<Vec<Places>> {
        let known = |column: &Column| Known { column: column.clone(), field_id: None, path: "" };
        let known = Vec::from_iter(table.data_columns().map(known));
        let fit = |shape: &Shape| shape.fit(&known).map_err(|why| why.context(&shape.path));
        self.shapes.iter().map(fit).collect()
    }

    /// Each name of a file's column that `places` leaves out or gives to a column of another name, with
    /// that column and one such file. Some programs keep partition columns in the files too.
    pub(super) fn strangers<'a>(
        &'a self,
        table: &'a TableDef,
        places: &[Places],
    ) -> BTreeMap<(&'a str, Option<&'a str>), &'a str> {
        let mut strangers = BTreeMap::new();
        for (shape, places) in self.shapes.iter().zip(places) {
            let placed = places.iter().zip(table.data_columns());
            let placed: HashMap<_, _> = placed.filter_map(|(at, it)| Some(((*at)?, it))).collect();
            for (index, name) in shape.fields.iter().map(|field| field.name()).enumerate() {
                let is_named = |column: &Column| fold_case(&column.name) == fold_case(name);
                let is_known = match placed.get(&index) {
                    Some(column) => is_named(column) || is_made_up(name),
                    None => table.partition_columns().any(is_named),
                };
                if !is_known {
                    let column = placed.get(&index).map(|column| column.name.as_str());
                    strangers.insert((name.as_str(), column), shape.path.as_str());
                }
            }
        }
        strangers
    }
}

impl Shape {
    fn fit(&self, known: &[Known<'_>]) -> Result<Places> {
        let mut places = vec![None; known.len()];
        for (index, position) in self.positions(known).into_iter().enumerate() {
            let Some(position) = position else { continue };
            if places[position].replace(index).is_some() {
                bail!(Invalid, "it has column '{}' twice", known[position].column.name);
            }
        }
        Ok(places.into())
    }

    /// For each field, the position of the known column that it is.
    fn positions(&self, known: &[Known<'_>]) -> Vec<Option<usize>> {
        let names: HashMap<_, _> = known
            .iter()
            .enumerate()
            .map(|(at, known)| (fold_case(&known.column.name), at))
            .collect();
        let named = |field: &Field| names.get(&fold_case(field.name())).copied();
        let mut fields = self.fields.iter().enumerate();
        let by_position = self.fields.iter().all(|field| is_made_up(field.name()))
            || known.iter().all(|known| is_made_up(&known.column.name))
            || !self.is_parquet
                && fields.all(|(index, field)| named(field).is_none_or(|at| at == index));
        let has_ids = known.iter().any(|known| known.field_id.is_some());
        let position = |(index, field): (usize, &Field)| match field_id(field) {
            Some(id) if has_ids => known.iter().position(|known| known.field_id == Some(id)),
            _ if by_position => (index < known.len()).then_some(index),
            _ => named(field),
        };
        self.fields.iter().map(|field| &**field).enumerate().map(position).collect()
    }

    fn merge_into<'a>(&'a self, known: &mut Vec<Known<'a>>) -> Result<Places> {
        let mut places = vec![None; known.len()];
        for ((index, field), position) in self.fields.iter().enumerate().zip(self.positions(known))
        {
            let mut column = Column { nullable: true, ..Column::from_field(field, &mut 0)? };
            let Some(position) = position else {
                if is_made_up(&column.name) {
                    // Hive numbered these from 1 in some files.
                    column.name = format!("_col{}", known.len());
                }
                known.push(Known { column, field_id: field_id(field), path: &self.path });
                places.push(Some(index));
                continue;
            };
            if places[position].replace(index).is_some() {
                bail!(Invalid, "it has column '{}' twice", column.name);
            }
            let old = &mut known[position];
            if !is_made_up(&column.name) {
                old.column.name = column.name;
            }
            let ty = widen(&old.column.ty, &column.ty).ok_or_else(|| {
                let Column { name, ty, .. } = &old.column;
                error!(
                    Invalid,
                    "column '{name}' is a {} here, but a {ty} in {}", column.ty, old.path
                )
            })?;
            if ty == column.ty {
                old.path = &self.path;
            }
            (old.column.ty, old.field_id) = (ty, field_id(field).or(old.field_id));
        }
        Ok(places.into())
    }
}
