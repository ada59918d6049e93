//! ALTER TABLE.

use std::sync::Arc;

use skep_catalog::{
    add_columns, drop_column, edit_column, rename, rename_column, set_properties, widen_column,
};
use skep_core::{Column, Result, TableDef, TableKind, TableName, bail, fold_case};

use super::Run;
use crate::Output;
use crate::parser::ast::{Alteration, ColumnDef, Word};

impl Run<'_> {
    pub(super) fn alter(&self, table: &Arc<TableDef>, action: &Alteration) -> Result<Output> {
        use Alteration::*;
        if !matches!(action, Rename(_) | SetLocation(_)) {
            table.check_not_foreign()?;
        }
        if table.kind == TableKind::View
            && !matches!(action, Rename(_) | SetProperties(_) | UnsetProperties { .. })
        {
            bail!(Invalid, "{} is a view; use CREATE OR REPLACE VIEW to change it", table.name);
        }
        let alter = |operation, alter: &dyn Fn(&TableDef) -> Result<TableDef>| {
            self.alter_table(table.id, operation, alter)
        };
        let alter_column = |name: &Word, change: &dyn Fn(&TableDef) -> Result<TableDef>| {
            self.column(table, name).and_then(|_| alter("CHANGE COLUMN", change))
        };
        match action {
            Rename(name) => {
                let database = self
                    .lookup()?
                    .database(name.database.as_ref().unwrap_or(&table.name.database))?
                    .name;
                alter("RENAME TABLE", &|table| {
                    rename(
                        table,
                        TableName { database: database.clone(), table: name.table.clone() },
                    )
                })
            }
            AddColumns(columns) => alter("ADD COLUMNS", &|table| {
                let added = add_columns(
                    table,
                    &Vec::from_iter(columns.iter().map(|column| column.field.clone())),
                )?;
                columns.iter().try_fold(added, with_comment)
            }),
            DropColumns { names, if_exists } => alter("DROP COLUMNS", &|table| {
                let mut present =
                    names.iter().filter(|name| !if_exists || table.column(&name.text).is_ok());
                present.try_fold(table.clone(), |table, name| {
                    drop_column(&table, &self.column(&table, name)?.name)
                })
            }),
            RenameColumn { name, to } => {
                alter_column(name, &|table| rename_column(table, &name.text, to))
            }
            ChangeColumn { name, to } => {
                alter_column(name, &|table| change_column(table, &name.text, to))
            }
            Widen { name, to } => alter_column(name, &|table| widen_column(table, &name.text, to)),
            CommentColumn { name, comment } => alter_column(name, &|table| {
                edit_column(table, &name.text, |column| column.comment = Some(comment.clone()))
            }),
            DropNotNull(name) => alter_column(name, &|table| {
                edit_column(table, &name.text, |column| column.nullable = true)
            }),
            SetProperties(properties) => alter("SET TBLPROPERTIES", &|table| {
                set_properties(
                    table,
                    &Vec::from_iter(
                        properties.iter().map(|(key, value)| (key.clone(), Some(value.clone()))),
                    ),
                )
            }),
            UnsetProperties { keys, if_exists } => alter("UNSET TBLPROPERTIES", &|table| {
                let altered = set_properties(
                    table,
                    &Vec::from_iter(keys.iter().map(|key| (key.clone(), None))),
                )?;
                let was_set = |key: &&String| {
                    table.properties.keys().any(|known| {
                        fold_case(known) == fold_case(key)
                            && !altered.properties.contains_key(known)
                    })
                };
                match keys.iter().find(|key| !if_exists && !was_set(key)) {
                    Some(key) => bail!(NotFound, "{} has no property '{key}'", table.name),
                    None => Ok(altered),
                }
            }),
            SetLocation(path) => self.connection()?.set_location(table.id, path),
            AddPartitions { specs, if_not_exists } => {
                self.add_partitions(table, specs, *if_not_exists)
            }
            DropPartitions { specs, if_exists } => {
                return self.drop_partitions(table, specs, *if_exists);
            }
        }
        .map(|()| Output::Done)
    }
}

fn with_comment(table: TableDef, column: &ColumnDef) -> Result<TableDef> {
    match &column.comment {
        Some(comment) => {
            edit_column(&table, column.field.name(), |it| it.comment = Some(comment.clone()))
        }
        None => Ok(table),
    }
}

fn change_column(table: &TableDef, name: &str, to: &ColumnDef) -> Result<TableDef> {
    let (old, mut table) = (table.column(name)?, table.clone());
    if old.nullable && !to.field.is_nullable() {
        bail!(Invalid, "making an existing column NOT NULL is not supported");
    }
    if Column::from_field(&to.field, &mut 0)?.field().with_nullable(true)
        != old.field().with_name(to.field.name()).with_nullable(true)
    {
        table = widen_column(&table, name, &to.field)?;
    }
    if old.name != *to.field.name() {
        table = rename_column(&table, name, to.field.name())?;
    }
    with_comment(table, to)
}
