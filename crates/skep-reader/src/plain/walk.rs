//! Walks a plain table's folder, past the names that are never data.

use skep_core::{ErrorKind, Listed, Result, Storage, bail, is_s3, join};
use skep_layout::plain::folder::check_is_plain;

/// Ends a walk that links lead in a circle.
const MAX_DEPTH: usize = 32;
/// Hadoop's shell copies a file under its name with this at the end.
const COPYING_SUFFIX: &str = "._COPYING_";

/// A file or a folder that the walk has come to.
pub(super) struct Found<'a> {
    /// The names of the folders between the root and it.
    pub(super) folders: &'a [String],
    pub(super) entry: &'a Listed,
    pub(super) path: String,
    /// Whether it or one of those folders is a link.
    pub(super) via_link: bool,
}

/// Decides which folders are entered, and is given their files.
pub(super) trait Visitor {
    /// Whether to enter a folder. It is asked of those whose names start with `_` too.
    fn enter(&mut self, folder: &Found<'_>) -> Result<bool>;

    /// Is shown all that is in the root, or in the folder just entered, hidden names too.
    fn look(&mut self, _path: &str, _entries: &[Listed], _via_link: bool) {}

    fn file(&mut self, file: Found<'_>) -> Result<()>;
}

/// Visits what is under `root` in the order of names, or `root` itself if it is a file.
pub(super) fn walk(storage: &dyn Storage, root: &str, visitor: &mut dyn Visitor) -> Result<()> {
    let error = match storage.list(root) {
        Ok(entries) => {
            return Walk { storage, visitor, folders: Vec::new() }.visit(root, &entries, false);
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            // An object store says the same of a file.
            if !is_s3(root) || !storage.has_file(root)? {
                bail!(NotFound, "{root} does not exist");
            }
            let name = root.rsplit('/').next().unwrap_or(root).into();
            let size = storage.open(root)?.size();
            let entry = &Listed { name, is_dir: false, is_link: false, size, modified: 0 };
            return visitor.file(Found { folders: &[], entry, path: root.into(), via_link: false });
        }
        Err(error) => error,
    };
    let (parent, name) = root.split_at(root.rfind('/').map_or(0, |slash| slash + 1));
    let siblings = storage.list(parent).unwrap_or_default();
    let entry = siblings.iter().find(|entry| entry.name == name && !entry.is_dir).ok_or(error)?;
    visitor.file(Found { folders: &[], entry, path: root.into(), via_link: entry.is_link })
}

struct Walk<'a> {
    storage: &'a dyn Storage,
    visitor: &'a mut dyn Visitor,
    folders: Vec<String>,
}

impl Walk<'_> {
    fn visit(&mut self, path: &str, entries: &[Listed], via_link: bool) -> Result<()> {
        check_is_plain(path, entries)?;
        if self.folders.len() >= MAX_DEPTH {
            bail!(Invalid, "{path} is {MAX_DEPTH} folders deep; does a link lead in a circle?");
        }
        self.visitor.look(path, entries, via_link);
        for entry in entries.iter().filter(|entry| !entry.name.starts_with('.')) {
            let (path, via_link) = (join(path, &entry.name), via_link || entry.is_link);
            let found = Found { folders: &self.folders, entry, path, via_link };
            if !entry.is_dir {
                if !entry.name.starts_with('_') && !entry.name.ends_with(COPYING_SUFFIX) {
                    self.visitor.file(found)?;
                }
            } else if self.visitor.enter(&found)? {
                let path = found.path;
                self.folders.push(entry.name.clone());
                self.visit(&path, &self.storage.list(&path)?, via_link)?;
                self.folders.pop();
            }
        }
        Ok(())
    }
}

/// Whether it is a file such as Hive leaves for a task with no rows, or an object store for a
/// folder. An empty file with an extension is more likely one that was cut short.
pub(super) fn is_placeholder(path: &str, size: u64) -> bool {
    size == 0 && !path.rsplit('/').next().unwrap_or(path).contains('.')
}
