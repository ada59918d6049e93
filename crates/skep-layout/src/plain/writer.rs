//! One ordinary Parquet, ORC or CSV file.

use std::sync::Arc;

use arrow::array::RecordBatch;
use skep_core::{Error, Format, Result, Storage, TableDef, TableKind, WriteFile, bail, error};
use skep_storage::ChecksumWriter;
use skep_text::{CsvOptions, Printer, check_options};

use crate::chunking::Chunker;
use crate::conform_batch;
use crate::encoder::{Encoder, encoder};

/// An unfinished file, which is removed if it is dropped. After an error it cannot be finished.
pub struct PlainFileWriter {
    sink: Option<Sink>,
    table: TableDef,
    rows: u64,
    file: Unfinished,
}

enum Sink {
    Columns(Box<dyn Encoder>, Chunker),
    Text(Printer<Box<dyn WriteFile>>),
}

struct Unfinished {
    storage: Arc<dyn Storage>,
    path: String,
    is_kept: bool,
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = self.storage.remove_file(&self.path);
        }
    }
}

impl PlainFileWriter {
    /// Creates the file, which must not exist, in the table's format and with its options and
    /// compression. It holds every column, partition columns included.
    pub fn create(storage: Arc<dyn Storage>, path: &str, table: &TableDef) -> Result<Self> {
        check_options(table.format, &table.options)?;
        table.settings()?;
        if table.columns.is_empty() {
            bail!(Invalid, "cannot write {path}: a file needs at least one column");
        }
        let table = TableDef { kind: TableKind::Plain, partition_by: Vec::new(), ..table.clone() };
        // Not before the file is ours, or a name that is taken would lose its file.
        let created = || Unfinished { storage: storage.clone(), path: path.into(), is_kept: false };
        let (file, sink);
        if table.format == Format::Csv {
            let (options, out) = (CsvOptions::parse(&table.options)?, storage.create(path)?);
            let names = table.columns.iter().map(|column| column.name.clone()).collect();
            file = created();
            sink = Sink::Text(Printer::csv(&options, names, out)?);
        } else {
            let out = ChecksumWriter::create(&*storage, path)?;
            file = created();
            sink = Sink::Columns(
                encoder(out, &table, false, &Default::default())?,
                Chunker::default(),
            );
        }
        Ok(Self { sink: Some(sink), table, rows: 0, file })
    }

    /// Adds rows, whose columns are matched to the table's by name.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let conformed = conform_batch(batch, &self.table).inspect_err(|_| self.sink = None)?;
        self.write_conformed(&conformed)
    }

    pub(super) fn write_conformed(&mut self, rows: &RecordBatch) -> Result<()> {
        let mut sink = self.sink.take().ok_or_else(|| failed_earlier(&self.file.path))?;
        match &mut sink {
            Sink::Text(printer) => printer.write(rows)?,
            Sink::Columns(encoder, chunker) => {
                for (piece, is_full) in chunker.cut(rows) {
                    encoder.write(&rows.slice(piece.start, piece.len()), None)?;
                    if is_full {
                        encoder.end_chunk(0, None)?;
                    }
                }
            }
        }
        self.rows += rows.num_rows() as u64;
        self.sink = Some(sink);
        Ok(())
    }

    /// Ends the file, syncs its bytes but not its folder, and counts its rows.
    pub fn finish(mut self) -> Result<u64> {
        match self.sink.ok_or_else(|| failed_earlier(&self.file.path))? {
            Sink::Text(printer) => printer.finish()?.finish()?,
            Sink::Columns(encoder, _) => drop(encoder.finish()?.finish()?),
        }
        self.file.is_kept = true;
        Ok(self.rows)
    }
}

pub(super) fn failed_earlier(path: &str) -> Error {
    error!(Invalid, "an earlier write to {path} failed")
}
