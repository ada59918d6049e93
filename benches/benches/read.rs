//! Full scans of lineitem by number of deltas and share of changed or deleted rows, beside plain reads
//! of the same rows by `parquet` and orc-rust.
//!
//! Criterion times each case. The ratios at the end come from further rounds in which all cases take
//! turns, because a shared machine drifts by more over minutes than the differences being measured.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use skep::{Format, Options, Table, TableOptions, Warehouse};
use skep_alloc as _;
use skep_benches::{FORMATS, Result, change, delete, drain, lineitem, load, median};

const BATCH_ROWS: usize = 8192;
const ROUNDS: usize = 15;
/// Percent of rows changed, and in how many commits.
const CHANGES: [(u64, u64); 4] = [(10, 1), (10, 10), (1, 100), (10, 100)];
const DELETED_PERCENT: [u64; 3] = [1, 10, 50];

struct Case {
    name: String,
    is_plain: bool,
    rows: usize,
    read: Box<dyn Fn() -> Result<usize>>,
}

impl Case {
    fn time(&self) -> Duration {
        let start = Instant::now();
        let rows = (self.read)().map_err(|error| error.to_string());
        let elapsed = start.elapsed();
        assert_eq!(rows, Ok(self.rows), "{}", self.name);
        elapsed
    }
}

/// With the cache emptied, each scan reads the footers and the deletes again.
fn scan_case(name: String, table: Table) -> Result<Case> {
    Ok(Case {
        name,
        is_plain: false,
        rows: table.count()? as usize,
        read: Box::new(move || {
            skep::internals::clear_cache(&table)?;
            drain(table.scan().read()?)
        }),
    })
}

fn only_file(table: &Table, name: &str) -> Result<PathBuf> {
    Ok(Path::new(&table.location()?).join("delta_0000001_0000001_0000").join(name))
}

fn plain_cases(
    warehouse: &Warehouse,
    clean: &Table,
    format: Format,
    dir: &Path,
) -> Result<Vec<Case>> {
    let rows = clean.count()? as usize;
    let case = |name: &str, read: Box<dyn Fn() -> Result<usize>>| Case {
        name: name.into(),
        is_plain: true,
        rows,
        read,
    };
    if format == Format::Orc {
        // orc-rust cannot write decimals, and would have to decode the event columns of an ACID file.
        let table = load(
            warehouse,
            "plain",
            TableOptions::new().format(format).insert_only(),
            clean.scan().read()?.into(),
        )?;
        let path = only_file(&table, "000000_0")?;
        let read = move || {
            drain(
                orc_rust::ArrowReaderBuilder::try_new(File::open(&path)?)?
                    .with_batch_size(BATCH_ROWS)
                    .build(),
            )
        };
        return Ok(vec![case("orc-rust", Box::new(read))]);
    }
    let own_file = dir.join("plain.parquet");
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer =
        ArrowWriter::try_new(File::create(&own_file)?, clean.schema()?, Some(properties))?;
    for batch in clean.scan().read()? {
        writer.write(&batch?)?;
    }
    writer.close()?;
    let files = [
        ("parquet, its own file", own_file),
        ("parquet, the table's file", only_file(clean, "bucket_00000.parquet")?),
    ];
    let read = |path: &Path| {
        drain(
            ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?
                .with_batch_size(BATCH_ROWS)
                .build()?,
        )
    };
    let halves = in_two_halves(files[1].0, files[1].1.clone(), rows);
    let cases = files.into_iter().map(|(name, path)| case(name, Box::new(move || read(&path))));
    Ok(cases.chain([halves]).collect())
}

/// Two threads that share nothing, which shows what speed-up the machine allows.
fn in_two_halves(name: &str, path: PathBuf, rows: usize) -> Case {
    let read_half = move |first: usize| -> Result<usize> {
        let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(&path)?)?;
        let groups = (first..builder.metadata().num_row_groups()).step_by(2).collect();
        drain(builder.with_row_groups(groups).with_batch_size(BATCH_ROWS).build()?)
    };
    let read = move || {
        std::thread::scope(|scope| {
            let other = scope.spawn(|| read_half(1).ok());
            Ok(read_half(0)? + other.join().ok().flatten().ok_or("the other half failed")?)
        })
    };
    Case { name: format!("{name}, 2 threads"), is_plain: false, rows, read: Box::new(read) }
}

fn cases(dir: &Path, format: Format) -> Result<Vec<Case>> {
    let connect = |threads| {
        Options::new().threads(threads).background_compaction(false).connect(dir.join("warehouse"))
    };
    let (one_thread, two_threads) = (connect(1)?, connect(2)?);
    let options = TableOptions::new().format(format);
    let clean = load(&two_threads, "clean", options.clone(), lineitem()?)?;
    let copy = |name: &str| load(&two_threads, name, options.clone(), clean.scan().read()?.into());

    let mut cases = plain_cases(&two_threads, &clean, format, dir)?;
    let mut names = vec!["clean".to_owned()];
    for (percent, commits) in CHANGES {
        names.push(format!("{percent}% changed in {commits} deltas"));
        change(&copy(&names[names.len() - 1])?, percent, commits)?;
    }
    for percent in DELETED_PERCENT {
        names.push(format!("{percent}% deleted"));
        delete(&copy(&names[names.len() - 1])?, percent)?;
    }
    for name in &names {
        cases.push(scan_case(name.clone(), one_thread.table(name)?)?);
    }
    for name in [&names[0], &names[CHANGES.len()]] {
        cases.push(scan_case(format!("{name}, 2 threads"), two_threads.table(name)?)?);
    }
    Ok(cases)
}

fn print_ratios(format: &str, cases: &[Case]) {
    let rounds: Vec<Vec<f64>> =
        (0..ROUNDS).map(|_| cases.iter().map(|case| case.time().as_secs_f64()).collect()).collect();
    let seconds = |case: usize| median(rounds.iter().map(|round| round[case]).collect());
    let ratio = |case: usize, other: usize| {
        median(rounds.iter().map(|round| round[case] / round[other]).collect())
    };
    let fastest_plain = (0..cases.len())
        .filter(|case| cases[*case].is_plain)
        .min_by(|a, b| seconds(*a).total_cmp(&seconds(*b)));
    println!(
        "\n| {format} | Seconds | Against the fastest plain read | Speed-up over 1 thread |\n| --- | --- | --- | --- |"
    );
    for (index, case) in cases.iter().enumerate() {
        let alone = cases
            .iter()
            .position(|other| Some(other.name.as_str()) == case.name.strip_suffix(", 2 threads"));
        let speed_up = alone.map_or(String::new(), |alone| format!("{:.2}", ratio(alone, index)));
        println!(
            "| {} | {:.3} | {:.2} | {speed_up} |",
            case.name,
            seconds(index),
            ratio(index, fastest_plain.unwrap_or(0))
        );
    }
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_secs(1))
        .configure_from_args();
    for (name, format) in FORMATS {
        let dir = tempfile::tempdir()?;
        let cases = cases(dir.path(), format)?;
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat);
        for case in &cases {
            group.bench_function(&case.name, |bencher| {
                bencher.iter_custom(|runs| (0..runs).map(|_| case.time()).sum())
            });
        }
        group.finish();
        print_ratios(name, &cases);
    }
    Ok(())
}
