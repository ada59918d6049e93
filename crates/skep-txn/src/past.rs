//! Old versions: which are kept, and which directories hold their rows.
//!
//! A version is read as it was at its *cut*, the last moment at which it was the current one. The next
//! commit's record has the write ids as they were then. In each partition the rows are in the newest
//! base that is kept from before the cut, and in the deltas above it:
//!
//! ```text
//! base_2  delta_3_3  delta_4_4 ──major──► base_4  delta_5_5 │cut│ delta_6_6 ──minor──► delta_5_6
//! kept    kept       kept                 may go  may go          may go               kept
//! ```
//!
//! A delta that was merged after the cut serves as well as its inputs, unless a column had been dropped
//! or widened by then. In that case its inputs were kept, and they are read instead.
//!
//! The cleaner durably raises a table's oldest kept version before it removes a file of history. So a
//! read is either refused, or finds all its directories and adds a [`Window`] on them to its pin.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_core::{
    DirKind, PartitionDirs, Result, Seq, TableDef, TableId, TableSnapshot, ValidTxnList, bail,
    time_text,
};

use crate::manifest::DirRecord;
use crate::pins::View;
use crate::state::State;
use crate::table::Table;
use crate::{CommitRecord, Manager, PinId};

/// A point in a table's history.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum AsOf {
    /// The number of a commit.
    Version(u64),
    /// Microseconds since 1970-01-01 UTC.
    Time(i64),
}

/// What the change feed reads for some versions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Span {
    /// The versions.
    pub versions: Range<u64>,
    /// The table at the last of them. Each partition has the base under the version before the first,
    /// the bases of the overwrites since, and all deltas above the lowest of those.
    pub snapshot: TableSnapshot,
    /// Each change among them that replaced the definition as a whole, with the definition before it.
    pub replaced: BTreeMap<Seq, Arc<TableDef>>,
}

/// What a pin keeps of a table's history.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Window {
    /// The commit records from the one that was current here on are kept.
    pub(crate) cut: Seq,
    replaced_from: Seq,
    added_until: Seq,
}

impl Window {
    pub(crate) fn reaches(&self, added: Seq, replaced: Seq) -> bool {
        added <= self.added_until && replaced >= self.replaced_from
    }

    fn widen(&mut self, other: Self) {
        self.cut = self.cut.min(other.cut);
        self.replaced_from = self.replaced_from.min(other.replaced_from);
        self.added_until = self.added_until.max(other.added_until);
    }
}

/// Whether files written under `new` no longer have the values of `old` as they were.
pub(crate) fn alters_values(old: &TableDef, new: &TableDef) -> bool {
    let types = BTreeMap::from_iter(new.columns.iter().map(|column| (column.id, &column.ty)));
    old.columns.iter().any(|column| types.get(&column.id) != Some(&&column.ty))
}

fn replaces(old: &TableDef, new: &TableDef) -> bool {
    new.columns.iter().all(|column| column.id >= old.next_column_id)
}

fn micros(commit: &CommitRecord) -> i64 {
    i64::try_from(commit.time).unwrap_or(i64::MAX).saturating_mul(1000)
}

impl Manager {
    /// The versions that can be read through a pin.
    pub fn kept_versions(&self, pin: PinId, table: TableId) -> Result<RangeInclusive<u64>> {
        self.run(|state| state.kept_versions(pin, table))
    }

    /// A table at a version that the pin sees. The pin keeps its files from here on.
    pub fn past(&self, pin: PinId, table: TableId, as_of: AsOf) -> Result<TableSnapshot> {
        self.run_repeatable(|state| {
            let version = state.version_at(pin, table, as_of)?;
            let view = state.pinned_view(pin, table)?;
            if version < view.version {
                return Ok(state.span(pin, table, version, version)?.snapshot);
            }
            let pin = state.live_pin(pin)?;
            state.snapshot_of(view, pin.seq, pin.txns.clone(), table, None)
        })
    }

