//! Values that come after writing has begun.

use arrow::datatypes::DataType::{Int32, Utf8};
use skep_import::Options;

use crate::support::*;

/// More than are looked at before writing begins.
const ROWS: usize = 33_000;

fn long(header: &str, usual: &str, last: &str) -> String {
    format!("{header}{}{last}\n", format!("{usual}\n").repeat(ROWS))
}

#[test]
fn a_typical_file_is_read_once() {
    let loaded = fresh(long("a,b\n", "1,0.5", "-9007199254740993,7"));
    assert_eq!(
        (&*loaded.types(), loaded.writes, loaded.was_read_twice),
        ("a BIGINT, b DOUBLE", 1, false)
    );
    assert_eq!(loaded.row(ROWS), "-9007199254740993|7.0");
}

#[test]
fn a_late_value_changes_how_the_first_is_read() {
    for (header, usual, last, types, first) in [
        ("a,b,c\n", "1,1.50,", "2.5,007,true", "a DOUBLE, b STRING, c BOOLEAN", "1.0|1.50|NULL"),
        ("a,b\n", "1.250,\"1,5\"", "0.5,1", "a DOUBLE, b DOUBLE", "1.25|1.5"),
        ("a\n", "01/02/2024", "13/02/2024", "a DATE", "2024-02-01"),
        ("a\n", "01.02.2024", "01.13.2024", "a DATE", "2024-01-02"),
        ("\"a\",\"b\"\n", "\"1\",\"\"", "\"2\",", "a BIGINT, b STRING", "1|"),
        ("", "{\"a\":1}", "{\"b\":[2]}", "a BIGINT, b ARRAY<BIGINT>", "1|NULL"),
    ] {
        let loaded = fresh(long(header, usual, last));
        assert_eq!((&*loaded.types(), &*loaded.row(0)), (types, first));
        assert_eq!((loaded.batch.num_rows(), loaded.was_read_twice), (ROWS + 1, true), "{last}");
    }
}

#[test]
fn a_late_fault_is_named_by_its_line() {
    let (table, none) = (table([("a", Int32), ("b", Utf8)]), Options::default());
    let file = long("Title\n\na,b\n0,\"two\nlines\"\n", "1,x", "oops,y");
    assert_fails(load(file, &table, &none), &["/0: line 33006, column 'a'", "'oops'"]);
    assert_fails(
        load(long("a;b\n", "1;x", "1.234;y"), &table, &none),
        &["line 33002", "--decimal-mark"],
    );
}
