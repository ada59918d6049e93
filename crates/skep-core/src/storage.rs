use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::{Millis, Result};

/// Where table files live. Paths are absolute and use `/`. Every error names its path.
///
/// Nothing is durable until it is synced: a file's bytes by [`WriteFile::finish`], and a name's
/// creation, renaming or removal by [`sync_dir`](Storage::sync_dir) on its parent. Syncs and
/// their thin wrappers track their callers, by which the simulator tells one from another.
pub trait Storage: Send + Sync {
    /// Opens a file for reading. `NotFound` if there is none.
    fn open(&self, path: &str) -> Result<Arc<dyn ReadFile>>;

    /// Creates a file. `AlreadyExists` if there is one, since files are never changed.
    fn create(&self, path: &str) -> Result<Box<dyn WriteFile>>;

    /// Creates a directory, and says `false` if it was there. `NotFound` if its parent is not.
    fn create_dir(&self, path: &str) -> Result<bool>;

    /// Makes the directory's list of names durable.
    #[track_caller]
    fn sync_dir(&self, path: &str) -> Result<()>;

    /// The directory's entries, by name. `NotFound` if there is no such directory.
    fn list(&self, path: &str) -> Result<Vec<Listed>>;

    /// Renames a file or a directory in one step. A file replaces any at `to`. `Invalid` if `to` is on
    /// another file system.
    fn rename(&self, from: &str, to: &str) -> Result<()>;

    /// Renames a file in one step. `AlreadyExists` if anything is at `to`, whoever puts it there meanwhile.
    fn rename_new(&self, from: &str, to: &str) -> Result<()>;

    /// Removes a file or a link. A missing one is no error.
    fn remove_file(&self, path: &str) -> Result<()>;

    /// Removes a directory and all in it, following no link. A missing one is no error.
    fn remove_dir_all(&self, path: &str) -> Result<()>;

    /// Removes a directory if it is empty, and says whether it is gone.
    fn remove_empty_dir(&self, path: &str) -> Result<bool>;

    /// The one spelling of a path, free of links and `..`. Its last parts need not exist.
    fn resolve(&self, path: &str) -> Result<String> {
        Ok(path.into())
    }

    /// Whether anything is at the path, be it only a link to nothing.
    fn exists(&self, path: &str) -> Result<bool>;
}

/// An open file that any thread can read.
pub trait ReadFile: Send + Sync {
    /// The size in bytes.
    fn size(&self) -> u64;

    /// Exactly these bytes. `Damaged` if the file ends before them.
    fn read(&self, range: Range<u64>) -> Result<Bytes>;
}

/// A file being written.
pub trait WriteFile: Write + Send {
    /// Makes the bytes durable and closes the file.
    #[track_caller]
    fn finish(self: Box<Self>) -> Result<()>;
}

/// One entry of a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// The name within the directory.
    pub name: String,
    /// Whether it is a directory, or a link to one.
    pub is_dir: bool,
    /// Whether it is a symbolic link.
    pub is_link: bool,
    /// A file's size in bytes.
    pub size: u64,
    /// When it was last written, or 0 if that is not known.
    pub modified: Millis,
}

/// `relative` under `parent`. Either may be empty.
pub fn join(parent: &str, relative: &str) -> String {
    if parent.is_empty() || relative.is_empty() || parent.ends_with('/') {
        format!("{parent}{relative}")
    } else {
        format!("{parent}/{relative}")
    }
}

/// Whether the path `inner` is `outer` or lies in it.
pub fn is_within(inner: &str, outer: &str) -> bool {
    let rest = inner.strip_prefix(outer);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || outer.ends_with('/'))
}

/// Whether one of two paths is the other or lies in it.
pub fn overlap(a: &str, b: &str) -> bool {
    is_within(a, b) || is_within(b, a)
}

/// Whether a relative path names something below the directory that it starts from, and only that.
pub fn is_inner_path(path: &str) -> bool {
    path.split('/').all(|name| !matches!(name, "" | "." | ".."))
}
