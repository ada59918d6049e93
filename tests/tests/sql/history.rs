//! Old versions through changes of a table's definition, by parameter, and in a backup.

use skep::ErrorKind::{Invalid, NotFound};
use skep_sql::Sql;

use crate::support::{Ask, Db, FORMATS};

fn compact_and_clean(db: &mut Db) {
    for kind in ["minor", "major"] {
        db.run(format!("ALTER TABLE bins COMPACT '{kind}' AND WAIT"));
        db.run("VACUUM bins");
    }
}

#[test]
fn a_time_from_the_history_names_its_version_as_text_or_as_a_parameter() {
    let mut db = Db::new().with_bins();
    // Commits within one millisecond have one time.
    std::thread::sleep(std::time::Duration::from_millis(2));
    db.run("DELETE FROM bins WHERE id > 1");
    let history = db.answer("DESCRIBE HISTORY bins").rows;
    let (deleted, inserted) = (&history[0][1], &history[1][1]);
    assert_eq!(db.rows(format!("SELECT count(*) FROM bins TIMESTAMP AS OF '{inserted}'")), ["4"]);
    let both = "SELECT count(*) FROM bins FOR SYSTEM_TIME AS OF ? a, bins VERSION AS OF ? b";
    assert_eq!(db.rows(Sql::new(both).bind(deleted.as_str()).bind(1)), ["4"]);
    let changes = "SELECT DISTINCT _commit_timestamp FROM table_changes(:t, :time, :time)";
    let changes = Sql::new(changes).bind_named("t", "bins").bind_named("time", deleted.as_str());
    assert_eq!(db.rows(changes), [deleted.as_str()]);
    assert_eq!(
        db.run(Sql::new("RESTORE bins TO TIMESTAMP AS OF ?").bind(inserted.as_str())),
        [4, 0, 1]
    );
    assert_eq!(db.run(Sql::new("RESTORE bins TO VERSION AS OF :v").bind_named("v", 2)), [1, 0, 4]);
}

#[test]
fn a_dropped_column_keeps_its_values_in_old_versions_and_a_restore_brings_them_back() {
    let mut db = Db::new().with_bins();
    db.run("INSERT INTO bins VALUES (5, 50, 'e')");
    db.run("ALTER TABLE bins DROP COLUMN tag");
    db.run("ALTER TABLE bins ADD COLUMNS (tag STRING)");
    compact_and_clean(&mut db);
    let tags = |db: &mut Db, of: &str| db.rows(format!("SELECT min(tag), max(tag) FROM {of}"));
    assert_eq!(tags(&mut db, "bins VERSION AS OF 1"), ["a c"]);
    assert_eq!(tags(&mut db, "table_changes('bins', 1, 2)"), ["a e"]);
    assert_eq!(tags(&mut db, "table_changes('bins', 1)"), ["NULL NULL"]);
    db.fails("SELECT tag FROM bins VERSION AS OF 3", NotFound, "tag");
    db.run("RESTORE TABLE bins TO VERSION AS OF 2");
    assert_eq!(tags(&mut db, "bins"), ["a e"]);
}

#[test]
fn a_widened_column_has_its_old_type_in_old_versions() {
    for mut db in FORMATS.map(|format| Db::of(format).with_bins()) {
        db.run("ALTER TABLE bins ALTER COLUMN qty TYPE DECIMAL(20,2)");
        db.run("ALTER TABLE bins ADD COLUMNS (note STRING)");
        db.run("INSERT INTO bins VALUES (5, 9876543210.25, 'e', 'new')");
        compact_and_clean(&mut db);
        assert_eq!(db.rows("SELECT * FROM bins VERSION AS OF 1 WHERE qty > 20"), ["4 40 NULL"]);
        let changes = "SELECT qty, note FROM table_changes('bins', 1) WHERE qty > 20";
        assert_eq!(db.sorted(changes), ["40.00 NULL", "9876543210.25 new"]);

        db.run("RESTORE TABLE bins TO VERSION AS OF 1");
        db.run("ALTER TABLE bins ADD COLUMNS (other INT)");
        assert_eq!(db.rows("SELECT * FROM bins WHERE qty > 20"), ["4 40 NULL NULL"]);
        db.fails(
            "SELECT * FROM table_changes('bins', 5)",
            Invalid,
            "version 5 replaced the columns",
        );
        assert_eq!(db.rows("SELECT max(note) FROM bins VERSION AS OF 4"), ["new"]);
    }
}

#[test]
fn history_goes_on_through_a_replacement_of_another_format_and_layout() {
    for (old, new) in [("PARQUET", "ORC"), ("ORC", "PARQUET")] {
        let mut db = Db::of(old).with_bins();
        db.run(format!(
            "CREATE OR REPLACE TABLE bins USING {new} PARTITIONED BY (tag) AS SELECT id, tag FROM bins WHERE id = 2"
        ));
        db.run("ALTER TABLE bins RENAME TO crates");
        db.run("ALTER TABLE crates RENAME TO bins");
        compact_and_clean(&mut db);
        let before = db.sorted("SELECT * FROM bins VERSION AS OF 1");
        assert_eq!(db.rows("SELECT * FROM bins VERSION AS OF 3"), ["2 b"]);
        assert_eq!(
            db.sorted("SELECT id, tag, _change_type FROM table_changes('bins', 2) WHERE id < 3"),
            ["1 a delete", "2 b delete", "2 b insert"]
        );
        assert_eq!(db.run("RESTORE TABLE bins TO VERSION AS OF 1"), [4, 0, 1]);
        assert!(db.rows("SHOW CREATE TABLE bins").concat().to_uppercase().contains(old));
        db.always_gives(&[(
            "SELECT * FROM bins",
            &Vec::from_iter(before.iter().map(String::as_str)),
        )]);
    }
}

#[test]
fn history_outlives_the_trash_and_is_in_a_backup() {
    let mut db = Db::new().with_bins();
    db.run("DELETE FROM bins WHERE id = 1");
    compact_and_clean(&mut db);
    db.run("DROP TABLE bins");
    db.run("UNDROP TABLE bins");
    db.warehouse.backup(db.scratch().join("copy")).unwrap();
    let mut copy = db.reopen_at("copy");
    assert_eq!(copy.rows("SELECT count(*) FROM bins VERSION AS OF 1"), ["4"]);
    assert_eq!(copy.rows("SELECT id FROM table_changes('bins', 2)"), ["1"]);
}

#[test]
fn a_query_of_the_past_that_is_still_open_outlasts_a_vacuum() {
    let mut db = Db::new().with_bins();
    db.run("TRUNCATE TABLE bins");
    let both =
        "SELECT id FROM bins VERSION AS OF 1 UNION ALL SELECT id FROM table_changes('bins', 2)";
    let open = db.another_client().query(both).unwrap();
    assert_eq!(
        db.rows("VACUUM bins RETAIN 0 HOURS"),
        ["a scan or a query that is still open keeps 1 directory"]
    );
    assert_eq!(open.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 8);
}
