//! Room on the disk that is kept for when there is no other.
//!
//! Opening the store writes a few files, and a table is dropped by a commit. So on a full disk the owner
//! gives the reserve up. It must have it back before any table grows, or new rows would use it up.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use skep_core::{Error, ErrorKind, Result, error};

const SIZE: u64 = 1 << 20;
const STEP: u64 = 4 << 10;

fn is_full(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// As [`is_full`]. RocksDB gives the cause only as text.
pub(crate) fn says_full(error: &Error) -> bool {
    let text = error.to_string().to_lowercase();
    error.kind() == ErrorKind::Io
        && ["no space left on device", "quota exceeded"].iter().any(|cause| text.contains(cause))
}

/// An empty file that has blocks all the same, so that copies and archives do not grow by it.
#[derive(Clone)]
pub(crate) struct Reserve(pub(crate) PathBuf);

impl Reserve {
    pub(crate) fn is_needed(&self) -> bool {
        let disk = self.0.parent().and_then(|dir| statvfs(dir).ok());
        disk.is_some_and(|it| it.f_blocks > 0 && it.f_bavail.saturating_mul(it.f_frsize) < SIZE)
    }

    pub(crate) fn give_up(&self) {
        let _ = fs::remove_file(&self.0);
    }

    /// Takes all of it or none. It fails only for lack of room: some file systems can reserve nothing.
    pub(crate) fn take(&self) -> Result<()> {
        if fs::metadata(&self.0).is_ok_and(|file| file.blocks() * 512 >= SIZE) {
            return Ok(());
        }
        let Some(cause) = self.grow_by(SIZE).err().filter(is_full) else { return Ok(()) };
        self.give_up();
        Err(error!(
            Io,
            "cannot write {}: {cause}; DROP TABLE … PURGE and VACUUM can make room",
            self.0.display()
        ))
    }

    /// Keeps what is left of it from whatever else is filling the disk.
    pub(crate) fn take_what_fits(&self) {
        if self.take().is_err() {
            let _ = self.grow_by(STEP);
        }
    }

    fn grow_by(&self, step: u64) -> io::Result<()> {
        let file = File::options().append(true).create(true).open(&self.0)?;
        (0..SIZE / step)
            .try_for_each(|at| Ok(fallocate(&file, FallocateFlags::KEEP_SIZE, at * step, step)?))
    }
}
