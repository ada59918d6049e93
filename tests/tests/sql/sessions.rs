//! Opening and closing sessions, and what each kind of statement returns.

use skep::ErrorKind::{Invalid, NotFound};
use skep_sql::{Output, Session};

use crate::support::{Ask, Db, NO_ROWS, quiet};

#[test]
fn only_a_create_makes_the_warehouse() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("wh");
    let mut session = Session::connect(&path, quiet()).unwrap();
    assert_eq!(session.rows("SELECT 1 + 1"), ["2"]);
    session.fails("SELECT * FROM t", NotFound, "");
    session.fails("INSERT INTO t VALUES (1)", NotFound, "");
    assert!(!path.exists());
    session.run("CREATE TABLE t AS SELECT 1 AS id");
    session.close().unwrap();
    assert_eq!(Session::connect(&path, quiet()).unwrap().rows("SELECT * FROM t"), ["1"]);
}

#[test]
fn a_change_has_a_version_once_it_is_committed() {
    let mut db = Db::new();
    assert!(matches!(db.sql("CREATE TABLE t (id INT)").unwrap(), Output::Done));
    assert_eq!(db.answer("INSERT INTO t VALUES (1)").written.version, Some(1));
    assert_eq!(db.answer("UPDATE t SET id = 2;").written.version, Some(2));
    db.run("BEGIN");
    assert_eq!(db.answer("DELETE FROM t").written.version, None);
}

#[test]
fn a_call_runs_exactly_one_statement_and_query_runs_no_change() {
    let mut db = Db::new().with_bins();
    db.fails("DELETE FROM bins; SELECT 1", Invalid, "one statement");
    db.fails(" -- nothing", Invalid, "expected a statement");
    assert_eq!(db.query("DELETE FROM bins").err().unwrap().kind(), Invalid);
    assert_eq!(db.rows("SELECT count(*) FROM bins"), ["4"]);
}

#[test]
fn a_session_that_ends_rolls_back_its_transaction() {
    let mut db = Db::new().with_bins();
    let ends: [fn(Session); 2] = [drop, |session| session.close().unwrap()];
    for end in ends {
        let mut session = db.another_session();
        session.run("BEGIN");
        session.run("DELETE FROM bins");
        end(session);
        assert_eq!(db.rows("SELECT count(*) FROM bins"), ["4"]);
        assert_eq!(db.rows("SHOW LOCKS"), NO_ROWS);
    }
}

#[test]
fn a_result_with_no_rows_has_its_columns() {
    let answer = Db::new().with_bins().answer("SELECT id AS Key, tag FROM bins WHERE id < 0");
    assert_eq!(answer.columns, ["Key", "tag"]);
    assert!(answer.rows.is_empty());
}

#[test]
fn a_session_works_on_a_blocking_thread_of_tokio() {
    let db = Db::new().with_bins();
    let (mut session, runtime) = (db.another_session(), tokio::runtime::Runtime::new().unwrap());
    let task = runtime.spawn_blocking(move || {
        session.run("DELETE FROM bins WHERE id = 1");
        session.rows("SELECT sum(qty) FROM bins")
    });
    assert_eq!(runtime.block_on(task).unwrap(), ["60"]);
}
