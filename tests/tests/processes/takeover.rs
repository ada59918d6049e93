//! What goes on, and what ends, when a process does.

use std::sync::Arc;
use std::time::Duration;

use skep::{CompactionKind, ErrorKind, internals};
use skep_txn::{Call, Manager, Scope};

use crate::member::*;

#[test]
fn transactions_and_snapshots_outlive_the_owner() {
    let endings: [fn(&mut Member); 2] = [|owner| owner.kill(), |owner| owner.does("close")];
    for end in endings {
        let dir = warehouse();
        let (mut owner, mut writer, mut reader) =
            (Member::join(dir.path()), Member::join(dir.path()), Member::join(dir.path()));
        reader.does("begin");
        owner.does("overwrite 2");
        writer.does("begin; append 3");
        end(&mut owner);

        let here = options().connect(&dir).unwrap();
        assert_eq!(owner_of(dir.path()), std::process::id());
        here.table("t").unwrap().compact(CompactionKind::Major).unwrap();
        here.maintain().unwrap();
        writer.does("append 4; commit");
        assert_eq!((ids(&here), reader.ask("ids")), (vec![2, 3, 4], "[1]".into()));
    }
}

#[test]
fn a_wait_for_a_lock_goes_on_under_the_next_owner() {
    let dir = warehouse();
    let (mut owner, mut waiter) = (Member::join(dir.path()), Member::join(dir.path()));
    let here = options().connect(&dir).unwrap();
    let holder = here.transaction().unwrap();
    holder.table("t").unwrap().overwrite(rows(&[2])).unwrap();
    waiter.tell("append 3");
    let is_waiting = || open_transactions(&here).iter().any(|txn| txn.waiting_for.is_some());
    eventually("it waits", is_waiting);
    owner.kill();
    eventually("it waits again", is_waiting);
    holder.commit().unwrap();
    assert_eq!((waiter.answer(), ids(&here)), ("ok".into(), vec![2, 3]));
}

#[test]
fn a_dead_process_loses_its_locks_and_snapshots() {
    for is_owner in [false, true] {
        let dir = warehouse();
        let first = (!is_owner).then(|| options().connect(&dir).unwrap());
        let mut doomed = Member::join(dir.path());
        let here = first.unwrap_or_else(|| options().connect(&dir).unwrap());
        doomed.does("begin; overwrite 2");
        doomed.kill();
        here.table("t").unwrap().overwrite(rows(&[3])).unwrap();
        here.maintain().unwrap();
        assert_eq!((ids(&here), open_transactions(&here).len()), (vec![3], 0));
        let names = std::fs::read_dir(dir.path().join("default.db/t"))
            .unwrap()
            .map(|it| it.unwrap().file_name());
        assert_eq!(names.filter(|name| name.to_str().unwrap().starts_with(['b', 'd'])).count(), 1);
    }
}

#[test]
fn a_stopped_owner_is_named_and_not_displaced() {
    let dir = warehouse();
    let (owner, impatient) = (Member::join(dir.path()), || options().lock_wait(Duration::ZERO));
    let here = impatient().connect(&dir).unwrap();
    let txn = here.transaction().unwrap();
    txn.table("t").unwrap().append(rows(&[2])).unwrap();
    owner.stop();

    let unknown = txn.commit().unwrap_err();
    let refused = impatient().connect(&dir).unwrap_err();
    assert_eq!((unknown.kind(), refused.kind()), (ErrorKind::CommitUnknown, ErrorKind::Io));
    for error in [unknown, refused] {
        assert!(error.to_string().contains(&format!("process {} owns", owner.id())), "{error}");
    }
    assert_eq!(owner_of(dir.path()), owner.id());

    owner.signal(libc::SIGCONT);
    eventually("it answers again", || here.table("t").is_ok());
    eventually("the transaction ends one way or the other", || open_transactions(&here).is_empty());
    assert!([vec![1], vec![1, 2]].contains(&ids(&here)));
}

#[test]
fn what_a_stopped_owner_grants_too_late_is_taken_back() {
    let dir = warehouse();
    let owner = Member::join(dir.path());
    let here = options().lock_wait(Duration::ZERO).connect(&dir).unwrap();
    owner.stop();
    assert_eq!(here.transaction().unwrap_err().kind(), ErrorKind::Io);
    owner.signal(libc::SIGCONT);
    eventually("it answers again", || here.table("t").is_ok());
    eventually("no transaction is left open", || open_transactions(&here).is_empty());
}

