//! What verifying, repairing and backing up share: a still picture of the records, and files read whole.

use std::sync::Arc;

use skep_core::{ReadFile, Result, TableId};
use skep_txn::{Image, Scope};

use crate::connection::Connection;
use crate::pin::Pin;

const PIECE_BYTES: usize = 4 << 20;

impl Connection {
    /// The records of one table or of all. The files that they name are kept while the pin lives.
    pub(crate) fn hold(self: &Arc<Self>, only: Option<TableId>) -> Result<(Arc<Pin>, Image)> {
        let pin = self.pin(Scope::AllFiles(only))?;
        Ok((pin, Image::load(self.metastore.export(only)?)?))
    }
}

/// Reads all of a file, a piece at a time.
pub(crate) fn read_through(
    file: &dyn ReadFile,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let size = file.size();
    let mut starts = (0..size).step_by(PIECE_BYTES);
    starts.try_for_each(|start| take(&file.read(start..size.min(start + PIECE_BYTES as u64))?))
}
