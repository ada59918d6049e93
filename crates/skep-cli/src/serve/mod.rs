//! `skep serve`: the metastore and the compactor as a service.

mod json_log;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueHint, value_parser};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use skep::internals::is_address;
use skep_core::error;
use skep_server::{Certificate, Port};

use crate::failure::Failure;
use crate::settings::Settings;

const EXAMPLE: &str = "\
Example:
  SKEP_TOKEN=… skep serve --listen 127.0.0.1:7878
  SKEP_TOKEN=… skep --warehouse skep://127.0.0.1:7878 sql

The same port answers GET /health and GET /metrics. SIGTERM stops the server cleanly.";

/// Share the warehouse's metastore with other machines, and compact and clean for them
#[derive(Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Serve {
    /// Where to listen. Port 0 takes a free one, which the log names
    #[arg(long, value_name = "HOST:PORT")]
    listen: String,

    /// The server's certificate and its chain, in PEM form. Clients must then use TLS
    #[arg(long, value_name = "FILE", requires = "tls_key", value_hint = ValueHint::FilePath)]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_cert", value_hint = ValueHint::FilePath)]
    tls_key: Option<PathBuf>,

    /// Listen beyond loopback without TLS
    #[arg(long, conflicts_with = "tls_cert")]
    insecure: bool,

    /// How long a client may be silent before it loses its transactions and snapshots
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = value_parser!(u64).range(1..=86_400))]
    lease: u64,

    /// How long a connection may be silent before it is closed
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u64).range(1..=86_400))]
    idle_timeout: u64,

    /// The most connections of clients
    #[arg(long, value_name = "N", default_value_t = 4096, value_parser = value_parser!(u16).range(2..))]
    max_connections: u16,

    /// The size of the largest request
    #[arg(long, value_name = "MIB", default_value_t = 64, value_parser = value_parser!(u32).range(1..=1000))]
    max_message: u32,
}

impl Serve {
    pub(crate) fn run(self, settings: &Settings) -> Result<(), Failure> {
        let path = settings.warehouse_path();
        if path.to_str().is_some_and(is_address) {
            return Err(Failure::Usage(
                "serve needs a warehouse's directory, not an address".into(),
            ));
        }
        let from_environment = || std::env::var("SKEP_TOKEN").ok().filter(|it| !it.is_empty());
        let Some(token) = settings.token_from_file()?.or_else(from_environment) else {
            return Err(error!(
                Invalid,
                "serve needs a token; set SKEP_TOKEN or give --token-file"
            )
            .into());
        };
        let certificate =
            self.tls_cert.zip(self.tls_key).map(|(chain, key)| Certificate { chain, key });
        let tls = certificate.is_some();
        let port = Port::bind(
            &self.listen,
            skep_server::Settings {
                token,
                certificate,
                is_insecure: self.insecure,
                lease: Duration::from_secs(self.lease),
                idle_timeout: Duration::from_secs(self.idle_timeout),
                max_connections: self.max_connections.into(),
                max_message: self.max_message << 20,
            },
        )?;
        let mut signals = Signals::new([SIGTERM, SIGINT])?;
        let server = port.serve(settings.options().connect(&path)?)?;
        let (address, version) = (server.address()?, env!("CARGO_PKG_VERSION"));
        log::info!(address:%, tls, warehouse:% = path.display(), version; "listening");
        let signal = signals.forever().next();
        log::info!(signal; "stopping");
        // Trouble in closing concerns only compaction.
        server.stop().unwrap_or_else(|error| log::warn!("{error}"));
        log::info!("stopped");
        Ok(())
    }

    pub(crate) fn start_log() {
        json_log::start();
    }
}
