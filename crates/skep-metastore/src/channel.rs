//! A client's connection to the owner.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use skep_core::{Error, error};

use crate::Request;
use crate::home::{Card, Home, Presence};
use crate::near::Near;
use crate::os::{self, Private};
use crate::wire::{self, Answer, Letter, MAX_GREETING, MAX_MESSAGE, PING, WELCOME};

/// How often a client that is kept waiting asks whether the owner is still running.
const PING_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Channel {
    stream: Private<UnixStream>,
    pub(crate) owner: Card,
    near: Option<Near>,
    patience: Duration,
}

/// Why there was no answer.
pub(crate) enum Silence {
    /// The owner has gone, or is going.
    Gone,
    /// It is alive and does nothing.
    Stopped,
    Refused(Error),
    /// The letter could not be encoded.
    Unsent(Error),
}

impl From<io::Error> for Silence {
    fn from(cause: io::Error) -> Self {
        if is_timeout(&cause) { Self::Stopped } else { Self::Gone }
    }
}

fn is_timeout(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut)
}

impl Channel {
    pub(crate) fn open(
        home: &Home,
        owner: Card,
        presence: &Presence,
        patience: Duration,
    ) -> Result<Self, Silence> {
        let stream = os::connect(&owner.socket(), patience)?;
        let channel = Self { stream, owner, near: Near::find(owner), patience };
        // Anyone can listen on the name of an owner that has gone.
        if !home.vouches_for(owner.session, &channel.stream) {
            return Err(Silence::Gone);
        }
        channel.stream.set_read_timeout(Some(PING_EVERY))?;
        channel.stream.set_write_timeout(Some(PING_EVERY))?;
        let proof = presence.proof().map_err(Silence::Refused)?;
        wire::introduce(&channel.stream, &presence.session().to_string(), &proof)?;
        let answer = wire::receive(&channel, MAX_GREETING)?;
        let (process, warehouse) = (owner.process, home.warehouse.display());
        Err(Silence::Refused(match wire::parse_greeting(&answer) {
            Ok(WELCOME) => return Ok(channel),
            Ok(why) => error!(
                Io,
                "process {process}, which owns the warehouse at {warehouse}, refuses this one: {why}"
            ),
            Err(why) => error!(
                Invalid,
                "process {process} owns the warehouse at {warehouse}, and the two cannot work together: {why}"
            ),
        }))
    }

    /// Sends a letter, and waits for the answer for as long as the owner is running.
    pub(crate) fn exchange(&self, letter: &Letter<Request>) -> Result<Answer, Silence> {
        if let Some(near) = &self.near {
            return near.answer(letter.clone()).ok_or(Silence::Gone);
        }
        wire::send(self, &wire::encode(letter).map_err(Silence::Unsent)?)?;
        wire::decode(&wire::receive(self, MAX_MESSAGE)?).map_err(Silence::Refused)
    }

    /// Fails only if the owner keeps silent. One that is closing will end our connection too.
    fn ping(&self) -> io::Result<()> {
        let answer = os::connect(&self.owner.socket(), self.patience).and_then(|stream| {
            wire::send(&*stream, &wire::greeting(PING))?;
            wire::receive(&*stream, MAX_GREETING)
        });
        match answer {
            Err(cause) if is_timeout(&cause) => Err(cause),
            Err(_) => self.await_end(),
            Ok(_) => Ok(()),
        }
    }

    /// An owner can be stopped between ceasing to listen and closing its connections.
    fn await_end(&self) -> io::Result<()> {
        os::await_readable(&self.stream, self.patience)
    }
}

impl Read for &Channel {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match (&*self.stream).read(buffer) {
                Err(cause) if is_timeout(&cause) => {}
                outcome => return outcome,
            }
            if let Err(silent) = self.ping() {
                // From here on the owner cannot send, and so takes back what it did for us. What it
                // sent before can still be read.
                self.stream.shutdown(Shutdown::Read)?;
                return (&*self.stream)
                    .read(buffer)
                    .and_then(|read| if read == 0 { Err(silent) } else { Ok(read) });
            }
        }
    }
}

impl Write for &Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match (&*self.stream).write(bytes) {
                Err(cause) if is_timeout(&cause) => self.ping()?,
                outcome => return outcome,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
