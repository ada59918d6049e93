//! The transaction manager behind one serialisable [`Request`] and [`Response`], with RocksDB as its
//! store. All other crates reach the warehouse's state through a [`Metastore`].
//!
//! **Many processes.** RocksDB admits one. Each process that opens a warehouse is a *member*, and the
//! member that holds `owner.lock` is the *owner*: it runs the manager, and serves the others on a
//! local socket.
//!
//! ```text
//! _skep/owner.lock        flock: who owns the metastore. It holds the owner's session and process id
//! _skep/processes/<id>    flock: the member with this session is alive
//! ```
//!
//! The kernel releases a dead process's locks, so nothing depends on a clock. When the owner goes,
//! the first member that needs the metastore takes the lock and opens the store. Transactions, locks and
//! pins are all in it, and only those of dead members are ended. A request that was in flight is sent
//! again, and its receipt keeps it from being carried out twice. An owner that is alive is never
//! displaced: if it is stopped, the others give up after a while and name it.
//!
//! Before each request a member checks that its own file is still at its path. So once the warehouse
//! has been moved or replaced, it starts nothing in whatever is there now.
//!
//! **Many machines.** A member may serve [`remote`] clients too, which hold leases in place of locks.

mod anchor;
mod baton;
mod channel;
mod copy;
pub mod crowd;
mod framing;
mod frozen;
mod home;
mod host;
mod member;
mod near;
mod os;
mod protocol;
mod purge;
pub mod remote;
mod reserve;
mod rocks;
mod server;
mod suspects;
mod sync_mark;
pub mod wire;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use copy::create_copy;
use parking_lot::Mutex;
pub use protocol::{Request, Response};
use skep_core::{ErrorKind, Result, bail, error};
use skep_txn::{Manager, SessionId};

use crate::home::Home;
use crate::member::Member;
use crate::remote::{Errand, Premises, Remote};
use crate::wire::{Answer, Letter};

/// One process's handle on a warehouse's state. Clones share it, and the last one closes it.
#[derive(Clone)]
pub struct Metastore {
    client: Arc<Client>,
    only_reads: bool,
}

struct Client {
    backend: Backend,
    session: SessionId,
    /// Releases that failed. Unless they are made, a process that lives on holds its locks for good.
    owed: Mutex<Vec<Request>>,
    forks: u32,
}

enum Backend {
    Attached(Arc<Manager>),
    Member(Box<Member>),
    Remote(Remote),
    /// With the reason why nothing can be written.
    Frozen(Manager, String),
}

impl Metastore {
    /// Opens the metastore of the warehouse at the canonical path `dir`. Without `create`, `NotFound` if
    /// it has none. A call fails once the owner has shown no sign of life for `patience`.
    pub fn open(dir: &Path, create: bool, patience: Duration) -> Result<Self> {
        let home = Home::of(dir);
        let exists = home.has_store()?;
        if !create && !exists {
            bail!(NotFound, "there is no warehouse at {}", dir.display());
        }
        let joined = match home.enter() {
            Err(cause) if exists && home::is_read_only(&cause) => {
                return Self::frozen(&home, format!("{} is read-only: {cause}", dir.display()));
            }
            presence => presence.map_err(home::failed(dir)).and_then(|presence| {
                let session = presence.session();
                let member = Member::join(home.clone(), presence, patience)?;
                Ok(Self::new(Backend::Member(member.into()), session))
            }),
        };
        match joined {
            Err(error) if exists && reserve::says_full(&error) => {
                let why = format!("the disk was full when the warehouse was opened: {error}");
                log::warn!("it can only be read, because {why}");
                Self::frozen(&home, why)
            }
            joined => joined,
        }
    }

    /// Connects to the server at `skep://HOST:PORT`.
    pub fn dial(address: &str, token: Option<&str>) -> Result<Self> {
        Ok(Self::new(Backend::Remote(Remote::dial(address, token)?), home::choose_session()))
    }

    fn frozen(home: &Home, why: String) -> Result<Self> {
        let manager = frozen::open(home)?;
        let session = manager.open_session()?;
        Ok(Self::new(Backend::Frozen(manager, why), session))
    }

