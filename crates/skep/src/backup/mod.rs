//! Copying a warehouse while others write to it.
//!
//! One moment's records say what to copy, and the cleaner keeps all of it meanwhile. Only committed
//! files are copied, each checked on the way. Transactional tables and databases that lie outside the
//! warehouse get a place inside the backup, so that it has no reason to touch the original's files.

mod draft;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

pub use draft::Vault;
use skep_core::{
    ErrorKind, FileEntry, Ownership, Result, TableDef, TableId, TableKind, bail, is_s3, is_within,
    join,
};
use skep_layout::{WarehouseDir, markers};
use skep_metastore::Metastore;
use skep_reader::plain;
use skep_storage::open_entry;
use skep_txn::{FilePlace, Holding};

use self::draft::{Draft, LocalVault};
use crate::connection::Connection;
use crate::ddl::{as_text, resolve_root, take_root, warehouse_dir};
use crate::{Options, Warehouse};

/// What [`Warehouse::backup`] copied.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Backup {
    /// The number of tables, those in the trash included.
    pub tables: u64,
    /// The number of their data files.
    pub files: u64,
    /// The size of those.
    pub bytes: u64,
    /// The plain tables outside the warehouse. The backup reads them where they are, and may not change them.
    pub not_copied: Vec<String>,
}

impl Warehouse {
    /// Copies the warehouse as it is at one moment to a new or empty directory, which then opens as a
    /// warehouse of its own. Others may write meanwhile. The copy is durable when this returns, and is
    /// never there in part. `Damaged` if a file that holds live rows is.
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<Backup> {
        self.link.connection()?.backup(as_text(path.as_ref())?, &LocalVault)
    }
}

impl Connection {
    /// See [`Warehouse::backup`].
    pub fn backup(self: &Arc<Self>, path: &str, vault: &dyn Vault) -> Result<Backup> {
        self.copy_to(path, None, vault)
    }

    /// As [`Warehouse::backup`], but the copy has its transactional tables in a new data root.
    pub fn backup_with_root(self: &Arc<Self>, path: &Path, root: &str) -> Result<Backup> {
        let storage = self.dir.on_own_disk().storage().clone();
        let (path, root) = (storage.resolve(as_text(path)?)?, resolve_root(&*storage, root)?);
        let report = self.copy_to(&path, Some(root), &LocalVault)?;
        let options = Options::new().background_compaction(false);
        let claimed =
            Metastore::open(Path::new(&path), false, options.lock_wait).and_then(|metastore| {
                let dir = warehouse_dir(&metastore, path.clone(), storage, &options)?;
                Connection::start(metastore, dir, options)?.connection()?.claim_data_root()
            });
        claimed.map(|_| report).map_err(|why| {
            why.context(format!("the copy at {path} is whole, but needs `skep claim`"))
        })
    }

    fn copy_to(
        self: &Arc<Self>,
        path: &str,
        root: Option<String>,
        vault: &dyn Vault,
    ) -> Result<Backup> {
        let here = self.dir.on_own_disk();
        let destination = here.storage().resolve(path)?;
        if is_s3(&destination) {
            bail!(
                Invalid,
                "a backup cannot be made in S3, since it opens as a warehouse; give a local directory, and --new-data-root for its tables"
            );
        }
        self.check_is_elsewhere(&destination)?;
        let path = Draft::path_for(&**here.storage(), &destination)?;
        self.check_is_elsewhere(&path)?;
        let mut draft = Draft::begin(&here, vault, path, destination)?;
        if let Some(root) = &root {
            self.check_is_elsewhere(root)?;
            take_root(&draft.warehouse(), root)?;
            draft.include(root);
        }
        let mut copier = Copier { source: self, draft, report: Backup::default() };

        let (pin, mut image) = self.hold(None)?;
        let places = image.backup_places(root)?;
        for held in image.holdings() {
            let table = &held.table;
            let copied = match table.kind {
                TableKind::View => continue,
                TableKind::Plain => copier.copy_plain(table).map(|()| BTreeSet::new()),
                _ if held.is_dropped => {
                    copier.copy_dropped(&held, places.of_dropped(table.id, &table.location))
                }
                _ => copier.copy_table(&held, &places.of(&table.location)),
            };
            pin.check()?;
            match copied {
                // A table is often dropped because it is damaged, and must not stop every later backup.
                Err(error) if held.is_dropped && error.kind() == ErrorKind::Damaged => {
                    log::warn!("the backup lacks the dropped table {}: {error}", table.name);
                    image.leave_out(table.id)?;
                }
                lost_history => image.give_up(table.id, &lost_history?)?,
            }
        }
        copier.draft.publish(vault, image.into_backup(&places)?)?;
        Ok(copier.report)
    }

    fn check_is_elsewhere(&self, path: &str) -> Result<()> {
        if is_within(path, self.dir.path()) {
            bail!(Invalid, "{path} is in the warehouse, and a backup must be outside it");
        }
        match self.neighbours(path, TableId(0))?.first() {
            Some(table) => bail!(Invalid, "{path} overlaps the directory of {table}"),
            None => Ok(()),
        }
    }

