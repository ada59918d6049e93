//! New databases and tables.

use std::collections::{BTreeMap, HashSet};

use arrow::datatypes::Schema;
use skep_core::{
    BucketProperty, Bucketing, BucketingVersion, Column, DatabaseDef, Format, ROW_ID_COLUMN,
    Result, TableDef, TableKind, TableName, ViewDef, bail, error, fold_case, join,
};
use skep_layout::{check_hashable, partition};

use crate::alter::set_property;
use crate::names::{check_name, dir_name};

/// How many directories may be tried for one name.
const MAX_NAMESAKES: u32 = 1000;
const MAX_COLUMNS: usize = 10_000;
const MAX_BUCKETS: u32 = BucketProperty::MAX_PART as u32 + 1;
const MAX_PROPERTY_BYTES: usize = 1 << 20;

/// Properties that say what kind of table to create, and so cannot change afterwards.
pub(crate) const FIXED_PROPERTIES: [&str; 3] =
    ["transactional", "transactional_properties", "bucketing_version"];

/// What a new table is to be like, apart from its name, its columns and its place.
#[derive(Clone, Debug, Default)]
pub struct TableSpec {
    /// The format of its files, if not the default.
    pub format: Option<Format>,
    /// Whether it refuses updates and deletes.
    pub insert_only: bool,
    /// The names of its partition columns.
    pub partition_by: Vec<String>,
    /// The names of the columns to hash, and the number of buckets.
    pub cluster_by: Option<(Vec<String>, u32)>,
    /// Its properties.
    pub properties: BTreeMap<String, String>,
    /// Whether it is a folder of ordinary files, without transactions.
    pub plain: bool,
    /// Whether it is `USING delta`.
    pub is_delta: bool,
    /// How a plain table's files are spelt.
    pub options: BTreeMap<String, String>,
    /// The user's comment.
    pub comment: Option<String>,
    /// The user's comments on columns, by name.
    pub column_comments: BTreeMap<String, String>,
}

/// A database in the warehouse's own directory.
pub fn define_database(name: String) -> Result<DatabaseDef> {
    check_name(&name)?;
    Ok(DatabaseDef {
        location: format!("{}.db", dir_name(&name)),
        name,
        comment: None,
        properties: BTreeMap::new(),
    })
}

/// The directories that a managed table may take, in order of preference.
pub fn locations_for(database: &DatabaseDef, table: &str) -> impl Iterator<Item = String> + use<> {
    let first = join(&database.location, &dir_name(table));
    std::iter::once(first.clone())
        .chain((2..=MAX_NAMESAKES).map(move |number| format!("{first}-{number}")))
}

/// A checked definition. The caller sets its id, location and ownership once it has reserved them.
pub fn define_table(name: TableName, schema: &Schema, spec: &TableSpec) -> Result<TableDef> {
    define_from(1, name, schema, spec)
}

/// A definition that takes another's place. Its columns have new ids, so that history can tell them apart.
pub fn define_replacement(old: &TableDef, schema: &Schema, spec: &TableSpec) -> Result<TableDef> {
    let mut new = define_from(old.next_column_id, old.name.clone(), schema, spec)?;
    // The history goes on, and so does the time for which it is kept.
    let is_retention = |key: &&String| fold_case(key) == "skep.history.retention";
    if !new.properties.keys().any(|key| is_retention(&key)) {
        new.properties.extend(
            old.properties
                .iter()
                .filter(|(key, _)| is_retention(key))
                .map(|(key, value)| (key.clone(), value.clone())),
        );
    }
    new.uncommitted_at_adoption.clone_from(&old.uncommitted_at_adoption);
    let new = keeping_log_of(old, new)?;
    Ok(TableDef { id: old.id, location: old.location.clone(), ownership: old.ownership, ..new })
}

/// A definition with new columns, which goes on with the Delta log that `old` adopted, if it did.
pub(crate) fn keeping_log_of(old: &TableDef, new: TableDef) -> Result<TableDef> {
    if old.mapping.is_some() && !new.is_delta && !old.settings()?.cleans_adopted {
        bail!(
            Invalid,
            "that would remove the Delta log that {} adopted; say USING delta, or first set \
             'skep.clean.adopted'='true'",
            old.name
        );
    }
    let mapping = old.mapping.as_ref().filter(|_| new.is_delta);
    Ok(TableDef { mapping: mapping.map(|it| it.renewed(&new.columns).into()), ..new })
}

