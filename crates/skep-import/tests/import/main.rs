//! Reads files as an import does, and looks at the rows that it would write.
#![cfg(test)]

mod columns;
mod json;
mod late_values;
mod layouts;
mod round_trip;
mod support;
mod values;
