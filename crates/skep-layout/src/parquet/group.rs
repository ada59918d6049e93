//! Encodes the columns of one row group, each by the fastest means that takes its type.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::ColumnDescPtr;

use super::flat::FlatEncoder;

/// One leaf column of a row group.
pub(super) enum Encoded {
    Flat(Bytes, ColumnCloseResult),
    ByLibrary(ArrowColumnChunk),
}

impl Encoded {
    pub(super) fn append_to(
        self,
        group: &mut SerializedRowGroupWriter<'_, impl Write + Send>,
    ) -> Result<()> {
        match self {
            Self::Flat(bytes, close) => group.append_column(&bytes, close),
            Self::ByLibrary(chunk) => chunk.append_to_row_group(group),
        }
    }
}

pub(super) struct GroupEncoder {
    schema: SchemaRef,
    /// For each field, its first leaf and that leaf's index.
    first_leaves: Vec<(ColumnDescPtr, usize)>,
    properties: WriterPropertiesPtr,
    library: ArrowRowGroupWriterFactory,
    packs_deltas: bool,
}

impl GroupEncoder {
    pub(super) fn new(
        schema: SchemaRef,
        file: &SerializedFileWriter<impl Write + Send>,
        library: ArrowRowGroupWriterFactory,
        packs_deltas: bool,
    ) -> Self {
        let stored = file.schema_descr();
        let mut first_leaves = Vec::from_iter(stored.columns().iter().cloned().zip(0..));
        first_leaves.dedup_by_key(|(_, leaf)| stored.get_column_root_idx(*leaf));
        Self { schema, first_leaves, properties: file.properties().clone(), library, packs_deltas }
    }

    pub(super) fn encode(&self, batches: Vec<RecordBatch>) -> Result<Vec<Encoded>> {
        let (mut flat, mut encoded, mut writers) =
            (FlatEncoder::new(&self.properties, self.packs_deltas), Vec::new(), None);
        for (index, (field, (column, leaf))) in
            self.schema.fields().iter().zip(&self.first_leaves).enumerate()
        {
            let parts = Vec::from_iter(batches.iter().map(|batch| batch.column(index)));
            if let Some(flat) = &mut flat
                && let Some((bytes, close)) = flat.encode(column, field.data_type(), &parts)?
            {
                encoded.push(Encoded::Flat(bytes, close));
                continue;
            }
            let writers = match &mut writers {
                Some(writers) => writers,
                // The number of the group matters only to encryption.
                none => none.insert(
                    self.library.create_column_writers(0)?.into_iter().enumerate().peekable(),
                ),
            };
            let end = self.first_leaves.get(index + 1).map_or(usize::MAX, |(_, next)| *next);
            let own = std::iter::from_fn(|| writers.next_if(|(at, _)| *at < end));
            let mut own =
                Vec::from_iter(own.filter(|(at, _)| at >= leaf).map(|(_, writer)| writer));
            for part in parts {
                let leaves = compute_leaves(field, part)?;
                own.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?;
            }
            for writer in own {
                encoded.push(Encoded::ByLibrary(writer.close()?));
            }
        }
        Ok(encoded)
    }
}
