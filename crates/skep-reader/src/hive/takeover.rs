//! From a table's directory to the manifest entries by which Skep adopts it.
//! Where only a list that was not given could say which rows count, it refuses.

use std::collections::BTreeSet;

use skep_core::{
    Column, DirEntry, DirKind, Error, Format, Result, Storage, TableDef, TxnId, ValidTxnList,
    ValidWriteIdList, WriteId, bail, error, fold_case, join,
};
use skep_layout::Selection;

use super::columns::{Matched, Shapes};
use super::entries::Entries;
use super::footer::Ids;
use super::plan::{Survey, highest_write_id};
use super::sift::Sifted;
use super::splits::Chosen;
use super::{ListedDir, Unit};
use crate::file_scan::Places;

/// Far more than a metastore lets pile up.
const MAX_UNCOMMITTED: u64 = 1 << 20;

/// A table's directory at one snapshot, with the footers of its files read.
pub struct Takeover<'a> {
    storage: &'a dyn Storage,
    root: &'a str,
    units: Vec<Unit>,
    write_ids: ValidWriteIdList,
    txns: Option<ValidTxnList>,
    chosen: Vec<Chosen>,
    shapes: Shapes,
}

/// What the files say of their table.
pub struct Guessed {
    /// `None` if there is no file to tell by.
    pub format: Option<Format>,
    /// Whether it has events, as only a full ACID table does.
    pub has_events: bool,
    /// Whether it has a base or a delta.
    pub has_writes: bool,
}

/// The manifest's side of a takeover. The entries lack their checksums and bounds.
#[derive(Default)]
pub struct Described {
    /// For each unit in turn, the entries that are read and those that are not.
    pub dirs: Vec<(Vec<DirEntry>, Vec<DirEntry>)>,
    /// The highest write id that the snapshot or any directory has.
    pub last_write_id: WriteId,
    /// The write ids that have files and do not count.
    pub uncommitted: Vec<WriteId>,
    /// A sentence on each sign that committed files are missing.
    pub missing: Vec<String>,
    /// A sentence on each column of a file that the table does not have.
    pub unread_columns: Vec<String>,
    /// Whatever else the user should know.
    pub notes: Vec<String>,
}

impl<'a> Takeover<'a> {
    /// `units` lie under `root`. Fails if the rows depend on a list that is not given.
    pub fn new(
        storage: &'a dyn Storage,
        root: &'a str,
        mut units: Vec<Unit>,
        write_ids: Option<ValidWriteIdList>,
        txns: Option<ValidTxnList>,
    ) -> Result<Self> {
        let mut dirs = units.iter().flat_map(|unit| unit.dirs.iter().map(move |dir| (unit, dir)));
        // A compaction leaves out what did not commit.
        let in_doubt = dirs.find(|(_, dir)| !is_compacted_base(dir));
        if let (Some((unit, dir)), None) = (in_doubt, &write_ids) {
            return Err(needs_list(&join(&unit.dir, &dir.path), highest_write_id(&units, &[])));
        }
        let is_assumed = write_ids.is_none();
        let write_ids = write_ids.unwrap_or_else(ValidWriteIdList::all_valid);
        let all_txns = txns.as_ref().unwrap_or(&ValidTxnList::ALL_VALID).clone();
        let (chosen, shapes) =
            Survey { storage, write_ids: &write_ids, txns: &all_txns }.choose_all(&mut units)?;
        let originals = chosen.iter().flat_map(|it| &it.dirs).filter(|dir| dir.name.is_none());
        let mut originals = originals.flat_map(|dir| &dir.files).map(|(footer, _)| footer);
        if let Some(footer) = originals.find(|footer| is_assumed && footer.events().is_some()) {
            return Err(needs_list(&footer.path, highest_write_id(&units, &chosen)));
        }
        Ok(Self { storage, root, units, write_ids, txns, chosen, shapes })
    }

    /// The units, as they were given.
    pub fn units(&self) -> &[Unit] {
        &self.units
    }

