//! The options that every command takes, and the warehouse that they name.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use clap::{Args, ValueHint, value_parser};
use skep::{Options, Warehouse};
use skep_core::error;
use skep_sql::Session;

use crate::failure::Failure;
use crate::{interrupt, messages};

const MAX_TOKEN_FILE: u64 = 4096;

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Settings {
    /// The warehouse: a directory, or skep://HOST:PORT [default: $SKEP_WAREHOUSE, or else ./warehouse]
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    warehouse: Option<PathBuf>,

    /// Where in S3 a new warehouse keeps its managed tables. The endpoint and keys come from AWS_* variables
    #[arg(long, global = true, value_name = "s3://BUCKET/PREFIX")]
    data_root: Option<String>,

    /// A file that holds a server's token [default: $SKEP_TOKEN]
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    token_file: Option<PathBuf>,

    /// The memory past which joins and sorts spill to disk, such as 512MB or 2g
    #[arg(long, global = true, value_name = "SIZE")]
    memory_limit: Option<String>,

    /// How many threads run one statement or compaction [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Settings {
    pub(crate) fn warehouse_path(&self) -> PathBuf {
        let from_environment = || env::var_os("SKEP_WAREHOUSE").filter(|path| !path.is_empty());
        let path = self.warehouse.clone().or_else(|| from_environment().map(PathBuf::from));
        path.unwrap_or_else(|| "warehouse".into())
    }

    pub(crate) fn token_from_file(&self) -> skep::Result<Option<String>> {
        let Some(path) = &self.token_file else { return Ok(None) };
        let mut token = String::new();
        File::open(path)
            .and_then(|file| file.take(MAX_TOKEN_FILE).read_to_string(&mut token))
            .map_err(|cause| {
                error!(Invalid, "cannot read a token from {}: {cause}", path.display())
            })?;
        Ok(Some(token.trim().into()))
    }

    pub(crate) fn options(&self) -> Options {
        let options = Options::new().threads(self.threads.map_or(0, usize::from));
        self.data_root.iter().fold(options, Options::data_root)
    }

    fn client_options(&self) -> skep::Result<Options> {
        Ok(self.token_from_file()?.into_iter().fold(self.options(), Options::token))
    }

    /// The warehouse as it is: it is not created, and nothing is compacted or cleaned unasked.
    pub(crate) fn existing_warehouse(&self) -> skep::Result<Warehouse> {
        self.client_options()?
            .create(false)
            .background_compaction(false)
            .connect(self.warehouse_path())
    }

    /// The warehouse, for a command that writes to it without SQL.
    pub(crate) fn writable_warehouse(&self, create: bool) -> skep::Result<Warehouse> {
        self.client_options()?.create(create).connect(self.warehouse_path())
    }

    /// A session whose statements Ctrl-C cancels. It creates the warehouse only to write to it.
    pub(crate) fn session(&self) -> Result<Session, Failure> {
        let mut session = Session::connect(self.warehouse_path(), self.client_options()?)?;
        if let Some(limit) = &self.memory_limit {
            let refused = |why| Failure::Usage(format!("invalid value for --memory-limit: {why}"));
            session.set_memory_limit(limit).map_err(refused)?;
        }
        interrupt::catch(session.control());
        Ok(session)
    }
}

/// Rolls back what is open. Trouble in closing concerns only compaction, so the command stands.
pub(crate) fn close(session: Session) {
    session.close().unwrap_or_else(messages::warning);
}
