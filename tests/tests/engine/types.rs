//! Every type through every kind of file, and the batches that are refused.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field, Int32Type, Schema, TimeUnit};
use skep::{
    Assignments, CHAR_LENGTH_KEY, CompactionKind, ErrorKind, Format, VARCHAR_LENGTH_KEY, filter,
};

use crate::support::*;

const FIRST_MICRO: i64 = -62_135_596_800_000_000;
const LAST_MICRO: i64 = 253_402_300_799_999_999;

fn sized(name: &str, key: &str, length: u32) -> Field {
    Field::new(name, DataType::Utf8, true)
        .with_metadata(HashMap::from([(key.into(), length.to_string())]))
}

fn decimals(values: Vec<Option<i128>>, precision: u8, scale: i8) -> ArrayRef {
    Arc::new(Decimal128Array::from(values).with_precision_and_scale(precision, scale).unwrap())
}

fn nested() -> [(&'static str, ArrayRef); 3] {
    let valid = || Some(NullBuffer::from(vec![true, true, false, true]));
    let offsets = || OffsetBuffer::from_lengths([3, 0, 0, 1]);
    let fields = vec![
        sized("Code", CHAR_LENGTH_KEY, 3),
        Field::new("price", DataType::Decimal128(5, 2), true),
    ];
    let parts = vec![
        texts([Some("a"), None, None, Some("xyz")]),
        decimals(vec![Some(-150), Some(1), None, None], 5, 2),
    ];
    let record: ArrayRef = Arc::new(StructArray::new(fields.into(), parts, valid()));
    let list = ListArray::new(
        Arc::new(Field::new("item", record.data_type().clone(), true)),
        offsets(),
        record.clone(),
        valid(),
    );
    let entry = vec![
        Field::new("key", DataType::Utf8, false),
        Field::new("value", list.data_type().clone(), true),
    ];
    let entries = StructArray::new(
        entry.clone().into(),
        vec![texts(["k", "", "é", "k"]), Arc::new(list.clone())],
        None,
    );
    let map = MapArray::new(
        Arc::new(Field::new_struct("entries", entry, false)),
        offsets(),
        entries,
        valid(),
        false,
    );
    [("record", record), ("list", Arc::new(list)), ("map", Arc::new(map))]
}

/// Four rows: two extremes, NULL, and an everyday value.
fn every_type() -> RecordBatch {
    let times = TimestampMicrosecondArray::from(vec![
        Some(FIRST_MICRO),
        Some(LAST_MICRO),
        None,
        Some(-460_303_199_750_000),
    ]);
    let widest = 10i128.pow(38) - 1;
    let flat: [(&str, ArrayRef); 15] = [
        ("id", longs(0..4)),
        ("Boolean", Arc::new(BooleanArray::from(vec![Some(false), Some(true), None, Some(true)]))),
        ("tinyint", Arc::new(Int8Array::from(vec![Some(i8::MIN), Some(i8::MAX), None, Some(1)]))),
        (
            "smallint",
            Arc::new(Int16Array::from(vec![Some(i16::MIN), Some(i16::MAX), None, Some(1)])),
        ),
        ("int", Arc::new(Int32Array::from(vec![Some(i32::MIN), Some(i32::MAX), None, Some(1)]))),
        ("bigint", longs([Some(i64::MIN), Some(i64::MAX), None, Some(1)])),
        (
            "float",
            Arc::new(Float32Array::from(vec![
                Some(f32::NEG_INFINITY),
                Some(f32::NAN),
                None,
                Some(0.3),
            ])),
        ),
        ("double", Arc::new(Float64Array::from(vec![Some(-0.0), Some(f64::NAN), None, Some(0.1)]))),
        ("money", decimals(vec![Some(-99_999), Some(99_999), None, Some(4550)], 5, 2)),
        ("wide", decimals(vec![Some(-widest), Some(widest), None, Some(1)], 38, 10)),
        ("string", texts([Some(""), Some(&"ż".repeat(2000)), None, Some("it's a/b ")])),
        (
            "binary",
            Arc::new(BinaryArray::from(vec![Some(&[][..]), Some(&[255, 0]), None, Some(b"x")])),
        ),
        (
            "date",
            Arc::new(Date32Array::from(vec![Some(-719_162), Some(2_932_896), None, Some(20_000)])),
        ),
        ("timestamp", Arc::new(times.clone())),
        ("instant", Arc::new(times.with_timezone("UTC"))),
    ];
    let others = batch(flat.into_iter().chain(nested()));
    let lengths =
        [sized("char", CHAR_LENGTH_KEY, 4), sized("varchar", VARCHAR_LENGTH_KEY, 4)].map(Arc::new);
    let schema = Schema::new([&others.schema().fields()[..], &lengths].concat());
    let values = [
        texts([Some(""), Some("żżżż"), None, Some(" a")]),
        texts([Some(""), Some("żżżż"), None, Some("a ")]),
    ];
    RecordBatch::try_new(Arc::new(schema), [others.columns(), &values].concat()).unwrap()
}

fn in_id_order(rows: RecordBatch) -> RecordBatch {
    arrow::compute::take_record_batch(
        &rows,
        &arrow::compute::sort_to_indices(rows.column(0), None, None).unwrap(),
    )
    .unwrap()
}

#[test]
fn every_type_comes_back_exactly_from_every_codec_and_after_compaction() {
    let rows = every_type();
    let codecs =
        [(Format::Parquet, "parquet.compression", "gzip"), (Format::Orc, "orc.compress", "ZLIB")];
    for (format, key, deflate) in codecs {
        for (codec, insert_only) in
            [("none", false), ("snappy", true), ("zstd", false), (deflate, true)]
        {
            let (sim, options) = (Sim::new(), of(format).property(key, codec));
            let table = sim
                .wh
                .create_table(
                    "t",
                    rows.schema_ref(),
                    if insert_only { options.insert_only() } else { options },
                )
                .unwrap();
            assert_eq!(table.schema().unwrap(), rows.schema());
            table.append(rows.slice(0, 1)).unwrap();
            table.append(rows.slice(1, 3)).unwrap();
            for kind in [CompactionKind::Minor, CompactionKind::Major] {
                assert_eq!(table.scan().to_arrow().unwrap(), rows, "{format:?} {codec}");
                table.compact(kind).unwrap();
                if !insert_only {
                    table.update(Assignments::new().set("id", 3), filter::eq("id", 3)).unwrap();
                }
            }
            assert_eq!(table.scan().to_arrow().unwrap(), rows, "{format:?} {codec}");
        }
    }
}

#[test]
fn every_flat_value_is_found_by_equality_whatever_the_bounds_say() {
    let rows = every_type();
    for format in FORMATS {
        let sim = Sim::new();
        let table = sim.wh.create_table("t", rows.schema_ref(), of(format)).unwrap();
        [rows.slice(0, 1), rows.slice(1, 3)]
            .into_iter()
            .for_each(|part| assert!(table.append(part).is_ok()));
        for (field, values) in rows
            .schema()
            .fields()
            .iter()
            .zip(rows.columns())
            .filter(|(field, _)| !field.data_type().is_nested())
        {
            for row in 0..4 {
                let value = values.slice(row, 1);
                let expected = (0..4)
                    .filter(|other| value.is_valid(0) && *values.slice(*other, 1) == *value)
                    .count() as u64;
                let by_value = table
                    .scan()
                    .filter(filter::eq(field.name(), Scalar::new(value.clone())))
                    .count();
                let by_key = table
                    .scan()
                    .filter(filter::keys(batch([(field.name().as_str(), value)])))
                    .count();
                assert_eq!(
                    (by_value, by_key),
                    (Ok(expected), Ok(expected)),
                    "{format:?} {} row {row}",
                    field.name()
                );
            }
        }
    }
}

#[test]
fn every_type_that_can_partition_or_bucket_a_table_does() {
    let rows = every_type();
    let partitions =
        ["boolean", "tinyint", "bigint", "wide", "date", "timestamp", "instant", "char", "varchar"];
    for format in FORMATS {
        let sim = Sim::new();
        let options = of(format)
            .partition_by(partitions)
            .clustered_by(["smallint", "float", "string", "binary"], 7)
            .property("bucketing_version", "1");
        let table = sim.wh.create_table("t", rows.schema_ref(), options).unwrap();
        table.append(&rows).unwrap();
        assert_eq!(in_id_order(table.scan().to_arrow().unwrap()), rows);
        assert_eq!(
            table
                .update(
                    Assignments::new().compute("int", |old| Ok(old.column(4).clone())),
                    filter::all()
                )
                .unwrap()
                .rows_updated,
            4
        );
        assert_eq!(in_id_order(table.scan().to_arrow().unwrap()), rows);
    }
}

#[test]
fn other_arrow_encodings_of_the_same_values_are_accepted() {
    let rows = every_type().slice(2, 2);
    let other_type = |data_type: &DataType| match data_type {
        DataType::Int8 | DataType::Int16 => DataType::UInt64,
        DataType::Int32 => DataType::Float64,
        DataType::Int64 => DataType::Int8,
        DataType::Decimal128(5, 2) => DataType::Float64,
        DataType::Utf8 => {
            DataType::Dictionary(Box::new(DataType::Int8), Box::new(DataType::LargeUtf8))
        }
        DataType::Binary => DataType::BinaryView,
        DataType::Date32 => DataType::Date64,
        DataType::Timestamp(_, zone) => {
            DataType::Timestamp(TimeUnit::Nanosecond, zone.as_ref().map(|_| "Asia/Tokyo".into()))
        }
        DataType::List(item) => {
            DataType::LargeList(Arc::new((**item).clone().with_name("element")))
        }
        other => other.clone(),
    };
    let names: Vec<_> =
        rows.schema().fields().iter().map(|field| field.name().to_uppercase()).collect();
    let columns =
        rows.columns().iter().map(|values| cast(values, &other_type(values.data_type())).unwrap());
    let sim = Sim::new();
    let table = sim.wh.create_table("t", rows.schema_ref(), plain()).unwrap();
    table.append(batch(names.iter().map(String::as_str).zip(columns).rev())).unwrap();
    table
        .append(batch([("id", longs([2])), ("map", Arc::new(NullArray::new(1)) as ArrayRef)]))
        .unwrap();
    assert_eq!(
        table.scan().to_arrow().unwrap(),
        concat_batches(&rows.schema(), [&rows, &rows.slice(0, 1)]).unwrap()
    );
}

#[test]
fn a_batch_that_does_not_fit_is_refused_with_its_cause_and_changes_nothing() {
    let rows = every_type();
    let mut fields: Vec<_> = rows.schema().fields().iter().map(|field| (**field).clone()).collect();
    fields[0].set_nullable(false);
    let list_of_ints = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])]);
    let misfits: [(&str, ArrayRef, &str); 15] = [
        ("nope", longs([1]), "there is no column 'nope' among id, Boolean"),
        ("ID", longs([1]), "column 'ID' is given twice"),
        ("tinyint", longs([128]), "column 'tinyint': '128' does not fit TINYINT"),
        ("int", Arc::new(Float64Array::from(vec![1.5])), "'1.5' does not fit INT"),
        ("int", texts(["1"]), "its type is INT, but the values are Arrow's Utf8"),
        ("double", longs([(1 << 53) + 1]), "does not fit DOUBLE"),
        ("float", Arc::new(Float64Array::from(vec![1e300])), "does not fit FLOAT"),
        ("money", decimals(vec![Some(123_400)], 5, 2), "'1234.00' does not fit DECIMAL(5,2)"),
        ("money", decimals(vec![Some(1005)], 5, 3), "'1.005' does not fit DECIMAL(5,2)"),
        ("varchar", texts(["abcde"]), "'abcde' does not fit VARCHAR(4)"),
        ("date", Arc::new(Date32Array::from(vec![2_932_897])), "years 1 to 9999"),
        ("timestamp", Arc::new(TimestampNanosecondArray::from(vec![1])), "whole microseconds"),
        ("timestamp", Arc::new(TimestampSecondArray::from(vec![i64::MAX])), "years 1 to 9999"),
        (
            "instant",
            Arc::new(TimestampSecondArray::from(vec![0])),
            "TIMESTAMP WITH LOCAL TIME ZONE",
        ),
        ("list", Arc::new(list_of_ints), "column 'list': column 'item'"),
    ];
    for format in FORMATS {
        let sim = Sim::new();
        let table = sim.wh.create_table("t", &Schema::new(fields.clone()), of(format)).unwrap();
        let refuse = |bad: RecordBatch, cause| {
            assert_error(table.append(vec![rows.clone(), bad]), ErrorKind::Invalid, cause)
        };
        for (name, values, cause) in misfits.clone() {
            refuse(batch([("id", longs([1])), (name, values)]), cause);
        }
        refuse(batch([("id", longs([None]))]), "NOT NULL, but a value is NULL");
        refuse(batch([("int", longs([1]))]), "'id' is NOT NULL and is missing");
        assert_error(table.append(batch([("nope", longs([0; 0]))])), ErrorKind::Invalid, "nope");
        assert_eq!((table.count(), table.version(), sim.dirs().len()), (Ok(0), Ok(0), 0));
    }
}

