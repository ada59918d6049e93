//! What a commit records about its files, so that planning a scan touches none of them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    AdoptedDir, AdoptedFile, DirName, RowId, TableDef, TxnId, ValidTxnList, ValidWriteIdList,
    WriteId, join,
};

/// A partition's directory relative to its table, such as `dt=2026-10-09`. Empty if unpartitioned.
pub type PartitionPath = String;

/// A base, delta or delete_delta directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DirEntry {
    /// Its name.
    pub name: DirName,
    /// The compaction that wrote it, also where the name does not say.
    pub compacted_by: Option<TxnId>,
    /// Its data files, by bucket.
    pub files: Vec<FileEntry>,
    /// Set if another program wrote it.
    pub adopted: Option<AdoptedDir>,
}

impl DirEntry {
    /// The name under which adopted files outside any base or delta are entered, if their rows have the
    /// write id 0.
    pub fn name_of_originals() -> DirName {
        DirName::base(WriteId::MIN)
    }

    /// What it takes up in its table's directory, given its partition: one directory, unless it is adopted.
    pub fn paths(&self, partition: &str) -> Vec<String> {
        match &self.adopted {
            Some(adopted) => adopted.paths().cloned().collect(),
            None => vec![join(partition, &self.name.to_string())],
        }
    }

    /// The size of its data files.
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.checksums.size).sum()
    }

    /// The size of those whose bytes it holds as [`redo`](FileEntry::redo).
    pub fn redo_bytes(&self) -> u64 {
        self.files.iter().flat_map(|file| &file.redo).map(|redo| redo.len() as u64).sum()
    }

    /// The number of rows, or of delete events.
    pub fn rows(&self) -> u64 {
        self.files.iter().map(FileEntry::rows).sum()
    }
}

/// A data file or a delete file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileEntry {
    /// The name within its directory.
    pub name: String,
    /// The bucket of all its rows.
    pub bucket: u16,
    /// Its size and checksums.
    pub checksums: BlockChecksums,
    /// The rows in each row group or stripe.
    #[serde(deserialize_with = "crate::checked::chunk_rows")]
    pub chunk_rows: Vec<u64>,
    /// The id of the first row if the others follow by position. `None` if the file stores its ids.
    #[serde(deserialize_with = "crate::checked::first_id")]
    pub first_id: Option<RowId>,
    /// Bounds of the columns that have them.
    pub bounds: Vec<ColumnBounds>,
    /// Set if another program wrote it.
    pub adopted: Option<Box<AdoptedFile>>,
    /// Its bytes, until the file is known to be on the disk. They count, and the file may be missing or torn.
    pub redo: Option<Arc<[u8]>>,
}

impl FileEntry {
    /// Its path relative to its table, given its partition and its directory.
    pub fn path(&self, partition: &str, dir: DirName) -> String {
        match &self.adopted {
            Some(adopted) => adopted.path.clone(),
            None => join(partition, &format!("{dir}/{}", self.name)),
        }
    }

    /// The number of its rows or delete events that count.
    pub fn rows(&self) -> u64 {
        self.chunk_rows.iter().sum::<u64>().saturating_sub(self.hidden_rows())
    }

    /// The number of those that do not.
    pub fn hidden_rows(&self) -> u64 {
        let hidden = self.adopted.as_ref().and_then(|adopted| adopted.hidden.positions());
        hidden.map_or(0, |positions| positions.len())
    }
}

/// A file's size, and the CRC-32 of each block of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockChecksums {
    /// The size in bytes.
    #[serde(deserialize_with = "crate::checked::file_size")]
    pub size: u64,
    /// The size of every block but the last.
    pub block_size: u32,
    /// One checksum for each block.
    pub blocks: Vec<u32>,
}

impl BlockChecksums {
    /// Those of a replaced file that is known to be lost. No file matches them.
    pub const GIVEN_UP: Self = Self { size: 0, block_size: 0, blocks: Vec::new() };
}

/// What a file holds in one column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnBounds {
    /// The column's id.
    pub column: u32,
    /// How many rows are NULL.
    pub nulls: u64,
    /// No value is below this. `None` if unknown.
    pub min: Option<Scalar>,
    /// No value is above this. `None` if unknown.
    pub max: Option<Scalar>,
}

/// A bound. The column's type gives it its unit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Scalar {
    /// A boolean, an integer, a date or a timestamp.
    Integer(i128),
    /// A float or a double, in the total order in which NaN is the greatest.
    Float(f64),
    /// A string, ordered by its bytes.
    Text(String),
    /// A decimal's digits, and how many of them follow the point. Its column may have been widened since.
    Decimal(i128, i8),
}

/// Floats are compared by their bits, or an entry with a NaN would differ from itself.
impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Decimal(a, a_scale), Self::Decimal(b, b_scale)) => (a, a_scale) == (b, b_scale),
            _ => false,
        }
    }
}

/// The directories of one partition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionDirs {
    /// The partition.
    pub path: PartitionPath,
    /// Those that the snapshot reads, and perhaps newer ones that it does not.
    pub dirs: Vec<Arc<DirEntry>>,
}

/// A table as one snapshot sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableSnapshot {
    /// The definition.
    pub table: Arc<TableDef>,
    /// The number of its last commit.
    pub version: u64,
    /// The writes that it sees.
    pub write_ids: ValidWriteIdList,
    /// The compactions that it sees.
    pub txns: ValidTxnList,
    /// The partitions, by path.
    pub partitions: Vec<PartitionDirs>,
}

impl TableSnapshot {
    /// Its write ids for a reader that lists the table's directory, as Hive does, and so also finds
    /// what had not committed when the table was adopted.
    pub fn write_ids_for_listing(&self) -> ValidWriteIdList {
        self.write_ids.clone().with_aborted(&self.table.uncommitted_at_adoption)
    }
}
