//! The private runtime on which requests run.
//!
//! A caller hands its request over and waits on a plain channel, so it may itself be on any thread of
//! any runtime. Nothing is global: a forked child cannot use what it inherits, and starts its own.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use object_store::RetryConfig;
use object_store::client::{HttpConnector, ReqwestConnector};
use parking_lot::Mutex;
use skep_core::{Error, ErrorKind, Result, bail, error, interrupt};
use tokio::runtime::{Builder, Runtime};

use super::bucket::Bucket;
use super::config::{Config, Signing};
use super::transport::{Failure, Transport};
use crate::objects::Pending;

const MAX_THREADS: usize = 4;
/// An interrupted statement still has to remove its files, so only a request that is stuck gives way.
const UNINTERRUPTED: Duration = Duration::from_secs(3);

pub(super) struct Client {
    config: Config,
    transport: Transport,
    buckets: Mutex<HashMap<String, Arc<Bucket>>>,
    runtime: Option<Runtime>,
    process: u32,
}

fn converted(error: &object_store::Error) -> Error {
    match Failure::behind(error) {
        Some(failure) => Error::new(failure.kind(), failure.to_string()),
        None => Error::new(ErrorKind::Io, error.to_string()),
    }
}

impl Client {
    pub(super) fn start(config: Config) -> Result<Self> {
        let client = ReqwestConnector::default().connect(&config.client_options()?);
        let client = client.map_err(|error| converted(&error))?;
        let transport = Transport { client, retries: config.retries, patience: 2 * config.timeout };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let mut builder = Builder::new_multi_thread();
        let runtime =
            Some(builder.worker_threads(threads).thread_name("skep-s3").enable_all().build()?);
        Ok(Self {
            config,
            transport,
            buckets: Mutex::default(),
            runtime,
            process: std::process::id(),
        })
    }

    pub(super) fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub(super) fn bucket(&self, name: &str) -> Result<Arc<Bucket>> {
        if self.is_inherited() {
            bail!(
                Invalid,
                "the connection to S3 was opened before this process was forked; open it again"
            );
        }
        let mut buckets = self.buckets.lock();
        if let Some(bucket) = buckets.get(name) {
            return Ok(bucket.clone());
        }
        let builder = self.config.builder(name)?.with_http_connector(self.transport.clone());
        let store =
            builder.with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() }).build();
        let bucket = Bucket {
            store: store.map_err(|error| converted(&error))?,
            transport: self.transport.clone(),
            url: self.config.bucket_url(name)?,
            region: (self.config.signing()? != Signing::Nothing)
                .then(|| self.config.region.clone()),
        };
        Ok(buckets.entry(name.into()).or_insert(Arc::new(bucket)).clone())
    }

    pub(super) fn spawn<T: Send + 'static>(
        &self,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> Pending<T> {
        let (sender, answer) = mpsc::channel();
        let task = self
            .runtime
            .as_ref()
            .map(|it| it.spawn(async move { drop(sender.send(request.await)) }));
        Box::new(move || {
            let mut wait = UNINTERRUPTED;
            loop {
                match answer.recv_timeout(wait) {
                    Ok(outcome) => return outcome.map_err(|error| converted(&error)),
                    Err(mpsc::RecvTimeoutError::Timeout) => wait = interrupt::POLL,
                    Err(_) => return Err(error!(Io, "the S3 client could not finish the request")),
                }
                interrupt::check().inspect_err(|_| task.iter().for_each(|task| task.abort()))?;
            }
        })
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // Dropping a runtime blocks, which another runtime's threads must not.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
