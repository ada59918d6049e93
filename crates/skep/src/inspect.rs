//! A table's directories beside their transactions and a snapshot: which are read, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skep_core::{
    DirEntry, DirKind, DirName, PartitionPath, Result, TableDef, TableKind, TableName,
    TableSnapshot, TxnId, WriteId, bail, join,
};
use skep_layout::{TableDir, select, staging_name};
use skep_reader::{LoggedFile, plain};
use skep_txn::{Inventory, KnownDir, Scope};

use crate::connection::Connection;
use crate::survey::survey;

const KEPT_AS_ADOPTED: &str = "the cleaner removes it only if 'skep.clean.adopted'='true'";

/// One directory, or one file that is in none.
#[derive(Clone, Debug, Default)]
pub struct DirReport {
    /// Its path within the table.
    pub path: String,
    /// The write ids in its name.
    pub write_ids: Option<std::ops::RangeInclusive<WriteId>>,
    /// The transaction that wrote it, if that is still known.
    pub txn: Option<TxnId>,
    /// That transaction's state: `committed`, `open`, `aborted`, or `unknown` if nothing recorded it.
    pub state: &'static str,
    /// Its number of data files, if it was committed.
    pub files: Option<u64>,
    /// Its rows or delete events, if it was committed.
    pub rows: Option<u64>,
    /// The size of its files.
    pub bytes: u64,
    /// Whether a query that began now would read it.
    pub is_read: bool,
    /// Why, or why not.
    pub why: String,
}

/// A table as of now.
#[derive(Clone, Debug)]
pub struct Inspection {
    /// Its definition.
    pub table: Arc<TableDef>,
    /// The absolute path of its directory.
    pub path: String,
    /// Its version, and the valid write ids in Hive's form, unless it is a plain table.
    pub snapshot: Option<(u64, String)>,
    /// By partition, and then in the order of their write ids.
    pub dirs: Vec<DirReport>,
}

impl Connection {
    /// Says of everything in a table's directory whether it is read, and why.
    pub fn inspect(self: &Arc<Self>, name: TableName) -> Result<Inspection> {
        let id = self.metastore.find_table(None, name)?.id;
        let reader = self.reader(Scope::of(id))?;
        let snapshot = reader.snapshot(id)?;
        let (table, dir) = (snapshot.table.clone(), self.dir.table(&snapshot.table.location));
        let path = dir.path_of("");
        match table.kind {
            TableKind::View => bail!(Invalid, "{} is a view, and has no files", table.name),
            _ if !dir.exists()? => return Err(dir.missing_table(&table.name)),
            TableKind::Plain => {
                let (files, why): (Vec<_>, _) = if table.is_foreign() {
                    let version = reader.foreign(&table)?;
                    let files =
                        version.files()?.into_iter().map(|it| (it.path().into(), it.size()));
                    (
                        files.collect(),
                        format!("version {} of the Delta log lists it", version.number),
                    )
                } else {
                    let files = plain::list_files(&**dir.storage(), &path, &table)?.into_iter();
                    let why = "a plain table reads every data file in its folder";
                    (files.map(|it| (it.path, it.size)).collect(), why.into())
                };
                let files = files.into_iter().map(|(file, bytes): (String, _)| DirReport {
                    path: file.strip_prefix(&format!("{path}/")).unwrap_or(&file).into(),
                    state: "unknown",
                    files: Some(1),
                    bytes,
                    is_read: true,
                    why: why.clone(),
                    ..DirReport::default()
                });
                return Ok(Inspection { dirs: files.collect(), table, path, snapshot: None });
            }
            _ => {}
        }
        let found = survey(&dir, &self.metastore.inventory(id)?.site.layouts)?;
        let inventory = self.metastore.inventory(id)?;
        let history = self.metastore.history(id)?;
        let writers =
            history.iter().flat_map(|it| it.writes.keys().map(|id| (*id, it.txn))).collect();
        let judge = Judge {
            read: read_dirs(&snapshot)?,
            snapshot: &snapshot,
            inventory: &inventory,
            writers,
        };

        let mut reports = BTreeMap::new();
        let order = |name: Option<DirName>| {
            name.map_or((WriteId::MAX, WriteId::MAX), |name| (name.last, *name.write_ids().start()))
        };
        // With the folders above them, as adopted files need not be in their partition's.
        let mut recorded = BTreeSet::new();
        for known in &inventory.dirs {
            for mut report in judge.parts_of(known, &dir)? {
                if !dir.storage().exists(&dir.path_of(&report.path))? {
                    let absence = match known.entry.redo_bytes() {
                        0 => "missing from the disk",
                        _ => "not written yet, but held by its commit record",
                    };
                    report.why = format!("{absence}; {}", report.why);
                }
                let path = &report.path;
                let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
                recorded.extend(ends.map(|end| path[..end].to_owned()));
                let key = (known.partition.clone(), order(Some(known.entry.name)), path.clone());
                reports.insert(key, report);
            }
        }
        for found in found {
            let key = (found.partition.clone(), order(found.name), found.path.clone());
            if !recorded.contains(&found.path)
                && let Some(report) =
                    judge.uncommitted(&found.partition, &found.entry.name, found.name)
            {
                let bytes = if found.entry.is_dir && !found.entry.is_link {
                    dir.size_of(&found.path)?
                } else {
                    found.entry.size
                };
                reports.insert(key, DirReport { path: found.path, bytes, ..report });
            }
        }
        let seen = Some((snapshot.version, snapshot.write_ids_for_listing().to_string()));
        Ok(Inspection { table, path, snapshot: seen, dirs: reports.into_values().collect() })
    }
}

