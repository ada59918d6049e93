//! `skep import`: what it commits, and what it leaves when it fails.

use std::fs;
use std::process::Output;
use std::sync::Arc;

use skep::arrow::array::Float64Array;

use crate::desk::*;
use crate::support::*;
use crate::terminal::Terminal;

/// More than are looked at before writing begins.
const MANY: usize = 33_000;

fn import(dir: &Dir, arguments: &str) -> Output {
    dir.run(&Vec::from_iter(["import"].into_iter().chain(arguments.split(' '))))
}

fn rows(dir: &Dir) -> Vec<String> {
    dir.query("SELECT * FROM t ORDER BY 1")
}

#[test]
fn files_of_every_format_are_one_commit() {
    let dir = Dir::new();
    dir.file("a.csv", "id,name\n1,a\n")
        .file("b.tsv", "NAME\tID\nb\t2\n")
        .file("c.json", r#"[{"name": "c", "id": 3}]"#)
        .file("more/d.bin", parquet(&batch([("name", strings(&["d"])), ("id", ints([4]))])))
        .file("more/_SUCCESS", "")
        .orc("more/e.orc", batch([("Id", longs([5])), ("name", strings(&["e"]))]));
    let all = "a.csv b.tsv c.json more --table t";
    let said = ["created default.t", "id    BIGINT", "name  STRING", "5 rows imported"];
    assert_ended(&import(&dir, all), 0, &said);
    assert_eq!(rows(&dir), ["1,a", "2,b", "3,c", "4,d", "5,e"]);
    dir.file("bad.csv", "id,name\n6,f\nseven,g\n");
    assert_failed(
        import(&dir, &format!("{all} bad.csv")),
        &["bad.csv: line 3, column 'id'", "'seven'"],
    );
    assert_failed(import(&dir, &format!("{all} absent.csv")), &["absent.csv", "no such file"]);
    success(import(&dir, all));
    assert_eq!(dir.query("SELECT count(*), count(DISTINCT ROW__ID.writeid) FROM t"), ["10,2"]);
    assert!(dir.records(&["audit"], 0).is_empty());
}

#[test]
fn a_stored_value_is_converted_exactly_or_named_by_its_row() {
    let dir = Dir::new();
    let file = |ids: Vec<f64>| {
        parquet(&batch([
            ("id", Arc::new(Float64Array::from(ids))),
            ("day", strings(&["2024-01-02"; 2])),
        ]))
    };
    dir.sql("CREATE TABLE t (id INT, day DATE)").file("a.parquet", file(vec![1.0, 2.5]));
    assert_failed(import(&dir, "a.parquet --table t"), &["a.parquet: row 2, column 'id'", "'2.5'"]);
    dir.file("a.parquet", &file(vec![1.0, 2.0])[..100]);
    let cut = import(&dir, "a.parquet --table t");
    assert!(!stderr(&cut).contains("skep-import-"), "{}", stderr(&cut));
    assert_failed(cut, &["a.parquet: "]);
    dir.file("a.parquet", file(vec![1.0, 2.0]));
    dir.orc("000000_0", batch([("_col0", ints([3])), ("_col1", strings(&["2024-03-04"]))]));
    success(import(&dir, "a.parquet 000000_0 --table t"));
    assert_eq!(rows(&dir), ["1,2024-01-02", "2,2024-01-02", "3,2024-03-04"]);
}

#[test]
fn overwrite_replaces_every_partition() {
    let dir = Dir::new();
    dir.file("a.csv", "id,p\n1,x\n2,y\n")
        .file("b.csv", "id,p,extra\n3,x,true\n")
        .file("empty.csv", "");
    success(import(&dir, "a.csv --table t --mode overwrite --partition-by P --stored-as orc"));
    assert!(dir.names_in("warehouse/default.db/t").contains(&"p=y".into()));
    assert_failed(
        import(&dir, "a.csv --table t --stored-as parquet"),
        &["already exists", "format"],
    );
    assert_failed(import(&dir, "empty.csv --table t --mode overwrite"), &["TRUNCATE"]);
    let replaced = import(&dir, "b.csv --table t --mode overwrite --new-columns add");
    assert_ended(&replaced, 0, &["added 1 column", "extra  BOOLEAN", "in place of 2 rows"]);
    assert_eq!(dir.query("SELECT id, p, extra FROM t"), ["3,x,true"]);
}

#[test]
fn a_table_stored_as_delta_has_a_log() {
    let dir = Dir::new();
    dir.file("a.csv", "id\n1\n2\n");
    for _ in 0..2 {
        success(import(&dir, "a.csv --table t --stored-as delta"));
    }
    assert!(dir.names_in("warehouse/default.db/t").contains(&"_delta_log".into()));
    assert_failed(import(&dir, "a.csv --table t --stored-as parquet"), &["format"]);
    assert_eq!(dir.query("SELECT sum(id) FROM t"), ["6"]);
}

#[test]
fn upsert_keeps_the_last_row_of_a_key_and_the_columns_that_it_lacks() {
    let (dir, upsert) = (Dir::new(), "--table t --mode upsert --key id");
    dir.file("a.csv", "id,name,qty\n1,a,1\n2,b,2\n")
        .file("b.csv", "id,qty,seq\n2,20,10\n3,3,1\n2,9,9\n");
    success(import(&dir, &format!("a.csv {upsert}")));
    assert_failed(
        import(&dir, &format!("b.csv {upsert} --new-columns add")),
        &["(2)", "--order-by"],
    );
    let done = import(&dir, &format!("b.csv {upsert} --order-by seq"));
    assert_ended(&done, 0, &["1 row inserted and 1 row updated"]);
    assert_eq!(rows(&dir), ["1,a,1", "2,b,20", "3,,3"]);
}

#[test]
fn upserts_that_race_leave_each_key_once() {
    let dir = Dir::new();
    dir.file("a.csv", "id,name\n1,a\n2,b\n");
    let arguments = ["import", "a.csv", "--table", "t", "--mode", "upsert", "--key", "id"];
    for mut running in [(); 3].map(|()| dir.start(&arguments)) {
        success(running.wait());
    }
    assert_eq!(rows(&dir), ["1,a", "2,b"]);
}

#[test]
fn a_failed_import_leaves_no_table() {
    let dir = Dir::new();
    dir.file("early.csv", "a,b\n1\n")
        .file("late.csv", format!("a,b\n{}1\n", "1,2\n".repeat(MANY + 9000)));
    assert_failed(import(&dir, "early.csv --table shop.t"), &["line 2"]);
    assert!(!dir.path("warehouse").exists());
    assert_failed(import(&dir, "late.csv --table shop.t"), &["late.csv: line 42002"]);
    assert_eq!(dir.query("SHOW DATABASES"), ["default"]);
    assert!(dir.records(&["audit"], 0).is_empty());
    assert!(!dir.path("warehouse/shop.db/t").exists());
}

#[test]
fn standard_input_is_read_again_for_a_late_value() {
    let dir = Dir::new();
    let mut skep = dir.start(&["import", "-", "--table", "t", "--type", "b=DECIMAL(5,2)"]);
    skep.send(format!("a,b\n{}007,2\n", "1,2\n".repeat(MANY))).close_input();
    assert_ended(&skep.wait(), 0, &["a  STRING", "b  DECIMAL(5,2)", "33,001 rows"]);
    assert_eq!(dir.query("SELECT min(a), sum(b) FROM t"), ["007,66002.00"]);
    assert_eq!(dir.names_in("warehouse/default.db"), ["t"]);
    assert!(dir.records(&["audit"], 0).is_empty());
}

#[test]
fn ctrl_c_leaves_nothing() {
    let dir = Dir::new();
    let mut waiting = dir.start(&["import", "-", "--table", "t"]);
    // More than a pipe holds, so the program is reading once this returns.
    waiting.send("a\n".repeat(1 << 20));
    assert_ended(&waiting.interrupt().wait(), 1, &["cancelled"]);
    assert!(dir.names_in("").is_empty());

    dir.file("a.csv", format!("a,b\n{}", "1,2\n".repeat(1 << 20)));
    let arguments = [&["import", "--table", "t"][..], &["a.csv"; 2000]].concat();
    let mut writing = Terminal::start(&dir, &arguments, None);
    writing.see("rows read");
    while !dir.path("warehouse/default.db/t").exists() {
        writing.see("rows read");
    }
    assert_eq!(writing.press("\x03").see("cancelled").status(), Some(1));
    assert!(dir.query("SHOW TABLES").is_empty() && dir.records(&["audit"], 0).is_empty());
}

const EVERY_TYPE: &str = "b BOOLEAN, i8 TINYINT, i16 SMALLINT, i32 INT, id BIGINT, f FLOAT, x DOUBLE,
    price DECIMAL(38,3), s STRING, c CHAR(3), v VARCHAR(5), bin BINARY, day DATE, ts TIMESTAMP,
    at TIMESTAMP WITH LOCAL TIME ZONE, list ARRAY<STRING>, m MAP<INT,DOUBLE>, st STRUCT<a:DATE,b:STRING>";

#[test]
fn whatever_export_writes_is_read_back() {
    let dir = Dir::new();
    dir.sql(&format!(
        "CREATE TABLE t ({EVERY_TYPE}); CREATE TABLE back LIKE t;
         INSERT INTO t VALUES
           (true, -128, 1, 2, 9007199254740993, 1.1, 1.234, 1.234, '=a,\"b\"\n\t', '007', ' x ', X'00ff',
            '0001-01-01', '9999-12-31 23:59:59.999999', '2026-10-09 08:30:00+02', array('', NULL, 'é'),
            map(1, CAST('NaN' AS DOUBLE)), named_struct('a', DATE '2026-10-09', 'b', '')),
           (false, 0, 0, 0, -1, CAST('-inf' AS FLOAT), -1e300, -99999999999999999999999999999999999.999,
            '', '', 'NULL', X'', NULL, NULL, NULL, NULL, NULL, NULL);
         INSERT INTO t (id) VALUES (NULL)"
    ));
    let rows = |table| dir.records(&["sql", &format!("SELECT * FROM {table} ORDER BY id")], 0);
    let expected = rows("t");
    assert_eq!(expected.len(), 3);
    for (file, flags) in [
        ("t.csv", &[][..]),
        ("t.tsv.gz", &[]),
        ("t.jsonl", &[]),
        ("t.orc", &[]),
        ("t.parquet.gz", &[]),
        ("out/", &[]),
        ("sheet.csv", &["--spreadsheet"]),
    ] {
        success(dir.run(&[&["export", "t", file], flags].concat()));
        assert_eq!(file.ends_with(".gz"), fs::read(dir.path(file)).is_ok_and(|it| it[0] == 0x1f));
        success(
            dir.run(&[&["import", file, "--table", "back", "--mode", "overwrite"], flags].concat()),
        );
        assert_eq!(rows("back"), expected, "{file}");
    }
    for format in ["parquet", "orc"] {
        let exported = dir.run(&["export", "t", "-", "--format", format]);
        let mut skep = dir.start(&["import", "-", "--table", format]);
        success(skep.send(exported.stdout).close_input().wait());
        assert_eq!(rows(format), expected, "{format}");
    }
}
