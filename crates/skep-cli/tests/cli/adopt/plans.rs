//! Adopting a copy of a table's files at the snapshot that a plan recorded.

use super::mock::{Mock, Table};
use super::*;

const CLUSTER: &str = "hdfs://localhost:8020/w";

fn write(dir: &Dir, at: &str, write_id: i64) {
    let path = format!("{at}/delta_{write_id:07}_{write_id:07}_0000/bucket_00000");
    dir.events(&path, &[insert(id(write_id, 0), &write_id.to_string())]);
}

fn save_plan(dir: &Dir, table: Table) {
    let mock = Mock::of([("t", table)]);
    let report = dir.records(
        &["adopt", "--database", "shop", "--metastore", &mock.uri, "--save-plan", "plan.json"],
        0,
    );
    assert_eq!(report[0]["status"], "planned");
    assert!(!dir.path("warehouse").exists());
}

/// The table's row of the report.
fn adopt_copy(dir: &Dir, old: &str, flags: &[&str], status: i32) -> String {
    let arguments = ["adopt", "--plan", "plan.json", "--map-location", &format!("{old}=copy")];
    dir.records(&[&arguments, flags].concat(), status)[0].to_string()
}

#[test]
fn the_copy_is_adopted_as_the_table_was_when_the_plan_was_saved() {
    let dir = Dir::new();
    save_plan(&dir, Table::busy(format!("{CLUSTER}/t")));
    busy_table(&dir, "copy/t");
    write(&dir, "copy/t", 9);
    assert!(adopt_copy(&dir, "hdfs://localhost:8020/x", &[], 1).contains("no --map-location"));
    assert!(
        dir.records(&["adopt", "--plan", "plan.json"], 1)[0]
            .to_string()
            .contains("cannot read hdfs:")
    );
    assert!(adopt_copy(&dir, CLUSTER, &[], 0).contains(r#""adopted""#));
    dir.sql("INSERT INTO shop.t VALUES ('e')").is_sound();
    assert!(adopt_copy(&dir, CLUSTER, &[], 0).contains("already adopted"));
    assert_eq!(
        dir.query("SELECT v, ROW__ID.writeid FROM shop.t ORDER BY v"),
        ["a2,2", "b,1", "d,8", "e,10"]
    );
}

#[test]
fn a_write_id_with_no_directory_is_a_sign_of_loss_unless_the_size_is_right() {
    let copy = |total_size: fn(u64) -> Option<u64>| {
        let (dir, mut table) = (Dir::new(), Table::at(format!("{CLUSTER}/t"), 4));
        [1, 3].into_iter().for_each(|write_id| write(&dir, "copy/t", write_id));
        let size = total_size(crate::desk::size_of(&dir.path("copy")));
        table.parameters.extend(size.map(|size| ("totalSize", size.to_string())));
        save_plan(&dir, table);
        dir
    };
    let dir = copy(|_| None);
    let refusal = adopt_copy(&dir, CLUSTER, &[], 1);
    assert!(
        refusal.contains("no directory holds write 2") && refusal.contains("1 more"),
        "{refusal}"
    );
    assert!(!dir.path("copy/t/_skep").exists());
    adopt_copy(&dir, CLUSTER, &["--allow-missing"], 0);

    assert!(
        adopt_copy(&copy(|size| Some(size + 1)), CLUSTER, &[], 1).contains("where Hive counted")
    );
    assert!(adopt_copy(&copy(|_| Some(0)), CLUSTER, &[], 1).contains("write 2"));
    let arguments = ["adopt", "--plan", "plan.json", "--map-location", &format!("{CLUSTER}=copy")];
    crate::desk::assert_ended(
        &copy(Some).run(&arguments),
        0,
        &["note: shop.t: no directory holds"],
    );
}

#[test]
fn files_that_the_plan_could_list_must_be_there_or_be_compacted() {
    let dir = Dir::new();
    [1, 2].into_iter().for_each(|write_id| write(&dir, "hive/t", write_id));
    dir.events("hive/t/delta_0000002_0000002_0000/bucket_00001", &[insert((2, BUCKET_1, 0), "x")]);
    // Write 3 wrote nothing.
    save_plan(&dir, Table::at(format!("file:{}", dir.absolute("hive/t")), 3));
    let (old, lost) = (dir.absolute("hive"), "copy/t/delta_0000002_0000002_0000/bucket_00001");
    adopt_copy(dir.copy_in(&dir.path("hive"), "copy"), &old, &["--dry-run"], 0);

    fs::remove_file(dir.path(lost)).unwrap();
    assert!(adopt_copy(&dir, &old, &[], 1).contains(&format!("{lost} is missing")));
    dir.events(
        "copy/t/delta_0000001_0000002/bucket_00000",
        &[insert(id(1, 0), "1"), insert(id(2, 0), "2")],
    )
    .events("copy/t/delta_0000001_0000002/bucket_00001", &[insert((2, BUCKET_1, 0), "x")]);
    adopt_copy(&dir, &old, &["--table", "renamed"], 0);
    assert_eq!(dir.query("SELECT v FROM renamed ORDER BY v"), ["1", "2", "x"]);
    assert!(!dir.path("hive/t/_skep").exists());
}

#[test]
fn a_file_that_is_no_plan_is_refused() {
    let dir = Dir::new();
    dir.refuses(&["adopt", "--plan", "plan.json"], 1, &["cannot read plan.json"]);
    for (text, cause) in [
        ("[", "not a plan"),
        (r#"{"skep_plan":1}"#, "not a plan"),
        (r#"{"skep_plan":2}"#, "version 2"),
    ] {
        dir.file("plan.json", text).refuses(
            &["adopt", "--plan", "plan.json"],
            1,
            &["plan.json", cause],
        );
    }
    dir.file("plan.json", r#"{"skep_plan":1,"tables":[]}"#);
    dir.refuses(&["adopt", "shop.t", "--plan", "plan.json"], 1, &["has no table shop.t"]);
    assert_eq!(dir.names_in(""), ["plan.json"]);
}
