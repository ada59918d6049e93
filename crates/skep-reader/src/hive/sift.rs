//! Reads the ids of all the events in one unit, to find those that do not count.
//!
//! The engine relies on four things of a partition: no event is of an uncommitted write, each delete
//! is of a different live row, a directory holds only its own write ids, and a bucket's files follow
//! each other in row id order. Hiding events gives the first two. A unit that lacks the others, as one
//! with updates from before Hive 3 does, is *flattened*: all its files are entered as one base, in which
//! every deleted or superseded row is hidden.

use std::collections::{BTreeMap, BTreeSet};

use roaring::RoaringTreemap;
use skep_core::{DirKind, DirName, Result, RowId, RowSet, WriteId, bail, interrupt};

use super::footer::Footer;
use super::plan::Survey;
use super::splits::{Chosen, Numbered};
use crate::decoder::{Event, Operation};
use crate::deletes::for_each_event_in;
use crate::stored_file::blame;

/// A data file that has events.
pub(super) struct SiftedFile<'a> {
    /// `None` for an original.
    pub(super) dir: Option<DirName>,
    pub(super) file: Numbered<'a>,
    /// Of its first and its last event.
    pub(super) ends: (RowId, RowId),
    pub(super) hidden: RoaringTreemap,
}

#[derive(Default)]
pub(super) struct Sifted<'a> {
    /// In the order of their directories.
    pub(super) files: Vec<SiftedFile<'a>>,
    /// For each of the unit's delete files, unless it is flattened.
    pub(super) hidden_deletes: Vec<RoaringTreemap>,
    pub(super) is_flattened: bool,
    pub(super) live_rows: u64,
    /// The writes whose rows are deleted, and that no directory holds.
    pub(super) missing_writes: BTreeSet<WriteId>,
}

impl Survey<'_> {
    pub(super) fn sift<'a>(&self, chosen: &'a Chosen) -> Result<Sifted<'a>> {
        let (files, rows) = self.sift_rows(chosen, &RowSet::default())?;
        let mut sifted = Sifted { is_flattened: !is_regular(&files), files, ..Sifted::default() };
        let is_held = |id: WriteId| match id {
            0 if chosen.dirs.iter().any(|dir| dir.name.is_none() && !dir.files.is_empty()) => true,
            _ => sifted.files.iter().any(|file| file.may_hold(id)) || chosen.has_base_above(id),
        };
        let (mut deleted, mut unmatched) = (RowSet::default(), BTreeSet::new());
        for footer in chosen.delete_files() {
            interrupt::check()?;
            let (mut hidden, mut position) = (RoaringTreemap::new(), 0);
            for_each_event_in(&footer.stored_file(), self.storage, |id, deleter| {
                let is_valid = self.write_ids.is_valid(deleter);
                if !(is_valid && rows.contains(id) && deleted.insert(id)) {
                    hidden.insert(position);
                    // A minor compaction keeps only the delete of a row that one write added and deleted.
                    unmatched.extend((is_valid && id.write_id != deleter).then_some(id.write_id));
                }
                position += 1;
            })?;
            sifted.hidden_deletes.push(hidden);
        }
        unmatched.retain(|id| self.write_ids.is_valid(*id) && !is_held(*id));
        (sifted.missing_writes, sifted.live_rows) = (unmatched, rows.len() - deleted.len());
        if sifted.is_flattened && !deleted.is_empty() {
            sifted.files = self.sift_rows(chosen, &deleted)?.0;
        }
        Ok(sifted)
    }

    /// Also returns the ids that are not hidden. It goes from the newest file to the oldest, so that
    /// the first valid event of a row decides.
    fn sift_rows<'a>(
        &self,
        chosen: &'a Chosen,
        deleted: &RowSet,
    ) -> Result<(Vec<SiftedFile<'a>>, RowSet)> {
        let (numbering, must_merge) = (chosen.numbering(self.write_ids), chosen.must_merge());
        let (mut sifted, mut rows, mut gone) = (Vec::new(), RowSet::default(), RowSet::default());
        for dir in chosen.dirs.iter().rev() {
            for file in numbering.files_of(dir)?.into_iter().rev() {
                let (mut hidden, mut position) = (RoaringTreemap::new(), 0);
                let mut ends = None::<(RowId, RowId)>;
                let visit = |Event { id, writer, operation }| {
                    if ends.is_some_and(|(_, last)| {
                        last >= id || last.bucket.bucket() != id.bucket.bucket()
                    }) {
                        bail!(
                            Invalid,
                            "its row ids are repeated, out of order or of several buckets"
                        );
                    }
                    ends = Some((ends.map_or(id, |(first, _)| first), id));
                    // A file without ids is visible as a whole.
                    let counts = file.first_id.is_some() || self.write_ids.is_valid(writer);
                    let is_shown = if !counts || deleted.contains(id) || gone.contains(id) {
                        false
                    } else if operation == Operation::Delete {
                        gone.insert(id);
                        false
                    } else if rows.insert(id) {
                        true
                    } else if must_merge {
                        false
                    } else {
                        bail!(Invalid, "another file has a row with the same id, {id:?}");
                    };
                    if !is_shown {
                        hidden.insert(position);
                    }
                    position += 1;
                    Ok(())
                };
                self.for_each_row(&file, visit).map_err(|why| blame(&file.footer.path, why))?;
                sifted.extend(ends.map(|ends| SiftedFile { dir: dir.name, file, ends, hidden }));
            }
        }
        sifted.reverse();
        Ok((sifted, rows))
    }

    fn for_each_row(
        &self,
        Numbered { footer, first_id, .. }: &Numbered<'_>,
        mut visit: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let insert = |id: RowId| Event { id, writer: id.write_id, operation: Operation::Insert };
        if let Some(first) = *first_id {
            let rows = first.row..first.row + footer.rows() as i64;
            return rows.map(|row| insert(RowId { row, ..first })).try_for_each(visit);
        }
        let decoder = footer.stored_file().open(self.storage)?;
        for (chunk, &rows) in footer.chunk_rows.iter().enumerate() {
            interrupt::check()?;
            let events = match decoder.events(chunk)? {
                Some(events) => events,
                None => decoder.row_ids(chunk, rows as usize)?.iter().map(insert).collect(),
            };
            if events.len() as u64 != rows {
                bail!(Damaged, "a stripe has {} events for {rows} rows", events.len());
            }
            events.into_iter().try_for_each(&mut visit)?;
        }
        Ok(())
    }
}

