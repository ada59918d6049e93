//! What becomes of a dropped table. The commit only hides it; the cleaner acts once no pin sees it.
//!
//! | Table                     | The cleaner                               | Then                      |
//! |---------------------------|-------------------------------------------|---------------------------|
//! | Managed                   | moves its directory to the trash          | removes it after the retention |
//! | Managed, with PURGE       | removes its directory                     |                           |
//! | External, transactional   | writes a manifest there, and gives it up  |                           |
//! | External, purging         | removes the table's own files             |                           |
//!
//! Until then its directory stays taken. An external table whose directory is missing keeps its
//! records for the retention too, since they may be all that can make sense of a folder that was moved.
//!
//! UNDROP takes a directory durably before it moves any file, and the cleaner leaves the table alone
//! while that transaction runs. So after a crash the files are in the trash or at the table's site.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_core::{Millis, Result, Seq, TableDef, TableId, TxnId, bail};

use crate::manifest::Moment;
use crate::state::State;
use crate::table::Table;
use crate::{Manager, Note, PortableManifest, Site, Tenure};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Dropped {
    pub(crate) seq: Seq,
    time: Millis,
    purge: bool,
    pub(crate) shelf: Option<Shelf>,
}

impl Dropped {
    /// Of a table whose creation never committed.
    pub(crate) const STILLBORN: Self = Self { seq: 0, time: 0, purge: true, shelf: None };
}

/// Where a dropped table waits out its retention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shelf {
    /// In the trash, or nowhere that is known. Its directory is free for another table.
    Away,
    /// In its own directory, which is in S3 or on another file system than the trash, or holds another table.
    InPlace,
}

/// What the cleaner is to do with a dropped table as a whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Disposal {
    /// Move a managed table to the trash.
    Trash,
    /// Remove a managed table, wherever it is.
    Remove,
    /// Remove what is in the trash, and nothing at the site, which may be another table's by now.
    Expire,
    /// Give up an external table's directory, and leave this in it if the table ever existed.
    Release(Option<Arc<PortableManifest>>),
    /// Remove these directories of an external table, and give up the rest.
    PurgeDirs(Arc<PortableManifest>),
    /// Remove this plain table's files.
    PurgeFiles(Arc<TableDef>),
    /// Nothing.
    Forget,
}

/// A table that UNDROP can bring back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DroppedTable {
    /// Its last definition, at the location that it last took.
    pub table: TableDef,
    /// When it was dropped.
    pub time: Millis,
    /// When it may be removed for good.
    pub expires: Millis,
    /// Where it is, if the cleaner has seen to it.
    pub shelf: Option<Shelf>,
}

impl Manager {
    /// The tables that can be brought back, in the order in which they were dropped.
    pub fn dropped_tables(&self) -> Result<Vec<DroppedTable>> {
        self.run(|state| {
            let mut all = Vec::from_iter(state.tables.values().filter_map(|table| {
                let seq = table.record.dropped?.seq;
                Some((seq, table.restorable(state.now).filter(|_| seq <= state.visible)?))
            }));
            all.sort_by_key(|(seq, _)| *seq);
            Ok(all.into_iter().map(|(_, table)| table).collect())
        })
    }

    /// Gives a dropped table a directory again, and keeps the cleaner off it while the transaction
    /// runs. A `Conflict` while the cleaner or another transaction has it.
    pub fn reserve_dropped(&self, txn: TxnId, table: TableId, location: String) -> Result<()> {
        self.run_synced(|state| {
            state.open_txn(txn)?;
            let entry = state.table(table)?;
            if entry.restorable(state.now).is_none() {
                bail!(NotFound, "the table is no longer in the trash");
            }
            let holder = entry.record.created_by;
            if entry.counters.cleaner.is_some()
                || (holder != txn && state.txns.contains_key(&holder))
            {
                bail!(Conflict, "the dropped table is being moved; try again");
            }
            let site = Site { location, ..entry.site.clone() };
            state.check_site(table, &site)?;
            let (entry, store) = state.table_mut(table)?;
            entry.reserve(site.location);
            entry.record.created_by = txn;
            entry.record.dropped.iter_mut().for_each(|dropped| dropped.shelf = None);
            entry.save_record(store);
            Ok(((), state.next_seq()))
        })
    }
}

impl Table {
    /// Whether it has given up its directory.
    pub(crate) fn has_left(&self) -> bool {
        self.record.dropped.is_some_and(|dropped| dropped.shelf == Some(Shelf::Away))
    }

    /// When a dropped table may be removed for good.
    pub(crate) fn expiry(&self) -> Option<Millis> {
        let dropped = self.record.dropped?;
        Some(if dropped.purge { 0 } else { dropped.time.saturating_add(self.retention()) })
    }

    fn restorable(&self, now: Millis) -> Option<DroppedTable> {
        let (dropped, site) = (self.record.dropped?, &self.site);
        let expires = self.expiry().filter(|expires| now < *expires)?;
        let table = TableDef { location: site.location.clone(), ..(**self.last_def()?).clone() };
        (site.tenure == Tenure::Managed || (site.tenure == Tenure::External && !site.purges))
            .then_some(DroppedTable { table, time: dropped.time, expires, shelf: dropped.shelf })
    }

    /// What is due for a dropped table that nothing uses. The manifest must be loaded.
    pub(crate) fn disposal(&self, now: Millis) -> Option<Disposal> {
        let (site, has_expired) = (&self.site, self.expiry()? <= now);
        let manifest = || self.last_def().map(|def| Arc::new(self.portable_manifest(def)));
        Some(match (self.record.dropped?.shelf, site.tenure) {
            (Some(_), _) if !has_expired => return None,
            (Some(Shelf::Away), _) => Disposal::Expire,
            (_, Tenure::Managed) if has_expired => Disposal::Remove,
            (_, Tenure::Managed) => Disposal::Trash,
            (_, Tenure::External) => match manifest() {
                Some(manifest) if site.purges => Disposal::PurgeDirs(manifest),
                manifest => Disposal::Release(manifest),
            },
            (_, Tenure::Plain) if site.purges => {
                self.last_def().cloned().map_or(Disposal::Forget, Disposal::PurgeFiles)
            }
            (_, Tenure::Plain | Tenure::None) => Disposal::Forget,
        })
    }
}

impl State {
    pub(crate) fn drop_table(&mut self, id: TableId, purge: bool, now: Moment) {
        let Some(table) = self.tables.get_mut(&id) else { return };
        table.record.dropped = Some(Dropped { seq: now.seq, time: now.time, purge, shelf: None });
        table.save_record(&mut self.store);
        let site = table.site.clone();
        let name = table.last_def().map(|def| def.name.clone());
        // Another writer's table is not left behind, and must not be offered for reclaiming.
        let is_foreign = table.last_def().is_some_and(|def| def.is_foreign());
        if matches!(site.tenure, Tenure::External | Tenure::Plain) && !site.purges && !is_foreign {
            self.set_note(&site.location, name.map(|name| Note::Left(name, now.time)));
        }
        let waiting = self.queue.initiated().filter(|request| request.table == id);
        for request in Vec::from_iter(waiting.map(|request| request.id)) {
            self.queue.remove(&mut self.store, request);
        }
    }

    /// Gives up the tables that an ending transaction reserved and did not define.
    pub(crate) fn drop_undefined(&mut self, tables: impl IntoIterator<Item = TableId>) {
        for id in tables {
            if let Some(table) =
                self.tables.get_mut(&id).filter(|table| table.record.defs.is_empty())
            {
                table.record.dropped = Some(Dropped::STILLBORN);
                table.save_record(&mut self.store);
            }
        }
    }
}
