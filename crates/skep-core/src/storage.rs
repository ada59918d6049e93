use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::{Millis, Result, bail};

/// How a resolved path in an object store begins.
pub const S3_SCHEME: &str = "s3://";

/// Where table files live. Paths are absolute and use `/`. Every error names its path.
///
/// Nothing is durable until it is synced: a file's bytes by [`WriteFile::finish`], and a name's
/// creation, renaming or removal by [`sync_dir`](Storage::sync_dir) on its parent. Syncs and
/// their thin wrappers track their callers, by which the simulator tells one from another.
///
/// Where a path [`is_s3`] there are no links and no renames, a directory is there only while something
/// is in it, and a file appears, whole and durable, when it is finished.
pub trait Storage: Send + Sync {
    /// Opens a file for reading. `NotFound` if there is none.
    fn open(&self, path: &str) -> Result<Arc<dyn ReadFile>>;

    /// Opens a file that should have this size. An object store takes that on trust until the first
    /// read, which is `NotFound` or a `Conflict` if it was wrong.
    fn open_sized(&self, path: &str, _size: u64) -> Result<Arc<dyn ReadFile>> {
        self.open(path)
    }

    /// All of a small file, or `None` if there is no such file.
    fn read_whole(&self, path: &str) -> Result<Option<Bytes>> {
        if !self.exists(path)? {
            return Ok(None);
        }
        let file = self.open(path)?;
        file.read(0..file.size()).map(Some)
    }

    /// Creates a file. `AlreadyExists` if there is one, since files are never changed. An object store
    /// says so only when the file is finished.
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

    /// As [`exists`](Self::exists), for the path of a file. That saves an object store a listing.
    fn has_file(&self, path: &str) -> Result<bool> {
        self.exists(path)
    }

    /// Stores an object in one step, for which a disk needs a rename. Unless it `replaces`, `AlreadyExists`
    /// if another is at `path`, whoever puts it there meanwhile.
    fn put_object(&self, path: &str, _bytes: &[u8], _replaces: bool) -> Result<()> {
        bail!(Invalid, "{path} is not in an object store")
    }

    /// A view of the object store at `path` in which finished files stay out of sight until a directory
    /// above them is synced, and are discarded if the view is dropped first. `None` for a disk.
    fn staged(&self, _path: &str) -> Option<Arc<dyn Storage>> {
        None
    }

    /// The paths under `dir` of the objects that are being uploaded or staged, or were when their writer
    /// died. No listing shows them. [`remove_dir_all`](Self::remove_dir_all) discards them.
    fn unfinished_uploads(&self, _dir: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Discards one of those. A missing one is no error.
    fn abort_upload(&self, _path: &str) -> Result<()> {
        Ok(())
    }

    /// Whether what is removed at `path` is known to be kept as an old version.
    fn keeps_removed(&self, _path: &str) -> Result<bool> {
        Ok(false)
    }
}

/// An open file that any thread can read.
pub trait ReadFile: Send + Sync {
    /// The size in bytes.
    fn size(&self) -> u64;

    /// Exactly these bytes. `Damaged` if the file ends before them.
    fn read(&self, range: Range<u64>) -> Result<Bytes>;

    /// The bytes of each range. An object store joins those that lie close, and asks for them at once.
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        ranges.iter().map(|range| self.read(range.clone())).collect()
    }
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

/// Whether a resolved path is in an object store.
pub fn is_s3(path: &str) -> bool {
    path.starts_with(S3_SCHEME)
}

/// Whether a stored location is a whole path, and not one relative to the warehouse.
pub fn is_absolute(location: &str) -> bool {
    location.starts_with('/') || is_s3(location)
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
