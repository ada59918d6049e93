//! ORC files to and from Arrow.
//!
//! ```text
//! file   = "ORC"  stripe*  stripe statistics  footer  postscript  postscript length (1 byte)
//! stripe = index streams  data streams  stripe footer
//! ```
//!
//! The postscript names the codec and locates the footer, which holds the types, the file's
//! statistics and the place of each stripe. Every node of the type tree is a column, stored in a
//! few streams per stripe. A PRESENT stream has one bit for each row in which the column's parent
//! is not NULL, and is left out if all are set. The other streams hold only the values that are
//! present.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow::array::{ArrayRef, Int32Array, RecordBatch};
//! use skep_orc::{ReadOptions, Reader, Writer, WriterOptions};
//!
//! let ids: ArrayRef = Arc::new(Int32Array::from(vec![Some(1), None]));
//! let batch = RecordBatch::try_from_iter([("id", ids)])?;
//! let mut writer = Writer::new(Vec::new(), batch.schema(), WriterOptions::default())?;
//! writer.write(&batch)?;
//! let file = bytes::Bytes::from(writer.finish(&[])?);
//!
//! let options = ReadOptions { columns: vec![vec![0]], ..ReadOptions::default() };
//! let mut stripe = Reader::open(Arc::new(file))?.read_stripe(0, &options)?;
//! assert_eq!(stripe.next().transpose()?, Some(batch));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod compression;
mod encoding;
mod error;
mod read;
mod runs;
mod schema;
mod source;
mod time;
mod write;

pub use compression::Compression;
pub use error::{Error, Result};
pub use read::{Bound, ReadOptions, Reader, Statistics, StripeReader};
pub use schema::{CHAR_LENGTH_KEY, Timestamps, VARCHAR_LENGTH_KEY};
pub use source::Source;
pub use time::{Zone, rebase_hybrid_day};
pub use write::{Writer, WriterOptions};

const MAGIC: &str = "ORC";

/// "SKEP" in ASCII. Apache's readers treat an id they do not know as a writer newer than
/// themselves, free of the defects for which they distrust the statistics of old ones.
const WRITER_ID: u32 = 0x534b_4550;
