//! Why a command stopped, and the exit status that says so.

use std::io;

use crate::messages;

pub(crate) enum Failure {
    Engine(skep::Error),
    /// Standard output could not be written.
    Output(io::Error),
    /// Whoever read standard output has seen enough, which is no error.
    PipeClosed,
    /// The command line is wrong in a way that its parser cannot see.
    Usage(String),
    /// The user has been told already.
    Reported,
}

impl Failure {
    pub(crate) fn report(&self) {
        match self {
            Self::Engine(error) => {
                messages::error(error);
                error.excerpt().into_iter().flat_map(str::lines).for_each(messages::status);
            }
            Self::Output(error) => messages::error(format!("cannot write the output: {error}")),
            Self::Usage(message) => messages::error(message),
            Self::PipeClosed | Self::Reported => {}
        }
    }

    pub(crate) fn exit_status(&self) -> u8 {
        match self {
            Self::PipeClosed => 0,
            Self::Usage(_) => 2,
            Self::Engine(_) | Self::Output(_) | Self::Reported => 1,
        }
    }
}

impl From<skep::Error> for Failure {
    fn from(error: skep::Error) -> Self {
        Self::Engine(error)
    }
}

/// For errors in printing. One of the engine's, such as a value that has no text, comes back out.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.downcast::<skep::Error>() {
            Ok(ours) => Self::Engine(ours),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Self::PipeClosed,
            Err(error) => Self::Output(error),
        }
    }
}
