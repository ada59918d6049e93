//! Warehouses, databases and the life of a table.

use std::fs;
use std::path::Path;

use arrow::datatypes::{DataType, Field, Schema};
use skep::{CompactionKind, ErrorKind, Format, Options, TableOptions, WriteMode, filter};
use skep_testkit::{Op, Verdict};

use crate::support::*;

#[test]
fn names_ignore_case_and_keep_their_spelling() {
    let sim = Sim::new();
    sim.wh.create_database("Shop").unwrap();
    let table = sim
        .wh
        .create_table(
            "SHOP.`../Order.Lines`",
            batch([("guestId", longs([5]))]).schema_ref(),
            plain(),
        )
        .unwrap();
    sim.wh
        .table("shop.`../order.lines`")
        .unwrap()
        .append(batch([("GUESTID", longs([5]))]))
        .unwrap();
    assert_eq!(
        table.scan().columns(["guestid"]).to_arrow().unwrap(),
        batch([("guestId", longs([5]))])
    );
    assert_eq!(
        (sim.wh.databases().unwrap(), sim.wh.tables("shop").unwrap()),
        (vec!["default".into(), "Shop".into()], vec!["Shop.`../Order.Lines`".into()])
    );
    assert_eq!(table.location().unwrap(), "/wh/shop.db/%2E%2E%2Forder%2Elines");
}

#[test]
fn ddl_names_what_is_missing_or_in_the_way() {
    let sim = Sim::new();
    let create = |name| sim.wh.create_table(name, rows(&[]).schema_ref(), plain());
    assert_error(create("shop.t"), ErrorKind::NotFound, "no database shop");
    assert_error(sim.wh.table("t"), ErrorKind::NotFound, "no table default.t");
    sim.wh.create_database("shop").unwrap();
    assert_error(sim.wh.create_database("SHOP"), ErrorKind::AlreadyExists, "database SHOP");
    let table = create("shop.t").unwrap();
    assert_error(create("shop.T"), ErrorKind::AlreadyExists, "shop.t");
    assert_error(sim.wh.drop_database("shop"), ErrorKind::Invalid, "still holds the table t");
    assert_error(sim.wh.drop_database("default"), ErrorKind::Invalid, "cannot be dropped");
    sim.wh.drop_table("shop.t").unwrap();
    assert_error(table.count(), ErrorKind::NotFound, "dropped");
    sim.wh.drop_database("shop").unwrap();
    assert_eq!(sim.dirs_in(""), ["_skep/trash/1"]);
    sim.machine.advance(7 * DAY);
    sim.clean();
    assert_eq!((sim.wh.databases().unwrap(), sim.dirs_in("").len()), (vec!["default".into()], 0));
}

#[test]
fn of_two_transactions_that_create_one_name_the_first_to_commit_has_it() {
    let sim = Sim::new();
    let [first, second] = [1, 2].map(|id| {
        let txn = sim.wh.transaction().unwrap();
        txn.create_table("t", rows(&[]).schema_ref(), plain())
            .unwrap()
            .append(rows(&[id]))
            .unwrap();
        txn
    });
    second.commit().unwrap();
    assert_error(first.commit(), ErrorKind::AlreadyExists, "default.t");
    sim.clean();
    assert_eq!((ids(&sim.wh.table("t").unwrap()), sim.dirs_in("default.db").len()), (vec![2], 1));
}

