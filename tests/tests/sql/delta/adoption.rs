//! Adopting other writers' tables, and publishing to their logs from then on.

use skep::{AdoptOptions, Adoption};
use skep_delta::ForeignVersion;

use super::foreign::STORY_ROWS;
use super::random::{Walk, seeds};
use super::*;

const CLEAN: &str = "ALTER TABLE t SET TBLPROPERTIES ('skep.clean.adopted'='true')";

/// Changes to the table of Spark's story. A name comes back, and nested values go into Skep's own files.
pub(super) const SEQUEL: [&[&str]; 3] = [
    &["DELETE FROM t WHERE id = 1", "UPDATE t SET note = 40 WHERE id = 4"],
    &[
        "ALTER TABLE t DROP COLUMN remark",
        "ALTER TABLE t RENAME COLUMN note TO size",
        "ALTER TABLE t ADD COLUMNS (remark STRUCT<x: INT>)",
        "INSERT INTO t (id, remark, zone) VALUES (9, named_struct('x', 9), 'a b%+')",
    ],
    &["OPTIMIZE t", "VACUUM t RETAIN 0 HOURS"],
];

impl Lake {
    #[track_caller]
    pub(super) fn adopt(&self) -> Adoption {
        self.warehouse.adopt(&self.folder, "t", AdoptOptions::new()).unwrap()
    }

    fn contents(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let read = |file: PathBuf| (file.clone(), fs::read(self.folder.join(file)).unwrap());
        files(&self.folder).into_iter().map(read).collect()
    }

    fn their_rows_at(&self, version: u64) -> Vec<String> {
        DELTA_RS.call("query", &self.folder, &["SELECT * FROM t", &version.to_string()]).unwrap()
    }

    #[track_caller]
    fn assert_refused(&self, options: AdoptOptions, cause: &str) {
        let before = self.contents();
        let error = self.warehouse.adopt(&self.folder, "t", options).unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(cause), "{error}");
        assert!(self.contents() == before && self.warehouse.table("t").is_err());
    }
}

