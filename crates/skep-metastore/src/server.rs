//! The owner's side of the socket: a thread for each connection, and one that watches for deaths.

use std::fs::File;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use skep_core::{Result, error};
use skep_txn::SessionId;

use crate::Request;
use crate::crowd::{Crowd, Guest};
use crate::home::{Card, Held, Home, Presence};
use crate::host::Host;
use crate::near::Near;
use crate::os::{self, FileCatcher, Private};
use crate::wire::{self, Letter, MAX_GREETING, MAX_MESSAGE, PING, WELCOME};

/// A dying process closes its socket and its lock in no fixed order, and one may have no socket.
const REAP_EVERY: Duration = Duration::from_millis(50);
const GREETING_WAIT: Duration = Duration::from_secs(30);
const MAX_STRANGERS: usize = 64;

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

        Near::announce(card, &owner.host, &owner.is_closing);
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

    pub(crate) fn close(&self) {
        if !self.is_closing.swap(true, SeqCst) {
            self.host.close();
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // It answers pings until the store is closed, however long that takes.
        self.close();
        os::stop_listening(&self.listener);
        for thread in self.threads.drain(..) {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

impl Server {
    fn accept(&self, listener: &UnixListener) {
        let mut crowd = Crowd::new(MAX_STRANGERS);
        loop {
            match listener.accept() {
                Ok((stream, _)) => {
                    let server = self.clone();
                    crowd.add(stream, move |guest| server.converse(guest));
                }
                Err(_) if self.is_closing.load(SeqCst) => break,
                // Out of descriptors, most likely.
                Err(_) => {
                    thread::sleep(REAP_EVERY);
                    crowd.sweep();
                }
            }
        }
        crowd.hang_up().into_iter().for_each(|thread| drop(thread.join()));
    }

    fn converse(&self, guest: &Guest<UnixStream>) {
        let Some(session) = self.greet(guest) else { return };
        while self.answer_one(guest.stream(), session).is_some() {}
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

    fn greet(&self, guest: &Guest<UnixStream>) -> Option<SessionId> {
        let stream = guest.stream();
        stream.set_read_timeout(Some(GREETING_WAIT)).ok()?;
        let mut catcher = FileCatcher(stream, None);
        let greeting = wire::receive(&mut catcher, MAX_GREETING).ok()?;
        let admitted = wire::parse_greeting(&greeting).and_then(|last| self.admit(last, catcher.1));
        if let Ok(session) = admitted {
            if !guest.admit() || self.is_closing.load(SeqCst) {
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
        // A server passes on the letters of its clients, and those ask again if they get no answer.
        let letter = letter.filter(|it| it.call.session == session || it.lease.is_some())?;
        let (is_own, answer) = (letter.lease.is_none(), self.host.answer(letter));
        // The error may only say that we are closing. The next owner has the true answer.
        if self.is_closing.load(SeqCst) {
            return None;
        }
        if wire::send(stream, &answer.to_frame().ok()?).is_err() && !self.is_closing.load(SeqCst) {
            // The client gave up on us, and will never release what it does not know that it has.
            let given = answer.outcome.iter().flatten().filter(|_| is_own);
            for release in given.flat_map(|response| response.releases(session)) {
                let _ = self.host.serve(release, None, false);
            }
            return None;
        }
        Some(())
    }
}
