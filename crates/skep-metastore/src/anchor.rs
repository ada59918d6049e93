//! A directory that is held open, and a path that leads to it wherever it is moved.
//!
//! RocksDB knows its files only by path, and creates and removes them on its own threads. Given the
//! usual path, it would do that in a backup that has been put in its store's place.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use skep_core::{Error, ErrorKind, Result};

use crate::home;

pub(crate) struct Anchor {
    _dir: File,
    /// Where it was when it was opened, for messages.
    pub(crate) name: PathBuf,
    /// The same as `name` if `/proc` is not mounted.
    pub(crate) path: PathBuf,
}

impl Anchor {
    pub(crate) fn at(name: &Path) -> Result<Self> {
        let dir = File::open(name).map_err(home::failed(name))?;
        let held = PathBuf::from(format!("/proc/self/fd/{}", dir.as_raw_fd()));
        let works = home::is_same_file(dir.metadata(), fs::metadata(&held));
        Ok(Self { _dir: dir, name: name.into(), path: if works { held } else { name.into() } })
    }

    /// RocksDB's error as ours, with the paths that the user knows.
    pub(crate) fn failed(&self) -> impl Fn(rocksdb::Error) -> Error {
        move |cause| {
            use rocksdb::ErrorKind::{Corruption, InvalidArgument, NotFound};
            let damaged = cause.as_ref().contains("No such file")
                || matches!(cause.kind(), Corruption | InvalidArgument | NotFound);
            let kind = if damaged { ErrorKind::Damaged } else { ErrorKind::Io };
            let name = self.name.to_string_lossy();
            let cause = cause.as_ref().replace(&*self.path.to_string_lossy(), &name);
            Error::new(kind, format!("the metastore at {name}: {cause}"))
        }
    }
}
