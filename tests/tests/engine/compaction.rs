//! What is compacted, when, and beside what.

use skep::{CompactionKind, ErrorKind, Format, Table, Transaction, internals};
use skep_compactor::Effort;
use skep_core::{DirKind, DirName, Storage};
use skep_testkit::{Loss, Op, Verdict};
use skep_txn::CompactionKind::{Major, Minor};
use skep_txn::{Claim, CompactionState, Merge, Scope};

use crate::support::*;

const COUNT_THRESHOLD: &str = "compactorthreshold.hive.compactor.delta.num.threshold";

fn append_each(table: &Table, ids: impl IntoIterator<Item = i64>) {
    ids.into_iter().for_each(|id| assert!(table.append(rows(&[id])).is_ok()));
}

fn open_writer(sim: &Sim, id: i64) -> Transaction {
    let txn = sim.wh.transaction().unwrap();
    txn.table("t").unwrap().append(rows(&[id])).unwrap();
    txn
}

fn compact_and_clean(sim: &Sim, table: &Table, kind: CompactionKind) -> Vec<String> {
    table.compact(kind).unwrap();
    sim.clean();
    sim.dirs()
}

/// Rows that no encoding shrinks below eight bytes each.
fn bulky(ids: std::ops::Range<i64>) -> arrow::array::RecordBatch {
    batch([
        ("id", longs(ids.clone())),
        (
            "qty",
            longs(
                ids.map(|id| (id + 1).wrapping_mul(0x5851_F42D_4C95_7F2D).rotate_left(id as u32)),
            ),
        ),
    ])
}

fn states(sim: &Sim) -> Vec<(CompactionKind, CompactionState)> {
    sim.metastore()
        .compactions()
        .unwrap()
        .iter()
        .map(|request| (request.kind, request.state))
        .collect()
}

fn dirs_to_read(sim: &Sim, table: &Table) -> usize {
    let pin = sim.manager.pin(sim.metastore().session(), Scope::All).unwrap();
    let snapshot = sim.manager.snapshot(pin, internals::table_id(table), None).unwrap();
    sim.manager.unpin(pin).unwrap();
    snapshot.partitions[0].dirs.len()
}

#[test]
fn compaction_and_cleaning_happen_by_default() {
    let dir = tempfile::tempdir().unwrap();
    let wh = skep::connect(&dir).unwrap();
    let table = wh.create_table("t", rows(&[]).schema_ref(), plain()).unwrap();
    append_each(&table, 1..=11);
    until(|| std::fs::read_dir(table.location().unwrap()).unwrap().count() == 1);
    assert_eq!(ids(&table), Vec::from_iter(1..=11));
}

#[test]
fn the_roles_hand_a_request_on_through_a_durable_queue() {
    let mut sim = Sim::new();
    let table = sim.table(plain(), &[]);
    append_each(&table, 1..=10);
    sim.auto_compact();
    assert_eq!(states(&sim), [], "Hive's threshold is strict");
    append_each(&table, [11]);
    assert!(sim.upkeep().initiator.step().unwrap());
    sim.reopen();
    assert_eq!(states(&sim), [(Minor, CompactionState::Initiated)]);
    sim.auto_compact();
    sim.crash(Loss { log: true, files: true });
    assert_eq!(
        (states(&sim), sim.dirs().len()),
        (vec![(Minor, CompactionState::ReadyForCleaning)], 12)
    );
    sim.clean();
    assert_eq!(
        (states(&sim), sim.dirs()),
        (vec![(Minor, CompactionState::Succeeded)], vec!["delta_1_11".into()])
    );
}

#[test]
fn hives_properties_set_the_thresholds_or_turn_it_off() {
    let after_three_inserts = |key, value| {
        let sim = Sim::new();
        sim.table(plain().property(key, value), &[&[1], &[2], &[3]]);
        sim.wh.maintain().unwrap();
        sim.dirs()
    };
    assert_eq!(after_three_inserts(COUNT_THRESHOLD, "2"), ["delta_1_3"]);
    assert_eq!(after_three_inserts(COUNT_THRESHOLD, "3").len(), 3);
    assert_eq!(
        after_three_inserts("compactorthreshold.hive.compactor.delta.pct.threshold", "1.9"),
        ["base_3"]
    );
    assert_eq!(
        after_three_inserts("compactorthreshold.hive.compactor.delta.pct.threshold", "2.1").len(),
        3
    );

    let sim = Sim::new();
    let table = sim.table(plain().property("NO_AUTO_COMPACTION", "TRUE"), &[]);
    append_each(&table, 1..=20);
    sim.wh.maintain().unwrap();
    assert_eq!(sim.dirs().len(), 20);
    assert_eq!(compact_and_clean(&sim, &table, Minor), ["delta_1_20"]);
}

