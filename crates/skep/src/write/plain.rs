//! Adding files to a user's plain folder.

use skep_core::{Result, TableId, bail, join};
use skep_layout::TableDir;
use skep_layout::plain::PlainInserter;
use skep_layout::plain::folder::is_founding_draft;
use skep_txn::{LockKind, Resource, RowCounts};

use crate::Frame;
use crate::txn_state::TxnState;

impl TxnState {
    /// A plain table's folder, unless it is missing, another warehouse's or shared with another table.
    fn writable_folder(&self, id: TableId) -> Result<TableDir> {
        let (table, connection) = (self.table(id)?, self.connection());
        table.check_not_foreign()?;
        connection.dir.check_claim(&table)?;
        if let Some(other) =
            connection.neighbours(&table.location, id)?.iter().find(|it| !it.is_dropped)
        {
            bail!(
                Invalid,
                "{} cannot be written to, because its folder overlaps that of {other}",
                table.name
            );
        }
        let dir = connection.dir.table(&table.location);
        if !dir.exists()? {
            return Err(dir.missing_table(&table.name));
        }
        Ok(dir)
    }

    /// Gives a partition of a plain table a folder. The caller has locked out inserts, so a draft there
    /// is a killed one's, and would keep the folder from counting.
    pub fn add_folder(&self, id: TableId, partition: &str) -> Result<()> {
        let dir = self.writable_folder(id)?;
        self.connection().dir.create_dir(&dir.path_of(partition))?;
        for entry in dir.list(partition)?.iter().flatten().filter(|it| is_founding_draft(&it.name))
        {
            dir.storage().remove_file(&dir.path_of(&join(partition, &entry.name)))?;
            dir.storage().sync_dir(&dir.path_of(partition))?;
        }
        Ok(())
    }

    /// Adds rows to a plain table. They are there once this returns, whatever the transaction does.
    pub fn append_plain(&self, id: TableId, frame: Frame<'_>) -> Result<RowCounts> {
        let (table, dir) = (self.table(id)?, self.writable_folder(id)?);
        let hold = || self.lock(Resource::table(&table), LockKind::SharedWrite);
        hold()?;
        let mut inserter = PlainInserter::new(dir.storage().clone(), &dir.path_of(""), &table)?;
        for batch in frame.batches {
            inserter.write(&batch?)?;
        }
        // The last moment at which an abort by hand can stop it.
        hold()?;
        Ok(RowCounts { inserted: inserter.finish()?, ..RowCounts::default() })
    }
}
