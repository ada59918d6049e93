//! A log through what happens to its folder: other writers, damage, drops, moves and copies.

use skep_delta::Chore;

use super::*;

#[track_caller]
pub(super) fn assert_reported(lake: &Lake, cause: &str) {
    let error = lake.warehouse.maintain().unwrap_err();
    assert!(error.kind() == ErrorKind::Damaged && error.to_string().contains(cause), "{error}");
    let findings = lake.warehouse.verify().unwrap().findings;
    assert!(matches!(&findings[..], [it] if it.detail.contains(cause)), "{findings:?}");
}

#[test]
fn another_writers_commit_is_reported_and_left_alone() {
    let mut lake = Lake::of_numbers("TBLPROPERTIES ('skep.history.retention'='0s')");
    (0..2).for_each(|_| drop(lake.theirs("append")));
    let (theirs, cause) = (fs::read(lake.entry(1)).unwrap(), "1.json is another writer's commit");
    assert_reported(&lake, cause);

    lake.run("DELETE FROM t WHERE n = 1");
    lake.run("OPTIMIZE t");
    let kept = lake.rows("VACUUM t RETAIN 0 HOURS");
    assert!(kept[0].contains(cause) && kept[1].contains("keeps 1 directory"), "{kept:?}");
    assert_reported(&lake, cause);
    assert_eq!(lake.our_rows(), ["2", "3"]);
    assert_eq!(lake.their_rows(), ["-1", "-1", "1", "2", "3"]);
    assert_eq!(fs::read(lake.entry(1)).unwrap(), theirs);
    let error = lake.warehouse.clone().close().unwrap_err();
    assert!(error.to_string().contains(cause), "{error}");

    [1, 2].into_iter().for_each(|version| fs::remove_file(lake.entry(version)).unwrap());
    Lake::of(lake.folder, lake.db.reopen_at("wh")).agree_after(&[]);
}

#[test]
fn no_new_table_is_made_over_another_writers_log() {
    let mut lake = Lake::of_numbers("");
    let theirs = lake.scratch().join("theirs");
    DELTA_RS.call("append", &theirs, &[]).unwrap();
    let before = files(&theirs);
    for columns in ["", "(n INT)"] {
        let location = format!("LOCATION '{}'", theirs.display());
        let create =
            format!("CREATE TABLE u {columns} {location} TBLPROPERTIES ('transactional'='true')");
        lake.fails(create, ErrorKind::AlreadyExists, "holds the Delta log of another writer");
    }
    assert_eq!(files(&theirs), before);

    lake.run("DROP TABLE t");
    lake.theirs("append");
    let again = format!("CREATE TABLE t USING delta {}", lake.location());
    lake.fails(again, ErrorKind::Damaged, "another writer's commit");
}

#[test]
fn another_programs_checkpoint_does_no_harm() {
    let mut lake = Lake::new("n INT, p STRING", "PARTITIONED BY (p)");
    lake.agree_after(&["INSERT INTO t VALUES (1, NULL), (2, NULL), (3, 'a')"]);
    lake.agree_after(&["DELETE FROM t WHERE n IN (1, 3)"]);
    lake.theirs("checkpoint");
    lake.assert_clean();
    lake.agree_after(&["ALTER TABLE t RENAME COLUMN n TO m", "VACUUM t RETAIN 0 HOURS"]);
}

