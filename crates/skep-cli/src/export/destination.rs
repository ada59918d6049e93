//! Where an export may go, and how it gets there whole or not at all.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fmt, fs, io, process};

use skep::Result;
use skep::internals::Connection;
use skep_core::{Storage, bail, error, join};
use skep_layout::HIDDEN_DIR;
use skep_storage::LocalStorage;

use super::writer::Form;
use crate::failure::Failure;

pub(super) struct Destination {
    /// The file as the user would name it.
    shown: String,
    /// The file, absolute and free of links.
    path: String,
    /// Whether the user named a folder, of which this is to be the only file.
    fills_folder: bool,
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl Destination {
    pub(super) fn is_folder(given: &str) -> bool {
        given.ends_with('/') || Path::new(given).is_dir()
    }

    pub(super) fn new(given: &str, form: Form) -> Result<Self, Failure> {
        // Renaming onto a device or a pipe would replace it.
        if fs::metadata(given).is_ok_and(|it| !it.is_file() && !it.is_dir()) {
            return Err(Failure::Usage(format!(
                "'{given}' is not a file or a folder; - writes to standard output"
            )));
        }
        let (fills_folder, suffix) =
            (Self::is_folder(given), if form.is_gzipped { ".gz" } else { "" });
        let shown = match fills_folder {
            true => join(given, &format!("part-00000.{}{suffix}", form.format.name())),
            false => given.into(),
        };
        Ok(Self { path: LocalStorage.resolve(&shown)?, shown, fills_folder })
    }

    /// The folders that the file will be in, innermost first. They need not exist.
    fn folders(&self) -> impl Iterator<Item = &Path> {
        Path::new(&self.path).ancestors().skip(1)
    }

    /// Refuses a place where the file would change a table, or be mixed with other rows.
    pub(super) fn check(&self, connection: Option<&Connection>) -> Result<()> {
        if let Some(connection) = connection
            && let Some(tenancy) = connection.tenant_of(&self.path)?
        {
            bail!(Invalid, "cannot export to {self}: it would be among the files of {tenancy}");
        }
        // These marks give away the directories of other warehouses too.
        for folder in self.folders() {
            let has = |mark| folder.join(HIDDEN_DIR).join(mark).exists();
            let owner = match (has("metastore"), has("owner") || has("manifest")) {
                (true, _) => "the warehouse",
                (_, true) => "the transactional table",
                _ => continue,
            };
            bail!(
                Invalid,
                "cannot export to {self}: it would be in {owner} at {}",
                folder.display()
            );
        }
        if let Some(file) = self.folders().find(|folder| folder.exists() && !folder.is_dir()) {
            bail!(Invalid, "cannot export to {self}: {} is not a folder", file.display());
        }
        self.check_alone()
    }

    fn check_alone(&self) -> Result<()> {
        let (folder, name) = self.shown.rsplit_once('/').unwrap_or_default();
        if !self.fills_folder || !Path::new(folder).is_dir() {
            return Ok(());
        }
        let entries = LocalStorage.list(folder)?;
        match entries.iter().find(|it| it.name != name && !it.name.starts_with(['.', '_'])) {
            Some(other) => bail!(
                AlreadyExists,
                "{folder}/ already holds {}; give a new or empty folder, or a file's name",
                other.name
            ),
            None => Ok(()),
        }
    }

    /// A hidden name in the nearest folder that exists, so that a failure leaves no new folder either.
    pub(super) fn draft(&self) -> Draft<'_> {
        let folder = self.folders().find(|folder| folder.is_dir()).unwrap_or(Path::new("/"));
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let name = format!(".skep-export-{}-{}.tmp", process::id(), now.as_micros());
        Draft { path: join(&folder.to_string_lossy(), &name), destination: self }
    }
}

/// The file under its temporary name, which is removed if this is dropped.
pub(super) struct Draft<'a> {
    path: String,
    destination: &'a Destination,
}

impl Draft<'_> {
    pub(super) fn path(&self) -> &str {
        &self.path
    }

    fn failed(&self) -> impl Fn(io::Error) -> skep::Error {
        |cause| error!(Io, "cannot write {}: {cause}", self.destination)
    }

    /// Keeps a private file private when it is replaced.
    pub(super) fn take_permissions(&self) -> Result<()> {
        let Ok(replaced) = fs::metadata(&self.destination.path) else { return Ok(()) };
        fs::set_permissions(&self.path, replaced.permissions()).map_err(self.failed())
    }

    /// Gives the file its name durably, and returns its size.
    pub(super) fn publish(self) -> Result<u64> {
        let size = fs::metadata(&self.path).map_err(self.failed())?.len();
        let folders = Vec::from_iter(self.destination.folders());
        let missing = folders.iter().take_while(|folder| !folder.is_dir()).count();
        folders.first().map_or(Ok(()), fs::create_dir_all).map_err(self.failed())?;
        fs::rename(&self.path, &self.destination.path).map_err(self.failed())?;
        for folder in folders.iter().take(missing + 1) {
            LocalStorage.sync_dir(&folder.to_string_lossy())?;
        }
        Ok(size)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
