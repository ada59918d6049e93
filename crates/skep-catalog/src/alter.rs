//! New definitions for existing tables. None of them touches a file.

use arrow::datatypes::Field;
use skep_core::{
    Column, Format, Result, Settings, TableDef, TableKind, TableName, Type, bail, fold_case,
};

use crate::create::{FIXED_PROPERTIES, check_columns, check_properties};

/// Adds nullable columns after the last data column, so that ORC files still match by position.
pub fn add_columns(table: &TableDef, fields: &[Field]) -> Result<TableDef> {
    let mut altered = table.clone();
    let end = table
        .columns
        .iter()
        .rposition(|column| !table.partition_by.contains(&column.id))
        .map_or(0, |last| last + 1);
    for (offset, field) in fields.iter().enumerate() {
        if !field.is_nullable() {
            bail!(
                Invalid,
                "the new column '{}' must be nullable, since existing rows have no value for it",
                field.name()
            );
        }
        altered
            .columns
            .insert(end + offset, Column::from_field(field, &mut altered.next_column_id)?);
    }
    altered.mapping = table.mapping.as_ref().map(|it| it.extended(&altered.columns).into());
    check_columns(&altered).map(|()| altered)
}

/// Sets properties, and removes those whose value is `None`.
pub fn set_properties(table: &TableDef, changes: &[(String, Option<String>)]) -> Result<TableDef> {
    let mut altered = table.clone();
    for (key, value) in changes {
        if FIXED_PROPERTIES.contains(&fold_case(key).as_str()) {
            bail!(Invalid, "property '{key}' is fixed when a table is created");
        }
        set_property(&mut altered, key, value.as_ref());
    }
    check_properties(&altered).map(|()| altered)
}

pub(crate) fn set_property(table: &mut TableDef, key: &str, value: Option<&String>) {
    let any_case =
        Settings::is_reserved(key) || FIXED_PROPERTIES.contains(&fold_case(key).as_str());
    table.properties.retain(|known, _| {
        if any_case { fold_case(known) != fold_case(key) } else { known != key }
    });
    table.properties.extend(value.map(|value| (key.into(), value.clone())));
}

/// Gives the table another name. Its directory stays where it is.
pub fn rename(table: &TableDef, name: TableName) -> Result<TableDef> {
    let renamed = TableDef { name, ..table.clone() };
    check_columns(&renamed).map(|()| renamed)
}

/// Changes one column, in ways that its stored values do not depend on.
pub fn edit_column(
    table: &TableDef,
    name: &str,
    edit: impl FnOnce(&mut Column),
) -> Result<TableDef> {
    let (id, mut altered) = (table.column(name)?.id, table.clone());
    if let Some(column) = altered.columns.iter_mut().find(|column| column.id == id) {
        edit(column);
    }
    check_columns(&altered).map(|()| altered)
}

/// Drops a column. Its values stay in the files, and a later column of that name does not get them.
pub fn drop_column(table: &TableDef, name: &str) -> Result<TableDef> {
    let id = unplaced_column(table, name, "dropped")?.id;
    if table.format == Format::Orc && table.kind != TableKind::Plain {
        bail!(
            Invalid,
            "a column of an ORC table cannot be dropped: Hive matches its columns by position"
        );
    }
    if table.format == Format::Csv {
        bail!(
            Invalid,
            "a column of a CSV table cannot be dropped: its files would no longer match"
        );
    }
    let mut altered = table.clone();
    altered.columns.retain(|column| column.id != id);
    if altered.data_columns().next().is_none() {
        bail!(Invalid, "'{name}' is the table's last column that is not a partition column");
    }
    Ok(altered)
}

/// Renames a column.
pub fn rename_column(table: &TableDef, name: &str, new_name: &str) -> Result<TableDef> {
    if table.partition_by.contains(&table.column(name)?.id) {
        bail!(Invalid, "'{name}' cannot be renamed, because the table is partitioned by it");
    }
    if table.kind == TableKind::Plain || table.format == Format::Orc {
        let kind = if table.kind == TableKind::Plain { "a plain table" } else { "an ORC table" };
        bail!(
            Invalid,
            "a column of {kind} cannot be renamed: readers look for the old name in its files"
        );
    }
    edit_column(table, name, |column| column.name = new_name.into())
}

/// Gives a column a type that holds all the values of its present one.
pub fn widen_column(table: &TableDef, name: &str, to: &Field) -> Result<TableDef> {
    let (from, to) = (&table.column(name)?.ty, Column::from_field(to, &mut 0)?.ty);
    if from.to_string() == to.to_string() {
        return Ok(table.clone());
    }
    unplaced_column(table, name, "given another type")?;
    if !widens(from, &to) {
        bail!(Invalid, "'{name}' cannot go from {from} to {to}: a type can only be widened");
    }
    edit_column(table, name, |column| column.ty = to)
}

/// A column whose values do not decide where a row is stored.
fn unplaced_column<'a>(table: &'a TableDef, name: &str, change: &str) -> Result<&'a Column> {
    let column = table.column(name)?;
    if table.partition_by.contains(&column.id) {
        bail!(Invalid, "'{name}' cannot be {change}, because the table is partitioned by it");
    }
    if table.bucketing.iter().any(|bucketing| bucketing.columns.contains(&column.id)) {
        bail!(Invalid, "'{name}' cannot be {change}, because the table is bucketed by it");
    }
    Ok(column)
}

fn widens(from: &Type, to: &Type) -> bool {
    use Type::*;
    // The digits before and after the point.
    let digits = |ty: &Type| match *ty {
        TinyInt => Some((3, 0)),
        SmallInt => Some((5, 0)),
        Int => Some((10, 0)),
        BigInt => Some((19, 0)),
        Decimal { precision, scale } => Some((precision as i8 - scale, scale)),
        _ => None,
    };
    match (from, to) {
        (TinyInt | SmallInt | Int | Float, Double) | (Char(_) | Varchar(_), String) => true,
        (Char(from), Char(to) | Varchar(to)) | (Varchar(from), Varchar(to)) => from <= to,
        (Decimal { .. }, TinyInt | SmallInt | Int | BigInt) => false,
        _ => {
            digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1)
        }
    }
}