    /// A new session of a manager that the caller owns and closes.
    pub fn attach(manager: Arc<Manager>) -> Result<Self> {
        let session = manager.open_session()?;
        Ok(Self::new(Backend::Attached(manager), session))
    }

    fn new(backend: Backend, session: SessionId) -> Self {
        let client = Client { backend, session, owed: Mutex::default(), forks: os::forks() };
        Self { client: Arc::new(client), only_reads: false }
    }

    /// Makes this handle refuse every change. It still sees the commits of others, and pins what it reads.
    pub fn read_only(mut self) -> Self {
        self.only_reads = true;
        self
    }

    /// This process's session.
    pub fn session(&self) -> SessionId {
        self.client.session
    }

    /// Whether this process may only read the warehouse.
    pub fn is_read_only(&self) -> bool {
        self.only_reads || matches!(self.client.backend, Backend::Frozen(..))
    }

    /// Whether it was opened by a process from which this one was forked. It is then of no use here.
    pub fn is_inherited(&self) -> bool {
        self.client.forks != os::forks()
    }

    /// Whether a server stands between this process and the warehouse.
    pub fn is_remote(&self) -> bool {
        matches!(self.client.backend, Backend::Remote(_))
    }

    /// Where the warehouse is, for a server to tell its clients or as it has told this one.
    pub fn premises(&self) -> Result<Premises> {
        match &self.client.backend {
            Backend::Remote(remote) => Ok(remote.premises().clone()),
            Backend::Member(member) => Premises::of(member.home(), self.session()),
            Backend::Frozen(_, why) => {
                bail!(Invalid, "the warehouse cannot be served, because {why}")
            }
            Backend::Attached(_) => bail!(Invalid, "the metastore has no directory"),
        }
    }

    /// Answers the letter of a remote client.
    pub fn relay(&self, letter: Letter<Request>) -> Answer {
        match &self.client.backend {
            Backend::Member(member) => member.relay(letter),
            _ => Err(error!(Invalid, "only a process that has the warehouse open can serve it"))
                .into(),
        }
    }

    /// Closes the store if this process owns it, and so ends the calls that are waiting in it.
    pub fn step_down(&self) {
        if let Backend::Member(member) = &self.client.backend {
            member.step_down();
        }
    }

    /// Has the server run an errand. `None` if there is no server.
    pub fn delegate(&self, errand: &Errand) -> Option<Result<()>> {
        let Backend::Remote(remote) = &self.client.backend else { return None };
        Some(self.check_allowed(false).and_then(|()| remote.delegate(errand)))
    }

    fn check_allowed(&self, only_reads: bool) -> Result<()> {
        if self.is_inherited() {
            bail!(
                Invalid,
                "the warehouse was opened before this process was forked; open it again"
            );
        }
        if self.only_reads && !only_reads {
            bail!(Invalid, "nothing can be changed, because the warehouse was opened read-only");
        }
        Ok(())
    }

    /// Carries out a request. The typed methods all come through here.
    pub fn call(&self, request: Request) -> Result<Response> {
        self.check_allowed(request.only_reads())?;
        let member = match &self.client.backend {
            Backend::Attached(manager) => return request.serve(manager),
            Backend::Frozen(manager, _) if request.only_reads() => return request.serve(manager),
            Backend::Frozen(_, why) => bail!(Invalid, "nothing can be changed, because {why}"),
            Backend::Remote(remote) => return remote.call(request),
            Backend::Member(member) => member,
        };
        let release = request.is_release().then(|| request.clone());
        let outcome = self.pay_debts(member).and_then(|()| member.call(request));
        if let (Some(release), Err(error)) = (release, &outcome)
            && error.kind() == ErrorKind::Io
        {
            self.client.owed.lock().push(release);
        }
        outcome
    }

    fn pay_debts(&self, member: &Member) -> Result<()> {
        let mut owed = self.client.owed.lock();
        while let Some(release) = owed.first() {
            match member.call(release.clone()) {
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                _ => drop(owed.remove(0)),
            }
        }
        Ok(())
    }
}

impl Drop for Metastore {
    fn drop(&mut self) {
        // Closing is the parent's business, and its threads are not here to be joined.
        if self.is_inherited() {
            std::mem::forget(self.client.clone());
        }
    }
}
