use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use skep_core::{Result, TableSnapshot};
use skep_hms::Hold;
use skep_reader::filter::Filter;
use skep_reader::{Batches, ScanPlan, ScanRequest};
use skep_txn::AsOf;

use crate::Table;
use crate::history::at_time;
use crate::options::names;
use crate::pin::Pin;

/// A scan being set up. Its snapshot is taken by [`read`](Self::read).
///
#[doc = include_str!("example_orders.md")]
/// orders.delete(skep::filter::eq("id", 1))?;
///
/// let ids = orders.scan().columns(["id"]).filter(skep::filter::range("id", 1..10));
/// assert_eq!(ids.clone().to_arrow()?.num_rows(), 1);
/// for batch in ids.version(1).read()? {
///     assert_eq!(batch?.num_rows(), 2); // before the delete
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ScanBuilder {
    pub(crate) table: Table,
    pub(crate) request: ScanRequest,
    pub(crate) as_of: Option<AsOf>,
}

impl ScanBuilder {
    /// Returns only these columns, in this order.
    pub fn columns(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.request.columns = Some(names(columns));
        self
    }

    /// Returns only the rows that match this filter, and any given before.
    pub fn filter(mut self, filter: impl Filter + 'static) -> Self {
        self.request.add_filter(filter);
        self
    }

    /// Puts [`ROW_ID_COLUMN`](crate::ROW_ID_COLUMN) first: a struct of `writeid`, `bucketid` and
    /// `rowid`, which is unique within a partition and which no compaction changes.
    pub fn row_ids(mut self) -> Self {
        self.request.row_ids = true;
        self
    }

    /// Reads the table as this version left it, with the columns that it had then. `NotFound` if the
    /// version has expired. It takes the place of any version or time given before.
    pub fn version(self, version: u64) -> Self {
        Self { as_of: Some(AsOf::Version(version)), ..self }
    }

    /// As [`version`](Self::version), for the last one committed at or before this time.
    pub fn timestamp(self, time: SystemTime) -> Self {
        Self { as_of: Some(at_time(time)), ..self }
    }

    /// Starts the scan.
    pub fn read(self) -> Result<Scan> {
        let (reader, id) = (self.table.reader()?, self.table.id);
        let contents = reader.contents_as_of(id, self.as_of, &self.request)?;
        reader.scan(id, &contents, &self.request)
    }

    /// Reads all of it into memory as one batch.
    pub fn to_arrow(self) -> Result<RecordBatch> {
        self.read()?.to_arrow()
    }

    /// Counts its rows.
    pub fn count(self) -> Result<u64> {
        self.columns([""; 0]).read()?.map(|batch| Ok(batch?.num_rows() as u64)).sum()
    }
}

/// A stream of batches from one snapshot. Its files are kept until it ends or is dropped, whatever
/// others commit, compact or drop meanwhile. It ends after its first error.
pub struct Scan {
    schema: SchemaRef,
    pub(crate) assumption: Option<String>,
    /// In a mutex only to be `Sync`. The pin goes after the threads that read under it.
    running: Mutex<Option<(Batches, Option<Arc<Pin>>)>>,
    /// What keeps the files in place of a pin, if they are Hive's.
    pub(crate) hold: Option<Hold>,
}

impl Scan {
    pub(crate) fn of_snapshot(
        snapshot: &TableSnapshot,
        pin: Arc<Pin>,
        request: &ScanRequest,
    ) -> Result<Self> {
        let plan = pin.plan(snapshot, request)?;
        Ok(Self::new(plan, pin.connection.options.threads, Some(pin)))
    }

    pub(crate) fn new(plan: ScanPlan, threads: usize, pin: Option<Arc<Pin>>) -> Self {
        Self {
            schema: plan.schema.clone(),
            assumption: None,
            hold: None,
            running: Mutex::new(Some((Batches::new(plan, threads), pin))),
        }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// What had to be assumed to choose the rows, as text for the user. There is some only if
    /// [`read_hive`](crate::read_hive) was given no write id list, or a warehouse's own Parquet table.
    pub fn assumption(&self) -> Option<&str> {
        self.assumption.as_deref()
    }

    /// Reads the rest into memory as one batch.
    #[allow(clippy::wrong_self_convention, reason = "the name is that of the Python API")]
    pub fn to_arrow(self) -> Result<RecordBatch> {
        Ok(concat_batches(&self.schema(), &self.collect::<Result<Vec<_>>>()?)?)
    }

    /// The same stream as an Arrow reader.
    #[allow(clippy::wrong_self_convention, reason = "the name is that of the Python API")]
    pub fn to_reader(self) -> Box<dyn RecordBatchReader + Send> {
        let schema = self.schema();
        Box::new(RecordBatchIterator::new(self.map(|batch| Ok(batch?)), schema))
    }
}

impl Iterator for Scan {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let running = self.running.get_mut();
        let (batches, pin) = running.as_mut()?;
        let explain = |error| pin.iter().fold(error, |error, pin| pin.explain(error));
        let next = batches.next().map(|batch| batch.map_err(explain));
        if !matches!(next, Some(Ok(_))) {
            (*running, self.hold) = (None, None);
        }
        next
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").field("schema", &self.schema).finish_non_exhaustive()
    }
}
