//! Rewrites directories as one. Rows keep their ids, and delete events keep their deleters.
//!
//! Each directory is sorted by row id and holds higher write ids than the one before it. So inserts
//! need no merging: each bucket's files are read one after another.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use skep_core::{
    DirEntry, DirKind, DirName, PartitionDirs, Result, RowIdColumns, RowSetBuilder, TableSnapshot,
    WriteId,
};
use skep_layout::{Content, OutputDirs, TableDir, write_delete_events};
use skep_reader::{Batches, ScanPlan, ScanRequest, Split, plan_scan, read_delete_events};
use skep_txn::Merge;

/// Encoding is the slower half, so more threads would only hold more rows.
const DECODING_THREADS: usize = 3;
const TINY_ROWS: usize = 64;
const TINY_BYTES: usize = 64 * 1024;
const MOST_JOINED: usize = 64;

/// Rewrites directories of one partition.
pub struct Merger<'a> {
    /// The table, and the writes that count.
    pub snapshot: &'a TableSnapshot,
    /// The partition.
    pub partition: &'a str,
    /// The table's directory.
    pub table_dir: &'a TableDir,
    /// How many threads may decode.
    pub threads: usize,
    /// Called between batches. If it fails, so does the rewriting.
    pub check: &'a dyn Fn() -> Result<()>,
}

/// The manifest entries of a merge's inputs.
pub(crate) fn inputs<'a>(
    snapshot: &'a TableSnapshot,
    merge: &'a Merge,
) -> impl Iterator<Item = &'a Arc<DirEntry>> {
    let names: std::collections::BTreeSet<_> = merge.inputs.iter().collect();
    snapshot
        .partitions
        .iter()
        .flat_map(|partition| &partition.dirs)
        .filter(move |dir| names.contains(&dir.name))
}

/// Joins the batches of tiny files, since each batch has a cost for each of its columns.
fn joined(batches: Batches) -> impl Iterator<Item = Result<RecordBatch>> {
    let is_tiny = |batch: &RecordBatch| {
        batch.num_rows() < TINY_ROWS && batch.get_array_memory_size() < TINY_BYTES
    };
    let mut batches = batches.peekable();
    std::iter::from_fn(move || {
        let tiny =
            std::iter::from_fn(|| batches.next_if(|it| it.as_ref().is_ok_and(is_tiny))?.ok());
        match &Vec::from_iter(tiny.take(MOST_JOINED))[..] {
            [] => batches.next(),
            all @ [first, ..] => Some(concat_batches(first.schema_ref(), all).map_err(Into::into)),
        }
    })
}

impl Merger<'_> {
    pub(crate) fn run(&self, merge: &Merge, outputs: &mut OutputDirs) -> Result<()> {
        for &output in &merge.outputs {
            let dirs = inputs(self.snapshot, merge)
                .filter(|dir| output.kind == DirKind::Base || dir.name.kind == output.kind);
            let dirs: Vec<_> = dirs.cloned().collect();
            match output.kind {
                _ if dirs.is_empty() => {}
                DirKind::DeleteDelta => self.copy_deletes(&dirs, output, outputs)?,
                DirKind::Base | DirKind::Delta => self.copy_rows(dirs, output, outputs)?,
            }
        }
        Ok(())
    }

    /// Copies the rows of `dirs`, less those that delete deltas among them remove.
    pub fn copy_rows(
        &self,
        dirs: Vec<Arc<DirEntry>>,
        output: DirName,
        outputs: &mut OutputDirs,
    ) -> Result<()> {
        let table = &self.snapshot.table;
        let snapshot = TableSnapshot {
            partitions: vec![PartitionDirs { path: self.partition.into(), dirs }],
            ..self.snapshot.clone()
        };
        let columns = Some(table.data_columns().map(|column| column.name.clone()).collect());
        let plan = plan_scan(
            &snapshot,
            self.table_dir,
            &ScanRequest { columns, filter: None, row_ids: true },
        )?;
        let mut buckets: BTreeMap<u16, Vec<Split>> = BTreeMap::new();
        plan.splits
            .into_iter()
            .for_each(|split| buckets.entry(split.bucket()).or_default().push(split));

        outputs.create_dir(self.partition, output)?;
        for (bucket, splits) in buckets {
            let mut file = None;
            let plan =
                ScanPlan { schema: plan.schema.clone(), splits, context: plan.context.clone() };
            for batch in joined(Batches::new(plan, self.threads.min(DECODING_THREADS))) {
                (self.check)()?;
                let mut rows = batch?;
                let ids = RowIdColumns::from_struct(&rows.remove_column(0))?;
                let file = match &mut file {
                    Some(file) => file,
                    none => none.insert(outputs.create_file(
                        self.partition,
                        output,
                        bucket,
                        Content::KeptRows,
                    )?),
                };
                file.write(&rows, Some(&ids))?;
            }
            file.map_or(Ok(()), |file| outputs.finish_file(file))?;
        }
        Ok(())
    }

    fn copy_deletes(
        &self,
        dirs: &[Arc<DirEntry>],
        output: DirName,
        outputs: &mut OutputDirs,
    ) -> Result<()> {
        let mut by_deleter: BTreeMap<WriteId, RowSetBuilder> = BTreeMap::new();
        for dir in dirs {
            (self.check)()?;
            read_delete_events(
                &self.snapshot.table,
                self.table_dir,
                self.partition,
                dir,
                |id, deleter| {
                    by_deleter.entry(deleter).or_default().push(id);
                },
            )?;
        }
        let events: Vec<_> =
            by_deleter.into_iter().map(|(deleter, rows)| (deleter, rows.finish())).collect();
        write_delete_events(
            outputs,
            self.partition,
            output,
            &Vec::from_iter(events.iter().map(|(deleter, rows)| (*deleter, rows))),
        )
    }
}
