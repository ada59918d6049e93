//! Keeps the number of directories and of dead rows small, in Hive's three roles.
//!
//! The [`Initiator`] looks at changed partitions and queues requests. A [`Worker`] claims one, merges
//! directories and publishes the result. The [`Cleaner`] removes what nothing can reach. They talk
//! only to the metastore, and each is a `step` that any thread, or a test, can call. [`Upkeep`] puts
//! them together, and [`Background`] runs them on threads that commits wake.

mod background;
mod cleaner;
mod disposal;
mod initiator;
mod merge;
pub mod policy;
mod redo;
mod upkeep;
mod worker;

pub use background::Background;
pub use cleaner::Cleaner;
pub use initiator::Initiator;
pub use merge::Merger;
pub use upkeep::Upkeep;
pub use worker::{Effort, Worker};
