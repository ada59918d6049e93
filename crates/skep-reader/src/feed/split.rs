//! The changes to the rows of one row group or stripe.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use arrow::array::{
    ArrayRef, Int64Array, RecordBatch, RecordBatchOptions, StringArray, TimestampMicrosecondArray,
    UInt32Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use serde::{Deserialize, Serialize};
use skep_core::{
    Column, Result, RowId, RowIdRuns, RowSet, RowSetBuilder, Storage, ValidWriteIdList, WriteId,
    error, schema_of,
};

use super::Stamp;
use crate::deletes::for_each_event_in;
use crate::file_scan::ColumnReader;
use crate::projection::Assembler;
use crate::split::Chunk;
use crate::stored_file::StoredFile;
use crate::{BatchIter, SplitContext};

/// What the splits of one era of one partition share.
#[derive(Serialize, Deserialize)]
pub(crate) struct Era {
    pub(super) writes: Arc<BTreeMap<WriteId, Stamp>>,
    pub(super) creation: Option<Stamp>,
    /// The overwrites that began and ended it, if they are among the feed's versions.
    pub(super) start: Option<(WriteId, Stamp)>,
    pub(super) end: Option<Stamp>,
    pub(super) deletes: Vec<StoredFile>,
    #[serde(skip)]
    pub(super) removals: OnceLock<Result<Removals>>,
}

/// An era's delete events.
pub(super) struct Removals {
    /// From before the feed's versions.
    earlier: RowSet,
    by_write: Vec<(Stamp, RowSet)>,
}

/// The columns to return. Each of the feed's own has its place in `COLUMNS`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Output {
    pub(super) columns: Vec<(Column, Option<usize>)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FeedSplit {
    pub(crate) chunk: Chunk,
    pub(crate) era: Arc<Era>,
    pub(crate) output: Arc<Output>,
}

/// One row of the feed.
struct Change {
    /// The row's place among those that are decoded.
    row: usize,
    kind: &'static str,
    stamp: Stamp,
}

impl Era {
    fn removals(&self, storage: &dyn Storage, valid: &ValidWriteIdList) -> Result<&Removals> {
        let load = || {
            let (mut earlier, mut by_write) = (RowSetBuilder::default(), BTreeMap::new());
            for file in &self.deletes {
                for_each_event_in(file, storage, |id, deleter| match self.writes.get(&deleter) {
                    Some(stamp) => {
                        let new = || (*stamp, RowSetBuilder::default());
                        by_write.entry(deleter).or_insert_with(new).1.push(id);
                    }
                    None if valid.is_valid(deleter) => earlier.push(id),
                    None => {}
                })?;
            }
            let by_write = by_write.into_values().map(|(stamp, rows)| (stamp, rows.finish()));
            Ok(Removals { earlier: earlier.finish(), by_write: by_write.collect() })
        };
        self.removals.get_or_init(load).as_ref().map_err(Clone::clone)
    }
}

/// The first and the last of some ids that are in order.
fn ends(ids: &RowIdRuns) -> Option<(RowId, RowId)> {
    let (first, run) = (ids.0.first()?.first, ids.0.last()?);
    let last = RowId { row: run.first.row.saturating_add(run.len as i64 - 1), ..run.first };
    (first <= last).then_some((first, last))
}

impl Removals {
    /// For each of these rows, which are in order, the commit that deleted it.
    fn of(&self, ids: &RowIdRuns) -> Vec<Option<&Stamp>> {
        let mut stamps = vec![None; ids.rows()];
        let Some((first, last)) = ends(ids) else { return stamps };
        let starts =
            ids.0.iter().scan(0, |next, run| Some(std::mem::replace(next, *next + run.len)));
        let runs = Vec::from_iter(ids.0.iter().zip(starts));
        for (stamp, rows) in &self.by_write {
            for id in rows.between(first, last) {
                let (run, start) =
                    runs[runs.partition_point(|(run, _)| run.first <= id).saturating_sub(1)];
                let offset = id.row.wrapping_sub(run.first.row) as usize;
                if (run.first.write_id, run.first.bucket) == (id.write_id, id.bucket)
                    && offset < run.len
                {
                    stamps[start + offset] = Some(stamp);
                }
            }
        }
        stamps
    }
}

