//! The client's side of a commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use skep_core::{CatalogChange, DirKind, ErrorKind, Result, RowIdColumns, TableId, bail};
use skep_reader::ScanRequest;
use skep_txn::{CommitOutcome, CommitRequest, Committed, WriteKind};

use crate::Scan;
use crate::pin::Pin;
use crate::txn_state::TxnState;

impl TxnState {
    /// Commits, or else aborts.
    pub fn commit(mut self) -> Result<Committed> {
        let outcome = self.send_commit();
        self.conclude(outcome)
    }

    /// Rolls back after a conflict, and says whether to run again. Not if someone else has aborted
    /// the transaction, which is reported as a conflict too.
    pub(crate) fn gives_way<T>(&mut self, outcome: &Result<T>) -> bool {
        outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict)
            && self.abort() == Ok(true)
    }

    pub(crate) fn conclude(mut self, outcome: Result<Committed>) -> Result<Committed> {
        // After an unknown outcome it is aborted too, which does nothing if it has committed.
        self.has_ended = outcome.is_ok();
        let (committed, connection) = (outcome?, self.connection().clone());
        drop(self);
        connection.help_after(&committed);
        Ok(committed)
    }

    pub(crate) fn send_commit(&mut self) -> Result<Committed> {
        self.check_usable()?;
        let mut request = CommitRequest {
            txn: self.id,
            catalog: self.catalog.clone(),
            tables: BTreeMap::new(),
            app: self.app.clone(),
            keys_checked: None,
            // Unless a scan of it is open.
            releases_pin: Arc::strong_count(&self.pin) == 1,
            reads: self.pin.reads.get().map(|reads| reads.lock().clone()).unwrap_or_default(),
        };
        for (id, pending) in &mut self.tables {
            let records_app = self.app.is_some() && !pending.change.operations.is_empty();
            if pending.def.is_some()
                || !pending.change.dirs.is_empty()
                || pending.overwrites
                || records_app
            {
                for kind in pending.change.writes.values_mut() {
                    if pending.splits_updates && *kind == WriteKind::Update {
                        *kind = WriteKind::InsertAndDelete;
                    }
                }
                pending.change.checks_keys = !pending.guards.is_empty();
                request.catalog.extend(pending.def.clone().map(CatalogChange::PutTable));
                request.tables.insert(*id, Arc::new(std::mem::take(&mut pending.change)));
            }
        }
        self.connection().redo.owe(self.redo_bytes);
        let mut checked = self.pin.clone();
        loop {
            let newer = match self.connection().metastore.commit(request.clone())? {
                CommitOutcome::Committed(committed) => {
                    self.pin.is_released.store(committed.has_released_pin, Relaxed);
                    return Ok(committed);
                }
                CommitOutcome::CheckKeys(pin) => self.connection().adopt_pin(pin),
            };
            let mut guarded = request
                .tables
                .iter()
                .filter(|(id, change)| change.checks_keys && !self.is_new(**id));
            guarded.try_for_each(|(id, _)| self.check_keys(*id, &checked, &newer))?;
            (request.keys_checked, checked) = (Some(newer.id), newer);
        }
    }

    /// Fails if a row that `newer` sees and `checked` does not matches one of the table's guards.
    fn check_keys(&self, id: TableId, checked: &Pin, newer: &Arc<Pin>) -> Result<()> {
        let metastore = &self.connection().metastore;
        let seen = metastore.snapshot(checked.id, id, Some(Default::default()))?.write_ids;
        let mut snapshot = metastore.snapshot(newer.id, id, None)?;
        snapshot.table = self.table(id)?;
        for partition in &mut snapshot.partitions {
            partition.dirs.retain(|dir| match dir.name.kind {
                DirKind::Base if dir.compacted_by.is_none() => !seen.is_valid(dir.name.last),
                // A delete that was seen cannot be of a row that was not.
                _ => !seen.is_settled(&dir.name.write_ids()),
            });
        }
        for guard in self.tables.get(&id).into_iter().flat_map(|pending| &pending.guards) {
            let request = ScanRequest {
                columns: Some(Vec::new()),
                filter: Some(guard.clone()),
                row_ids: true,
            };
            for rows in Scan::of_snapshot(&snapshot, newer.clone(), &request)? {
                if RowIdColumns::from_struct(rows?.column(0))?
                    .iter()
                    .any(|row| !seen.is_valid(row.write_id))
                {
                    bail!(
                        Conflict,
                        "{}: another transaction added a row that this one would have replaced",
                        snapshot.table.name
                    );
                }
            }
        }
        Ok(())
    }
}
