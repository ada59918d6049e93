//! Random interleavings of transactions, scans, compaction, cleaning and crashes, against the model.
//!
//! The model predicts every result exactly: the rows of each snapshot, each statement's counts, each
//! version, and which statements and commits fail. Row ids must never change, and when all is over
//! nothing may be on disk but what the latest snapshot reads. `past` does the same for old versions.

mod past;

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use skep::{CompactionKind, ErrorKind, Format, Result, Scan, Table, Transaction, internals};
use skep_compactor::Effort;
use skep_core::{RowId, join};
use skep_testkit::model::{self, Draft, Row, Rows, Statement, new_rows};
use skep_testkit::strategies::{seeded, statement};
use skep_testkit::{Loss, Op};
use skep_txn::{Claim, Scope};

use crate::rows::{counts, execute, finish_scan, start_scan, to_batch};
use crate::support::{DAY, FORMATS, Paused, Sim, assert_sound, batch, of, texts};

const TABLES: [&str; 2] = ["flat", "parted"];
const SLOTS: usize = 3;
/// A snapshot's write ids are worked out at its first use. This slot is not read after each step, so
/// that its first use can come after others have committed.
const UNWATCHED: Slot = 0;

/// A transaction's slot. An empty slot stands for no transaction.
type Slot = usize;

#[derive(Clone, Debug)]
enum Step {
    Begin(Slot),
    Commit(Slot),
    Rollback(Slot),
    Write(Slot, usize, Statement),
    /// An append whose second batch does not fit.
    FailingWrite(Slot, usize),
    StartScan(Slot, usize),
    FinishScans,
    AutoCompact,
    Compact(usize, CompactionKind),
    /// Stops a compaction after it has planned, or lets the stopped one finish.
    PauseOrResume(usize, CompactionKind),
    Clean,
    Wait(u64),
    Reopen,
    Crash(Loss),
    Past(past::Step),
}

fn step() -> impl Strategy<Value = Step> {
    let (slot, table) = (|| 0..SLOTS, || 0..TABLES.len());
    let kind = || prop_oneof![Just(CompactionKind::Minor), Just(CompactionKind::Major)];
    prop_oneof![
        12 => slot().prop_map(Step::Begin),
        10 => slot().prop_map(Step::Commit),
        2 => slot().prop_map(Step::Rollback),
        45 => (0..=SLOTS, table(), statement()).prop_map(|(slot, table, statement)| Step::Write(slot, table, statement)),
        2 => (0..=SLOTS, table()).prop_map(|(slot, table)| Step::FailingWrite(slot, table)),
        4 => (0..=SLOTS, table()).prop_map(|(slot, table)| Step::StartScan(slot, table)),
        2 => Just(Step::FinishScans),
        4 => Just(Step::AutoCompact),
        7 => (table(), kind()).prop_map(|(table, kind)| Step::Compact(table, kind)),
        4 => (table(), kind()).prop_map(|(table, kind)| Step::PauseOrResume(table, kind)),
        8 => Just(Step::Clean),
        1 => (0..6 * DAY).prop_map(Step::Wait),
        1 => Just(Step::Reopen),
        1 => prop::sample::select(&Loss::ALL[..]).prop_map(Step::Crash),
    ]
}

struct Run {
    sim: Sim,
    model: [model::Table; 2],
    txns: BTreeMap<Slot, (Transaction, [Draft; 2])>,
    scans: Vec<(Scan, Rows)>,
    paused: Option<Paused<Result<bool>>>,
    row_ids: BTreeMap<Row, RowId>,
    stamp: i64,
    past: past::Past,
}

impl Run {
    fn new(sim: Sim, format: Format, retention_days: u64) -> Self {
        let options = of(format).property("skep.history.retention", format!("{retention_days}d"));
        let options =
            options.property("compactorthreshold.hive.compactor.delta.num.threshold", "2");
        for (name, options) in TABLES
            .into_iter()
            .zip([options.clone(), options.partition_by(["zone"]).clustered_by(["key"], 2)])
        {
            sim.wh.create_table(name, to_batch(&[]).schema_ref(), options).unwrap();
        }
        let (txns, scans, paused, row_ids, stamp) = Default::default();
        Self {
            sim,
            model: [false, true].map(model::Table::new),
            txns,
            scans,
            paused,
            row_ids,
            stamp,
            past: past::Past::new(retention_days * DAY),
        }
    }

    /// The table as the slot sees it, and the rows that it should have.
    fn view(&self, slot: Slot, table: usize) -> (Table, Rows) {
        match self.txns.get(&slot) {
            Some((txn, drafts)) => (txn.table(TABLES[table]).unwrap(), drafts[table].rows.clone()),
            None => (self.sim.wh.table(TABLES[table]).unwrap(), self.model[table].rows.clone()),
        }
    }

