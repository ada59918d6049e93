//! What `skep serve` runs: a warehouse's metastore and compactor, for clients on other machines.
//!
//! The server is a member of the warehouse like any local process, and usually its owner. It checks
//! each connection's token, passes letters on to the metastore, and runs errands. It keeps nothing of
//! its own, so it can be killed at any time. [`skep_metastore::remote`] has the protocol.
//!
//! One port has it all. A connection's first bytes tell TLS from none, and then HTTP from Skep's frames.

mod door;
mod http;
mod letters;
mod metrics;
mod settings;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustls::ServerConfig;
pub use settings::{Certificate, Settings};
use skep::Warehouse;
use skep::internals::{self, Connection};
use skep_core::{Millis, Result, error};
use skep_metastore::crowd::Crowd;
use skep_metastore::remote::Terms;
use subtle::ConstantTimeEq;

use crate::metrics::Metrics;
use crate::settings::Capacity;

/// How long a stop waits for the requests that are being served.
const DRAIN: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(10);
const BACKLOG: i32 = 4096;

/// A port that is ready to be served on. Every setting has been checked.
pub struct Port {
    listener: TcpListener,
    tls: Option<Arc<ServerConfig>>,
    settings: Settings,
}

/// A running server.
pub struct Server {
    service: Arc<Service>,
    warehouse: Warehouse,
    listener: Arc<TcpListener>,
    stops_timer: mpsc::Sender<()>,
    threads: [JoinHandle<()>; 2],
}

/// What the threads of all connections share.
struct Service {
    connection: Arc<Connection>,
    terms: Terms,
    tls: Option<Arc<ServerConfig>>,
    settings: Settings,
    capacity: Capacity,
    metrics: Metrics,
    is_stopping: AtomicBool,
    /// From then on an error may say no more than that, so none is passed on.
    is_closed: AtomicBool,
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = thread::Builder::new().name(name.into()).spawn(work);
    thread.map_err(|cause| error!(Io, "cannot start a thread for the server: {cause}"))
}

impl Port {
    /// Listens on `address`, which is `HOST:PORT`.
    pub fn bind(address: &str, settings: Settings) -> Result<Self> {
        let addresses = settings.check(address)?;
        let tls = settings.certificate.as_ref().map(Certificate::load).transpose()?;
        let listener = TcpListener::bind(&addresses[..])
            .and_then(|it| Ok(rustix::net::listen(&it, BACKLOG).map(|()| it)?))
            .map_err(|cause| error!(Io, "cannot listen on {address}: {cause}"))?;
        Ok(Self { listener, tls, settings })
    }

    /// Starts to serve a warehouse.
    pub fn serve(self, warehouse: Warehouse) -> Result<Server> {
        let Self { listener, tls, settings } = self;
        let connection = internals::connection(&warehouse)?;
        let terms = Terms {
            lease: Millis::try_from(settings.lease.as_millis()).unwrap_or(Millis::MAX),
            max_message: settings.max_message,
            premises: connection.metastore.premises()?,
        };
        connection.metastore.extend_leases()?;
        let (capacity, metrics) = (Capacity::claim(settings.max_connections), Metrics::new());
        let (is_stopping, is_closed) = Default::default();
        let service = Arc::new(Service {
            connection,
            terms,
            tls,
            settings,
            capacity,
            metrics,
            is_stopping,
            is_closed,
        });
        let (listener, (stops_timer, stopped)) = (Arc::new(listener), mpsc::channel());
        let (timing, accepting) = (service.clone(), (service.clone(), listener.clone()));
        let threads = [
            spawn("skep-leases", move || timing.time_out_leases(&stopped))?,
            spawn("skep-listen", move || accepting.0.accept(&accepting.1))?,
        ];
        Ok(Server { service, warehouse, listener, stops_timer, threads })
    }
}

impl Server {
    /// Where it listens.
    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.listener.local_addr()?)
    }

    /// Answers the requests that it has begun, if they end soon, and closes the warehouse. Clients
    /// keep their leases and transactions for the next server.
    pub fn stop(self) -> Result<()> {
        let Self { service, warehouse, listener, stops_timer, threads } = self;
        service.is_stopping.store(true, SeqCst);
        let _ = rustix::net::shutdown(&listener, rustix::net::Shutdown::Both);
        drop(stops_timer);
        threads.into_iter().for_each(|thread| drop(thread.join()));
        service.is_closed.store(true, SeqCst);
        let closed = warehouse.close();
        service.connection.metastore.step_down();
        closed
    }
}

impl Service {
    fn accept(self: &Arc<Self>, listener: &TcpListener) {
        let mut crowd = Crowd::new(self.capacity.strangers);
        while !self.is_stopping.load(SeqCst) {
            match listener.accept() {
                Ok((stream, peer)) => {
                    let service = self.clone();
                    crowd.add(stream, move |guest| service.receive(guest, peer));
                }
                // Out of descriptors, if it is not stopping.
                Err(_) => {
                    thread::sleep(PAUSE);
                    crowd.sweep();
                }
            }
        }
        crowd.stop_reading();
        let started = Instant::now();
        while crowd.sweep() && started.elapsed() < DRAIN {
            thread::sleep(PAUSE);
        }
        drop(crowd.hang_up());
    }

    fn time_out_leases(&self, stopped: &mpsc::Receiver<()>) {
        let pause = (self.settings.lease / 8).min(Duration::from_secs(5));
        while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            if let Err(error) = self.connection.metastore.time_out_clients() {
                log::warn!("{error}");
            }
        }
    }

    fn is_token(&self, shown: &[u8]) -> bool {
        shown.ct_eq(self.settings.token.as_bytes()).into()
    }
}
