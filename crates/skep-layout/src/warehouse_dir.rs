//! The warehouse's directory: where tables are, how they take and leave their directories, and the trash.

use std::sync::Arc;

use bytes::Bytes;
use skep_core::{
    ErrorKind, Ownership, Result, Storage, TableId, is_absolute, is_s3, is_within, join,
};
use skep_storage::objects::FOLDER_MARK;
use skep_storage::{AnyStorage, map_requests};

use crate::TableDir;
use crate::table_dir::parent_of;
use crate::title::{OWNER_FILE, has_owner_file};

/// What Skep keeps for itself, in the warehouse and beside the data of a table at a user's location.
pub const HIDDEN_DIR: &str = "_skep";
/// The trash, relative to the warehouse. It holds a directory named after each dropped table's id.
pub const TRASH_DIR: &str = "_skep/trash";
const MANIFEST_FILE: &str = "_skep/manifest";
/// A cleaner may remove the trash or a database's directory whenever it is empty.
const RETRIES: usize = 8;

/// The warehouse's directory, against which table locations resolve.
#[derive(Clone)]
pub struct WarehouseDir {
    storage: Arc<dyn Storage>,
    /// The same, but for a client on another machine, whose disk `storage` refuses.
    own_storage: Arc<dyn Storage>,
    path: String,
    pub(crate) instance: String,
}

impl WarehouseDir {
    /// `path` must be absolute and free of links, so that one warehouse has one path.
    pub fn new(storage: Arc<dyn Storage>, path: String) -> Self {
        Self { own_storage: storage.clone(), storage, instance: path.clone(), path }
    }

    /// Gives it the name by which S3 knows it from its copies.
    pub fn with_instance(self, instance: Option<String>) -> Self {
        Self { instance: instance.unwrap_or(self.instance), ..self }
    }

    /// Keeps a client on another machine from taking the paths of the server's disk for its own.
    pub fn seen_from_afar(self) -> Self {
        Self { storage: Arc::new(AnyStorage::without_disk(self.storage)), ..self }
    }

    /// The same on this process's own disk, for the files that a user names and no table has.
    pub fn on_own_disk(&self) -> Self {
        Self { storage: self.own_storage.clone(), ..self.clone() }
    }

    /// Its path.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The storage that it is in.
    pub fn storage(&self) -> &Arc<dyn Storage> {
        &self.storage
    }

    /// The absolute path of a location.
    pub fn path_of(&self, location: &str) -> String {
        if is_absolute(location) { location.into() } else { join(&self.path, location) }
    }

    /// Where a location leads now. One that ends in a broken link leads nowhere else.
    pub fn real_path(&self, location: &str) -> String {
        let path = self.path_of(location);
        self.storage.resolve(&path).unwrap_or(path)
    }

    /// How a resolved path is stored: relative if it is in the warehouse, which may be moved.
    pub fn location_of(&self, path: &str) -> String {
        let inside = path.strip_prefix(&self.path).filter(|_| is_within(path, &self.path));
        inside.map_or(path, |rest| rest.trim_start_matches('/')).into()
    }

    /// The directory at `location`, for reading.
    pub fn table(&self, location: &str) -> TableDir {
        TableDir::new(self.storage.clone(), self.path_of(location))
    }

    /// Creates a new table's directory durably. `AlreadyExists` if it names an owner already.
    pub fn create_table(&self, table: TableId, location: &str, ownership: Ownership) -> Result<()> {
        let dir = self.table(location);
        if dir.is_s3() {
            return dir.write_file(OWNER_FILE, &self.owner_text(table, location)?);
        }
        self.create_dir(location)?;
        if has_owner_file(location, ownership) {
            self.storage.create_dir(&dir.path_of(HIDDEN_DIR))?;
            dir.write_file(OWNER_FILE, &self.owner_text(table, location)?)?;
            dir.sync_with_ancestors([HIDDEN_DIR])?;
        }
        Ok(())
    }

    /// Makes a directory this table's, whoever's it was.
    pub fn claim(&self, table: TableId, location: &str, ownership: Ownership) -> Result<()> {
        if !is_s3(location) {
            self.create_dir(location)?;
        }
        match has_owner_file(location, ownership) {
            true => self.replace_hidden(location, OWNER_FILE, &self.owner_text(table, location)?),
            false => Ok(()),
        }
    }

    fn replace_hidden(&self, location: &str, name: &str, bytes: &[u8]) -> Result<()> {
        let (dir, draft) = (self.table(location), format!("{name}.new"));
        if dir.is_s3() {
            return self.storage.put_object(&dir.path_of(name), bytes, true);
        }
        self.storage.create_dir(&dir.path_of(HIDDEN_DIR))?;
        self.storage.remove_file(&dir.path_of(&draft))?;
        dir.write_file(&draft, bytes)?;
        self.storage.rename(&dir.path_of(&draft), &dir.path_of(name))?;
        dir.sync_with_ancestors([HIDDEN_DIR])
    }

    /// Creates a directory and those above it, durably.
    pub fn create_dir(&self, location: &str) -> Result<()> {
        match is_s3(location) {
            true => self.storage.put_object(&join(location, FOLDER_MARK), &[], true),
            false => self.create_durably(&self.path_of(location)),
        }
    }

