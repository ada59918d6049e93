//! Tables in an object store in memory. `model.rs` runs there too, and `sql/s3.rs` has the stories.

mod failures;
mod objects;
mod roots;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use skep::{CompactionKind, ErrorKind};
use skep_core::Storage;
use skep_testkit::{Io, Op, Verdict};

use crate::support::*;

const FOLDER: &str = "s3://lake/wh/default.db/t";

fn storage(sim: &Sim) -> Arc<dyn Storage> {
    sim.inner().dir.storage().clone()
}

/// The requests that `work` makes of the object store.
fn requests<T>(sim: &Sim, work: impl FnOnce() -> T) -> Vec<Io> {
    let (_, calls) = sim.machine.record(work);
    calls.into_iter().filter(|io| io.path.starts_with("s3://")).collect()
}

fn kinds(requests: &[Io]) -> Vec<Op> {
    requests.iter().map(|io| io.op).collect()
}

#[test]
fn a_small_commit_makes_three_requests_and_a_scan_one_for_each_small_file() {
    let sim = Sim::on_s3();
    let table = sim.table(by_zone(), &[&[1]]);
    let made = requests(&sim, || table.append(rows(&[2])).unwrap());
    assert_eq!(kinds(&made), [Op::Read, Op::List, Op::SyncFile]);
    let made = requests(&sim, || assert_eq!(ids(&table), [1, 2]));
    assert_eq!(kinds(&made), [Op::List, Op::Read, Op::Read]);
}

#[test]
fn a_scan_on_one_thread_has_several_files_and_delete_files_in_flight() {
    let sim = Sim::on_s3();
    let table = sim.table(plain(), &[&[1, 11], &[2, 12], &[3, 13], &[4, 14]]);
    (11..=14).for_each(|id| assert_eq!(delete(&table, id), 1));
    let asked = [(); 2].map(|()| AtomicUsize::new(0));
    sim.machine.intercept(move |io| {
        if io.op == Op::Read {
            let of_its_kind = &asked[usize::from(io.path.contains("delete_delta"))];
            of_its_kind.fetch_add(1, Ordering::SeqCst);
            until(|| of_its_kind.load(Ordering::SeqCst) == 4);
        }
        Verdict::Pass
    });
    assert_eq!(ids(&table), [1, 2, 3, 4]);
}

#[test]
fn a_write_to_many_partitions_holds_few_files_in_memory() {
    let sim = Sim::on_s3();
    let table = sim.table(plain().partition_by(["qty"]), &[]);
    // A file is begun just after its directory is listed, and is held until it is put.
    let made = requests(&sim, || table.append(rows(&Vec::from_iter(0..50))).unwrap());
    let held = made.iter().scan(0, |held, io| {
        *held += i32::from(io.op == Op::List) - i32::from(io.op == Op::SyncFile);
        Some(*held)
    });
    assert_eq!((held.max(), made.len()), (Some(4), 101));
}

#[test]
fn nothing_in_the_warehouses_own_directory_is_touched() {
    let sim = Sim::on_s3();
    let ((), calls) = sim.machine.record(|| {
        sim.wh.create_database("shop").unwrap();
        let table = sim.table(of(skep::Format::Orc), &[&[1], &[2]]);
        table.compact(CompactionKind::Major).unwrap();
        table.set_properties([("skep.history.retention", "24h")]).unwrap();
        sim.wh.drop_table("t").unwrap();
        sim.wh.undrop_table("t").unwrap();
        assert_sound(&sim.wh);
        assert!(sim.inner().audit().unwrap().is_empty());
        sim.wh.drop_table("t").unwrap();
        sim.machine.advance(2 * DAY);
        sim.clean();
    });
    assert_eq!(calls.iter().find(|io| io.path.starts_with('/')).map(|io| &io.path), None);
    assert_eq!(sim.machine.objects_in(LAKE), ["_skep/owner"]);
}

#[test]
fn a_dropped_table_waits_in_its_place_and_a_new_one_goes_beside_it() {
    let sim = Sim::on_s3();
    let table = sim.table(plain(), &[&[1]]);
    table.set_properties([("skep.history.retention", "24h")]).unwrap();
    sim.wh.drop_table("t").unwrap();
    assert_eq!(sim.table(plain(), &[&[2]]).location().unwrap(), format!("{FOLDER}-2"));
    assert!(sim.inner().audit().unwrap().is_empty());
    sim.wh.drop_table("t").unwrap();
    sim.wh.undrop_table("t").unwrap();
    let table = sim.wh.table("t").unwrap();
    assert_eq!((ids(&table), table.location().unwrap()), (vec![1], FOLDER.into()));
    assert_eq!(sim.machine.objects_in(&format!("{FOLDER}-2")), [""; 0]);
}

#[test]
fn a_missing_short_or_altered_object_is_damage_that_names_it() {
    let sim = Sim::on_s3();
    let (table, storage) = (sim.table(plain(), &[&[1]]), storage(&sim));
    let path = format!("{FOLDER}/delta_0000001_0000001_0000/bucket_00000.parquet");
    let bytes = storage.read_whole(&path).unwrap().unwrap();
    let flipped = Vec::from_iter(bytes.iter().map(|byte| byte ^ 1));
    for (bytes, cause) in
        [(&flipped[..], "fails its checksum"), (&bytes[1..], "has changed"), (&[], "has changed")]
    {
        storage.put_object(&path, bytes, true).unwrap();
        assert_error(table.scan().to_arrow(), ErrorKind::Damaged, &format!("{path} {cause}"));
    }
    storage.remove_file(&path).unwrap();
    assert_error(table.scan().to_arrow(), ErrorKind::Damaged, &format!("{path} is missing"));
    assert_eq!(sim.inner().audit().unwrap()[0].path, path);

    storage.remove_dir_all(FOLDER).unwrap();
    assert_error(table.append(rows(&[2])), ErrorKind::Damaged, "is missing; if it was moved");
    assert_eq!(sim.machine.objects_in(FOLDER), [""; 0]);
}

#[test]
fn a_write_never_takes_or_removes_a_directory_that_is_there() {
    let sim = Sim::on_s3();
    let table = sim.table(plain(), &[]);
    let theirs = |id| format!("delta_000000{id}_000000{id}_0000/bucket_00007.parquet");
    for id in [1, 2] {
        storage(&sim).put_object(&format!("{FOLDER}/{}", theirs(id)), b"theirs", false).unwrap();
    }
    assert_error(table.append(rows(&[1])), ErrorKind::Damaged, "already exists");
    sim.fail(Verdict::Fail, |io| io.op == Op::List && io.path.ends_with("_0000"));
    assert_error(table.append(rows(&[1])), ErrorKind::Io, "injected");
    sim.machine.heal();
    sim.clean();
    assert_eq!(sim.machine.objects_in(FOLDER), ["_skep/owner".into(), theirs(1), theirs(2)]);
}

#[test]
fn an_erasure_says_that_a_versioned_bucket_keeps_the_files() {
    let sim = Sim::on_s3();
    let table = sim.table(plain(), &[&[1]]);
    assert_eq!(table.vacuum(None).unwrap(), [""; 0]);
    sim.machine.turn_versioning_on();
    assert!(table.vacuum(None).unwrap()[0].contains("has versioning"));
}
