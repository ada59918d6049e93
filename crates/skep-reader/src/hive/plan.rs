//! From a table's directory to a plan.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::Fields;
use skep_core::{
    Column, DirKind, Format, Ownership, Result, Storage, TableDef, TableName, Type, ValidTxnList,
    ValidWriteIdList, WriteId, bail, fold_case, interrupt, is_s3, join,
};
use skep_layout::{DELTA_LOG_DIR, HIDDEN_DIR, Selection, select};
use skep_storage::map_requests;

use super::columns::{Matched, Shapes};
use super::file_name::SIDE_FILE_SUFFIX;
use super::footer::{Footer, Ids};
use super::splits::{Chosen, ChosenDir};
use super::{ListedDir, ListedFile, Unit, list_table};
use crate::decoder::is_made_up;
use crate::deletes::{DeleteFile, Deletes};
use crate::file_scan::{PartitionScan, Places};
use crate::filter::ColumnRange;
use crate::projection::Projection;
use crate::{ScanPlan, ScanRequest, SplitContext};

/// How many files outside the snapshot are asked for the columns that those in it do not name.
const MAX_BYSTANDERS: usize = 100;

/// A planned scan of a table's directory.
pub struct HivePlan {
    /// The scan.
    pub plan: ScanPlan,
    /// What had to be assumed, as sentences for the user.
    pub assumption: Option<String>,
}

/// Plans a scan of the table in the directory `root`. With no `write_ids`, every write counts as
/// committed. Every compaction always does.
pub fn plan_hive_scan(
    storage: Arc<dyn Storage>,
    root: &str,
    write_ids: Option<ValidWriteIdList>,
    request: &ScanRequest,
) -> Result<HivePlan> {
    let mut units = list_table(&*storage, root)?;
    let is_assumed = write_ids.is_none();
    let write_ids = Arc::new(write_ids.unwrap_or_else(ValidWriteIdList::all_valid));
    let survey =
        Survey { storage: &*storage, write_ids: &write_ids, txns: &ValidTxnList::ALL_VALID };
    let (chosen, shapes) = survey.choose_all(&mut units)?;
    let Matched { mut columns, places } = shapes.to_columns()?;
    survey.complete(&mut columns, &units);
    let table = define(root, columns, &units)?;
    let mut assumed = Vec::from_iter(is_assumed.then(|| assumption(root, &units, &chosen)));
    assumed.extend(redo_assumption(&*storage, root, &chosen));
    Ok(HivePlan {
        plan: plan(storage, &table, write_ids, units.iter().zip(&chosen), &places, request)?,
        assumption: (!assumed.is_empty()).then(|| assumed.join(" ")),
    })
}

/// Plans a scan of a table whose definition, units and snapshot a metastore has given.
pub fn plan_defined_scan(
    storage: Arc<dyn Storage>,
    table: &TableDef,
    mut units: Vec<Unit>,
    (write_ids, txns): (&ValidWriteIdList, &ValidTxnList),
    request: &ScanRequest,
) -> Result<ScanPlan> {
    let (chosen, shapes) = Survey { storage: &*storage, write_ids, txns }.choose_all(&mut units)?;
    let (write_ids, places) = (Arc::new(write_ids.clone()), shapes.fit(table)?);
    plan(storage, table, write_ids, units.iter().zip(&chosen), &places, request)
}

fn plan<'a>(
    storage: Arc<dyn Storage>,
    table: &TableDef,
    write_ids: Arc<ValidWriteIdList>,
    units: impl Iterator<Item = (&'a Unit, &'a Chosen)>,
    places: &[Places],
    request: &ScanRequest,
) -> Result<ScanPlan> {
    let projection = Arc::new(Projection::new(table, request)?);
    let mut splits = Vec::new();
    for (unit, chosen) in units {
        if let Some(filter) = &request.filter {
            let rows = vec![chosen.data_files().map(Footer::rows).sum::<u64>()].into();
            let unknown = |column: &Column, _| Ok(ColumnRange::unknown(column, None));
            if projection.may_match(filter, &[&unit.path], rows, unknown)? == [false] {
                continue;
            }
        }
        let partition = Arc::new(PartitionScan {
            path: unit.path.clone(),
            projection: projection.clone(),
            write_ids: write_ids.clone(),
            deletes: Deletes::new(
                chosen
                    .delete_files()
                    .map(|it| DeleteFile { file: it.stored_file(), counts_whole: false })
                    .collect(),
            ),
        });
        splits.extend(chosen.to_splits(&partition, places)?);
    }
    let context = SplitContext::new(storage, request.filter.clone());
    Ok(ScanPlan { schema: projection.schema(), splits, context })
}

