//! Work that is done again after it was stopped. What the first attempt did may not be durable yet.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use skep::{CompactionKind, Result, TableOptions, internals};
use skep_core::Storage;
use skep_testkit::{Loss, Op, Verdict};

use crate::support::*;

/// Runs `work` once for each directory that it syncs, failing that sync. Then it is finished by
/// `again`, and the power goes before `check`.
fn after_each_failed_sync(
    prepare: impl Fn(&Sim),
    work: impl Fn(&Sim) -> Result<()>,
    again: impl Fn(&Sim),
    check: impl Fn(&Sim),
) {
    for failing in 0.. {
        let (mut sim, syncs) = (Sim::new(), Arc::new(AtomicUsize::new(0)));
        prepare(&sim);
        let made = syncs.clone();
        sim.fail(Verdict::Fail, move |io| {
            io.op == Op::SyncDir && made.fetch_add(1, Ordering::Relaxed) == failing
        });
        let _ = work(&sim);
        sim.machine.heal();
        if syncs.load(Ordering::Relaxed) <= failing {
            return assert!(failing > 0);
        }
        again(&sim);
        sim.crash(Loss { log: true, files: true });
        sim.clean();
        check(&sim);
    }
}

fn exists(sim: &Sim, path: &str) -> bool {
    sim.machine.process().exists(path).unwrap()
}

fn create(sim: &Sim, options: TableOptions) -> Result<()> {
    sim.wh.create_table("t", rows(&[]).schema_ref(), options)?.append(rows(&[1])).map(drop)
}

fn create_plain(sim: &Sim) -> Result<()> {
    sim.create_plain(&[])
}

fn insert_plain(sim: &Sim) {
    let (id, txn) =
        (internals::table_id(&sim.wh.table("t").unwrap()), sim.wh.transaction().unwrap());
    internals::within(&txn, |txn| txn.append_plain(id, rows(&[1]).into())).unwrap();
}

fn assert_has_its_row(sim: &Sim) {
    assert_eq!(ids(&sim.wh.table("t").unwrap()), [1]);
}

fn external() -> TableOptions {
    plain().location("/data/t")
}

fn purging() -> TableOptions {
    external().property("external.table.purge", "true")
}

#[test]
fn an_undrop_that_finds_the_directory_already_moved_syncs_the_move() {
    after_each_failed_sync(
        |sim| create(sim, plain()).and_then(|()| sim.wh.drop_table("t")).unwrap(),
        |sim| sim.wh.undrop_table("t"),
        |sim| sim.wh.undrop_table("t").unwrap(),
        assert_has_its_row,
    );
}

#[test]
fn a_creation_syncs_the_folders_that_a_failed_one_made() {
    let work = |sim: &Sim| sim.wh.create_table("t", rows(&[]).schema_ref(), external()).map(drop);
    after_each_failed_sync(
        |_| {},
        work,
        |sim| create(sim, external()).unwrap(),
        assert_has_its_row,
    );
    let again = |sim: &Sim| {
        create_plain(sim).unwrap();
        insert_plain(sim);
    };
    after_each_failed_sync(|_| {}, create_plain, again, assert_has_its_row);
}

#[test]
fn a_dropped_table_is_forgotten_only_once_its_removal_is_durable() {
    let work = |sim: &Sim| {
        sim.machine.advance(30 * DAY);
        sim.wh.maintain()
    };
    after_each_failed_sync(
        |sim| create(sim, plain()).and_then(|()| sim.wh.drop_table("t")).unwrap(),
        work,
        Sim::clean,
        |sim| assert_eq!(sim.dirs_in("_skep/trash"), [""; 0]),
    );
    let work = |sim: &Sim| sim.wh.drop_table("t");
    for (options, gone) in [(external(), "/data/t/_skep/owner"), (purging(), "/data/t")] {
        let prepare = |sim: &Sim| create(sim, options.clone()).unwrap();
        after_each_failed_sync(prepare, work, Sim::clean, |sim| assert!(!exists(sim, gone)));
    }
    let prepare = |sim: &Sim| {
        create_plain(sim).unwrap();
        insert_plain(sim);
    };
    after_each_failed_sync(prepare, work, Sim::clean, |sim| assert!(!exists(sim, "/data/t")));
}

#[test]
fn a_second_purge_sees_to_the_partitions_that_the_first_one_emptied() {
    for keeps_notes in [false, true] {
        let mut sim = Sim::new();
        sim.create_plain(&["zone"]).unwrap();
        insert_plain(&sim);
        let (disk, zone) = (sim.machine.process(), "/data/t/zone=a");
        if keeps_notes {
            disk.create("/data/t/zone=a/_notes").unwrap().finish().unwrap();
            disk.sync_dir(zone).unwrap();
        }
        sim.fail(Verdict::Fail, move |io| io.op == Op::Remove && io.path == zone);
        sim.wh.drop_table("t").unwrap();
        sim.machine.heal();
        assert!(exists(&sim, zone));
        sim.clean();
        sim.crash(Loss { log: true, files: true });
        let left = sim.machine.process().list(zone).unwrap_or_default();
        assert_eq!((left.len(), exists(&sim, "/data/t")), (keeps_notes.into(), keeps_notes));
    }
}

#[test]
fn an_empty_partition_that_a_crash_left_does_not_keep_a_folder_from_being_used_again() {
    for commits in [false, true] {
        let (sim, options) = (Sim::new(), purging().partition_by(["zone"]));
        let txn = sim.wh.transaction().unwrap();
        txn.create_table("t", rows(&[]).schema_ref(), options.clone()).unwrap();
        sim.machine.process().create_dir("/data/t/zone=b").unwrap();
        match commits {
            true => txn.commit().and_then(|_| sim.wh.drop_table("t")).unwrap(),
            false => txn.rollback().unwrap(),
        }
        create(&sim, options).unwrap();
    }
}

#[test]
fn an_undrop_makes_its_databases_directory_again_if_a_cleaner_has_just_removed_it() {
    let sim = Sim::new();
    create(&sim, plain()).and_then(|()| sim.wh.drop_table("t")).unwrap();
    let wh = sim.wh.clone();
    let undrop = sim.pause_at(Op::Rename, move || wh.undrop_table("t"));
    assert!(sim.machine.process().remove_empty_dir("/wh/default.db").unwrap());
    undrop.finish().unwrap();
    assert_has_its_row(&sim);
}

#[test]
fn a_compaction_that_is_stopped_after_its_table_was_dropped_is_not_queued_again() {
    let mut sim = Sim::new();
    create(&sim, plain()).unwrap();
    let table = sim.wh.table("t").unwrap();
    table.append(rows(&[2])).unwrap();
    let compaction = sim.pause_compaction(&table, CompactionKind::Major);
    sim.wh.drop_table("t").unwrap();
    sim.crash(Loss::default());
    assert!(compaction.finish().is_err());
    assert!(sim.metastore().compactions().unwrap().iter().all(|request| !request.is_active()));
}
