//! An object store in memory: flat keys, no rename, and uploads that outlive their writers. It is reached
//! from a [`Process`], so the machine's hook can fail its requests, but no crash takes anything from it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bytes::Bytes;
use skep_core::{Listed, Result, bail, error};
use skep_storage::objects::{Fetched, ObjectService, Pending, Upload, split};

use crate::{Machine, Op, Process, Verdict};

/// The one bucket that there is.
pub const BUCKET: &str = "s3://lake";
const LEAST_PART_BYTES: usize = 5 << 20;

#[derive(Default)]
pub(crate) struct Objects {
    /// By path, with the number of the write that made each.
    stored: BTreeMap<String, (Bytes, u64)>,
    /// Paths that were removed. Their directories are still listed, as SeaweedFS does for a while.
    removed: BTreeSet<String>,
    uploads: BTreeMap<String, (String, BTreeMap<usize, Bytes>)>,
    writes: u64,
    is_versioned: bool,
}

impl Objects {
    fn store(&mut self, path: &str, bytes: Bytes) {
        self.writes += 1;
        self.stored.insert(path.into(), (bytes, self.writes));
    }

    fn find(&self, path: &str) -> Result<&(Bytes, u64)> {
        self.stored.get(path).ok_or_else(|| error!(NotFound, "there is no object {path}"))
    }

    fn parts(&mut self, upload: &Upload) -> Result<&mut BTreeMap<usize, Bytes>> {
        let found = self.uploads.get_mut(&upload.id).map(|(_, parts)| parts);
        found.ok_or_else(|| error!(NotFound, "there is no upload of {}", upload.path))
    }

    fn under(&self, dir: &str) -> impl Iterator<Item = (&str, u64)> {
        let prefix = format!("{}/", dir.trim_end_matches('/'));
        let from = self.stored.range(prefix.clone()..);
        from.map_while(move |(path, (bytes, _))| {
            Some((path.strip_prefix(&prefix)?, bytes.len() as u64))
        })
    }
}

fn listed(name: &str, is_dir: bool, size: u64) -> Listed {
    Listed { name: name.into(), is_dir, is_link: false, size, modified: 0 }
}

impl Machine {
    /// The paths of the objects under `dir`, relative to it.
    pub fn objects_in(&self, dir: &str) -> Vec<String> {
        self.with_objects(|objects| objects.under(dir).map(|(name, _)| name.into()).collect())
    }

    /// The paths of the unfinished uploads.
    pub fn uploads(&self) -> Vec<String> {
        self.with_objects(|objects| {
            objects.uploads.values().map(|(path, _)| path.clone()).collect()
        })
    }

    /// Makes the bucket say that it keeps old versions.
    pub fn turn_versioning_on(&self) {
        self.with_objects(|objects| objects.is_versioned = true);
    }
}

impl Process {
    fn request<T>(
        &self,
        op: Op,
        path: &str,
        bytes: usize,
        effect: impl FnOnce(&mut Objects) -> Result<T>,
    ) -> Result<T> {
        if Some(split(path)?.0) != BUCKET.strip_prefix("s3://") {
            bail!(Io, "the bucket of {path} does not exist");
        }
        self.on_objects(op, path, bytes as u64, |objects, _| effect(objects))
    }
}

/// A request counts as the call on a disk that does the same: a put, like the end of an upload, is `SyncFile`.
impl ObjectService for Process {
    fn size(&self, path: &str) -> Result<u64> {
        self.request(Op::Open, path, 0, |objects| Ok(objects.find(path)?.0.len() as u64))
    }

    fn get(&self, path: &str, range: Option<Range<u64>>) -> Pending<Fetched> {
        let range = range.map(|range| range.start as usize..range.end as usize);
        let answer =
            self.request(Op::Read, path, range.as_ref().map_or(0, Range::len), |objects| {
                let (all, write) = objects.find(path)?;
                let bytes = match &range {
                    Some(range) if range.start >= all.len() => {
                        bail!(Conflict, "{path} is too short")
                    }
                    Some(range) => all.slice(range.start..range.end.min(all.len())),
                    None => all.clone(),
                };
                Ok(Fetched { bytes, size: all.len() as u64, tag: Some(write.to_string()) })
            });
        Box::new(|| answer)
    }

