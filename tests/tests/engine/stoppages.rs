//! Work that is aborted, closed, dropped or stopped under someone else's hands.

use std::sync::Arc;
use std::time::Duration;

use skep::{ErrorKind, filter, internals};
use skep_compactor::Upkeep;
use skep_core::Storage;
use skep_testkit::{Loss, Op};
use skep_txn::CompactionKind::{Major, Minor};
use skep_txn::{CrowdedPartition, Lock, LockKind, Resource, Scope};

use crate::support::*;

fn abort_newest(sim: &Sim) {
    let newest = sim.manager.transactions().unwrap().into_iter().map(|txn| txn.id).max();
    sim.manager.abort_by_hand(Vec::from_iter(newest)).unwrap();
}

#[test]
fn a_lone_statement_that_is_aborted_by_hand_does_not_run_again() {
    // With and without a write id, after which the manager remembers the abort or does not.
    for (op, cause) in [(Op::SyncFile, "ABORT TRANSACTIONS"), (Op::Read, "no longer open")] {
        let sim = Sim::new();
        let table = sim.table(plain(), &[&[1, 3]]);
        let (theirs, id) = (table.clone(), if op == Op::Read { 2 } else { 1 });
        let delete = sim.pause_at(op, move || theirs.delete(filter::eq("id", id)));
        abort_newest(&sim);
        assert_error(delete.finish(), ErrorKind::Conflict, cause);
        assert_eq!(ids(&table), [1, 3]);
    }
}

#[test]
fn an_undrop_that_is_aborted_by_hand_does_not_run_again() {
    let sim = Sim::with(quiet().lock_wait(Duration::MAX));
    sim.wh.create_table("t", rows(&[]).schema_ref(), plain()).unwrap();
    sim.wh.drop_table("t").unwrap();
    let holder = sim.manager.begin(sim.metastore().session(), Scope::All).unwrap().txn;
    let lock = Lock { resource: Resource::database("default"), kind: LockKind::Exclusive };
    sim.manager.lock(holder, lock, Duration::ZERO).unwrap();
    std::thread::scope(|scope| {
        let undrop = scope.spawn(|| sim.wh.undrop_table("t"));
        until(|| sim.manager.transactions().unwrap().iter().any(|it| it.waiting_for.is_some()));
        abort_newest(&sim);
        sim.manager.abort(holder, None).unwrap();
        assert_error(undrop.join().unwrap(), ErrorKind::Conflict, "no longer open");
    });
    assert_eq!(sim.wh.tables("default").unwrap(), [""; 0]);
}

#[test]
fn a_plain_insert_that_is_aborted_by_hand_happens_once_or_not_at_all_and_says_which() {
    for (op, is_too_late) in [(Op::Create, false), (Op::Rename, true)] {
        let sim = Sim::new();
        sim.create_plain(&[]).unwrap();
        let (table, connection) = (sim.wh.table("t").unwrap(), sim.inner());
        let id = internals::table_id(&table);
        let alone =
            internals::Alone { lock: LockKind::SharedWrite, reads_others: false, retries: true };
        let insert = sim.pause_at(op, move || {
            connection.run_alone(id, alone, |txn| txn.append_plain(id, rows(&[1]).into()))
        });
        abort_newest(&sim);
        assert_eq!(insert.finish().is_ok(), is_too_late);
        assert_eq!(ids(&table), Vec::from_iter(is_too_late.then_some(1)));
    }
}

#[test]
fn closing_waits_for_the_sync_of_a_commit_in_flight() {
    let mut sim = Sim::new();
    let table = sim.table(plain(), &[&[1]]);
    let append = sim.pause_at(Op::KvSync, move || table.append(rows(&[2])));
    let manager = sim.manager.clone();
    let closing = std::thread::spawn(move || manager.close());
    // Whenever the closing ends, the process may.
    for _ in 0..50 {
        assert!(!closing.is_finished());
        std::thread::sleep(Duration::from_millis(1));
    }
    append.finish().unwrap();
    closing.join().unwrap().unwrap();
    sim.crash(Loss { log: true, files: true });
    assert_eq!(ids(&sim.wh.table("t").unwrap()), [1, 2]);
}

#[test]
fn automatic_compaction_passes_over_a_table_that_has_just_been_dropped() {
    let sim = Sim::new();
    let table = internals::table_id(&sim.table(plain(), &[&[1], &[2]]));
    sim.wh.drop_table("t").unwrap();
    assert_eq!(sim.manager.enqueue(table, String::new(), Minor, false), Ok(None));
    sim.upkeep().relieve(&CrowdedPartition { table, partition: String::new(), dirs: 200 }).unwrap();
    let by_hand = sim.manager.enqueue(table, String::new(), Minor, true);
    assert_error(by_hand, ErrorKind::NotFound, "dropped");
}

