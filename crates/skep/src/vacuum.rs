//! VACUUM, and the erasure of deleted values that it completes when it keeps no history.
//!
//! Outside data files, a row's values can be in the bounds of the metastore's records, old ones
//! included, in those of a manifest that an earlier DROP left in the table's directory, and in the
//! statistics and paths of a Delta log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use skep_core::{
    DirKind, ErrorKind, FileEntry, Millis, Result, TableDef, TableId, bail, time_text,
};
use skep_metastore::remote::Errand;
use skep_txn::{Holder, Inventory, Scope};

use crate::Table;
use crate::connection::Connection;

/// How long to wait for background work that is about to let go.
const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(20);

impl Table {
    /// Removes the versions that were replaced longer ago than `retain`, or than the table's retention,
    /// and the files that nothing else needs. Returns a sentence on each thing that still keeps some.
    ///
    /// With no time to retain, rows that were deleted and then left out by a major compaction are erased
    /// from every file of the warehouse.
    pub fn vacuum(&self, retain: Option<Duration>) -> Result<Vec<String>> {
        let retain = retain.map(|it| Millis::try_from(it.as_millis()).unwrap_or(Millis::MAX));
        self.outside_transaction("VACUUM")?.vacuum(self.id, retain)
    }
}

impl Connection {
    /// See [`Table::vacuum`].
    pub fn vacuum(self: &Arc<Self>, id: TableId, retain: Option<Millis>) -> Result<Vec<String>> {
        let table = self.metastore.table(None, id)?;
        table.check_not_foreign()?;
        if !table.kind.is_transactional() {
            bail!(Invalid, "VACUUM needs a transactional table, and {} is not one", table.name);
        }
        let erases = retain.map_or_else(|| table.settings().map(|it| it.retention), Ok)? == 0;
        // A table that keeps no history still owes Delta readers the log's own retention.
        let log_retention = match retain {
            None if erases => Some(table.settings()?.delta.retention),
            retain => retain,
        };
        let vacuum_log = || self.run_errand(Errand::VacuumLog(id, log_retention)).err();
        let mut lag = vacuum_log();
        let mut holders = self.clean_patiently(id, retain)?;
        // A compaction may have ended meanwhile.
        if erases && holders.contains_key(&Holder::DeltaLog) {
            lag = vacuum_log();
            holders = self.clean_patiently(id, retain)?;
        }
        holders.retain(|holder, _| {
            erases || !matches!(holder, Holder::Writer(_) | Holder::DeltaLog | Holder::Adoption)
        });
        let mut obstacles = Vec::from_iter(lag.iter().map(ToString::to_string));
        if erases && table.is_delta && lag.is_none() {
            let is_reported = holders.contains_key(&Holder::DeltaLog);
            obstacles.extend(self.kept_in_log(&table, log_retention != Some(0) && !is_reported)?);
        }
        obstacles.extend(holders.into_iter().map(describe));
        if erases {
            let inventory = self.metastore.inventory(id)?;
            self.remove_stale_manifest(id, &inventory)?;
            let hindrance = match self.metastore.purge(id) {
                // On a full disk, VACUUM must still be the way to make room.
                Err(error) if error.kind() == ErrorKind::Io => Some(error.to_string()),
                purged => (!purged?).then(|| "a forked process owns the metastore".into()),
            };
            let unpurged = |why| format!("the metastore's files keep their old records: {why}");
            obstacles.extend(hindrance.map(unpurged));
            let path = self.dir.path_of(&table.location);
            if self.dir.storage().keeps_removed(&path)? {
                obstacles.push(format!("the bucket of {path} has versioning, and keeps the removed files as old versions"));
            }
            self.warn_of_remains(&table, &inventory)?;
        }
        Ok(obstacles)
    }

    /// The paths that [`vacuum`](Self::vacuum) would remove.
    pub fn vacuum_preview(&self, id: TableId, retain: Option<Millis>) -> Result<Vec<String>> {
        self.publish_ahead();
        self.upkeep.cleaner.preview(id, retain)
    }

    /// A sentence on each thing in the table's Delta log that may still have a deleted value.
    fn kept_in_log(&self, table: &TableDef, versions_too: bool) -> Result<Vec<String>> {
        let remains = skep_delta::remains_in_log(&self.dir.table(&table.location))?;
        let count = remains.earlier_versions;
        let versions = (versions_too && count > 0).then(|| {
            format!(
                "the Delta log keeps {count} earlier {}, with statistics and paths of files, for \
                 delta.deletedFileRetentionDuration, which RETAIN overrides",
                if count == 1 { "version" } else { "versions" }
            )
        });
        let adopted = (remains.adopted_versions > 0).then(|| {
            "the Delta log keeps the versions from before its adoption, until 'skep.clean.adopted'='true' \
             is set"
                .to_owned()
        });
        let strangers = remains.strangers.iter().map(|path| {
            format!("{path} is another program's, and may keep statistics and paths of files")
        });
        Ok(versions.into_iter().chain(adopted).chain(strangers).collect())
    }

