//! The real metastore's files: locked, torn and damaged.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use skep::{ErrorKind, WriteMode};
use skep_core::Kv;

use crate::support::*;

fn log_file(warehouse: &Path) -> PathBuf {
    let files =
        fs::read_dir(warehouse.join("_skep/metastore")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "log")).max().unwrap()
}

/// What a process killed after six commits and then many reads leaves, and where the reads begin
/// in its log.
fn killed() -> (tempfile::TempDir, usize) {
    let (live, image) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let wh = quiet().connect(&live).unwrap();
    (1..=6).for_each(|id| assert!(wh.write(rows(&[id]), "t", WriteMode::Append, plain()).is_ok()));
    let synced = fs::read(log_file(live.path())).unwrap().len();
    (0..50).for_each(|_| assert!(wh.table("t").unwrap().scan().read().is_ok()));
    copy_dir(live.path(), image.path());
    (image, synced)
}

#[test]
fn any_tear_in_the_unsynced_end_of_the_log_is_recovered_from() {
    let tears: [fn(&mut Vec<u8>, usize); 3] = [
        |log, at| log.truncate(at + 99),
        |log, at| log[at + 99..].fill(0),
        |log, at| log[at + 99..at + 600].fill(0xAB),
    ];
    for tear in tears {
        let (dir, synced) = killed();
        let mut log = fs::read(log_file(dir.path())).unwrap();
        tear(&mut log, synced);
        fs::write(log_file(dir.path()), log).unwrap();
        assert_eq!(ids(&skep::connect(&dir).unwrap().table("t").unwrap()), [1, 2, 3, 4, 5, 6]);
    }
}

#[test]
fn a_log_that_has_lost_a_commit_is_refused_and_left_as_it_is() {
    let (dir, synced) = killed();
    let path = log_file(dir.path());
    let good = fs::read(&path).unwrap();
    let flipped = [&good[..synced / 2], &[!good[synced / 2]], &good[synced / 2 + 1..]].concat();
    for bad in [Some(good[..synced / 2].to_vec()), Some(flipped), None] {
        bad.map_or_else(|| fs::remove_file(&path), |bad| fs::write(&path, bad)).unwrap();
        assert_error(skep::connect(&dir), ErrorKind::Damaged, "_skep/metastore");
    }
    fs::write(&path, good).unwrap();
    assert_eq!(ids(&skep::connect(&dir).unwrap().table("t").unwrap()).len(), 6);
}

#[test]
fn a_record_of_the_type_that_rocksdb_loops_on_is_refused_by_name() {
    let (dir, synced) = killed();
    let store = dir.path().join("_skep/metastore");
    let manifest = store.join(fs::read_to_string(store.join("CURRENT")).unwrap().trim());
    let second = 7 + usize::from(fs::read(&manifest).unwrap()[4]);
    for (path, at, rest) in [(manifest, second, usize::MAX), (log_file(dir.path()), synced, synced)]
    {
        let mut bytes = fs::read(&path).unwrap();
        bytes[at + 6] ^= 4;
        fs::write(&path, &bytes).unwrap();
        let name = path.file_name().unwrap().to_str().unwrap();
        let cause = format!("{name} has an unreadable record at byte {at}");
        assert_error(skep::connect(&dir), ErrorKind::Damaged, &cause);
        bytes[at + 6] ^= 4;
        bytes.truncate(rest);
        fs::write(&path, bytes).unwrap();
    }
    assert_eq!(ids(&skep::connect(&dir).unwrap().table("t").unwrap()).len(), 6);
}

#[test]
fn after_a_clean_close_any_one_file_can_be_lost_without_a_wrong_answer() {
    let (closed, _) = killed();
    skep::connect(&closed).unwrap().table("t").unwrap().append(rows(&[7])).unwrap();
    let files = fs::read_dir(closed.path().join("_skep/metastore")).unwrap();
    let files = files.map(|file| Path::new("metastore").join(file.unwrap().file_name()));
    for file in files.chain(["synced".into()]) {
        for cuts in [true, false] {
            let dir = tempfile::tempdir().unwrap();
            copy_dir(closed.path(), dir.path());
            let path = dir.path().join("_skep").join(&file);
            let bytes = fs::read(&path).unwrap();
            if cuts { fs::write(&path, &bytes[..bytes.len() / 2]) } else { fs::remove_file(&path) }
                .unwrap();
            match quiet().connect(&dir) {
                Ok(wh) => assert_eq!(ids(&wh.table("t").unwrap()).len(), 7, "{file:?}"),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Damaged, "{file:?}: {error}"),
            }
        }
    }
    fs::remove_dir_all(closed.path().join("_skep/metastore")).unwrap();
    assert_error(skep::connect(&closed), ErrorKind::Damaged, "metastore is missing");
}

#[test]
fn a_child_process_being_spawned_does_not_keep_the_warehouse_locked() {
    let (dir, done) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let reopened = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                Command::new("true").status().unwrap();
            }
        });
        let reopened = (0..40).try_for_each(|_| quiet().connect(&dir).map(drop));
        done.store(true, Ordering::Relaxed);
        reopened
    });
    assert_eq!(reopened, Ok(()));
}

#[test]
fn a_damaged_metastore_is_never_taken_for_a_new_one() {
    let dir = tempfile::tempdir().unwrap();
    skep::connect(&dir).unwrap().write(rows(&[1]), "t", WriteMode::Error, plain()).unwrap();
    fs::remove_file(dir.path().join("_skep/metastore/CURRENT")).unwrap();
    assert_error(skep::connect(&dir), ErrorKind::Damaged, "CURRENT");

    let sim = Sim::new();
    sim.table(plain(), &[&[1]]);
    let kv = sim.machine.process();
    let (key, mut value) = kv.scan(b"T").unwrap().remove(0);
    value[3] ^= 1;
    kv.write(vec![(key, Some(value))]).unwrap();
    let reopened =
        skep_txn::Manager::open(kv, std::sync::Arc::new(sim.machine.clone()), &|_| false);
    assert_error(reopened.map(drop), ErrorKind::Damaged, "fails its checksum");
}

#[test]
fn a_newer_log_beside_older_files_is_refused() {
    let (live, mixed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let append = |id| {
        let wh = quiet().connect(&live).unwrap();
        wh.write(rows(&[id]), "t", WriteMode::Append, plain()).map(|_| wh).unwrap()
    };
    drop(append(1));
    // What a slow copy, or a slow reader, gets while the owner changes.
    let first = append(2);
    copy_dir(live.path(), mixed.path());
    fs::remove_file(log_file(mixed.path())).unwrap();
    drop(first);
    let _second = append(3);
    let log = log_file(live.path());
    fs::copy(&log, mixed.path().join(log.strip_prefix(&live).unwrap())).unwrap();
    assert_error(skep::connect(&mixed), ErrorKind::Damaged, "with a gap");
}
