//! Reads and writes that a cluster spreads over its processes. Each is a serialisable value, which any
//! connection to the warehouse can work on. `skep_txn` says how they outlive the process that began them.

mod read;
mod write;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use read::{Part, ReadJob};
use skep_core::{Millis, Result};
use skep_txn::PinId;
pub use write::{TaskOutput, WriteJob};

use crate::connection::Connection;
use crate::pin::Pin;

impl Pin {
    /// Leaves it to a job, which keeps it for as long as it is never idle for `lease`.
    fn detach(&self, lease: Duration) -> Result<PinId> {
        let length = Millis::try_from(lease.as_millis()).unwrap_or(Millis::MAX);
        self.connection.metastore.detach(self.id, length)?;
        self.is_of_job.store(true, Relaxed);
        Ok(self.id)
    }
}

impl Connection {
    /// A job's pin, with its lease renewed.
    fn borrow_pin(self: &Arc<Self>, id: PinId) -> Result<Arc<Pin>> {
        self.metastore.keep(id)?;
        let pin = self.adopt_pin(id);
        pin.is_of_job.store(true, Relaxed);
        Ok(pin)
    }
}
