//! Local and `s3://` paths behind one [`Storage`].

use std::sync::Arc;

use bytes::Bytes;
use skep_core::{Listed, ReadFile, Result, Storage, WriteFile, error, is_s3};

use crate::objects::{self, ObjectService, ObjectStorage};
use crate::{LocalStorage, StorageOptions, check_is_local};

/// Hands each call to the storage that its path is in.
pub struct AnyStorage {
    local: Option<Arc<dyn Storage>>,
    objects: Option<Arc<dyn Storage>>,
}

impl AnyStorage {
    /// The local file system, and the S3 endpoint that the options and the environment describe. Nothing
    /// is started or contacted until an `s3://` path is used.
    #[cfg(feature = "s3")]
    pub fn open(options: &StorageOptions) -> Result<Self> {
        Ok(Self::new(Arc::new(LocalStorage), Arc::new(crate::s3::S3::new(options)?)))
    }

    /// The local file system.
    #[cfg(not(feature = "s3"))]
    pub fn open(options: &StorageOptions) -> Result<Self> {
        match options.given()?.keys().next() {
            Some(name) => Err(error!(Invalid, "the storage option {name} {NEEDS_FEATURE}")),
            None => Ok(Self { local: Some(Arc::new(LocalStorage)), objects: None }),
        }
    }

    /// Any disk and any object store.
    pub fn new(local: Arc<dyn Storage>, objects: Arc<dyn ObjectService>) -> Self {
        Self { local: Some(local), objects: Some(Arc::new(ObjectStorage::new(objects))) }
    }

    /// Only the `s3://` paths of `storage`, for a client that does not have its server's disk.
    pub fn without_disk(storage: Arc<dyn Storage>) -> Self {
        Self { local: None, objects: Some(storage) }
    }

    fn at(&self, path: &str) -> Result<&dyn Storage> {
        if is_s3(path) {
            return self
                .objects
                .as_deref()
                .ok_or_else(|| error!(Invalid, "{path} {NEEDS_FEATURE}"));
        }
        match self.local.as_deref() {
            Some(local) => Ok(local),
            None => check_is_local(path).and(Err(error!(
                Invalid,
                "{path} is not in S3, and this machine does not share the server's disk"
            ))),
        }
    }

    /// The object store refuses a rename, whichever end is in it.
    fn between(&self, from: &str, to: &str) -> Result<&dyn Storage> {
        self.at(if is_s3(to) { to } else { from })
    }
}

const NEEDS_FEATURE: &str = "needs S3, and this build of Skep lacks the cargo feature `s3`";

impl Storage for AnyStorage {
    fn open(&self, path: &str) -> Result<Arc<dyn ReadFile>> {
        self.at(path)?.open(path)
    }

    fn open_sized(&self, path: &str, size: u64) -> Result<Arc<dyn ReadFile>> {
        self.at(path)?.open_sized(path, size)
    }

    fn read_whole(&self, path: &str) -> Result<Option<Bytes>> {
        self.at(path)?.read_whole(path)
    }

    fn create(&self, path: &str) -> Result<Box<dyn WriteFile>> {
        self.at(path)?.create(path)
    }

    fn create_dir(&self, path: &str) -> Result<bool> {
        self.at(path)?.create_dir(path)
    }

    fn sync_dir(&self, path: &str) -> Result<()> {
        self.at(path)?.sync_dir(path)
    }

    fn list(&self, path: &str) -> Result<Vec<Listed>> {
        self.at(path)?.list(path)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.between(from, to)?.rename(from, to)
    }

    fn rename_new(&self, from: &str, to: &str) -> Result<()> {
        self.between(from, to)?.rename_new(from, to)
    }

    fn remove_file(&self, path: &str) -> Result<()> {
        self.at(path)?.remove_file(path)
    }

    fn remove_dir_all(&self, path: &str) -> Result<()> {
        self.at(path)?.remove_dir_all(path)
    }

    fn remove_empty_dir(&self, path: &str) -> Result<bool> {
        self.at(path)?.remove_empty_dir(path)
    }

    fn resolve(&self, path: &str) -> Result<String> {
        objects::resolve(path).unwrap_or_else(|| self.at(path)?.resolve(path))
    }

    fn exists(&self, path: &str) -> Result<bool> {
        self.at(path)?.exists(path)
    }

    fn has_file(&self, path: &str) -> Result<bool> {
        self.at(path)?.has_file(path)
    }

    fn put_object(&self, path: &str, bytes: &[u8], replaces: bool) -> Result<()> {
        self.at(path)?.put_object(path, bytes, replaces)
    }

    fn staged(&self, path: &str) -> Option<Arc<dyn Storage>> {
        self.at(path).ok()?.staged(path)
    }

    fn unfinished_uploads(&self, dir: &str) -> Result<Vec<String>> {
        self.at(dir)?.unfinished_uploads(dir)
    }

    fn abort_upload(&self, path: &str) -> Result<()> {
        self.at(path)?.abort_upload(path)
    }

    fn keeps_removed(&self, path: &str) -> Result<bool> {
        self.at(path)?.keeps_removed(path)
    }
}
