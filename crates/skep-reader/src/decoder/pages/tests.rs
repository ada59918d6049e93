use std::ops::Range;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat_batches, filter_record_batch};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::basic::Encoding;
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::serialized_reader::SerializedPageReader;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skep_core::{ReadFile, Result, error};

use super::{Flat, packed};
use crate::decoder::{Decoder, ParquetDecoder, footer_of};

struct InMemory(Bytes);

impl ReadFile for InMemory {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let bytes = self.0.get(range.start as usize..range.end as usize);
        bytes.map(Bytes::copy_from_slice).ok_or_else(|| error!(Damaged, "it is too short"))
    }
}

fn mix(seed: u64, row: usize) -> u64 {
    let mixed = (seed ^ row as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9).rotate_left(32)
}

#[derive(Clone, Debug)]
struct Case {
    seed: u64,
    rows: usize,
    /// Of each value, and how many neighbours share it.
    bits: u32,
    run: usize,
    nulls_in_100: u64,
    /// 0 for no mask.
    keeps_one_in: u64,
    inverts_mask: bool,
    page_rows: usize,
    dictionary_bytes: usize,
    uses_deltas: bool,
    is_version_2: bool,
}

fn cases() -> impl Strategy<Value = Case> {
    use prop::sample::select;
    let rows = prop_oneof![3 => 1..600usize, 1 => 8000..20_000usize, 1 => Just(40_000)];
    let values = (any::<u64>(), rows, 0..=64u32, select(&[1, 1, 20]), select(&[0, 0, 10, 100]));
    let mask = (select(&[0, 2, 10, 500, 30_000]), any::<bool>());
    let file =
        (select(&[7, 1000, 20_000]), select(&[0, 300, 1 << 20]), any::<bool>(), any::<bool>());
    (values, mask, file).prop_map(|(values, (keeps_one_in, inverts_mask), file)| {
        let (seed, rows, bits, run, nulls_in_100) = values;
        let (page_rows, dictionary_bytes, uses_deltas, is_version_2) = file;
        Case {
            seed,
            rows,
            bits,
            run,
            nulls_in_100,
            keeps_one_in,
            inverts_mask,
            page_rows,
            dictionary_bytes,
            uses_deltas,
            is_version_2,
        }
    })
}

impl Case {
    /// The last two columns are left to the library.
    fn batch(&self) -> RecordBatch {
        let value =
            |row| mix(self.seed, row / self.run).checked_shr(64 - self.bits).unwrap_or(0) as i64;
        let numbers = Vec::from_iter(
            (0..self.rows)
                .map(|row| (mix(!self.seed, row) % 100 >= self.nulls_in_100).then(|| value(row))),
        );
        fn each<T, A: FromIterator<Option<T>>>(all: &[Option<i64>], to: impl Fn(i64) -> T) -> A {
            all.iter().map(|number| number.map(&to)).collect()
        }
        let decimals = |precision: u8| {
            let digits: Decimal128Array =
                each(&numbers, |it| i128::from(it) % 10i128.pow(precision.into()));
            Arc::new(digits.with_precision_and_scale(precision, 2).unwrap())
        };
        let text =
            |letter: &str, it: i64| letter.repeat(it.rem_euclid(60) as usize) + &it.to_string();
        let columns: [ArrayRef; 14] = [
            Arc::new(each::<_, Int64Array>(&numbers, |it| it)),
            Arc::new(each::<_, Int32Array>(&numbers, |it| it as i32)),
            Arc::new(each::<_, Date32Array>(&numbers, |it| it as i32)),
            Arc::new(each::<_, TimestampMicrosecondArray>(&numbers, |it| it).with_timezone("UTC")),
            decimals(7),
            decimals(18),
            Arc::new(each::<_, Float32Array>(&numbers, |it| it as f32)),
            Arc::new(each::<_, Float64Array>(&numbers, |it| it as f64)),
            Arc::new(each::<_, StringArray>(&numbers, |it| text("a", it))),
            Arc::new(each::<_, StringArray>(&numbers, |it| text("é", it))),
            Arc::new(each::<_, BinaryArray>(&numbers, |it| {
                it.to_le_bytes()[..(it & 7) as usize].to_vec()
            })),
            Arc::new(Int64Array::from_iter_values((0..self.rows).map(value))),
            Arc::new(each::<_, BooleanArray>(&numbers, |it| it % 2 == 0)),
            decimals(30),
        ];
        let named = columns.into_iter().enumerate().map(|(at, it)| (at.to_string(), it, at != 11));
        RecordBatch::try_from_iter_with_nullable(named).unwrap()
    }

