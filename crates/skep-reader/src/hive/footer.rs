//! Learns from a listed file what a manifest would have said of it.

use std::ops::RangeInclusive;

use arrow::datatypes::Fields;
use skep_core::{
    AdoptedEncoding, AdoptedFile, BlockChecksums, BucketProperty, FileEntry, HiddenRows, Result,
    RowId, Storage, TableDef, WriteId, bail, join,
};

use super::ListedFile;
use super::file_name::{FileName, SIDE_FILE_SUFFIX};
use crate::decoder::{Decoder, ForeignParquetDecoder, MAX_ROWS, Operation, OrcDecoder};
use crate::stored_file::{StoredFile, blame, open_prefix};

/// A file that has been opened once and closed again.
pub(crate) struct Footer {
    pub(super) path: String,
    encoding: AdoptedEncoding,
    length: u64,
    pub(super) chunk_rows: Vec<u64>,
    pub(super) ids: Ids,
}

/// Where a file's row ids come from.
pub(super) enum Ids {
    /// From its name, its directory and the positions of its rows.
    Implied,
    /// From the blobs that Skep's compactor stores.
    Stored,
    Events(Events),
}

/// A summary of a file's events.
pub(super) struct Events {
    /// The write ids that inserted or changed its rows.
    pub(super) write_ids: RangeInclusive<WriteId>,
    /// Whether each event inserts a row under its writer's own id.
    pub(super) only_inserts: bool,
    /// Whether buckets are plain numbers, as before Hive 3.
    pub(super) plain_buckets: bool,
}

impl Footer {
    /// The footer of a file of the unit at `unit_dir`, and the table's columns as it has them. `None`
    /// for a file that rightly has no bytes.
    pub(super) fn read(
        storage: &dyn Storage,
        unit_dir: &str,
        file: &ListedFile,
    ) -> Result<Option<(Self, Fields)>> {
        let path = join(unit_dir, &file.path);
        let length = if file.has_side_file { flushed_length(storage, &path)? } else { file.size };
        // A task with no rows leaves an empty file, but a transactional writer leaves none.
        let is_transactional = matches!(FileName::parse(&file.path), FileName::Bucket { .. });
        match length {
            0 if is_transactional && !file.has_side_file => bail!(Damaged, "{path} is empty"),
            0 => Ok(None),
            _ => Self::open(storage, &path, length).map(Some),
        }
    }

    /// The footer of the file that ends after `length` bytes, and its columns.
    pub(crate) fn open(storage: &dyn Storage, path: &str, length: u64) -> Result<(Self, Fields)> {
        Self::decode(storage, path, length).map_err(|error| blame(path, error))
    }

    fn decode(storage: &dyn Storage, path: &str, length: u64) -> Result<(Self, Fields)> {
        let file = open_prefix(storage, path, length)?;
        let without_events = |stored| if stored { Ids::Stored } else { Ids::Implied };
        let (encoding, chunk_rows, ids, fields) = match &file.read(0..length.min(4))?[..] {
            [b'O', b'R', b'C', ..] => {
                let orc = OrcDecoder::detect(file)?;
                let (encoding, ids) = match orc.has_events() {
                    true => (AdoptedEncoding::OrcEvents, Ids::Events(Events::of(&orc)?)),
                    false => (AdoptedEncoding::Orc, without_events(orc.has_stored_ids())),
                };
                (encoding, orc.chunk_rows(), ids, orc.table_fields())
            }
            b"PAR1" => {
                let parquet = ForeignParquetDecoder::open(file)?;
                let ids = without_events(parquet.has_stored_ids());
                (AdoptedEncoding::Parquet, parquet.chunk_rows(), ids, parquet.table_fields())
            }
            _ => bail!(
                Invalid,
                "{path} is neither ORC nor Parquet, the two formats that can be read"
            ),
        };
        let footer = Self { path: path.into(), encoding, length, chunk_rows, ids };
        if footer.rows() > MAX_ROWS {
            bail!(Damaged, "it claims to have {} rows", footer.rows());
        }
        Ok((footer, fields))
    }

    pub(crate) fn rows(&self) -> u64 {
        self.chunk_rows.iter().fold(0, |total, rows| total.saturating_add(*rows))
    }

    pub(crate) fn is_parquet(&self) -> bool {
        matches!(self.encoding, AdoptedEncoding::Parquet)
    }

    /// `None` unless it has some.
    pub(super) fn events(&self) -> Option<&Events> {
        if let Ids::Events(events) = &self.ids {
            Some(events).filter(|_| self.rows() > 0)
        } else {
            None
        }
    }

    pub(super) fn stored_file(&self) -> StoredFile {
        StoredFile::listed(self.path.clone(), self.encoding.into(), self.length)
    }

    /// Its manifest entry in the table at `root`, as yet with no checksums and no bounds. `places` has
    /// the index in it of each of the table's data columns.
    pub(crate) fn to_entry(
        &self,
        (root, table): (&str, &TableDef),
        places: &[Option<usize>],
        (bucket, first_id): (u16, Option<RowId>),
        hidden: HiddenRows,
    ) -> FileEntry {
        let path = self.path.strip_prefix(root).unwrap_or(&self.path).trim_start_matches('/');
        let columns = table.data_columns().zip(places);
        let columns = columns.filter_map(|(column, index)| Some((column.id, (*index)? as u32)));
        FileEntry {
            name: path.rsplit('/').next().unwrap_or(path).into(),
            bucket,
            checksums: BlockChecksums::GIVEN_UP,
            redo: None,
            chunk_rows: self.chunk_rows.clone(),
            first_id,
            bounds: Vec::new(),
            adopted: Some(Box::new(AdoptedFile {
                path: path.into(),
                encoding: self.encoding,
                length: self.length,
                columns: columns.collect(),
                hidden,
            })),
        }
    }
}

/// A side file is a list of big-endian lengths, at each of which the data file had a footer. The
/// last may be cut short.
fn flushed_length(storage: &dyn Storage, data_path: &str) -> Result<u64> {
    let path = format!("{data_path}{SIDE_FILE_SUFFIX}");
    let file = storage.open(&path)?;
    let end = file.size() / 8 * 8;
    match <[u8; 8]>::try_from(&file.read(end.saturating_sub(8)..end)?[..]) {
        Ok(last) => Ok(u64::from_be_bytes(last)),
        Err(_) => bail!(Damaged, "{path} records no length"),
    }
}

impl Events {
    fn of(orc: &OrcDecoder) -> Result<Self> {
        let is_plain = |bucket: i64| bucket < BucketProperty::new(0, 0).0.into();
        if let [Some(operations), Some(inserters), Some(buckets), Some(writers)] =
            [0, 1, 2, 4].map(|column| orc.integer_bounds(column))
        {
            return Ok(Self {
                write_ids: *inserters.start()..=*writers.end(),
                only_inserts: operations == (0..=0) && inserters == writers,
                plain_buckets: is_plain(*buckets.end()),
            });
        }
        // A streaming writer keeps no statistics.
        let (mut lowest, mut highest) = (WriteId::MAX, WriteId::MIN);
        let (mut only_inserts, mut plain_buckets) = (true, true);
        for chunk in 0..orc.chunk_rows().len() {
            for event in orc.events(chunk)?.unwrap_or_default() {
                (lowest, highest) = (lowest.min(event.id.write_id), highest.max(event.writer));
                only_inserts &=
                    event.operation == Operation::Insert && event.writer == event.id.write_id;
                plain_buckets &= is_plain(event.id.bucket.0.into());
            }
        }
        Ok(Self { write_ids: lowest..=highest, only_inserts, plain_buckets })
    }
}
