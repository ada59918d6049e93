use std::sync::Arc;

use arrow::array::*;
use arrow::compute::concat_batches;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::properties::WriterProperties;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use skep_core::Codec;

use super::{FlatEncoder, PAGE_ROWS};
use crate::parquet::properties::properties;

#[derive(Clone, Debug)]
struct Case {
    seed: u64,
    rows: usize,
    batch_rows: usize,
    /// Of each value before and after the first page, and how many neighbours share it.
    bits: [u32; 2],
    run: usize,
    is_sorted: bool,
    nulls_in_100: u64,
    codec: Codec,
}

fn cases() -> impl Strategy<Value = Case> {
    let rows = prop_oneof![4 => 1..700usize, 2 => 8000..20_000usize, 1 => Just(60_000)];
    let bits = || prop_oneof![0..=64u32, Just(64), 0..8u32];
    let values =
        (any::<u64>(), [bits(), bits()], select(&[1, 1, 3, 40]), prop::bool::weighted(0.2));
    let codec = select(&[Codec::None, Codec::Snappy, Codec::Zstd]);
    (rows, select(&[333, 8192, 100_000]), values, select(&[0, 0, 10, 99, 100]), codec).prop_map(
        |(rows, batch_rows, (seed, bits, run, is_sorted), nulls_in_100, codec)| Case {
            seed,
            rows,
            batch_rows,
            bits,
            run,
            is_sorted,
            nulls_in_100,
            codec,
        },
    )
}

fn mix(seed: u64, row: usize) -> u64 {
    let mixed = (seed ^ row as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9).rotate_left(32)
}

impl Case {
    fn batch(&self) -> RecordBatch {
        let unused = |row| 64 - self.bits[usize::from(row >= PAGE_ROWS)];
        let value =
            |row| mix(self.seed, row / self.run).checked_shr(unused(row)).unwrap_or(0) as i64;
        let mut all = Vec::from_iter((0..self.rows).map(value));
        if self.is_sorted {
            all.sort();
        }
        let is_there = |row| mix(!self.seed, row) % 100 >= self.nulls_in_100;
        let some = || all.iter().enumerate().map(|(row, it)| is_there(row).then_some(*it));
        let decimals = |precision: u8| {
            let digits = some().map(|it| Some(i128::from(it?) % 10i128.pow(precision.into())));
            Arc::new(
                Decimal128Array::from_iter(digits).with_precision_and_scale(precision, 1).unwrap(),
            )
        };
        let spelt = |it: i64, letters: usize| {
            let letter = |at| ['\0', 'a', 'é', '\u{7f}'][(it >> (2 * at) & 3) as usize];
            String::from_iter((0..mix(1, it as usize) as usize % letters).map(letter))
        };
        let columns: [ArrayRef; 10] = [
            Arc::new(Int64Array::from(all.clone())),
            Arc::new(Int64Array::from_iter(some())),
            Arc::new(Int32Array::from_iter(some().map(|it| Some(it? as i32)))),
            Arc::new(Date32Array::from_iter(some().map(|it| Some(it? as i32)))),
            Arc::new(TimestampMicrosecondArray::from_iter(some())),
            decimals(1),
            decimals(9),
            decimals(18),
            Arc::new(StringArray::from_iter(some().map(|it| Some(spelt(it?, 12))))),
            Arc::new(StringArray::from_iter(some().map(|it| Some(spelt(it?, 31))))),
        ];
        let named = columns.into_iter().enumerate().map(|(at, it)| (at.to_string(), it, at > 0));
        RecordBatch::try_from_iter_with_nullable(named).unwrap()
    }
}

fn ours(batch: &RecordBatch, batch_rows: usize, codec: Codec) -> Vec<u8> {
    let properties = properties(codec, &batch.schema(), std::slice::from_ref(batch));
    let mut encoder = FlatEncoder::new(&properties, !batch.num_rows().is_multiple_of(4)).unwrap();
    let writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    let mut file = writer.into_serialized_writer().unwrap().0;
    let (leaves, mut group) =
        (file.schema_descr().columns().to_vec(), file.next_row_group().unwrap());
    for (leaf, values) in leaves.iter().zip(batch.columns()) {
        let starts = (0..values.len()).step_by(batch_rows);
        let parts =
            Vec::from_iter(starts.map(|at| values.slice(at, batch_rows.min(values.len() - at))));
        let encoded = encoder.encode(leaf, values.data_type(), &Vec::from_iter(&parts));
        let (bytes, close) = encoded.unwrap().unwrap();
        group.append_column(&bytes, close).unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}

/// The rows, and each column's bounds and NULL counts for the row group and for its pages.
fn read(file: Vec<u8>) -> (RecordBatch, Vec<ArrayRef>, Vec<ArrayRef>) {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    let reader =
        ParquetRecordBatchReaderBuilder::try_new_with_options(Bytes::from(file), options).unwrap();
    let (schema, footer) = (reader.schema().clone(), reader.metadata().clone());
    let (mut of_group, mut of_pages) = (Vec::new(), Vec::new());
    for field in schema.fields() {
        let known =
            StatisticsConverter::try_new(field.name(), &schema, reader.parquet_schema()).unwrap();
        let groups = footer.row_groups();
        of_group.extend([
            known.row_group_mins(groups).unwrap(),
            known.row_group_maxes(groups).unwrap(),
        ]);
        of_group.push(Arc::new(known.row_group_null_counts(groups).unwrap()));
        if let Some((bounds, places)) = footer.column_index().zip(footer.offset_index()) {
            of_pages.push(known.data_page_mins(bounds, places, [&0]).unwrap());
            of_pages.push(known.data_page_maxes(bounds, places, [&0]).unwrap());
            of_pages.push(Arc::new(known.data_page_null_counts(bounds, places, [&0]).unwrap()));
        }
    }
    let batches: Vec<_> = reader.build().unwrap().collect::<Result<_, _>>().unwrap();
    (concat_batches(&schema, &batches).unwrap(), of_group, of_pages)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 80, ..ProptestConfig::default() })]

    #[test]
    fn the_library_reads_the_rows_and_the_statistics_that_it_would_have_written(case in cases()) {
        let batch = case.batch();
        let properties = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_write_batch_size(PAGE_ROWS)
            .set_data_page_row_count_limit(PAGE_ROWS);
        let mut theirs = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
        theirs.write(&batch).unwrap();
        let (_, of_group, of_pages) = read(theirs.into_inner().unwrap());
        let found = read(ours(&batch, case.batch_rows, case.codec));
        prop_assert!(found.0.columns() == batch.columns());
        prop_assert_eq!(found.1, of_group);
        prop_assert_eq!(found.2, if case.rows < super::FEW_ROWS { Vec::new() } else { of_pages });
    }
}

#[test]
fn the_bounds_of_long_strings_are_short_and_still_bound_them() {
    let texts = ["é".repeat(40), format!("z{}", "é".repeat(40))];
    let column: ArrayRef = Arc::new(StringArray::from_iter_values(texts.iter().cycle().take(100)));
    let (_, of_group, of_pages) =
        read(ours(&RecordBatch::try_from_iter([("text", column)]).unwrap(), 100, Codec::None));
    for bounds in [of_group, of_pages] {
        let [min, max] = [0, 1].map(|at| bounds[at].as_string::<i32>().value(0));
        assert!(min <= &*texts[1] && max >= &*texts[0] && min.len().max(max.len()) <= 68);
    }
}
