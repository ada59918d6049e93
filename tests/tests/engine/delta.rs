//! Publishing a Delta log through failures, races and the passing of time. delta-rs reads a copy of the disk.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use skep::{CompactionKind, ErrorKind, Result, Table, TableOptions, internals};
use skep_core::{Storage, join};
use skep_delta::{Chore, Outcome};
use skep_testkit::{Loss, Op, Peer, Verdict};

use crate::crashes::at_every_step;
use crate::support::*;

const FOLDER: &str = "/wh/default.db/t";
const HOUR: u64 = DAY / 24;

static DELTA_RS: LazyLock<Peer> = LazyLock::new(|| Peer::delta_rs().unwrap());

/// The table `t`, which is published only when the test says so.
fn lake(options: TableOptions, inserts: &[&[i64]]) -> (Sim, Table) {
    let sim = Sim::new();
    internals::stop_background(&sim.wh).unwrap();
    let table = sim.table(options.delta(), inserts);
    (sim, table)
}

impl Sim {
    fn publish_with(&self, chore: Chore) -> Result<Outcome> {
        let table = internals::table_id(&self.wh.table("t")?);
        self.inner().publisher().publish(table, chore, Duration::ZERO)
    }

    #[track_caller]
    fn publish(&self) {
        assert_eq!(self.publish_with(Chore::Follow).unwrap().into_lag(), None);
    }

    fn names_in(&self, dir: &str) -> Vec<String> {
        let entries = self.machine.process().list(&join(FOLDER, dir)).unwrap_or_default();
        entries.into_iter().map(|entry| entry.name).collect()
    }

    fn export(&self, from: &str, to: &Path) {
        let disk = self.machine.process();
        std::fs::create_dir_all(to).unwrap();
        for entry in disk.list(from).unwrap() {
            let (from, to) = (join(from, &entry.name), to.join(&entry.name));
            match entry.is_dir {
                true => self.export(&from, &to),
                false => {
                    let bytes = disk.open(&from).unwrap().read(0..entry.size).unwrap();
                    std::fs::write(to, bytes).unwrap()
                }
            }
        }
    }

    /// The ids that delta-rs finds in a version, or in the last.
    #[track_caller]
    fn published_ids(&self, version: Option<&str>) -> Vec<i64> {
        let copy = tempfile::tempdir().unwrap();
        self.export(FOLDER, copy.path());
        let asked = Vec::from_iter(["SELECT id FROM t"].into_iter().chain(version));
        let lines = DELTA_RS.call("query", copy.path(), &asked).unwrap();
        let mut ids = Vec::from_iter(lines.iter().map(|id| id.parse::<i64>().unwrap()));
        ids.sort_unstable();
        ids
    }
}

fn kept_for(retention: &str) -> TableOptions {
    by_zone().property("delta.deletedFileRetentionDuration", retention)
}

/// Whatever became of a publisher, the log shows one of `either`, even after the files have been
/// compacted and cleaned behind its back. And the next one catches up and leaves nothing over.
fn assert_recovers(sim: &Sim, outcome: Result<()>, either: [&[i64]; 2]) {
    let table = sim.wh.table("t").unwrap();
    table.compact(CompactionKind::Major).unwrap();
    sim.clean();
    let has_log = sim.names_in("_delta_log").iter().any(|name| name.ends_with(".json"));
    let found = if has_log { sim.published_ids(None) } else { Vec::new() };
    assert!(found == either[1] || (outcome.is_err() && found == either[0]), "{found:?}");

    sim.publish();
    assert_sound(&sim.wh);
    assert_eq!(sim.publish_with(Chore::Vacuum(0)).unwrap().into_lag(), None);
    sim.clean();
    assert_eq!(sim.published_ids(None), either[1]);
    let left = (sim.names_in("_delta_log").len(), sim.names_in("_delta_vectors").len());
    assert_eq!(left, (3, 0));
    assert!(sim.dirs().iter().all(|dir| !dir.contains("/delta_")), "{:?}", sim.dirs());
}

