//! Getting replaced and removed records out of RocksDB's files, where they otherwise stay until it
//! happens to compact them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rocksdb::{BottommostLevelCompaction, CompactOptions, DB};
use skep_core::{Result, bail};

use crate::anchor::Anchor;
use crate::home;

/// A file that was rewritten stays for as long as a read that began before.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(5);

/// RocksDB does not say whether a compaction failed, so the proof is that every file is a new one.
pub(crate) fn rewrite(db: &DB, dir: &Anchor) -> Result<()> {
    let old = files_of_records(&dir.path).map_err(home::failed(&dir.name))?;
    db.flush().map_err(dir.failed())?;
    let mut options = CompactOptions::default();
    options.set_exclusive_manual_compaction(true);
    options.set_bottommost_level_compaction(BottommostLevelCompaction::Force);
    db.compact_range_opt(None::<&[u8]>, None::<&[u8]>, &options);
    let deadline = Instant::now() + PATIENCE;
    while let Some(file) = old.iter().find(|file| dir.path.join(file).exists()) {
        if Instant::now() > deadline {
            bail!(Io, "the metastore could not rewrite {}", dir.name.join(file).display());
        }
        std::thread::sleep(PAUSE);
    }
    File::open(&dir.path).and_then(|dir| dir.sync_all()).map_err(home::failed(&dir.name))
}

/// The names of the logs and table files that hold any record.
fn files_of_records(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(dir)? {
        let name = PathBuf::from(entry?.file_name());
        if name.extension().is_some_and(|it| it == "log" || it == "sst")
            && dir.join(&name).metadata().is_ok_and(|file| file.len() > 0)
        {
            names.push(name);
        }
    }
    Ok(names)
}
