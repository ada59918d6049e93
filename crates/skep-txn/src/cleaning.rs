//! What the cleaner may remove, and what is forgotten once it has.
//!
//! Age alone never makes garbage. A replaced directory goes when history has no use for it and no
//! pin can reach it, which takes a pin from between its addition and its replacement, or one that is
//! reading an old version. The versions that needed it are durably given up first. The files of
//! an aborted transaction go once its own pin is released, because until then it may still be
//! writing or reading them. Only then are its ids forgotten. Records outlive their files, so a
//! cleaner that is killed leaves work to repeat and nothing worse.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use skep_core::{AdoptedDir, DirName, Millis, PartitionPath, Result, Seq, TableId, TxnId};

use crate::manifest::DirRecord;
use crate::pins::Pin;
use crate::state::State;
use crate::store::Space;
use crate::table::Table;
use crate::{
    AbortedWrites, Compaction, CompactionState, Disposal, KnownDir, Manager, SessionId, Shelf, Site,
};

/// What an unfinished compaction may have written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leftovers {
    /// Its transaction.
    pub txn: TxnId,
    /// The partition.
    pub partition: PartitionPath,
    /// Its planned outputs.
    pub names: Vec<DirName>,
}

impl Leftovers {
    /// A compaction fails if another program's directory has the name of its output, which is then not its own.
    fn without_adopted(&self, table: &Table) -> Self {
        let adopted = table.manifest.all().filter_map(|dir| dir.entry.adopted.as_ref());
        let adopted = BTreeSet::from_iter(adopted.flat_map(|it| &it.dirs));
        let mut own = self.clone();
        own.names
            .retain(|name| !adopted.contains(&skep_core::join(&self.partition, &name.to_string())));
        own
    }
}

/// What nothing can reach in one table. The session has the table's cleaning to itself until it
/// calls [`Manager::cleaned`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Garbage {
    /// The table.
    pub table: TableId,
    /// Where its files are.
    pub site: Site,
    /// How many partitions it has, which says what searching or removing it would cost.
    pub partitions: usize,
    /// What becomes of the table itself, if it has been dropped.
    pub disposal: Option<Disposal>,
    /// How much history is kept.
    pub retention: Millis,
    /// Replaced directories, each with the change that replaced it.
    pub replaced: BTreeSet<(Seq, PartitionPath, DirName)>,
    /// Where the adopted ones among those are, which their names do not say.
    pub adopted: BTreeMap<(PartitionPath, DirName), AdoptedDir>,
    /// Aborted writes.
    pub aborted: Vec<AbortedWrites>,
    /// Unfinished compactions.
    pub leftovers: Vec<Leftovers>,
    /// Set if the table's redo is due: the other directories that have any, whose files are to be written.
    pub redo: Option<Vec<KnownDir>>,
}

impl Garbage {
    /// Whether it lists any directory within the table.
    pub fn has_dirs(&self) -> bool {
        !(self.replaced.is_empty() && self.aborted.is_empty() && self.leftovers.is_empty())
    }
}

/// How a cleaning ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cleaned {
    /// All that the garbage lists is gone for good.
    Wholly,
    /// Its directories are, and the dropped table waits on this shelf.
    Shelved(Shelf),
    /// The dropped table's directory is missing, so nothing is known to be gone.
    NotFound,
    /// Some of it may be left.
    Failed,
}

impl Pin {
    pub(crate) fn reaches(&self, table: TableId, dir: &DirRecord) -> bool {
        let replaced = dir.replaced.unwrap_or(Seq::MAX);
        (dir.added..replaced).contains(&self.seq)
            || self.windows.get(&table).is_some_and(|window| window.reaches(dir.added, replaced))
            || self.own_commit == Some(dir.added)
            || self.scope.keeps_all_files()
    }
}

impl Manager {
    /// The garbage of the first of `tables` that has any, under this retention or the table's own.
    pub fn next_garbage(
        &self,
        session: SessionId,
        tables: RangeInclusive<TableId>,
        retention: Option<Millis>,
    ) -> Result<Option<Garbage>> {
        // A receipt must not keep rows that may be erased.
        let for_receipt =
            |found: &Option<Garbage>| found.clone().map(|it| Garbage { redo: None, ..it });
        self.run_synced_with(for_receipt, |state| {
            state.touch(session)?;
            let within =
                state.tables.range(*tables.start()..).take_while(|(id, _)| tables.contains(id));
            let candidates =
                within.filter(|(_, table)| retention.is_some() || state.needs_a_look(table));
            for id in candidates.map(|(id, _)| *id).collect::<Vec<_>>() {
                state.expire_history(id, retention)?;
                state.release_from_log(id, retention)?;
                if state.table(id)?.counters.cleaner.is_some() {
                    continue;
                }
                let garbage = state.garbage_in(id, retention)?;
                if garbage.disposal.is_some() || garbage.has_dirs() || garbage.redo.is_some() {
                    let (table, store) = state.table_mut(id)?;
                    table.counters.cleaner = Some(session);
                    table.save_counters(store);
                    return Ok((Some(garbage), state.history_cut_at));
                }
                state.tidy_records(id, garbage.retention)?;
            }
            Ok((None, 0))
        })
    }

