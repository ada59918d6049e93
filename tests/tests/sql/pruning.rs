//! What a scan leaves unread, as EXPLAIN and the count of rows read show it.

use crate::support::{Ask, Db, FORMATS};

/// Two partitions of two files, each of two rows.
fn with_four_files(format: &'static str) -> Db {
    let mut db = Db::of(format);
    db.create("t (id INT, note STRING) PARTITIONED BY (day DATE)");
    for (id, day) in [(1, "08"), (3, "08"), (5, "09"), (7, "09")] {
        let rows = format!("({id}, 'n{id}'), ({}, NULL)", id + 1);
        db.run(format!("INSERT INTO t PARTITION (day='2026-10-{day}') VALUES {rows}"));
    }
    db
}

fn scan_of(db: &mut Db, statement: &str) -> String {
    let plan = db.rows(format!("EXPLAIN {statement}")).join("\n");
    let scan = plan.lines().find(|line| line.contains("splits="));
    scan.unwrap_or_else(|| panic!("no scan in {plan}")).into()
}

#[test]
fn a_filter_rules_out_partitions_and_files() {
    let cases = [
        ("true", 4, 8),
        ("day = '2026-10-09'", 2, 4),
        ("day < DATE '2026-10-09'", 2, 4),
        ("month(day) = 10 AND dayofmonth(day) = 8", 2, 4),
        ("id = 3", 1, 1),
        ("id BETWEEN 2 AND 3", 2, 2),
        ("id IN (1, 8)", 2, 2),
        ("id < 2 OR id > 7", 2, 2),
        ("note = 'n5'", 1, 1),
        ("day = '2026-10-08' AND id > 2", 1, 2),
        ("id % 2 = 0", 4, 4),
    ];
    for mut db in FORMATS.map(with_four_files) {
        for (filter, files, rows) in cases {
            let query = format!("SELECT id FROM t WHERE {filter}");
            let scan = scan_of(&mut db, &query);
            assert!(scan.contains(&format!("splits={files}")), "{filter}: {scan}");
            assert_eq!(db.rows(query).len(), rows, "{filter}");
            assert!(db.control().rows_read() <= 2 * files, "{filter}");
        }
    }
}

#[test]
fn a_change_prunes_too_and_explaining_it_changes_nothing() {
    let mut db = with_four_files("PARQUET");
    let changes = [
        "DELETE FROM t WHERE id = 3",
        "UPDATE t SET note = 'x' WHERE id = 3",
        "MERGE INTO t USING (SELECT 3 AS id) s ON t.id = s.id AND t.day = '2026-10-08' AND t.id > 2
         WHEN MATCHED THEN DELETE",
    ];
    for change in changes {
        let scan = scan_of(&mut db, change);
        assert!(scan.contains("splits=1"), "{change}: {scan}");
    }
    assert_eq!(db.rows("SELECT * FROM t WHERE id = 3"), ["3 n3 2026-10-08"]);
}

#[test]
fn a_scan_reads_only_the_columns_that_are_used() {
    let scan = scan_of(&mut with_four_files("PARQUET"), "SELECT id FROM t");
    assert!(scan.contains("id") && !scan.contains("note"), "{scan}");
}

#[test]
fn a_file_that_is_ruled_out_is_not_opened() {
    let mut db = with_four_files("PARQUET");
    std::fs::remove_dir_all(db.scratch().join("wh/default.db/t/day=2026-10-08")).unwrap();
    assert_eq!(db.sorted("SELECT id FROM t WHERE id > 6"), ["7", "8"]);
    db.fails("SELECT id FROM t", skep::ErrorKind::Damaged, "day=2026-10-08");
}

#[test]
fn a_plain_copy_keeps_its_order_and_comparisons_in_the_scan_keep_their_rows() {
    let mut db = Db::of("PARQUET");
    let numbers = "SELECT value AS id, nullif(value % 10, 3) AS n FROM generate_series(1, 300000)";
    db.run(format!("CREATE TABLE sorted AS {numbers} ORDER BY id"));
    db.run("CREATE TABLE copy AS SELECT * FROM sorted");
    assert_eq!(db.rows("SELECT count(*) FROM copy WHERE ROW__ID.rowid + 1 <> id"), ["0"]);
    for (low, high, count) in [(2, 4, 60_000), (3, 3, 0), (0, 9, 270_000)] {
        let filter = format!("n >= {low} AND n <= {high} AND id > 0");
        assert_eq!(
            db.rows(format!("SELECT count(*) FROM copy WHERE {filter}")),
            [count.to_string()]
        );
    }
}

#[test]
fn is_distinct_from_binds_tighter_than_and() {
    let mut db = with_four_files("PARQUET");
    assert_eq!(
        db.sorted("SELECT id FROM t WHERE note IS DISTINCT FROM 'n1' AND id < 4"),
        ["2", "3"]
    );
    assert_eq!(db.rows("SELECT false IS NOT DISTINCT FROM true AND false"), ["false"]);
}
