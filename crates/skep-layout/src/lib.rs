//! How a table lies on disk: which directories a snapshot reads, where a row belongs, and the
//! writers of base, delta and delete_delta directories. `docs/format.md` describes the result.

pub mod bounds;
mod bucket_hash;
mod chunking;
mod conform;
mod crew;
mod deletes;
mod encoder;
mod file_writer;
mod inserts;
pub mod markers;
mod outputs;
mod parquet;
pub mod partition;
pub mod plain;
mod routing;
mod select;
mod spill;
pub mod stored_ids;
mod table_dir;
mod title;
mod warehouse_dir;
mod word;

pub use bucket_hash::check_hashable;
pub use conform::{conform, conform_batch, conform_plain, conform_stored, match_columns};
pub use deletes::{DeletedRows, write_delete_events};
pub use encoder::{EVENT_COLUMNS, PROLEPTIC_DATES_KEY, from_orc, from_parquet};
pub use file_writer::{Content, FileWriter};
pub use inserts::{InsertTask, Inserter};
pub use outputs::{OutputDirs, staging_name};
pub use select::{Candidate, Selection, select};
pub use table_dir::{DELTA_DIRS, DELTA_LOG_DIR, DELTA_VECTORS_DIR, TableDir};
pub use title::Title;
pub use warehouse_dir::{HIDDEN_DIR, TRASH_DIR, WarehouseDir};