    /// Where a table's files are now. A cleaner that had begun, or an UNDROP, may move a dropped one's.
    fn whereabouts(&self, held: &Holding) -> Result<String> {
        let (id, trash) = (held.table.id, WarehouseDir::trash_location(held.table.id));
        if held.is_dropped && self.dir.is_in_trash(id, &held.table.location)? {
            return Ok(trash);
        }
        let tenancy = self.metastore.tenancies()?.into_iter().find(|it| it.table == id);
        Ok(tenancy.map_or(trash, |tenancy| tenancy.site.location))
    }
}

struct Copier<'a> {
    source: &'a Connection,
    draft: Draft,
    report: Backup,
}

impl Copier<'_> {
    /// As [`copy_dirs`](Self::copy_dirs), for a table that has not been dropped.
    fn copy_table(&mut self, held: &Holding, target: &str) -> Result<BTreeSet<FilePlace>> {
        let table = &held.table;
        let lost = self.copy_dirs(held, table.location.clone(), target)?;
        if table.ownership == Ownership::External || is_s3(target) {
            self.draft.warehouse().claim(table.id, &self.draft.path_of(target), table.ownership)?;
        }
        Ok(lost)
    }

    fn copy_dropped(
        &mut self,
        held: &Holding,
        waits_at: Option<String>,
    ) -> Result<BTreeSet<FilePlace>> {
        let (trash, before) = (WarehouseDir::trash_location(held.table.id), self.report.clone());
        let location = if is_s3(&held.table.location) { &held.table.location } else { &trash };
        let target = waits_at.as_ref().unwrap_or(&trash);
        let copied = self.copy_dirs(held, location.clone(), target);
        if copied.is_err() {
            self.report = before;
            self.draft.remove_dir(target)?;
        } else if is_s3(target) {
            self.draft.warehouse().claim(held.table.id, target, Ownership::Managed)?;
        }
        copied
    }

    /// Returns the files of the table's history that could not be copied.
    fn copy_dirs(
        &mut self,
        held: &Holding,
        mut location: String,
        target: &str,
    ) -> Result<BTreeSet<FilePlace>> {
        self.draft.create_dir(target)?;
        let mut lost = BTreeSet::new();
        for known in &held.dirs {
            for (place, file) in known.files() {
                match self.copy_file(held, &mut location, &place, file, target) {
                    Err(error) if known.is_replaced && error.kind() == ErrorKind::Damaged => {
                        let name = &held.table.name;
                        log::warn!("the backup lacks part of the history of {name}: {error}");
                        lost.insert(place);
                    }
                    copied => copied?,
                }
            }
            for (name, text) in markers::of(&known.entry) {
                self.draft.write(&join(target, &join(&known.path(), name)), text)?;
            }
        }
        self.report.tables += 1;
        Ok(lost)
    }

    /// Follows the table if it turns out to have left `location`.
    fn copy_file(
        &mut self,
        held: &Holding,
        location: &mut String,
        place: &FilePlace,
        file: &FileEntry,
        target: &str,
    ) -> Result<()> {
        loop {
            let dir = self.source.dir.table(location);
            let opened = open_entry(&**dir.storage(), &dir.path_of(place.path()), file);
            let error =
                match opened.and_then(|it| self.draft.copy(&*it, &join(target, place.path()))) {
                    Err(error) if error.kind() == ErrorKind::Damaged => error,
                    copied => return copied.map(|()| self.count(file.checksums.size)),
                };
            match self.source.whereabouts(held)? {
                elsewhere if elsewhere != *location => *location = elsewhere,
                _ if dir.exists()? => return Err(error),
                _ => return Err(dir.missing_table(&held.table.name)),
            }
        }
    }

    fn count(&mut self, bytes: u64) {
        self.report.files += 1;
        self.report.bytes += bytes;
    }

    /// A folder outside the warehouse is the user's, and may be of any size. Another writer's table may
    /// change while it is copied.
    fn copy_plain(&mut self, table: &TableDef) -> Result<()> {
        let (storage, root) = (self.source.dir.storage(), self.source.dir.path_of(&table.location));
        if root == table.location || table.is_foreign() {
            self.report.not_copied.push(table.name.to_string());
            return Ok(());
        }
        let whole = TableDef { dropped_partitions: BTreeSet::new(), ..table.clone() };
        let files = plain::list_files(&**storage, &root, &whole)?;
        for file in &files {
            let target = self.source.dir.location_of(&file.path);
            // Plain tables may share files.
            if !storage.exists(&self.draft.path_of(&target))? {
                self.draft.copy(&*storage.open(&file.path)?, &target)?;
                self.count(file.size);
            }
        }
        let filled = BTreeSet::from_iter(files.iter().map(|file| file.partition.as_str()));
        let partitions = plain::list_partitions(&**storage, &root, &whole)?;
        for empty in
            partitions.iter().map(String::as_str).chain([""]).filter(|it| !filled.contains(it))
        {
            self.draft.create_dir(&join(&table.location, empty))?;
        }
        self.report.tables += 1;
        Ok(())
    }
}
