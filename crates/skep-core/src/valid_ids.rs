//! Hive's two descriptions of a snapshot.
//!
//! Both lists give a high watermark and the ids at or below it that are open or aborted. Any other
//! id at or below the watermark is *valid*: it committed, or was never used. Their text forms are
//!
//! ```text
//! transactions   WATERMARK:LOWEST_OPEN:OPEN,…:ABORTED,…         1000:55:55,60:58
//! write ids      DB.TABLE:WATERMARK:LOWEST_OPEN:OPEN,…:ABORTED,…  shop.orders:11:4:4,6:2,8
//! ```
//!
//! With nothing open, `LOWEST_OPEN` is the largest 64-bit integer. Trailing fields may be left out,
//! and the empty string means that everything is valid.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, TxnId, WriteId, bail, error};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct IdList {
    high_watermark: i64,
    lowest_open: i64,
    open: Vec<i64>,
    aborted: Vec<i64>,
}

impl IdList {
    const ALL_VALID: Self = Self {
        high_watermark: i64::MAX,
        lowest_open: i64::MAX,
        open: Vec::new(),
        aborted: Vec::new(),
    };

    fn new(
        high_watermark: i64,
        open: impl IntoIterator<Item = i64>,
        aborted: impl IntoIterator<Item = i64>,
    ) -> Self {
        let open = sorted(open.into_iter().filter(|id| *id <= high_watermark));
        let aborted = sorted(aborted.into_iter().filter(|id| *id <= high_watermark));
        Self {
            high_watermark,
            lowest_open: open.first().copied().unwrap_or(i64::MAX),
            open,
            aborted,
        }
    }

    fn parse(text: &str) -> Result<Self> {
        let number =
            |id: &str| id.trim().parse::<i64>().map_err(|_| error!(Invalid, "'{id}' is not an id"));
        let numbers = |ids: Option<&str>| -> Result<Vec<i64>> {
            let ids = ids.unwrap_or_default().split(',').filter(|id| !id.is_empty());
            Ok(sorted(ids.map(number).collect::<Result<Vec<_>>>()?))
        };
        let mut fields = text.split(':');
        let high_watermark = number(fields.next().unwrap_or_default())?;
        let lowest_open = fields.next().filter(|id| !id.is_empty()).map(number).transpose()?;
        let (mut open, aborted) = (numbers(fields.next())?, numbers(fields.next())?);
        if fields.next().is_some() {
            bail!(Invalid, "it has too many fields");
        }
        open.retain(|id| aborted.binary_search(id).is_err());
        // Hive takes the lowest open id as written, even where it disagrees with the list.
        let lowest_open = lowest_open.or(open.first().copied()).unwrap_or(i64::MAX);
        Ok(Self { high_watermark, lowest_open, open, aborted })
    }

    fn is_valid(&self, id: i64) -> bool {
        id <= self.high_watermark && self.open.binary_search(&id).is_err() && !self.is_aborted(id)
    }

    fn is_aborted(&self, id: i64) -> bool {
        self.aborted.binary_search(&id).is_ok()
    }
}

fn sorted(ids: impl IntoIterator<Item = i64>) -> Vec<i64> {
    let mut ids = Vec::from_iter(ids);
    ids.sort_unstable();
    ids.dedup();
    ids
}

fn count_within(ids: &[i64], range: &RangeInclusive<i64>) -> u128 {
    ids.partition_point(|id| id <= range.end())
        .saturating_sub(ids.partition_point(|id| id < range.start())) as u128
}

fn width(range: &RangeInclusive<i64>) -> u128 {
    if range.is_empty() { 0 } else { u128::from(range.end().abs_diff(*range.start())) + 1 }
}

impl fmt::Display for IdList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |ids: &[i64]| ids.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
        write!(
            f,
            "{}:{}:{}:{}",
            self.high_watermark,
            self.lowest_open,
            list(&self.open),
            list(&self.aborted)
        )
    }
}

/// Which transactions a snapshot sees. It decides whether a compaction's output is read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValidTxnList(IdList);

impl ValidTxnList {
    /// The list in which every transaction is valid.
    pub const ALL_VALID: Self = Self(IdList::ALL_VALID);

    /// A list of the open and aborted transactions at or below `high_watermark`.
    pub fn new(
        high_watermark: TxnId,
        open: impl IntoIterator<Item = TxnId>,
        aborted: impl IntoIterator<Item = TxnId>,
    ) -> Self {
        Self(IdList::new(
            high_watermark.0,
            open.into_iter().map(|id| id.0),
            aborted.into_iter().map(|id| id.0),
        ))
    }

