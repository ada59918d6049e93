//! Decoding a table's rows, which finds what no checksum can: a file that was written wrong.

use std::collections::BTreeMap;

use skep_core::{ErrorKind, Result, RowIdColumns, TableSnapshot, bail};
use skep_layout::select;
use skep_reader::{Batches, LoggedFile, ScanPlan, ScanRequest, plain, plan_scan};

use super::{DamageKind, TableCheck};
use crate::write::live_rows;

impl TableCheck<'_> {
    /// The files have no checksums, so this is all that can be asked of them.
    pub(super) fn read_plain(&mut self) -> Result<()> {
        let (storage, root) = (self.dir.storage(), self.dir.path_of(""));
        for file in plain::list_files(&**storage, &root, self.table)? {
            self.report.files += 1;
            self.report.bytes += file.size;
        }
        let plan =
            plain::plan_plain_scan(storage.clone(), &root, self.table, &ScanRequest::default())?;
        self.read_through(plan)
    }

    pub(super) fn read_foreign(&mut self) -> Result<()> {
        let version = self.connection.latest_foreign(self.table)?;
        for file in version.files()? {
            self.report.files += 1;
            self.report.bytes += file.size();
        }
        self.read_through(version.plan(&ScanRequest::default())?)
    }

    fn read_through(&self, plan: ScanPlan) -> Result<()> {
        Batches::new(plan, self.connection.options.threads).try_for_each(|batch| batch.map(drop))
    }

    /// `snapshot` has one partition.
    pub(super) fn read_partition(&mut self, snapshot: &TableSnapshot) {
        if let Err(error) = self.check_rows(snapshot) {
            let is_refused = error.kind() == ErrorKind::Io;
            let kind = if is_refused { DamageKind::Unreadable } else { DamageKind::Inconsistent };
            self.found(kind, &snapshot.partitions[0].path, error);
        }
    }

    fn check_rows(&self, snapshot: &TableSnapshot) -> Result<()> {
        let partition = &snapshot.partitions[0];
        let selection = select(&partition.dirs, &snapshot.write_ids, &snapshot.txns)?;
        if let Some(hidden) = selection.obsolete.first() {
            bail!(Damaged, "{} is live, but another directory hides it", hidden.name);
        }
        let request = ScanRequest { row_ids: true, ..ScanRequest::default() };
        let plan = plan_scan(snapshot, &self.dir, &request)?;
        let (mut rows, mut last_ids) = (0, BTreeMap::new());
        for batch in Batches::new(plan, self.connection.options.threads) {
            for id in RowIdColumns::from_struct(batch?.column(0))?.iter() {
                if last_ids.insert(id.bucket.bucket(), id) >= Some(id) {
                    bail!(Damaged, "the row id {id:?} is repeated or out of order");
                }
                rows += 1;
            }
        }
        // Counts are answered from the records, on trust that each delete event is of another live row.
        let recorded = live_rows(snapshot, partition)?;
        if rows != recorded {
            bail!(Damaged, "it has {rows} rows, and its records say {recorded}");
        }
        Ok(())
    }
}
