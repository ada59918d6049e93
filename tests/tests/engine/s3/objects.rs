//! `Storage` itself on an object store.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use skep::ErrorKind;
use skep_core::Storage;
use skep_testkit::{Op, Verdict};

use super::{kinds, requests, storage};
use crate::support::*;

const MIB: usize = 1 << 20;
const FILE: &str = "s3://lake/d/f";

fn write(storage: &dyn Storage, path: &str, bytes: &[u8]) -> skep::Result<()> {
    let mut file = storage.create(path)?;
    file.write_all(bytes)?;
    file.finish()
}

fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = Vec::from_iter(0..=250).repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

fn names(storage: &dyn Storage, dir: &str) -> Vec<String> {
    storage.list(dir).unwrap().into_iter().map(|entry| entry.name).collect()
}

#[test]
fn a_large_file_goes_up_in_parts_and_comes_back_in_few_ranges() {
    let (sim, bytes) = (Sim::on_s3(), pattern(20 * MIB));
    let storage = storage(&sim);
    let made = requests(&sim, || write(&*storage, FILE, &bytes).unwrap());
    let parts = made.iter().filter(|io| io.op == Op::Write).map(|io| io.bytes as usize / MIB);
    assert_eq!(Vec::from_iter(parts), [8, 8, 4]);

    let (file, end) = (storage.open_sized(FILE, bytes.len() as u64).unwrap(), bytes.len());
    let reads = |ranges: &[(usize, usize)]| {
        let asked = Vec::from_iter(ranges.iter().map(|(start, end)| *start as u64..*end as u64));
        let expected = Vec::from_iter(ranges.iter().map(|(start, end)| &bytes[*start..*end]));
        let made = requests(&sim, || assert!(file.read_ranges(&asked).unwrap() == expected));
        Vec::from_iter(made.iter().map(|io| io.bytes as usize))
    };
    assert_eq!(reads(&[(end - 8, end)]), [128 << 10]);
    assert_eq!(reads(&[(end - 9000, end - 8), (5, 5)]), [0; 0]);
    assert_eq!(reads(&[(9 * MIB, 10 * MIB), (1000, 2000), (0, 10), (1500, 1600)]), [2000, MIB]);
    assert_eq!(reads(&[(0, end), (end - 1, end)]), [16 * MIB, 4 * MIB]);
    assert_error(file.read(0..end as u64 + 1), ErrorKind::Damaged, "ends before");

    storage.put_object(FILE, &bytes, true).unwrap();
    assert_error(file.read(0..1), ErrorKind::Conflict, "was replaced");
}

#[test]
fn a_file_that_fails_or_is_dropped_leaves_no_object_and_no_upload() {
    let (sim, bytes) = (Sim::on_s3(), pattern(9 * MIB));
    let storage = storage(&sim);
    storage.create(FILE).unwrap().write_all(&bytes).unwrap();
    for op in [Op::Create, Op::Write, Op::SyncFile] {
        sim.fail(Verdict::Fail, move |io| io.op == op);
        assert_error(write(&*storage, FILE, &bytes), ErrorKind::Io, FILE);
    }
    assert_eq!((sim.machine.uploads(), sim.machine.objects_in("s3://lake/d")), (vec![], vec![]));
}

#[test]
fn creating_again_succeeds_only_with_the_same_bytes() {
    let sim = Sim::on_s3();
    let storage = storage(&sim);
    assert_eq!(kinds(&requests(&sim, || write(&*storage, FILE, b"one").unwrap())), [Op::SyncFile]);
    write(&*storage, FILE, b"one").unwrap();
    for other in [&b"two"[..], b"", &pattern(9 * MIB)] {
        assert_error(write(&*storage, FILE, other), ErrorKind::AlreadyExists, FILE);
        assert_error(storage.put_object(FILE, other, false), ErrorKind::AlreadyExists, FILE);
    }
    assert_eq!(storage.read_whole(FILE).unwrap().unwrap(), b"one"[..]);
    assert_error(storage.rename(FILE, "/wh/f"), ErrorKind::Invalid, "S3 has no rename");
}

#[test]
fn staged_files_appear_together_or_not_at_all() {
    let sim = Sim::on_s3();
    for is_synced in [false, true] {
        let stage = storage(&sim).staged(FILE).unwrap();
        ["a/f", "b/f"]
            .iter()
            .for_each(|name| write(&*stage, &format!("s3://lake/d/{name}"), b"").unwrap());
        assert_eq!(
            (sim.machine.uploads().len(), sim.machine.objects_in("s3://lake/d").len()),
            (2, 0)
        );
        if is_synced {
            stage.sync_dir("s3://lake/d").unwrap();
        }
    }
    assert_eq!(sim.machine.objects_in("s3://lake/d"), ["a/f", "b/f"]);
    assert_eq!(sim.machine.uploads(), [""; 0]);
}

#[test]
fn a_listing_shows_what_replaces_a_directory_that_is_cleaned_meanwhile() {
    let sim = Sim::on_s3();
    let (machine, cleaner, lists) = (sim.machine.clone(), storage(&sim), AtomicUsize::new(0));
    cleaner.put_object("s3://lake/d/delta/f", b"rows", false).unwrap();
    sim.machine.intercept(move |io| {
        if io.op == Op::List && lists.fetch_add(1, Ordering::SeqCst) == 1 {
            machine.heal();
            cleaner.put_object("s3://lake/d/base/f", b"rows", false).unwrap();
            cleaner.remove_dir_all("s3://lake/d/delta").unwrap();
        }
        Verdict::Pass
    });
    assert_eq!(names(&*storage(&sim), "s3://lake/d"), ["base"]);
}

#[test]
fn a_directory_is_there_only_while_an_object_or_a_marker_is_under_it() {
    let sim = Sim::on_s3();
    let storage = storage(&sim);
    let put = |name: &str| storage.put_object(&format!("s3://lake/d{name}"), b"", false).unwrap();
    ["/gone/f", "/hadoop/", "/kept/.skep-folder", "/z/f", "-2/f"].into_iter().for_each(put);
    storage.remove_dir_all("s3://lake/d/gone").unwrap();
    assert_eq!(names(&*storage, "s3://lake/d"), ["hadoop", "kept", "z"]);
    assert_error(storage.list("s3://lake/d/gone"), ErrorKind::NotFound, "d/gone");
    // More than one page of keys.
    (0..1000).for_each(|number| put(&format!("/a/{number}")));
    assert_eq!(names(&*storage, "s3://lake/d"), ["a", "hadoop", "kept", "z"]);

    for (name, is_empty) in [("hadoop", true), ("kept", true), ("z", false)] {
        let dir = format!("s3://lake/d/{name}");
        assert_eq!(names(&*storage, &dir).is_empty(), is_empty);
        assert_eq!(
            (storage.remove_empty_dir(&dir), storage.exists(&dir)),
            (Ok(is_empty), Ok(!is_empty))
        );
    }
    put("/hadoop/");
    storage.remove_dir_all("s3://lake/d").unwrap();
    assert_eq!(names(&*storage, "s3://lake"), ["d-2", "wh"]);
}
