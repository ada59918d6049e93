//! Spark with Delta Lake, as reader and as writer. These run only under `make test-spark`, which sets
//! `SKEP_SPARK_PYTHON`. With `SKEP_STORE_STORY` set, they also write the folder `story` anew.

use super::adoption::SEQUEL;
use super::random::{Walk, seeds};
use super::*;

static SPARK: LazyLock<Option<Peer>> = LazyLock::new(|| {
    std::env::var("SKEP_SPARK_PYTHON").ok().map(|python| Peer::spark(&python).unwrap())
});

/// Each statement makes one version. The first files are from before the table mapped its columns.
pub(super) const STORY: [&str; 11] = [
    "CREATE TABLE $t (id INT NOT NULL, note VARCHAR(5) COMMENT 'free', at TIMESTAMP,
       parts ARRAY<STRUCT<a: INT, b: STRING>>, p STRING) USING delta PARTITIONED BY (p)
     TBLPROPERTIES ('delta.enableDeletionVectors'='true', 'delta.checkpointPolicy'='v2',
       'delta.checkpointInterval'='6', 'team'='bees')",
    "INSERT INTO $t SELECT id, concat('n', id), timestamp_seconds(id), array(struct(id, 'x')),
       if(id < 5, 'a b%+', NULL) FROM range(1, 8, 1, 1)",
    "DELETE FROM $t WHERE id IN (2, 6)",
    "ALTER TABLE $t SET TBLPROPERTIES ('delta.columnMapping.mode'='name')",
    "ALTER TABLE $t RENAME COLUMN note TO remark",
    "ALTER TABLE $t RENAME COLUMN parts.element.a TO c",
    "ALTER TABLE $t DROP COLUMN parts.element.b",
    "ALTER TABLE $t ADD COLUMNS (note INT AFTER at, parts.element.b STRING)",
    "ALTER TABLE $t RENAME COLUMN p TO zone",
    "UPDATE $t SET note = 30, parts = array(struct(0 c, 'y' b)) WHERE id = 3",
    "INSERT INTO $t VALUES (8, NULL, NULL, 80, NULL, 'é/')",
];

fn spark() -> Option<&'static Peer> {
    if SPARK.is_none() {
        eprintln!("skipped: run `make test-spark`");
    }
    SPARK.as_ref()
}

/// The name by which Spark's SQL knows a lake's table.
fn name_of(lake: &Lake) -> String {
    format!("delta.`{}`", lake.folder.display())
}

#[track_caller]
fn assert_same_rows(spark: &Peer, lake: &Lake) {
    assert_eq!(spark.rows(&lake.folder).unwrap(), lake.our_rows());
}

#[track_caller]
fn assert_same_rows_at(spark: &Peer, lake: &Lake, version: u64) {
    let theirs = spark.call("query", &lake.folder, &["SELECT * FROM t", &version.to_string()]);
    assert_eq!(theirs.unwrap(), lake.our_rows_at(version), "version {version}");
}

#[test]
fn spark_reads_every_type_and_no_statistic_hides_a_row() {
    let Some(spark) = spark() else { return };
    let mut lake = Lake::of_every_type();
    assert_same_rows(spark, &lake);
    assert_eq!(spark.call("wrongly_skipped", &lake.folder, &[]).unwrap(), NO_ROWS);

    // Two columns trade names, so Spark has to go by ids, also where it filters.
    for (old, new) in [("c2", "x"), ("c3", "c2"), ("x", "c3"), ("c18", "y")] {
        lake.run(format!("ALTER TABLE t RENAME COLUMN {old} TO {new}"));
    }
    lake.publish();
    assert_same_rows(spark, &lake);
    let query = "SELECT c3 FROM t WHERE c2 = 2147483647";
    assert_eq!(spark.call("query", &lake.folder, &[query]).unwrap(), ["32767"]);
    let query = "SELECT y.tags FROM t WHERE y.Name = 'n'";
    assert_eq!(spark.call("query", &lake.folder, &[query]).unwrap(), ["[1, 2]"]);
}

#[test]
fn spark_reads_odd_partition_values_from_entries_and_from_a_checkpoint() {
    let Some(spark) = spark() else { return };
    let mut lake = Lake::of_odd_partitions();
    assert_same_rows(spark, &lake);
    lake.run("INSERT INTO t (n, text) VALUES (3, '')");
    lake.run("DELETE FROM t WHERE n = 1");
    lake.run("VACUUM t RETAIN 0 HOURS");
    assert!(!lake.entry(0).exists());
    assert_same_rows(spark, &lake);
    assert_eq!(spark.call("query", &lake.folder, &["SELECT count(*) FROM t"]).unwrap(), ["11"]);
}

#[test]
fn spark_reads_the_same_rows_after_random_changes() {
    let Some(spark) = spark() else { return };
    seeds(4).for_each(|seed| Walk::new(seed).take(spark, 15));
}

#[test]
fn skep_reads_every_type_and_odd_partition_values_from_spark() {
    let Some(spark) = spark() else { return };
    let partitions = format!("PARTITIONED BY ({})", PARTITION_NAMES.join(", "));
    let mapped = "TBLPROPERTIES ('delta.columnMapping.mode'='id')";
    for (source, clause) in
        [(Lake::of_every_type(), mapped), (Lake::of_odd_partitions(), &partitions)]
    {
        let mut lake = Lake::vacant();
        let create =
            format!("CREATE TABLE $t USING delta {clause} AS SELECT * FROM {}", name_of(&source));
        spark.call("run", &lake.folder, &[&create]).unwrap();
        lake.register();
        assert_same_rows(spark, &lake);
        assert_eq!(lake.our_rows().len(), source.our_rows().len());
        lake.assert_finds_every_value();
    }
}

