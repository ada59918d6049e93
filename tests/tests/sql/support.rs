//! A warehouse in a temporary directory, and short ways to talk to it.

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use skep::{Error, ErrorKind, Options, Result, Warehouse, WriteResult, internals};
use skep_metastore::Metastore;
use skep_sql::{Output, Session, Sql};
use skep_storage::{AnyStorage, LocalStorage};
use skep_testkit::{BUCKET, Machine};
use tempfile::TempDir;

pub(crate) const FORMATS: [&str; 2] = ["PARQUET", "ORC"];
pub(crate) const NO_ROWS: [&str; 0] = [];

/// Nothing happens unless the test does it, and no lock is waited for.
pub(crate) fn quiet() -> Options {
    Options::new().background_compaction(false).lock_wait(Duration::ZERO).threads(2)
}

/// A warehouse, which stands for its first session.
pub(crate) struct Db {
    session: Session,
    pub(crate) warehouse: Warehouse,
    pub(crate) format: &'static str,
    dir: TempDir,
    /// What stands in for the scratch directory in S3.
    prefix: Option<String>,
}

impl Db {
    pub(crate) fn new() -> Self {
        Self::of("PARQUET")
    }

    pub(crate) fn of(format: &'static str) -> Self {
        Self::with(format, quiet())
    }

    pub(crate) fn with(format: &'static str, options: Options) -> Self {
        let dir = tempfile::Builder::new().prefix("skep").tempdir().unwrap();
        Self::open(dir, "wh", format, options)
    }

    fn open(dir: TempDir, path: &str, format: &'static str, options: Options) -> Self {
        let warehouse = options.connect(dir.path().join(path)).unwrap();
        Self { session: Session::new(&warehouse).unwrap(), warehouse, format, dir, prefix: None }
    }

    /// With the data root `wh` under [`base`](Self::base). That is in memory, unless `SKEP_S3_PREFIX` names a
    /// place on the server that the `AWS_*` variables describe.
    pub(crate) fn on_s3(format: &'static str) -> Self {
        let dir = tempfile::Builder::new().prefix("skep").tempdir().unwrap();
        let (path, on_server) =
            (dir.path().canonicalize().unwrap(), std::env::var("SKEP_S3_PREFIX"));
        let prefix = format!(
            "{}/{}",
            on_server.as_deref().unwrap_or(BUCKET),
            path.file_name().unwrap().display()
        );
        let (path, options) = (path.join("wh"), quiet().data_root(format!("{prefix}/wh")));
        let in_memory = || {
            let metastore = Metastore::open(&path, true, Duration::from_secs(10))?;
            let storage =
                Arc::new(AnyStorage::new(Arc::new(LocalStorage), Machine::default().process()));
            let dir = internals::warehouse_dir(
                &metastore,
                path.display().to_string(),
                storage,
                &options,
            )?;
            internals::connect(metastore, dir, options.clone())
        };
        let warehouse =
            if on_server.is_ok() { options.clone().connect(&path) } else { in_memory() }.unwrap();
        Self {
            session: Session::new(&warehouse).unwrap(),
            warehouse,
            format,
            dir,
            prefix: Some(prefix),
        }
    }

    /// The path under which `wh` holds the managed tables.
    pub(crate) fn base(&self) -> String {
        self.prefix.clone().unwrap_or_else(|| self.scratch().display().to_string())
    }

    /// Closes the warehouse, and opens what is at `path` in the scratch directory.
    pub(crate) fn reopen_at(self, path: &str) -> Self {
        drop(self.session);
        self.warehouse.close().unwrap();
        Self::open(self.dir, path, self.format, quiet())
    }

    pub(crate) fn another_session(&self) -> Session {
        Session::new(&self.warehouse).unwrap()
    }

    /// A session that reaches the metastore over the socket, as another process would.
    pub(crate) fn another_client(&self) -> Session {
        Session::connect(self.scratch().join("wh"), quiet()).unwrap()
    }

    /// The directory that holds the warehouse, `wh`.
    pub(crate) fn scratch(&self) -> PathBuf {
        self.dir.path().canonicalize().unwrap()
    }

    /// Creates a table in this warehouse's format.
    #[track_caller]
    pub(crate) fn create(&mut self, definition: &str) {
        self.session.run(format!("CREATE TABLE {definition} STORED AS {}", self.format));
    }

    /// Adds `bins`, of four rows with a NULL in two of them.
    pub(crate) fn with_bins(mut self) -> Self {
        self.create("bins (id INT, qty INT, tag STRING)");
        self.run("INSERT INTO bins VALUES (1,10,'a'), (2,20,'b'), (3,NULL,'c'), (4,40,NULL)");
        self
    }

    /// The names of the directories in that of a table of the database `default`.
    pub(crate) fn dirs(&self, table: &str) -> Vec<String> {
        let paths = entries(&self.scratch().join("wh/default.db").join(table));
        let dirs = paths.iter().filter(|path| path.is_dir());
        dirs.map(|path| path.file_name().unwrap().to_str().unwrap().into()).collect()
    }

