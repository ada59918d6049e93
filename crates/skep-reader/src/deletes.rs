//! Loads delete events.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use skep_core::{
    DirEntry, Error, Result, RowId, RowIdColumns, RowSet, RowSetBuilder, Storage, TableDef,
    ValidWriteIdList, WriteId, error, is_s3,
};
use skep_layout::TableDir;
use skep_storage::map_requests;

use crate::Cache;
use crate::decoder::Decoder;
use crate::stored_file::StoredFile;

const OPENED_AT_ONCE_IN_S3: usize = 16;
/// Bitmaps are united all at once, but not so late that they take much more memory than their union.
const MOST_APART: usize = 128;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DeleteFile {
    pub(crate) file: StoredFile,
    /// Whether each of its events is valid for the snapshot, so that its bitmaps serve other scans too.
    pub(crate) counts_whole: bool,
}

/// The delete files that a snapshot reads in one partition, loaded once for all its splits. The threads
/// that need them share the loading, a chunk at a time.
#[derive(Serialize, Deserialize)]
pub(crate) struct Deletes {
    files: Vec<DeleteFile>,
    #[serde(skip)]
    progress: Mutex<Progress>,
    /// Read-locked by each thread while it loads.
    #[serde(skip)]
    loading: RwLock<()>,
    #[serde(skip)]
    loaded: OnceLock<Result<RowSet>>,
}

#[derive(Default)]
struct Progress {
    files_opened: usize,
    /// Of the files that were opened last, each with its file's index.
    chunks_left: Vec<(usize, Arc<dyn Decoder>, usize)>,
    /// Threads that have begun and not handed in their rows.
    unfinished: usize,
    rows: Vec<Arc<RowSet>>,
    error: Option<Error>,
}

impl Deletes {
    pub(crate) fn new(files: Vec<DeleteFile>) -> Self {
        let (progress, loading, loaded) = Default::default();
        Self { files, progress, loading, loaded }
    }

    pub(crate) fn has_files_of(&self, other: &Self) -> bool {
        self.files.iter().map(|it| it.file.path()).eq(other.files.iter().map(|it| it.file.path()))
    }

    /// The rows that a valid write deleted.
    pub(crate) fn rows(
        &self,
        storage: &dyn Storage,
        cache: &Cache,
        write_ids: &ValidWriteIdList,
    ) -> Result<&RowSet> {
        if self.loaded.get().is_none() {
            let _loading = self.loading.read();
            self.progress.lock().unfinished += 1;
            let (share, mut progress) =
                (self.load_share(storage, cache, write_ids), self.progress.lock());
            match share {
                Ok(rows) => progress.rows.extend(rows),
                Err(error) => progress.error = Some(error),
            }
            progress.unfinished -= 1;
        }
        let gather = || {
            let (_all_done, mut progress) = (self.loading.write(), self.progress.lock());
            match progress.error.take() {
                Some(error) => Err(error),
                None if progress.unfinished > 0 => Err(error!(Invalid, "a scan's thread panicked")),
                None => {
                    Ok(RowSet::union(std::mem::take(&mut progress.rows).iter().map(|it| &**it)))
                }
            }
        };
        self.loaded.get_or_init(gather).as_ref().map_err(Clone::clone)
    }

    fn load_share(
        &self,
        storage: &dyn Storage,
        cache: &Cache,
        write_ids: &ValidWriteIdList,
    ) -> Result<Vec<Arc<RowSet>>> {
        let mut share = Vec::new();
        while let Some((DeleteFile { file, counts_whole }, decoder, chunk)) =
            self.next_chunk(storage, cache)?
        {
            let load = || {
                let (mut rows, mut last) = (RowSetBuilder::default(), None);
                let visit = |id, deleter| {
                    if last.is_none_or(|(known, _)| known != deleter) {
                        last = Some((deleter, *counts_whole || write_ids.is_valid(deleter)));
                    }
                    if last == Some((deleter, true)) {
                        rows.push(id);
                    }
                };
                for_each_event(file, &*decoder, chunk, visit).map_err(|error| file.blame(error))?;
                let rows = rows.finish();
                let bytes = rows.bytes();
                Ok((rows, bytes))
            };
            share.push(if *counts_whole {
                file.cached(cache, chunk, load)?
            } else {
                Arc::new(load()?.0)
            });
            if share.len() == MOST_APART {
                share = vec![Arc::new(RowSet::union(share.iter().map(|it| &**it)))];
            }
        }
        Ok(share)
    }

