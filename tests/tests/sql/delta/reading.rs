//! What a log says, and what it asks of readers.

use super::*;

const NO_VECTORS: &str = "TBLPROPERTIES ('delta.enableDeletionVectors'='false')";

#[test]
fn every_type_is_read_and_no_statistic_hides_a_row() {
    let mut lake = Lake::of_every_type();
    lake.agree_after(&[]);
    assert_eq!(lake.theirs("without_features"), lake.our_rows());
    assert_eq!(lake.theirs("wrongly_skipped"), NO_ROWS);
    let types = lake.theirs("columns");
    assert_eq!(types[14..16], ["14 c14 timestamp[us]", "15 c15 timestamp[us, tz=UTC]"]);
    let log = fs::read_to_string(lake.entry(0)).unwrap();
    for bound in [r#"\"c7\":-0.05"#, r#"\"c14\":\"2026-10-09T08:30:00.001\""#, r#"\"c3\":7"#] {
        assert!(log.contains(bound), "{bound}");
    }

    lake.agree_after(&["OPTIMIZE t"]);
    assert_eq!(lake.theirs("wrongly_skipped"), NO_ROWS);
}

#[test]
fn odd_partition_values_are_read_from_entries_and_from_a_checkpoint() {
    for (ty, values) in PARTITION_TYPES {
        let mut lake = Lake::new(&format!("n INT, `P q` {ty}"), "PARTITIONED BY (`P q`)");
        let rows =
            values.iter().chain(&["NULL"]).map(|value| format!("(1, {value}), (2, {value})"));
        lake.agree_after(&[&format!("INSERT INTO t VALUES {}", Vec::from_iter(rows).join(", "))]);
        assert_eq!(lake.theirs("without_features"), lake.our_rows());
        lake.agree_after(&["DELETE FROM t WHERE n = 1", "VACUUM t RETAIN 0 HOURS"]);
        assert!(!lake.entry(0).exists());
    }
}

