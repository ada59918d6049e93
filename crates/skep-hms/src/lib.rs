//! A client of the Hive Metastore, 3.1 and 4, over Thrift's binary protocol with no SASL and no TLS.
//!
//! It asks what a table is, and takes a snapshot of it as one of Hive's own readers does. It changes no
//! table. The numbers of fields and the names of calls are those of Hive's `hive_metastore.thrift`.

mod connection;
mod hold;
mod table;
mod types;
pub mod wire;

pub use hold::{Hold, hold_table, table_names};
pub use table::{HiveBuckets, HiveColumn, HivePartition, HiveTable};
pub use types::{parse_columns, parse_type};
