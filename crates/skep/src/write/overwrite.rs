//! Overwrites. A whole partition is replaced by a base, which hides all that has a lower write id.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, RecordBatchOptions};
use skep_core::{
    Column, DirKind, PartitionDirs, PartitionPath, Result, TableSnapshot, bail, schema_of,
};
use skep_layout::{partition, select};
use skep_reader::filter::Filter;
use skep_txn::WriteKind;

use super::statement::{Overwritten, RowCheck, Statement};
use crate::Frame;

impl Statement<'_> {
    /// Replaces all rows.
    pub fn overwrite(&mut self, frame: Frame<'_>) -> Result<()> {
        self.replaces_table = true;
        self.replace_partitions(frame, None, |snapshot| Ok(vec![true; snapshot.partitions.len()]))
    }

    /// Replaces the partitions that the frame has rows for, and empties those that `also` picks by path.
    pub fn overwrite_partitions(
        &mut self,
        frame: Frame<'_>,
        also: impl Fn(&str) -> bool,
    ) -> Result<()> {
        if self.table.partition_by.is_empty() {
            return self.overwrite(frame);
        }
        self.replace_partitions(frame, None, |snapshot| {
            Ok(snapshot.partitions.iter().map(|partition| also(&partition.path)).collect())
        })
    }

    /// Says that it overwrites each partition with all the levels of `path`. It then conflicts with any
    /// write to one, even if that was empty or absent at its snapshot and gets no rows.
    pub fn claim_partitions(&mut self, path: PartitionPath) {
        self.overwritten = Some(Overwritten::Named(path));
    }

    /// Replaces all rows of a table whose definition has just been replaced, so that no directory
    /// written under the old one stays live. Only for a statement that is its own transaction.
    pub fn replace_table(&mut self, frame: Frame<'_>) -> Result<()> {
        let old = self.txn.snapshot(self.table.id)?.partitions;
        self.replaces_table = true;
        self.replace_partitions(frame, None, |snapshot| {
            Ok(vec![false; snapshot.partitions.len()])
        })?;
        let written: BTreeSet<_> = self.outputs.partitions().map(String::from).collect();
        self.drop_partitions(
            &old.into_iter().map(|it| it.path).filter(|path| !written.contains(path)).collect(),
        )
    }

    /// Ends partitions. Only for a statement that is its own transaction.
    pub fn drop_partitions(&mut self, paths: &BTreeSet<PartitionPath>) -> Result<()> {
        let snapshot = self.txn.snapshot(self.table.id)?;
        for partition in snapshot.partitions.iter().filter(|it| paths.contains(&it.path)) {
            self.counts.deleted += live_rows(&snapshot, partition)?;
            self.add_partition(&partition.path)?;
            self.dropped_partitions.insert(partition.path.clone());
        }
        Ok(())
    }

    /// Gives a partition an empty base, which hides any rows that it has.
    pub fn add_partition(&mut self, path: &str) -> Result<()> {
        let name = self.task(WriteKind::Overwrite)?.dir_name();
        self.outputs.create_dir(path, name)
    }

    pub(super) fn overwrite_where(
        &mut self,
        frame: Frame<'_>,
        filter: Arc<dyn Filter>,
    ) -> Result<()> {
        let table = self.table.clone();
        let columns =
            filter.columns().iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>()?;
        let positions: Vec<_> = columns
            .iter()
            .filter_map(|column| table.columns.iter().position(|other| other.id == column.id))
            .collect();
        let check = |rows: &RecordBatch| {
            if filter.mask(&rows.project(&positions)?)?.true_count() != rows.num_rows() {
                bail!(
                    Invalid,
                    "a new row of {} does not match the condition of the rows that it replaces",
                    table.name
                );
            }
            Ok(())
        };
        self.guard = Some(filter.clone());
        self.overwritten = Some(Overwritten::Guarded);
        let depths: Option<Vec<_>> = columns
            .iter()
            .map(|column| table.partition_by.iter().position(|id| *id == column.id))
            .collect();
        match depths.filter(|depths| !depths.is_empty()) {
            Some(depths) => self.replace_partitions(frame, Some(&check), |snapshot| {
                let matches = matching_partitions(snapshot, &*filter, &columns, &depths)?;
                Ok(matches.iter().map(|matches| matches == Some(true)).collect())
            }),
            None => {
                self.delete_matching(WriteKind::InsertAndDelete, filter.clone())?;
                self.insert(WriteKind::InsertAndDelete, frame, Some(&check))
            }
        }
    }

    /// Replaces the partitions that the frame has rows for, and empties those that `also` picks.
    pub(super) fn replace_partitions(
        &mut self,
        frame: Frame<'_>,
        check: Option<RowCheck>,
        also: impl FnOnce(&TableSnapshot) -> Result<Vec<bool>>,
    ) -> Result<()> {
        let snapshot = self.txn.snapshot(self.table.id)?;
        let picked = also(&snapshot)?;
        self.insert(WriteKind::Overwrite, frame, check)?;
        self.finish_inserts()?;
        let written: BTreeSet<_> = self.outputs.partitions().map(String::from).collect();
        for (partition, picked) in snapshot.partitions.iter().zip(picked) {
            if !picked && !written.contains(&partition.path) {
                continue;
            }
            let live = live_rows(&snapshot, partition)?;
            self.counts.deleted += live;
            if live > 0 {
                self.add_partition(&partition.path)?;
            }
        }
        Ok(())
    }
}

/// Every live delete event is of a different live row, so no file need be read.
pub fn live_rows(snapshot: &TableSnapshot, partition: &PartitionDirs) -> Result<u64> {
    let selection = select(&partition.dirs, &snapshot.write_ids, &snapshot.txns)?;
    let rows = |deletes| {
        let dirs =
            selection.to_read().filter(|dir| (dir.name.kind == DirKind::DeleteDelta) == deletes);
        dirs.map(|dir| dir.rows()).sum::<u64>()
    };
    Ok(rows(false).saturating_sub(rows(true)))
}

fn matching_partitions(
    snapshot: &TableSnapshot,
    filter: &dyn Filter,
    columns: &[&Column],
    depths: &[usize],
) -> Result<BooleanArray> {
    let paths = || snapshot.partitions.iter().map(|partition| partition.path.as_str());
    let values = columns
        .iter()
        .zip(depths)
        .map(|(column, depth)| partition::values_of(column, *depth, paths()));
    let options = RecordBatchOptions::new().with_row_count(Some(snapshot.partitions.len()));
    let matches = filter.mask(&RecordBatch::try_new_with_options(
        schema_of(columns.iter().copied()),
        values.collect::<Result<_>>()?,
        &options,
    )?)?;
    if matches.len() != snapshot.partitions.len() {
        bail!(
            Invalid,
            "a filter gave {} answers where {} were asked for",
            matches.len(),
            snapshot.partitions.len()
        );
    }
    Ok(matches)
}
