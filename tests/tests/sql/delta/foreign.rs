//! Reading the tables that delta-rs writes, and one that Spark wrote.

use std::time::{Duration, UNIX_EPOCH};

use skep_reader::Split;
use skep_txn::Scope;

use super::*;

fn data_files(lake: &Lake) -> Vec<PathBuf> {
    let all = files(&lake.folder).into_iter().filter(|file| !file.starts_with("_delta_log"));
    all.map(|file| lake.folder.join(file)).collect()
}

#[test]
fn every_type_is_read_and_no_statistic_hides_a_row() {
    let (source, mut lake) = (Lake::of_every_type(), Lake::vacant());
    for row in 0..7 {
        let query = format!("SELECT * FROM t ORDER BY c5, c9 LIMIT 1 OFFSET {row}");
        lake.copy(&source, &query, json!({ "mode": "append" }));
    }
    lake.register();
    assert_eq!(lake.our_rows(), source.our_rows());
    lake.assert_finds_every_value();
    lake.they_call("create_checkpoint", json!({}));
    lake.assert_finds_every_value();
}

#[test]
fn odd_partition_values_are_read_from_entries_and_from_a_checkpoint() {
    let (mut source, mut lake) = (Lake::of_odd_partitions(), Lake::vacant());
    source.agree_after(&["INSERT INTO t (n, text) VALUES (3, '')"]);
    lake.copy(&source, "SELECT * FROM t", json!({ "partition_by": PARTITION_NAMES }));
    lake.register();
    assert_eq!(lake.our_rows(), lake.their_rows());
    assert_eq!(lake.our_rows().len(), 21);
    lake.they_call("create_checkpoint", json!({}));
    fs::remove_file(lake.entry(0)).unwrap();
    assert_eq!(lake.our_rows(), lake.their_rows());
    lake.assert_finds_every_value();
    assert_eq!(lake.rows("SHOW PARTITIONS t").len(), 11);
}

#[test]
fn the_table_follows_its_writer_and_keeps_each_version() {
    let (numbers, mut lake) = (Lake::of_numbers(""), Lake::of_their_numbers());
    lake.register();
    let handle = lake.warehouse.table("t").unwrap();
    lake.they_call("update", json!({ "updates": { "n": "n * 10" }, "predicate": "n > 1" }));
    assert_eq!(lake.sorted("SELECT * FROM t"), ["1 1", "20 0", "30 1"]);
    lake.they_call("delete", json!({ "predicate": "n = 1" }));
    lake.they_call("create_checkpoint", json!({}));
    let wider = "SELECT n, CAST(7 AS INT) AS p, 'x' AS s FROM t WHERE n = 2";
    lake.copy(&numbers, wider, json!({ "mode": "append", "schema_mode": "merge" }));
    assert_eq!(lake.sorted("SELECT n, s FROM t"), ["2 x", "20 NULL", "30 NULL"]);
    assert_eq!(lake.rows("DESCRIBE t"), ["n int NULL", "p int NULL", "s string NULL"]);
    assert_eq!(lake.rows("SELECT count(*) FROM information_schema.columns"), ["3"]);
    let other = json!({ "mode": "overwrite", "schema_mode": "overwrite", "partition_by": ["p"] });
    lake.copy(&numbers, "SELECT 'y' AS n, CAST(n AS INT) AS p FROM t", other);

    assert_eq!((handle.version().unwrap(), handle.schema().unwrap().fields().len()), (4, 2));
    for version in 0..=4 {
        let theirs =
            DELTA_RS.call("query", &lake.folder, &["SELECT * FROM t", &version.to_string()]);
        assert_eq!(lake.our_rows_at(version), theirs.unwrap());
    }
    let joined = "SELECT old.n, new.n FROM t VERSION AS OF 0 old JOIN t new USING (p)";
    assert_eq!(lake.sorted(joined), ["1 y", "3 y"]);
    lake.fails("SELECT * FROM t VERSION AS OF 5", ErrorKind::NotFound, "its latest is 4");
    lake.assert_clean();
}

