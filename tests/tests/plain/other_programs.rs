//! Files that other programs wrote. `fixtures/generate.py` makes those in `fixtures`.

use std::path::Path;

use arrow::datatypes::{DataType, TimeUnit};
use skep_core::{Format, TableDef};
use skep_reader::ScanRequest;
use skep_reader::filter::eq;

use crate::support::*;

const FLAT_ROWS: [&str; 3] = [
    "1|a, \"b\"\nc|99.00|2026-10-09|2026-10-09 08:30:00.25",
    "2|蜂|-0.05|1969-12-31|2001-02-03 00:00:00",
    "3|NULL|NULL|NULL|NULL",
];

fn fixture(name: &str) -> String {
    format!("{}/tests/plain/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn sorted_rows(root: &str, table: &TableDef, request: &ScanRequest) -> Vec<String> {
    let mut rows = scan(root, table, request).unwrap();
    rows.sort();
    rows
}

#[test]
fn partitioned_parquet_and_orc() {
    let writers = ["pyarrow", "pandas", "polars", "duckdb", "spark"];
    let parquet = writers.map(|writer| (writer, Format::Parquet));
    for (writer, format) in parquet.into_iter().chain([("spark", Format::Orc)]) {
        let root = fixture(&format!("{writer}-{format}"));
        let table = inferred(&root, format, &[]).unwrap();
        // pandas holds a list of integers with a NULL as floats.
        let (item, one) = if writer == "pandas" { ("DOUBLE", "1.0") } else { ("BIGINT", "1") };
        // It also takes a decimal's precision from the values.
        let digits = if writer == "pandas" { 4 } else { 10 };
        let columns =
            format!("id INT, name STRING, price DECIMAL({digits},2), day DATE, at TIMESTAMP");
        assert_eq!(
            described(&table),
            format!("{columns}, tags ARRAY<{item}>, city STRING"),
            "{root}"
        );
        let rests = [&format!("[{one},null]|Łódź/1"), "[]|Łódź/1", "NULL|NULL"];
        let expected =
            Vec::from_iter(FLAT_ROWS.iter().zip(rests).map(|(row, rest)| format!("{row}|{rest}")));
        assert_eq!(sorted_rows(&root, &table, &ScanRequest::default()), expected, "{root}");
        for (column, value) in
            [("name", "蜂"), ("price", "-0.05"), ("day", "1969-12-31"), ("at", "2001-02-03")]
        {
            assert_eq!(
                sorted_rows(&root, &table, &filtered(eq(column, value))),
                expected[1..2],
                "{root}"
            );
        }
    }
}

#[test]
fn csv() {
    let columns = [
        ("id", DataType::Int32),
        ("name", DataType::Utf8),
        ("price", DataType::Decimal128(10, 2)),
        ("day", DataType::Date32),
        ("at", DataType::Timestamp(TimeUnit::Microsecond, None)),
    ];
    let declared = table(Format::Csv, &columns, &[]);
    for writer in ["pyarrow", "pandas", "polars", "duckdb"] {
        let root = fixture(&format!("{writer}-csv"));
        assert_eq!(sorted_rows(&root, &declared, &ScanRequest::default()), FLAT_ROWS, "{root}");
        let found = described(&inferred(&root, Format::Csv, &[]).unwrap());
        assert_eq!(found, "id BIGINT, name STRING, price DOUBLE, day DATE, at TIMESTAMP", "{root}");
    }
    let sparks =
        TableDef { options: options(&[("header", "false"), ("escape", "\\")]), ..declared };
    assert_eq!(sorted_rows(&fixture("spark-csv"), &sparks, &ScanRequest::default()), FLAT_ROWS);
}

#[test]
fn orc_that_hive_wrote() {
    let shared = std::env::var_os("SKEP_SHARED").unwrap_or("../shared".into());
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(shared).join("corpus");
    let Ok(corpus) = corpus.canonicalize() else { return eprintln!("skipped: no {corpus:?}") };
    let path = |name| corpus.join(name).to_str().unwrap().to_owned();
    let root = path("orc-files/over1k_bloom.orc");
    let table = inferred(&root, Format::Orc, &[]).unwrap();
    assert_eq!(scan(&root, &table, &only(&["_col0", "_col7"])).unwrap().len(), 2098);
    assert_fails(
        inferred(&path("hive-tables/v2-nation-delete-deltas"), Format::Orc, &[]),
        &["Hive ACID"],
    );
}
