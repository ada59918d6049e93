//! S3 and the stores that speak its protocol, through `object_store`.

mod bucket;
mod client;
mod config;
mod transport;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutMode};
use skep_core::{Error, ErrorKind, Listed, Result, S3_SCHEME};

use self::bucket::Bucket;
use self::client::Client;
use self::config::Config;
use self::transport::Failure;
use crate::StorageOptions;
use crate::objects::{Fetched, ObjectService, Pending, Upload, split};
use crate::options::Values;

pub(crate) struct S3 {
    values: Values,
    client: OnceLock<Result<Client>>,
    has_warned_of_uploads: AtomicBool,
}

/// `None` if the store does not offer the request to these keys.
fn if_offered<T>(answer: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match answer {
        Err(error) if Failure::behind(&error).is_some_and(Failure::is_not_offered) => Ok(None),
        answer => answer.map(Some),
    }
}

impl S3 {
    /// A bad option is refused at once. A bad variable matters only to those who use S3.
    pub(crate) fn new(options: &StorageOptions) -> Result<Self> {
        Config::parse(options.given()?)?;
        let values = options.with_variables(|name| std::env::var(name).ok())?;
        Ok(Self { values, client: OnceLock::new(), has_warned_of_uploads: AtomicBool::new(false) })
    }

    /// Starts a request about the key of `path`.
    fn start<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        action: &str,
        path: &str,
        request: impl FnOnce(Arc<Bucket>, Path) -> F,
    ) -> Pending<T> {
        let subject = format!("cannot {action} {path}");
        let started = split(path).and_then(|(bucket, key)| {
            let client =
                self.client.get_or_init(|| Client::start(Config::parse(self.values.clone())?));
            let client = client.as_ref().map_err(Error::clone);
            // To the cleaner, any other kind would say something about the files.
            let as_io = |why: &dyn std::fmt::Display| {
                Error::new(ErrorKind::Io, format!("{subject}: {why}"))
            };
            let client = client.map_err(|why| as_io(&why))?;
            let bucket = client.bucket(bucket).map_err(|why| as_io(&why))?;
            Ok(client.spawn(request(bucket, Path::parse(key).map_err(|why| as_io(&why))?)))
        });
        Box::new(move || started?().map_err(|why| why.context(subject)))
    }

    fn list(&self, dir: &str, is_deep: bool, most: usize) -> Result<Vec<Listed>> {
        self.start("list", dir, |bucket, key| async move {
            bucket.list(key.as_ref(), is_deep, most).await
        })()
    }
}

impl ObjectService for S3 {
    fn size(&self, path: &str) -> Result<u64> {
        self.start(
            "open",
            path,
            |bucket, key| async move { Ok(bucket.store.head(&key).await?.size) },
        )()
    }

    fn get(&self, path: &str, range: Option<Range<u64>>) -> Pending<Fetched> {
        self.start("read", path, |bucket, key| async move {
            let options = GetOptions { range: range.map(Into::into), ..GetOptions::default() };
            let answer = bucket.store.get_opts(&key, options).await?;
            let (size, tag) = (answer.meta.size, answer.meta.e_tag.clone());
            Ok(Fetched { bytes: answer.bytes().await?, size, tag })
        })
    }

    fn put(&self, path: &str, bytes: Bytes, replaces: bool) -> Result<()> {
        let mode = if replaces { PutMode::Overwrite } else { PutMode::Create };
        self.start("create", path, |bucket, key| async move {
            bucket.store.put_opts(&key, bytes.into(), mode.into()).await.map(drop)
        })()
    }

    fn list_level(&self, dir: &str) -> Result<Vec<Listed>> {
        self.list(dir, false, usize::MAX)
    }

    fn list_deep(&self, dir: &str, most: usize) -> Result<Vec<Listed>> {
        self.list(dir, true, most)
    }

    fn delete(&self, paths: Vec<String>) -> Result<()> {
        let Some(first) = paths.first() else { return Ok(()) };
        let keys = paths.iter().map(|path| Ok(Path::parse(split(path)?.1).map_err(Into::into)));
        let keys = stream::iter(keys.collect::<Result<Vec<_>>>()?).boxed();
        self.start("remove", first, |bucket, _| async move {
            bucket.store.delete_stream(keys).try_collect::<Vec<_>>().await.map(drop)
        })()
    }

    fn delete_marker(&self, dir: &str) -> Result<()> {
        // That request would be for the bucket itself.
        if split(dir)?.1.is_empty() {
            return Ok(());
        }
        self.start(
            "remove",
            dir,
            |bucket, key| async move { bucket.delete_marker(key.as_ref()).await },
        )()
    }

    fn begin_upload(&self, path: &str) -> Result<Upload> {
        let id = self.start("create", path, |bucket, key| async move {
            bucket.store.create_multipart(&key).await
        });
        Ok(Upload { path: path.into(), id: id()? })
    }

    fn upload_part(&self, upload: &Upload, index: usize, bytes: Bytes) -> Pending<String> {
        let id = upload.id.clone();
        self.start("write", &upload.path, |bucket, key| async move {
            Ok(bucket.store.put_part(&key, &id, index, bytes.into()).await?.content_id)
        })
    }

    fn complete_upload(&self, upload: &Upload, receipts: Vec<String>) -> Result<()> {
        let (id, parts) =
            (upload.id.clone(), receipts.into_iter().map(|content_id| PartId { content_id }));
        self.start("write", &upload.path, |bucket, key| async move {
            bucket.store.complete_multipart(&key, &id, parts.collect()).await.map(drop)
        })()
    }

    fn abort_upload(&self, upload: &Upload) -> Result<()> {
        let id = upload.id.clone();
        self.start("abort the upload of", &upload.path, |bucket, key| async move {
            bucket.store.abort_multipart(&key, &id).await
        })()
    }

    fn uploads(&self, prefix: &str) -> Result<Vec<Upload>> {
        let (name, start) = split(prefix)?;
        let start = start.to_owned();
        let listed = self.start("list the uploads in", prefix, |bucket, _| async move {
            if_offered(bucket.uploads(&start).await)
        })()?;
        // They take room and do no other harm, so they must not stop the cleaner.
        if listed.is_none() && !self.has_warned_of_uploads.swap(true, Ordering::Relaxed) {
            log::warn!(
                "the unfinished uploads in {S3_SCHEME}{name} cannot be listed, so those of killed writers \
                 stay; allow s3:ListBucketMultipartUploads, or have a lifecycle rule abort them"
            );
        }
        let uploads = listed.into_iter().flatten();
        Ok(uploads
            .map(|it| Upload { path: format!("{S3_SCHEME}{name}/{}", it.key), id: it.upload_id })
            .collect())
    }

    fn is_versioned(&self, path: &str) -> Result<bool> {
        let answer = self.start("ask about the versions of", path, |bucket, _| async move {
            if_offered(bucket.is_versioned().await)
        });
        Ok(answer()? == Some(true))
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        // Its threads stayed in the parent, whose connections these are.
        if matches!(self.client.get(), Some(Ok(client)) if client.is_inherited()) {
            std::mem::forget(self.client.take());
        }
    }
}
