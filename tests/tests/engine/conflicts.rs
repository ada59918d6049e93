//! Which of two transactions may commit.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use skep::{
    CompactionKind, ErrorKind, Result, Table, TransactionOptions, Upsert, filter, internals,
};
use skep_core::{DirEntry, DirKind, DirName};
use skep_testkit::Op;
use skep_txn::{CommitRequest, Scope, TableChange, WriteKind};

use crate::support::*;

type Work<'a> = &'a dyn Fn(&Table);

/// Begins a transaction, lets `first` commit, and only then does `second` in it. Returns the commit's
/// outcome and the rows afterwards. Both formats must agree, whatever is compacted in between.
fn race(first: Work, second: Work) -> (Result<()>, Vec<String>) {
    let run = |format, between: Option<CompactionKind>| {
        let sim = Sim::new();
        let table = sim.table(of(format).partition_by(["zone"]), &[&[1, 101], &[2]]);
        let txn = sim.wh.transaction().unwrap();
        first(&table);
        between.into_iter().for_each(|kind| table.compact(kind).unwrap());
        sim.clean();
        second(&txn.table("t").unwrap());
        (txn.commit().map(drop), contents(&table))
    };
    let outcome = run(FORMATS[0], None);
    for (format, kind) in FORMATS.into_iter().zip([CompactionKind::Major, CompactionKind::Minor]) {
        assert_eq!(run(format, Some(kind)), outcome, "{format:?} {kind:?}");
    }
    outcome
}

fn updating(id: i64, qty: i64) -> impl Fn(&Table) {
    move |table| assert_eq!(set_qty(table, id, qty), 1)
}

fn deleting(id: i64) -> impl Fn(&Table) {
    move |table| assert_eq!(delete(table, id), 1)
}

fn appending(id: i64) -> impl Fn(&Table) {
    move |table| assert_eq!(table.append(rows(&[id])).unwrap().rows_inserted, 1)
}

fn upserting(id: i64) -> impl Fn(&Table) {
    move |table| assert_eq!(table.upsert(rows(&[id]), Upsert::on(["id"])).unwrap().rows_inserted, 1)
}

fn overwriting_zone_of(id: i64) -> impl Fn(&Table) {
    move |table| assert_eq!(table.overwrite_partitions(rows(&[id])).unwrap().rows_inserted, 1)
}

#[test]
fn of_two_changes_to_one_row_the_first_to_commit_wins() {
    let changes: [Work; 2] = [&updating(1, 7), &deleting(1)];
    for (first, left) in
        changes.into_iter().zip([&["1 7 a", "101 1010 b", "2 20 a"][..], &["101 1010 b", "2 20 a"]])
    {
        for second in changes {
            let (outcome, rows) = race(first, second);
            assert_error(outcome, ErrorKind::Conflict, "changed a row of partition zone=a");
            assert_eq!(rows, left);
        }
    }
}

#[test]
fn changes_to_different_rows_do_not_conflict_even_with_equal_ids_in_two_partitions() {
    assert_eq!(
        race(&updating(1, 7), &deleting(2)),
        (Ok(()), vec!["1 7 a".into(), "101 1010 b".into()])
    );
    assert_eq!(
        race(&deleting(1), &updating(101, 7)),
        (Ok(()), vec!["101 7 b".into(), "2 20 a".into()])
    );
}

#[test]
fn an_overwrite_conflicts_with_any_write_to_its_partition_and_with_none_elsewhere() {
    for first in [&appending(3) as Work, &deleting(1), &updating(2, 0), &overwriting_zone_of(4)] {
        assert_error(
            race(first, &overwriting_zone_of(9)).0,
            ErrorKind::Conflict,
            "wrote to partition zone=a",
        );
        assert_eq!(race(first, &overwriting_zone_of(109)).0, Ok(()));
    }
}

#[test]
fn an_overwrite_of_the_table_conflicts_with_a_partition_that_it_did_not_know() {
    let new_zone = |table: &Table| {
        assert!(table.append(batch([("id", longs([5])), ("zone", texts(["c"]))])).is_ok())
    };
    let (outcome, _) = race(&new_zone, &|table| assert!(table.overwrite(rows(&[])).is_ok()));
    assert_error(outcome, ErrorKind::Conflict, "zone=c");
    let (outcome, _) = race(&new_zone, &|table| {
        assert!(table.overwrite_where(rows(&[109]), filter::range("zone", "b"..)).is_ok())
    });
    assert_error(outcome, ErrorKind::Conflict, "would have replaced");
}

#[test]
fn an_update_or_delete_conflicts_with_an_overwrite_of_its_partition() {
    for second in [&updating(1, 7) as Work, &deleting(2)] {
        let (outcome, rows) = race(&overwriting_zone_of(9), second);
        assert_error(outcome, ErrorKind::Conflict, "overwrote partition zone=a");
        assert_eq!(rows, ["101 1010 b", "9 90 a"]);
        assert_eq!(race(&overwriting_zone_of(109), second).0, Ok(()));
    }
}

