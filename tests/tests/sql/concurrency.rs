//! Several sessions on one warehouse.

use std::time::Duration;

use skep::ErrorKind::Conflict;
use skep_sql::Session;

use crate::support::{Ask, Db, FORMATS, cells, quiet};

fn upsert(id: u32) -> String {
    format!(
        "MERGE INTO bins USING (SELECT {id} AS id) s ON bins.id = s.id
         WHEN MATCHED THEN UPDATE SET qty = qty + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1, 'new')"
    )
}

/// Runs each statement in a transaction of its own, commits the first, and returns the second's session.
fn race(db: &mut Db, first: &str, second: &str) -> Session {
    let mut other = db.another_session();
    db.run("BEGIN");
    other.run("BEGIN");
    db.run(first);
    other.run(second);
    db.run("COMMIT");
    other
}

fn compact_and_clean(db: &mut Db) {
    db.run("ALTER TABLE bins COMPACT 'major' AND WAIT");
    db.run("VACUUM bins RETAIN 0 HOURS");
}

#[test]
fn of_two_changes_to_one_row_the_later_commit_fails() {
    for mut db in FORMATS.map(|format| Db::of(format).with_bins()) {
        let mut late =
            race(&mut db, "DELETE FROM bins WHERE id = 2", "UPDATE bins SET qty = 0 WHERE id <= 2");
        late.fails("COMMIT", Conflict, "changed a row");
        assert!(!late.in_transaction());
        assert_eq!(late.sorted("SELECT id, qty FROM bins"), ["1 10", "3 NULL", "4 40"]);
    }
}

#[test]
fn changes_to_different_rows_both_commit() {
    let mut db = Db::new().with_bins();
    race(&mut db, "DELETE FROM bins WHERE id = 2", "UPDATE bins SET qty = 0 WHERE id = 1")
        .run("COMMIT");
    race(&mut db, &upsert(8), &upsert(9)).run("COMMIT");
    assert_eq!(db.sorted("SELECT id, qty FROM bins"), ["1 0", "3 NULL", "4 40", "8 1", "9 1"]);
}

#[test]
fn of_two_merges_that_insert_one_key_the_later_commit_fails() {
    for mut db in FORMATS.map(|format| Db::of(format).with_bins()) {
        race(&mut db, &upsert(9), &upsert(9)).fails("COMMIT", Conflict, "added a row");
        race(&mut db, "INSERT INTO bins (id) VALUES (8)", &upsert(8)).fails(
            "COMMIT",
            Conflict,
            "added a row",
        );
        assert_eq!(db.sorted("SELECT id FROM bins WHERE id > 4"), ["8", "9"]);
    }
}

#[test]
fn a_merge_conflicts_with_its_key_in_another_partition_and_without_keys_with_any_row() {
    let mut db = Db::new();
    db.create("crates (id INT) PARTITIONED BY (zone STRING)");
    let merge = |on: &str, id: u32, zone: &str| {
        format!(
            "MERGE INTO crates c USING (SELECT {id} AS id) s ON {on}
             WHEN NOT MATCHED THEN INSERT VALUES (s.id, '{zone}')"
        )
    };
    for (on, first, second) in [("c.id = s.id", 1, 1), ("c.id >= s.id", 3, 2)] {
        let mut late = race(&mut db, &merge(on, first, "n"), &merge(on, second, "s"));
        late.fails("COMMIT", Conflict, "added a row");
    }
    assert_eq!(db.sorted("SELECT * FROM crates"), ["1 n", "3 n"]);
}

#[test]
fn two_first_inserts_into_a_partition_both_stay() {
    let mut db = Db::new();
    db.create("crates (id INT) PARTITIONED BY (zone STRING)");
    race(&mut db, "INSERT INTO crates VALUES (1,'new')", "INSERT INTO crates VALUES (2,'new')")
        .run("COMMIT");
    assert_eq!(db.sorted("SELECT id FROM crates"), ["1", "2"]);
    assert_eq!(db.rows("SHOW PARTITIONS crates"), ["zone=new"]);
}

#[test]
fn lone_statements_from_many_threads_lose_no_change() {
    let options = quiet().background_compaction(true).lock_wait(Duration::from_secs(120));
    let mut db = Db::with("PARQUET", options).with_bins();
    std::thread::scope(|scope| {
        for mut session in [(); 4].map(|()| db.another_session()) {
            scope.spawn(move || {
                for _ in 0..3 {
                    session.run(upsert(9));
                    session.run("UPDATE bins SET qty = qty + 1 WHERE id = 1");
                }
            });
        }
    });
    assert_eq!(db.sorted("SELECT id, qty FROM bins WHERE id IN (1, 9)"), ["1 22", "9 12"]);
}

