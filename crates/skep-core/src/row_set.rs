//! Sets of row ids as compressed bitmaps: a snapshot's deletes and a transaction's write set.

use std::collections::BTreeMap;

use arrow::buffer::BooleanBuffer;
use roaring::{MultiOps, RoaringBitmap};
use serde::{Deserialize, Serialize};

use crate::{BucketProperty, RowId, RowIdRun, RowIdRuns, WriteId};

/// All of a row id but the low 32 bits of `row`, which a bitmap holds.
type Prefix = (WriteId, BucketProperty, i32);

fn split(id: RowId) -> (Prefix, u32) {
    ((id.write_id, id.bucket, (id.row >> 32) as i32), id.row as u32)
}

fn unsplit((write_id, bucket, high): Prefix, low: u32) -> RowId {
    RowId { write_id, bucket, row: i64::from(high) << 32 | i64::from(low) }
}

/// A set of row ids of one partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowSet(BTreeMap<Prefix, RoaringBitmap>);

impl RowSet {
    /// Adds all of `other`.
    pub fn merge(&mut self, other: RowSet) {
        for (prefix, rows) in other.0 {
            *self.0.entry(prefix).or_default() |= rows;
        }
    }

    /// The ids that are in any of these.
    pub fn union<'a>(sets: impl IntoIterator<Item = &'a RowSet>) -> Self {
        let mut pieces: BTreeMap<Prefix, Vec<_>> = BTreeMap::new();
        for (prefix, rows) in sets.into_iter().flat_map(|set| &set.0) {
            pieces.entry(*prefix).or_default().push(rows);
        }
        Self(pieces.into_iter().map(|(prefix, pieces)| (prefix, pieces.union())).collect())
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.0.values().map(|rows| rows.serialized_size() + 128).sum()
    }

    /// Adds an id, and says whether it is new. [`RowSetBuilder`] is faster for many.
    pub fn insert(&mut self, id: RowId) -> bool {
        let (prefix, low) = split(id);
        self.0.entry(prefix).or_default().insert(low)
    }

    /// Whether it holds the id.
    pub fn contains(&self, id: RowId) -> bool {
        let (prefix, low) = split(id);
        self.0.get(&prefix).is_some_and(|rows| rows.contains(low))
    }

    /// The number of ids.
    pub fn len(&self) -> u64 {
        self.0.values().map(RoaringBitmap::len).sum()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the two sets share an id.
    pub fn intersects(&self, other: &RowSet) -> bool {
        let (small, large) =
            if self.0.len() <= other.0.len() { (self, other) } else { (other, self) };
        small.0.iter().any(|(prefix, rows)| {
            large.0.get(prefix).is_some_and(|others| !rows.is_disjoint(others))
        })
    }

    /// Whether it holds an id from `lowest` to `highest`.
    pub fn any_between(&self, lowest: RowId, highest: RowId) -> bool {
        lowest <= highest && self.between(lowest, highest).next().is_some()
    }

    /// The bucket numbers of its ids, perhaps repeated.
    pub fn buckets(&self) -> impl Iterator<Item = u16> + '_ {
        self.0.keys().map(|(_, property, _)| property.bucket())
    }

    /// The ids of one bucket in ascending order.
    pub fn in_bucket(&self, bucket: u16) -> impl Iterator<Item = RowId> + '_ {
        let bitmaps =
            self.0.iter().filter(move |((_, property, _), _)| property.bucket() == bucket);
        bitmaps.flat_map(|(&prefix, rows)| rows.iter().map(move |low| unsplit(prefix, low)))
    }

    /// The write ids of its ids, perhaps repeated.
    pub fn write_ids(&self) -> impl Iterator<Item = WriteId> + '_ {
        self.0.keys().map(|(write_id, ..)| *write_id)
    }

    /// Its ids from `lowest` to `highest`, which must not be below it.
    pub fn between(&self, lowest: RowId, highest: RowId) -> impl Iterator<Item = RowId> + '_ {
        self.pieces_between(lowest, highest)
            .flat_map(|(prefix, lows)| lows.map(move |low| unsplit(prefix, low)))
    }

    fn pieces_between(
        &self,
        lowest: RowId,
        highest: RowId,
    ) -> impl Iterator<Item = (Prefix, roaring::bitmap::Iter<'_>)> {
        let ((first, from), (last, to)) = (split(lowest), split(highest));
        self.0.range(first..=last).map(move |(&prefix, rows)| {
            let lows =
                if prefix == first { from } else { 0 }..=if prefix == last { to } else { u32::MAX };
            (prefix, rows.range(lows))
        })
    }

    /// One bit for each row of `runs`, set unless its id is in the set. `None` if all would be set.
    pub fn survivors(&self, runs: &RowIdRuns) -> Option<BooleanBuffer> {
        let (mut words, mut position, rows) = (Vec::new(), 0, runs.rows());
        let mut hits = [0; 256];
        let end = |run: &RowIdRun| run.first.row.saturating_add(run.len as i64 - 1);
        // A compacted file has a run between each two rows that it lacks, too many to look each up.
        let follows = |a: &RowIdRun, b: &RowIdRun| {
            (a.first.write_id, a.first.bucket) == (b.first.write_id, b.first.bucket)
                && a.len > 0
                && b.len > 0
                && end(a) < b.first.row
        };
        for stretch in runs.0.chunk_by(follows).filter(|stretch| stretch[0].len > 0) {
            let last = RowId { row: end(&stretch[stretch.len() - 1]), ..stretch[0].first };
            let (mut run, mut start) = (0, position);
            for (prefix, mut lows) in self.pieces_between(stretch[0].first, last) {
                while let hits @ [_, ..] = &*lows.next_many(&mut hits) {
                    for row in hits.iter().map(|low| unsplit(prefix, *low).row) {
                        while end(&stretch[run]) < row {
                            (run, start) = (run + 1, start + stretch[run].len);
                        }
                        if row >= stretch[run].first.row {
                            let at = start + (row - stretch[run].first.row) as usize;
                            if words.is_empty() {
                                words = vec![u64::MAX; rows.div_ceil(64)];
                            }
                            words[at / 64] &= !(1 << (at % 64));
                        }
                    }
                }
            }
            position = start + stretch[run..].iter().map(|run| run.len).sum::<usize>();
        }
        (!words.is_empty()).then(|| BooleanBuffer::new(words.into(), 0, rows))
    }
}