#[test]
fn the_first_version_survives_a_failure_at_every_step() {
    at_every_step(
        || lake(kept_for("0s"), &[&[1, 2]]).0,
        |sim| sim.publish_with(Chore::Follow).map(drop),
        |sim, outcome| assert_recovers(sim, outcome, [&[], &[1, 2]]),
    );
}

#[test]
fn a_version_with_vectors_a_checkpoint_and_trimming_survives_a_failure_at_every_step() {
    let prepared = || {
        let (sim, table) = lake(kept_for("0s"), &[&[1, 2, 3]]);
        delete(&table, 1);
        sim.publish();
        table.append(rows(&[104])).unwrap();
        delete(&table, 2);
        sim
    };
    at_every_step(
        prepared,
        |sim| sim.publish_with(Chore::Vacuum(0)).map(drop),
        |sim, outcome| assert_recovers(sim, outcome, [&[2, 3], &[3, 104]]),
    );
}

#[test]
fn a_published_file_stays_until_its_removal_has_been_published_for_the_retention() {
    let (mut sim, table) = lake(plain(), &[&[1, 2]]);
    sim.publish();
    table.append(rows(&[3])).unwrap();
    table.compact(CompactionKind::Major).unwrap();
    let dirs = |sim: &Sim| {
        sim.clean();
        Vec::from_iter(sim.dirs().into_iter().filter(|dir| !dir.starts_with('_')))
    };
    // The second delta was never published, and the first one's removal has not been.
    sim.machine.advance(DAY);
    assert_eq!(dirs(&sim), ["base_2", "delta_1_1_0"]);
    sim.publish();
    sim.reopen();
    sim.machine.advance(HOUR - 1);
    assert_eq!(dirs(&sim), ["base_2", "delta_1_1_0"]);
    assert_eq!(sim.published_ids(Some("0")), [1, 2]);
    assert!(
        sim.metastore().compactions().unwrap()[0].state == skep_txn::CompactionState::Succeeded
    );
    sim.machine.advance(1);
    assert_eq!(dirs(&sim), ["base_2"]);
}

#[test]
fn one_publisher_writes_at_a_time_and_keeps_what_is_compacted_under_it() {
    for stop in [Op::Open, Op::Create] {
        let (sim, table) = lake(kept_for("0s"), &[&[1], &[2]]);
        let (connection, id) = (sim.inner(), internals::table_id(&table));
        let first = sim.pause_at(stop, move || {
            connection.publisher().publish(id, Chore::Follow, Duration::ZERO).map(Outcome::into_lag)
        });
        assert!(matches!(sim.publish_with(Chore::Follow), Ok(Outcome::Busy(_))));
        delete(&table, 1);
        table.compact(CompactionKind::Major).unwrap();
        sim.clean();
        assert_eq!(first.finish(), Ok(None));
        sim.clean();
        assert_eq!(sim.published_ids(None), [1, 2]);
        sim.publish();
        sim.clean();
        assert_eq!((sim.published_ids(None), sim.names_in("zone=a").len()), (vec![2], 1));
    }
}

#[test]
fn a_commit_that_another_writer_slips_in_is_not_overwritten() {
    let (sim, table) = lake(plain(), &[&[1]]);
    sim.publish();
    table.append(rows(&[2])).unwrap();
    let (connection, id) = (sim.inner(), internals::table_id(&table));
    let ours = sim.pause_at(Op::Rename, move || {
        connection.publisher().publish(id, Chore::Follow, Duration::ZERO)
    });
    let (disk, path) = (sim.machine.process(), format!("{FOLDER}/_delta_log/{:020}.json", 1));
    std::io::Write::write_all(&mut disk.create(&path).unwrap(), b"{}\n").unwrap();
    assert_error(ours.finish(), ErrorKind::Damaged, "1.json is another writer's commit");
    assert_eq!(disk.open(&path).unwrap().size(), 3);
}

