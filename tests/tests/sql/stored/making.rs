//! Makes the warehouse that is stored.

use std::fs;
use std::path::Path;

use skep::{AdoptOptions, TransactionOptions, filter};
use skep_sql::Script;

use super::{DATABASES, copy};
use crate::support::{Ask, Db, files};

/// Stands for the path at which the warehouse was made, as if it had since been moved.
const FORMER_PATH: &str = "/warehouse";

pub(super) fn play(db: &mut Db, text: &str) {
    let mut script = Script::default();
    script.push(&text.replace("$WAREHOUSE", db.scratch().join("wh").to_str().unwrap()));
    while let Some(statement) = script.next_statement().unwrap() {
        db.run(statement);
    }
}

/// Leaves a closed warehouse at `to`.
pub(super) fn make(to: &Path) {
    let mut db = Db::new();
    for (_, format) in DATABASES {
        play(&mut db, &include_str!("each_format.sql").replace("$FORMAT", format));
    }
    play(&mut db, include_str!("once.sql"));
    play(
        &mut db,
        "CREATE TABLE found (id INT) USING orc LOCATION '$WAREHOUSE/found';
         INSERT INTO found VALUES (1), (2);
         DROP TABLE found;",
    );
    db.warehouse
        .adopt(db.scratch().join("wh/found"), "adopted.found", AdoptOptions::new())
        .unwrap();
    db.run("DELETE FROM adopted.found WHERE id = 1");
    let txn =
        db.warehouse.transaction_with(TransactionOptions::new().app_version("pg", 42)).unwrap();
    txn.table("feed").unwrap().delete(filter::eq("id", 1)).unwrap();
    txn.commit().unwrap();

    // Last, so that nothing cleans the one or carries out the other.
    for (database, _) in DATABASES {
        play(
            &mut db,
            &format!("BEGIN; INSERT INTO {database}.orders VALUES (99, 0, 'major'); ROLLBACK;"),
        );
        db.run(format!("ALTER TABLE {database}.buckets COMPACT 'major'"));
    }
    let made_at = db.scratch().join("wh");
    let _closed = db.reopen_at("other");
    copy(&made_at, to);
    leave_no_trace(to, made_at.to_str().unwrap());
}

pub(super) fn leave_no_trace(warehouse: &Path, made_at: &str) {
    for file in files(warehouse) {
        let (name, path) = (file.file_name().unwrap().to_str().unwrap(), warehouse.join(&file));
        if name.starts_with("LOG")
            || name.starts_with("OPTIONS")
            || ["owner.lock", "reserve"].contains(&name)
        {
            // RocksDB's diary and settings, which it never reads, the last owner's process id, and room.
            fs::remove_file(path).unwrap();
        } else if file.ends_with("_skep/owner") {
            fs::write(&path, fs::read_to_string(&path).unwrap().replace(made_at, FORMER_PATH))
                .unwrap();
        } else {
            let bytes = fs::read(path).unwrap();
            assert!(!bytes.windows(made_at.len()).any(|it| it == made_at.as_bytes()), "{file:?}");
        }
    }
}