    fn check_scan(&mut self, scan: Scan, expected: Rows) {
        let found = finish_scan(scan);
        assert_eq!(Vec::from_iter(found.iter().map(|(row, _)| *row)), Vec::from_iter(expected));
        for (row, id) in found {
            assert_eq!(*self.row_ids.entry(row).or_insert(id), id, "the id of {row:?} has changed");
        }
    }

    fn check_view(&mut self, slot: Slot, table: usize) {
        let (handle, expected) = self.view(slot, table);
        self.check_scan(start_scan(&handle), expected);
    }

    fn check(&mut self, tables: impl IntoIterator<Item = usize>) {
        for table in tables {
            let watched = self.txns.keys().copied().filter(|slot| *slot != UNWATCHED);
            for slot in watched.chain([SLOTS]).collect::<Vec<_>>() {
                self.check_view(slot, table);
            }
        }
    }

    fn is_locked(&self, slot: Slot, table: usize, exclusive: bool) -> bool {
        let others = self.txns.iter().filter(|(other, _)| **other != slot);
        others
            .filter_map(|(_, (_, drafts))| drafts[table].exclusive)
            .any(|theirs| theirs || exclusive)
    }

    fn write(&mut self, slot: Slot, table: usize, statement: &Statement) {
        self.stamp += 1;
        let outcome = execute(&self.view(slot, table).0, statement, self.stamp);
        if self.is_locked(slot, table, statement.is_exclusive()) {
            return assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Conflict);
        }
        let expected = match self.txns.get_mut(&slot) {
            Some((_, drafts)) => (drafts[table].apply(statement, self.stamp), None),
            None => {
                let mut draft = self.model[table].draft();
                let counts = draft.apply(statement, self.stamp);
                self.model[table].commit(draft);
                (counts, Some(self.model[table].version() as u64))
            }
        };
        assert_eq!(outcome.map(|result| (counts(&result), result.version)), Ok(expected));
    }

    fn fail_to_write(&mut self, slot: Slot, table: usize) {
        let frame = vec![
            to_batch(&new_rows(&[(0, None), (1, Some(1))], 0)),
            batch([("key", texts(["x"]))]),
        ];
        let is_locked = self.is_locked(slot, table, false);
        let kind = self.view(slot, table).0.append(frame).unwrap_err().kind();
        assert_eq!(kind, if is_locked { ErrorKind::Conflict } else { ErrorKind::Invalid });
        if let Some((_, drafts)) = self.txns.get_mut(&slot).filter(|_| !is_locked) {
            drafts[table].exclusive.get_or_insert(false);
        }
    }

    fn commit(&mut self, slot: Slot) {
        if slot == UNWATCHED && self.txns.contains_key(&slot) {
            (0..TABLES.len()).for_each(|table| self.check_view(slot, table));
        }
        let Some((txn, drafts)) = self.txns.remove(&slot) else { return };
        let conflicts =
            self.model.iter().zip(&drafts).any(|(table, draft)| table.conflicts_with(draft));
        assert_eq!(
            txn.commit().err().map(|error| error.kind()),
            conflicts.then_some(ErrorKind::Conflict)
        );
        self.model
            .iter_mut()
            .zip(drafts)
            .filter(|_| !conflicts)
            .for_each(|(table, draft)| table.commit(draft));
    }

    /// The directories that the latest snapshot has in the table's manifest.
    fn manifest(&self, table: usize) -> Vec<(String, String)> {
        let (metastore, id) =
            (self.sim.metastore(), internals::table_id(&self.view(SLOTS, table).0));
        let pin = metastore.pin(metastore.session(), Scope::All).unwrap();
        let partitions = metastore.snapshot(pin, id, None).unwrap().partitions;
        metastore.unpin(pin).unwrap();
        partitions
            .iter()
            .flat_map(|partition| {
                partition.dirs.iter().map(|dir| (partition.path.clone(), dir.name.to_string()))
            })
            .collect()
    }

    fn enqueue(&self, table: usize, kind: CompactionKind) {
        let id = internals::table_id(&self.view(SLOTS, table).0);
        for (partition, _) in self.manifest(table) {
            self.sim.metastore().enqueue(id, partition, kind, true).unwrap();
        }
    }

    fn finish_scans(&mut self) {
        std::mem::take(&mut self.scans)
            .into_iter()
            .for_each(|(scan, expected)| self.check_scan(scan, expected));
        self.past.finish_scans();
    }

    fn end_everything(&mut self) {
        self.finish_scans();
        self.txns.clear();
        self.paused.take().map(|paused| paused.finish().unwrap());
    }

    fn take(&mut self, step: &Step) {
        match *step {
            Step::Begin(slot) => {
                self.commit(slot);
                self.txns.insert(
                    slot,
                    (
                        self.sim.wh.transaction().unwrap(),
                        self.model.each_ref().map(model::Table::draft),
                    ),
                );
            }
            Step::Commit(slot) => self.commit(slot),
            Step::Rollback(slot) => {
                self.txns.remove(&slot).into_iter().for_each(|(txn, _)| txn.rollback().unwrap())
            }
            Step::Write(slot, table, ref statement) => self.write(slot, table, statement),
            Step::FailingWrite(slot, table) => self.fail_to_write(slot, table),
            Step::StartScan(slot, table) => {
                let (handle, expected) = self.view(slot, table);
                self.scans.push((start_scan(&handle), expected));
            }
            Step::FinishScans => self.finish_scans(),
            Step::AutoCompact => self.sim.auto_compact(),
            Step::Compact(table, kind) => {
                self.enqueue(table, kind);
                while self.sim.upkeep().worker.step(Claim::Any, Effort::Full).unwrap() {}
            }
            Step::PauseOrResume(table, kind) => match self.paused.take() {
                Some(paused) => paused.finish().map(drop).unwrap(),
                None => {
                    self.enqueue(table, kind);
                    let upkeep = self.sim.upkeep();
                    self.paused = Some(self.sim.pause_at(Op::SyncFile, move || {
                        upkeep.worker.step(Claim::Any, Effort::Full)
                    }));
                }
            },
            Step::Clean => self.sim.clean(),
            Step::Wait(time) => self.sim.machine.advance(time),
            Step::Reopen => {
                self.end_everything();
                self.sim.reopen();
            }
            Step::Crash(loss) => {
                self.sim.crash(loss);
                self.scans.clear();
                self.past.scans.clear();
                self.txns.clear();
                self.paused.take().map(Paused::finish);
            }
            Step::Past(ref step) => self.take_in_past(step),
        }
        self.note_commit_times();
        if matches!(step, Step::Clean | Step::Crash(_)) {
            self.check_history();
        }
        match *step {
            Step::Write(_, table, _) | Step::FailingWrite(_, table) | Step::Compact(table, _) => {
                self.check([table])
            }
            Step::StartScan(..) | Step::FinishScans | Step::Wait(_) => {}
            _ => self.check(0..TABLES.len()),
        }
    }

    fn check_nothing_is_left_over(&mut self) {
        assert_sound(&self.sim.wh);
        self.check_history();
        self.end_everything();
        self.sim.wh.maintain().unwrap();
        self.sim.machine.advance(30 * DAY);
        self.sim.clean();
        self.check(0..TABLES.len());
        for (table, name) in TABLES.into_iter().enumerate() {
            let mut on_disk = BTreeSet::from_iter(self.sim.dirs_in(&format!("default.db/{name}")));
            // Removing an emptied partition directory is not synced.
            on_disk.retain(|dir| dir.contains('/') || !dir.starts_with("zone="));
            assert_eq!(
                on_disk,
                self.manifest(table).iter().map(|(partition, dir)| join(partition, dir)).collect()
            );
        }
        assert_eq!(self.sim.metastore().transactions().unwrap().len(), 0);
        assert_eq!(self.sim.machine.uploads(), [""; 0]);
    }
}

fn agrees_with_the_model(sim: Sim, format: Format, keeps_history: bool, steps: &[Step]) {
    let mut run = Run::new(sim, format, if keeps_history { 3 } else { 0 });
    steps.iter().for_each(|step| run.take(step));
    run.check_nothing_is_left_over();
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn parquet_tables_agree_with_the_model(keeps_history in prop::bool::weighted(0.25), steps in prop::collection::vec(step(), 1..90)) {
        agrees_with_the_model(Sim::new(), Format::Parquet, keeps_history, &steps);
    }

    #[test]
    fn orc_tables_agree_with_the_model(steps in prop::collection::vec(step(), 1..90), keeps_history in prop::bool::weighted(0.25)) {
        agrees_with_the_model(Sim::new(), Format::Orc, keeps_history, &steps);
    }

    #[test]
    fn tables_in_s3_agree_with_the_model(is_orc: bool, keeps_history in prop::bool::weighted(0.25), steps in prop::collection::vec(step(), 1..70)) {
        agrees_with_the_model(Sim::on_s3(), FORMATS[usize::from(is_orc)], keeps_history, &steps);
    }
}