#[test]
fn a_copy_made_by_the_owner_is_a_warehouse_of_its_own() {
    let (dir, copy) = (warehouse(), tempfile::tempdir().unwrap());
    let mut owner = Member::join(dir.path());
    owner.does(&format!("append 2; begin; append 3; copy {}", copy.path().display()));
    let (original, copied) = (options().connect(&dir).unwrap(), options().connect(&copy).unwrap());
    assert_eq!((owner_of(dir.path()), owner_of(copy.path())), (owner.id(), std::process::id()));
    copied.table("t").unwrap().append(rows(&[4])).unwrap();
    owner.does("commit");
    assert_eq!((ids(&original), ids(&copied)), (vec![1, 2, 3], vec![1, 2, 4]));
}

#[test]
fn a_process_does_not_take_over_another_warehouse_at_the_same_path() {
    let (dir, other) = (warehouse(), warehouse());
    let mut owner = Member::join(dir.path());
    let here = options().connect(&dir).unwrap();
    owner.kill();
    std::fs::remove_dir_all(&dir).unwrap();
    std::fs::rename(&other, &dir).unwrap();
    assert!(here.table("t").unwrap_err().to_string().contains("moved or removed"));
}

#[test]
fn a_backup_that_is_put_in_place_of_an_open_warehouse_is_left_alone() {
    for is_idle in [true, false] {
        let (dir, scratch) = (warehouse(), tempfile::tempdir().unwrap());
        let (backup, old) = (scratch.path().join("backup"), scratch.path().join("old"));
        options().connect(&dir).unwrap().backup(&backup).unwrap();
        let (mut owner, mut client) = (Member::join(dir.path()), Member::join(dir.path()));
        owner.does("append 2; begin; append 3");
        client.does("begin; append 4");
        std::fs::rename(&dir, &old).unwrap();
        std::fs::rename(&backup, &dir).unwrap();
        options().connect(&dir).unwrap().table("t").unwrap().append(rows(&[5])).unwrap();

        let refusal = options().connect(&old).unwrap_err().to_string();
        assert!(refusal.contains("has been moved"), "{refusal}");
        for member in [&mut client, &mut owner] {
            for order in ["append 6", "commit", "append 7", "ids"].iter().filter(|_| !is_idle) {
                let refusal = member.ask(order);
                assert!(refusal.starts_with("Io") && refusal.contains("moved"), "{refusal}");
            }
            member.does("forget");
        }
        for (dir, expected) in [(dir.path(), [1, 5]), (&old, [1, 2])] {
            let found = options().connect(dir).unwrap();
            assert_eq!((ids(&found), found.verify().unwrap().findings.len()), (expected.into(), 0));
        }
    }
}

#[test]
fn a_commit_whose_answer_was_lost_is_looked_up() {
    let machine = skep_testkit::Machine::default();
    let open = || Manager::open(machine.process(), Arc::new(machine.clone()), &|_| true).unwrap();
    let first = open();
    let session = first.open_session().unwrap();
    let call = |number| Call { session, channel: 0, number };
    let begun = first.answering(call(1)).begin(session, Scope::All).unwrap();
    let recalled: skep_txn::Begun = open().answering(call(1)).receipt().unwrap().unwrap();
    assert_eq!((recalled.txn, recalled.pin), (begun.txn, begun.pin));

    let database = skep_core::DatabaseDef {
        name: "d".into(),
        location: "d.db".into(),
        comment: None,
        properties: Default::default(),
    };
    let (tables, app, keys_checked, reads) = Default::default();
    let catalog = vec![skep_core::CatalogChange::CreateDatabase(database)];
    let second = open().answering(call(2));
    assert!(second.receipt::<skep_txn::CommitOutcome>().unwrap().is_none());
    second
        .commit(skep_txn::CommitRequest {
            txn: begun.txn,
            catalog,
            tables,
            app,
            keys_checked,
            reads,
            releases_pin: false,
        })
        .unwrap();
    let third = open();
    assert!(matches!(
        third.answering(call(2)).receipt().unwrap(),
        Some(skep_txn::CommitOutcome::Committed(_))
    ));
    third.close_session(session).unwrap();
    assert!(third.answering(call(2)).receipt::<skep_txn::CommitOutcome>().unwrap().is_none());
}

#[test]
fn connections_that_come_and_go_hand_the_metastore_on() {
    let dir = warehouse();
    std::thread::scope(|scope| {
        for first in [100, 200, 300, 400] {
            let dir = &dir;
            scope.spawn(move || {
                for id in first..first + 10 {
                    options()
                        .connect(dir)
                        .unwrap()
                        .table("t")
                        .unwrap()
                        .append(rows(&[id]))
                        .unwrap();
                }
            });
        }
    });
    let here = options().connect(&dir).unwrap();
    assert_eq!((ids(&here).len(), here.table("t").unwrap().version().unwrap()), (41, 40));
    assert!(internals::metastore(&here).unwrap().transactions().unwrap().is_empty());
}
