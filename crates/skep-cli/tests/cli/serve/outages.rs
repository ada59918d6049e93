//! Cut connections, a server that goes away, and leases.

use std::collections::HashMap;

use skep::CompactionKind;
use skep_metastore::Request;

use super::proxy::{Fate, Proxy};
use super::*;

fn is_commit(request: &Request) -> bool {
    matches!(request, Request::Commit { .. })
}

#[test]
fn each_request_is_carried_out_once_wherever_its_connection_is_cut() {
    for fate in [Fate::Lost, Fate::Abandoned, Fate::Unanswered] {
        let dir = Dir::new();
        let server = Server::start(&dir, &[]);
        let (proxy, mut sent) = (Proxy::to(&server), HashMap::new());
        proxy.decide(move |request| {
            let count = sent.entry(request.operation()).and_modify(|it| *it += 1).or_insert(0);
            if *count % 3 == 2 { Fate::Answered } else { fate }
        });
        let client = connect(&proxy.url).unwrap();
        let table = table(&client, &[1, 2]);
        assert_eq!(table.append(rows(&[3])).unwrap().version, Some(1));
        assert_eq!(table.delete(skep::filter::eq("id", 1)).unwrap().version, Some(2));
        assert_eq!(ids(&table), [2, 3]);
        assert_eq!(table.valid_write_ids().unwrap(), format!("default.t:3:{NONE_OPEN}::"));
        table.compact(CompactionKind::Major).unwrap();
        assert_eq!(table.vacuum(None).unwrap(), [""; 0], "no snapshot was taken twice");
    }
}

#[test]
fn a_transaction_outlives_a_stop_and_a_kill() {
    let dir = Dir::new();
    let mut server = Server::start(&dir, &[]);
    let proxy = Proxy::to(&server);
    let client = connect(&proxy.url).unwrap();
    let table = table(&client, &[1]);
    let txn = client.transaction().unwrap();
    for (id, signal) in [(2, Signal::TERM), (3, Signal::KILL)] {
        txn.table("t").unwrap().append(rows(&[id])).unwrap();
        proxy.point_at(None);
        server.signal(signal);
        server.child.wait().unwrap();
        dir.sql(&format!("INSERT INTO t VALUES ({id}0)"));
        server = Server::start(&dir, &[]);
        proxy.point_at(Some(&server));
    }
    assert_eq!(ids(&txn.table("t").unwrap()), [1, 2, 3]);
    txn.commit().unwrap();
    assert_eq!(ids(&table), [1, 2, 3, 20, 30]);
}

#[test]
fn the_next_server_says_what_became_of_a_commit() {
    let dir = Dir::new();
    let server = Server::start(&dir, &[]);
    let proxy = Proxy::to(&server);
    let table = table(&connect(&format!("{}?timeout=120", proxy.url)).unwrap(), &[1]);
    proxy.decide(|request| if is_commit(request) { Fate::Unanswered } else { Fate::Answered });
    std::thread::scope(|scope| {
        let appending = scope.spawn(|| table.append(rows(&[2])));
        until(|| dir.query("SELECT count(*) FROM t") == ["2"]);
        proxy.point_at(None);
        drop(server);
        let server = Server::start(&dir, &[]);
        proxy.decide(|_| Fate::Answered);
        proxy.point_at(Some(&server));
        assert_eq!(appending.join().unwrap().unwrap().version, Some(1));
        assert_eq!(ids(&table), [1, 2]);
    });
}

#[test]
fn a_commit_that_is_never_answered_is_in_doubt_and_the_client_goes_on() {
    for (fate, expected) in [(Fate::Lost, &[1, 3][..]), (Fate::Unanswered, &[1, 2, 3])] {
        let dir = Dir::new();
        let server = Server::start(&dir, &[]);
        let proxy = Proxy::to(&server);
        let table = table(&connect(&format!("{}?timeout=3", proxy.url)).unwrap(), &[1]);
        proxy.decide(move |request| if is_commit(request) { fate } else { Fate::Answered });
        assert_error(table.append(rows(&[2])), ErrorKind::CommitUnknown, "may or may not");
        proxy.decide(|_| Fate::Answered);
        table.append(rows(&[3])).unwrap();
        assert_eq!(ids(&table), expected);
        server.await_metric("skep_open_transactions 0");
    }
}

#[test]
fn a_client_that_lost_its_lease_is_told_so() {
    let dir = Dir::new();
    let server = Server::start(&dir, &["--lease", "3"]);
    let proxy = Proxy::to(&server);
    let client = connect(&proxy.url).unwrap();
    let table = table(&client, &[1]);
    (2..9).for_each(|id| _ = table.append(rows(&[id])).unwrap());
    let (scan, writer) = (table.scan().read().unwrap(), client.transaction().unwrap());
    let query = skep_sql::Session::new(&client).unwrap().query("SELECT * FROM t").unwrap();
    let (reader, written) = (client.transaction().unwrap(), writer.table("t").unwrap());
    written.append(rows(&[9])).unwrap();
    proxy.decide(|_| Fate::Lost);
    server.await_metric("skep_leases 0");
    dir.sql("INSERT OVERWRITE t VALUES (10); VACUUM t");

    proxy.decide(|_| Fate::Answered);
    assert_error(scan.to_arrow(), ErrorKind::Conflict, "lost its lease");
    assert_error(query.collect::<skep::Result<Vec<_>>>(), ErrorKind::Conflict, "lost its lease");
    assert_error(reader.table("t"), ErrorKind::Conflict, "lost its lease");
    assert_error(written.append(rows(&[11])), ErrorKind::Conflict, "lost its lease");
    assert_error(writer.commit(), ErrorKind::Conflict, "lost its lease");
    table.append(rows(&[12])).unwrap();
    assert_eq!(ids(&table), [10, 12]);
}

