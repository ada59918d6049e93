//! [`Storage`] on an object store, which has neither directories nor renames.
//!
//! **A directory** is there while an object is under it. Creating one writes nothing, so what must
//! exist while it is empty holds an object: a table its owner file, and a plain folder [`FOLDER_MARK`],
//! which no listing shows.
//!
//! **A file** appears whole, and is durable, when it is finished. That serves where a disk needs a
//! rename. Files that are to appear together are [staged](Storage::staged): each is uploaded in parts,
//! and the uploads are completed at once.
//!
//! **A request may be repeated** when its answer is lost. So creating an object that is already there
//! with the very same bytes succeeds, and so does completing an upload that is already an object.

mod path;
mod reader;
mod service;
mod writer;

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
pub(crate) use path::resolve;
pub use path::split;
pub use service::{Fetched, ObjectService, Pending, Upload};
use skep_core::{Listed, ReadFile, Result, Storage, WriteFile, bail, if_found, is_within, join};

use self::reader::ObjectReader;
use self::writer::{Multipart, ObjectWriter, Stage, put};
use crate::map_requests;

/// The name of the empty object that keeps a folder in being.
pub const FOLDER_MARK: &str = ".skep-folder";
/// The most keys that S3 lists in one answer.
const PAGE: usize = 1000;

/// Whether it stands for its directory: our mark, or another program's marker.
fn is_mark(entry: &Listed) -> bool {
    entry.name.is_empty() || entry.name == FOLDER_MARK
}

pub(crate) struct ObjectStorage {
    service: Arc<dyn ObjectService>,
    stage: Option<Stage>,
}

impl ObjectStorage {
    pub(crate) fn new(service: Arc<dyn ObjectService>) -> Self {
        Self { service, stage: None }
    }

    fn has_objects(&self, dir: &str) -> Result<bool> {
        Ok(!self.service.list_deep(dir, 1)?.is_empty())
    }

    /// The directories among the entries of `dir` that hold no object. One page settles most.
    fn ghosts(&self, dir: &str, entries: &[Listed]) -> Result<BTreeSet<String>> {
        let mut doubtful =
            Vec::from_iter(entries.iter().filter(|it| it.is_dir).map(|it| it.name.clone()));
        if doubtful.is_empty() {
            return Ok(BTreeSet::new());
        }
        let page = self.service.list_deep(dir, PAGE)?;
        let seen = BTreeSet::from_iter(page.iter().filter_map(|it| it.name.split('/').next()));
        doubtful.retain(|name| !seen.contains(name.as_str()));
        if page.len() < PAGE {
            return Ok(doubtful.into_iter().collect());
        }
        let if_empty =
            |name: &String| Ok((!self.has_objects(&join(dir, name))?).then(|| name.clone()));
        Ok(map_requests(dir, &doubtful, if_empty)?.into_iter().flatten().collect())
    }

    fn remove_listed(&self, dir: &str, objects: &[Listed]) -> Result<()> {
        let named = objects.iter().filter(|object| !object.name.is_empty());
        self.service.delete(named.map(|object| join(dir, &object.name)).collect())?;
        // A listing does not tell a folder marker from an empty file.
        let mut empty =
            objects.iter().rev().filter(|it| it.size == 0 && !it.name.ends_with(FOLDER_MARK));
        empty.try_for_each(|object| self.service.delete_marker(&join(dir, &object.name)))
    }

    fn abort(&self, uploads: &[Upload]) -> Result<()> {
        uploads.iter().try_for_each(|upload| if_found(self.service.abort_upload(upload)).map(drop))
    }

    fn uploads_in(&self, dir: &str) -> Result<Vec<Upload>> {
        let prefix = format!("{}/", dir.trim_end_matches('/'));
        let mut uploads = self.service.uploads(&prefix)?;
        uploads.retain(|upload| upload.path.starts_with(&prefix));
        Ok(uploads)
    }
}

impl Storage for ObjectStorage {
    fn open(&self, path: &str) -> Result<Arc<dyn ReadFile>> {
        self.open_sized(path, self.service.size(path)?)
    }