#[test]
fn a_transaction_keeps_its_snapshot_through_compaction_and_cleaning() {
    for mut db in FORMATS.map(|format| Db::of(format).with_bins()) {
        let mut reader = db.another_session();
        reader.run("BEGIN");
        db.run("DELETE FROM bins WHERE id = 1");
        compact_and_clean(&mut db);
        assert_eq!(reader.sorted("SELECT id FROM bins"), ["1", "2", "3", "4"]);
        reader.run("COMMIT");
        db.run("VACUUM bins RETAIN 0 HOURS");
        assert!(matches!(&db.dirs("bins")[..], [only] if only.starts_with("base_")));
        assert_eq!(reader.sorted("SELECT id FROM bins"), ["2", "3", "4"]);
    }
}

#[test]
fn an_unread_result_keeps_the_snapshot_of_its_statement() {
    let mut db = Db::new().with_bins();
    let rows = db.query("SELECT sum(qty) FROM bins").unwrap();
    db.run("DELETE FROM bins WHERE id = 1");
    compact_and_clean(&mut db);
    db.run("DROP TABLE bins PURGE");
    assert_eq!(Vec::from_iter(rows.flat_map(|batch| cells(&batch.unwrap()))), [["70"]]);
}

#[test]
fn a_query_keeps_the_files_of_the_tables_that_it_reads_and_no_others() {
    let mut db = Db::new().with_bins();
    db.run("CREATE TABLE picks AS SELECT 1 AS id");
    db.run("CREATE VIEW picked AS SELECT * FROM picks");
    let rows = db.another_session().query("SELECT * FROM picked").unwrap();
    db.run("UPDATE bins SET qty = 0");
    compact_and_clean(&mut db);
    assert_eq!(db.dirs("bins").len(), 1);
    db.run("TRUNCATE TABLE picks");
    db.run("VACUUM picks RETAIN 0 HOURS");
    assert_eq!(Vec::from_iter(rows.flat_map(|batch| cells(&batch.unwrap()))), [["1"]]);
}

#[test]
fn cleaning_spares_the_files_of_an_open_writer() {
    let mut db = Db::new().with_bins();
    let mut writer = db.another_session();
    writer.run("BEGIN");
    writer.run("INSERT INTO bins (id) VALUES (5)");
    compact_and_clean(&mut db);
    writer.run("COMMIT");
    assert_eq!(db.rows("SELECT sum(id) FROM bins"), ["15"]);
}

#[test]
fn an_overwrite_of_named_partitions_conflicts_even_if_they_were_empty_and_get_no_rows() {
    let nothing = "SELECT 1 WHERE false";
    let cases = [
        (format!("INSERT OVERWRITE t PARTITION (p='a', q=1) {nothing}"), "'a', 1", true),
        (format!("INSERT OVERWRITE t PARTITION (p='b', q=1) {nothing}"), "'b', 1", true),
        (format!("INSERT OVERWRITE t PARTITION (p='a', q=1) {nothing}"), "'a', 11", false),
        ("TRUNCATE TABLE t PARTITION (p='a', q=1)".into(), "'a', 1", true),
        ("TRUNCATE TABLE t PARTITION (p='a')".into(), "'a', 2", true),
        ("TRUNCATE TABLE t PARTITION (q=1)".into(), "'b', 1", true),
    ];
    let mut db = Db::new();
    let mut late = db.another_session();
    for level in ["SNAPSHOT", "SERIALIZABLE"] {
        for (overwrite, partition, conflicts) in &cases {
            db.create("t (id INT) PARTITIONED BY (p STRING, q INT)");
            db.run("INSERT INTO t VALUES (0, 'a', 1)");
            db.run("DELETE FROM t");
            late.run(format!("BEGIN ISOLATION LEVEL {level}"));
            db.run(format!("INSERT INTO t VALUES (1, {partition})"));
            late.run(overwrite.as_str());
            let refusal = late.ask("COMMIT").err().map(|error| error.kind());
            assert_eq!(refusal, conflicts.then_some(Conflict), "{level}: {overwrite}");
            assert_eq!(db.rows("SELECT id FROM t"), ["1"]);
            db.run("DROP TABLE t PURGE");
        }
    }
}
