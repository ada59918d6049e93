//! What Skep will not do with another writer's table, and damage to one.

use super::*;

#[test]
fn every_change_is_refused_with_the_way_forward() {
    let mut lake = Lake::of_their_numbers();
    let (before, cause) = (files(&lake.folder), "`skep adopt DIR --table default.t`");
    lake.register();
    let replace = format!("CREATE OR REPLACE TABLE t (n INT) USING delta {}", lake.location());
    for statement in [
        "INSERT INTO t VALUES (4, 0)",
        "INSERT OVERWRITE t VALUES (4, 0)",
        "UPDATE t SET n = 0",
        "DELETE FROM t",
        "MERGE INTO t USING (SELECT 1 AS n) s ON t.n = s.n WHEN MATCHED THEN DELETE",
        "TRUNCATE TABLE t",
        "RESTORE t VERSION AS OF 0",
        "OPTIMIZE t",
        "VACUUM t",
        "FSCK REPAIR TABLE t",
        "ALTER TABLE t ADD COLUMNS (m INT)",
        "ALTER TABLE t RENAME COLUMN n TO m",
        "ALTER TABLE t ADD PARTITION (p = 5)",
        "ALTER TABLE t DROP PARTITION (p = 1)",
        "ALTER TABLE t SET TBLPROPERTIES ('external.table.purge'='true')",
        &replace,
    ] {
        lake.fails(statement, ErrorKind::Invalid, cause);
    }
    let table = lake.warehouse.table("t").unwrap();
    let rows = table.scan().to_arrow().unwrap();
    let refusals = [
        table.append(rows).map(drop),
        table.restore(0).map(drop),
        table.set_properties([("a", "b")]),
        table.compact(skep::CompactionKind::Major),
        table.vacuum(None).map(drop),
    ];
    for error in refusals.map(Result::unwrap_err) {
        assert!(error.to_string().contains(cause), "{error}");
    }
    let feed = "SELECT * FROM table_changes('t', 0)";
    lake.fails(feed, ErrorKind::Invalid, "table_changes cannot read default.t");
    assert!(table.scan().row_ids().count().unwrap_err().to_string().contains("have no ids"));
    lake.publish();
    assert_eq!(files(&lake.folder), before);
}

#[test]
fn a_statement_may_say_only_what_is_true_of_the_table() {
    let mut lake = Lake::of_their_numbers();
    lake.describe_anew(1, &[], &[], json!({}), json!({ "team": "bees" }));
    let location = lake.location();
    let create = |rest: &str| format!("CREATE TABLE t {rest} USING delta {location}");
    for (rest, cause) in [
        ("(n BIGINT, p INT)", "it has the columns (n INT, p INT)"),
        ("(n INT)", "it has the columns"),
        ("(n INT NOT NULL, p INT)", "it has the columns"),
        ("PARTITIONED BY (n)", "its partition columns are (p)"),
        ("TBLPROPERTIES ('external.table.purge'='true')", "does not have the property"),
        ("COMMENT 'mine'", "does not have the comments"),
        ("CLUSTERED BY (n) INTO 2 BUCKETS", "no buckets"),
    ] {
        lake.fails(create(rest), ErrorKind::Invalid, cause);
    }
    lake.fails(
        format!("{} AS SELECT 1 n", create("")),
        ErrorKind::AlreadyExists,
        "empty directory",
    );
    lake.run(create("(N INT) PARTITIONED BY (p INT) TBLPROPERTIES ('team'='bees')"));
    assert_eq!(lake.our_rows(), ["1 1", "2 0", "3 1"]);
}

#[test]
fn a_feature_or_a_type_that_skep_lacks_is_refused_by_name() {
    let mut lake = Lake::of_their_numbers();
    lake.register();
    for (feature, ty, cause) in [
        ("bees", "integer", "bees"),
        ("catalogManaged", "integer", "'catalogManaged'"),
        ("variantType", "variant", "column 'n': Skep has no column type for Delta's variant"),
        ("deletionVectors", "interval day to second", "interval day to second"),
    ] {
        let times = json!({ "delta.enableInCommitTimestamps": "true" });
        lake.describe_anew(1, &[feature], &["inCommitTimestamp"], json!({ "type": ty }), times);
        lake.fails("SELECT * FROM t", ErrorKind::Invalid, cause);
        let create = format!("CREATE TABLE u USING delta {}", lake.location());
        lake.fails(create, ErrorKind::Invalid, cause);
    }
    lake.describe_anew(1, &["variantType"], &["bees"], json!({}), json!({}));
    assert_eq!(lake.our_rows(), ["1 1", "2 0", "3 1"]);
}

#[test]
fn a_missing_cut_or_altered_file_is_an_error() {
    let mut lake = Lake::of_sparks_story();
    lake.register();
    let needed = |file: &PathBuf| {
        let file = file.to_str().unwrap();
        let is_entry = ["0007.json", "0009.json"].iter().any(|name| file.ends_with(name));
        file.ends_with(".parquet") || file.ends_with(".bin") || is_entry
    };
    let needed = Vec::from_iter(files(&lake.folder).into_iter().filter(needed));
    assert!(needed.len() >= 9, "{needed:?}");
    for file in needed {
        let path = lake.folder.join(&file);
        let whole = fs::read(&path).unwrap();
        let garbled = Vec::from_iter(whole.iter().map(|byte| byte ^ 0x55));
        for bytes in [None, Some(&[][..]), Some(&whole[..whole.len() / 3]), Some(&garbled)] {
            bytes.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
            let error = lake.warehouse.table("t").unwrap().scan().to_arrow().unwrap_err();
            let is_named = error.to_string().contains(lake.folder.to_str().unwrap());
            assert!(error.kind() == ErrorKind::Damaged && is_named, "{file:?}: {error:?}");
        }
        assert_eq!(lake.warehouse.verify().unwrap().findings.len(), 1);
        fs::write(&path, whole).unwrap();
    }
    fs::remove_dir_all(lake.folder.join("_delta_log")).unwrap();
    lake.fails("SELECT * FROM t", ErrorKind::Damaged, "_delta_log is missing");
    lake.run("DROP TABLE t");
}

impl Lake {
    /// Commits these features and properties to [`Lake::of_their_numbers`], and these members of the
    /// field `n`.
    pub(super) fn describe_anew(
        &self,
        version: u64,
        of_readers: &[&str],
        of_writers: &[&str],
        members: serde_json::Value,
        configuration: serde_json::Value,
    ) {
        let field =
            |name| json!({ "name": name, "type": "integer", "nullable": true, "metadata": {} });
        let mut n = field("n");
        n.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
        let schema = json!({ "type": "struct", "fields": [n, field("p")] });
        let all = [of_readers, of_writers].concat();
        let protocol = json!({ "protocol": {
            "minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": of_readers, "writerFeatures": all,
        } });
        let metadata = json!({ "metaData": {
            "id": "theirs", "format": { "provider": "parquet", "options": {} }, "partitionColumns": ["p"],
            "schemaString": schema.to_string(), "configuration": configuration,
        } });
        fs::write(self.entry(version), format!("{protocol}\n{metadata}\n")).unwrap();
    }
}
