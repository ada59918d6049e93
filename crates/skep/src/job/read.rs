//! One snapshot of a table, read in parts.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use skep_core::{Result, Storage, TableId};
use skep_reader::filter::Filter;
use skep_reader::{ScanPlan, ScanRequest, Split, SplitContext};
use skep_txn::{AsOf, PinId};

use crate::connection::Connection;
use crate::pin::Pin;
use crate::reader::{Contents, Reader};
use crate::{Options, Scan, Table};

/// A part has about this many rows, and small splits are gathered up to it.
const PART_ROWS: usize = 1 << 20;
const PART_SPLITS: usize = 256;

/// A snapshot of a table that is held for a job.
#[derive(Serialize, Deserialize)]
pub struct ReadJob {
    pin: PinId,
    table: TableId,
    as_of: Option<AsOf>,
}

/// What one task reads.
#[derive(Serialize, Deserialize)]
pub struct Part(Vec<Split>);

impl ReadJob {
    /// Takes a snapshot of the table, or of one of its versions.
    pub fn begin(table: &Table, version: Option<u64>, lease: Duration) -> Result<Self> {
        let reader = table.reader()?;
        let job = Self { pin: reader.pin.id, table: table.id, as_of: version.map(AsOf::Version) };
        job.contents(&reader)?;
        reader.touch_table(table.id);
        reader.pin.detach(lease).map(|_| job)
    }

    fn contents(&self, reader: &Reader) -> Result<Contents> {
        reader.contents_as_of(self.table, self.as_of, &ScanRequest::default())
    }

    /// Plans a scan of it.
    pub fn plan(&self, connection: &Arc<Connection>, request: &ScanRequest) -> Result<ScanPlan> {
        let reader = Reader::at(connection.borrow_pin(self.pin)?);
        reader.plan(&self.contents(&reader)?, request)
    }

    /// Reads a part, with the filter that it was planned with.
    pub fn read(
        &self,
        connection: &Arc<Connection>,
        part: Part,
        filter: Option<Arc<dyn Filter>>,
    ) -> Result<Scan> {
        let pin = connection.borrow_pin(self.pin)?;
        Ok(part.scan(connection.dir.storage().clone(), filter, Some(pin)))
    }
}

impl Part {
    /// Divides a plan, in its order.
    pub fn all_of(plan: ScanPlan) -> Vec<Self> {
        let (mut parts, mut rows) = (Vec::<Self>::new(), 0);
        for split in plan.splits {
            rows += split.stored_rows();
            match parts.last_mut() {
                Some(Self(splits)) if rows <= PART_ROWS && splits.len() < PART_SPLITS => {
                    splits.push(split)
                }
                _ => {
                    rows = split.stored_rows();
                    parts.push(Self(vec![split]));
                }
            }
        }
        parts
    }

    /// Reads one that is of no warehouse's table.
    pub fn read(self, options: &Options, filter: Option<Arc<dyn Filter>>) -> Result<Scan> {
        Ok(self.scan(options.storage()?, filter, None))
    }

    /// Only its batches have its schema.
    fn scan(
        mut self,
        storage: Arc<dyn Storage>,
        filter: Option<Arc<dyn Filter>>,
        pin: Option<Arc<Pin>>,
    ) -> Scan {
        Split::share_again(&mut self.0);
        let (schema, context) =
            (SchemaRef::new(Schema::empty()), SplitContext::new(storage, filter));
        Scan::new(ScanPlan { schema, splits: self.0, context }, 1, pin)
    }
}
