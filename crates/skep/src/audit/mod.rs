//! Files that no table has, and tables that have no files.
//!
//! Directories are listed before the metastore is asked about them. Whatever a writer has created by
//! then is on record by then, so work in flight is never taken for an orphan.

mod reclaim;

use std::collections::BTreeSet;

use skep_core::{
    ErrorKind, Listed, Ownership, Result, TableDef, TableId, TableKind, is_s3, is_within, join,
    overlap,
};
use skep_layout::plain::folder::staged_drafts;
use skep_layout::{TRASH_DIR, Title};
use skep_reader::plain::list_folders;
use skep_storage::map_requests;
use skep_txn::{KnownDir, Note, Scope};

use crate::connection::Connection;
use crate::survey::survey;

/// The kinds of thing that an audit finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingKind {
    /// Files in Skep's directories that no table has.
    Orphan,
    /// A table whose files are missing.
    Dangling,
    /// The folder of an external table that was dropped or pointed elsewhere.
    Left,
}

/// One thing that an audit found.
#[derive(Clone, Debug)]
pub struct Finding {
    /// What it is.
    pub kind: FindingKind,
    /// Its absolute path.
    pub path: String,
    /// The table that it is, or was, part of.
    pub table: Option<String>,
    /// The size of its files.
    pub size_bytes: u64,
    /// A sentence for the user.
    pub detail: String,
    /// The live table in whose directory it lies.
    host: Option<TableId>,
}

impl Connection {
    /// All findings that the user has not asked to forget, by path.
    pub fn audit(&self) -> Result<Vec<Finding>> {
        let notes = self.metastore.notes()?;
        let ignored = notes.iter().filter(|(_, note)| *note == Note::Ignored);
        let ignored: BTreeSet<_> =
            ignored.map(|(location, _)| self.dir.path_of(location)).collect();
        let mut findings = self.left_folders(&notes)?;
        let left = Vec::from_iter(findings.iter().map(|finding| finding.path.clone()));
        let mut orphans = self.orphans_between_tables()?;
        orphans
            .retain(|orphan| !left.iter().chain(&ignored).any(|path| overlap(path, &orphan.path)));
        findings.extend(orphans);
        for database in self.metastore.databases()? {
            for table in self.metastore.tables(None, database.name)? {
                match self.audit_pinned(table.id) {
                    Err(dropped) if dropped.kind() == ErrorKind::NotFound => {}
                    found => findings.extend(found?),
                }
            }
        }
        findings.retain(|finding| !ignored.contains(&finding.path));
        findings.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(findings)
    }

