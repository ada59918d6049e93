//! Signs that a table's directory lacks files that Hive had committed.
//!
//! If a plan lists a partition's files, those are looked for. Otherwise there is only what the metastore
//! knows: the write ids that committed, and the size that it last counted. Neither is exact, since Hive
//! gives ids to statements that write no file, and does not count again after a compaction.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use skep_core::{
    Coverage, DirKind, DirName, Result, Storage, TableKind, ValidWriteIdList, WriteId, join,
};
use skep_hms::HiveTable;
use skep_layout::Selection;
use skep_reader::hive::{Described, ListedDir, Takeover, Unit};

use super::described::Registered;
use crate::hive::catalog::{may_lack_dir, snapshot_of};

/// Hive 4 counts on from here in a table that it converts to ACID.
const CONVERTED_FROM: WriteId = 10_000_000;

/// The size of each file that is read, by its path in the unit.
pub(super) fn files_read(
    unit: &Unit,
    selection: &Selection<'_, ListedDir>,
) -> BTreeMap<String, u64> {
    let files = unit
        .originals_to_read(selection)
        .iter()
        .chain(selection.to_read().flat_map(|dir| &dir.files));
    files.map(|file| (file.path.clone(), file.size)).collect()
}

/// Adds a sentence on each sign to what is `described` as missing.
pub(super) fn look_for_loss(
    storage: &dyn Storage,
    table: &HiveTable,
    takeover: &Takeover<'_>,
    partitions: &Registered<'_>,
    is_copy: bool,
    described: &mut Described,
) -> Result<()> {
    let ((write_ids, txns), signs) = (snapshot_of(table)?, &mut described.missing);
    let (mut are_listed, mut sizes_agree) = (true, true);
    for unit in takeover.units() {
        let Some(partition) = partitions.get(&unit.path) else { continue };
        if let Some(listed) = &partition.files {
            let lost = lost_files(listed, unit, &takeover.select(unit)?);
            signs.extend(lost.iter().map(|path| format!("{path} is missing or cut short")));
            continue;
        }
        // Hive may have counted the files of writes that it then aborted.
        let dirs = unit.dirs.iter().filter(|dir| dir.name.first <= write_ids.high_watermark());
        let files = unit.originals.iter().chain(dirs.flat_map(|dir| &dir.files));
        let (size, counted) = (files.map(|file| file.size).sum::<u64>(), partition.total_size);
        let is_as_written = unit.dirs.iter().all(|dir| dir.name.statement.is_some());
        if unit.is_empty() && !may_lack_dir(partition, &unit.dir) && !storage.exists(&unit.dir)? {
            signs.push(format!("{} does not exist", unit.dir));
        } else if let Some(counted) = counted.filter(|it| is_copy && is_as_written && size < *it) {
            signs.push(format!("{} has {size} bytes, where Hive counted {counted}", unit.dir));
        }
        // The inputs of a later compaction may have been cleaned before they were copied.
        let is_later = |dir: &ListedDir| dir.name.visibility.is_some_and(|txn| !txns.is_valid(txn));
        are_listed = false;
        sizes_agree &= !unit.dirs.iter().any(is_later)
            && counted.is_some_and(|counted| size >= counted && (counted > 0 || size == 0));
    }
    if !is_copy || are_listed || table.kind == TableKind::Plain {
        return Ok(());
    }
    let mut held = Vec::new();
    for unit in takeover.units() {
        held.extend(takeover.select(unit)?.to_read().map(|dir| dir.name.write_ids()));
        let is_converted =
            !unit.originals.is_empty() && write_ids.high_watermark() >= CONVERTED_FROM;
        held.extend(is_converted.then_some(1..=CONVERTED_FROM));
    }
    let gaps = gaps(held, &write_ids).map(|ids| {
        let ids = match ids.into_inner() {
            (first, last) if first == last => format!("write {first}"),
            (first, last) => format!("writes {first} to {last}"),
        };
        format!("no directory holds {ids}, which committed, though perhaps with no rows")
    });
    match sizes_agree {
        true => described.notes.extend(gaps.take(1)),
        false => signs.extend(gaps),
    }
    Ok(())
}

/// The absolute paths of those of a plan's files that the unit lacks.
fn lost_files(
    listed: &BTreeMap<String, u64>,
    unit: &Unit,
    selection: &Selection<'_, ListedDir>,
) -> Vec<String> {
    let found = files_read(unit, selection);
    let lost = listed.iter().filter(|(path, size)| match found.get(*path) {
        // A streaming writer may have added more.
        Some(found) => found < size,
        None => !is_compacted_into(path, selection),
    });
    lost.map(|(path, _)| join(&unit.dir, path)).collect()
}

/// Whether a compaction has taken the place of the file at this path of its unit.
fn is_compacted_into(path: &str, selection: &Selection<'_, ListedDir>) -> bool {
    let dir = path.split_once('/').and_then(|(dir, _)| DirName::parse(dir).ok()?);
    let replaces = |name: DirName| match dir {
        None => name.kind == DirKind::Base,
        Some(dir) => {
            name != dir
                && name.statement.is_none()
                && (name.kind == DirKind::Base || name.kind == dir.kind)
                && name.write_ids().contains(dir.write_ids().start())
                && name.last >= dir.last
        }
    };
    selection.to_read().any(|read| replaces(read.name))
}

/// The runs of write ids that are in none of `held`, and of which some committed.
fn gaps(
    mut held: Vec<RangeInclusive<WriteId>>,
    write_ids: &ValidWriteIdList,
) -> impl Iterator<Item = RangeInclusive<WriteId>> {
    held.push(write_ids.high_watermark().saturating_add(1)..=WriteId::MAX);
    held.sort_by_key(|ids| *ids.start());
    let mut next: WriteId = 1;
    held.into_iter().filter_map(move |ids| {
        let gap = next..=ids.start().saturating_sub(1);
        next = next.max(ids.end().saturating_add(1));
        (!gap.is_empty() && write_ids.coverage(&gap) != Coverage::None).then_some(gap)
    })
}
