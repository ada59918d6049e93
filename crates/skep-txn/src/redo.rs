//! Small files that ride in their commit record.
//!
//! In a quick stream of commits, a small Parquet file is not written at first. Its manifest entry holds its
//! bytes as *redo*, so the log's one sync makes the commit durable. Readers take the bytes from the entry,
//! and need no recovery after a crash. Most such files are compacted away within moments. Every few
//! seconds the cleaner writes and syncs the rest, and only then takes the redo out of their entries. That is
//! due at once when the metastore is opened, and when a connection that has left any closes.

use serde::{Deserialize, Serialize};
use skep_core::{Millis, Result, Seq, TableId};

use crate::store::Store;
use crate::table::Table;
use crate::{KnownDir, Manager};

const WRITE_AFTER: Millis = 2000;
/// With this much redo in a table it is written sooner, and with twice as much the table takes no more.
const WRITE_AT_BYTES: u64 = 16 << 20;
/// A stream is so many commits to a table.
const STREAM_COMMITS: u32 = 8;
/// The longest pause in a stream of commits.
pub const STREAM_GAP: Millis = 100;

/// What a table has yet to write.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Backlog {
    due: Millis,
    /// It may count files that have been cleaned away.
    bytes: u64,
}

impl Manager {
    /// Makes the redo of one table or of all due for the cleaner, if any was committed up to `cut`, which is
    /// now by default. Returns that and the tables that have such redo.
    pub fn hasten_redo(
        &self,
        only: Option<TableId>,
        cut: Option<Seq>,
    ) -> Result<(Seq, Vec<TableId>)> {
        self.run(|state| {
            let (cut, mut owing) = (cut.unwrap_or(state.counters.seq), Vec::new());
            for (id, table) in
                state.tables.iter_mut().filter(|(id, _)| only.is_none_or(|only| only == **id))
            {
                if table.counters.backlog.is_some() && table.record.dropped.is_none() {
                    table.manifest.load(&state.store)?;
                    if table.manifest.with_redo().any(|dir| dir.added <= cut) {
                        table.hasten_redo();
                        owing.push(*id);
                    }
                }
            }
            Ok((cut, owing))
        })
    }

    /// Does nothing, but like all requests that come before new files, it fails while the disk is full.
    pub fn check_room(&self) -> Result<()> {
        Ok(())
    }
}

impl Table {
    pub(crate) fn hasten_redo(&mut self) {
        self.counters.backlog.iter_mut().for_each(|backlog| backlog.due = 0);
    }

    /// The caller saves the counters.
    pub(crate) fn add_redo(&mut self, bytes: u64, now: Millis) {
        if bytes > 0 {
            let fresh = Backlog { due: now.saturating_add(WRITE_AFTER), bytes: 0 };
            let backlog = self.counters.backlog.get_or_insert(fresh);
            backlog.bytes = backlog.bytes.saturating_add(bytes);
        }
    }

    pub(crate) fn is_redo_due(&self, now: Millis) -> bool {
        self.counters.backlog.is_some_and(|it| it.due <= now || it.bytes >= WRITE_AT_BYTES)
    }

    /// Call it before the time of the last write is moved on.
    pub(crate) fn count_into_stream(&mut self, now: Millis) {
        let goes_on =
            self.counters.last_write.is_some_and(|last| now.saturating_sub(last) <= STREAM_GAP);
        self.stream_commits = if goes_on { self.stream_commits.saturating_add(1) } else { 1 };
    }

    pub(crate) fn takes_redo(&self) -> bool {
        self.stream_commits >= STREAM_COMMITS
            && self.counters.backlog.is_none_or(|backlog| backlog.bytes < 2 * WRITE_AT_BYTES)
    }

    /// Takes the redo out of directories that are durable now, and counts what is left.
    pub(crate) fn drop_redo(&mut self, store: &mut Store, written: &[KnownDir], now: Millis) {
        let left = self.manifest.drop_redo(store, written);
        self.counters.backlog = None;
        self.add_redo(left, now);
        self.save_counters(store);
    }
}
