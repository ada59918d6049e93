//! Old versions and the change feed, where the model has no words for the case.

use std::time::{Duration, UNIX_EPOCH};

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, TimestampMicrosecondType};
use skep::CompactionKind::{Major, Minor};
use skep::ErrorKind::{Invalid, NotFound};
use skep::{Table, TableOptions, Upsert, filter, internals};
use skep_core::Clock;
use skep_testkit::{Loss, Op, Verdict};

use crate::rows::kept_versions;
use crate::support::*;

const NOTHING: Option<Duration> = Some(Duration::ZERO);

/// As [`Sim::table`], with the default retention.
pub(crate) fn keeping(sim: &Sim, options: TableOptions, inserts: &[&[i64]]) -> Table {
    let table = sim.wh.create_table("t", rows(&[]).schema_ref(), options).unwrap();
    inserts.iter().for_each(|ids| assert!(table.append(rows(ids)).is_ok()));
    table
}

pub(crate) fn at(table: &Table, version: u64) -> Vec<String> {
    lines(&table.scan().version(version).to_arrow().unwrap())
}

/// Without the times.
pub(crate) fn feed(table: &Table, from: u64, to: impl Into<Option<u64>>) -> Vec<String> {
    let mut changes = table.changes(from, to.into()).unwrap().to_arrow().unwrap();
    changes.remove_column(changes.num_columns() - 1);
    lines(&changes)
}

#[test]
fn a_time_names_the_last_version_at_or_before_it() {
    let sim = Sim::new();
    sim.machine.advance(1000);
    let (table, created) = (keeping(&sim, plain(), &[]), sim.machine.now());
    for id in [1, 2] {
        sim.machine.advance(1000);
        table.append(rows(&[id])).unwrap();
    }
    let count = |time| table.scan().timestamp(UNIX_EPOCH + Duration::from_millis(time)).count();
    let counts = [0, 999, 1000, 1999, 2000, DAY].map(|later| count(created + later).unwrap());
    assert_eq!(counts, [0, 0, 1, 1, 2, 2]);
    assert_error(count(created - 1), NotFound, "did not exist");
    assert_error(
        table.scan().timestamp(UNIX_EPOCH - Duration::from_secs(1)).count(),
        NotFound,
        "1969",
    );

    let changes = table.changes(2, None).unwrap().to_arrow().unwrap();
    let time = changes["_commit_timestamp"].as_primitive::<TimestampMicrosecondType>().value(0);
    assert_eq!(time as u64, (created + 2000) * 1000);
    table.vacuum(Some(Duration::from_millis(1))).unwrap();
    assert_error(count(created + 999), NotFound, "the oldest version kept is 1");
}

#[test]
fn an_insert_only_table_has_versions_and_a_feed_through_compactions() {
    for format in FORMATS {
        let sim = Sim::new();
        let table = keeping(&sim, of(format).insert_only(), &[&[1], &[2], &[3]]);
        table.compact(Minor).and_then(|()| table.compact(Major)).unwrap();
        table.overwrite(rows(&[4])).and_then(|_| table.restore(2)).unwrap();
        sim.clean();
        assert_eq!(at(&table, 2), ["1 10 a", "2 20 a"]);
        assert_eq!(contents(&table), at(&table, 2));
        let expected = [
            "1 10 a delete 4",
            "2 20 a delete 4",
            "3 30 a delete 4",
            "3 30 a insert 3",
            "4 40 a insert 4",
        ];
        assert_eq!(feed(&table, 3, 4), expected);
    }
}

#[test]
fn a_version_sees_the_commits_before_it_in_whatever_order_their_ids_were_taken() {
    let sim = Sim::new();
    let table = keeping(&sim, plain(), &[]);
    let slow = sim.wh.transaction().unwrap();
    slow.table("t").unwrap().append(rows(&[1])).unwrap();
    table.append(rows(&[2])).unwrap();
    slow.commit().unwrap();
    table.compact(Minor).unwrap();
    sim.clean();
    assert_eq!((sim.dirs(), at(&table, 1)), (vec!["delta_1_2".into()], vec!["2 20 a".into()]));
    assert_eq!(feed(&table, 0, None), ["1 10 a insert 2", "2 20 a insert 1"]);
}

