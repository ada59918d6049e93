//! Describing a Hive table or a plain folder, from its files and from what a metastore or the user says.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_catalog::TableSpec;
use skep_core::{
    BucketingVersion, Column, Coverage, Error, Format, Result, TableDef, TableKind, TableName,
    Type, ValidWriteIdList, WriteId, bail, error, fold_case, is_within, join,
};
use skep_hms::{HiveTable, Hold, parse_columns};
use skep_layout::{DELTA_LOG_DIR, check_hashable};
use skep_reader::hive::{Described, Takeover, Unit, list_table, list_units};
use skep_txn::{KnownDir, PortableManifest};

use super::completeness::signs_of_loss;
use super::{AdoptOptions, Adoption};
use crate::connection::Connection;
use crate::hive::catalog::{columns_of, define, hive_path, own_path, snapshot_of};

/// Logs by which other programs say which files of a folder count.
const LOGS: [(&str, &str); 3] =
    [(DELTA_LOG_DIR, "Delta"), (".hoodie", "Hudi"), ("_spark_metadata", "Spark streaming")];
/// Leaves room to count on.
const MAX_WRITE_ID: WriteId = 1 << 60;

fn is_named(column: &Column, name: &str) -> bool {
    fold_case(&column.name) == fold_case(name)
}

fn column(name: String, ty: Type) -> Column {
    Column { id: 0, name, ty, nullable: true, comment: None }
}

impl Connection {
    /// Adopts the table at a path that the user gave.
    pub(super) fn adopt_directory(
        self: &Arc<Self>,
        path: &str,
        name: TableName,
        options: &AdoptOptions,
    ) -> Result<Adoption> {
        if !options.locations.is_empty() {
            bail!(Invalid, "only the locations that a metastore or a plan gives can be mapped");
        }
        let (location, root) = self.place_for(&name, path)?;
        let units = list_table(&**self.dir.storage(), &root)?;
        let partitioning = units.iter().take(1).flat_map(Unit::partition_columns);
        let partitioning =
            retyped(partitioning.map(|name| column(name, Type::String)).collect(), options)?;
        let write_ids =
            options.write_ids.as_deref().map(str::parse::<ValidWriteIdList>).transpose()?;
        let txns = options.txns.as_deref().map(str::parse).transpose()?;
        let takeover = Takeover::new(&**self.dir.storage(), &root, units, write_ids, txns)?;

        let guessed = takeover.guess()?;
        let data = data_columns(&takeover, &partitioning, options)?;
        let says_kind =
            options.spec.properties.keys().any(|key| fold_case(key) == "transactional_properties");
        let spec = TableSpec {
            format: guessed.format.or(Some(Format::Orc)),
            insert_only: !says_kind
                && guessed.format.is_some()
                && guessed.has_writes
                && !guessed.has_events,
            ..options.spec.clone()
        };
        let table = TableDef { location, ..define(name, &data, &partitioning, spec)? };
        let mut described = takeover.describe(&table, options.columns.is_none())?;
        if let Some(unread) = described.unread_columns.first() {
            bail!(Invalid, "{unread}, and a compaction would lose its values");
        }
        if options.columns.is_none() && data.iter().any(|column| column.name.starts_with("_col")) {
            described
                .notes
                .push("the files lack the columns' real names, which --columns gives".into());
        }
        self.adopt_taken(table, &takeover, described, &|_| true, options)
    }

