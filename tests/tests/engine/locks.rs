//! Locks, heartbeats and recovery.

use std::sync::Arc;
use std::time::Duration;

use skep::{CompactionKind, ErrorKind, Result, internals};
use skep_core::{TableDef, TxnId};
use skep_testkit::{Loss, Op};
use skep_txn::LockKind::{self, Exclusive, ExclusiveWrite, SharedRead, SharedWrite};
use skep_txn::{Lock, Manager, Resource, Scope};

use crate::support::*;

fn def(sim: &Sim, name: &str) -> Arc<TableDef> {
    let table = sim.wh.create_table(name, rows(&[]).schema_ref(), plain()).unwrap();
    sim.manager.table(None, internals::table_id(&table)).unwrap()
}

fn begin(sim: &Sim) -> TxnId {
    sim.manager.begin(sim.metastore().session(), Scope::All).unwrap().txn
}

fn lock(sim: &Sim, txn: TxnId, resource: &Resource, kind: LockKind, wait: Duration) -> Result<()> {
    sim.manager.lock(txn, Lock { resource: resource.clone(), kind }, wait)
}

fn coexist(sim: &Sim, held: (&Resource, LockKind), wanted: (&Resource, LockKind)) -> bool {
    let (holder, other) = (begin(sim), begin(sim));
    lock(sim, holder, held.0, held.1, Duration::ZERO).unwrap();
    let granted = lock(sim, other, wanted.0, wanted.1, Duration::ZERO).is_ok();
    [holder, other].into_iter().for_each(|txn| assert!(sim.manager.abort(txn, None).unwrap()));
    granted
}

fn await_waiters(sim: &Sim, count: usize) {
    until(|| {
        sim.manager.transactions().unwrap().iter().filter(|txn| txn.waiting_for.is_some()).count()
            == count
    });
}

#[test]
fn lock_kinds_go_together_as_in_hive_4() {
    let sim = Sim::new();
    let table = Resource::table(&def(&sim, "t"));
    let kinds = [SharedRead, SharedWrite, ExclusiveWrite, Exclusive];
    let matrix = kinds
        .map(|held| kinds.map(|wanted| u8::from(coexist(&sim, (&table, held), (&table, wanted)))));
    assert_eq!(matrix, [[1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]]);
}

#[test]
fn locks_meet_when_one_resource_contains_the_other() {
    let sim = Sim::new();
    let (t, u) = (def(&sim, "t"), def(&sim, "u"));
    let (database, table) = (Resource::database("DEFAULT"), Resource::table(&t));
    let meet = |a, b| {
        !coexist(&sim, (a, Exclusive), (b, SharedWrite))
            && !coexist(&sim, (b, SharedWrite), (a, Exclusive))
    };
    assert!(meet(&database, &table) && meet(&table, &table));
    for apart in [Resource::database("other"), Resource::table(&u)] {
        assert!(coexist(&sim, (&table, Exclusive), (&apart, Exclusive)));
    }
    assert!(coexist(&sim, (&database, SharedRead), (&table, Exclusive)));
    assert!(!coexist(&sim, (&table, SharedRead), (&database, Exclusive)));
}

#[test]
fn a_waiting_request_holds_up_later_ones_but_not_the_transaction_that_it_waits_for() {
    let sim = Sim::new();
    let table = Resource::table(&def(&sim, "t"));
    let (holder, waiter, latecomer) = (begin(&sim), begin(&sim), begin(&sim));
    lock(&sim, holder, &table, SharedWrite, Duration::ZERO).unwrap();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| lock(&sim, waiter, &table, Exclusive, Duration::MAX));
        await_waiters(&sim, 1);
        let limit = Duration::from_millis(5);
        assert_error(
            lock(&sim, latecomer, &table, SharedWrite, limit),
            ErrorKind::Conflict,
            "did not unlock default.t within 5ms",
        );
        lock(&sim, holder, &table, ExclusiveWrite, Duration::ZERO).unwrap();
        sim.manager.abort(holder, None).unwrap();
        waiting.join().unwrap().unwrap();
    });
}

