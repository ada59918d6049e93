//! Backups: one moment's, whole or absent, and durable.

use std::fs::{self, File};
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use skep::internals::{self, Vault};
use skep::{CompactionKind, ErrorKind, Format, Options, Result, Warehouse, WriteMode};
use skep_core::{Kv, KvBatch, Storage};
use skep_layout::WarehouseDir;
use skep_metastore::Metastore;
use skep_testkit::{Loss, Machine, Op, Verdict};
use skep_txn::Manager;

use crate::local::Local;
use crate::support::*;

/// Keeps a backup's records in one file of the machine in memory.
struct SimVault(Arc<dyn Storage>);

impl Vault for SimVault {
    fn lock(&self, _: &str) -> Result<Option<File>> {
        Ok(None)
    }

    fn create_metastore(&self, hidden: &str, records: KvBatch) -> Result<()> {
        let mut file = self.0.create(&format!("{hidden}/metastore"))?;
        file.write_all(&postcard::to_stdvec(&records).unwrap())?;
        file.finish()
    }
}

pub(crate) fn back_up(wh: &Warehouse) -> Result<skep::Backup> {
    let connection = internals::connection(wh)?;
    connection.backup("/backup", &SimVault(connection.dir.storage().clone()))
}

pub(crate) fn open_backup(sim: &Sim) -> Option<Warehouse> {
    let (disk, kv) = (sim.machine.process(), Machine::default().process());
    let file = disk.open("/backup/_skep/metastore").ok()?;
    kv.write(postcard::from_bytes(&file.read(0..file.size()).unwrap()).unwrap()).unwrap();
    let manager = Manager::open(kv, Arc::new(sim.machine.clone()), &|_| false).unwrap();
    let metastore = Metastore::attach(Arc::new(manager)).unwrap();
    internals::connect(metastore, WarehouseDir::new(disk, "/backup".into()), quiet()).ok()
}

#[track_caller]
fn assert_tidy(wh: &Warehouse) {
    assert_sound(wh);
    let connection = internals::connection(wh).unwrap();
    assert!(connection.audit().unwrap().is_empty(), "{:?}", connection.audit());
    assert!(connection.metastore.transactions().unwrap().is_empty());
}

/// `t` with history, the external `far`, and `binned` in the trash.
fn filled() -> Sim {
    let sim = Sim::new();
    let far = of(Format::Orc).location("/data/far");
    for (name, options) in [("t", plain()), ("far", far), ("binned", plain())] {
        sim.wh.write(rows(&[1, 2]), name, WriteMode::Error, options).unwrap();
    }
    sim.wh.table("t").unwrap().overwrite(rows(&[3])).unwrap();
    sim.wh.drop_table("binned").unwrap();
    sim
}

#[track_caller]
fn assert_filled(wh: &Warehouse) {
    assert_tidy(wh);
    wh.undrop_table("binned").unwrap();
    let found = ["t", "far", "binned"].map(|name| ids(&wh.table(name).unwrap()));
    assert_eq!(found, [vec![3], vec![1, 2], vec![1, 2]]);
}

#[test]
fn it_is_whole_or_absent_wherever_it_is_stopped_and_whole_once_it_returns() {
    let cases = [Loss::default(), Loss { log: true, files: true }]
        .map(|loss| [(loss, false), (loss, true)]);
    for (loss, dir_exists) in cases.into_iter().flatten() {
        for stop in 0.. {
            let (mut sim, calls) = (filled(), AtomicUsize::new(0));
            if dir_exists {
                sim.inner().dir.create_dir("/backup").unwrap();
            }
            sim.fail(Verdict::Fail, move |_| calls.fetch_add(1, Ordering::Relaxed) >= stop);
            let is_done = back_up(&sim.wh).is_ok();
            sim.crash(loss);
            match open_backup(&sim) {
                Some(backup) => assert_filled(&backup),
                None => {
                    assert!(!is_done && sim.machine.process().exists("/backup") == Ok(dir_exists))
                }
            }
            if is_done {
                break;
            }
        }
    }
}

#[test]
fn one_that_fails_leaves_nothing_and_holds_nothing_back() {
    let calls = {
        let sim = filled();
        sim.machine.record(|| back_up(&sim.wh).unwrap()).1
    };
    let on_files = |op| !matches!(op, Op::KvRead | Op::KvWrite | Op::KvSync);
    // The first few make the draft's directory, and the last follows its renaming.
    for stop in 4..calls.iter().filter(|io| on_files(io.op)).count() - 1 {
        let (sim, calls) = (filled(), AtomicUsize::new(0));
        sim.fail(Verdict::Fail, move |io| {
            on_files(io.op) && calls.fetch_add(1, Ordering::Relaxed) == stop
        });
        assert_error(back_up(&sim.wh), ErrorKind::Io, "injected");
        let names = sim.machine.process().list("/").unwrap().into_iter().map(|it| it.name);
        assert_eq!(Vec::from_iter(names), ["data", "wh"]);
        sim.machine.advance(30 * DAY);
        sim.clean();
        assert_eq!(sim.dirs(), ["base_2"]);
    }
}

