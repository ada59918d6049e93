//! Reads a Hive table from its directory alone, with no manifest.
//!
//! 1. [`list_table`] walks the directory into [`Unit`]s: the partitions, or the table itself if it
//!    has none. It opens no data file.
//! 2. `skep_layout::select` chooses each unit's directories, as it does for our own tables.
//! 3. The footer of each chosen file is read and the file closed again. That gives what a manifest
//!    would: the format, the columns, the rows of each chunk and where the row ids come from.
//! 4. The files' columns are matched into one table's, and the chunks become ordinary splits.
//!
//! A metastore, if there is one, gives the units and the columns instead. A [`Takeover`] goes the same
//! way, and ends in manifest entries.

mod columns;
mod entries;
mod file_name;
mod footer;
mod listing;
mod plan;
mod sift;
mod splits;
mod takeover;

pub use listing::{ListedDir, ListedFile, Unit, list_partition, list_table, list_units};
pub use plan::{HivePlan, plan_defined_scan, plan_hive_scan};
pub use takeover::{Described, Guessed, Takeover};

pub(crate) use self::footer::Footer;
