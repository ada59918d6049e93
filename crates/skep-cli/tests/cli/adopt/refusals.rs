//! What is not adopted, because the rows would be a guess or the table could not go on.

use super::*;

#[test]
fn without_a_list_only_what_cannot_be_aborted_is_adopted() {
    let rows = [insert(id(3, 0), "a")];
    for path in
        ["delta_0000003_0000003_0000/bucket_00000", "base_0000003/bucket_00000", "bucket_00000"]
    {
        Dir::new()
            .events(&format!("t/{path}"), &rows)
            .refuses_to_adopt(&[], &["--valid-write-ids", "'t:3'"]);
    }
    Dir::new().events("t/base_0000003_v0000009/bucket_00000", &rows).adopt(&[]).has(&["a"]);
}

#[test]
fn a_compaction_that_may_not_have_finished_needs_the_list_of_transactions() {
    let table = |compacted: &[Event]| {
        let dir = Dir::new();
        dir.events("t/delta_0000001_0000001_0000/bucket_00000", &[insert(id(1, 0), "a")])
            .events("t/delta_0000002_0000002_0000/bucket_00000", &[insert(id(2, 0), "b")])
            .events("t/base_0000002_v0000009/bucket_00000", compacted);
        dir
    };
    table(&[insert(id(1, 0), "a"), insert(id(2, 0), "b")]).adopt_at("t:2").has(&["a", "b"]);
    let dir = table(&[insert(id(1, 0), "a")]);
    dir.refuses_to_adopt(
        &["--valid-write-ids", "t:2"],
        &["base_0000002_v0000009", "whether that compaction"],
    );
    dir.adopt(&["--valid-write-ids", "t:2", "--valid-txns", "9:::9"]).sql(MAJOR).is_sound();
    assert_eq!(dir.query("SELECT v FROM t"), ["a", "b"]);
}

#[test]
fn deletes_of_rows_that_are_nowhere_show_that_files_are_missing() {
    let dir = Dir::new();
    dir.events("t/delta_0000001_0000001_0000/bucket_00000", &[insert(id(1, 0), "a")])
        .events("t/delete_delta_0000003_0000003_0000/bucket_00000", &[delete(id(2, 0), 3)]);
    dir.refuses_to_adopt(&["--valid-write-ids", "t:3"], &["missing", "write 2"]);
    dir.adopt(&["--valid-write-ids", "t:3", "--allow-missing"]).has(&["a"]).is_sound();
}

#[test]
fn a_folder_that_could_not_be_a_sound_table_is_left_as_it_is() {
    let (delta, list) = ("t/delta_1_1_0/bucket_00000", &["--valid-write-ids", "t:9"][..]);
    let one = || [insert(id(1, 0), "a")];
    let new = Dir::new;
    new().dir("t").refuses_to_adopt(&[], &["not a table"]);
    new().file("t/data.csv", "a,b").refuses_to_adopt(&[], &["data.csv", "neither ORC nor Parquet"]);
    new()
        .plain("t/a", &["a"])
        .file("t/b", parquet(&plain(&["b"])))
        .refuses_to_adopt(&[], &["one format"]);
    new().plain("t/a", &["a"]).file("t/.hoodie/x", "").refuses_to_adopt(&[], &["Hudi"]);
    new().file("t/a", &orc(&[plain(&["a"])])[..20]).refuses_to_adopt(&[], &["t/a"]);
    new()
        .events(delta, &[insert(id(1, 1), "a"), insert(id(1, 0), "b")])
        .refuses_to_adopt(list, &[delta, "out of order"]);
    new()
        .events(delta, &one())
        .events("t/delta_1_1_1/bucket_00000", &one())
        .refuses_to_adopt(list, &["same id"]);
    new()
        .events(delta, &one())
        .refuses_to_adopt(&["--valid-write-ids", "t:9000000000000000000"], &["no room"]);
    let insert_only = [list, &["--property", "transactional_properties=insert_only"]].concat();
    new().events(delta, &one()).refuses_to_adopt(&insert_only, &["cannot be insert-only"]);

    let numbers = [list, &["--partition-columns", "p INT"]].concat();
    new().plain("t/p=x/a", &["a"]).refuses_to_adopt(&numbers, &["p=x", "'p'"]);
    new().plain("t/q=1/a", &["a"]).refuses_to_adopt(&numbers, &["not partitioned by 'p'"]);
    new()
        .plain("t/p=1/a", &["a"])
        .plain("t/p=01/a", &["b"])
        .refuses_to_adopt(&numbers, &["one partition"]);
    new()
        .events("t/p=01/delta_1_1_0/bucket_00000", &one())
        .refuses_to_adopt(&numbers, &["Hive would not find"]);
}

#[test]
fn a_later_compaction_may_not_have_the_name_of_skeps_next() {
    let rows = [insert(id(1, 0), "a"), insert(id(2, 0), "committed later"), insert(id(3, 0), "c")];
    let dir = Dir::new();
    dir.events("t/base_0000001/bucket_00000", &rows[..1])
        .events("t/delta_0000003_0000003_0000/bucket_00000", &rows[2..])
        .events("t/base_0000003/bucket_00000", &rows)
        .refuses_to_adopt(
            &["--valid-write-ids", "t:3:2:2:"],
            &["base_0000003", "newer than the snapshot"],
        );
}

#[test]
fn a_name_or_a_folder_is_taken_only_once() {
    let dir = Dir::new();
    dir.plain("t/000000_0", &["a"]).plain("u/000000_0", &["b"]).adopt(&[]);
    dir.refuses(&["adopt", "u", "--table", "T"], 1, &["already exists"]);
    dir.refuses(&["adopt", "t", "--table", "u"], 1, &["overlaps"]);
    dir.refuses(
        &["--warehouse", "other", "adopt", "t", "--table", "t"],
        1,
        &["belongs to a table"],
    );
    dir.refuses(&["adopt", "nowhere", "--table", "u"], 1, &["nowhere does not exist"]);
    dir.has(&["a"]);
}

#[test]
fn flags_that_contradict_each_other_are_wrong_usage() {
    let dir = Dir::new();
    for arguments in [
        "t",
        "--table t",
        "t --table t --map-location a=b",
        "t --table t --buckets 2",
        "--database d",
        "--metastore M",
        "t --metastore M --valid-write-ids t:1",
        "t --metastore M --database d",
        "t --metastore M --save-plan p --dry-run",
        "--plan p --metastore M",
        "--plan p --save-plan q",
        "--plan p --database d",
        "--plan p --map-location a",
    ] {
        dir.refuses(
            &Vec::from_iter(["adopt"].into_iter().chain(arguments.split(' '))),
            2,
            &["error: "],
        );
    }
    assert!(dir.names_in("").is_empty());
}

#[test]
fn the_guide_has_every_flag() {
    let (guide, help) =
        (include_str!("../../../../../docs/adopt.md"), success(Dir::new().run(&["adopt", "-h"])));
    let lines = help.split("Global options").next().unwrap().lines();
    let flags =
        Vec::from_iter(lines.filter_map(|line| line.split_whitespace().next()?.strip_prefix("--")));
    assert!(flags.contains(&"dry-run"), "{help}");
    flags.iter().for_each(|flag| assert!(guide.contains(&format!("`--{flag}")), "{flag}"));
}
