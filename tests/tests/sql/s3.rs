//! SQL on tables in S3: an object store in memory, or the server that `make test-cluster` starts.

use std::sync::Arc;

use skep::{ErrorKind, internals};
use skep_core::{Storage, join};
use skep_sql::internals::Expressions;

use crate::support::{Ask, Db, FORMATS, NO_ROWS, series};

fn storage(db: &Db) -> Arc<dyn Storage> {
    internals::connection(&db.warehouse).unwrap().dir.storage().clone()
}

/// The objects under a directory, relative to it.
fn objects(db: &Db, dir: &str) -> Vec<String> {
    let entries = storage(db).list(dir).unwrap_or_default().into_iter();
    let below = |entry: skep_core::Listed| match entry.is_dir {
        true => {
            objects(db, &join(dir, &entry.name)).iter().map(|it| join(&entry.name, it)).collect()
        }
        false => vec![entry.name],
    };
    entries.flat_map(below).collect()
}

fn copy(db: &Db, from: &str, to: &str, names: &[String]) {
    for name in names {
        let bytes = storage(db).read_whole(&join(from, name)).unwrap().unwrap();
        storage(db).put_object(&join(to, name), &bytes, false).unwrap();
    }
}

fn findings(db: &Db) -> Vec<String> {
    let found = internals::connection(&db.warehouse).unwrap().audit().unwrap();
    found.iter().map(|it| format!("{:?} {}", it.kind, it.path.replace(&db.base(), "$"))).collect()
}

#[test]
fn a_refund_is_hidden_from_an_earlier_reader_through_compaction_and_cleaning() {
    for (format, kind) in [("ORC", "default"), ("PARQUET", "default"), ("ORC", "insert_only")] {
        let mut db = Db::on_s3(format);
        db.create(&format!(
            "orders (id INT, amount INT) PARTITIONED BY (dt STRING) TBLPROPERTIES ('transactional_properties'='{kind}')"
        ));
        db.run("INSERT INTO orders VALUES (1, 99, 'd'), (2, 200, 'd')");
        let (mut reader, sum) = (db.another_session(), "SELECT sum(amount) FROM orders");
        reader.run("BEGIN");
        db.run(match kind {
            "default" => "UPDATE orders SET amount = 0 WHERE id = 1",
            _ => "INSERT INTO orders VALUES (1, -99, 'd')",
        });
        db.run("ALTER TABLE orders COMPACT 'major' AND WAIT");
        db.run("VACUUM orders RETAIN 0 HOURS");
        assert_eq!((reader.rows(sum), db.rows(sum)), (vec!["299".into()], vec!["200".into()]));
        reader.run("COMMIT");
        db.run("VACUUM orders RETAIN 0 HOURS");
        let left = objects(&db, &format!("{}/wh/default.db/orders/dt=d", db.base()));
        assert!(
            !left.is_empty() && left.iter().all(|it| it.starts_with("base_0000002")),
            "{left:?}"
        );
        assert_eq!((findings(&db), db.warehouse.verify().unwrap().findings.len()), (vec![], 0));
    }
}

#[test]
fn a_users_folder_outlives_its_table_until_it_is_reclaimed() {
    for format in ["parquet", "orc", "csv"] {
        let mut db = Db::on_s3("PARQUET");
        let folder = format!("{}/theirs", db.base());
        let create = format!("CREATE TABLE t (value BIGINT) USING {format} LOCATION '{folder}'");
        db.run(&*create);
        assert_eq!(db.rows("SELECT * FROM t"), NO_ROWS);
        db.run(format!("INSERT INTO t SELECT * FROM {}", series(12)));
        db.run("DROP TABLE t");
        assert_eq!(findings(&db), ["Left $/theirs"]);

        let file = join(&folder, &objects(&db, &folder)[0]);
        assert_eq!(db.rows(format!("SELECT count(*) >= 12 FROM '{file}'")), ["true"]);
        let (bytes, more) =
            (storage(&db).read_whole(&file).unwrap(), format!("{folder}/more.{format}"));
        db.fails(format!("SELECT * FROM '{more}'"), ErrorKind::NotFound, &more);
        storage(&db).put_object(&more, &bytes.unwrap(), false).unwrap();
        db.run(&*create);
        assert_eq!(db.rows("SELECT count(*), sum(value) FROM t"), ["24 156"]);
        db.run("DROP TABLE t");
        internals::connection(&db.warehouse).unwrap().reclaim(&folder, false).unwrap();
        assert_eq!((storage(&db).exists(&folder), findings(&db)), (Ok(false), vec![]));
    }
}

