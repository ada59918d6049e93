//! `skep adopt`, and the Hive Metastore as a source of tables. A table to adopt is in the folder `t`.

mod directories;
mod keeping;
mod metastore;
mod mock;
mod plans;
mod refusals;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::support::*;

const COMPACTED: &str = r#"{"thisFileVersion":"0","dataFormat":"compacted"}"#;
const MINOR: &str = "ALTER TABLE t COMPACT 'minor' AND WAIT";
const MAJOR: &str = "ALTER TABLE t COMPACT 'major' AND WAIT";
const VACUUM: &str = "VACUUM t RETAIN 0 HOURS";
const ALLOW_CLEANING: &str = "ALTER TABLE t SET TBLPROPERTIES ('skep.clean.adopted'='true')";
/// For [`busy_table`].
const BUSY_IDS: &str = "t:8:7:7:3,6";

fn id(write_id: i64, row: i64) -> Id {
    (write_id, BUCKET_0, row)
}

/// Has the rows a2, b and d, beside aborted, open and obsolete ones.
fn busy_table(dir: &Dir, at: &str) {
    let events =
        |path: &str, list: &[Event]| dir.events(&format!("{at}/{path}/bucket_00000"), list);
    let first = || [insert(id(1, 0), "a"), insert(id(1, 1), "b")];
    events("delta_0000001_0000001_0000", &first());
    events("base_0000001", &first()).file(&format!("{at}/base_0000001/_metadata_acid"), COMPACTED);
    events(
        "delta_0000002_0000004",
        &[insert(id(2, 0), "a2"), insert(id(3, 0), "aborted"), insert(id(4, 0), "c")],
    );
    events("delete_delta_0000002_0000004", &[delete(id(1, 0), 2), delete(id(1, 1), 3)]);
    events("delete_delta_0000005_0000005_0000", &[delete(id(1, 0), 5), delete(id(4, 0), 5)]);
    events("delta_0000006_0000006_0000", &[insert(id(6, 0), "aborted too")]);
    dir.file(&format!("{at}/delta_0000007_0000007_0000/bucket_00000"), "ORC, and still open");
    events("delta_0000008_0000008_0000", &[insert(id(8, 0), "d")]);
}

/// Every file at and below `root`, by its path there.
fn files_in(root: &Path) -> BTreeMap<String, Vec<u8>> {
    let (mut files, mut dirs) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(dir) = dirs.pop() {
        for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                dirs.push(path);
            } else {
                let name = path.strip_prefix(root).unwrap().to_str().unwrap().into();
                files.insert(name, fs::read(path).unwrap());
            }
        }
    }
    files
}

impl Dir {
    fn copy_in(&self, from: &Path, to: &str) -> &Self {
        files_in(from)
            .iter()
            .fold(self, |dir, (path, bytes)| dir.file(&format!("{to}/{path}"), bytes))
    }

    /// Adopts the folder `t` as the table `t`, which then compacts only when it is told to.
    fn adopt(&self, flags: &[&str]) -> &Self {
        let arguments = ["adopt", "t", "--table", "t", "--property", "no_auto_compaction=true"];
        success(self.run(&[&arguments, flags].concat()));
        self
    }

    fn adopt_at(&self, write_ids: &str) -> &Self {
        self.adopt(&["--valid-write-ids", write_ids])
    }

    #[track_caller]
    fn refuses_to_adopt(&self, flags: &[&str], parts: &[&str]) {
        let before = files_in(&self.path("t"));
        self.refuses(&[&["adopt", "t", "--table", "t"], flags].concat(), 1, parts);
        assert_eq!(files_in(&self.path("t")), before);
        assert!(self.query("SHOW TABLES").is_empty());
    }

    /// Checks the rows of `t` as Skep reads them, and as a reader does that lists its folder.
    #[track_caller]
    fn has(&self, expected: &[&str]) -> &Self {
        let mut rows = self.query("SELECT * FROM t");
        rows.sort();
        assert_eq!(rows, expected);
        let snapshot = self.records(&["sql", "SHOW SNAPSHOT t"], 0);
        let list = snapshot[0]["valid_write_ids"].as_str().unwrap();
        let listed = success(self.run(&["cat", "t", "--valid-write-ids", list, "--format", "csv"]));
        let mut listed = Vec::from_iter(listed.lines().skip(1));
        listed.sort();
        assert_eq!(listed, expected, "by listing at {list}");
        self
    }

    #[track_caller]
    fn is_sound(&self) -> &Self {
        assert_eq!(self.records(&["verify"], 0), self.records(&["audit"], 0));
        self
    }

    #[track_caller]
    fn still_has_files(&self, files: &BTreeMap<String, Vec<u8>>) -> &Self {
        let now = files_in(&self.path("t"));
        files.iter().for_each(|(path, bytes)| assert_eq!(now.get(path), Some(bytes), "{path}"));
        self
    }
}
