//! The owner's side of the socket: a thread for each connection, and one that watches for deaths.

use std::fs::File;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use skep_core::{Result, error};
use skep_txn::SessionId;

use crate::Request;
use crate::home::{Card, Held, Home, Presence};
use crate::host::Host;
use crate::os::{self, FileCatcher, Private};
use crate::wire::{self, Letter, MAX_GREETING, MAX_MESSAGE, PING, WELCOME};

/// A dying process closes its socket and its lock in no fixed order, and one may have no socket.
const REAP_EVERY: Duration = Duration::from_millis(50);
const GREETING_WAIT: Duration = Duration::from_secs(30);
/// Any local user can connect, and each connection takes a thread and a descriptor before it is admitted.
const MAX_STRANGERS: usize = 64;
const LEAST_GREETING_WAIT: Duration = Duration::from_millis(100);

/// Ownership of a metastore. Dropping it leaves the other members to take over.
pub(crate) struct Owner {
    pub(crate) host: Arc<Host>,
    is_closing: Arc<AtomicBool>,
    listener: Arc<Private<UnixListener>>,
    threads: Vec<JoinHandle<()>>,
    _lock: Held,
}

#[derive(Clone)]
struct Server {
    host: Arc<Host>,
    is_closing: Arc<AtomicBool>,
    reaper: Thread,
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    thread::Builder::new()
        .name(name.into())
        .spawn(work)
        .map_err(|cause| error!(Io, "cannot start a thread to serve other processes: {cause}"))
}

