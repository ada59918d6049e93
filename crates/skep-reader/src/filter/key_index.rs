//! The index with which an upsert finds its source rows, and a scan the rows that have one of some keys.

use ahash::RandomState;
use arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::{filter_record_batch, sort};
use arrow::row::{Row, RowConverter, Rows, SortField};
use hashbrown::HashTable;
use skep_core::{Column, Result, bail, fold_case};

use super::sieve::Sieve;
use super::value::normalised;
use super::{Bounds, Filter};

/// Finds rows of a source by their key. Its keys must have the table's own types.
pub struct KeyIndex {
    names: Vec<String>,
    keys: Vec<ArrayRef>,
    converter: RowConverter,
    encoded: Rows,
    hasher: RandomState,
    /// Positions in `encoded`, one for each key.
    rows: HashTable<usize>,
    /// `None` for a nested column, which has no bounds.
    columns: Vec<Option<SortedColumn>>,
    sieve: Option<Sieve>,
}

/// One key column's values in order, to find whether any lies within a file's bounds.
struct SortedColumn {
    converter: RowConverter,
    values: Rows,
}

pub(super) fn position_of(column: &Column, names: &[String]) -> Option<usize> {
    names.iter().position(|name| fold_case(name) == fold_case(&column.name))
}

fn converter_for(columns: &[ArrayRef]) -> Result<RowConverter> {
    Ok(RowConverter::new(
        columns.iter().map(|column| SortField::new(column.data_type().clone())).collect(),
    )?)
}

fn encode(converter: &RowConverter, columns: &[ArrayRef]) -> Result<Rows> {
    Ok(converter.convert_columns(&Vec::from_iter(columns.iter().map(normalised)))?)
}

impl KeyIndex {
    /// Indexes the `rows` of `keys`. Of those with one key, the last one given is kept.
    pub fn new(
        names: Vec<String>,
        keys: &[ArrayRef],
        rows: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        if keys.is_empty() {
            bail!(Invalid, "a key needs at least one column");
        }
        let converter = converter_for(keys)?;
        let encoded = encode(&converter, keys)?;
        let hasher = RandomState::new();
        let hash = |row: &usize| hasher.hash_one(encoded.row(*row).data());
        let mut table = HashTable::with_capacity(encoded.num_rows());
        for row in rows {
            let has_key = |other: &usize| encoded.row(*other) == encoded.row(row);
            table.entry(hash(&row), has_key, hash).insert(row);
        }
        let columns = keys.iter().map(SortedColumn::of).collect::<Result<_>>()?;
        let (sieve, keys) = (Sieve::of(keys), keys.to_vec());
        Ok(Self { names, keys, converter, encoded, hasher, rows: table, columns, sieve })
    }

    /// For each row of `keys`, the source row that has its key.
    pub fn find(&self, keys: &[ArrayRef]) -> Result<Vec<Option<usize>>> {
        let keys = encode(&self.converter, keys)?;
        // Hashing them all first lets the lookups' cache misses overlap.
        let hashes = Vec::from_iter(keys.iter().map(|key| self.hasher.hash_one(key.data())));
        let found = keys
            .iter()
            .zip(hashes)
            .map(|(key, hash)| self.rows.find(hash, |row| self.encoded.row(*row) == key).copied());
        Ok(found.collect())
    }

    /// For each source row whose key is indexed, the row that is kept for that key.
    pub fn kept_rows(&self) -> Result<Vec<usize>> {
        Ok(match self.rows.len() == self.encoded.num_rows() {
            true => Vec::from_iter(0..self.rows.len()),
            false => self.find(&self.keys)?.into_iter().flatten().collect(),
        })
    }
}

impl SortedColumn {
    fn of(values: &ArrayRef) -> Result<Option<Self>> {
        if values.data_type().is_nested() {
            return Ok(None);
        }
        let sorted = [sort(&normalised(values), None)?];
        let converter = converter_for(&sorted)?;
        Ok(Some(Self { values: converter.convert_columns(&sorted)?, converter }))
    }

    fn first_from(&self, low: Row) -> Option<Row<'_>> {
        let (mut start, mut end) = (0, self.values.num_rows());
        while start < end {
            let middle = start.midpoint(end);
            (start, end) =
                if self.values.row(middle) < low { (middle + 1, end) } else { (start, middle) };
        }
        (start < self.values.num_rows()).then(|| self.values.row(start))
    }

    fn rule_out(&self, min: &ArrayRef, max: &ArrayRef, possible: &mut [bool]) -> Result<()> {
        let encode = |bounds| encode(&self.converter, std::slice::from_ref(bounds));
        let (lows, highs) = (encode(min)?, encode(max)?);
        for (index, possible) in possible.iter_mut().enumerate() {
            // An unknown minimum encodes as NULL, which sorts first.
            let first = self.first_from(lows.row(index));
            *possible &= first.is_some_and(|first| max.is_null(index) || first <= highs.row(index));
        }
        Ok(())
    }
}