#[test]
fn a_commit_whose_sync_has_not_finished_is_not_published() {
    let (mut sim, table) = lake(plain(), &[&[1]]);
    sim.publish();
    let commit = sim.pause_at(Op::KvSync, move || table.append(rows(&[2])));
    sim.publish();
    sim.fail(Verdict::Fail, |_| true);
    sim.machine.crash(Loss { log: true, files: false });
    assert!(commit.finish().is_err());
    sim.crash(Loss::default());
    assert_eq!((sim.published_ids(None), ids(&sim.wh.table("t").unwrap())), (vec![1], vec![1]));
}

#[test]
fn the_cost_of_a_version_does_not_grow_with_the_table() {
    let cost = |partitions: i64| {
        let (sim, table) = lake(TableOptions::new().partition_by(["id"]), &[]);
        table.append(rows(&Vec::from_iter((0..partitions).flat_map(|id| [id, id])))).unwrap();
        sim.publish();
        table.append(rows(&[1])).unwrap();
        sim.publish();
        table.append(rows(&[2])).unwrap();
        delete(&table, 3);
        let calls = sim.machine.record(|| sim.publish()).1;
        (calls.len(), calls.iter().map(|io| io.bytes).sum::<u64>() / 100)
    };
    assert_eq!(cost(5), cost(100));
}

#[test]
fn the_log_of_a_busy_table_stays_short() {
    let (sim, table) = lake(plain(), &[&Vec::from_iter(0..100)]);
    for id in 0..60 {
        set_qty(&table, id, 0);
        sim.publish();
        sim.auto_compact();
        sim.clean();
        sim.machine.advance(HOUR / 6);
    }
    // An hour's versions, and those back to the checkpoint before.
    let log = sim.names_in("_delta_log");
    assert_eq!((log.len(), &log[0][18..]), (23, "40.checkpoint.parquet"));
    assert!(sim.names_in("_delta_vectors").len() <= 20);
    assert_eq!(sim.published_ids(None), Vec::from_iter(0..100));
    assert_eq!(sim.published_ids(Some("54")), Vec::from_iter(0..100));
}

#[test]
fn a_long_log_is_not_listed_for_a_version_unless_it_has_been_stopped() {
    let (sim, table) = lake(plain(), &[&[1]]);
    let change = |to: u64| table.set_properties([("round", to.to_string())]).unwrap();
    let lists = || sim.machine.record(|| sim.publish()).1.iter().any(|io| io.op == Op::List);
    for version in 0..=210 {
        change(version);
        sim.publish();
    }
    change(211);
    assert!(!lists());

    change(212);
    let disk = sim.machine.process();
    let file = |version: u64, ending: &str| format!("{FOLDER}/_delta_log/{version:020}.{ending}");
    let compacted = file(0, &format!("{:020}.compacted.json", 212));
    for probed in ["json", "checkpoint.parquet", "crc"].map(|ending| file(212, ending)) {
        for path in [&probed, &compacted] {
            std::io::Write::write_all(&mut disk.create(path).unwrap(), b"{}\n").unwrap();
        }
        assert_error(sim.publish_with(Chore::Follow), ErrorKind::Damaged, "cover version 212");
        disk.remove_file(&probed).unwrap();
        assert_error(sim.publish_with(Chore::Follow), ErrorKind::Damaged, &compacted);
        disk.remove_file(&compacted).unwrap();
        disk.remove_file(&format!("{FOLDER}/_delta_log/.stopped")).unwrap();
    }
    drop(disk.create(&file(212, "crc")).unwrap());
    assert_error(sim.publish_with(Chore::Follow), ErrorKind::Damaged, "212.crc");
    disk.remove_file(&file(212, "crc")).unwrap();
    assert!(lists());
    change(213);
    assert!(!lists());
    assert_eq!(sim.published_ids(Some("213")), [1]);
}