#[test]
fn heartbeats_keep_an_idle_transaction_and_need_no_connection_of_their_own() {
    let dir = Dir::new();
    let server = Server::start(&dir, &["--lease", "4", "--max-connections", "2"]);
    let client = connect(&server.url()).unwrap();
    let _other = connect(&server.url()).unwrap();
    let (table, txn) = (table(&client, &[1]), client.transaction().unwrap());
    txn.table("t").unwrap().append(rows(&[2])).unwrap();
    let beats = r#"skep_requests_total{operation="heartbeat",outcome="ok"} "#;
    until(|| {
        let metrics = server.get("/metrics", TOKEN);
        metrics.lines().filter_map(|it| it.strip_prefix(beats)?.parse().ok()).any(|it: u32| it > 12)
    });
    txn.commit().unwrap();
    assert_eq!(ids(&table), [1, 2]);
}

#[test]
fn a_server_that_is_stopped_or_absent_is_named() {
    let dir = Dir::new();
    let server = Server::start(&dir, &[]);
    let proxy = Proxy::to(&server);
    let table = table(&connect(&format!("{}?timeout=3", proxy.url)).unwrap(), &[1]);
    server.signal(Signal::STOP);
    until(|| table.version().is_err());
    assert_error(
        table.append(rows(&[2])),
        ErrorKind::Io,
        &format!("{} does not answer", proxy.url),
    );
    server.signal(Signal::CONT);
    until(|| table.version().is_ok());
    assert_eq!(ids(&table), [1]);
    proxy.point_at(None);
    assert_error(
        connect(&proxy.url),
        ErrorKind::Io,
        &format!("cannot reach the server at {}", proxy.url),
    );
}

#[test]
fn a_client_does_not_carry_on_in_another_warehouse_at_the_same_address_and_path() {
    let dir = Dir::new();
    let server = Server::start(&dir, &[]);
    let proxy = Proxy::to(&server);
    let table = table(&connect(&proxy.url).unwrap(), &[1]);
    proxy.point_at(None);
    drop(server);
    std::fs::rename(dir.path("warehouse"), dir.path("old")).unwrap();
    dir.sql("CREATE TABLE t (id BIGINT)");
    let server = Server::start(&dir, &[]);
    proxy.point_at(Some(&server));
    assert_error(table.append(rows(&[2])), ErrorKind::Invalid, "another warehouse");
    assert_eq!(dir.query("SELECT count(*) FROM t"), ["0"]);
}

#[test]
fn a_client_from_before_a_restore_touches_nothing_of_those_who_came_after() {
    let dir = Dir::new();
    dir.sql("CREATE TABLE t (id BIGINT)");
    let shell = |script| {
        success(
            std::process::Command::new("sh")
                .current_dir(dir.root())
                .args(["-c", script])
                .output()
                .unwrap(),
        )
    };
    shell("cp -a warehouse copy");
    let server = Server::start(&dir, &["--threads", "1"]);
    let proxy = Proxy::to(&server);
    let early = connect(&proxy.url).unwrap().transaction().unwrap();
    let (mut server, mut late) = (Some(server), None);
    let batches = [true, false].into_iter().map(|is_first| {
        if !is_first {
            proxy.point_at(None);
            drop(server.take());
            // In place, so that it passes for the same warehouse.
            shell("cd warehouse; rm -r default.db _skep/metastore; cp -a ../copy/. .");
            proxy.point_at(Some(server.insert(Server::start(&dir, &[]))));
            let txn = late.insert(connect(&proxy.url).unwrap().transaction().unwrap());
            txn.table("t").unwrap().append(rows(&[2])).unwrap();
            return Err(skep::Error::new(ErrorKind::Invalid, "a bad row"));
        }
        Ok(rows(&[1]))
    });
    let frame = skep::internals::frame(rows(&[]).schema(), batches);
    assert_error(early.table("t").unwrap().append(frame), ErrorKind::Invalid, "a bad row");
    let late = late.unwrap();
    assert_eq!(early.id(), late.id());
    assert_error(early.commit(), ErrorKind::Conflict, "lost its lease");
    late.commit().unwrap();
    assert_eq!(dir.query("SELECT * FROM t"), ["2"]);
}

#[test]
fn a_backup_or_a_verification_that_lost_its_snapshot_fails() {
    let dir = Dir::new();
    let server = Server::start(&dir, &["--lease", "2"]);
    let proxy = Proxy::to(&server);
    let client = connect(&proxy.url).unwrap();
    table(&client, &[1]);
    let cut_off_midway = |work: &(dyn Fn() -> skep::Result<()> + Sync)| {
        let (exported, has_exported) = std::sync::mpsc::channel();
        let mut fate = Fate::Answered;
        proxy.decide(move |request| match request {
            Request::Export { .. } => {
                std::mem::replace(&mut fate, exported.send(()).map(|()| Fate::Lost).unwrap())
            }
            _ => fate,
        });
        std::thread::scope(|scope| {
            let working = scope.spawn(work);
            has_exported.recv().unwrap();
            server.await_metric("skep_leases 0");
            proxy.decide(|_| Fate::Answered);
            assert_error(working.join().unwrap(), ErrorKind::Conflict, "lost its lease");
        });
    };
    cut_off_midway(&|| client.verify().map(drop));
    cut_off_midway(&|| client.backup(dir.path("copy")).map(drop));
    assert!(!dir.path("copy").exists());
}