/// Builds a [`RowSet`] from many sorted streams that interleave, as delete files do. Inserting ids
/// one by one would shift sorted arrays on each insert; this appends, and unites the pieces in bulk.
#[derive(Debug, Default)]
pub struct RowSetBuilder {
    pieces: BTreeMap<Prefix, Vec<RoaringBitmap>>,
    /// The piece being built, which ascends.
    prefix: Option<Prefix>,
    lows: Vec<u32>,
}

impl RowSetBuilder {
    const MAX_PIECES: usize = 128;
    /// Small, because a statement may have a builder for each of thousands of partitions.
    const MAX_PIECE_IDS: usize = 8192;

    /// Adds an id. Any order is right, and ascending order is fast.
    #[inline]
    pub fn push(&mut self, id: RowId) {
        let (prefix, low) = split(id);
        if self.prefix != Some(prefix)
            || self.lows.last() >= Some(&low)
            || self.lows.len() == Self::MAX_PIECE_IDS
        {
            self.end_piece();
            self.prefix = Some(prefix);
        }
        self.lows.push(low);
    }

    fn end_piece(&mut self) {
        let Some(prefix) = self.prefix.take() else { return };
        let pieces = self.pieces.entry(prefix).or_default();
        pieces.push(
            RoaringBitmap::from_sorted_iter(self.lows.iter().copied())
                .unwrap_or_else(|_| self.lows.iter().collect()),
        );
        self.lows.clear();
        if pieces.len() > Self::MAX_PIECES {
            *pieces = vec![std::mem::take(pieces).union()];
        }
    }

    /// The set of all ids pushed.
    pub fn finish(mut self) -> RowSet {
        self.end_piece();
        RowSet(self.pieces.into_iter().map(|(prefix, pieces)| (prefix, pieces.union())).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn ids() -> impl Strategy<Value = Vec<RowId>> {
        let row =
            prop_oneof![-3..40i64, (1i64 << 32) - 5..(1i64 << 32) + 5, i64::MAX - 2..=i64::MAX];
        let id = (1..3i64, 0..2i32, row);
        prop::collection::vec(
            id.prop_map(|(write_id, bucket, row)| RowId {
                write_id,
                bucket: BucketProperty(bucket),
                row,
            }),
            0..400,
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn a_row_set_masks_exactly_its_members(deleted in ids(), mut stored in ids(), sort: bool) {
            let mut builder = RowSetBuilder::default();
            deleted.iter().for_each(|id| builder.push(*id));
            let (set, plain) = (builder.finish(), BTreeSet::from_iter(deleted));
            prop_assert!(set.in_bucket(1).eq(plain.iter().copied().filter(|id| id.bucket.0 == 1)));

            if sort {
                stored.sort();
            }
            let mut runs = RowIdRuns::default();
            runs.extend(stored.iter().copied());
            prop_assert!(runs.iter().eq(stored.iter().copied()));
            let keep = set.survivors(&runs).unwrap_or_else(|| BooleanBuffer::new_set(stored.len()));
            prop_assert!(keep.iter().eq(stored.iter().map(|id| !plain.contains(id))));
        }
    }
}
