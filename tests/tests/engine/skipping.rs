//! What a scan does not read: other partitions, other pages, and what the last scan has read.

use skep::filter::{self, Filter};
use skep::{CompactionKind, ErrorKind, Table};
use skep_testkit::Op;

use crate::support::*;

fn matching(table: &Table, filter: impl Filter + 'static) -> Vec<String> {
    lines(&table.scan().filter(filter).to_arrow().unwrap())
}

/// Three row groups in the order of their ids, with values that do not pack.
fn large(sim: &Sim) -> Table {
    let (table, count) = (sim.table(plain(), &[]), 300_000i64);
    let qty =
        longs((0..count).map(|id| id.wrapping_mul(0x1E37_79B9_7F4A_7C15).rotate_left(id as u32)));
    let zones = texts((0..count).map(|id| (id % 3 > 0).then_some("a")));
    table.append(batch([("id", longs(0..count)), ("qty", qty), ("zone", zones)])).unwrap();
    table
}

#[test]
fn a_lookup_reads_a_few_pages_and_finds_what_a_whole_scan_does() {
    let sim = Sim::new();
    let table = large(&sim);
    let edges = [0, 8191, 8192, 131_071, 131_072, 299_999];
    for is_compacted in [false, true] {
        for id in edges {
            let blind = filter::matching(["id"], move |rows| {
                filter::range("id", id - 1..=id + 1).mask(rows)
            });
            let (found, calls) =
                sim.machine.record(|| matching(&table, filter::range("id", id - 1..=id + 1)));
            assert!(!found.is_empty() && found == matching(&table, blind), "{id}");
            let read: u64 = calls.iter().filter(|io| io.op == Op::Read).map(|io| io.bytes).sum();
            assert!(
                id == 131_071 || id == 131_072 || read < sim.bytes_in("default.db/t") / 2,
                "{id}: {read}"
            );
            assert_eq!(set_qty(&table, id, id + i64::from(is_compacted)), 1);
        }
        table.compact(CompactionKind::Major).unwrap();
        sim.clean();
    }
    assert_eq!(matching(&table, filter::eq("id", 8192)), ["8192 8193 a"]);
}

#[test]
fn cached_deletes_serve_only_the_snapshots_that_see_them_all() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[&[1, 2, 3]]);
    table.set_properties([("skep.history.retention", "7d")]).unwrap();
    let first = table.delete(filter::eq("id", 1)).unwrap().version.unwrap();
    delete(&table, 2);
    table.compact(CompactionKind::Minor).unwrap();
    sim.clean();
    for _ in 0..2 {
        assert_eq!(ids(&table), [3]);
        assert_eq!(table.scan().version(first).count().unwrap(), 2);
    }
    let path = sim.lose(sim.file_in("delete_delta_1_3"));
    assert_error(table.count(), ErrorKind::Damaged, &path);
}

#[test]
fn a_new_table_in_a_dropped_ones_place_is_not_served_from_the_cache() {
    let sim = Sim::new();
    for (deleted, left) in [(1, 2), (2, 1)] {
        let table = sim.table(plain(), &[&[1, 2]]);
        delete(&table, deleted);
        assert_eq!((ids(&table), sim.dirs().len()), (vec![left], 2));
        sim.wh.drop_table("t").unwrap();
        sim.clean();
    }
}

#[test]
fn a_filter_that_names_partitions_sees_them_with_a_transactions_own_writes() {
    let sim = Sim::new();
    sim.table(by_zone(), &[&[1]]);
    let txn = sim.wh.transaction().unwrap();
    let table = txn.table("t").unwrap();
    table.append(rows(&[2, 100])).unwrap();
    assert_eq!(matching(&table, filter::eq("ZONE", "a")), ["1 10 a", "2 20 a"]);
    assert_eq!(
        matching(&table, filter::and(filter::range("id", 2..), filter::eq("zone", "b"))),
        ["100 1000 b"]
    );
    assert_eq!(
        matching(&table, filter::keys(batch([("zone", texts([Some("b"), Some("c"), None]))]))),
        ["100 1000 b"]
    );
    assert_eq!(matching(&table, filter::range("zone", "a"..="b")).len(), 3);
}
