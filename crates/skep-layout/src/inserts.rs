//! Writes one statement's new rows into a delta or a base in each partition that they belong to.

use std::sync::Arc;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use skep_core::{BucketProperty, DirKind, DirName, Result, RowId, TableDef, WriteId};

use crate::routing::{Files, Router, Target};
use crate::{Content, FileWriter, OutputDirs};

/// What a writer needs to give rows ids that no other writer gives.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct InsertTask {
    /// The write id.
    pub write_id: WriteId,
    /// The statement id, which is this task's alone.
    pub statement: u16,
    /// Whether the rows replace their partitions.
    pub overwrite: bool,
}

impl InsertTask {
    /// The directory that it writes in each partition.
    pub fn dir_name(&self) -> DirName {
        match self.overwrite {
            true => DirName::base(self.write_id),
            false => DirName::of_statement(DirKind::Delta, self.write_id, self.statement),
        }
    }
}

struct TaskFiles<'a> {
    task: InsertTask,
    outputs: &'a mut OutputDirs,
}

impl Files for TaskFiles<'_> {
    type File = FileWriter;

    fn table(&self) -> &Arc<TableDef> {
        self.outputs.table()
    }

    fn create(&mut self, (partition, bucket): &Target) -> Result<FileWriter> {
        let first = RowId {
            write_id: self.task.write_id,
            bucket: BucketProperty::new(*bucket, self.task.statement),
            row: 0,
        };
        self.outputs.create_file(partition, self.task.dir_name(), *bucket, Content::NewRows(first))
    }

    fn write(&self, file: &mut FileWriter, rows: &RecordBatch) -> Result<()> {
        file.write(rows, None)
    }

    fn finish(&mut self, file: FileWriter) -> Result<()> {
        self.outputs.finish_file(file)
    }
}

/// Carries out an [`InsertTask`].
pub struct Inserter {
    task: InsertTask,
    router: Router<FileWriter>,
}

impl Inserter {
    /// A writer that has created nothing yet.
    pub fn new(task: InsertTask) -> Self {
        Self { task, router: Router::new() }
    }

    /// Adds rows, whose columns are matched to the table's by name.
    pub fn write(&mut self, outputs: &mut OutputDirs, batch: &RecordBatch) -> Result<()> {
        self.router.write(&mut TaskFiles { task: self.task, outputs }, batch)
    }

    /// Starts encoding the rows that its open files hold back, on other threads if they are many.
    pub fn end_rows(&mut self) -> Result<()> {
        self.router.open_files().try_for_each(FileWriter::end_chunk)
    }

    /// Finishes every file.
    pub fn finish(self, outputs: &mut OutputDirs) -> Result<()> {
        self.router.finish(&mut TaskFiles { task: self.task, outputs })
    }
}