impl FeedSplit {
    pub(crate) fn open(&self, context: &SplitContext) -> Result<BatchIter> {
        let (file, era) = (&self.chunk.file, &self.era);
        let removals = era.removals(&*context.storage, &file.partition.write_ids)?;
        let only_deletes = era.writes.range(file.write_ids.clone()).next().is_none()
            && era.creation.or(era.end).is_none();
        let mut deleted = removals.by_write.iter().map(|(_, rows)| rows);
        if only_deletes && !deleted.clone().any(|rows| file.may_hold_any(rows)) {
            return Ok(Box::new(std::iter::empty()));
        }
        let (decoder, blame) = (self.chunk.decoder(context)?, |error| file.file.blame(error));
        let ids = self.chunk.row_ids(decoder).map_err(blame)?;
        let is_hit = |(first, last)| deleted.any(|rows| rows.any_between(first, last));
        if only_deletes && !ends(&ids).is_some_and(is_hit) {
            return Ok(Box::new(std::iter::empty()));
        }
        let (keep, changes) = self.changes(&ids, removals);
        let mut reader = ColumnReader::new(&self.chunk, decoder, Some(keep)).map_err(blame)?;
        let assembler = Assembler::new(file.partition.projection.clone(), None);
        let (output, mut done) = (self.output.clone(), 0);
        let mut next_batch = move || {
            let Some((columns, rows)) = reader.next_columns()? else { return Ok(None) };
            let [from, to] =
                [done, done + rows].map(|row| changes.partition_point(|it| it.row < row));
            let batch =
                output.batch(&assembler.assemble(&columns, None, rows)?, done, &changes[from..to]);
            done += rows;
            batch.map(Some)
        };
        Ok(Box::new(std::iter::from_fn(move || next_batch().transpose())))
    }

    /// Which rows changed, and how.
    fn changes(&self, ids: &RowIdRuns, removals: &Removals) -> (BooleanBuffer, Vec<Change>) {
        let (file, era) = (&self.chunk.file, &self.era);
        // A repair's base has its rows under their old ids.
        let overwrite = era.start.filter(|(id, _)| id == file.write_ids.end()).map(|(_, it)| it);
        let survivors = self.chunk.shown(removals.earlier.survivors(ids));
        let deleted_by = removals.of(ids);
        let (mut keep, mut changes, mut row) = (Vec::new(), Vec::new(), 0);
        for (place, (id, deleted_by)) in ids.iter().zip(deleted_by).enumerate() {
            let added = overwrite.or(era.writes.get(&id.write_id).copied()).or(era.creation);
            let removed = deleted_by.copied().or(era.end);
            let has_changed = added.map(|it| it.version) != removed.map(|it| it.version)
                && file.partition.write_ids.is_valid(id.write_id)
                && survivors.as_ref().is_none_or(|survivors| survivors.value(place));
            keep.push(has_changed);
            if has_changed {
                let change = |stamp: Stamp, plain, of_update| Change {
                    row,
                    kind: if stamp.is_update { of_update } else { plain },
                    stamp,
                };
                changes.extend(added.map(|it| change(it, "insert", "update_postimage")));
                changes.extend(removed.map(|it| change(it, "delete", "update_preimage")));
                row += 1;
            }
        }
        (keep.into(), changes)
    }
}

impl Output {
    /// The changes to `rows`, of which the first is at the place `offset`.
    fn batch(&self, rows: &RecordBatch, offset: usize, changes: &[Change]) -> Result<RecordBatch> {
        let places =
            UInt32Array::from_iter_values(changes.iter().map(|it| (it.row - offset) as u32));
        let (mut stored, stamps) = (rows.columns().iter(), || changes.iter().map(|it| it.stamp));
        let columns = self.columns.iter().map(|(column, own)| -> Result<ArrayRef> {
            Ok(match own {
                Some(0) => {
                    Arc::new(StringArray::from_iter_values(changes.iter().map(|it| it.kind)))
                }
                Some(1) => {
                    Arc::new(Int64Array::from_iter_values(stamps().map(|it| it.version as i64)))
                }
                Some(_) => Arc::new(TimestampMicrosecondArray::from_iter_values(
                    stamps().map(|it| it.time.saturating_mul(1000) as i64),
                )),
                None => {
                    let missing = || error!(Invalid, "column '{}' was not read", column.name);
                    take(stored.next().ok_or_else(missing)?, &places, None)?
                }
            })
        });
        Ok(RecordBatch::try_new_with_options(
            schema_of(self.columns.iter().map(|(column, _)| column)),
            columns.collect::<Result<_>>()?,
            &RecordBatchOptions::new().with_row_count(Some(changes.len())),
        )?)
    }
}
