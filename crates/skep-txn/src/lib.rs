//! The transaction manager: a state machine over a [`Kv`](skep_core::Kv).
//!
//! **One lock, one log.** Each operation changes the state in memory under one mutex and writes the
//! same change to the store as one unsynced batch. So the store always holds a prefix of what
//! happened, and recovery only has to deal with a missing tail. If a write or a sync fails, memory
//! and disk may disagree, and the manager refuses all further work until it is reopened.
//!
//! **Sequence numbers.** A change that must be durable takes the next [`Seq`](skep_core::Seq). Its
//! caller then waits, outside the mutex, for a sync that it shares with whoever else is waiting.
//! `visible` is the highest synced number, and nothing above it is ever shown to a reader.
//!
//! **Pins.** A snapshot is a *pin* at `visible`. It is one cut across all tables, because each table
//! definition and each directory carries the numbers that added and replaced it. Hive's valid-id
//! lists are derived from a pin when a table is read, and the cleaner keeps what any pin can reach:
//!
//! ```text
//! seq          4        7        9
//! delta_1_1    added ───┼─────── replaced      pin at 7: reads delta_1_1, so it stays
//! base_1_v12            │        added ─────►  pin at 9: reads base_1_v12
//!                      pin
//! ```
//!
//! The modules explain their own rules: ids, locks, conflicts, the compaction queue, cleaning and
//! old versions.

mod catalog;
mod changed;
mod cleaning;
mod commit;
mod compaction;
mod conflicts;
mod dropped;
mod erasure;
mod history;
mod image;
mod inventory;
mod jobs;
mod leases;
mod locks;
mod manager;
mod manifest;
mod merges;
mod past;
mod pins;
mod placement;
mod positions;
mod progress;
mod publication;
mod queue;
mod ranges;
mod receipts;
mod redo;
mod sessions;
mod sites;
mod state;
mod store;
mod table;
mod transactions;
mod write_ids;

pub use cleaning::{Cleaned, Garbage, Leftovers};
pub use commit::{CommitOutcome, CommitRequest, Committed, CrowdedPartition, TableChange};
pub use compaction::{Claim, Job, PartitionStatus, Setback};
pub use dropped::{Disposal, DroppedTable, Shelf};
pub use erasure::Holder;
pub use history::{CommitRecord, RowCounts, WriteKind};
pub use image::{BackupPlaces, Export, Holding, Image};
pub use inventory::{FilePlace, Inventory, KnownDir, PortableManifest, Unsettled};
pub use leases::{Renewal, Standing};
pub use locks::{Lock, LockKind, Resource};
pub use manager::Manager;
pub use merges::Merge;
pub use past::{AsOf, Span};
pub use pins::{PinId, Scope};
pub use placement::Placement;
pub use positions::{AppVersion, Positions};
pub use publication::{LogClaim, LogNotes, LoggedTable};
pub use queue::{Compaction, CompactionId, CompactionKind, CompactionState};
pub use receipts::Call;
pub use redo::STREAM_GAP;
pub use sessions::SessionId;
pub use sites::{Note, Site, Tenancy, Tenure};
pub use state::FORMAT_VERSION;
pub use transactions::{Begun, BegunAlone, Touched, TxnInfo};
pub use write_ids::AbortedWrites;
