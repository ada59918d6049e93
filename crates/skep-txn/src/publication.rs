//! The manager's side of a Delta log: who may write it, how far it is, and which files it keeps.
//!
//! ```text
//! claim_log ─► announce ─► (an entry is added to the log) ─► published ─► unpin
//! ```
//!
//! A claim is a pin, so it ends with its process. The announcement is synced and holds the directories
//! that the entry will list, so the cleaner spares them whatever becomes of the publisher. Their
//! retention begins only once a later publication, which lacks them, is on record.
//!
//! The publisher leaves notes of what the log lists, which save it reading the log. They are not synced.
//! It notices when the log has gone on without them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_core::{DirName, Millis, PartitionPath, Result, Seq, TableId, bail, error};

use crate::state::State;
use crate::store::{Space, Store};
use crate::table::Table;
use crate::{Compaction, CompactionId, CompactionKind, Manager, PinId, Scope, SessionId};

/// How a table's Delta log stands.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct LogMarks {
    /// The last commit or compaction.
    changed: Seq,
    /// The log shows all up to here.
    published: Seq,
    /// The last claim, which holds for as long as the pin does.
    claim: Option<PinId>,
}

/// A table that has a Delta log, or is to get one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LoggedTable {
    /// The table.
    pub table: TableId,
    /// Whether it has changed since the log's last version.
    pub is_behind: bool,
}

/// A publisher's notes. The manager does not look into them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LogNotes {
    /// On the log as a whole. `None` if there is no log.
    pub head: Option<String>,
    /// On some partitions. `None` for one of which the log has nothing.
    pub partitions: BTreeMap<PartitionPath, Option<String>>,
}

/// The right to write a table's log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogClaim {
    /// The snapshot to publish. Releasing it ends the claim.
    pub pin: PinId,
    /// The time.
    pub now: Millis,
    /// The notes on the log, and on each partition that has changed since its last version.
    pub notes: LogNotes,
}

impl Manager {
    /// The tables that have not been dropped and have a log to keep up.
    pub fn logged_tables(&self) -> Result<Vec<LoggedTable>> {
        self.run(|state| {
            let logged = state.tables.values().filter_map(|table| {
                let log = table.counters.log.filter(|_| table.def_at(state.visible).is_ok())?;
                Some(LoggedTable { table: table.record.id, is_behind: log.changed > log.published })
            });
            Ok(logged.collect())
        })
    }

    /// Claims a table's log. `None` while another has it, and `NotFound` if it has none.
    pub fn claim_log(&self, session: SessionId, table: TableId) -> Result<Option<LogClaim>> {
        self.run(|state| {
            let found = state.table(table)?;
            found.def_at(state.visible)?;
            let log = found.counters.log.ok_or_else(|| error!(NotFound, "it has no Delta log"))?;
            if log.claim.is_some_and(|pin| state.pins.contains_key(&pin)) {
                return Ok(None);
            }
            state.loaded_table(table)?;
            let (found, store) = state.table_mut(table)?;
            let mut notes =
                LogNotes { head: store.get(Space::LogHead.of(table))?, ..LogNotes::default() };
            for partition in found.manifest.changed_since(log.published) {
                let note = store.get(Space::LogPartition.of(table).text(&partition))?;
                notes.partitions.insert(partition, note);
            }
            let pin = state.add_pin(session, Scope::of(table), None)?;
            let (found, store) = state.table_mut(table)?;
            found.counters.log = Some(LogMarks { claim: Some(pin), ..log });
            found.save_counters(store);
            Ok(Some(LogClaim { pin, now: state.now_or_last_commit(), notes }))
        })
    }

    /// Says that the log is about to list files of these directories.
    pub fn announce(
        &self,
        pin: PinId,
        table: TableId,
        dirs: Vec<(PartitionPath, DirName)>,
    ) -> Result<()> {
        self.run_synced(|state| {
            let (_, seq) = state.claimed_log(pin, table)?;
            let (table, store) = state.table_mut(table)?;
            for (partition, name) in &dirs {
                table.manifest.hold_for_log(store, partition, *name, seq);
            }
            Ok(((), state.next_seq()))
        })
    }

