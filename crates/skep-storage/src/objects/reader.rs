//! Reading an object in ranges.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use skep_core::{Error, ErrorKind, ReadFile, Result, bail, error};

use super::{Fetched, ObjectService};

/// Holds most footers, and all of a small file.
const TAIL_BYTES: u64 = 128 << 10;
/// Reading through a gap this wide costs less than another request.
const MAX_GAP: u64 = 512 << 10;
/// A longer range is fetched in pieces, so that each can be retried and none runs out of time.
const MAX_REQUEST_BYTES: u64 = 16 << 20;
const MAX_IN_FLIGHT: usize = 8;

pub(super) struct ObjectReader {
    service: Arc<dyn ObjectService>,
    path: String,
    size: u64,
    /// Of the first answer. Unlike an open file, an object can be replaced between two reads.
    tag: OnceLock<Option<String>>,
    tail: OnceLock<Bytes>,
}

impl ObjectReader {
    pub(super) fn new(service: Arc<dyn ObjectService>, path: &str, size: u64) -> Self {
        Self { service, path: path.into(), size, tag: OnceLock::new(), tail: OnceLock::new() }
    }

    fn resized(&self, size: u64) -> Error {
        error!(Conflict, "{} has changed from {} to {size} bytes", self.path, self.size)
    }

    fn checked(&self, answer: Result<Fetched>, range: &Range<u64>) -> Result<Bytes> {
        let fetched = match answer {
            Err(error) if error.kind() == ErrorKind::Conflict => {
                return Err(self.resized(self.service.size(&self.path)?));
            }
            answer => answer?,
        };
        if fetched.size != self.size {
            return Err(self.resized(fetched.size));
        } else if *self.tag.get_or_init(|| fetched.tag.clone()) != fetched.tag {
            bail!(Conflict, "{} was replaced while it was being read", self.path);
        } else if fetched.bytes.len() as u64 != range.end - range.start {
            bail!(
                Io,
                "a read of bytes {range:?} of {} returned {}",
                self.path,
                fetched.bytes.len()
            );
        }
        Ok(fetched.bytes)
    }

    /// The bytes of each span.
    fn fetch(&self, spans: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let pieces = spans.iter().enumerate().flat_map(|(index, span)| {
            let starts = span.clone().step_by(MAX_REQUEST_BYTES as usize);
            starts.map(move |start| (index, start..span.end.min(start + MAX_REQUEST_BYTES)))
        });
        let mut parts = vec![Vec::new(); spans.len()];
        for wave in Vec::from_iter(pieces).chunks(MAX_IN_FLIGHT) {
            let asked =
                wave.iter().map(|(_, range)| self.service.get(&self.path, Some(range.clone())));
            for (answer, (index, range)) in Vec::from_iter(asked).into_iter().zip(wave) {
                parts[*index].push(self.checked(answer(), range)?);
            }
        }
        let joined = |mut parts: Vec<Bytes>| match parts.len() {
            1 => parts.remove(0),
            _ => parts.concat().into(),
        };
        Ok(parts.into_iter().map(joined).collect())
    }

    fn tail(&self, start: u64) -> Result<Bytes> {
        if let Some(tail) = self.tail.get() {
            return Ok(tail.clone());
        }
        let range = start..self.size;
        let tail = self.checked(self.service.get(&self.path, Some(range.clone()))(), &range)?;
        Ok(self.tail.get_or_init(|| tail).clone())
    }
}

/// The fewest spans, in order, that hold the ranges and no wide gap.
fn coalesce(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, span| {
        let is_near = next.start <= span.end.saturating_add(MAX_GAP);
        if is_near {
            span.end = span.end.max(next.end);
        }
        is_near
    });
    ranges
}

impl ReadFile for ObjectReader {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(&[range])?.remove(0))
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if let Some(range) = ranges.iter().find(|it| it.start > it.end || it.end > self.size) {
            bail!(Damaged, "{} ends before byte {}", self.path, range.end);
        }
        let tail_start = self.size.saturating_sub(TAIL_BYTES);
        let before_tail = ranges.iter().filter(|it| !it.is_empty() && it.start < tail_start);
        let spans = coalesce(before_tail.cloned().collect());
        let fetched = self.fetch(&spans)?;
        let cut = |range: &Range<u64>| {
            let (start, bytes) = match range.start {
                _ if range.is_empty() => return Ok(Bytes::new()),
                start if start >= tail_start => (tail_start, self.tail(tail_start)?),
                start => {
                    let index = spans.partition_point(|span| span.start <= start) - 1;
                    (spans[index].start, fetched[index].clone())
                }
            };
            Ok(bytes.slice((range.start - start) as usize..(range.end - start) as usize))
        };
        ranges.iter().map(cut).collect()
    }
}
