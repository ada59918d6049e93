//! The second warehouse of each version: as a killed process left it, and with the tables of other writers.

use std::fs;
use std::path::{Path, PathBuf};

use skep::{AdoptOptions, ErrorKind, internals};
use skep_txn::FORMAT_VERSION;

use super::making::{leave_no_trace, play};
use super::{copy, store_if_asked};
use crate::support::{Ask, Db, NO_ROWS};

const SUMS: &str = "SELECT count(*), sum(id), sum(noise), max(tag), sum(price), sum(sparse) FROM";
const CODECS: [&str; 5] = ["in_gzip", "in_zstd", "in_none", "in_orc_zlib", "in_orc_zstd"];

const ANSWERS: [(&str, &[&str]); 9] = [
    ("SELECT * FROM replaced", &["new"]),
    ("SELECT * FROM expired, repaired, purged", &["2 2 1"]),
    ("SELECT count(*), sum(id) FROM published", &["23 299"]),
    ("SELECT * FROM streamed", &["11", "2"]),
    ("SELECT *, ROW__ID.writeid FROM hive_4", &["1 updated 2", "2 merged 6", "6 f 1", "9 new 6"]),
    ("SELECT id FROM hive_3", &["0", "1", "2", "4", "5", "6", "7"]),
    ("SELECT id FROM sparks", &["1", "3", "4", "5", "7", "8"]),
    ("SELECT id, remark, note FROM was_sparks WHERE id < 5", &["3 n3 30", "4 n4 NULL"]),
    ("SELECT id, tag FROM many WHERE id BETWEEN 24899 AND 24901", &["24899 k0", "24901 k2"]),
];

fn stored(version: u32) -> PathBuf {
    super::stored(version).with_file_name(format!("format-{version}-crashed"))
}

fn adopt_others_tables(db: &mut Db, yours: &Path) {
    let hive_3 = AdoptOptions::new().clustered_by(["id"], 2).property("bucketing_version", "1");
    for (name, options) in [
        ("hive_4", AdoptOptions::new().valid_write_ids("t:8:7:7:4,5")),
        ("hive_3", hive_3.valid_write_ids("t:10000002:9223372036854775807::")),
        ("was_sparks", AdoptOptions::new()),
    ] {
        db.warehouse.adopt(yours.join(name), name, options).unwrap();
    }
    db.run("DELETE FROM was_sparks WHERE id = 1");
}

fn make(to: &Path) {
    let mut db = Db::new();
    let (home, tests) = (db.scratch().join("wh"), Path::new(env!("CARGO_MANIFEST_DIR")));
    for (source, name) in [
        ("hive/fixtures/4.1.0/changes/table", "hive_4"),
        ("hive/fixtures/3.1.3/converted/table", "hive_3"),
        ("tests/sql/delta/story", "sparks"),
        ("tests/sql/delta/story", "was_sparks"),
    ] {
        copy(&tests.join(source), &home.join("yours").join(name));
    }
    play(&mut db, include_str!("crashed.sql"));
    // Each is published alone, so that the log gets a checkpoint.
    for id in (1..24).step_by(2) {
        db.run(format!("INSERT INTO published VALUES ({id}, 'a'), ({id} + 1, 'a')"));
        db.warehouse.maintain().unwrap();
    }
    db.run("DELETE FROM published WHERE id = 1");
    fs::remove_dir_all(home.join("default.db/repaired/delta_0000001_0000001_0000")).unwrap();
    db.run("FSCK REPAIR TABLE repaired");
    db.warehouse.maintain().unwrap();
    adopt_others_tables(&mut db, &home.join("yours"));

    let (mut writer, table) = (db.another_session(), db.warehouse.table("many").unwrap());
    writer.run("BEGIN");
    writer.run("INSERT INTO streamed VALUES (99)");
    let _pinned = table.scan().read().unwrap();
    internals::force_redo(&db.warehouse).unwrap();
    db.run("INSERT INTO streamed VALUES (2)");
    db.run("UPDATE streamed SET id = 11 WHERE id = 1");
    copy(&home, to);
    leave_no_trace(to, home.to_str().unwrap());
}

fn check_rows(db: &mut Db) {
    for (query, rows) in ANSWERS {
        assert_eq!(db.sorted(query), rows, "{query}");
    }
    let sums = |last: i64| {
        let ids = || (1..=last).filter(|id| id % 100 != 0);
        let noise = ids().map(|id| id * id * 2_654_435_761 % 4_294_967_291).sum::<i64>();
        let (sum, sparse) = (ids().sum::<i64>(), ids().map(|id| id % 5).sum::<i64>());
        [format!("{} {sum} {noise} k6 {:.2} {sparse}", ids().count(), sum as f64 / 4.0)]
    };
    assert_eq!(db.rows(format!("{SUMS} many")), sums(25_000));
    for table in CODECS {
        assert_eq!(db.rows(format!("{SUMS} {table}")), sums(99), "{table}");
    }
}

fn check(original: &Path) {
    let db = Db::new();
    let home = db.scratch().join("copy");
    copy(original, &home);
    // The first insert's, and the open transaction's. The two commits after those are redo.
    assert_eq!(fs::read_dir(home.join("default.db/streamed")).unwrap().count(), 2);
    let mut db = db.reopen_at("copy");
    check_rows(&mut db);
    assert_eq!(db.sorted("SELECT * FROM replaced VERSION AS OF 2"), ["2"]);
    assert_eq!(db.sorted("SELECT * FROM replaced VERSION AS OF 3"), ["1", "2"]);
    db.fails("SELECT * FROM expired VERSION AS OF 0", ErrorKind::NotFound, "version 0");
    db.fails("DELETE FROM sparks", ErrorKind::Invalid, "adopt");

    db.warehouse.maintain().unwrap();
    assert_eq!(db.rows("SHOW TRANSACTIONS"), NO_ROWS);
    for table in ["many", "published", "streamed", "hive_4", "hive_3", "was_sparks"] {
        db.run(format!("INSERT INTO {table} (id) VALUES (-1)"));
        assert_eq!(db.run(format!("DELETE FROM {table} WHERE id = -1")), [0, 0, 1]);
        db.run(format!("OPTIMIZE {table}"));
    }
    let mut db = db.reopen_at("copy");
    check_rows(&mut db);
    assert_eq!(format!("{:?}", db.warehouse.verify().unwrap().findings), "[]");
    db.run("DROP TABLE purged");
    db.warehouse.maintain().unwrap();
    assert!(!home.join("yours/purged/delta_0000001_0000001_0000").exists());
}

#[test]
fn the_crashed_warehouse_of_every_version_recovers() {
    (1..=FORMAT_VERSION).for_each(|version| check(&stored(version)));
}

#[test]
fn a_warehouse_made_now_recovers_in_the_same_way() {
    let made = tempfile::tempdir().unwrap();
    make(made.path());
    check(made.path());
    store_if_asked(made.path(), &stored(FORMAT_VERSION));
}
