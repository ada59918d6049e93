//! The leases of clients on other machines, through silence and through a power cut at the server.

use std::sync::Arc;
use std::time::Duration;

use skep::ErrorKind;
use skep_testkit::Loss;
use skep_txn::{Call, Lock, LockKind, Manager, Renewal, Resource, Scope, SessionId, Standing};

use crate::support::*;

const LENGTH: u64 = 30_000;

fn client() -> SessionId {
    SessionId::chosen(7)
}

fn renew(manager: &Manager, seen: u64) -> Standing {
    manager.renew_lease(client(), &Renewal { length: LENGTH, seen, replaces: vec![] }).unwrap()
}

fn for_client(manager: &Manager, number: u64) -> Manager {
    manager.answering(Call { session: client(), channel: 0, number })
}

fn after_crash(sim: &Sim, loss: Loss) -> Manager {
    sim.machine.crash(loss);
    Manager::open(sim.machine.process(), Arc::new(sim.machine.clone()), &|_| false).unwrap()
}

#[test]
fn a_lease_lapses_only_if_a_power_cut_took_something_that_its_client_was_told_of() {
    for (log, expected) in [(false, Standing::Held), (true, Standing::Lapsed)] {
        let sim = Sim::new();
        assert_eq!(renew(&sim.manager, 0), Standing::Held);
        let txn = for_client(&sim.manager, 1).begin(client(), Scope::All).unwrap().txn;
        sim.wh.create_database("synced").unwrap();
        let lock = Lock { resource: Resource::database("default"), kind: LockKind::Exclusive };
        for_client(&sim.manager, 2).lock(txn, lock, Duration::ZERO).unwrap();
        let seen = sim.manager.lease_writes(client()).unwrap().unwrap();

        let manager = after_crash(&sim, Loss { log, files: false });
        assert_eq!(renew(&manager, seen), expected);
        let open = Vec::from_iter(manager.transactions().unwrap().iter().map(|it| it.locks.len()));
        assert_eq!(open, if log { vec![] } else { vec![1] });
    }
}

#[test]
fn a_transaction_id_that_a_client_holds_is_not_given_out_again_after_a_power_cut() {
    let sim = Sim::new();
    renew(&sim.manager, 0);
    let held = for_client(&sim.manager, 1).begin(client(), Scope::All).unwrap().txn;
    let manager = after_crash(&sim, Loss { log: true, files: false });
    assert!(manager.begin(manager.open_session().unwrap(), Scope::All).unwrap().txn > held);
}

#[test]
fn a_silent_clients_writes_are_aborted_at_once_and_cleaned_an_hour_later() {
    let sim = Sim::new();
    let table = skep::internals::table_id(&sim.table(plain(), &[&[1]]));
    renew(&sim.manager, 0);
    let txn = sim.manager.begin(client(), Scope::All).unwrap().txn;
    sim.manager.allocate_write_id(txn, table).unwrap();
    let pass = |millis| {
        sim.machine.advance(millis);
        sim.manager.time_out_clients().unwrap();
        sim.clean();
        Vec::from_iter(sim.manager.transactions().unwrap().iter().map(|it| it.aborted.is_some()))
    };
    assert_eq!(pass(LENGTH), [false]);
    // While the server is away, a local process waits longer.
    sim.machine.advance(5 * LENGTH);
    sim.upkeep().check_heartbeats().unwrap();
    sim.manager.extend_leases().unwrap();
    assert_eq!(pass(LENGTH), [false]);
    assert_eq!(pass(1), [true]);
    assert_eq!(renew(&sim.manager, 1), Standing::Lapsed);
    assert_error(sim.manager.begin(client(), Scope::All), ErrorKind::Conflict, "lost its lease");
    assert_eq!(pass(3_600_000), [true], "it may only have been paused, and go on writing");
    assert_eq!(pass(1), [false; 0]);
    assert_eq!(renew(&sim.manager, 1), Standing::Unknown);
}
