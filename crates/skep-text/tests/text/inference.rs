//! The types that CSV files are given.

use skep_core::{Column, Result};
use skep_text::CsvSchema;

use crate::support::*;

fn infer(files: &[&str], pairs: Pairs<'_>) -> Result<Vec<Column>> {
    let mut schema = CsvSchema::default();
    files.iter().try_for_each(|file| schema.add_file(file.as_bytes(), &options(pairs)))?;
    schema.fields().iter().map(|field| Column::from_field(field, &mut 0)).collect()
}

fn described(files: &[&str], pairs: Pairs<'_>) -> String {
    let columns = infer(files, pairs).unwrap().into_iter();
    Vec::from_iter(columns.map(|column| format!("{} {}", column.name, column.ty))).join(", ")
}

#[test]
fn a_type_holds_every_value_with_nothing_lost() {
    for (values, expected) in [
        ("1|-2||0", "BIGINT"),
        ("1|2.5|1e3|NaN", "DOUBLE"),
        ("0.30000000000000004|0.10000000000000001|-0.0001234567890123456", "DOUBLE"),
        ("999999999999999.99", "DECIMAL(38,2)"),
        ("0.12345678901234567", "DECIMAL(38,17)"),
        ("9223372036854775808|1", "DECIMAL(38,0)"),
        ("9007199254740993|0.5", "DECIMAL(38,1)"),
        ("0.1234567890123456789", "DECIMAL(38,19)"),
        ("9007199254740993|1e3", "STRING"),
        ("1|007", "STRING"),
        ("+4812345678", "STRING"),
        ("12e345", "STRING"),
        ("true|FALSE", "BOOLEAN"),
        ("true|1", "STRING"),
        ("2026-10-09", "DATE"),
        ("2026-10-09|2026-10-09T08:30:00.25", "TIMESTAMP"),
        ("2026-10-09 08:30:00 UTC|2026-10-09 08:30+02", "TIMESTAMP WITH LOCAL TIME ZONE"),
        ("2026-10-09 08:30:00Z|2026-10-09 08:30:00", "STRING"),
        ("2026-10-09 08:30:00.123456789", "STRING"),
        ("01/02/2026", "STRING"),
        ("|", "STRING"),
    ] {
        let file = format!("v\n{}\n", values.replace('|', "\n"));
        assert_eq!(described(&[&file], &[]), format!("v {expected}"), "{values}");
        read(file.as_bytes(), &[], &infer(&[&file], &[]).unwrap()).unwrap();
    }
}

#[test]
fn every_row_of_every_file_counts() {
    let long = format!("a,b\n{}x,1\n", "1,1\n".repeat(20_000));
    assert_eq!(described(&[&long, "c,B\n1,1.5\n"], &[]), "a STRING, b DOUBLE, c BIGINT");
}

#[test]
fn options_shape_names_and_types() {
    assert_eq!(described(&[",a\n1,2\n"], &[("inferSchema", "false")]), "_c0 STRING, a STRING");
    let bare = [("header", "false"), ("nullValue", "NA")];
    assert_eq!(described(&["1,x\nNA,y\n"], &bare), "_c0 BIGINT, _c1 STRING");
    assert_fails(infer(&["a,A\n"], &[]), &["twice"]);
    assert_fails(infer(&["a;b\n1;2\n"], &[]), &["'sep'"]);
    assert_eq!(described(&["a;b\n1;2\n"], &[("sep", ",")]), "a;b STRING");
}
