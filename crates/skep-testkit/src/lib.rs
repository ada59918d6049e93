//! For Skep's own tests: a machine in memory that can fail and lose power, a plain model of what
//! transactions should do, the dice and the turns that make a simulation repeatable, and a Delta reader.

mod delta_rs;
mod dice;
mod disk;
mod log;
mod machine;
pub mod model;
pub mod strategies;
mod turns;

pub use delta_rs::{DeltaRs, lines};
pub use dice::Dice;
pub use machine::{Io, Loss, Machine, Op, Process, Verdict};
pub use turns::{Actor, Turns};
