//! `skep serve` on loopback, with the program and the library as its clients.

mod guards;
mod outages;
mod proxy;
mod work;

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use skep::arrow::array::{AsArray, RecordBatch};
use skep::arrow::datatypes::Int64Type;
use skep::{ErrorKind, Options, Table, TableOptions, Warehouse, WriteMode};

use crate::support::*;

const TOKEN: &str = "open-sesame";

struct Server {
    child: Child,
    log: Lines<BufReader<ChildStderr>>,
    address: String,
}

impl Server {
    fn start(dir: &Dir, arguments: &[&str]) -> Self {
        let mut command = dir.command(&[&["serve", "--listen", "127.0.0.1:0"], arguments].concat());
        let mut child = command.env("SKEP_TOKEN", TOKEN).stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(child.stderr.take().unwrap()).lines();
        let mut server = Self { child, log, address: String::new() };
        server.address = server.logged("listening")["address"].as_str().unwrap().into();
        server
    }

    /// The next entry of the log with this message.
    fn logged(&mut self, message: &str) -> Value {
        let parse = |line: String| serde_json::from_str::<Value>(&line).expect(&line);
        self.log
            .by_ref()
            .map(|line| parse(line.unwrap()))
            .find(|it| it["message"] == message)
            .unwrap()
    }

    fn url(&self) -> String {
        format!("skep://{}", self.address)
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    fn get(&self, path: &str, token: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let request = format!("GET {path} HTTP/1.1\r\nAuthorization: Bearer {token}\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    fn await_metric(&self, line: &str) {
        until(|| self.get("/metrics", TOKEN).lines().any(|it| it == line));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }
}

#[track_caller]
fn until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn connect(url: &str) -> skep::Result<Warehouse> {
    Options::new().token(TOKEN).threads(1).connect(url)
}

fn rows(ids: &[i64]) -> RecordBatch {
    batch([("id", longs(ids.iter().copied()))])
}

/// The table `t`, which keeps no history.
fn table(warehouse: &Warehouse, ids: &[i64]) -> Table {
    let options = TableOptions::new().property("skep.history.retention", "0s");
    warehouse.write(rows(ids), "t", WriteMode::Error, options).unwrap();
    warehouse.table("t").unwrap()
}

fn ids(table: &Table) -> Vec<i64> {
    let all = table.scan().to_arrow().unwrap();
    let mut ids = all.column(0).as_primitive::<Int64Type>().values().to_vec();
    ids.sort();
    ids
}

#[track_caller]
fn assert_error<T>(outcome: skep::Result<T>, kind: ErrorKind, cause: &str) {
    let error = outcome.map(drop).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?}");
}