    /// Adopts a table that a metastore has described, just now if there is a `hold`.
    pub(super) fn adopt_described(
        self: &Arc<Self>,
        hive: &HiveTable,
        hold: Option<&Hold>,
        name: TableName,
        options: &AdoptOptions,
    ) -> Result<Adoption> {
        if options.write_ids.is_some()
            || options.txns.is_some()
            || options.columns.is_some()
            || options.spec.cluster_by.is_some()
        {
            bail!(
                Invalid,
                "the metastore gives the snapshot, the columns and the buckets, so no option may"
            );
        }
        let (location, root) =
            self.place_for(&name, &options.locations.path_of(&hive.location)?)?;
        let (table, mut notes) = define_like(hive, name, options)?;
        let (table, (write_ids, txns)) = (TableDef { location, ..table }, snapshot_of(hive)?);

        let mut units = list_units(&**self.dir.storage(), &root)?;
        let mut registered = BTreeMap::new();
        for partition in &hive.partitions {
            let (path, dir) =
                (hive_path(hive, partition)?, options.locations.path_of(&partition.location)?);
            let dir = self.dir.storage().resolve(&dir)?;
            let found = dir.strip_prefix(&root).filter(|_| is_within(&dir, &root));
            let found = found.map(|found| found.trim_start_matches('/')).filter(|found| {
                let names = |path: &str| {
                    Vec::from_iter(
                        path.split('/').map(|it| it.split_once('=').map(|it| fold_case(it.0))),
                    )
                };
                names(found) == names(&path) && own_path(&table, found) == own_path(&table, &path)
            });
            let Some(found) = found else {
                bail!(
                    Invalid,
                    "partition {path} is at {dir}, and a table's files must be in its own directory; \
                     move them to {}, and tell Hive with ALTER TABLE … PARTITION … SET LOCATION",
                    join(&root, &path)
                );
            };
            registered.insert(found.to_owned(), partition);
        }
        units.retain(|unit| registered.contains_key(&unit.path) || !unit.is_empty());
        for stray in units.iter().filter(|unit| !registered.contains_key(&unit.path)) {
            let mut dirs = stray.dirs.iter().map(|dir| dir.name.first..=dir.name.last);
            if !stray.originals.is_empty()
                || dirs.any(|ids| write_ids.coverage(&ids) != Coverage::None)
            {
                bail!(
                    Invalid,
                    "{} holds data, but is no partition of {} in the metastore; add it there with \
                     MSCK REPAIR TABLE, or move it away",
                    stray.dir,
                    hive.name
                );
            }
        }
        for path in registered.keys() {
            if let Err(at) = units.binary_search_by(|unit| unit.path.cmp(path)) {
                let (dirs, originals) = Default::default();
                units.insert(
                    at,
                    Unit { path: path.clone(), dir: join(&root, path), dirs, originals },
                );
            }
        }
        // Hive never wrote a base or a delta in a plain table, so it cannot say which count.
        let known = (hive.kind != TableKind::Plain).then(|| write_ids.clone());
        let takeover = Takeover::new(&**self.dir.storage(), &root, units, known, Some(txns))?;
        if takeover.guess()?.format.is_some_and(|format| format != table.format) {
            bail!(
                Invalid,
                "the files in {root} are not {}, as the metastore says they are",
                table.format
            );
        }
        let mut described = takeover.describe(&table, false)?;
        hold.map_or(Ok(()), Hold::check)?;
        let is_copy = hold.is_none() || !options.locations.is_empty();
        described.missing.extend(signs_of_loss(
            &**self.dir.storage(),
            hive,
            &takeover,
            &registered,
            is_copy,
        )?);
        notes.extend(
            described.unread_columns.drain(..).map(|it| format!("{it}, so it is not read")),
        );
        described.notes.extend(notes);
        self.adopt_taken(
            table,
            &takeover,
            described,
            &|path| registered.contains_key(path),
            options,
        )
    }

    /// The stored location and the absolute path of a table that may be adopted.
    fn place_for(&self, name: &TableName, path: &str) -> Result<(String, String)> {
        let location = self.location_of(path)?;
        self.check_adoptable(name, &location)?;
        let root = self.dir.path_of(&location);
        for (log, kind) in LOGS {
            if self.dir.storage().exists(&join(&root, log))? {
                bail!(
                    Invalid,
                    "{root} is a {kind} table, whose files alone would show rows that it does not have"
                );
            }
        }
        Ok((location, root))
    }

