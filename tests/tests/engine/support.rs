//! A warehouse on a machine in memory, and small tables to put in it.

use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use skep::{
    Assignments, CompactionKind, ErrorKind, Format, Options, Result, Table, TableOptions,
    Warehouse, filter, internals,
};
use skep_catalog::{TableSpec, parse_table_name};
use skep_compactor::{Effort, Upkeep};
use skep_core::{Storage, join};
use skep_metastore::Metastore;
use skep_storage::AnyStorage;
use skep_testkit::{Io, Loss, Machine, Op, Verdict};
use skep_txn::{Claim, Manager};

pub(crate) const FORMATS: [Format; 2] = [Format::Parquet, Format::Orc];
pub(crate) const DAY: u64 = 24 * 60 * 60 * 1000;
const ROOT: &str = "/wh";
/// The data root of [`Sim::on_s3`].
pub(crate) const LAKE: &str = "s3://lake/wh";

/// Nothing happens in it unless the test does it, and no lock is waited for.
pub(crate) struct Sim {
    pub(crate) machine: Machine,
    pub(crate) manager: Arc<Manager>,
    pub(crate) wh: Warehouse,
    options: Options,
    /// Where its databases are.
    root: &'static str,
}

pub(crate) fn quiet() -> Options {
    Options::new().background_compaction(false).lock_wait(Duration::ZERO).threads(1)
}

impl Sim {
    pub(crate) fn new() -> Self {
        Self::with(quiet())
    }

    pub(crate) fn on_s3() -> Self {
        Self { root: LAKE, ..Self::with(quiet().data_root(LAKE)) }
    }

    pub(crate) fn with(options: Options) -> Self {
        let machine = Machine::default();
        machine.process().create_dir(ROOT).unwrap();
        machine.process().sync_dir("/").unwrap();
        Self::boot(machine, options)
    }

    fn boot(machine: Machine, options: Options) -> Self {
        let manager = Arc::new(
            Manager::open(machine.process(), Arc::new(machine.clone()), &|_| false).unwrap(),
        );
        let wh = connect(&machine, &manager, options.clone());
        Self { machine, manager, wh, options, root: ROOT }
    }

    /// Another session on the same manager.
    pub(crate) fn connect(&self, options: Options) -> Warehouse {
        connect(&self.machine, &self.manager, options)
    }

    pub(crate) fn crash(&mut self, loss: Loss) {
        self.machine.crash(loss);
        *self = Self { root: self.root, ..Self::boot(self.machine.clone(), self.options.clone()) };
    }

    pub(crate) fn reopen(&mut self) {
        self.manager.close_session(self.metastore().session()).unwrap();
        self.manager.close().unwrap();
        self.crash(Loss::default());
    }

    pub(crate) fn metastore(&self) -> Metastore {
        internals::metastore(&self.wh).unwrap()
    }

    pub(crate) fn inner(&self) -> Arc<internals::Connection> {
        internals::connection(&self.wh).unwrap()
    }

    pub(crate) fn upkeep(&self) -> Arc<Upkeep> {
        internals::upkeep(&self.wh).unwrap()
    }

    pub(crate) fn clean(&self) {
        self.upkeep().cleaner.step().unwrap();
    }

    /// Lets the Initiator and the Worker run until they have nothing to do.
    pub(crate) fn auto_compact(&self) {
        let upkeep = self.upkeep();
        while upkeep.initiator.step().unwrap()
            || upkeep.worker.step(Claim::Any, Effort::Full).unwrap()
        {}
    }

    /// A table `t` of `id`, `qty` and `zone` that keeps no history, with one insert for each group of ids.
    pub(crate) fn table(&self, options: TableOptions, inserts: &[&[i64]]) -> Table {
        let table = self
            .wh
            .create_table(
                "t",
                rows(&[]).schema_ref(),
                options.property("skep.history.retention", "0s"),
            )
            .unwrap();
        inserts.iter().for_each(|ids| {
            assert_eq!(table.append(rows(ids)).unwrap().rows_inserted, ids.len() as u64)
        });
        table
    }

    /// A plain table `t` in `/data/t`, which purges its files.
    pub(crate) fn create_plain(&self, partition_by: &[&str]) -> Result<()> {
        self.create_plain_at(partition_by, "/data/t")
    }

