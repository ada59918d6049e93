use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use serde::{Deserialize, Serialize};
use skep_core::{
    AdoptedEncoding, BlockChecksums, Column, ColumnMapping, DirEntry, DirKind, Error, FileEntry,
    Format, HiddenRows, ReadFile, Result, Storage, TableDef, TableKind, bail, is_s3,
};
use skep_layout::{TableDir, conform_plain, conform_stored};
use skep_storage::{open_checked, open_redo};

use crate::Cache;
use crate::decoder::{
    Decoder, ForeignParquetDecoder, MappedDecoder, OrcDecoder, ParquetDecoder, PlainDecoder,
    footer_of, unmapped,
};

/// How a file is encoded.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Encoding {
    Parquet,
    /// Parquet that any program may have written, and that no checksum vouches for.
    ForeignParquet,
    /// The table's columns at the top level.
    PlainOrc,
    /// Hive's event columns, with the table's inside `row`.
    OrcEvents,
    /// Parquet or ORC from any program, whose columns are found by their names.
    ByName(Format),
}

impl From<AdoptedEncoding> for Encoding {
    fn from(encoding: AdoptedEncoding) -> Self {
        match encoding {
            AdoptedEncoding::Parquet => Self::ForeignParquet,
            AdoptedEncoding::Orc => Self::PlainOrc,
            AdoptedEncoding::OrcEvents => Self::OrcEvents,
        }
    }
}

/// What is known of a file's bytes.
#[derive(Debug, Serialize, Deserialize)]
enum Extent {
    Committed(BlockChecksums),
    /// The same, and all of them.
    Redo(BlockChecksums, Arc<[u8]>),
    /// The same for another program's file, and how many of them count.
    Adopted(BlockChecksums, u64),
    /// Only how many of them count.
    Listed(u64),
    /// Only its size. Another program may replace it at any time.
    Whole(u64),
}

/// Enough to open a data or delete file.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StoredFile {
    path: String,
    encoding: Encoding,
    extent: Extent,
    hidden: HiddenRows,
    /// Set if its columns have physical names.
    mapping: Option<Arc<ColumnMapping>>,
}

impl StoredFile {
    pub(crate) fn new(
        table: &TableDef,
        table_dir: &TableDir,
        partition: &str,
        dir: &DirEntry,
        file: &FileEntry,
    ) -> Self {
        let (path, checksums) =
            (table_dir.path_of(&file.path(partition, dir.name)), file.checksums.clone());
        let mapping = table.mapping.clone().filter(|_| dir.name.kind != DirKind::DeleteDelta);
        if let Some(adopted) = &file.adopted {
            let (extent, hidden) =
                (Extent::Adopted(checksums, adopted.length), adopted.hidden.clone());
            return Self { path, encoding: adopted.encoding.into(), extent, hidden, mapping };
        }
        let encoding = match (table.format, table.kind) {
            (Format::Orc, TableKind::FullAcid) => Encoding::OrcEvents,
            (Format::Orc, _) => Encoding::PlainOrc,
            _ => Encoding::Parquet,
        };
        let extent = match &file.redo {
            Some(redo) => Extent::Redo(checksums, redo.clone()),
            None => Extent::Committed(checksums),
        };
        Self { mapping, ..Self::unmasked(path, encoding, extent) }
    }

    fn unmasked(path: String, encoding: Encoding, extent: Extent) -> Self {
        Self { path, encoding, extent, hidden: HiddenRows::default(), mapping: None }
    }

    /// The first `length` bytes of a file that is in no manifest.
    pub(crate) fn listed(path: String, encoding: Encoding, length: u64) -> Self {
        Self::unmasked(path, encoding, Extent::Listed(length))
    }

    /// A plain table's Parquet or ORC file.
    pub(crate) fn plain(path: String, format: Format, size: u64) -> Self {
        Self::unmasked(path, Encoding::ByName(format), Extent::Whole(size))
    }

    /// Which of the rows at these positions are both in `keep` and not hidden. `None` stands for all.
    pub(crate) fn shown(
        &self,
        positions: Range<u64>,
        keep: Option<BooleanBuffer>,
    ) -> Option<BooleanBuffer> {
        both(self.hidden.shown(positions), keep)
    }

    /// A file that another writer's Delta log lists.
    pub(crate) fn logged(
        path: String,
        mapping: Arc<ColumnMapping>,
        size: u64,
        hidden: HiddenRows,
    ) -> Self {
        Self { hidden, mapping: Some(mapping), ..Self::plain(path, Format::Parquet, size) }
    }

    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    /// The file's values in the column's own type.
    pub(crate) fn conform(&self, values: &ArrayRef, column: &Column) -> Result<ArrayRef> {
        let values = &match &self.mapping {
            Some(mapping) => unmapped(mapping, values, column)?,
            None => values.clone(),
        };
        match self.extent {
            Extent::Committed(_) | Extent::Redo(..) => conform_stored(values, column),
            _ => conform_plain(values, column),
        }
    }

