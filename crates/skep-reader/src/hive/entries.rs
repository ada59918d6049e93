//! The manifest entries of one adopted unit.
//!
//! Each directory that the snapshot reads gets a live entry. All else that Hive left gets one too, as
//! already replaced, so that it is no orphan, and is removed only when the table allows it.

use std::collections::{BTreeMap, BTreeSet};

use skep_core::{
    AdoptedDir, DirEntry, DirKind, DirName, FileEntry, HiddenRows, TableDef, TxnId, WriteId, join,
};
use skep_layout::Selection;

use super::file_name::SIDE_FILE_SUFFIX;
use super::sift::{Sifted, SiftedFile};
use super::splits::{Chosen, bucket_of};
use super::{ListedDir, Unit};
use crate::file_scan::Places;

pub(super) struct Entries<'a> {
    pub(super) root: &'a str,
    pub(super) table: &'a TableDef,
    pub(super) places: &'a [Places],
    pub(super) unit: &'a Unit,
    pub(super) chosen: &'a Chosen,
}

/// A directory's name in the manifest. `None` stands for the originals.
fn manifest_name(dir: Option<DirName>) -> DirName {
    match dir {
        // Hive gives the lowest id of all to a base of originals, whose rows have the id 0.
        Some(name) if name.kind == DirKind::Base && name.last < 0 => {
            DirName { first: 0, last: 0, ..name }
        }
        Some(name) => name,
        None => DirEntry::name_of_originals(),
    }
}

impl Entries<'_> {
    /// Those that are read, of which there is at least one, and the others.
    pub(super) fn of(
        &self,
        selection: &Selection<'_, ListedDir>,
        sifted: Sifted<'_>,
    ) -> (Vec<DirEntry>, Vec<DirEntry>) {
        let flattened = sifted.is_flattened.then(|| {
            let in_rows = sifted.files.iter().map(|file| file.ends.1.write_id);
            let in_names = selection.to_read().map(|dir| dir.name.last);
            DirName::base(in_rows.chain(in_names).fold(0, WriteId::max))
        });
        let live_name = |dir| flattened.unwrap_or_else(|| manifest_name(dir));
        let read = BTreeSet::from_iter(selection.to_read().map(|dir| &dir.path));
        let mut entries: BTreeMap<DirName, (AdoptedDir, Vec<FileEntry>)> = BTreeMap::new();
        let mut live = BTreeSet::new();
        for dir in &self.unit.dirs {
            let is_read = read.contains(&dir.path);
            let name =
                if is_read { live_name(Some(dir.name)) } else { manifest_name(Some(dir.name)) };
            entries.entry(name).or_default().0.dirs.push(join(&self.unit.path, &dir.path));
            live.extend(is_read.then_some(name));
        }
        // A partition exists while it has a live entry.
        if !self.unit.originals.is_empty() || live.is_empty() {
            let is_read = selection.base.is_none();
            let name = if is_read { live_name(None) } else { manifest_name(None) };
            entries.entry(name).or_default().0.files = self.originals();
            live.extend(is_read.then_some(name));
        }

        let of_table = (self.root, self.table);
        for sifted in sifted.files {
            let bucket = sifted.bucket();
            let SiftedFile { dir, file, hidden, .. } = sifted;
            let (places, ids) = (&self.places[file.shape], (bucket, file.first_id));
            let entry = file.footer.to_entry(of_table, places, ids, HiddenRows::new(hidden));
            entries.entry(live_name(dir)).or_default().1.push(entry);
        }
        let deletes = self.chosen.deletes.iter().zip(sifted.hidden_deletes);
        for ((dir, footer), hidden) in deletes.filter(|_| flattened.is_none()) {
            let ids = (bucket_of(footer).unwrap_or(0), None);
            let entry = footer.to_entry(of_table, &[], ids, HiddenRows::new(hidden));
            entries.entry(*dir).or_default().1.push(entry);
        }
        let entries = entries.into_iter().map(|(name, (adopted, files))| {
            // Every snapshot is to see it, whichever of Hive's transactions wrote it.
            let is_compacted = name.kind == DirKind::Base || name.visibility.is_some();
            let adopted = AdoptedDir { is_interleaved: flattened == Some(name), ..adopted };
            let compacted_by = is_compacted.then_some(TxnId(0));
            DirEntry { name, compacted_by, files, adopted: Some(adopted) }
        });
        entries.partition(|entry| live.contains(&entry.name))
    }

    fn originals(&self) -> Vec<String> {
        let with_side_files = self.unit.originals.iter().flat_map(|file| {
            let path = join(&self.unit.path, &file.path);
            file.has_side_file
                .then(|| format!("{path}{SIDE_FILE_SUFFIX}"))
                .into_iter()
                .chain([path])
        });
        with_side_files.collect()
    }
}