#[test]
fn skep_reads_each_version_of_sparks_story_and_spark_reads_its_sequel() {
    let Some(spark) = spark() else { return };
    let mut lake = Lake::vacant();
    spark.call("run", &lake.folder, &STORY).unwrap();
    if std::env::var_os("SKEP_STORE_STORY").is_some() {
        drop(fs::remove_dir_all(STORY_FOLDER));
        copy_files(&lake.folder, Path::new(STORY_FOLDER));
    }
    lake.register();
    for version in [1, 2, 5, 7, 9, 10] {
        assert_same_rows_at(spark, &lake, version);
    }
    let ours = lake.warehouse.table("t").unwrap().history().unwrap().project(&[0, 1, 2]).unwrap();
    let theirs = spark.call("history", &lake.folder, &[]).unwrap();
    assert_eq!(theirs, skep_testkit::lines(&ours).unwrap());

    let earlier = [2, 10].map(|version| (version.to_string(), lake.our_rows_at(version)));
    lake.adopt();
    assert_same_rows(spark, &lake);
    for statements in SEQUEL {
        statements.iter().for_each(|statement| drop(lake.answer(*statement)));
        lake.publish();
        assert_same_rows(spark, &lake);
    }
    for (version, rows) in earlier {
        let theirs = spark.call("query", &lake.folder, &["SELECT * FROM t", &version]);
        assert_eq!(theirs.unwrap(), rows);
    }
    assert!(!lake.folder.join("_delta_log/._last_checkpoint.crc").exists());
    lake.assert_clean();
}

#[test]
fn spark_reads_the_same_rows_after_an_adoption_and_random_changes() {
    let Some(spark) = spark() else { return };
    for seed in seeds(3) {
        let mut walk = Walk::adopted(seed, |source, lake, is_partitioned| {
            let mode = ["none", "id", "name"][seed as usize % 3];
            let create = format!(
                "CREATE TABLE $t USING delta {} TBLPROPERTIES ('delta.columnMapping.mode'='{mode}',
                 'delta.enableDeletionVectors'='true') AS SELECT * FROM {}",
                if is_partitioned { "PARTITIONED BY (p)" } else { "" },
                name_of(source)
            );
            spark.call("run", &lake.folder, &[&create, "DELETE FROM $t WHERE id % 5 = 0"]).unwrap();
        });
        walk.take(spark, 15);
    }
}

#[test]
fn skep_reads_widened_types_a_checkpoint_in_parts_and_a_shallow_clone() {
    let Some(spark) = spark() else { return };
    let (mut lake, mut clone) = (Lake::vacant(), Lake::vacant());
    let statements = [
        "CREATE TABLE $t (n SMALLINT, f FLOAT, d DATE, e DECIMAL(4,1), m MAP<STRING, STRUCT<x: INT>>,
           p DOUBLE) USING delta PARTITIONED BY (p)
         TBLPROPERTIES ('delta.enableTypeWidening'='true', 'delta.enableInCommitTimestamps'='true',
           'delta.enableRowTracking'='true', 'delta.checkpoint.writeStatsAsJson'='false',
           'delta.feature.timestampNtz'='supported')",
        "INSERT INTO $t VALUES (1, 0.1, '2026-10-09', 1.5, map('k', struct(1 x)), 1e10),
           (2, NULL, NULL, NULL, NULL, double('NaN'))",
        "ALTER TABLE $t ALTER COLUMN n TYPE DECIMAL(12,2), f TYPE DOUBLE, d TYPE TIMESTAMP_NTZ,
           e TYPE DECIMAL(20,3), m.value.x TYPE BIGINT",
        "ALTER TABLE $t SET TBLPROPERTIES ('delta.checkpointInterval'='4')",
        "SET spark.databricks.delta.checkpoint.partSize = 2",
        "INSERT INTO $t VALUES (2.5, 0.1, '2026-10-09 08:30:00', 1.125, map('k', struct(9000000000 x)), -0.5)",
        "RESET spark.databricks.delta.checkpoint.partSize",
        &format!("CREATE TABLE {} SHALLOW CLONE $t", name_of(&clone)),
    ];
    spark.call("run", &lake.folder, &statements).unwrap();
    let is_part = |file: &PathBuf| file.to_str().unwrap().contains(".checkpoint.0000000002.");
    assert!(files(&lake.folder).iter().any(is_part));
    lake.register();
    let time = lake.rows("DESCRIBE HISTORY t")[3].split(' ').collect::<Vec<_>>()[1..3].join(" ");
    assert_eq!(lake.sorted(format!("SELECT n FROM t TIMESTAMP AS OF '{time}'")), ["1", "2"]);

    (0..4).for_each(|version| fs::remove_file(lake.entry(version)).unwrap());
    assert_same_rows(spark, &lake);
    lake.assert_finds_every_value();
    clone.register();
    assert_eq!(clone.our_rows(), lake.our_rows());
    let error = lake.warehouse.adopt(&lake.folder, "t", Default::default()).unwrap_err();
    for feature in ["rowTracking", "inCommitTimestamp", "typeWidening"] {
        assert!(error.to_string().contains(feature), "{error}");
    }
}