impl Owner {
    /// It listens before it opens the store, so that a long recovery does not look like a stopped owner.
    pub(crate) fn start(
        home: Home,
        presence: Arc<Presence>,
        card: Card,
        lock: Held,
    ) -> Result<Self> {
        let listener = os::listen(&card.socket())
            .map_err(|cause| error!(Io, "cannot listen for other processes: {cause}"))?;
        let (host, listener) = (Arc::new(Host::new(home, presence)), Arc::new(listener));
        let mut owner =
            Self { host, is_closing: Arc::default(), listener, threads: Vec::new(), _lock: lock };

        let (host, is_closing) = (owner.host.clone(), owner.is_closing.clone());
        let reaper = spawn("skep-reaper", move || {
            thread::park();
            while !is_closing.load(SeqCst) {
                if host.reap() { thread::park_timeout(REAP_EVERY) } else { thread::park() }
            }
        })?;
        let server = Server {
            host: owner.host.clone(),
            is_closing: owner.is_closing.clone(),
            reaper: reaper.thread().clone(),
        };
        let (listener, reaper_thread) = (owner.listener.clone(), server.reaper.clone());
        owner.threads.push(reaper);
        owner.threads.push(spawn("skep-accept", move || server.accept(&listener))?);
        drop(owner.host.running()?);
        reaper_thread.unpark();
        Ok(owner)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.is_closing.store(true, SeqCst);
        // It answers pings until the store is closed, however long that takes.
        self.host.close();
        os::stop_listening(&self.listener);
        for thread in self.threads.drain(..) {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

impl Server {
    fn accept(&self, listener: &UnixListener) {
        let mut connections: Vec<(Arc<Connection>, JoinHandle<()>)> = Vec::new();
        loop {
            connections.retain(|(_, thread)| !thread.is_finished());
            make_room(connections.iter().map(|(connection, _)| &**connection));
            match listener.accept() {
                Ok((stream, _)) => {
                    let connection = Arc::new(Connection {
                        stream: Private::new(stream),
                        accepted: Instant::now(),
                        is_stranger: true.into(),
                    });
                    let (server, theirs) = (self.clone(), HangUp(connection.clone()));
                    connections.extend(
                        spawn("skep-serve", move || server.converse(&theirs))
                            .ok()
                            .map(|it| (connection, it)),
                    );
                }
                Err(_) if self.is_closing.load(SeqCst) => break,
                // Out of descriptors, most likely.
                Err(_) => thread::sleep(REAP_EVERY),
            }
        }
        for (connection, thread) in connections {
            connection.hang_up();
            let _ = thread.join();
        }
    }

    fn converse(&self, HangUp(connection): &HangUp) {
        let Some(session) = self.greet(connection) else { return };
        while self.answer_one(&connection.stream, session).is_some() {}
        self.reaper.unpark();
    }

    /// The session of a client whose greeting ends in `last`, or what to answer instead.
    fn admit(&self, last: &str, proof: Option<File>) -> Result<SessionId, String> {
        Err(match last.parse().ok().zip(proof) {
            Some((session, proof)) if self.host.home.accepts(session, &proof) => {
                return Ok(session);
            }
            _ if last == PING => WELCOME,
            _ if self.host.check_in_place().is_err() => {
                "the warehouse has been moved since that process opened it"
            }
            _ => "it has not shown that it may write the warehouse",
        }
        .into())
    }

    fn greet(&self, connection: &Connection) -> Option<SessionId> {
        let stream: &UnixStream = &connection.stream;
        stream.set_read_timeout(Some(GREETING_WAIT)).ok()?;
        let mut catcher = FileCatcher(stream, None);
        let greeting = wire::receive(&mut catcher, MAX_GREETING).ok()?;
        let admitted = wire::parse_greeting(&greeting).and_then(|last| self.admit(last, catcher.1));
        if let Ok(session) = admitted {
            if !connection.is_stranger.swap(false, SeqCst) || self.is_closing.load(SeqCst) {
                return None;
            }
            // If the store cannot be opened, the first request says why.
            let _ = self.host.running().and_then(|running| running.manager.join(session));
            self.host.reap();
            self.reaper.unpark();
        }
        wire::send(
            stream,
            &wire::greeting(admitted.as_ref().err().map_or(WELCOME, String::as_str)),
        )
        .ok()?;
        stream.set_read_timeout(None).ok().and(admitted.ok())
    }

    fn answer_one(&self, stream: &UnixStream, session: SessionId) -> Option<()> {
        let letter =
            wire::decode::<Letter<Request>>(&wire::receive(stream, MAX_MESSAGE).ok()?).ok();
        let Letter { call, is_repeat, request } =
            letter.filter(|letter| letter.call.session == session)?;
        let answer = self.host.serve(request, Some(call), is_repeat);
        // The error may only say that we are closing. The next owner has the true answer.
        if self.is_closing.load(SeqCst) {
            return None;
        }
        let frame = wire::encode(&answer).or_else(|why| wire::encode(&Err::<(), _>(why))).ok()?;
        if wire::send(stream, &frame).is_err() && !self.is_closing.load(SeqCst) {
            // The client gave up on us, and will never release what it does not know that it has.
            for release in answer.iter().flat_map(|answer| answer.releases(session)) {
                let _ = self.host.serve(release, None, false);
            }
            return None;
        }
        Some(())
    }
}

struct Connection {
    stream: Private<UnixStream>,
    accepted: Instant,
    /// Cleared by whichever comes first, its admission or its being turned out.
    is_stranger: AtomicBool,
}

impl Connection {
    fn hang_up(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

/// Turns out the oldest stranger if there are too many. A member that is hit connects again.
fn make_room<'a>(oldest_first: impl Iterator<Item = &'a Connection>) {
    let mut strangers = oldest_first.filter(|connection| connection.is_stranger.load(SeqCst));
    let Some(oldest) = strangers.next() else { return };
    if 1 + strangers.count() >= MAX_STRANGERS {
        thread::sleep(LEAST_GREETING_WAIT.saturating_sub(oldest.accepted.elapsed()));
        if oldest.is_stranger.swap(false, SeqCst) {
            oldest.hang_up();
        }
    }
}

/// Ends a connection when dropped, though the thread that accepted it still holds the stream.
struct HangUp(Arc<Connection>);

impl Drop for HangUp {
    fn drop(&mut self) {
        self.0.hang_up();
    }
}
