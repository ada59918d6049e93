//! The files of `_delta_log`.

use bytes::Bytes;
use skep_core::{Error, ErrorKind, Result, bail, error, join};
use skep_layout::{DELTA_DIRS, DELTA_LOG_DIR, TableDir};

use crate::entry::Entry;

pub(crate) const LAST_CHECKPOINT: &str = "_delta_log/_last_checkpoint";
/// Readers pass over a hidden name. One is enough, since one publisher writes at a time.
pub(crate) const DRAFT: &str = "_delta_log/.draft";
/// The mark on a long log that has to be listed before it goes on.
pub(crate) const STOPPED: &str = "_delta_log/.stopped";

pub(crate) fn entry_file(version: u64) -> String {
    format!("{DELTA_LOG_DIR}/{version:020}.json")
}

pub(crate) fn checkpoint_file(version: u64) -> String {
    format!("{DELTA_LOG_DIR}/{version:020}.checkpoint.parquet")
}

/// The log in a table's directory. Its methods take paths relative to that directory.
pub(crate) struct Log {
    pub(crate) dir: TableDir,
}

impl Log {
    /// The log of a table whose directory may be written.
    pub(crate) fn for_writing(dir: TableDir) -> Result<Self> {
        for name in DELTA_DIRS {
            if dir.is_linked(name)? {
                let path = dir.path_of(name);
                bail!(Invalid, "{path} is a link, and Skep writes only inside a table's directory");
            }
        }
        Ok(Self { dir })
    }

    pub(crate) fn has(&self, file: &str) -> Result<bool> {
        self.dir.storage().has_file(&self.dir.path_of(file))
    }

    /// A file that the log cannot do without.
    pub(crate) fn read(&self, file: &str) -> Result<Bytes> {
        self.dir.read_file(file)?.ok_or_else(|| self.damaged(file, "it is missing"))
    }

    /// An entry that must be there, and be Skep's.
    pub(crate) fn entry(&self, version: u64) -> Result<Entry> {
        let file = entry_file(version);
        let entry = Entry::decode(&self.read(&file)?).map_err(|why| self.damaged(&file, why))?;
        entry.ok_or_else(|| self.intruded(version))
    }

    pub(crate) fn damaged(&self, file: &str, why: impl std::fmt::Display) -> Error {
        error!(
            Damaged,
            "{}: {why}; remove {} and run `skep maintain`, which writes the Delta log anew",
            self.dir.path_of(file),
            self.dir.path_of(DELTA_LOG_DIR)
        )
    }

    fn intruded(&self, version: u64) -> Error {
        error!(
            Damaged,
            "{} is another writer's commit, which Skep does not read; the Delta log stands still \
             until all files that cover version {version} or a later one are moved out of it",
            self.dir.path_of(&entry_file(version))
        )
    }

    /// Creates one of the log's directories, durably.
    pub(crate) fn create_dir(&self, name: &str) -> Result<()> {
        if self.dir.is_s3() {
            return Ok(());
        }
        self.dir.storage().create_dir(&self.dir.path_of(name))?;
        self.sync("")
    }

    #[track_caller]
    pub(crate) fn sync(&self, dir: &str) -> Result<()> {
        self.dir.storage().sync_dir(&self.dir.path_of(dir))
    }

    pub(crate) fn remove(&self, file: &str) -> Result<()> {
        self.dir.storage().remove_file(&self.dir.path_of(file))
    }

    /// Removes what a publisher that was stopped may have left.
    pub(crate) fn remove_draft(&self) -> Result<()> {
        if self.dir.is_s3() { Ok(()) } else { self.remove(DRAFT) }
    }

    fn draft(&self, bytes: &[u8]) -> Result<String> {
        self.remove_draft()?;
        self.dir.write_file(DRAFT, bytes).map(|()| self.dir.path_of(DRAFT))
    }

    /// Adds a version, whole and durably.
    pub(crate) fn append(&self, version: u64, entry: &Entry) -> Result<()> {
        let (file, bytes) = (entry_file(version), entry.encode()?);
        let added = match self.dir.is_s3() {
            true => self.dir.storage().put_object(&self.dir.path_of(&file), &bytes, false),
            false => self.dir.storage().rename_new(&self.draft(&bytes)?, &self.dir.path_of(&file)),
        };
        match added {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(self.intruded(version)),
            added => added.and_then(|()| self.sync(DELTA_LOG_DIR)),
        }
    }

    /// Puts a file other than an entry in the place of any that is there, whole and durably.
    pub(crate) fn replace(&self, file: &str, bytes: &[u8]) -> Result<()> {
        if self.dir.is_s3() {
            return self.dir.storage().put_object(&self.dir.path_of(file), bytes, true);
        }
        self.remove_hadoop_checksum(file)?;
        self.dir.storage().rename(&self.draft(bytes)?, &self.dir.path_of(file))?;
        self.sync(DELTA_LOG_DIR)
    }

    /// Spark leaves one beside each file that it writes on a local disk, and refuses a successor by it.
    pub(crate) fn remove_hadoop_checksum(&self, file: &str) -> Result<()> {
        self.remove(&format!("{}.crc", file.replacen('/', "/.", 1)))
    }

    /// The paths of the files in one of the log's directories.
    pub(crate) fn files_in(&self, dir: &str) -> Result<Vec<String>> {
        Ok(self.dir.list(dir)?.into_iter().flatten().map(|file| join(dir, &file.name)).collect())
    }
}
