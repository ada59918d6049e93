//! For Skep's own tests: a machine in memory that can fail and lose power, a plain model of what
//! transactions should do, the dice and the turns that make a simulation repeatable, and other Delta engines.

mod dice;
mod disk;
mod log;
mod machine;
pub mod model;
mod peers;
pub mod strategies;
mod turns;

pub use dice::Dice;
pub use machine::{Io, Loss, Machine, Op, Process, Verdict};
pub use peers::{Peer, lines};
pub use turns::{Actor, Turns};
