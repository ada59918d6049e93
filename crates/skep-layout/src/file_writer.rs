//! Writes one data or delete file and describes it for the manifest.

use arrow::array::RecordBatch;
use skep_core::{
    DirName, FileEntry, Format, PartitionPath, Result, RowId, RowIdColumns, RowIdRuns, TableDef,
    TableKind, bail,
};
use skep_storage::ChecksumWriter;

use crate::bounds::BoundsBuilder;
use crate::chunking::Chunker;
use crate::crew::Crew;
use crate::encoder::{Encoder, encoder};
use crate::stored_ids;

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Rows that get their ids here, counting up from this one.
    NewRows(RowId),
    /// Rows that bring their ids along.
    KeptRows,
    /// Delete events.
    Deletes,
}

/// An unfinished file. [`OutputDirs`](crate::OutputDirs) creates and finishes it.
pub struct FileWriter {
    pub(crate) dir: (PartitionPath, DirName),
    name: String,
    bucket: u16,
    content: Content,
    encoder: Box<dyn Encoder>,
    bounds: Vec<BoundsBuilder>,
    rows: i64,
    last_id: Option<RowId>,
    chunk_rows: Vec<u64>,
    chunk: OpenChunk,
    chunker: Chunker,
}

#[derive(Default)]
struct OpenChunk {
    rows: usize,
    ids: RowIdRuns,
}

fn file_name(table: &TableDef, bucket: u16) -> String {
    let extension = if table.format == Format::Orc { "" } else { ".parquet" };
    match table.kind {
        TableKind::FullAcid => format!("bucket_{bucket:05}{extension}"),
        _ => format!("{bucket:06}_0{extension}"),
    }
}

impl FileWriter {
    pub(crate) fn create(
        create: impl FnOnce(&str) -> Result<ChecksumWriter>,
        dir: (PartitionPath, DirName),
        table: &TableDef,
        bucket: u16,
        content: Content,
        crew: &Crew,
    ) -> Result<Self> {
        let name = file_name(table, bucket);
        let deletes = content == Content::Deletes;
        let encoder = encoder(create(&name)?, table, deletes, crew)?;
        let bounds = table.data_columns().filter(|_| !deletes).map(BoundsBuilder::new).collect();
        let (chunk_rows, chunk, chunker) = Default::default();
        Ok(Self {
            dir,
            name,
            bucket,
            content,
            encoder,
            bounds,
            rows: 0,
            last_id: None,
            chunk_rows,
            chunk,
            chunker,
        })
    }

    /// Appends the table's data columns, or for deletes the deleter's write id. `ids` is needed
    /// unless the rows are new.
    pub fn write(&mut self, rows: &RecordBatch, ids: Option<&RowIdColumns>) -> Result<()> {
        self.check_ids(rows.num_rows(), ids)?;
        self.bounds.iter_mut().zip(rows.columns()).for_each(|(bounds, values)| bounds.add(values));
        for (piece, is_full) in self.chunker.cut(rows) {
            self.write_within_chunk(
                &rows.slice(piece.start, piece.len()),
                ids.map(|ids| ids.slice(piece.start, piece.len())),
            )?;
            if is_full {
                self.end_chunk()?;
            }
        }
        Ok(())
    }

    /// Hive loses deletes, with no error, in a file that is out of order or mixes buckets.
    fn check_ids(&mut self, rows: usize, ids: Option<&RowIdColumns>) -> Result<()> {
        let expected = (!matches!(self.content, Content::NewRows(_))).then_some(rows);
        if ids.map(|ids| ids.rows.len()) != expected {
            bail!(Invalid, "the row ids given for {} do not match its rows", self.name);
        }
        for id in ids.into_iter().flat_map(RowIdColumns::iter) {
            if self.last_id.replace(id) >= Some(id) || id.bucket.bucket() != self.bucket {
                bail!(
                    Damaged,
                    "{id:?} is repeated or out of place in {}/{}",
                    self.dir.1,
                    self.name
                );
            }
        }
        Ok(())
    }

    fn write_within_chunk(&mut self, rows: &RecordBatch, ids: Option<RowIdColumns>) -> Result<()> {
        let len = rows.num_rows();
        let id_columns = match (self.encoder.has_id_columns(), self.content) {
            (true, Content::NewRows(first)) => Some(
                (self.rows..self.rows + len as i64)
                    .map(|position| RowId { row: first.row + position, ..first })
                    .collect(),
            ),
            (true, _) => ids,
            (false, _) => {
                self.chunk.ids.extend(ids.iter().flat_map(RowIdColumns::iter));
                None
            }
        };
        self.rows += len as i64;
        self.chunk.rows += len;
        self.encoder.write(rows, id_columns.as_ref())
    }

    pub(crate) fn end_chunk(&mut self) -> Result<()> {
        let chunk = std::mem::take(&mut self.chunk);
        if chunk.rows > 0 {
            let ids =
                (!chunk.ids.0.is_empty()).then(|| stored_ids::encode(&chunk.ids)).transpose()?;
            self.encoder.end_chunk(self.chunk_rows.len(), ids)?;
            self.chunk_rows.push(chunk.rows as u64);
        }
        Ok(())
    }

    /// Syncs it, unless it was deferred and fits into `redo_room`, which it then takes up.
    pub(crate) fn finish(mut self, redo_room: &mut u64) -> Result<FileEntry> {
        self.end_chunk()?;
        let (checksums, redo) = self.encoder.finish()?.finish_or_keep(*redo_room)?;
        *redo_room -= redo.as_ref().map_or(0, |redo| redo.len() as u64);
        Ok(FileEntry {
            checksums,
            redo,
            name: self.name,
            bucket: self.bucket,
            chunk_rows: self.chunk_rows,
            first_id: if let Content::NewRows(first) = self.content { Some(first) } else { None },
            bounds: self.bounds.into_iter().map(BoundsBuilder::finish).collect(),
            adopted: None,
        })
    }
}