impl Filter for KeyIndex {
    fn columns(&self) -> Vec<String> {
        self.names.clone()
    }

    fn mask(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        let Some(passed) = self.sieve.as_ref().and_then(|sieve| sieve.pass(rows.columns())) else {
            return Ok(
                Vec::from_iter(self.find(rows.columns())?.iter().map(Option::is_some)).into()
            );
        };
        let candidates = filter_record_batch(rows, &passed.clone().into())?;
        let mut matches = BooleanBufferBuilder::new(rows.num_rows());
        matches.append_n(rows.num_rows(), false);
        for (row, found) in passed.set_indices().zip(self.find(candidates.columns())?) {
            matches.set_bit(row, found.is_some());
        }
        Ok(matches.finish().into())
    }

    fn prune(&self, bounds: &Bounds) -> Result<Option<BooleanArray>> {
        let mut possible = vec![!self.rows.is_empty(); bounds.row_counts().len()];
        for (index, column) in self.columns.iter().enumerate() {
            let Some(column) = column else { continue };
            column.rule_out(bounds.min(index), bounds.max(index), &mut possible)?;
        }
        Ok(Some(possible.into()))
    }

    fn is_pure(&self) -> bool {
        true
    }

    fn only_values(&self, column: &Column) -> Option<ArrayRef> {
        self.keys.get(position_of(column, &self.names)?).cloned()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::sync::Arc;

    use arrow::array::{Float64Array, Int64Array, StringArray};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn keys() -> impl Strategy<Value = Vec<(i64, String)>> {
        prop::collection::vec((-40..40i64, "[ab]{0,2}"), 0..200)
    }

    fn columns(keys: &[(i64, String)]) -> [ArrayRef; 2] {
        [
            Arc::new(Int64Array::from_iter_values(keys.iter().map(|key| key.0))),
            Arc::new(StringArray::from_iter_values(keys.iter().map(|key| &key.1))),
        ]
    }

    /// Whether a file whose bounds are `min` and `max` is read for `keys`.
    fn is_read<T, A>(keys: Vec<Option<T>>, min: Option<T>, max: Option<T>) -> bool
    where
        A: Array + FromIterator<Option<T>> + 'static,
    {
        let array = |values| Arc::new(A::from_iter::<Vec<_>>(values)) as ArrayRef;
        let (sorted, mut possible) = (SortedColumn::of(&array(keys)).unwrap().unwrap(), [true]);
        sorted.rule_out(&array(vec![min]), &array(vec![max]), &mut possible).unwrap();
        possible[0]
    }

    fn has_key_within<T: PartialOrd>(keys: &[Option<T>], min: &Option<T>, max: &Option<T>) -> bool {
        keys.iter().flatten().any(|key| {
            min.as_ref().is_none_or(|min| min <= key) && max.as_ref().is_none_or(|max| key <= max)
        })
    }

    fn text() -> impl Strategy<Value = Option<String>> {
        prop::option::weighted(0.8, "[a\u{0}ż]{0,2}")
    }

    fn float() -> impl Strategy<Value = Option<f64>> {
        prop::option::weighted(
            0.8,
            prop::sample::select(vec![f64::NEG_INFINITY, -1.5, -0.0, 0.0, 2.5]),
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn it_finds_the_last_row_of_each_key(source in keys(), probes in keys()) {
            let index = KeyIndex::new(Vec::new(), &columns(&source), 0..source.len()).unwrap();
            let last: HashMap<_, _> = source.iter().zip(0..).collect();
            let expected = Vec::from_iter(probes.iter().map(|key| last.get(key).copied()));
            let batch = RecordBatch::try_from_iter(["n", "s"].into_iter().zip(columns(&probes))).unwrap();
            prop_assert_eq!(&index.find(batch.columns()).unwrap(), &expected);
            prop_assert!(index.mask(&batch).unwrap().values().iter().eq(expected.iter().map(Option::is_some)));
            prop_assert!(index.kept_rows().unwrap().iter().eq(source.iter().map(|key| &last[key])));
        }

        #[test]
        fn bounds_are_ruled_out_only_if_no_key_is_within(
            values in prop::collection::vec(-40..40i64, 0..12),
            min in prop::option::of(-45..45i64),
            max in prop::option::of(-45..45i64),
        ) {
            let keys = Vec::from_iter(values.into_iter().map(Some));
            prop_assert_eq!(has_key_within(&keys, &min, &max), is_read::<_, Int64Array>(keys, min, max));
        }

        #[test]
        fn no_string_within_the_bounds_is_missed(
            keys in prop::collection::vec(text(), 0..6), min in text(), max in text(),
        ) {
            prop_assert!(!has_key_within(&keys, &min, &max) || is_read::<_, StringArray>(keys, min, max));
        }

        #[test]
        fn no_float_within_the_bounds_is_missed(
            keys in prop::collection::vec(float(), 0..6), min in float(), max in float(),
        ) {
            prop_assert!(!has_key_within(&keys, &min, &max) || is_read::<_, Float64Array>(keys, min, max));
        }
    }
}
