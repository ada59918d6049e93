//! Tables at a user's location: what DROP leaves or purges, and creating them again.

use std::fs;

use arrow::datatypes::{DataType, Field};
use skep::CompactionKind::{Major, Minor};
use skep::{ErrorKind, Format, WriteMode, internals};

use crate::local::Local;
use crate::support::*;

#[test]
fn a_table_created_again_at_its_location_has_the_same_rows_in_any_warehouse() {
    let compactions = [None, Some(Minor), Some(Major)];
    for (format, compaction) in
        FORMATS.into_iter().flat_map(|it| compactions.map(|kind| (it, kind)))
    {
        let local = Local::new();
        let options = || local.at("t").format(format).partition_by(["zone"]);
        local.wh.write(rows(&[1, 2, 101]), "t", WriteMode::Error, options()).unwrap();
        let table = local.wh.table("t").unwrap();
        table.overwrite_partitions(rows(&[102, 103])).unwrap();
        local.wh.transaction().unwrap().table("t").unwrap().append(rows(&[66])).unwrap();
        assert_eq!((delete(&table, 1), set_qty(&table, 102, 5)), (1, 1));
        compaction.into_iter().for_each(|kind| table.compact(kind).unwrap());
        delete(&table, 103);
        let mut expected = with_row_ids(&table);
        local.wh.drop_table("t").unwrap();

        let other = quiet().connect(local.path("other")).unwrap();
        for (wh, id) in [(&other, 3), (&local.wh, 4)] {
            let again = wh.create_table("again", rows(&[]).schema_ref(), options()).unwrap();
            assert_eq!(with_row_ids(&again), expected, "{format} after {compaction:?}");
            again.append(rows(&[id])).unwrap();
            assert_eq!(set_qty(&again, 2, id), 1);
            expected = with_row_ids(&again);
            again.compact(Major).and_then(|()| wh.maintain()).unwrap();
            assert_eq!(with_row_ids(&again), expected);
            assert!(internals::connection(wh).unwrap().audit().unwrap().is_empty());
            wh.drop_table("again").unwrap();
        }
        assert_eq!(expected.len(), 4);
    }
}

#[test]
fn a_creation_that_rolls_back_leaves_the_folder_as_it_was() {
    let local = Local::new();
    local.table("t", local.at("t"), &[1, 2]).and_then(|_| local.wh.drop_table("t")).unwrap();
    let (before, txn) = (local.files("t"), local.wh.transaction().unwrap());
    let options = local.at("t").property("external.table.purge", "true");
    let again = txn.create_table("t", rows(&[]).schema_ref(), options).unwrap();
    delete(&again, 1);
    assert_eq!(ids(&again), [2]);
    txn.rollback().and_then(|()| local.wh.maintain()).unwrap();
    assert_eq!(local.files("t"), before);
    assert_eq!(ids(&local.table("t", local.at("t"), &[]).unwrap()), [1, 2]);
}

#[test]
fn a_folder_is_taken_again_only_as_the_table_that_it_holds() {
    let local = Local::new();
    let table = local.table("t", local.at("t"), &[1]).unwrap();
    table.add_columns([Field::new("note", DataType::Utf8, true)]).unwrap();
    let schema = table.schema().unwrap();
    let create = |options| local.wh.create_table("u", &schema, options);
    let reader = local.wh.transaction().unwrap();
    local.wh.drop_table("t").unwrap();
    assert_error(create(local.at("t")), ErrorKind::AlreadyExists, "which is still in use");
    drop(reader);

    assert_error(local.table("u", local.at("t"), &[]), ErrorKind::Invalid, "note STRING");
    assert_error(create(local.at("t").format(Format::Orc)), ErrorKind::Invalid, "format");
    assert_error(create(local.at("t").partition_by(["zone"])), ErrorKind::Invalid, "columns");
    local.rename("t/delta_0000001_0000001_0000", "t/delta_0000002_0000002_0000");
    assert_error(create(local.at("t")), ErrorKind::Damaged, "delta_0000001_0000001_0000");
    local.copy("t/delta_0000002_0000002_0000", "t/delta_0000001_0000001_0000");
    assert_error(create(local.at("t")), ErrorKind::Invalid, "its rows would be lost");
    local.remove("t/delta_0000002_0000002_0000");
    let manifest = fs::read(local.path("t/_skep/manifest")).unwrap();
    fs::write(local.path("t/_skep/manifest"), &manifest[..manifest.len() / 2]).unwrap();
    assert_error(create(local.at("t")), ErrorKind::Damaged, "t/_skep/manifest");
    fs::write(local.path("t/_skep/manifest"), manifest).unwrap();
    assert_eq!(contents(&create(local.at("t")).unwrap()), ["1 10 a NULL"]);

    let other = quiet().connect(local.path("other")).unwrap();
    assert_error(
        other.create_table("t", &schema, local.at("t")),
        ErrorKind::AlreadyExists,
        "drop that table first",
    );
}

#[test]
fn a_drop_keeps_an_external_tables_files_even_with_purge() {
    let local = Local::new();
    local.put("csv/a.csv");
    let tables = [local.csv_table("p", "csv", false), local.table("t", local.at("t"), &[1])];
    for table in tables {
        local.inner().drop_table(internals::table_id(&table.unwrap()), true).unwrap();
    }
    assert_error(local.wh.undrop_table("t"), ErrorKind::NotFound, "created again on its LOCATION");
    assert_eq!(local.files("csv"), ["a.csv"]);
    assert_eq!(
        local.files("t"),
        ["_skep/manifest", "delta_0000001_0000001_0000/bucket_00000.parquet"]
    );
    assert_eq!(ids(&local.csv_table("p", "csv", false).unwrap()), [7]);
}

