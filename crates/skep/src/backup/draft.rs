//! A backup in the making. It is built under a hidden name, and takes its own only once it is durable.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use skep_core::{
    Clock, KvBatch, ReadFile, Result, Storage, SystemClock, bail, error, is_s3, is_within, join,
};
use skep_layout::{HIDDEN_DIR, WarehouseDir};

use crate::holdings::read_through;

const DRAFT: &str = ".skep-backup.tmp";

/// What a backup needs of its disk besides [`Storage`].
pub trait Vault {
    /// Keeps other backups out of a directory until the result is dropped or the process ends.
    fn lock(&self, dir: &str) -> Result<Option<File>>;

    /// Makes a metastore in a warehouse's hidden directory. It is durable once that directory is synced.
    fn create_metastore(&self, hidden: &str, records: KvBatch) -> Result<()>;
}

pub(super) struct LocalVault;

impl Vault for LocalVault {
    fn lock(&self, dir: &str) -> Result<Option<File>> {
        let failed = |cause: std::io::Error| error!(Io, "cannot lock {dir}: {cause}");
        let file = File::open(dir).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => {
                bail!(Conflict, "another backup is being made in {dir}")
            }
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }

    fn create_metastore(&self, hidden: &str, records: KvBatch) -> Result<()> {
        skep_metastore::create_copy(Path::new(hidden), records)
    }
}

/// Its methods take paths relative to it, or whole ones in its data root. It is removed when dropped, unless it has been published.
pub(super) struct Draft {
    storage: Arc<dyn Storage>,
    path: String,
    destination: String,
    instance: String,
    dirs: BTreeSet<String>,
    /// What to remove if it is abandoned.
    unfinished: Vec<String>,
    lock: Option<File>,
}

fn parent_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

fn check_empty(storage: &dyn Storage, dir: &str) -> Result<()> {
    if !storage.list(dir).is_ok_and(|entries| entries.iter().all(|entry| entry.name == DRAFT)) {
        bail!(AlreadyExists, "a backup needs a new or empty directory, and {dir} is not one");
    }
    Ok(())
}

impl Draft {
    /// Beside a new directory. Inside one that exists, which may be a mount point or be kept private.
    pub(super) fn path_for(storage: &dyn Storage, destination: &str) -> Result<String> {
        if storage.exists(destination)? {
            return check_empty(storage, destination).map(|()| join(destination, DRAFT));
        }
        let (parent, name) = destination.rsplit_once('/').unwrap_or_default();
        Ok(format!("{parent}/.{name}{DRAFT}"))
    }

    /// Starts at `path`, in place of whatever a killed backup left there.
    pub(super) fn begin(
        source: &WarehouseDir,
        vault: &dyn Vault,
        path: String,
        destination: String,
    ) -> Result<Self> {
        let storage = source.storage().clone();
        if storage.resolve(&path)? != path {
            bail!(AlreadyExists, "{path} is a link, and the backup needs that name");
        }
        source.create_dir(&path)?;
        let (lock, unfinished) = (vault.lock(&path)?, vec![path.clone()]);
        let instance = format!("unfinished backup of {}", SystemClock.now());
        let draft = Self {
            storage,
            path,
            destination,
            instance,
            dirs: [String::new()].into(),
            unfinished,
            lock,
        };
        if draft.is_inside() {
            // Another backup may have finished before the lock was ours.
            check_empty(&*draft.storage, &draft.destination)?;
        }
        let dir = source.table(&draft.path);
        draft.storage.list(&draft.path)?.iter().try_for_each(|entry| dir.remove_entry(entry))?;
        Ok(draft)
    }

    fn is_inside(&self) -> bool {
        is_within(&self.path, &self.destination)
    }

    pub(super) fn path_of(&self, relative: &str) -> String {
        if is_s3(relative) { relative.into() } else { join(&self.path, relative) }
    }

    /// Has a data root that it has taken removed with it.
    pub(super) fn include(&mut self, root: &str) {
        self.unfinished.push(root.into());
    }

    /// The warehouse that it will be.
    pub(super) fn warehouse(&self) -> WarehouseDir {
        // No metastore has this name, so S3 is nobody's until the finished backup claims it.
        WarehouseDir::new(self.storage.clone(), self.destination.clone())
            .with_instance(Some(self.instance.clone()))
    }

    pub(super) fn create_dir(&mut self, relative: &str) -> Result<()> {
        if !is_s3(relative) && !self.dirs.contains(relative) {
            self.create_dir(parent_of(relative))?;
            self.storage.create_dir(&self.path_of(relative))?;
            self.dirs.insert(relative.into());
        }
        Ok(())
    }

    pub(super) fn remove_dir(&mut self, relative: &str) -> Result<()> {
        self.dirs.retain(|dir| !is_within(dir, relative));
        self.storage.remove_dir_all(&self.path_of(relative))
    }

    pub(super) fn write(&mut self, relative: &str, bytes: &[u8]) -> Result<()> {
        self.create_dir(parent_of(relative))?;
        let mut file = self.storage.create(&self.path_of(relative))?;
        file.write_all(bytes)?;
        file.finish()
    }

    /// Leaves nothing of a file that cannot be read to its end.
    pub(super) fn copy(&mut self, source: &dyn ReadFile, relative: &str) -> Result<()> {
        self.create_dir(parent_of(relative))?;
        let path = self.path_of(relative);
        let mut file = self.storage.create(&path)?;
        match read_through(source, |bytes| Ok(file.write_all(bytes)?)) {
            Ok(()) => file.finish(),
            Err(error) => self.storage.remove_file(&path).and(Err(error)),
        }
    }

    /// Adds the metastore, which makes it a warehouse, and gives it its name.
    pub(super) fn publish(mut self, vault: &dyn Vault, records: KvBatch) -> Result<()> {
        self.create_dir(HIDDEN_DIR)?;
        self.dirs.iter().try_for_each(|dir| self.storage.sync_dir(&self.path_of(dir)))?;
        vault.create_metastore(&self.path_of(HIDDEN_DIR), records)?;
        self.storage.sync_dir(&self.path_of(HIDDEN_DIR))?;
        if !self.is_inside() {
            self.storage.rename(&self.path, &self.destination)?;
            self.unfinished.clear();
            return self.storage.sync_dir(&format!("{}/", parent_of(&self.destination)));
        }
        for entry in self.storage.list(&self.path)?.iter().filter(|it| it.name != HIDDEN_DIR) {
            let target = join(&self.destination, &entry.name);
            self.unfinished.push(target.clone());
            self.storage.rename(&self.path_of(&entry.name), &target)?;
        }
        self.storage.sync_dir(&self.destination)?;
        self.storage.rename(&self.path_of(HIDDEN_DIR), &join(&self.destination, HIDDEN_DIR))?;
        self.unfinished.clear();
        self.storage.remove_empty_dir(&self.path)?;
        self.storage.sync_dir(&self.destination)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        for path in &self.unfinished {
            let removed =
                self.storage.remove_dir_all(path).or_else(|_| self.storage.remove_file(path));
            removed.unwrap_or_else(|error| log::warn!("part of a failed backup is left: {error}"));
        }
        // Closing is not enough while a child process that is being spawned shares the descriptor.
        let _ = self.lock.as_ref().map(File::unlock);
    }
}
