//! Whose a data root is. These warehouses have real metastores, since a copy is told by its files.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use skep::{CompactionKind, ErrorKind, Options, Result, Warehouse, WriteMode, internals};
use skep_metastore::Metastore;
use skep_storage::{AnyStorage, LocalStorage};
use skep_testkit::{Machine, Verdict};

use crate::support::*;

struct Place {
    dir: tempfile::TempDir,
    machine: Machine,
}

impl Place {
    /// With a closed warehouse `wh`, whose data root has a table `t` of two inserts.
    fn new() -> Self {
        let place = Self { dir: tempfile::tempdir().unwrap(), machine: Machine::default() };
        let wh = place.open_with("wh", quiet().data_root(LAKE)).unwrap();
        for id in [1, 2] {
            let options = plain().property("skep.history.retention", "0s");
            wh.write(rows(&[id]), "t", WriteMode::Append, options).unwrap();
        }
        place
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.dir.path().canonicalize().unwrap().join(name)
    }

    fn open_with(&self, name: &str, options: Options) -> Result<Warehouse> {
        let path = self.path(name).to_str().unwrap().to_owned();
        let metastore = Metastore::open(Path::new(&path), true, Duration::from_secs(10))?;
        let storage = Arc::new(AnyStorage::new(Arc::new(LocalStorage), self.machine.process()));
        let dir = internals::warehouse_dir(&metastore, path, storage, &options)?;
        internals::connect(metastore, dir, options)
    }

    fn open(&self, name: &str) -> Warehouse {
        self.open_with(name, quiet()).unwrap()
    }
}

fn create(wh: &Warehouse, name: &str) -> Result<String> {
    wh.create_table(name, rows(&[]).schema_ref(), plain())?.location()
}

fn claim(wh: &Warehouse) -> Result<String> {
    internals::connection(wh)?.claim_data_root()
}

#[test]
fn a_data_root_is_stored_and_cannot_be_changed_or_added_later() {
    let place = Place::new();
    let wh = place.open("wh");
    wh.create_database("shop").unwrap();
    assert_eq!(create(&wh, "shop.orders").unwrap(), "s3://lake/wh/shop.db/orders");
    place.open_with("wh", quiet().data_root("s3a://lake/wh/")).unwrap();
    let with_other = |name| place.open_with(name, quiet().data_root("s3://lake/other"));
    assert_error(with_other("wh"), ErrorKind::Invalid, "data root is s3://lake/wh");
    create(&place.open("local"), "t").unwrap();
    assert_error(with_other("local"), ErrorKind::Invalid, "chosen when a warehouse is created");
    assert_eq!(place.machine.objects_in("s3://lake/other"), [""; 0]);
}

#[test]
fn another_warehouse_gets_no_part_of_a_root_nor_one_around_it() {
    let place = Place::new();
    let before = place.machine.objects_in("s3://lake");
    let take = |name, root| place.open_with(name, quiet().data_root(root));
    for (root, cause) in [
        (LAKE, "belongs to the warehouse at"),
        ("s3://lake/wh/new.db", "lies in s3://lake/wh"),
        ("s3://lake", "must be empty"),
    ] {
        assert_error(take("second", root), ErrorKind::AlreadyExists, cause);
    }
    let inside = plain().location("s3://lake/wh/default.db/t/x");
    let created = place.open("third").create_table("x", rows(&[]).schema_ref(), inside);
    assert_error(created, ErrorKind::AlreadyExists, "lies in s3://lake/wh");
    fs::remove_dir_all(place.path("wh")).unwrap();
    assert_error(take("wh", LAKE), ErrorKind::AlreadyExists, "on another machine, or before");
    assert_eq!(place.machine.objects_in("s3://lake"), before);
    take("second", "s3://lake/wh-2").unwrap();
}

#[test]
fn a_copy_reads_and_changes_nothing_even_at_the_same_path_and_a_renamed_one_goes_on() {
    let place = Place::new();
    place.open("wh").table("t").unwrap().compact(CompactionKind::Minor).unwrap();
    fs::rename(place.path("wh"), place.path("moved")).unwrap();
    copy_dir(&place.path("moved"), &place.path("wh"));
    let (original, copy) = (place.open("moved"), place.open("wh"));
    create(&original, "newer").unwrap();
    original.table("t").unwrap().append(rows(&[3])).unwrap();

    let (before, table) = (place.machine.objects_in(LAKE), copy.table("t").unwrap());
    assert_eq!(ids(&table), [1, 2]);
    assert_error(
        table.append(rows(&[4])),
        ErrorKind::Invalid,
        "belongs to a table of the warehouse",
    );
    assert_error(table.compact(CompactionKind::Major), ErrorKind::Invalid, "belongs to");
    assert_error(create(&copy, "u"), ErrorKind::Invalid, "run `skep claim`");
    assert_error(claim(&copy), ErrorKind::Invalid, "was written after this record");
    assert!(internals::connection(&copy).unwrap().audit().unwrap().is_empty());
    copy.drop_table("t").unwrap();
    copy.maintain().unwrap();
    assert_eq!(place.machine.objects_in(LAKE), before);
    assert_eq!(ids(&original.table("t").unwrap()), [1, 2, 3]);
}

