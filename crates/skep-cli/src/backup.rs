//! `skep backup`: a consistent copy of the warehouse.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use indicatif::HumanBytes;

use crate::failure::Failure;
use crate::messages::{self, count};
use crate::progress::Progress;
use crate::settings::Settings;

const AFTER_HELP: &str = "\
Others may write meanwhile. The copy has the external transactional tables inside it, and opens with
--warehouse DIR. Plain tables outside the warehouse are not copied.";

/// Copy the warehouse as it is at one moment
#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Backup {
    /// A new or empty directory
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,

    /// Give the copy this data root, which must be empty, and put its tables there
    #[arg(long, value_name = "s3://BUCKET/PREFIX")]
    new_data_root: Option<String>,
}

impl Backup {
    pub(crate) fn run(self, settings: &Settings) -> Result<(), Failure> {
        let warehouse = settings.existing_warehouse()?;
        let progress = Progress::saying("copying the warehouse");
        let backup = match &self.new_data_root {
            Some(root) => {
                skep::internals::connection(&warehouse)?.backup_with_root(&self.dir, root)?
            }
            None => warehouse.backup(&self.dir)?,
        };
        drop(progress);
        for table in &backup.not_copied {
            messages::note(format!(
                "{table} is a plain table outside the warehouse, so its files were not copied"
            ));
        }
        messages::status(format!(
            "copied {} ({}, {}) to {}",
            count(backup.tables, "table"),
            count(backup.files, "file"),
            HumanBytes(backup.bytes),
            self.dir.display()
        ));
        Ok(())
    }
}