#[test]
fn a_base_whose_inputs_were_vacuumed_is_kept_for_the_versions_after() {
    let sim = Sim::new();
    let table = keeping(&sim, plain(), &[&[1], &[2]]);
    table.compact(Major).and_then(|()| table.vacuum(NOTHING)).unwrap();
    delete(&table, 1);
    table.compact(Major).unwrap();
    sim.clean();
    assert_eq!(at(&table, 2), ["1 10 a", "2 20 a"]);
}

#[test]
fn a_version_that_was_current_for_long_is_read_from_the_base_made_meanwhile() {
    let sim = Sim::new();
    let table = keeping(&sim, plain(), &[&[1], &[2]]);
    table.compact(Major).unwrap();
    sim.machine.advance(30 * DAY);
    sim.clean();
    delete(&table, 1);
    table.compact(Major).unwrap();
    sim.clean();
    assert_eq!((at(&table, 2).len(), feed(&table, 3, 3)), (2, vec!["1 10 a delete 3".into()]));
}

#[test]
fn an_adopted_base_is_kept_for_history_though_its_inputs_are_not_here() {
    let sim = Sim::new();
    let options = || by_zone().location("/outside/t");
    keeping(&sim, options(), &[&[1, 101]]).compact(Major).unwrap();
    sim.wh.drop_table("t").unwrap();
    let txn = sim.wh.transaction().unwrap();
    let again = txn.create_table("t", rows(&[]).schema_ref(), options()).unwrap();
    again.overwrite_partitions(rows(&[2])).and_then(|_| txn.commit()).unwrap();
    let table = sim.wh.table("t").unwrap();
    delete(&table, 101);
    table.compact(Major).unwrap();
    sim.clean();
    assert_eq!(feed(&table, 0, 0), ["101 1010 b insert 0", "2 20 a insert 0"]);
}

#[test]
fn open_reads_of_the_past_keep_their_files_and_vacuum_says_so() {
    let sim = Sim::new();
    let table = keeping(&sim, plain(), &[&[1], &[2]]);
    table.overwrite(rows(&[3])).unwrap();
    let (old, changes) = (table.scan().version(1).read(), table.changes(3, None));
    let said = table.vacuum(NOTHING).unwrap();
    assert_eq!(said, ["a scan or a query that is still open keeps 2 directories"]);
    assert_error(table.scan().version(1).read(), NotFound, "the oldest version kept is 3");
    assert_eq!(lines(&old.unwrap().to_arrow().unwrap()), ["1 10 a"]);
    assert_eq!(changes.unwrap().to_arrow().unwrap().num_rows(), 3);
    sim.clean();
    assert_eq!(sim.dirs(), ["base_3"]);
}

#[test]
fn a_transaction_sees_the_history_up_to_its_snapshot_and_never_loses_its_own_version() {
    let sim = Sim::new();
    let table = keeping(&sim, plain(), &[&[1], &[2]]);
    let txn = sim.wh.transaction().unwrap();
    let within = txn.table("t").unwrap();
    delete(&table, 1);
    within.append(rows(&[9])).unwrap();
    assert_eq!((kept_versions(&within), feed(&within, 2, None).len()), (Ok(0..=2), 1));
    assert_error(within.scan().version(3).read(), NotFound, "its latest is 2");
    table.vacuum(NOTHING).unwrap();
    assert_eq!((kept_versions(&within), at(&within, 2).len()), (Ok(2..=2), 2));
    assert_error(within.changes(2, None), NotFound, "expired");

    let new = txn.create_table("new", rows(&[]).schema_ref(), plain()).unwrap();
    assert_error(new.history(), Invalid, "until it is committed");
}

#[test]
fn a_vacuum_that_is_cut_short_leaves_no_version_without_its_files() {
    let mut sim = Sim::new();
    let table = keeping(&sim, plain(), &[&[1], &[2]]);
    table.overwrite(rows(&[3])).unwrap();
    sim.fail(Verdict::Fail, |io| io.op == Op::Remove && io.path.contains("delta_0000002"));
    assert!(table.vacuum(NOTHING).is_err());
    sim.machine.heal();
    sim.crash(Loss { log: true, files: false });
    assert_eq!(kept_versions(&sim.wh.table("t").unwrap()), Ok(3..=3));
    sim.clean();
    assert_eq!(sim.dirs(), ["base_3"]);
}

