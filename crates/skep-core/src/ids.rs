use std::fmt;

use serde::{Deserialize, Serialize};

/// Numbers a write within one table, from 1. A plain integer, because files store it in columns.
pub type WriteId = i64;

/// Numbers the changes to the metastore that must be durable, across all tables.
pub type Seq = u64;

/// Numbers a transaction within the warehouse, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TxnId(pub i64);

/// Identifies a table for good, whatever it is renamed to.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct TableId(pub u64);

impl fmt::Display for TxnId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
