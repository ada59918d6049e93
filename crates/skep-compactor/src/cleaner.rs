use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use parking_lot::Mutex;
use skep_core::{AdoptedDir, DirName, Millis, PartitionPath, Result, TableId, join};
use skep_layout::{TableDir, WarehouseDir, partition, staging_name};
use skep_metastore::Metastore;
use skep_storage::map_requests;
use skep_txn::{AbortedWrites, Cleaned, Garbage};

use crate::disposal::dispose;
use crate::redo::write_redo;

const ALL_TABLES: RangeInclusive<TableId> = TableId(0)..=TableId(u64::MAX);
const SMALL_STEP_DIRS: usize = 1000;

/// Removes the files that the metastore says nothing can reach.
pub struct Cleaner {
    metastore: Metastore,
    warehouse: WarehouseDir,
    /// So that when a step returns, no table was skipped because another thread had it.
    turn: Mutex<()>,
}

impl Cleaner {
    /// A Cleaner for this warehouse.
    pub fn new(metastore: Metastore, warehouse: WarehouseDir) -> Self {
        Self { metastore, warehouse, turn: Mutex::new(()) }
    }

    /// Cleans every table once, and says whether there was anything to remove. A table that fails
    /// does not stop the others; the first error is returned at the end.
    pub fn step(&self) -> Result<bool> {
        self.clean(ALL_TABLES, usize::MAX, None, false)
    }

    /// As [`step`](Self::step), but it leaves for later what would take long.
    pub fn small_step(&self) -> Result<bool> {
        self.clean(ALL_TABLES, SMALL_STEP_DIRS, None, false)
    }

    /// Cleans one table.
    pub fn clean_table(&self, table: TableId) -> Result<bool> {
        self.clean(table..=table, usize::MAX, None, false)
    }

    /// The same, where a failure to write its redo is an error and not a warning.
    pub(crate) fn clean_with_redo(&self, table: TableId) -> Result<bool> {
        self.clean(table..=table, SMALL_STEP_DIRS, None, true)
    }

    /// Cleans one table as if it kept this much history.
    pub fn vacuum(&self, table: TableId, retention: Option<Millis>) -> Result<bool> {
        self.clean(table..=table, usize::MAX, retention, false)
    }

    /// The directories that [`vacuum`](Self::vacuum) would remove, relative to the table's.
    pub fn preview(&self, table: TableId, retention: Option<Millis>) -> Result<Vec<String>> {
        let garbage = self.metastore.garbage(table, retention)?;
        let dir = self.warehouse.owned_table(table, &garbage.site.location)?;
        let mut paths = Vec::new();
        for (partition, names) in doomed_dirs(&dir, &garbage)? {
            if dir.is_linked(&partition)? {
                continue;
            }
            for path in names.iter().map(|name| join(&partition, name)) {
                paths.extend(dir.storage().exists(&dir.path_of(&path))?.then_some(path));
            }
        }
        for path in doomed_adopted(&garbage).flat_map(AdoptedDir::paths) {
            let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
            if !dir.is_linked(parent)? && dir.storage().exists(&dir.path_of(path))? {
                paths.push(path.clone());
            }
        }
        Ok(paths)
    }

    fn clean(
        &self,
        mut tables: RangeInclusive<TableId>,
        mut budget: usize,
        retention: Option<Millis>,
        insists_on_redo: bool,
    ) -> Result<bool> {
        let (_turn, session) = (self.turn.lock(), self.metastore.session());
        let mut outcome = Ok(false);
        while budget > 0
            && let Some(mut garbage) =
                self.metastore.next_garbage(session, tables.clone(), retention)?
        {
            tables = TableId(garbage.table.0 + 1)..=*tables.end();
            budget = budget.saturating_sub(cut_down(&mut garbage, budget));
            // The redo stays on record if this fails, and the rest of the work may make room for it.
            let written = self.write_redo(&garbage).inspect_err(|_| garbage.redo = None);
            match written {
                Err(error) if insists_on_redo => outcome = outcome.and(Err(error)),
                Err(error) if garbage.disposal.is_none() => log::warn!("{error}"),
                _ => {}
            }
            let cleaned = self.remove(&garbage);
            self.metastore.cleaned(
                session,
                garbage,
                *cleaned.as_ref().unwrap_or(&Cleaned::Failed),
            )?;
            outcome = outcome.and(cleaned).map(|_| true);
        }
        outcome
    }

    fn write_redo(&self, garbage: &Garbage) -> Result<()> {
        let Some(dirs) = garbage.redo.as_ref().filter(|dirs| !dirs.is_empty()) else {
            return Ok(());
        };
        self.metastore.check_room()?;
        write_redo(&self.warehouse.owned_table(garbage.table, &garbage.site.location)?, dirs)
    }

