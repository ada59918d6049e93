//! The cases of Hive's own tests of directory selection, built on disk and then listed.
#![cfg(test)]

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use skep_compactor::policy::merges;
use skep_core::{
    DirEntry, PartitionDirs, Purpose, TableDef, TableId, TableName, TableSnapshot, ValidTxnList,
    ValidWriteIdList,
};
use skep_layout::{Candidate, select};
use skep_reader::hive::{ListedDir, Unit, list_table};
use skep_storage::LocalStorage;
use skep_txn::{CompactionKind, PartitionStatus};

const CASES: usize = 38;

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn set(names: &Value) -> BTreeSet<&str> {
    names.as_array().unwrap().iter().map(text).collect()
}

fn build(root: &Path, entry: &Value) {
    let write = |path: &Path, bytes: &[u8]| {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    };
    let path = root.join(text(&entry["name"]));
    for (key, value) in entry.as_object().unwrap() {
        match key.as_str() {
            "name" | "length" => {}
            "kind" if value == "dir" => write(&path.join("bucket_00000"), b"rows"),
            "kind" => write(&path, &vec![0; entry["length"].as_u64().unwrap_or(4) as usize]),
            "compacted_marker" if value == true => write(
                &path.join("_metadata_acid"),
                br#"{"thisFileVersion":"0","dataFormat":"compacted"}"#,
            ),
            "flush_length_side_file" if value == true => {
                write(&path.join("bucket_00000_flush_length"), &[0; 8])
            }
            _ => panic!("an entry has the unknown key {key}"),
        }
    }
}

fn compaction_output(
    unit: &Unit,
    kind: CompactionKind,
    write_ids: ValidWriteIdList,
    txns: ValidTxnList,
) -> Value {
    let name = TableName { database: "default".into(), table: "t".into() };
    let table = TableDef { id: TableId(1), ..TableDef::new(name, Vec::new()) };
    let entry = |name| {
        Arc::new(DirEntry { name, compacted_by: name.visibility, files: Vec::new(), adopted: None })
    };
    let dirs = unit.dirs.iter().map(Candidate::dir_name).map(entry).collect();
    let (txn, partitions) =
        (txns.high_watermark(), vec![PartitionDirs { path: String::new(), dirs }]);
    let snapshot =
        TableSnapshot { table: Arc::new(table), version: 0, write_ids, txns, partitions };
    let merges = merges(&PartitionStatus { snapshot, busy: Vec::new() }, kind, true, txn).unwrap();
    merges.iter().flat_map(|merge| &merge.outputs).map(ToString::to_string).collect()
}

fn check(case: &Value) {
    let (root, entries) = (tempfile::tempdir().unwrap(), case["entries"].as_array().unwrap());
    entries.iter().for_each(|entry| build(root.path(), entry));
    let units = list_table(&LocalStorage, root.path().to_str().unwrap()).unwrap();
    let [unit] = &units[..] else { panic!("{units:?}") };
    let purpose = match text(&case["list_kind"]) {
        "reader" => Purpose::Reader,
        "compactor" => Purpose::Compactor,
        "cleaner" => Purpose::Cleaner,
        other => panic!("the kind of list {other} is unknown"),
    };
    let write_ids =
        text(&case["valid_write_ids"]).parse::<ValidWriteIdList>().unwrap().for_purpose(purpose);
    let txns: ValidTxnList = case["valid_txns"].as_str().unwrap_or_default().parse().unwrap();
    let selected = select(&unit.dirs, &write_ids, &txns);

    let selection = || selected.as_ref().unwrap();
    let paths = |dirs: &[&ListedDir]| Vec::from_iter(dirs.iter().map(|dir| dir.path.clone()));
    let originals =
        || Vec::from_iter(unit.originals_to_read(selection()).iter().map(|file| &file.path));
    let obsolete = || {
        let replaced = unit.originals.iter().filter(|file| !originals().contains(&&file.path));
        [paths(&selection().obsolete), replaced.map(|file| file.path.clone()).collect()].concat()
    };
    for (key, expected) in case["expect"].as_object().unwrap() {
        let context = format!("{key} of {}", case["name"]);
        let same_set = |actual: Value| assert_eq!(set(&actual), set(expected), "{context}");
        match key.as_str() {
            "base" => {
                assert_eq!(json!(selection().base.map(|base| &base.path)), *expected, "{context}")
            }
            "deltas" => assert_eq!(json!(paths(&selection().deltas)), *expected, "{context}"),
            "originals" => assert_eq!(json!(originals()), *expected, "{context}"),
            "obsolete" => same_set(json!(obsolete())),
            "remaining_after_clean" => {
                let removed = [obsolete(), paths(&selection().aborted)].concat();
                let names = entries.iter().map(|entry| text(&entry["name"]).to_owned());
                same_set(names.filter(|name| !removed.contains(name)).collect());
            }
            "compaction_type" => {
                assert!(case["expect"]["compaction_output"].is_array(), "{context}")
            }
            "compaction_output" => {
                let kind = match text(&case["expect"]["compaction_type"]) {
                    "minor" => CompactionKind::Minor,
                    "major" => CompactionKind::Major,
                    other => panic!("the kind of compaction {other} is unknown"),
                };
                same_set(compaction_output(unit, kind, write_ids.clone(), txns.clone()));
            }
            "error" => {
                assert!(
                    expected["kind"] == "not_enough_history"
                        && expected.as_object().unwrap().len() == 4
                );
                let oldest =
                    unit.dirs.iter().find(|dir| expected["oldest_base"] == dir.path).unwrap();
                let message = format!(
                    "Not enough history available for ({},{}).  Oldest available base: {}",
                    expected["high_watermark"],
                    expected["first_invalid_id"],
                    oldest.dir_name()
                );
                assert_eq!(selected.as_ref().unwrap_err().to_string(), message, "{context}");
            }
            _ => panic!("{context} is not checked"),
        }
    }
}

#[test]
fn directories_are_selected_cleaned_and_compacted_as_in_hives_tests() {
    let shared = std::env::var_os("SKEP_SHARED").unwrap_or("../shared".into());
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let path = workspace.join(shared).join("reference/dir-selection-cases.json");
    let Ok(stored) = fs::read(&path) else {
        return println!("note: nothing was checked, because there is no {}", path.display());
    };
    let cases: Vec<Value> = serde_json::from_slice(&stored).unwrap();
    assert_eq!(cases.len(), CASES);
    cases.iter().for_each(check);
}
