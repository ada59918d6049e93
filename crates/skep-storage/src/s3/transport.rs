//! Sends each request until it gets a whole answer, within limits.
//!
//! `object_store`'s own retries are off. They leave out a listing that is cut short, and a removal or a
//! conditional put whose connection breaks, all of which are safe to repeat here. Its errors also quote
//! the server's answer, which may hold the access key and the session token, so only the code is kept.

use std::error::Error as _;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Method, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use serde::Deserialize;
use skep_core::ErrorKind;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub(super) struct Transport {
    pub(super) client: HttpClient,
    pub(super) retries: u32,
    /// No try begins later than this after the first.
    pub(super) patience: Duration,
}

/// Why a request failed.
#[derive(Debug)]
pub(super) struct Failure {
    method: Method,
    host: String,
    tries: u32,
    cause: Cause,
}

#[derive(Debug)]
enum Cause {
    NoAnswer(String),
    /// With S3's code for the error, if it gave one.
    Refused(StatusCode, String),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ErrorBody {
    code: String,
}

impl Cause {
    fn of(error: HttpError) -> Self {
        let innermost = std::iter::successors(error.source(), |&error| error.source()).last();
        Self::NoAnswer(innermost.map_or_else(|| error.to_string(), ToString::to_string))
    }

    fn is_passing(&self) -> bool {
        let Self::Refused(status, code) = self else { return true };
        matches!(status.as_u16(), 408 | 429 | 500 | 502..=504)
            || [
                "InternalError",
                "SlowDown",
                "RequestTimeout",
                "ConditionalRequestConflict",
                "OperationAborted",
            ]
            .contains(&code.as_str())
    }
}

/// quick-xml would read these two characters of a key as line feeds, which is XML 1.1's rule and not S3's.
fn with_exact_keys(xml: Bytes) -> Bytes {
    match str::from_utf8(&xml) {
        Ok(text) if !text.is_ascii() => {
            text.replace('\u{85}', "&#x85;").replace('\u{2028}', "&#x2028;").into()
        }
        _ => xml,
    }
}

impl Transport {
    async fn try_once(&self, request: HttpRequest) -> Result<HttpResponse, Cause> {
        // Only a read of an object has no query, and an answer that is not XML.
        let (is_post, is_xml) = (request.method() == Method::POST, request.uri().query().is_some());
        let (head, body) = self.client.execute(request).await.map_err(Cause::of)?.into_parts();
        let body = body.bytes().await.map_err(Cause::of)?;
        // The completion of an upload can fail after it has been answered with 200.
        let refusal = (is_post || !head.status.is_success())
            .then(|| quick_xml::de::from_reader::<_, ErrorBody>(&body[..]).ok())
            .flatten();
        if head.status.is_success() && refusal.is_none() {
            let body = if is_xml { with_exact_keys(body) } else { body };
            return Ok(HttpResponse::from_parts(head, body.into()));
        }
        let code = refusal
            .map(|it| it.code)
            .filter(|code| code.chars().all(|it| it.is_ascii_alphabetic()));
        Err(Cause::Refused(head.status, code.unwrap_or_default()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (start, mut pause, mut tries) = (Instant::now(), FIRST_PAUSE, 1);
        loop {
            let cause = match self.try_once(request.clone()).await {
                Ok(response) => return Ok(response),
                Err(cause) => cause,
            };
            if !cause.is_passing() || tries > self.retries || start.elapsed() >= self.patience {
                let host = request.uri().authority().map(ToString::to_string).unwrap_or_default();
                let failure = Failure { method: request.method().clone(), host, tries, cause };
                return Err(HttpError::new(HttpErrorKind::Unknown, failure));
            }
            // So that clients that failed together do not come back together.
            let percent = 50 + (RandomState::new().hash_one(tries) % 51) as u32;
            tokio::time::sleep(pause * percent / 100).await;
            (pause, tries) = (LONGEST_PAUSE.min(pause * 2), tries.saturating_add(1));
        }
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

impl Failure {
    /// The one behind an error of `object_store`'s.
    pub(super) fn behind(error: &object_store::Error) -> Option<&Self> {
        std::iter::successors(error.source(), |&error| error.source())
            .find_map(|it| it.downcast_ref())
    }

    pub(super) fn kind(&self) -> ErrorKind {
        let Cause::Refused(status, code) = &self.cause else { return ErrorKind::Io };
        match (status.as_u16(), code.as_str()) {
            (404, "NoSuchKey" | "NoSuchUpload") => ErrorKind::NotFound,
            (404, _) if self.method == Method::HEAD => ErrorKind::NotFound,
            (412 | 304, _) if self.method == Method::PUT => ErrorKind::AlreadyExists,
            (416, _) => ErrorKind::Conflict,
            _ => ErrorKind::Io,
        }
    }

    /// Whether the store lacks this kind of request, or does not allow it to these keys.
    pub(super) fn is_not_offered(&self) -> bool {
        matches!(&self.cause, Cause::Refused(status, code) if code == "AccessDenied" || matches!(status.as_u16(), 405 | 501))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, tries) = (&self.host, self.tries);
        let tries = if tries > 1 { format!(" in {tries} tries") } else { String::new() };
        let (status, code) = match &self.cause {
            Cause::NoAnswer(why) => {
                return write!(f, "there was no answer from {host}{tries}: {why}");
            }
            Cause::Refused(status, code) => (status, code.as_str()),
        };
        let hint = match (status.as_u16(), code) {
            (_, "NoSuchBucket") => "; the bucket does not exist",
            (_, "RequestTimeTooSkewed") => "; check this machine's clock",
            (_, "ExpiredToken") => "; the session token has expired",
            (301, _) | (_, "AuthorizationHeaderMalformed") => "; check the bucket's region",
            (401 | 403, _) => "; check the keys, and what they are allowed",
            _ => "",
        };
        let code = if code.is_empty() { String::new() } else { format!(" ({code})") };
        write!(f, "{host} answered {status}{code}{tries}{hint}")
    }
}

impl std::error::Error for Failure {}
