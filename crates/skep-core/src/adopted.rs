//! What the manifest records of files that another program wrote, and that a table has taken over
//! where they lay.
//!
//! Such a file is never changed to suit Skep. Whatever Skep's own files promise by construction is
//! worked out once, at adoption, and recorded here: which columns are which, and which rows do not
//! count. So every other part of the engine can treat the file as one of its own.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

/// A manifest directory that another program wrote. Its name need not be spelt on disk, and need not be
/// there at all: files outside any base or delta are entered as one base.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AdoptedDir {
    /// The directories that go, with all in them, when it is cleaned. Relative to the table's.
    #[serde(deserialize_with = "crate::checked::inner_paths")]
    pub dirs: Vec<String>,
    /// The files outside those that go with it.
    #[serde(deserialize_with = "crate::checked::inner_paths")]
    pub files: Vec<String>,
    /// Whether its files must be merged to give their rows in the order of their ids.
    pub is_interleaved: bool,
}

impl AdoptedDir {
    /// Its directories, and then its other files.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.dirs.iter().chain(&self.files)
    }
}

/// How another program's file is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AdoptedEncoding {
    /// Parquet.
    Parquet,
    /// ORC, with the table's columns at the top level.
    Orc,
    /// ORC, with Hive's event columns.
    OrcEvents,
}

/// A data or delete file that another program wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdoptedFile {
    /// Relative to the table's directory.
    #[serde(deserialize_with = "crate::checked::inner_path")]
    pub path: String,
    /// How it is encoded.
    pub encoding: AdoptedEncoding,
    /// How many of its bytes count. A streaming writer that died leaves more.
    pub length: u64,
    /// For the id of each column that it has, that column's index in it.
    pub columns: Vec<(u32, u32)>,
    /// The rows or delete events that are never read.
    pub hidden: HiddenRows,
}

/// The positions in a file that did not count when it was adopted: events of writes that had not
/// committed, rows that had been deleted by other means than a delete delta, and deletes of no live row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HiddenRows(Option<Arc<RoaringTreemap>>);

impl HiddenRows {
    /// The rows at these positions.
    pub fn new(positions: RoaringTreemap) -> Self {
        Self((!positions.is_empty()).then(|| Arc::new(positions)))
    }

    /// `None` if there are none.
    pub fn positions(&self) -> Option<&RoaringTreemap> {
        self.0.as_deref()
    }

    /// One bit for each of these positions, set unless it is hidden. `None` if all would be set.
    pub fn shown(&self, range: Range<u64>) -> Option<BooleanBuffer> {
        let mut positions = self.0.as_ref()?.iter();
        positions.advance_to(range.start);
        let mut within = positions.take_while(|position| *position < range.end).peekable();
        within.peek()?;
        let mut shown = BooleanBufferBuilder::new(0);
        shown.append_n((range.end - range.start) as usize, true);
        within.for_each(|position| shown.set_bit((position - range.start) as usize, false));
        Some(shown.finish())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_has_exactly_the_hidden_positions_of_its_range() {
        let far = 1 << 32;
        let positions = [0, 3, 4, 65_535, 65_536, far - 1, far + 1];
        let hidden = HiddenRows::new(positions.into_iter().collect());
        for start in [0, 1, 4, 5, 65_533, 65_536, 65_537, far - 2, far, far + 2, 3 * far] {
            let range = start..start + 4;
            let shown = hidden.shown(range.clone()).unwrap_or(BooleanBuffer::new_set(4));
            assert!(shown.iter().eq(range.map(|at| !positions.contains(&at))), "{start}");
        }
    }
}
