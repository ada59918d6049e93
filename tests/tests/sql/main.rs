//! SQL, through `skep-sql`. It is one binary because each would link DataFusion.
#![cfg(test)]

mod cancelling;
mod catalog;
mod concurrency;
mod damage;
mod delta;
mod erasure;
mod errors;
mod fuzz;
mod history;
mod limits;
mod manual;
mod memory;
mod model;
mod names;
mod parameters;
mod pruning;
mod s3;
mod scenarios;
mod sessions;
mod slt;
mod stored;
mod support;
