//! The durable list of compaction requests: those waiting or at work, and the latest finished ones.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use skep_core::{Millis, PartitionPath, Result, Seq, TableId, TxnId};

use crate::Merge;
use crate::store::{Key, Space, Store};

const FINISHED_KEPT: usize = 100;

/// Identifies a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CompactionId(pub u64);

/// How thorough a compaction is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CompactionKind {
    /// Merges deltas into a delta and delete deltas into a delete delta.
    Minor,
    /// Rewrites the base and the deltas as a new base without the deleted rows.
    Major,
}

/// Hive's states of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CompactionState {
    /// Waiting for a Worker.
    Initiated,
    /// Claimed by one.
    Working,
    /// Its output is visible, and some input that history does not need is still on disk.
    ReadyForCleaning,
    /// Done and cleaned.
    Succeeded,
    /// Given up, with an error.
    Failed,
    /// There was nothing to do.
    Refused,
}

/// A request to compact one partition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compaction {
    /// Its id.
    pub id: CompactionId,
    /// The table.
    pub table: TableId,
    /// The partition.
    pub partition: PartitionPath,
    /// Minor or major.
    pub kind: CompactionKind,
    /// Whether a user asked for it, in which case it merges all that it can.
    pub by_hand: bool,
    /// Whether it writes the base anew even with nothing to merge into it, for a Delta log.
    pub rewrites_base: bool,
    /// How far it is.
    pub state: CompactionState,
    /// When it was queued.
    pub queued: Millis,
    /// When a Worker last claimed it.
    pub started: Option<Millis>,
    /// When that Worker ended.
    pub ended: Option<Millis>,
    /// That Worker's transaction.
    pub txn: Option<TxnId>,
    /// What the Worker is merging, once it has said so.
    pub merges: Vec<Merge>,
    /// How often a Worker was lost while at it.
    pub interruptions: u32,
    /// The change that made its output visible.
    pub committed: Option<Seq>,
    /// Why it failed.
    pub error: Option<String>,
}

impl Compaction {
    /// Whether it is waiting or at work.
    pub fn is_active(&self) -> bool {
        matches!(self.state, CompactionState::Initiated | CompactionState::Working)
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    requests: BTreeMap<CompactionId, Compaction>,
    by_partition: BTreeSet<(TableId, PartitionPath, CompactionId)>,
    initiated: BTreeSet<CompactionId>,
    finished: BTreeSet<CompactionId>,
    /// How many of each request's plans were refused for no known reason. Not stored.
    refusals: BTreeMap<CompactionId, u32>,
}

fn key(id: CompactionId) -> Key {
    Space::Compaction.key().number(id.0)
}

impl Queue {
    pub(crate) fn load(store: &Store) -> Result<Self> {
        let mut queue = Self::default();
        store.scan(Space::Compaction.key())?.into_iter().for_each(|request| queue.index(request));
        Ok(queue)
    }

    fn index(&mut self, request: Compaction) {
        self.initiated.remove(&request.id);
        match request.state {
            CompactionState::Initiated => drop(self.initiated.insert(request.id)),
            CompactionState::Working | CompactionState::ReadyForCleaning => {}
            _ => drop(self.finished.insert(request.id)),
        }
        self.by_partition.insert((request.table, request.partition.clone(), request.id));
        self.requests.insert(request.id, request);
    }

    pub(crate) fn save(&mut self, store: &mut Store, request: Compaction) {
        // Before, so that a request that ran long is not dropped as it finishes.
        while self.finished.len() >= FINISHED_KEPT
            && let Some(oldest) = self.finished.pop_first()
        {
            self.remove(store, oldest);
        }
        store.put(key(request.id), &request);
        self.index(request);
    }

    pub(crate) fn remove(&mut self, store: &mut Store, id: CompactionId) {
        let Some(request) = self.requests.remove(&id) else { return };
        self.by_partition.remove(&(request.table, request.partition, id));
        self.initiated.remove(&id);
        self.finished.remove(&id);
        self.refusals.remove(&id);
        store.remove(key(id));
    }

    pub(crate) fn count_refusal(&mut self, id: CompactionId) -> u32 {
        *self.refusals.entry(id).and_modify(|count| *count += 1).or_insert(1)
    }

    pub(crate) fn get(&self, id: CompactionId) -> Option<&Compaction> {
        self.requests.get(&id)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Compaction> {
        self.requests.values()
    }

    /// Oldest first.
    pub(crate) fn initiated(&self) -> impl Iterator<Item = &Compaction> {
        self.initiated.iter().filter_map(|id| self.get(*id))
    }

    /// Oldest first.
    pub(crate) fn of_partition(
        &self,
        table: TableId,
        partition: &str,
    ) -> impl DoubleEndedIterator<Item = &Compaction> {
        let edge = |id| (table, partition.to_owned(), CompactionId(id));
        self.by_partition.range(edge(0)..=edge(u64::MAX)).filter_map(|(.., id)| self.get(*id))
    }
}
