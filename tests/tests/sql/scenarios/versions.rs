//! Old versions and what the cleaner leaves of them.

use std::fs::File;
use std::time::{Duration, SystemTime};

use skep::ErrorKind::NotFound;

use super::{BINS, with_bins};
use crate::support::{Ask, Db, files};

#[test]
fn retention_runs_from_when_a_file_was_replaced_and_not_from_its_age() {
    for mut db in with_bins() {
        let dir = db.scratch().join("wh/default.db/bins");
        let long_ago = SystemTime::now() - Duration::from_secs(60 * 24 * 60 * 60);
        for file in files(&dir) {
            File::open(dir.join(file)).unwrap().set_modified(long_ago).unwrap();
        }
        db.run("DELETE FROM bins WHERE id = 1");
        db.run("OPTIMIZE bins");
        db.run("VACUUM bins RETAIN 168 HOURS");
        assert_eq!(db.sorted("SELECT * FROM bins VERSION AS OF 1"), BINS);
    }
}

#[test]
fn a_version_whose_files_are_gone_is_neither_offered_nor_read() {
    for mut db in with_bins() {
        db.run("DELETE FROM bins WHERE id = 1");
        db.run("OPTIMIZE bins");
        db.run("VACUUM bins RETAIN 0 HOURS");
        let why = "version 1 of default.bins has expired; the oldest version kept is 2";
        db.fails("SELECT count(*) FROM bins VERSION AS OF 1", NotFound, why);
        assert_eq!(db.rows("DESCRIBE HISTORY bins").len(), 1);
    }
}

#[test]
fn a_filter_on_an_old_version_goes_by_the_names_that_it_had() {
    let mut db = Db::new().with_bins();
    db.run("ALTER TABLE bins RENAME COLUMN qty TO units");
    db.run("ALTER TABLE bins RENAME COLUMN id TO qty");
    assert_eq!(db.rows("SELECT id FROM bins VERSION AS OF 1 WHERE qty = 20"), ["2"]);
    db.fails("SELECT units FROM bins VERSION AS OF 1", NotFound, "units");
}
