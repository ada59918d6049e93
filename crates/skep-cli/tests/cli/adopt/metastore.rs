//! Reading and adopting tables that a metastore describes, and metastores that will not.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use skep::ErrorKind;

use super::mock::{Mock, Table, listen};
use super::*;

fn uri_of(dir: &Dir, path: &str) -> String {
    format!("file:{}", dir.absolute(path))
}

fn cat_lines(dir: &Dir, mock: &Mock, flags: &[&str]) -> Vec<String> {
    let arguments = ["cat", "Shop.T", "--metastore", &mock.uri, "--format", "csv"];
    success(dir.run(&[&arguments, flags].concat())).lines().map(Into::into).collect()
}

#[test]
fn the_snapshot_and_the_columns_are_the_metastores() {
    let dir = Dir::new();
    busy_table(&dir, "t");
    // An open and an aborted compaction.
    dir.file("t/base_0000005_v0000020/bucket_00000", "ORC").dir("t/delta_0000002_0000005_v0000021");
    let columns = vec![("renamed", "varchar(9)"), ("added", "array<int>")];
    let mock = Mock::of([("t", Table { columns, ..Table::busy(uri_of(&dir, "t")) })]);
    mock.state().lock_waits = 2;
    assert_eq!(cat_lines(&dir, &mock, &[]), ["renamed,added", "b,", "a2,", "d,"]);
    let mut calls = mock.state().calls.clone();
    calls.retain(|call| call != "heartbeat");
    let expected = "get_table_req open_txns lock check_lock check_lock get_open_txns get_valid_write_ids \
                    get_table_req commit_txn";
    assert_eq!(calls.join(" "), expected);

    let output = dir.run(&["adopt", "shop.t", "--metastore", &mock.uri, "--table", "t"]);
    crate::desk::assert_ended(
        &output,
        0,
        &["write 7 had not ended", "v0000020 had not committed", "write ids go on from 9"],
    );
    dir.sql("UPDATE t SET added = array(1) WHERE renamed = 'b'").sql(MAJOR).is_sound();
    assert_eq!(dir.query("SELECT * FROM t ORDER BY renamed"), ["a2,", "b,[1]", "d,"]);
}

#[test]
fn a_dry_run_changes_nothing_and_the_library_then_adopts_the_table() {
    let dir = Dir::new();
    busy_table(&dir, "orders");
    let mock = Mock::of([("orders", Table::busy(uri_of(&dir, "orders")))]);
    let report = dir.records(&["adopt", "shop.orders", "--metastore", &mock.uri, "--dry-run"], 0);
    assert_eq!(report[0]["status"], "would adopt");
    assert_eq!(dir.names_in(""), ["orders"]);

    let warehouse = skep::connect(dir.path("warehouse")).unwrap();
    let options = skep::AdoptOptions::new().metastore(&mock.uri);
    assert_eq!(warehouse.adopt("shop.orders", "shop.orders", options).unwrap().rows, 3);
    assert_eq!(dir.query("SELECT v FROM shop.orders ORDER BY v"), ["a2", "b", "d"]);
}

#[test]
fn a_scan_holds_its_snapshot_until_it_ends() {
    let dir = Dir::new();
    busy_table(&dir, "t");
    let mock = Mock::of([("t", Table::busy(uri_of(&dir, "t")))]);
    let read = || skep::read_hive("shop.t").metastore(&mock.uri).read();
    let has_committed = || mock.state().calls.iter().any(|call| call == "commit_txn");
    let mut scan = read().unwrap();
    mock.wait_for_another("heartbeat");
    assert!(!has_committed());
    assert_eq!(scan.by_ref().map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 3);
    assert!(has_committed() && scan.assumption().is_none());

    for call in ["lock", "get_valid_write_ids", "heartbeat"] {
        mock.state().calls.clear();
        mock.state().refuses = call;
        let error = read().unwrap_err().to_string();
        assert!(
            error.contains(&format!("refused {call}: not today")) && has_committed(),
            "{error}"
        );
    }
}

#[test]
fn only_the_metastores_partitions_count_wherever_they_are() {
    let dir = Dir::new();
    let mut partitions = Vec::from_iter((0..150).map(|n| (n.to_string(), format!("t/n={n}"))));
    partitions.push(("__HIVE_DEFAULT_PARTITION__".into(), "elsewhere".into()));
    partitions.iter().fold(&dir, |dir, (_, path)| dir.dir(path));
    let first = |path: &str, value| {
        dir.events(&format!("{path}/delta_1_1_0/bucket_00000"), &[insert(id(1, 0), value)])
    };
    first("t/n=149", "a");
    first("elsewhere", "b");
    first("t/n=200", "dropped");
    dir.events("t/n=201/delta_2_2_0/bucket_00000", &[insert(id(2, 0), "aborted")]);
    let mock = Mock::of([(
        "t",
        Table {
            partition_columns: vec![("n", "int")],
            partitions: partitions
                .into_iter()
                .map(|(value, path)| (value, uri_of(&dir, &path)))
                .collect(),
            write_ids: (2, vec![(2, true)]),
            ..Table::at(uri_of(&dir, "t"), 0)
        },
    )]);
    assert_eq!(cat_lines(&dir, &mock, &[]), ["v,n", "a,149", "b,"]);

    let adopt = ["adopt", "shop.t", "--metastore", &mock.uri];
    dir.refuses(&adopt, 1, &["n=__HIVE_DEFAULT_PARTITION__", "/elsewhere", "SET LOCATION"]);
    mock.state().tables.get_mut("t").unwrap().partitions.pop();
    dir.refuses(&adopt, 1, &["t/n=200", "no partition of shop.t"]);
    fs::remove_dir_all(dir.path("t/n=200")).unwrap();
    fs::remove_dir(dir.path("t/n=7")).unwrap();
    dir.refuses(&adopt, 1, &["t/n=7 does not exist"]);
    assert_eq!(dir.dir("t/n=7").records(&adopt, 0)[0]["partitions"], 150);
    assert_eq!(dir.is_sound().query("SELECT v, n + 1 FROM shop.t"), ["a,150"]);
}

