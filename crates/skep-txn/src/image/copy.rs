//! Turning an image into the records of a backup: a cleanly closed warehouse that has no work in
//! flight, and all its transactional tables inside it.

use std::collections::BTreeSet;
use std::sync::Arc;

use skep_core::{KvBatch, Result, TableId, fold_case, is_within};

use super::{Image, expired, is_held};
use crate::store::Space;
use crate::{FilePlace, Shelf, Tenure};

/// Holds what lay outside the warehouse under its whole path, which keeps directories apart or
/// nested as they were.
const OUTSIDE: &str = "external";

impl Image {
    /// Maps each location to where it is in the backup.
    pub fn backup_locations(&self) -> impl Fn(&str) -> String + use<> {
        let of_tables = self.state.tables.values().map(|table| &table.record.site.location);
        let taken =
            Vec::from_iter(of_tables.chain(self.state.databases.values().map(|it| &it.location)));
        let (mut root, mut number) = (OUTSIDE.to_owned(), 1);
        while taken.iter().any(|location| is_within(location, &root)) {
            number += 1;
            root = format!("{OUTSIDE}-{number}");
        }
        move |location: &str| match location.starts_with('/') {
            true => format!("{root}{location}"),
            false => location.to_owned(),
        }
    }

    /// Leaves a table out of the backup.
    pub fn leave_out(&mut self, table: TableId) -> Result<()> {
        self.state.forget_table(table)?;
        self.state.store.flush()
    }

    /// Notes that the backup lacks these files of a table's history.
    pub fn give_up(&mut self, table: TableId, lost: &BTreeSet<FilePlace>) -> Result<()> {
        let (table, store) = self.state.table_mut(table)?;
        table.manifest.give_up(store, lost);
        store.flush()
    }

    /// The records of a backup that has the files of the [`holdings`](Self::holdings) where `place`
    /// says, and those of dropped tables in its trash. A plain table stays where it is.
    pub fn into_backup(mut self, place: impl Fn(&str) -> String) -> Result<KvBatch> {
        let now = self.state.now;
        let gone = self.state.tables.values().filter(|table| !is_held(table, now));
        for table in Vec::from_iter(gone.map(|table| table.record.id)) {
            self.leave_out(table)?;
        }
        let state = &mut self.state;
        for database in state.databases.values_mut() {
            database.location = place(&database.location);
            state.store.put(Space::Database.key().text(&fold_case(&database.name)), &*database);
        }
        for table in state.tables.values_mut() {
            let store = &mut state.store;
            // No file in the backup bears an id that was open, aborted or reserved.
            for first in Vec::from_iter(table.writes.keys().copied()) {
                table.forget_write(store, first);
            }
            table.expire_history(store, table.retention(), now)?;
            let garbage = expired(table, now);
            table.manifest.forget(store, &garbage);
            table.counters.cleaner = None;
            let record = &mut table.record;
            record.leftovers.clear();
            record.dropped.iter_mut().for_each(|dropped| dropped.shelf = Some(Shelf::Away));
            if record.site.tenure != Tenure::Plain {
                record.site.location = place(&record.site.location);
                for (_, def) in &mut record.defs {
                    Arc::make_mut(def).location.clone_from(&record.site.location);
                }
            }
            table.save_record(store);
            table.save_counters(store);
        }
        state.give_back_reserved_ids();
        state.store.flush()?;
        let records = std::mem::take(&mut *self.records.0.lock());
        Ok(records.into_iter().map(|(key, value)| (key, Some(value))).collect())
    }
}
