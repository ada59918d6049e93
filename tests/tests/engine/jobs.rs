//! Reads and writes that no one process sees through.

use std::time::Duration;

use skep::internals::{Part, ReadJob, TaskOutput, WriteJob, connection};
use skep::{CompactionKind, ErrorKind, TableOptions, filter};
use skep_reader::ScanRequest;
use skep_testkit::Loss;

use crate::support::*;

const LEASE: Duration = Duration::from_secs(60);

/// As another process would have it.
macro_rules! sent {
    ($type:ty, $value:expr) => {
        postcard::from_bytes::<$type>(&postcard::to_stdvec(&$value).unwrap()).unwrap()
    };
}

fn begin(sim: &Sim, overwrites: bool, options: TableOptions) -> WriteJob {
    let (planner, schema) = (sim.connect(quiet()), rows(&[]).schema());
    WriteJob::begin(&planner, "t", schema, overwrites, options, LEASE).unwrap()
}

fn task(sim: &Sim, job: &WriteJob, ids: &[i64]) -> skep::Result<TaskOutput> {
    let executor = connection(&sim.connect(quiet()))?;
    sent!(WriteJob, job).run_task(&executor, rows(ids).into())
}

fn pass(sim: &Sim, time: Duration) {
    sim.machine.advance(time.as_millis() as u64);
    sim.upkeep().check_heartbeats().unwrap();
}

#[test]
fn only_the_attempts_that_the_commit_names_count_and_the_others_are_cleaned() {
    for (format, overwrites) in FORMATS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let sim = Sim::new();
        let table = sim.table(of(format).clustered_by(["id"], 2), &[&[1]]);
        let job = begin(&sim, overwrites, TableOptions::new());
        let [first, _again, second, empty] =
            [&[2, 3][..], &[2, 3], &[4], &[]].map(|ids| task(&sim, &job, ids).unwrap());
        assert_eq!(ids(&table), [1]);
        let (before, twice) = (sim.dirs().len(), sent!(TaskOutput, second));
        job.commit(&sim.inner(), vec![first, second, twice, empty]).unwrap();
        let expected = if overwrites { &[2, 3, 4][..] } else { &[1, 2, 3, 4] };
        assert_eq!((&ids(&table)[..], table.version().unwrap()), (expected, 2));
        let aborted = if overwrites { ":4" } else { ":3" };
        assert!(table.valid_write_ids().unwrap().ends_with(aborted));
        sim.clean();
        assert!(
            sim.dirs().len() < before
                && !sim.dirs().contains(&format!("delta_{0}_{0}_0", &aborted[1..]))
        );
        table.compact(CompactionKind::Major).unwrap();
        assert_eq!(ids(&table), expected);
        assert_sound(&sim.wh);
    }
}

#[test]
fn a_job_creates_its_table_in_the_same_commit_or_not_at_all() {
    for commits in [false, true] {
        let sim = Sim::new();
        let job = begin(&sim, false, by_zone());
        let output = task(&sim, &job, &[1, 2]).unwrap();
        assert_error(sim.wh.table("t"), ErrorKind::NotFound, "t");
        let late = sent!(WriteJob, job);
        if commits {
            job.commit(&sim.inner(), vec![output]).unwrap();
            assert_eq!(ids(&sim.wh.table("t").unwrap()), [1, 2]);
        } else {
            job.abort(&sim.inner()).unwrap();
        }
        assert_error(task(&sim, &late, &[3]).map(drop), ErrorKind::Conflict, "transaction");
        late.abort(&sim.inner()).unwrap();
        sim.clean();
        assert_eq!(sim.wh.tables("default").unwrap().len(), usize::from(commits));
        assert!(sim.manager.transactions().unwrap().is_empty());
        assert_sound(&sim.wh);
    }
}

#[test]
fn the_cleaner_waits_for_an_attempt_that_is_still_writing_after_the_commit() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[&[1]]);
    let job = begin(&sim, false, TableOptions::new());
    let (straggler, mut job) = (sent!(WriteJob, job), Some(job));
    let batches = [Some(rows(&[2])), None].into_iter().filter_map(|batch| {
        if batch.is_none() {
            job.take().unwrap().commit(&sim.inner(), Vec::new()).unwrap();
            sim.clean();
            assert!(table.valid_write_ids().unwrap().ends_with(":2"));
        }
        batch.map(Ok)
    });
    straggler.run_task(&sim.inner(), skep::internals::frame(rows(&[]).schema(), batches)).unwrap();
    sim.clean();
    assert_eq!((sim.dirs(), ids(&table)), (vec!["delta_1_1_0".into()], vec![1]));
}

#[test]
fn a_job_outlives_the_processes_of_the_warehouse_but_not_its_lease() {
    let mut sim = Sim::new();
    sim.table(plain(), &[&[1]]);
    let job = begin(&sim, true, TableOptions::new());
    sim.crash(Loss { log: true, files: true });
    for _ in 0..3 {
        pass(&sim, LEASE * 2 / 3);
        task(&sim, &job, &[2]).unwrap();
    }
    let output = task(&sim, &job, &[2]).unwrap();
    pass(&sim, LEASE * 2);
    assert_error(
        job.commit(&sim.inner(), vec![output]),
        ErrorKind::Conflict,
        "longer than its lease",
    );
    sim.clean();
    assert_eq!(
        (sim.dirs(), ids(&sim.wh.table("t").unwrap())),
        (vec!["delta_1_1_0".into()], vec![1])
    );
}

#[test]
fn a_read_job_keeps_its_snapshot_until_its_lease_lapses() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[&[1, 2], &[3], &[4]]);
    delete(&table, 2);
    let job = ReadJob::begin(&sim.connect(quiet()).table("t").unwrap(), None, LEASE).unwrap();
    table.overwrite(rows(&[9])).unwrap();
    pass(&sim, LEASE / 2);
    sim.clean();
    let mut request = ScanRequest::default();
    request.add_filter(filter::range("id", ..4));
    let parts = Part::all_of(job.plan(&sim.inner(), &request).unwrap());
    let read = |part: &Part| job.read(&sim.inner(), sent!(Part, part), request.filter.clone());
    let batches = parts.iter().flat_map(|part| read(part).unwrap());
    assert_eq!(Vec::from_iter(batches.flat_map(|it| lines(&it.unwrap()))), ["1 10 a", "3 30 a"]);
    pass(&sim, LEASE * 2);
    sim.clean();
    assert_eq!(sim.dirs(), ["base_5"]);
    assert_error(read(&parts[0]), ErrorKind::Conflict, "longer than its lease");
}
