//! Writes the files that rode in their commit records. `skep-txn/src/redo.rs` has the protocol.

use skep_core::{Result, bail};
use skep_layout::TableDir;
use skep_txn::KnownDir;

/// Writes the redo of these directories to their files, durably.
pub(crate) fn write_redo(table: &TableDir, dirs: &[KnownDir]) -> Result<()> {
    let paths = Vec::from_iter(dirs.iter().map(KnownDir::path));
    for (dir, path) in dirs.iter().zip(&paths) {
        if table.is_linked(path)? {
            let path = table.path_of(path);
            bail!(
                Invalid,
                "{path} is reached through a link, and Skep writes only inside a table's directory"
            );
        }
        let is_new = table.create_dirs(path)?;
        for (place, file) in dir.files() {
            let Some(redo) = &file.redo else { continue };
            // What an earlier attempt has left may be torn, or only in memory.
            if !is_new {
                table.storage().remove_file(&table.path_of(place.path()))?;
            }
            table.write_file(place.path(), redo)?;
        }
    }
    table.sync_with_ancestors(paths.iter().map(String::as_str))
}