    fn survey(&self) -> Survey<'_> {
        static ALL_VALID: ValidTxnList = ValidTxnList::ALL_VALID;
        let txns = self.txns.as_ref().unwrap_or(&ALL_VALID);
        Survey { storage: self.storage, write_ids: &self.write_ids, txns }
    }

    /// The directories that the snapshot reads in a unit, and those that it has no more use for.
    pub fn select<'u>(&self, unit: &'u Unit) -> Result<Selection<'u, ListedDir>> {
        self.survey().select(unit)
    }

    /// A sentence for the user, if any write was open.
    pub fn open_writes_note(&self) -> Option<String> {
        let (first, count) = (self.write_ids.open().first()?, self.write_ids.open().len());
        let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
        Some(format!(
            "write {first}{others} had not ended; Skep never shows its rows, even if Hive commits it"
        ))
    }

    /// Fails if the files are not all of one format.
    pub fn guess(&self) -> Result<Guessed> {
        let files = || self.chosen.iter().flat_map(|it| it.data_files().chain(it.delete_files()));
        let [parquet, orc] = [true, false].map(|it| files().find(|file| file.is_parquet() == it));
        if let (Some(parquet), Some(orc)) = (parquet, orc) {
            bail!(
                Invalid,
                "{} is Parquet and {} is ORC; a table has one format",
                parquet.path,
                orc.path
            );
        }
        Ok(Guessed {
            format: parquet.map(|_| Format::Parquet).or(orc.map(|_| Format::Orc)),
            has_events: files().any(|file| matches!(file.ids, Ids::Events(_)))
                || self.chosen.iter().any(|it| !it.deletes.is_empty()),
            has_writes: self.units.iter().any(|unit| !unit.dirs.is_empty()),
        })
    }

    /// The columns that the files have between them.
    pub fn columns(&self) -> Result<Vec<Column>> {
        let mut columns = self.shapes.to_columns()?.columns;
        self.survey().complete(&mut columns, &self.units);
        Ok(columns)
    }

    /// For a table that has those of the [`columns`](Self::columns) that do not partition it.
    fn own_places(&self, table: &TableDef) -> Result<Vec<Places>> {
        let (Matched { places, .. }, columns) = (self.shapes.to_columns()?, self.columns()?);
        let position = |column: &Column| {
            columns.iter().position(|it| fold_case(&it.name) == fold_case(&column.name))
        };
        let positions = Vec::from_iter(table.data_columns().map(position));
        let of_shape = |all: &Places| positions.iter().map(|at| *all.get((*at)?)?).collect();
        Ok(places.iter().map(of_shape).collect())
    }

    /// Reads every row id. `has_own_columns` says that the table's are from [`columns`](Self::columns).
    pub fn describe(&self, table: &TableDef, has_own_columns: bool) -> Result<Described> {
        let places = if has_own_columns { self.own_places(table) } else { self.shapes.fit(table) }?;
        let highest = highest_write_id(&self.units, &self.chosen);
        let watermark = Some(self.write_ids.high_watermark()).filter(|id| *id < WriteId::MAX);
        let mut described = Described {
            last_write_id: highest.max(watermark.unwrap_or(0)),
            ..Described::default()
        };
        for ((name, column), path) in self.shapes.strangers(table, &places) {
            match column {
                Some(column) => {
                    described.notes.push(format!("column '{name}' of {path} is read as '{column}'"))
                }
                None => described
                    .unread_columns
                    .push(format!("{path} has a column '{name}' that the table does not")),
            }
        }
        let (mut uncommitted, mut implied) = (BTreeSet::new(), BTreeSet::new());
        for (unit, chosen) in self.units.iter().zip(&self.chosen) {
            let (selection, sifted) = (self.select(unit)?, self.survey().sift(chosen)?);
            self.check_compactions(unit, &selection, sifted.live_rows)?;
            described.notes.extend(self.check_later_dirs(unit, &selection)?);
            described.missing.extend(self.cleaned_inputs(unit, &selection));
            described.missing.extend(sifted.missing_writes.iter().map(|id| {
                format!("{} has deletes of the rows of write {id}, but not those rows", unit.dir)
            }));
            self.add_uncommitted(unit, chosen, &mut uncommitted)?;
            implied.extend(sifted.files.iter().filter_map(|it| Some(it.file.first_id?.write_id)));
            let entries = Entries { root: self.root, table, places: &places, unit, chosen };
            described.dirs.push(entries.of(&selection, sifted));
        }
        // An insert-only compaction's rows bear the id in its name, even if that write was aborted.
        described.uncommitted = uncommitted.difference(&implied).copied().collect();
        Ok(described)
    }

    fn add_uncommitted(
        &self,
        unit: &Unit,
        chosen: &Chosen,
        ids: &mut BTreeSet<WriteId>,
    ) -> Result<()> {
        let named = unit.dirs.iter().map(|dir| dir.name.first..=dir.name.last);
        let events = chosen.data_files().filter_map(|file| Some(file.events()?.write_ids.clone()));
        for range in named.chain(events) {
            for id in self.write_ids.invalid_within(range) {
                if ids.insert(id) && ids.len() as u64 > MAX_UNCOMMITTED {
                    bail!(
                        Invalid,
                        "{} has over {MAX_UNCOMMITTED} uncommitted write ids",
                        self.root
                    );
                }
            }
        }
        Ok(())
    }

    /// With no list of transactions, a compaction whose inputs are still there may not have finished.
    /// That does not matter if they give as many rows as it does.
    fn check_compactions(
        &self,
        unit: &Unit,
        selection: &Selection<'_, ListedDir>,
        live_rows: u64,
    ) -> Result<()> {
        for output in selection.to_read().filter(|_| self.txns.is_none()) {
            let (name, is_base) = (output.name, output.name.kind == DirKind::Base);
            let is_input = |dir: &&ListedDir| name.write_ids().contains(&dir.name.last);
            let has_inputs =
                selection.obsolete.iter().any(is_input) || (is_base && !unit.originals.is_empty());
            let Some(txn) = name.visibility.filter(|_| has_inputs) else { continue };
            let txns = ValidTxnList::new(TxnId(i64::MAX), [], [txn]);
            let survey = Survey { txns: &txns, ..self.survey() };
            // Inputs that cannot be read are being cleaned, so the compaction has committed.
            let Ok(inputs) = survey.choose(unit, &mut Shapes::default()) else { continue };
            let Ok(Sifted { live_rows: before, .. }) = survey.sift(&inputs) else { continue };
            if before > live_rows || (before < live_rows && !is_base) {
                bail!(
                    Invalid,
                    "{} has {live_rows} rows with {} and {before} without it, and only Hive's \
                     metastore knows whether that compaction committed; give the metastore, or its \
                     list of valid transactions",
                    unit.dir,
                    output.path
                );
            }
        }
        Ok(())
    }

    /// A sentence on each compaction that the snapshot rejects, and whose inputs are gone.
    fn cleaned_inputs(&self, unit: &Unit, selection: &Selection<'_, ListedDir>) -> Vec<String> {
        let is_rejected = |dir: &&ListedDir| {
            dir.name
                .visibility
                .zip(self.txns.as_ref())
                .is_some_and(|(txn, txns)| !txns.is_valid(txn))
        };
        let is_read_within = |first, last| {
            selection.to_read().any(|read| match read.name.kind {
                DirKind::Base => read.name.last >= first,
                _ => read.name.first <= last && read.name.last >= first,
            })
        };
        // A delta is named after its first input, but a base may be named after a later write than its last.
        let lacks_inputs = |dir: &&ListedDir| match (dir.name.kind, dir.name.first, dir.name.last) {
            (DirKind::Base, _, last) => {
                self.write_ids.is_valid(last)
                    && unit.originals.is_empty()
                    && !is_read_within(0, last)
            }
            (_, first, _) => self.write_ids.is_valid(first) && !is_read_within(first, first),
        };
        let outputs = unit.dirs.iter().filter(is_rejected).filter(|dir| !dir.files.is_empty());
        let say = |dir: &ListedDir| {
            format!(
                "{} is not of the snapshot, and the directories that it replaced are gone",
                join(&unit.dir, &dir.path)
            )
        };
        outputs.filter(lacks_inputs).map(say).collect()
    }

    /// Of compactions that are newer than the snapshot, refuses one whose name Skep may need, and
    /// returns a note on one that Hive would go on with.
    fn check_later_dirs(
        &self,
        unit: &Unit,
        selection: &Selection<'_, ListedDir>,
    ) -> Result<Option<String>> {
        let placed = selection.to_read().chain(selection.obsolete.iter().copied());
        let placed = BTreeSet::from_iter(placed.map(|dir| &dir.path));
        let mut note = None;
        for dir in unit.dirs.iter().filter(|dir| !placed.contains(&dir.path)) {
            let (name, path) = (dir.name, join(&unit.dir, &dir.path));
            if name.visibility.is_none()
                && name.statement.is_none()
                && selection.to_read().any(|read| read.name.last == name.last)
            {
                bail!(
                    Invalid,
                    "{path} is newer than the snapshot, and a compaction would need its name; take a \
                     newer snapshot, or move it away"
                );
            }
            let txns = self.survey().txns;
            if name.visibility.is_some_and(|txn| !txns.is_valid(txn) && !txns.is_aborted(txn)) {
                note = Some(format!(
                    "the compaction that wrote {path} had not committed, so Skep reads its inputs, \
                     which Hive's cleaner must not remove"
                ));
            } else if is_compacted_base(dir) && !self.write_ids.accepts_compacted_base(name.last) {
                note = Some(format!(
                    "{path} is newer than the snapshot, so Skep does not read it, but Hive would"
                ));
            }
        }
        Ok(note)
    }
}

fn is_compacted_base(dir: &ListedDir) -> bool {
    dir.name.kind == DirKind::Base && (dir.compacted || dir.name.visibility.is_some())
}

fn needs_list(path: &str, highest: WriteId) -> Error {
    error!(
        Invalid,
        "only Hive's metastore knows whether {path} committed, and a wrong guess would show aborted \
         rows; give --metastore or --valid-write-ids, which is 't:{highest}' if you know that every \
         write did"
    )
}
