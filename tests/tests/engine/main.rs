//! The engine as a whole, through the `skep` library.
#![cfg(test)]

mod audit;
mod backup;
mod catalog;
mod cleaning;
mod compaction;
mod conflicts;
mod crashes;
mod delta;
mod external;
mod faults;
mod history;
mod ids;
mod inspect;
mod isolation;
mod layout;
mod leases;
mod links;
mod local;
mod locks;
mod metastore;
mod model;
mod model_threads;
mod reading;
mod refund;
mod relocation;
mod repair;
mod restore;
mod rows;
mod second_attempts;
mod stoppages;
mod support;
mod trash;
mod types;
mod verify;
mod writes;
