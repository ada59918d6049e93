//! Small files that ride in their commit records.

use skep::{CompactionKind, Format, Table, TableOptions, internals};
use skep_core::Storage;
use skep_testkit::{Loss, Op, Verdict};

use crate::backup::{back_up, open_backup};
use crate::support::*;

const POWER_CUT: Loss = Loss { log: true, files: true };

/// The rows 1 and 2, of which only the first version of 1 is on the disk.
fn with_redo(options: TableOptions) -> (Sim, Table) {
    let sim = Sim::new();
    let table = sim.table(options, &[&[1]]);
    internals::force_redo(&sim.wh).unwrap();
    table.append(rows(&[2])).unwrap();
    set_qty(&table, 1, 11);
    (sim, table)
}

#[track_caller]
fn assert_whole(sim: &Sim, dirs: usize) {
    assert_eq!(contents(&sim.wh.table("t").unwrap()), ["1 11 a", "2 20 a"]);
    assert_eq!(sim.dirs().len(), dirs, "{:?}", sim.dirs());
    assert_sound(&sim.wh);
    assert!(sim.inner().audit().unwrap().is_empty());
}

#[test]
fn such_a_commit_syncs_the_log_once_and_touches_no_file() {
    let (sim, table) = with_redo(plain());
    let (_, calls) = sim.machine.record(|| table.append(rows(&[3])).unwrap());
    let changes = calls.iter().map(|io| io.op).filter(|op| !matches!(op, Op::Exists | Op::KvRead));
    assert_eq!(Vec::from_iter(changes), [Op::KvWrite, Op::KvWrite, Op::KvWrite, Op::KvSync]);
}

#[test]
fn after_a_power_cut_it_is_read_at_once_and_the_cleaner_writes_its_files() {
    for options in [plain(), by_zone()] {
        let (mut sim, _) = with_redo(options);
        sim.crash(POWER_CUT);
        assert_whole(&sim, 1);
        assert!(
            sim.inner()
                .repair(internals::table_id(&sim.wh.table("t").unwrap()), true, &|| Ok(()))
                .unwrap()
                .is_empty()
        );
        sim.clean();
        sim.crash(POWER_CUT);
        assert_whole(&sim, 4);
    }
}

#[test]
fn its_files_are_written_in_time_and_are_then_what_counts() {
    let (sim, table) = with_redo(plain());
    sim.clean();
    assert_whole(&sim, 1);
    sim.machine.advance(5000);
    sim.clean();
    assert_whole(&sim, 4);
    let path = sim.alter(sim.file_in("delta_2_2_0"));
    assert_error(table.scan().to_arrow(), skep::ErrorKind::Damaged, &path);
}

#[test]
fn a_cleaner_that_fails_at_any_step_keeps_the_redo() {
    for op in [Op::CreateDir, Op::Create, Op::Write, Op::SyncFile, Op::SyncDir] {
        let (mut sim, _) = with_redo(plain());
        sim.fail(Verdict::Tear, move |io| io.op == op);
        assert!(sim.upkeep().write_redo(None).is_err(), "{op:?}");
        sim.machine.heal();
        assert_eq!(ids(&sim.wh.table("t").unwrap()), [1, 2]);
        sim.wh.maintain().unwrap();
        sim.wh.create_database("synced").unwrap();
        sim.crash(POWER_CUT);
        assert_whole(&sim, 4);
    }
}

#[test]
fn closing_writes_its_files() {
    let (mut sim, _) = with_redo(plain());
    sim.wh.clone().close().unwrap();
    sim.crash(POWER_CUT);
    assert_whole(&sim, 4);
}

#[test]
fn what_is_compacted_first_is_never_written() {
    let (sim, table) = with_redo(plain());
    table.compact(CompactionKind::Major).unwrap();
    let (_, calls) = sim.machine.record(|| sim.wh.maintain().unwrap());
    assert!(calls.iter().all(|io| io.op != Op::Create));
    assert_whole(&sim, 1);
}

#[test]
fn the_trash_and_a_backup_get_its_files() {
    let (mut sim, table) = with_redo(plain());
    table.set_properties([("skep.history.retention", "7d")]).unwrap();
    back_up(&sim.wh).unwrap();
    assert_eq!(contents(&open_backup(&sim).unwrap().table("t").unwrap()), ["1 11 a", "2 20 a"]);
    assert_eq!(sim.machine.process().list("/backup/default.db/t").unwrap().len(), 4);
    sim.wh.drop_table("t").unwrap();
    sim.clean();
    sim.crash(POWER_CUT);
    sim.wh.undrop_table("t").unwrap();
    assert_whole(&sim, 4);
}

#[test]
fn large_files_and_tables_that_others_read_have_none() {
    for options in [of(Format::Orc), plain().location("/data/t"), plain().delta()] {
        let (sim, table) = with_redo(options);
        let snapshot = sim.metastore().inventory(internals::table_id(&table)).unwrap();
        assert!(snapshot.dirs.iter().all(|dir| dir.entry.redo_bytes() == 0));
    }
    let (sim, table) = with_redo(plain());
    let scattered = (0..20_000i64).map(|id| id.wrapping_mul(0x9E37_79B9_7F4A) % (1 << 40));
    table.append(rows(&Vec::from_iter(scattered))).unwrap();
    assert_eq!(sim.dirs(), ["delta_1_1_0", "delta_4_4_0"]);
}

#[test]
fn a_table_moves_only_to_a_copy_that_has_its_redo_unless_its_directory_is_gone() {
    let (sim, table) = with_redo(plain());
    let (id, disk) = (internals::table_id(&table), sim.machine.process());
    let home = table.location().unwrap();
    let [first, copy] =
        [sim.file_in("delta_1_1_0"), sim.file_in("delta_1_1_0").replace(&home, "/copy")];
    for dir in ["/copy", copy.rsplit_once('/').unwrap().0] {
        disk.create_dir(dir).unwrap();
    }
    let bytes = disk.read_whole(&first).unwrap().unwrap();
    std::io::Write::write_all(&mut disk.create(&copy).unwrap(), &bytes).unwrap();
    assert_error(sim.inner().set_location(id, "/copy"), skep::ErrorKind::Damaged, "does not hold");
    assert_whole(&sim, 4);

    table.append(rows(&[3])).unwrap();
    disk.rename(&home, "/moved").unwrap();
    sim.inner().set_location(id, "/moved").unwrap();
    sim.upkeep().write_redo(None).unwrap();
    assert_eq!(ids(&table), [1, 2, 3]);
    assert_sound(&sim.wh);
}

#[test]
fn it_is_not_used_to_write_to_a_table_whose_directory_is_missing() {
    let local = crate::local::Local::new();
    let table = local.table("t", plain(), &[1]).unwrap();
    internals::force_redo(&local.wh).unwrap();
    local.rename("wh/default.db/t", "moved");
    assert_error(table.append(rows(&[2])), skep::ErrorKind::Damaged, "is missing; if it was moved");
}
