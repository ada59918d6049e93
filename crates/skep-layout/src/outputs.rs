//! The directories that one statement or one compaction writes, from creation until they are durable.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use skep_core::{
    DirEntry, DirName, FileEntry, Format, Ownership, PartitionPath, Result, TableDef, TxnId, bail,
    is_absolute, join,
};

use skep_storage::ChecksumWriter;

use crate::crew::Crew;
use crate::{Content, FileWriter, TableDir, markers};

/// Each holds a row group, and one caller cannot feed many more.
const MOST_THREADS: usize = 4;

/// The hidden name under which a compaction's output is written if its own name has no `_v` suffix.
/// Without either, Hive would read the directory half written.
pub fn staging_name(name: &DirName) -> String {
    format!("_staging_{name}")
}

/// New directories in one table. They mean nothing until a commit records what [`seal`](Self::seal)
/// returns.
pub struct OutputDirs {
    table: Arc<TableDef>,
    table_dir: TableDir,
    /// Where a compaction's files wait in an object store, which has no rename.
    stage: Option<TableDir>,
    compacted_by: Option<TxnId>,
    crew: Crew,
    /// Whether a file and its directory are created only if it turns out too large for `redo_room`.
    defers: bool,
    redo_room: u64,
    dirs: BTreeMap<(PartitionPath, DirName), Vec<FileEntry>>,
}

impl OutputDirs {
    /// No directories yet. `compacted_by` is the transaction if this is a compaction.
    pub fn new(table: Arc<TableDef>, table_dir: TableDir, compacted_by: Option<TxnId>) -> Self {
        let stage = compacted_by.and_then(|_| table_dir.staged());
        let (crew, defers, redo_room, dirs) = Default::default();
        Self { table, table_dir, stage, compacted_by, crew, defers, redo_room, dirs }
    }

    /// Lets files of this many bytes in all be redo in their entries, if nothing but this warehouse
    /// depends on the table's files.
    pub fn with_redo(self, room: u64) -> Self {
        let table = &self.table;
        let is_private = table.ownership == Ownership::Managed
            && table.format == Format::Parquet
            && !table.is_delta
            && !is_absolute(&table.location);
        Self { defers: is_private && room > 0, redo_room: room, ..self }
    }

    /// Lets up to this many threads encode its files. By default the caller's does.
    pub fn with_threads(self, threads: usize) -> Self {
        Self { crew: Crew::of(threads.min(MOST_THREADS)), ..self }
    }

    pub(crate) fn table(&self) -> &Arc<TableDef> {
        &self.table
    }

    fn is_staged(&self, name: &DirName) -> bool {
        self.compacted_by.is_some() && name.visibility.is_none()
    }

    fn is_renamed(&self, name: &DirName) -> bool {
        self.is_staged(name) && self.stage.is_none()
    }

    fn working_path(&self, partition: &str, name: &DirName) -> String {
        join(partition, &if self.is_renamed(name) { staging_name(name) } else { name.to_string() })
    }

    /// Makes sure that the directory will exist, with or without rows.
    pub fn create_dir(&mut self, partition: &str, name: DirName) -> Result<()> {
        if let Entry::Vacant(entry) = self.dirs.entry((partition.to_owned(), name)) {
            if self.table_dir.is_linked(partition)? {
                let path = self.table_dir.path_of(partition);
                bail!(
                    Invalid,
                    "{path} is reached through a link, and Skep writes only inside a table's directory"
                );
            }
            // Noted first, so that what a failed attempt leaves is removed too.
            entry.insert(Vec::new());
            let path = self.working_path(partition, &name);
            let created = match self.defers {
                false => self.table_dir.create_dirs(&path),
                true if !self.table_dir.exists()? => Err(self.table_dir.missing()),
                true => self
                    .table_dir
                    .storage()
                    .exists(&self.table_dir.path_of(&path))
                    .map(|exists| !exists),
            };
            let created = created.inspect_err(|_| {
                // An object store has only been asked, and what it may hold there is not ours.
                if self.table_dir.is_s3() {
                    self.dirs.remove(&(partition.to_owned(), name));
                }
            });
            if !created? {
                self.dirs.remove(&(partition.to_owned(), name));
                bail!(
                    Damaged,
                    "{} already exists, so the table's directory is newer than this warehouse's record of it",
                    self.table_dir.path_of(&path)
                );
            }
        }
        Ok(())
    }

