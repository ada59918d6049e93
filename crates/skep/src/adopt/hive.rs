//! Describing a Hive table or a plain folder, from its files and from what the user says.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_catalog::TableSpec;
use skep_core::{
    Column, DirEntry, Error, Format, Result, TableDef, TableKind, TableName, Type,
    ValidWriteIdList, WriteId, bail, error, fold_case, join,
};
use skep_hms::parse_columns;
use skep_layout::DELTA_LOG_DIR;
use skep_reader::hive::{Described, Takeover, Unit, list_table};
use skep_txn::{KnownDir, PortableManifest};

use super::{AdoptOptions, Adoption};
use crate::connection::Connection;
use crate::hive::catalog::{define, own_path};

/// Logs by which other programs say which files of a folder count.
const LOGS: [(&str, &str); 3] =
    [(DELTA_LOG_DIR, "Delta"), (".hoodie", "Hudi"), ("_spark_metadata", "Spark streaming")];
/// Leaves room to count on.
const MAX_WRITE_ID: WriteId = 1 << 60;

pub(super) fn is_named(column: &Column, name: &str) -> bool {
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
        if [&options.write_ids, &options.txns].into_iter().flatten().any(String::is_empty) {
            bail!(Invalid, "an empty list of valid ids would count aborted writes as committed");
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
        let spec = TableSpec {
            format: guessed.format.or(Some(Format::Orc)),
            insert_only: !options.says_kind()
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

    /// The stored location and the absolute path of a table that may be adopted.
    pub(super) fn place_for(&self, name: &TableName, path: &str) -> Result<(String, String)> {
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
    pub(super) fn adopt_taken(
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
        let mut live = dirs.iter().flat_map(|(live, _)| live);
        if table.kind == TableKind::InsertOnly
            && guessed.has_writes
            && live.any(|dir| dir.name == DirEntry::name_of_originals() && !dir.files.is_empty())
        {
            let only_if = "which Hive reads only with hive.mm.allow.originals";
            notes.push(format!("the table has the files outside any base or delta, {only_if}"));
        }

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
pub(super) fn retyped(mut columns: Vec<Column>, options: &AdoptOptions) -> Result<Vec<Column>> {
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