    /// The highest id that can be valid.
    pub fn high_watermark(&self) -> TxnId {
        TxnId(self.0.high_watermark)
    }

    /// Whether the snapshot sees this transaction.
    pub fn is_valid(&self, txn: TxnId) -> bool {
        self.0.is_valid(txn.0)
    }

    /// Whether it is listed as aborted.
    pub fn is_aborted(&self, txn: TxnId) -> bool {
        self.0.is_aborted(txn.0)
    }
}

impl fmt::Display for ValidTxnList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for ValidTxnList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Ok(Self::ALL_VALID);
        }
        let form = "WATERMARK:LOWEST_OPEN:OPEN,…:ABORTED,…";
        IdList::parse(text)
            .map(Self)
            .map_err(|why| why.context(format!("'{text}' is not a transaction list ({form})")))
    }
}

/// Who asks a [`ValidWriteIdList`] about a range of ids. The text form does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// A range counts if any id in it is valid.
    Reader,
    /// A range counts if it ends at or below the watermark, aborted ids or not.
    Compactor,
    /// As for a reader, but nothing that reaches above the watermark counts.
    Cleaner,
}

/// How much of a range of write ids is valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// No id.
    None,
    /// Some ids, so rows must be checked one by one.
    Some,
    /// Every id.
    All,
}

/// Which writes to one table a snapshot sees.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValidWriteIdList {
    table: String,
    ids: IdList,
    purpose: Purpose,
}

impl ValidWriteIdList {
    /// A reader's list of the open and aborted write ids at or below `high_watermark`.
    pub fn new(
        table: &str,
        high_watermark: WriteId,
        open: impl IntoIterator<Item = WriteId>,
        aborted: impl IntoIterator<Item = WriteId>,
    ) -> Self {
        // These two characters separate fields and tables in Hive's text form.
        let table = table.replace(':', "%3A").replace('$', "%24");
        Self { table, ids: IdList::new(high_watermark, open, aborted), purpose: Purpose::Reader }
    }

    /// The list in which every write id is valid.
    pub fn all_valid() -> Self {
        Self { table: "null".into(), ids: IdList::ALL_VALID, purpose: Purpose::Reader }
    }

    /// The same ids for another purpose. A compactor's watermark drops below the lowest open id.
    pub fn for_purpose(mut self, purpose: Purpose) -> Self {
        if purpose == Purpose::Compactor {
            self.ids.high_watermark =
                self.ids.high_watermark.min(self.ids.lowest_open.saturating_sub(1));
        }
        Self { purpose, ..self }
    }

    /// The same list, with these ids aborted too.
    pub fn with_aborted(mut self, ids: &[WriteId]) -> Self {
        let more = ids.iter().copied().filter(|id| *id <= self.ids.high_watermark);
        self.ids.aborted = sorted(self.ids.aborted.iter().copied().chain(more));
        self
    }

    /// The ids at or below the watermark that are open.
    pub fn open(&self) -> &[WriteId] {
        &self.ids.open
    }

    /// The highest id that can be valid.
    pub fn high_watermark(&self) -> WriteId {
        self.ids.high_watermark
    }

    /// The lowest id that is open or aborted.
    pub fn lowest_invalid(&self) -> Option<WriteId> {
        self.ids.open.first().into_iter().chain(self.ids.aborted.first()).min().copied()
    }

    /// Whether the snapshot sees this write.
    pub fn is_valid(&self, id: WriteId) -> bool {
        self.ids.is_valid(id)
    }

    /// The ids in the range that the snapshot does not see. One may come twice.
    pub fn invalid_within(&self, range: RangeInclusive<WriteId>) -> impl Iterator<Item = WriteId> {
        let (first, last) = range.into_inner();
        let listed = [&self.ids.open, &self.ids.aborted].into_iter().flat_map(move |ids| {
            let from = &ids[ids.partition_point(|id| *id < first)..];
            from.iter().copied().take_while(move |id| *id <= last)
        });
        let above = self.ids.high_watermark.checked_add(1).map(|next| next.max(first)..=last);
        listed.chain(above.into_iter().flatten())
    }

    /// Whether a base compacted up to `id` holds only what the snapshot sees.
    pub fn accepts_compacted_base(&self, id: WriteId) -> bool {
        id <= self.ids.high_watermark && id < self.ids.lowest_open
    }

