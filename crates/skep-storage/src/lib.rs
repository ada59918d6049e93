//! Table files on a local disk or in S3, and the checksums that turn damage to them into errors.

mod any;
mod checksum;
mod concurrent;
mod local;
pub mod objects;
mod options;
#[cfg(feature = "s3")]
mod s3;

pub use any::AnyStorage;
pub use checksum::{ChecksumWriter, checksums_of, open_checked, open_entry, open_redo};
pub use concurrent::map_requests;
pub use local::{LocalStorage, check_is_local};
pub use options::StorageOptions;