    fn open_sized(&self, path: &str, size: u64) -> Result<Arc<dyn ReadFile>> {
        Ok(Arc::new(ObjectReader::new(self.service.clone(), path, size)))
    }

    fn read_whole(&self, path: &str) -> Result<Option<Bytes>> {
        Ok(if_found(self.service.get(path, None)())?.map(|fetched| fetched.bytes))
    }

    fn create(&self, path: &str) -> Result<Box<dyn WriteFile>> {
        split(path)?;
        Ok(Box::new(ObjectWriter::new(self.service.clone(), path, self.stage.clone())))
    }

    fn create_dir(&self, path: &str) -> Result<bool> {
        Ok(!self.has_objects(path)?)
    }

    fn sync_dir(&self, path: &str) -> Result<()> {
        let Some(stage) = &self.stage else { return Ok(()) };
        let is_due = |staged: &mut Multipart| is_within(&staged.upload.path, path);
        let due =
            Vec::from_iter(stage.lock().extract_if(.., is_due).map(|it| Mutex::new(Some(it))));
        map_requests(path, &due, |staged| {
            staged.lock().take().map_or(Ok(()), Multipart::complete)
        })?;
        Ok(())
    }

    fn list(&self, path: &str) -> Result<Vec<Listed>> {
        let mut entries = self.service.list_level(path)?;
        let ghosts = self.ghosts(path, &entries)?;
        if !ghosts.is_empty() {
            // One may have been cleaned away just now, and then what replaced it must be listed.
            entries = self.service.list_level(path)?;
            entries.retain(|entry| !(entry.is_dir && ghosts.contains(&entry.name)));
        }
        if entries.is_empty() {
            bail!(NotFound, "cannot list {path}: there is no object under it");
        }
        entries.retain(|entry| !is_mark(entry));
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        bail!(Invalid, "cannot rename {from} to {to}: S3 has no rename")
    }

    fn rename_new(&self, from: &str, to: &str) -> Result<()> {
        self.rename(from, to)
    }

    fn remove_file(&self, path: &str) -> Result<()> {
        self.service.delete(vec![path.into()])
    }

    fn remove_dir_all(&self, path: &str) -> Result<()> {
        // First, or one could become an object after the listing.
        self.abort(&self.uploads_in(path)?)?;
        self.remove_listed(path, &self.service.list_deep(path, usize::MAX)?)
    }

    fn remove_empty_dir(&self, path: &str) -> Result<bool> {
        let first = self.service.list_deep(path, 3)?;
        let is_empty = first.iter().all(is_mark);
        if is_empty { self.remove_listed(path, &first).map(|()| true) } else { Ok(false) }
    }

    fn exists(&self, path: &str) -> Result<bool> {
        Ok(self.has_objects(path)? || self.has_file(path)?)
    }

    fn has_file(&self, path: &str) -> Result<bool> {
        Ok(!split(path)?.1.is_empty() && if_found(self.service.size(path))?.is_some())
    }

    fn put_object(&self, path: &str, bytes: &[u8], replaces: bool) -> Result<()> {
        put(&*self.service, path, Bytes::copy_from_slice(bytes), replaces)
    }

    fn staged(&self, _path: &str) -> Option<Arc<dyn Storage>> {
        Some(Arc::new(Self { service: self.service.clone(), stage: Some(Stage::default()) }))
    }

    fn unfinished_uploads(&self, dir: &str) -> Result<Vec<String>> {
        let paths =
            BTreeSet::from_iter(self.uploads_in(dir)?.into_iter().map(|upload| upload.path));
        Ok(paths.into_iter().collect())
    }

    fn abort_upload(&self, path: &str) -> Result<()> {
        let mut uploads = self.service.uploads(path)?;
        uploads.retain(|upload| upload.path == path);
        self.abort(&uploads)
    }

    fn keeps_removed(&self, path: &str) -> Result<bool> {
        self.service.is_versioned(path)
    }
}