#[test]
fn a_purging_table_takes_its_own_files_with_it_and_no_others() {
    let local = Local::new();
    for name in ["alone", "shared"] {
        let options =
            local.at(name).partition_by(["zone"]).property("external.table.purge", "true");
        let table = local.table(name, options, &[1, 101]).unwrap();
        delete(&table, 1);
        table.compact(Major).unwrap();
    }
    let theirs = ["notes.csv", "zone=a/delta_0000009_0000009_0000/x.csv", "zone=b/notes.csv"];
    theirs.iter().for_each(|file| local.put(&format!("shared/{file}")));
    ["alone", "shared"].into_iter().for_each(|name| local.wh.drop_table(name).unwrap());
    assert_eq!(
        (local.exists("alone"), local.files("shared")),
        (false, theirs.map(String::from).into())
    );
}

#[test]
fn a_purging_plain_table_takes_what_it_read_once_no_reader_needs_it() {
    let local = Local::new();
    let files = [
        "all/p=1/a.csv",
        "all/p=1/.a.csv.crc",
        "all/_SUCCESS",
        "some/a.csv",
        "some/_notes/b.csv",
        "one/a.csv",
        "one/b.csv",
    ];
    files.into_iter().for_each(|file| local.put(file));
    let tables = [("a", "all"), ("b", "some"), ("c", "one/a.csv")];
    tables.iter().for_each(|(name, at)| drop(local.csv_table(name, at, true).unwrap()));
    let reader = local.wh.transaction().unwrap();
    tables.iter().for_each(|(name, _)| local.wh.drop_table(name).unwrap());
    assert_eq!(ids(&reader.table("a").unwrap()), [7]);
    drop(reader);
    local.wh.maintain().unwrap();
    assert!(!local.exists("all") && local.findings().is_empty());
    assert_eq!([local.files("some"), local.files("one")], [["_notes/b.csv"], ["b.csv"]]);
}

#[test]
fn only_tables_that_just_read_may_share_a_folder_however_it_is_spelt() {
    let local = Local::new();
    local.put("csv/inner/a.csv");
    local
        .table("managed", plain(), &[1])
        .and_then(|_| local.table("t", local.at("data/t"), &[1]))
        .unwrap();
    local.wh.create_database("empty").unwrap();
    let reads = local.csv_table("p", "csv", false).unwrap();
    local.csv_table("q", "csv/inner", false).unwrap();
    local.link("link", "data/t");
    for (at, kind, cause) in [
        ("data", ErrorKind::AlreadyExists, "the table default.t"),
        ("data/t/", ErrorKind::AlreadyExists, "the table default.t"),
        ("link/new", ErrorKind::AlreadyExists, "the table default.t"),
        ("link/../t", ErrorKind::AlreadyExists, "the table default.t"),
        ("nowhere/../wh/default.db/managed/x", ErrorKind::AlreadyExists, "default.managed"),
        ("wh/empty.db", ErrorKind::AlreadyExists, "the database empty"),
        ("wh/_skep/trash", ErrorKind::Invalid, "the warehouse's own files"),
        ("wh", ErrorKind::Invalid, "the warehouse's own files"),
        ("wh/..", ErrorKind::Invalid, "the warehouse's own files"),
        ("other/_skep/metastore", ErrorKind::Invalid, "keeps for itself"),
    ] {
        assert_error(local.table("u", local.at(at), &[]), kind, cause);
        assert_error(local.csv_table("u", at, false), kind, cause);
        assert_error(local.set_location(&reads, at), kind, cause);
    }
    let refused =
        |outcome: skep::Result<()>| assert_error(outcome, ErrorKind::AlreadyExists, "overlaps");
    refused(local.table("u", local.at("csv/new"), &[]).map(drop));
    refused(local.csv_table("u", "csv/inner/a.csv", true).map(drop));
    refused(reads.set_properties([("external.table.purge", "true")]));
    let database = local.inner().create_database("d".into(), Some(&local.path("link/d")), |it| it);
    assert_error(database, ErrorKind::Invalid, "the table default.t");
    local.table("u", local.at("data/t2"), &[1]).unwrap();
}

#[test]
fn a_managed_table_keeps_clear_of_a_folder_that_a_table_or_a_database_has() {
    let local = Local::new();
    local.table("x", local.at("wh/default.db/t"), &[1]).unwrap();
    let at = local.path("wh/default.db/t-2/d");
    local.inner().create_database("d".into(), Some(&at), |it| it).unwrap();
    let table = local.table("t", plain(), &[2]).unwrap();
    assert_eq!(table.location().unwrap(), local.path("wh/default.db/t-3"));
}

#[test]
fn a_directory_that_a_newer_skep_owns_is_not_taken() {
    let local = Local::new();
    local.put("t/_skep/owner");
    fs::write(local.path("t/_skep/owner"), r#"{"version":2,"owners":[]}"#).unwrap();
    assert_error(local.table("t", local.at("t"), &[1]), ErrorKind::Invalid, "needs a newer Skep");
}
