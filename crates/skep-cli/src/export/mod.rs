//! `skep export`: a table's or a query's rows as one ordinary file.

mod destination;
mod gzip;
mod writer;

use std::io::{self, IsTerminal};
use std::path::Path;

use clap::{Args, ValueHint};
use indicatif::HumanBytes;
use skep::internals::{self, Connection};
use skep::{ErrorKind, Result};
use skep_core::{Storage, TableName};
use skep_import::FileFormat;
use skep_sql::Session;
use skep_storage::{LocalStorage, check_is_local};

use self::destination::Destination;
use self::writer::{Form, check_names, write_columns, write_stream};
use crate::failure::Failure;
use crate::messages::{self, count};
use crate::output::Stdout;
use crate::progress::{Progress, Tally};
use crate::settings::{self, Settings};
use crate::table_name::{self, select_all, without_excerpt};
use crate::{file_format, interrupt};

const AFTER_HELP: &str = "\
Examples:
  skep export shop.orders orders.parquet
  skep export \"SELECT * FROM shop.orders WHERE status = 'PAID'\" paid.csv
  skep export shop.orders orders/ --format orc
  skep export shop.orders - --format json --gzip > orders.jsonl.gz

The rows are those of one snapshot. The file appears, or replaces an older one, only once it is whole.";

/// Write the rows of a table or a query to a Parquet, ORC, CSV, TSV or JSON file
#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Export {
    /// A table's name, or a statement that gives rows
    #[arg(value_name = "TABLE_OR_QUERY")]
    source: String,

    /// A file, a new or empty folder to put one in, or - for standard output
    #[arg(value_name = "FILE|DIR/", value_hint = ValueHint::AnyPath)]
    destination: String,

    /// The format [default: from the file's extension; parquet in a folder, and csv for -]
    #[arg(long, value_parser = file_format::parser())]
    format: Option<FileFormat>,

    /// Compress with gzip, as for a file whose name ends in .gz
    #[arg(long)]
    gzip: bool,

    /// Mark CSV as UTF-8, and put ' before text that starts with = + - or @, so that it is not run
    #[arg(long)]
    spreadsheet: bool,
}

impl Export {
    pub(crate) fn run(self, settings: &Settings) -> Result<(), Failure> {
        let (form, given) = (self.form()?, &self.destination);
        let destination = (given != "-").then(|| Destination::new(given, form)).transpose()?;
        // A query on files needs none.
        let warehouse = match settings.existing_warehouse() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened?),
        };
        let connection = warehouse.as_ref().map(internals::connection).transpose()?;
        destination.iter().try_for_each(|file| file.check(connection.as_deref()))?;
        let table = self.table(connection.as_deref())?;

        let (mut session, destination) = (settings.session()?, destination.as_ref());
        let written = match table {
            Some(name) => {
                write(&mut session, select_all(&name), form, destination).map_err(|why| match why {
                    Failure::Engine(error) => without_excerpt(&error).into(),
                    other => other,
                })
            }
            None => write(&mut session, self.source, form, destination),
        };
        settings::close(session);
        written.map(messages::status)
    }

    fn form(&self) -> Result<Form, Failure> {
        let given = self.destination.as_str();
        let hint = "INSERT INTO a plain table with an s3:// LOCATION writes files there";
        check_is_local(given).map_err(|why| Failure::Usage(format!("{why}; {hint}")))?;
        let (usual, is_named_gzip) = match given {
            "-" => (Some(FileFormat::Csv), false),
            _ if Destination::is_folder(given) => (Some(FileFormat::Parquet), false),
            _ => FileFormat::of_path(Path::new(given)),
        };
        let Some(format) = self.format.or(usual) else {
            return Err(Failure::Usage(format!(
                "cannot tell the format of '{given}': end it with .parquet, .orc, .csv, .tsv, .json \
                 or, for a folder, /; or give --format"
            )));
        };
        let form = Form {
            format,
            is_gzipped: self.gzip || is_named_gzip,
            for_spreadsheet: self.spreadsheet,
        };
        if self.spreadsheet && !matches!(format, FileFormat::Csv | FileFormat::Tsv) {
            return Err(Failure::Usage("--spreadsheet is only for CSV and TSV".into()));
        }
        if given == "-"
            && (form.is_gzipped || form.columnar().is_some())
            && io::stdout().is_terminal()
        {
            return Err(Failure::Usage("that is not text; send it to a file or a pipe".into()));
        }
        Ok(form)
    }

    /// `None` for a statement. A name with a space is told from one by its quotes, or by being a table's.
    fn table(&self, connection: Option<&Connection>) -> Result<Option<TableName>> {
        let source = self.source.trim();
        let name = table_name::parse(source);
        let mut unquoted = source.split(['`', '"']).step_by(2);
        if unquoted.any(|part| part.contains(|it: char| it.is_whitespace() || it == '(')) {
            let table = name.as_ref().ok().zip(connection);
            if table.map(|(name, it)| it.table_named(name)).transpose()?.flatten().is_none() {
                return Ok(None);
            }
        }
        name.map(Some)
    }
}

/// With no destination, to standard output. Returns what to tell the user.
fn write(
    session: &mut Session,
    query: String,
    form: Form,
    destination: Option<&Destination>,
) -> Result<String, Failure> {
    let (tally, control) = (Tally::default(), session.control());
    let written = tally.clone();
    let progress = Progress::start(move || {
        let (read, written) = (count(control.rows_read(), "row"), count(written.get(), "row"));
        format!("{read} read, {written} written")
    });
    let rows = session.query(query)?;
    let schema = rows.schema();
    check_names(&schema)?;
    let rows = rows.map(|batch| {
        let batch = batch?;
        tally.add(batch.num_rows());
        interrupt::check().map(|()| batch)
    });
    let Some(destination) = destination else {
        write_stream(Stdout::after(progress), form, &schema, rows)?;
        return Ok(format!("{} exported", count(tally.get(), "row")));
    };
    let draft = destination.draft();
    match form.columnar().filter(|_| !form.is_gzipped) {
        Some(format) => {
            write_columns(draft.path(), format, &schema, rows, || draft.take_permissions())?
        }
        None => {
            let file = LocalStorage.create(draft.path())?;
            draft.take_permissions()?;
            write_stream(file, form, &schema, rows)?.finish()?;
        }
    }
    interrupt::check()?;
    let (rows, size) = (count(tally.get(), "row"), HumanBytes(draft.publish()?));
    Ok(format!("{rows} exported to {destination} ({size})"))
}