    /// What changed from one point to another, or to the last version that the pin sees, both
    /// included. The pin keeps the files and the commit records from here on.
    pub fn changes(
        &self,
        pin: PinId,
        table: TableId,
        from: AsOf,
        to: Option<AsOf>,
    ) -> Result<Span> {
        self.run_repeatable(|state| {
            let versions = state.versions_between(pin, table, from, to)?;
            if versions.is_empty() {
                let snapshot = state.snapshot(pin, table, Some(&Default::default()))?;
                return Ok(Span { versions, snapshot, replaced: BTreeMap::new() });
            }
            let (before, last) = (versions.start.saturating_sub(1), versions.end - 1);
            Ok(Span { versions, ..state.span(pin, table, before, last)? })
        })
    }
}

impl State {
    /// A pin's own version is never lost to it.
    fn kept_versions(&mut self, pin: PinId, id: TableId) -> Result<RangeInclusive<u64>> {
        self.check_covers(pin, id)?;
        let latest = self.pinned_view(pin, id)?.version;
        Ok(self.loaded_table(id)?.counters.oldest_kept.min(latest)..=latest)
    }

    /// The version that was current at that point.
    fn version_at(&mut self, pin: PinId, id: TableId, as_of: AsOf) -> Result<u64> {
        let (oldest, latest) = self.kept_versions(pin, id)?.into_inner();
        let table = self.table(id)?;
        let name = &table.def_at(self.seq_of(Some(pin))?)?.name;
        match as_of {
            AsOf::Version(version) if version > latest => {
                bail!(NotFound, "{name} has no version {version}; its latest is {latest}")
            }
            AsOf::Version(version) if version < oldest => bail!(
                NotFound,
                "version {version} of {name} has expired; the oldest version kept is {oldest}"
            ),
            AsOf::Version(version) => Ok(version),
            AsOf::Time(time) => {
                let is_later = |commit: &CommitRecord| micros(commit) > time;
                let next = table.first_commit(&self.store, oldest..latest + 1, is_later)?;
                if next > oldest {
                    return Ok(next - 1);
                }
                let since = time_text(micros(&table.commit(&self.store, oldest)?));
                let why = if oldest == 0 { "did not exist" } else { "has expired as it was" };
                bail!(
                    NotFound,
                    "{name} {why} at {}; the oldest version kept is {oldest}, of {since} UTC",
                    time_text(time)
                )
            }
        }
    }

    fn versions_between(
        &mut self,
        pin: PinId,
        id: TableId,
        from: AsOf,
        to: Option<AsOf>,
    ) -> Result<Range<u64>> {
        let (oldest, latest) = self.kept_versions(pin, id)?.into_inner();
        let end = to.map_or(Ok(latest), |to| self.version_at(pin, id, to))? + 1;
        let table = self.table(id)?;
        let name = &table.def_at(self.seq_of(Some(pin))?)?.name;
        let first = match from {
            // The one after the latest is where a consumer that has caught up asks from.
            AsOf::Version(version) if version > latest + 1 => {
                bail!(NotFound, "{name} has no version {version}; its latest is {latest}")
            }
            AsOf::Version(version) => version,
            AsOf::Time(time) => {
                table.first_commit(&self.store, oldest..latest + 1, |it| micros(it) >= time)?
            }
        };
        let is_backwards = match (from, to) {
            (AsOf::Version(from), Some(AsOf::Version(to))) => from > to,
            (AsOf::Time(from), Some(AsOf::Time(to))) => from > to,
            _ => first > end,
        };
        if is_backwards {
            bail!(Invalid, "the range of the changes to {name} ends before it begins");
        }
        // The rows that a version deleted are those of the one before it.
        if table.counters.oldest_kept > 0 && first <= oldest {
            bail!(
                NotFound,
                "the changes to {name} up to version {oldest} have expired; the oldest version \
                 kept is {oldest}, so its changes begin at {}",
                oldest + 1
            );
        }
        Ok(first..end)
    }

