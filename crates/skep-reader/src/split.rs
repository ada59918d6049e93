//! One row group, stripe or CSV file of a scan: the unit that is scheduled, here or elsewhere.

use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use serde::{Deserialize, Serialize};
use skep_core::{
    Result, RowId, RowIdColumns, RowIdRun, RowIdRuns, Storage, ValidWriteIdList, error, is_s3,
};

use crate::decoder::Decoder;
use crate::feed::{Era, FeedSplit, Output};
use crate::file_scan::{ColumnReader, FileScan};
use crate::filter::Filter;
use crate::merge::EventMerge;
use crate::plain::CsvSplit;
use crate::projection::Assembler;
use crate::stored_file::both;
use crate::{Cache, sift};

const LARGE_CHUNK: usize = 32 * 1024;

/// Batches, decoded as they are asked for.
pub type BatchIter = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// What opening a split takes that cannot be serialised with it.
#[derive(Clone)]
pub struct SplitContext {
    /// Where the files are.
    pub storage: Arc<dyn Storage>,
    /// The filter that the scan was planned with.
    pub filter: Option<Arc<dyn Filter>>,
    /// What earlier scans have learnt of the files.
    pub cache: Cache,
}

impl SplitContext {
    /// One with no cache.
    pub fn new(storage: Arc<dyn Storage>, filter: Option<Arc<dyn Filter>>) -> Self {
        Self { storage, filter, cache: Cache::default() }
    }
}

/// A serialisable piece of a scan.
#[derive(Clone, Serialize, Deserialize)]
pub struct Split(Piece);

#[derive(Clone, Serialize, Deserialize)]
enum Piece {
    Chunk(Chunk),
    Merge(Arc<EventMerge>),
    Csv(CsvSplit),
    Feed(FeedSplit),
}

impl Split {
    pub(crate) fn of_chunk(chunk: Chunk) -> Self {
        Self(Piece::Chunk(chunk))
    }

    pub(crate) fn of_merge(merge: EventMerge) -> Self {
        Self(Piece::Merge(Arc::new(merge)))
    }

    pub(crate) fn of_csv(file: CsvSplit) -> Self {
        Self(Piece::Csv(file))
    }

    /// The split that gives the changes to this one's rows.
    pub(crate) fn in_feed(self, era: &Arc<Era>, output: &Arc<Output>) -> Option<Self> {
        let Piece::Chunk(chunk) = self.0 else { return None };
        Some(Self(Piece::Feed(FeedSplit { chunk, era: era.clone(), output: output.clone() })))
    }

    /// Has neighbours that were serialised apart share their partition again, and so load its deletes once.
    pub fn share_again(splits: &mut [Self]) {
        let mut last: Option<Arc<FileScan>> = None;
        for split in splits {
            let Piece::Chunk(Chunk { file, .. }) = &mut split.0 else { continue };
            if let Some(last) = last
                && last.partition.path == file.partition.path
                && last.partition.deletes.has_files_of(&file.partition.deletes)
            {
                if last.file.path() == file.file.path() {
                    *file = last;
                } else if let Some(file) = Arc::get_mut(file) {
                    file.partition = last.partition.clone();
                }
            }
            last = Some(file.clone());
        }
    }

    /// The bucket of all its rows.
    pub fn bucket(&self) -> u16 {
        match &self.0 {
            Piece::Chunk(chunk) | Piece::Feed(FeedSplit { chunk, .. }) => chunk.file.bucket,
            Piece::Merge(merge) => merge.bucket,
            Piece::Csv(_) => 0,
        }
    }

    /// Its rows before deletes and the filter. For a CSV file this is only a guess from its size.
    pub fn stored_rows(&self) -> usize {
        match &self.0 {
            Piece::Chunk(chunk) | Piece::Feed(FeedSplit { chunk, .. }) => chunk.rows,
            Piece::Merge(merge) => merge.streams.iter().flatten().map(|chunk| chunk.rows).sum(),
            Piece::Csv(file) => file.likely_rows(),
        }
    }

    pub(crate) fn is_in_s3(&self) -> bool {
        let chunk = match &self.0 {
            Piece::Chunk(chunk) | Piece::Feed(FeedSplit { chunk, .. }) => Some(chunk),
            Piece::Merge(merge) => merge.streams.iter().flatten().next(),
            Piece::Csv(file) => return is_s3(&file.path),
        };
        chunk.is_some_and(|chunk| is_s3(chunk.file.file.path()))
    }

    /// Whether the footer of a local file with several chunks shows that it has no match. Finding that
    /// out costs less than handing it to a thread.
    pub(crate) fn is_ruled_out(&self, context: &SplitContext) -> bool {
        let Piece::Chunk(chunk) = &self.0 else { return false };
        (chunk.index > 0 || chunk.rows >= LARGE_CHUNK)
            && !self.is_in_s3()
            && chunk.may_match(context) == Ok(false)
    }

    /// Its visible, matching rows, in the order of their ids. No batch is empty.
    pub fn open(&self, context: &SplitContext) -> Result<BatchIter> {
        let batches = match &self.0 {
            Piece::Chunk(chunk) => chunk.open(context)?,
            Piece::Merge(merge) => merge.open(context)?,
            Piece::Csv(file) => file.open(context)?,
            Piece::Feed(feed) => feed.open(context)?,
        };
        Ok(Box::new(batches.filter(|batch| !matches!(batch, Ok(batch) if batch.num_rows() == 0))))
    }
}

