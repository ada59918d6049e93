//! The Delta log of a table that was created `USING delta`. It lists the table's own Parquet files, with
//! deletion vectors for the rows that delete deltas remove. Skep never reads its rows through it.
//!
//! **A version is a difference.** The [`Publisher`] claims the log, takes a snapshot, and writes what
//! turns the log's last version into that snapshot. However many commits lie between, that is one entry.
//!
//! 1. Work out the entry, and write its deletion vectors. Nothing refers to them yet.
//! 2. Announce its directories to the metastore, durably, so that the cleaner keeps them.
//! 3. Write the entry under a hidden name, sync it, and rename it without replacing anything. In S3
//!    it is one conditional put.
//! 4. Write a checkpoint if one is due.
//! 5. Tell the metastore, which starts the retention of the files that the entry removed.
//!
//! **Two ways to know the last version.** Usually the notes that step 5 left say what the log lists in
//! each changed partition, and nothing else is looked at. They count only if the entry that they name is
//! the log's last. If it is not, as after a crash between steps 3 and 5, a move or a DROP, the whole log
//! is read and compared with the whole table. That also finds another writer's commit, which ends
//! publishing until someone takes it away, with all that was made from it.
//!
//! **Some snapshots cannot be shown**: one with deleted rows if deletion vectors are off, and one with
//! files from before a column was widened. The log then stays where it is and waits for compactions.
//!
//! Other writers' tables are read through [`ForeignVersion`]. The log of one that is adopted goes on
//! from the entry that its [`Takeover`] writes.

mod actions;
mod background;
mod check;
mod checkpoint;
mod difference;
mod entry;
mod footer;
mod foreign;
mod log_dir;
mod metadata;
mod publisher;
mod replay;
mod round;
mod statistics;
mod tail;
mod trim;
mod vectors;
mod versions;

pub use background::Background;
pub use check::{Remains, check_log, check_no_other_writer, remains_in_log};
pub use foreign::{ForeignCommit, ForeignFile, ForeignVersion, Takeover};
pub use publisher::{Chore, Outcome, Publisher, Waiting};
