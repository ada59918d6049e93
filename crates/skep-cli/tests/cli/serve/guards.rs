//! The token, TLS and the limits.

use skep_metastore::remote::{Ask, Errand};
use skep_metastore::wire::{self, Letter, MAX_GREETING, MAX_MESSAGE};
use skep_metastore::{Metastore, Request};

use super::*;
use crate::desk::assert_ended;

/// What the server sends before it hangs up.
fn reply_to(server: &Server, bytes: &[u8]) -> Vec<u8> {
    let (mut stream, mut reply) = (TcpStream::connect(&server.address).unwrap(), Vec::new());
    let _ = stream.write_all(bytes).and_then(|()| stream.shutdown(std::net::Shutdown::Write));
    let _ = stream.read_to_end(&mut reply);
    reply
}

fn frames_in(mut bytes: &[u8]) -> usize {
    std::iter::from_fn(|| wire::receive(&mut bytes, MAX_MESSAGE).ok()).count()
}

fn letter(request: Ask) -> Vec<u8> {
    let call = skep_txn::Call { session: skep_txn::SessionId::chosen(1), channel: 0, number: 1 };
    wire::encode(&Letter { call, is_repeat: false, request, lease: Some(Default::default()) })
        .unwrap()
}

fn admitted(server: &Server) -> (TcpStream, String) {
    let mut stream = TcpStream::connect(&server.address).unwrap();
    stream.write_all(&wire::greeting(TOKEN)).unwrap();
    let greeting = wire::receive(&stream, MAX_GREETING).unwrap();
    (stream, wire::parse_greeting(&greeting).unwrap().into())
}

/// Writes `NAME.pem` and `NAME.key`.
fn certify(dir: &Dir, name: &str, host: &str) {
    let made = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
    dir.file(&format!("{name}.pem"), made.cert.pem());
    dir.file(&format!("{name}.key"), made.signing_key.serialize_pem());
}

#[test]
fn it_does_not_start_unguarded() {
    let dir = Dir::new();
    dir.file("token", format!("{TOKEN}\n")).file("empty", "").file("words", "two words");
    certify(&dir, "a", "localhost");
    certify(&dir, "b", "localhost");
    dir.refuses(&["serve", "--listen", "127.0.0.1:0"], 1, &["needs a token"]);
    let refuses = |listen, token, more: &[&str], status, cause| {
        let arguments = [&["serve", "--listen", listen, "--token-file", token], more].concat();
        dir.refuses(&arguments, status, &[cause]);
    };
    // No machine has this address, so nothing could listen on it even if the guard failed.
    refuses("192.0.2.1:7878", "token", &[], 1, "beyond loopback");
    refuses("7878", "token", &[], 1, "HOST:PORT");
    let local = "127.0.0.1:0";
    refuses(local, "absent", &[], 1, "cannot read a token from absent");
    refuses(local, "empty", &[], 1, "a token is 1 to 256");
    refuses(local, "words", &[], 1, "no space");
    refuses(local, "token", &["--tls-cert", "a.pem"], 2, "--tls-key");
    refuses(
        local,
        "token",
        &["--tls-cert", "a.pem", "--tls-key", "b.key"],
        1,
        "cannot use a.pem with b.key",
    );
    refuses(
        local,
        "token",
        &["--tls-cert", "a.pem", "--tls-key", "words"],
        1,
        "words does not hold a key",
    );
    refuses(local, "token", &["--warehouse", "skep://127.0.0.1:1"], 2, "not an address");
    assert!(!dir.path("warehouse").exists());
}

#[test]
fn no_request_works_without_the_token() {
    let dir = Dir::new();
    let mut server = Server::start(&dir, &[]);
    let (url, create) = (server.url(), "CREATE DATABASE d");
    dir.refuses(&["--warehouse", &url, "sql", create], 1, &["needs its token"]);
    for wrong in ["open", "open-sesamE", "open-sesame2", "ping"] {
        let output =
            dir.command(&["--warehouse", &url, "sql", create]).env("SKEP_TOKEN", wrong).output();
        assert_ended(&output.unwrap(), 1, &[&url, "the token is wrong"]);
        let metrics = server.get("/metrics", wrong);
        assert!(metrics.starts_with("HTTP/1.1 401 ") && !metrics.contains("skep_"), "{metrics}");
    }
    for ask in [Ask::Request(Request::Databases {}), Ask::Errand(Errand::Maintain)] {
        let letter = letter(ask);
        assert!(frames_in(&reply_to(&server, &letter)) <= 1);
        assert!(frames_in(&reply_to(&server, &[wire::greeting("no"), letter].concat())) <= 1);
    }
    assert!(!server.get("/metrics", TOKEN).contains("skep_requests_total{"));
    let entry = server.logged("refused a connection");
    assert!(entry["reason"] == "token" && !entry.to_string().contains("open"), "{entry}");

    let asked = [wire::greeting(TOKEN), letter(Ask::Request(Request::Databases {}))].concat();
    assert_eq!(frames_in(&reply_to(&server, &asked)), 3);
    dir.file("token", format!("{TOKEN}\n"));
    success(dir.run(&["--warehouse", &url, "--token-file", "token", "sql", create]));
    assert!(!format!("{:?}", Options::new().token(TOKEN)).contains(TOKEN));
}