#[test]
fn a_major_compaction_is_due_at_a_tenth_of_the_base_in_new_bytes_or_deleted_rows() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[]);
    let after = |written: skep::Result<skep::WriteResult>| {
        written.and_then(|_| sim.wh.maintain()).map(|()| sim.dirs()).unwrap()
    };
    after(table.append(bulky(0..300_000)));
    assert_eq!(after(table.append(bulky(0..18_000))).len(), 2);
    assert_eq!(after(table.append(bulky(0..18_000))), ["base_3"]);
    assert_eq!(after(table.delete(skep::filter::range("id", 100_000..124_000))).len(), 2);
    assert_eq!(after(table.delete(skep::filter::range("id", 124_000..136_000))), ["base_5"]);
}

#[test]
fn deltas_merge_in_tiers_and_a_small_base_is_left_alone() {
    let sim = Sim::new();
    let table = sim.table(
        plain().property("compactorthreshold.hive.compactor.delta.pct.threshold", "1e9"),
        &[],
    );
    let (mut loaded, mut rewritten, mut most_dirs) = (0, 0, 0);
    let written = |calls: Vec<skep_testkit::Io>| {
        calls.iter().filter(|io| io.op == Op::Write).map(|io| io.bytes).sum::<u64>()
    };
    for commit in 0..300 {
        loaded += written(
            sim.machine.record(|| table.append(bulky(commit * 500..(commit + 1) * 500)).unwrap()).1,
        );
        rewritten += written(sim.machine.record(|| sim.auto_compact()).1);
        most_dirs = most_dirs.max(dirs_to_read(&sim, &table));
    }
    // Merging all deltas at every eleventh would rewrite each byte 15 times.
    assert!(
        rewritten <= 3 * loaded && most_dirs <= 25,
        "{rewritten} of {loaded} bytes, {most_dirs} directories"
    );

    let sim = Sim::new();
    let table = sim.table(plain(), &[&[0]]);
    table.compact(Major).unwrap();
    (1..40).for_each(|qty| (set_qty(&table, 0, qty), sim.auto_compact()).1);
    assert_eq!(states(&sim).iter().filter(|(kind, _)| *kind == Major).count(), 1);
}

#[test]
fn only_a_major_compaction_stops_at_the_lowest_open_write_id() {
    for format in FORMATS {
        let sim = Sim::new();
        let table = sim.table(of(format), &[&[1], &[2]]);
        let writer = open_writer(&sim, 3);
        append_each(&table, [4]);
        drop(open_writer(&sim, 5));
        append_each(&table, [6]);
        // The first two deltas stay for the writer's own snapshot.
        let after_minor = ["delta_1_1_0", "delta_1_2", "delta_2_2_0", "delta_3_3_0", "delta_4_6"];
        assert_eq!(compact_and_clean(&sim, &table, Minor), after_minor);
        let after_major = ["base_2", "delta_1_1_0", "delta_2_2_0", "delta_3_3_0", "delta_4_6"];
        assert_eq!(compact_and_clean(&sim, &table, Major), after_major);
        writer.commit().unwrap();
        assert_eq!(ids(&table), [1, 2, 3, 4, 6]);
        assert_eq!(compact_and_clean(&sim, &table, Major), ["base_6"]);
        assert_eq!(compact_and_clean(&sim, &table, Major), ["base_6"]);
        assert_eq!(states(&sim).last(), Some(&(Major, CompactionState::Refused)));
    }
}

#[test]
fn a_minor_compaction_runs_beside_a_major_one_but_not_across_its_highest_id() {
    for format in FORMATS {
        let sim = Sim::new();
        let table = sim.table(of(format).property(COUNT_THRESHOLD, "2"), &[&[1], &[2], &[3]]);
        let major = sim.pause_compaction(&table, Major);
        assert_eq!(ids(&table), [1, 2, 3], "an empty output directory hides nothing");
        append_each(&table, [4, 5]);
        assert_eq!(delete(&table, 2), 1, "compaction conflicts with nothing");
        sim.auto_compact();
        major.finish().unwrap();
        sim.clean();
        assert_eq!(sim.dirs(), ["base_3", "delete_delta_4_6", "delta_4_6"]);
        assert_eq!(ids(&table), [1, 3, 4, 5]);
    }
}

