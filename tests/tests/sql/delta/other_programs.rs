//! The checkpoints, checksums and compacted entries that other programs leave in a log.

use super::folders::assert_reported;
use super::*;

/// How their files' names go on after the version, but for classic checkpoints and compacted entries.
const ENDINGS: [&str; 4] = [
    "crc",
    "checkpoint.0000000001.0000000002.parquet",
    "checkpoint.5f1d0c52-7be1-4c0e-9a43-0d6a1e2b3c4d.json",
    "checkpoint.5f1d0c52-7be1-4c0e-9a43-0d6a1e2b3c4d.parquet",
];

#[test]
fn what_was_made_from_another_writers_commit_has_to_go_with_it() {
    let mut lake = Lake::of_numbers("");
    for step in ["append", "compact_log", "checkpoint"] {
        lake.theirs(step);
    }
    lake.run("INSERT INTO t VALUES (4)");
    let made = [
        lake.log_file(1, "checkpoint.parquet"),
        lake.log_file(0, &format!("{:020}.compacted.json", 1)),
    ];
    for file in [lake.entry(1)].iter().chain(&made) {
        assert_reported(&lake, file.to_str().unwrap());
        fs::remove_file(file).unwrap();
    }
    for (version, ending) in [1, 5].into_iter().flat_map(|it| ENDINGS.map(|ending| (it, ending))) {
        let file = lake.log_file(version, ending);
        fs::write(&file, "").unwrap();
        assert_reported(&lake, &format!("{} covers version {version}", file.display()));
        fs::remove_file(file).unwrap();
    }
    assert!(!lake.entry(1).exists() && lake.folder.join("_delta_log/_last_checkpoint").exists());
    lake.publish();
    assert_eq!(lake.their_rows(), ["1", "2", "3", "4"]);
}

#[test]
fn a_checkpoint_of_another_writers_commit_is_not_built_on() {
    let mut lake = Lake::of_numbers("");
    lake.theirs("append");
    lake.theirs("checkpoint");
    let checkpoint = lake.log_file(1, "checkpoint.parquet");
    let theirs = fs::read(&checkpoint).unwrap();
    [&checkpoint, &lake.entry(1)].into_iter().for_each(|file| fs::remove_file(file).unwrap());
    lake.agree_after(&["INSERT INTO t VALUES (4)"]);

    fs::write(&checkpoint, theirs).unwrap();
    let cause = "1.checkpoint.parquet is another program's checkpoint";
    assert_reported(&lake, cause);
    assert!(lake.rows("VACUUM t RETAIN 0 HOURS")[0].contains(cause));
    fs::remove_file(checkpoint).unwrap();
    lake.agree_after(&["VACUUM t RETAIN 0 HOURS"]);
    assert_eq!(lake.their_rows(), ["1", "2", "3", "4"]);
}

#[test]
fn a_true_checkpoint_is_built_on_after_every_kind_of_change() {
    let mut lake = Lake::new("n INT, p STRING", "PARTITIONED BY (p) COMMENT 'c'");
    for change in [
        "INSERT INTO t VALUES (1, 'a b'), (2, 'a b'), (3, 'a b'), (4, NULL), (5, 'c')",
        "DELETE FROM t WHERE n IN (1, 4)",
        "UPDATE t SET p = 'd' WHERE n = 2",
        "ALTER TABLE t RENAME COLUMN n TO m",
        "OPTIMIZE t",
        "ALTER TABLE t DROP PARTITION (p = 'c')",
        "RESTORE TABLE t TO VERSION AS OF 2",
        "VACUUM t RETAIN 0 HOURS",
        "TRUNCATE TABLE t",
    ] {
        lake.agree_after(&[change]);
        lake.theirs("checkpoint");
        lake.assert_clean();
    }
}

#[test]
fn an_erasure_removes_their_files_of_earlier_versions_and_names_the_rest() {
    let mut lake = Lake::of_numbers("");
    lake.agree_after(&["INSERT INTO t VALUES (4)"]);
    lake.theirs("compact_log");
    lake.run("DELETE FROM t WHERE n = 1");
    lake.run("OPTIMIZE t");
    let log = lake.folder.join("_delta_log");
    // The second time, the last version is the empty one from the first.
    for _ in 0..2 {
        let last = (0..9).rfind(|version| lake.entry(*version).exists()).unwrap();
        ENDINGS.iter().for_each(|it| fs::write(lake.log_file(last, it), "").unwrap());
        fs::write(log.join(format!(".{last:020}.json.crc")), "").unwrap();
        assert_eq!(lake.rows("VACUUM t RETAIN 0 HOURS"), NO_ROWS);
        assert_eq!(files(&log).len(), 3, "{:?}", files(&log));
        assert_eq!(lake.their_rows(), ["2", "3", "4"]);
    }

    fs::create_dir(log.join("_sidecars")).unwrap();
    assert_eq!(lake.rows("VACUUM t RETAIN 0 HOURS"), NO_ROWS);
    fs::write(log.join("_sidecars/a.parquet"), "1").unwrap();
    let kept = lake.rows("VACUUM t RETAIN 0 HOURS");
    assert!(matches!(&kept[..], [it] if it.contains("_sidecars is another program's")), "{kept:?}");
}
