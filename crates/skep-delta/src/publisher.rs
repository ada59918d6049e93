//! Claims a table's log, and sees one round through.

use std::fmt;
use std::time::{Duration, Instant};

use skep_core::{Error, ErrorKind, Millis, Result, TableId, TableName, error};
use skep_layout::WarehouseDir;
use skep_metastore::Metastore;
use skep_txn::{CompactionId, LogClaim};

use crate::log_dir::Log;
use crate::round::Round;

const POLL: Duration = Duration::from_millis(2);

/// Writes the Delta logs of one warehouse's tables. Any number of threads and processes may run one.
pub struct Publisher {
    pub(crate) metastore: Metastore,
    warehouse: WarehouseDir,
}

/// What to do besides bringing a log up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chore {
    /// Nothing, unless a checkpoint falls due.
    Follow,
    /// Remove what has expired.
    Tidy,
    /// Remove all that was superseded this long ago.
    Vacuum(Millis),
}

/// How far a log is.
#[derive(Debug)]
pub enum Outcome {
    /// It shows all that had committed when the call began, or the table has no log.
    Published,
    /// It stands still until some partitions have been compacted.
    Waiting(Waiting),
    /// Another publisher had it for as long as the caller would wait.
    Busy(Error),
    /// The table's directory is missing, or is not this warehouse's to write.
    Barred(Error),
}

/// The compactions that a log needs.
#[derive(Debug)]
pub struct Waiting {
    /// Those that are queued or running. One that cannot help yet is not.
    pub requests: Vec<CompactionId>,
    table: TableName,
    partitions: usize,
    has_deletes: bool,
    is_held_up: bool,
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { table, partitions, .. } = self;
        let cause = match self.has_deletes {
            true => "deletion vectors are off, so its deletes wait",
            false => "a widened column waits",
        };
        let plural = if *partitions == 1 { "" } else { "s" };
        let when = if self.is_held_up { ", once an older open transaction has ended" } else { "" };
        write!(
            f,
            "the Delta log of {table} is behind: {cause} for a major compaction of {partitions} \
             partition{plural}; `skep maintain` finishes it{when}"
        )
    }
}

impl Outcome {
    /// Why the log is behind, if it is.
    pub fn into_lag(self) -> Option<Error> {
        match self {
            Self::Published => None,
            Self::Waiting(waiting) => Some(error!(Conflict, "{waiting}")),
            Self::Busy(why) | Self::Barred(why) => Some(why),
        }
    }
}

impl Publisher {
    /// A publisher for this warehouse.
    pub fn new(metastore: Metastore, warehouse: WarehouseDir) -> Self {
        Self { metastore, warehouse }
    }

    /// Brings a table's log up to date, after waiting up to `patience` for its turn.
    pub fn publish(&self, table: TableId, chore: Chore, patience: Duration) -> Result<Outcome> {
        let started = Instant::now();
        let claim = loop {
            match self.metastore.claim_log(self.metastore.session(), table) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Outcome::Published),
                Err(error) => return Err(error),
                Ok(Some(claim)) => break Claim { metastore: &self.metastore, claim },
                Ok(None) if started.elapsed() < patience => std::thread::sleep(POLL),
                Ok(None) => return self.busy(table),
            }
        };
        self.run(table, &claim.claim, chore)
    }

    fn busy(&self, table: TableId) -> Result<Outcome> {
        let name = match self.metastore.table(None, table) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Outcome::Published),
            table => table?.name.clone(),
        };
        Ok(Outcome::Busy(error!(
            Conflict,
            "the Delta log of {name} may be behind: another process is still writing it; \
             `skep maintain` finishes it"
        )))
    }

    fn run(&self, id: TableId, claim: &LogClaim, chore: Chore) -> Result<Outcome> {
        let table = self.metastore.table(Some(claim.pin), id)?;
        let blame = |error: Error| error.context(format!("the Delta log of {}", table.name));
        let dir = match self.warehouse.owned_table(id, &table.location) {
            Err(error) if error.kind() != ErrorKind::Io => {
                return Ok(Outcome::Barred(blame(error)));
            }
            dir => dir.map_err(blame)?,
        };
        if !dir.exists().map_err(blame)? {
            return Ok(Outcome::Barred(dir.missing_table(&table.name)));
        }
        let settings = table.settings()?;
        let round = Round {
            metastore: &self.metastore,
            claim,
            table: &table,
            settings: settings.delta,
            cleans_adopted: settings.cleans_adopted,
            log: Log::for_writing(dir).map_err(blame)?,
        };
        let obstacles = round.run(chore).map_err(blame)?;
        if obstacles.is_empty() {
            return Ok(Outcome::Published);
        }
        let mut waiting = Waiting {
            requests: Vec::new(),
            table: table.name.clone(),
            partitions: obstacles.len(),
            has_deletes: obstacles.values().any(|it| it.has_deletes),
            is_held_up: obstacles.values().any(|it| it.is_held_up),
        };
        for (partition, obstacle) in obstacles.into_iter().filter(|(_, it)| !it.is_held_up) {
            let request = self.metastore.enqueue_for_log(id, partition, obstacle.has_narrow_base);
            waiting.requests.extend(request?);
        }
        Ok(Outcome::Waiting(waiting))
    }
}

/// Ends a claim however the publisher leaves it.
struct Claim<'a> {
    metastore: &'a Metastore,
    claim: LogClaim,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        // This fails only once the metastore has stopped, and then recovery does the same.
        let _ = self.metastore.unpin(self.claim.pin);
    }
}