#[test]
fn an_insert_checks_nothing_and_survives_an_overwrite_since_its_snapshot() {
    assert_eq!(
        race(&overwriting_zone_of(9), &appending(3)),
        (Ok(()), ["101 1010 b", "3 30 a", "9 90 a"].map(String::from).into())
    );
    assert_eq!(
        race(&upserting(3), &appending(3)).1.iter().filter(|row| *row == "3 30 a").count(),
        2
    );
}

#[test]
fn an_overwrite_waits_for_open_writers_and_takes_its_id_after_its_lock() {
    let sim = Sim::with(quiet().lock_wait(std::time::Duration::MAX));
    let table = sim.table(plain(), &[]);
    let txn = sim.wh.transaction().unwrap();
    txn.table("t").unwrap().append(rows(&[1])).unwrap();
    std::thread::scope(|scope| {
        let overwrite = scope.spawn(|| table.overwrite(rows(&[9])).unwrap());
        until(|| {
            sim.metastore().transactions().unwrap().iter().any(|txn| txn.waiting_for.is_some())
        });
        set_qty(&txn.table("t").unwrap(), 1, 0);
        txn.commit().unwrap();
        assert_eq!(overwrite.join().unwrap().rows_deleted, 1);
    });
    sim.clean();
    assert_eq!(sim.dirs(), ["base_3"]);
}

#[test]
fn an_insert_whose_id_an_overwrite_has_passed_conflicts_rather_than_vanishing() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[]);
    // Locks keep the library from getting here, so this writer takes none.
    let (metastore, id) = (sim.metastore(), internals::table_id(&table));
    let txn = metastore.begin(metastore.session(), Scope::All).unwrap().txn;
    let write_id = metastore.allocate_write_id(txn, id).unwrap();
    table.overwrite(rows(&[9])).unwrap();
    let dir = Arc::new(DirEntry {
        name: DirName::of_statement(DirKind::Delta, write_id, 0),
        compacted_by: None,
        files: Vec::new(),
        adopted: None,
    });
    let change = TableChange {
        writes: [(write_id, WriteKind::Insert)].into(),
        dirs: vec![(String::new(), dir)],
        ..TableChange::default()
    };
    let request = CommitRequest {
        txn,
        catalog: Vec::new(),
        tables: [(id, Arc::new(change))].into(),
        app: None,
        keys_checked: None,
        releases_pin: false,
        reads: Default::default(),
    };
    assert_error(metastore.commit(request), ErrorKind::Conflict, "was overwritten");
}

#[test]
fn an_upsert_conflicts_with_a_row_added_since_that_has_its_key_in_any_partition() {
    let elsewhere = |table: &Table| {
        assert!(table.append(batch([("id", longs([9])), ("zone", texts(["c"]))])).is_ok())
    };
    for first in [&upserting(9) as Work, &appending(9), &overwriting_zone_of(9), &elsewhere] {
        let (outcome, rows) = race(first, &upserting(9));
        assert_error(outcome, ErrorKind::Conflict, "would have replaced");
        assert_eq!(rows.iter().filter(|row| row.starts_with("9 ")).count(), 1);
        assert_eq!(race(first, &upserting(8)).0, Ok(()));
    }
}

#[test]
fn an_upsert_does_not_conflict_with_a_row_that_came_and_went() {
    let came_and_went = |table: &Table| (appending(9)(table), deleting(9)(table)).1;
    assert_eq!(race(&came_and_went, &upserting(9)).0, Ok(()));
}

#[test]
fn a_row_added_while_an_upsert_checks_its_keys_is_checked_too() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[]);
    let txn = sim.wh.transaction().unwrap();
    txn.table("t").unwrap().upsert(rows(&[9]), Upsert::on(["id"])).unwrap();
    table.append(rows(&[1, 20])).unwrap();
    let checking = sim.pause_at(Op::Open, move || txn.commit());
    // This waits out the gate, and then goes ahead.
    table.append(rows(&[9])).unwrap();
    assert_error(checking.finish(), ErrorKind::Conflict, "would have replaced");
    assert_eq!(ids(&table), [1, 9, 20]);
}

#[test]
fn lone_upserts_of_one_key_from_many_threads_all_succeed_and_leave_one_row() {
    let sim = Sim::with(quiet().lock_wait(std::time::Duration::MAX));
    let table = sim.table(plain(), &[]);
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                (0..5).for_each(|_| {
                    assert!(table.upsert(rows(&[1]), Upsert::on(["id"])).unwrap().version.is_some())
                })
            });
        }
    });
    assert_eq!((ids(&table), table.version().unwrap()), (vec![1], 30));
}

#[test]
fn a_conflict_in_one_table_commits_nothing_in_another() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[&[1]]);
    let other = sim.wh.create_table("other", rows(&[]).schema_ref(), plain()).unwrap();
    let txn = sim.wh.transaction().unwrap();
    txn.table("other").unwrap().append(rows(&[5])).unwrap();
    delete(&txn.table("t").unwrap(), 1);
    set_qty(&table, 1, 0);
    assert_error(txn.commit(), ErrorKind::Conflict, "default.t");
    assert!(ids(&other).is_empty());
}

