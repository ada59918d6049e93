//! The requests to one bucket. `object_store` lacks a few, which are sent through its signer.

use bytes::Bytes;
use http::Method;
use object_store::aws::{AmazonS3, AwsAuthorizer};
use object_store::client::{HttpRequestBody, HttpService};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::{ObjectMeta, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use skep_core::Listed;

use super::transport::Transport;

/// What Signature Version 4 escapes.
const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

pub(super) struct Bucket {
    pub(super) store: AmazonS3,
    pub(super) transport: Transport,
    pub(super) url: String,
    /// `None` if requests are not signed.
    pub(super) region: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct UploadPage {
    upload: Vec<ListedUpload>,
    is_truncated: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ListedUpload {
    pub(super) key: String,
    pub(super) upload_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Versioning {
    status: String,
}

fn generic(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> object_store::Error {
    object_store::Error::Generic { store: "S3", source: error.into() }
}

impl Bucket {
    /// What is in the directory `key`, until there are `most` entries.
    pub(super) async fn list(&self, key: &str, is_deep: bool, most: usize) -> Result<Vec<Listed>> {
        let key = key.trim_end_matches('/');
        let prefix = (!key.is_empty()).then(|| format!("{key}/"));
        let name = |path: &str| match &prefix {
            Some(prefix) => {
                path.strip_prefix(prefix).or((path == key).then_some("")).map(String::from)
            }
            None => Some(path.into()),
        };
        let file = |object: &ObjectMeta| {
            let (name, size) = (name(object.location.as_ref())?, object.size);
            let modified = object.last_modified.timestamp_millis().try_into().unwrap_or(0);
            Some(Listed { name, is_dir: false, is_link: false, size, modified })
        };
        let dir = |name| Listed { name, is_dir: true, is_link: false, size: 0, modified: 0 };
        let mut options = PaginatedListOptions {
            delimiter: (!is_deep).then(|| "/".into()),
            max_keys: Some(most.min(1000)),
            ..Default::default()
        };
        let mut entries = Vec::new();
        loop {
            let page = self.store.list_paginated(prefix.as_deref(), options.clone()).await?;
            entries.extend(page.result.objects.iter().filter_map(file));
            entries.extend(
                page.result.common_prefixes.iter().filter_map(|it| name(it.as_ref())).map(dir),
            );
            options.page_token = page.page_token.filter(|token| !token.is_empty());
            if options.page_token.is_none() || entries.len() >= most {
                return Ok(entries);
            }
        }
    }

    pub(super) async fn uploads(&self, prefix: &str) -> Result<Vec<ListedUpload>> {
        let mut all: Vec<ListedUpload> = Vec::new();
        loop {
            let mut query = vec![("uploads", ""), ("prefix", prefix)];
            if let Some(last) = all.last() {
                query.extend([("key-marker", &*last.key), ("upload-id-marker", &*last.upload_id)]);
            }
            let page: UploadPage = self.ask(&query).await?;
            let last_id = |uploads: &[ListedUpload]| uploads.last().map(|it| it.upload_id.clone());
            let goes_on = page.is_truncated
                && !page.upload.is_empty()
                && last_id(&page.upload) != last_id(&all);
            all.extend(page.upload);
            if !goes_on {
                return Ok(all);
            }
        }
    }

    /// A bucket whose versioning is suspended still has its old versions.
    pub(super) async fn is_versioned(&self) -> Result<bool> {
        Ok(!self.ask::<Versioning>(&[("versioning", "")]).await?.status.is_empty())
    }

    pub(super) async fn delete_marker(&self, key: &str) -> Result<()> {
        self.send(Method::DELETE, format!("{}/{}/", self.url, utf8_percent_encode(key, IN_PATH)))
            .await
            .map(drop)
    }

    async fn ask<T: DeserializeOwned>(&self, query: &[(&str, &str)]) -> Result<T> {
        let pairs = query
            .iter()
            .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, IN_QUERY)));
        let url = format!("{}?{}", self.url, Vec::from_iter(pairs).join("&"));
        quick_xml::de::from_reader(&self.send(Method::GET, url).await?[..]).map_err(generic)
    }

    async fn send(&self, method: Method, url: String) -> Result<Bytes> {
        let request =
            http::Request::builder().method(method).uri(url).body(HttpRequestBody::empty());
        let mut request = request.map_err(generic)?;
        if let Some(region) = &self.region {
            let credential = self.store.credentials().get_credential().await?;
            AwsAuthorizer::new(&credential, "s3", region).authorize(&mut request, None);
        }
        let response = self.transport.call(request).await.map_err(generic)?;
        response.into_body().bytes().await.map_err(generic)
    }
}
