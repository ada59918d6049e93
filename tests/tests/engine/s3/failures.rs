//! Each request fails in turn, before or after its effect, and the process dies there or goes on.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use skep::{
    Assignments, CompactionKind, ErrorKind, Format, Result, TableOptions, filter, internals,
};
use skep_delta::Chore;
use skep_testkit::{Loss, Op, Verdict};

use super::{FOLDER, requests, storage};
use crate::support::*;

fn at_every_request(
    prepared: impl Fn() -> Sim,
    work: impl Fn(&Sim) -> Result<()>,
    check: impl Fn(&Sim, Result<()>),
) {
    let sim = prepared();
    let count = requests(&sim, || work(&sim).unwrap()).len();
    check(&sim, Ok(()));
    for step in 0..count {
        for (verdict, dies) in
            [(Verdict::Fail, false), (Verdict::FailAfter, false), (Verdict::Tear, true)]
        {
            let (mut sim, made) = (prepared(), AtomicUsize::new(0));
            sim.machine.intercept(move |io| {
                let is_request = io.path.starts_with("s3://");
                match made.fetch_add(is_request.into(), Ordering::Relaxed) {
                    made if is_request && made == step => verdict,
                    made if dies && made > step => Verdict::Fail,
                    _ => Verdict::Pass,
                }
            });
            let outcome = work(&sim);
            sim.machine.heal();
            if dies {
                sim.crash(Loss { log: true, files: true });
                internals::stop_background(&sim.wh).unwrap();
            }
            println!("request {step} ended as {verdict:?}, with {outcome:?}");
            check(&sim, outcome);
        }
    }
}

/// A table `t` with the rows 1 and 3.
fn with_a_delete(options: TableOptions) -> Sim {
    let sim = Sim::on_s3();
    internals::stop_background(&sim.wh).unwrap();
    delete(&sim.table(options.partition_by(["zone"]), &[&[1, 2], &[3]]), 2);
    sim
}

#[track_caller]
fn assert_settles(sim: &Sim, expected: &[&str]) {
    let table = sim.wh.table("t").unwrap();
    assert_eq!(contents(&table), expected);
    table.compact(CompactionKind::Major).unwrap();
    sim.wh.maintain().unwrap();
    assert_eq!(contents(&table), expected);
    assert_sound(&sim.wh);
    assert!(sim.inner().audit().unwrap().is_empty() && sim.machine.uploads().is_empty());
    assert_eq!(sim.dirs().len(), 1, "{:?}", sim.dirs());
}

#[test]
fn a_transaction_over_two_tables_is_whole_or_absent() {
    let work = |sim: &Sim| {
        let txn = sim.wh.transaction()?;
        txn.table("t")?.update(Assignments::new().set("qty", 7), filter::eq("id", 3))?;
        txn.create_table("u", rows(&[]).schema_ref(), by_zone())?.append(rows(&[9]))?;
        txn.commit().map(drop)
    };
    let check = |sim: &Sim, outcome: Result<()>| {
        assert_settles(sim, &["1 10 a", if outcome.is_ok() { "3 7 a" } else { "3 30 a" }]);
        let beside = sim.machine.objects_in("s3://lake/wh/default.db");
        assert_eq!(beside.iter().any(|path| path.starts_with('u')), outcome.is_ok());
    };
    FORMATS
        .into_iter()
        .for_each(|format| at_every_request(|| with_a_delete(of(format)), work, check));
}

#[test]
fn compaction_and_cleaning_leave_nothing_behind() {
    use CompactionKind::{Major, Minor};
    for (format, kind) in [(Format::Parquet, Major), (Format::Orc, Major), (Format::Orc, Minor)] {
        at_every_request(
            || with_a_delete(of(format)),
            |sim| sim.wh.table("t")?.compact(kind).and_then(|()| sim.wh.maintain()),
            |sim, _| assert_settles(sim, &["1 10 a", "3 30 a"]),
        );
    }
}

#[test]
fn an_orc_compaction_shows_nothing_until_both_halves_are_uploaded() {
    let sim = with_a_delete(of(Format::Orc));
    let (table, before) = (sim.wh.table("t").unwrap(), sim.dirs());
    let made = requests(&sim, || table.compact(CompactionKind::Minor).unwrap());
    let writes = made.iter().filter(|io| matches!(io.op, Op::Write | Op::SyncFile));
    let writes = Vec::from_iter(writes.map(|io| (io.op, io.path.rsplit('/').next().unwrap())));
    let expected = [
        (Op::Write, "bucket_00000"),
        (Op::SyncFile, "bucket_00000"),
        (Op::SyncFile, "_orc_acid_version"),
    ];
    assert_eq!(writes, expected.map(|write| [write; 2]).concat());
    let added = Vec::from_iter(sim.dirs().into_iter().filter(|dir| !before.contains(dir)));
    assert!(added.contains(&"zone=a/delta_1_3".into()), "{added:?}");
}

