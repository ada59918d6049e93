//! Real processes on one warehouse: killed, stopped, forked, copied and short of room.
#![cfg(test)]
#![allow(unsafe_code, reason = "signals, forks and limits have no safe wrapper")]

mod bank;
mod forks;
mod full_disk;
mod hardship;
mod member;
mod socket;
mod takeover;