#[test]
fn a_table_that_could_not_work_is_refused() {
    let sim = Sim::new();
    let price = Field::new("price", DataType::Decimal128(5, 2), true);
    let refuse = |extra: Field, options: TableOptions, cause| {
        let schema = Schema::new(vec![Field::new("id", DataType::Float64, true), extra]);
        assert_error(sim.wh.create_table("t", &schema, options), ErrorKind::Invalid, cause);
    };
    refuse(price.clone().with_name("ID"), plain(), "two columns named 'ID'");
    refuse(price.clone().with_name("row__id"), plain(), "hidden row id");
    refuse(price.clone().with_name(""), plain(), "cannot be a name");
    refuse(
        price.clone().with_data_type(DataType::Null),
        plain(),
        "column 'price': it holds only NULLs, and so has no type",
    );
    refuse(
        price.clone().with_data_type(DataType::Decimal256(40, 0)),
        plain(),
        "precision from 1 to 38",
    );
    refuse(
        (0..40).fold(price.clone(), |inner, _| Field::new_list("deep", inner, true)),
        plain(),
        "more than 32 deep",
    );
    for (options, cause) in [
        (plain().partition_by(["id"]), "it is a DOUBLE"),
        (plain().partition_by(["price", "PRICE"]), "named twice"),
        (plain().partition_by(["nope"]), "no column 'nope'"),
        (plain().clustered_by(["price"], 2), "cannot bucket by 'price'"),
        (plain().clustered_by(["id"], 4097), "1 to 4096 buckets"),
        (plain().property("transactional", "false"), "'transactional'='false'"),
        (plain().property("skep.history.retention", "a week"), "a duration such as"),
        (
            plain().property("delta.appendOnly", "true"),
            "'delta.appendOnly'='true': Skep does not support",
        ),
        (plain().property("delta.minReaderVersion", "2"), "only to a table created USING delta"),
        (plain().property("orc.compress", "zlib"), "format is parquet"),
        (of(Format::Orc).property("orc.compress", "lzo"), "none, snappy, zstd or zlib"),
    ] {
        refuse(price.clone(), options, cause);
    }
    assert_error(
        sim.wh.create_table("t", &Schema::new(vec![price]), plain().partition_by(["price"])),
        ErrorKind::Invalid,
        "not a partition column",
    );
    assert_eq!(sim.dirs_in(""), [""; 0]);
}

#[test]
fn an_added_column_is_null_in_old_rows_through_compaction_and_reopening() {
    for format in FORMATS {
        let mut sim = Sim::new();
        let table = sim.table(of(format).partition_by(["zone"]), &[&[1, 2]]);
        delete(&table, 1);
        assert_error(
            table.add_columns([Field::new("note", DataType::Utf8, false)]),
            ErrorKind::Invalid,
            "must be nullable",
        );
        table.add_columns([Field::new("note", DataType::Utf8, true)]).unwrap();
        table
            .append(batch([("id", longs([3])), ("note", texts(["x"])), ("zone", texts(["a"]))]))
            .unwrap();
        for _ in 0..2 {
            let table = sim.wh.table("t").unwrap();
            assert_eq!(contents(&table), ["2 20 NULL a", "3 NULL x a"]);
            assert_eq!(table.scan().filter(filter::eq("note", "x")).count(), Ok(1));
            table.compact(CompactionKind::Major).unwrap();
            sim.reopen();
        }
    }
}

#[test]
fn a_rename_moves_nothing_and_an_older_snapshot_keeps_the_old_name() {
    let mut sim = Sim::new();
    let table = sim.table(plain(), &[&[1]]);
    let before = sim.wh.transaction().unwrap();
    sim.wh.create_database("archive").unwrap();
    sim.wh.rename_table("t", "archive.old").unwrap();
    let new = sim.table(plain(), &[&[2]]);
    assert_error(sim.wh.rename_table("t", "archive.OLD"), ErrorKind::AlreadyExists, "archive.OLD");
    sim.clean();
    assert_eq!(
        (table.name().unwrap(), ids(&before.table("t").unwrap())),
        ("archive.old".into(), vec![1])
    );
    assert_eq!(
        [&table, &new].map(|table| table.location().unwrap()),
        ["/wh/default.db/t", "/wh/default.db/t-2"]
    );
    drop(before);
    sim.reopen();
    assert_eq!(["archive.old", "t"].map(|name| ids(&sim.wh.table(name).unwrap())), [[1], [2]]);
}

