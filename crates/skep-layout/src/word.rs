//! A string with its first bytes as a number, which settles most comparisons without `memcmp`.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use arrow::array::{Array, StringArray};

#[derive(Clone, Copy, Eq)]
pub(crate) struct Word<'a> {
    /// The first 8 bytes, big-endian and padded with zeros.
    head: u64,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Word<'a> {
    /// Appends the values that are not NULL.
    pub(crate) fn gather(texts: &'a StringArray, out: &mut Vec<Self>) {
        let (all, ends) = (texts.value_data(), texts.value_offsets());
        let word = |start: i32, end: i32| {
            let bytes = &all[start as usize..end as usize];
            let padded = || std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
            let head = all[start as usize..].first_chunk().copied().unwrap_or_else(padded);
            let beyond = u64::MAX.checked_shr(8 * bytes.len().min(8) as u32).unwrap_or(0);
            Self { head: u64::from_be_bytes(head) & !beyond, bytes }
        };
        match texts.nulls() {
            Some(nulls) => {
                out.extend(nulls.valid_indices().map(|row| word(ends[row], ends[row + 1])))
            }
            None => out.extend(ends.windows(2).map(|pair| word(pair[0], pair[1]))),
        }
    }

    pub(crate) fn text(self) -> String {
        String::from_utf8_lossy(self.bytes).into_owned()
    }
}

impl PartialEq for Word<'_> {
    fn eq(&self, other: &Self) -> bool {
        let len = self.bytes.len();
        self.head == other.head
            && len == other.bytes.len()
            && (len <= 8 || self.bytes == other.bytes)
    }
}

impl Ord for Word<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.head.cmp(&other.head).then_with(|| match (self.bytes.len(), other.bytes.len()) {
            (own @ ..=8, theirs @ ..=8) => own.cmp(&theirs),
            _ => self.bytes.cmp(other.bytes),
        })
    }
}

impl PartialOrd for Word<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Word<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if self.bytes.len() <= 8 { state.write_u64(self.head) } else { state.write(self.bytes) }
    }
}

/// The least and the greatest.
pub(crate) fn extremes<T: Ord + Copy>(values: &[T]) -> Option<(T, T)> {
    let (mut least, mut greatest) = (*values.first()?, *values.first()?);
    for value in values {
        if *value < least {
            least = *value;
        }
        if *value > greatest {
            greatest = *value;
        }
    }
    Some((least, greatest))
}
