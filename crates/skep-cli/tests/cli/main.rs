//! Runs the `skep` program as a user would: `cat` on real Hive files, on directories built here and on
//! Skep's own tables, and the other commands on warehouses, a process for each step.
#![cfg(test)]

mod adopt;
mod columns;
mod corpus;
mod damage;
mod delta;
mod desk;
mod errors;
mod export;
mod formats;
mod guide;
mod import;
mod layouts;
mod library;
mod odd_names;
mod old_format;
mod own_tables;
mod real_hive;
mod scripts;
mod serve;
mod shell;
mod stories;
mod support;
mod terminal;
mod times;
mod upkeep;
mod usage;