    fn create_durably(&self, path: &str) -> Result<()> {
        let parent = Some(parent_of(path)).filter(|parent| !parent.is_empty()).unwrap_or("/");
        // An earlier attempt may have made it and been stopped before it could sync.
        if parent != "/"
            && !is_within(parent, &self.path)
            && self.table(parent).list("")?.is_some_and(|entries| entries.is_empty())
        {
            self.create_durably(parent)?;
        }
        let mut retries = 0..RETRIES;
        while let Err(error) = self.storage.create_dir(path) {
            let lacks_parent =
                error.kind() == ErrorKind::NotFound && path != self.path && parent != "/";
            if !lacks_parent || retries.next().is_none() {
                return Err(error);
            }
            self.create_durably(parent)?;
        }
        self.storage.sync_dir(parent)?;
        // A database's directory may not have been synced, and until now it could be removed and made again.
        match parent.strip_prefix(&self.path).is_some_and(|rest| rest.starts_with('/')) {
            true => self.create_durably(parent),
            false => Ok(()),
        }
    }

    /// Syncs the directory at `location`, or if it is gone the nearest above it. That makes durable
    /// what an attempt that was stopped has removed there.
    #[track_caller]
    pub fn sync_nearest(&self, location: &str) -> Result<()> {
        if is_s3(location) {
            return Ok(());
        }
        self.table("/").sync_nearest(self.path_of(location).trim_matches('/'))
    }

    /// The manifest that a dropped table left at `location`, with its path.
    pub fn manifest_at(&self, location: &str) -> Result<Option<(String, Bytes)>> {
        let dir = self.table(location);
        Ok(dir.read_file(MANIFEST_FILE)?.map(|bytes| (dir.path_of(MANIFEST_FILE), bytes)))
    }

    /// Leaves a manifest in a table's directory, or removes the one there.
    pub fn set_manifest(&self, location: &str, manifest: Option<&[u8]>) -> Result<()> {
        match manifest {
            Some(bytes) => self.replace_hidden(location, MANIFEST_FILE, bytes),
            None => self.storage.remove_file(&self.table(location).path_of(MANIFEST_FILE)),
        }
    }

    /// Takes the owner's name off a directory.
    pub fn release(&self, location: &str) -> Result<()> {
        let dir = self.table(location);
        self.storage.remove_file(&dir.path_of(OWNER_FILE))?;
        let is_gone = self.storage.remove_empty_dir(&dir.path_of(HIDDEN_DIR))?;
        dir.sync_with_ancestors([if is_gone { "" } else { HIDDEN_DIR }])
    }

    /// Removes a directory and all in it, following no link. A database's directory in the warehouse
    /// goes with its last table.
    pub fn remove_dir(&self, location: &str) -> Result<()> {
        let (parent, name) = location.rsplit_once('/').unwrap_or(("", location));
        if !is_absolute(location) {
            return self.table("").remove_wherever(parent, &[name.into()]);
        }
        // The owner file goes last, or the rest would be nobody's after a crash.
        let dir = self.table(location);
        let entries = dir.list("")?.into_iter().flatten().filter(|it| it.name != HIDDEN_DIR);
        map_requests(location, &Vec::from_iter(entries), |entry| dir.remove_entry(entry))?;
        self.storage
            .unfinished_uploads(location)?
            .iter()
            .try_for_each(|it| self.storage.abort_upload(it))?;
        dir.sync_with_ancestors([""])?;
        self.table(&format!("{parent}/")).remove_wherever("", &[name.into()])
    }

    /// Where a dropped table's directory goes.
    pub fn trash_location(table: TableId) -> String {
        format!("{TRASH_DIR}/{}", table.0)
    }

    /// Whether a dropped table, last at `location`, is in the trash. One in S3 waits where it is.
    pub fn is_in_trash(&self, table: TableId, location: &str) -> Result<bool> {
        Ok(!is_s3(location) && self.table(&Self::trash_location(table)).exists()?)
    }

    /// Moves a directory durably. `Invalid` if that would cross to another file system.
    pub fn move_dir(&self, from: &str, to: &str) -> Result<()> {
        let target = self.path_of(to);
        let mut retries = 0..RETRIES;
        loop {
            self.create_durably(parent_of(&target))?;
            match self.storage.rename(&self.path_of(from), &target) {
                Err(error) if error.kind() == ErrorKind::NotFound && retries.next().is_some() => {}
                moved => return moved.and_then(|()| self.finish_move(from, to)),
            }
        }
    }

    /// The part of [`move_dir`](Self::move_dir) that follows the renaming. It can be repeated.
    pub fn finish_move(&self, from: &str, to: &str) -> Result<()> {
        let [source, target] =
            [from, to].map(|location| format!("{}/", parent_of(&self.path_of(location))));
        self.sync_nearest(&target)?;
        self.sync_nearest(&source)?;
        if !is_absolute(from) {
            self.storage.remove_empty_dir(source.trim_end_matches('/'))?;
        }
        Ok(())
    }
}
