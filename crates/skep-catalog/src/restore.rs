//! The definition that RESTORE gives a table.

use std::collections::BTreeMap;

use skep_core::{Bucketing, Column, Result, TableDef, fold_case};

use crate::create::{check_properties, keeping_log_of};

/// Properties that say what may be removed. An old value must not come back unasked.
const KEPT_PROPERTIES: [&str; 3] =
    ["skep.history.retention", "skep.clean.adopted", "external.table.purge"];

/// `table` with the columns and the layout of `old`, or `None` if it has them. As in a table that is
/// replaced, the columns are new ones, so all its rows must be written again.
pub fn define_restored(table: &TableDef, old: &TableDef) -> Result<Option<TableDef>> {
    let (like_now, like_old) = (renumbered(table, 1)?, renumbered(old, 1)?);
    let kind = |it: &TableDef| {
        (it.kind, it.format, it.is_delta, it.bucketing.as_ref().map(|it| it.version))
    };
    let layout = |it: TableDef| (kind(&it), it.columns, it.partition_by, it.bucketing);
    if layout(like_now) == layout(like_old) {
        return Ok(None);
    }
    let mut properties = table.properties.clone();
    // The present ones may not apply to another kind of table.
    if kind(table) != kind(old) {
        let is_kept = |key: &str| KEPT_PROPERTIES.contains(&fold_case(key).as_str());
        properties.retain(|key, _| is_kept(key));
        properties.extend(old.properties.clone().into_iter().filter(|(key, _)| !is_kept(key)));
    }
    let restored = TableDef {
        name: table.name.clone(),
        location: table.location.clone(),
        ownership: table.ownership,
        comment: table.comment.clone(),
        properties,
        ..renumbered(old, table.next_column_id)?
    };
    check_properties(&restored)?;
    keeping_log_of(table, restored).map(Some)
}

fn renumbered(table: &TableDef, first_id: u32) -> Result<TableDef> {
    let (mut next_column_id, mut ids, mut columns) = (first_id, BTreeMap::new(), Vec::new());
    for column in &table.columns {
        let new = Column::from_field(&column.field(), &mut next_column_id)?;
        ids.insert(column.id, new.id);
        columns.push(Column { comment: column.comment.clone(), ..new });
    }
    let mapped = |old: &[u32]| old.iter().filter_map(|id| ids.get(id).copied()).collect();
    let bucketing =
        table.bucketing.as_ref().map(|it| Bucketing { columns: mapped(&it.columns), ..*it });
    let partition_by = mapped(&table.partition_by);
    Ok(TableDef { columns, partition_by, bucketing, next_column_id, ..table.clone() })
}
