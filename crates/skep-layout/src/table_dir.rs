//! A table's directory: creating things in it durably, and removing them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use skep_core::{
    AdoptedDir, Error, ErrorKind, Listed, Result, Storage, TableName, bail, error, if_found, is_s3,
    join,
};
use skep_storage::map_requests;

/// The directory of a Delta table's log.
pub const DELTA_LOG_DIR: &str = "_delta_log";
/// The directory of the deletion vectors that Skep writes for that log.
pub const DELTA_VECTORS_DIR: &str = "_delta_vectors";
/// Both.
pub const DELTA_DIRS: [&str; 2] = [DELTA_LOG_DIR, DELTA_VECTORS_DIR];

pub(crate) fn parent_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// `path` and each directory above it, down to the empty path.
pub(crate) fn with_ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| (!path.is_empty()).then(|| parent_of(path)))
}

/// A table's directory. Its methods take paths relative to it.
#[derive(Clone)]
pub struct TableDir {
    storage: Arc<dyn Storage>,
    path: String,
}

impl TableDir {
    pub(crate) fn new(storage: Arc<dyn Storage>, path: String) -> Self {
        Self { storage, path }
    }

    /// The storage that it is in.
    pub fn storage(&self) -> &Arc<dyn Storage> {
        &self.storage
    }

    /// Whether it is in an object store.
    pub fn is_s3(&self) -> bool {
        is_s3(&self.path)
    }

    /// The same directory in a [staged](Storage::staged) view, if it is in an object store.
    pub(crate) fn staged(&self) -> Option<Self> {
        Some(Self::new(self.storage.staged(&self.path)?, self.path.clone()))
    }

    /// The absolute form of a path.
    pub fn path_of(&self, relative: &str) -> String {
        join(&self.path, relative)
    }

    /// The entries of a directory, or `None` if there is no such directory.
    pub fn list(&self, relative: &str) -> Result<Option<Vec<Listed>>> {
        if_found(self.storage.list(&self.path_of(relative)))
    }

    /// Whether the directory itself is there.
    pub fn exists(&self) -> Result<bool> {
        self.storage.exists(&self.path)
    }

    /// All of a small file, or `None` if there is no such file.
    pub fn read_file(&self, relative: &str) -> Result<Option<Bytes>> {
        self.storage.read_whole(&self.path_of(relative))
    }

    /// The paths of its [unfinished uploads](Storage::unfinished_uploads).
    pub fn unfinished_uploads(&self) -> Result<Vec<String>> {
        let paths = self.storage.unfinished_uploads(&self.path)?;
        let inside =
            paths.iter().filter_map(|path| path.strip_prefix(&self.path)?.strip_prefix('/'));
        Ok(inside.map(String::from).collect())
    }

    /// The size of the files at and below a path. It follows no link.
    pub fn size_of(&self, relative: &str) -> Result<u64> {
        let (mut size, mut dirs) = (0, vec![relative.to_owned()]);
        while let Some(dir) = dirs.pop() {
            for entry in self.list(&dir)?.into_iter().flatten().filter(|entry| !entry.is_link) {
                match entry.is_dir {
                    true => dirs.push(join(&dir, &entry.name)),
                    false => size += entry.size,
                }
            }
        }
        Ok(size)
    }

    /// Whether a link or a `..` is on the way to one of its directories. What lies there may be
    /// anyone's, whatever its name.
    pub fn is_linked(&self, relative: &str) -> Result<bool> {
        if relative.is_empty() || self.is_s3() {
            return Ok(false);
        }
        let own = self.storage.resolve(&self.path)?;
        // A link to nowhere cannot be resolved.
        Ok(self.storage.resolve(&self.path_of(relative)).ok() != Some(join(&own, relative)))
    }

    /// Creates a directory and those above it, but never the table's own: if that has been moved
    /// away, a new one in its place would split the table in two. `false` if it was there.
    pub fn create_dirs(&self, relative: &str) -> Result<bool> {
        // More than one try, because the cleaner removes partition directories that it finds empty.
        for _ in 0..8 {
            match self.storage.create_dir(&self.path_of(relative)) {
                Err(error) if error.kind() == ErrorKind::NotFound => match parent_of(relative) {
                    "" => return Err(self.missing()),
                    parent => self.create_dirs(parent).map(drop)?,
                },
                other => return other,
            }
        }
        bail!(Io, "cannot create {}: its parent keeps disappearing", self.path_of(relative))
    }

