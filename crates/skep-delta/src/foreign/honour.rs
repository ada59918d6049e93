//! What a log asks of its writers, and whether Skep can be one.
//!
//! Many features bind a writer only while a property or a column uses them. Spark lists some of those
//! for every table, so they are refused by their use and not by their name in the protocol.

use std::collections::BTreeMap;

use skep_core::{Result, Settings, TableDef, bail, fold_case};

use super::schema::{DeltaField, DeltaType, READER_FEATURES, SPARK_TYPE, fields_of};
use crate::actions::{Metadata, Protocol};

const LAST_WRITER_VERSION: u8 = 7;

/// Each with the flag that turns it on, or with how the keys of its properties begin.
const USED_BY_PROPERTIES: [(&str, &str); 4] = [
    ("appendOnly", "delta.appendonly"),
    ("changeDataFeed", "delta.enablechangedatafeed"),
    ("checkConstraints", "delta.constraints."),
    ("inCommitTimestamp", "delta.enableincommittimestamps"),
];

/// Each with how the keys in a column's metadata begin.
const USED_BY_COLUMNS: [(&str, &str); 5] = [
    ("allowColumnDefaults", "CURRENT_DEFAULT"),
    ("generatedColumns", "delta.generationExpression"),
    ("identityColumns", "delta.identity."),
    ("invariants", "delta.invariants"),
    ("typeWidening", "delta.typeChanges"),
];

/// It forbids removing only a part of the early versions, and Skep removes the other writer's all at once.
const CHECKPOINT_PROTECTION: &str = "checkpointProtection";

/// The properties of Delta's own that mean the same to Skep.
const KEPT_PROPERTIES: [&str; 2] =
    ["delta.enabledeletionvectors", "delta.deletedfileretentionduration"];

/// Refuses a table that Skep could not go on writing as its log demands, and names every cause.
pub(super) fn check_writable(protocol: &Protocol, metadata: &Metadata) -> Result<()> {
    let mut causes = Vec::new();
    if protocol.min_writer_version > LAST_WRITER_VERSION {
        causes.push(format!("writer version {}", protocol.min_writer_version));
    }
    let is_known = |feature: &str| {
        let mut by_use = USED_BY_PROPERTIES.iter().chain(&USED_BY_COLUMNS).map(|it| it.0);
        READER_FEATURES.contains(&feature)
            || feature == CHECKPOINT_PROTECTION
            || by_use.any(|known| known == feature)
    };
    let unknown = protocol.writer_features.iter().flatten().filter(|it| !is_known(it));
    causes.extend(unknown.map(|feature| format!("the feature '{feature}'")));
    for (key, value) in &metadata.configuration {
        let is_use = |start: &str| match start.ends_with('.') {
            true => fold_case(key).starts_with(start),
            false => fold_case(key) == start && fold_case(value) != "false",
        };
        let used = USED_BY_PROPERTIES.iter().find(|it| is_use(it.1));
        causes.extend(used.map(|it| format!("the feature '{}', in '{key}'='{value}'", it.0)));
    }
    fields_of(metadata)?.iter().for_each(|field| look_at(field, None, &mut causes));
    if !causes.is_empty() {
        bail!(
            Invalid,
            "Skep cannot honour {}; have the table's writer drop that first, or copy its rows into a \
             new table",
            causes.join("; nor ")
        );
    }
    Ok(())
}

fn look_at(field: &DeltaField, parent: Option<&str>, causes: &mut Vec<String>) {
    let name = parent.map_or(field.name.clone(), |parent| format!("{parent}.{}", field.name));
    for (feature, start) in USED_BY_COLUMNS {
        if field.metadata.keys().any(|key| key.starts_with(start)) {
            causes.push(format!("the feature '{feature}', in column '{name}'"));
        }
    }
    if let Some(ty) = field.text(SPARK_TYPE).filter(|_| field.varchar_length().is_none()) {
        causes.push(format!("Spark's type {ty}, in column '{name}'"));
    }
    if (parent.is_some() && !field.nullable) || forbids_null_items(&field.ty) {
        causes.push(format!("NOT NULL within a nested type, in column '{name}'"));
    }
    field.ty.fields().into_iter().for_each(|inner| look_at(inner, Some(&name), causes));
}

fn forbids_null_items(ty: &DeltaType) -> bool {
    match ty {
        DeltaType::Array { element_type: item, contains_null: is_allowed }
        | DeltaType::Map { value_type: item, value_contains_null: is_allowed, .. } => {
            !is_allowed || forbids_null_items(item)
        }
        _ => false,
    }
}

/// Gives Skep's table those of the log's properties that it may have. Returns the keys of the others.
pub(super) fn keep_properties(table: &mut TableDef, metadata: &Metadata) -> Vec<String> {
    let (mut kept, mut dropped) = (BTreeMap::new(), Vec::new());
    for (key, value) in &metadata.configuration {
        table.properties = BTreeMap::from([(key.clone(), value.clone())]);
        let is_meant = !Settings::is_reserved(key) || KEPT_PROPERTIES.contains(&&*fold_case(key));
        if is_meant && table.settings().is_ok() {
            kept.append(&mut table.properties);
        } else if !key.starts_with("delta.columnMapping.") {
            dropped.push(key.clone());
        }
    }
    table.properties = kept;
    dropped
}