    /// Opens the file and reads its footer.
    pub(crate) fn open(&self, storage: &dyn Storage) -> Result<Box<dyn Decoder>> {
        self.open_with(storage, &Cache::default())
    }

    /// What `make` gives for a part of the file, with its size. It is kept if the file is one of ours.
    pub(crate) fn cached<T: Any + Send + Sync>(
        &self,
        cache: &Cache,
        part: usize,
        make: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        match &self.extent {
            Extent::Committed(checksums) | Extent::Redo(checksums, _) => {
                cache.get_or_make((&self.path, checksums), part, make)
            }
            _ => Ok(Arc::new(make()?.0)),
        }
    }

    pub(crate) fn open_with(
        &self,
        storage: &dyn Storage,
        cache: &Cache,
    ) -> Result<Box<dyn Decoder>> {
        let file = match &self.extent {
            Extent::Committed(checksums) => open_checked(storage, &self.path, checksums)?,
            Extent::Redo(_, redo) => open_redo(&self.path, redo),
            Extent::Adopted(checksums, length) => {
                let file = open_checked(storage, &self.path, checksums)?;
                Arc::new(Prefix { file, length: *length })
            }
            Extent::Listed(length) => open_prefix(storage, &self.path, *length)?,
            Extent::Whole(size) => open_whole(storage, &self.path, *size)?,
        };
        Ok(match self.encoding {
            Encoding::Parquet => {
                let sized = |footer: ArrowReaderMetadata| {
                    let bytes = footer.metadata().memory_size() + footer.schema().fields().size();
                    (footer, bytes)
                };
                let footer = self.cached(cache, 0, || footer_of(&*file).map(sized))?;
                Box::new(ParquetDecoder::new(file, (*footer).clone(), !is_s3(&self.path)))
            }
            Encoding::ForeignParquet => Box::new(ForeignParquetDecoder::open(file)?),
            Encoding::PlainOrc => Box::new(OrcDecoder::open(file, false)?),
            Encoding::OrcEvents => Box::new(OrcDecoder::open(file, true)?),
            Encoding::ByName(format) => match &self.mapping {
                Some(mapping) => Box::new(MappedDecoder::open(file, mapping.clone())?),
                None => Box::new(PlainDecoder::open(file, format)?),
            },
        })
    }

    /// Makes sure that an error met while decoding this file names it.
    pub(crate) fn blame(&self, error: Error) -> Error {
        blame(&self.path, error)
    }
}

/// The rows that both masks keep. `None` stands for all.
pub(crate) fn both(a: Option<BooleanBuffer>, b: Option<BooleanBuffer>) -> Option<BooleanBuffer> {
    match (a, b) {
        (Some(a), Some(b)) => Some(&a & &b),
        (a, b) => a.or(b),
    }
}

/// Puts `path` in front of an error that does not name it yet.
pub(crate) fn blame(path: &str, error: Error) -> Error {
    if error.to_string().contains(path) { error } else { error.context(path) }
}

/// Opens a file as if it ended after `length` bytes. A streaming writer may be adding more.
pub(crate) fn open_prefix(
    storage: &dyn Storage,
    path: &str,
    length: u64,
) -> Result<Arc<dyn ReadFile>> {
    let file = storage.open(path)?;
    if file.size() < length {
        bail!(Damaged, "{path} has {} bytes, but {length} were expected", file.size());
    }
    Ok(Arc::new(Prefix { file, length }))
}

/// Opens a file that must still have the size with which it was listed.
pub(crate) fn open_whole(
    storage: &dyn Storage,
    path: &str,
    size: u64,
) -> Result<Arc<dyn ReadFile>> {
    let file = storage.open_sized(path, size)?;
    if file.size() != size {
        bail!(
            Conflict,
            "{path} has changed from {size} to {} bytes since it was listed",
            file.size()
        );
    }
    Ok(file)
}

struct Prefix {
    file: Arc<dyn ReadFile>,
    length: u64,
}

impl Prefix {
    fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.end > self.length {
            bail!(Damaged, "it ends before byte {}", range.end);
        }
        Ok(())
    }
}

impl ReadFile for Prefix {
    fn size(&self) -> u64 {
        self.length
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.check(&range)?;
        self.file.read(range)
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        ranges.iter().try_for_each(|range| self.check(range))?;
        self.file.read_ranges(ranges)
    }
}