#[test]
fn the_log_goes_on_and_asks_for_a_feature_only_when_it_is_used() {
    let mut lake = Lake::of_their_numbers();
    lake.they_call("update", json!({ "updates": { "n": "n * 10" }, "predicate": "n > 1" }));
    lake.they_call("create_checkpoint", json!({}));
    lake.register();
    let before = lake.contents();
    let planned = lake.warehouse.adopt(&lake.folder, "t", AdoptOptions::new().dry_run()).unwrap();
    assert!(planned.rows == 3 && lake.contents() == before);
    lake.fails("DELETE FROM t", ErrorKind::Invalid, "skep adopt");

    let adoption = lake.adopt();
    assert!(adoption.notes[1].contains("will need deletion vectors"), "{:?}", adoption.notes);
    assert_eq!(lake.their_rows(), ["1 1", "20 0", "30 1"]);
    lake.assert_clean();
    let mut expect = |statements: &[&str], protocol: &str| {
        lake.agree_after(statements);
        assert_eq!(lake.theirs("protocol"), [protocol], "after {statements:?}");
    };
    expect(&[], "1 2 []");
    expect(&["ALTER TABLE t ADD COLUMNS (s STRING)", "INSERT INTO t VALUES (4, 'x', 1)"], "1 2 []");
    expect(&["ALTER TABLE t DROP COLUMN s"], "1 2 []");
    expect(&["ALTER TABLE t ADD COLUMNS (s INT)", "ALTER TABLE t RENAME COLUMN n TO m"], "2 5 []");
    expect(&["DELETE FROM t WHERE m = 1"], "3 7 ['columnMapping', 'deletionVectors']");
    assert_eq!(lake.our_rows(), ["20 NULL 0", "30 NULL 1", "4 NULL 1"]);
    assert_eq!(lake.theirs("wrongly_skipped"), NO_ROWS);
    assert_eq!(lake.our_rows_at(0), ["1 1", "20 0", "30 1"]);
    assert!(!fs::read_to_string(lake.entry(3)).unwrap().contains(r#""dataChange":true"#));

    lake.agree_after(&["ALTER TABLE t ALTER COLUMN m TYPE BIGINT"]);
    lake.agree_after(&["RESTORE t VERSION AS OF 0"]);
    assert_eq!(lake.our_rows(), ["1 1", "20 0", "30 1"]);
    lake.assert_clean();
}

#[test]
fn the_other_writers_versions_and_files_stay_until_they_may_be_cleaned() {
    let mut lake = Lake::of_their_numbers();
    lake.they_call("delete", json!({ "predicate": "n = 1" }));
    fs::write(lake.folder.join("notes.parquet"), "mine").unwrap();
    let theirs = lake.contents();
    lake.adopt();
    lake.agree_after(&["UPDATE t SET n = n + 10", "OPTIMIZE t"]);
    let kept = lake.rows("VACUUM t RETAIN 0 HOURS");
    assert!(kept.len() == 2 && kept.iter().all(|it| it.contains("skep.clean.adopted")), "{kept:?}");
    let replace = "CREATE OR REPLACE TABLE t (n INT)";
    lake.fails(replace, ErrorKind::Invalid, "would remove the Delta log");
    assert!(theirs.iter().all(|file| lake.contents().contains(file)));
    assert_eq!(lake.their_rows_at(0), ["1 1", "2 0", "3 1"]);
    assert_eq!(lake.their_rows(), ["12 0", "13 1"]);
    lake.assert_clean();

    lake.run("DROP TABLE t");
    lake.register();
    lake.agree_after(&["INSERT INTO t VALUES (5, 1)", CLEAN]);
    assert_eq!(lake.rows("VACUUM t RETAIN 0 HOURS"), NO_ROWS);
    let left = Vec::from_iter(theirs.iter().filter(|it| lake.folder.join(&it.0).exists()));
    assert!(matches!(&left[..], [only] if only.1 == b"mine"), "{left:?}");
    assert_eq!(lake.their_rows(), ["12 0", "13 1", "5 1"]);
    lake.assert_clean();
}

#[test]
fn an_adopted_table_can_be_moved_and_backed_up() {
    let mut lake = Lake::of_sparks_story();
    lake.adopt();
    let moved = lake.scratch().join("moved");
    fs::rename(std::mem::replace(&mut lake.folder, moved.clone()), moved).unwrap();
    lake.agree_after(&[&format!("ALTER TABLE t SET {}", lake.location())]);
    lake.agree_after(SEQUEL[0]);
    let rows = lake.our_rows();
    lake.warehouse.backup(lake.scratch().join("backup")).unwrap();

    let db = lake.db.reopen_at("backup");
    let mut copy = Lake::of(db.warehouse.table("t").unwrap().location().unwrap().into(), db);
    assert!(copy.folder.starts_with(copy.scratch().join("backup")));
    copy.agree_after(&[]);
    assert_eq!(copy.our_rows(), rows);
    let feed = "SELECT _change_type, id, parts[0].c FROM table_changes('t', 0) WHERE id = 4";
    assert_eq!(copy.sorted(feed), ["insert 4 4", "update_postimage 4 4", "update_preimage 4 4"]);
}

#[test]
fn a_table_in_s3_is_read_and_adopted() {
    let db = Db::on_s3("PARQUET");
    let (root, mut lake) = (format!("{}/story", db.base()), Lake::of(PathBuf::new(), db));
    let storage = internals::connection(&lake.warehouse).unwrap().dir.storage().clone();
    for file in files(Path::new(STORY_FOLDER)) {
        let bytes = fs::read(Path::new(STORY_FOLDER).join(&file)).unwrap();
        storage.put_object(&format!("{root}/{}", file.display()), &bytes, false).unwrap();
    }
    lake.folder = root.into();
    lake.register();
    assert_eq!(lake.our_rows(), STORY_ROWS);
    assert_eq!((lake.our_rows_at(1).len(), lake.rows("DESCRIBE HISTORY t").len()), (7, 11));

    lake.adopt();
    SEQUEL.concat().into_iter().for_each(|statement| drop(lake.answer(statement)));
    let rows = lake.our_rows();
    lake.assert_clean();
    // Without what says that the table is Skep's, the log is read as another writer's.
    lake.run("DROP TABLE t");
    storage.remove_dir_all(&format!("{}/_skep", lake.folder.display())).unwrap();
    lake.register();
    assert_eq!(
        (lake.our_rows(), lake.our_rows_at(10)),
        (rows, STORY_ROWS.map(String::from).into())
    );
}

#[test]
fn a_purge_leaves_the_other_writers_versions() {
    let mut lake = Lake::of_their_numbers();
    let options = AdoptOptions::new().property("external.table.purge", "true");
    lake.warehouse.adopt(&lake.folder, "t", options).unwrap();
    lake.run("DROP TABLE t");
    lake.publish();
    assert_eq!(lake.their_rows_at(0), ["1 1", "2 0", "3 1"]);
}

#[test]
fn sparks_deletion_vectors_and_physical_names_are_kept() {
    let mut lake = Lake::of_sparks_story();
    // delta-rs cannot open a folder with such a name.
    let plain = lake.scratch().join("story");
    fs::rename(std::mem::replace(&mut lake.folder, plain.clone()), plain).unwrap();
    let theirs = files(&lake.folder);
    let adoption = lake.adopt();
    assert_eq!((adoption.rows, adoption.partitions), (6, 3));
    assert!(adoption.notes[1].ends_with("delta.checkpointInterval, delta.checkpointPolicy"));
    assert_eq!(lake.our_rows(), STORY_ROWS);
    lake.assert_clean();
    lake.assert_finds_every_value();
    lake.fails(
        "INSERT INTO t (id, remark) VALUES (0, 'too long')",
        ErrorKind::Invalid,
        "VARCHAR(5)",
    );
    lake.fails("INSERT INTO t (note) VALUES (0)", ErrorKind::Invalid, "NOT NULL");

    for statements in SEQUEL {
        lake.agree_after(statements);
    }
    assert_eq!(lake.rows("SELECT size, parts[0].c FROM t WHERE id = 4"), ["40 4"]);
    assert_eq!(lake.rows("SELECT remark.x FROM t WHERE remark IS NOT NULL"), ["9"]);
    assert!(lake.theirs("properties").contains(&"team=bees".into()));
    assert_eq!(lake.their_rows_at(10), STORY_ROWS);

    lake.agree_after(&[CLEAN, "INSERT OVERWRITE t SELECT * FROM t"]);
    assert_eq!(lake.rows("VACUUM t RETAIN 0 HOURS"), NO_ROWS);
    let left = Vec::from_iter(theirs.iter().filter(|file| lake.folder.join(file).exists()));
    assert_eq!(left, [Path::new("_delta_log/_last_checkpoint")]);
    lake.agree_after(&[]);
    lake.assert_clean();
}

#[test]
fn delta_rs_reads_the_same_rows_after_an_adoption_and_random_changes() {
    for seed in seeds(4) {
        let mut walk = Walk::adopted(seed, |source, lake, is_partitioned| {
            let partition_by = Vec::from_iter(is_partitioned.then_some("p"));
            lake.copy(source, "SELECT * FROM t", json!({ "partition_by": partition_by }));
        });
        let first = walk.lake.our_rows();
        walk.take(&DELTA_RS, 30);
        assert_eq!(walk.lake.their_rows_at(0), first);
        assert_eq!(walk.lake.theirs("wrongly_skipped"), NO_ROWS);
        walk.lake.assert_clean();
    }
}

#[test]
fn what_a_writer_must_honour_and_skep_cannot_is_refused_by_name() {
    let lake = Lake::of_their_numbers();
    let none = || json!({});
    let marked = |key: &str| json!({ "metadata": { key: "x" } });
    let required = json!({ "name": "x", "type": "integer", "nullable": false, "metadata": {} });
    for (feature, members, configuration, cause) in [
        ("appendOnly", none(), json!({ "delta.appendOnly": "true" }), "'appendOnly'"),
        ("checkConstraints", none(), json!({ "delta.constraints.c": "n > 0" }), "'n > 0'"),
        (
            "checkConstraints",
            none(),
            json!({ "delta.constraints.c": "false" }),
            "'checkConstraints'",
        ),
        (
            "changeDataFeed",
            none(),
            json!({ "delta.enableChangeDataFeed": "true" }),
            "'changeDataFeed'",
        ),
        (
            "generatedColumns",
            marked("delta.generationExpression"),
            none(),
            "'generatedColumns', in column 'n'",
        ),
        ("identityColumns", marked("delta.identity.start"), none(), "'identityColumns'"),
        ("invariants", marked("delta.invariants"), none(), "'invariants'"),
        (
            "invariants",
            json!({ "type": { "type": "struct", "fields": [required] } }),
            none(),
            "column 'n.x'",
        ),
        (
            "invariants",
            json!({ "metadata": { "__CHAR_VARCHAR_TYPE_STRING": "char(2)" } }),
            none(),
            "char(2)",
        ),
        ("domainMetadata", none(), none(), "'domainMetadata'"),
        ("bees", none(), none(), "'bees'"),
    ] {
        lake.describe_anew(1, &[], &[feature], members, configuration);
        lake.assert_refused(AdoptOptions::new(), cause);
    }
    let unused = ["appendOnly", "checkConstraints", "generatedColumns", "invariants"];
    let properties = json!({ "delta.appendOnly": "false", "external.table.purge": "true" });
    lake.describe_anew(1, &[], &unused, none(), properties);
    lake.assert_refused(AdoptOptions::new().columns("n"), "only properties can be given");
    lake.assert_refused(AdoptOptions::new().property("delta.bees", "1"), "delta.bees");
    fs::create_dir(lake.folder.join("p=1/delta_0000001_0000001_0000")).unwrap();
    lake.assert_refused(AdoptOptions::new(), "Skep gives to its own directories");
    fs::remove_dir(lake.folder.join("p=1/delta_0000001_0000001_0000")).unwrap();

    let mut lake = lake;
    assert!(lake.adopt().notes[1].ends_with("delta.appendOnly, external.table.purge"));
    lake.agree_after(&["DELETE FROM t WHERE n = 1"]);
    assert_eq!(lake.theirs("protocol"), ["3 7 ['deletionVectors']"]);
    assert!(fs::read_to_string(lake.entry(3)).unwrap().contains(r#""id":"theirs""#));
}

#[test]
fn a_writer_that_goes_on_is_noticed_and_an_adoption_that_stopped_does_it_no_harm() {
    let mut lake = Lake::of_their_numbers();
    lake.register();
    let (connection, table) =
        (internals::connection(&lake.warehouse).unwrap(), lake.warehouse.table("t").unwrap());
    let entry = internals::definition(&table).unwrap();
    let latest = || ForeignVersion::latest(connection.dir.table(&entry.location), &entry).unwrap();
    let seen = latest();
    lake.they_call("delete", json!({ "predicate": "n = 1" }));
    let error = seen.take_over().unwrap().begin_log(0).unwrap_err();
    assert!(error.kind() == ErrorKind::Conflict && error.to_string().contains("1.json"), "{error}");

    latest().take_over().unwrap().begin_log(0).unwrap();
    lake.they_call("delete", json!({ "predicate": "n = 2" }));
    assert_eq!(lake.our_rows(), ["3 1"]);
    lake.adopt();
    lake.agree_after(&["INSERT INTO t VALUES (4, 1)"]);
    assert_eq!(lake.our_rows(), ["3 1", "4 1"]);

    lake.they_call("delete", json!({ "predicate": "n = 3" }));
    let error = lake.warehouse.maintain().unwrap_err();
    assert!(error.to_string().contains("6.json is another writer's commit"), "{error}");
}
