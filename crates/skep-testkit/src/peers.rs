//! delta-rs and Spark, each in a Python process, as judges of Skep's Delta logs and as other writers.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parking_lot::Mutex;
use serde_json::json;
use skep_core::{Result, bail, error};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// A running script, whose functions work on Delta tables.
pub struct Peer(Mutex<(Child, BufReader<ChildStdout>)>);

impl Peer {
    /// Starts `delta_rs.py` with `$SKEP_PYTHON`, or else with the project's own environment.
    pub fn delta_rs() -> Result<Self> {
        let python = match std::env::var("SKEP_PYTHON") {
            Ok(python) => python,
            Err(_) => {
                let found =
                    Command::new(format!("{CRATE}/../../scripts/python-env.sh")).output()?;
                String::from_utf8_lossy(&found.stdout).into()
            }
        };
        Self::start(&python, "delta_rs.py")
    }

    /// Starts `spark.py` with the Python that `scripts/spark-env.sh` has printed.
    pub fn spark(python: &str) -> Result<Self> {
        Self::start(python, "spark.py")
    }

    fn start(python: &str, script: &str) -> Result<Self> {
        let mut command = Command::new(python.trim());
        command.args(["-B", &format!("{CRATE}/src/{script}")]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = child.stdout.take().ok_or_else(|| error!(Io, "Python has no output"))?;
        Ok(Self(Mutex::new((child, BufReader::new(answers)))))
    }

    /// Calls a function of the script on a table's folder, and returns the [`lines`] of its result. An
    /// exception is `Invalid`.
    pub fn call(&self, function: &str, folder: &Path, more: &[&str]) -> Result<Vec<String>> {
        let (child, answers) = &mut *self.0.lock();
        let mut requests = child.stdin.as_ref().ok_or_else(|| error!(Io, "Python has no input"))?;
        writeln!(requests, "{}", json!([function, folder, more]))?;
        let mut header = String::new();
        answers.read_line(&mut header)?;
        let Ok(size) = header.trim().parse() else { bail!(Invalid, "{function}: {header}") };
        let mut stream = vec![0; size];
        answers.read_exact(&mut stream)?;
        let mut all = Vec::new();
        for rows in StreamReader::try_new(stream.as_slice(), None)? {
            all.extend(lines(&rows?)?);
        }
        all.sort();
        Ok(all)
    }

    /// The rows of the table's last version.
    pub fn rows(&self, folder: &Path) -> Result<Vec<String>> {
        self.call("query", folder, &["SELECT * FROM t"])
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // That closes its input, which ends it.
        let _ = self.0.get_mut().0.wait();
    }
}

/// Each row as its values with spaces between, in order of that text.
pub fn lines(rows: &RecordBatch) -> Result<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let columns = rows.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    let line = |row| Vec::from_iter(columns.iter().map(|it| it.value(row).to_string())).join(" ");
    let mut lines = Vec::from_iter((0..rows.num_rows()).map(line));
    lines.sort();
    Ok(lines)
}