#[test]
fn a_delta_table_that_is_moved_by_hand_is_found_again_with_its_history() {
    let mut db = Db::on_s3("PARQUET");
    let (old, new) = (format!("{}/sales", db.base()), format!("{}/moved", db.base()));
    db.run(format!(
        "CREATE TABLE sales (id INT, day INT) USING delta PARTITIONED BY (day) LOCATION '{old}'"
    ));
    db.run("INSERT INTO sales VALUES (1, 1), (2, 1), (3, 2)");
    db.run("DELETE FROM sales WHERE id = 2");
    db.warehouse.maintain().unwrap();
    copy(&db, &old, &new, &objects(&db, &old));
    storage(&db).remove_dir_all(&old).unwrap();
    db.fails("SELECT * FROM sales", ErrorKind::Damaged, "SET LOCATION");
    assert_eq!(findings(&db), ["Dangling $/sales"]);
    db.run(format!("ALTER TABLE sales SET LOCATION '{new}'"));
    db.run("INSERT INTO sales VALUES (4, 2)");
    db.warehouse.maintain().unwrap();
    assert_eq!(db.sorted("SELECT id FROM sales"), ["1", "3", "4"]);
    assert_eq!(db.sorted("SELECT id FROM sales VERSION AS OF 1"), ["1", "2", "3"]);
    assert!(db.warehouse.verify().unwrap().findings.is_empty());
}

#[test]
fn a_hive_table_is_adopted_and_its_files_go_only_when_that_is_allowed() {
    let mut db = Db::on_s3("ORC").with_bins();
    db.run("DELETE FROM bins WHERE id = 2");
    let (source, folder) =
        (format!("{}/wh/default.db/bins", db.base()), format!("{}/hive", db.base()));
    let hives =
        Vec::from_iter(objects(&db, &source).into_iter().filter(|it| it.contains("delta_")));
    copy(&db, &source, &folder, &hives);
    let adoption = db.warehouse.adopt(
        folder.replace("s3:", "s3a:"),
        "t",
        skep::AdoptOptions::new().valid_write_ids("t:2"),
    );
    assert_eq!(adoption.unwrap().rows, 3);

    db.run("UPDATE t SET id = 5 WHERE id = 1");
    db.run("OPTIMIZE t");
    let mut kept = Vec::new();
    for cleans in [false, true] {
        db.run(format!("ALTER TABLE t SET TBLPROPERTIES ('skep.clean.adopted'='{cleans}')"));
        db.run("VACUUM t RETAIN 0 HOURS");
        kept.push(objects(&db, &folder).iter().filter(|it| hives.contains(it)).count());
        assert_eq!(
            (db.sorted("SELECT id FROM t").join(" "), findings(&db)),
            ("3 4 5".into(), vec![])
        );
    }
    assert_eq!(kept, [4, 0]);
}

#[test]
fn odd_partition_values_stay_exact_and_are_cleaned() {
    let values = [
        "",
        " a b ",
        "a+b",
        "a%2Fb",
        "a/b",
        "..",
        "Łódź 🐝",
        "<&>\"",
        "?#@:=;,$",
        "\\`|~*",
        "\t\n",
        "\u{85}\u{2028}",
    ];
    let keys = "SELECT '[' || k || ']' FROM t";
    let mut expected = values.map(|value| format!("[{value}]"));
    expected.sort();
    let purging = "TBLPROPERTIES ('external.table.purge'='true')";
    for format in FORMATS {
        let mut db = Db::on_s3(format);
        let folder = format!("{}/a b+c%20=é", db.base());
        let transactional = "TBLPROPERTIES ('external.table.purge'='true', 'transactional'='true')";
        for properties in [transactional, purging] {
            db.create(&format!(
                "t (id INT) PARTITIONED BY (k STRING) LOCATION '{folder}' {properties}"
            ));
            for value in values {
                db.run(skep_sql::Sql::new("INSERT INTO t VALUES (1, ?)").bind(value));
            }
            assert_eq!((db.sorted(keys), findings(&db)), (expected.to_vec(), vec![]));
            let unlisted = skep_sql::Sql::new("INSERT INTO t VALUES (1, ?)").bind("\u{ffff}");
            db.fails(unlisted, ErrorKind::Invalid, "S3 cannot list");
            db.run("DROP TABLE t");
            assert_eq!(storage(&db).exists(&folder), Ok(false));
        }
    }
}

