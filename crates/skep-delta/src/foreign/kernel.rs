//! All that is asked of `delta_kernel`, in Skep's own types.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::history_manager::error::LogHistoryError;
use delta_kernel::history_manager::{HistoryCommitType, get_earliest_commit, latest_version_as_of};
use delta_kernel::{KernelError, KernelResult, SnapshotRef};
use roaring::RoaringTreemap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_core::{Error, Millis, Result, bail, error};
use skep_layout::{DELTA_LOG_DIR, TableDir};

use super::engine::{Files, ROOT, StorageEngine};
use crate::actions::{Add, Descriptor, Metadata, PartitionValues, Protocol, to_json};
use crate::checkpoint::lines_of;

/// A version of a log, as the kernel has found it.
pub(super) struct Snapshot {
    engine: StorageEngine,
    vectors: Arc<Files>,
    inner: SnapshotRef,
}

/// A row of the kernel's list of files.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScanRow {
    path: String,
    size: u64,
    modification_time: Option<Millis>,
    stats: Option<String>,
    deletion_vector: Option<Descriptor>,
    file_constant_values: Option<FileConstants>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileConstants {
    partition_values: Option<PartitionValues>,
}

impl Snapshot {
    /// That version, or else the newest.
    pub(super) fn load(dir: &TableDir, version: Option<u64>) -> Result<Self> {
        let engine = StorageEngine(dir.clone());
        let builder = delta_kernel::Snapshot::builder_for(ROOT);
        let inner = ask(dir, || match version {
            Some(version) => builder.at_version(version).build(&engine),
            None => builder.build(&engine),
        })?;
        Ok(Self { vectors: Arc::new(Files::new(engine.clone())), engine, inner })
    }

    pub(super) fn version(&self) -> u64 {
        self.inner.version()
    }

    pub(super) fn description(&self) -> Result<(Protocol, Metadata)> {
        let table = self.inner.table_configuration();
        Ok((self.recast(table.protocol())?, self.recast(table.metadata())?))
    }

    /// The first version that can still be put together.
    pub(super) fn oldest(&self) -> Result<u64> {
        self.ask(|| {
            let log = self.inner.table_root().join(&format!("{DELTA_LOG_DIR}/"))?;
            get_earliest_commit(&self.engine, &log, None, HistoryCommitType::Recreatable)
        })
    }

    /// The last version up to this one that was committed by then, if it can still be put together.
    pub(super) fn version_at(&self, millis: i64) -> Result<Option<u64>> {
        self.ask(|| {
            let kind = HistoryCommitType::Recreatable;
            match latest_version_as_of(&self.inner, &self.engine, millis, kind) {
                Err(KernelError::LogHistory(why))
                    if matches!(*why, LogHistoryError::TimestampOutOfRange { .. }) =>
                {
                    Ok(None)
                }
                found => Ok(Some(found?.version)),
            }
        })
    }

    pub(super) fn for_each_file(&self, mut visit: impl FnMut(Add) -> Result<()>) -> Result<()> {
        let builder = self.inner.clone().scan_builder().without_row_transforms();
        let scan = self.ask(|| builder.build())?;
        let mut batches = self.ask(|| scan.scan_metadata(&self.engine))?;
        while let Some(batch) = self.ask(|| batches.next().transpose())? {
            let rows =
                self.ask(|| batch.scan_files.apply_selection_vector()?.try_into_record_batch())?;
            let lines = lines_of([Ok(rows)])?;
            for row in serde_json::Deserializer::from_slice(&lines).into_iter::<ScanRow>() {
                let row = row.map_err(|why| damaged(&self.engine.0, why))?;
                let values = row.file_constant_values.and_then(|it| it.partition_values);
                visit(Add {
                    path: row.path,
                    partition_values: values.unwrap_or_default(),
                    size: row.size,
                    modification_time: row.modification_time.unwrap_or(0),
                    data_change: false,
                    stats: row.stats,
                    deletion_vector: row.deletion_vector,
                })?;
            }
        }
        Ok(())
    }

    pub(super) fn vector(&self, descriptor: &Descriptor) -> Result<RoaringTreemap> {
        let theirs: DeletionVectorDescriptor = self.recast(descriptor)?;
        let positions = self.ask(|| theirs.read(self.vectors.clone(), self.inner.table_root()))?;
        if positions.len() != descriptor.cardinality {
            bail!(Damaged, "its deletion vector does not have the rows that the log says");
        }
        // The kernel has another release of the bitmap library.
        Ok(positions.into_iter().collect())
    }

    fn ask<T>(&self, question: impl FnOnce() -> KernelResult<T>) -> Result<T> {
        ask(&self.engine.0, question)
    }

    /// Between the kernel's type for an action and Skep's.
    fn recast<T: DeserializeOwned>(&self, action: &impl Serialize) -> Result<T> {
        serde_json::from_str(&to_json(action)?).map_err(|why| damaged(&self.engine.0, why))
    }
}

/// The Parquet reader can panic on a damaged checkpoint, and no checksum vouches for one.
fn ask<T>(dir: &TableDir, question: impl FnOnce() -> KernelResult<T>) -> Result<T> {
    let answer = catch_unwind(AssertUnwindSafe(question));
    let answer = answer.map_err(|_| damaged(dir, "one of its files cannot be decoded"))?;
    let refused = |why: &str| error!(Invalid, "the Delta table at {}: {why}", dir.path_of(""));
    answer.map_err(|why| match why.without_backtrace() {
        KernelError::GenericError { source } => {
            source.downcast_ref::<Error>().cloned().unwrap_or_else(|| damaged(dir, source))
        }
        KernelError::Unsupported(what) => refused(what),
        KernelError::MaxCatalogVersion(_) => refused("Skep lacks the feature 'catalogManaged'"),
        other => damaged(dir, other),
    })
}

fn damaged(dir: &TableDir, why: impl ToString) -> Error {
    let root = dir.path_of("");
    let why = why.to_string().replace(ROOT, &format!("{root}/"));
    error!(Damaged, "the Delta log of {root} cannot be read: {why}")
}