    /// Checks the answers as things are, after each kind of compaction, after cleaning, and after a
    /// reopen. Rows may come in any order.
    #[track_caller]
    pub(crate) fn always_gives(mut self, answers: &[(&str, &[&str])]) -> Self {
        self.check("at first", answers);
        let steps = [
            "ALTER TABLE # COMPACT 'minor' AND WAIT",
            "ALTER TABLE # COMPACT 'major' AND WAIT",
            "VACUUM # RETAIN 0 HOURS",
        ];
        for step in steps {
            for table in self.warehouse.tables("default").unwrap() {
                self.run(step.replace('#', &table));
            }
            self.check(&format!("after {step}"), answers);
        }
        let mut reopened = self.reopen_at("wh");
        reopened.check("after a reopen", answers);
        reopened
    }

    #[track_caller]
    fn check(&mut self, stage: &str, answers: &[(&str, &[&str])]) {
        for (query, expected) in answers {
            let mut expected = expected.to_vec();
            expected.sort_unstable();
            assert_eq!(self.sorted(*query), expected, "{query}, on {} {stage}", self.format);
        }
    }
}

impl Deref for Db {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl DerefMut for Db {
    fn deref_mut(&mut self) -> &mut Session {
        &mut self.session
    }
}

/// What a statement gave, with all its rows read.
#[derive(Debug, Default)]
pub(crate) struct Answer {
    pub(crate) columns: Vec<String>,
    pub(crate) rows: Vec<Vec<String>>,
    pub(crate) written: WriteResult,
}

impl Answer {
    pub(crate) fn rows_changed(&self) -> u64 {
        self.written.rows_inserted + self.written.rows_updated + self.written.rows_deleted
    }
}

pub(crate) trait Ask {
    fn ask(&mut self, sql: impl Into<Sql>) -> Result<Answer>;

    #[track_caller]
    fn answer(&mut self, sql: impl Into<Sql>) -> Answer {
        let sql = sql.into();
        match self.ask(sql.clone()) {
            Ok(answer) => answer,
            Err(error) => panic!("{:.300}\nfailed with {:?}: {error}", sql.text(), error.kind()),
        }
    }

    /// The numbers of rows inserted, updated and deleted.
    #[track_caller]
    fn run(&mut self, sql: impl Into<Sql>) -> [u64; 3] {
        let written = self.answer(sql).written;
        [written.rows_inserted, written.rows_updated, written.rows_deleted]
    }

    /// Each row as its values with spaces between.
    #[track_caller]
    fn rows(&mut self, sql: impl Into<Sql>) -> Vec<String> {
        self.answer(sql).rows.iter().map(|row| row.join(" ")).collect()
    }

    #[track_caller]
    fn sorted(&mut self, sql: impl Into<Sql>) -> Vec<String> {
        let mut rows = self.rows(sql);
        rows.sort();
        rows
    }

    #[track_caller]
    fn fails(&mut self, sql: impl Into<Sql>, kind: ErrorKind, cause: &str) -> Error {
        let sql = sql.into();
        match self.ask(sql.clone()) {
            Err(error) if error.kind() == kind && error.to_string().contains(cause) => error,
            other => panic!("{:.300}\nshould be {kind:?} with '{cause}': {other:?}", sql.text()),
        }
    }
}

impl Ask for Session {
    fn ask(&mut self, sql: impl Into<Sql>) -> Result<Answer> {
        let mut answer = Answer::default();
        match self.sql(sql)? {
            Output::Rows(rows) => {
                answer.columns.extend(rows.schema().fields().iter().map(|it| it.name().clone()));
                for batch in rows {
                    answer.rows.extend(cells(&batch?));
                }
            }
            Output::Written(written) => answer.written = written,
            _ => {}
        }
        Ok(answer)
    }
}

pub(crate) fn cells(batch: &RecordBatch) -> Vec<Vec<String>> {
    let cell = |column, row| skep_text::text(column, row).unwrap().unwrap_or("NULL".into());
    let row = |row| batch.columns().iter().map(|column| cell(column.as_ref(), row)).collect();
    (0..batch.num_rows()).map(row).collect()
}

/// A table of one column, `value`, from 1 to `last`.
pub(crate) fn series(last: u64) -> String {
    format!("generate_series(1, {last})")
}

/// `full` only with `SKEP_FULL_SIZE=1`, for what takes too long in an unoptimised build.
pub(crate) fn size<T>(quick: T, full: T) -> T {
    if std::env::var_os("SKEP_FULL_SIZE").is_some() { full } else { quick }
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(std::fs::read_dir(dir).unwrap().map(|it| it.unwrap().path()));
    paths.sort();
    paths
}

/// Every file under a directory, relative to it.
pub(crate) fn files(dir: &Path) -> Vec<PathBuf> {
    let below = |path: PathBuf| {
        let name = PathBuf::from(path.file_name().unwrap());
        match path.is_dir() {
            true => files(&path).iter().map(|file| name.join(file)).collect(),
            false => vec![name],
        }
    };
    entries(dir).into_iter().flat_map(below).collect()
}

/// Spins until another thread has brought something about. The limit only turns a hang into a failure.
#[track_caller]
pub(crate) fn until(mut condition: impl FnMut() -> bool) {
    for _ in 0..60_000 {
        if condition() {
            return;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    panic!("the condition never came true");
}
