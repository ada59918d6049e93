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

#[test]
fn a_wide_scan_decodes_only_the_rows_that_pass_a_test_of_numbers() {
    let others = Vec::from_iter((1..=8).map(|n| format!("concat('v', value + {n}) AS c{n}")));
    let numbers = format!(
        "SELECT value AS id, nullif(value % 10, 3) AS n, {} FROM generate_series(1, 20000)",
        others.join(", ")
    );
    for mut db in FORMATS.map(Db::of) {
        db.create("t (id BIGINT, n BIGINT, c1 STRING, c2 STRING, c3 STRING, c4 STRING, c5 STRING, c6 STRING, c7 STRING, c8 STRING)");
        db.run(format!("INSERT INTO t {numbers}"));
        db.run("DELETE FROM t WHERE id % 4 = 0");
        let cases = [
            ("id % 100 = 7", 200, 200),
            ("id % 100 = 8", 0, 0),
            ("n IS NULL", 2000, 2000),
            ("n <> 5 AND id % 2 = 1", 6000, 8000),
            ("id % 100 = 7 AND c1 <> 'v8'", 199, 15_000),
        ];
        for (filter, rows, most_read) in cases {
            let found = db.sorted(format!("SELECT * FROM t WHERE {filter}"));
            assert!(db.control().rows_read() <= most_read, "{filter}");
            let expected = format!("SELECT * FROM ({numbers}) s WHERE id % 4 <> 0 AND {filter}");
            assert_eq!(found.len(), rows, "{filter}");
            assert_eq!(found, db.sorted(expected), "{filter}");
        }
        // A test's error is raised by a row that is there, and not by one that is deleted.
        let dividing = |id| format!("SELECT * FROM t WHERE 10 % (id - {id}) > 10");
        assert_eq!(db.rows(dividing(4)).len(), 0);
        db.fails(dividing(5), skep::ErrorKind::Invalid, "division by zero");
    }
}

#[test]
fn a_cast_that_changes_values_or_their_order_is_compared_after_it_is_made() {
    let paris = "AT TIME ZONE 'Europe/Paris'";
    let cases = [
        ("CAST(d AS INT) = 1", "2"),
        ("CAST(d AS INT) <= 1", "1 2"),
        ("CAST(d AS INT) IN (1, 7, 8, 9, 10)", "2"),
        ("CAST(d AS DECIMAL(10, 0)) = 2", "2"),
        ("TRY_CAST(d AS DECIMAL(3, 2)) > 1", "2"),
        ("TRY_CAST(n AS TINYINT) >= 0", "2"),
        ("TRY_CAST(n AS TINYINT) NOT IN (-1, 2, 3, 4, 5)", "2"),
        ("CAST(n AS BOOLEAN) < true", "2"),
        ("CAST(n AS BOOLEAN) IS NOT DISTINCT FROM false", "2"),
        ("CAST(at AS TIME) = TIME '10:00:00.6'", "2"),
        ("CAST(at AS DECIMAL(12, 0)) = 1767348001", "2"),
        ("TRY_CAST(at AS SMALLINT) > 0", ""),
        (&format!("at {paris} = TIMESTAMP '2026-01-02 10:00:00.6' {paris}"), "2"),
        ("floor(d) = 1 AND ceil(d) = 2 AND round(d) = 2 AND d DIV 1 = 1", "2"),
    ];
    for mut db in FORMATS.map(Db::of) {
        db.create("t (id INT, n BIGINT, d DECIMAL(10, 2), at TIMESTAMP)");
        db.run(
            "INSERT INTO t VALUES (1, -1, 0.25, '2026-01-01 01:00:00'),
             (2, 0, 1.5, '2026-01-02 10:00:00.6'), (3, 999, 50, '2026-01-03 02:00:00')",
        );
        for (test, ids) in cases {
            let found = db.sorted(format!("SELECT id FROM t WHERE {test}"));
            assert_eq!(found.join(" "), ids, "{test}");
            let chosen =
                format!("SELECT id FROM (SELECT id, {test} AS is_so FROM t LIMIT 9) s WHERE is_so");
            assert_eq!(db.sorted(chosen), found, "{test}");
        }
        db.run("DELETE FROM t WHERE CAST(d AS INT) <> 1");
        assert_eq!(db.rows("SELECT id FROM t"), ["2"]);
    }
}

#[test]
fn floats_rule_out_files_but_never_one_with_a_match() {
    for mut db in FORMATS.map(Db::of) {
        db.create("t (d DOUBLE)");
        for rows in ["(-0e0)", "(1), (2)", "(3), (CAST('NaN' AS DOUBLE))", "(4), (sqrt(-1))"] {
            db.run(format!("INSERT INTO t VALUES {rows}"));
        }
        for (filter, files, rows) in [("d > 100", 2, 2), ("d = 0", 2, 1), ("d < 1.5", 3, 2)] {
            let query = format!("SELECT * FROM t WHERE {filter}");
            let scan = scan_of(&mut db, &query);
            assert!(scan.contains(&format!("splits={files}")), "{filter}: {scan}");
            assert_eq!(db.rows(query).len(), rows, "{filter}");
        }
    }
}