#[test]
fn it_has_one_moment_whatever_is_committed_cleaned_or_moved_meanwhile() {
    let sim = filled();
    let (table, open) = (sim.wh.table("t").unwrap(), sim.wh.transaction().unwrap());
    open.table("t").unwrap().append(rows(&[4])).unwrap();
    open.create_table("new", rows(&[]).schema_ref(), plain()).unwrap();
    let compaction = sim.pause_compaction(&sim.wh.table("far").unwrap(), CompactionKind::Major);
    let wh = sim.wh.clone();
    let copying = sim.pause_at(Op::Open, move || back_up(&wh));

    open.commit().unwrap();
    compaction.finish().unwrap();
    table.compact(CompactionKind::Major).unwrap();
    sim.upkeep().cleaner.vacuum(internals::table_id(&table), Some(0)).unwrap();
    sim.inner().drop_table(internals::table_id(&table), true).unwrap();
    sim.wh.drop_table("far").unwrap();
    sim.wh.undrop_table("binned").unwrap();
    sim.clean();

    let copied = copying.finish().unwrap();
    assert_eq!((copied.tables, copied.files), (3, 4));
    let backup = open_backup(&sim).unwrap();
    assert_filled(&backup);
    assert_error(backup.table("new"), ErrorKind::NotFound, "no table");
    backup.table("t").unwrap().append(rows(&[5])).unwrap();
    backup.table("far").unwrap().compact(CompactionKind::Major).unwrap();
    sim.clean();
    assert_eq!(sim.dirs(), [""; 0]);
}

#[test]
fn damage_to_live_rows_stops_it_and_damage_to_history_or_the_trash_does_not() {
    let sim = filled();
    sim.alter(sim.file_in("delta_1_1_0"));
    sim.lose("/wh/_skep/trash/3/delta_0000001_0000001_0000");
    assert_eq!(back_up(&sim.wh).unwrap().files, 2);
    let backup = open_backup(&sim).unwrap();
    assert_tidy(&backup);
    assert_error(backup.undrop_table("binned"), ErrorKind::NotFound, "trash holds no");

    sim.lose("/backup");
    let altered = sim.alter(sim.file_in("base_2"));
    assert_error(back_up(&sim.wh), ErrorKind::Damaged, &altered);
    sim.lose("/wh/default.db/t");
    assert_error(back_up(&sim.wh), ErrorKind::Damaged, "/wh/default.db/t is missing");
    assert!(open_backup(&sim).is_none());
}

#[test]
fn it_needs_a_place_of_its_own() {
    let local = Local::new();
    local.table("t", local.at("data/t"), &[1]).unwrap();
    local.put("full/file.csv");
    local.link("alias", "data/t");
    for (path, kind, cause) in [
        ("wh", ErrorKind::Invalid, "is in the warehouse"),
        ("wh/copy", ErrorKind::Invalid, "is in the warehouse"),
        ("alias/copy", ErrorKind::Invalid, "the table default.t"),
        ("full", ErrorKind::AlreadyExists, "new or empty directory"),
        ("full/file.csv", ErrorKind::AlreadyExists, "new or empty directory"),
    ] {
        assert_error(local.wh.backup(local.path(path)), kind, cause);
    }
    assert_eq!(local.files("full"), ["file.csv"]);
}

#[test]
fn it_takes_over_from_one_that_was_killed_but_not_from_one_that_is_running() {
    let local = Local::new();
    local.table("t", local.at("data/t"), &[1]).unwrap();
    for (draft, path) in [("a/.copy.skep-backup.tmp", "a/copy"), ("b/.skep-backup.tmp", "b")] {
        local.put(&format!("{draft}/default.db/stale/file"));
        let running = File::open(local.path(draft)).unwrap();
        running.lock().unwrap();
        assert_error(local.wh.backup(local.path(path)), ErrorKind::Conflict, "another backup");
        running.unlock().unwrap();
        local.wh.backup(local.path(path)).unwrap();
        assert!(!local.exists(draft));
        assert_tidy(&quiet().create(false).connect(local.path(path)).unwrap());
    }
}

#[test]
fn each_backup_of_a_busy_warehouse_has_every_transaction_whole() {
    let (dir, done, committed) =
        (tempfile::tempdir().unwrap(), AtomicBool::new(false), AtomicUsize::new(0));
    let wh = Options::new().connect(dir.path().join("wh")).unwrap();
    let busy = |format| {
        let threshold = "compactorthreshold.hive.compactor.delta.num.threshold";
        of(format).property("skep.history.retention", "0s").property(threshold, "2")
    };
    let far = busy(Format::Orc).location(dir.path().join("far"));
    for (name, options) in [("near", busy(Format::Parquet)), ("far", far)] {
        wh.create_table(name, rows(&[]).schema_ref(), options).unwrap();
    }
    let made = std::thread::scope(|scope| {
        scope.spawn(|| {
            for id in (0..).take_while(|_| !done.load(Ordering::SeqCst)) {
                let txn = wh.transaction().unwrap();
                for name in ["near", "far"] {
                    txn.table(name).unwrap().append(rows(&[id])).unwrap();
                }
                txn.commit().unwrap();
                committed.fetch_add(1, Ordering::SeqCst);
            }
        });
        let made = Vec::from_iter((0..8).map(|round| {
            until(|| committed.load(Ordering::SeqCst) > 3 * round);
            let (path, before) =
                (dir.path().join(round.to_string()), committed.load(Ordering::SeqCst));
            wh.backup(&path).and_then(|_| Ok((path, before, wh.verify()?.findings)))
        }));
        done.store(true, Ordering::SeqCst);
        made
    });
    wh.close().unwrap();
    fs::remove_dir_all(dir.path().join("far")).unwrap();
    for (path, acknowledged, findings) in made.into_iter().map(Result::unwrap) {
        assert!(findings.is_empty(), "{findings:?}");
        let backup = quiet().create(false).connect(path).unwrap();
        assert_tidy(&backup);
        let [near, far] = ["near", "far"].map(|name| ids(&backup.table(name).unwrap()));
        assert!(
            near == far
                && near.len() >= acknowledged
                && near.iter().copied().eq(0..near.len() as i64)
        );
    }
}
