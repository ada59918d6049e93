//! One connection to a server.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::net::sockopt;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use skep_core::{Error, Result, error, interrupt};

use super::address::Address;
use super::{BUSY, Terms, cryptography};
use crate::os::Private;
use crate::wire::{self, MAX_GREETING, MAX_MESSAGE, WELCOME};

const TICK: Duration = interrupt::POLL;
const CONNECT_WAIT: Duration = Duration::from_secs(5);
const PROBE_EVERY: Duration = Duration::from_secs(3);
const PROBES: u32 = 3;
const MAX_TERMS: u32 = 1 << 16;

/// Why there was no answer.
pub(super) enum Failure {
    /// Another connection may fare better.
    Cut(String),
    /// The server has shown no sign of life for as long as the client waits.
    Silent,
    Refused(Error),
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        match cause.downcast::<Error>() {
            Ok(ours) => Self::Refused(ours),
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Self::Silent,
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                Self::Cut("it closed the connection".into())
            }
            Err(cause) => Self::Cut(cause.to_string()),
        }
    }
}

/// All that it takes to connect.
pub(super) struct Dialer {
    pub(super) address: Address,
    token: String,
    tls: Option<Arc<ClientConfig>>,
    /// How many answers have come on all connections.
    answers: Arc<AtomicU64>,
}

impl Dialer {
    pub(super) fn new(address: Address, token: &str) -> Result<Self> {
        let tls = address.has_tls.then(|| tls_config(&address)).transpose()?;
        Ok(Self { address, token: token.into(), tls, answers: Arc::default() })
    }

    pub(super) fn dial(&self, manner: Manner) -> Result<Link, Failure> {
        let socket = Socket { stream: self.connect()?, answers: self.answers.clone(), manner };
        let mut stream = BufReader::new(self.secure(socket)?);
        wire::send(stream.get_mut(), &wire::greeting(&self.token))?;
        let stranger = "it does not speak Skep's protocol";
        let greeting =
            wire::receive(&mut stream, MAX_GREETING).map_err(|cause| match cause.kind() {
                io::ErrorKind::InvalidData => self.refusal(stranger),
                _ => cause.into(),
            })?;
        match wire::parse_greeting(&greeting) {
            Ok(WELCOME) => {}
            Ok(BUSY) => return Err(Failure::Cut(BUSY.into())),
            Ok(why) => return Err(self.refusal(why)),
            Err(why) => return Err(self.refusal(&why)),
        }
        let terms = wire::decode(&wire::receive(&mut stream, MAX_TERMS)?);
        let terms = terms.map_err(|_| self.refusal(stranger))?;
        Ok(Link { stream, terms, answers: self.answers.clone() })
    }

    pub(super) fn refusal(&self, why: &str) -> Failure {
        Failure::Refused(error!(Invalid, "cannot use the server at {}: {why}", self.address))
    }

    fn connect(&self) -> Result<Private<TcpStream>, Failure> {
        let Address { host, port, timeout, .. } = &self.address;
        let mut outcome = Err(io::Error::other("its name has no address"));
        for address in (host.as_str(), *port).to_socket_addrs()? {
            outcome = outcome
                .or_else(|_| TcpStream::connect_timeout(&address, CONNECT_WAIT.min(*timeout)));
        }
        let stream = Private::new(outcome?);
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TICK))?;
        stream.set_write_timeout(Some(TICK))?;
        keep_alive(&stream).map_err(io::Error::from)?;
        Ok(stream)
    }

    fn secure(&self, mut socket: Socket) -> Result<Stream, Failure> {
        let Some(config) = &self.tls else { return Ok(Stream::Plain(socket)) };
        let refusal = |why: &dyn std::fmt::Display| self.refusal(&format!("TLS failed: {why}"));
        let name = ServerName::try_from(self.address.host.clone()).map_err(|why| refusal(&why))?;
        let mut tls = ClientConnection::new(config.clone(), name).map_err(|why| refusal(&why))?;
        tls.complete_io(&mut socket).map_err(|cause| match cause.downcast() {
            Ok(rustls::Error::InvalidMessage(_)) => {
                self.refusal("it does not offer TLS; to do without, add ?tls=false to the address")
            }
            Ok(why) => refusal(&why),
            Err(cause) => cause.into(),
        })?;
        Ok(Stream::Tls(StreamOwned::new(tls, socket).into()))
    }
}

/// So that a connection fails when the network drops it in silence, while others go on working.
fn keep_alive(stream: &TcpStream) -> rustix::io::Result<()> {
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, PROBE_EVERY)?;
    sockopt::set_tcp_keepintvl(stream, PROBE_EVERY)?;
    sockopt::set_tcp_keepcnt(stream, PROBES)?;
    sockopt::set_tcp_user_timeout(stream, (PROBE_EVERY * (PROBES + 1)).as_millis() as u32)
}

fn tls_config(address: &Address) -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    let (source, certificates) = match &address.authority {
        None => ("this system's store".into(), rustls_native_certs::load_native_certs().certs),
        Some(path) => {
            let found = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
            let path = path.display();
            (path.to_string(), found.map_err(|why| error!(Invalid, "cannot read {path}: {why}"))?)
        }
    };
    if roots.add_parsable_certificates(certificates).0 == 0 {
        return Err(error!(
            Invalid,
            "{source} has no certificate to trust; name a PEM file in tls_ca"
        ));
    }
    let config = ClientConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()
        .map_err(|why| error!(Io, "TLS cannot be set up: {why}"))?;
    Ok(config.with_root_certificates(roots).with_no_client_auth().into())
}

/// How a link waits.
#[derive(Clone, Copy)]
pub(super) struct Manner {
    /// It gives up once no link has had an answer for this long.
    pub(super) patience: Duration,
    pub(super) is_interruptible: bool,
}

type Stream = super::Stream<ClientConnection, Socket>;

pub(super) struct Link {
    stream: BufReader<Stream>,
    pub(super) terms: Terms,
    answers: Arc<AtomicU64>,
}

impl Link {
    pub(super) fn exchange(&mut self, frame: &[u8], manner: Manner) -> Result<Vec<u8>, Failure> {
        self.stream.get_mut().socket().manner = manner;
        wire::send(self.stream.get_mut(), frame)?;
        let answer = wire::receive(&mut self.stream, MAX_MESSAGE)?;
        self.answers.fetch_add(1, Relaxed);
        Ok(answer)
    }
}

/// A stream that waits for as long as the server answers anything, such as heartbeats.
struct Socket {
    stream: Private<TcpStream>,
    answers: Arc<AtomicU64>,
    manner: Manner,
}

impl Socket {
    /// It counts ticks and not time, so that a pause of this process is not blamed on the server.
    fn patiently(
        &self,
        mut attempt: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let (mut answers, mut silence) = (self.answers.load(Relaxed), Duration::ZERO);
        loop {
            match attempt(&self.stream) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause)
                    if cause.kind() == io::ErrorKind::WouldBlock
                        && silence < self.manner.patience =>
                {
                    let before = std::mem::replace(&mut answers, self.answers.load(Relaxed));
                    silence = if before == answers { silence + TICK } else { Duration::ZERO };
                }
                outcome => return outcome,
            }
            if self.manner.is_interruptible {
                interrupt::check()?;
            }
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.patiently(|mut stream| stream.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(|mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