    fn clean_patiently(
        &self,
        id: TableId,
        retain: Option<Millis>,
    ) -> Result<BTreeMap<Holder, usize>> {
        let deadline = Instant::now() + PATIENCE.min(self.options.lock_wait);
        loop {
            self.run_errand(Errand::Vacuum(id, retain))?;
            let holders = self.metastore.holders(id)?;
            let is_passing = |it: &Holder| {
                matches!(it, Holder::Cleaner | Holder::Compaction(_) | Holder::Nobody)
            };
            let is_settled = !holders.keys().any(is_passing);
            if is_settled || Instant::now() >= deadline {
                return Ok(holders);
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn remove_stale_manifest(self: &Arc<Self>, id: TableId, inventory: &Inventory) -> Result<()> {
        // While this sees the table, no DROP can leave a new manifest.
        let pin = self.pin(Scope::of(id))?;
        let location = &self.metastore.table(Some(pin.id), id)?.location;
        let Some(left) = self.manifest_at(location)? else { return Ok(()) };
        let known = BTreeSet::from_iter(inventory.dirs.iter().map(|dir| dir.path()));
        if left.dirs.iter().all(|dir| known.contains(&dir.path())) {
            return Ok(());
        }
        let dir = self.dir.owned_table(id, location)?;
        self.dir.set_manifest(location, None)?;
        dir.storage().sync_dir(&dir.path_of(skep_layout::HIDDEN_DIR))
    }

    /// Names the places of deleted values that only another statement can clear.
    fn warn_of_remains(&self, table: &TableDef, inventory: &Inventory) -> Result<()> {
        let live = Vec::from_iter(inventory.dirs.iter().filter(|dir| !dir.is_replaced));
        let deletes = live.iter().filter(|dir| dir.entry.name.kind == DirKind::DeleteDelta);
        let data = live.iter().filter(|dir| dir.entry.name.kind != DirKind::DeleteDelta);
        let hidden = data.flat_map(|dir| &dir.entry.files).map(FileEntry::hidden_rows);
        let deleted: u64 = deletes.map(|dir| dir.entry.rows()).chain(hidden).sum();
        let name = &table.name;
        if deleted > 0 {
            log::warn!(
                "the files of {name} still hold deleted or updated rows ({deleted}); \
                 a major compaction and another VACUUM erase them"
            );
        }
        let partitions = live.chunk_by(|a, b| a.partition == b.partition);
        let mut empty = partitions.filter(|dirs| dirs.iter().all(|dir| dir.entry.rows() == 0));
        if let Some([first, ..]) = empty.next().filter(|_| !table.partition_by.is_empty()) {
            log::warn!(
                "the values of the empty partitions of {name}, such as {}, stay in their names \
                 until DROP PARTITION",
                first.partition
            );
        }
        for dropped in self.metastore.dropped_tables()? {
            if dropped.table.name.folded() == name.folded() {
                let until =
                    time_text(dropped.expires.saturating_mul(1000).min(i64::MAX as u64) as i64);
                log::warn!("the trash holds an earlier table {name} until {until} UTC");
            }
        }
        Ok(())
    }
}

fn describe((holder, dirs): (Holder, usize)) -> String {
    let dirs = format!("{dirs} {}", if dirs == 1 { "directory" } else { "directories" });
    match holder {
        Holder::Transaction(txn) => format!("transaction {txn} is open, and keeps {dirs}"),
        Holder::Writer(txn) => format!(
            "transaction {txn} is writing to the table, so a major compaction stops short of {dirs} of deletes"
        ),
        Holder::Compaction(txn) => format!("the compaction in transaction {txn} keeps {dirs}"),
        Holder::Scan => format!("a scan or a query that is still open keeps {dirs}"),
        Holder::WholeCopy => format!("a backup, a verification or a repair keeps {dirs}"),
        Holder::DeltaLog => format!(
            "the Delta log keeps {dirs} until their removal has been published for \
             delta.deletedFileRetentionDuration, which RETAIN overrides"
        ),
        Holder::Adoption => {
            format!(
                "the table keeps {dirs} that it adopted, until 'skep.clean.adopted'='true' is set"
            )
        }
        Holder::Cleaner => "another process is cleaning the table".into(),
        Holder::Nobody => format!("{dirs} came free only just now; run VACUUM again"),
    }
}
