//! Making sure that no file speaks of a version before Skep has written it.
//!
//! Another writer's commit can leave a checkpoint, a checksum or a compaction of entries behind when it is
//! taken away. Readers would take those for a summary of the entry that Skep writes in its place.
//!
//! Only a listing finds them all, so a short log is listed for each version. A long one is only probed for
//! the names that can be known. If that stops it, it gets a mark, and is listed until it is in order.

use serde_json::Value;
use skep_core::{Result, bail};
use skep_layout::DELTA_LOG_DIR;

use crate::entry::Entry;
use crate::log_dir::{LAST_CHECKPOINT, Log, STOPPED, checkpoint_file, entry_file};
use crate::versions::Versions;

/// A log with more entries is long.
pub(crate) const MOST_LISTED: usize = 200;

/// What `_last_checkpoint` says.
pub(crate) enum Pointer {
    Absent,
    Garbled,
    To(u64),
}

impl Pointer {
    /// Readers fail on one that is. The listing must be the later of the two.
    pub(crate) fn is_dangling(&self, versions: &Versions) -> bool {
        match *self {
            Self::Absent => false,
            Self::Garbled => true,
            Self::To(version) => !versions.has_checkpoint(version),
        }
    }
}

impl Log {
    pub(crate) fn pointer(&self) -> Result<Pointer> {
        let Some(text) = self.dir.read_file(LAST_CHECKPOINT)? else { return Ok(Pointer::Absent) };
        let pointer = serde_json::from_slice::<Value>(&text).unwrap_or_default();
        Ok(pointer["version"].as_u64().map_or(Pointer::Garbled, Pointer::To))
    }

    /// Without it, readers find the checkpoints by listing.
    pub(crate) fn remove_pointer(&self) -> Result<()> {
        self.remove_hadoop_checksum(LAST_CHECKPOINT)?;
        self.remove(LAST_CHECKPOINT)?;
        self.sync(DELTA_LOG_DIR)
    }

    /// Whether a few probes, which cost the same in any log, find no sign of this version or a later one.
    pub(crate) fn seems_to_end_before(&self, version: u64) -> Result<bool> {
        let checksum = format!("{DELTA_LOG_DIR}/{version:020}.crc");
        for file in [&entry_file(version), &checkpoint_file(version), &checksum, STOPPED] {
            if self.has(file)? {
                return Ok(false);
            }
        }
        Ok(match self.pointer()? {
            Pointer::Absent => true,
            Pointer::Garbled => false,
            Pointer::To(checkpoint) => checkpoint < version,
        })
    }

    /// Lists the log and readies it for its next version. Returns its last.
    pub(crate) fn make_ready(&self) -> Result<Option<u64>> {
        let (pointer, versions) = (self.pointer()?, self.versions()?);
        if let Err(error) = self.check_tail(&versions) {
            if versions.entries.len() > MOST_LISTED && !self.has(STOPPED)? {
                self.replace(STOPPED, &[])?;
            }
            return Err(error);
        }
        if pointer.is_dangling(&versions) {
            self.remove_pointer()?;
        }
        self.remove(STOPPED)?;
        Ok(versions.last())
    }

    /// Fails unless the last version that any file covers is Skep's. Skep writes nothing after another
    /// writer, so the error names the first of the entries that follow Skep's last.
    pub(crate) fn check_tail(&self, versions: &Versions) -> Result<()> {
        let last_entry = versions.entries.last().copied();
        let mut first_of_others = last_entry;
        for &version in versions.entries.iter().rev() {
            match Entry::decode(&self.read(&entry_file(version))?) {
                Ok(None) => first_of_others = Some(version),
                _ => break,
            }
        }
        first_of_others.map(|version| self.entry(version)).transpose()?;

        for (version, file) in versions.summaries().filter(|it| Some(it.0) > last_entry) {
            // A listing can miss an entry that is added meanwhile.
            if !self.has(&entry_file(version))? {
                bail!(
                    Damaged,
                    "{} covers version {version}, which has no entry; the Delta log stands still \
                     until all files that cover version {} or a later one are moved out of it",
                    self.dir.path_of(&file),
                    last_entry.map_or(0, |last| last + 1)
                );
            }
        }
        Ok(())
    }
}
