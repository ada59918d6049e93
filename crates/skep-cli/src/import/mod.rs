//! `skep import`: files into a table, as one transaction.

mod flags;
mod target;

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, ValueEnum, ValueHint};
use skep_core::{Column, Type};
use skep_import::{Input, NewColumns, Options, Watch};
use skep_sql::Session;

use self::flags::FileFlags;
use self::target::Target;
use crate::failure::Failure;
use crate::messages::{self, count};
use crate::progress::Progress;
use crate::settings::{self, Settings};
use crate::{interrupt, table_name};

const AFTER_HELP: &str = "\
Examples:
  skep import orders.csv --table shop.orders
  skep import changes/*.jsonl.gz --table shop.orders --mode upsert --key id --order-by updated
  curl -s \"$URL\" | skep import - --table rates --mode overwrite

All the files are one transaction: after an error or Ctrl-C the table is as it was, or is not there.";

/// Load CSV, TSV, JSON, Parquet or ORC files into a table, which is created if there is none
#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Import {
    /// Files, gzipped or not, folders of them, or - for standard input
    #[arg(value_name = "FILE", required = true, value_hint = ValueHint::AnyPath)]
    files: Vec<PathBuf>,

    /// The table, as TABLE or DATABASE.TABLE
    #[arg(long, value_name = "T")]
    table: String,

    /// What becomes of the table's rows
    #[arg(long, value_enum, default_value = "append")]
    mode: Mode,

    /// The columns by which an upsert matches rows
    #[arg(long, value_name = "COLS", value_delimiter = ',', required_if_eq("mode", "upsert"))]
    key: Vec<String>,

    /// Of an upsert's rows with one key, keep the one that is greatest in these columns
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    order_by: Vec<String>,

    /// What to do with a column that the table lacks [default: fail]
    #[arg(long, value_enum, value_name = "ACTION")]
    new_columns: Option<Action>,

    /// A new column's type, such as 'price=DECIMAL(10,2)', or '*=STRING' for all. May be repeated
    #[arg(long = "type", value_name = "COL=TYPE")]
    types: Vec<String>,

    /// A new table's partition columns
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    partition_by: Vec<String>,

    /// The format of a new table's own files [default: parquet]
    #[arg(long, value_enum, value_name = "FORMAT")]
    stored_as: Option<StoredAs>,

    #[command(flatten)]
    file_flags: FileFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mode {
    /// They stay
    Append,
    /// All are replaced, in every partition
    Overwrite,
    /// Those whose key is in the files are updated, and the other rows of the files are added
    Upsert,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    Add,
    Ignore,
}

#[derive(Clone, Copy, ValueEnum)]
enum StoredAs {
    Parquet,
    Orc,
    Delta,
}

impl Import {
    pub(crate) fn run(self, settings: &Settings) -> Result<(), Failure> {
        if self.mode != Mode::Upsert && !(self.key.is_empty() && self.order_by.is_empty()) {
            return Err(Failure::Usage("--key and --order-by are only for --mode upsert".into()));
        }
        if self.files.iter().filter(|file| file.as_os_str() == "-").count() > 1 {
            return Err(Failure::Usage("standard input can be read only once".into()));
        }
        let mut session = settings.session()?;
        let types = self
            .types
            .iter()
            .map(|given| column_type(&mut session, given))
            .collect::<Result<_, _>>();
        settings::close(session);
        let options = Options {
            types: types?,
            new_columns: match self.new_columns {
                None => NewColumns::Refuse,
                Some(Action::Add) => NewColumns::Add,
                Some(Action::Ignore) => NewColumns::Ignore,
            },
            key: self.key,
            order_by: self.order_by,
            partition_by: self.partition_by,
            ..self.file_flags.options()?
        };
        let (name, watch) =
            (table_name::parse(&self.table)?, Arc::new(Watch::new(interrupt::check)));
        let progress = Progress::saying("waiting for the input");
        let inputs = Input::open_all(&self.files, &options, &watch)?;
        drop(progress);

        let mut target = Target::find(settings, name, self.mode, self.stored_as)?;
        let (table, progress) = (target.columns(), show_progress(&inputs, &watch));
        let import = skep_import::Import {
            inputs: &inputs,
            options: &options,
            table: &table,
            watch: &watch,
        };
        let outcome = import.run(|plan, batches| target.write(plan, batches));
        drop(progress);
        let outcome = outcome.map(|(written, notes)| {
            target.report_columns(&written);
            notes.into_iter().for_each(messages::note);
            target.report_rows(&written);
        });
        target.close(outcome.is_ok());
        Ok(outcome?)
    }
}

/// Parses `COL=TYPE`.
fn column_type(session: &mut Session, given: &str) -> Result<(String, Type), Failure> {
    let refused =
        |why: &dyn ToString| Failure::Usage(format!("--type {given}: {}", why.to_string()));
    let Some((name, ty)) = given.rsplit_once('=') else {
        return Err(refused(&"expected a column and its type, such as 'price=DECIMAL(10,2)'"));
    };
    // A cast drops the length.
    if ty.to_lowercase().replace(' ', "").contains("char(") {
        return Err(refused(&"for CHAR and VARCHAR, create the table first"));
    }
    let schema =
        session.query(format!("SELECT CAST(NULL AS {ty})")).map_err(|why| refused(&why))?.schema();
    let [field] = &schema.fields()[..] else { return Err(refused(&"expected one type")) };
    let column = Column::from_field(&field.as_ref().clone().with_name(name), &mut 0);
    Ok((name.trim().into(), column.map_err(|why| refused(&why))?.ty))
}

fn show_progress(inputs: &[Input], watch: &Arc<Watch>) -> Progress {
    let (total, watch) = (inputs.iter().map(Input::size).sum::<u64>(), watch.clone());
    Progress::start(move || {
        let (rows, share) = (count(watch.rows(), "row"), watch.bytes() * 100 / total.max(1));
        let again =
            if watch.is_second_reading() { " again, now that the types are known" } else { "" };
        format!("{share}%, {rows} read{again}")
    })
}
