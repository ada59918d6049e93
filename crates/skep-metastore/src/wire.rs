//! What crosses the socket: frames of a 4-byte length and a body.
//!
//! Each side's first frame is a line of text that every version of Skep can read. The client's is
//! `skep PROTOCOL VERSION SESSION`, and the owner's `skep PROTOCOL VERSION ok` or a reason in place of
//! `ok`. With the client's comes a descriptor of its file in `_skep/processes`, open for writing, which
//! only a process that may write the warehouse can have. Then each frame is a postcard [`Letter`], and
//! is answered by an [`Answer`]. [`remote`](crate::remote) says what differs over a network.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_core::{Result, error};
use skep_txn::{Call, Renewal};

use crate::Response;
use crate::os;
use crate::protocol::OPERATIONS;

/// Raise it when a type within a request or a response changes. The list of operations counts by itself.
const REVISION: u32 = 10;
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The most bytes in a greeting.
pub const MAX_GREETING: u32 = 1024;
/// The most bytes in a letter or an answer.
pub const MAX_MESSAGE: u32 = 1 << 30;
/// Ends the greeting of an owner that will serve the client.
pub const WELCOME: &str = "ok";
/// In place of a session: the client only wants to know that the owner is running.
pub(crate) const PING: &str = "ping";

static PROTOCOL: LazyLock<String> = LazyLock::new(|| {
    let operations: String = OPERATIONS.split_whitespace().collect();
    format!("{REVISION}.{:08x}", crc32fast::hash(operations.as_bytes()))
});

/// A request as it is sent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Letter<R> {
    /// Which one it is.
    pub call: Call,
    /// Whether an earlier owner may have carried it out.
    pub is_repeat: bool,
    /// The request, or a reference to it.
    pub request: R,
    /// Set if the call's session is on another machine.
    pub lease: Option<Renewal>,
}

/// What a [`Letter`] gets back.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    /// `None` if the request was not carried out, because its lease is lost.
    pub outcome: Option<Result<Response>>,
    /// What the client is to show as [`Renewal::seen`].
    pub writes: u64,
}

impl Answer {
    /// The answer as a whole frame, or one that says why there can be none.
    pub fn to_frame(&self) -> Result<Vec<u8>> {
        encode(self).or_else(|why| encode(&Self { outcome: Some(Err(why)), writes: self.writes }))
    }

    /// The outcome of a request that had no lease to lose.
    pub(crate) fn local(self) -> Result<Response> {
        self.outcome.unwrap_or_else(|| Err(error!(Io, "the metastore did not carry out a request")))
    }
}

impl From<Result<Response>> for Answer {
    fn from(outcome: Result<Response>) -> Self {
        Self { outcome: Some(outcome), writes: 0 }
    }
}

/// A side's first frame.
pub fn greeting(last: &str) -> Vec<u8> {
    let text = format!("skep {} {VERSION} {last}", *PROTOCOL);
    [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()
}

/// Sends a client's first frame.
pub fn introduce(stream: &UnixStream, session: &str, proof: &File) -> io::Result<()> {
    let frame = greeting(session);
    send(stream, &frame[os::send_with_file(stream, &frame, proof)?..])
}

/// The greeting's last part, or how its sender differs from us.
pub fn parse_greeting(bytes: &[u8]) -> Result<&str, String> {
    match str::from_utf8(bytes).unwrap_or_default().splitn(4, ' ').collect::<Vec<_>>()[..] {
        ["skep", protocol, _, last] if protocol == *PROTOCOL => Ok(last),
        ["skep", protocol, version, _] => Err(format!(
            "it is Skep {version} with protocol {protocol}, and this is Skep {VERSION} with protocol {}",
            *PROTOCOL
        )),
        _ => Err("it does not speak Skep's protocol".into()),
    }
}

/// The message as a whole frame.
pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; 4])
        .map_err(|why| error!(Invalid, "a message cannot be encoded: {why}"))?;
    let length = u32::try_from(frame.len() - 4).ok().filter(|length| *length <= MAX_MESSAGE);
    let length =
        length.ok_or_else(|| error!(Invalid, "a message between processes is limited to 1 GiB"))?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

/// The message in a frame's body.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    postcard::from_bytes(body)
        .map_err(|why| error!(Io, "another process sent a message that cannot be read: {why}"))
}

/// Writes a frame.
pub fn send(mut stream: impl Write, frame: &[u8]) -> io::Result<()> {
    stream.write_all(frame).and_then(|()| stream.flush())
}

/// The next frame's body. Memory is taken as bytes arrive, not on the word of the length.
pub fn receive(mut stream: impl Read, most: u32) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    if length > most {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "a message is too long"));
    }
    let mut body = Vec::with_capacity(length.min(1 << 16) as usize);
    match stream.take(length.into()).read_to_end(&mut body)? {
        read if read == length as usize => Ok(body),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
