//! The small files that tell Hive what an ORC directory is. Skep does not read them, and the manifest
//! does not list them, since they follow from what it does list.

use skep_core::{DirEntry, DirKind, DirName, FileEntry, Result, bail, join};

use crate::TableDir;
use crate::table_dir::parent_of;

/// A file's name and its bytes.
pub type Marker = (&'static str, &'static [u8]);

const ACID_VERSION: Marker = ("_orc_acid_version", b"2");
const COMPACTED: Marker =
    ("_metadata_acid", br#"{"thisFileVersion":"0","dataFormat":"compacted"}"#);

pub(crate) fn needed(name: &DirName, is_compacted: bool, files: &[FileEntry]) -> Vec<Marker> {
    // By the names, since a replaced directory may be from before the table had its present format.
    let is_acid_orc =
        |file: &FileEntry| file.name.starts_with("bucket_") && !file.name.contains('.');
    let is_unsuffixed_base = name.kind == DirKind::Base && name.visibility.is_none();
    let version = files.iter().any(is_acid_orc).then_some(ACID_VERSION);
    version.into_iter().chain((is_compacted && is_unsuffixed_base).then_some(COMPACTED)).collect()
}

/// Those that a committed directory has. An adopted one's are its writer's business.
pub fn of(dir: &DirEntry) -> Vec<Marker> {
    if dir.adopted.is_some() {
        return Vec::new();
    }
    needed(&dir.name, dir.compacted_by.is_some(), &dir.files)
}

/// Those that are missing or altered, each with its path in the table.
pub fn damaged(
    table: &TableDir,
    partition: &str,
    dir: &DirEntry,
) -> Result<Vec<(String, &'static [u8])>> {
    let mut damaged = Vec::new();
    for (name, text) in of(dir) {
        let path = join(partition, &format!("{}/{name}", dir.name));
        if table.read_file(&path)?.as_deref() != Some(text) {
            damaged.push((path, text));
        }
    }
    Ok(damaged)
}

/// Writes a damaged one again, durably.
pub fn restore(table: &TableDir, path: &str, text: &[u8]) -> Result<()> {
    let dir = parent_of(path);
    if table.is_linked(dir)? {
        bail!(
            Invalid,
            "{} is reached through a link, and Skep writes only inside a table's directory",
            table.path_of(dir)
        );
    }
    table.storage().remove_file(&table.path_of(path))?;
    table.write_file(path, text)?;
    table.storage().sync_dir(&table.path_of(dir))
}
