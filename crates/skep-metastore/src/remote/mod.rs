//! The metastore of a warehouse that `skep serve` shares over a network.
//!
//! The frames are those of [`wire`](crate::wire), on TCP or TLS. The client's greeting ends in the
//! token, and the server's welcome is followed by its [`Terms`]. Each letter then holds an [`Ask`], and
//! renews the client's lease. A thread sends heartbeats while there is nothing else to say.
//!
//! A call that gets no answer is sent again on a new connection, and its receipt keeps it from being
//! carried out twice. So a commit is in doubt only if the server stays away for longer than the client
//! waits. A client that gives up on a call no longer knows what it holds, and gives up its lease too.
//! With a lease go its transactions and snapshots, and the next call takes a new one.
//!
//! A client whose lease is lost must be harmless, even if it does not know yet. So it never compacts,
//! cleans or writes a Delta log, and asks the server to run an [`Errand`] instead.

mod address;
mod client;
mod lease;
mod link;
mod stream;

use std::path::PathBuf;

pub use address::is_address;
pub(crate) use client::Remote;
use serde::{Deserialize, Serialize};
use skep_core::{Millis, PartitionPath, Result, TableId, bail};
use skep_txn::{CompactionKind, CrowdedPartition, SessionId};
pub use stream::{Stream, cryptography};

use crate::Request;
use crate::home::Home;

/// Ends the greeting of a server that has all the connections that it allows.
pub const BUSY: &str = "it has too many connections";
const MAX_TOKEN: usize = 256;

/// What a client's letter holds.
#[derive(Serialize, Deserialize)]
pub enum Ask<R = Request, E = Errand> {
    /// For the metastore.
    Request(R),
    /// For the server.
    Errand(E),
}

/// Work on the files of tables that a client leaves to the server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Errand {
    /// Clean every table.
    Clean,
    /// Clean a table, under this retention or its own.
    Vacuum(TableId, Option<Millis>),
    /// Compact a partition.
    Compact(TableId, PartitionPath, CompactionKind),
    /// Merge some of a partition's directories.
    Relieve(CrowdedPartition),
    /// Do all that is due.
    Maintain,
    /// Bring a table's Delta log up to date.
    Publish(TableId),
    /// The same, and remove its versions that are older than this retention or the table's own.
    VacuumLog(TableId, Option<Millis>),
    /// Complete the log of a table that is about to be dropped.
    CompleteLog(TableId),
    /// Write those files of a table that only its commit records hold.
    WriteRedo(TableId),
}

/// What a server tells each connection that it admits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    /// For how long a client may be silent.
    pub lease: Millis,
    /// The most bytes in a letter.
    pub max_message: u32,
    /// The warehouse.
    pub premises: Premises,
}

/// Which warehouse a server has, and where.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Premises {
    /// Its directory on the server.
    pub path: PathBuf,
    identity: String,
    /// A file there whose name no other directory has.
    witness: PathBuf,
}

impl Premises {
    pub(crate) fn of(home: &Home, server: SessionId) -> Result<Self> {
        let (path, witness) = (home.warehouse.clone(), home.file_of(server));
        Ok(Self { path, identity: home.identity()?, witness })
    }

    /// Whether this machine has the server's directory at the same path.
    pub fn is_in_sight(&self) -> bool {
        self.witness.exists()
    }

    fn is_same(&self, other: &Self) -> bool {
        (&self.path, &self.identity) == (&other.path, &other.identity)
    }
}

/// Fails unless the token can stand in a greeting and in an HTTP header.
pub fn check_token(token: &str) -> Result<()> {
    if !(1..=MAX_TOKEN).contains(&token.len()) || !token.bytes().all(|it| it.is_ascii_graphic()) {
        bail!(Invalid, "a token is 1 to {MAX_TOKEN} ASCII letters, digits or signs, with no space");
    }
    Ok(())
}
