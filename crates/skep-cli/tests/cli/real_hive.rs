//! Tables that Hive 4.1.0 and 3.1.3 made, against the rows that they then read from them.
//! `make hive-fixtures` makes both again.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{cat, success};

fn folders_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path())
}

#[test]
fn every_snapshot_has_hives_rows_and_row_ids() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/hive/fixtures");
    let tables = Vec::from_iter(folders_in(&fixtures).flat_map(|release| folders_in(&release)));
    assert!(!tables.is_empty());
    for table in tables {
        for line in fs::read_to_string(table.join("snapshots.jsonl")).unwrap().lines() {
            let snapshot: Value = serde_json::from_str(line).unwrap();
            let list = snapshot["valid_write_ids"].as_str().unwrap();
            let mut flags = vec!["--format", "json", "--valid-write-ids", list];
            flags.extend((snapshot["row_ids"] == true).then_some("--row-ids"));
            let printed = success(cat(&table.join("table"), &flags));
            let found = printed.lines().map(|row| serde_json::from_str(row).unwrap());
            assert_eq!(
                in_order(found),
                in_order(snapshot["rows"].as_array().unwrap().iter().cloned()),
                "{} at {list}",
                table.display()
            );
        }
    }
}

/// As text, in which 0.0 differs from -0.0.
fn in_order(rows: impl Iterator<Item = Value>) -> Vec<String> {
    let spell = |mut row: Value| {
        row.sort_all_objects();
        row.to_string()
    };
    let mut rows = Vec::from_iter(rows.map(spell));
    rows.sort();
    rows
}
