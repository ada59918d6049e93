//! Walks a table's directory. Names that start with `_` or `.` are never data.

use std::collections::{BTreeMap, BTreeSet};

use skep_core::{
    DirKind, DirName, Listed, PartitionPath, Result, Storage, bail, error, fold_case, join,
};
use skep_layout::{Candidate, Selection, partition};

use super::file_name::{FileName, SIDE_FILE_SUFFIX};

const VERSION_FILE: &str = "_orc_acid_version";
const METADATA_FILE: &str = "_metadata_acid";
const MAX_METADATA_BYTES: u64 = 64 * 1024;
/// Ends a walk that links lead in a circle.
const MAX_DEPTH: usize = 32;

/// A partition, or the whole of a table that has none.
#[derive(Debug)]
pub struct Unit {
    /// Relative to the table, unless a metastore has placed it.
    pub path: PartitionPath,
    /// The absolute path of its directory.
    pub dir: String,
    /// Its bases, deltas and delete deltas.
    pub dirs: Vec<ListedDir>,
    /// The files outside those, by path.
    pub originals: Vec<ListedFile>,
}

/// A base, delta or delete_delta directory.
#[derive(Debug)]
pub struct ListedDir {
    /// Its name as it is spelt, which need not be padded.
    pub path: String,
    /// Its name as it is parsed.
    pub name: DirName,
    pub(super) compacted: bool,
    /// Its data files at any depth, by path.
    pub files: Vec<ListedFile>,
}

/// A data file.
#[derive(Debug)]
pub struct ListedFile {
    /// Relative to its unit.
    pub path: String,
    /// Its size in bytes.
    pub size: u64,
    /// Whether a streaming writer's side file lies next to it.
    pub(super) has_side_file: bool,
}

impl Candidate for ListedDir {
    fn dir_name(&self) -> DirName {
        self.name
    }

    fn is_marked_compacted(&self) -> bool {
        self.compacted
    }
}

impl Unit {
    /// The original files that go with `selection`. Any base replaces them all.
    pub fn originals_to_read(&self, selection: &Selection<'_, ListedDir>) -> &[ListedFile] {
        if selection.base.is_some() { &[] } else { &self.originals }
    }

    /// The names of the partition columns, outermost first.
    pub fn partition_columns(&self) -> impl Iterator<Item = String> {
        let levels = self.path.split('/').filter_map(|level| level.split_once('='));
        levels.map(|(column, _)| partition::unescape(column))
    }

    /// All its data files, read or not.
    pub fn files(&self) -> impl DoubleEndedIterator<Item = &ListedFile> {
        self.originals.iter().chain(self.dirs.iter().flat_map(|dir| &dir.files))
    }

    /// Whether it has no base, no delta and no file with bytes.
    pub fn is_empty(&self) -> bool {
        self.dirs.is_empty() && self.originals.iter().all(|file| file.size == 0)
    }
}

/// The units of the table in the directory `root`, by path. There is at least one, and all have the
/// same partition columns.
pub fn list_table(storage: &dyn Storage, root: &str) -> Result<Vec<Unit>> {
    let mut units = list_units(storage, root)?;
    let columns =
        |unit: &Unit| Vec::from_iter(unit.partition_columns().map(|name| fold_case(&name)));
    // Dropping a partition can leave the empty directories above it.
    let model = units.iter().find(|unit| !unit.is_empty());
    let model = model.or(units.iter().max_by_key(|unit| columns(unit).len()));
    let Some(model) = model.filter(|unit| !unit.path.is_empty() || !unit.is_empty()) else {
        bail!(Invalid, "{root} is not a table: it has no partition, base, delta or data file");
    };
    let wanted = columns(model);
    if let Some(odd) = units.iter().find(|unit| !unit.is_empty() && columns(unit) != wanted) {
        let example = |unit: &Unit| {
            let file = unit.originals.iter().find(|file| file.size > 0).map(|file| &file.path);
            let entry = unit.dirs.first().map(|dir| &dir.path).or(file);
            join(&join(root, &unit.path), entry.map_or("", String::as_str))
        };
        bail!(
            Invalid,
            "{} and {} are not under the same partition columns",
            example(model),
            example(odd)
        );
    }
    units.retain(|unit| columns(unit) == wanted);
    Ok(units)
}

/// `root` and every `column=value` directory below it, by path, whether or not they make a table.
pub fn list_units(storage: &dyn Storage, root: &str) -> Result<Vec<Unit>> {
    let mut units = Vec::new();
    Lister { storage, root, finds_partitions: true }.add_units("", &mut units)?;
    units.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(units)
}

/// The partition `path`, which a metastore says is in the directory `dir`.
pub fn list_partition(storage: &dyn Storage, dir: &str, path: &str) -> Result<Unit> {
    let mut units = Vec::new();
    Lister { storage, root: dir, finds_partitions: false }.add_units("", &mut units)?;
    let unit = units.pop().ok_or_else(|| error!(NotFound, "{dir} does not exist"))?;
    Ok(Unit { path: path.into(), ..unit })
}

struct Lister<'a> {
    storage: &'a dyn Storage,
    root: &'a str,
    /// Whether a `column=value` directory is a partition, or just holds files.
    finds_partitions: bool,
}

fn is_visible(entry: &Listed) -> bool {
    !entry.name.starts_with(['_', '.'])
}

fn has_file(entries: &[Listed], name: &str) -> bool {
    entries.iter().any(|entry| !entry.is_dir && entry.name == name)
}

