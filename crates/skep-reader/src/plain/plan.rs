//! From a plain table's folder to a plan.

use std::sync::Arc;

use skep_core::{Column, Format, Result, Storage, TableDef, bail};
use skep_layout::plain::folder::is_of_column;
use skep_storage::map_requests;
use skep_text::{CsvOptions, check_options};

use super::csv::CsvScan;
use super::walk::is_placeholder;
use super::{CsvSplit, PlainFile, list_files};
use crate::decoder::{Decoder, PlainDecoder};
use crate::file_scan::FileScan;
use crate::filter::Filter;
use crate::projection::Projection;
use crate::split::Chunk;
use crate::stored_file::{StoredFile, blame, open_whole};
use crate::{ScanPlan, ScanRequest, Split, SplitContext};

/// Plans a scan of the plain table at `root`, which is a folder or one file.
pub fn plan_plain_scan(
    storage: Arc<dyn Storage>,
    root: &str,
    table: &TableDef,
    request: &ScanRequest,
) -> Result<ScanPlan> {
    if request.row_ids {
        bail!(Invalid, "{} is not transactional, so its rows have no ids", table.name);
    }
    check_options(table.format, &table.options)?;
    let projection = Arc::new(Projection::new(table, request)?);
    let mut files = list_files(&*storage, root, table)?;
    if let Some(filter) = &request.filter {
        prune_partitions(&mut files, &projection, filter)?;
    }
    let splits = match table.format {
        Format::Csv => csv_splits(root, table, &projection, files)?,
        _ => {
            let planner = Planner { storage: &*storage, root, table, projection: &projection };
            let of_file =
                |file: &PlainFile| planner.splits(file).map_err(|error| blame(&file.path, error));
            map_requests(root, &files, of_file)?.into_iter().flatten().collect()
        }
    };
    let context = SplitContext::new(storage, request.filter.clone());
    Ok(ScanPlan { schema: projection.schema(), splits, context })
}

/// Before any footer is read.
fn prune_partitions(
    files: &mut Vec<PlainFile>,
    projection: &Projection,
    filter: &dyn Filter,
) -> Result<()> {
    let partitions = Vec::from_iter(files.iter().map(|file| file.partition.as_str()));
    let mut verdicts = projection.partitions_may_match(filter, &partitions)?.into_iter();
    files.retain(|_| verdicts.next() == Some(true));
    Ok(())
}

fn csv_splits(
    root: &str,
    table: &TableDef,
    projection: &Arc<Projection>,
    files: Vec<PlainFile>,
) -> Result<Vec<Split>> {
    let scan = Arc::new(CsvScan {
        root: root.into(),
        options: CsvOptions::parse(&table.options)?,
        data_columns: table.data_columns().cloned().collect(),
        projection: projection.clone(),
    });
    let split = |PlainFile { partition, path, size, .. }| {
        Split::of_csv(CsvSplit { scan: scan.clone(), partition, path, size })
    };
    Ok(files.into_iter().filter(|file| file.size > 0).map(split).collect())
}

/// Reads a Parquet or ORC file's footer. `None` for a file that rightly has no bytes.
pub(super) fn read_footer(
    storage: &dyn Storage,
    file: &PlainFile,
    format: Format,
) -> Result<Option<PlainDecoder>> {
    match file.size {
        0 if is_placeholder(&file.path, 0) => Ok(None),
        0 => bail!(Damaged, "{} is empty", file.path),
        size => PlainDecoder::open(open_whole(storage, &file.path, size)?, format).map(Some),
    }
}

/// Refuses to take a column that a file lacks for NULL when one of the file's folders gives its value.
pub(super) fn check_not_in_path(column: &Column, root: &str, path: &str) -> Result<()> {
    let mut folders = path.strip_prefix(root).unwrap_or_default().rsplit('/').skip(1);
    if folders.any(|name| is_of_column(name, column)) {
        bail!(
            Invalid,
            "column '{}' is in the name of its folder, but the table is not partitioned by it",
            column.name
        );
    }
    Ok(())
}

struct Planner<'a> {
    storage: &'a dyn Storage,
    root: &'a str,
    table: &'a TableDef,
    projection: &'a Arc<Projection>,
}

impl Planner<'_> {
    fn splits(&self, file: &PlainFile) -> Result<Vec<Split>> {
        let Some(footer) = read_footer(self.storage, file, self.table.format)? else {
            return Ok(Vec::new());
        };
        let chunk_rows = footer.chunk_rows();
        // Spark writes no columns into an ORC file that has no rows.
        if chunk_rows.iter().all(|rows| *rows == 0) {
            return Ok(Vec::new());
        }
        self.check_columns(file, &footer)?;
        let stored = StoredFile::plain(file.path.clone(), self.table.format, file.size);
        let scan = FileScan::without_ids(stored, &file.partition, self.projection);
        let chunks = Chunk::all_of(scan, &chunk_rows).filter(|chunk| chunk.rows > 0);
        Ok(chunks.map(Split::of_chunk).collect())
    }

    fn check_columns(&self, file: &PlainFile, footer: &PlainDecoder) -> Result<()> {
        let columns = || self.table.data_columns().enumerate();
        columns().try_for_each(|(_, column)| footer.check_unique(&column.name))?;
        if columns().next().is_some()
            && columns().all(|(position, column)| footer.locate(column, position).is_none())
        {
            let names = Vec::from_iter(footer.fields.iter().map(|field| field.name().as_str()));
            bail!(Invalid, "it has none of the table's columns, only {}", names.join(", "));
        }
        for (column, position) in self.projection.data_columns() {
            if footer.locate(column, position).is_none() {
                check_not_in_path(column, self.root, &file.path)?;
                if !column.nullable {
                    bail!(Invalid, "column '{}' is NOT NULL and is missing", column.name);
                }
            }
        }
        Ok(())
    }
}