#[test]
fn a_database_is_adopted_table_by_table_and_again_after_a_failure() {
    let dir = Dir::new();
    busy_table(&dir, "orders");
    dir.file("broken/000000_0", "ORC, cut short").dir("empty");
    let at = |path| Table::at(uri_of(&dir, path), 0);
    let mock = Mock::of([
        ("broken", Table { parameters: Vec::new(), ..at("broken") }),
        ("empty", at("empty")),
        ("orders", Table::busy(uri_of(&dir, "orders"))),
        ("text", Table { input_format: "org.apache.hadoop.mapred.TextInputFormat", ..at("text") }),
        ("union", Table { columns: vec![("u", "uniontype<int>")], ..at("empty/..//broken") }),
        ("view", Table { is_view: true, ..at("") }),
    ]);
    let run = |status| {
        let rows = dir.records(&["adopt", "--database", "shop", "--metastore", &mock.uri], status);
        Vec::from_iter(
            rows.iter().map(|it| format!("{} {}", it["status"], it["detail"]).replace('"', "")),
        )
    };
    let expected = [
        "failed",
        "adopted full ACID orc (v STRING)",
        "adopted",
        "TextInputFormat",
        "'uniontype'",
        "skipped",
    ];
    let report = run(1);
    assert!(
        report.len() == 6 && report.iter().zip(expected).all(|(row, part)| row.contains(part)),
        "{report:#?}"
    );

    dir.sql("INSERT INTO shop.orders VALUES ('e')").plain("broken/000000_0", &["mended"]);
    mock.state().tables.retain(|name, _| !["text", "union"].contains(name));
    assert_eq!(
        run(0)[..3],
        ["adopted full ACID orc (v STRING)", "already adopted ", "already adopted "]
    );
    let counts = "SELECT (SELECT v FROM shop.broken), (SELECT count(*) FROM shop.empty), count(*) FROM shop.orders";
    assert_eq!(dir.is_sound().query(counts), ["mended,0,4"]);

    dir.refuses(
        &["adopt", "--database", "other", "--metastore", &mock.uri],
        1,
        &["no database other"],
    );
    dir.refuses(&["adopt", "shop", "--metastore", &mock.uri], 1, &["give --database shop"]);
    dir.refuses(&["cat", "shop.other", "--metastore", &mock.uri], 1, &["no table shop.other"]);
    dir.refuses(&["cat", "shop.view", "--metastore", &mock.uri], 1, &["is a view"]);
}

#[test]
fn a_location_that_skep_cannot_read_needs_mapping() {
    let dir = Dir::new();
    busy_table(&dir, "mount/t");
    let mock = Mock::of([("t", Table::busy("hdfs://localhost:8020/w/t".into()))]);
    dir.refuses(
        &["cat", "shop.t", "--metastore", &mock.uri],
        1,
        &["hdfs://localhost:8020/w/t", "--map-location"],
    );
    assert_eq!(
        cat_lines(&dir, &mock, &["--map-location", "hdfs://localhost:8020/w=mount"]),
        ["v", "b", "a2", "d"]
    );
    success(dir.run(&["adopt", "mount/t", "--table", "shop.t", "--metastore", &mock.uri]));
    assert_eq!(dir.query("SELECT v FROM shop.t"), ["b", "a2", "d"]);
}

#[track_caller]
fn assert_unusable(uri: &str, cause: &str) {
    let error = skep::read_hive("shop.t").metastore(uri).read().unwrap_err();
    assert!(error.to_string().contains(cause) && error.to_string().contains(uri), "{error}");
    assert!(matches!(error.kind(), ErrorKind::Io | ErrorKind::Invalid));
}

#[test]
fn what_is_no_plain_metastore_is_named_for_what_it_is() {
    let closed =
        format!("thrift://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    assert_unusable(&closed, "cannot reach");
    assert_unusable("localhost:9083", "thrift://HOST:PORT");
    let head = |kind: u8, number: u8| {
        [&[0x80, 1, 0, kind, 0, 0, 0, 13], &b"get_table_req"[..], &[0, 0, 0, number]].concat()
    };
    for (reply, cause) in [
        (b"\x04\0\0\0\x13Invalid status -128".to_vec(), "asks for SASL"),
        (b"\x15\x03\x03\0\x02\x02\x50".to_vec(), "asks for TLS"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec(), "speaks HTTP"),
        (Vec::new(), "closed the connection"),
        (b"SSH-2.0\r\n".to_vec(), "cannot be read"),
        ([head(2, 1), b"\x0f\0\0\x0a\x7f\xff\xff\xff".into()].concat(), "cannot be read"),
        ([head(2, 9), vec![0]].concat(), "another call"),
        ([head(2, 1), vec![0]].concat(), "no answer"),
        (
            [head(3, 1), b"\x0b\0\x01\0\0\0\x07Unknown\0".into()].concat(),
            "Unknown; Skep needs Hive 3.1",
        ),
    ] {
        let serve = move |mut stream: TcpStream| {
            skep_hms::wire::decode(&stream).unwrap();
            stream.write_all(&reply).unwrap();
        };
        assert_unusable(&listen(serve), cause);
    }
}

#[test]
fn a_silent_metastore_is_given_up() {
    let uri = listen(|mut stream| drop(stream.read_to_end(&mut Vec::new())));
    assert_unusable(&uri, "did not answer get_table_req within 8 s");
}
