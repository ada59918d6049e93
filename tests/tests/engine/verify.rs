//! What verifying finds, and what it must not take for damage.

use std::sync::Arc;

use skep::{CompactionKind, DamageKind, ErrorKind, Format, internals};
use skep_core::{DirEntry, DirName, Kv};
use skep_testkit::{Op, Verdict};
use skep_txn::{CommitRequest, Scope, TableChange, WriteKind};

use crate::support::*;

fn findings(sim: &Sim) -> Vec<(DamageKind, String)> {
    sim.wh.verify().unwrap().findings.into_iter().map(|it| (it.kind, it.path)).collect()
}

#[test]
fn every_damaged_file_is_a_finding_of_its_own() {
    let sim = Sim::new();
    sim.table(of(Format::Orc).partition_by(["zone"]), &[&[1, 100], &[2], &[3]]);
    sim.wh.create_table("other", rows(&[]).schema_ref(), plain().location("/data")).unwrap();
    let sound = sim.wh.verify().unwrap();
    assert_eq!((sound.tables, sound.files, sound.findings.len()), (2, 4, 0));

    let unreadable = sim.file_in("zone=a/delta_3_3_0");
    let expected = [
        (DamageKind::Missing, sim.lose(sim.file_in("zone=a/delta_1_1_0"))),
        (DamageKind::Altered, sim.alter(sim.file_in("zone=a/delta_2_2_0"))),
        (DamageKind::Unreadable, unreadable.clone()),
        (
            DamageKind::Missing,
            sim.lose("/wh/default.db/t/zone=b/delta_0000001_0000001_0000/_orc_acid_version"),
        ),
        (DamageKind::Altered, sim.alter("/data/_skep/owner")),
    ];
    sim.fail(Verdict::Fail, move |io| io.op == Op::Read && io.path == unreadable);
    assert_eq!(findings(&sim), expected);
    assert_eq!(sim.wh.verify_table("other").unwrap().findings.len(), 1);
    assert_error(sim.wh.verify_table("nothing"), ErrorKind::NotFound, "no table");

    sim.wh.drop_table("t").unwrap();
    assert_eq!([(DamageKind::Missing, sim.lose("/data"))], findings(&sim)[..]);
}

#[test]
fn history_is_checked_until_it_expires() {
    let sim = Sim::new();
    let table = sim.wh.create_table("t", rows(&[]).schema_ref(), plain()).unwrap();
    table.append(rows(&[1])).unwrap();
    table.overwrite(rows(&[2])).unwrap();
    assert_eq!([(DamageKind::Altered, sim.alter(sim.file_in("delta_1_1_0")))], findings(&sim)[..]);
    sim.machine.advance(30 * DAY);
    assert_sound(&sim.wh);
}

#[test]
fn nothing_that_others_do_meanwhile_is_a_finding() {
    let sim = Sim::new();
    let table = sim.wh.create_table("t", rows(&[]).schema_ref(), plain()).unwrap();
    table.append(rows(&[1])).unwrap();
    table.overwrite(rows(&[2])).unwrap();
    let open = sim.wh.transaction().unwrap();
    open.table("t").unwrap().append(rows(&[3])).unwrap();
    let wh = sim.wh.clone();
    let verifying = sim.pause_at(Op::Open, move || assert_sound(&wh));
    open.commit().unwrap();
    table.compact(CompactionKind::Major).unwrap();
    sim.machine.advance(30 * DAY);
    sim.clean();
    sim.inner().drop_table(internals::table_id(&table), true).unwrap();
    verifying.finish();
    sim.clean();
    assert_eq!(sim.dirs(), [""; 0]);
}

#[test]
fn a_vacuum_that_has_begun_on_history_is_no_finding() {
    let sim = Sim::new();
    let table = sim.wh.create_table("t", rows(&[]).schema_ref(), plain()).unwrap();
    table.append(rows(&[1])).unwrap();
    table.overwrite(rows(&[2])).unwrap();
    let (upkeep, id) = (sim.upkeep(), internals::table_id(&table));
    let vacuum = sim.pause_at(Op::SyncDir, move || upkeep.cleaner.vacuum(id, Some(0)));
    assert_eq!(sim.dirs(), ["base_2"]);
    assert_sound(&sim.wh);
    vacuum.finish().unwrap();
}

#[test]
fn a_record_that_is_lost_or_altered_is_a_finding() {
    for (space, is_lost, detail) in [
        (b"V", true, "lost version 0"),
        (b"R", true, "lost the write set"),
        (b"V", false, "fails its checksum"),
    ] {
        let sim = Sim::new();
        delete(&sim.table(plain(), &[&[1, 2]]), 1);
        let kv = sim.machine.process();
        let (key, mut value) = kv.scan(space).unwrap().remove(0);
        value[2] ^= 1;
        kv.write(vec![(key, (!is_lost).then_some(value))]).unwrap();
        let found = sim.wh.verify().unwrap().findings;
        assert!(found.len() == 1 && found[0].detail.contains(detail), "{found:?}");
        assert_eq!(found[0].path, "/wh/_skep/metastore");
    }
}

/// Commits a directory again under a new write id, as only a faulty writer could.
fn commit_twice(sim: &Sim, dir: &str) {
    let (metastore, table) = (sim.metastore(), internals::table_id(&sim.wh.table("t").unwrap()));
    let mut known = metastore.inventory(table).unwrap().dirs.into_iter().map(|it| it.entry);
    let old = known.find(|it| short(&it.name.to_string()) == dir).unwrap();
    let txn = metastore.begin(metastore.session(), Scope::All).unwrap().txn;
    let id = metastore.allocate_write_id(txn, table).unwrap();
    let name = DirName { first: id, last: id, ..old.name };
    let (disk, from) = (sim.inner().dir.storage().clone(), sim.file_in(dir));
    let (file, to) =
        (disk.open(&from).unwrap(), from.replace(&old.name.to_string(), &name.to_string()));
    disk.create_dir(to.rsplit_once('/').unwrap().0).unwrap();
    let bytes = file.read(0..file.size()).unwrap();
    std::io::Write::write_all(&mut disk.create(&to).unwrap(), &bytes).unwrap();
    let change = TableChange {
        writes: [(id, WriteKind::Insert)].into(),
        dirs: vec![(String::new(), Arc::new(DirEntry { name, ..(*old).clone() }))],
        ..TableChange::default()
    };
    let tables = [(table, Arc::new(change))].into();
    metastore
        .commit(CommitRequest {
            txn,
            catalog: Vec::new(),
            tables,
            app: None,
            keys_checked: None,
            releases_pin: false,
            reads: Default::default(),
        })
        .unwrap();
}

#[test]
fn rows_that_contradict_each_other_are_a_finding_though_every_checksum_holds() {
    for (dir, detail) in
        [("delta_1_1_0", "is repeated"), ("delete_delta_2_2_0", "its records say 1")]
    {
        let sim = Sim::new();
        delete(&sim.table(plain(), &[&[1, 2, 3]]), 1);
        commit_twice(&sim, dir);
        let found = sim.wh.verify().unwrap().findings;
        assert!(found.len() == 1 && found[0].detail.contains(detail), "{found:?}");
        assert_eq!(found[0].kind, DamageKind::Inconsistent);
    }
}