    /// Starts the file of one bucket.
    pub fn create_file(
        &mut self,
        partition: &str,
        name: DirName,
        bucket: u16,
        content: Content,
    ) -> Result<FileWriter> {
        self.create_dir(partition, name)?;
        let path = self.working_path(partition, &name);
        let stage = self.stage.as_ref().filter(|_| self.is_staged(&name));
        let dir = stage.unwrap_or(&self.table_dir);
        let create = |file: &str| {
            let (dir, file) = (dir.clone(), dir.path_of(&join(&path, file)));
            match self.defers {
                true => Ok(ChecksumWriter::deferred(move || {
                    dir.create_dirs(&path)?;
                    dir.storage().create(&file)
                })),
                false => ChecksumWriter::create(&**dir.storage(), &file),
            }
        };
        FileWriter::create(
            create,
            (partition.into(), name),
            &self.table,
            bucket,
            content,
            &self.crew,
        )
    }

    /// Ends a file.
    pub fn finish_file(&mut self, file: FileWriter) -> Result<()> {
        self.dirs.entry(file.dir.clone()).or_default().push(file.finish(&mut self.redo_room)?);
        Ok(())
    }

    /// Makes the directories durable under their final names, unless their redo does, and describes them.
    pub fn seal(&mut self) -> Result<Vec<(PartitionPath, Arc<DirEntry>)>> {
        // Trino, like object storage, does not notice a directory that has no data file.
        let empty =
            self.dirs.iter().filter(|(_, files)| files.is_empty()).map(|(key, _)| key.clone());
        for (partition, name) in empty.collect::<Vec<_>>() {
            let file = self.create_file(&partition, name, 0, Content::KeptRows)?;
            self.finish_file(file)?;
        }
        // Before the markers, with which alone a directory would look empty.
        self.stage.iter().try_for_each(|stage| stage.storage().sync_dir(&stage.path_of("")))?;
        let (dir, storage) = (&self.table_dir, self.table_dir.storage());
        let to_sync =
            self.dirs.iter().filter(|(_, files)| files.iter().any(|it| it.redo.is_none()));
        for ((partition, name), files) in to_sync.clone() {
            let path = self.working_path(partition, name);
            for (marker, text) in markers::needed(name, self.compacted_by.is_some(), files) {
                dir.write_file(&join(&path, marker), text)?;
            }
            storage.sync_dir(&dir.path_of(&path))?;
        }
        // Back to back, as a reader that lists must see both halves of a minor compaction or neither.
        for (partition, name) in self.dirs.keys().filter(|(_, name)| self.is_renamed(name)) {
            let target = join(partition, &name.to_string());
            storage
                .rename(&dir.path_of(&self.working_path(partition, name)), &dir.path_of(&target))?;
        }
        dir.sync_with_ancestors(to_sync.map(|((partition, _), _)| partition.as_str()))?;
        let entries = self.dirs.iter_mut().map(|((partition, name), files)| {
            files.sort_by_key(|file| file.bucket);
            let entry = DirEntry {
                name: *name,
                compacted_by: self.compacted_by,
                files: std::mem::take(files),
                adopted: None,
            };
            (partition.clone(), Arc::new(entry))
        });
        Ok(entries.collect())
    }

    /// The partitions in which something may have been created.
    pub fn partitions(&self) -> impl Iterator<Item = &str> {
        self.dirs.keys().map(|(partition, _)| partition.as_str())
    }

    /// Removes a failed statement's directories for good.
    pub fn discard(self) -> Result<()> {
        self.dirs.keys().try_for_each(|(partition, name)| {
            self.table_dir.remove(partition, [self.working_path("", name)])
        })
    }
}
