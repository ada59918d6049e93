//! A served warehouse does what a directory does.

use super::*;

fn remote(dir: &Dir, server: &Server, arguments: &[&str]) -> String {
    let mut command = dir.command(arguments);
    success(command.env("SKEP_WAREHOUSE", server.url()).env("SKEP_TOKEN", TOKEN).output().unwrap())
}

#[test]
fn every_command_takes_an_address() {
    let (home, desk) = (Dir::new(), Dir::new());
    let server = Server::start(&home, &[]);
    let run = |arguments: &[&str]| remote(&desk, &server, arguments);
    desk.file("in.csv", "id,status\n1,PAID\n2,PAID\n");
    run(&["import", "in.csv", "--table", "orders"]);
    run(&["sql", "BEGIN; UPDATE orders SET status = 'REFUNDED' WHERE id = 1; COMMIT"]);
    run(&["sql", "ALTER TABLE orders COMPACT 'major' AND WAIT; VACUUM orders RETAIN 0 HOURS"]);
    let dirs = home.names_in("warehouse/default.db/orders");
    assert!(matches!(&dirs[..], [base] if base.starts_with("base_")), "{dirs:?}");
    run(&["sql", "DROP TABLE orders"]);
    assert!(!home.path("warehouse/default.db/orders").exists());
    run(&["sql", "UNDROP TABLE orders"]);
    for command in [&["maintain"][..], &["audit"], &["verify"], &["inspect", "orders"]] {
        run(command);
    }
    run(&["export", "orders", "out.csv"]);
    run(&["backup", "warehouse"]);
    for dir in [&home, &desk] {
        assert_eq!(dir.query("SELECT * FROM orders ORDER BY id"), ["1,REFUNDED", "2,PAID"]);
    }
    assert_eq!(desk.names_in(""), ["in.csv", "out.csv", "warehouse"]);
    server.await_metric("skep_leases 0");
}

#[test]
fn a_delta_log_is_complete_when_the_client_exits() {
    let dir = Dir::new();
    let server = Server::start(&dir, &[]);
    remote(&dir, &server, &["sql", "CREATE TABLE t (n INT) USING delta; INSERT INTO t VALUES (7)"]);
    let log = "warehouse/default.db/t/_delta_log";
    let last = dir.names_in(log).into_iter().rfind(|name| name.ends_with(".json")).unwrap();
    assert!(std::fs::read_to_string(dir.path(log).join(last)).unwrap().contains(r#"{"add":"#));
}

#[test]
fn the_server_compacts_and_cleans_for_its_clients() {
    let dir = Dir::new();
    let server = Server::start(&dir, &[]);
    let table = table(&connect(&server.url()).unwrap(), &[0]);
    (1..40).for_each(|id| _ = table.append(rows(&[id])).unwrap());
    until(|| dir.names_in("warehouse/default.db/t").len() < 20);
    assert_eq!(ids(&table), Vec::from_iter(0..40));
}

#[test]
fn clients_and_local_processes_conflict_by_row_whoever_owns_the_metastore() {
    for is_local_first in [false, true] {
        let dir = Dir::new();
        let open_locally = || skep::connect(dir.path("warehouse")).unwrap();
        let early = is_local_first.then(open_locally);
        let server = Server::start(&dir, &[]);
        let (local, client) = (early.unwrap_or_else(open_locally), connect(&server.url()).unwrap());
        table(&client, &[1, 2, 3]);
        let deleting = |warehouse: &Warehouse, id: i64| {
            let txn = warehouse.transaction().unwrap();
            txn.table("t").unwrap().delete(skep::filter::eq("id", id)).unwrap();
            txn
        };
        let (first, same, other) =
            (deleting(&local, 1), deleting(&client, 1), deleting(&client, 2));
        first.commit().unwrap();
        local.close().unwrap();
        assert_error(same.commit(), ErrorKind::Conflict, "default.t");
        other.commit().unwrap();
        assert_eq!(ids(&client.table("t").unwrap()), [3]);
    }
}

#[test]
fn a_read_only_client_has_the_server_change_nothing() {
    let dir = Dir::new();
    let server = Server::start(&dir, &[]);
    table(&connect(&server.url()).unwrap(), &[1]);
    let reader = Options::new().token(TOKEN).read_only(true).connect(server.url()).unwrap();
    assert_eq!(ids(&reader.table("t").unwrap()), [1]);
    assert_error(reader.maintain(), ErrorKind::Invalid, "read-only");
    assert_error(reader.table("t").unwrap().append(rows(&[2])), ErrorKind::Invalid, "read-only");
}

#[test]
fn health_metrics_and_the_log_say_how_it_is() {
    let dir = Dir::new();
    let mut server = Server::start(&dir, &[]);
    let client = connect(&server.url()).unwrap();
    table(&client, &[1]);
    let _open = client.transaction().unwrap();
    let health = server.get("/health", "none");
    assert!(health.starts_with("HTTP/1.1 200 ") && health.ends_with("\r\n\r\nok\n"), "{health}");
    assert!(server.get("/other", TOKEN).starts_with("HTTP/1.1 404 "));
    server.await_metric(r#"skep_requests_total{operation="commit",outcome="ok"} 1"#);
    server.await_metric(r#"skep_request_duration_seconds_count{operation="commit"} 1"#);
    server.await_metric("skep_open_transactions 1");
    server.await_metric("skep_leases 1");

    server.signal(Signal::TERM);
    assert_eq!(server.logged("stopping")["signal"], 15);
    assert_eq!(server.logged("stopped")["level"], "info");
    assert!(server.child.wait().unwrap().success());
    assert_eq!(dir.query("SELECT * FROM t"), ["1"]);
}