    pub(crate) fn create_plain_at(&self, partition_by: &[&str], folder: &str) -> Result<()> {
        let properties = [("external.table.purge".into(), "true".into())].into();
        let partition_by = Vec::from_iter(partition_by.iter().map(|name| name.to_string()));
        let new = internals::NewTable {
            name: parse_table_name("t")?,
            schema: Some(rows(&[]).schema()),
            spec: TableSpec { plain: true, partition_by, properties, ..TableSpec::default() },
            location: Some(folder.into()),
        };
        let txn = self.wh.transaction()?;
        internals::within(&txn, |txn| txn.create_table(&new))?;
        txn.commit().map(drop)
    }

    /// The innermost directories under `path`, which is relative to the warehouse.
    pub(crate) fn dirs_in(&self, path: &str) -> Vec<String> {
        let mut entries =
            storage_of(&self.machine).list(&join(self.root, path)).unwrap_or_default();
        // There, every table has an owner file.
        entries.retain(|entry| self.root != LAKE || entry.name != "_skep");
        let below = entries.into_iter().filter(|entry| entry.is_dir).flat_map(|entry| {
            let inner = self.dirs_in(&join(path, &entry.name));
            if inner.is_empty() {
                vec![entry.name]
            } else {
                inner.iter().map(|inner| join(&entry.name, inner)).collect()
            }
        });
        below.collect()
    }

    /// The size of all files under `path`, which is relative to the warehouse.
    pub(crate) fn bytes_in(&self, path: &str) -> u64 {
        let (disk, dir) = (self.machine.process(), join(ROOT, path));
        let size = |entry: skep_core::Listed| match entry.is_dir {
            true => self.bytes_in(&join(path, &entry.name)),
            false => disk.open(&join(&dir, &entry.name)).unwrap().size(),
        };
        disk.list(&dir).unwrap().into_iter().map(size).sum()
    }

    /// The directories of `t`, without padding or a `_v` suffix.
    pub(crate) fn dirs(&self) -> Vec<String> {
        self.dirs_in("default.db/t").iter().map(|dir| short(dir)).collect()
    }

    /// The path of the first data file in the directory of `t` that [`dirs`](Self::dirs) calls `dir`.
    pub(crate) fn file_in(&self, dir: &str) -> String {
        let dir = self.dirs_in("default.db/t").into_iter().find(|it| short(it) == dir).unwrap();
        let dir = format!("{ROOT}/default.db/t/{dir}");
        let files = self.machine.process().list(&dir).unwrap();
        join(&dir, &files.iter().find(|file| !file.name.starts_with('_')).unwrap().name)
    }

    /// Removes a file or a directory for good, and returns its path.
    pub(crate) fn lose(&self, path: impl Into<String>) -> String {
        let (path, disk) = (path.into(), self.machine.process());
        disk.remove_dir_all(&path).unwrap();
        disk.sync_dir(path.rsplit_once('/').unwrap().0).unwrap();
        path
    }

    /// Flips a bit of a file, and returns its path.
    pub(crate) fn alter(&self, path: impl Into<String>) -> String {
        let (path, disk) = (path.into(), self.machine.process());
        let file = disk.open(&path).unwrap();
        let mut bytes = file.read(0..file.size()).unwrap().to_vec();
        bytes[0] ^= 1;
        disk.remove_file(&path).unwrap();
        std::io::Write::write_all(&mut disk.create(&path).unwrap(), &bytes).unwrap();
        path
    }

    /// Makes the calls for which `test` is true end as `verdict` says.
    pub(crate) fn fail(
        &self,
        verdict: Verdict,
        test: impl Fn(&Io) -> bool + Send + Sync + 'static,
    ) {
        self.machine.intercept(move |io| if test(io) { verdict } else { Verdict::Pass });
    }

    /// Runs `work` on a thread of its own until it is about to make its first call of kind `op`.
    pub(crate) fn pause_at<T: Send + 'static>(
        &self,
        op: Op,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Paused<T> {
        let ((stopped, has_stopped), (resume, resumed)) = (mpsc::channel(), mpsc::channel::<()>());
        let (resumed, finished, is_first) =
            (std::sync::Mutex::new(resumed), stopped.clone(), AtomicBool::new(true));
        self.machine.intercept(move |io| {
            if io.op == op && is_first.swap(false, Ordering::Relaxed) {
                stopped.send(()).unwrap();
                let _ = resumed.lock().unwrap().recv();
            }
            Verdict::Pass
        });
        let thread = std::thread::spawn(move || (work(), finished.send(())).0);
        has_stopped.recv().unwrap();
        self.machine.heal();
        Paused { resume, thread }
    }

    /// Starts a compaction by hand, and stops it with its output directory made but empty.
    pub(crate) fn pause_compaction(
        &self,
        table: &Table,
        kind: CompactionKind,
    ) -> Paused<Result<()>> {
        let table = table.clone();
        self.pause_at(Op::Create, move || table.compact(kind))
    }
}

