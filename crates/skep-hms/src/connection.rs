//! One socket to a metastore, and one call at a time over it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use skep_core::{Error, Result, bail, error, interrupt};
use thrift::protocol::{TMessageIdentifier, TMessageType};

use crate::wire::{self, Struct, Value};

const DEFAULT_PORT: u16 = 9083;
const CONNECT_WAIT: Duration = Duration::from_secs(4);
/// The first call is a small one, and shows whether anything is there.
const FIRST_REPLY_WAIT: Duration = Duration::from_secs(8);
const REPLY_WAIT: Duration = Duration::from_secs(60);
/// The first byte of a SASL message is a status up to this one, and that of a TLS alert is the other.
const LAST_SASL_STATUS: u8 = 5;
const TLS_ALERT: u8 = 21;
const ONLY_PLAIN: &str = "Skep speaks only plain Thrift, with no SASL, Kerberos, TLS or HTTP";

pub(crate) struct Connection {
    uri: String,
    /// `None` after a failure, since the next bytes could belong to any reply.
    socket: Option<BufReader<Socket>>,
    calls: i32,
}

/// What a call that was understood came to.
pub(crate) enum Reply {
    /// `None` if it returns nothing.
    Returned(Option<Value>),
    /// The number of one of the call's declared exceptions, and its message.
    Threw(i16, String),
}

/// Reads until a deadline, and no longer than its thread is wanted.
struct Socket {
    stream: TcpStream,
    deadline: Instant,
    /// Why it stopped reading, which would be lost in Thrift's errors.
    failure: Option<io::Error>,
}

