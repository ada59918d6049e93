//! Delta logs as delta-rs and Spark read them, and the tables that those two write.

mod adoption;
mod folders;
mod foreign;
mod foreign_refusals;
mod other_programs;
mod random;
mod reading;
mod spark;

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use arrow::array::RecordBatch;
use serde_json::json;
use skep::{ErrorKind, internals};
use skep_testkit::Peer;

use crate::support::*;

static DELTA_RS: LazyLock<Peer> = LazyLock::new(|| Peer::delta_rs().unwrap());

const STORY_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql/delta/story");

/// A warehouse with the table `t`, which is published only when the test says so.
struct Lake {
    db: Db,
    folder: PathBuf,
}

impl Lake {
    fn new(columns: &str, clauses: &str) -> Self {
        let db = Db::new();
        let mut lake = Self::of(db.scratch().join("t"), db);
        let location = lake.location();
        lake.run(format!("CREATE TABLE t ({columns}) USING delta {location} {clauses}"));
        lake
    }

    /// With the rows 1, 2 and 3 of the column `n`, published.
    fn of_numbers(clauses: &str) -> Self {
        let mut lake = Self::new("n INT", clauses);
        lake.run("INSERT INTO t VALUES (1), (2), (3)");
        lake.publish();
        lake
    }

    /// With a column for each of [`TYPES`], published. Each row has a file, so that each value is a bound.
    fn of_every_type() -> Self {
        let columns = TYPES.iter().enumerate().map(|(at, (ty, ..))| format!("c{at} {ty}"));
        let properties = "TBLPROPERTIES ('no_auto_compaction'='true')";
        let mut lake = Self::new(&Vec::from_iter(columns).join(", "), properties);
        for row in 0..7 {
            let values = TYPES.map(|(_, values, _)| values.get(row).copied().unwrap_or("NULL"));
            lake.run(format!("INSERT INTO t VALUES ({})", values.join(", ")));
        }
        lake.publish();
        lake
    }

    /// Partitioned by [`PARTITION_NAMES`], with an `n` of 1 and of 2 in each partition, published.
    fn of_odd_partitions() -> Self {
        let columns = PARTITION_NAMES.iter().zip(PARTITION_TYPES);
        let columns = Vec::from_iter(columns.map(|(name, (ty, _))| format!("{name} {ty}")));
        let mut lake = Self::new("n INT", &format!("PARTITIONED BY ({})", columns.join(", ")));
        let rows = (0..10).map(|row| {
            let values = PARTITION_TYPES.map(|(_, all)| all.get(row).copied().unwrap_or("NULL"));
            format!("(1, {values}), (2, {values})", values = values.join(", "))
        });
        lake.run(format!("INSERT INTO t VALUES {}", Vec::from_iter(rows).join(", ")));
        lake.publish();
        lake
    }

    /// With no table yet, for another writer to begin.
    fn vacant() -> Self {
        let db = Db::new();
        Self::of(db.scratch().join("their t"), db)
    }

    /// With delta-rs's rows 1, 2 and 3 of the column `n`, in the partitions 1, 0 and 1 of `p`.
    fn of_their_numbers() -> Self {
        let lake = Self::vacant();
        let options = json!({ "partition_by": ["p"] });
        lake.copy(&Self::of_numbers(""), "SELECT n, CAST(n % 2 AS INT) AS p FROM t", options);
        lake
    }

    /// With a copy of the table that Spark has written by [`spark::STORY`].
    fn of_sparks_story() -> Self {
        let db = Db::new();
        let lake = Self::of(db.scratch().join("spark t%41#?"), db);
        copy_files(Path::new(STORY_FOLDER), &lake.folder);
        lake
    }

    /// Makes `t` stand for the other writer's table.
    #[track_caller]
    fn register(&mut self) {
        let create = format!("CREATE TABLE t USING delta {}", self.location());
        self.run(create);
    }

    /// Has delta-rs write the rows of a query on another lake's table.
    #[track_caller]
    fn copy(&self, source: &Self, query: &str, options: serde_json::Value) {
        let more = [source.folder.to_str().unwrap(), query, &options.to_string()];
        DELTA_RS.call("copy", &self.folder, &more).unwrap();
    }

    /// Calls a method of delta-rs's table.
    #[track_caller]
    fn they_call(&self, method: &str, arguments: serde_json::Value) {
        DELTA_RS.call("method", &self.folder, &[method, &arguments.to_string()]).unwrap();
    }

    fn our_rows_at(&self, version: u64) -> Vec<String> {
        let rows = self.warehouse.table("t").unwrap().scan().version(version).to_arrow().unwrap();
        skep_testkit::lines(&rows).unwrap()
    }

    /// Looks for each value of each flat column, and checks that no statistic hides a row.
    fn assert_finds_every_value(&self) {
        let table = self.warehouse.table("t").unwrap();
        let all = table.scan().to_arrow().unwrap();
        let columns = all.schema_ref().fields().iter().zip(all.columns());
        for (field, values) in columns.filter(|(field, _)| !field.data_type().is_nested()) {
            for row in (0..values.len()).filter(|row| values.is_valid(*row)) {
                let key = RecordBatch::try_from_iter([(field.name(), values.slice(row, 1))]);
                let found = table.scan().filter(skep::filter::keys(key.unwrap())).count();
                assert!(found.unwrap() > 0, "{field}, row {row}");
            }
        }
    }

    fn of(folder: PathBuf, db: Db) -> Self {
        internals::stop_background(&db.warehouse).unwrap();
        Self { db, folder }
    }

    fn location(&self) -> String {
        format!("LOCATION '{}'", self.folder.display())
    }

    #[track_caller]
    fn publish(&self) {
        self.warehouse.maintain().unwrap();
    }