/// A checked definition of a view whose query gives these columns.
pub fn define_view(
    name: TableName,
    schema: &Schema,
    spec: &TableSpec,
    view: ViewDef,
) -> Result<TableDef> {
    let columns = define_columns(1, schema, spec)?;
    let (comment, properties) = (spec.comment.clone(), spec.properties.clone());
    let view = TableDef {
        kind: TableKind::View,
        view: Some(view),
        comment,
        properties,
        ..TableDef::new(name, columns)
    };
    check_columns(&view)?;
    check_properties(&view).map(|()| view)
}

/// The definition that a dropped table left in its directory, under a new name. Whatever the new
/// request says of its files must be true of them.
pub fn define_again(
    left: &TableDef,
    name: TableName,
    schema: Option<&Schema>,
    spec: &TableSpec,
) -> Result<TableDef> {
    let mut table = TableDef { name, ..left.clone() };
    if let Some(schema) = schema {
        let shape = |table: &TableDef| {
            let spelt = |column: &Column| format!("{} {}", fold_case(&column.name), column.ty);
            Vec::from_iter(table.data_columns().chain(table.partition_columns()).map(spelt))
        };
        let mut asked = define_table(table.name.clone(), schema, spec)?;
        let is_partition = |column: &&Column| {
            left.partition_columns().any(|it| fold_case(&it.name) == fold_case(&column.name))
        };
        if asked.partition_by.is_empty() {
            asked.partition_by =
                asked.columns.iter().filter(is_partition).map(|column| column.id).collect();
        }
        if shape(&asked) != shape(left) {
            bail!(
                Invalid,
                "the table that was there has the columns ({}); give those or none",
                shape(left).join(", ")
            );
        }
    }
    check_agrees(&table, &TableSpec { properties: BTreeMap::new(), ..spec.clone() })
        .map_err(|why| error!(Invalid, "the table that was there is another kind: {why}"))?;
    // A purge was asked of the old table only.
    table.properties.retain(|key, _| fold_case(key) != "external.table.purge");
    for (key, value) in &spec.properties {
        set_property(&mut table, key, Some(value));
    }
    let version = apply_fixed_properties(&mut table)?;
    if table.kind != left.kind || table.bucketing.as_ref().is_some_and(|it| it.version != version) {
        bail!(Invalid, "the table that was there has other transactional or bucketing properties");
    }
    table.comment = spec.comment.clone().or(table.comment);
    check_properties(&table).map(|()| table)
}

fn define_columns(mut next_id: u32, schema: &Schema, spec: &TableSpec) -> Result<Vec<Column>> {
    let columns = schema.fields().iter().map(|field| {
        let comment = spec.column_comments.get(field.name()).cloned();
        Ok(Column { comment, ..Column::from_field(field, &mut next_id)? })
    });
    columns.collect()
}

fn define_from(
    first_id: u32,
    name: TableName,
    schema: &Schema,
    spec: &TableSpec,
) -> Result<TableDef> {
    let mut table = TableDef {
        kind: match (spec.plain, spec.insert_only) {
            (true, _) => TableKind::Plain,
            (_, true) => TableKind::InsertOnly,
            _ => TableKind::FullAcid,
        },
        format: spec.format.unwrap_or_default(),
        properties: spec.properties.clone(),
        is_delta: spec.is_delta,
        options: spec.options.iter().map(|(key, value)| (fold_case(key), value.clone())).collect(),
        comment: spec.comment.clone(),
        ..TableDef::new(name, define_columns(first_id, schema, spec)?)
    };
    if table.format == Format::Csv && !spec.plain {
        bail!(
            Invalid,
            "a CSV table is a plain folder: it needs a LOCATION, and has no transactions"
        );
    }
    if spec.plain && spec.cluster_by.is_some() {
        bail!(Invalid, "CLUSTERED BY needs a transactional table");
    }
    skep_text::check_options(table.format, &table.options)?;
    check_columns(&table)?;
    table.partition_by = column_ids(&table, &spec.partition_by, partition::check_column)?;
    if table.data_columns().next().is_none() {
        bail!(Invalid, "a table needs at least one column that is not a partition column");
    }
    let version = apply_fixed_properties(&mut table)?;
    if table.is_delta && table.kind != TableKind::FullAcid {
        bail!(Invalid, "a table USING delta is a full ACID table");
    }
    table.bucketing = spec
        .cluster_by
        .as_ref()
        .map(|(names, buckets)| bucketing(&table, names, *buckets, version))
        .transpose()?;
    check_properties(&table)?;
    Ok(table)
}

