//! A CSV file as one split. It cannot be cut up, as a line break may be inside quotes.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use skep_core::{Column, PartitionPath, ReadFile, Result, Storage, is_s3};
use skep_layout::partition;
use skep_text::{CsvOptions, CsvReader};

use super::plan::check_not_in_path;
use crate::file_scan::repeat;
use crate::projection::{Assembler, Origin, Projection};
use crate::stored_file::{blame, open_whole};
use crate::{BatchIter, SplitContext};

const BLOCK_BYTES: u64 = 1 << 20;
const BLOCK_BYTES_IN_S3: u64 = 8 << 20;
const LIKELY_ROW_BYTES: u64 = 64;

/// What the CSV files of one scan share.
#[derive(Serialize, Deserialize)]
pub(super) struct CsvScan {
    pub(super) root: String,
    pub(super) options: CsvOptions,
    pub(super) data_columns: Vec<Column>,
    pub(super) projection: Arc<Projection>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CsvSplit {
    pub(super) scan: Arc<CsvScan>,
    pub(super) partition: PartitionPath,
    pub(crate) path: String,
    pub(super) size: u64,
}

impl CsvSplit {
    pub(crate) fn likely_rows(&self) -> usize {
        self.size.div_ceil(LIKELY_ROW_BYTES) as usize
    }

    pub(crate) fn open(&self, context: &SplitContext) -> Result<BatchIter> {
        let reader = self.reader(&*context.storage).map_err(|error| blame(&self.path, error))?;
        let projection = &self.scan.projection;
        let constants = projection.columns.iter().map(|(column, origin)| match *origin {
            Origin::Partition(depth) => {
                partition::values_of(column, depth, [self.partition.as_str()]).map(Some)
            }
            Origin::Data(_) => Ok(None),
        });
        let constants = constants.collect::<Result<Vec<_>>>()?;
        let assembler = Assembler::new(projection.clone(), context.filter.clone());
        let path = self.path.clone();
        Ok(Box::new(reader.map(move |batch| {
            let batch = batch.map_err(|error| blame(&path, error))?;
            let (mut parsed, rows) = (batch.columns().iter().cloned(), batch.num_rows());
            let columns = constants.iter().filter_map(|constant| match constant {
                Some(value) => Some(repeat(value, rows)),
                None => parsed.next().map(Ok),
            });
            assembler.assemble(&columns.collect::<Result<Vec<_>>>()?, None, rows)
        })))
    }

    fn reader(&self, storage: &dyn Storage) -> Result<CsvReader<Blocks>> {
        let CsvScan { root, options, data_columns, projection } = &*self.scan;
        let (columns, positions): (Vec<_>, Vec<_>) = projection.data_columns().unzip();
        let input = Blocks::open(storage, &self.path, self.size)?;
        let reader = CsvReader::new(input, options, data_columns, &positions)?;
        for (_, column) in columns.iter().enumerate().filter(|(at, _)| !reader.has_column(*at)) {
            check_not_in_path(column, root, &self.path)?;
        }
        Ok(reader)
    }
}

/// A file from start to end.
pub(super) struct Blocks {
    file: Arc<dyn ReadFile>,
    block_bytes: u64,
    offset: u64,
    unread: Bytes,
}

impl Blocks {
    pub(super) fn open(storage: &dyn Storage, path: &str, size: u64) -> Result<Self> {
        let block_bytes = if is_s3(path) { BLOCK_BYTES_IN_S3 } else { BLOCK_BYTES };
        Ok(Self {
            file: open_whole(storage, path, size)?,
            block_bytes,
            offset: 0,
            unread: Bytes::new(),
        })
    }
}

impl BufRead for Blocks {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty() && self.offset < self.file.size() {
            let end = self.file.size().min(self.offset + self.block_bytes);
            self.unread = self.file.read(self.offset..end)?;
            self.offset = end;
        }
        Ok(&self.unread)
    }

    fn consume(&mut self, count: usize) {
        self.unread.advance(count);
    }
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
