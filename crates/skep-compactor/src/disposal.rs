//! The cleaner's last work on a dropped table. Every step can be repeated after a crash.
//!
//! What is found to be gone may have been removed by an attempt that did not get to sync. So that is
//! synced again before the table is forgotten, or a power cut would bring back files that nobody knows.

use std::collections::BTreeSet;
use std::sync::Arc;

use skep_core::{ErrorKind, Format, Ownership, Result, Storage, TableDef, TableId, join, overlap};
use skep_layout::plain::folder::staged_drafts;
use skep_layout::{DELTA_DIRS, HIDDEN_DIR, TableDir, Title, WarehouseDir, partition};
use skep_metastore::Metastore;
use skep_reader::ScanRequest;
use skep_reader::plain::{PlainFile, PlainFolder, list_files, list_folders, plan_plain_scan};
use skep_txn::{Cleaned, Disposal, Garbage, PortableManifest, Shelf};

use crate::cleaner::remove_dirs;

pub(crate) fn dispose(
    warehouse: &WarehouseDir,
    metastore: &Metastore,
    garbage: &Garbage,
    disposal: &Disposal,
) -> Result<Cleaned> {
    let (table, location) = (garbage.table, &garbage.site.location);
    let (dir, trash) = (warehouse.table(location), WarehouseDir::trash_location(table));
    let is_in_trash = warehouse.is_in_trash(table, location)?;
    if !is_in_trash && !dir.is_s3() && matches!(disposal, Disposal::Expire | Disposal::Remove) {
        warehouse.sync_nearest(&trash)?;
    }
    let ownership = match disposal {
        Disposal::Forget => return Ok(Cleaned::Wholly),
        Disposal::PurgeFiles(def) => {
            return purge_files(warehouse, metastore, def).map(|()| Cleaned::Wholly);
        }
        Disposal::Expire | Disposal::Remove if is_in_trash => {
            return warehouse.remove_dir(&trash).map(|()| Cleaned::Wholly);
        }
        Disposal::Expire => return Ok(Cleaned::Wholly),
        Disposal::Trash if is_in_trash => {
            return warehouse.finish_move(location, &trash).map(|()| Cleaned::NotFound);
        }
        Disposal::Trash | Disposal::Release(Some(_)) if !dir.exists()? => {
            return Ok(Cleaned::NotFound);
        }
        Disposal::Trash | Disposal::Remove => Ownership::Managed,
        Disposal::Release(_) | Disposal::PurgeDirs(_) => Ownership::External,
    };
    match (warehouse.title_to(table, location, ownership)?, disposal) {
        // Moving or removing the directory would take the other table's files with it.
        (Title::Ours, Disposal::Remove) if is_shared(warehouse, metastore, table, location)? => {}
        (Title::Ours, Disposal::Trash)
            if dir.is_s3() || is_shared(warehouse, metastore, table, location)? =>
        {
            return remove_dirs(&dir, garbage).map(|()| Cleaned::Shelved(Shelf::InPlace));
        }
        (Title::Ours, Disposal::Remove) => warehouse.remove_dir(location)?,
        (Title::Ours, Disposal::Trash) => {
            remove_dirs(&dir, garbage)?;
            return match warehouse.move_dir(location, &trash) {
                Err(error) if error.kind() == ErrorKind::Invalid => {
                    Ok(Cleaned::Shelved(Shelf::InPlace))
                }
                moved => moved.map(|()| Cleaned::Shelved(Shelf::Away)),
            };
        }
        (Title::Ours, Disposal::Release(manifest)) => {
            remove_dirs(&dir, garbage)?;
            match manifest {
                Some(manifest) => warehouse.set_manifest(location, Some(&manifest.encode()?))?,
                None => remove_empty_partitions(&dir, &garbage.site.layouts)?,
            }
            warehouse.release(location)?;
        }
        (Title::Ours, Disposal::PurgeDirs(manifest)) => purge_dirs(warehouse, garbage, manifest)?,
        (Title::Unfinished | Title::Unclaimed, Disposal::Remove | Disposal::Release(None))
            if dir.exists()? =>
        {
            warehouse.release(location)?
        }
        // An earlier attempt may have been stopped just after removing the owner file.
        (Title::Unclaimed, Disposal::PurgeDirs(_)) if dir.exists()? => vacate(warehouse, location)?,
        // Its records may be all that can make sense of its files, so they are kept for UNDROP.
        (_, Disposal::Trash | Disposal::Release(Some(_)))
            if !has_manifest(warehouse, disposal, location)? =>
        {
            return Ok(Cleaned::NotFound);
        }
        (Title::Unclaimed, _) => warehouse.sync_nearest(&join(location, HIDDEN_DIR))?,
        _ => {}
    }
    Ok(Cleaned::Wholly)
}

/// Whether a link has come to lead another table into this one's directory, or around it.
fn is_shared(
    warehouse: &WarehouseDir,
    metastore: &Metastore,
    table: TableId,
    location: &str,
) -> Result<bool> {
    let path = warehouse.real_path(location);
    let mut others = metastore.tenancies()?.into_iter().filter(|other| other.table != table);
    Ok(others.any(|other| overlap(&warehouse.real_path(&other.site.location), &path)))
}

