//! Delta logs, as delta-rs reads them.

mod folders;
mod other_programs;
mod random;
mod reading;

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::LazyLock;

use skep::{ErrorKind, internals};
use skep_testkit::DeltaRs;

use crate::support::*;

static DELTA_RS: LazyLock<DeltaRs> = LazyLock::new(|| DeltaRs::start().unwrap());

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
