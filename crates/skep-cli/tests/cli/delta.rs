//! Delta logs, written by processes that each run one statement.

use skep_testkit::Peer;

use crate::support::*;

#[test]
fn another_writers_table_is_read_and_then_adopted_under_the_same_name() {
    let (dir, delta_rs) = (Dir::new(), Peer::delta_rs().unwrap());
    (0..2).for_each(|_| drop(delta_rs.call("append", &dir.path("t"), &[]).unwrap()));
    dir.sql("CREATE TABLE t USING delta LOCATION 't'");
    let refusal = stderr(&dir.run(&["sql", "INSERT INTO t VALUES (1)"]));
    assert!(refusal.contains("skep adopt DIR --table default.t"), "{refusal}");

    let adopted = dir.run(&["adopt", "t", "--table", "default.t"]);
    assert!(adopted.status.success(), "{}", stderr(&adopted));
    dir.sql("INSERT INTO t VALUES (1), (2); DELETE FROM t WHERE n < 2");
    assert_eq!(delta_rs.rows(&dir.path("t")).unwrap(), ["2"]);
    let first = delta_rs.call("query", &dir.path("t"), &["SELECT * FROM t", "0"]);
    assert_eq!(first.unwrap(), ["-1"]);
    assert!(dir.records(&["verify"], 0).is_empty() && dir.records(&["audit"], 0).is_empty());
}

#[test]
fn each_of_many_processes_has_published_its_commit_when_it_exits() {
    let (dir, delta_rs) = (Dir::new(), Peer::delta_rs().unwrap());
    dir.sql("CREATE TABLE t (n INT) USING delta LOCATION 't'");
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let (dir, delta_rs) = (&dir, &delta_rs);
            scope.spawn(move || {
                for n in (writer * 100..).step_by(2).take(4) {
                    let change = format!(
                        "INSERT INTO t VALUES ({n}), ({n} + 1); DELETE FROM t WHERE n = {n}"
                    );
                    let output = dir.run(&["sql", &change]);
                    assert!(!stderr(&output).contains("warning"), "{}", stderr(&output));
                    let rows = delta_rs.rows(&dir.path("t")).unwrap();
                    assert!(rows.contains(&(n + 1).to_string()) && !rows.contains(&n.to_string()));
                }
            });
        }
    });
    assert_eq!(delta_rs.rows(&dir.path("t")).unwrap().len(), 16);
    assert!(dir.records(&["verify"], 0).is_empty());
}

#[test]
fn a_process_that_leaves_a_delete_unpublished_says_so_and_maintain_finishes_it() {
    let (dir, delta_rs) = (Dir::new(), Peer::delta_rs().unwrap());
    let count = || delta_rs.call("without_features", &dir.path("t"), &[]).unwrap().len();
    dir.sql(
        "CREATE TABLE t (n INT, filler STRING) USING delta LOCATION 't'
           TBLPROPERTIES ('delta.enableDeletionVectors'='false', 'parquet.compression'='none');
         INSERT INTO t VALUES (1, ''), (2, '')",
    );
    let output = dir.run(&["sql", "DELETE FROM t WHERE n = 1"]);
    assert_eq!((stderr(&output).contains("warning"), count()), (false, 1));

    // Too much for a process's share. It is deleted from with no compactor, which could finish in time.
    dir.sql("INSERT INTO t SELECT value, repeat(md5(CAST(value AS STRING)), 2000) FROM generate_series(11, 110)");
    let warehouse =
        skep::Options::new().background_compaction(false).connect(dir.path("warehouse"));
    warehouse.unwrap().table("t").unwrap().delete(skep::filter::eq("n", 11)).unwrap();
    let said = stderr(&dir.run(&["sql", "SHOW TABLES"]));
    let warning = "warning: the Delta log of default.t is behind: deletion vectors are off";
    assert!(said.contains(warning) && said.contains("`skep maintain` finishes it"), "{said}");
    assert_eq!(count(), 101);
    assert!(!stderr(&dir.run(&["maintain"])).contains("warning"));
    assert_eq!(count(), 100);
}

#[test]
fn another_writers_commit_is_a_warning_at_exit_and_fails_maintain_and_verify() {
    let (dir, cause) = (Dir::new(), "00000000000000000001.json is another writer's commit");
    dir.sql("CREATE TABLE t (n INT) USING delta LOCATION 't'");
    Peer::delta_rs().unwrap().call("append", &dir.path("t"), &[]).unwrap();
    let output = dir.run(&["sql", "INSERT INTO t VALUES (1)"]);
    assert!(output.status.success() && stderr(&output).contains(cause), "{}", stderr(&output));
    dir.refuses(&["maintain"], 1, &[cause]);
    assert!(dir.records(&["verify"], 1)[0]["detail"].as_str().unwrap().contains(cause));
}
