//! From the files that another writer's Delta log lists to a plan.

use std::sync::Arc;

use roaring::RoaringTreemap;
use skep_core::{
    Column, ColumnBounds, ColumnMapping, ErrorKind, HiddenRows, PartitionPath, Result, Storage,
    TableDef, bail, error,
};
use skep_storage::map_requests;

use crate::file_scan::FileScan;
use crate::plan::range_of_bounds;
use crate::projection::Projection;
use crate::split::Chunk;
use crate::stored_file::StoredFile;
use crate::{ScanPlan, ScanRequest, Split, SplitContext};

/// A data file, as a log describes it.
pub trait LoggedFile: Sync {
    /// Its absolute path.
    fn path(&self) -> &str;

    /// Its size in bytes.
    fn size(&self) -> u64;

    /// Its partition, as Skep spells it.
    fn partition(&self) -> &PartitionPath;

    /// The number of its rows, deleted ones included, if the log says.
    fn rows(&self) -> Option<u64>;

    /// What the log says of a column's values, as far as it can be believed.
    fn bounds(&self, column: &Column) -> Option<ColumnBounds>;

    /// The positions of its deleted rows.
    fn deleted(&self) -> Result<RoaringTreemap>;
}

/// Plans a scan of these files. It reads the footer and the deletion vector of each that may match.
pub fn plan_logged_scan(
    storage: Arc<dyn Storage>,
    table: &TableDef,
    mapping: &Arc<ColumnMapping>,
    mut files: Vec<impl LoggedFile>,
    request: &ScanRequest,
) -> Result<ScanPlan> {
    if request.row_ids {
        bail!(Invalid, "{} is another writer's Delta table, whose rows have no ids", table.name);
    }
    let projection = Arc::new(Projection::new(table, request)?);
    if let Some(filter) = &request.filter {
        let partitions = Vec::from_iter(files.iter().map(|file| file.partition().as_str()));
        let range_of = |column: &Column, _| {
            let known = Vec::from_iter(files.iter().map(|file| file.bounds(column)));
            range_of_bounds(column, &Vec::from_iter(known.iter().map(Option::as_ref)))
        };
        let rows = files.iter().map(LoggedFile::rows).collect();
        let mut verdicts = projection.may_match(filter, &partitions, rows, range_of)?.into_iter();
        files.retain(|_| verdicts.next() == Some(true));
    }

    let mut splits = Vec::new();
    let first = files.first().map_or("", LoggedFile::path);
    let surveys = map_requests(first, &files, |file| survey_logged(&*storage, mapping, file))?;
    for (file, (chunk_rows, deleted)) in files.iter().zip(surveys) {
        let stored = StoredFile::logged(file.path().into(), mapping.clone(), file.size(), deleted);
        let scan = FileScan::without_ids(stored, file.partition(), &projection);
        let chunks = Chunk::all_of(scan, &chunk_rows).filter(|chunk| chunk.rows > 0);
        splits.extend(chunks.map(Split::of_chunk));
    }
    let context = SplitContext::new(storage, request.filter.clone());
    Ok(ScanPlan { schema: projection.schema(), splits, context })
}

/// The rows in each of a file's row groups, and the positions of those that are deleted. Fails unless
/// the file is as the log says.
pub fn survey_logged(
    storage: &dyn Storage,
    mapping: &Arc<ColumnMapping>,
    file: &impl LoggedFile,
) -> Result<(Vec<u64>, HiddenRows)> {
    let (path, size) = (file.path(), file.size());
    let stored = StoredFile::logged(path.into(), mapping.clone(), size, HiddenRows::default());
    let decoder = stored.open(storage).map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            error!(Damaged, "{path} is missing; the other writer's VACUUM may have removed it")
        }
        ErrorKind::Conflict => error!(Damaged, "{path} does not have the {size} bytes in the log"),
        ErrorKind::Invalid => stored.blame(error!(Damaged, "{error}")),
        _ => stored.blame(error),
    })?;
    let (chunk_rows, deleted) = (decoder.chunk_rows(), file.deleted()?);
    let rows: u64 = chunk_rows.iter().sum();
    if deleted.max().is_some_and(|last| last >= rows) {
        bail!(Damaged, "{path} has {rows} rows, and its deletion vector names a later one");
    }
    Ok((chunk_rows, HiddenRows::new(deleted)))
}
