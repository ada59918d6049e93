//! `skep export`: what it writes, and where it will not.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::thread::sleep;
use std::time::Duration;

use flate2::read::GzDecoder;
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::desk::*;
use crate::support::*;

const COLUMNS: &str = "id BIGINT, ok BOOLEAN, x DOUBLE, price DECIMAL(10,2), note STRING, day DATE,
    ts TIMESTAMP, tags ARRAY<INT>, p STRING";

fn with_table() -> Dir {
    let dir = Dir::new();
    dir.sql(&format!(
        "CREATE TABLE t ({COLUMNS}) PARTITIONED BY (p);
         INSERT INTO t VALUES
           (1, true, 0.5, 99.00, 'a,\"b\"\nc', '2026-10-09', '2026-10-09 08:30:00.25', array(1, 2), 'x/y'),
           (2, false, -1e300, -0.01, '', '0001-01-01', '9999-12-31 23:59:59', array(3), 'z'),
           (4, true, 0, 0, 'deleted', NULL, NULL, NULL, 'z');
         INSERT INTO t (id) VALUES (3);
         DELETE FROM t WHERE id = 4"
    ));
    dir
}

fn rows(dir: &Dir, table: &str) -> Vec<serde_json::Value> {
    dir.records(&["sql", &format!("SELECT * FROM {table} ORDER BY id")], 0)
}

#[test]
fn files_and_folders_read_back_equal() {
    let dir = with_table();
    let expected = rows(&dir, "t");
    assert_eq!(expected.len(), 3);
    for format in ["parquet", "orc", "csv"] {
        let (file, folder) = (format!("t.{format}"), format!("out/{format}/"));
        dir.refuses(&["export", "t", &file], 0, &["3 rows exported", &file]);
        success(dir.run(&["export", "default.T", &folder, "--format", format]));
        assert_eq!(dir.names_in(&folder), [format!("part-00000.{format}")]);
        for location in [file, folder] {
            dir.sql(&format!("CREATE TABLE back ({COLUMNS}) USING {format} LOCATION '{location}'"));
            assert_eq!(rows(&dir, "back"), expected, "{location}");
            dir.sql("DROP TABLE back");
        }
    }
    assert_eq!(rows(&dir, "'t.parquet'"), expected);
}

#[test]
fn text_files_are_what_sql_prints() {
    let (dir, query) = (with_table(), "SELECT * FROM t ORDER BY id;");
    for (file, format) in [("a.CSV", "csv"), ("a.json", "json"), ("a.jsonl", "json")] {
        success(dir.run(&["export", query, file]));
        let printed = success(dir.run(&["sql", "--format", format, query]));
        assert_eq!(fs::read_to_string(dir.path(file)).unwrap(), printed);
    }
}

#[test]
fn a_query_needs_no_warehouse_and_no_rows() {
    let dir = Dir::new();
    success(dir.run(&["export", "SELECT 1 AS n, NULL AS nothing WHERE false", "empty/"]));
    let printed = dir.run(&["sql", "--format", "csv", "SELECT * FROM 'empty/part-00000.parquet'"]);
    assert_eq!(success(printed), "n,nothing\n");
    assert_eq!(dir.names_in(""), ["empty"]);
}

#[test]
fn a_name_is_told_from_a_statement() {
    let dir = Dir::new();
    dir.sql("CREATE TABLE `two words` AS SELECT 1 AS n");
    for source in ["two words", "`two words`", "spark_catalog.default.`two words`", "VALUES(1)"] {
        dir.refuses(&["export", source, "a.csv"], 0, &["1 row exported"]);
    }
    dir.refuses(&["export", "DELETE FROM `two words`", "b.csv"], 1, &[]);
    assert_failed(dir.run(&["export", "twowords", "b.csv"]), &["twowords", "did you mean"]);
    dir.refuses(&["export", "SELECT 1 AS n, 2 AS N", "b.csv"], 1, &[]);
    assert_eq!(dir.query("SELECT n FROM `two words`"), ["1"]);
    assert_eq!(dir.names_in(""), ["a.csv", "warehouse"]);
}

#[test]
fn a_failure_leaves_the_older_file_and_nothing_else() {
    let dir = Dir::new();
    let failing = "SELECT 1 / (50000 - value) AS n FROM generate_series(1, 60000)";
    for file in ["a.parquet", "a.orc", "a.csv"] {
        dir.file(file, "older").refuses(&["export", failing, file], 1, &["zero"]);
        assert_eq!(fs::read(dir.path(file)).unwrap(), b"older");
    }
    dir.refuses(&["export", failing, "new/folder/"], 1, &["zero"]);
    assert_eq!(dir.names_in(""), ["a.csv", "a.orc", "a.parquet"]);
}