/// Whether an earlier attempt got as far as leaving this very manifest.
fn has_manifest(warehouse: &WarehouseDir, disposal: &Disposal, location: &str) -> Result<bool> {
    let Disposal::Release(Some(ours)) = disposal else { return Ok(false) };
    let found = warehouse.manifest_at(location)?;
    Ok(found.is_some_and(|(_, bytes)| {
        PortableManifest::decode(&bytes).is_ok_and(|it| it.dirs == ours.dirs)
    }))
}

fn purge_dirs(
    warehouse: &WarehouseDir,
    garbage: &Garbage,
    manifest: &PortableManifest,
) -> Result<()> {
    let (location, dir) = (&garbage.site.location, warehouse.table(&garbage.site.location));
    warehouse.set_manifest(location, None)?;
    // An adopted log is one of the files that the table found.
    if manifest.table.is_delta && (manifest.table.mapping.is_none() || garbage.site.cleans_adopted)
    {
        dir.remove("", DELTA_DIRS.map(String::from))?;
    }
    remove_dirs(&dir, garbage)?;
    if garbage.site.cleans_adopted {
        dir.remove_adopted(manifest.dirs.iter().filter_map(|known| known.entry.adopted.as_ref()))?;
    }
    for dirs in manifest.dirs.chunk_by(|a, b| a.partition == b.partition) {
        let own = dirs.iter().filter(|known| known.entry.adopted.is_none());
        dir.remove(&dirs[0].partition, own.map(|known| known.entry.name.to_string()))?;
    }
    remove_empty_partitions(&dir, &garbage.site.layouts)?;
    vacate(warehouse, location)
}

/// A crash can leave them, and a new table needs an empty folder.
fn remove_empty_partitions(dir: &TableDir, layouts: &[Vec<String>]) -> Result<()> {
    let is_level = |path: &String| {
        layouts.iter().any(|columns| partition::levels_below(columns, path).is_some())
    };
    let (mut found, mut to_list) = (BTreeSet::new(), vec![String::new()]);
    while let Some(parent) = to_list.pop() {
        let entries =
            dir.list(&parent)?.into_iter().flatten().filter(|it| it.is_dir && !it.is_link);
        to_list.extend(entries.map(|entry| join(&parent, &entry.name)).filter(is_level));
        found.insert(parent);
    }
    for path in found.iter().rev().filter(|path| !path.is_empty()) {
        dir.storage().remove_empty_dir(&dir.path_of(path))?;
    }
    // Before the owner file goes, after which they would be nobody's.
    dir.storage().sync_dir(&dir.path_of(""))
}

/// Gives up a directory, and removes it if nothing of the user's is in it.
fn vacate(warehouse: &WarehouseDir, location: &str) -> Result<()> {
    let (storage, path) = (warehouse.storage(), warehouse.path_of(location));
    warehouse.release(location)?;
    storage.remove_empty_dir(&path)?;
    sync_parent(&**storage, &path)
}

/// Removes the files that the table read, their writers' markers and drafts, and the folders that are
/// then empty.
fn purge_files(warehouse: &WarehouseDir, metastore: &Metastore, table: &TableDef) -> Result<()> {
    let (storage, root) = (warehouse.storage(), warehouse.path_of(&table.location));
    // A link put there since leads to someone else's files.
    let is_linked = storage.resolve(&root).ok().as_ref() != Some(&root);
    if is_linked || is_shared(warehouse, metastore, table.id, &table.location)? {
        return Ok(());
    }
    if !storage.exists(&root)? {
        return warehouse.sync_nearest(&table.location);
    }
    let files =
        match warehouse.check_claim(table).and_then(|()| readable_files(storage, &root, table)) {
            Err(error) if !matches!(error.kind(), ErrorKind::Io | ErrorKind::Interrupted) => {
                log::warn!("the files of the dropped table {} are kept: {error}", table.name);
                return Ok(());
            }
            files => files?,
        };
    // Not only those of the files: an earlier attempt may have emptied some.
    let folders = list_folders(&**storage, &root, table)?;
    staged_drafts(&**storage, &root)?.iter().try_for_each(|path| storage.abort_upload(path))?;
    for file in files.iter().filter(|file| !file.via_link) {
        storage.remove_file(&file.path)?;
        if file.path == root {
            return sync_parent(&**storage, &root);
        }
        let Some((folder, name)) = file.path.rsplit_once('/') else { continue };
        storage.remove_file(&join(folder, &format!(".{name}.crc")))?;
    }
    for PlainFolder { path: folder, drafts } in folders.iter().rev() {
        for name in drafts.iter().map(|it| it.name.as_str()).chain(["_SUCCESS", "._SUCCESS.crc"]) {
            storage.remove_file(&join(folder, name))?;
        }
        if !storage.remove_empty_dir(folder)? {
            storage.sync_dir(folder)?;
        }
    }
    sync_parent(&**storage, &root)
}

/// A file that the table cannot read is not the table's, and casts doubt on the rest.
fn readable_files(
    storage: &Arc<dyn Storage>,
    root: &str,
    table: &TableDef,
) -> Result<Vec<PlainFile>> {
    let files = list_files(&**storage, root, table)?;
    let plan = plan_plain_scan(storage.clone(), root, table, &ScanRequest::default())?;
    // Planning has read the footers, and a CSV file has none.
    for split in plan.splits.iter().filter(|_| table.format == Format::Csv) {
        split.open(&plan.context)?.next().transpose()?;
    }
    Ok(files)
}

#[track_caller]
fn sync_parent(storage: &dyn Storage, path: &str) -> Result<()> {
    storage.sync_dir(&path[..path.rfind('/').map_or(0, |slash| slash + 1)])
}