#[test]
fn a_minor_compaction_does_not_cross_an_overwrite_and_gives_way_to_one() {
    for format in FORMATS {
        let sim = Sim::new();
        let table = sim.table(of(format), &[&[1], &[2]]);
        let minor = sim.pause_compaction(&table, Minor);
        table.overwrite(rows(&[3])).unwrap();
        append_each(&table, [4, 5]);
        minor.finish().unwrap();
        assert_eq!(compact_and_clean(&sim, &table, Minor), ["base_3", "delta_4_5"]);
        assert_eq!(ids(&table), [3, 4, 5]);
    }
}

#[test]
fn the_manager_refuses_a_plan_that_could_hide_a_write() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[&[1], &[2], &[3]]);
    let _writer = open_writer(&sim, 4);
    append_each(&table, [5]);
    let metastore = sim.metastore();
    metastore.enqueue(internals::table_id(&table), String::new(), Minor, true).unwrap();
    let job = metastore.claim(metastore.session(), Claim::Any).unwrap().unwrap();
    let plan = |inputs: &[i64], first, last| {
        let inputs =
            inputs.iter().map(|id| DirName::of_statement(DirKind::Delta, *id, 0)).collect();
        metastore.plan(
            job.begun.txn,
            vec![Merge { inputs, outputs: vec![DirName::spanning(DirKind::Delta, first, last)] }],
        )
    };
    assert_error(plan(&[3, 5], 3, 5), ErrorKind::Conflict, "still open");
    assert_error(plan(&[1, 3], 1, 3), ErrorKind::Conflict, "changed");
    assert_error(plan(&[1, 2, 3], 1, 2), ErrorKind::Invalid, "span");
    plan(&[1, 2], 1, 2).unwrap();
    assert_error(plan(&[2, 3], 2, 3), ErrorKind::Conflict, "changed");
}

#[test]
fn the_two_outputs_of_a_minor_compaction_become_visible_together() {
    let sim = Sim::new();
    let table = sim.table(of(Format::Orc), &[&[1, 2], &[3]]);
    delete(&table, 1);
    let (reader, disk) = (table.clone(), sim.machine.process());
    sim.machine.intercept(move |io| {
        if io.op == Op::Rename && io.path.contains("/delta_") {
            assert!(disk.list("/wh/default.db/t/delete_delta_0000001_0000003").is_ok());
            assert_eq!(ids(&reader), [2, 3], "with only the delete half in place");
        }
        Verdict::Pass
    });
    assert_eq!(compact_and_clean(&sim, &table, Minor), ["delete_delta_1_3", "delta_1_3"]);
    assert_eq!(ids(&table), [2, 3]);
}

#[test]
fn the_statements_of_one_write_id_are_merged_together() {
    let sim = Sim::new();
    let table = sim.table(plain().property(COUNT_THRESHOLD, "2"), &[]);
    let txn = sim.wh.transaction().unwrap();
    append_each(&txn.table("t").unwrap(), 1..=5);
    txn.commit().unwrap();
    sim.wh.maintain().unwrap();
    assert_eq!((sim.dirs(), ids(&table).len()), (vec!["delta_1_1".into()], 5));
}

#[test]
fn committers_help_before_a_partition_passes_200_directories_even_beside_idle_writers() {
    let sim = Sim::new();
    sim.table(plain(), &[]);
    let wh = sim.connect(quiet().background_compaction(true));
    let table = wh.table("t").unwrap();
    // The background threads are stopped, which leaves the committers on their own.
    internals::stop_background(&wh).unwrap();
    let mut idle = Vec::new();
    let most_dirs = (0..330).map(|id| {
        idle.extend((id % 8 == 0).then(|| open_writer(&sim, -1)));
        append_each(&table, [id]);
        dirs_to_read(&sim, &table)
    });
    assert!((100..=200).contains(&most_dirs.max().unwrap()));
    assert_eq!(ids(&table), Vec::from_iter(0..330));
}

