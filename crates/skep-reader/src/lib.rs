//! The merging reader: from a snapshot to splits to Arrow batches.
//!
//! Hive merges sorted insert and delete events row by row. This reader does not merge:
//!
//! 1. [`plan_scan`] selects each partition's directories, drops the files that the filter rules out
//!    by their manifest bounds, and makes a [`Split`] of each remaining row group or stripe. It does
//!    no I/O.
//! 2. The first split of a partition to be opened loads the partition's visible delete events into
//!    bitmaps, which the others share.
//! 3. A split turns those bitmaps into a mask over its own positions and hands it to the decoder.
//!    If no delete can touch its file, the file's stored row ids are never read.
//!
//! Splits are independent, so [`Batches`] decodes them on many threads and returns them in order.
//!
//! A directory with no manifest is planned by [`hive`] into the same splits. Only for the format
//! before Hive 3 does a split merge events. A folder of ordinary files is planned by [`plain`], another
//! writer's Delta table by [`plan_logged_scan`], and a table's changes by [`Feed`]. [`adopt`] makes
//! manifest entries of other programs' files.

pub mod adopt;
mod ahead;
mod batches;
mod cache;
mod decoder;
mod deletes;
mod feed;
mod file_scan;
pub mod filter;
pub mod hive;
mod logged;
mod merge;
pub mod plain;
mod plan;
mod positions;
mod projection;
mod prune;
mod sift;
mod split;
mod stored_file;
mod widen;

pub use ahead::{Opening, open_ahead};
pub use batches::Batches;
pub use cache::Cache;
pub use deletes::read_delete_events;
pub use feed::{Feed, Stamp};
pub use logged::{LoggedFile, plan_logged_scan, survey_logged};
pub use plan::{ScanPlan, ScanRequest, partitions_named, partitions_ruled_out, plan_scan};
pub use positions::positions_of;
pub use split::{BatchIter, Split, SplitContext};
pub use widen::widen;