    fn left_folders(&self, notes: &[(String, Note)]) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for (location, note) in notes {
            let Note::Left(table, _) = note else { continue };
            let path = self.dir.path_of(location);
            let mut users = self.neighbours(location, TableId(0))?;
            users.retain(|user| !user.is_dropped);
            if !self.dir.storage().exists(&path)? {
                // Or whatever is put there later would be offered for removal.
                self.metastore.set_note(location.clone(), None)?;
            } else if !users.iter().any(|user| {
                is_within(&self.dir.real_path(location), &self.dir.real_path(&user.site.location))
            }) {
                let shared =
                    users.first().map_or(String::new(), |user| format!("; {user} uses part of it"));
                findings.push(Finding {
                    kind: FindingKind::Left,
                    size_bytes: self.size_at(&path)?,
                    path,
                    table: Some(table.to_string()),
                    detail: format!("left by a table that was dropped or moved{shared}"),
                    host: None,
                });
            }
        }
        Ok(findings)
    }

    fn entry_at(&self, path: &str) -> Result<Option<Listed>> {
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        // Its parent may be a whole bucket, or none.
        if is_s3(path) && self.dir.table(path).list("")?.is_some() {
            return Ok(Some(Listed {
                name: name.into(),
                is_dir: true,
                is_link: false,
                size: 0,
                modified: 0,
            }));
        }
        let entries = self.dir.table(&format!("{parent}/")).list("")?;
        Ok(entries.into_iter().flatten().find(|entry| entry.name == name))
    }

    fn size_at(&self, path: &str) -> Result<u64> {
        self.entry_at(path)?.map_or(Ok(0), |entry| self.size_of(path, &entry))
    }

    fn size_of(&self, path: &str, entry: &Listed) -> Result<u64> {
        match entry {
            Listed { is_link: true, .. } => Ok(0),
            Listed { is_dir: true, .. } => self.dir.table(path).size_of(""),
            file => Ok(file.size),
        }
    }

    /// What lies in the warehouse's database directories and its trash, or in those of its data root, and is
    /// no table's.
    fn orphans_between_tables(&self) -> Result<Vec<Finding>> {
        let (root, trash) = match self.data_root()? {
            // The original's newer tables would look like orphans to a copy.
            Some(root) if !self.owns_data_root(&root)? => return Ok(Vec::new()),
            Some(root) => (root, None),
            None => (String::new(), Some(TRASH_DIR.into())),
        };
        let top = self.dir.table(&root).list("")?.into_iter().flatten();
        let databases = top.filter(|it| it.is_dir && !it.is_link && it.name.ends_with(".db"));
        let mut listed = Vec::new();
        for parent in databases.map(|it| join(&root, &it.name)).chain(trash) {
            let entries = self.dir.table(&parent).list("")?.into_iter().flatten();
            listed.extend(entries.filter(|it| !is_hidden(it)).map(|entry| (parent.clone(), entry)));
        }
        let tenancies = self.metastore.tenancies()?;
        let taken =
            Vec::from_iter(tenancies.iter().map(|it| self.dir.real_path(&it.site.location)));
        let stored: BTreeSet<_> = tenancies.iter().map(|it| it.site.location.as_str()).collect();
        let mut findings = Vec::new();
        for (parent, entry) in listed {
            let location = join(&parent, &entry.name);
            let path = self.dir.path_of(&location);
            let is_known = match entry.name.parse() {
                Ok(id) if parent == TRASH_DIR => match self.metastore.inventory(TableId(id)) {
                    Err(error) if error.kind() == ErrorKind::NotFound => false,
                    known => known.map(|_| true)?,
                },
                _ => {
                    stored.contains(location.as_str())
                        || taken.iter().any(|taken| overlap(taken, &path))
                }
            };
            if !is_known && self.dir.storage().exists(&path)? {
                findings.push(self.orphan(path, &entry, None, "no table has it")?);
            }
        }
        Ok(findings)
    }

    fn orphan(
        &self,
        path: String,
        entry: &Listed,
        host: Option<&TableDef>,
        detail: &str,
    ) -> Result<Finding> {
        Ok(Finding {
            kind: FindingKind::Orphan,
            size_bytes: self.size_of(&path, entry)?,
            path,
            table: host.map(|table| table.name.to_string()),
            detail: detail.into(),
            host: host.map(|table| table.id),
        })
    }

    /// The pin keeps the directory in its place if the table is dropped meanwhile.
    fn audit_pinned(&self, table: TableId) -> Result<Vec<Finding>> {
        let pin = self.metastore.pin(self.metastore.session(), Scope::of(table))?;
        let findings = self.metastore.table(Some(pin), table).and_then(|it| self.audit_table(&it));
        self.metastore.unpin(pin).and(findings)
    }

    /// What killed inserts have left in a plain table's folder. While any insert runs, that cannot be told.
    fn abandoned_drafts(&self, table: &TableDef) -> Result<Vec<Finding>> {
        let (storage, root) = (self.dir.storage(), self.dir.path_of(&table.location));
        // The folder is the user's, and whatever keeps it from being listed is for a scan to report.
        let folders = list_folders(&**storage, &root, table).unwrap_or_default();
        let staged = staged_drafts(&**storage, &root)?;
        let txns = self.metastore.transactions()?;
        if txns.iter().flat_map(|txn| &txn.locks).any(|lock| lock.resource.table == Some(table.id))
        {
            return Ok(Vec::new());
        }
        let mut findings = Vec::new();
        let still_staged =
            if staged.is_empty() { Vec::new() } else { staged_drafts(&**storage, &root)? };
        for path in staged.into_iter().filter(|path| still_staged.contains(path)) {
            findings.push(Finding {
                kind: FindingKind::Orphan,
                path,
                table: Some(table.name.to_string()),
                size_bytes: 0,
                detail: "an insert that was killed left it as an unfinished upload".into(),
                host: Some(table.id),
            });
        }
        for folder in &folders {
            for draft in &folder.drafts {
                let path = join(&folder.path, &draft.name);
                if storage.exists(&path)? {
                    findings.push(self.orphan(
                        path,
                        draft,
                        Some(table),
                        "an insert that was killed left it",
                    )?);
                }
            }
        }
        Ok(findings)
    }

    fn audit_table(&self, table: &TableDef) -> Result<Vec<Finding>> {
        let dir = self.dir.table(&table.location);
        let dangling = |path: &str, detail: &str| Finding {
            kind: FindingKind::Dangling,
            path: dir.path_of(path),
            table: Some(table.name.to_string()),
            size_bytes: 0,
            detail: detail.into(),
            host: Some(table.id),
        };
        if table.kind != TableKind::View && !dir.exists()? {
            self.metastore.table(None, table.id)?;
            return Ok(vec![dangling(
                "",
                "the table's directory is missing; use SET LOCATION or DROP TABLE",
            )]);
        }
        if table.kind == TableKind::Plain
            && !table.is_foreign()
            && self.dir.check_claim(table).is_ok()
        {
            return self.abandoned_drafts(table);
        }
        // In another warehouse's directory, its newer writes would look like orphans.
        if !table.kind.is_transactional()
            || self.dir.title_to(table.id, &table.location, table.ownership)? != Title::Ours
        {
            return Ok(Vec::new());
        }
        let found = survey(&dir, &self.metastore.inventory(table.id)?.site.layouts)?;
        let inventory = self.metastore.inventory(table.id)?;
        let committed = BTreeSet::from_iter(inventory.dirs.iter().flat_map(KnownDir::paths));
        let mut findings = Vec::new();
        for found in &found {
            // The user may keep other things in an external table's folder.
            let is_ours = found.name.is_some()
                || (table.ownership == Ownership::Managed && !is_hidden(&found.entry));
            let path = dir.path_of(&found.path);
            if is_ours
                && !committed.contains(&found.path)
                && !found.is_in_flight(&inventory)
                && dir.storage().exists(&path)?
            {
                let detail = match found.name {
                    Some(name) if name.last > inventory.last_write_id => {
                        "it is newer than the warehouse's record of the table"
                    }
                    _ => "no commit recorded it, so it is never read",
                };
                findings.push(self.orphan(path, &found.entry, Some(table), detail)?);
            }
        }
        let live = inventory.dirs.iter().filter(|known| !known.is_replaced);
        let files = Vec::from_iter(live.flat_map(|known| {
            known
                .entry
                .files
                .iter()
                .filter(|file| file.redo.is_none())
                .map(move |it| (it.path(&known.partition, known.entry.name), known))
        }));
        let is_there = |(file, _): &(String, _)| dir.storage().has_file(&dir.path_of(file));
        let are_there = map_requests(&table.location, &files, is_there)?;
        let absent = files.into_iter().zip(are_there).filter(|(_, is_there)| !is_there);
        let mut missing = Vec::from_iter(absent.map(|(file, _)| file));
        if !missing.is_empty() {
            // It may have been compacted away meanwhile.
            let still_live = self.metastore.inventory(table.id)?.dirs;
            missing.retain(|(_, known)| still_live.contains(known));
        }
        findings
            .extend(missing.iter().map(|(file, _)| dangling(file, "a committed file is missing")));
        Ok(findings)
    }
}

fn is_hidden(entry: &Listed) -> bool {
    entry.name.starts_with(['_', '.'])
}
