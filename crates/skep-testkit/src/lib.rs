//! For Skep's own tests: a machine and an object store in memory that can fail, a plain model of what
//! transactions should do, the dice and the turns that make a simulation repeatable, and other Delta engines.

mod dice;
mod disk;
mod log;
mod machine;
pub mod model;
mod objects;
mod peers;
pub mod strategies;
mod turns;

pub use dice::Dice;
pub use machine::{Io, Loss, Machine, Op, Process, Verdict};
pub use objects::BUCKET;
pub use peers::{Peer, lines};
pub use turns::{Actor, Turns};