#[test]
fn creating_a_table_and_adding_columns_are_part_of_a_transaction() {
    for commits in [false, true] {
        let sim = Sim::new();
        let table = sim.table(plain(), &[&[1]]);
        let txn = sim.wh.transaction().unwrap();
        let new = txn.create_table("new", rows(&[]).schema_ref(), plain()).unwrap();
        new.append(rows(&[5, 6])).unwrap();
        delete(&txn.table("NEW").unwrap(), 6);
        let altered = txn.table("t").unwrap();
        altered.add_columns([Field::new("note", DataType::Utf8, true)]).unwrap();
        altered.append(batch([("id", longs([2])), ("note", texts(["x"]))])).unwrap();
        assert_eq!(contents(&altered), ["1 10 a NULL", "2 NULL NULL x"]);
        assert_eq!(
            (sim.wh.tables("default").unwrap(), contents(&table)),
            (vec!["default.t".into()], vec!["1 10 a".into()])
        );
        if commits {
            assert_eq!(
                txn.commit().map(|commit| (commit.version(&new), commit.version(&table))),
                Ok((Some(0), Some(2)))
            );
            assert_eq!((ids(&sim.wh.table("new").unwrap()), contents(&table).len()), (vec![5], 2));
        } else {
            txn.rollback().unwrap();
            sim.clean();
            assert_eq!(
                (sim.dirs_in("default.db"), contents(&table).len()),
                (vec!["t/delta_0000001_0000001_0000".into()], 1)
            );
        }
    }
}

#[test]
fn other_ddl_is_refused_in_a_transaction_and_conflicts_with_open_writers() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[&[1]]);
    let txn = sim.wh.transaction().unwrap();
    assert_error(
        txn.table("t").unwrap().set_properties([("k", "v")]),
        ErrorKind::Invalid,
        "cannot be part of a transaction",
    );
    assert_error(
        txn.table("t").unwrap().compact(CompactionKind::Major),
        ErrorKind::Invalid,
        "cannot be part of a transaction",
    );
    txn.table("t").unwrap().append(rows(&[2])).unwrap();
    let add_column = || table.add_columns([Field::new("note", DataType::Utf8, true)]);
    for ddl in [
        table.set_properties([("k", "v")]),
        sim.wh.rename_table("t", "u"),
        sim.wh.drop_table("t"),
        add_column(),
    ] {
        assert_error(ddl, ErrorKind::Conflict, "did not unlock default.t");
    }
    txn.commit().unwrap();

    let stale = sim.wh.transaction().unwrap();
    add_column().unwrap();
    assert_error(
        stale.table("t").unwrap().append(rows(&[3])),
        ErrorKind::Conflict,
        "altered after this transaction began",
    );
    drop(stale);
    let stale = sim.wh.transaction().unwrap();
    sim.wh.drop_table("t").unwrap();
    assert_error(
        stale.table("t").unwrap().append(rows(&[3])),
        ErrorKind::Conflict,
        "dropped after this transaction began",
    );
}

#[test]
fn an_app_version_commits_once_even_if_it_changes_no_row() {
    let mut sim = Sim::new();
    sim.table(plain(), &[]);
    let apply = |sim: &Sim, version, ids: &[i64]| {
        let txn = sim.wh.transaction_with(TransactionOptions::new().app_version("pg", version))?;
        txn.table("t")?.append(rows(ids))?;
        txn.commit()
    };
    apply(&sim, 42, &[1]).unwrap();
    sim.reopen();
    assert_error(
        apply(&sim, 42, &[1]),
        ErrorKind::AlreadyApplied,
        "'pg' is at version 42 in default.t",
    );
    apply(&sim, 43, &[]).unwrap();
    let table = sim.wh.table("t").unwrap();
    assert_eq!(
        (table.app_version("pg"), table.app_version("other"), ids(&table)),
        (Ok(Some(43)), Ok(None), vec![1])
    );
}

#[test]
fn an_overwrite_by_filter_that_finds_and_adds_no_row_still_conflicts() {
    let by_row =
        |table: &Table| assert!(table.overwrite_where(rows(&[]), filter::eq("id", 7)).is_ok());
    assert_error(race(&appending(7), &by_row).0, ErrorKind::Conflict, "would have replaced");
    assert_eq!(race(&appending(8), &by_row).0, Ok(()));

    let by_partition =
        |table: &Table| assert!(table.overwrite_where(rows(&[]), filter::eq("zone", "c")).is_ok());
    let into_c = |table: &Table| assert!(table.append(batch([("zone", texts(["c"]))])).is_ok());
    assert_error(race(&into_c, &by_partition).0, ErrorKind::Conflict, "would have replaced");
    assert_eq!(race(&appending(8), &by_partition).0, Ok(()));
}