    #[track_caller]
    fn theirs(&self, function: &str) -> Vec<String> {
        DELTA_RS.call(function, &self.folder, &[]).unwrap()
    }

    #[track_caller]
    fn their_rows(&self) -> Vec<String> {
        DELTA_RS.rows(&self.folder).unwrap()
    }

    fn our_rows(&self) -> Vec<String> {
        let rows = self.warehouse.table("t").unwrap().scan().to_arrow().unwrap();
        skep_testkit::lines(&rows).unwrap()
    }

    /// Runs statements, publishes them, and checks that delta-rs has Skep's rows.
    #[track_caller]
    fn agree_after(&mut self, statements: &[&str]) {
        for statement in statements {
            self.run(*statement);
        }
        self.publish();
        assert_eq!(self.their_rows(), self.our_rows(), "after {statements:?}");
    }

    fn entry(&self, version: u64) -> PathBuf {
        self.log_file(version, "json")
    }

    fn log_file(&self, version: u64, ending: &str) -> PathBuf {
        self.folder.join(format!("_delta_log/{version:020}.{ending}"))
    }

    #[track_caller]
    fn assert_clean(&self) {
        let findings = internals::connection(&self.warehouse).unwrap().audit().unwrap();
        let damage = self.warehouse.verify().unwrap().findings;
        assert!(findings.is_empty() && damage.is_empty(), "{findings:?} {damage:?}");
    }
}

impl Deref for Lake {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.db
    }
}

impl DerefMut for Lake {
    fn deref_mut(&mut self) -> &mut Db {
        &mut self.db
    }
}

/// It leaves out the checksums that Hadoop hides beside each file.
fn copy_files(from: &Path, to: &Path) {
    let is_hidden = |file: &PathBuf| file.file_name().unwrap().to_str().unwrap().starts_with('.');
    for file in files(from).into_iter().filter(|file| !is_hidden(file)) {
        fs::create_dir_all(to.join(&file).parent().unwrap()).unwrap();
        fs::copy(from.join(&file), to.join(&file)).unwrap();
    }
}

/// Every type, with values at its edges and the wider types that it can be given.
const TYPES: [(&str, &[&str], &[&str]); 19] = [
    ("BOOLEAN", &["true", "false"], &[]),
    ("TINYINT", &["-128", "0", "127"], &["SMALLINT", "DOUBLE", "DECIMAL(5,1)"]),
    ("SMALLINT", &["-32768", "7", "32767"], &["INT", "BIGINT"]),
    ("INT", &["-2147483648", "7", "2147483647"], &["BIGINT", "DECIMAL(12,2)"]),
    ("BIGINT", &["'-9223372036854775808'", "9007199254740993", "9223372036854775807"], &[]),
    ("FLOAT", &["0.1", "'-0.0'", "'NaN'", "'3.4e38'", "'1e-45'", "'-inf'"], &["DOUBLE"]),
    ("DOUBLE", &["0.1", "0", "'NaN'", "'inf'", "'1.7976931348623157e308'", "'5e-324'"], &[]),
    ("DECIMAL(10,2)", &["-99999999.99", "-0.05", "0", "0.29"], &["DECIMAL(20,4)"]),
    (
        "DECIMAL(38,18)",
        &["'-0.000000000000000001'", "'99999999999999999999.123456789012345678'"],
        &[],
    ),
    (
        "STRING",
        &["'a\"b\\\\c'", "'it''s\\n'", "'żółć 🐝'", "repeat('z', 100)", "repeat('🐝', 40)"],
        &[],
    ),
    ("CHAR(4)", &["'a  '", "'abcd'"], &["STRING"]),
    ("VARCHAR(4)", &["''", "'a '"], &["VARCHAR(9)"]),
    ("BINARY", &["X'00FF'", "X''"], &[]),
    ("DATE", &["'0001-01-01'", "'1969-12-31'", "'9999-12-31'"], &[]),
    ("TIMESTAMP", TIMES, &[]),
    ("TIMESTAMP WITH LOCAL TIME ZONE", TIMES, &[]),
    ("ARRAY<STRUCT<x:INT>>", &["array(named_struct('x', 1), NULL)"], &[]),
    ("MAP<STRING,DECIMAL(3,1)>", &["map('k', 1.5, 'l', NULL)"], &[]),
    (
        "STRUCT<Name:STRING,tags:ARRAY<INT>>",
        &["named_struct('Name', 'n', 'tags', array(1, 2))"],
        &[],
    ),
];

const TIMES: &[&str] = &[
    "'0001-01-01 00:00:00'",
    "'1969-12-31 23:59:59.999001'",
    "'2026-10-09 08:30:00.000999'",
    "'9999-12-31 23:59:59.999999'",
];

const PARTITION_NAMES: [&str; 7] = ["text", "flag", "whole", "exact", "day", "wall", "instant"];

/// Each type that can partition a table, with odd values.
const PARTITION_TYPES: [(&str, &[&str]); 7] = [
    (
        "STRING",
        &[
            "'a b'",
            "'a/b=c'",
            "'100%'",
            "'%41+'",
            "'é🐝#?'",
            "'__HIVE_DEFAULT_PARTITION__'",
            "'\\n'",
            "'..'",
            "' '",
        ],
    ),
    ("BOOLEAN", &["true", "false"]),
    ("BIGINT", &["-1", "9223372036854775807"]),
    ("DECIMAL(5,2)", &["-0.5", "100"]),
    ("DATE", &["'0001-01-01'", "'9999-12-31'"]),
    ("TIMESTAMP", TIMES),
    ("TIMESTAMP WITH LOCAL TIME ZONE", TIMES),
];