#[test]
fn a_char_loses_its_trailing_spaces() {
    for format in FORMATS {
        let sim = Sim::new();
        let table = sim
            .wh
            .create_table("t", &Schema::new(vec![sized("c", CHAR_LENGTH_KEY, 3)]), of(format))
            .unwrap();
        table.append(batch([("c", texts(["ab      "]))])).unwrap();
        assert_eq!(lines(&table.scan().filter(filter::eq("c", "ab")).to_arrow().unwrap()), ["ab"]);
    }
}

#[test]
fn the_last_second_of_1969_is_exact_in_parquet_and_refused_in_orc() {
    let half_past =
        batch([("at", Arc::new(TimestampMicrosecondArray::from(vec![-500_000])) as ArrayRef)]);
    let sim = Sim::new();
    let [parquet, orc] = FORMATS.map(|format| {
        sim.wh.create_table(&format!("{format:?}"), half_past.schema_ref(), of(format)).unwrap()
    });
    parquet.append(&half_past).unwrap();
    assert_eq!(parquet.scan().to_arrow().unwrap(), half_past);
    assert_error(orc.append(&half_past), ErrorKind::Invalid, "1969");
    assert_eq!(orc.count(), Ok(0));
}

#[test]
fn a_timestamp_given_as_text_is_not_cut_to_microseconds() {
    let sim = Sim::new();
    let table = sim.wh.create_table("t", every_type().schema_ref(), plain()).unwrap();
    table.append(every_type()).unwrap();
    let count = |text| table.scan().filter(filter::eq("timestamp", text)).count();
    assert_eq!(count("1955-06-01 10:00:00.250000000"), Ok(1));
    assert_error(count("1955-06-01 10:00:00.2500009"), ErrorKind::Invalid, "whole microseconds");
}