#[test]
fn properties_are_set_and_unset() {
    let sim = Sim::new();
    let table =
        sim.table(plain().property("Owner", "ana").property("NO_AUTO_COMPACTION", "true"), &[]);
    table.set_properties([("owner", "bo"), ("no_auto_compaction", "false")]).unwrap();
    table.unset_properties(["skep.history.retention"]).unwrap();
    assert_error(
        table.set_properties([("hive.exec.parallel", "true")]),
        ErrorKind::Invalid,
        "hive.exec.parallel",
    );
    assert_error(
        table.set_properties([("transactional_properties", "insert_only")]),
        ErrorKind::Invalid,
        "is fixed",
    );
    let properties: Vec<_> =
        table.properties().unwrap().iter().map(|(key, value)| format!("{key}={value}")).collect();
    assert_eq!(properties, ["Owner=ana", "no_auto_compaction=false", "owner=bo"]);
}

#[test]
fn every_spelling_of_a_path_is_one_warehouse_that_can_be_moved_once_closed() {
    let dir = tempfile::tempdir().unwrap();
    let path = |name: &str| dir.path().join(name);
    assert_error(
        Options::new().create(false).connect(path("wh")),
        ErrorKind::NotFound,
        "no warehouse at",
    );
    assert_error(skep::connect("s3://bucket/wh"), ErrorKind::Invalid, "is a URL");
    assert!(!path("wh").exists());
    let first = skep::connect(path("wh")).unwrap();
    std::os::unix::fs::symlink(path("wh"), path("link")).unwrap();
    for (id, spelling) in (1..).zip(["wh/", "./wh", "link", "other/../wh"]) {
        skep::connect(path(spelling))
            .unwrap()
            .write(rows(&[id]), "t", WriteMode::Append, plain())
            .unwrap();
    }
    let table = first.table("t").unwrap();
    let scan = table.scan().read().unwrap();
    first.close().unwrap();
    assert_error(table.count(), ErrorKind::Invalid, "the warehouse is closed");
    assert_eq!(scan.to_arrow().unwrap().num_rows(), 4);

    fs::rename(path("wh"), path("moved")).unwrap();
    assert_eq!(ids(&skep::connect(path("moved")).unwrap().table("t").unwrap()), [1, 2, 3, 4]);
}

#[test]
fn a_managed_table_does_not_take_a_directory_that_holds_someones_files() {
    let dir = tempfile::tempdir().unwrap();
    let theirs = dir.path().join("default.db/t/notes.txt");
    fs::create_dir_all(theirs.parent().unwrap()).and_then(|()| fs::write(&theirs, "mine")).unwrap();
    let wh = skep::connect(&dir).unwrap();
    wh.write(rows(&[1]), "t", WriteMode::Error, plain()).unwrap();
    wh.drop_table("t").and_then(|()| wh.maintain()).unwrap();
    assert!(theirs.exists() && !dir.path().join("default.db/t-2").exists());
}

