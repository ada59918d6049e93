//! The requests that an object store answers.

use std::ops::Range;

use bytes::Bytes;
use skep_core::{Listed, Result};

/// A request that is under way. Calling it waits for the answer.
pub type Pending<T> = Box<dyn FnOnce() -> Result<T> + Send>;

/// Bytes of an object.
pub struct Fetched {
    /// Those that were asked for, as far as it has them.
    pub bytes: Bytes,
    /// The size of all of it.
    pub size: u64,
    /// Changes when it is replaced.
    pub tag: Option<String>,
}

/// A multipart upload. No listing of objects shows it until it is completed.
#[derive(Clone, Debug)]
pub struct Upload {
    /// The object that it is to become.
    pub path: String,
    /// What the store calls it.
    pub id: String,
}

/// A flat store of objects that are written whole. Paths are `s3://bucket/key`.
///
/// A request may be carried out twice, and one that fails may have been carried out. `NotFound` is only
/// for an object or an upload: a missing bucket, like any refusal, is `Io`.
pub trait ObjectService: Send + Sync {
    /// An object's size.
    fn size(&self, path: &str) -> Result<u64>;

    /// An object or a part of it. `Conflict` if it ends before that part begins.
    fn get(&self, path: &str, range: Option<Range<u64>>) -> Pending<Fetched>;

    /// Stores an object. Unless it `replaces`, `AlreadyExists` if there is one.
    fn put(&self, path: &str, bytes: Bytes, replaces: bool) -> Result<()>;

    /// The objects directly in `dir`, and the first part of each deeper key as a directory. Some
    /// stores go on listing a directory for a while after its last object has gone.
    fn list_level(&self, dir: &str) -> Result<Vec<Listed>>;

    /// The objects at any depth in `dir`, until there are `most`. A folder marker, whose key ends with
    /// `/`, is listed without that.
    fn list_deep(&self, dir: &str, most: usize) -> Result<Vec<Listed>>;

    /// Removes objects of one bucket. A missing one is no error.
    fn delete(&self, paths: Vec<String>) -> Result<()>;

    /// Removes a directory's folder marker, if it has one.
    fn delete_marker(&self, dir: &str) -> Result<()>;

    /// Starts an upload.
    fn begin_upload(&self, path: &str) -> Result<Upload>;

    /// Sends the part with this index, from 0, and returns its receipt.
    fn upload_part(&self, upload: &Upload, index: usize, bytes: Bytes) -> Pending<String>;

    /// Makes an object of the parts, in place of any that is there.
    fn complete_upload(&self, upload: &Upload, receipts: Vec<String>) -> Result<()>;

    /// Discards an upload's parts.
    fn abort_upload(&self, upload: &Upload) -> Result<()>;

    /// The unfinished uploads whose paths begin with `prefix`.
    fn uploads(&self, prefix: &str) -> Result<Vec<Upload>>;

    /// Whether the bucket of `path` is known to keep the versions of objects that are removed.
    fn is_versioned(&self, path: &str) -> Result<bool>;
}
