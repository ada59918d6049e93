//! Files that Hive wrote, against results that an independent reader computed.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{assert_failed, cat, success};

/// Each case's directory and description.
pub(crate) fn cases() -> Vec<(PathBuf, Value)> {
    let shared = std::env::var_os("SKEP_SHARED").unwrap_or("../shared".into());
    let folder =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(shared).join("corpus/hive-tables");
    let Ok(entries) = fs::read_dir(&folder) else {
        println!("note: nothing was checked, because there is no corpus at {}", folder.display());
        return Vec::new();
    };
    let describe = |dir: PathBuf| {
        let case = serde_json::from_slice(&fs::read(dir.join("case.json")).unwrap()).unwrap();
        (dir, case)
    };
    let cases = Vec::from_iter(entries.map(|entry| describe(entry.unwrap().path())));
    assert!(!cases.is_empty());
    cases
}

pub(crate) fn expected_text(path: &Path) -> String {
    let stored = fs::read(path).unwrap();
    if path.extension().is_none_or(|extension| extension != "gz") {
        return String::from_utf8(stored).unwrap();
    }
    let mut text = String::new();
    flate2::read::GzDecoder::new(&stored[..]).read_to_string(&mut text).unwrap();
    text
}

#[test]
fn every_snapshot_gives_the_expected_rows_and_ids_in_order() {
    for (dir, case) in cases() {
        for snapshot in case["snapshots"].as_array().unwrap() {
            let list = snapshot["valid_write_ids"].as_str().unwrap();
            for (key, flags) in [("expected", &[][..]), ("expected_with_row_ids", &["--row-ids"])] {
                let arguments = [flags, &["--format", "csv", "--valid-write-ids", list]].concat();
                let printed = success(cat(&dir.join("table"), &arguments));
                let mut expected =
                    expected_text(&dir.join(snapshot[key].as_str().unwrap())).replace("\\N", "");
                if case["name"] == "v1-delta-only" {
                    // No file of this table has the names that its metastore had.
                    expected = expected.replacen("id,msg", "_col0,_col1", 1);
                }
                let context = format!("{} at {list}", case["name"]);
                let difference =
                    printed.lines().zip(expected.lines()).find(|(ours, theirs)| ours != theirs);
                assert_eq!(difference, None, "{context}");
                assert_eq!(printed.lines().count(), expected.lines().count(), "{context}");
                assert_eq!(snapshot["row_count"], printed.lines().count() - 1, "{context}");
            }
        }
    }
}

#[test]
fn a_snapshot_older_than_the_base_is_refused() {
    for (dir, case) in cases() {
        for snapshot in case["unreadable_snapshots"].as_array().into_iter().flatten() {
            let list = snapshot["valid_write_ids"].as_str().unwrap();
            let output = cat(&dir.join("table"), &["--valid-write-ids", list]);
            assert!(output.stdout.is_empty());
            assert_failed(output, &["Not enough history", "base_0000006"]);
        }
    }
}

#[test]
fn no_list_reads_as_a_list_in_which_everything_committed() {
    for (dir, _) in cases() {
        let read = |flags: &[&str]| {
            success(cat(&dir.join("table"), &[flags, &["--row-ids", "--format", "json"]].concat()))
        };
        let assumed = read(&[]);
        assert!(
            !assumed.is_empty() && assumed == read(&["--valid-write-ids", "t:1000"]),
            "{}",
            dir.display()
        );
    }
}