#[test]
fn history_has_the_times_by_which_versions_are_found_and_ends_where_the_log_does() {
    let mut lake = Lake::of_their_numbers();
    lake.they_call("update", json!({ "updates": { "n": "n * 10" }, "predicate": "n > 1" }));
    lake.they_call("create_checkpoint", json!({}));
    lake.they_call("delete", json!({ "predicate": "n = 1" }));
    // The clock went back before the last.
    for (version, millis) in [(0, 60_250), (1, 120_000), (2, 90_000)] {
        let entry = fs::File::open(lake.entry(version)).unwrap();
        entry.set_modified(UNIX_EPOCH + Duration::from_millis(millis)).unwrap();
    }
    lake.register();
    let history = [
        "2 1970-01-01 00:02:00.001 DELETE NULL NULL NULL NULL 1 NULL NULL",
        "1 1970-01-01 00:02:00 UPDATE NULL NULL NULL 2 NULL NULL NULL",
        "0 1970-01-01 00:01:00.25 WRITE NULL NULL 3 NULL NULL NULL NULL",
    ];
    assert_eq!(lake.rows("DESCRIBE HISTORY t"), history);
    assert_eq!(lake.rows("DESCRIBE HISTORY t LIMIT 1"), history[..1]);
    let sum_at = |time| format!("SELECT sum(n) FROM t TIMESTAMP AS OF '1970-01-01 {time}'");
    for (time, sum) in
        [("00:01:59.9999", "6"), ("00:02:00", "51"), ("00:02:00.001", "50"), ("09:00:00", "50")]
    {
        assert_eq!(lake.rows(sum_at(time)), [sum]);
    }
    lake.fails(sum_at("00:01:00.2"), ErrorKind::NotFound, "the oldest version kept is 0");

    lake.they_call(
        "vacuum",
        json!({ "retention_hours": 0, "dry_run": false, "enforce_retention_duration": false }),
    );
    lake.fails("SELECT * FROM t VERSION AS OF 1", ErrorKind::Damaged, ".parquet is missing");
    // That has also removed the entry before the checkpoint, which seemed to be decades old.
    lake.fails(
        "SELECT * FROM t VERSION AS OF 0",
        ErrorKind::NotFound,
        "the oldest version kept is 1",
    );
    assert_eq!(lake.rows("DESCRIBE HISTORY t").last().unwrap(), history[1]);
}

#[test]
fn a_transaction_keeps_the_version_that_it_first_saw() {
    let mut lake = Lake::of_their_numbers();
    lake.register();
    lake.run("BEGIN");
    assert_eq!(lake.rows("SELECT count(*) FROM t"), ["3"]);
    lake.they_call("delete", json!({ "predicate": "n = 1" }));
    lake.run("CREATE TABLE copied AS SELECT * FROM t");
    lake.run("COMMIT");
    assert_eq!(lake.rows("SELECT (SELECT count(*) FROM t), count(*) FROM copied"), ["2 3"]);
}

#[test]
fn a_file_that_partitions_or_statistics_rule_out_is_not_opened() {
    let mut lake = Lake::of_their_numbers();
    lake.register();
    fs::remove_file(&data_files(&lake)[0]).unwrap();
    for (condition, rows) in [("p = 1", "2"), ("n > 2", "1"), ("n IS NULL", "0")] {
        assert_eq!(lake.rows(format!("SELECT count(*) FROM t WHERE {condition}")), [rows]);
    }
    lake.fails("SELECT * FROM t WHERE n = 2", ErrorKind::Damaged, "p=0/part-");
}

/// What Spark itself reads at the end of its story.
pub(super) const STORY_ROWS: [&str; 6] = [
    "1 n1 1970-01-01T00:00:01Z NULL [{c: 1, b: NULL}] a b%+",
    "3 n3 1970-01-01T00:00:03Z 30 [{c: 0, b: y}] a b%+",
    "4 n4 1970-01-01T00:00:04Z NULL [{c: 4, b: NULL}] a b%+",
    "5 n5 1970-01-01T00:00:05Z NULL [{c: 5, b: NULL}] NULL",
    "7 n7 1970-01-01T00:00:07Z NULL [{c: 7, b: NULL}] NULL",
    "8 NULL NULL 80 NULL é/",
];

#[test]
fn sparks_deletion_vectors_renamed_columns_and_v2_checkpoint_are_read() {
    let mut lake = Lake::of_sparks_story();
    lake.register();
    assert_eq!(lake.our_rows(), STORY_ROWS);
    assert_eq!(lake.our_rows_at(1)[1], "2 n2 1970-01-01T00:00:02Z [{a: 2, b: x}] a b%+");
    assert_eq!(lake.our_rows_at(5)[1], "3 n3 1970-01-01T00:00:03Z [{c: 3, b: x}] a b%+");
    assert_eq!(lake.rows("DESCRIBE t")[1], "remark varchar(5) free");
    assert_eq!(lake.rows("SELECT id FROM t WHERE remark = 'n4' AND zone = 'a b%+'"), ["4"]);
    assert_eq!(lake.rows("SHOW TBLPROPERTIES t ('team')"), ["team bees"]);

    (0..6).for_each(|version| fs::remove_file(lake.entry(version)).unwrap());
    assert_eq!(lake.our_rows(), STORY_ROWS);
    lake.assert_finds_every_value();
    let again = lake.rows("SHOW CREATE TABLE t").remove(0);
    lake.run("DROP TABLE t");
    lake.run(again);
    assert_eq!(lake.rows("SELECT count(*) FROM t"), ["6"]);
}

