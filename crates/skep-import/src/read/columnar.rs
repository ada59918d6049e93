//! A Parquet or ORC file's rows, read as a plain table of that one file.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::symlink;
use std::sync::Arc;
use std::{env, io, path};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use skep_core::{Column, Error, Format, Result, TableDef, TableKind, TableName, error};
use skep_reader::{Batches, ScanRequest, plain};
use skep_storage::LocalStorage;
use tempfile::TempDir;

use super::{Block, Body, Reader};
use crate::{FileFormat, Import, Input, Watch};

pub(super) struct Columnar<'a> {
    batches: Batches,
    schema: SchemaRef,
    names: Arc<[String]>,
    rows_read: usize,
    /// The bytes that are counted as read once the rows are.
    uncounted: u64,
    watch: &'a Watch,
    folder: Folder,
}

/// Holds a link to the file, or its bytes uncompressed. A plain table's folder is listed, and the
/// file's own may hold thousands.
struct Folder {
    file: String,
    _guard: TempDir,
}

impl Folder {
    fn of(input: &Input, watch: &Watch) -> Result<Self> {
        let failed = |cause| error!(Io, "cannot use {}: {cause}", env::temp_dir().display());
        let guard = TempDir::with_prefix("skep-import-").map_err(failed)?;
        let file = guard.path().join(format!("rows.{}", input.format.name()));
        match input.path() {
            Some(path) => symlink(path::absolute(path)?, &file).map_err(failed)?,
            None => {
                io::copy(&mut input.bytes(watch)?, &mut File::create(&file).map_err(failed)?)?;
            }
        }
        Ok(Self { file: file.to_string_lossy().into(), _guard: guard })
    }

    /// The same error, without a path that the user has never seen.
    fn hide(&self, error: Error) -> Error {
        let message = error.to_string().replace(&format!("{}: ", self.file), "");
        Error::new(error.kind(), message.replace(&self.file, "the file"))
    }
}

impl<'a> Columnar<'a> {
    pub(super) fn open(input: &Input, import: &Import<'a>) -> Result<Self> {
        let folder = Folder::of(input, import.watch)?;
        let format = if input.format == FileFormat::Orc { Format::Orc } else { Format::Parquet };
        let plan = || {
            let fields =
                plain::infer(&LocalStorage, &folder.file, format, &BTreeMap::new())?.fields;
            let mut next_id = 1;
            let columns = fields.iter().map(|field| Column::from_field(field, &mut next_id));
            let name = TableName { database: "import".into(), table: input.name.clone() };
            let table = TableDef::new(name, columns.collect::<Result<_>>()?);
            let table = TableDef { kind: TableKind::Plain, format, ..table };
            plain::plan_plain_scan(
                Arc::new(LocalStorage),
                &folder.file,
                &table,
                &ScanRequest::default(),
            )
        };
        let plan = plan().map_err(|why| folder.hide(why))?;
        let schema = plan.schema.clone();
        Ok(Self {
            batches: Batches::new(plan, 1),
            names: schema.fields().iter().map(|field| field.name().clone()).collect(),
            schema,
            rows_read: 0,
            uncounted: input.path().map_or(0, |_| input.size()),
            watch: import.watch,
            folder,
        })
    }
}

impl Reader for Columnar<'_> {
    fn next_block(&mut self, input: usize) -> Result<(Block, bool)> {
        let batch = self.batches.next().transpose().map_err(|why| self.folder.hide(why))?;
        let is_last = batch.is_none();
        self.watch.count(0, if is_last { self.uncounted } else { 0 })?;
        let batch = batch.unwrap_or_else(|| RecordBatch::new_empty(self.schema.clone()));
        let (names, rows) = (self.names.clone(), batch.num_rows());
        let body = Body::Typed(batch, self.rows_read);
        self.rows_read += rows;
        Ok((Block { input, names, rows, body, notes: Vec::new() }, is_last))
    }
}
