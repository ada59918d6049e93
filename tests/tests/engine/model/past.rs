//! Old versions, the change feed and RESTORE, against the model.
//!
//! Each version must be kept for the retention, unless a VACUUM gave it up. Each that the history lists
//! must have the model's rows, and a read that has begun must end well whatever happens meanwhile.

use proptest::prelude::*;
use proptest::sample::Index;
use skep::{CompactionKind, ErrorKind, Format, Scan, Table};
use skep_core::{Clock, Millis};
use skep_testkit::model::{Change, Row, Rows};
use skep_testkit::strategies::{seeded, statement};

use super::{Run, SLOTS, Slot, TABLES};
use crate::rows::{changes_in, finish_scan, first_of_feed, kept_versions};
use crate::support::{DAY, Sim};

#[derive(Clone, Debug)]
pub(super) enum Step {
    /// Starts to read a version, and the feed from there to another.
    StartScans(Slot, usize, [Index; 2]),
    Vacuum(usize, Millis),
    Restore(usize, Index),
}

pub(super) enum Expected {
    Rows(Rows),
    Changes(Vec<Change>),
}

#[derive(Default)]
pub(super) struct Past {
    retention: Millis,
    /// For each table, when each version was replaced. `None` once a VACUUM has given it up.
    replaced: [Vec<Option<Millis>>; 2],
    pub(super) scans: Vec<(Scan, Expected)>,
}

fn rows_in(scan: Scan) -> Vec<Row> {
    finish_scan(scan).into_iter().map(|(row, _)| row).collect()
}

fn start_version(table: &Table, version: u64) -> Scan {
    table.scan().version(version).row_ids().read().unwrap()
}

/// What a consumer makes of a feed: in each version it removes rows, and then adds rows.
fn replay(mut rows: Rows, changes: &[Change]) -> Rows {
    for version in changes.chunk_by(|a, b| a.0 == b.0) {
        let (added, removed): (Vec<&Change>, Vec<_>) =
            version.iter().partition(|(_, kind, _)| ["insert", "update_postimage"].contains(kind));
        removed.iter().for_each(|(.., row)| assert!(rows.remove(row), "{row:?} was not there"));
        added.iter().for_each(|(.., row)| assert!(rows.insert(*row), "{row:?} was there"));
    }
    rows
}

impl Past {
    pub(super) fn new(retention: Millis) -> Self {
        Self { retention, ..Self::default() }
    }

    pub(super) fn finish_scans(&mut self) {
        for (scan, expected) in self.scans.drain(..) {
            match expected {
                Expected::Rows(rows) => assert_eq!(rows_in(scan), Vec::from_iter(rows)),
                Expected::Changes(all) => assert_eq!(changes_in(&scan.to_arrow().unwrap()), all),
            }
        }
    }
}

impl Run {
    pub(super) fn note_commit_times(&mut self) {
        for (replaced, model) in self.past.replaced.iter_mut().zip(&self.model) {
            replaced.resize(model.version(), Some(self.sim.machine.now()));
        }
    }

    pub(super) fn take_in_past(&mut self, step: &Step) {
        match *step {
            Step::StartScans(slot, table, picks) => {
                let (handle, model) = (self.view(slot, table).0, &self.model[table]);
                let kept = Vec::from_iter(kept_versions(&handle).unwrap());
                let [a, b] = picks.map(|pick| *pick.get(&kept));
                let (old, new) = (a.min(b), a.max(b));
                let rows = Expected::Rows(model.rows_at(old as usize).clone());
                self.past.scans.push((start_version(&handle, old), rows));
                if old < new {
                    let changes = Expected::Changes(model.changes(old as usize + 1..=new as usize));
                    self.past.scans.push((handle.changes(old + 1, Some(new)).unwrap(), changes));
                }
            }
            Step::Vacuum(table, retain) => {
                let retained = Some(std::time::Duration::from_millis(retain));
                self.view(SLOTS, table).0.vacuum(retained).unwrap();
                let now = self.sim.machine.now();
                let replaced = &mut self.past.replaced[table];
                replaced.iter_mut().for_each(|it| *it = it.filter(|time| time + retain > now));
                let given_up = replaced.iter().take_while(|it| it.is_none()).count() as u64;
                assert!(*kept_versions(&self.view(SLOTS, table).0).unwrap().start() >= given_up);
                self.check_history();
            }
            Step::Restore(table, pick) => {
                // To the model, a row that is written again is the same row.
                (0..SLOTS).for_each(|slot| self.commit(slot));
                self.finish_scans();
                self.row_ids.clear();
                let handle = self.view(SLOTS, table).0;
                let version = *pick.get(&Vec::from_iter(kept_versions(&handle).unwrap()));
                self.model[table].restore(version as usize);
                let made = handle.restore(version).unwrap().version;
                assert_eq!(made, Some(self.model[table].version() as u64));
            }
        }
    }