#[test]
fn a_request_that_would_deadlock_fails_at_once() {
    let sim = Sim::new();
    let tables = ["a", "b", "c"].map(|name| Resource::table(&def(&sim, name)));
    let txns = [(); 3].map(|()| begin(&sim));
    txns.iter()
        .zip(&tables)
        .for_each(|(txn, table)| lock(&sim, *txn, table, SharedWrite, Duration::ZERO).unwrap());
    let want_next = |index: usize| {
        let outcome =
            lock(&sim, txns[index], &tables[(index + 1) % 3], ExclusiveWrite, Duration::MAX);
        sim.manager.abort(txns[index], None).and(outcome)
    };
    std::thread::scope(|scope| {
        let waiting = [0, 1].map(|index| scope.spawn(move || want_next(index)));
        await_waiters(&sim, 2);
        assert_error(want_next(2), ErrorKind::Conflict, "deadlock");
        waiting.into_iter().for_each(|thread| thread.join().unwrap().unwrap());
    });
}

#[test]
fn readers_neither_wait_nor_make_a_writer_wait() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[&[1]]);
    let reader = sim.wh.transaction().unwrap();
    let scan = reader.table("t").unwrap().scan().read().unwrap();
    let overwrite = sim.wh.transaction().unwrap();
    overwrite.table("t").unwrap().overwrite(rows(&[2])).unwrap();
    let syncing = sim.pause_at(Op::KvSync, move || overwrite.commit());
    assert_eq!(ids(&table), [1], "a commit is not visible before it is durable");
    syncing.finish().unwrap();
    sim.wh.drop_table("t").unwrap();
    sim.clean();
    assert_eq!(lines(&scan.to_arrow().unwrap()), ["1 10 a"]);
}

#[test]
fn a_silent_session_is_timed_out_and_one_that_sends_heartbeats_is_not() {
    let sim = Sim::new();
    let table = sim.table(plain(), &[&[1]]);
    let silent = sim.connect(quiet()).transaction().unwrap();
    silent.table("t").unwrap().append(rows(&[2])).unwrap();
    let lively = sim.wh.transaction().unwrap();
    lively.table("t").unwrap().append(rows(&[3])).unwrap();
    for expected in ["default.t:3:2:2,3:", "default.t:3:3:3:2"] {
        sim.machine.advance(299_000);
        sim.upkeep().check_heartbeats().unwrap();
        assert_eq!(table.valid_write_ids().unwrap(), expected);
    }
    lively.commit().unwrap();
    table.compact(CompactionKind::Major).unwrap();
    sim.clean();
    assert_eq!(sim.dirs(), ["base_3", "delta_2_2_0"], "its process may still be writing there");

    assert_error(silent.table("t"), ErrorKind::Conflict, "no heartbeat");
    assert_error(silent.commit(), ErrorKind::Conflict, "no heartbeat");
    sim.clean();
    assert_eq!((sim.dirs(), ids(&table)), (vec!["base_3".into()], vec![1, 3]));
}

#[test]
fn recovery_ends_the_transactions_of_dead_sessions_only() {
    let sim = Sim::new();
    let (t, u) = (Resource::table(&def(&sim, "t")), Resource::table(&def(&sim, "u")));
    let [dead, alive] = ["t", "u"].map(|name| {
        let wh = sim.connect(quiet());
        let txn = wh.transaction().unwrap();
        txn.table(name).unwrap().append(rows(&[1])).unwrap();
        (internals::metastore(&wh).unwrap().session(), txn)
    });
    sim.machine.crash(Loss::default());
    let manager = Manager::open(sim.machine.process(), Arc::new(sim.machine.clone()), &|session| {
        session == alive.0
    })
    .unwrap();
    let states: Vec<_> = manager
        .transactions()
        .unwrap()
        .into_iter()
        .map(|txn| (txn.id.0, txn.aborted, txn.locks.len()))
        .collect();
    assert_eq!(
        states,
        [(alive.1.id(), None, 1), (dead.1.id(), Some("its process ended".into()), 0)]
    );
    let txn = manager.begin(manager.open_session().unwrap(), Scope::All).unwrap().txn;
    assert_eq!(
        [t, u].map(|resource| manager
            .lock(txn, Lock { resource, kind: Exclusive }, Duration::ZERO)
            .is_ok()),
        [true, false]
    );
}