    /// Creates a small file, and syncs its bytes but not its name.
    #[track_caller]
    pub fn write_file(&self, relative: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.storage.create(&self.path_of(relative))?;
        file.write_all(bytes)?;
        file.finish()
    }

    /// Syncs these directories and all above them up to the table's. Another writer may have made
    /// one of those and not synced it yet.
    #[track_caller]
    pub fn sync_with_ancestors<'a>(&self, dirs: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let all: BTreeSet<_> = dirs.into_iter().flat_map(with_ancestors).collect();
        for dir in all.into_iter().rev() {
            self.storage.sync_dir(&self.path_of(dir))?;
        }
        Ok(())
    }

    /// Makes sure that these directories of `parent` are gone for good, and then removes `parent`
    /// and those above it if that leaves them empty. Behind a link it removes nothing.
    pub fn remove(&self, parent: &str, names: impl IntoIterator<Item = String>) -> Result<()> {
        if self.is_linked(parent)? {
            return Ok(());
        }
        self.remove_wherever(parent, &Vec::from_iter(names))
    }

    /// As [`remove`](Self::remove), for all that goes with adopted directories, and for the checksum
    /// files that Hadoop keeps beside their files.
    pub fn remove_adopted<'a>(&self, all: impl IntoIterator<Item = &'a AdoptedDir>) -> Result<()> {
        let mut by_parent: BTreeMap<&str, [Vec<String>; 2]> = BTreeMap::new();
        for adopted in all {
            for (kind, paths) in [&adopted.dirs, &adopted.files].into_iter().enumerate() {
                for (parent, name) in paths.iter().map(|it| it.rsplit_once('/').unwrap_or(("", it)))
                {
                    by_parent.entry(parent).or_default()[kind].push(name.into());
                }
            }
        }
        for (parent, [dirs, files]) in by_parent {
            if self.is_linked(parent)? {
                continue;
            }
            let path = |name: &str| self.path_of(&join(parent, name));
            map_requests(&self.path, &files, |name| {
                self.storage.remove_file(&path(&format!(".{name}.crc")))?;
                self.storage.remove_file(&path(name))
            })?;
            map_requests(&self.path, &dirs, |name| self.storage.remove_dir_all(&path(name)))?;
            self.sync_nearest(parent)?;
            self.remove_if_empty(parent)?;
        }
        Ok(())
    }

    /// As [`remove`](Self::remove), for directories that are known to be ours by more than their names.
    pub(crate) fn remove_wherever(&self, parent: &str, names: &[String]) -> Result<()> {
        map_requests(&self.path, names, |name| {
            self.storage.remove_dir_all(&self.path_of(&join(parent, name)))
        })?;
        self.sync_nearest(parent)?;
        if names.is_empty() { Ok(()) } else { self.remove_if_empty(parent) }
    }

    /// Removes a directory and those above it, short of the table's own, as far as they are empty.
    fn remove_if_empty(&self, relative: &str) -> Result<()> {
        for dir in with_ancestors(relative).filter(|dir| !dir.is_empty()) {
            if !self.storage.remove_empty_dir(&self.path_of(dir))? {
                break;
            }
        }
        Ok(())
    }

    /// Removes one of its entries: a file, a link, or a directory with all in it.
    pub fn remove_entry(&self, entry: &Listed) -> Result<()> {
        match entry.is_dir && !entry.is_link {
            true => self.storage.remove_dir_all(&self.path_of(&entry.name)),
            false => self.storage.remove_file(&self.path_of(&entry.name)),
        }
    }

    /// If the table's own directory is missing, its files may be elsewhere rather than gone.
    #[track_caller]
    pub(crate) fn sync_nearest(&self, relative: &str) -> Result<()> {
        for dir in with_ancestors(relative) {
            match self.storage.sync_dir(&self.path_of(dir)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                other => return other,
            }
        }
        Err(self.missing())
    }

    /// The error for a table whose directory is not there.
    pub(crate) fn missing(&self) -> Error {
        self.missing_from("…")
    }

    /// The same error, with the name of the table.
    pub fn missing_table(&self, name: &TableName) -> Error {
        let full = name.to_string();
        self.missing_from(full.strip_prefix("default.").unwrap_or(&full)).context(name)
    }

    fn missing_from(&self, table: &str) -> Error {
        error!(
            Damaged,
            "the table's directory {} is missing; if it was moved, run ALTER TABLE {table} SET LOCATION '…'",
            self.path
        )
    }
}
