//! The vocabulary that Skep's crates share: ids, snapshots, table definitions, manifest entries
//! and errors, and the [`Storage`], [`Kv`] and [`Clock`] seams behind which all I/O and time sit.

mod adopted;
mod catalog;
mod checked;
mod clock;
mod dir_name;
mod error;
mod ids;
pub mod interrupt;
mod kv;
mod manifest;
mod mapping;
mod row_id;
mod row_set;
mod settings;
mod storage;
mod types;
mod valid_ids;

pub use adopted::{AdoptedDir, AdoptedEncoding, AdoptedFile, HiddenRows};
pub use catalog::{
    Bucketing, BucketingVersion, CatalogChange, DatabaseDef, Format, Ownership, TableDef,
    TableKind, TableName, ViewDef, fold_case,
};
pub use clock::{Clock, Millis, Scheduler, SystemClock, time_text};
pub use dir_name::{DirKind, DirName};
pub use error::{Error, ErrorKind, Result, if_found};
pub use ids::{Seq, TableId, TxnId, WriteId};
pub use kv::{Kv, KvBatch};
pub use manifest::{
    BlockChecksums, ColumnBounds, DirEntry, FileEntry, PartitionDirs, PartitionPath, Scalar,
    TableSnapshot,
};
pub use mapping::{ColumnMapping, MappingMode};
pub use row_id::{BucketProperty, ROW_ID_COLUMN, RowId, RowIdColumns, RowIdRun, RowIdRuns};
pub use row_set::{RowSet, RowSetBuilder};
pub use settings::{Codec, DeltaSettings, Settings};
pub use storage::{
    Listed, ReadFile, S3_SCHEME, Storage, WriteFile, is_absolute, is_inner_path, is_s3, is_within,
    join, overlap,
};
pub use types::{CHAR_LENGTH_KEY, Column, Type, VARCHAR_LENGTH_KEY, schema_of};
pub use valid_ids::{Coverage, Purpose, ValidTxnList, ValidWriteIdList};
