//! SET LOCATION: pointing a table at the place to which someone has moved or copied its files.

use std::collections::BTreeSet;
use std::sync::Arc;

use skep_core::{Ownership, Result, TableDef, TableId, TableKind, WriteId, bail};
use skep_layout::{DELTA_DIRS, HIDDEN_DIR, TableDir, Title};
use skep_metastore::remote::Errand;
use skep_reader::plain;
use skep_storage::open_entry;
use skep_txn::{Inventory, KnownDir, Site};

use crate::alone::Alone;
use crate::connection::Connection;
use crate::survey::{Found, survey};

impl Connection {
    /// Gives the table this directory, which must hold its files. No file is moved.
    pub fn set_location(self: &Arc<Self>, id: TableId, path: &str) -> Result<()> {
        let location = self.location_of(path)?;
        let alone = Alone { retries: true, ..Alone::DDL };
        let (before, _) = self.run_alone(id, alone, |txn| {
            let before = txn.table(id)?;
            txn.alter_table(id, "SET LOCATION", |table| self.relocated(table, &location))?;
            Ok(before)
        })?;
        self.forget_if_theirs(&before);
        // The table has moved whatever becomes of this.
        self.give_up(&before, &location).unwrap_or_else(|error| log::warn!("{error}"));
        Ok(())
    }

    /// Takes the table's name off the directory that it was copied from, so that it can be reclaimed.
    fn give_up(&self, before: &TableDef, location: &str) -> Result<()> {
        let is_left = before.kind.is_transactional()
            && self.dir.real_path(&before.location) != self.dir.real_path(location)
            && self.dir.title_to(before.id, &before.location, Ownership::External)? == Title::Ours;
        if is_left { self.dir.release(&before.location) } else { Ok(()) }
    }

    fn relocated(&self, table: &TableDef, location: &str) -> Result<TableDef> {
        if table.kind == TableKind::View {
            bail!(Invalid, "{} is a view, and has no files", table.name);
        }
        let (dir, path) = (self.dir.table(location), self.dir.path_of(location));
        let mut moved = TableDef { location: location.into(), ..table.clone() };
        self.after_cleaning(|| self.check_place(&moved))?;
        if table.kind == TableKind::Plain {
            moved.claimed_by = self.dir.claim_on(location);
            if table.is_foreign() {
                return self.latest_foreign(&moved).map(|_| moved);
            }
            return plain::list_files(&**dir.storage(), &path, table).map(|_| moved);
        }
        if let Title::Theirs(owner, warehouse) =
            self.dir.title_to(table.id, location, Ownership::External)?
            && owner != table.id
        {
            bail!(
                AlreadyExists,
                "{path} belongs to another table, of the warehouse at {warehouse}"
            );
        }
        let mut inventory = self.metastore.inventory(table.id)?;
        // Or a cleaner could write it to the old directory after the new one has been checked.
        if inventory.dirs.iter().any(|dir| dir.entry.redo_bytes() > 0)
            && let Ok(old) = self.dir.owned_table(table.id, &inventory.site.location)
            && old.exists()?
        {
            self.run_errand(Errand::WriteRedo(table.id))?;
            inventory = self.metastore.inventory(table.id)?;
        }
        self.check_holds(location, &inventory.site, &inventory.dirs, inventory.last_write_id)?;
        let is_home = location == table.location
            && self.dir.title_to(table.id, location, table.ownership)? == Title::Ours;
        let stranger = if is_home { None } else { first_stranger(table, &dir, &inventory)? };
        if let Some(stranger) = &stranger
            && inventory.dirs.iter().all(|dir| dir.is_replaced)
            && self.dir.title_to(table.id, location, Ownership::External)? != Title::Ours
        {
            bail!(Invalid, "{} has no files, and {stranger} is not one of its own", table.name);
        }
        let database = self.metastore.database(table.name.database.clone())?;
        let parent = path.rsplit_once('/').map(|(parent, _)| parent);
        let is_with_database = parent == Some(&self.dir.real_path(&database.location));
        // DROP must remove neither a folder of the user's choosing nor the user's files.
        if !is_home && (stranger.is_some() || !is_with_database) {
            moved.ownership = Ownership::External;
        }
        self.dir.claim(table.id, location, moved.ownership).map(|()| moved)
    }

    /// Fails unless the live ones of `dirs` are at `location`, and no later write is.
    pub(super) fn check_holds(
        &self,
        location: &str,
        site: &Site,
        dirs: &[KnownDir],
        last_write_id: WriteId,
    ) -> Result<()> {
        let dir = self.dir.table(location);
        for known in dirs.iter().filter(|known| !known.is_replaced) {
            for file in &known.entry.files {
                let path = file.path(&known.partition, known.entry.name);
                // The last block holds the footer, which tells one table's file from another's.
                let size = file.checksums.size;
                open_entry(&**dir.storage(), &dir.path_of(&path), file)
                    .and_then(|file| file.read(size.saturating_sub(1)..size))
                    .map_err(|why| {
                        why.context(format!("{} does not hold the table's files", dir.path_of("")))
                    })?;
            }
        }
        let mut found = survey(&dir, &site.layouts)?.into_iter();
        match found.find(|found| found.name.is_some_and(|name| name.last > last_write_id)) {
            Some(newer) => bail!(
                Invalid,
                "{} was written after this record of the table was made, and its rows would be lost",
                dir.path_of(&newer.path)
            ),
            None => Ok(()),
        }
    }
}

/// The path of something in `dir` that the table did not write.
fn first_stranger(
    table: &TableDef,
    dir: &TableDir,
    inventory: &Inventory,
) -> Result<Option<String>> {
    let known = inventory.dirs.iter().flat_map(KnownDir::paths);
    let mut known = BTreeSet::from_iter(known.chain([HIDDEN_DIR.into()]));
    if table.is_delta && skep_delta::check_no_other_writer(dir).is_ok() {
        known.extend(DELTA_DIRS.map(String::from));
    }
    // Names alone do not tell an aborted write from another table's committed one.
    let is_recognised = inventory.dirs.iter().any(|dir| !dir.is_replaced);
    let is_own = |found: &Found| {
        known.contains(&found.path) || (is_recognised && found.is_in_flight(inventory))
    };
    let stranger = survey(dir, &inventory.site.layouts)?.into_iter().find(|found| !is_own(found));
    Ok(stranger.map(|found| dir.path_of(&found.path)))
}