    pub(super) fn check_history(&mut self) {
        for (table, model) in self.model.iter().enumerate() {
            let handle = self.view(SLOTS, table).0;
            let kept = kept_versions(&handle).unwrap();
            let (oldest, latest) = (*kept.start(), *kept.end());
            assert_eq!(latest, model.version() as u64);
            if let Some(expired) = oldest.checked_sub(1) {
                let replaced = self.past.replaced[table][expired as usize];
                let now = self.sim.machine.now();
                assert!(replaced.is_none_or(|time| time + self.past.retention <= now));
                for read in [handle.scan().version(expired).read(), handle.changes(oldest, None)] {
                    let error = read.unwrap_err();
                    assert_eq!(error.kind(), ErrorKind::NotFound);
                    assert!(error.to_string().contains(&format!("kept is {oldest}")), "{error}");
                }
            }
            for version in kept.clone() {
                let expected = Vec::from_iter(model.rows_at(version as usize).clone());
                assert_eq!(rows_in(start_version(&handle, version)), expected, "version {version}");
            }
            let first = first_of_feed(&kept);
            let changes = changes_in(&handle.changes(first, None).unwrap().to_arrow().unwrap());
            assert_eq!(changes, model.changes(first as usize..=latest as usize));
            let start =
                if first == 0 { Rows::new() } else { model.rows_at(oldest as usize).clone() };
            assert_eq!(replay(start, &changes), model.rows);
        }
    }

    fn check_every_feed(&self) {
        for (table, model) in self.model.iter().enumerate() {
            let handle = self.view(SLOTS, table).0;
            let kept = kept_versions(&handle).unwrap();
            for from in first_of_feed(&kept)..=*kept.end() {
                for to in from..=*kept.end() {
                    let found = handle.changes(from, Some(to)).unwrap().to_arrow().unwrap();
                    assert_eq!(changes_in(&found), model.changes(from as usize..=to as usize));
                }
            }
        }
    }
}

/// More compactions and more time than other runs have, so that bases come and go within an epoch.
fn step() -> impl Strategy<Value = super::Step> {
    use super::Step::{Clean, Compact, Past, Wait, Write};
    let table = || 0..TABLES.len();
    let past = prop_oneof![
        4 => (0..=SLOTS, table(), any::<[Index; 2]>()).prop_map(|(slot, table, picks)| Step::StartScans(slot, table, picks)),
        2 => (table(), prop::sample::select(vec![0, 0, DAY])).prop_map(|(table, retain)| Step::Vacuum(table, retain)),
        2 => (table(), any::<Index>()).prop_map(|(table, pick)| Step::Restore(table, pick)),
    ];
    prop_oneof![
        10 => super::step(),
        2 => (table(), statement()).prop_map(|(table, statement)| Write(SLOTS, table, statement)),
        3 => table().prop_map(|table| Compact(table, CompactionKind::Major)),
        2 => (0..DAY * 3 / 2).prop_map(Wait),
        1 => Just(Clean),
        2 => past.prop_map(Past),
    ]
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn history_agrees_with_the_model(is_orc: bool, steps in prop::collection::vec(step(), 1..90)) {
        let mut run = Run::new(Sim::new(), if is_orc { Format::Orc } else { Format::Parquet }, 3);
        steps.iter().for_each(|step| run.take(step));
        run.check_every_feed();
        run.check_nothing_is_left_over();
    }
}
