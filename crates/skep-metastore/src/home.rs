//! The files through which a warehouse's processes know of each other.
//!
//! The locks are `flock`s of our own. RocksDB's `fcntl` lock is released when the process closes any
//! descriptor of that file, as copying the warehouse does.

use std::fs::{self, File, Metadata, Permissions, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{OFlags, fcntl_getfl};
use skep_core::{Error, Result, bail, error};
use skep_txn::SessionId;

use crate::os::{self, Private};
use crate::reserve::Reserve;

pub(crate) fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| error!(Io, "cannot use {}: {cause}", path.display())
}

pub(crate) fn is_read_only(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::ReadOnlyFilesystem | io::ErrorKind::PermissionDenied)
}

pub(crate) fn is_same_file(one: io::Result<Metadata>, other: io::Result<Metadata>) -> bool {
    matches!((one, other), (Ok(a), Ok(b)) if (a.dev(), a.ino()) == (b.dev(), b.ino()))
}

pub(crate) fn choose_session() -> SessionId {
    // A forked child has its parent's random keys, but neither its id nor its time.
    SessionId::chosen(RandomState::new().hash_one((std::process::id(), SystemTime::now())))
}

/// A warehouse's hidden directory.
#[derive(Clone)]
pub(crate) struct Home {
    pub(crate) warehouse: PathBuf,
    pub(crate) store: PathBuf,
    pub(crate) sync_mark: PathBuf,
    pub(crate) reserve: Reserve,
    owner_lock: PathBuf,
    processes: PathBuf,
}

/// Who the owner is. It is written after the lock is taken, so it may still be the last owner's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Card {
    pub(crate) session: SessionId,
    pub(crate) process: u32,
}

impl Card {
    const BYTES: usize = 28;

    pub(crate) fn socket(self) -> String {
        format!("skep/{}", self.session)
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (session, process) = str::from_utf8(bytes).ok()?.split_once(' ')?;
        Some(Self { session: session.parse().ok()?, process: process.trim().parse().ok()? })
    }
}

/// A held lock.
pub(crate) struct Held(Private<File>);

impl Drop for Held {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being spawned shares the descriptor.
        let _ = self.0.unlock();
    }
}

/// The proof that a member is alive, and that it may write the warehouse.
pub(crate) struct Presence {
    session: SessionId,
    path: PathBuf,
    /// The device and the inode of the locked file.
    identity: (u64, u64),
    _lock: Held,
}

impl Presence {
    pub(crate) fn session(&self) -> SessionId {
        self.session
    }

    /// Ids from one warehouse must never be used in another that has taken its path.
    pub(crate) fn check_in_place(&self, home: &Home) -> Result<()> {
        let found = match fs::metadata(&self.path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(failed(&self.path)(cause))?
            }
            found => found,
        };
        if found.ok().is_none_or(|found| (found.dev(), found.ino()) != self.identity) {
            bail!(
                Io,
                "the warehouse at {} was moved or removed while it was open",
                home.warehouse.display()
            );
        }
        Ok(())
    }

    /// Its file, opened for writing, which shows an owner that this process may write the warehouse.
    /// It does not share the lock, or it would keep that held on its way.
    pub(crate) fn proof(&self) -> Result<File> {
        File::options().write(true).open(&self.path).map_err(failed(&self.path))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        // If this fails, the next owner sweeps it.
        let _ = fs::remove_file(&self.path);
    }
}

impl Home {
    pub(crate) fn of(warehouse: &Path) -> Self {
        let within = |name| warehouse.join("_skep").join(name);
        Self {
            warehouse: warehouse.into(),
            store: within("metastore"),
            sync_mark: within("synced"),
            reserve: Reserve(within("reserve")),
            owner_lock: within("owner.lock"),
            processes: within("processes"),
        }
    }

    pub(crate) fn has_store(&self) -> Result<bool> {
        self.store.try_exists().map_err(failed(&self.store))
    }

    /// What tells this warehouse from any other that has been or will be at its path.
    pub(crate) fn identity(&self) -> Result<String> {
        let found = fs::metadata(&self.owner_lock).map_err(failed(&self.owner_lock))?;
        let born = found.created().ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
        Ok(format!("{}.{}", found.ino(), born.unwrap_or_default().as_nanos()))
    }

    pub(crate) fn file_of(&self, session: SessionId) -> PathBuf {
        self.processes.join(session.to_string())
    }

    pub(crate) fn enter(&self) -> io::Result<Presence> {
        fs::create_dir_all(&self.processes)?;
        loop {
            let session = choose_session();
            let path = self.file_of(session);
            let file = Private::new(File::create_new(&path)?);
            // Other users' processes must be able to try the lock. Some file systems have no modes.
            let _ = file.set_permissions(Permissions::from_mode(0o644));
            file.lock()?;
            // Until it was locked it looked like a dead member's, and may have been swept.
            if path.try_exists()? {
                let identity = file.metadata().map(|it| (it.dev(), it.ino()))?;
                return Ok(Presence { session, path, identity, _lock: Held(file) });
            }
        }
    }

    /// If in doubt, it is. The file of a dead member is removed.
    pub(crate) fn is_alive(&self, session: SessionId) -> bool {
        let path = self.file_of(session);
        match File::open(&path).map(Private::new) {
            Err(cause) => cause.kind() != io::ErrorKind::NotFound,
            Ok(file) if file.try_lock_shared().is_ok() => {
                let (_held, _) = (Held(file), fs::remove_file(&path));
                false
            }
            Ok(_) => true,
        }
    }

    pub(crate) fn live_sessions(&self) -> Result<Vec<SessionId>> {
        let entries =
            fs::read_dir(&self.processes).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let sessions = entries
            .map_err(failed(&self.processes))?
            .into_iter()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        Ok(sessions.filter(|session| self.is_alive(*session)).collect())
    }

    /// Whether this is the [`Presence::proof`] of that member, and it is alive.
    pub(crate) fn accepts(&self, session: SessionId, proof: &File) -> bool {
        fcntl_getfl(proof).is_ok_and(|flags| flags.contains(OFlags::WRONLY))
            && is_same_file(proof.metadata(), fs::metadata(self.file_of(session)))
            && self.is_alive(session)
    }

    /// Whether the other end has this user's id or that of the live member that it claims to be.
    pub(crate) fn vouches_for(&self, session: SessionId, stream: &UnixStream) -> bool {
        let (Ok(user), Ok(file)) = (os::peer_user(stream), fs::metadata(self.file_of(session)))
        else {
            return false;
        };
        [file.uid(), os::own_user()].contains(&user) && self.is_alive(session)
    }

    /// `None` if another member holds the lock.
    pub(crate) fn try_to_own(&self, card: Card) -> Result<Option<Held>> {
        let attempt = || {
            let file = Private::new(
                File::options().write(true).create(true).truncate(false).open(&self.owner_lock)?,
            );
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            // Always of one length, so that it needs no room on a full disk.
            let (held, text) = (Held(file), format!("{} {:<10}\n", card.session, card.process));
            held.0.write_all_at(text.as_bytes(), 0).map(|()| Some(held))
        };
        attempt().map_err(failed(&self.owner_lock))
    }

    /// The owner, if the card names a member that is alive. That of a copied warehouse does not.
    pub(crate) fn owner(&self) -> Option<Card> {
        let mut bytes = [0; Card::BYTES];
        File::open(&self.owner_lock).ok()?.read_exact_at(&mut bytes, 0).ok()?;
        Card::parse(&bytes).filter(|card| self.is_alive(card.session))
    }
}
