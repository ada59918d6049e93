//! Adoption, and the cleaning of adopted files, on a disk that fails and in an object store. What is
//! adopted and what is refused is tested through the program.

use std::io::Write;

use skep::{AdoptOptions, CompactionKind, ErrorKind, Format, Result, Table};
use skep_layout::TableDir;

use crate::crashes::at_every_step;
use crate::support::*;

const KEPT: [&str; 2] = [
    "{writeid: 0, bucketid: 536870912, rowid: 0} 1 10 a",
    "{writeid: 0, bucketid: 536870912, rowid: 1} 2 20 a",
];

/// Puts an original file and an aborted delta at `folder`.
fn with_hives_files(sim: Sim, folder: &str) -> Sim {
    let source = sim.table(of(Format::Orc).insert_only(), &[&[1, 2]]);
    let (inner, location) = (sim.inner(), source.location().unwrap());
    let file = inner.dir.table(&location).read_file("delta_0000001_0000001_0000/000000_0");
    let (bytes, storage) = (file.unwrap().unwrap(), inner.dir.storage());
    for dir in [format!("{folder}/delta_0000001_0000001_0000"), folder.into()] {
        inner.dir.create_dir(&dir).unwrap();
        let mut file = storage.create(&format!("{dir}/000000_0")).unwrap();
        file.write_all(&bytes).unwrap();
        file.finish().unwrap();
        storage.sync_dir(&dir).unwrap();
    }
    sim.wh.drop_table("t").unwrap();
    sim
}

fn adopt(sim: &Sim, folder: &str) -> Result<Table> {
    let options = AdoptOptions::new()
        .valid_write_ids("t:1:::1")
        .property("transactional_properties", "default")
        .property("skep.history.retention", "0s");
    sim.wh.adopt(folder, "t", options).and_then(|_| sim.wh.table("t"))
}

fn names_in(dir: &TableDir) -> Vec<String> {
    dir.list("").unwrap().unwrap().into_iter().map(|entry| entry.name).collect()
}

fn allow_cleaning(table: &Table) -> Result<()> {
    table.set_properties([("skep.clean.adopted", "true")])
}

#[test]
fn an_adoption_that_stops_anywhere_is_whole_or_can_be_run_again() {
    let check = |sim: &Sim, outcome: Result<()>| {
        let table = match (sim.wh.table("t"), outcome) {
            (Ok(table), _) => table,
            (Err(_), Err(_)) => adopt(sim, "/hive/t").unwrap(),
            (Err(error), Ok(())) => panic!("{error}"),
        };
        sim.wh.maintain().unwrap();
        assert_eq!(with_row_ids(&table), KEPT);
        let names = names_in(&sim.inner().dir.table("/hive/t"));
        assert_eq!(names, ["000000_0", "_skep", "delta_0000001_0000001_0000"]);
        assert_sound(&sim.wh);
    };
    let prepared = || with_hives_files(Sim::new(), "/hive/t");
    at_every_step(prepared, |sim| adopt(sim, "/hive/t").map(drop), check);
}

#[test]
fn cleaning_that_stops_anywhere_is_finished_later() {
    let prepared = || {
        let sim = with_hives_files(Sim::new(), "/hive/t");
        let table = adopt(&sim, "/hive/t").unwrap();
        table.compact(CompactionKind::Major).and_then(|_| allow_cleaning(&table)).unwrap();
        sim
    };
    let check = |sim: &Sim, _| {
        sim.wh.maintain().unwrap();
        assert_eq!(with_row_ids(&sim.wh.table("t").unwrap()), KEPT);
        assert_eq!(names_in(&sim.inner().dir.table("/hive/t")), ["_skep", "base_0000000"]);
    };
    at_every_step(prepared, |sim| sim.upkeep().cleaner.step().map(drop), check);
}

#[test]
fn a_reader_keeps_adopted_files_and_the_permission_can_be_taken_back() {
    for (sim, folder) in [(Sim::new(), "/hive/t"), (Sim::on_s3(), "s3://lake/hive/t")] {
        let mut sim = with_hives_files(sim, folder);
        let table = adopt(&sim, folder).unwrap();
        let has_original = |sim: &Sim| {
            sim.clean();
            names_in(&sim.inner().dir.table(folder)).contains(&"000000_0".into())
        };
        let reader = sim.wh.transaction().unwrap();
        assert_eq!(delete(&table, 2), 1);
        table.compact(CompactionKind::Major).and_then(|_| allow_cleaning(&table)).unwrap();
        assert!(has_original(&sim));
        assert_eq!(with_row_ids(&reader.table("t").unwrap()), KEPT);
        table.set_properties([("skep.clean.adopted", "false")]).unwrap();
        drop((reader, table));
        sim.reopen();
        assert!(has_original(&sim));

        let table = sim.wh.table("t").unwrap();
        allow_cleaning(&table).unwrap();
        assert!(!has_original(&sim));
        assert_eq!(with_row_ids(&table), KEPT[..1]);
        assert_error(adopt(&sim, folder), ErrorKind::AlreadyExists, "already exists");
        assert_sound(&sim.wh);
    }
}
