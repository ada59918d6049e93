//! Syncs, failed I/O and crashes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use skep::{Assignments, CompactionKind, ErrorKind, Result, TableOptions, filter};
use skep_core::Storage;
use skep_testkit::{Io, Loss, Op, Verdict};

use crate::support::*;

fn count(calls: &[Io], op: Op) -> usize {
    calls.iter().filter(|io| io.op == op).count()
}

#[test]
fn a_commit_syncs_the_log_once_and_after_its_files_and_a_read_never_does() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[&[0]]);
    // Enough to cross into new blocks of ids, whose reservations must ride along.
    let ((), calls) =
        sim.machine.record(|| (1..300).for_each(|id| assert!(table.append(rows(&[id])).is_ok())));
    let syncs: Vec<_> = calls
        .iter()
        .map(|io| io.op)
        .filter(|op| matches!(op, Op::SyncFile | Op::SyncDir | Op::KvSync))
        .collect();
    assert_eq!(syncs, [Op::SyncFile, Op::SyncDir, Op::SyncDir, Op::KvSync].repeat(299));

    let (_, calls) = sim.machine.record(|| {
        let txn = sim.wh.transaction().unwrap();
        assert_eq!((delete(&txn.table("t").unwrap(), -1), table.count().unwrap()), (0, 300));
        txn.commit().unwrap()
    });
    assert_eq!(count(&calls, Op::KvSync), 0);
}

#[test]
fn committers_that_arrive_during_a_sync_share_the_next_one() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[&[0]]);
    let mut txns = Vec::from_iter((1..=6).map(|id| {
        let txn = sim.wh.transaction().unwrap();
        txn.table("t").unwrap().append(rows(&[id])).unwrap();
        txn
    }));
    let first = txns.remove(0);
    let first = sim.pause_at(Op::KvSync, move || first.commit());
    let (writes, syncs) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let counters = (writes.clone(), syncs.clone());
    sim.machine.intercept(move |io| {
        counters.0.fetch_add(usize::from(io.op == Op::KvWrite), Ordering::SeqCst);
        counters.1.fetch_add(usize::from(io.op == Op::KvSync), Ordering::SeqCst);
        Verdict::Pass
    });
    let others: Vec<_> =
        txns.into_iter().map(|txn| std::thread::spawn(move || txn.commit())).collect();
    until(|| writes.load(Ordering::SeqCst) == 5);
    first.finish().unwrap();
    others.into_iter().for_each(|thread| assert!(thread.join().unwrap().is_ok()));
    assert_eq!((syncs.load(Ordering::SeqCst), ids(&table).len()), (1, 7));
}

#[test]
fn nothing_is_deleted_after_a_commit_whose_outcome_is_unknown() {
    for (verdict, survivors) in [(Verdict::FailAfter, &[1, 5][..]), (Verdict::Fail, &[1])] {
        let mut sim = Sim::new();
        let table = sim.table(plain(), &[&[1]]);
        sim.fail(verdict, |io| io.op == Op::KvSync);
        assert_error(
            table.append(rows(&[5])),
            ErrorKind::CommitUnknown,
            "may or may not have committed",
        );
        sim.machine.heal();
        assert_error(sim.wh.maintain(), ErrorKind::Io, "the metastore could not be written");
        assert_eq!(sim.dirs().len(), 2);
        sim.crash(Loss { log: true, files: true });
        sim.clean();
        assert_eq!(
            (ids(&sim.wh.table("t").unwrap()), sim.dirs().len()),
            (survivors.to_vec(), survivors.len())
        );
    }
}

#[test]
fn a_failed_listing_makes_the_cleaner_remove_and_forget_nothing() {
    let sim = Sim::new();
    let table = sim.table(by_zone(), &[&[1]]);
    let txn = sim.wh.transaction().unwrap();
    txn.table("t").unwrap().append(rows(&[2, 102])).unwrap();
    drop(txn);
    sim.fail(Verdict::Fail, |io| io.op == Op::List && io.path.ends_with("zone=b"));
    assert_error(sim.wh.maintain(), ErrorKind::Io, "zone=b");
    sim.machine.heal();
    assert_eq!((sim.dirs().len(), table.valid_write_ids().unwrap().ends_with("::2")), (3, true));
    sim.clean();
    assert_eq!(sim.dirs(), ["zone=a/delta_1_1_0"]);
}