#[test]
fn the_upload_of_a_killed_writer_is_aborted_and_that_of_a_live_one_is_not() {
    let mut sim = with_a_delete(plain());
    let begin = |sim: &Sim, partition: &str| {
        let (txn, id) =
            (sim.wh.transaction().unwrap(), internals::table_id(&sim.wh.table("t").unwrap()));
        let txn_id = sim.metastore().transactions().unwrap().iter().map(|it| it.id).max().unwrap();
        let write = sim.metastore().allocate_write_id(txn_id, id).unwrap();
        let path =
            format!("{FOLDER}/{partition}/delta_{write:07}_{write:07}_0000/bucket_00000.parquet");
        skep_storage::objects::ObjectService::begin_upload(&*sim.machine.process(), &path).unwrap();
        (txn, path)
    };
    let killed = begin(&sim, "zone=new");
    sim.crash(Loss::default());
    drop(killed);
    let (_running, path) = begin(&sim, "zone=a");
    sim.clean();
    assert_eq!(sim.machine.uploads(), [path]);
}

#[test]
fn dropping_removes_all_of_a_managed_table_and_lets_an_external_one_be_created_again() {
    let drop_it = |sim: &Sim| sim.wh.drop_table("t");
    at_every_request(
        || with_a_delete(plain()),
        drop_it,
        |sim, _| {
            sim.wh.maintain().unwrap();
            assert_eq!(sim.machine.objects_in(LAKE), ["_skep/owner"]);
        },
    );
    let far = || by_zone().location("s3://lake/far");
    at_every_request(
        || with_a_delete(far()),
        drop_it,
        |sim, _| {
            let again = sim.wh.create_table("again", rows(&[]).schema_ref(), far());
            assert_eq!(ids(&again.unwrap()), [1, 3]);
        },
    );
}

fn publish(sim: &Sim) -> Result<()> {
    let table = internals::table_id(&sim.wh.table("t")?);
    let outcome = sim.inner().publisher().publish(table, Chore::Follow, Duration::ZERO)?;
    outcome.into_lag().map_or(Ok(()), Err)
}

fn log_entries(sim: &Sim) -> usize {
    let names = sim.machine.objects_in(&format!("{FOLDER}/_delta_log"));
    names.iter().filter(|name| name.ends_with(".json")).count()
}

#[test]
fn a_delta_log_gets_each_version_once() {
    let prepared = || {
        let sim = with_a_delete(plain().delta());
        publish(&sim).unwrap();
        delete(&sim.wh.table("t").unwrap(), 3);
        sim
    };
    at_every_request(prepared, publish, |sim, _| {
        publish(sim).unwrap();
        assert_sound(&sim.wh);
        assert_eq!(log_entries(sim), 2);
    });
}

#[test]
fn another_writers_delta_commit_is_not_replaced_even_if_it_comes_at_the_last_moment() {
    let sim = with_a_delete(plain().delta());
    publish(&sim).unwrap();
    sim.wh.table("t").unwrap().append(rows(&[4])).unwrap();
    let (path, theirs) = (format!("{FOLDER}/_delta_log/{:020}.json", 1), b"{\"commitInfo\":{}}\n");
    let (machine, other, entry) = (sim.machine.clone(), storage(&sim), path.clone());
    sim.machine.intercept(move |io| {
        if io.op == Op::SyncFile && io.path == entry {
            machine.heal();
            other.put_object(&entry, theirs, false).unwrap();
        }
        Verdict::Pass
    });
    assert_error(publish(&sim), ErrorKind::Damaged, "another writer's commit");
    assert_eq!(storage(&sim).read_whole(&path).unwrap().unwrap(), theirs[..]);
}

#[test]
fn a_plain_insert_that_fails_shows_nothing_and_a_killed_one_is_found_by_the_audit() {
    let prepared = || {
        let sim = Sim::on_s3();
        sim.create_plain_at(&["zone"], "s3://lake/folder").unwrap();
        sim
    };
    let insert = |sim: &Sim| {
        let (table, txn) = (internals::table_id(&sim.wh.table("t")?), sim.wh.transaction()?);
        internals::within(&txn, |txn| txn.append_plain(table, rows(&[1, 101]).into())).map(drop)
    };
    at_every_request(prepared, insert, |sim, outcome| {
        let (shown, uploads) = (ids(&sim.wh.table("t").unwrap()), sim.machine.uploads());
        // Only a death among the completions can show a part.
        assert!(outcome.is_ok() == (shown.len() == 2) && (shown.len() != 1 || uploads.len() == 1));
        for finding in sim.inner().audit().unwrap() {
            assert!(uploads.contains(&finding.path), "{finding:?}");
            sim.inner().reclaim(&finding.path, false).unwrap();
        }
        assert_eq!((sim.machine.uploads(), ids(&sim.wh.table("t").unwrap())), (vec![], shown));
        sim.wh.drop_table("t").unwrap();
        assert_eq!(sim.machine.objects_in("s3://lake/folder"), [""; 0]);
    });
}