#[test]
fn a_damaged_log_is_reported_and_one_that_is_removed_is_written_anew() {
    let mut lake = Lake::of_numbers("");
    lake.agree_after(&["DELETE FROM t WHERE n = 1", "VACUUM t RETAIN 0 HOURS"]);
    let all = files(&lake.folder).into_iter().map(|file| lake.folder.join(file));
    let of_log = Vec::from_iter(all.filter(|file| {
        let name = file.to_str().unwrap();
        name.contains("/_delta_") && !name.ends_with("_last_checkpoint")
    }));
    assert_eq!(of_log.len(), 3);
    for file in &of_log {
        let (sound, mut noticed) = (fs::read(file).unwrap(), 0);
        for at in (0..sound.len()).step_by(sound.len().div_ceil(40)) {
            let mut bytes = sound.clone();
            bytes[at] ^= 2;
            fs::write(file, bytes).unwrap();
            let findings = lake.warehouse.verify().unwrap().findings;
            assert!(findings.iter().all(|it| it.detail.contains(file.to_str().unwrap())));
            // Not every byte of a Parquet file has a say in its rows.
            assert!(findings.len() == 1 || file.extension().unwrap() == "parquet");
            noticed += findings.len();
        }
        assert!(noticed > 0);
        fs::write(file, sound).unwrap();
    }
    fs::write(lake.folder.join("_delta_log/_last_checkpoint"), r#"{"version":7}"#).unwrap();
    assert!(lake.warehouse.verify().unwrap().findings[0].detail.contains("names no checkpoint"));
    fs::write(lake.entry(2), "").unwrap();
    assert_reported(&lake, "2.json: it fails its checksum; remove ");
    fs::remove_dir_all(lake.folder.join("_delta_log")).unwrap();
    lake.agree_after(&[]);
    assert_eq!(files(&lake.folder.join("_delta_vectors")).len(), 1);
    lake.assert_clean();
}

#[test]
fn drop_leaves_a_complete_log_and_the_next_table_there_goes_on_with_it() {
    let mut lake = Lake::of_numbers("TBLPROPERTIES ('delta.enableDeletionVectors'='false')");
    lake.run("DELETE FROM t WHERE n = 1");
    lake.run("DROP TABLE t");
    assert_eq!(lake.their_rows(), ["2", "3"]);
    let again = format!("CREATE TABLE t USING delta {}", lake.location());
    lake.agree_after(&[&again, "INSERT INTO t VALUES (4)"]);
    assert_eq!(lake.theirs("operations"), ["00 CREATE TABLE", "01 WRITE", "02 WRITE"]);
    let first = DELTA_RS.call("query", &lake.folder, &["SELECT * FROM t", "0"]);
    assert_eq!(first.unwrap(), ["1", "2", "3"]);
    lake.assert_clean();

    lake.run("ALTER TABLE t SET TBLPROPERTIES ('external.table.purge'='true')");
    lake.run("DROP TABLE t");
    assert!(!lake.folder.exists());
}

#[test]
fn a_table_is_not_created_again_with_another_format_than_the_one_named() {
    let mut lake = Lake::of_numbers("");
    lake.run("DROP TABLE t");
    let (location, acid) = (lake.location(), "TBLPROPERTIES ('transactional'='true')");
    for (format, more) in [("USING parquet", acid), ("STORED AS PARQUET", ""), ("USING orc", acid)]
    {
        let create = format!("CREATE TABLE t (n INT) {format} {location} {more}");
        lake.fails(create, ErrorKind::Invalid, "not with the format that was asked for");
    }
    lake.agree_after(&[&format!("CREATE TABLE t {location}"), "INSERT INTO t VALUES (4)"]);
    assert_eq!(lake.their_rows(), ["1", "2", "3", "4"]);
}

#[test]
fn a_table_with_a_nan_among_its_bounds_can_be_created_again() {
    let mut lake = Lake::new("x DOUBLE", "");
    lake.run("INSERT INTO t VALUES ('NaN')");
    lake.run("DROP TABLE t");
    lake.agree_after(&[&format!("CREATE TABLE t USING delta {}", lake.location())]);
    assert_eq!(lake.our_rows(), ["NaN"]);
}

#[test]
fn a_managed_tables_log_goes_with_it_to_the_trash_to_a_backup_and_to_a_new_place() {
    let db = Db::new();
    let mut lake = Lake::of(db.scratch().join("wh/default.db/t"), db);
    lake.agree_after(&["CREATE TABLE t USING delta AS SELECT * FROM (VALUES (1), (2), (3)) v (n)"]);
    lake.run("DELETE FROM t WHERE n = 1");
    lake.run("DROP TABLE t");
    assert!(!lake.folder.exists());
    lake.agree_after(&["UNDROP TABLE t"]);

    let moved = lake.folder.with_file_name("moved");
    fs::rename(std::mem::replace(&mut lake.folder, moved), &lake.folder).unwrap();
    lake.publish();
    lake.agree_after(&[&format!("ALTER TABLE t SET {}", lake.location()), "OPTIMIZE t"]);
    assert!(lake.rows("DESCRIBE EXTENDED t").iter().any(|row| row.contains("MANAGED")));
    lake.assert_clean();

    let backup = lake.scratch().join("backup");
    lake.warehouse.backup(&backup).unwrap();
    let mut lake = Lake::of(backup.join("default.db/moved"), lake.db.reopen_at("backup"));
    lake.agree_after(&[]);
    assert_eq!(lake.their_rows(), ["2", "3"]);
    lake.assert_clean();
}

#[test]
fn drop_waits_for_the_publisher_and_so_removes_the_folder_at_once() {
    let mut db = Db::new();
    for _ in 0..3 {
        db.run("CREATE TABLE t USING delta AS SELECT 1 AS n");
        db.run("DROP TABLE t PURGE");
        assert!(!db.scratch().join("wh/default.db/t").exists());
    }
}

#[test]
fn a_copy_of_the_warehouse_leaves_the_originals_log_alone() {
    let mut lake = Lake::of_numbers("");
    lake.run("DELETE FROM t WHERE n = 1");
    let (scratch, before) = (lake.scratch(), files(&lake.folder));
    for file in files(&scratch.join("wh")) {
        fs::create_dir_all(scratch.join("copy").join(&file).parent().unwrap()).unwrap();
        fs::copy(scratch.join("wh").join(&file), scratch.join("copy").join(&file)).unwrap();
    }
    let copy = skep::connect(scratch.join("copy")).unwrap();
    let table = internals::table_id(&copy.table("t").unwrap());
    let outcome = internals::connection(&copy).unwrap().publisher().publish(
        table,
        Chore::Tidy,
        Default::default(),
    );
    let why = outcome.unwrap().into_lag().unwrap();
    assert!(why.to_string().contains("belongs to a table of the warehouse at"), "{why}");
    drop(copy);
    assert_eq!(files(&lake.folder), before);
    lake.agree_after(&[]);
}

#[test]
fn a_log_that_was_copied_too_early_catches_up_after_set_location() {
    let mut lake = Lake::of_numbers("");
    lake.agree_after(&["DELETE FROM t WHERE n = 1"]);
    lake.agree_after(&["DELETE FROM t WHERE n = 2"]);
    fs::remove_file(lake.entry(2)).unwrap();
    let moved = lake.scratch().join("moved");
    fs::rename(std::mem::replace(&mut lake.folder, moved), &lake.folder).unwrap();
    lake.agree_after(&[&format!("ALTER TABLE t SET {}", lake.location())]);
    assert_eq!(lake.their_rows(), ["3"]);
}

#[test]
fn a_repair_is_published() {
    let mut lake = Lake::of_numbers("");
    lake.agree_after(&["INSERT INTO t VALUES (4)", "DELETE FROM t WHERE n = 1"]);
    fs::remove_dir_all(lake.folder.join("delta_0000002_0000002_0000")).unwrap();
    lake.agree_after(&["FSCK REPAIR TABLE t"]);
    lake.agree_after(&["DELETE FROM t WHERE n = 3"]);
    assert_eq!(lake.their_rows(), ["2"]);
    lake.assert_clean();
}

#[test]
fn a_table_that_another_kind_replaces_loses_its_log() {
    let mut lake = Lake::of_numbers("");
    lake.agree_after(&["DELETE FROM t WHERE n = 1"]);
    lake.run("CREATE OR REPLACE TABLE t STORED AS ORC AS SELECT 7 AS n");
    lake.publish();
    assert!(files(&lake.folder).iter().all(|file| !file.to_str().unwrap().starts_with("_delta")));
    lake.agree_after(&["CREATE OR REPLACE TABLE t USING delta AS SELECT 8 AS n"]);
    lake.assert_clean();
}

#[test]
fn a_log_behind_a_link_is_not_written() {
    let mut lake = Lake::of_numbers("");
    let (log, elsewhere) = (lake.folder.join("_delta_log"), lake.scratch().join("elsewhere"));
    fs::rename(&log, &elsewhere).unwrap();
    std::os::unix::fs::symlink(&elsewhere, &log).unwrap();
    lake.run("INSERT INTO t VALUES (4)");
    assert!(lake.warehouse.maintain().unwrap_err().to_string().contains("_delta_log is a link"));
    assert_eq!(files(&elsewhere).len(), 1);
}

#[test]
fn commits_are_published_beside_the_work_and_by_the_time_the_last_handle_goes() {
    let db = Db::new();
    let (path, folder) = (db.scratch().join("other"), db.scratch().join("other/default.db/t"));
    let mut session = skep_sql::Session::connect(&path, skep::Options::new()).unwrap();
    session.run(
        "CREATE TABLE t (n INT) USING delta TBLPROPERTIES ('delta.enableDeletionVectors'='false')",
    );
    session.run("INSERT INTO t VALUES (1), (2)");
    session.run("DELETE FROM t WHERE n = 1");
    until(|| DELTA_RS.rows(&folder).is_ok_and(|rows| rows == ["2"]));
    drop(session);

    let mut session = skep_sql::Session::connect(&path, quiet()).unwrap();
    session.run("INSERT INTO t VALUES (3)");
    until(|| DELTA_RS.rows(&folder).unwrap() == ["2", "3"]);
    session.run("INSERT INTO t VALUES (4)");
    session.run("INSERT INTO t VALUES (5)");
    drop(session);
    assert_eq!(DELTA_RS.rows(&folder).unwrap(), ["2", "3", "4", "5"]);
}
