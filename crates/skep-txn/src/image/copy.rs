//! Turning an image into the records of a backup: a cleanly closed warehouse that has no work in
//! flight, and all its transactional tables inside it or in its own data root.

use std::collections::BTreeSet;

use skep_core::{KvBatch, Result, S3_SCHEME, TableId, fold_case, is_absolute, is_within, join};

use super::{Image, expired, is_held};
use crate::store::Space;
use crate::{FilePlace, KnownDir, Shelf, Tenure};

/// Holds what lay outside the warehouse under its whole path, which keeps directories apart or
/// nested as they were.
const OUTSIDE: &str = "external";

/// Where a backup has its databases and its transactional tables.
pub struct BackupPlaces {
    /// The original's data root, whose directories keep their names unless others have those.
    old_root: Option<String>,
    outside: String,
    new_root: Option<String>,
}

impl BackupPlaces {
    /// The location in the backup of a location in the original.
    pub fn of(&self, location: &str) -> String {
        let in_old_root =
            self.old_root.as_ref().and_then(|root| location.strip_prefix(root)?.strip_prefix('/'));
        let inside = match (in_old_root, location.strip_prefix(S3_SCHEME)) {
            (Some(relative), _) => relative.to_owned(),
            (None, Some(bucket_and_key)) => format!("{}/s3.{bucket_and_key}", self.outside),
            _ if location.starts_with('/') => format!("{}{location}", self.outside),
            _ => location.to_owned(),
        };
        join(self.new_root.as_deref().unwrap_or_default(), &inside)
    }

    /// Where a dropped table waits if that is not the trash, which a data root lacks. Another table may
    /// have taken its directory.
    pub fn of_dropped(&self, table: TableId, location: &str) -> Option<String> {
        self.new_root.as_ref().map(|_| format!("{}-dropped-{}", self.of(location), table.0))
    }
}

impl Image {
    /// The places of a backup that has this data root, or none.
    pub fn backup_places(&self, new_root: Option<String>) -> Result<BackupPlaces> {
        let of_tables = self.state.tables.values().map(|table| &table.site.location);
        let all =
            Vec::from_iter(of_tables.chain(self.state.databases.values().map(|it| &it.location)));
        let has_own_dirs =
            all.iter().any(|location| !location.is_empty() && !is_absolute(location));
        let old_root =
            self.state.store.get::<String>(Space::DataRoot.key())?.filter(|_| !has_own_dirs);
        let root = old_root.as_deref().unwrap_or_default();
        let (mut outside, mut number) = (OUTSIDE.to_owned(), 1);
        while all.iter().any(|location| is_within(location, &join(root, &outside))) {
            number += 1;
            outside = format!("{OUTSIDE}-{number}");
        }
        Ok(BackupPlaces { old_root, outside, new_root })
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

    /// The records of a backup that has the files of the [`holdings`](Self::holdings) where `places`
    /// says. A plain table stays where it is.
    pub fn into_backup(mut self, places: &BackupPlaces) -> Result<KvBatch> {
        let now = self.state.now;
        let gone = self.state.tables.values().filter(|table| !is_held(table, now));
        for table in Vec::from_iter(gone.map(|table| table.record.id)) {
            self.leave_out(table)?;
        }
        let state = &mut self.state;
        match &places.new_root {
            Some(root) => state.store.put(Space::DataRoot.key(), root),
            None => state.store.remove(Space::DataRoot.key()),
        }
        for database in state.databases.values_mut() {
            database.location = places.of(&database.location);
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
            let copied = Vec::from_iter(table.manifest.with_redo().map(KnownDir::of));
            table.drop_redo(store, &copied, now);
            table.counters.cleaner = None;
            let record = &mut table.record;
            record.leftovers.clear();
            let waits_at =
                record.dropped.and_then(|_| places.of_dropped(record.id, &table.site.location));
            let shelf = if waits_at.is_some() { Shelf::InPlace } else { Shelf::Away };
            record.dropped.iter_mut().for_each(|dropped| dropped.shelf = Some(shelf));
            if !matches!(table.site.tenure, Tenure::Plain | Tenure::None) {
                table.transplant(waits_at.unwrap_or_else(|| places.of(&table.site.location)));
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
