//! The change feed: the rows that each of some versions added and removed.
//!
//! Nothing is stored for it. A row's id has the write that added it, a delete event has the write that
//! removed it, and the commit records say which version each write belongs to. Compactions keep both
//! ids, so they never show.
//!
//! Overwrites cut a partition's history into *eras*, each a base and the deltas above it. Every row of
//! an era is in just one of its files, and each file is read once however many versions are asked for:
//!
//! | A row is | By the version of |
//! |----------|-------------------|
//! | added    | its write id, or the overwrite that wrote its base |
//! | removed  | its delete event, or else the overwrite that ends its era |
//!
//! A row that one version both added and removed was never visible, and is left out.

mod split;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use skep_core::{
    Column, DirEntry, DirKind, Millis, PartitionDirs, Result, TableDef, TableSnapshot, Type,
    WriteId, bail, fold_case, schema_of,
};
use skep_layout::{TableDir, select};

pub(crate) use self::split::{Era, FeedSplit, Output};
use crate::stored_file::StoredFile;
use crate::{ScanPlan, ScanRequest, SplitContext, plan_scan};

/// Delta's columns, which follow the table's own.
const COLUMNS: [(&str, Type); 3] = [
    ("_change_type", Type::String),
    ("_commit_version", Type::BigInt),
    ("_commit_timestamp", Type::Timestamp),
];

/// The commit that a write belongs to.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stamp {
    /// Its version.
    pub version: u64,
    /// Its time.
    pub time: Millis,
    /// Whether the write holds the two halves of updates.
    pub is_update: bool,
}

/// The changes that some versions made to a table.
pub struct Feed {
    /// The table at the last of them, with the directories of all its eras since before the first.
    pub snapshot: TableSnapshot,
    /// Their writes, but for those of version 0.
    pub writes: Arc<BTreeMap<WriteId, Stamp>>,
    /// Version 0, if it is among them. It added all the rows that it had.
    pub creation: Option<Stamp>,
    /// Those that replaced the table's definition as a whole, each with the definition before it.
    pub replaced: BTreeMap<u64, Arc<TableDef>>,
}

impl Feed {
    /// The table with the feed's own columns added.
    pub fn table(&self) -> Result<TableDef> {
        let mut table = (*self.snapshot.table).clone();
        for (name, ty) in COLUMNS {
            if table.column(name).is_ok() {
                bail!(Invalid, "{} has a column '{name}', which the change feed needs", table.name);
            }
            let id = table.next_column_id;
            table.columns.push(Column { id, name: name.into(), ty, nullable: true, comment: None });
            table.next_column_id = id.saturating_add(1);
        }
        // A definition that was replaced may have allowed NULL where this one does not.
        table.columns.iter_mut().for_each(|column| column.nullable = true);
        Ok(table)
    }

    /// Plans a scan of these columns of [`table`](Self::table), or of all.
    pub fn plan(&self, dir: &TableDir, columns: Option<&[String]>) -> Result<ScanPlan> {
        let table = self.table()?;
        let columns: Vec<_> = match columns {
            Some(names) => names.iter().map(|name| table.column(name)).collect::<Result<_>>()?,
            None => table.columns.iter().collect(),
        };
        let own = |column: &Column| COLUMNS.iter().position(|(name, _)| *name == column.name);
        let stored = columns.iter().filter(|column| own(column).is_none());
        let request = ScanRequest {
            columns: Some(stored.map(|column| column.name.clone()).collect()),
            ..ScanRequest::default()
        };
        let output = Arc::new(Output {
            columns: columns.iter().map(|column| ((*column).clone(), own(column))).collect(),
        });
        let mut splits = Vec::new();
        for PartitionDirs { path, dirs } in &self.snapshot.partitions {
            let mut dirs = dirs.clone();
            dirs.sort_by_key(|dir| dir.name.last);
            let mut eras = dirs.chunk_by(|_, next| next.name.kind != DirKind::Base).peekable();
            while let Some(dirs) = eras.next() {
                let end = eras.peek().and_then(|next| self.overwrite(&next[0]));
                let Some((snapshot, era)) = self.era(dir, path, dirs, end)? else { continue };
                let (era, plan) = (Arc::new(era), plan_scan(&snapshot, dir, &request)?);
                splits.extend(plan.splits.into_iter().filter_map(|it| it.in_feed(&era, &output)));
            }
        }
        let context = SplitContext::new(dir.storage().clone(), None);
        Ok(ScanPlan { schema: schema_of(columns), splits, context })
    }

    fn overwrite(&self, dir: &DirEntry) -> Option<Stamp> {
        let is_overwrite = dir.name.kind == DirKind::Base && dir.compacted_by.is_none();
        self.writes.get(&dir.name.last).copied().filter(|_| is_overwrite)
    }

    /// The directories that may hold rows that changed, if there are any, and what became of the rows.
    fn era(
        &self,
        table_dir: &TableDir,
        path: &str,
        dirs: &[Arc<DirEntry>],
        end: Option<Stamp>,
    ) -> Result<Option<(TableSnapshot, Era)>> {
        let TableSnapshot { write_ids, txns, version, .. } = &self.snapshot;
        let selection = select(dirs, write_ids, txns)?;
        let (mut deletes, mut inserts): (Vec<_>, Vec<_>) = selection
            .to_read()
            .filter(|dir| dir.rows() > 0)
            .cloned()
            .partition(|dir| dir.name.kind == DirKind::DeleteDelta);
        if end.is_none() && self.creation.is_none() {
            let is_recent = |dir: &Arc<DirEntry>| {
                self.writes.range(dir.name.first..=dir.name.last).next().is_some()
            };
            deletes.retain(is_recent);
            inserts.retain(|dir| !deletes.is_empty() || is_recent(dir));
        }
        if inserts.is_empty() {
            return Ok(None);
        }
        let table = self.definition_until(end)?;
        let deletes = deletes.iter().flat_map(|dir| {
            dir.files.iter().map(|file| StoredFile::new(table, table_dir, path, dir, file))
        });
        let era = Era {
            writes: self.writes.clone(),
            creation: self.creation,
            start: selection.base.and_then(|base| Some((base.name.last, self.overwrite(base)?))),
            end,
            deletes: deletes.collect(),
            removals: OnceLock::new(),
        };
        let snapshot = TableSnapshot {
            table: table.clone(),
            version: *version,
            write_ids: write_ids.clone(),
            txns: txns.clone(),
            partitions: vec![PartitionDirs { path: path.into(), dirs: inserts }],
        };
        Ok(Some((snapshot, era)))
    }

    /// The definition by which to read an era. One that was replaced must have the feed's columns.
    fn definition_until(&self, end: Option<Stamp>) -> Result<&Arc<TableDef>> {
        let table = &self.snapshot.table;
        let replaced = end.and_then(|end| self.replaced.range(end.version..).next());
        let Some((version, old)) = replaced else { return Ok(table) };
        let had = |column: &Column| {
            old.columns.iter().any(|it| {
                fold_case(&it.name) == fold_case(&column.name)
                    && it.field().data_type() == column.field().data_type()
            })
        };
        match table.columns.iter().find(|column| !had(column)) {
            Some(column) => bail!(
                Invalid,
                "version {version} replaced the columns of {}, and the rows before it have no '{}' \
                 of type {}; ask for the changes before it or after it",
                table.name,
                column.name,
                column.ty
            ),
            None => Ok(old),
        }
    }
}
