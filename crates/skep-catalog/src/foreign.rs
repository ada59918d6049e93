//! A statement that names another writer's table, and so can only repeat what its log says.

use std::collections::BTreeMap;

use arrow::datatypes::Schema;
use skep_core::{Column, Result, TableDef, bail, fold_case};

use crate::TableSpec;

/// Refuses a request that says anything that is not true of the table.
pub fn check_describes(table: &TableDef, schema: Option<&Schema>, spec: &TableSpec) -> Result<()> {
    if let Some(schema) = schema {
        check_has_columns(table, schema)?;
    }
    let partition_by = Vec::from_iter(table.partition_columns().map(|it| fold_case(&it.name)));
    if !spec.partition_by.is_empty()
        && !spec.partition_by.iter().map(|name| fold_case(name)).eq(partition_by.iter().cloned())
    {
        bail!(Invalid, "its partition columns are ({})", partition_by.join(", "));
    }
    let is_set = |(key, value): &(&String, &String)| table.properties.get(*key) == Some(*value);
    if let Some((key, value)) = spec.properties.iter().find(|it| !is_set(it)) {
        bail!(Invalid, "its log does not have the property '{key}'='{value}'");
    }
    let has_comment = |(name, comment): (&String, &String)| {
        table.column(name).is_ok_and(|column| column.comment.as_ref() == Some(comment))
    };
    if spec.comment.as_ref().is_some_and(|comment| Some(comment) != table.comment.as_ref())
        || !spec.column_comments.iter().all(has_comment)
    {
        bail!(Invalid, "its log does not have the comments that were given");
    }
    if spec.cluster_by.is_some() || spec.insert_only || !spec.options.is_empty() {
        bail!(Invalid, "it has no buckets and no options, and is not insert-only");
    }
    Ok(())
}

/// In any order, since Hive's syntax lists the partition columns apart.
fn check_has_columns(table: &TableDef, schema: &Schema) -> Result<()> {
    let given = schema.fields().iter().map(|field| Column::from_field(field, &mut 0));
    let given = given.collect::<Result<Vec<_>>>()?;
    let types = |columns: &[Column]| {
        BTreeMap::from_iter(columns.iter().map(|it| (fold_case(&it.name), it.ty.to_string())))
    };
    let claims_too_much =
        |given: &Column| !given.nullable && table.column(&given.name).is_ok_and(|it| it.nullable);
    if given.len() != table.columns.len()
        || types(&given) != types(&table.columns)
        || given.iter().any(claims_too_much)
    {
        let spelt = |it: &Column| {
            format!("{} {}{}", it.name, it.ty, if it.nullable { "" } else { " NOT NULL" })
        };
        let columns = Vec::from_iter(table.columns.iter().map(spelt)).join(", ");
        bail!(Invalid, "it has the columns ({columns}); give those or none");
    }
    Ok(())
}
