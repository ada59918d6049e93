//! From a snapshot to splits, using nothing but the manifest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use skep_core::{
    AdoptedFile, Column, ColumnBounds, DirEntry, DirKind, FileEntry, PartitionPath, Result,
    TableDef, TableSnapshot, Type, join,
};
use skep_layout::{TableDir, bounds, partition, select};

use crate::deletes::{DeleteFile, Deletes};
use crate::file_scan::{FileScan, PartitionScan, Places};
use crate::filter::{ColumnRange, Filter, and};
use crate::merge::EventMerge;
use crate::projection::Projection;
use crate::split::Chunk;
use crate::stored_file::StoredFile;
use crate::{Split, SplitContext};

const MOST_NAMED: usize = 4096;

/// What to read of a table.
#[derive(Clone, Debug, Default)]
pub struct ScanRequest {
    /// The columns to return, or all of them.
    pub columns: Option<Vec<String>>,
    /// The rows to return, or all of them.
    pub filter: Option<Arc<dyn Filter>>,
    /// Whether row ids come as the first column.
    pub row_ids: bool,
}

impl ScanRequest {
    /// Narrows it to the rows that also match `filter`.
    pub fn add_filter(&mut self, filter: impl Filter + 'static) {
        self.filter = Some(match self.filter.take() {
            Some(earlier) => Arc::new(and(earlier, filter)),
            None => Arc::new(filter),
        });
    }
}

/// A scan that has been planned but has read nothing.
#[derive(Clone)]
pub struct ScanPlan {
    /// The schema of every batch.
    pub schema: SchemaRef,
    /// The splits, by partition and then by directory, bucket and position.
    pub splits: Vec<Split>,
    /// What opens them.
    pub context: SplitContext,
}

/// The partitions in which no row could match the request, whatever they held.
pub fn partitions_ruled_out(
    snapshot: &TableSnapshot,
    request: &ScanRequest,
) -> Result<BTreeSet<PartitionPath>> {
    let Some(filter) = &request.filter else { return Ok(BTreeSet::new()) };
    let paths = Vec::from_iter(snapshot.partitions.iter().map(|partition| partition.path.as_str()));
    let verdicts =
        Projection::new(&snapshot.table, request)?.partitions_may_match(&**filter, &paths)?;
    Ok(paths
        .into_iter()
        .zip(verdicts)
        .filter(|(_, may_match)| !may_match)
        .map(|(path, _)| path.into())
        .collect())
}

/// All the partitions that could hold a match, if the filter gives a few values for each partition column.
/// That spares a scan the look at each of a table's partitions.
pub fn partitions_named(
    table: &TableDef,
    request: &ScanRequest,
) -> Option<BTreeSet<PartitionPath>> {
    let filter = request.filter.as_ref().filter(|_| !table.partition_by.is_empty())?;
    let mut paths = BTreeSet::from([PartitionPath::new()]);
    for column in table.partition_columns() {
        let values = filter.only_values(column).filter(|values| {
            !matches!(column.ty, Type::Char(_))
                && values.data_type() == column.field().data_type()
                && values.len() * paths.len() <= MOST_NAMED
        })?;
        let names = (0..values.len()).map(|row| partition::name_of(column, &values, row).ok());
        let names: BTreeSet<_> = names.collect::<Option<_>>()?;
        paths = paths.iter().flat_map(|path| names.iter().map(|name| join(path, name))).collect();
    }
    Some(paths)
}

struct DataFile<'a> {
    partition: Arc<PartitionScan>,
    dir: &'a DirEntry,
    entry: &'a FileEntry,
}

