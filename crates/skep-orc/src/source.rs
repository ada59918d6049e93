//! Where a file's bytes come from.

use std::io;
use std::ops::Range;

use bytes::Bytes;

/// Random access to the bytes of one file, which must not change.
pub trait Source: Send + Sync {
    /// The length of the file.
    fn size(&self) -> u64;

    /// Exactly the bytes in `range`. The reader never asks for any beyond [`Source::size`].
    fn read(&self, range: Range<u64>) -> io::Result<Bytes>;

    /// The bytes of each range. A source with slow round trips can ask for them at once.
    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        ranges.iter().map(|range| self.read(range.clone())).collect()
    }
}

impl Source for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.start > range.end || range.end > self.size() {
            let message = format!("bytes {range:?} are outside a file of {}", self.len());
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, message));
        }
        Ok(self.slice(range.start as usize..range.end as usize))
    }
}