/// Looks into the files of one table for one snapshot.
#[derive(Clone, Copy)]
pub(super) struct Survey<'a> {
    pub(super) storage: &'a dyn Storage,
    pub(super) write_ids: &'a ValidWriteIdList,
    pub(super) txns: &'a ValidTxnList,
}

impl Survey<'_> {
    fn footer(&self, unit_dir: &str, file: &ListedFile) -> Result<Option<(Footer, Fields)>> {
        interrupt::check()?;
        Footer::read(self.storage, unit_dir, file)
    }

    pub(super) fn choose_all(&self, units: &mut [Unit]) -> Result<(Vec<Chosen>, Shapes)> {
        units.iter_mut().for_each(|unit| self.mark_compacted_bases(unit));
        let mut shapes = Shapes::default();
        let chosen = units.iter().map(|unit| self.choose(unit, &mut shapes));
        Ok((chosen.collect::<Result<_>>()?, shapes))
    }

    pub(super) fn select<'u>(&self, unit: &'u Unit) -> Result<Selection<'u, ListedDir>> {
        select(&unit.dirs, self.write_ids, self.txns).map_err(|why| why.context(&unit.dir))
    }

    /// Hidden marker files are easily lost in copying. But a base with rows of earlier writes, or
    /// from before Hive 3, is no overwrite.
    fn mark_compacted_bases(&self, unit: &mut Unit) {
        for base in unit.dirs.iter_mut().filter(|dir| dir.name.kind == DirKind::Base) {
            let id = base.name.last;
            let usable_either_way =
                self.write_ids.is_valid(id) && self.write_ids.accepts_compacted_base(id);
            if base.compacted || base.name.visibility.is_some() || usable_either_way {
                continue;
            }
            // An open overwrite's files are unfinished. If the base is chosen, errors come then.
            let mut footers =
                base.files.iter().filter_map(|file| self.footer(&unit.dir, file).ok()?);
            base.compacted = footers.any(|(footer, _)| {
                footer
                    .events()
                    .is_some_and(|events| events.plain_buckets || *events.write_ids.start() < id)
            });
        }
    }

    pub(super) fn choose(&self, unit: &Unit, shapes: &mut Shapes) -> Result<Chosen> {
        let selection = self.select(unit)?;
        let dirs = selection.to_read().map(|dir| (Some(dir.name), &dir.files[..]));
        let dirs =
            Vec::from_iter([(None, unit.originals_to_read(&selection))].into_iter().chain(dirs));
        let all = Vec::from_iter(dirs.iter().flat_map(|(_, listed)| *listed));
        let mut footers =
            map_requests(&unit.dir, &all, |file| self.footer(&unit.dir, file))?.into_iter();
        let mut chosen = Chosen::default();
        for (name, listed) in dirs {
            let mut files = Vec::new();
            for (footer, fields) in footers.by_ref().take(listed.len()).flatten() {
                match name.filter(|name| name.kind == DirKind::DeleteDelta) {
                    None => {
                        let shape = shapes.add(&footer, fields, name.map_or(0, |name| name.last));
                        files.push((footer, shape));
                    }
                    Some(name) if footer.is_parquet() || matches!(footer.ids, Ids::Events(_)) => {
                        chosen.deletes.push((name, footer))
                    }
                    Some(_) => bail!(
                        Damaged,
                        "{} is in a delete delta but holds no delete events",
                        footer.path
                    ),
                }
            }
            chosen.dirs.push(ChosenDir { name, files });
        }
        Ok(chosen)
    }

    /// Takes columns, if there are none, or else real names from files that the snapshot need not
    /// read. So it is no error if those are unfinished or disagree.
    pub(super) fn complete(&self, columns: &mut Vec<Column>, units: &[Unit]) {
        let has_names = |columns: &[Column]| {
            !columns.is_empty() && !columns.iter().any(|column| is_made_up(&column.name))
        };
        let files = units.iter().flat_map(|unit| {
            let dirs = unit.dirs.iter().rev().map(|dir| (dir.name.kind, &dir.files));
            let dirs = dirs.chain([(DirKind::Base, &unit.originals)]);
            dirs.filter_map(move |(kind, files)| {
                Some((unit, kind, files.iter().find(|file| file.size > 0)?))
            })
        });
        for (unit, kind, file) in files.take(MAX_BYSTANDERS) {
            if has_names(columns) {
                return;
            }
            let Ok(Some((footer, fields))) = self.footer(&unit.dir, file) else { continue };
            if kind == DirKind::DeleteDelta && footer.is_parquet() {
                continue;
            }
            let mut shapes = Shapes::default();
            shapes.add(&footer, fields, 0);
            let Ok(Matched { columns: theirs, .. }) = shapes.to_columns() else { continue };
            if columns.is_empty() {
                *columns = theirs;
            } else {
                let pairs =
                    columns.iter_mut().zip(theirs).filter(|(ours, _)| is_made_up(&ours.name));
                pairs.for_each(|(ours, theirs)| ours.name = theirs.name);
            }
        }
    }
}

