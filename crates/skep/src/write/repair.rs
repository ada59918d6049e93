//! FSCK REPAIR TABLE: giving up files that are missing.
//!
//! A partition that has lost a file is overwritten with what is left of it, each row under its old id.
//! So the repair is a commit like any other. An older snapshot still needs the file and fails by name,
//! a compaction of the old directories is refused, and no delete event outlives its row.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skep_compactor::Merger;
use skep_core::{
    DirEntry, DirKind, DirName, FileEntry, PartitionDirs, Result, RowId, TableDef, TableId,
    TableSnapshot, error,
};
use skep_layout::{TableDir, markers, select};
use skep_reader::read_delete_events;
use skep_txn::{FilePlace, Holding, LockKind, WriteKind};

use super::Statement;
use crate::alone::Alone;
use crate::connection::Connection;

const LOCK: LockKind = LockKind::ExclusiveWrite;

/// A file that is missing, and what giving it up does.
#[derive(Clone, Debug)]
pub struct LostFile {
    /// Its absolute path.
    pub path: String,
    /// The rows that go with it.
    pub rows_lost: u64,
    /// The deleted rows, and old versions of updated rows, that come back.
    pub rows_revived: u64,
    /// A sentence for the user.
    pub detail: String,
}

impl LostFile {
    fn harmless(path: String, detail: &str) -> Self {
        Self { path, rows_lost: 0, rows_revived: 0, detail: detail.into() }
    }
}

/// The live directories of one partition, sorted into what is there and what is not.
#[derive(Default)]
struct Remains {
    /// Without their missing files.
    dirs: Vec<Arc<DirEntry>>,
    lost: Vec<(FilePlace, LostFile)>,
    /// Hive's marker files that are damaged. They are looked for only if nothing else is lost.
    markers: Vec<(String, &'static [u8])>,
}

impl Connection {
    /// Lists a transactional table's missing files, and unless `dry_run` gives them up. It stops when
    /// `check` fails.
    pub fn repair(
        self: &Arc<Self>,
        id: TableId,
        dry_run: bool,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<LostFile>> {
        let (pin, image) = self.hold(Some(id))?;
        let held = image.holdings().into_iter().find(|held| !held.is_dropped);
        let held = held.ok_or_else(|| error!(NotFound, "the table has been dropped"))?;
        let dir = self.repairable_dir(&held.table)?;
        let history = lost_history(&held, &dir)?;
        let partitions = match dry_run {
            true => held
                .partitions()
                .map(|it| check().and_then(|()| Remains::of(&it, &it.partitions[0], &dir)))
                .collect::<Result<_>>()?,
            false => self.salvage(id, check)?,
        };
        let (mut places, mut report) = (BTreeSet::new(), Vec::new());
        for Remains { lost, markers, .. } in partitions {
            for (place, file) in lost {
                places.insert(place);
                report.push(file);
            }
            let detail = "a marker for Hive, which the repair writes again";
            report.extend(
                markers.iter().map(|(path, _)| LostFile::harmless(dir.path_of(path), detail)),
            );
        }
        for place in history {
            let detail = "only history needs it, so no row changes";
            report.push(LostFile::harmless(dir.path_of(place.path()), detail));
            places.insert(place);
        }
        pin.check()?;
        if !dry_run && !places.is_empty() {
            // The repair has made history of them all. If this fails, the next one finds them there.
            self.metastore.give_up_files(id, places)?;
        }
        Ok(report)
    }

    /// A folder that is missing as a whole has more likely been moved or unmounted than lost.
    fn repairable_dir(&self, table: &TableDef) -> Result<TableDir> {
        let dir = self.dir.owned_table(table.id, &table.location)?;
        if dir.exists()? { Ok(dir) } else { Err(dir.missing_table(&table.name)) }
    }

    fn salvage(
        self: &Arc<Self>,
        id: TableId,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<Remains>> {
        let alone = Alone { lock: LOCK, reads_others: false, retries: false };
        let outcome = self.run_alone(id, alone, |txn| {
            let (mut snapshot, mut found) = (txn.snapshot(id)?, Vec::new());
            let (dir, partitions) =
                (self.repairable_dir(&snapshot.table)?, std::mem::take(&mut snapshot.partitions));
            Statement::run(txn, id, "FSCK", LOCK, |statement| {
                for partition in &partitions {
                    check()?;
                    let remains = Remains::of(&snapshot, partition, &dir)?;
                    let merger = Merger {
                        snapshot: &snapshot,
                        partition: &partition.path,
                        table_dir: &dir,
                        threads: self.options.threads,
                        check,
                    };
                    statement.keep_only(&remains, &merger)?;
                    found.push(remains);
                }
                Ok(())
            })?;
            Ok(found)
        });
        outcome.map(|(found, _)| found)
    }
}

impl Statement<'_> {
    fn keep_only(&mut self, remains: &Remains, merger: &Merger<'_>) -> Result<()> {
        for (path, text) in &remains.markers {
            markers::restore(merger.table_dir, path, text)?;
        }
        if remains.lost.is_empty() {
            return Ok(());
        }
        for (_, file) in &remains.lost {
            self.counts.deleted += file.rows_lost;
            self.counts.inserted += file.rows_revived;
        }
        let base = self.task(WriteKind::Overwrite)?.dir_name();
        merger.copy_rows(remains.dirs.clone(), base, &mut self.outputs)
    }
}

fn is_missing(dir: &TableDir, place: &FilePlace, file: &FileEntry) -> Result<bool> {
    Ok(file.redo.is_none() && !dir.storage().has_file(&dir.path_of(place.path()))?)
}

fn lost_history(held: &Holding, dir: &TableDir) -> Result<Vec<FilePlace>> {
    let history = held.dirs.iter().filter(|known| known.is_replaced);
    let mut lost = Vec::new();
    for (place, file) in history.flat_map(|known| known.files()) {
        lost.extend(is_missing(dir, &place, file)?.then_some(place));
    }
    Ok(lost)
}

/// A missing file of a live directory.
struct Gap<'a> {
    dir: DirName,
    file: &'a FileEntry,
    /// Its delete events, or its rows that no remaining delete event is about.
    rows: u64,
}

impl Gap<'_> {
    fn has_deletes(&self) -> bool {
        self.dir.kind == DirKind::DeleteDelta
    }