/// Refuses a `spec` that asks for something that an existing table is not.
pub fn check_agrees(table: &TableDef, spec: &TableSpec) -> Result<()> {
    let ids = |names: &[String]| column_ids(table, names, |_| Ok(())).ok();
    let buckets = table
        .bucketing
        .as_ref()
        .map(|bucketing| (Some(bucketing.columns.clone()), u32::from(bucketing.buckets)));
    let differences = [
        ("format", spec.format.is_some_and(|format| format != table.format)),
        ("format", spec.format.is_some() && spec.is_delta != table.is_delta),
        ("insert_only", spec.insert_only && table.kind != TableKind::InsertOnly),
        (
            "partition_by",
            !spec.partition_by.is_empty()
                && ids(&spec.partition_by).as_ref() != Some(&table.partition_by),
        ),
        (
            "clustered_by",
            spec.cluster_by
                .as_ref()
                .is_some_and(|(names, count)| Some((ids(names), *count)) != buckets),
        ),
        (
            "property",
            spec.properties.iter().any(|(key, value)| table.properties.get(key) != Some(value)),
        ),
    ];
    match differences.into_iter().find(|(_, differs)| *differs) {
        Some((option, _)) => bail!(
            Invalid,
            "{} already exists, and not with the {option} that was asked for",
            table.name
        ),
        None => Ok(()),
    }
}

/// Refuses names that no table may have, and too many columns.
pub fn check_columns(table: &TableDef) -> Result<()> {
    fn count(column: &Column) -> usize {
        1 + column.ty.children().into_iter().map(count).sum::<usize>()
    }
    check_name(&table.name.table)?;
    if table.columns.iter().map(count).sum::<usize>() > MAX_COLUMNS {
        bail!(Invalid, "a table may have {MAX_COLUMNS} columns, nested fields included");
    }
    let mut seen = HashSet::new();
    for column in &table.columns {
        check_name(&column.name)?;
        if column.name.eq_ignore_ascii_case(ROW_ID_COLUMN) {
            bail!(Invalid, "'{}' is the name of the hidden row id column", column.name);
        }
        if !seen.insert(fold_case(&column.name)) {
            bail!(
                Invalid,
                "there are two columns named '{}'; case does not tell names apart",
                column.name
            );
        }
    }
    Ok(())
}

pub(crate) fn check_properties(table: &TableDef) -> Result<()> {
    if table.properties.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>()
        > MAX_PROPERTY_BYTES
    {
        bail!(Invalid, "a table's properties may take {MAX_PROPERTY_BYTES} bytes");
    }
    table.settings().map(drop)
}

fn column_ids(
    table: &TableDef,
    names: &[String],
    check: impl Fn(&Column) -> Result<()>,
) -> Result<Vec<u32>> {
    let mut ids = Vec::new();
    for name in names {
        let column = table.column(name)?;
        check(column)?;
        if ids.contains(&column.id) {
            bail!(Invalid, "column '{name}' is named twice");
        }
        ids.push(column.id);
    }
    Ok(ids)
}

fn apply_fixed_properties(table: &mut TableDef) -> Result<BucketingVersion> {
    let mut version = BucketingVersion::V2;
    for (key, value) in &table.properties {
        match (fold_case(key).as_str(), fold_case(value).as_str()) {
            ("transactional", "false") if table.kind == TableKind::Plain => {}
            (fixed, _) if table.kind == TableKind::Plain && FIXED_PROPERTIES.contains(&fixed) => {
                bail!(Invalid, "property '{key}' needs a transactional table")
            }
            ("transactional", "true") | ("bucketing_version", "2") => {}
            ("transactional_properties", "default") if table.kind == TableKind::FullAcid => {}
            ("transactional_properties", "insert_only") => table.kind = TableKind::InsertOnly,
            ("bucketing_version", "1") => version = BucketingVersion::V1,
            (fixed, _) if FIXED_PROPERTIES.contains(&fixed) => {
                bail!(Invalid, "property '{key}'='{value}' cannot be honoured")
            }
            _ => {}
        }
    }
    Ok(version)
}

fn bucketing(
    table: &TableDef,
    names: &[String],
    buckets: u32,
    version: BucketingVersion,
) -> Result<Bucketing> {
    if names.is_empty() || !(1..=MAX_BUCKETS).contains(&buckets) {
        bail!(Invalid, "bucketing needs at least one column, and from 1 to {MAX_BUCKETS} buckets");
    }
    let columns = column_ids(table, names, |column| {
        if table.partition_by.contains(&column.id) {
            bail!(Invalid, "cannot bucket by '{}', because it is a partition column", column.name);
        }
        check_hashable(&column.ty, version)
            .map_err(|why| why.context(format!("cannot bucket by '{}'", column.name)))
    })?;
    Ok(Bucketing { columns, buckets: buckets as u16, version })
}
