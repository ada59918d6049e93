//! What the program prints, where, and with which exit status.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::Arc;

use skep::arrow::array::{
    BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int32Builder, ListArray, MapBuilder, StringArray, StringBuilder, TimestampMicrosecondArray,
};
use skep::arrow::datatypes::Int32Type;

use crate::support::*;

const FILE: &str = "delta_7_7_0/000000_0";

fn every_type() -> Dir {
    let mut map = MapBuilder::new(None, Int32Builder::new(), StringBuilder::new());
    map.keys().append_slice(&[2, 1]);
    map.values().extend([Some("x"), None]);
    map.append(true).unwrap();
    map.append(false).unwrap();
    let decimals = Decimal128Array::from(vec![Some(9900), None]).with_precision_and_scale(10, 2);
    let times = TimestampMicrosecondArray::from(vec![1_791_534_600_250_000, 1_791_534_600_000_000]);
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>([
        Some(vec![Some(1), None]),
        Some(vec![]),
    ]);
    let rows = batch([
        ("z", Arc::new(BooleanArray::from(vec![Some(true), None]))),
        ("f", Arc::new(Float32Array::from(vec![1.1, f32::NAN]))),
        ("d", Arc::new(Float64Array::from(vec![1e300, f64::NEG_INFINITY]))),
        ("amount", Arc::new(decimals.unwrap())),
        ("day", Arc::new(Date32Array::from(vec![Some(20_735), None]))),
        ("at", Arc::new(times)),
        ("bytes", Arc::new(BinaryArray::from(vec![&[0, 0xab][..], &[]]))),
        ("list", Arc::new(lists)),
        ("map", Arc::new(map.finish())),
    ]);
    let dir = Dir::new();
    dir.orc(FILE, rows);
    dir
}

#[test]
fn json_is_one_object_a_line_with_keys_in_column_order() {
    let expected = [
        r#"{"z":true,"f":1.1,"d":1e300,"amount":"99.00","day":"2026-10-09","at":"2026-10-09 08:30:00.25","bytes":"00ab","list":[1,null],"map":{"2":"x","1":null}}"#,
        r#"{"z":null,"f":"NaN","d":"-Infinity","amount":null,"day":null,"at":"2026-10-09 08:30:00","bytes":"","list":[],"map":null}"#,
    ];
    assert_eq!(success(every_type().cat(&["--format", "json"])), expected.join("\n") + "\n");
}

#[test]
fn csv_spells_values_as_json_does() {
    let expected = [
        "z,f,d,amount,day,at,bytes,list,map",
        r#"true,1.1,1e300,99.00,2026-10-09,2026-10-09 08:30:00.25,00ab,"[1,null]","{""2"":""x"",""1"":null}""#,
        r#",NaN,-Infinity,,,2026-10-09 08:30:00,"",[],"#,
    ];
    assert_eq!(every_type().csv(&[]), expected);
}

#[test]
fn strings_survive_csv_and_json() {
    let values = [Some(""), None, Some("a\"b"), Some("c\r\nd")];
    let dir = Dir::new();
    dir.orc(FILE, batch([("x,y", Arc::new(StringArray::from(values.to_vec())))]));
    assert_eq!(success(dir.cat(&["--format", "csv"])), "\"x,y\"\n\"\"\n\n\"a\"\"b\"\n\"c\r\nd\"\n");
    let lines = values.map(|value| format!("{}\n", serde_json::json!({ "x,y": value })));
    assert_eq!(success(dir.cat(&["--format", "json"])), lines.concat());
}

#[test]
fn a_table_is_aligned_and_has_no_control_characters() {
    let values =
        StringArray::from(vec![Some("\u{1b}[2J\n"), Some("蜂"), None, Some("\u{9b}\u{202e}")]);
    let dir = Dir::new();
    dir.orc(FILE, batch([("a\tb", Arc::new(values)), ("n", ints([1, 20, 300, 4]))]));
    let expected = r"+----------------+-----+
| a\tb           | n   |
+----------------+-----+
| \u{1b}[2J\n    | 1   |
| 蜂             | 20  |
| NULL           | 300 |
| \u{9b}\u{202e} | 4   |
+----------------+-----+
";
    assert_eq!(success(dir.cat(&[])), expected);
    dir.file("\u{1b}[2J", "text").assert_fails(&[r"\u{1b}[2J"]);
}

#[test]
fn a_long_table_takes_its_widths_from_its_first_rows() {
    let printed = success(Dir::new().orc(FILE, batch([("n", ints(0..5000))])).cat(&[]));
    let lines = Vec::from_iter(printed.lines());
    assert_eq!(
        (lines.len(), lines[3], lines[5002], lines[5003]),
        (5004, "| 0   |", "| 4999 |", "+-----+")
    );
}

#[test]
fn row_ids_are_three_leading_columns() {
    let printed = success(Dir::new().plain(FILE, &["A"]).cat(&["--row-ids", "--format", "json"]));
    assert_eq!(printed, "{\"writeid\":7,\"bucketid\":536870912,\"rowid\":0,\"v\":\"A\"}\n");
}

#[test]
fn the_assumption_goes_to_standard_error_and_only_without_a_list() {
    let dir = Dir::new();
    let output = dir.plain(FILE, &["A"]).cat(&["--format", "csv"]);
    let note = stderr(&output);
    assert!(
        note.contains(" 7, ") && note.contains("open or aborted") && !note.contains("flush"),
        "{note}"
    );
    assert_eq!(success(output), "v\nA\n");
    assert_eq!(stderr(&dir.cat(&["--valid-write-ids", "t:7"])), "");
}

#[test]
fn wrong_usage_exits_with_2_and_a_bad_list_with_1() {
    for arguments in [&[][..], &["dog"], &["cat"], &["cat", ".", "--format", "xml"]] {
        let output = skep().args(arguments).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{arguments:?}");
    }
    Dir::new().plain(FILE, &["A"]).assert_fails_at("7", &["not a write id list"]);
}

#[test]
fn no_warehouse_is_needed_or_created() {
    let (dir, elsewhere) = (Dir::new(), Dir::new());
    dir.plain(FILE, &["A"]);
    for flags in [&[][..], &["--warehouse", "w"]] {
        let mut command = skep();
        command.current_dir(elsewhere.root()).args(flags).arg("cat").arg(dir.root());
        assert!(success(command.output().unwrap()).contains("| A |"));
    }
    assert_eq!([elsewhere, dir].map(|dir| fs::read_dir(dir.root()).unwrap().count()), [0, 1]);
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    let dir = Dir::new();
    dir.file(FILE, orc(&vec![batch([("n", ints(0..200_000))]); 4]));
    for format in ["table", "csv", "json"] {
        let mut command = skep();
        command.arg("cat").arg(dir.root()).args(["--valid-write-ids", "t:7", "--format", format]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        assert!(
            BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap() > 0
        );
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), stderr(&output)), (Some(0), String::new()));
    }
}

#[test]
fn a_warehouses_own_parquet_table_may_lack_files_and_cat_says_so() {
    let dir = Dir::new();
    for (format, is_warned) in [("parquet", true), ("orc", false), ("delta", false)] {
        dir.sql(&format!("CREATE TABLE in_{format} USING {format} AS SELECT 1 AS n"));
        let table = format!("warehouse/default.db/in_{format}");
        let output = dir.command(&["cat", &table, "--valid-write-ids", "t:1"]).output().unwrap();
        assert_eq!(stderr(&output).contains("skep maintain"), is_warned, "{format}");
        success(output);
    }
}
