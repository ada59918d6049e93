//! What the clients were told, checked against the model.
//!
//! A commit can be read before its own client hears of it, so the check waits until the actors have
//! stopped. The versions that the engine gave out then put the commits in order. Those whose outcome
//! is unknown come last, and some choice of them, each whole, must give the tables that are found.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use skep_core::{RowId, TableId};
use skep_testkit::model::{Change, Draft, Row, Statement, Table};

/// What a scan returned.
#[derive(Debug)]
pub(crate) struct View {
    pub(crate) rows: Vec<Row>,
    pub(crate) added_columns: usize,
}

impl View {
    fn shows(&self, draft: &Draft) -> bool {
        self.rows.iter().eq(&draft.rows) && self.added_columns == draft.added_columns
    }
}

/// What a read of the change feed returned.
#[derive(Debug)]
pub(crate) struct Feed {
    pub(crate) versions: RangeInclusive<u64>,
    pub(crate) changes: Vec<Change>,
}

impl Feed {
    fn is_of(&self, table: &Table) -> bool {
        let (from, to) = (*self.versions.start() as usize, *self.versions.end() as usize);
        to <= table.version() && self.changes == table.changes(from..=to)
    }
}

/// The earlier versions that a table keeps, and the feed over them. They show in which order its
/// unknown commits were made.
#[derive(Debug)]
pub(crate) struct History {
    pub(crate) versions: Vec<(u64, View)>,
    pub(crate) feed: Option<Feed>,
}

impl History {
    fn is_of(&self, table: &Table) -> bool {
        self.versions.iter().all(|(version, view)| view.shows(&table.draft_at(*version as usize)))
            && self.feed.iter().all(|feed| feed.is_of(table))
    }
}

#[derive(Debug)]
pub(crate) enum Step {
    /// With its stamp, and its counts if they are known.
    Write(Statement, i64, Option<[usize; 3]>),
    AddColumn,
    Read(View),
}

/// The table as a transaction first sees it.
#[derive(Clone, Debug)]
pub(crate) enum Start {
    /// One of these versions.
    At(RangeInclusive<u64>),
    /// New and empty, and partitioned or not.
    Empty(bool),
    /// New, in the directory that this one left.
    After(TableId),
}

/// One transaction's work on one table.
#[derive(Debug)]
pub(crate) struct Work {
    pub(crate) table: TableId,
    pub(crate) start: Start,
    pub(crate) steps: Vec<Step>,
    /// The version that it is known to have made.
    pub(crate) version: Option<u64>,
}

type Tables = BTreeMap<TableId, Table>;

/// The version, the contents and the history of each live table.
pub(crate) type Found = BTreeMap<TableId, (u64, View, History)>;

#[derive(Default)]
pub(crate) struct Ledger {
    tables: Tables,
    /// The transactions since the last check, each with whether its outcome is unknown.
    entries: Vec<(Vec<Work>, bool)>,
    /// The change feeds that were read since then.
    pub(crate) feeds: Vec<(TableId, Feed)>,
    /// The newest version of each table that anyone has been told of. No later snapshot is older.
    pub(crate) floors: BTreeMap<TableId, u64>,
    /// The databases that anyone has been told of, which must last.
    pub(crate) databases: Vec<String>,
    /// The same for the feed's position.
    pub(crate) position: Option<i64>,
    row_ids: BTreeMap<Row, RowId>,
    stamp: i64,
}

impl Ledger {
    pub(crate) fn next_stamp(&mut self) -> i64 {
        self.stamp += 1;
        self.stamp
    }

    pub(crate) fn floor(&self, table: TableId) -> u64 {
        self.floors.get(&table).copied().unwrap_or(0)
    }

    pub(crate) fn raise_floor(&mut self, table: TableId, version: u64) {
        self.floors.insert(table, version.max(self.floor(table)));
    }

    pub(crate) fn check_row_id(&mut self, row: Row, id: RowId) {
        ensure!(*self.row_ids.entry(row).or_insert(id) == id, "the id of {row:?} has changed");
    }

    pub(crate) fn enter(&mut self, works: Vec<Work>, is_unknown: bool) {
        self.entries.push((works, is_unknown));
    }

