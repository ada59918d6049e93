//! Reading a Hive table's directory with no warehouse.

pub(crate) mod catalog;

use std::path::{Path, PathBuf};

use skep_catalog::TableSpec;
use skep_core::{ErrorKind, Result, bail};
use skep_reader::ScanRequest;
use skep_reader::filter::Filter;
use skep_reader::hive::{HivePlan, list_partition, plan_defined_scan, plan_hive_scan};

use self::catalog::{
    Locations, columns_of, define, hive_path, hold, may_lack_dir, own_path, snapshot_of,
};
use crate::ddl::as_text;
use crate::options::{all_cores, names};
use crate::{Options, Scan};

/// Starts to set up a scan of the Hive table, or the Skep table, in the directory `path`. It needs no
/// warehouse, and never creates or changes anything. Partition columns come last, and are strings
/// unless a [metastore](HiveScanBuilder::metastore) says otherwise.
///
/// ```no_run
/// let scan = skep::read_hive("hive/shop.db/orders")
///     .valid_write_ids("shop.orders:7:6:6:4")
///     .filter(skep::filter::eq("status", "PAID"))
///     .read()?;
/// println!("{} rows", scan.to_arrow()?.num_rows());
/// # Ok::<(), skep::Error>(())
/// ```
pub fn read_hive(path: impl AsRef<Path>) -> HiveScanBuilder {
    let (write_ids, metastore, locations, request, options) = Default::default();
    HiveScanBuilder {
        path: path.as_ref().into(),
        write_ids,
        metastore,
        locations,
        request,
        options,
    }
}

/// A scan of a table's directory being set up. See [`read_hive`].
#[derive(Clone, Debug)]
#[must_use]
pub struct HiveScanBuilder {
    path: PathBuf,
    write_ids: Option<String>,
    metastore: Option<String>,
    locations: Locations,
    request: ScanRequest,
    options: Options,
}

impl HiveScanBuilder {
    /// Reads the snapshot that Hive describes as `TABLE:WATERMARK:LOWEST_OPEN:OPEN,…:ABORTED,…`.
    /// Without one, every write found counts as committed, and [`Scan::assumption`] says so.
    pub fn valid_write_ids(self, list: &str) -> Self {
        Self { write_ids: Some(list.into()), ..self }
    }

    /// Takes the path as the name of a table in the Hive Metastore at `thrift://HOST:PORT`, which gives
    /// its columns, its partitions and a snapshot. Hive keeps that snapshot's files until the scan ends.
    pub fn metastore(self, uri: &str) -> Self {
        Self { metastore: Some(uri.into()), ..self }
    }

    /// Looks under `new` for what the metastore has under `old`.
    pub fn map_location(mut self, old: &str, new: &str) -> Self {
        self.locations.add(old, new);
        self
    }

    /// As [`ScanBuilder::columns`](crate::ScanBuilder::columns).
    pub fn columns(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.request.columns = Some(names(columns));
        self
    }

    /// As [`ScanBuilder::filter`](crate::ScanBuilder::filter).
    pub fn filter(mut self, filter: impl Filter + 'static) -> Self {
        self.request.add_filter(filter);
        self
    }

    /// As [`ScanBuilder::row_ids`](crate::ScanBuilder::row_ids).
    pub fn row_ids(mut self) -> Self {
        self.request.row_ids = true;
        self
    }

    /// As [`Options::storage_option`], for a directory at an `s3://` path.
    pub fn storage_option(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { options: self.options.storage_option(key, value), ..self }
    }

    /// Lists the directory, reads the footers and starts the scan. Without a metastore, nothing keeps
    /// the table's owner from removing files meanwhile, which ends the scan with an error.
    pub fn read(self) -> Result<Scan> {
        match &self.metastore {
            Some(_) if self.write_ids.is_some() => {
                bail!(Invalid, "the metastore gives the snapshot, so no write id list may")
            }
            Some(uri) => return self.read_described(uri),
            None if self.locations.is_empty() => {}
            None => bail!(Invalid, "only the locations that a metastore gives can be mapped"),
        }
        let HivePlan { plan, assumption } = self.plan(&self.request)?;
        let mut scan = Scan::new(plan, all_cores(), None);
        scan.assumption = assumption;
        Ok(scan)
    }

    /// Plans a scan of the directory.
    pub(crate) fn plan(&self, request: &ScanRequest) -> Result<HivePlan> {
        let write_ids = self.write_ids.as_deref().map(str::parse).transpose()?;
        let storage = self.options.storage()?;
        let root = storage.resolve(as_text(&self.path)?)?;
        plan_hive_scan(storage, &root, write_ids, request)
    }

    fn read_described(&self, uri: &str) -> Result<Scan> {
        let (hive, hold) = hold(uri, as_text(&self.path)?)?;
        let (data, partitioning) =
            (columns_of(&hive.columns)?, columns_of(&hive.partition_columns)?);
        let table = define(hive.name.clone(), &data, &partitioning, TableSpec::default())?;
        let (storage, mut units) = (self.options.storage()?, Vec::new());
        for partition in &hive.partitions {
            let path = own_path(&table, &hive_path(&hive, partition)?)?;
            let dir = storage.resolve(&self.locations.path_of(&partition.location)?)?;
            match list_partition(&*storage, &dir, &path) {
                Err(why) if why.kind() == ErrorKind::NotFound && may_lack_dir(partition, &dir) => {}
                unit => units.push(unit?),
            }
        }
        units.sort_by(|a, b| a.path.cmp(&b.path));
        let (write_ids, txns) = snapshot_of(&hive)?;
        let plan = plan_defined_scan(storage, &table, units, (&write_ids, &txns), &self.request)?;
        // A file that goes from here on is missed by name, but one that went earlier would not be.
        hold.check()?;
        let mut scan = Scan::new(plan, all_cores(), None);
        scan.hold = Some(hold);
        Ok(scan)
    }
}
