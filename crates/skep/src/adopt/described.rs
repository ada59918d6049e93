//! Adopting a table that Hive's metastore has described, just now or in a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_core::{
    BucketingVersion, Coverage, Result, TableDef, TableKind, TableName, ValidWriteIdList, bail,
    fold_case, join,
};
use skep_hms::{HivePartition, HiveTable, Hold};
use skep_layout::check_hashable;
use skep_reader::hive::{Takeover, Unit, list_units};

use super::completeness::look_for_loss;
use super::hive::{is_named, retyped};
use super::{AdoptOptions, Adoption};
use crate::connection::Connection;
use crate::hive::catalog::{columns_of, define, hive_path, own_path, snapshot_of};

/// The metastore's partitions, by their directories in the table's.
pub(super) type Registered<'a> = BTreeMap<String, &'a HivePartition>;

impl Connection {
    /// There is a `hold` unless the description is a plan's.
    pub(super) fn adopt_described(
        self: &Arc<Self>,
        hive: &HiveTable,
        hold: Option<&Hold>,
        name: TableName,
        options: &AdoptOptions,
    ) -> Result<Adoption> {
        let texts = [&options.write_ids, &options.txns, &options.columns];
        if texts.iter().any(|text| text.is_some()) || options.spec.cluster_by.is_some() {
            bail!(
                Invalid,
                "the metastore gives the snapshot, the columns and the buckets, so no option may"
            );
        }
        let (storage, path) = (&**self.dir.storage(), options.locations.path_of(&hive.location)?);
        let (location, root) = self.place_for(&name, &path)?;
        let (table, mut notes) = define_like(hive, name, options)?;
        let (table, (write_ids, txns)) = (TableDef { location, ..table }, snapshot_of(hive)?);
        let registered = self.registered(hive, &table, options)?;
        let units = with_registered(list_units(storage, &root)?, &root, &registered);
        check_strays(&units, &registered, &write_ids, &hive.name)?;

        // Hive never wrote a base or a delta in a plain table, so it cannot say which count.
        let write_ids = Some(write_ids).filter(|_| hive.kind != TableKind::Plain);
        let takeover = Takeover::new(storage, &root, units, write_ids, Some(txns))?;
        if takeover.guess()?.format.is_some_and(|format| format != table.format) {
            let format = table.format;
            bail!(Invalid, "the files in {root} are not {format}, as the metastore says they are");
        }
        let mut described = takeover.describe(&table, false)?;
        hold.map_or(Ok(()), Hold::check)?;
        let is_copy = hold.is_none() || !options.locations.is_empty();
        look_for_loss(storage, hive, &takeover, &registered, is_copy, &mut described)?;
        let unread = described.unread_columns.drain(..);
        notes.extend(unread.map(|sentence| format!("{sentence}, so it is not read")));
        described.notes.extend(notes);
        let is_partition = |path: &str| registered.contains_key(path);
        self.adopt_taken(table, &takeover, described, &is_partition, options)
    }

    /// Refuses a partition that is not where a reader of the table's directory would look for it.
    fn registered<'a>(
        &self,
        hive: &'a HiveTable,
        table: &TableDef,
        options: &AdoptOptions,
    ) -> Result<Registered<'a>> {
        let root = self.dir.path_of(&table.location);
        let meaning = |path: &str| {
            let keys = path.split('/').map(|level| Some(fold_case(level.split_once('=')?.0)));
            (Vec::from_iter(keys), own_path(table, path))
        };
        let place = |partition: &'a HivePartition| {
            let (path, dir) = (hive_path(hive, partition)?, &partition.location);
            let dir = self.dir.storage().resolve(&options.locations.path_of(dir)?)?;
            let found = dir.strip_prefix(&root);
            let found =
                found.and_then(|rest| rest.strip_prefix('/').or(rest.is_empty().then_some("")));
            match found.filter(|found| meaning(found) == meaning(&path)) {
                Some(found) => Ok((found.to_owned(), partition)),
                None => bail!(
                    Invalid,
                    "partition {path} is at {dir}, and a table's files must be in its own directory; \
                     move them to {}, and tell Hive with ALTER TABLE … PARTITION … SET LOCATION",
                    join(&root, &path)
                ),
            }
        };
        hive.partitions.iter().map(place).collect()
    }
}

/// The units that hold anything, and one for each partition whether or not it has a directory.
fn with_registered(listed: Vec<Unit>, root: &str, registered: &Registered<'_>) -> Vec<Unit> {
    let absent = |path: &String| {
        let (dirs, originals) = Default::default();
        (path.clone(), Unit { path: path.clone(), dir: join(root, path), dirs, originals })
    };
    let mut units = BTreeMap::from_iter(registered.keys().map(absent));
    let listed =
        listed.into_iter().filter(|it| !it.is_empty() || registered.contains_key(&it.path));
    units.extend(listed.map(|unit| (unit.path.clone(), unit)));
    units.into_values().collect()
}

/// A directory that is no partition may hold only writes that the snapshot does not see, as one does
/// that an aborted insert made.
fn check_strays(
    units: &[Unit],
    registered: &Registered<'_>,
    write_ids: &ValidWriteIdList,
    name: &TableName,
) -> Result<()> {
    let has_data = |unit: &&Unit| {
        let mut ranges = unit.dirs.iter().map(|dir| dir.name.first..=dir.name.last);
        !unit.originals.is_empty() || ranges.any(|ids| write_ids.coverage(&ids) != Coverage::None)
    };
    match units.iter().filter(|unit| !registered.contains_key(&unit.path)).find(has_data) {
        Some(Unit { dir, .. }) => bail!(
            Invalid,
            "{dir} holds data, but is no partition of {name} in the metastore; add it there with \
             MSCK REPAIR TABLE, or move it away"
        ),
        None => Ok(()),
    }
}

/// The definition that the metastore has, and notes on what of it is not kept.
fn define_like(
    hive: &HiveTable,
    name: TableName,
    options: &AdoptOptions,
) -> Result<(TableDef, Vec<String>)> {
    let data = columns_of(&hive.columns)?;
    let partitioning = retyped(columns_of(&hive.partition_columns)?, options)?;
    let (mut spec, mut notes) = (options.spec.clone(), Vec::new());
    (spec.format, spec.comment) = (Some(hive.format), hive.comment.clone());
    spec.insert_only = hive.kind == TableKind::InsertOnly && !options.says_kind();
    if let Some(buckets) = &hive.buckets {
        let mut hashed =
            data.iter().filter(|column| buckets.columns.iter().any(|it| is_named(column, it)));
        let (name, version) = match buckets.version.as_str() {
            "2" => ("2", BucketingVersion::V2),
            _ => ("1", BucketingVersion::V1),
        };
        if hashed.all(|column| check_hashable(&column.ty, version).is_ok()) {
            spec.cluster_by = Some((buckets.columns.clone(), buckets.count));
            spec.properties.insert("bucketing_version".into(), name.into());
        } else {
            notes.push(
                "Skep cannot hash the bucketing columns as Hive does, so new rows are not bucketed"
                    .into(),
            );
        }
        notes.extend(
            buckets.is_sorted.then(|| "new rows are not sorted, though Hive's were".into()),
        );
    }
    Ok((define(name, &data, &partitioning, spec)?, notes))
}
