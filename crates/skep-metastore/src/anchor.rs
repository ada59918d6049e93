//! A directory that is held open, and a path that leads to it wherever it is moved.
//!
//! RocksDB knows its files only by path, and creates and removes them on its own threads. Given the
//! usual path, it would do that in a backup that has been put in its store's place.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use skep_core::{Error, ErrorKind, Result};

use crate::home;

pub(crate) struct Anchor {
    dir: File,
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
        Ok(Self { dir, name: name.into(), path: if works { held } else { name.into() } })
    }

    /// Its inode and the moment of its creation, which a rename keeps and no copy has. Where the file system
    /// does not record that moment, the path has to do.
    pub(crate) fn instance(&self) -> Result<String> {
        let metadata = self.dir.metadata().map_err(home::failed(&self.name))?;
        let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Ok(match born.filter(|born| !born.is_zero()) {
            Some(born) => format!("{}-{}", metadata.ino(), born.as_nanos()),
            None => format!("{}-{}", metadata.ino(), self.name.display()),
        })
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