#[test]
fn ctrl_c_leaves_nothing() {
    let dir = Dir::new();
    let mut skep = dir.start(&["export", &format!("{ENDLESS} WHERE value % 1000 = 0"), "a.csv"]);
    let has_begun = (0..6000).any(|_| {
        sleep(Duration::from_millis(10));
        !dir.names_in("").is_empty()
    });
    assert!(has_begun && !dir.path("a.csv").exists());
    assert_ended(&skep.interrupt().wait(), 1, &["cancelled"]);
    assert!(dir.names_in("").is_empty());
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_its_links() {
    let dir = Dir::new();
    dir.file("private.csv", "older");
    fs::set_permissions(dir.path("private.csv"), Permissions::from_mode(0o600)).unwrap();
    symlink("private.csv", dir.path("link.csv")).unwrap();
    success(dir.run(&["export", "SELECT 1 AS n", "link.csv"]));
    assert_eq!(fs::read(dir.path("private.csv")).unwrap(), b"n\n1\n");
    assert_eq!(fs::metadata(dir.path("private.csv")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_folder_holds_only_the_export() {
    let dir = Dir::new();
    success(dir.run(&["export", "SELECT 1 AS n", "out/"]));
    success(dir.run(&["export", "SELECT 2 AS n", "out"]));
    dir.refuses(&["export", "SELECT 3 AS n", "out/", "--format", "csv"], 1, &["already holds"]);
    dir.refuses(&["export", "SELECT 3 AS n", "out/part-00000.parquet/"], 1, &["not a folder"]);
    assert_eq!(dir.query("SELECT n FROM 'out/part-00000.parquet'"), ["2"]);
    mkfifoat(CWD, dir.path("pipe.csv"), Mode::RUSR | Mode::WUSR).unwrap();
    dir.refuses(&["export", "SELECT 3 AS n", "pipe.csv"], 2, &["not a file"]);
}

#[test]
fn nothing_is_written_in_a_table_or_a_warehouse() {
    let dir = with_table();
    dir.file("plain/a.csv", "n\n1\n").sql(
        "CREATE TABLE plain USING csv LOCATION 'plain'; CREATE VIEW v AS SELECT 1 AS n;
         CREATE TABLE acid (n INT) LOCATION 'acid' TBLPROPERTIES ('transactional'='true')",
    );
    let theirs = "CREATE TABLE t (n INT) USING delta LOCATION 'theirs'";
    success(dir.run(&["--warehouse", "other", "sql", theirs]));
    symlink("warehouse/default.db/t", dir.path("link")).unwrap();
    for (destination, owner) in [
        ("warehouse/default.db/t/a.csv", "default.t"),
        ("link/p=new/", "default.t"),
        ("absent/../plain/a.csv", "default.plain"),
        ("acid/deeper/a.csv", "default.acid"),
        ("warehouse/_skep/a.csv", "the warehouse"),
        ("warehouse/default.db/new/", "the warehouse"),
        ("other/a.csv", "the warehouse"),
        ("theirs/a.csv", "the transactional table"),
    ] {
        dir.refuses(&["export", "v", destination], 1, &[destination, owner]);
    }
    success(dir.run(&["export", "v", "plain.csv"]));
    assert_eq!(dir.query("SELECT n FROM plain"), ["1"]);
    assert!(dir.records(&["audit"], 0).is_empty());
}

#[test]
fn a_spreadsheet_gets_no_formula() {
    let query = "SELECT -1 AS `=n`, s FROM (VALUES ('=1+1'), ('+1'), ('-x'), ('@a'), ('\t=b'), ('a;=c'), ('it''s')) AS t(s)";
    let printed = success(Dir::new().run(&["export", query, "-", "--spreadsheet"]));
    let expected =
        "\u{feff}\"'=n\",s\n-1,'=1+1\n-1,'+1\n-1,'-x\n-1,'@a\n-1,\"'\t=b\"\n-1,\"a;=c\"\n-1,it's\n";
    assert_eq!(printed, expected);
}

#[test]
fn a_row_of_nulls_is_told_from_an_empty_one_or_warned_of() {
    let dir = Dir::new();
    let export = |ty| {
        dir.run(&[
            "export",
            &format!("SELECT CAST(NULL AS STRING) AS a, CAST(NULL AS {ty}) AS b"),
            "-",
        ])
    };
    assert_eq!(success(export("INT")), "a,b\n,\"\"\n");
    let strings = export("STRING");
    assert_ended(&strings, 0, &["warning: ", "--keep-empty-rows"]);
    assert_eq!(stdout(&strings), "a,b\n,\n");
}

#[test]
fn a_failure_leaves_gzipped_output_unfinished() {
    let failing = "SELECT 1 / (50000 - value) AS n FROM generate_series(1, 60000)";
    let output = Dir::new().run(&["export", failing, "-", "--gzip"]);
    assert_ended(&output, 1, &["zero"]);
    assert!(io::read_to_string(GzDecoder::new(&output.stdout[..])).is_err());
}

#[test]
fn a_closed_pipe_ends_an_export_quietly() {
    let dir = Dir::new();
    let mut skep = dir.start(&["export", ENDLESS, "-"]);
    assert_eq!(skep.line(), "value");
    let ended = skep.close_output().wait();
    assert_eq!((ended.status.code(), &*stderr(&ended)), (Some(0), ""));
}
