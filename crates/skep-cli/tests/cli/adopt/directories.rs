//! The rows and ids of each kind of table, through changes and compactions.

use super::*;
use crate::corpus::{cases, expected_text};

const WITH_IDS: &str = "SELECT ROW__ID.writeid, ROW__ID.bucketid, ROW__ID.rowid, * FROM t";

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

#[test]
fn hives_own_tables_keep_their_rows_and_ids_at_every_snapshot() {
    for (from, case) in cases() {
        for (index, snapshot) in case["snapshots"].as_array().unwrap().iter().enumerate() {
            // Large tables are slow in a development build.
            if index > 1 && snapshot["row_count"].as_u64() > Some(1000) {
                continue;
            }
            let (dir, list) = (Dir::new(), snapshot["valid_write_ids"].as_str().unwrap());
            dir.copy_in(&from.join("table"), "t").adopt_at(list);
            let expected =
                expected_text(&from.join(snapshot["expected_with_row_ids"].as_str().unwrap()));
            let expected =
                sorted(expected.replace("\\N", "").lines().skip(1).map(Into::into).collect());
            assert!(sorted(dir.query(WITH_IDS)) == expected, "{} at {list}", case["name"]);
            if expected.is_empty() {
                continue;
            }
            // Adds and deletes a row, so that there is something to compact.
            let own = format!("ROW__ID.writeid > {}", list.split(':').nth(1).unwrap());
            dir.sql(&format!(
                "INSERT INTO t SELECT * FROM t LIMIT 1; DELETE FROM t WHERE {own}; {MINOR}; {MAJOR}"
            ));
            assert!(
                sorted(dir.query(WITH_IDS)) == expected,
                "{} at {list}, compacted",
                case["name"]
            );
            dir.is_sound();
        }
    }
}

/// Scenario 44.
#[test]
fn originals_are_updated_deleted_and_compacted() {
    let dir = Dir::new();
    dir.plain("t/000000_0", &["A", "B"]).plain("t/000000_0_copy_1", &["C"]).adopt(&[]);
    let ids = |rows: &[(i64, i64, &str)]| {
        let line =
            |(write_id, row, value): &(_, _, _)| format!("{write_id},{BUCKET_0},{row},{value}");
        assert_eq!(sorted(dir.query(WITH_IDS)), Vec::from_iter(rows.iter().map(line)));
    };
    ids(&[(0, 0, "A"), (0, 1, "B"), (0, 2, "C")]);
    dir.sql("UPDATE t SET v = 'new C' WHERE v = 'C'; DELETE FROM t WHERE v = 'A'");
    for step in [MINOR, MAJOR, VACUUM] {
        dir.sql(step).has(&["B", "new C"]).is_sound();
        ids(&[(0, 1, "B"), (1, 0, "new C")]);
    }
}

#[test]
fn uncommitted_events_never_show_and_write_ids_go_on_above_them() {
    let dir = Dir::new();
    busy_table(&dir, "t");
    // Newer than the list.
    dir.events("t/delta_0000009_0000009_0000/bucket_00000", &[insert(id(9, 0), "late")]);
    let report = dir.records(&["adopt", "t", "--table", "t", "--valid-write-ids", BUSY_IDS], 0);
    assert_eq!((&report[0]["status"], &report[0]["rows"]), (&"adopted".into(), &3.into()));
    dir.has(&["a2", "b", "d"]).is_sound();
    assert_eq!(dir.query("SELECT count(*) FROM t WHERE v LIKE 'aborted%'"), ["0"]);

    dir.sql("INSERT INTO t VALUES ('e')");
    assert_eq!(dir.query("SELECT ROW__ID.writeid FROM t WHERE v = 'e'"), ["10"]);
    for step in [MINOR, MAJOR] {
        dir.sql(step).has(&["a2", "b", "d", "e"]).is_sound();
        assert_eq!(dir.query("SELECT v FROM t VERSION AS OF 0 ORDER BY v"), ["a2", "b", "d"]);
        let feed = dir
            .query("SELECT _commit_version, _change_type, v FROM table_changes('t', 0) ORDER BY v");
        assert_eq!(feed, ["0,insert,a2", "0,insert,b", "0,insert,d", "1,insert,e"]);
    }
}