#[test]
fn a_wait_for_a_stopped_worker_ends_and_names_its_transaction() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[&[1], &[2]]);
    let id = internals::table_id(&table);
    let stopped = sim.pause_compaction(&table, Minor);
    let worker = format!("transaction {},", sim.manager.transactions().unwrap()[0].id);
    let (dir, patience) = (sim.inner().dir.clone(), Duration::from_millis(30));
    let other = Arc::new(Upkeep::new(sim.metastore(), dir, 1, patience));
    let crowded = CrowdedPartition { table: id, partition: String::new(), dirs: 200 };
    let check = || {
        let waits =
            [other.compact(id, String::new(), Major), other.maintain(), other.relieve(&crowded)];
        waits.into_iter().for_each(|wait| assert_error(wait, ErrorKind::Conflict, &worker));
    };
    check();
    // Its files are in the way for as long as it may still write them.
    abort_newest(&sim);
    check();
    assert_error(stopped.finish(), ErrorKind::Conflict, "no longer open");
    table.compact(Major).unwrap();
    assert_eq!(ids(&table), [1, 2]);
}

#[test]
fn a_worker_that_gets_on_is_waited_for_anew() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[&[1], &[2]]);
    // Its first batch comes between the two.
    let (manager, is_stalled) =
        (sim.manager.clone(), Arc::new(parking_lot::Mutex::new(Vec::new())));
    let seen = is_stalled.clone();
    sim.machine.intercept(move |io| {
        if matches!(io.op, Op::CreateDir | Op::Create) {
            let (request, patience) =
                (manager.compactions().unwrap()[0].id, Duration::from_nanos(1));
            let looks = [(); 2].map(|()| {
                std::thread::sleep(Duration::from_millis(1));
                manager.check_progress(request, patience).is_err()
            });
            seen.lock().push((io.op, looks));
        }
        skep_testkit::Verdict::Pass
    });
    table.compact(Minor).unwrap();
    sim.machine.heal();
    assert_eq!(
        is_stalled.lock()[..2],
        [(Op::CreateDir, [false, true]), (Op::Create, [false, true])]
    );
}

/// A plain table with the empty partition `zone=a`, and the drafts of an insert into that and `zone=b`.
fn after_a_killed_insert() -> Sim {
    let mut sim = Sim::new();
    sim.create_plain(&["zone"]).unwrap();
    sim.machine.process().create_dir("/data/t/zone=a").unwrap();
    let (id, txn) =
        (internals::table_id(&sim.wh.table("t").unwrap()), sim.wh.transaction().unwrap());
    let insert = sim.pause_at(Op::Rename, move || {
        internals::within(&txn, |txn| txn.append_plain(id, rows(&[1, 101]).into()))
    });
    assert_eq!((sim.inner().audit().unwrap().len(), partitions(&sim)), (0, "zone=a".into()));
    sim.crash(Loss::default());
    assert!(insert.finish().is_err());
    sim
}

fn partitions(sim: &Sim) -> String {
    let (id, txn) =
        (internals::table_id(&sim.wh.table("t").unwrap()), sim.wh.transaction().unwrap());
    internals::within(&txn, |txn| txn.reader().partitions(id)).unwrap().join(" ")
}

#[test]
fn what_a_killed_plain_insert_leaves_is_no_partition_and_is_found_by_the_audit() {
    let sim = after_a_killed_insert();
    let theirs = "/data/t/zone=a/.part-00000-c000.parquet.tmp";
    sim.machine.process().create(theirs).unwrap();
    let findings = sim.inner().audit().unwrap();
    assert_eq!((findings.len(), partitions(&sim)), (2, "zone=a".into()));
    findings.iter().for_each(|it| drop(sim.inner().reclaim(&it.path, false).unwrap()));
    assert_eq!((sim.inner().audit().unwrap().len(), partitions(&sim)), (0, "zone=a".into()));
    assert!(sim.machine.process().exists(theirs).unwrap());
}

#[test]
fn what_a_killed_plain_insert_leaves_gives_way_to_a_new_partition_and_to_a_purge() {
    let sim = after_a_killed_insert();
    let (id, txn) =
        (internals::table_id(&sim.wh.table("t").unwrap()), sim.wh.transaction().unwrap());
    internals::within(&txn, |txn| txn.add_folder(id, "zone=b")).unwrap();
    txn.commit().unwrap();
    assert_eq!(partitions(&sim), "zone=a zone=b");
    sim.wh.drop_table("t").unwrap();
    assert!(!sim.machine.process().exists("/data/t").unwrap());
}
