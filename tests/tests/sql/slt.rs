//! Runs the sqllogictest files in `tests/slt`, each on a warehouse of its own.
//!
//! | In a file | Meaning |
//! | --- | --- |
//! | `connection NAME` | The next record runs in the session of that name |
//! | `$SCRATCH` | An empty directory, but for the warehouse at `$SCRATCH/wh` |
//! | `$FORMAT` | The file runs twice, with `PARQUET` and `ORC`; `onlyif` and `skipif` take those |
//! | `$LEVEL` | The same with `SNAPSHOT` and `SERIALIZABLE`, and each session talks over the socket |
//! | `statement count N` | Rows inserted, updated and deleted, together |
//! | `statement error REGEX` | Matches `Kind: message` |
//! | `-- columns: a, b` in a query | Only the result's columns of these names, which must exist |
//! | `-- rows: a, b` in a query | Only the rows whose first value is one of these |

use std::path::{Path, PathBuf};

use skep::{Error, Result};
use skep_sql::Session;
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::support::{Answer, Ask, Db, FORMATS};

const LEVELS: [&str; 2] = ["SNAPSHOT", "SERIALIZABLE"];

struct Connection(Session);

impl DB for Connection {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        let with_kind = |why: Error| Error::new(why.kind(), format!("{:?}: {why}", why.kind()));
        let answer = self.0.ask(sql).map_err(with_kind)?;
        if answer.columns.is_empty() {
            return Ok(DBOutput::StatementComplete(answer.rows_changed()));
        }
        chosen_part(sql, answer)
    }
}

fn listed<'a>(sql: &'a str, prefix: &str) -> Option<Vec<&'a str>> {
    sql.lines().find_map(|line| line.strip_prefix(prefix)).map(|list| list.split(", ").collect())
}

fn chosen_part(sql: &str, answer: Answer) -> Result<DBOutput<DefaultColumnType>> {
    let Answer { columns, mut rows, .. } = answer;
    let position = |name: &str| {
        let found = columns.iter().position(|column| column == name);
        found.ok_or_else(|| skep_core::error!(NotFound, "{name} is not among {columns:?}"))
    };
    let chosen: Vec<_> = match listed(sql, "-- columns: ") {
        Some(names) => names.into_iter().map(position).collect::<Result<_>>()?,
        None => (0..columns.len()).collect(),
    };
    if let Some(keys) = listed(sql, "-- rows: ") {
        rows.retain(|row| keys.contains(&row[chosen[0]].as_str()));
    }
    let shown = |cell: &str| if cell.is_empty() { "(empty)" } else { cell }.to_string();
    let rows = rows.iter().map(|row| chosen.iter().map(|at| shown(&row[*at])).collect()).collect();
    Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; chosen.len()], rows })
}

fn slt_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("slt")
}

fn run_file(name: &str, new: fn(&'static str) -> Db) {
    let script = std::fs::read_to_string(slt_dir().join(name).with_extension("slt")).unwrap();
    let runs = |variable| if script.contains(variable) { 2 } else { 1 };
    for format in &FORMATS[..runs("$FORMAT")] {
        for level in &LEVELS[..runs("$LEVEL")] {
            run_script(name, &script, new(format), level);
        }
    }
}

/// Goes on after a record that fails, so that one run shows them all.
fn run_script(name: &str, script: &str, db: Db, level: &str) {
    let format = db.format;
    let uses_socket = script.contains("$LEVEL") && !skep_core::is_s3(&db.base());
    let connect = if uses_socket { Db::another_client } else { Db::another_session };
    let script = script.replace("$FORMAT", format).replace("$LEVEL", level);
    let script = script.replace("$SCRATCH", &db.base());
    let mut runner = Runner::new(|| std::future::ready(Ok(Connection(connect(&db)))));
    runner.add_label(format);
    runner.add_label(level);
    runner.with_column_validator(|actual, expected| actual.len() == expected.len());
    let records = sqllogictest::parse_with_name(&script, format!("{name}.slt")).unwrap();
    let failures = records.into_iter().filter_map(|record| runner.run(record).err());
    let failures = Vec::from_iter(failures.map(|failure| failure.to_string()));
    assert!(failures.is_empty(), "on {format} at {level}:\n{}", failures.join("\n"));
}

macro_rules! files {
    ($($name:ident),+ $(,)?) => {
        $(
            #[test]
            fn $name() {
                run_file(stringify!($name), Db::of);
            }
        )+

        #[test]
        fn every_file_is_run() {
            let named = [$(PathBuf::from(concat!(stringify!($name), ".slt"))),+];
            assert_eq!(crate::support::files(&slt_dir()), named);
        }
    };
}

files! {
    alter_columns, alter_tables, anomalies_dirty, anomalies_skew, anomalies_stale, conditions,
    correlated, create_table, databases, delete, drop, external, habits, history, insert, looking,
    merge, optimizer, overwrite, partitions, plain, queries, read_sets, refused, stories,
    transactions, types, update, upkeep, upserts, views,
}

/// Files that look at no local directory, again with the data root and `$SCRATCH` in S3.
mod in_s3 {
    macro_rules! files {
        ($($name:ident),+) => {$(
            #[test]
            fn $name() {
                super::run_file(stringify!($name), super::Db::on_s3);
            }
        )+};
    }

    files!(
        alter_columns,
        alter_tables,
        delete,
        habits,
        history,
        insert,
        merge,
        partitions,
        update,
        upserts
    );
}
