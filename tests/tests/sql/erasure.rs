//! After a DELETE, a major compaction and `VACUUM … RETAIN 0 HOURS`, a value is in no file.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use skep_sql::Session;

use crate::support::{Ask, Db, FORMATS, NO_ROWS, cells, files, quiet};

/// The greatest value of its column, so that it is in every bound.
const SECRET: &str = "zz-planted-4111111111111111";

/// All the columns of a Parquet or ORC file. Of any other file, nothing.
fn decoded(bytes: Bytes) -> Vec<RecordBatch> {
    match bytes.get(..3) {
        Some(b"PAR") => {
            let reader = ParquetRecordBatchReader::try_new(bytes, 1024).unwrap();
            reader.map(Result::unwrap).collect()
        }
        Some(b"ORC") => {
            let reader = skep_orc::Reader::open(Arc::new(bytes)).unwrap();
            let columns = (0..reader.schema().fields().len()).map(|index| vec![index]).collect();
            let options = skep_orc::ReadOptions { columns, ..Default::default() };
            let stripes = 0..reader.stripe_rows().len();
            let batches = stripes.flat_map(|it| reader.read_stripe(it, &options).unwrap());
            batches.map(Result::unwrap).collect()
        }
        _ => Vec::new(),
    }
}

/// The files that hold the value: in their names, as it is, or once they are decoded.
fn holding(scratch: &Path) -> Vec<PathBuf> {
    let holds = |file: &PathBuf| {
        // RocksDB may have removed it meanwhile.
        let bytes = fs::read(scratch.join(file)).unwrap_or_default();
        file.to_str().unwrap().contains(SECRET)
            || bytes.windows(SECRET.len()).any(|it| it == SECRET.as_bytes())
            || decoded(bytes.into()).iter().flat_map(cells).any(|row| row.concat().contains(SECRET))
    };
    files(scratch).into_iter().filter(holds).collect()
}

fn plant(session: &mut Session) {
    session.run(format!("INSERT INTO people VALUES (1, 'ann'), (2, '{SECRET}')"));
    session.run("INSERT INTO people VALUES (3, 'bob')");
}

fn erase(session: &mut Session) -> Vec<String> {
    session.run(format!("DELETE FROM people WHERE name = '{SECRET}'"));
    session.run("ALTER TABLE people COMPACT 'major' AND WAIT");
    session.rows("VACUUM people RETAIN 0 HOURS")
}

#[track_caller]
fn assert_erased(db: &mut Db) {
    assert_eq!(holding(&db.scratch()), Vec::<PathBuf>::new(), "on {}", db.format);
    assert_eq!(db.sorted("SELECT id FROM people"), ["1", "3"]);
}

#[test]
fn no_data_file_log_table_file_or_receipt_keeps_it() {
    for mut db in FORMATS.map(Db::of) {
        db.create("people (id INT, name STRING)");
        plant(&mut db);
        db.run("DROP TABLE people");
        db.run("UNDROP TABLE people");
        let mut db = db.reopen_at("wh");
        db.run("UPDATE people SET id = 4 WHERE id = 2");
        db.run("BEGIN");
        db.run(format!("INSERT INTO people VALUES (5, '{SECRET}')"));
        db.run("ROLLBACK");
        // Its last call that changed something is answered with the partition's directories.
        let idle = quiet().connect(db.scratch().join("wh")).unwrap();
        assert!(skep::internals::metastore(&idle).unwrap().take_changed().unwrap().is_some());

        let kinds = holding(&db.scratch());
        let has = |part: &str| kinds.iter().any(|file| file.to_str().unwrap().contains(part));
        assert!(has(".sst") && has(".log"), "{kinds:?}");
        let read = |file: &PathBuf| decoded(fs::read(db.scratch().join(file)).unwrap().into());
        assert!(
            kinds.iter().flat_map(read).any(|it| cells(&it).concat().concat().contains(SECRET))
        );
        assert_eq!(erase(&mut db.another_client()), NO_ROWS);
        assert_erased(&mut db);
        drop(idle);
        assert_erased(&mut db.reopen_at("wh"));
    }
}

#[test]
fn nor_does_the_manifest_that_an_earlier_drop_left() {
    let mut db = Db::new();
    let place = format!(
        "LOCATION '{}/people' TBLPROPERTIES ('transactional'='true')",
        db.scratch().display()
    );
    db.run(format!("CREATE TABLE people (id INT, name STRING) {place}"));
    plant(&mut db);
    db.run("DROP TABLE people");
    db.run(format!("CREATE TABLE people {place}"));
    assert!(holding(&db.scratch()).contains(&"people/_skep/manifest".into()));
    assert_eq!(erase(&mut db), NO_ROWS);
    assert_erased(&mut db);
    db.run("DROP TABLE people");
    db.run(format!("CREATE TABLE people {place}"));
    assert_erased(&mut db);
}

#[test]
fn a_partitions_value_goes_with_the_partition() {
    let mut db = Db::new();
    db.create("people (id INT) PARTITIONED BY (name STRING)");
    plant(&mut db);
    erase(&mut db);
    db.run(format!("ALTER TABLE people DROP PARTITION (name = '{SECRET}')"));
    db.run("VACUUM people RETAIN 0 HOURS");
    assert_erased(&mut db);
    assert!(db.warehouse.verify().unwrap().findings.is_empty());
}

#[test]
fn an_insert_only_table_is_erased_by_an_overwrite() {
    for mut db in FORMATS.map(Db::of) {
        db.create(
            "people (id INT, name STRING) TBLPROPERTIES ('transactional_properties'='insert_only')",
        );
        plant(&mut db);
        db.run("INSERT OVERWRITE people SELECT * FROM people WHERE id <> 2");
        db.run("VACUUM people RETAIN 0 HOURS");
        assert_erased(&mut db);
    }
}

#[test]
fn vacuum_names_the_transactions_that_are_in_the_way() {
    let mut db = Db::new();
    db.create("people (id INT, name STRING)");
    plant(&mut db);
    let txn = db.warehouse.transaction().unwrap();
    let id = txn.id();
    assert_eq!(erase(&mut db), [format!("transaction {id} is open, and keeps 2 directories")]);
    drop(txn);

    let mut writer = db.another_session();
    writer.run("BEGIN");
    writer.run("INSERT INTO people VALUES (9, 'late')");
    db.run(format!("INSERT INTO people VALUES (2, '{SECRET}')"));
    let said = erase(&mut db);
    assert!(matches!(&said[..], [one] if one.contains("is writing to the table")), "{said:?}");
    writer.run("ROLLBACK");
    assert_eq!(erase(&mut db), NO_ROWS);
    assert_erased(&mut db);
}