    /// Says that the log durably shows the claim's snapshot. If `is_whole`, the notes replace all others.
    pub fn published(
        &self,
        pin: PinId,
        table: TableId,
        notes: LogNotes,
        is_whole: bool,
    ) -> Result<()> {
        self.run(|state| {
            let ((log, seq), now) = (state.claimed_log(pin, table)?, state.now_or_last_commit());
            let (found, store) = state.table_mut(table)?;
            if is_whole {
                let keys = store.keys(Space::LogPartition.of(table))?;
                keys.into_iter().for_each(|key| store.remove(key));
            }
            let has_ended = notes.head.is_none() && log.changed <= seq;
            let of_partitions = notes.partitions.into_iter();
            let of_partitions =
                of_partitions.map(|(path, note)| (Space::LogPartition.of(table).text(&path), note));
            for (key, note) in of_partitions.chain([(Space::LogHead.of(table), notes.head)]) {
                match note {
                    Some(note) => store.put(key, &note),
                    None => store.remove(key),
                }
            }
            found.manifest.note_removals(store, log.published.min(seq)..seq + 1, now);
            found.counters.log = (!has_ended).then_some(LogMarks { published: seq, ..log });
            found.reschedule_cleaning(store);
            Ok(())
        })
    }

    /// Queues a major compaction that a log is waiting for, or returns the one that is under way. `None`
    /// if the partition's last two failed.
    pub fn enqueue_for_log(
        &self,
        table: TableId,
        partition: PartitionPath,
        rewrites_base: bool,
    ) -> Result<Option<CompactionId>> {
        self.run(|state| {
            state.table(table)?.def()?;
            let is_like = |request: &&Compaction| {
                request.is_active() && request.by_hand && request.kind == CompactionKind::Major
            };
            let under_way = state.queue.of_partition(table, &partition).find(is_like);
            let under_way = under_way.map(|request| request.id);
            if under_way.is_some() || state.keeps_failing(table, &partition) {
                return Ok(under_way);
            }
            let request = state.new_request(table, partition, CompactionKind::Major, true);
            let id = request.id;
            state.queue.save(&mut state.store, Compaction { rewrites_base, ..request });
            Ok(Some(id))
        })
    }
}

impl State {
    pub(crate) fn has_log(&self, table: TableId) -> bool {
        self.tables.get(&table).is_some_and(|table| table.counters.log.is_some())
    }

    pub(crate) fn is_log_claim(&self, pin: PinId) -> bool {
        self.tables.values().any(|table| table.counters.log.is_some_and(|it| it.claim == Some(pin)))
    }

    /// The log's marks and the claim's sequence number, with the manifest loaded.
    fn claimed_log(&mut self, pin: PinId, table: TableId) -> Result<(LogMarks, Seq)> {
        let seq = self.live_pin(pin)?.seq;
        match self.loaded_table(table)?.counters.log {
            Some(log) if log.claim == Some(pin) => Ok((log, seq)),
            _ => bail!(Invalid, "the Delta log has not been claimed"),
        }
    }

    /// Ends the holds that have run out, under this retention or the table's own.
    pub(crate) fn release_from_log(
        &mut self,
        table: TableId,
        retention: Option<Millis>,
    ) -> Result<()> {
        self.loaded_table(table)?;
        let now = self.now_or_last_commit();
        let (table, store) = self.table_mut(table)?;
        let retention = retention.unwrap_or_else(|| table.log_retention());
        table.manifest.release(store, retention, now);
        Ok(())
    }
}

impl Table {
    /// How long a file stays once its removal is published. For good, if the properties cannot be understood.
    pub(crate) fn log_retention(&self) -> Millis {
        let settings = self.last_def().and_then(|def| def.settings().ok());
        settings.map_or(Millis::MAX, |settings| settings.delta.retention)
    }

    /// Puts the log behind, if there is to be one. The caller saves the counters.
    pub(crate) fn note_change(&mut self, seq: Seq) {
        let publishes = self.last_def().is_some_and(|def| def.is_delta && !def.is_foreign());
        if self.counters.log.is_some() || publishes {
            self.counters.log.get_or_insert_default().changed = seq;
        }
    }

    /// For a copy of the records, which has no log yet and so keeps nothing for one.
    pub(crate) fn start_log_anew(&mut self, store: &mut Store) {
        self.manifest.note_removals(store, 0..Seq::MAX, 0);
        self.manifest.release(store, 0, 0);
        if let Some(log) = &mut self.counters.log {
            *log = LogMarks { changed: log.changed, ..LogMarks::default() };
        }
    }
}
