//! The `skep` program. Only result rows go to standard output.
//!
//! It is a library only so that the Python package can hold it too, and has no interface to depend on.

mod adopt;
mod audit;
mod backup;
mod cat;
mod claim;
mod export;
mod failure;
mod file_format;
mod import;
mod inspect;
mod interrupt;
mod maintain;
mod messages;
mod output;
mod progress;
mod serve;
mod settings;
mod shell;
mod sql;
mod table_name;
mod verify;

use std::ffi::OsString;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};

use clap::{CommandFactory, Parser, Subcommand};

use crate::failure::Failure;
use crate::settings::Settings;

const AFTER_HELP: &str = "\
Examples:
  skep sql                                 start the shell
  skep sql 'SELECT * FROM shop.orders'
  skep import orders.csv --table shop.orders
  skep export shop.orders orders.parquet
  skep inspect shop.orders

Only result rows go to standard output. The exit status is 0, or 1 for an error or a finding of
audit or verify, or 2 for wrong usage.";

/// An embedded ACID table engine with Apache Hive's transactional design.
#[derive(Parser)]
#[command(name = "skep", version, after_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    Sql(sql::SqlCommand),
    Import(Box<import::Import>),
    Export(export::Export),
    Inspect(inspect::Inspect),
    Audit(audit::Audit),
    Verify(verify::Verify),
    Backup(backup::Backup),
    /// Run all the compaction and cleaning that is due, then exit
    Maintain,
    /// Take over the data root in S3 from the warehouse of which this is a copy. Stop that one first
    Claim,
    Serve(serve::Serve),
    Cat(cat::Cat),
    Adopt(Box<adopt::Adopt>),
    /// Print a script that completes skep's commands and options
    #[command(after_help = "Example:\n  source <(skep completions bash)")]
    Completions {
        /// The shell that will load it
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn run(self, settings: &Settings) -> Result<(), Failure> {
        match self {
            Self::Sql(sql) => sql.run(settings),
            Self::Import(import) => import.run(settings),
            Self::Export(export) => export.run(settings),
            Self::Inspect(inspect) => inspect.run(settings),
            Self::Audit(audit) => audit.run(settings),
            Self::Verify(verify) => verify.run(settings),
            Self::Backup(backup) => backup.run(settings),
            Self::Maintain => maintain::run(settings),
            Self::Claim => claim::run(settings),
            Self::Serve(serve) => serve.run(settings),
            Self::Cat(cat) => cat.run(),
            Self::Adopt(adopt) => adopt.run(settings),
            Self::Completions { shell } => {
                // The generator panics if it cannot write.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "skep", &mut script);
                Ok(io::stdout().write_all(&script)?)
            }
        }
    }
}

/// Keeps SQL that starts with a `--` comment from being taken for an option.
fn shield_comment(argument: OsString) -> OsString {
    let is_option_with_value =
        |text: &str| text.split(char::is_whitespace).next().is_some_and(|word| word.contains('='));
    match argument.to_str() {
        Some(text)
            if text.starts_with("--") && text.contains('\n') && !is_option_with_value(text) =>
        {
            format!(" {text}").into()
        }
        _ => argument,
    }
}

/// Runs a command line, of which the first word is the program's name, and returns the exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Arguments { command, settings } =
        Arguments::parse_from(arguments.into_iter().map(shield_comment));
    match command {
        Command::Serve(_) => serve::Serve::start_log(),
        _ => messages::show_logged_warnings(),
    }
    // The engine turns a decoder's panic on a damaged file into an error, which says enough.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        panic::set_hook(Box::new(|_| {}));
    }
    match panic::catch_unwind(AssertUnwindSafe(|| command.run(&settings))) {
        Ok(Ok(())) => 0,
        Ok(Err(failure)) => {
            failure.report();
            failure.exit_status()
        }
        Err(_) => {
            messages::error("skep has a bug; run it again with RUST_BACKTRACE=1 to see where");
            1
        }
    }
}
