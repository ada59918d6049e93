//! Acting on one finding: removing its files, or no longer reporting it.

use std::sync::Arc;

use skep_core::{Listed, Result, TableId, bail, error, is_within, join};
use skep_layout::plain::folder::is_founding_draft;
use skep_layout::{HIDDEN_DIR, TRASH_DIR};
use skep_txn::{Note, Site, Tenure};

use super::{Finding, FindingKind};
use crate::connection::Connection;

impl Connection {
    /// The finding at a path that a user gave.
    fn finding_at(&self, path: &str) -> Result<Finding> {
        let (storage, typed) = (self.dir.storage(), path.trim_end_matches('/'));
        // The last part is taken as it is, since a finding may itself be a link.
        let unfollowed = match typed.rsplit_once('/').unwrap_or((".", typed)) {
            _ if path.contains("://") => storage.resolve(path)?,
            (_, "" | "." | "..") => storage.resolve(path)?,
            (parent, name) => join(&storage.resolve(&format!("{parent}/"))?, name),
        };
        let resolved = storage.resolve(path).unwrap_or_else(|_| unfollowed.clone());
        let findings = self.audit()?;
        let at = |path: &str| findings.iter().find(|finding| finding.path == path);
        if let Some(finding) = [typed, &unfollowed, &resolved].into_iter().find_map(at) {
            return Ok(finding.clone());
        }
        self.check_unused(&resolved, TableId(0))?;
        Err(error!(NotFound, "the audit has no finding at {resolved}"))
    }

    fn check_unused(&self, path: &str, host: TableId) -> Result<()> {
        match self.neighbours(path, host)?.first() {
            Some(user) => bail!(Invalid, "{path} overlaps the directory of {user}"),
            None => Ok(()),
        }
    }

    /// Stops reporting the finding at `path`, and removes nothing.
    pub fn forget_finding(&self, path: &str) -> Result<Finding> {
        let finding = self.finding_at(path)?;
        self.metastore.set_note(self.dir.location_of(&finding.path), Some(Note::Ignored))?;
        Ok(finding)
    }

    /// Removes the files of the finding at `path`, or with `dry_run` only checks that it could.
    pub fn reclaim(self: &Arc<Self>, path: &str, dry_run: bool) -> Result<Finding> {
        let finding = self.finding_at(path)?;
        self.after_cleaning(|| self.check_reclaimable(&finding))?;
        if dry_run {
            return Ok(finding);
        }
        let (txn, location) = (self.begin_ddl()?, self.dir.location_of(&finding.path));
        // No table can be created there until this transaction ends.
        let site = Site {
            location: location.clone(),
            tenure: Tenure::Plain,
            purges: true,
            cleans_adopted: false,
            layouts: Vec::new(),
        };
        let hold = finding.host.is_none().then(|| self.metastore.reserve_table(txn.id, site, 0));
        let hold = hold.transpose()?;
        let removed =
            self.remove_at(&finding.path).and_then(|()| self.metastore.set_note(location, None));
        drop(txn);
        self.clean_dropped(hold);
        removed.map(|()| finding)
    }

    fn check_reclaimable(&self, finding: &Finding) -> Result<()> {
        let path = &finding.path;
        if finding.kind == FindingKind::Dangling {
            bail!(Invalid, "{path} is missing, so there is nothing to remove: {}", finding.detail);
        }
        let parent = parent_of(path);
        if self.dir.real_path(parent) != parent {
            bail!(Invalid, "{path} is now reached through a link, so it may be someone else's");
        }
        if is_within(&self.dir.real_path(HIDDEN_DIR), path) {
            bail!(Invalid, "{path} holds the warehouse's own files");
        }
        self.check_unused(path, finding.host.unwrap_or(TableId(0)))?;
        if parent == self.dir.path_of(TRASH_DIR) { Ok(()) } else { self.check_unclaimed(path) }
    }

    /// Another warehouse may have taken over a folder, and a warehouse or a table may have been moved into it.
    fn check_unclaimed(&self, path: &str) -> Result<()> {
        let is_folder = |entry: &Listed| entry.is_dir && !entry.is_link;
        let mut to_list =
            Vec::from_iter(self.entry_at(path)?.filter(is_folder).map(|_| path.to_owned()));
        while let Some(dir) = to_list.pop() {
            for (mark, what) in [
                ("owner", "belongs to a table that has not been dropped"),
                ("metastore", "is a warehouse"),
            ] {
                if self.dir.storage().exists(&format!("{dir}/{HIDDEN_DIR}/{mark}"))? {
                    bail!(Invalid, "{dir} {what}");
                }
            }
            if let Ok(Some(left)) = self.manifest_at(&dir)
                && left.dirs.iter().any(|known| known.entry.adopted.is_some())
                && !Site::of(&left.table).cleans_adopted
            {
                bail!(
                    Invalid,
                    "{dir} holds files that {} adopted, and it was dropped without \
                     'skep.clean.adopted'='true'; remove the folder yourself, or forget the finding",
                    left.table.name
                );
            }
            let entries = self.dir.table(&dir).list("")?.into_iter().flatten();
            to_list.extend(entries.filter(is_folder).map(|entry| join(&dir, &entry.name)));
        }
        Ok(())
    }

    fn remove_at(&self, path: &str) -> Result<()> {
        self.dir.storage().abort_upload(path)?;
        let Some(entry) = self.entry_at(path)? else { return Ok(()) };
        self.dir.table(&format!("{}/", parent_of(path))).remove_entry(&entry)?;
        // Or the folder would now be taken for a partition.
        let is_gone = is_founding_draft(&entry.name)
            && self.dir.storage().remove_empty_dir(parent_of(path))?;
        self.dir.storage().sync_dir(parent_of(if is_gone { parent_of(path) } else { path }))
    }
}

fn parent_of(path: &str) -> &str {
    path.rsplit_once('/')
        .map(|(parent, _)| parent)
        .filter(|parent| !parent.is_empty())
        .unwrap_or("/")
}