    /// Checks all that has been entered, and that it leads to what was found.
    pub(crate) fn check(&mut self, found: &Found) {
        let entries = std::mem::take(&mut self.entries);
        let works = || entries.iter().flat_map(|(works, _)| works);
        let mut commits = Vec::from_iter(works().filter(|work| work.version.is_some()));
        commits.sort_by_key(|work| (work.table, work.version));
        for work in commits {
            let next = self.tables.get(&work.table).map_or(0, |table| table.version() as u64 + 1);
            ensure!(work.version == Some(next), "version {next} was due, not {work:?}");
            let Some(draft) = work.committable(&self.tables).next() else {
                violation!("the model would not commit {work:?}")
            };
            work.commit(draft, &mut self.tables);
        }
        for work in works().filter(|work| work.version.is_none()) {
            ensure!(work.replays(&self.tables).next().is_some(), "the model has no {work:?}");
        }
        for (table, feed) in std::mem::take(&mut self.feeds) {
            ensure!(feed.is_of(&self.tables[&table]), "the model has no {feed:?}");
        }
        for (reader, _) in &entries {
            entries.iter().for_each(|(writer, _)| check_is_one_cut(reader, writer));
        }
        let unknown = entries.iter().filter(|(_, is_unknown)| *is_unknown);
        let unknown = Vec::from_iter(unknown.map(|(works, _)| works.as_slice()));
        let Some(tables) = explain(std::mem::take(&mut self.tables), &unknown, found) else {
            violation!("no choice of the unknown commits {unknown:?} leads to {found:?}")
        };
        self.tables = tables;
        found.iter().for_each(|(table, (version, ..))| self.raise_floor(*table, *version));
    }
}

impl Work {
    /// The drafts that agree with all that the client was told, from the newest snapshot on.
    fn replays(&self, tables: &Tables) -> impl Iterator<Item = Draft> {
        let starts: Box<dyn Iterator<Item = Draft>> = match (&self.start, tables.get(&self.table)) {
            (Start::At(versions), Some(table)) => {
                let versions = *versions.start()..=(table.version() as u64).min(*versions.end());
                Box::new(versions.rev().map(|version| table.draft_at(version as usize)))
            }
            (Start::At(_), None) => Box::new(std::iter::empty()),
            (Start::Empty(partitioned), _) => {
                Box::new([Table::new(*partitioned).draft()].into_iter())
            }
            (Start::After(earlier), _) => {
                Box::new(tables.get(earlier).map(Table::draft).into_iter())
            }
        };
        starts.filter_map(|mut draft| {
            self.steps.iter().all(|step| step.agrees_with(&mut draft)).then_some(draft)
        })
    }

    fn committable(&self, tables: &Tables) -> impl Iterator<Item = Draft> {
        let table = tables.get(&self.table);
        self.replays(tables).filter(move |draft| table.is_none_or(|it| !it.conflicts_with(draft)))
    }

    fn commit(&self, draft: Draft, tables: &mut Tables) {
        match tables.get_mut(&self.table) {
            Some(table) => table.commit(draft),
            None => drop(tables.insert(self.table, draft.into_table())),
        }
    }
}

impl Step {
    fn agrees_with(&self, draft: &mut Draft) -> bool {
        match self {
            Self::Write(statement, stamp, told) => {
                let counts = draft.apply(statement, *stamp);
                told.is_none_or(|told| told == counts)
            }
            Self::AddColumn => {
                draft.add_column();
                true
            }
            Self::Read(view) => view.shows(draft),
        }
    }
}

/// The reader's snapshot must hold all of the writer's commit or none.
fn check_is_one_cut(reader: &[Work], writer: &[Work]) {
    let sees = Vec::from_iter(writer.iter().filter_map(|written| {
        match &reader.iter().find(|read| read.table == written.table)?.start {
            Start::At(versions) => Some(*versions.start() >= written.version?),
            _ => None,
        }
    }));
    ensure!(!(sees.contains(&true) && sees.contains(&false)), "{reader:?} saw part of {writer:?}");
}

fn explain(tables: Tables, unknown: &[&[Work]], found: &Found) -> Option<Tables> {
    let is_as_found = found.iter().all(|(id, (version, view, history))| {
        tables.get(id).is_some_and(|it| {
            it.version() as u64 == *version && view.shows(&it.draft()) && history.is_of(it)
        })
    });
    if is_as_found {
        return Some(tables);
    }
    (0..unknown.len()).find_map(|next| {
        let rest = [&unknown[..next], &unknown[next + 1..]].concat();
        outcomes(&tables, unknown[next]).into_iter().find_map(|after| explain(after, &rest, found))
    })
}

/// What a whole commit may have made of the tables.
fn outcomes(tables: &Tables, works: &[Work]) -> Vec<Tables> {
    let Some((work, rest)) = works.split_first() else { return vec![tables.clone()] };
    let after = work.committable(tables).flat_map(|draft| {
        let mut tables = tables.clone();
        work.commit(draft, &mut tables);
        outcomes(&tables, rest)
    });
    after.collect()
}
