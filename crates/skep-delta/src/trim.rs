//! Removing the versions that were superseded longer ago than the retention. Their data files may go
//! at that age too, so no reader could count on them.

use std::collections::BTreeSet;

use skep_core::{Millis, Result};
use skep_layout::{DELTA_LOG_DIR, DELTA_VECTORS_DIR};

use crate::log_dir::{Log, checkpoint_file, entry_file};
use crate::tail::Pointer;
use crate::vectors::version_of;

/// Where another writer's versions end. Both are 0 in a log that Skep began.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) first_own: u64,
    pub(crate) first_removable: u64,
}

impl Log {
    /// Removes all that comes before the newest checkpoint whose version is `retention` old, also what
    /// other programs have made of it. Returns the number of entries that stay.
    pub(crate) fn trim(&self, bounds: Bounds, retention: Millis, now: Millis) -> Result<usize> {
        let (versions, mut first_kept) = (self.versions()?, None);
        // One without its entry is left from a trimming that was stopped.
        let whole = versions.checkpoints.intersection(&versions.entries);
        for &version in whole.filter(|version| **version >= bounds.first_own) {
            if now.saturating_sub(self.entry(version)?.info.timestamp) < retention {
                break;
            }
            first_kept = Some(version);
        }
        let Some(first_kept) = first_kept else { return Ok(versions.entries.len()) };
        // Read first, so that nothing goes in favour of a damaged checkpoint.
        let listed = self.checkpoint(first_kept)?.files.into_values();
        let in_use = BTreeSet::from_iter(listed.filter_map(|add| add.deletion_vector?.file()));

        if matches!(self.pointer()?, Pointer::To(version) if version < first_kept) {
            self.remove_pointer()?;
        }
        let expired = bounds.first_removable..first_kept;
        let mut extras = versions.extras.iter().filter(|it| expired.contains(it.covers.start()));
        extras.try_for_each(|extra| self.remove(&extra.file))?;
        let checkpoints = versions.checkpoints.range(expired.clone()).copied().map(checkpoint_file);
        let entries = versions.entries.range(expired.clone()).copied().map(entry_file);
        checkpoints.chain(entries).try_for_each(|file| self.remove(&file))?;
        self.remove_draft()?;
        self.sync(DELTA_LOG_DIR)?;

        let mut vectors = self.files_in(DELTA_VECTORS_DIR)?;
        vectors.retain(|file| {
            version_of(file).is_some_and(|version| version <= first_kept) && !in_use.contains(file)
        });
        vectors.iter().try_for_each(|file| self.remove(file))?;
        Ok(versions.entries.len() - versions.entries.range(expired).count())
    }
}
