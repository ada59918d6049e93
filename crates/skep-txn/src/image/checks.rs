//! The invariants among the metastore's own records.

use std::collections::{BTreeMap, BTreeSet};

use skep_core::{Error, Result, TableName, WriteId, bail, fold_case, join};

use super::Image;
use crate::Tenure;
use crate::table::Table;

impl Image {
    /// Each table whose records contradict themselves or another table's, with how they do.
    pub fn contradictions(&self) -> Vec<(TableName, Error)> {
        let (mut found, mut names) = (Vec::new(), BTreeSet::new());
        let mut sites: BTreeMap<&str, Vec<&Table>> = BTreeMap::new();
        for table in self.state.tables.values().filter(|table| has_site(table)) {
            sites.entry(table.site.location.as_str()).or_default().push(table);
        }
        for table in self.state.tables.values() {
            let Ok(def) = table.def() else { continue };
            let is_first = names.insert(def.name.folded());
            let checks = [
                self.check_name(&def.name, is_first),
                check_site(table, &sites),
                self.check_commits(table),
                self.check_dirs(table),
            ];
            let errors = checks.into_iter().filter_map(Result::err);
            found.extend(errors.map(|error| (def.name.clone(), error)));
        }
        found
    }

    fn check_name(&self, name: &TableName, is_first: bool) -> Result<()> {
        if !is_first {
            bail!(Damaged, "two tables have this name");
        }
        if !self.state.databases.contains_key(&fold_case(&name.database)) {
            bail!(Damaged, "the table's database does not exist");
        }
        Ok(())
    }

    fn check_commits(&self, table: &Table) -> Result<()> {
        let (store, counters) = (&self.state.store, &table.counters);
        let commits = table.commits_since(store, 0)?;
        if !commits.iter().map(|commit| commit.version).eq(counters.versions.clone().rev())
            || !commits
                .is_sorted_by(|newer, older| newer.seq > older.seq && newer.time >= older.time)
            || commits.first().is_some_and(|newest| newest.seq != counters.last_commit)
            || counters.last_commit > self.state.counters.seq
        {
            bail!(Damaged, "the table's commit records are out of order");
        }
        let mut seen = BTreeSet::new();
        for commit in &commits {
            if !commit.deleted_from.is_empty() {
                table.deleted_rows(store, commit.version)?;
            }
            let mut ids = commit.writes.keys();
            if let Some(id) = ids.find(|id| !is_committed(table, **id) || !seen.insert(**id)) {
                bail!(
                    Damaged,
                    "version {} has the write id {id}, which cannot be its own",
                    commit.version
                );
            }
        }
        Ok(())
    }

    fn check_dirs(&self, table: &Table) -> Result<()> {
        for dir in table.manifest.all() {
            let path = || join(&dir.partition, &dir.entry.name.to_string());
            if !is_committed(table, dir.entry.name.last) {
                bail!(Damaged, "{} is on record, but its write id is not committed", path());
            }
            if ![dir.added, dir.replaced.unwrap_or(dir.added), self.state.counters.seq].is_sorted()
            {
                bail!(
                    Damaged,
                    "{} is on record as changed by a commit that cannot have done so",
                    path()
                );
            }
        }
        Ok(())
    }
}

fn is_committed(table: &Table, id: WriteId) -> bool {
    let nearest = table.writes.range(..=id).next_back().map(|(_, write)| write);
    let last_unsettled =
        nearest.map(|write| write.aborted.as_ref().map_or(write.first, |it| *it.ids.end()));
    id <= table.counters.write_id && last_unsettled < Some(id)
}

fn has_site(table: &Table) -> bool {
    table.site.tenure != Tenure::None && !table.has_left()
}

/// Of two directories that overlap, the inner one is reported.
fn check_site(table: &Table, sites: &BTreeMap<&str, Vec<&Table>>) -> Result<()> {
    let site = &table.site;
    let above =
        std::iter::successors(Some(site.location.as_str()), |path| Some(path.rsplit_once('/')?.0));
    let mut others = above.filter_map(|path| sites.get(path)).flatten();
    match others.find(|other| other.record.id != table.record.id && other.site.excludes(site)) {
        Some(other) => bail!(
            Damaged,
            "the table's directory overlaps {}, which is another's",
            other.site.location
        ),
        None => Ok(()),
    }
}