#[test]
fn updates_in_a_transaction_stay_pairs_unless_it_takes_one_half_away() {
    let sim = Sim::new();
    let table = keeping(&sim, plain(), &[&[1, 2]]);
    let in_one = |work: &dyn Fn(&Table) -> u64| {
        let txn = sim.wh.transaction().unwrap();
        work(&txn.table("t").unwrap());
        let version = txn.commit().unwrap().version(&table).unwrap();
        feed(&table, version, version)
    };
    assert_eq!(
        in_one(&|t| set_qty(t, 1, 11) + set_qty(t, 1, 12) + delete(t, 2)),
        ["1 10 a update_preimage 2", "1 12 a update_postimage 2", "2 20 a delete 2"]
    );
    let insert = |t: &Table| t.append(rows(&[3])).unwrap().rows_inserted;
    assert_eq!(in_one(&|t| insert(t) + set_qty(t, 3, 31)), ["3 31 a insert 3"]);
    assert_eq!(in_one(&|t| set_qty(t, 1, 13) + delete(t, 1)), ["1 12 a delete 4"]);
}

#[test]
fn a_feed_spans_many_batches_and_refuses_a_table_that_has_its_columns() {
    for format in FORMATS {
        let sim = Sim::with(quiet().threads(2));
        let table = keeping(&sim, of(format), &[&Vec::from_iter(0..20_000)]);
        table.delete(filter::range("id", 8000..17_000)).unwrap();
        let changes = feed(&table, 1, 2);
        let deleted = Vec::from_iter(changes.iter().filter(|it| it.ends_with("delete 2")).cloned());
        assert_eq!((changes.len(), &deleted), (29_000, &feed(&table, 2, 2)));
        let mut ids = deleted.iter().map(|it| it.split(' ').next().unwrap().parse().unwrap());
        assert!(deleted.len() == 9000 && ids.all(|id| (8000..17_000).contains(&id)));

        table.add_columns([Field::new("_Commit_Version", DataType::Int64, true)]).unwrap();
        assert_error(table.changes(1, None), Invalid, "which the change feed needs");
    }
}

#[test]
fn two_weeks_of_changes_take_the_deltas_and_a_few_bases() {
    const EVERY: u64 = 10 * 60 * 1000;
    let sim = Sim::new();
    let table = keeping(&sim, plain(), &[&Vec::from_iter(0..1000)]);
    let dirs = || sim.metastore().inventory(internals::table_id(&table)).unwrap().dirs;
    for commit in 0..(14 * DAY / EVERY) as i64 {
        sim.machine.advance(EVERY);
        let change = batch([("id", longs([commit * 37 % 1000])), ("qty", longs([commit]))]);
        table.upsert(change, Upsert::on(["id"])).unwrap();
        if commit % 6 == 5 {
            table.compact(Major).unwrap();
            sim.clean();
        }
    }
    let kept = kept_versions(&table).unwrap();
    assert_eq!(kept.end() - kept.start(), 7 * DAY / EVERY);
    let size = |dir: &str| sim.bytes_in(&format!("default.db/t/{dir}"));
    let live: u64 = dirs().iter().filter(|dir| !dir.is_replaced).map(|dir| size(&dir.path())).sum();
    // Up to a third of the retention longer than the versions, and what the last base before had.
    let oldest_id = (kept.start() - 7 * DAY / 3 / EVERY - 20) as i64;
    let is_retained_delta = |dir: &&skep_txn::KnownDir| {
        dir.entry.name.kind != skep_core::DirKind::Base && dir.entry.name.last >= oldest_id
    };
    let deltas: u64 = dirs().iter().filter(is_retained_delta).map(|dir| size(&dir.path())).sum();
    assert!(size("") < 6 * live + deltas, "{} bytes, {live} live, {deltas} in deltas", size(""));
    assert_eq!(at(&table, *kept.start()).len(), 1000);
    assert_eq!(feed(&table, kept.start() + 1, None).len() as u64, 2 * 7 * DAY / EVERY);
}
