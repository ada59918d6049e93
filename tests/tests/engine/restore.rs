//! RESTORE: what it writes, what it conflicts with, and `app_version`.

use arrow::datatypes::{DataType, Field};
use skep::ErrorKind::{AlreadyApplied, Conflict, Invalid, NotFound};
use skep::{Result, Transaction, TransactionOptions};
use skep_testkit::{Loss, Op, Verdict};

use crate::history::{at, keeping};
use crate::support::*;

fn feeding(sim: &Sim, app: &str, position: i64) -> Transaction {
    let options = TransactionOptions::new().app_version(app, position);
    let txn = sim.wh.transaction_with(options).unwrap();
    txn.table("t").unwrap().append(rows(&[position])).unwrap();
    txn
}

fn feed(sim: &Sim, app: &str, position: i64) -> Result<()> {
    feeding(sim, app, position).commit().map(drop)
}

#[test]
fn only_the_partitions_that_changed_are_written() {
    let sim = Sim::new();
    let table = keeping(&sim, by_zone(), &[&[1, 2, 101]]);
    delete(&table, 1);
    let result = table.restore(1).unwrap();
    assert_eq!((result.rows_inserted, result.rows_deleted, result.version), (2, 1, Some(3)));
    assert_eq!((ids(&table), at(&table, 2).len()), (vec![1, 2, 101], 2));
    assert_eq!(sim.dirs_in("default.db/t/zone=b").len(), 1);
    assert_error(table.restore(9), NotFound, "its latest is 3");
    assert_eq!((table.restore(3).unwrap().version, ids(&table).len()), (Some(4), 3));
}

#[test]
fn each_application_goes_back_to_where_it_was() {
    let mut sim = Sim::new();
    let table = keeping(&sim, plain(), &[]);
    [("pg", 1), ("pg", 2), ("kafka", 7), ("pg", 3)]
        .iter()
        .for_each(|(app, at)| feed(&sim, app, *at).unwrap());
    table.restore(1).unwrap();
    sim.crash(Loss { log: true, files: true });
    let table = sim.wh.table("t").unwrap();
    let positions = || ["pg", "kafka"].map(|app| table.app_version(app).unwrap());
    assert_eq!(positions(), [Some(1), None]);
    assert_error(feed(&sim, "pg", 1), AlreadyApplied, "");
    feed(&sim, "pg", 2).unwrap();
    table.restore(4).unwrap();
    assert_eq!((positions(), ids(&table)), ([Some(3), Some(7)], vec![1, 2, 3, 7]));

    let txn = feeding(&sim, "pg", 2);
    txn.table("t").unwrap().restore(1).and_then(|_| txn.commit()).unwrap();
    assert_eq!(positions(), [Some(2), None]);
}

#[test]
fn a_transaction_from_before_a_restore_cannot_change_its_rows_or_skip_input() {
    let sim = Sim::new();
    let table = keeping(&sim, plain(), &[&[9]]);
    feed(&sim, "pg", 1).unwrap();
    let options = TransactionOptions::new().app_version("pg", 2);
    let (updater, feeder) =
        (sim.wh.transaction().unwrap(), sim.wh.transaction_with(options).unwrap());
    table.restore(1).unwrap();
    set_qty(&updater.table("t").unwrap(), 9, 0);
    assert_error(updater.commit(), Conflict, "overwrote");
    feeder.table("t").unwrap().append(rows(&[2])).unwrap();
    assert_error(feeder.commit(), Conflict, "rewound 'pg'");

    let _writer = feeding(&sim, "pg", 1);
    assert_error(table.restore(0), Conflict, "");
    assert_eq!(ids(&table), [9]);
}

#[test]
fn within_a_transaction_it_undoes_its_own_writes_and_loses_to_any_commit() {
    let sim = Sim::new();
    let table = keeping(&sim, by_zone(), &[&[1], &[2]]);
    let txn = sim.wh.transaction().unwrap();
    let within = txn.table("t").unwrap();
    within.append(rows(&[101])).and_then(|_| within.restore(1)).unwrap();
    within.append(rows(&[102])).unwrap();
    assert_eq!((ids(&within), ids(&table)), (vec![1, 102], vec![1, 2]));
    txn.commit().unwrap();
    assert_eq!(ids(&table), [1, 102]);

    let late = sim.wh.transaction().unwrap();
    table.append(rows(&[103])).unwrap();
    late.table("t").unwrap().restore(3).unwrap();
    assert_error(late.commit(), Conflict, "which this transaction restores");

    table.add_columns([Field::new("note", DataType::Utf8, true)]).unwrap();
    let txn = sim.wh.transaction().unwrap();
    assert_error(txn.table("t").unwrap().restore(1), Invalid, "has other columns");
}

#[test]
fn one_that_fails_changes_nothing() {
    let sim = Sim::new();
    let table = keeping(&sim, by_zone(), &[&[1, 101]]);
    table.add_columns([Field::new("note", DataType::Utf8, true)]).unwrap();
    feed(&sim, "pg", 2).unwrap();
    let before = (contents(&table), sim.dirs());
    sim.fail(Verdict::Fail, |io| io.op == Op::SyncFile && io.path.contains("zone=b"));
    assert!(table.restore(1).is_err());
    sim.machine.heal();
    assert_eq!((contents(&table), sim.dirs()), before);
    assert_eq!((table.version(), table.app_version("pg")), (Ok(3), Ok(Some(2))));
}
