//! Making another writer's table Skep's own.
//!
//! Skep's first entry in the log repeats the protocol, the metadata and every file of the version before.
//! So it changes nothing for a reader, or for the other writer if the adoption gets no further, and the
//! publisher never has to read what came before it. It also shows that nobody has committed meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skep_core::{
    AdoptedDir, DirEntry, DirKind, DirName, ErrorKind, MappingMode, Millis, PartitionPath, Result,
    TableDef, TableKind, bail, error, interrupt, join,
};
use skep_layout::{DELTA_LOG_DIR, HIDDEN_DIR, TableDir, partition};
use skep_reader::adopt::{LooseFile, Matching, loose_files};
use skep_reader::{LoggedFile, survey_logged};
use skep_txn::{KnownDir, PortableManifest};

use super::ForeignVersion;
use super::honour::{check_writable, keep_properties};
use crate::actions::{Add, Fingerprint, actions, to_lines};
use crate::entry::Entry;
use crate::log_dir::{Log, entry_file};
use crate::metadata::DELETION_VECTORS;

const CHANGE_DATA_DIR: &str = "_change_data";
const SIDECARS_DIR: &str = "_delta_log/_sidecars";

/// A table that can be adopted.
pub struct Takeover<'a> {
    version: &'a ForeignVersion,
    /// Its definition as one of Skep's.
    pub table: TableDef,
    /// The keys of the log's properties that it does not keep.
    pub dropped_properties: Vec<String>,
    /// Whether its readers have had to know deletion vectors.
    pub has_vectors: bool,
    files: Vec<Add>,
}

impl ForeignVersion {
    /// Fails if Skep could not go on with the table as it is.
    pub fn take_over(&self) -> Result<Takeover<'_>> {
        let (protocol, metadata) = self.snapshot.description()?;
        check_writable(&protocol, &metadata)?;
        let mut table = TableDef { kind: TableKind::FullAcid, ..TableDef::clone(&self.table) };
        table.partition_columns().try_for_each(partition::check_column)?;
        if table.data_columns().next().is_none() {
            bail!(Invalid, "a table needs at least one column that is not a partition column");
        }
        let dropped_properties = keep_properties(&mut table, &metadata);
        let mut files = Vec::new();
        self.snapshot.for_each_file(|add| {
            files.push(add);
            Ok(())
        })?;
        files.sort_by(|a, b| (a.modification_time, &a.path).cmp(&(b.modification_time, &b.path)));
        let has_vectors = protocol.reader_features.iter().any(|it| it.contains(DELETION_VECTORS));
        Ok(Takeover { version: self, table, dropped_properties, has_vectors, files })
    }
}

impl Takeover<'_> {
    /// The entries for its files, and one that is replaced for what only earlier versions need.
    pub fn manifest(&self) -> Result<PortableManifest> {
        let (dir, mapping) = (&self.version.log.dir, &self.version.mapping);
        let mut partitions: BTreeMap<PartitionPath, Vec<LooseFile>> = BTreeMap::new();
        let mut live = BTreeSet::new();
        for add in &self.files {
            interrupt::check()?;
            let (file, path) = (self.version.file(add, &[])?, add.file());
            if file.path() != dir.path_of(&path) || path.starts_with('/') {
                bail!(
                    Invalid,
                    "its log names {} by a full path, as in a shallow clone, and a table's files must \
                     be its own",
                    file.path()
                );
            }
            if !live.insert(path.clone()) {
                bail!(Damaged, "its log lists {} twice", file.path());
            }
            let mut levels = self.table.partition_columns().zip(file.partition().split('/'));
            levels.try_for_each(|(column, name)| partition::check_length(column, name))?;
            let (_, hidden) = survey_logged(&**dir.storage(), mapping, &file)?;
            partitions
                .entry(file.partition().clone())
                .or_default()
                .push(LooseFile { path, hidden });
        }
        let matching = match mapping.mode {
            MappingMode::Id => Matching::FieldIds,
            _ => Matching::Names(mapping.names.clone()),
        };
        let mut dirs = Vec::new();
        for (partition, files) in partitions {
            let entry = Arc::new(loose_files(&self.table, dir, files, &matching)?);
            dirs.push(KnownDir { partition, entry, is_replaced: false });
        }

        let mut earlier = writers_files(dir)?;
        earlier.retain(|path| !live.contains(path));
        if !earlier.is_empty() {
            let entry = DirEntry {
                // No write has that id.
                name: DirName::spanning(DirKind::Delta, 0, 0),
                compacted_by: None,
                files: Vec::new(),
                adopted: Some(AdoptedDir { files: earlier, ..AdoptedDir::default() }),
            };
            let partition = dirs.first().map(|dir| dir.partition.clone()).unwrap_or_default();
            dirs.push(KnownDir { partition, entry: Arc::new(entry), is_replaced: true });
        }
        Ok(PortableManifest { table: Arc::new(self.table.clone()), last_write_id: 0, dirs })
    }

    /// Writes Skep's first entry. `Conflict` if the other writer has gone on.
    pub fn begin_log(&self, now: Millis) -> Result<()> {
        let (version, (protocol, metadata)) =
            (self.version.number + 1, self.version.snapshot.description()?);
        let log = Log::for_writing(self.version.log.dir.clone())?;
        let fingerprint = Fingerprint::of(&self.files)?.with(&(&protocol, &metadata))?;
        let body = to_lines(actions(Some(protocol), Some(metadata), [], self.files.clone()))?;
        let entry = Entry::new(now, "ADOPT", (0, Some(version)), fingerprint, body)?;
        log.append(version, &entry).map_err(|why| match why.kind() {
            ErrorKind::Damaged => error!(
                Conflict,
                "{} was committed meanwhile; stop the table's writer, and adopt it again",
                log.dir.path_of(&entry_file(version))
            ),
            _ => why,
        })
    }
}

/// The files that Delta's writers have left in the folder, going by their names. The log forgets a
/// file some time after its removal, whether or not it was ever vacuumed.
fn writers_files(dir: &TableDir) -> Result<Vec<String>> {
    let is_writers = |name: &str| match name.rsplit_once('.') {
        Some((stem, "parquet")) => stem.starts_with("part-") || stem.starts_with("cdc-"),
        Some((stem, "bin")) => stem.starts_with("deletion_vector_"),
        _ => false,
    };
    let (mut found, mut to_list) = (Vec::new(), vec![String::new(), SIDECARS_DIR.into()]);
    while let Some(parent) = to_list.pop() {
        interrupt::check()?;
        let entries = dir.list(&parent)?.unwrap_or_default();
        let is_mark = |name: &str| [DELTA_LOG_DIR, HIDDEN_DIR].contains(&name);
        if !parent.is_empty() && entries.iter().any(|entry| is_mark(&entry.name)) {
            // It is another table.
            continue;
        }
        for entry in entries.iter().filter(|entry| !entry.is_link) {
            let (name, path) = (entry.name.as_str(), join(&parent, &entry.name));
            if !entry.is_dir {
                let is_sidecar = parent == SIDECARS_DIR && name.ends_with(".parquet");
                found.extend((is_sidecar || is_writers(name)).then_some(path));
            } else if matches!(DirName::parse(name), Ok(Some(_))) {
                bail!(
                    Invalid,
                    "{} has a name that Skep gives to its own directories; copy the rows into a new table",
                    dir.path_of(&path)
                );
            } else if path == CHANGE_DATA_DIR || !name.starts_with(['_', '.']) {
                to_list.push(path);
            }
        }
    }
    found.sort();
    Ok(found)
}