#[test]
fn a_split_carries_its_deletions_and_its_mapping_elsewhere() {
    let mut lake = Lake::of_sparks_story();
    lake.register();
    let id = internals::table_id(&lake.warehouse.table("t").unwrap());
    let reader = internals::connection(&lake.warehouse).unwrap().reader(Scope::All).unwrap();
    let plan = reader.plan(&reader.contents(id).unwrap(), &Default::default()).unwrap();
    let mut rows = Vec::new();
    for split in &plan.splits {
        let sent: Split = postcard::from_bytes(&postcard::to_stdvec(split).unwrap()).unwrap();
        let batches = sent.open(&plan.context).unwrap();
        rows.extend(batches.flat_map(|batch| skep_testkit::lines(&batch.unwrap()).unwrap()));
    }
    rows.sort();
    assert_eq!(rows, STORY_ROWS);
}

#[test]
fn a_deletion_vector_in_the_log_itself_spans_row_groups() {
    let (mut lake, rows) = (Lake::vacant(), "SELECT value AS n FROM generate_series(0, 9)");
    lake.copy(
        &Lake::of_numbers(""),
        rows,
        json!({ "configuration": { "delta.enableDeletionVectors": "true" } }),
    );
    // The same rows again, three to a row group.
    let file = data_files(&lake).remove(0);
    lake.register();
    let batch = lake.warehouse.table("t").unwrap().scan().to_arrow().unwrap();
    let groups =
        parquet::file::properties::WriterProperties::builder().set_max_row_group_row_count(Some(3));
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), Some(groups.build()))
            .unwrap();
    writer.write(&batch).unwrap();
    let bytes = writer.into_inner().unwrap();
    fs::write(lake.folder.join("groups.parquet"), &bytes).unwrap();

    let remove =
        json!({ "remove": { "path": file.file_name().unwrap().to_str(), "dataChange": true } });
    // The rows 0, 2 to 5, and 9.
    let vector = json!({ "storageType": "i", "pathOrInlineDv": "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg000620@@D71PO&e", "sizeInBytes": 44, "cardinality": 6 });
    let add = json!({ "add": {
        "path": "groups.parquet", "partitionValues": {}, "size": bytes.len(), "modificationTime": 0,
        "dataChange": true, "deletionVector": vector,
    } });
    fs::write(lake.entry(1), format!("{remove}\n{add}\n")).unwrap();
    assert_eq!(lake.our_rows(), ["1", "6", "7", "8"]);
}

#[test]
fn a_moved_table_is_followed_and_a_dropped_one_is_left_as_it_was() {
    let mut lake = Lake::of_their_numbers();
    lake.describe_anew(1, &[], &[], json!({}), json!({ "external.table.purge": "true" }));
    let before = files(&lake.folder);
    lake.register();
    let moved = lake.scratch().join("moved");
    fs::rename(std::mem::replace(&mut lake.folder, moved.clone()), moved).unwrap();
    lake.fails("SELECT * FROM t", ErrorKind::Damaged, "SET LOCATION");
    let location = lake.location();
    lake.run(format!("ALTER TABLE t SET {location}"));
    lake.run("ALTER TABLE t RENAME TO u");
    lake.register();
    assert_eq!(lake.rows("SELECT count(*) FROM t JOIN u USING (n)"), ["3"]);

    let connection = internals::connection(&lake.warehouse).unwrap();
    let seen = connection.inspect(skep_catalog::parse_table_name("u").unwrap()).unwrap().dirs;
    assert!(matches!(&seen[..], [first, _] if first.path.starts_with("p=0/")));
    let backup = lake.warehouse.backup(lake.scratch().join("backup")).unwrap();
    assert_eq!(backup.not_copied, ["default.u", "default.t"]);
    lake.run("DROP TABLE t");
    lake.run("DROP TABLE u PURGE");
    lake.publish();
    assert_eq!(files(&lake.folder), before);
}
