//! Looking at a log without changing it.

use serde_json::Value;
use skep_core::{Error, ErrorKind, Result};
use skep_layout::{DELTA_LOG_DIR, TableDir};

use crate::log_dir::{LAST_CHECKPOINT, Log, checkpoint_file};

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

fn is_still_there(before: &[String], now: &[String]) -> bool {
    before.iter().all(|file| now.binary_search(file).is_ok())
}

impl Log {
    fn read_through(&self) -> Result<()> {
        let Some((_, state)) = self.replay()? else { return Ok(()) };
        if let Some(pointer) = self.dir.read_file(LAST_CHECKPOINT)? {
            let pointer = serde_json::from_slice::<Value>(&pointer).unwrap_or_default();
            let checkpoint = pointer["version"].as_u64().map(checkpoint_file);
            if !checkpoint.map_or(Ok(false), |file| self.has(&file))? {
                return Err(self.damaged(LAST_CHECKPOINT, "it names no checkpoint that is there"));
            }
        }
        for vector in state.files.values().filter_map(|add| add.deletion_vector.as_ref()) {
            if vector.read(self)?.is_none() {
                let file = vector.file().unwrap_or(DELTA_LOG_DIR.into());
                return Err(self.damaged(&file, "a deletion vector is missing or altered"));
            }
        }
        Ok(())
    }
}
