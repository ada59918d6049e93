//! The files and partitions of a plain table whose definition is known.

use std::collections::BTreeSet;

use skep_core::{Column, Listed, Millis, PartitionPath, Result, Storage, TableDef, bail};
use skep_layout::plain::folder::{is_draft, is_founding_draft, is_of_column, own_spelling};

use super::walk::{Found, Visitor, is_placeholder, walk};

/// A data file of a plain table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlainFile {
    /// Its partition as Skep spells it, such as `month=1`, also where the folder is `Month=01`.
    pub partition: PartitionPath,
    /// Its absolute path.
    pub path: String,
    /// Its size in bytes.
    pub size: u64,
    /// When it was last written, or 0 if that is not known.
    pub modified: Millis,
    /// Whether it is a symbolic link, or a folder between the root and it is one.
    pub via_link: bool,
}

impl PlainFile {
    pub(super) fn new(file: Found<'_>, partition: PartitionPath) -> Self {
        let Found { entry, path, via_link, .. } = file;
        Self { partition, path, size: entry.size, modified: entry.modified, via_link }
    }
}

/// The data files of the table at `root`, which is a folder or one file, folder by folder.
pub fn list_files(storage: &dyn Storage, root: &str, table: &TableDef) -> Result<Vec<PlainFile>> {
    Ok(Listing::of(storage, root, table)?.files)
}

/// A folder in which a plain table looks for files.
pub struct PlainFolder {
    /// Its absolute path.
    pub path: String,
    /// The unfinished files of inserts that are running or were killed.
    pub drafts: Vec<Listed>,
}

/// The table's folders that are behind no link, each before those within it.
pub fn list_folders(
    storage: &dyn Storage,
    root: &str,
    table: &TableDef,
) -> Result<Vec<PlainFolder>> {
    Ok(Listing::of(storage, root, table)?.folders)
}

/// The partitions that have a folder, even an empty one, and were not dropped. One that an unfinished
/// insert has made does not count. They are in order, and spelt as in [`PlainFile::partition`]. A table with no partition columns has none.
pub fn list_partitions(
    storage: &dyn Storage,
    root: &str,
    table: &TableDef,
) -> Result<Vec<PartitionPath>> {
    Ok(Listing::of(storage, root, table)?.partitions.into_iter().collect())
}

struct Listing<'a> {
    table: &'a TableDef,
    columns: Vec<&'a Column>,
    /// Skep's spelling of the folders last entered, as far as they are partition folders.
    levels: Vec<String>,
    files: Vec<PlainFile>,
    folders: Vec<PlainFolder>,
    partitions: BTreeSet<PartitionPath>,
    /// The partition whose folder has just been entered.
    entered: Option<PartitionPath>,
}

impl<'a> Listing<'a> {
    fn of(storage: &dyn Storage, root: &str, table: &'a TableDef) -> Result<Self> {
        let (levels, files, folders, partitions, entered) = Default::default();
        let columns = table.partition_columns().collect();
        let mut listing = Self { table, columns, levels, files, folders, partitions, entered };
        walk(storage, root, &mut listing)?;
        Ok(listing)
    }
}

impl Visitor for Listing<'_> {
    fn enter(&mut self, folder: &Found<'_>) -> Result<bool> {
        let (name, depth) = (&folder.entry.name, folder.folders.len());
        self.levels.truncate(depth);
        let column = self.columns.get(depth).filter(|_| self.levels.len() == depth);
        let Some(column) = column.filter(|column| is_of_column(name, column)) else {
            return Ok(!name.starts_with('_'));
        };
        self.levels.push(own_spelling(name, column).map_err(|why| why.context(&folder.path))?);
        let partition = self.levels.join("/");
        if self.table.dropped_partitions.contains(&partition) {
            return Ok(false);
        }
        self.entered = (self.levels.len() == self.columns.len()).then_some(partition);
        Ok(true)
    }

    fn look(&mut self, path: &str, entries: &[Listed], via_link: bool) {
        let drafts = entries.iter().filter(|entry| !entry.is_dir && is_draft(&entry.name));
        let drafts = Vec::from_iter(drafts.cloned());
        let is_unborn =
            drafts.len() == entries.len() && drafts.iter().any(|it| is_founding_draft(&it.name));
        self.partitions.extend(self.entered.take().filter(|_| !is_unborn));
        self.folders.extend((!via_link).then(|| PlainFolder { path: path.into(), drafts }));
    }

    fn file(&mut self, file: Found<'_>) -> Result<()> {
        self.levels.truncate(file.folders.len());
        match self.columns.get(self.levels.len()) {
            None => self.files.push(PlainFile::new(file, self.levels.join("/"))),
            Some(_) if is_placeholder(&file.path, file.entry.size) => {}
            Some(column) => bail!(
                Invalid,
                "{} is in no partition of {}: a folder '{}=…' was expected",
                file.path,
                self.table.name,
                column.name
            ),
        }
        Ok(())
    }
}