impl Socket {
    fn read_in_time(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        use io::ErrorKind::*;
        loop {
            interrupt::check()?;
            if Instant::now() >= self.deadline {
                return Err(TimedOut.into());
            }
            match self.stream.read(buffer) {
                Err(error) if matches!(error.kind(), WouldBlock | TimedOut | Interrupted) => {}
                Ok(0) => return Err(UnexpectedEof.into()),
                other => return other,
            }
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_in_time(buffer).map_err(|error| self.failure.insert(error).kind().into())
    }
}

fn host_and_port(uri: &str) -> Result<(&str, u16)> {
    let parse = || {
        let address = uri.strip_prefix("thrift://")?.trim_end_matches('/');
        let (host, port) = match address.rsplit_once(':') {
            Some((host, port)) if !address.ends_with(']') => (host, port.parse().ok()?),
            _ => (address, DEFAULT_PORT),
        };
        let host = host.trim_start_matches('[').trim_end_matches(']');
        (!host.is_empty() && !host.contains(['/', ',', '@', ' '])).then_some((host, port))
    };
    parse()
        .ok_or_else(|| error!(Invalid, "'{uri}' is not a metastore's address: thrift://HOST:PORT"))
}

impl Connection {
    pub(crate) fn open(uri: &str) -> Result<Self> {
        let address = host_and_port(uri)?;
        let connect = || {
            let mut outcome = Err(io::ErrorKind::NotFound.into());
            for address in address.to_socket_addrs()?.take(2) {
                outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_WAIT));
            }
            let stream: TcpStream = outcome?;
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(interrupt::POLL))?;
            stream.set_write_timeout(Some(FIRST_REPLY_WAIT)).map(|()| stream)
        };
        let stream = connect()
            .map_err(|why| error!(Io, "cannot reach the Hive Metastore at {uri}: {why}"))?;
        let socket = Socket { stream, deadline: Instant::now(), failure: None };
        Ok(Self { uri: uri.into(), socket: Some(BufReader::new(socket)), calls: 0 })
    }

    /// Makes a call that returns a value, and of which any exception is an error.
    pub(crate) fn ask(&mut self, call: &str, arguments: impl Into<Struct>) -> Result<Value> {
        let reply = self.call(call, arguments)?;
        self.value_of(call, reply)
    }

    /// The same for a call that returns nothing.
    pub(crate) fn tell(&mut self, call: &str, arguments: impl Into<Struct>) -> Result<()> {
        match self.call(call, arguments)? {
            Reply::Returned(_) => Ok(()),
            threw => self.value_of(call, threw).map(drop),
        }
    }

    pub(crate) fn value_of(&self, call: &str, reply: Reply) -> Result<Value> {
        match reply {
            Reply::Returned(Some(value)) => Ok(value),
            Reply::Returned(None) => Err(self.failed(&format!("gave no answer to {call}"))),
            Reply::Threw(_, why) => {
                bail!(Invalid, "the Hive Metastore at {} refused {call}: {why}", self.uri)
            }
        }
    }

    pub(crate) fn call(&mut self, call: &str, arguments: impl Into<Struct>) -> Result<Reply> {
        let mut socket = self.socket.take().ok_or_else(|| self.failed("is no longer connected"))?;
        let wait = if self.calls == 0 { FIRST_REPLY_WAIT } else { REPLY_WAIT };
        socket.get_mut().deadline = Instant::now() + wait;
        self.calls = self.calls.wrapping_add(1);
        let head = TMessageIdentifier::new(call, TMessageType::Call, self.calls);
        let exchanged = self.exchange(&mut socket, &head, &arguments.into());
        let (replied, mut body) = match socket.get_mut().failure.take() {
            Some(failure) => return Err(self.lost(failure, call, wait)),
            None => exchanged?,
        };
        if (&replied.name, replied.sequence_number) != (&head.name, head.sequence_number) {
            return Err(self.failed(&format!("answered {call} with the reply to another call")));
        }
        self.socket = Some(socket);
        let message = |exception: &Struct| Ok::<_, Error>(exception.text(1)?.unwrap_or_default());
        match (replied.message_type, body.0.pop_first()) {
            (TMessageType::Reply, None) => Ok(Reply::Returned(None)),
            (TMessageType::Reply, Some((0, value))) => Ok(Reply::Returned(Some(value))),
            (TMessageType::Reply, Some((id, thrown))) => {
                Ok(Reply::Threw(id, message(thrown.fields()?)?))
            }
            (_, why) => {
                let why = why.and_then(|(_, why)| why.text().ok()).unwrap_or_default();
                let needed = "Skep needs Hive 3.1 or 4";
                bail!(Invalid, "the Hive Metastore at {} failed {call}: {why}; {needed}", self.uri)
            }
        }
    }

    fn exchange(
        &self,
        socket: &mut BufReader<Socket>,
        head: &TMessageIdentifier,
        arguments: &Struct,
    ) -> Result<(TMessageIdentifier, Struct)> {
        let garbled = |why: thrift::Error| {
            let why = match why {
                thrift::Error::Protocol(error) => error.message,
                other => other.to_string(),
            };
            self.failed(&format!("sent a reply to {} that cannot be read: {why}", head.name))
        };
        let request = wire::encode(head, arguments).map_err(garbled)?;
        if let Err(failure) = socket.get_mut().stream.write_all(&request) {
            return Err(self.lost(failure, &head.name, FIRST_REPLY_WAIT));
        }
        match socket.fill_buf()? {
            [1..=LAST_SASL_STATUS, ..] => Err(self.failed(&format!("asks for SASL; {ONLY_PLAIN}"))),
            [TLS_ALERT, ..] => Err(self.failed(&format!("asks for TLS; {ONLY_PLAIN}"))),
            [b'H', b'T', b'T', b'P', ..] => Err(self.failed(&format!("speaks HTTP; {ONLY_PLAIN}"))),
            _ => wire::decode(socket).map_err(garbled),
        }
    }

    fn lost(&self, failure: io::Error, call: &str, wait: Duration) -> Error {
        match (failure.kind(), failure.downcast::<Error>()) {
            (_, Ok(interrupted)) => interrupted,
            (io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock, _) => {
                self.failed(&format!("did not answer {call} within {} s", wait.as_secs()))
            }
            _ if self.calls == 1 => {
                self.failed(&format!("closed the connection unanswered; {ONLY_PLAIN}"))
            }
            (_, Err(why)) => self.failed(&format!("was lost during {call}: {why}")),
        }
    }

    fn failed(&self, how: &str) -> Error {
        error!(Io, "the Hive Metastore at {} {how}", self.uri)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_one_host_and_perhaps_a_port() {
        assert_eq!(host_and_port("thrift://localhost:1234/").unwrap(), ("localhost", 1234));
        assert_eq!(host_and_port("thrift://localhost").unwrap(), ("localhost", 9083));
        assert_eq!(host_and_port("thrift://[::1]:7").unwrap(), ("::1", 7));
        assert_eq!(host_and_port("thrift://[::1]").unwrap(), ("::1", 9083));
        for uri in [
            "localhost:1",
            "thrift://",
            "thrift://a:x",
            "thrift://a:1,thrift://b:2",
            "thrift://a:70000",
        ] {
            assert!(host_and_port(uri).is_err(), "{uri}");
        }
    }
}