#[test]
fn a_process_that_lives_for_one_statement_does_a_small_share_and_leaves_the_rest() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[]);
    let one_statement = |rows| {
        let wh = sim.connect(quiet().background_compaction(true));
        internals::stop_background(&wh).unwrap();
        wh.table("t").unwrap().append(rows).unwrap();
        wh.close().unwrap();
    };
    (0..2).for_each(|_| one_statement(bulky(0..300_000)));
    (0..30).for_each(|id| one_statement(rows(&[id])));
    assert!(sim.dirs().len() <= 12, "{:?}", sim.dirs());
    assert_eq!(states(&sim)[0], (Major, CompactionState::Initiated));
    sim.wh.maintain().unwrap();
    assert_eq!((sim.dirs(), table.count().unwrap()), (vec!["base_32".into()], 600_030));
}

#[test]
fn two_failures_in_a_row_pause_automatic_compaction() {
    let sim = Sim::new();
    let table = sim.table(plain().property(COUNT_THRESHOLD, "1"), &[&[1], &[2]]);
    sim.fail(Verdict::Fail, |io| io.op == Op::Create);
    assert_error(sim.wh.maintain(), ErrorKind::Io, "cannot compact default.t");
    assert_error(table.compact(Minor), ErrorKind::Io, "injected");
    sim.machine.heal();
    sim.wh.maintain().unwrap();
    assert_eq!((states(&sim), sim.dirs().len()), (vec![(Minor, CompactionState::Failed); 2], 2));
    sim.machine.advance(DAY);
    sim.wh.maintain().unwrap();
    assert_eq!(sim.dirs(), ["delta_1_2"]);
}

#[test]
fn a_compaction_that_keeps_killing_its_process_is_given_up() {
    let mut sim = Sim::new();
    sim.table(plain(), &[&[1], &[2]]);
    for expected in
        [CompactionState::Initiated, CompactionState::Initiated, CompactionState::Failed]
    {
        let paused = sim.pause_compaction(&sim.wh.table("t").unwrap(), Major);
        sim.crash(Loss { log: true, files: false });
        paused.finish().unwrap_err();
        assert_eq!(states(&sim), [(Major, expected)]);
    }
}

#[test]
fn minor_compactions_go_on_while_a_major_one_is_queued_or_one_by_hand_waits() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[&[0]]);
    let (upkeep, id) = (sim.upkeep(), internals::table_id(&table));
    let dirs_after_twelve_more = || {
        append_each(&table, 0..12);
        while upkeep.initiator.step().unwrap()
            || upkeep.worker.step(Claim::Kind(Minor), Effort::Full).unwrap()
        {}
        dirs_to_read(&sim, &table)
    };
    sim.metastore().enqueue(id, String::new(), Major, false).unwrap();
    assert_eq!(dirs_after_twelve_more(), 1);
    let major = sim.pause_compaction(&table, Major);
    sim.metastore().enqueue(id, String::new(), Minor, true).unwrap();
    assert_eq!(dirs_after_twelve_more(), 2);
    major.finish().unwrap();
}

#[test]
fn a_major_compaction_starts_below_a_running_minor_one() {
    let sim = Sim::new();
    let table = sim.table(
        plain().property("compactorthreshold.hive.compactor.delta.pct.threshold", "0"),
        &[&[1], &[2]],
    );
    table.compact(Minor).unwrap();
    append_each(&table, [3]);
    let writer = open_writer(&sim, 4);
    append_each(&table, [5, 6]);
    sim.auto_compact();
    let minor = sim.pause_compaction(&table, Minor);
    writer.commit().unwrap();
    sim.auto_compact();
    minor.finish().unwrap();
    sim.clean();
    assert_eq!((sim.dirs(), ids(&table).len()), (vec!["base_4".into(), "delta_5_6".into()], 6));
}

#[test]
fn work_that_is_due_outlives_a_crash_and_an_open_write_id_in_its_way() {
    let mut sim = Sim::new();
    append_each(&sim.table(plain(), &[]), 1..=11);
    sim.crash(Loss { log: true, files: true });
    sim.auto_compact();
    sim.clean();
    assert_eq!(sim.dirs(), ["delta_1_11"]);

    let table = sim.wh.table("t").unwrap();
    append_each(&table, 1..=5);
    let writer = open_writer(&sim, 0);
    append_each(&table, 1..=5);
    sim.auto_compact();
    assert_eq!(dirs_to_read(&sim, &table), 11);
    drop(writer);
    sim.auto_compact();
    assert_eq!(dirs_to_read(&sim, &table), 1);
}