/// Plans a scan of one of our own tables.
pub fn plan_scan(
    snapshot: &TableSnapshot,
    table_dir: &TableDir,
    request: &ScanRequest,
) -> Result<ScanPlan> {
    let table = &snapshot.table;
    let projection = Arc::new(Projection::new(table, request)?);
    let write_ids = Arc::new(snapshot.write_ids.clone());
    let mut files = Vec::new();
    for partition in &snapshot.partitions {
        let selection = select(&partition.dirs, &write_ids, &snapshot.txns)?;
        let entries =
            selection.to_read().flat_map(|dir| dir.files.iter().map(move |entry| (&**dir, entry)));
        let (deletes, inserts): (Vec<_>, Vec<_>) =
            entries.partition(|(dir, _)| dir.name.kind == DirKind::DeleteDelta);
        let deletes = deletes.into_iter().map(|(dir, entry)| DeleteFile {
            file: StoredFile::new(table, table_dir, &partition.path, dir, entry),
            counts_whole: entry.adopted.is_none() && write_ids.is_settled(&dir.name.write_ids()),
        });
        let partition = Arc::new(PartitionScan {
            path: partition.path.clone(),
            projection: projection.clone(),
            write_ids: write_ids.clone(),
            deletes: Deletes::new(deletes.collect()),
        });
        files.extend(inserts.into_iter().map(|(dir, entry)| DataFile {
            partition: partition.clone(),
            dir,
            entry,
        }));
    }
    if let Some(filter) = &request.filter {
        let partitions: Vec<_> = files.iter().map(|file| file.partition.path.as_str()).collect();
        let rows = files.iter().map(|file| file.entry.rows()).collect();
        let mut verdicts = projection
            .may_match(filter, &partitions, rows, |column, _| manifest_range(&files, column))?
            .into_iter();
        files.retain(|_| verdicts.next() == Some(true));
    }

    let chunks_of = |&DataFile { ref partition, dir, entry }: &DataFile<'_>| {
        let ids =
            entry.first_id.map_or(dir.name.write_ids(), |first| first.write_id..=first.write_id);
        let file = FileScan {
            file: StoredFile::new(table, table_dir, &partition.path, dir, entry),
            partition: partition.clone(),
            bucket: entry.bucket,
            first_id: entry.first_id,
            // Our own files never hold an aborted write, and adopted ones hide theirs.
            check_write_ids: !write_ids.is_settled(&ids),
            write_ids: ids,
            places: entry.adopted.as_ref().map(|adopted| places_in(adopted, table)),
            decoder: OnceLock::new(),
            verdicts: OnceLock::new(),
        };
        Vec::from_iter(Chunk::all_of(file, &entry.chunk_rows))
    };
    let mut splits = Vec::new();
    for files in files.chunk_by(|a, b| std::ptr::eq(a.dir, b.dir)) {
        let DataFile { partition, dir, .. } = &files[0];
        // Whoever asks for ids may count on their order.
        if request.row_ids && dir.adopted.as_ref().is_some_and(|adopted| adopted.is_interleaved) {
            let mut buckets: BTreeMap<u16, Vec<_>> = BTreeMap::new();
            for file in files {
                buckets.entry(file.entry.bucket).or_default().push(chunks_of(file));
            }
            splits.extend(buckets.into_iter().map(|(bucket, streams)| {
                Split::of_merge(EventMerge { partition: partition.clone(), bucket, streams })
            }));
        } else {
            splits.extend(files.iter().flat_map(chunks_of).map(Split::of_chunk));
        }
    }
    let context = SplitContext::new(table_dir.storage().clone(), request.filter.clone());
    Ok(ScanPlan { schema: projection.schema(), splits, context })
}

fn places_in(file: &AdoptedFile, table: &TableDef) -> Places {
    let indices = BTreeMap::from_iter(file.columns.iter().copied());
    table.data_columns().map(|column| Some(*indices.get(&column.id)? as usize)).collect()
}

fn manifest_range(files: &[DataFile<'_>], column: &Column) -> Result<ColumnRange> {
    let known: Vec<_> = files
        .iter()
        .map(|file| file.entry.bounds.iter().find(|bounds| bounds.column == column.id))
        .collect();
    range_of_bounds(column, &known)
}

/// The range of some files, from the bounds of those that have any.
pub(crate) fn range_of_bounds(
    column: &Column,
    known: &[Option<&ColumnBounds>],
) -> Result<ColumnRange> {
    Ok(ColumnRange {
        min: bounds::to_array(
            column,
            &Vec::from_iter(
                known.iter().map(|bounds| bounds.and_then(|bounds| bounds.min.as_ref())),
            ),
        )?,
        max: bounds::to_array(
            column,
            &Vec::from_iter(
                known.iter().map(|bounds| bounds.and_then(|bounds| bounds.max.as_ref())),
            ),
        )?,
        nulls: known.iter().map(|bounds| bounds.map(|bounds| bounds.nulls)).collect(),
    })
}