#[test]
fn an_external_table_belongs_to_one_warehouse_and_keeps_the_users_own_files() {
    let dir = tempfile::tempdir().unwrap();
    let path = |name: &str| dir.path().join(name);
    let wh = quiet().connect(path("wh")).unwrap();
    let create = |name, at: &Path| {
        wh.write(
            rows(&[1]),
            name,
            WriteMode::Error,
            plain().location(at).property("skep.history.retention", "0s"),
        )
    };
    create("t", &path("data/t")).unwrap();
    assert_error(
        create("u", &path("data/t/inner")),
        ErrorKind::AlreadyExists,
        "overlaps the directory of the table default.t",
    );
    assert_error(create("u", &path("data")), ErrorKind::AlreadyExists, "the table default.t");
    fs::create_dir_all(path("full/inner")).unwrap();
    assert_error(create("u", &path("full")), ErrorKind::AlreadyExists, "needs an empty directory");
    assert_error(
        create("u", &path("data/../wh/_skep/u")),
        ErrorKind::Invalid,
        "overlaps the warehouse's own files",
    );

    let txn = wh.transaction().unwrap();
    txn.create_table("u", rows(&[]).schema_ref(), plain().location(path("data/u")))
        .unwrap()
        .append(rows(&[1]))
        .unwrap();
    fs::write(path("data/u/notes.txt"), "mine").unwrap();
    txn.rollback().and_then(|()| wh.maintain()).unwrap();
    assert_eq!(fs::read_dir(path("data/u")).unwrap().count(), 1);

    wh.table("t").unwrap().compact(CompactionKind::Major).unwrap();
    wh.close().unwrap();
    fs::rename(path("wh"), path("moved")).unwrap();
    let moved = quiet().connect(path("moved")).unwrap();
    let table = moved.table("t").unwrap();
    assert_eq!(ids(&table), [1]);
    assert_error(
        table.append(rows(&[2])),
        ErrorKind::Invalid,
        "belongs to a table of the warehouse at",
    );
    assert_error(moved.maintain(), ErrorKind::Invalid, "belongs to a table of the warehouse at");
    assert_eq!(fs::read_dir(path("data/t")).unwrap().count(), 3);
}

#[test]
fn a_write_never_removes_a_directory_that_it_did_not_create() {
    let dir = tempfile::tempdir().unwrap();
    let path = |name: &str| dir.path().join(name);
    let append = |id| {
        quiet().connect(path("wh"))?.write(
            rows(&[id]),
            "t",
            WriteMode::Append,
            plain().location(path("t")),
        )
    };
    append(1).unwrap();
    copy_dir(&path("wh"), &path("stale"));
    append(2).unwrap();
    fs::rename(path("wh"), path("original"))
        .and_then(|()| fs::rename(path("stale"), path("wh")))
        .unwrap();
    assert_error(append(3), ErrorKind::Damaged, "delta_0000002_0000002_0000 already exists");
    quiet().connect(path("wh")).unwrap().maintain().unwrap();
    assert_eq!(ids(&quiet().connect(path("original")).unwrap().table("t").unwrap()), [1, 2]);
}

#[test]
fn a_location_can_be_used_again_after_its_owner_file_could_not_be_written() {
    for failing in [Op::CreateDir, Op::Create, Op::Write] {
        let sim = Sim::new();
        let create =
            || sim.wh.create_table("t", rows(&[]).schema_ref(), plain().location("/elsewhere/t"));
        sim.fail(Verdict::Fail, move |io| io.op == failing);
        assert_error(create(), ErrorKind::Io, "injected");
        sim.machine.heal();
        create().unwrap().append(rows(&[1])).unwrap();
        sim.wh.maintain().unwrap();
    }
}

#[test]
fn a_drop_that_no_reader_holds_up_frees_the_directory_at_once() {
    let sim = Sim::new();
    sim.table(plain(), &[&[1]]);
    sim.wh.drop_table("t").unwrap();
    assert_eq!(sim.dirs_in(""), [""; 0]);
    sim.wh.transaction().unwrap().create_table("t", rows(&[]).schema_ref(), plain()).unwrap();
    assert_eq!(sim.table(plain(), &[]).location().unwrap(), "/wh/default.db/t");
}

#[test]
fn threads_that_each_write_first_to_a_new_table_all_succeed() {
    let sim = Sim::with(quiet().lock_wait(std::time::Duration::MAX));
    let wh = sim.wh.clone();
    let first =
        sim.pause_at(Op::Create, move || wh.write(rows(&[1]), "t", WriteMode::Append, plain()));
    std::thread::scope(|scope| {
        scope.spawn(|| sim.wh.write(rows(&[2]), "T", WriteMode::Append, plain()).unwrap());
        until(|| {
            sim.metastore().transactions().unwrap().iter().any(|txn| txn.waiting_for.is_some())
        });
        first.finish().unwrap();
    });
    assert_eq!(sim.dirs(), ["delta_1_1_0", "delta_2_2_0"]);
}
