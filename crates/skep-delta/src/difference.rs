//! The files to add and to remove, so that the log lists what a snapshot reads in some partitions.

use std::collections::{BTreeMap, BTreeSet};

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use skep_core::{
    BucketProperty, DirEntry, DirKind, DirName, FileEntry, Millis, PartitionDirs, PartitionPath,
    Purpose, Result, RowId, RowSet, RowSetBuilder, TableSnapshot,
};
use skep_layout::select;
use skep_reader::{positions_of, read_delete_events};
use skep_txn::FilePlace;

use crate::actions::{Add, Descriptor, uri_of};
use crate::footer::misfit;
use crate::log_dir::Log;
use crate::metadata::Presentation;
use crate::statistics::statistics;
use crate::vectors::{self, VectorFile};

/// What the log has of one partition.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PartitionNote {
    /// The directories that have been looked at.
    pub(crate) dirs: BTreeSet<DirName>,
    /// Their files that it lists, without statistics.
    pub(crate) files: Vec<Add>,
}

/// What the log lists in the partitions to be compared.
#[derive(Clone, Default)]
pub(crate) struct Listed {
    /// By [`Add::file`].
    pub(crate) files: BTreeMap<String, Add>,
    /// The directories that it is known to be right about, as far as the deletes among them go.
    pub(crate) dirs: BTreeMap<PartitionPath, BTreeSet<DirName>>,
}

/// Why a partition cannot be shown until it has had a major compaction.
#[derive(Clone, Copy, Default)]
pub(crate) struct Obstacle {
    pub(crate) has_deletes: bool,
    pub(crate) has_narrow_base: bool,
    /// Whether an open write keeps a compaction from helping yet.
    pub(crate) is_held_up: bool,
}

#[derive(Default)]
pub(crate) struct Difference {
    /// The files that go, and those that come back with another vector.
    pub(crate) removed: Vec<Add>,
    /// One whose `data_change` is off is listed already, and only its description changes.
    pub(crate) added: Vec<Add>,
    /// The directories in which a file has been found that is to be listed.
    pub(crate) to_hold: Vec<(PartitionPath, DirName)>,
    pub(crate) notes: BTreeMap<PartitionPath, PartitionNote>,
    pub(crate) obstacles: BTreeMap<PartitionPath, Obstacle>,
    /// Whether a file's columns can be found only by their ids.
    pub(crate) needs_mapping: bool,
}

/// Works out one version's [`Difference`].
pub(crate) struct Comparison<'a> {
    pub(crate) log: &'a Log,
    pub(crate) table: Presentation<'a>,
    pub(crate) snapshot: &'a TableSnapshot,
    pub(crate) now: Millis,
    pub(crate) listed: Listed,
    pub(crate) vectors: VectorFile,
    pub(crate) found: Difference,
}

/// A data file of the snapshot.
#[derive(Clone, Copy)]
struct DataFile<'a> {
    partition: &'a str,
    dir: &'a DirEntry,
    entry: &'a FileEntry,
}

impl DataFile<'_> {
    fn rows(&self) -> u64 {
        self.entry.chunk_rows.iter().sum()
    }

    fn place(&self) -> FilePlace {
        FilePlace::of(self.partition, self.dir.name, self.entry)
    }

    /// Whether, going by the manifest, one of `rows` may be in it.
    fn may_hold_any(&self, rows: &RowSet) -> bool {
        let (ids, edge) = (self.dir.name.write_ids(), |write_id, bucket, row| RowId {
            write_id,
            bucket: BucketProperty(bucket),
            row,
        });
        match self.entry.first_id {
            Some(first) => rows.any_between(first, RowId { row: i64::MAX, ..first }),
            None => rows.any_between(
                edge(*ids.start(), i32::MIN, i64::MIN),
                edge(*ids.end(), i32::MAX, i64::MAX),
            ),
        }
    }
}