    fn file(&self, batch: &RecordBatch) -> Vec<u8> {
        let mut properties = WriterProperties::builder()
            .set_writer_version(
                [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]
                    [usize::from(self.is_version_2)],
            )
            .set_encoding(Encoding::PLAIN)
            .set_write_batch_size(self.page_rows.min(1024))
            .set_data_page_row_count_limit(self.page_rows)
            .set_dictionary_enabled(self.dictionary_bytes > 0)
            .set_dictionary_page_size_limit(self.dictionary_bytes.max(1));
        for column in ["0", "1", "2", "3", "4", "5", "11"].into_iter().filter(|_| self.uses_deltas)
        {
            properties =
                properties.set_column_encoding(column.into(), Encoding::DELTA_BINARY_PACKED);
        }
        let mut writer =
            ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
        writer.write(batch).unwrap();
        writer.into_inner().unwrap()
    }

    fn keep(&self) -> Option<BooleanBuffer> {
        let keeps =
            |row| mix(self.seed / 3, row).is_multiple_of(self.keeps_one_in) != self.inverts_mask;
        (self.keeps_one_in > 0).then(|| BooleanBuffer::collect_bool(self.rows, keeps))
    }
}

fn open(bytes: Vec<u8>) -> ParquetDecoder {
    let file = Arc::new(InMemory(bytes.into()));
    ParquetDecoder::new(file.clone(), footer_of(&*file).unwrap(), true)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 96, ..ProptestConfig::default() })]

    #[test]
    fn the_kept_rows_are_those_that_the_library_wrote(case in cases(), columns in 12..=14usize) {
        let (batch, keep) = (case.batch(), case.keep());
        let (decoder, columns) = (open(case.file(&batch)), Vec::from_iter(0..columns));
        let stored = batch.schema_ref().fields().iter().zip(decoder.row_group(0).unwrap().columns());
        prop_assert_eq!(stored.filter_map(|(field, chunk)| Flat::of(field, chunk, case.rows)).count(), 12);

        let all = batch.project(&columns).unwrap();
        let expected = keep.clone().map_or(all.clone(), |keep| filter_record_batch(&all, &keep.into()).unwrap());
        let read: Vec<_> = decoder.read(0, &columns, keep).unwrap().collect::<Result<_>>().unwrap();
        read.iter().flat_map(RecordBatch::columns).for_each(|it| it.to_data().validate_full().unwrap());
        prop_assert!(concat_batches(&expected.schema(), &read).unwrap() == expected);
    }

    #[test]
    fn altered_pages_give_an_error_or_valid_arrays(case in cases(), places in [any::<(usize, u8)>(); 24]) {
        let case = Case { rows: case.rows % 300 + 1, page_rows: 1000, ..case };
        let sound = case.file(&case.batch());
        let group = open(sound.clone()).row_group(0).unwrap().clone();
        for (column, (place, byte)) in (0..12).cycle().zip(places) {
            // Only the last page's values. The library parses the headers, and `foreign_parquet` catches its panics.
            let (chunk, mut altered) = (group.column(column), sound.clone());
            let pages = SerializedPageReader::new(Arc::new(Bytes::from(sound.clone())), chunk, case.rows, None);
            let ((start, len), last) = (chunk.byte_range(), pages.unwrap().last().unwrap().unwrap());
            altered[(start + len) as usize - 1 - place % last.buffer().len()] = byte;
            for batch in open(altered).read(0, &[column], case.keep()).into_iter().flatten().flatten() {
                batch.column(0).to_data().validate_full().unwrap();
            }
        }
    }

    #[test]
    fn any_bytes_unpack_to_the_count_asked_for_or_to_nothing(
        bytes in prop::collection::vec(prop_oneof![any::<u8>(), 0..70u8], 0..200),
        width in 0..40usize,
        count in 0..300usize,
    ) {
        let (mut keys, mut numbers) = (Vec::new(), Vec::new());
        prop_assert!(packed::hybrid(&bytes, width, count, &mut keys).is_none() || keys.len() == count);
        let page = [&[128, 1, 4, 255, 7], &bytes[..]].concat();
        prop_assert!(packed::deltas(&page, count, |it| it, &mut numbers).is_none() || numbers.len() == count);
    }
}
