//! Changes that a query has worked out row by row: SQL's UPDATE, DELETE and MERGE.

use std::sync::Arc;

use arrow::array::RecordBatch;
use skep_core::{Result, bail};
use skep_layout::DeletedRows;
use skep_reader::filter::Filter;
use skep_txn::WriteKind;

use super::statement::Statement;

/// Some rows' fate. Old rows are given by their ids and their partition columns.
pub enum Change {
    /// New rows.
    Insert(RecordBatch),
    /// Old rows, and their new versions.
    Update(RecordBatch, RecordBatch),
    /// Old rows.
    Delete(RecordBatch),
}

impl Statement<'_> {
    /// Carries out changes, of which no two may be of one row. `kind` covers all but the updates.
    pub fn apply(
        &mut self,
        kind: WriteKind,
        changes: impl Iterator<Item = Result<Change>>,
    ) -> Result<()> {
        let (mut replaced, mut removed) =
            (DeletedRows::new(&self.table), DeletedRows::new(&self.table));
        let mut named = 0;
        for change in changes {
            match change? {
                Change::Insert(new) => {
                    self.insert_rows(kind, &new)?;
                    self.counts.inserted += new.num_rows() as u64;
                }
                Change::Update(old, new) => {
                    named += old.num_rows() as u64;
                    replaced.add(&old)?;
                    self.insert_rows(WriteKind::Update, &new)?;
                }
                Change::Delete(old) => {
                    named += old.num_rows() as u64;
                    removed.add(&old)?;
                }
            }
        }
        self.counts.updated += self.delete_rows(WriteKind::Update, replaced)?;
        self.counts.deleted += self.delete_rows(kind, removed)?;
        if named != self.distinct_rows_deleted() {
            bail!(
                Invalid,
                "two source rows act on one row of {}, and only one may",
                self.table.name
            );
        }
        Ok(())
    }

    /// Makes the transaction conflict with any row that matches and was added since its snapshot.
    pub fn guard(&mut self, rows: Arc<dyn Filter>) {
        self.guard = Some(rows);
    }
}