    fn remove(&self, garbage: &Garbage) -> Result<Cleaned> {
        let (table, location) = (garbage.table, &garbage.site.location);
        match &garbage.disposal {
            Some(disposal) => dispose(&self.warehouse, &self.metastore, garbage, disposal),
            None if !garbage.has_dirs() => Ok(Cleaned::Wholly),
            None => remove_dirs(&self.warehouse.owned_table(table, location)?, garbage)
                .map(|()| Cleaned::Wholly),
        }
    }
}

/// Leaves out what would touch more than `budget` directories, and returns about how many are left.
fn cut_down(garbage: &mut Garbage, budget: usize) -> usize {
    let partitions = garbage.partitions;
    let cost =
        |aborted: &AbortedWrites| aborted.partitions.as_ref().map_or(partitions, BTreeSet::len);
    let total = |garbage: &Garbage| {
        let of_table = if garbage.disposal.is_some() { partitions } else { 0 };
        garbage.replaced.len() + garbage.aborted.iter().map(cost).sum::<usize>() + of_table
    };
    if total(garbage) > budget {
        // A table is disposed of only together with all its garbage.
        garbage.disposal = None;
        garbage.aborted.retain(|aborted| cost(aborted) <= budget);
        garbage.aborted.truncate(budget);
        garbage.replaced = std::mem::take(&mut garbage.replaced).into_iter().take(budget).collect();
    }
    total(garbage)
}

/// Lists all that it needs first, so that a failed listing removes nothing. A partition in which
/// removal fails does not stop the others.
pub(crate) fn remove_dirs(dir: &TableDir, garbage: &Garbage) -> Result<()> {
    let doomed = Vec::from_iter(doomed_dirs(dir, garbage)?);
    // First, since what hides them from a reader that lists may be among the rest.
    dir.remove_adopted(doomed_adopted(garbage))?;
    let remove =
        |(partition, names): &(String, Vec<String>)| Ok(dir.remove(partition, names.clone()));
    map_requests(&dir.path_of(""), &doomed, remove)?.into_iter().collect()
}

fn doomed_adopted(garbage: &Garbage) -> impl Iterator<Item = &AdoptedDir> {
    let replaced = garbage.replaced.iter();
    replaced.filter_map(|(_, partition, name)| garbage.adopted.get(&(partition.clone(), *name)))
}

fn doomed_dirs(dir: &TableDir, garbage: &Garbage) -> Result<BTreeMap<PartitionPath, Vec<String>>> {
    let mut doomed: BTreeMap<PartitionPath, Vec<String>> = BTreeMap::new();
    for (_, partition, name) in &garbage.replaced {
        if !garbage.adopted.contains_key(&(partition.clone(), *name)) {
            doomed.entry(partition.clone()).or_default().push(name.to_string());
        }
    }
    for leftovers in &garbage.leftovers {
        let names = leftovers.names.iter().flat_map(|name| [name.to_string(), staging_name(name)]);
        doomed.entry(leftovers.partition.clone()).or_default().extend(names);
    }
    let named = garbage.aborted.iter().flat_map(|aborted| aborted.partitions.iter().flatten());
    let named: BTreeSet<_> = named.cloned().collect();
    let everywhere = garbage.aborted.iter().any(|aborted| aborted.partitions.is_none());
    let levels_below = |path: &str| {
        let layouts = garbage.site.layouts.iter();
        Vec::from_iter(layouts.filter_map(|columns| partition::levels_below(columns, path)))
    };
    let holds_deltas = |path: &str| named.contains(path) || levels_below(path).contains(&0);
    let mut to_list = named.clone();
    to_list.extend(everywhere.then(String::new));
    while let Some(partition) = to_list.pop_first() {
        let holds_deltas = holds_deltas(&partition);
        let found = doomed.entry(partition.clone()).or_default();
        // A link, or a folder that only looks like a partition, may hold another table's deltas.
        let entries = dir.list(&partition)?.into_iter().flatten();
        for entry in entries.filter(|entry| entry.is_dir && !entry.is_link) {
            let path = join(&partition, &entry.name);
            if everywhere && !levels_below(&path).is_empty() {
                to_list.insert(path);
            } else if holds_deltas && is_aborted(&entry.name, &garbage.aborted) {
                found.push(entry.name);
            }
        }
    }
    // A writer that died in its first upload has left no directory to be listed.
    for path in if garbage.aborted.is_empty() { Vec::new() } else { dir.unfinished_uploads()? } {
        let mut parts = path.rsplitn(3, '/').skip(1);
        let (name, partition) =
            (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        if holds_deltas(partition) && is_aborted(name, &garbage.aborted) {
            let found = doomed.entry(partition.into()).or_default();
            if !found.iter().any(|known| known == name) {
                found.push(name.into());
            }
        }
    }
    Ok(doomed)
}

/// A compaction's output is named after committed ids, so it never matches.
fn is_aborted(name: &str, aborted: &[AbortedWrites]) -> bool {
    let parsed = DirName::parse(name)
        .ok()
        .flatten()
        .filter(|parsed| parsed.first == parsed.last && parsed.to_string() == name);
    parsed.is_some_and(|parsed| aborted.iter().any(|writes| writes.ids.contains(&parsed.last)))
}