impl Chosen {
    /// A base leaves out deleted rows, so it stands for writes of which it has none.
    fn has_base_above(&self, id: WriteId) -> bool {
        let mut names = self.dirs.iter().filter_map(|dir| dir.name);
        names.any(|name| name.kind == DirKind::Base && name.last.max(0) >= id)
    }
}

impl SiftedFile<'_> {
    pub(super) fn bucket(&self) -> u16 {
        self.ends.0.bucket.bucket()
    }

    fn may_hold(&self, id: WriteId) -> bool {
        (self.ends.0.write_id..=self.ends.1.write_id).contains(&id)
            || self.dir.is_some_and(|dir| dir.write_ids().contains(&id))
    }

    fn fits_its_dir(&self) -> bool {
        let (first, last) = (self.ends.0.write_id, self.ends.1.write_id);
        match self.dir {
            Some(dir) => *dir.write_ids().start() <= first && last <= dir.last.max(0),
            None => self.file.first_id.is_some(),
        }
    }
}

fn is_regular(files: &[SiftedFile<'_>]) -> bool {
    let mut last_ids = BTreeMap::new();
    let follows =
        |file: &SiftedFile| last_ids.insert(file.bucket(), file.ends.1) < Some(file.ends.0);
    let are_apart = |a: &SiftedFile, b: &SiftedFile| match (a.dir, b.dir) {
        (Some(a), Some(b)) => a.last < b.first || (a.first, a.last) == (b.first, b.last),
        _ => true,
    };
    let only_inserts = |footer: &Footer| footer.events().is_none_or(|events| events.only_inserts);
    let is_plain = |file: &SiftedFile| {
        only_inserts(file.file.footer) || file.dir.is_some_and(|dir| dir.kind == DirKind::Base)
    };
    files.iter().all(|file| file.fits_its_dir() && is_plain(file))
        && files.is_sorted_by(are_apart)
        && files.iter().all(follows)
}
