//! What an operator chooses, and what the machine allows.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use skep_core::{Error, Result, bail, error};
use skep_metastore::remote::{check_token, cryptography};

const MOST_STRANGERS: usize = 512;

/// How to serve.
#[derive(Clone)]
pub struct Settings {
    /// What every client must show.
    pub token: String,
    /// With one, every connection must use TLS.
    pub certificate: Option<Certificate>,
    /// Whether to listen beyond loopback without TLS.
    pub is_insecure: bool,
    /// For how long a client may be silent before it loses its transactions and snapshots.
    pub lease: Duration,
    /// For how long a connection may be silent before it is closed.
    pub idle_timeout: Duration,
    /// The most connections that have shown the token.
    pub max_connections: usize,
    /// The most bytes in a request.
    pub max_message: u32,
}

/// The PEM files that TLS needs.
#[derive(Clone)]
pub struct Certificate {
    /// The server's certificate, and then those that vouch for it.
    pub chain: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

impl Settings {
    /// The addresses that `HOST:PORT` stands for, if it is safe to listen on them.
    pub(crate) fn check(&self, address: &str) -> Result<Vec<SocketAddr>> {
        check_token(&self.token)?;
        let found = address.to_socket_addrs();
        let found = found
            .map_err(|why| error!(Invalid, "cannot listen on {address}: {why}; give HOST:PORT"))?;
        let addresses = Vec::from_iter(found);
        let is_exposed = addresses.iter().any(|it| !it.ip().is_loopback());
        if is_exposed && self.certificate.is_none() && !self.is_insecure {
            bail!(
                Invalid,
                "{address} is beyond loopback, where the token could be overheard; \
                 give --tls-cert and --tls-key, or else --insecure"
            );
        }
        Ok(addresses)
    }
}

impl Certificate {
    pub(crate) fn load(&self) -> Result<Arc<ServerConfig>> {
        let chain: Vec<_> = CertificateDer::pem_file_iter(&self.chain)
            .and_then(Iterator::collect)
            .map_err(unreadable("a certificate", &self.chain))?;
        let key =
            PrivateKeyDer::from_pem_file(&self.key).map_err(unreadable("a key", &self.key))?;
        let (chain_file, key_file) = (self.chain.display(), self.key.display());
        ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .and_then(|it| it.with_no_client_auth().with_single_cert(chain, key))
            .map(Arc::new)
            .map_err(|why| error!(Invalid, "cannot use {chain_file} with {key_file}: {why}"))
    }
}

/// The parser's own errors quote the file, which may be a key.
fn unreadable(what: &str, path: &Path) -> impl Fn(pem::Error) -> Error {
    move |cause| match cause {
        pem::Error::Io(cause) => error!(Invalid, "cannot read {}: {cause}", path.display()),
        _ => error!(Invalid, "{} does not hold {what} in PEM form", path.display()),
    }
}

/// How many connections there may be of each kind.
pub(crate) struct Capacity {
    pub(crate) clients: usize,
    pub(crate) strangers: usize,
}

impl Capacity {
    /// Raises the limit on open files as far as it goes, and leaves half of it to the warehouse.
    pub(crate) fn claim(wanted: usize) -> Self {
        let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let files = getrlimit(Resource::Nofile).current.and_then(|it| usize::try_from(it).ok());
        let sockets = files.unwrap_or(usize::MAX) / 2;
        let strangers = MOST_STRANGERS.min(sockets / 4);
        let clients = wanted.min(sockets - strangers);
        if clients < wanted {
            log::warn!("the limit on open files leaves room for only {clients} connections");
        }
        Self { clients, strangers }
    }
}