/// A table `t` with the rows 1 and 3.
fn with_a_delete(sim: Sim, options: TableOptions) -> Sim {
    delete(&sim.table(options.partition_by(["zone"]), &[&[1, 2], &[3]]), 2);
    sim
}

/// Runs `work` once for each call that it makes on the disk, failing that call. Either that is the
/// only fault, or the process dies there and loses what `Loss` says. `check` is told how `work` ended.
pub(crate) fn at_every_step(
    prepared: impl Fn() -> Sim,
    work: impl Fn(&Sim) -> Result<()>,
    check: impl Fn(&Sim, Result<()>),
) {
    let sim = prepared();
    let (outcome, calls) = sim.machine.record(|| work(&sim));
    check(&sim, outcome);
    for (step, call) in calls.iter().enumerate() {
        // Dying at a read leaves the disk as dying at the next write does.
        let is_read = matches!(call.op, Op::Open | Op::Read | Op::List | Op::Exists | Op::KvRead);
        for death in Loss::ALL.into_iter().filter(|_| !is_read).map(Some).chain([None]) {
            let (mut sim, made) = (prepared(), AtomicUsize::new(0));
            sim.fail(Verdict::Fail, move |_| {
                if death.is_some() {
                    made.fetch_add(1, Ordering::Relaxed) >= step
                } else {
                    made.fetch_add(1, Ordering::Relaxed) == step
                }
            });
            let outcome = work(&sim);
            sim.machine.heal();
            if death.is_some() || sim.wh.databases().is_err() {
                sim.crash(death.unwrap_or_default());
            }
            println!("{call:?} failed, with {death:?}");
            check(&sim, outcome);
        }
    }
}

/// One more major compaction must work and leave nothing else on disk or on record.
fn assert_settles(sim: &Sim, expected: &[String]) {
    let table = sim.wh.table("t").unwrap();
    assert_eq!(with_row_ids(&table), expected);
    table.compact(CompactionKind::Major).unwrap();
    sim.wh.maintain().unwrap();
    assert_eq!(with_row_ids(&table), expected);
    let dirs: Vec<_> = sim.dirs().into_iter().filter(|dir| dir.contains('/')).collect();
    assert!(dirs.len() == 1 && dirs[0].starts_with("zone=a/base_"), "{dirs:?}");
    assert!(sim.metastore().transactions().unwrap().is_empty());
}

fn untouched_rows() -> [String; 2] {
    [
        "{writeid: 1, bucketid: 536870912, rowid: 0} 1 10 a",
        "{writeid: 2, bucketid: 536870912, rowid: 0} 3 30 a",
    ]
    .map(String::from)
}

#[test]
fn a_transaction_over_two_tables_is_whole_or_absent_wherever_it_stops() {
    let work = |sim: &Sim| {
        let txn = sim.wh.transaction()?;
        txn.table("t")?.update(Assignments::new().set("qty", 7), filter::eq("id", 3))?;
        txn.create_table("u", rows(&[]).schema_ref(), by_zone())?.append(rows(&[9]))?;
        txn.commit().map(drop)
    };
    let check = |sim: &Sim, outcome: Result<()>| {
        let committed = sim.wh.table("u").map(|table| assert_eq!(ids(&table), [9])).is_ok();
        assert!(
            committed == outcome.is_ok()
                || outcome.is_err_and(|error| error.kind() == ErrorKind::CommitUnknown)
        );
        let [first, second] = untouched_rows();
        assert_settles(
            sim,
            &[
                first,
                if committed {
                    "{writeid: 4, bucketid: 536870912, rowid: 0} 3 7 a".into()
                } else {
                    second
                },
            ],
        );
        assert_eq!(sim.dirs_in("default.db").iter().any(|dir| dir.starts_with('u')), committed);
    };
    FORMATS
        .into_iter()
        .for_each(|format| at_every_step(|| with_a_delete(Sim::new(), of(format)), work, check));
}

#[test]
fn compaction_and_cleaning_are_safe_wherever_they_stop() {
    for (format, kind) in FORMATS
        .into_iter()
        .flat_map(|format| [(format, CompactionKind::Minor), (format, CompactionKind::Major)])
    {
        let work = |sim: &Sim| sim.wh.table("t")?.compact(kind).and_then(|()| sim.wh.maintain());
        at_every_step(
            || with_a_delete(Sim::new(), of(format)),
            work,
            |sim, _| assert_settles(sim, &untouched_rows()),
        );
    }
}

