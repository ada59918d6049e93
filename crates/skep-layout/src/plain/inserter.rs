//! Adds rows to a plain table's folder, as one new file in each partition that they belong to.
//!
//! Files are written under hidden names and renamed once all are whole and synced. So no reader
//! sees part of a file, but one that lists between two renames sees part of the insert. In an object
//! store they are staged under their own names, to the same effect.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use arrow::array::RecordBatch;
use skep_core::{Clock, Column, ErrorKind, Result, Storage, SystemClock, TableDef, bail, join};
use skep_text::check_options;

use super::PlainFileWriter;
use super::folder::{check_is_plain, draft_name, is_of_column, own_spelling};
use super::writer::failed_earlier;
use crate::TableDir;
use crate::routing::{Files, Router, Target};
use crate::table_dir::with_ancestors;

/// One INSERT. If it is dropped or fails, it removes what it has written.
pub struct PlainInserter {
    /// `None` after an error. It is dropped first, which closes the open files.
    router: Option<Router<PlainFileWriter>>,
    files: NewFiles,
}

impl PlainInserter {
    /// An insert that has created nothing yet. The folder `root` must exist.
    pub fn new(storage: Arc<dyn Storage>, root: &str, table: &TableDef) -> Result<Self> {
        check_options(table.format, &table.options)?;
        if table.bucketing.is_some() {
            bail!(Invalid, "cannot insert into {}: plain files have no buckets", table.name);
        }
        let entries = storage.list(root);
        check_is_plain(
            root,
            &entries.map_err(|why| why.context("rows can be added only to a folder"))?,
        )?;
        let dir = TableDir::new(storage, root.into());
        let files = NewFiles {
            dir: dir.staged().unwrap_or(dir),
            table: Arc::new(table.clone()),
            stored: TableDef {
                columns: table.data_columns().cloned().collect(),
                dropped_partitions: BTreeSet::new(),
                ..table.clone()
            },
            name: unique_name(table),
            listings: HashMap::new(),
            made: BTreeSet::new(),
            folders: BTreeSet::new(),
            shown: 0,
            rows: 0,
        };
        Ok(Self { router: Some(Router::new()), files })
    }

    /// Adds rows, whose columns are matched to the table's by name.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut router = self.take_router()?;
        router.write(&mut self.files, batch)?;
        self.router = Some(router);
        Ok(())
    }

    /// Makes the files visible and durable, and counts their rows. No rows make no file.
    pub fn finish(mut self) -> Result<u64> {
        self.take_router()?.finish(&mut self.files)?;
        self.files.show()
    }

    fn take_router(&mut self) -> Result<Router<PlainFileWriter>> {
        self.router.take().ok_or_else(|| failed_earlier(&self.files.dir.path_of("")))
    }
}

/// A rename replaces any file in its way, so no other writer may come to the same name. The time
/// makes the files sort in the order of their inserts.
fn unique_name(table: &TableDef) -> String {
    let seed = (std::process::id(), std::time::SystemTime::now());
    let [high, low] = [(); 2].map(|()| RandomState::new().hash_one(seed));
    format!("part-{}-{high:016x}{low:016x}.{}", SystemClock.now(), table.format)
}

struct NewFiles {
    dir: TableDir,
    table: Arc<TableDef>,
    /// The table without its partition columns.
    stored: TableDef,
    /// The final name of the file in each folder.
    name: String,
    listings: HashMap<String, Siblings>,
    /// The folders that were not there before.
    made: BTreeSet<String>,
    /// The folders that have a file.
    folders: BTreeSet<String>,
    /// How many of those files may have their final name.
    shown: usize,
    rows: u64,
}

/// The partition folders in one folder, by Skep's spelling of their names.
struct Siblings(HashMap<String, String>);

impl Siblings {
    fn list(dir: &TableDir, parent: &str, column: &Column) -> Result<Self> {
        let entries = dir.list(parent)?.unwrap_or_default().into_iter();
        let folders = entries.filter(|entry| entry.is_dir && is_of_column(&entry.name, column));
        let spelt =
            folders.filter_map(|entry| Some((own_spelling(&entry.name, column).ok()?, entry.name)));
        Ok(Self(spelt.collect()))
    }

    /// To other programs, `month=1` beside `Month=01` would be another column or another value.
    fn name_for(&self, own: &str) -> String {
        let new_name = || {
            let (key, _) = self.0.values().next()?.split_once('=')?;
            Some(format!("{key}={}", own.split_once('=')?.1))
        };
        self.0.get(own).cloned().or_else(new_name).unwrap_or_else(|| own.into())
    }
}

impl NewFiles {
    fn hidden_path(&self, folder: &str) -> String {
        if self.dir.is_s3() {
            return self.final_path(folder);
        }
        self.dir.path_of(&join(folder, &draft_name(&self.name, self.made.contains(folder))))
    }

    fn final_path(&self, folder: &str) -> String {
        self.dir.path_of(&join(folder, &self.name))
    }

    /// Finds or creates a partition's folder.
    fn folder_of(&mut self, partition: &str) -> Result<String> {
        let mut folder = String::new();
        for (column, own) in self.table.partition_columns().zip(partition.split('/')) {
            let siblings = match self.listings.entry(folder.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Siblings::list(&self.dir, &folder, column)?),
            };
            folder = join(&folder, &siblings.name_for(own));
            if self.dir.create_dirs(&folder)? {
                self.made.insert(folder.clone());
            }
        }
        Ok(folder)
    }

    fn show(&mut self) -> Result<u64> {
        let storage = self.dir.storage();
        if self.dir.is_s3() {
            storage.sync_dir(&self.dir.path_of(""))?;
        }
        for folder in self.folders.iter().filter(|_| !self.dir.is_s3()) {
            let path = self.final_path(folder);
            match storage.open(&path) {
                Ok(_) => bail!(AlreadyExists, "{path} already exists"),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
            self.shown += 1;
            storage.rename(&self.hidden_path(folder), &path)?;
        }
        self.dir.sync_with_ancestors(self.folders.iter().map(String::as_str))?;
        self.folders.clear();
        self.made.clear();
        Ok(self.rows)
    }
}

impl Files for NewFiles {
    type File = PlainFileWriter;

    fn table(&self) -> &Arc<TableDef> {
        &self.table
    }

    fn create(&mut self, (partition, _): &Target) -> Result<PlainFileWriter> {
        if with_ancestors(partition).any(|path| self.table.dropped_partitions.contains(path)) {
            let table = &self.table.name;
            bail!(Invalid, "partition {partition} of {table} was dropped; add it again first");
        }
        let folder = self.folder_of(partition)?;
        let (storage, path) = (self.dir.storage().clone(), self.hidden_path(&folder));
        let file = PlainFileWriter::create(storage, &path, &self.stored)?;
        self.folders.insert(folder);
        Ok(file)
    }

    fn write(&self, file: &mut PlainFileWriter, rows: &RecordBatch) -> Result<()> {
        file.write_conformed(rows)
    }

    fn finish(&mut self, file: PlainFileWriter) -> Result<()> {
        self.rows += file.finish()?;
        Ok(())
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        let storage = self.dir.storage();
        for (index, folder) in self.folders.iter().enumerate() {
            let _ = storage.remove_file(&self.hidden_path(folder));
            if index < self.shown {
                let _ = storage.remove_file(&self.final_path(folder));
                let _ = storage.sync_dir(&self.dir.path_of(folder));
            }
        }
        for folder in self.made.iter().rev() {
            let _ = storage.remove_empty_dir(&self.dir.path_of(folder));
        }
    }
}
