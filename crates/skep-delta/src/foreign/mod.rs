//! Other writers' Delta tables.
//!
//! `delta_kernel` replays the log, through an engine that reaches files only by [`Storage`]. It never
//! sees a data file: Skep's own reader plans and decodes those that a version lists.
//!
//! [`Storage`]: skep_core::Storage

#[cfg(feature = "kernel")]
mod engine;
mod files;
mod history;
mod honour;
#[cfg_attr(not(feature = "kernel"), path = "no_kernel.rs")]
mod kernel;
mod schema;
mod takeover;

use std::sync::Arc;

use skep_core::{ColumnMapping, Result, TableDef, bail, error, time_text};
use skep_layout::{DELTA_LOG_DIR, TableDir};
use skep_reader::{ScanPlan, ScanRequest, plan_logged_scan};
use skep_txn::AsOf;

pub use self::files::ForeignFile;
pub use self::history::ForeignCommit;
use self::kernel::Snapshot;
pub use self::takeover::Takeover;
use crate::log_dir::Log;

/// One version of another writer's table.
pub struct ForeignVersion {
    /// The table as the log has it then.
    pub table: Arc<TableDef>,
    /// Its number in the log.
    pub number: u64,
    mapping: Arc<ColumnMapping>,
    log: Log,
    snapshot: Snapshot,
}

impl ForeignVersion {
    /// The newest version of the table in `dir`. Of `entry`, only what a log does not say is used.
    pub fn latest(dir: TableDir, entry: &TableDef) -> Result<Self> {
        let log = Log { dir };
        if !log.dir.storage().exists(&log.dir.path_of(DELTA_LOG_DIR))? {
            bail!(Damaged, "{} is missing", log.dir.path_of(DELTA_LOG_DIR));
        }
        Self::load(log, entry, None)
    }

    fn load(log: Log, entry: &TableDef, version: Option<u64>) -> Result<Self> {
        let snapshot = Snapshot::load(&log.dir, version)?;
        let (protocol, metadata) = snapshot.description()?;
        let (table, mapping) = schema::define(entry, &protocol, &metadata)
            .map_err(|why| why.context(format!("the Delta table at {}", log.dir.path_of(""))))?;
        let mapping = Arc::new(mapping);
        let table = Arc::new(TableDef { mapping: Some(mapping.clone()), ..table });
        Ok(Self { table, number: snapshot.version(), mapping, log, snapshot })
    }

    /// This version or an earlier one.
    pub fn at(&self, as_of: AsOf) -> Result<Self> {
        let (name, latest, oldest) = (&self.table.name, self.number, self.snapshot.oldest()?);
        let version = match as_of {
            AsOf::Version(version) if version > latest => {
                bail!(NotFound, "{name} has no version {version}; its latest is {latest}")
            }
            AsOf::Version(version) if version < oldest => bail!(
                NotFound,
                "version {version} of {name} has expired; the oldest version kept is {oldest}"
            ),
            AsOf::Version(version) => version,
            AsOf::Time(time) => self
                .version_at(time.div_euclid(1000))?
                .filter(|it| *it >= oldest)
                .ok_or_else(|| {
                    let time = time_text(time);
                    error!(
                        NotFound,
                        "{name} has no version at {time}; the oldest version kept is {oldest}"
                    )
                })?,
        };
        Self::load(Log { dir: self.log.dir.clone() }, &self.table, Some(version))
    }

    /// Plans a scan of its rows.
    pub fn plan(&self, request: &ScanRequest) -> Result<ScanPlan> {
        let wanted = request.filter.iter().flat_map(|filter| filter.columns());
        let wanted = wanted.map(|name| self.table.column(&name)).collect::<Result<Vec<_>>>()?;
        let (storage, files) = (self.log.dir.storage().clone(), self.files_with_bounds(&wanted)?);
        plan_logged_scan(storage, &self.table, &self.mapping, files, request)
    }
}