fn storage_of(machine: &Machine) -> Arc<dyn Storage> {
    Arc::new(AnyStorage::new(machine.process(), machine.process()))
}

fn connect(machine: &Machine, manager: &Arc<Manager>, options: Options) -> Warehouse {
    let metastore = Metastore::attach(manager.clone()).unwrap();
    let dir = internals::warehouse_dir(&metastore, ROOT.into(), storage_of(machine), &options);
    internals::connect(metastore, dir.unwrap(), options).unwrap()
}

pub(crate) struct Paused<T> {
    resume: mpsc::Sender<()>,
    thread: JoinHandle<T>,
}

impl<T> Paused<T> {
    pub(crate) fn finish(self) -> T {
        drop(self.resume);
        self.thread.join().unwrap()
    }
}

/// `delta_0000001_0000002_v0000009` as `delta_1_2`.
pub(crate) fn short(dir: &str) -> String {
    let parts = dir
        .split('_')
        .filter(|part| part.strip_prefix('v').is_none_or(|txn| txn.parse::<u64>().is_err()));
    parts
        .map(|part| part.parse::<u64>().map_or(part.into(), |number| number.to_string()))
        .collect::<Vec<_>>()
        .join("_")
}

pub(crate) fn of(format: Format) -> TableOptions {
    TableOptions::new().format(format)
}

pub(crate) fn plain() -> TableOptions {
    TableOptions::new()
}

pub(crate) fn by_zone() -> TableOptions {
    TableOptions::new().partition_by(["zone"])
}

pub(crate) fn longs(values: impl IntoIterator<Item = impl Into<Option<i64>>>) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<Int64Array>())
}

pub(crate) fn texts<'a>(values: impl IntoIterator<Item = impl Into<Option<&'a str>>>) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<StringArray>())
}

pub(crate) fn batch<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(
        columns.into_iter().map(|(name, values)| (name, values, true)),
    )
    .unwrap()
}

/// Rows whose `qty` is ten times their `id`, in zone `a` below 100 and in `b` from there on.
pub(crate) fn rows(ids: &[i64]) -> RecordBatch {
    let zones = texts(ids.iter().map(|id| if *id < 100 { "a" } else { "b" }));
    batch([
        ("id", longs(ids.iter().copied())),
        ("qty", longs(ids.iter().map(|id| id * 10))),
        ("zone", zones),
    ])
}

pub(crate) fn ids(table: &Table) -> Vec<i64> {
    let all = table.scan().columns(["id"]).to_arrow().unwrap();
    let mut ids = all.column(0).as_primitive::<Int64Type>().values().to_vec();
    ids.sort_unstable();
    ids
}

/// Each row as its values with spaces between, in order of that text.
pub(crate) fn lines(rows: &RecordBatch) -> Vec<String> {
    skep_testkit::lines(rows).unwrap()
}

pub(crate) fn contents(table: &Table) -> Vec<String> {
    lines(&table.scan().to_arrow().unwrap())
}

pub(crate) fn with_row_ids(table: &Table) -> Vec<String> {
    lines(&table.scan().row_ids().to_arrow().unwrap())
}

pub(crate) fn set_qty(table: &Table, id: i64, qty: i64) -> u64 {
    table.update(Assignments::new().set("qty", qty), filter::eq("id", id)).unwrap().rows_updated
}

pub(crate) fn delete(table: &Table, id: i64) -> u64 {
    table.delete(filter::eq("id", id)).unwrap().rows_deleted
}

#[track_caller]
pub(crate) fn assert_error<T: Debug>(outcome: Result<T>, kind: ErrorKind, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(
        error.kind() == kind && error.to_string().contains(cause),
        "expected {kind:?} with '{cause}', got {error:?}"
    );
}

#[track_caller]
pub(crate) fn assert_sound(wh: &Warehouse) {
    let findings = wh.verify().unwrap().findings;
    assert!(findings.is_empty(), "{findings:#?}");
}

/// Spins until another thread has brought something about. The limit only turns a hang into a failure.
#[track_caller]
pub(crate) fn until(condition: impl Fn() -> bool) {
    for _ in 0..60_000 {
        if condition() {
            return;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    panic!("the condition never came true");
}

pub(crate) fn copy_dir(from: &std::path::Path, to: &std::path::Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(|entry| entry.unwrap()) {
        if entry.path().is_dir() {
            copy_dir(&entry.path(), &to.join(entry.file_name()));
        } else {
            std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}
