//! Looking at a log without changing it.

use skep_core::{Error, ErrorKind, Result, bail};
use skep_layout::{DELTA_LOG_DIR, TableDir};

use crate::log_dir::{LAST_CHECKPOINT, Log};

/// Fails if the log in this directory ends with a commit that Skep did not write.
pub fn check_no_other_writer(dir: &TableDir) -> Result<()> {
    let log = Log { dir: dir.clone() };
    log.check_tail(&log.versions()?)
}

/// What keeps a Delta reader from reading the log's last version, as far as the log's own files go.
pub fn check_log(dir: &TableDir) -> Result<Option<Error>> {
    let log = Log { dir: dir.clone() };
    loop {
        let before = log.files_in(DELTA_LOG_DIR)?;
        match log.read_through() {
            // A publisher has trimmed it meanwhile.
            Err(_) if !is_still_there(&before, &log.files_in(DELTA_LOG_DIR)?) => {}
            Err(error) if error.kind() == ErrorKind::Damaged => return Ok(Some(error)),
            other => return other.map(|()| None),
        }
    }
}

/// Where a log may have statistics and paths of files that it no longer lists.
pub struct Remains {
    /// The number of Skep's versions before the last.
    pub earlier_versions: usize,
    /// The number of those from before it was adopted.
    pub adopted_versions: usize,
    /// What other programs have put there and Skep does not remove, since it belongs to no version.
    pub strangers: Vec<String>,
}

/// What trimming has left in the log in this directory.
pub fn remains_in_log(dir: &TableDir) -> Result<Remains> {
    let log = Log { dir: dir.clone() };
    let versions = log.versions()?;
    let last = versions.entries.last().map(|last| log.entry(*last)).transpose()?;
    let first_own = last.and_then(|last| last.info.skep_adopted_at).unwrap_or(0);
    let mut strangers = Vec::new();
    for file in &versions.strangers {
        let path = dir.path_of(file);
        // An empty directory holds nothing.
        if !dir.storage().list(&path).is_ok_and(|inside| inside.is_empty()) {
            strangers.push(path);
        }
    }
    Ok(Remains {
        earlier_versions: versions.entries.range(first_own..).count().saturating_sub(1),
        adopted_versions: versions.entries.range(..first_own).count(),
        strangers,
    })
}

fn is_still_there(before: &[String], now: &[String]) -> bool {
    before.iter().all(|file| now.binary_search(file).is_ok())
}

impl Log {
    fn read_through(&self) -> Result<()> {
        let Some((_, state)) = self.replay()? else { return Ok(()) };
        if self.pointer()?.is_dangling(&self.versions()?) {
            let path = self.dir.path_of(LAST_CHECKPOINT);
            bail!(Damaged, "{path} names no checkpoint that is there; remove it");
        }
        for vector in state.files.values().filter_map(|add| add.deletion_vector.as_ref()) {
            // Only the entry of an adoption has others than Skep's, and they were read then.
            if let Some(file) = vector.file()
                && vector.read(self)?.is_none()
            {
                return Err(self.damaged(&file, "a deletion vector is missing or altered"));
            }
        }
        Ok(())
    }
}