#[test]
fn tls_is_used_with_a_certificate_that_is_trusted_for_the_host() {
    let dir = Dir::new();
    certify(&dir, "right", "127.0.0.1");
    certify(&dir, "stranger", "127.0.0.1");
    certify(&dir, "elsewhere", "skep.example");
    let start = |name: &str| {
        Server::start(
            &dir,
            &["--tls-cert", &format!("{name}.pem"), "--tls-key", &format!("{name}.key")],
        )
    };
    let trusting = |server: &Server, name: &str| {
        connect(&format!("{}?tls_ca={}.pem", server.url(), dir.absolute(name)))
    };
    let server = start("right");
    let many = Vec::from_iter(0..100_000);
    let table = table(&trusting(&server, "right").unwrap(), &many);
    table.delete(skep::filter::keys(rows(&Vec::from_iter((0..100_000).step_by(2))))).unwrap();
    assert_eq!(table.count().unwrap(), 50_000);
    assert_error(trusting(&server, "stranger"), ErrorKind::Invalid, "TLS failed");
    assert_error(trusting(&server, "absent"), ErrorKind::Invalid, "cannot read");
    assert_error(connect(&server.url()), ErrorKind::Invalid, "it needs TLS");
    assert!(server.get("/metrics", TOKEN).starts_with("HTTP/1.1 403 "));
    assert!(server.get("/health", "none").starts_with("HTTP/1.1 200 "));
    assert_error(
        trusting(&start("elsewhere"), "elsewhere"),
        ErrorKind::Invalid,
        "not valid for name",
    );
    assert_error(
        trusting(&Server::start(&dir, &[]), "right"),
        ErrorKind::Invalid,
        "does not offer TLS",
    );
}

#[test]
fn bad_messages_and_idle_connections_leave_it_serving() {
    let dir = Dir::new();
    let server = Server::start(&dir, &["--max-message", "1"]);
    let table = table(&connect(&server.url()).unwrap(), &[1]);
    let idle = Vec::from_iter((0..600).map(|_| TcpStream::connect(&server.address).unwrap()));
    let (greeting, good) = (wire::greeting(TOKEN), letter(Ask::Request(Request::Databases {})));
    let after_greeting = |bytes: &[u8]| frames_in(&reply_to(&server, &[&greeting, bytes].concat()));
    for length in 0..greeting.len() {
        assert_eq!(reply_to(&server, &greeting[..length]), b"");
    }
    for length in 0..good.len() {
        assert_eq!(after_greeting(&good[..length]), 2);
    }
    for garbled in [&[255; 64][..], &[0; 64], &[4, 0, 0, 0, 255, 255, 255, 255], &[1, 0, 16, 0]] {
        assert!(frames_in(&reply_to(&server, garbled)) <= 1);
        assert!(after_greeting(garbled) <= 2);
    }
    server.await_metric(r#"skep_refused_connections_total{reason="message"} 4"#);
    assert!(reply_to(&server, b"GET \0\r\n\r\n").starts_with(b"HTTP/1.1 400 "));

    let client = Metastore::dial(&server.url(), Some(TOKEN)).unwrap();
    assert_error(client.database("d".repeat(1 << 20)), ErrorKind::Invalid, "--max-message");
    assert_eq!(client.databases().unwrap().len(), 1);
    table.append(rows(&[2])).unwrap();
    assert_eq!(ids(&table), [1, 2]);
    assert_eq!((&idle[0]).read(&mut [0]).unwrap(), 0, "the oldest stranger was turned out");
}

#[test]
fn connections_past_the_limit_are_refused_until_others_have_idled_out() {
    let dir = Dir::new();
    let server = Server::start(&dir, &["--max-connections", "2", "--idle-timeout", "5"]);
    let held = [admitted(&server), admitted(&server)];
    assert_eq!([&held[0].1, &held[1].1], ["ok"; 2]);
    assert_error(connect(&server.url()), ErrorKind::Io, "too many connections");
    server.await_metric("skep_connections 0");
    assert_eq!(connect(&server.url()).unwrap().databases().unwrap(), ["default"]);
}