    /// Whether every id in the range had committed or aborted when the snapshot was taken.
    pub fn is_settled(&self, range: &RangeInclusive<WriteId>) -> bool {
        *range.end() <= self.ids.high_watermark && count_within(&self.ids.open, range) == 0
    }

    /// Whether every id in the range is aborted.
    pub fn is_aborted(&self, range: &RangeInclusive<WriteId>) -> bool {
        let beyond_cleaner =
            self.purpose == Purpose::Cleaner && *range.end() > self.ids.high_watermark;
        !beyond_cleaner && count_within(&self.ids.aborted, range) == width(range)
    }

    /// How much of the range counts, by the rule of the list's [`Purpose`].
    pub fn coverage(&self, range: &RangeInclusive<WriteId>) -> Coverage {
        let reaches_above = *range.end() > self.ids.high_watermark;
        match self.purpose {
            Purpose::Compactor | Purpose::Cleaner if reaches_above => return Coverage::None,
            Purpose::Compactor => return Coverage::All,
            Purpose::Reader | Purpose::Cleaner => {}
        }
        let below = *range.start()..=self.ids.high_watermark.min(*range.end());
        match width(&below)
            - count_within(&self.ids.open, &below)
            - count_within(&self.ids.aborted, &below)
        {
            0 => Coverage::None,
            valid if valid == width(range) => Coverage::All,
            _ => Coverage::Some,
        }
    }
}

impl fmt::Display for ValidWriteIdList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.table, self.ids)
    }
}

impl FromStr for ValidWriteIdList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Ok(Self::all_valid());
        }
        let parse = || {
            let (table, ids) =
                text.split_once(':').ok_or_else(|| error!(Invalid, "it has no watermark"))?;
            // Else a transaction list would pass, with every field read as its neighbour.
            if table.parse::<i64>().is_ok() {
                bail!(Invalid, "it must start with the table's name");
            }
            Ok(Self { table: table.into(), ids: IdList::parse(ids)?, purpose: Purpose::Reader })
        };
        let form = "TABLE:WATERMARK:LOWEST_OPEN:OPEN,…:ABORTED,…";
        parse().map_err(|why| why.context(format!("'{text}' is not a write id list ({form})")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_print_as_hive_does() {
        for text in ["default.t1:11:4:4,6,10:2,8", "default.t1:1:9223372036854775807::"] {
            assert_eq!(text.parse::<ValidWriteIdList>().unwrap().to_string(), text);
        }
        assert_eq!(
            "1000:55:55,60:58".parse::<ValidTxnList>().unwrap().to_string(),
            "1000:55:55,60:58"
        );
        assert_eq!(
            ValidWriteIdList::new("a.b:c", 7, [9, 6, 4], [2]).to_string(),
            "a.b%3Ac:7:4:4,6:2"
        );
    }

    #[test]
    fn trailing_fields_may_be_missing() {
        assert_eq!("tbl:100:4:4".parse::<ValidWriteIdList>().unwrap().to_string(), "tbl:100:4:4:");
        assert_eq!(
            "tbl:4".parse::<ValidWriteIdList>().unwrap().to_string(),
            "tbl:4:9223372036854775807::"
        );
        assert!("".parse::<ValidWriteIdList>().unwrap().is_valid(i64::MAX));
    }

    #[test]
    fn a_malformed_list_is_refused_with_its_cause() {
        for (text, cause) in
            [("t", "no watermark"), ("t:x", "'x'"), ("t:1:2:3:4:5", "too many"), ("9:4:4:", "name")]
        {
            assert!(
                text.parse::<ValidWriteIdList>().unwrap_err().to_string().contains(cause),
                "{text}"
            );
        }
    }

    #[test]
    fn coverage_agrees_with_testing_each_id() {
        let list: ValidWriteIdList = "t:9:3:3,4,7:5,9".parse().unwrap();
        for range in (0..12).flat_map(|first| (first..12).map(move |last| first..=last)) {
            let expected = match range.clone().filter(|id| list.is_valid(*id)).count() {
                0 => Coverage::None,
                valid if valid == range.clone().count() => Coverage::All,
                _ => Coverage::Some,
            };
            assert_eq!(list.coverage(&range), expected, "{range:?}");
        }
        assert_eq!(list.coverage(&(i64::MIN..=i64::MAX)), Coverage::Some);
    }
}
