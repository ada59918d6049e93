//! What the manager holds for one table.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_core::{Millis, Result, Seq, TableDef, TableId, TxnId, WriteId, error};

use crate::dropped::Dropped;
use crate::manifest::{Epoch, Manifest, Moment};
use crate::publication::LogMarks;
use crate::redo::Backlog;
use crate::state::was_dropped;
use crate::store::{Space, Store};
use crate::write_ids::Write;
use crate::{Leftovers, SessionId, Site};

/// The part that changes rarely.
#[derive(Serialize, Deserialize)]
pub(crate) struct TableRecord {
    pub(crate) id: TableId,
    /// The site from a creation or an UNDROP until a definition commits. An abort leaves it, as files may be there.
    pub(crate) reserved: Option<Site>,
    /// The other lists of partition columns that it has had, newest first.
    pub(crate) earlier_layouts: Vec<Vec<String>>,
    /// The transaction that created it, or last tried to bring it back.
    pub(crate) created_by: TxnId,
    /// Each definition with the change that made it, oldest first. Empty until the creation commits.
    pub(crate) defs: Vec<(Seq, Arc<TableDef>)>,
    pub(crate) dropped: Option<Dropped>,
    /// From each earlier drop to the change that undid it.
    pub(crate) absences: Vec<Range<Seq>>,
    /// The last change that dropped or widened a column. Merging older deltas loses its values to history.
    pub(crate) lost_column: Seq,
    pub(crate) leftovers: Vec<Leftovers>,
}

impl TableRecord {
    pub(crate) fn new(id: TableId, site: Site, created_by: TxnId) -> Self {
        let (defs, dropped, absences, lost_column, leftovers) = Default::default();
        let (reserved, earlier_layouts) = (Some(site), Vec::new());
        Self {
            id,
            reserved,
            earlier_layouts,
            created_by,
            defs,
            dropped,
            absences,
            lost_column,
            leftovers,
        }
    }

    fn site(&self) -> Option<Site> {
        let mut site = self.reserved.clone().or_else(|| Some(Site::of(&self.defs.last()?.1)))?;
        site.layouts.extend_from_slice(&self.earlier_layouts);
        Some(site)
    }
}

/// The part that every write changes.
#[derive(Serialize, Deserialize)]
pub(crate) struct TableCounters {
    pub(crate) table: TableId,
    /// The last write id given out, and the last one that may be given out without a sync.
    pub(crate) write_id: WriteId,
    pub(crate) reserved_write_id: WriteId,
    /// The versions that have commit records.
    pub(crate) versions: Range<u64>,
    /// The first of them that can be read. Those before it are on record only for old pins.
    pub(crate) oldest_kept: u64,
    pub(crate) last_commit: Seq,
    /// When the oldest of those versions stopped being the current one.
    pub(crate) oldest_replaced: Option<Millis>,
    /// When a directory or a commit record next expires, so that no manifest is loaded to find out.
    pub(crate) cleaning_due: Option<Millis>,
    pub(crate) cleaner: Option<SessionId>,
    pub(crate) epoch: Epoch,
    pub(crate) last_write: Option<Millis>,
    pub(crate) last_read: Option<Millis>,
    /// Set while it has a Delta log, or is to get one.
    pub(crate) log: Option<LogMarks>,
    /// Set while some of its files may have redo.
    pub(crate) backlog: Option<Backlog>,
}

pub(crate) struct Table {
    pub(crate) record: TableRecord,
    /// Follows from the record. Only the methods below change it.
    pub(crate) site: Site,
    pub(crate) counters: TableCounters,
    /// Open and aborted write ids, by first id.
    pub(crate) writes: BTreeMap<WriteId, Write>,
    pub(crate) manifest: Manifest,
    /// The change that last raised `reserved_write_id`.
    pub(crate) reserved_at: Seq,
    /// A committer that is checking its keys, and for which the others wait.
    pub(crate) gate: Option<TxnId>,
    pub(crate) stream_commits: u32,
}

impl TableCounters {
    pub(crate) fn new(table: TableId, write_id: WriteId) -> Self {
        let (oldest_replaced, cleaning_due, cleaner, epoch) = Default::default();
        Self {
            table,
            write_id,
            reserved_write_id: write_id,
            last_write: None,
            last_read: None,
            log: None,
            backlog: None,
            versions: 0..0,
            oldest_kept: 0,
            last_commit: 0,
            oldest_replaced,
            cleaning_due,
            cleaner,
            epoch,
        }
    }
}

