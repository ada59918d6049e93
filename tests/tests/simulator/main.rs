//! The real engine on a simulated disk, log and clock, with many actors and faults, all from a seed.
//! `docs/testing.md` has the method.
#![cfg(test)]

/// Fails the seed. Unlike a panic it prints nothing, since with a sync removed it is hoped for.
macro_rules! violation {
    ($($message:tt)+) => {
        std::panic::resume_unwind(Box::new(format!($($message)+)))
    };
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => violation!($($message)+),
        }
    };
}

mod calm;
mod client;
mod files;
mod folder;
mod ledger;
mod life;
mod past;
#[allow(dead_code, reason = "shared with the engine's tests")]
#[path = "../engine/rows.rs"]
mod rows;
mod run;
mod seeds;
#[allow(dead_code, reason = "shared with the engine's tests")]
#[path = "../engine/support.rs"]
mod support;
mod syncs;
mod txn;
mod world;