/// The table as far as a scan needs it. Its partition columns are strings, and come last.
fn define(root: &str, mut columns: Vec<Column>, units: &[Unit]) -> Result<TableDef> {
    let mut partition_by = Vec::new();
    for name in units.iter().take(1).flat_map(Unit::partition_columns) {
        let id = columns.len() as u32;
        partition_by.push(id);
        columns.push(Column { id, name, ty: Type::String, nullable: true, comment: None });
    }
    let mut names = HashSet::new();
    if let Some(repeated) = columns.iter().find(|column| !names.insert(fold_case(&column.name))) {
        bail!(
            Invalid,
            "the files and partitions of {root} have two columns called '{}'",
            repeated.name
        );
    }
    let mut parts = root.rsplit('/').filter(|part| !part.is_empty());
    let table = parts.next().unwrap_or_default().into();
    let database = parts.next().and_then(|parent| parent.strip_suffix(".db"));
    let name =
        TableName { database: database.unwrap_or(TableName::DEFAULT_DATABASE).into(), table };
    Ok(TableDef {
        location: root.into(),
        ownership: Ownership::External,
        format: Format::Orc,
        partition_by,
        ..TableDef::new(name, columns)
    })
}

/// The highest in any directory's name or in any event that is read, or 0.
pub(super) fn highest_write_id(units: &[Unit], chosen: &[Chosen]) -> WriteId {
    let in_names = units.iter().flat_map(|unit| &unit.dirs).map(|dir| dir.name.last);
    let events = chosen.iter().flat_map(Chosen::data_files).filter_map(Footer::events);
    in_names.chain(events.map(|events| *events.write_ids.end())).fold(0, WriteId::max)
}

/// The newest small commits of a warehouse's own Parquet table may be in its metastore only.
fn redo_assumption(storage: &dyn Storage, root: &str, chosen: &[Chosen]) -> Option<String> {
    let has = |dir: &str, name: &str| storage.exists(&join(dir, name)).unwrap_or(false);
    let is_parquet = || chosen.iter().flat_map(Chosen::data_files).all(Footer::is_parquet);
    if is_s3(root) || !is_parquet() || has(root, HIDDEN_DIR) || has(root, DELTA_LOG_DIR) {
        return None;
    }
    let mut above = Path::new(root).ancestors().skip(1).filter_map(Path::to_str);
    let warehouse = above.find(|dir| has(dir, &join(HIDDEN_DIR, "metastore")))?;
    Some(format!(
        "The warehouse at {warehouse} is assumed to have written the files of its newest small \
         commits; `skep maintain` sees to that, and SQL reads them in any case."
    ))
}

fn assumption(root: &str, units: &[Unit], chosen: &[Chosen]) -> String {
    let highest = highest_write_id(units, chosen);
    let mut sentence = format!(
        "With no write id list, every compaction and every write up to the highest write id found, \
         {highest}, is assumed committed, so open or aborted writes would be shown too"
    );
    let streaming = units.iter().find_map(|unit| {
        unit.files().rfind(|file| file.has_side_file).map(|file| join(&unit.path, &file.path))
    });
    if let Some(path) = streaming {
        let path = join(root, &path);
        sentence +=
            &format!("; {path}{SIDE_FILE_SUFFIX} is a sign of a writer that is open or has died");
    }
    sentence + "."
}