impl Table {
    pub(crate) fn new(record: TableRecord, counters: TableCounters) -> Result<Self> {
        let site = record.site().ok_or_else(|| {
            error!(Damaged, "the metastore's record of table {} has no location", record.id.0)
        })?;
        let mut manifest = Manifest::new(record.id);
        manifest.set_cleans_adopted(site.cleans_adopted);
        Ok(Self {
            manifest,
            record,
            site,
            counters,
            writes: BTreeMap::new(),
            reserved_at: 0,
            gate: None,
            stream_commits: 0,
        })
    }

    /// Adds a definition, whose site becomes the table's.
    pub(crate) fn define(&mut self, def: Arc<TableDef>, seq: Seq) {
        let mut earlier = std::mem::replace(&mut self.site, Site::of(&def)).layouts;
        earlier.retain(|layout| !self.site.layouts.contains(layout));
        self.site.layouts.extend_from_slice(&earlier);
        (self.record.reserved, self.record.earlier_layouts) = (None, earlier);
        self.record.defs.push((seq, def));
        self.manifest.set_cleans_adopted(self.site.cleans_adopted);
    }

    /// Takes a directory ahead of the definition that will name it.
    pub(crate) fn reserve(&mut self, location: String) {
        self.site.location = location;
        let mut own = self.site.clone();
        own.layouts.retain(|layout| !self.record.earlier_layouts.contains(layout));
        self.record.reserved = Some(own);
    }

    /// Makes it as if the table had always been at `location`.
    pub(crate) fn transplant(&mut self, location: String) {
        let of_defs = self.record.defs.iter_mut().map(|(_, def)| &mut Arc::make_mut(def).location);
        let reserved = self.record.reserved.iter_mut().map(|site| &mut site.location);
        of_defs.chain(reserved).for_each(|it| it.clone_from(&location));
        self.site.location = location;
    }

    /// The definition that a snapshot at `seq` sees.
    pub(crate) fn def_at(&self, seq: Seq) -> Result<&Arc<TableDef>> {
        let made = self.record.defs.iter().rev().find(|(made, _)| *made <= seq);
        made.filter(|_| self.record.dropped.is_none_or(|dropped| seq < dropped.seq))
            .filter(|_| !self.record.absences.iter().any(|absence| absence.contains(&seq)))
            .map(|(_, def)| def)
            .ok_or_else(was_dropped)
    }

    /// The newest definition, durable or not.
    pub(crate) fn def(&self) -> Result<&Arc<TableDef>> {
        self.def_at(Seq::MAX)
    }

    /// The newest definition, even if the table has been dropped.
    pub(crate) fn last_def(&self) -> Option<&Arc<TableDef>> {
        self.record.defs.last().map(|(_, def)| def)
    }

    /// How long history is kept. For good, if the properties cannot be understood.
    pub(crate) fn retention(&self) -> Millis {
        let settings = self.last_def().and_then(|def| def.settings().ok());
        settings.map_or(Millis::MAX, |settings| settings.retention)
    }

    /// The epoch of directories replaced now. The caller saves the counters.
    pub(crate) fn epoch(&mut self, now: Moment) -> Epoch {
        let retention = self.retention();
        self.counters.epoch.advance(now, retention)
    }

    pub(crate) fn save_record(&self, store: &mut Store) {
        store.put(Space::Table.of(self.record.id), &self.record);
    }

    pub(crate) fn save_counters(&self, store: &mut Store) {
        store.put(Space::TableCounters.of(self.record.id), &self.counters);
    }

    /// Works out `cleaning_due` anew and saves the counters. The manifest must be loaded.
    pub(crate) fn reschedule_cleaning(&mut self, store: &mut Store) {
        let retention = self.retention();
        let history =
            self.counters.oldest_replaced.map(|replaced| replaced.saturating_add(retention));
        let logged = self.manifest.next_release(self.log_retention());
        self.counters.cleaning_due =
            history.into_iter().chain(logged).chain(self.manifest.next_expiry(retention)).min();
        self.save_counters(store);
    }
}