fn read_dirs(snapshot: &TableSnapshot) -> Result<BTreeMap<&PartitionPath, BTreeSet<DirName>>> {
    let partitions = snapshot.partitions.iter().map(|partition| {
        let selection = select(&partition.dirs, &snapshot.write_ids, &snapshot.txns)?;
        Ok((&partition.path, selection.to_read().map(|dir| dir.name).collect()))
    });
    partitions.collect()
}

struct Judge<'a> {
    snapshot: &'a TableSnapshot,
    inventory: &'a Inventory,
    read: BTreeMap<&'a PartitionPath, BTreeSet<DirName>>,
    writers: BTreeMap<WriteId, TxnId>,
}

impl Judge<'_> {
    /// One report, or for an adopted directory one for each of its paths.
    fn parts_of(&self, known: &KnownDir, dir: &TableDir) -> Result<Vec<DirReport>> {
        let whole = self.committed(known);
        let Some(adopted) = &known.entry.adopted else { return Ok(vec![whole]) };
        let files =
            BTreeMap::from_iter(known.files().map(|(at, file)| (at.path().to_owned(), file)));
        let uncommitted = &self.snapshot.table.uncommitted_at_adoption;
        let report = |(index, path): (usize, &String)| {
            let is_dir = index < adopted.dirs.len();
            let start = if is_dir { format!("{path}/") } else { path.clone() };
            let within = files.range(start.clone()..).take_while(|(file, _)| match is_dir {
                true => file.starts_with(&start),
                false => **file == start,
            });
            let within = Vec::from_iter(within.map(|(_, file)| *file));
            let name = path.rsplit('/').next().filter(|_| is_dir);
            let name = name.and_then(|name| DirName::parse(name).ok()?);
            let mut report = DirReport {
                path: path.clone(),
                write_ids: name.as_ref().map(written_ids),
                files: Some(within.len() as u64),
                rows: Some(within.iter().map(|file| file.rows()).sum()),
                bytes: within.iter().map(|file| file.checksums.size).sum(),
                why: format!("adopted; {}", whole.why),
                ..whole.clone()
            };
            if known.is_replaced && files.is_empty() {
                let is_void = |id: WriteId| uncommitted.binary_search(&id).is_ok();
                let (state, why) = match name.is_some_and(|it| (it.first..=it.last).all(is_void)) {
                    true => ("aborted", "it had not committed"),
                    false => ("unknown", "it was not part of the snapshot"),
                };
                let why = format!("{why} when the table was adopted; {KEPT_AS_ADOPTED}");
                let bytes = match is_dir {
                    true => dir.size_of(path)?,
                    false => dir.storage().open(&dir.path_of(path)).map_or(0, |file| file.size()),
                };
                report = DirReport { state, why, bytes, files: None, rows: None, ..report };
            }
            Ok(report)
        };
        adopted.paths().enumerate().map(report).collect()
    }

    fn committed(&self, known: &KnownDir) -> DirReport {
        let DirEntry { name, compacted_by, files, adopted } = &*known.entry;
        let read = self.read.get(&known.partition);
        let is_read = read.is_some_and(|read| read.contains(name));
        let covers = |other: &&DirName| {
            other.last >= name.last && other.write_ids().start() <= name.write_ids().start()
        };
        let cover =
            read.into_iter().flatten().filter(covers).min_by_key(|other| other.kind != name.kind);
        let kept = match adopted {
            Some(_) => KEPT_AS_ADOPTED,
            None => "kept for history or for a reader until the cleaner removes it",
        };
        let why = match (name.kind, cover) {
            _ if is_read && *name == DirEntry::name_of_originals() => {
                "rows from before the table's first write".into()
            }
            _ if is_read && adopted.as_ref().is_some_and(|it| it.is_interleaved) => {
                "rows whose updates and deletes were worked out then".into()
            }
            (DirKind::Base, _) if is_read => "the newest base that the snapshot can use".into(),
            (DirKind::Delta, _) if is_read => "committed rows that no base holds yet".into(),
            (DirKind::DeleteDelta, _) if is_read => {
                "committed deletes, which hide older rows".into()
            }
            _ if !known.is_replaced
                || !self.snapshot.write_ids.is_valid(name.last) && compacted_by.is_none() =>
            {
                "committed after this snapshot was taken".into()
            }
            (_, Some(cover)) => format!("replaced by {cover}; {kept}"),
            (_, None) => format!("its partition was dropped; {kept}"),
        };
        DirReport {
            path: join(&known.partition, &name.to_string()),
            write_ids: Some(written_ids(name)),
            txn: compacted_by.or(self.writers.get(&name.last).copied()).filter(|txn| txn.0 > 0),
            state: "committed",
            files: Some(files.len() as u64),
            rows: Some(known.entry.rows()),
            bytes: known.entry.bytes(),
            is_read,
            why,
        }
    }

    /// `None` for a hidden file that is not ours.
    fn uncommitted(
        &self,
        partition: &str,
        listed: &str,
        name: Option<DirName>,
    ) -> Option<DirReport> {
        let writes = |jobs: &[skep_txn::Leftovers]| {
            let mut here = jobs.iter().filter(|job| job.partition == partition);
            let job = here.find(|job| {
                job.names.iter().any(|it| Some(*it) == name || staging_name(it) == listed)
            });
            job.map(|job| job.txn)
        };
        let write = name.and_then(|name| self.inventory.writer_of(&name));
        let (txn, state, why) =
            match (writes(&self.inventory.compacting), writes(&self.inventory.leftovers), write) {
                (Some(txn), ..) => (Some(txn), "open", "a compaction is writing it"),
                (_, Some(txn), _) => {
                    (Some(txn), "aborted", "its compaction did not finish; the cleaner removes it")
                }
                (.., Some(write)) if write.is_aborted => {
                    (write.txn, "aborted", "its transaction was aborted; the cleaner removes it")
                }
                (.., Some(write)) => (write.txn, "open", "its transaction has not committed"),
                _ if listed.starts_with(['_', '.']) => return None,
                _ => (None, "unknown", "no commit recorded it"),
            };
        Some(DirReport {
            write_ids: name.as_ref().map(written_ids),
            txn,
            state,
            why: why.into(),
            ..DirReport::default()
        })
    }
}

/// A base stands for every write up to its own.
fn written_ids(name: &DirName) -> std::ops::RangeInclusive<WriteId> {
    (*name.write_ids().start()).max(1)..=name.last
}
