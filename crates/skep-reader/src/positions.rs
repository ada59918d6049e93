//! From row ids to positions in a file.

use roaring::RoaringTreemap;
use skep_core::{DirEntry, FileEntry, Result, RowId, RowIdRun, RowIdRuns, RowSet, TableDef};
use skep_layout::TableDir;

use crate::stored_file::StoredFile;

/// The positions of those of a data file's rows that are in `rows`. The file is opened only if it
/// stores its ids.
pub fn positions_of(
    rows: &RowSet,
    table: &TableDef,
    table_dir: &TableDir,
    partition: &str,
    dir: &DirEntry,
    file: &FileEntry,
) -> Result<RoaringTreemap> {
    let stored = StoredFile::new(table, table_dir, partition, dir, file);
    let blame = |error| stored.blame(error);
    let (mut positions, mut offset, mut decoder) = (RoaringTreemap::new(), 0, None);
    for (chunk, &len) in file.chunk_rows.iter().enumerate() {
        let ids = match file.first_id {
            Some(first) => {
                let first = RowId { row: first.row + offset as i64, ..first };
                RowIdRuns(vec![RowIdRun { first, len: len as usize }])
            }
            None => {
                let decoder = match &mut decoder {
                    Some(decoder) => decoder,
                    none => none.insert(stored.open(&**table_dir.storage()).map_err(blame)?),
                };
                decoder.row_ids(chunk, len as usize).map_err(blame)?
            }
        };
        if let Some(others) = rows.survivors(&ids) {
            positions.extend((!&others).set_indices().map(|at| offset + at as u64));
        }
        offset += len;
    }
    Ok(positions)
}