#[test]
fn an_empty_partition_of_a_plain_table_is_kept() {
    let mut db = Db::on_s3("PARQUET");
    db.create(&format!("t (id INT) PARTITIONED BY (k INT) LOCATION '{}/t'", db.base()));
    db.run("ALTER TABLE t ADD PARTITION (k=1)");
    db.run("INSERT INTO t VALUES (5, 2)");
    assert_eq!(db.rows("SHOW PARTITIONS t"), ["k=1", "k=2"]);
    assert_eq!(db.rows("SELECT * FROM t"), ["5 2"]);
}

#[test]
fn strays_in_a_data_root_are_orphans() {
    let mut db = Db::on_s3("PARQUET").with_bins();
    let home = format!("{}/wh/default.db", db.base());
    let strays = ["bins/delta_0000009_0000009_0000/bucket_00000.parquet", "bins/note", "lost/f"];
    strays.iter().for_each(|it| storage(&db).put_object(&join(&home, it), b"x", false).unwrap());
    let expected = ["bins/delta_0000009_0000009_0000", "bins/note", "lost"];
    assert_eq!(findings(&db), expected.map(|it| format!("Orphan $/wh/default.db/{it}")));
    let connection = internals::connection(&db.warehouse).unwrap();
    for path in expected {
        assert_eq!(connection.reclaim(&join(&home, path), false).unwrap().size_bytes, 1);
    }
    assert_eq!((findings(&db), db.rows("SELECT count(*) FROM bins")), (vec![], vec!["4".into()]));
}

#[test]
fn a_table_in_the_local_trash_is_not_brought_back_into_s3() {
    let mut db = Db::on_s3("PARQUET");
    let local = db.scratch().join("local").display().to_string();
    db.run(format!("CREATE DATABASE d LOCATION '{local}'"));
    db.run("CREATE TABLE d.t AS SELECT 1 AS id");
    db.run("DROP DATABASE d CASCADE");
    db.run("CREATE DATABASE d");
    db.run("UNDROP TABLE d.t");
    assert_eq!(db.rows("SELECT * FROM d.t"), ["1"]);
}

#[test]
fn a_url_with_a_password_is_refused_and_not_shown() {
    let mut db = Db::on_s3("PARQUET").with_bins();
    for url in [
        "s3://key:hunter2@lake/t.csv",
        "s3a://key:hunter2/x@lake/t",
        "https://key:hunter2@localhost/t",
    ] {
        for statement in [
            "CREATE TABLE t (id INT) LOCATION '#'",
            "CREATE TABLE t USING delta LOCATION '#' AS SELECT 1 AS id",
            "CREATE DATABASE d LOCATION '#'",
            "ALTER TABLE bins SET LOCATION '#'",
            "SELECT * FROM '#'",
            "CREATE VIEW v AS SELECT * FROM '#'",
        ] {
            let error = db.fails(statement.replace('#', url), ErrorKind::Invalid, "://");
            assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
        }
    }
}

#[test]
fn the_longest_filter_can_be_evaluated_on_the_threads_that_fetch() {
    let mut db = Db::on_s3("PARQUET");
    db.create("t (id BIGINT, a BIGINT, b BIGINT, c BIGINT, d BIGINT)");
    for _ in 0..3 {
        db.run(format!("INSERT INTO t SELECT value, 1, 2, 3, 4 FROM {}", series(2000)));
    }
    let terms = Vec::from_iter((1..=990).map(|n| format!("id < {}", 991 - n)));
    let long = terms.join(" OR ");
    assert_eq!(db.rows(format!("SELECT * FROM t WHERE {long}")).len(), 3 * 989);
    let table = db.warehouse.table("t").unwrap();
    let on_rows =
        Expressions::on_table(&db.another_session(), internals::definition(&table).unwrap());
    let filter = on_rows.unwrap().filter(&long.into()).unwrap();
    assert_eq!(table.scan().filter(filter).to_arrow().unwrap().num_rows(), 3 * 989);
}
