//! Reads a plain table: a folder of ordinary Parquet, ORC or CSV files, or one such file.
//!
//! Each scan lists the folder, drops the partitions that its filter rules out, and reads the footers
//! of the remaining files. A row group or stripe then becomes the same split as in any other table,
//! and a CSV file one split of its own. `docs/plain.md` has the rules.

mod csv;
mod infer;
mod listing;
mod plan;
mod walk;

pub(crate) use csv::CsvSplit;
pub use infer::{Inferred, infer, partition_keys};
pub use listing::{PlainFile, PlainFolder, list_files, list_folders, list_partitions};
pub use plan::plan_plain_scan;