    /// A unit that `is_partition` disowns has only files that are not read.
    fn adopt_taken(
        self: &Arc<Self>,
        table: TableDef,
        takeover: &Takeover<'_>,
        described: Described,
        is_partition: &dyn Fn(&str) -> bool,
        options: &AdoptOptions,
    ) -> Result<Adoption> {
        let Described { dirs, last_write_id, uncommitted, missing, mut notes, .. } = described;
        let guessed = takeover.guess()?;
        if guessed.has_events && table.kind != TableKind::FullAcid {
            bail!(Invalid, "the files are those of a full ACID table, which cannot be insert-only");
        }
        if last_write_id > MAX_WRITE_ID {
            bail!(Invalid, "the write id {last_write_id} leaves no room to count on");
        }
        if let Some(first) = missing.first().filter(|_| !options.allow_missing) {
            let others = if missing.len() > 1 {
                format!(" (and {} more)", missing.len() - 1)
            } else {
                String::new()
            };
            bail!(
                Damaged,
                "committed files seem to be missing: {first}{others}; copy them, or give --allow-missing \
                 if nothing is"
            );
        }
        notes.extend(missing);
        notes.extend(takeover.open_writes_note());

        let (mut known, mut folders) = (Vec::new(), BTreeMap::new());
        for (unit, (live, unread)) in takeover.units().iter().zip(dirs) {
            let is_partition = is_partition(&unit.path);
            let partition =
                if is_partition { own_path(&table, &unit.path)? } else { unit.path.clone() };
            if let Some(twin) = folders.insert(partition.clone(), &unit.dir) {
                bail!(Invalid, "{twin} and {} are one partition, {partition}", unit.dir);
            }
            if partition != unit.path && guessed.has_writes {
                bail!(
                    Invalid,
                    "Skep would write the changes to {} in {partition}, where Hive would not find \
                     them; give that partition column the type STRING with --partition-columns",
                    unit.dir
                );
            }
            let live = live.into_iter().filter(|_| is_partition).map(|entry| (entry, false));
            known.extend(live.chain(unread.into_iter().map(|entry| (entry, true))).map(
                |(entry, is_replaced)| KnownDir {
                    partition: partition.clone(),
                    entry: Arc::new(entry),
                    is_replaced,
                },
            ));
        }
        let mut respelt = folders.iter().filter(|(partition, dir)| !dir.ends_with(*partition));
        notes.extend(respelt.next().map(|(partition, dir)| {
            format!("Skep spells partitions in its own way, and writes the changes to {dir} in {partition}")
        }));
        let table = Arc::new(TableDef { uncommitted_at_adoption: uncommitted, ..table });
        let manifest = PortableManifest { table, last_write_id, dirs: known };
        Ok(Adoption { notes, ..self.adopt(manifest, options.dry_run, &|| Ok(()))? })
    }
}

/// The partition columns, with the types that the options give.
fn retyped(mut columns: Vec<Column>, options: &AdoptOptions) -> Result<Vec<Column>> {
    for (name, ty) in options.partition_columns.as_deref().map_or(Ok(Vec::new()), parse_columns)? {
        let column = columns.iter_mut().find(|column| is_named(column, &name));
        let column =
            column.ok_or_else(|| error!(Invalid, "the table is not partitioned by '{name}'"))?;
        column.ty = ty.unwrap_or(column.ty.clone());
    }
    Ok(columns)
}

/// Those of the options, or else of the files.
fn data_columns(
    takeover: &Takeover<'_>,
    partitioning: &[Column],
    options: &AdoptOptions,
) -> Result<Vec<Column>> {
    let stored = || {
        let mut stored = takeover.columns()?;
        stored.retain(|column| !partitioning.iter().any(|it| is_named(it, &column.name)));
        Ok::<_, Error>(stored)
    };
    let Some(given) = options.columns.as_deref().map(parse_columns).transpose()? else {
        let none = || {
            error!(Invalid, "there is no file to take the columns from; give them with --columns")
        };
        return Some(stored()?).filter(|stored| !stored.is_empty()).ok_or_else(none);
    };
    let stored = if given.iter().all(|(_, ty)| ty.is_some()) { Vec::new() } else { stored()? };
    let typed = given.into_iter().enumerate().map(|(position, (name, ty))| {
        let like = stored.iter().find(|column| is_named(column, &name)).or(stored.get(position));
        let ty = ty.or(like.map(|column| column.ty.clone()));
        let ty =
            ty.ok_or_else(|| error!(Invalid, "no file has column '{name}', so it needs a type"))?;
        Ok(column(name, ty))
    });
    typed.collect()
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
    spec.insert_only = hive.kind == TableKind::InsertOnly
        && !spec.properties.keys().any(|key| fold_case(key) == "transactional_properties");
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
