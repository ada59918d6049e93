//! Another process that has the warehouse open and does as it is told. It is this program, started
//! again to run only the test at the end of this file.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use skep::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use skep::arrow::datatypes::Int64Type;
use skep::{Options, Table, TableOptions, Transaction, Warehouse, WriteMode, internals};

const WAREHOUSE: &str = "SKEP_TEST_MEMBER_OF";
/// Tells its answers from what the test harness prints.
pub(crate) const ANSWER: &str = "answer: ";

pub(crate) fn options() -> Options {
    Options::new().background_compaction(false).threads(1).lock_wait(Duration::from_secs(60))
}

pub(crate) fn rows(ids: &[i64]) -> RecordBatch {
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(ids.to_vec())) as ArrayRef)])
        .unwrap()
}

pub(crate) fn column(table: &Table, name: &str) -> skep::Result<Vec<i64>> {
    let batch = table.scan().columns([name]).to_arrow()?;
    let mut values = batch.column(0).as_primitive::<Int64Type>().values().to_vec();
    values.sort();
    Ok(values)
}

pub(crate) fn ids(warehouse: &Warehouse) -> Vec<i64> {
    column(&warehouse.table("t").unwrap(), "id").unwrap()
}

/// A closed warehouse whose table `t` holds the id 1 and keeps no history.
pub(crate) fn warehouse() -> tempfile::TempDir {
    let (dir, table) = (
        tempfile::tempdir().unwrap(),
        TableOptions::new().property("skep.history.retention", "0s"),
    );
    options().connect(&dir).unwrap().write(rows(&[1]), "t", WriteMode::Error, table).unwrap();
    dir
}

pub(crate) fn owner_of(dir: &Path) -> u32 {
    let card = std::fs::read_to_string(dir.join("_skep/owner.lock")).unwrap();
    card.split_whitespace().nth(1).unwrap().parse().unwrap()
}

pub(crate) fn open_transactions(warehouse: &Warehouse) -> Vec<skep_txn::TxnInfo> {
    let all = internals::metastore(warehouse).unwrap().transactions().unwrap();
    all.into_iter().filter(|txn| txn.aborted.is_none()).collect()
}

/// The deadline only keeps a failure from hanging.
pub(crate) fn eventually(what: &str, is_so: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(120), "{what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) struct Member {
    process: Child,
    pub(crate) answers: Option<BufReader<ChildStdout>>,
}

impl Member {
    /// One that has not opened the warehouse yet.
    pub(crate) fn start(dir: &Path) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "member::a_second_process_shares_the_warehouse", "--nocapture"]);
        let mut process = command
            .env(WAREHOUSE, dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { answers: process.stdout.take().map(BufReader::new), process }
    }

    pub(crate) fn join(dir: &Path) -> Self {
        let mut member = Self::start(dir);
        member.does("open");
        member
    }

    pub(crate) fn id(&self) -> u32 {
        self.process.id()
    }

    pub(crate) fn tell(&mut self, order: &str) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{order}").unwrap();
    }

    pub(crate) fn answer(&mut self) -> String {
        let mut lines = self.answers.as_mut().unwrap().lines().map(Result::unwrap);
        lines
            .find_map(|line| Some(line.split_once(ANSWER)?.1.into()))
            .expect("the member has ended")
    }

    pub(crate) fn ask(&mut self, order: &str) -> String {
        self.tell(order);
        self.answer()
    }

    pub(crate) fn does(&mut self, orders: &str) {
        orders.split("; ").for_each(|order| assert_eq!(self.ask(order), "ok", "{order}"));
    }

    pub(crate) fn signal(&self, signal: i32) {
        // SAFETY: the process is our child, and has not been waited for.
        assert_eq!(unsafe { libc::kill(self.id() as i32, signal) }, 0);
    }

    pub(crate) fn stop(&self) {
        self.signal(libc::SIGSTOP);
        // SAFETY: no status is asked for.
        unsafe { libc::waitpid(self.id() as i32, std::ptr::null_mut(), libc::WUNTRACED) };
    }

    /// Its standard input stays open, so that a child of its own lives on.
    pub(crate) fn kill(&mut self) {
        let input = self.process.stdin.take();
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        self.process.stdin = input;
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.kill();
    }
}

#[derive(Default)]
struct State {
    warehouse: Option<Warehouse>,
    txn: Option<Transaction>,
}

impl State {
    fn table(&self) -> skep::Result<Table> {
        self.txn
            .as_ref()
            .map_or_else(|| self.warehouse.as_ref().unwrap().table("t"), |txn| txn.table("t"))
    }

    fn obey(&mut self, dir: &Path, order: &str) -> skep::Result<String> {
        let (verb, rest) = order.split_once(' ').unwrap_or((order, ""));
        let number = || rest.parse::<i64>().unwrap();
        match verb {
            "open" => self.warehouse = Some(options().connect(dir)?),
            "close" => self.warehouse.take().unwrap().close()?,
            "forget" => *self = Self::default(),
            "begin" => self.txn = Some(self.warehouse.as_ref().unwrap().transaction()?),
            "commit" => drop(self.txn.take().unwrap().commit()?),
            "append" => drop(self.table()?.append(rows(&[number()]))?),
            "overwrite" => drop(self.table()?.overwrite(rows(&[number()]))?),
            "ids" => return Ok(format!("{:?}", column(&self.table()?, "id")?)),
            "copy" => copy_dir(dir, Path::new(rest)),
            "bank" => crate::bank::trade(dir, number())?,
            "limit" => crate::hardship::limit_file_size(number()),
            "demote" => crate::hardship::give_up_root(),
            "fork" => return Ok(crate::forks::fork_and_wait(|| self.in_child(dir, rest))),
            "pose" => return Ok(crate::socket::pose_as_the_owner(dir)),
            "disk" => return Ok(crate::full_disk::run(dir, rest)),
            "linger" => crate::forks::fork_and_linger(),
            _ => panic!("{order}"),
        }
        Ok("ok".into())
    }

    fn in_child(&mut self, dir: &Path, orders: &str) -> String {
        let answers = Vec::from_iter(orders.split(", ").map(|order| self.answer(dir, order)));
        *self = Self::default();
        answers.join(", ")
    }

    fn answer(&mut self, dir: &Path, order: &str) -> String {
        self.obey(dir, order).unwrap_or_else(|error| format!("{:?}: {error}", error.kind()))
    }
}

/// Reads every file, the locks among them.
pub(crate) fn copy_dir(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy_dir(&entry.path(), &to.join(entry.file_name())),
            false => drop(std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

#[test]
fn a_second_process_shares_the_warehouse() {
    if let Some(dir) = std::env::var_os(WAREHOUSE) {
        let mut state = State::default();
        return std::io::stdin()
            .lines()
            .for_each(|order| println!("{ANSWER}{}", state.answer(dir.as_ref(), &order.unwrap())));
    }
    let dir = warehouse();
    let here = options().connect(&dir).unwrap();
    let mut other = Member::join(dir.path());
    other.does("begin; append 2");
    here.table("t").unwrap().append(rows(&[3])).unwrap();
    assert_eq!((ids(&here), other.ask("ids")), (vec![1, 3], "[1, 2]".into()));
    other.does("commit");
    assert_eq!((ids(&here), owner_of(dir.path())), (vec![1, 2, 3], std::process::id()));
}