#[test]
fn a_copy_that_is_up_to_date_can_claim_the_root_from_the_original() {
    let place = Place::new();
    copy_dir(&place.path("wh"), &place.path("copy"));
    let (original, copy) = (place.open("wh"), place.open("copy"));
    assert_eq!(claim(&copy).unwrap(), LAKE);
    copy.table("t").unwrap().append(rows(&[3])).unwrap();
    create(&copy, "u").unwrap();
    assert_sound(&copy);
    assert_error(original.table("t").unwrap().append(rows(&[4])), ErrorKind::Invalid, "copy");
    assert_error(create(&original, "v"), ErrorKind::Invalid, "belongs to the warehouse");
}

#[test]
fn a_backup_is_a_local_warehouse_with_the_tables_and_the_trash() {
    let place = Place::new();
    let wh = place.open("wh");
    wh.write(rows(&[7]), "binned", WriteMode::Append, of(skep::Format::Orc)).unwrap();
    wh.drop_table("binned").unwrap();
    assert_error(wh.backup("s3://lake/backup"), ErrorKind::Invalid, "cannot be made in S3");
    assert_eq!(wh.backup(place.path("backup")).unwrap().tables, 2);

    let backup = quiet().connect(place.path("backup")).unwrap();
    backup.undrop_table("binned").unwrap();
    backup.table("t").unwrap().append(rows(&[3])).unwrap();
    backup.create_database("shop").unwrap();
    let found = ["t", "binned"].map(|name| ids(&backup.table(name).unwrap()));
    assert_eq!(found, [vec![1, 2, 3], vec![7]]);
    for name in ["u", "shop.u"] {
        assert!(Path::new(&create(&backup, name).unwrap()).starts_with(place.path("backup")));
    }
    assert_eq!(
        Path::new(&backup.table("t").unwrap().location().unwrap()),
        place.path("backup/default.db/t")
    );
    assert_sound(&backup);
}

#[test]
fn a_copy_with_a_new_data_root_has_all_its_tables_there_or_leaves_nothing() {
    let place = Place::new();
    let wh = place.open("local");
    for (name, options) in
        [("t", plain()), ("far", of(skep::Format::Orc).location(place.path("far")))]
    {
        wh.write(rows(&[1]), name, WriteMode::Append, options).unwrap();
    }
    wh.drop_table("t").unwrap();
    wh.write(rows(&[2]), "t", WriteMode::Append, plain()).unwrap();
    let copy_to =
        |root| internals::connection(&wh).unwrap().backup_with_root(&place.path("copy"), root);

    let before = place.machine.objects_in("s3://lake");
    assert_error(copy_to(LAKE), ErrorKind::AlreadyExists, "belongs to the warehouse");
    place.machine.intercept(|io| {
        if io.path.ends_with("bucket_00000") { Verdict::Fail } else { Verdict::Pass }
    });
    assert_error(copy_to("s3://lake/new"), ErrorKind::Io, "injected");
    place.machine.heal();
    assert_eq!(
        (place.machine.objects_in("s3://lake"), place.path("copy").exists()),
        (before, false)
    );

    assert_eq!(copy_to("s3://lake/new").unwrap().tables, 3);
    let copy = place.open("copy");
    copy.rename_table("t", "second").unwrap();
    copy.undrop_table("t").unwrap();
    for (name, first) in [("t", 1), ("second", 2), ("far", 1)] {
        let table = copy.table(name).unwrap();
        table.append(rows(&[9])).unwrap();
        assert_eq!(ids(&table), [first, 9]);
        assert!(table.location().unwrap().starts_with("s3://lake/new/"));
    }
    assert_eq!(create(&copy, "u").unwrap(), "s3://lake/new/default.db/u");
    assert!(internals::connection(&copy).unwrap().audit().unwrap().is_empty());
    assert_sound(&copy);
}