/// A row group or a stripe.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub(crate) file: Arc<FileScan>,
    pub(crate) index: usize,
    /// The position of its first row in the file.
    offset: u64,
    pub(crate) rows: usize,
}

impl Chunk {
    /// The chunks of a file, given the rows in each.
    pub(crate) fn all_of(file: FileScan, chunk_rows: &[u64]) -> impl Iterator<Item = Self> {
        let (file, mut end) = (Arc::new(file), 0);
        chunk_rows.iter().enumerate().map(move |(index, &rows)| {
            end += rows;
            Self { file: file.clone(), index, offset: end - rows, rows: rows as usize }
        })
    }

    /// Those of the rows in `keep` that its file does not hide. `None` stands for all.
    pub(crate) fn shown(&self, keep: Option<BooleanBuffer>) -> Option<BooleanBuffer> {
        self.file.file.shown(self.offset..self.offset + self.rows as u64, keep)
    }

    /// Of its file, which is opened once for all its chunks.
    pub(crate) fn decoder(&self, context: &SplitContext) -> Result<&dyn Decoder> {
        let blame = |error| self.file.file.blame(error);
        let decoder = self.file.decoder.get_or_init(|| {
            self.file.file.open_with(&*context.storage, &context.cache).map_err(blame)
        });
        let decoder = decoder.as_deref().map_err(Clone::clone)?;
        if decoder.chunk_rows().get(self.index) != Some(&(self.rows as u64)) {
            let why = error!(
                Damaged,
                "part {} of it does not have the {} rows expected", self.index, self.rows
            );
            return Err(blame(why));
        }
        Ok(decoder)
    }

    fn open(&self, context: &SplitContext) -> Result<BatchIter> {
        let blame = |error| self.file.file.blame(error);
        let (partition, decoder) = (&self.file.partition, self.decoder(context)?);
        if !self.may_match(context)? {
            return Ok(Box::new(std::iter::empty()));
        }
        let likely = self.likely_rows(context)?;
        if likely.as_ref().is_some_and(|likely| likely.count_set_bits() == 0) {
            return Ok(Box::new(std::iter::empty()));
        }
        let deleted =
            partition.deletes.rows(&*context.storage, &context.cache, &partition.write_ids)?;
        let touched = self.file.may_hold_any(deleted);
        let needs_ids = touched || self.file.check_write_ids || partition.projection.row_ids;
        let ids = if needs_ids {
            self.cached_row_ids(decoder, &context.cache).map_err(blame)?
        } else {
            Arc::default()
        };

        let visible =
            self.file.check_write_ids.then(|| of_valid_writes(&ids, &partition.write_ids));
        let survivors = touched.then(|| deleted.survivors(&ids)).flatten();
        let keep = self.shown(both(both(survivors, visible), likely));
        let projection = &partition.projection;
        let (keep, wanted, filter) = match &context.filter {
            Some(filter) if sift::pays(projection, &**filter, self.rows) => {
                let matching = sift::matching(self, decoder, keep, &**filter)?;
                let rejects_some = matching.count_set_bits() < matching.len();
                (rejects_some.then_some(matching), projection.returned_columns(), None)
            }
            filter => (keep, projection.columns.len(), filter.clone()),
        };
        let kept_ids = projection.row_ids.then(|| ids.to_columns(keep.as_ref()));
        let mut reader = ChunkReader {
            columns: ColumnReader::of(self, decoder, keep, (0..wanted).collect()).map_err(blame)?,
            ids: kept_ids,
            assembler: Assembler::new(projection.clone(), filter),
            done: 0,
        };
        Ok(Box::new(std::iter::from_fn(move || reader.next_batch().transpose())))
    }

    fn cached_row_ids(&self, decoder: &dyn Decoder, cache: &Cache) -> Result<Arc<RowIdRuns>> {
        let sized = |ids: RowIdRuns| {
            let bytes = size_of_val(&ids.0[..]);
            (ids, bytes)
        };
        match self.file.first_id {
            Some(_) => self.row_ids(decoder).map(Arc::new),
            None => self.file.file.cached(cache, self.index, || self.row_ids(decoder).map(sized)),
        }
    }

    pub(crate) fn row_ids(&self, decoder: &dyn Decoder) -> Result<RowIdRuns> {
        let Some(first) = self.file.first_id else { return decoder.row_ids(self.index, self.rows) };
        let first = RowId { row: first.row + self.offset as i64, ..first };
        Ok(RowIdRuns(vec![RowIdRun { first, len: self.rows }]))
    }
}

fn of_valid_writes(ids: &RowIdRuns, write_ids: &ValidWriteIdList) -> BooleanBuffer {
    let mut valid = BooleanBufferBuilder::new(ids.rows());
    ids.0.iter().for_each(|run| valid.append_n(run.len, write_ids.is_valid(run.first.write_id)));
    valid.finish()
}

struct ChunkReader {
    columns: ColumnReader,
    ids: Option<RowIdColumns>,
    assembler: Assembler,
    done: usize,
}

impl ChunkReader {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let Some((columns, rows)) = self.columns.next_columns()? else { return Ok(None) };
        let ids =
            self.ids.as_ref().map(|ids| ids.slice(self.done, rows).to_struct()).transpose()?;
        self.done += rows;
        self.assembler.assemble(&columns, ids, rows).map(Some)
    }
}