#[test]
fn every_kind_of_change_works_and_has_its_history() {
    let dir = Dir::new();
    busy_table(&dir, "t/day=2026-10-09");
    dir.adopt(&["--valid-write-ids", BUSY_IDS, "--partition-columns", "day DATE"]).sql(
        "MERGE INTO t USING (SELECT 'b' AS v UNION ALL SELECT 'n') s ON t.v = s.v
         WHEN MATCHED THEN UPDATE SET v = 'merged' WHEN NOT MATCHED THEN INSERT VALUES (s.v, DATE '2026-10-10');
         ALTER TABLE t ADD COLUMNS (n INT)",
    );
    dir.file("new.csv", "v,n,day\nd,4,2026-10-09\n");
    success(dir.run(&["import", "new.csv", "--table", "t", "--mode", "upsert", "--key", "v"]));
    let changed = ["a2,,2026-10-09", "d,4,2026-10-09", "merged,,2026-10-09", "n,,2026-10-10"];
    dir.has(&changed).is_sound();
    assert_eq!(dir.query("SELECT v FROM t WHERE day > DATE '2026-10-09'"), ["n"]);
    let feed = "SELECT _change_type, v FROM table_changes('t', 1, 1) ORDER BY v";
    assert_eq!(dir.query(feed), ["update_preimage,b", "update_postimage,merged", "insert,n"]);
    let history = dir.records(&["sql", "DESCRIBE HISTORY t"], 0);
    assert_eq!(history.last().unwrap()["operation"], "ADOPT");

    success(dir.run(&["backup", "copy"]));
    let copied = success(dir.run(&[
        "--warehouse",
        "copy",
        "sql",
        "--format",
        "csv",
        "SELECT * FROM t ORDER BY v",
    ]));
    assert_eq!(Vec::from_iter(copied.lines().skip(1)), changed);
    success(dir.run(&["--warehouse", "copy", "verify"]));

    dir.sql("DROP TABLE t; CREATE TABLE t LOCATION 't'").has(&changed).is_sound();
    dir.sql("DELETE FROM t WHERE v = 'a2'; RESTORE TABLE t TO VERSION AS OF 0").has(&changed);
    fs::rename(dir.path("t"), dir.path("moved")).unwrap();
    dir.sql("ALTER TABLE t SET LOCATION 'moved'");
    assert_eq!(dir.query("SELECT * FROM t ORDER BY v"), changed);
}

#[test]
fn a_dead_streaming_writers_file_counts_up_to_its_last_flush() {
    let flushed =
        orc(&[1, 2, 3].map(|write| events(&[insert(id(write, 0), &format!("v{write}"))])));
    let lengths = [0, flushed.len() as u64].map(u64::to_be_bytes).concat();
    let dir = Dir::new();
    dir.file("t/delta_0000001_0000005/bucket_00000", [&flushed[..], b"half a stripe"].concat())
        .file("t/delta_0000001_0000005/bucket_00000_flush_length", lengths)
        .adopt_at("t:5:4:4,5:2")
        .has(&["v1", "v3"]);
    dir.sql(MAJOR).has(&["v1", "v3"]).is_sound();
}

#[test]
fn updates_from_before_hive_3_are_resolved_once() {
    let (a, b, c) = ((1, 0, 0), (1, 0, 1), (1, 0, 2));
    let dir = Dir::new();
    dir.events(
        "t/delta_0000001_0000001/bucket_00000",
        &[insert(a, "a"), insert(b, "b"), insert(c, "c")],
    )
    .events("t/delta_0000002_0000002/bucket_00000", &[update(a, 2, "a2"), delete(b, 2)])
    .events("t/delta_0000003_0000003/bucket_00000", &[update(c, 3, "aborted")])
    .adopt_at("t:3:::3")
    .has(&["a2", "c"]);
    assert_eq!(dir.query("SELECT count(*) FROM t WHERE v = 'a'"), ["0"]);
    dir.sql("UPDATE t SET v = 'c2' WHERE v = 'c'").has(&["a2", "c2"]).is_sound();
    assert_eq!(dir.query("SELECT v FROM table_changes('t', 1) ORDER BY v"), ["c", "c2"]);
    dir.sql(MAJOR).has(&["a2", "c2"]).is_sound();
    assert_eq!(dir.query(&format!("{WITH_IDS} WHERE v = 'a2'")), ["1,0,0,a2"]);
}