    fn next_chunk(&self, storage: &dyn Storage, cache: &Cache) -> Result<Option<Work<'_>>> {
        let mut progress = self.progress.lock();
        loop {
            if let Some((file, decoder, chunk)) = progress.chunks_left.pop() {
                return Ok(Some((&self.files[file], decoder, chunk)));
            }
            let first = progress.files_opened;
            let Some(path) = self.files.get(first).map(|it| it.file.path()) else {
                return Ok(None);
            };
            let at_once = if is_s3(path) { OPENED_AT_ONCE_IN_S3 } else { 1 };
            progress.files_opened = self.files.len().min(first + at_once);
            let open = |DeleteFile { file, .. }: &DeleteFile| {
                file.open_with(storage, cache).map_err(|error| file.blame(error))
            };
            let decoders = map_requests(path, &self.files[first..progress.files_opened], open)?;
            for (index, decoder) in
                decoders.into_iter().map(Arc::<dyn Decoder>::from).enumerate().rev()
            {
                let chunks = (0..decoder.chunk_rows().len()).rev();
                progress
                    .chunks_left
                    .extend(chunks.map(|chunk| (first + index, decoder.clone(), chunk)));
            }
        }
    }
}

type Work<'a> = (&'a DeleteFile, Arc<dyn Decoder>, usize);

impl fmt::Debug for Deletes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deletes").field(&self.files).finish()
    }
}

/// Calls `visit` with the deleted row and the deleter of each event in a delete delta.
pub fn read_delete_events(
    table: &TableDef,
    table_dir: &TableDir,
    partition: &str,
    dir: &DirEntry,
    mut visit: impl FnMut(RowId, WriteId),
) -> Result<()> {
    let mut files =
        dir.files.iter().map(|file| StoredFile::new(table, table_dir, partition, dir, file));
    files.try_for_each(|file| for_each_event_in(&file, &**table_dir.storage(), &mut visit))
}

pub(crate) fn for_each_event_in(
    file: &StoredFile,
    storage: &dyn Storage,
    mut visit: impl FnMut(RowId, WriteId),
) -> Result<()> {
    let read = file.open(storage).and_then(|decoder| {
        (0..decoder.chunk_rows().len())
            .try_for_each(|chunk| for_each_event(file, &*decoder, chunk, &mut visit))
    });
    read.map_err(|error| file.blame(error))
}

fn for_each_event(
    file: &StoredFile,
    decoder: &dyn Decoder,
    chunk: usize,
    mut visit: impl FnMut(RowId, WriteId),
) -> Result<()> {
    let chunk_rows = decoder.chunk_rows();
    let end_of = |chunks: usize| chunk_rows.iter().take(chunks).sum::<u64>();
    let shown = file.shown(end_of(chunk)..end_of(chunk + 1), None);
    let mut shown = shown.as_ref().map(|shown| shown.iter());
    for batch in decoder.delete_events(chunk)? {
        let batch = batch?;
        let deleters =
            batch.columns().get(3).and_then(|column| column.as_primitive_opt::<Int64Type>());
        let deleters = deleters.filter(|deleters| deleters.null_count() == 0);
        let deleters =
            deleters.ok_or_else(|| error!(Damaged, "a delete event lacks its deleter"))?;
        RowIdColumns::from_columns(batch.columns())?
            .iter()
            .zip(deleters.values())
            .filter(|_| shown.as_mut().is_none_or(|shown| shown.next() == Some(true)))
            .for_each(|(id, deleter)| visit(id, *deleter));
    }
    Ok(())
}
