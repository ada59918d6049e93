//! What a listing of `_delta_log` holds, going by the names.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use skep_core::{Millis, Result, join};
use skep_layout::DELTA_LOG_DIR;

use crate::log_dir::{DRAFT, LAST_CHECKPOINT, Log, STOPPED, checkpoint_file, entry_file};

/// The files of a log.
#[derive(Default)]
pub(crate) struct Versions {
    pub(crate) entries: BTreeSet<u64>,
    /// Those of the classic kind, the only one that Skep reads and writes.
    pub(crate) checkpoints: BTreeSet<u64>,
    pub(crate) extras: Vec<Extra>,
    /// The paths of what belongs to no version, as a directory of sidecars.
    pub(crate) strangers: Vec<String>,
}

/// Another program's file about some versions: a multi-part or V2 checkpoint, a checksum, a compaction of
/// entries, or a draft of any of those.
pub(crate) struct Extra {
    pub(crate) file: String,
    pub(crate) covers: RangeInclusive<u64>,
}

impl Versions {
    /// Each file but the entries, with the last version that it covers.
    pub(crate) fn summaries(&self) -> impl Iterator<Item = (u64, String)> {
        let checkpoints = self.checkpoints.iter().map(|&it| (it, checkpoint_file(it)));
        checkpoints.chain(self.extras.iter().map(|it| (*it.covers.end(), it.file.clone())))
    }

    /// The last that any file covers.
    pub(crate) fn last(&self) -> Option<u64> {
        let extras = self.extras.iter().map(|extra| extra.covers.end());
        extras.chain(self.entries.last()).chain(self.checkpoints.last()).max().copied()
    }

    /// Whether a version has a checkpoint of any kind.
    pub(crate) fn has_checkpoint(&self, version: u64) -> bool {
        let start = format!("{DELTA_LOG_DIR}/{version:020}.checkpoint.");
        let is_one = |it: &Extra| it.file.starts_with(&start);
        self.checkpoints.contains(&version) || self.extras.iter().any(is_one)
    }
}

/// The versions in a name such as `V.crc` or `V.W.compacted.json`. Hadoop's checksums begin with a dot.
fn covered_by(name: &str) -> Option<RangeInclusive<u64>> {
    let version = |digits: &str| {
        let is_one = digits.len() == 20 && digits.bytes().all(|it| it.is_ascii_digit());
        u64::try_from(digits.parse::<i64>().ok().filter(|_| is_one)?).ok()
    };
    let mut parts = name.trim_start_matches('.').split('.');
    let first = version(parts.next()?)?;
    Some(first..=parts.next().and_then(version).unwrap_or(first).max(first))
}

impl Log {
    /// When each entry's file was written.
    pub(crate) fn entry_times(&self) -> Result<BTreeMap<u64, Millis>> {
        let entries = self.dir.list(DELTA_LOG_DIR)?.into_iter().flatten().filter_map(|listed| {
            let version = *covered_by(&listed.name)?.start();
            (join(DELTA_LOG_DIR, &listed.name) == entry_file(version))
                .then_some((version, listed.modified))
        });
        Ok(entries.collect())
    }

    pub(crate) fn versions(&self) -> Result<Versions> {
        let mut versions = Versions::default();
        for listed in self.dir.list(DELTA_LOG_DIR)?.into_iter().flatten() {
            let file = join(DELTA_LOG_DIR, &listed.name);
            match covered_by(&listed.name) {
                Some(it) if file == entry_file(*it.start()) => versions.entries.extend(it),
                Some(it) if file == checkpoint_file(*it.start()) => versions.checkpoints.extend(it),
                Some(covers) if !listed.is_dir => versions.extras.push(Extra { file, covers }),
                _ if [LAST_CHECKPOINT, DRAFT, STOPPED].contains(&&*file) => {}
                _ => versions.strangers.push(file),
            }
        }
        Ok(versions)
    }
}
