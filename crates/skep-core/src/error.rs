use std::{fmt, io};

use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

/// The result of every fallible call in Skep.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, sorted by what the caller should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Another transaction got in the way, and nothing was committed. Try again.
    Conflict,
    /// The request cannot be carried out as it stands. Fix it.
    Invalid,
    /// The named warehouse, database, table, version or path does not exist.
    NotFound,
    /// The name or path is taken.
    AlreadyExists,
    /// The transaction's `app_version` is not above the last one committed. Skip that input.
    AlreadyApplied,
    /// A stored file or record is missing or altered. Repair or restore it.
    Damaged,
    /// The operating system refused or failed, and nothing was committed.
    Io,
    /// The commit may or may not be durable. Reopen the warehouse and look before trying again.
    CommitUnknown,
    /// The caller cancelled the statement, and nothing of it remains.
    Interrupted,
}

/// An [`ErrorKind`] and a message that names the cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    excerpt: Option<String>,
}

impl Error {
    /// An error of this kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), excerpt: None }
    }

    /// What the caller should do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Puts what was being worked on in front of the message.
    #[doc(hidden)]
    pub fn context(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    /// The line of SQL that it is about, with a second line that marks the place.
    pub fn excerpt(&self) -> Option<&str> {
        self.excerpt.as_deref()
    }

    /// Sets the [`excerpt`](Self::excerpt).
    #[doc(hidden)]
    pub fn with_excerpt(self, excerpt: String) -> Self {
        Self { excerpt: Some(excerpt), ..self }
    }
}

/// `None` in place of a `NotFound`.
pub fn if_found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// Builds an [`Error`] from the name of an [`ErrorKind`] and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns early with [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error!($($error)+))
    };
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

// Our errors pass through other libraries' error types and come back out with their kind.

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| error!(Io, "{error}"))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        io::Error::other(error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(inner) => match inner.downcast() {
                Ok(ours) => *ours,
                Err(other) => error!(Invalid, "{other}"),
            },
            ArrowError::IoError(_, inner) => inner.into(),
            other => error!(Invalid, "{other}"),
        }
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        ArrowError::ExternalError(Box::new(error))
    }
}