    /// What [`next_garbage`](Self::next_garbage) would give for a table. It changes nothing.
    pub fn garbage(&self, table: TableId, retention: Option<Millis>) -> Result<Garbage> {
        self.run(|state| state.garbage_in(table, retention))
    }

    /// Ends a cleaning, and forgets what is gone.
    pub fn cleaned(&self, session: SessionId, garbage: Garbage, outcome: Cleaned) -> Result<()> {
        self.run_and_wake(|state| {
            let (id, now) = (garbage.table, state.now_or_last_commit());
            state.loaded_table(id)?;
            let (table, store) = state.table_mut(id)?;
            if table.counters.cleaner.take_if(|cleaner| *cleaner == session).is_none() {
                return Ok(());
            }
            table.save_counters(store);
            let shelf = match outcome {
                Cleaned::Failed => return Ok(()),
                Cleaned::Wholly if garbage.disposal.is_some() => return state.forget_table(id),
                Cleaned::Wholly => None,
                Cleaned::Shelved(shelf) => Some(shelf),
                Cleaned::NotFound => Some(Shelf::Away),
            };
            if let (Some(dropped), Some(_)) = (&mut table.record.dropped, shelf) {
                dropped.shelf = shelf;
                table.save_record(store);
            }
            if outcome == Cleaned::NotFound {
                return Ok(());
            }
            table.manifest.forget(store, &garbage.replaced);
            if let Some(written) = &garbage.redo
                && garbage.site.location == table.site.location
            {
                table.drop_redo(store, written, now);
            }
            garbage
                .aborted
                .iter()
                .for_each(|aborted| table.forget_write(store, *aborted.ids.start()));
            if !garbage.leftovers.is_empty() {
                table
                    .record
                    .leftovers
                    .retain(|it| garbage.leftovers.iter().all(|gone| gone.txn != it.txn));
                table.save_record(store);
            }
            state.forget_aborted_in(id);
            state.tidy_records(id, garbage.retention)
        })?;
        match garbage.disposal {
            // Or a power cut could repeat the disposal on what the user has put there since.
            Some(_) => self.run_synced(|state| Ok(((), state.next_seq()))),
            None => Ok(()),
        }
    }
}

impl State {
    pub(crate) fn now_or_last_commit(&self) -> u64 {
        self.now.max(self.counters.commit_time)
    }

    fn needs_a_look(&self, table: &Table) -> bool {
        let is_due =
            |time: Option<Millis>| time.is_some_and(|due| due <= self.now_or_last_commit());
        match table.record.dropped {
            Some(dropped) => dropped.shelf.is_none() || is_due(table.expiry()),
            None => {
                is_due(table.counters.cleaning_due)
                    || table.is_redo_due(self.now_or_last_commit())
                    || !table.record.leftovers.is_empty()
                    || table.writes.values().any(|write| write.aborted.is_some())
            }
        }
    }

    fn expire_history(&mut self, id: TableId, retention: Option<Millis>) -> Result<()> {
        let now = self.now_or_last_commit();
        let own = self.loaded_table(id)?.retention();
        let (table, store) = self.table_mut(id)?;
        if table.expire_history(store, retention.unwrap_or(own), now)? {
            self.history_cut_at = self.next_seq();
        }
        Ok(())
    }

    pub(crate) fn pins_on(&self, table: TableId) -> impl Iterator<Item = &Pin> {
        self.pins.values().filter(move |pin| !pin.expired && pin.scope.covers(table))
    }

