//! Table files on a local disk, and the checksums that turn damage to them into errors.

mod checksum;
mod local;

pub use checksum::{ChecksumWriter, checksums_of, open_checked};
pub use local::LocalStorage;