    /// For an id of the file's bucket.
    fn held(&self, id: RowId) -> bool {
        match self.file.first_id {
            _ if self.has_deletes() => false,
            Some(first) => {
                let end = first.row + self.file.chunk_rows.iter().sum::<u64>() as i64;
                (first..RowId { row: end, ..first }).contains(&id)
            }
            None => self.dir.write_ids().contains(&id.write_id),
        }
    }

    /// If a bucket has lost both kinds of file, the lost events may have been about the lost rows.
    fn describe(&self, path: String, bucket: &[Self]) -> LostFile {
        let is_exact = bucket.iter().all(|other| other.has_deletes() == self.has_deletes());
        let rows = format!(
            "{}{} {}",
            if is_exact { "" } else { "up to " },
            self.rows,
            if self.rows == 1 { "row" } else { "rows" }
        );
        let (rows_lost, rows_revived, detail) = match self.has_deletes() {
            true => (
                0,
                self.rows,
                format!(
                    "a delete file; the repair brings back {rows} that had been deleted or updated"
                ),
            ),
            false => (self.rows, 0, format!("a data file; the repair gives up {rows}")),
        };
        LostFile { path, rows_lost, rows_revived, detail }
    }
}

impl Remains {
    fn of(snapshot: &TableSnapshot, partition: &PartitionDirs, dir: &TableDir) -> Result<Self> {
        let (mut remains, path) = (Self::default(), partition.path.as_str());
        let mut buckets: BTreeMap<u16, Vec<Gap<'_>>> = BTreeMap::new();
        for entry in select(&partition.dirs, &snapshot.write_ids, &snapshot.txns)?.to_read() {
            let mut files = Vec::new();
            for file in &entry.files {
                if is_missing(dir, &FilePlace::of(path, entry.name, file), file)? {
                    let gap = Gap { dir: entry.name, file, rows: file.rows() };
                    buckets.entry(file.bucket).or_default().push(gap);
                } else {
                    files.push(file.clone());
                }
            }
            remains.dirs.push(Arc::new(DirEntry {
                name: entry.name,
                compacted_by: entry.compacted_by,
                files,
                adopted: entry.adopted.clone(),
            }));
        }
        if buckets.is_empty() {
            for entry in std::mem::take(&mut remains.dirs) {
                remains.markers.extend(markers::damaged(dir, path, &entry)?);
            }
        }
        for deletes in remains.dirs.iter().filter(|it| it.name.kind == DirKind::DeleteDelta) {
            read_delete_events(&snapshot.table, dir, path, deletes, |id, _| {
                let gaps = buckets.get_mut(&id.bucket.bucket()).into_iter().flatten();
                gaps.filter(|gap| gap.held(id))
                    .for_each(|gap| gap.rows = gap.rows.saturating_sub(1));
            })?;
        }
        for bucket in buckets.values() {
            for gap in bucket {
                let place = FilePlace::of(path, gap.dir, gap.file);
                let file = gap.describe(dir.path_of(place.path()), bucket);
                remains.lost.push((place, file));
            }
        }
        remains.lost.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(remains)
    }
}