    fn garbage_in(&mut self, id: TableId, retention: Option<Millis>) -> Result<Garbage> {
        self.loaded_table(id)?;
        let (table, now) = (self.table(id)?, self.now_or_last_commit());
        let log_retention = retention.unwrap_or_else(|| table.log_retention());
        let (record, retention) = (&table.record, retention.unwrap_or_else(|| table.retention()));
        let pins: Vec<_> = self.pins_on(record.id).collect();
        let running: BTreeSet<_> = self.pins.values().filter_map(|pin| pin.txn).collect();
        let has_stopped = |txn: Option<TxnId>| txn.is_none_or(|txn| !running.contains(&txn));

        let unlogged = table.manifest.expired_once_released(log_retention, retention, now);
        let replaced = table.manifest.expired(retention, now).chain(unlogged).filter_map(|dir| {
            // A pin taken now would be at `visible`, and a power cut would take us back there.
            let seq = dir.replaced?;
            (seq <= self.visible && !pins.iter().any(|pin| pin.reaches(id, dir)))
                .then_some((seq, dir))
        });
        let aborted = table
            .writes
            .values()
            .filter(|write| has_stopped(write.txn))
            .filter_map(|write| write.aborted.clone());
        let leftovers =
            record.leftovers.iter().filter(|leftovers| has_stopped(Some(leftovers.txn)));

        let writers = table
            .writes
            .values()
            .map(|write| write.txn)
            .chain(record.leftovers.iter().map(|leftovers| Some(leftovers.txn)));
        let is_unused = record.dropped.is_some_and(|dropped| dropped.seq <= self.visible)
            && !pins.iter().any(|pin| table.def_at(pin.seq).is_ok())
            && (record.defs.is_empty() || !pins.iter().any(|pin| pin.scope.keeps_all_files()))
            && writers.chain([Some(record.created_by)]).all(has_stopped);
        let disposal = is_unused.then(|| table.disposal(now)).flatten();
        // Else the directory may be on its way out of the trash, or another table's by now.
        let is_at_site = record.dropped.is_none() || (disposal.is_some() && !table.has_left());
        let replaced = Vec::from_iter(replaced.filter(|_| is_at_site));
        let adopted = replaced.iter().filter_map(|(_, dir)| {
            Some(((dir.partition.clone(), dir.entry.name), dir.entry.adopted.clone()?))
        });
        let named = replaced.iter().map(|(seq, dir)| (*seq, dir.partition.clone(), dir.entry.name));
        let replaced = BTreeSet::from_iter(named);
        let stays = |dir: &&DirRecord| {
            dir.replaced
                .is_none_or(|seq| !replaced.contains(&(seq, dir.partition.clone(), dir.entry.name)))
        };
        let is_redo_due = match &disposal {
            Some(Disposal::Trash | Disposal::Release(_)) => table.counters.backlog.is_some(),
            Some(_) => false,
            None => table.is_redo_due(now),
        };
        let redo = (is_at_site && is_redo_due)
            .then(|| table.manifest.with_redo().filter(stays).map(KnownDir::of).collect());
        Ok(Garbage {
            redo,
            table: record.id,
            site: table.site.clone(),
            partitions: table.manifest.partition_count(),
            disposal,
            retention,
            replaced,
            adopted: adopted.collect(),
            aborted: aborted.filter(|_| is_at_site).collect(),
            leftovers: leftovers
                .filter(|_| is_at_site)
                .map(|it| it.without_adopted(table))
                .collect(),
        })
    }

    /// The cleaning that involves no files.
    fn tidy_records(&mut self, id: TableId, retention: Millis) -> Result<()> {
        let (now, table) = (self.now_or_last_commit(), self.table(id)?);
        let still_there: BTreeSet<_> =
            table.manifest.expired(retention, now).filter_map(|dir| dir.replaced).collect();
        let is_cleaned = |request: &&Compaction| {
            request.table == id
                && request.state == CompactionState::ReadyForCleaning
                && request.committed.is_some_and(|seq| !still_there.contains(&seq))
        };
        for request in self.queue.all().filter(is_cleaned).cloned().collect::<Vec<_>>() {
            self.queue
                .save(&mut self.store, Compaction { state: CompactionState::Succeeded, ..request });
        }
        let earliest = |pin: &Pin| pin.windows.get(&id).map_or(pin.seq, |it| it.cut.min(pin.seq));
        let oldest_pin = self.pins_on(id).map(earliest).min().unwrap_or(self.visible);
        let (table, store) = self.table_mut(id)?;
        table.trim_history(store, oldest_pin)?;
        table.reschedule_cleaning(store);
        Ok(())
    }

    pub(crate) fn forget_table(&mut self, id: TableId) -> Result<()> {
        use Space::*;
        let spaces = [
            Table,
            TableCounters,
            Write,
            Dir,
            Commit,
            DeletedRows,
            AppVersion,
            LogHead,
            LogPartition,
        ];
        let keys = spaces
            .into_iter()
            .map(|space| self.store.keys(space.of(id)))
            .collect::<Result<Vec<_>>>()?;
        keys.into_iter().flatten().for_each(|key| self.store.remove(key));
        for request in self
            .queue
            .all()
            .filter(|request| request.table == id)
            .map(|request| request.id)
            .collect::<Vec<_>>()
        {
            self.queue.remove(&mut self.store, request);
        }
        self.tables.remove(&id);
        self.names.retain(|(_, table)| *table != id);
        self.forget_aborted_in(id);
        Ok(())
    }
}
