//! Full scans of an ORC lineitem with a tenth of its rows changed, by Skep and by Hive 4.1's
//! vectorized ACID reader in a warmed JVM. They read the same files, and take turns.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use arrow::array::AsArray;
use arrow::datatypes::Decimal128Type;
use skep::{Format, Options, Table, TableOptions};
use skep_alloc as _;
use skep_benches::{Result, change, lineitem, load, median, setting};

const CHANGED_PERCENT: u64 = 10;
const COMMITS: [u64; 2] = [1, 10];
const THREADS: [usize; 2] = [1, 2];
const WARMING_ROUNDS: usize = 5;
const SUMMED: &str = "l_quantity";

/// A running `ReadBench.java`.
struct Hive {
    jvm: Child,
    answers: BufReader<ChildStdout>,
}

impl Hive {
    fn start(table: &Table, write_ids: &str, scratch: &Path) -> Result<Self> {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/hive-env.sh");
        let setup = Command::new(script).arg("4.1.0").stderr(Stdio::inherit()).output()?;
        let [java, class_path, ..] = Vec::from_iter(str::from_utf8(&setup.stdout)?.lines())[..]
        else {
            return Err("Hive could not be set up".into());
        };
        let opened = ["net", "nio", "util", "util.concurrent.atomic"];
        let mut jvm = Command::new(java)
            .args(opened.map(|package| format!("--add-opens=java.base/java.{package}=ALL-UNNAMED")))
            .args(["-Xms4g", "-Xmx4g", "-XX:+UseParallelGC", "-cp", class_path, "ReadBench"])
            .args([&table.location()?, write_ids, SUMMED])
            .arg(scratch)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(jvm.stdout.take().ok_or("the JVM has no output")?);
        Ok(Self { jvm, answers })
    }

    fn read(&mut self, threads: usize) -> Result<(usize, i128)> {
        writeln!(self.jvm.stdin.as_ref().ok_or("the JVM has no input")?, "{threads}")?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        let (rows, sum) = answer.trim().split_once(' ').ok_or("Hive's read failed")?;
        Ok((rows.parse()?, sum.parse()?))
    }
}

impl Drop for Hive {
    fn drop(&mut self) {
        drop(self.jvm.kill().and_then(|()| self.jvm.wait()));
    }
}

/// Decodes every column, and returns the rows and the unscaled sum.
fn read(table: &Table) -> Result<(usize, i128)> {
    skep::internals::clear_cache(table)?;
    let scan = table.scan().read()?;
    let (summed, mut rows, mut sum) = (scan.schema().index_of(SUMMED)?, 0, 0);
    for batch in scan {
        let batch = std::hint::black_box(batch?);
        rows += batch.num_rows();
        sum += batch.column(summed).as_primitive::<Decimal128Type>().values().iter().sum::<i128>();
    }
    Ok((rows, sum))
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let start = Instant::now();
    let answer = work()?;
    Ok((start.elapsed().as_secs_f64(), answer))
}

fn main() -> Result<()> {
    let rounds = setting("SKEP_BENCH_ROUNDS", 9)?;
    println!("| Commits | Threads | Rows | Skep | Hive | Skep is faster by |");
    println!("| --- | --- | --- | --- | --- | --- |");
    for commits in COMMITS {
        // Hive passes over a path with a part that starts with a dot, as the default name does.
        let dir = tempfile::Builder::new().prefix("skep-hive-").tempdir()?;
        let connect = |threads| {
            let options = Options::new().threads(threads).background_compaction(false);
            options.connect(dir.path().join("warehouse"))
        };
        let warehouse = connect(2)?;
        let table =
            load(&warehouse, "lineitem", TableOptions::new().format(Format::Orc), lineitem()?)?;
        change(&table, CHANGED_PERCENT, commits)?;
        let every_write = format!("default.lineitem:{}:{}::", 1 + 2 * commits, i64::MAX);
        let mut hive = Hive::start(&table, &every_write, &dir.path().join("scratch"))?;

        for threads in THREADS {
            let warehouse = connect(threads)?;
            let (table, mut times) = (warehouse.table("lineitem")?, Vec::new());
            for _ in 0..WARMING_ROUNDS + rounds {
                let (ours, theirs) = (timed(|| read(&table))?, timed(|| hive.read(threads))?);
                assert_eq!(ours.1, theirs.1, "the rows and the sum of {SUMMED}");
                times.push((ours.0, theirs.0));
            }
            let middle = |of: fn(&(f64, f64)) -> f64| {
                median(times[WARMING_ROUNDS..].iter().map(of).collect())
            };
            println!(
                "| {commits} | {threads} | {} | {:.3} s | {:.3} s | {:.2} |",
                table.count()?,
                middle(|(ours, _)| *ours),
                middle(|(_, theirs)| *theirs),
                middle(|(ours, theirs)| theirs / ours),
            );
        }
    }
    Ok(())
}
