//! Runs the program in a directory of its own, whose `warehouse` is the default one.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::*;

/// Gives rows for far longer than a test lasts.
pub(crate) const ENDLESS: &str = "SELECT value FROM generate_series(1, 1000000000000)";

impl Dir {
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = skep();
        command.current_dir(self.root()).env_remove("SKEP_WAREHOUSE").env_remove("SKEP_TOKEN");
        command.args(arguments);
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    pub(crate) fn start(&self, arguments: &[&str]) -> Running {
        let mut command = self.command(arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let out = child.stdout.take().map(BufReader::new);
        Running { child, out }
    }

    /// Runs statements that must succeed.
    pub(crate) fn sql(&self, statements: &str) -> &Self {
        success(self.run(&["sql", statements]));
        self
    }

    /// A query's rows as CSV, without the header.
    pub(crate) fn query(&self, query: &str) -> Vec<String> {
        let printed = success(self.run(&["sql", "--format", "csv", query]));
        printed.lines().skip(1).map(Into::into).collect()
    }

    /// The rows of a command that ends with this status.
    pub(crate) fn records(&self, arguments: &[&str], status: i32) -> Vec<Value> {
        let output = self.run(&[arguments, &["--format", "json"]].concat());
        assert_eq!(output.status.code(), Some(status), "{}", stderr(&output));
        stdout(&output).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Checks that a command prints no rows, and ends with this status and a message that has `parts`.
    pub(crate) fn refuses(&self, arguments: &[&str], status: i32, parts: &[&str]) {
        let output = self.run(arguments);
        assert_ended(&output, status, parts);
        assert_eq!(stdout(&output), "");
    }

    /// The names in a directory, sorted.
    pub(crate) fn names_in(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(path)).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    /// A path as the program shows it.
    pub(crate) fn absolute(&self, path: &str) -> String {
        self.root().canonicalize().unwrap().join(path).to_str().unwrap().into()
    }
}

pub(crate) fn stdout(output: &Output) -> String {
    String::from_utf8(output.stdout.clone()).unwrap()
}

#[track_caller]
pub(crate) fn assert_ended(output: &Output, status: i32, parts: &[&str]) {
    let message = stderr(output);
    assert_eq!(output.status.code(), Some(status), "{message}");
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?}: {message}");
}

pub(crate) fn size_of(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| size_of(&entry.unwrap().path())).sum(),
        Err(_) => fs::metadata(path).unwrap().len(),
    }
}

/// A process with pipes for all three streams. It is killed if a test fails before it ends.
pub(crate) struct Running {
    child: Child,
    out: Option<BufReader<ChildStdout>>,
}

impl Running {
    pub(crate) fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.child.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
        self
    }

    pub(crate) fn line(&mut self) -> String {
        let mut line = String::new();
        self.out.as_mut().unwrap().read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    pub(crate) fn close_output(&mut self) -> &mut Self {
        self.out = None;
        self
    }

    pub(crate) fn close_input(&mut self) -> &mut Self {
        self.child.stdin = None;
        self
    }

    pub(crate) fn interrupt(&mut self) -> &mut Self {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
        self
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Waits for its end, without closing its input.
    pub(crate) fn wait(&mut self) -> Output {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        if let Some(out) = &mut self.out {
            out.read_to_end(&mut stdout).unwrap();
        }
        self.child.stderr.as_mut().unwrap().read_to_end(&mut stderr).unwrap();
        Output { status: self.child.wait().unwrap(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}