#[test]
fn a_partition_column_of_text_is_nullable_since_delta_takes_the_empty_string_for_null() {
    for ty in ["STRING", "VARCHAR(3)", "CHAR(3)"] {
        let columns = format!("n STRING NOT NULL, k {ty} NOT NULL, d INT NOT NULL");
        let mut lake = Lake::new(&columns, "PARTITIONED BY (k, d)");
        lake.run("INSERT INTO t VALUES ('x', '', 1), ('y', 'abc', 2)");
        lake.publish();
        assert_eq!(lake.theirs("without_features"), ["x NULL 1", "y abc 2"]);
        assert_eq!(lake.their_rows().len(), 2);
        let entry = fs::read_to_string(lake.entry(0)).unwrap();
        assert_eq!(entry.matches(r#"\"nullable\":false"#).count(), 2, "{entry}");
    }
}

#[test]
fn a_new_log_of_rewritten_files_serves_readers_that_go_by_names() {
    let mut lake = Lake::of_numbers("");
    lake.agree_after(&["OPTIMIZE t", "ALTER TABLE t RENAME COLUMN n TO m"]);
    assert_eq!(lake.theirs("protocol"), ["2 5 []"]);
    lake.run("INSERT OVERWRITE t SELECT * FROM t");
    fs::remove_dir_all(lake.folder.join("_delta_log")).unwrap();
    lake.publish();
    assert_eq!(lake.theirs("protocol"), ["1 2 []"]);
    assert_eq!(lake.theirs("without_features"), ["1", "2", "3"]);
}

#[test]
fn readers_are_asked_only_for_the_features_in_use() {
    let mut lake = Lake::of_numbers("");
    let mut expect = |statements: &[&str], protocol: &str| {
        lake.agree_after(statements);
        assert_eq!(lake.theirs("protocol"), [protocol], "after {statements:?}");
    };
    expect(&["ALTER TABLE t ADD COLUMNS (a INT)", "INSERT INTO t VALUES (4, 4)"], "1 2 []");
    // It takes a whole file.
    expect(&["DELETE FROM t WHERE n = 4"], "1 2 []");
    expect(&["ALTER TABLE t ALTER COLUMN n TYPE BIGINT"], "1 2 []");
    expect(&["ALTER TABLE t RENAME COLUMN a TO b"], "2 5 []");
    expect(&["DELETE FROM t WHERE n = 1"], "3 7 ['columnMapping', 'deletionVectors']");
    let all = "3 7 ['columnMapping', 'deletionVectors', 'timestampNtz']";
    expect(&["ALTER TABLE t ADD COLUMNS (at ARRAY<TIMESTAMP>)"], all);
    expect(&["CREATE OR REPLACE TABLE t USING delta AS SELECT 'x' AS other"], all);
}

#[test]
fn the_versions_in_properties_are_minimums() {
    for (reader, writer, protocol) in
        [(1, 1, "1 2 []"), (1, 7, "1 7 []"), (2, 2, "2 5 []"), (2, 7, "2 7 []"), (3, 2, "3 7 []")]
    {
        let mut lake = Lake::of_numbers(&format!(
            "TBLPROPERTIES ('delta.minReaderVersion'='{reader}', 'delta.minWriterVersion'='{writer}',
               'delta.enableChangeDataFeed'='true', 'delta.deletedFileRetentionDuration'='2h', 'team'='a')"
        ));
        assert_eq!(lake.theirs("protocol"), [protocol]);
        let properties = ["delta.deletedFileRetentionDuration=interval 7200 seconds", "team=a"];
        assert_eq!(lake.theirs("properties"), properties);
        lake.agree_after(&["DELETE FROM t WHERE n = 2"]);
        assert!(lake.theirs("protocol")[0].starts_with("3 7"));
    }
}

#[test]
fn a_column_keeps_its_values_under_names_that_the_log_never_saw() {
    let mut lake = Lake::new("n INT, a STRING, b STRING, p STRING", "PARTITIONED BY (p)");
    lake.agree_after(&["INSERT INTO t VALUES (1, 'a1', 'b1', 'x')"]);
    lake.agree_after(&[
        "ALTER TABLE t RENAME COLUMN a TO c",
        "INSERT INTO t VALUES (2, 'a2', 'b2', 'y')",
        "ALTER TABLE t RENAME COLUMN c TO a",
    ]);
    lake.agree_after(&[
        "ALTER TABLE t DROP COLUMN a",
        "ALTER TABLE t RENAME COLUMN b TO a",
        "ALTER TABLE t ADD COLUMNS (b STRING)",
        "INSERT INTO t VALUES (3, 'b3', 'new', 'x')",
    ]);
    assert_eq!(lake.their_rows(), ["1 b1 NULL x", "2 b2 NULL y", "3 b3 new x"]);
    assert_eq!(lake.theirs("wrongly_skipped"), NO_ROWS);
}

#[test]
fn a_widened_column_is_published_by_writing_even_a_lone_base_again() {
    let mut lake = Lake::of_numbers("");
    lake.agree_after(&["OPTIMIZE t"]);
    lake.run("ALTER TABLE t ALTER COLUMN n TYPE DECIMAL(12,2)");
    let why = lake.rows("VACUUM t").concat();
    assert!(why.contains("a changed column waits for a major compaction of 1 partition"), "{why}");
    assert_eq!(lake.their_rows(), ["1", "2", "3"]);
    lake.publish();
    assert_eq!(lake.their_rows(), ["1.00", "2.00", "3.00"]);
    lake.assert_clean();
}

#[test]
fn without_deletion_vectors_a_delete_waits_for_a_compaction_and_so_does_all_after_it() {
    let mut lake = Lake::of_numbers(NO_VECTORS);
    let mut older = lake.another_session();
    older.run("BEGIN");
    older.run("INSERT INTO t VALUES (5)");
    lake.run("DELETE FROM t WHERE n = 2");
    lake.run("INSERT INTO t VALUES (4)");
    lake.publish();
    assert_eq!(lake.theirs("without_features"), ["1", "2", "3"]);
    older.run("COMMIT");
    lake.publish();
    assert_eq!(lake.theirs("without_features"), ["1", "3", "4", "5"]);
    assert_eq!(lake.theirs("protocol"), ["1 2 []"]);
    assert!(!lake.folder.join("_delta_vectors").exists());
}

#[test]
fn a_compaction_changes_no_data_and_older_versions_can_be_read() {
    let mut lake = Lake::of_numbers("");
    lake.agree_after(&["INSERT INTO t VALUES (4)", "DELETE FROM t WHERE n = 1"]);
    lake.agree_after(&["ALTER TABLE t COMPACT 'minor' AND WAIT"]);
    lake.agree_after(&["OPTIMIZE t"]);
    lake.agree_after(&["INSERT OVERWRITE t VALUES (9)"]);
    lake.agree_after(&["TRUNCATE TABLE t"]);
    lake.agree_after(&["ALTER TABLE t SET TBLPROPERTIES ('skep.history.retention'='1d')"]);
    let operations =
        ["00 CREATE TABLE", "01 WRITE", "02 OPTIMIZE", "03 OPTIMIZE", "04 WRITE", "05 WRITE"];
    assert_eq!(lake.theirs("operations"), operations);
    for (version, changes_data, sum) in [(1, true, 9), (2, false, 9), (3, false, 9), (0, true, 6)] {
        let entry = fs::read_to_string(lake.entry(version)).unwrap();
        assert!(!entry.contains(&format!("\"dataChange\":{}", !changes_data)), "{entry}");
        let asked = ["SELECT sum(n) FROM t", &version.to_string()];
        assert_eq!(DELTA_RS.call("query", &lake.folder, &asked).unwrap(), [sum.to_string()]);
    }
}

#[test]
fn a_compaction_by_hand_shares_no_version_with_the_commits_around_it() {
    let mut db = Db::new();
    db.run("CREATE TABLE t (n INT) USING delta");
    let table = db.warehouse.table("t").unwrap();
    (1..4).for_each(|n| assert_eq!(db.run(format!("INSERT INTO t VALUES ({n})")), [1, 0, 0]));
    db.run("OPTIMIZE t");
    db.run("INSERT INTO t VALUES (4)");
    table.compact(skep::CompactionKind::Major).unwrap();
    db.run("INSERT INTO t VALUES (5)");
    let lake = Lake::of(db.scratch().join("wh/default.db/t"), db.reopen_at("wh"));
    let operations = Vec::from_iter(lake.theirs("operations").iter().map(|it| it[3..].to_owned()));
    assert_eq!(operations[operations.len() - 4..], ["OPTIMIZE", "WRITE", "OPTIMIZE", "WRITE"]);
}

#[test]
fn deletes_are_placed_across_row_groups_and_buckets() {
    let mut lake = Lake::new("n INT, k INT", "CLUSTERED BY (k) INTO 2 BUCKETS");
    lake.run(format!(
        "INSERT INTO t SELECT value, CAST(value > 139990 AS INT) FROM {}",
        series(140_000)
    ));
    let totals = "SELECT count(*), sum(n) FROM t";
    for change in [
        "DELETE FROM t WHERE n % 1000 = 7 OR n IN (131072, 131073, 139999)",
        "OPTIMIZE t",
        "DELETE FROM t WHERE n BETWEEN 100 AND 135000",
        "DELETE FROM t WHERE n = 139995",
    ] {
        lake.run(change);
        assert_eq!(lake.rows("VACUUM t"), NO_ROWS);
        assert_eq!(DELTA_RS.call("query", &lake.folder, &[totals]).unwrap(), lake.rows(totals));
    }
}

#[test]
fn an_erased_value_is_nowhere_in_the_folder() {
    let clauses = "PARTITIONED BY (p) TBLPROPERTIES ('parquet.compression'='none')";
    let mut lake = Lake::new("n INT, name STRING, p STRING", clauses);
    lake.agree_after(&[
        "INSERT INTO t VALUES (0, 'zzsecret', 'a'), (0, 'x', 'zzsecret'), (1, 'b', 'a')",
    ]);
    for n in 2..13 {
        lake.agree_after(&[&format!("INSERT INTO t VALUES ({n}, 'c', 'b')")]);
    }
    let holders = |lake: &Lake| {
        let holds = |file: &PathBuf| {
            let mut text = fs::read(lake.folder.join(file)).unwrap();
            if file.to_str().unwrap().ends_with("checkpoint.parquet") {
                let file = fs::File::open(lake.folder.join(file)).unwrap();
                let rows =
                    parquet::arrow::arrow_reader::ParquetRecordBatchReader::try_new(file, 99);
                let rows = rows.unwrap().flat_map(|it| skep_testkit::lines(&it.unwrap()).unwrap());
                text.extend(rows.flat_map(String::into_bytes));
            }
            text.windows(8).any(|bytes| bytes == b"zzsecret")
        };
        Vec::from_iter(files(&lake.folder).into_iter().filter(holds))
    };
    assert_eq!(holders(&lake).len(), 3, "a data file, an entry and a checkpoint");
    lake.agree_after(&["DELETE FROM t WHERE n = 0"]);
    lake.run("OPTIMIZE t");
    assert!(
        lake.rows("VACUUM t RETAIN 0 HOURS DRY RUN")
            .iter()
            .any(|dir| dir.starts_with("p=a/delta_"))
    );
    assert_eq!(lake.rows("VACUUM t RETAIN 0 HOURS"), NO_ROWS);
    assert_eq!(holders(&lake), [] as [PathBuf; 0]);
    assert_eq!(lake.their_rows(), lake.our_rows());
    assert_eq!(files(&lake.folder.join("_delta_vectors")), [] as [PathBuf; 0]);
    let log = files(&lake.folder.join("_delta_log"));
    lake.run("VACUUM t RETAIN 0 HOURS");
    assert_eq!((log.len(), files(&lake.folder.join("_delta_log"))), (3, log));
    lake.agree_after(&["DELETE FROM t WHERE n = 5"]);
    lake.assert_clean();
}

#[test]
fn vacuum_says_what_the_log_keeps_of_a_table_without_history() {
    let mut lake = Lake::of_numbers("TBLPROPERTIES ('skep.history.retention'='0s')");
    lake.agree_after(&["DELETE FROM t WHERE n = 1", "OPTIMIZE t"]);
    let kept = lake.rows("VACUUM t");
    assert!(
        matches!(&kept[..], [it] if it.starts_with("the Delta log keeps 1 directory")),
        "{kept:?}"
    );
    assert_eq!(lake.rows("VACUUM t RETAIN 0 HOURS"), NO_ROWS);
    assert!(!lake.folder.join("delta_0000001_0000001_0000").exists());
}

#[test]
fn a_plain_vacuum_of_a_table_without_history_keeps_to_the_logs_retention() {
    let mut lake = Lake::of_numbers("TBLPROPERTIES ('skep.history.retention'='0s')");
    lake.agree_after(&["DELETE FROM t WHERE n = 1"]);
    lake.run("DELETE FROM t WHERE n = 2");
    let (kept, cause) = (lake.rows("VACUUM t"), "the Delta log keeps 2 earlier versions");
    assert!(matches!(&kept[..], [it] if it.starts_with(cause)), "{kept:?}");
    let earlier = DELTA_RS.call("query", &lake.folder, &["SELECT * FROM t", "1"]);
    assert_eq!(earlier.unwrap(), ["2", "3"]);

    lake.run("ALTER TABLE t SET TBLPROPERTIES ('delta.deletedFileRetentionDuration'='0s')");
    assert_eq!(lake.rows("VACUUM t"), NO_ROWS);
    assert_eq!(files(&lake.folder.join("_delta_log")).len(), 3);
}

#[test]
fn published_files_serve_the_tables_own_history_and_a_restore_is_published() {
    let mut lake = Lake::of_numbers("");
    lake.agree_after(&["INSERT INTO t VALUES (4)", "DELETE FROM t WHERE n = 1"]);
    lake.agree_after(&["ALTER TABLE t COMPACT 'minor' AND WAIT"]);
    lake.agree_after(&["OPTIMIZE t", "ALTER TABLE t RENAME COLUMN n TO m"]);
    assert_eq!(lake.sorted("SELECT * FROM t VERSION AS OF 2"), ["1", "2", "3", "4"]);
    assert_eq!(lake.rows("SELECT m, _change_type FROM table_changes('t', 3)"), ["1 delete"]);
    lake.agree_after(&["RESTORE TABLE t TO VERSION AS OF 1"]);
    assert_eq!(lake.theirs("columns"), ["00 n int32"]);
    assert_eq!(lake.their_rows(), ["1", "2", "3"]);
    lake.assert_clean();
}
