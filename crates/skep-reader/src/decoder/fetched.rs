//! A file's bytes as the `parquet` crate asks for them.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use skep_core::{ReadFile, Result};

/// Reads closer together than this become one. They would share a checksum block anyway.
const MAX_GAP: u64 = 64 * 1024;

/// The parts of a file that some columns of a row group need, each with its offset.
#[derive(Clone)]
pub(super) struct Fetched {
    size: u64,
    parts: Vec<(u64, Bytes)>,
    /// Set if each page is read when it is asked for.
    file: Option<Arc<dyn ReadFile>>,
}

impl Fetched {
    pub(super) fn of_columns<'a>(
        file: &dyn ReadFile,
        columns: impl Iterator<Item = &'a ColumnChunkMetaData>,
    ) -> Result<Self> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for column in columns {
            let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset()) as u64;
            let end = start.saturating_add(column.compressed_size() as u64);
            match ranges.last_mut() {
                Some(last) if start.checked_sub(last.end).is_some_and(|gap| gap <= MAX_GAP) => {
                    last.end = end
                }
                _ => ranges.push(start..end),
            }
        }
        let parts = ranges.iter().map(|range| range.start).zip(file.read_ranges(&ranges)?);
        Ok(Self { size: file.size(), parts: parts.collect(), file: None })
    }

    /// Only for a reader that knows each page's length.
    pub(super) fn on_demand(file: Arc<dyn ReadFile>) -> Self {
        Self { size: file.size(), parts: Vec::new(), file: Some(file) }
    }

    fn bytes_from(&self, start: u64, at_least: usize) -> Result<Bytes, ParquetError> {
        let found = self.parts.iter().find_map(|(offset, bytes)| {
            let skipped = usize::try_from(start.checked_sub(*offset)?).ok()?;
            (skipped.checked_add(at_least)? <= bytes.len()).then(|| bytes.slice(skipped..))
        });
        found.ok_or_else(|| {
            ParquetError::General(format!("the page at byte {start} leaves its column"))
        })
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.bytes_from(start, 1)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        match &self.file {
            Some(file) => {
                let bytes = file.read(start..start.saturating_add(length as u64));
                bytes.map_err(|error| ParquetError::External(Box::new(error)))
            }
            None => Ok(self.bytes_from(start, length)?.slice(..length)),
        }
    }
}
