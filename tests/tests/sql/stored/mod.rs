//! A warehouse of each format version, kept as its files, which every later Skep must open.
//!
//! `make stored-warehouse` adds that of the current version. One of a released version never changes.

mod crashed;
mod making;

use std::fs;
use std::path::{Path, PathBuf};

use skep::{ErrorKind, TransactionOptions, filter, internals};
use skep_txn::FORMAT_VERSION;

use crate::support::{Ask, Db, NO_ROWS, files, quiet};

const DATABASES: [(&str, &str); 2] = [("in_parquet", "parquet"), ("in_orc", "orc")];

const IN_EACH_FORMAT: [(&str, &[&str]); 11] = [
    (
        "SELECT b, t, s, i, l, f, d, m, text, c, v, hex(bytes) FROM types",
        &[
            "NULL NULL NULL 0 NULL NULL NULL NULL NULL NULL NULL NULL",
            "true 1 2 3 4 0.5 0.25 12.34 żółw a abc 00FF",
        ],
    ),
    (
        "SELECT day, moment, instant FROM types WHERE m > 12 AND d < 1 AND text > 'z'",
        &["2031-03-04 2031-03-04 05:06:07.25 2031-03-04 03:06:07 UTC"],
    ),
    (
        "SELECT list, pairs, parts FROM types WHERE i = 3",
        &[r#"[1,null] {"k":1} {"Name":"ann","tags":["x"]}"#],
    ),
    (
        "SELECT *, ROW__ID.writeid, ROW__ID.rowid FROM orders",
        &[
            "2 20 minor 1 1",
            "4 41 major 4 0",
            "5 50 major 1 2",
            "6 61 over/written 5 0",
            "8 80 NULL 1 0",
            "9 90 minor 3 0",
        ],
    ),
    (
        "SHOW PARTITIONS orders",
        &["zone=__HIVE_DEFAULT_PARTITION__", "zone=major", "zone=minor", "zone=over%2Fwritten"],
    ),
    ("SELECT sum(id), count(DISTINCT ROW__ID.bucketid) FROM buckets", &["19 2"]),
    ("SELECT * FROM events", &["1", "2", "3"]),
    ("SELECT * FROM altered", &["1 10 NULL", "2 5000000000 new"]),
    ("SELECT * FROM ledger", &["2"]),
    ("SELECT * FROM landing", &["2 2031"]),
    ("SELECT * FROM totals", &["NULL 80", "major 91", "minor 110", "over/written 61"]),
];

fn stored(version: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("warehouses/format-{version}"))
}

fn copy(from: &Path, to: &Path) {
    // An open warehouse also has a socket.
    for file in files(from).into_iter().filter(|file| from.join(file).is_file()) {
        fs::create_dir_all(to.join(&file).parent().unwrap()).unwrap();
        fs::copy(from.join(&file), to.join(&file)).unwrap();
    }
}

fn store_if_asked(made: &Path, place: &Path) {
    if std::env::var_os("SKEP_STORE_WAREHOUSE").is_some() {
        assert!(!place.exists(), "remove {place:?} first, if that version was never released");
        copy(made, place);
    }
}

fn check_rows(db: &mut Db) {
    for (database, _) in DATABASES {
        db.run(format!("USE {database}"));
        for (query, rows) in IN_EACH_FORMAT {
            assert_eq!(db.sorted(query), rows, "{query}, in {database}");
        }
    }
    assert_eq!(db.sorted("SELECT * FROM default.feed"), ["2 21 NULL", "3 30 NULL"]);
    assert_eq!(db.sorted("SELECT * FROM default.sheet"), ["1 a;b"]);
    assert_eq!(db.sorted("SELECT id, ROW__ID.rowid FROM adopted.found"), ["2 1"]);
}

fn check_definitions(db: &mut Db) {
    let kinds = "SELECT table_name, table_type, provider FROM information_schema.tables";
    let in_default = db.sorted(format!("{kinds} WHERE table_schema = 'default'"));
    assert_eq!(in_default, ["feed MANAGED delta", "sheet EXTERNAL csv"]);
    for (database, format) in DATABASES {
        db.run(format!("USE {database}"));
        let external =
            format!("{kinds} WHERE table_schema = '{database}' AND table_type = 'EXTERNAL'");
        assert_eq!(
            db.sorted(external),
            ["landing", "ledger"].map(|it| format!("{it} EXTERNAL {format}"))
        );
        assert!(db.rows("DESCRIBE altered").contains(&"note string added later".into()));
        assert!(db.rows(format!("DESCRIBE DATABASE EXTENDED {database}")).concat().contains("ops"));
        db.fails("DELETE FROM events", ErrorKind::Invalid, "insert-only");
        db.fails("INSERT INTO types (i) VALUES (NULL)", ErrorKind::Invalid, "NULL");
    }
}

/// Each directory of `orders` that no query reads, with the state of its transaction.
fn unread_dirs(db: &Db, database: &str) -> Vec<String> {
    let name = skep_catalog::parse_table_name(&format!("{database}.orders")).unwrap();
    let dirs = internals::connection(&db.warehouse).unwrap().inspect(name).unwrap().dirs;
    let unread = dirs.iter().filter(|dir| !dir.is_read);
    unread.map(|dir| format!("{} {}", dir.path, dir.state)).collect()
}

fn queued(db: &mut Db) -> usize {
    db.rows("SHOW COMPACTIONS")
        .iter()
        .filter(|row| row.contains("buckets NULL MAJOR initiated"))
        .count()
}

