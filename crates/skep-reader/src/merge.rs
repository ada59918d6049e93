//! Hive's row-by-row merge, for the format before Hive 3.
//!
//! There an update keeps the row's id, and lies with inserts and deletes in any delta or base. Every
//! file is sorted by row id, so the files of one bucket are walked together. Of the events that valid
//! writes made for one row, the latest decides. The filter sees only the winners, or an old version
//! of a row could match.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::interleave;
use serde::{Deserialize, Serialize};
use skep_core::{Result, RowId, RowIdColumns, RowIdRuns, Storage, bail, error};

use crate::decoder::{BATCH_ROWS, Event, Operation};
use crate::file_scan::{ColumnReader, PartitionScan};
use crate::projection::Assembler;
use crate::split::Chunk;
use crate::{BatchIter, SplitContext};

/// One bucket of one partition.
#[derive(Serialize, Deserialize)]
pub(crate) struct EventMerge {
    pub(crate) partition: Arc<PartitionScan>,
    pub(crate) bucket: u16,
    /// Each is in row id order. Of two statements of one write, the later is further on.
    pub(crate) streams: Vec<Vec<Chunk>>,
}

impl EventMerge {
    pub(crate) fn open(&self, context: &SplitContext) -> Result<BatchIter> {
        let mut merger = Merger {
            storage: context.storage.clone(),
            cursors: self.streams.iter().map(|chunks| Cursor::new(chunks.clone())).collect(),
            heads: BinaryHeap::new(),
            assembler: Assembler::new(self.partition.projection.clone(), context.filter.clone()),
            row_ids: self.partition.projection.row_ids,
        };
        (0..self.streams.len()).try_for_each(|stream| merger.advance(stream))?;
        Ok(Box::new(std::iter::from_fn(move || merger.next_batch().transpose())))
    }
}

/// A place in one stream. It holds one chunk in memory, and no open file.
struct Cursor {
    chunks: std::vec::IntoIter<Chunk>,
    chunk: Option<(Chunk, ColumnReader)>,
    events: std::vec::IntoIter<Event>,
    event: Option<Event>,
    /// The decoded batch that holds the row of `event`, its length, and that row.
    columns: Vec<ArrayRef>,
    rows: usize,
    row: usize,
    /// Where `columns` is among the sources of the batch being made, if it is.
    source: Option<usize>,
}

impl Cursor {
    fn new(chunks: Vec<Chunk>) -> Self {
        let (chunk, events, event, columns, rows, row, source) = Default::default();
        Self { chunks: chunks.into_iter(), chunk, events, event, columns, rows, row, source }
    }

    fn advance(&mut self, storage: &dyn Storage) -> Result<()> {
        self.row += 1;
        while self.row >= self.rows {
            let reader = self.chunk.as_mut().map(|(_, reader)| reader.next_columns());
            if let Some(batch) = reader.transpose()?.flatten() {
                ((self.columns, self.rows), self.row, self.source) = (batch, 0, None);
            } else if let Some(chunk) = self.chunks.next() {
                let (events, reader) =
                    load(&chunk, storage).map_err(|error| chunk.file.file.blame(error))?;
                (self.events, self.chunk) = (events.into_iter(), Some((chunk, reader)));
            } else {
                *self = Self::new(Vec::new());
                return Ok(());
            }
        }
        let before = std::mem::replace(&mut self.event, self.events.next());
        match (before, self.event, &self.chunk) {
            (Some(before), Some(event), Some((chunk, _))) if event.id < before.id => {
                Err(chunk.file.file.blame(error!(Damaged, "its rows are out of order")))
            }
            _ => Ok(()),
        }
    }
}

/// The chunk's events that count, and a reader of their rows.
fn load(chunk: &Chunk, storage: &dyn Storage) -> Result<(Vec<Event>, ColumnReader)> {
    let (decoder, partition) = (chunk.file.file.open(storage)?, &chunk.file.partition);
    let insert = |id: RowId| Event { id, writer: id.write_id, operation: Operation::Insert };
    let events = match decoder.events(chunk.index)? {
        Some(events) => events,
        None => chunk.row_ids(&*decoder)?.iter().map(insert).collect(),
    };
    if events.len() != chunk.rows {
        bail!(Damaged, "a stripe has {} events for {} rows", events.len(), chunk.rows);
    }
    let mut ids = RowIdRuns::default();
    ids.extend(events.iter().map(|event| event.id));
    // A table that lived on under Hive 3 has delete deltas as well.
    let deleted = partition.deletes.rows(storage, &Default::default(), &partition.write_ids)?;
    let survivors = chunk.shown(deleted.survivors(&ids));
    let keep = BooleanBuffer::collect_bool(events.len(), |row| {
        (!chunk.file.check_write_ids || partition.write_ids.is_valid(events[row].writer))
            && survivors.as_ref().is_none_or(|survivors| survivors.value(row))
    });
    let kept = keep.set_indices().map(|row| events[row]).collect();
    Ok((kept, ColumnReader::new(chunk, &*decoder, Some(keep))?))
}

struct Merger {
    storage: Arc<dyn Storage>,
    cursors: Vec<Cursor>,
    /// The row id at which each unfinished stream stands.
    heads: BinaryHeap<Reverse<(RowId, usize)>>,
    assembler: Assembler,
    row_ids: bool,
}

/// Which of a batch's sources holds a row, and where.
type Pick = (usize, usize);

impl Merger {
    fn advance(&mut self, stream: usize) -> Result<()> {
        let cursor = &mut self.cursors[stream];
        cursor.advance(&*self.storage)?;
        self.heads.extend(cursor.event.map(|event| Reverse((event.id, stream))));
        Ok(())
    }

    /// Passes all the events of the lowest row id, and returns the one that decides.
    fn next_row(&mut self, sources: &mut Vec<Vec<ArrayRef>>) -> Result<Option<(Event, Pick)>> {
        let mut latest: Option<(Event, usize, Pick)> = None;
        loop {
            let head = self.heads.peek_mut();
            let head = head.filter(|head| latest.is_none_or(|(event, ..)| event.id == head.0.0));
            let Some(Reverse((_, stream))) = head.map(PeekMut::pop) else {
                return Ok(latest.map(|(event, _, pick)| (event, pick)));
            };
            let cursor = &mut self.cursors[stream];
            if let Some(event) = cursor.event
                && latest.is_none_or(|(best, of, _)| (event.writer, stream) > (best.writer, of))
            {
                let source = *cursor.source.get_or_insert_with(|| {
                    sources.push(cursor.columns.clone());
                    sources.len() - 1
                });
                latest = Some((event, stream, (source, cursor.row)));
            }
            self.advance(stream)?;
        }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.cursors.iter_mut().for_each(|cursor| cursor.source = None);
        let (mut sources, mut ids, mut picks) = (Vec::new(), Vec::new(), Vec::new());
        // Deleted rows count too, so that a long run of them does not pile up sources.
        for _ in 0..BATCH_ROWS {
            let Some((event, pick)) = self.next_row(&mut sources)? else { break };
            if event.operation != Operation::Delete {
                ids.push(event.id);
                picks.push(pick);
            }
        }
        let Some(first) = sources.first() else { return Ok(None) };
        let columns = (0..first.len()).map(|column| {
            interleave(&Vec::from_iter(sources.iter().map(|source| &*source[column])), &picks)
        });
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let ids = self.row_ids.then(|| RowIdColumns::from_iter(ids).to_struct()).transpose()?;
        self.assembler.assemble(&columns, ids, picks.len()).map(Some)
    }
}