    /// Finds and pins the directories of the kept versions from `first` to `last`.
    fn span(&mut self, pin: PinId, id: TableId, first: u64, last: u64) -> Result<Span> {
        let table = self.table(id)?;
        let next = |version: u64| {
            let exists = version + 1 < table.counters.versions.end;
            exists.then(|| table.commit(&self.store, version + 1)).transpose()
        };
        let cut =
            next(first)?.map_or(Seq::MAX, |next| next.seq.saturating_sub(1)).min(self.visible);
        let view = next(last)?.map_or_else(|| View::latest(table), |next| View::before(&next));
        let made = table.commit(&self.store, last)?.seq;
        let (earlier, later) =
            table.record.defs.split_at(table.record.defs.partition_point(|(at, _)| *at <= made));
        let Some((_, def)) = earlier.last() else {
            bail!(Damaged, "the metastore has lost the definition of version {last}")
        };
        let altered = later.iter().find(|(_, new)| alters_values(def, new));
        let added_until = altered.map_or(Seq::MAX, |(at, _)| at - 1).min(self.visible);
        let replaced = earlier.windows(2).filter_map(|pair| match pair {
            [(_, old), (at, new)] if *at > cut && replaces(old, new) => Some((*at, old.clone())),
            _ => None,
        });

        let (mut partitions, mut replaced_from) = (Vec::new(), Seq::MAX);
        for (path, dirs) in table.dirs_from(self.visible, cut, made) {
            let dirs = dirs
                .into_iter()
                .filter(|dir| dir.added <= added_until && dir.entry.name.first <= view.last_id())
                .inspect(|dir| replaced_from = dir.replaced.unwrap_or(Seq::MAX).min(replaced_from));
            let dirs = Vec::from_iter(dirs.map(|dir| dir.entry.clone()));
            partitions
                .extend((!dirs.is_empty()).then(|| PartitionDirs { path: path.into(), dirs }));
        }
        let table = TableDef {
            name: table.def_at(self.seq_of(Some(pin))?)?.name.clone(),
            location: table.site.location.clone(),
            ..(**def).clone()
        };
        let snapshot = view.into_snapshot(Arc::new(table), ValidTxnList::ALL_VALID, partitions);
        let span = Span { versions: first + 1..last + 1, snapshot, replaced: replaced.collect() };

        let replaced_from = replaced_from.min(self.visible + 1);
        let window = Window { cut, replaced_from, added_until };
        if let Some(pin) = self.pins.get_mut(&pin) {
            pin.windows.entry(id).or_insert(window).widen(window);
            pin.save(&mut self.store);
        }
        Ok(span)
    }
}

impl Table {
    /// In each partition: the newest base that is kept from up to `cut`, the bases of the overwrites
    /// from there to `end`, and the deltas above the first.
    fn dirs_from(&self, visible: Seq, cut: Seq, end: Seq) -> BTreeMap<&str, Vec<&DirRecord>> {
        let mut partitions: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for dir in self.manifest.kept(visible) {
            partitions.entry(&dir.partition).or_default().push(dir);
        }
        for dirs in partitions.values_mut() {
            let is_base = |dir: &DirRecord| dir.entry.name.kind == DirKind::Base;
            let bases = dirs.iter().filter(|dir| is_base(dir) && dir.added <= cut);
            // A base that was written again has the same last id as the one before.
            let newest = bases.map(|base| (base.entry.name.last, base.added)).max();
            let floor = newest.map(|(last, _)| last);
            dirs.retain(|dir| match is_base(dir) {
                // One that was replaced as it was added stands for the end of the partition.
                true if dir.added <= cut => {
                    Some((dir.entry.name.last, dir.added)) == newest
                        && dir.replaced != Some(dir.added)
                }
                true => dir.added <= end && dir.entry.compacted_by.is_none(),
                false => Some(dir.entry.name.last) > floor,
            });
        }
        partitions
    }
}
