//! A connection up to the point where it has shown the token.

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use rustls::{ServerConnection, StreamOwned};
use skep_metastore::crowd::Guest;
use skep_metastore::remote::{self, BUSY};
use skep_metastore::wire::{self, MAX_GREETING, WELCOME};

use crate::Service;

/// For all of the handshake and the greeting, however slowly their bytes come.
const GREETING_WAIT: Duration = Duration::from_secs(10);
/// How a TLS handshake starts. Read as a frame's length, it is more than any greeting's.
const TLS_START: [u8; 2] = [0x16, 0x03];

pub(crate) type Stream<'a> = BufReader<remote::Stream<ServerConnection, Socket<'a>>>;

pub(crate) struct Socket<'a> {
    tcp: &'a TcpStream,
    /// What was read to tell TLS from none.
    start: io::Cursor<Vec<u8>>,
    deadline: Option<Instant>,
}

impl Read for Socket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let read @ 1.. = self.start.read(buffer)? {
            return Ok(read);
        }
        if let Some(deadline) = self.deadline {
            // No time left is an error too.
            self.tcp.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        }
        self.tcp.read(buffer)
    }
}

impl Write for Socket<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.tcp.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Why a connection was not served. It is a label of a metric.
#[derive(Clone, Copy)]
pub(crate) enum Refusal {
    Token,
    Tls,
    Protocol,
    Busy,
    Message,
}

impl Refusal {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Token => "token",
            Self::Tls => "tls",
            Self::Protocol => "protocol",
            Self::Busy => "busy",
            Self::Message => "message",
        }
    }
}

impl Service {
    /// Sees a connection through to its end.
    pub(crate) fn receive(&self, guest: &Guest<TcpStream>, peer: SocketAddr) {
        // A connection that breaks or falls silent is routine.
        if let Ok(Some(refusal)) = self.attend(guest) {
            self.metrics.count_refusal(refusal, peer);
        }
    }

    fn attend(&self, guest: &Guest<TcpStream>) -> io::Result<Option<Refusal>> {
        let tcp = guest.stream();
        tcp.set_nodelay(true)?;
        tcp.set_write_timeout(Some(GREETING_WAIT))?;
        let deadline = Some(Instant::now() + GREETING_WAIT);
        let (mut socket, mut start) = (Socket { tcp, start: Default::default(), deadline }, [0; 2]);
        socket.read_exact(&mut start)?;
        socket.start = io::Cursor::new(start.into());
        let mut stream = BufReader::new(match self.tls.clone().filter(|_| start == TLS_START) {
            Some(config) => {
                let mut tls = ServerConnection::new(config).map_err(io::Error::other)?;
                if tls.complete_io(&mut socket).is_err() {
                    return Ok(Some(Refusal::Tls));
                }
                remote::Stream::Tls(StreamOwned::new(tls, socket).into())
            }
            None => remote::Stream::Plain(socket),
        });
        let is_as_agreed = self.tls.is_some() == (start == TLS_START);
        let mut head = [0; 4];
        stream.read_exact(&mut head)?;
        if head.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b' ') {
            return self.answer_http(&head, stream, is_as_agreed);
        }
        if start == TLS_START && !is_as_agreed {
            return refuse(stream, Refusal::Tls, "it does not offer TLS");
        }
        let greeting = match wire::receive(head.chain(&mut stream), MAX_GREETING) {
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                return Ok(Some(Refusal::Protocol));
            }
            greeting => greeting?,
        };
        match wire::parse_greeting(&greeting) {
            // The client sees the difference in our greeting.
            Err(_) => refuse(stream, Refusal::Protocol, "it speaks another protocol"),
            Ok(_) if !is_as_agreed => refuse(
                stream,
                Refusal::Tls,
                "it needs TLS; add ?tls=true or ?tls_ca=FILE to the address",
            ),
            Ok(token) if !self.is_token(token.as_bytes()) => {
                refuse(stream, Refusal::Token, "the token is wrong")
            }
            Ok(_) => self.admit(guest, stream),
        }
    }

    fn admit(
        &self,
        guest: &Guest<TcpStream>,
        mut stream: Stream<'_>,
    ) -> io::Result<Option<Refusal>> {
        let Some(_seat) = self.metrics.take_seat(self.capacity.clients) else {
            return refuse(stream, Refusal::Busy, BUSY);
        };
        if !guest.admit() {
            return Ok(None);
        }
        stream.get_mut().socket().deadline = None;
        guest.stream().set_read_timeout(Some(self.settings.idle_timeout))?;
        guest.stream().set_write_timeout(Some(self.settings.idle_timeout))?;
        let welcome = [wire::greeting(WELCOME), wire::encode(&self.terms)?].concat();
        wire::send(stream.get_mut(), &welcome)?;
        self.answer_letters(stream)
    }
}

fn refuse(mut stream: Stream<'_>, refusal: Refusal, why: &str) -> io::Result<Option<Refusal>> {
    let _ = wire::send(stream.get_mut(), &wire::greeting(why));
    Ok(Some(refusal))
}