/// As [`with_a_delete`], with a day in which to UNDROP.
fn restorable(sim: Sim, options: TableOptions) -> Sim {
    let sim = with_a_delete(sim, options);
    sim.wh.table("t").unwrap().set_properties([("skep.history.retention", "24h")]).unwrap();
    sim
}

#[test]
fn a_table_is_live_or_restorable_wherever_drop_and_undrop_stop() {
    let work = |sim: &Sim| sim.wh.drop_table("t").and_then(|()| sim.wh.undrop_table("t"));
    for cleans_first in [false, true] {
        at_every_step(
            || restorable(Sim::new(), plain()),
            work,
            |sim, _| {
                if cleans_first {
                    sim.clean();
                }
                if sim.wh.table("t").is_err() {
                    sim.wh.undrop_table("t").unwrap();
                }
                assert_eq!(sim.dirs_in("_skep/trash"), [""; 0]);
                sim.wh
                    .table("t")
                    .unwrap()
                    .set_properties([("skep.history.retention", "0s")])
                    .unwrap();
                assert_settles(sim, &untouched_rows());
                assert!(sim.inner().audit().unwrap().is_empty());
            },
        );
    }
}

#[test]
fn a_table_that_is_to_go_for_good_is_whole_or_gone_wherever_that_stops() {
    let purging = plain().location("/data/t").property("external.table.purge", "true");
    for (options, retention) in [(plain(), "0s"), (plain(), "24h"), (purging, "24h")] {
        let prepared = || {
            let sim = with_a_delete(Sim::new(), options.clone());
            sim.wh
                .table("t")
                .unwrap()
                .set_properties([("skep.history.retention", retention)])
                .unwrap();
            sim
        };
        let work = |sim: &Sim| {
            sim.wh.drop_table("t")?;
            sim.machine.advance(DAY);
            sim.wh.maintain()
        };
        at_every_step(prepared, work, |sim, _| {
            if let Ok(table) = sim.wh.table("t") {
                assert_eq!(with_row_ids(&table), untouched_rows());
                sim.wh.drop_table("t").unwrap();
            }
            sim.machine.advance(DAY);
            sim.clean();
            let left = [sim.dirs_in("default.db"), sim.dirs_in("_skep/trash")].concat();
            assert_eq!(left, [""; 0]);
            assert_eq!(sim.machine.process().list("/data/t").unwrap_or_default(), []);
        });
    }
}

#[test]
fn an_external_table_can_be_had_again_wherever_its_drop_and_its_creation_stop() {
    let create =
        |sim: &Sim| sim.wh.create_table("t", rows(&[]).schema_ref(), plain().location("/data/t"));
    let prepared = || {
        let sim = restorable(Sim::new(), plain().location("/data/t"));
        sim.wh.transaction().unwrap().table("t").unwrap().append(rows(&[66])).unwrap();
        sim
    };
    let work = |sim: &Sim| sim.wh.drop_table("t").and_then(|()| create(sim)).map(drop);
    for tries_undrop in [false, true] {
        at_every_step(prepared, work, |sim, _| {
            if tries_undrop {
                let _ = sim.wh.undrop_table("t");
            }
            let table = sim.wh.table("t").or_else(|_| create(sim)).unwrap();
            assert_eq!(with_row_ids(&table), untouched_rows());
            table.append(rows(&[4])).unwrap();
            sim.wh.maintain().unwrap();
            assert_eq!((ids(&table), sim.inner().audit().unwrap().len()), (vec![1, 3, 4], 0));
        });
    }
}

#[test]
fn set_location_can_be_repeated_wherever_it_stops() {
    let prepared = || {
        let (sim, sync) = (restorable(Sim::new(), plain()), ["/", "/wh/default.db"]);
        sim.machine.process().rename("/wh/default.db/t", "/moved").unwrap();
        sync.into_iter().for_each(|dir| sim.machine.process().sync_dir(dir).unwrap());
        sim
    };
    let work = |sim: &Sim| {
        sim.inner().set_location(skep::internals::table_id(&sim.wh.table("t")?), "/moved")
    };
    at_every_step(prepared, work, |sim, outcome| {
        outcome.or_else(|_| work(sim)).unwrap();
        let table = sim.wh.table("t").unwrap();
        table.append(rows(&[4])).unwrap();
        assert_eq!(ids(&table), [1, 3, 4]);
    });
}