impl Comparison<'_> {
    pub(crate) fn run(mut self) -> Result<(Difference, VectorFile)> {
        self.snapshot.partitions.iter().try_for_each(|partition| self.compare(partition))?;
        self.found.removed.extend(self.listed.files.into_values());
        Ok((self.found, self.vectors))
    }

    fn compare(&mut self, partition: &PartitionDirs) -> Result<()> {
        let (path, snapshot) = (&partition.path, self.snapshot);
        let selection = select(&partition.dirs, &snapshot.write_ids, &snapshot.txns)?;
        let (deletes, data): (Vec<&DirEntry>, Vec<_>) = selection
            .to_read()
            .map(|dir| &**dir)
            .partition(|dir| dir.name.kind == DirKind::DeleteDelta);
        let known = self.listed.dirs.remove(path).unwrap_or_default();
        let (older, newer): (Vec<&DirEntry>, Vec<_>) =
            deletes.iter().partition(|dir| known.contains(&dir.name));
        let (newly_deleted, mut all_deleted) = (self.deleted_by(path, &newer)?, None);

        let dirs = selection.to_read().map(|dir| dir.name).collect();
        let mut note = PartitionNote { dirs, files: Vec::new() };
        for dir in data {
            let (is_new, listed_before) = (!known.contains(&dir.name), note.files.len());
            for file in dir.files.iter().map(|entry| DataFile { partition: path, dir, entry }) {
                let listed = self.listed.files.remove(file.place().path());
                let is_hit = file.may_hold_any(&newly_deleted);
                if !is_new && !is_hit {
                    note.files.extend(listed);
                    continue;
                }
                // Older deletes cannot be of a statement's new rows, but can be of a compaction's.
                let mut deleted = RoaringTreemap::new();
                if is_hit || dir.compacted_by.is_some() {
                    let all = match &mut all_deleted {
                        Some(all) => all,
                        none => {
                            let all = none.insert(self.deleted_by(path, &older)?);
                            all.merge(newly_deleted.clone());
                            all
                        }
                    };
                    deleted = self.positions(all, file)?;
                }
                if let Some(hidden) =
                    file.entry.adopted.as_ref().and_then(|it| it.hidden.positions())
                {
                    deleted |= hidden;
                }
                if deleted.len() == file.rows() {
                    self.found.removed.extend(listed);
                    continue;
                }
                if is_new {
                    self.check_columns(file)?;
                }
                let last_delete = deletes.last().map_or(dir.name, |dir| dir.name);
                let vector = self.vector(file, deleted, listed.as_ref(), last_delete)?;
                note.files.push(self.list(file, vector, listed)?);
            }
            if is_new && note.files.len() > listed_before {
                self.found.to_hold.push((path.clone(), dir.name));
            }
        }
        self.found.notes.insert(path.clone(), note);
        Ok(())
    }

    fn deleted_by(&self, partition: &str, dirs: &[&DirEntry]) -> Result<RowSet> {
        let mut rows = RowSetBuilder::default();
        for dir in dirs {
            read_delete_events(self.table.table, &self.log.dir, partition, dir, |id, _| {
                rows.push(id)
            })?;
        }
        Ok(rows.finish())
    }

    fn positions(&self, rows: &RowSet, file: DataFile) -> Result<RoaringTreemap> {
        let DataFile { partition, dir, entry } = file;
        match file.may_hold_any(rows) {
            true => positions_of(rows, self.table.table, &self.log.dir, partition, dir, entry),
            false => Ok(RoaringTreemap::new()),
        }
    }

    fn check_columns(&mut self, file: DataFile) -> Result<()> {
        let misfit = misfit(self.table.table, &self.log.dir, file.place().path(), file.entry)?;
        self.found.needs_mapping |= misfit.in_names;
        if misfit.in_types {
            let name = file.dir.name;
            self.obstacle(file.partition, name).has_narrow_base |= name.kind == DirKind::Base;
        }
        Ok(())
    }

    /// Notes that a compaction must take in the directory `last`.
    fn obstacle(&mut self, partition: &str, last: DirName) -> &mut Obstacle {
        let below_open = self.snapshot.write_ids.clone().for_purpose(Purpose::Compactor);
        let obstacle = self.found.obstacles.entry(partition.into()).or_default();
        obstacle.is_held_up |= last.last > below_open.high_watermark();
        obstacle
    }

    /// The vector of these positions: the one that the file is `listed` with, if that is the same.
    fn vector(
        &mut self,
        file: DataFile,
        deleted: RoaringTreemap,
        listed: Option<&Add>,
        last_delete: DirName,
    ) -> Result<Option<Descriptor>> {
        let count = deleted.len();
        if count == 0 {
            return Ok(None);
        }
        let bytes = vectors::encode(deleted)?;
        if let Some(old) = listed.and_then(|add| add.deletion_vector.as_ref())
            && old.cardinality == count
            && old.read(self.log)?.is_some_and(|stored| stored == bytes)
        {
            return Ok(Some(old.clone()));
        }
        if !self.table.settings.deletion_vectors {
            self.obstacle(file.partition, last_delete).has_deletes = true;
            return Ok(None);
        }
        self.vectors.push(&bytes, count).map(Some)
    }

    /// Has the log list the file with this vector, and returns what to note of that.
    fn list(
        &mut self,
        file: DataFile,
        deletion_vector: Option<Descriptor>,
        listed: Option<Add>,
    ) -> Result<Add> {
        let mut add = Add {
            path: listed
                .as_ref()
                .map_or_else(|| uri_of(file.place().path()), |old| old.path.clone()),
            partition_values: self.table.partition_values(file.partition)?,
            size: file.entry.checksums.size,
            modification_time: listed.as_ref().map_or(self.now, |old| old.modification_time),
            data_change: true,
            stats: Some(statistics(&self.table, file.entry, deletion_vector.is_some())),
            deletion_vector,
        };
        let note = Add { stats: None, ..add.clone() };
        match listed {
            Some(old) if old.deletion_vector == add.deletion_vector => {
                add.data_change = old.size != add.size;
                let is_same = old.partition_values == add.partition_values
                    && (old.stats.is_none() || old.stats == add.stats);
                if is_same && !add.data_change {
                    return Ok(note);
                }
            }
            old => self.found.removed.extend(old),
        }
        self.found.added.push(add);
        Ok(note)
    }
}