#[test]
fn an_insert_only_table_stays_one() {
    for encode in [|rows| orc(&[rows]), |rows| parquet(&rows)] {
        let dir = Dir::new();
        dir.file("t/base_0000002/000000_0", encode(plain(&["a"])))
            .file(
                "t/delta_0000003_0000003_0000/HIVE_UNION_SUBDIR_1/000000_0",
                encode(plain(&["b"])),
            )
            .file(
                "t/delta_0000003_0000003_0000/HIVE_UNION_SUBDIR_2/000000_0",
                encode(plain(&["c"])),
            )
            .file("t/delta_0000004_0000004_0000/000000_0", encode(plain(&["aborted"])))
            .adopt_at("t:4:::4");
        dir.refuses(&["sql", "DELETE FROM t"], 1, &["insert-only"]);
        for step in ["INSERT INTO t VALUES ('d')", MINOR, MAJOR] {
            dir.sql(step).has(&["a", "b", "c", "d"]).is_sound();
        }
    }
}

#[test]
fn a_parquet_folder_becomes_transactional_whatever_its_files_have() {
    let dir = Dir::new();
    dir.file(
        "t/Month=01/part-0.parquet",
        parquet(&batch([("v", strings(&["a", "b"])), ("N", ints([1, 2]))])),
    )
    .file("t/Month=02/x/part-0.parquet", parquet(&batch([("n", longs([3])), ("month", ints([2]))])))
    .file("t/_SUCCESS", "")
    .adopt(&["--partition-columns", "month INT"]);
    let rows = || dir.query("SELECT * FROM t ORDER BY 1, 2");
    assert_eq!(rows(), ["a,1,1", "b,2,1", ",3,2"]);
    dir.sql("ALTER TABLE t RENAME COLUMN n TO m; UPDATE t SET m = 9 WHERE m = 2 AND month = 1");
    assert_eq!(rows(), ["a,1,1", "b,9,1", ",3,2"]);
    dir.sql("ALTER TABLE t DROP COLUMN v; ALTER TABLE t ADD COLUMNS (v STRING)").is_sound();
    assert_eq!(rows(), ["1,,1", "3,,2", "9,,1"]);
    dir.sql(&format!("{MAJOR}; {ALLOW_CLEANING}; {VACUUM}")).is_sound();
    assert_eq!(rows(), ["1,,1", "3,,2", "9,,1"]);
    assert_eq!(dir.names_in("t"), ["_SUCCESS", "_skep", "month=1", "month=2"]);
}

#[test]
fn flags_give_real_names_types_and_buckets() {
    let dir = Dir::new();
    dir.orc("t/000001_0", batch([("_col0", ints([1])), ("_col1", strings(&["a"]))]));
    dir.refuses_to_adopt(&["--columns", "id"], &["'_col1'", "would lose"]);
    dir.refuses_to_adopt(&["--columns", "id, name, more"], &["'more'", "needs a type"]);
    dir.refuses_to_adopt(&["--columns", "id DATE, name"], &["000001_0", "'id'", "DATE"]);
    dir.adopt(&[
        "--columns",
        "id BIGINT, name, more DATE",
        "--clustered-by",
        "id",
        "--buckets",
        "2",
    ]);
    assert_eq!(dir.query("SELECT id, name, more FROM t"), ["1,a,"]);
    let definition = dir.query("SHOW CREATE TABLE t").concat();
    assert!(
        definition.contains("id bigint") && definition.contains("INTO 2 BUCKETS"),
        "{definition}"
    );
}

#[test]
fn bounds_spare_a_file_and_checksums_catch_its_damage() {
    let dir = Dir::new();
    dir.plain("t/000000_0", &["a", "b"]).plain("t/000000_0_copy_1", &["y", "z"]).adopt(&[]);
    dir.sql("DELETE FROM t WHERE v IN ('a', 'y')").plain("t/000000_0_copy_1", &["y", "x"]);
    assert_eq!(dir.query("SELECT v FROM t WHERE v < 'c'"), ["b"]);
    dir.refuses(&["sql", "SELECT max(v) FROM t"], 1, &["000000_0_copy_1", "checksum"]);
    assert_eq!(dir.records(&["verify"], 1)[0]["kind"], "altered");

    fs::remove_file(dir.path("t/000000_0_copy_1")).unwrap();
    assert_eq!(dir.records(&["audit"], 1)[0]["path"], dir.absolute("t/000000_0_copy_1"));
    assert_eq!(dir.records(&["sql", "FSCK REPAIR TABLE t"], 0)[0]["rows_lost"], 1);
    dir.has(&["b"]).is_sound();
}
