//! Nothing removes the files that a table adopted, until it allows that.

use super::*;

fn adopted() -> (Dir, BTreeMap<String, Vec<u8>>) {
    let dir = Dir::new();
    busy_table(&dir, "t");
    dir.plain("t/000000_0", &["before the base"])
        .file("t/.000000_0.crc", "crc")
        .file("t/_notes", "mine");
    let files = files_in(&dir.path("t"));
    dir.adopt_at(BUSY_IDS);
    (dir, files)
}

#[test]
fn hives_files_outlast_compaction_vacuum_and_drop_until_cleaning_is_allowed() {
    let (dir, files) = adopted();
    dir.sql(&format!("INSERT INTO t VALUES ('e'); {MINOR}; {MAJOR}"));
    assert!(dir.query(VACUUM).concat().contains("'skep.clean.adopted'='true'"));
    success(dir.run(&["maintain"]));
    dir.still_has_files(&files).has(&["a2", "b", "d", "e"]).is_sound();
    assert!(dir.query("SHOW COMPACTIONS").iter().all(|row| row.contains("succeeded")));

    dir.sql("DROP TABLE t").still_has_files(&files);
    dir.refuses(&["audit", "--reclaim", "t"], 1, &["skep.clean.adopted"]);
    dir.refuses(&["adopt", "t", "--table", "t"], 1, &["CREATE TABLE"]);
    dir.sql(&format!("CREATE TABLE t LOCATION 't'; {VACUUM}")).still_has_files(&files).is_sound();

    dir.sql(&format!("{ALLOW_CLEANING}; {VACUUM}")).has(&["a2", "b", "d", "e"]).is_sound();
    assert_eq!(dir.names_in("t"), ["_notes", "_skep", "base_0000009"]);
}

#[test]
fn allowing_it_removes_only_what_nothing_needs() {
    let (dir, _) = adopted();
    dir.sql(&format!("{ALLOW_CLEANING}; {VACUUM}")).has(&["a2", "b", "d"]).is_sound();
    let left =
        ["base_0000001", "delete_delta_0000002_0000004", "delete_delta_0000005_0000005_0000"];
    assert_eq!(
        dir.names_in("t")[2..],
        [&left[..], &["delta_0000002_0000004", "delta_0000008_0000008_0000"]].concat()
    );
}

#[test]
fn a_purge_takes_hives_files_only_if_it_may() {
    let purge =
        "ALTER TABLE t SET TBLPROPERTIES ('external.table.purge'='true'); DROP TABLE t PURGE";
    let (dir, files) = adopted();
    dir.sql(&format!("INSERT INTO t VALUES ('e'); {purge}"));
    assert_eq!(files_in(&dir.path("t")), files);

    let (dir, _) = adopted();
    dir.sql(&format!("INSERT INTO t VALUES ('e'); {ALLOW_CLEANING}; {purge}"));
    assert_eq!(dir.names_in("t"), ["_notes"]);
}

#[test]
fn a_dropped_partition_stays_hidden_from_a_reader_that_lists() {
    let dir = Dir::new();
    dir.plain("t/p=1/000000_0", &["a"]).plain("t/p=2/000000_0", &["b"]).dir("t/p=3").adopt(&[]);
    assert_eq!(dir.query("SHOW PARTITIONS t"), ["p=1", "p=2", "p=3"]);
    dir.sql(&format!("ALTER TABLE t DROP PARTITION (p='1'); {VACUUM}")).has(&["b,2"]).is_sound();
    dir.sql(&format!("DROP TABLE t; CREATE TABLE t LOCATION 't'; {VACUUM}")).has(&["b,2"]);
    dir.sql(&format!("{ALLOW_CLEANING}; {VACUUM}")).has(&["b,2"]).is_sound();
    assert_eq!(dir.names_in("t"), ["_skep", "p=2", "p=3"]);
}

#[test]
fn inspect_accounts_for_all_that_hive_left() {
    let (dir, _) = adopted();
    let rows = dir.records(&["inspect", "t"], 0);
    let rows = rows
        .iter()
        .map(|it| format!("{} {} {} {}", it["path"], it["state"], it["read"], it["rows"]));
    let mut rows = Vec::from_iter(rows.map(|row| row.replace('"', "")));
    rows.sort();
    let expected = [
        "000000_0 unknown false null",
        "base_0000001 committed true 2",
        "delete_delta_0000002_0000004 committed true 1",
        "delete_delta_0000005_0000005_0000 committed true 1",
        "delta_0000001_0000001_0000 unknown false null",
        "delta_0000002_0000004 committed true 2",
        "delta_0000006_0000006_0000 aborted false null",
        "delta_0000007_0000007_0000 aborted false null",
        "delta_0000008_0000008_0000 committed true 1",
    ];
    assert_eq!(rows, expected);
}

#[test]
fn a_dry_run_says_the_same_and_changes_nothing() {
    let dir = Dir::new();
    busy_table(&dir, "t");
    let (files, arguments) =
        (files_in(dir.root()), ["adopt", "t", "--table", "shop.t", "--valid-write-ids", BUSY_IDS]);
    let mut report = dir.records(&[&arguments[..], &["--dry-run"]].concat(), 0);
    assert_eq!((files_in(dir.root()), dir.names_in("")), (files, vec!["t".into()]));
    assert_eq!(std::mem::replace(&mut report[0]["status"], "adopted".into()), "would adopt");
    assert_eq!(dir.records(&arguments, 0), report);
    assert_eq!(dir.query("SELECT count(*) FROM shop.t"), ["3"]);
}