fn check_states(db: &mut Db) {
    for (database, _) in DATABASES {
        assert_eq!(
            unread_dirs(db, database),
            [
                "zone=dropped/delta_0000001_0000001_0000 committed",
                "zone=dropped/base_0000006 committed",
                "zone=major/delta_0000001_0000001_0000 committed",
                "zone=major/delete_delta_0000002_0000002_0000 committed",
                "zone=major/delta_0000007_0000007_0000 aborted",
                "zone=minor/delta_0000001_0000001_0000 committed",
                "zone=minor/delete_delta_0000002_0000002_0000 committed",
                "zone=minor/delta_0000003_0000003_0000 committed",
                "zone=over%2Fwritten/delta_0000001_0000001_0000 committed",
            ]
        );
        assert_eq!(db.warehouse.table(&format!("{database}.orders")).unwrap().version(), Ok(6));
        let count = |db: &mut Db, rows: String| db.rows(format!("SELECT count(*) FROM {rows}"));
        let first = count(db, format!("{database}.orders VERSION AS OF 1"));
        assert!(
            first != ["0"]
                && first == count(db, format!("table_changes('{database}.orders', 0, 1)"))
        );
    }
    assert_eq!(queued(db), 2);
    assert_eq!(fs::read_dir(db.scratch().join("copy/_skep/trash")).unwrap().count(), 2);

    let again = TransactionOptions::new().app_version("pg", 42);
    let txn = db.warehouse.transaction_with(again).unwrap();
    txn.table("feed").unwrap().delete(filter::eq("id", 2)).unwrap();
    assert_eq!(txn.commit().unwrap_err().kind(), ErrorKind::AlreadyApplied);
}

fn finish_what_was_left(db: &mut Db) {
    db.warehouse.maintain().unwrap();
    assert_eq!(queued(db), 0);
    assert_eq!(db.rows("SHOW TRANSACTIONS"), NO_ROWS);
    for (database, format) in DATABASES {
        db.run(format!("USE {database}"));
        db.run("UNDROP TABLE gone");
        let left = db.scratch().join(format!("copy/yours/released_{format}"));
        db.run(format!(
            "CREATE TABLE released USING {format} LOCATION '{}' TBLPROPERTIES ('transactional'='true')",
            left.display()
        ));
        assert_eq!(db.rows("SELECT * FROM gone, released"), ["1 1"]);
    }
}

fn write_and_compact(db: &mut Db) {
    for (database, _) in DATABASES {
        db.run(format!("USE {database}"));
        for table in ["orders", "buckets", "altered", "ledger", "gone", "released"] {
            db.run(format!("INSERT INTO {table} (id) VALUES (100), (101)"));
            db.run(format!("ALTER TABLE {table} COMPACT 'minor' AND WAIT"));
            assert_eq!(db.run(format!("UPDATE {table} SET id = 102 WHERE id = 101")), [0, 1, 0]);
            assert_eq!(db.run(format!("DELETE FROM {table} WHERE id IN (100, 102)")), [0, 0, 2]);
        }
        for table in ["types", "orders", "buckets", "events", "altered", "ledger", "default.feed"] {
            db.run(format!("OPTIMIZE {table}"));
            db.run(format!("VACUUM {table} RETAIN 0 HOURS"));
        }
        assert_eq!(unread_dirs(db, database), NO_ROWS);
    }
}

/// Tries a copy of the warehouse at `original`.
fn check(original: &Path) {
    let db = Db::new();
    copy(original, &db.scratch().join("copy"));
    let mut db = db.reopen_at("copy");
    assert!(db.warehouse.verify().unwrap().findings.is_empty());
    check_states(&mut db);
    check_rows(&mut db);
    check_definitions(&mut db);
    finish_what_was_left(&mut db);
    write_and_compact(&mut db);
    let mut db = db.reopen_at("copy");
    check_rows(&mut db);
    assert!(db.warehouse.verify().unwrap().findings.is_empty());
    assert!(internals::connection(&db.warehouse).unwrap().audit().unwrap().is_empty());
}

#[test]
fn the_stored_warehouse_of_every_version_can_be_read_written_and_compacted() {
    (1..=FORMAT_VERSION).for_each(|version| check(&stored(version)));
}

#[test]
fn a_warehouse_made_now_passes_the_same_checks() {
    let made = tempfile::tempdir().unwrap();
    making::make(made.path());
    check(made.path());
    store_if_asked(made.path(), &stored(FORMAT_VERSION));
}

#[test]
fn a_newer_format_version_is_refused_by_name_and_its_records_are_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    copy(&stored(FORMAT_VERSION), dir.path());
    let store = || {
        let mut options = rocksdb::Options::default();
        options.set_compression_type(rocksdb::DBCompressionType::None);
        rocksdb::DB::open(&options, dir.path().join("_skep/metastore")).unwrap()
    };
    let records = || Vec::from_iter(store().iterator(rocksdb::IteratorMode::Start));
    let newer = FORMAT_VERSION + 1;
    store().put(b"F", skep_fuzz::seal(b"F", &postcard::to_stdvec(&newer).unwrap())).unwrap();
    // A newer Skep may have changed any other record.
    store().put(b"C", b"not as this version has it").unwrap();
    let before = records();

    let error = quiet().connect(&dir).unwrap_err();
    let versions = format!("format version {newer}; this Skep reads up to {FORMAT_VERSION}");
    assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(&versions), "{error}");
    assert!(records() == before);
}