impl Lister<'_> {
    fn absolute(&self, unit: &str, path: &str) -> String {
        join(&join(self.root, unit), path)
    }

    fn list(&self, unit: &str, path: &str) -> Result<Vec<Listed>> {
        let absolute = self.absolute(unit, path);
        if join(unit, path).matches('/').count() >= MAX_DEPTH {
            bail!(Invalid, "{absolute} is more than {MAX_DEPTH} directories deep in its table");
        }
        self.storage.list(&absolute)
    }

    /// Adds the directory at `path` and every partition below it.
    fn add_units(&self, path: &str, units: &mut Vec<Unit>) -> Result<()> {
        let entries = self.list(path, "")?;
        let (mut dirs, mut others) = (Vec::new(), Vec::new());
        for entry in entries.iter().filter(|entry| is_visible(entry)) {
            if !entry.is_dir {
                others.push(entry.clone());
            // Tested first, since a partition column may be called `base_currency`.
            } else if self.finds_partitions && entry.name.find('=').is_some_and(|at| at > 0) {
                self.add_units(&join(path, &entry.name), units)?;
            } else {
                match DirName::parse(&entry.name)
                    .map_err(|why| why.context(self.absolute(path, &entry.name)))?
                {
                    Some(name) => dirs.push(self.dir(
                        path,
                        &entry.name,
                        name,
                        has_file(&entries, VERSION_FILE),
                    )?),
                    None => others.push(entry.clone()),
                }
            }
        }
        let originals = self.files(path, "", others)?;
        units.push(Unit { path: path.into(), dir: self.absolute(path, ""), dirs, originals });
        Ok(())
    }

    fn dir(
        &self,
        unit: &str,
        path: &str,
        name: DirName,
        unit_has_version: bool,
    ) -> Result<ListedDir> {
        let entries = self.list(unit, path)?;
        let compacted = if name.kind != DirKind::Base {
            false
        } else if has_file(&entries, METADATA_FILE) {
            self.says_compacted(&self.absolute(unit, &join(path, METADATA_FILE)))?
        } else {
            // Before Hive 3 the version file lay beside the base, and only compaction made one.
            // A later LOAD DATA OVERWRITE has no marker either, but other files.
            let is_loaded = |it: &Listed| is_visible(it) && !it.name.starts_with("bucket_");
            unit_has_version && !has_file(&entries, VERSION_FILE) && !entries.iter().any(is_loaded)
        };
        Ok(ListedDir {
            path: path.into(),
            name,
            compacted,
            files: self.files(unit, path, entries)?,
        })
    }

    fn says_compacted(&self, path: &str) -> Result<bool> {
        let file = self.storage.open(path)?;
        let text = file.read(0..file.size().min(MAX_METADATA_BYTES))?;
        let json: serde_json::Value = serde_json::from_slice(&text)
            .map_err(|why| error!(Damaged, "{path} is not JSON: {why}"))?;
        match (json["thisFileVersion"].as_str(), json["dataFormat"].as_str()) {
            (Some("0"), Some("compacted")) => Ok(true),
            (Some("0"), Some("truncated" | "dropped")) => Ok(false),
            _ => bail!(Invalid, "{path} has an unknown 'thisFileVersion' or 'dataFormat'"),
        }
    }

    /// The data files among `entries` of the directory `parent`, and those below them.
    fn files(&self, unit: &str, parent: &str, mut entries: Vec<Listed>) -> Result<Vec<ListedFile>> {
        entries.retain(is_visible);
        let (subdirs, entries): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| entry.is_dir);
        let top = parent.split('/').next().unwrap_or_default();
        let mut files = data_files(parent, &entries, matches!(DirName::parse(top), Ok(Some(_))));
        for subdir in subdirs {
            let path = join(parent, &subdir.name);
            if matches!(DirName::parse(&subdir.name), Ok(Some(_))) {
                bail!(
                    Invalid,
                    "{} is not a table: {} lies neither directly in it nor in a partition",
                    self.root,
                    self.absolute(unit, &path)
                );
            }
            files.extend(self.files(unit, &path, self.list(unit, &path)?)?);
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }
}

/// Pairs one directory's files with their side files, and in a base or a delta keeps the last attempt
/// at each bucket, since all attempts give their rows the same ids.
fn data_files(parent: &str, entries: &[Listed], has_attempts: bool) -> Vec<ListedFile> {
    let (mut sizes, mut streaming) = (BTreeMap::new(), BTreeSet::new());
    for entry in entries {
        match entry.name.strip_suffix(SIDE_FILE_SUFFIX) {
            // The data file is listed even if it is missing, so that reading it fails.
            Some(name) => {
                sizes.entry(name).or_insert(0);
                streaming.insert(name);
            }
            None => drop(sizes.insert(entry.name.as_str(), entry.size)),
        }
    }
    let attempt_of = |name: &str| match FileName::parse(name) {
        FileName::Bucket { bucket, attempt } if has_attempts => Some((bucket, attempt)),
        _ => None,
    };
    let attempts: BTreeSet<_> = sizes.keys().filter_map(|name| attempt_of(name)).collect();
    let mut last_attempts = BTreeMap::new();
    last_attempts.extend(attempts);
    sizes.retain(|name, _| {
        attempt_of(name)
            .is_none_or(|(bucket, attempt)| last_attempts.get(&bucket) == Some(&attempt))
    });
    let file = |(name, size)| ListedFile {
        path: join(parent, name),
        size,
        has_side_file: streaming.contains(name),
    };
    sizes.into_iter().map(file).collect()
}
