//! Reading a Hive table's directory with no warehouse.

use std::path::{Path, PathBuf};

use skep_core::Result;
use skep_reader::ScanRequest;
use skep_reader::filter::Filter;
use skep_reader::hive::{HivePlan, plan_hive_scan};

use crate::ddl::as_text;
use crate::options::{all_cores, names};
use crate::{Options, Scan};

/// Starts to set up a scan of the Hive table, or the Skep table, in the directory `path`. It needs no
/// warehouse, and never creates or changes anything. Partition columns are strings and come last.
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
    HiveScanBuilder {
        path: path.as_ref().into(),
        write_ids: None,
        request: ScanRequest::default(),
        options: Options::new(),
    }
}

/// A scan of a table's directory being set up. See [`read_hive`].
#[must_use]
pub struct HiveScanBuilder {
    path: PathBuf,
    write_ids: Option<String>,
    request: ScanRequest,
    options: Options,
}

impl HiveScanBuilder {
    /// Reads the snapshot that Hive describes as `TABLE:WATERMARK:LOWEST_OPEN:OPEN,…:ABORTED,…`.
    /// Without one, every write found counts as committed, and [`Scan::assumption`] says so.
    pub fn valid_write_ids(self, list: &str) -> Self {
        Self { write_ids: Some(list.into()), ..self }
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

    /// Lists the directory, reads the footers and starts the scan. Nothing keeps the table's owner
    /// from removing files meanwhile, which ends the scan with an error.
    pub fn read(self) -> Result<Scan> {
        let write_ids = self.write_ids.as_deref().map(str::parse).transpose()?;
        let storage = self.options.storage()?;
        let root = storage.resolve(as_text(&self.path)?)?;
        let HivePlan { plan, assumption } =
            plan_hive_scan(storage, &root, write_ids, &self.request)?;
        let mut scan = Scan::new(plan, all_cores(), None);
        scan.assumption = assumption;
        Ok(scan)
    }
}
