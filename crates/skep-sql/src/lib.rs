//! Hive's and Spark's SQL over Skep's tables, on DataFusion.
//!
//! ```
//! use skep_sql::{Session, Sql};
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//!
//! let warehouse = skep::connect(dir.path())?;
//! let mut session = Session::new(&warehouse)?;
//! session.sql("CREATE TABLE orders (id BIGINT, status STRING)")?;
//! session.sql("INSERT INTO orders VALUES (1, 'PAID'), (2, 'PAID')")?;
//! session.sql(Sql::new("UPDATE orders SET status = 'REFUNDED' WHERE id = ?").bind(1))?;
//!
//! let mut paid = 0;
//! for batch in session.query("SELECT id FROM orders WHERE status = 'PAID'")? {
//!     paid += batch?.num_rows();
//! }
//! assert_eq!(paid, 1);
//! # Ok(()) }
//! ```
//!
//! Every call blocks, and none needs an async runtime.

mod assign;
mod control;
mod errors;
mod executor;
mod expression;
mod functions;
mod information_schema;
#[doc(hidden)]
pub mod internals;
mod limits;
mod listing;
mod lookup;
mod memory;
mod parser;
mod planner;
mod pool;
mod provider;
mod rows;
mod run;
mod script;
mod session;
mod sql;

pub use control::Control;
pub use datafusion;
pub use provider::catalog;
pub use rows::{Output, Rows};
pub use script::Script;
pub use session::Session;
pub use sql::Sql;