    fn put(&self, path: &str, bytes: Bytes, replaces: bool) -> Result<()> {
        self.request(Op::SyncFile, path, bytes.len(), |objects| {
            if !replaces && objects.stored.contains_key(path) {
                bail!(AlreadyExists, "{path} exists");
            }
            objects.store(path, bytes);
            Ok(())
        })
    }

    fn list_level(&self, dir: &str) -> Result<Vec<Listed>> {
        let prefix = format!("{}/", dir.trim_end_matches('/'));
        self.request(Op::List, dir, 0, |objects| {
            let removed = objects.removed.iter().filter_map(|path| path.strip_prefix(&prefix));
            let names = objects.under(dir).map(|(name, _)| name).chain(removed);
            let dirs = BTreeSet::from_iter(names.filter_map(|name| Some(name.split_once('/')?.0)));
            let files = objects.under(dir).filter(|(name, _)| !name.contains('/'));
            let files = files.map(|(name, size)| listed(name, false, size));
            Ok(files.chain(dirs.into_iter().map(|name| listed(name, true, 0))).collect())
        })
    }

    fn list_deep(&self, dir: &str, most: usize) -> Result<Vec<Listed>> {
        self.request(Op::List, dir, 0, |objects| {
            let found = objects.under(dir).take(most);
            Ok(found.map(|(name, size)| listed(name.trim_end_matches('/'), false, size)).collect())
        })
    }

    fn delete(&self, paths: Vec<String>) -> Result<()> {
        let Some(first) = paths.first() else { return Ok(()) };
        self.on_objects(Op::Remove, first, 0, |objects, verdict| {
            for path in
                &paths[..if verdict == Verdict::Tear { paths.len() / 2 } else { paths.len() }]
            {
                objects.removed.extend(objects.stored.remove(path).map(|_| path.clone()));
            }
            Ok(())
        })
    }

    fn delete_marker(&self, dir: &str) -> Result<()> {
        self.delete(vec![format!("{dir}/")])
    }

    fn begin_upload(&self, path: &str) -> Result<Upload> {
        self.request(Op::Create, path, 0, |objects| {
            objects.writes += 1;
            let id = objects.writes.to_string();
            objects.uploads.insert(id.clone(), (path.into(), BTreeMap::new()));
            Ok(Upload { path: path.into(), id })
        })
    }

    fn upload_part(&self, upload: &Upload, index: usize, bytes: Bytes) -> Pending<String> {
        let answer = self.request(Op::Write, &upload.path, bytes.len(), |objects| {
            objects.parts(upload)?.insert(index, bytes);
            Ok(index.to_string())
        });
        Box::new(|| answer)
    }

    fn complete_upload(&self, upload: &Upload, receipts: Vec<String>) -> Result<()> {
        self.request(Op::SyncFile, &upload.path, 0, |objects| {
            let parts = objects.parts(upload)?.clone();
            let has_small_part =
                parts.values().rev().skip(1).any(|part| part.len() < LEAST_PART_BYTES);
            if has_small_part || !parts.keys().map(usize::to_string).eq(receipts) {
                bail!(Io, "the parts of {} are not in order", upload.path);
            }
            objects.uploads.remove(&upload.id);
            objects.store(&upload.path, Vec::from_iter(parts.into_values()).concat().into());
            Ok(())
        })
    }

    fn abort_upload(&self, upload: &Upload) -> Result<()> {
        self.request(Op::Remove, &upload.path, 0, |objects| {
            objects.parts(upload)?;
            objects.uploads.remove(&upload.id);
            Ok(())
        })
    }

    fn uploads(&self, prefix: &str) -> Result<Vec<Upload>> {
        self.request(Op::List, prefix, 0, |objects| {
            let found = objects.uploads.iter().filter(|(_, (path, _))| path.starts_with(prefix));
            Ok(found.map(|(id, (path, _))| Upload { path: path.clone(), id: id.clone() }).collect())
        })
    }

    fn is_versioned(&self, path: &str) -> Result<bool> {
        self.request(Op::Exists, path, 0, |objects| Ok(objects.is_versioned))
    }
}
