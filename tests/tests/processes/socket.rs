//! Whom the owner serves, and whom a client believes.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;

use skep_metastore::wire;

use crate::hardship::chmod;
use crate::member::*;

fn address(session: &str) -> SocketAddr {
    SocketAddr::from_abstract_name(format!("skep/{session}")).unwrap()
}

fn send(mut stream: &UnixStream, text: &str) {
    stream.write_all(&[&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()).unwrap();
}

fn owners_session(dir: &Path) -> String {
    fs::read_to_string(dir.join("_skep/owner.lock")).unwrap()[..16].into()
}

fn connect(dir: &Path) -> UnixStream {
    UnixStream::connect_addr(&address(&owners_session(dir))).unwrap()
}

fn refusal(dir: &Path, greeting: &str) -> String {
    let stream = connect(dir);
    send(&stream, greeting);
    last_words(stream)
}

/// The owner's answer to a greeting, after which it must hang up.
fn last_words(mut stream: UnixStream) -> String {
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).unwrap();
    String::from_utf8(answer.split_off(4)).unwrap()
}

#[test]
fn the_owner_serves_only_a_member_that_speaks_its_protocol() {
    let dir = warehouse();
    let here = options().connect(&dir).unwrap();
    let answer = refusal(dir.path(), "skep 99.0 9.9.9 8000000000000001");
    assert!(answer.contains("it is Skep 9.9.9 with protocol 99.0"), "{answer}");
    let own_greeting = Vec::from_iter(answer.split(' ').take(3)).join(" ");
    for stranger in ["8000000000000001", "../owner.lock", "", &owners_session(dir.path())] {
        assert!(
            refusal(dir.path(), &format!("{own_greeting} {stranger}"))
                .ends_with("that it may write the warehouse")
        );
    }
    assert!(refusal(dir.path(), "GET /").ends_with("does not speak Skep's protocol"));
    assert_eq!(ids(&here), [1]);
}

#[test]
fn an_owner_with_another_protocol_is_refused_by_name() {
    let (dir, session) = (warehouse(), format!("80000000{:08x}", std::process::id()));
    let hidden = dir.path().join("_skep");
    fs::write(hidden.join("owner.lock"), format!("{session} 4242      \n")).unwrap();
    let locks = [
        File::open(hidden.join("owner.lock")),
        File::create(hidden.join("processes").join(&session)),
    ]
    .map(Result::unwrap);
    locks.iter().for_each(|file| file.lock().unwrap());
    let listener = UnixListener::bind_addr(&address(&session)).unwrap();
    let newer = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        send(&stream, "skep 99.0 9.9.9 no");
        stream.read_to_end(&mut Vec::new()).unwrap();
    });
    let error = options().connect(&dir).unwrap_err().to_string();
    assert!(
        error.contains("process 4242") && error.contains("Skep 9.9.9 with protocol 99.0"),
        "{error}"
    );
    newer.join().unwrap();
}

/// Claims the owner's own session with what a process that cannot write the warehouse could show.
pub(crate) fn pose_as_the_owner(dir: &Path) -> String {
    let session = owners_session(dir);
    let only_read = File::open(dir.join("_skep/processes").join(&session)).unwrap();
    let elsewhere = File::options().write(true).open("/dev/null").unwrap();
    let answers = [only_read, elsewhere].map(|proof| {
        let stream = connect(dir);
        wire::introduce(&stream, &session, &proof).unwrap();
        last_words(stream).ends_with("that it may write the warehouse")
    });
    format!("refused: {answers:?}")
}

#[test]
fn admission_goes_by_the_right_to_write_and_not_by_the_user() {
    let dir = warehouse();
    let here = options().connect(&dir).unwrap();
    assert_eq!(pose_as_the_owner(dir.path()), "refused: [true, true]");
    // Under root the member is another user.
    let mut other = Member::start(dir.path());
    chmod(dir.path(), "a+rX");
    other.does("demote");
    assert_eq!(other.ask("pose"), "refused: [true, true]");
    chmod(dir.path(), "a+w");
    other.does("open; append 2");
    assert_eq!((ids(&here), owner_of(dir.path())), (vec![1, 2], std::process::id()));
}

#[test]
fn connections_that_never_greet_are_turned_out_and_keep_no_member_out() {
    let dir = warehouse();
    let _owner = Member::join(dir.path());
    let silent = Vec::from_iter((0..150).map(|_| connect(dir.path())));
    assert_eq!(ids(&options().connect(&dir).unwrap()), [1]);
    let is_open = |mut stream: &UnixStream| {
        stream.set_nonblocking(true).unwrap();
        stream.read(&mut [0]).is_err()
    };
    assert!(silent.iter().filter(|stream| is_open(stream)).count() <= 64);
}
