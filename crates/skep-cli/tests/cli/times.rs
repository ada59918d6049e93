//! Dates and timestamps come out exactly, or not at all.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use parquet::data_type::{Int64Type, Int96, Int96Type};
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use skep::arrow::array::{
    ArrayRef, Date32Array, StructArray, TimestampMicrosecondArray, TimestampMillisecondArray,
    TimestampNanosecondArray,
};

use crate::support::*;

const FILE: &str = "delta_1_1_0/000000_0";
const ZONE: &str = "writer.time.zone";
const PROLEPTIC_DATES: &str = "writer.date.proleptic";
const JULIAN_1970: i32 = 2_440_588;
const NOON_NANOS: u64 = 12 * 3600 * 1_000_000_000;

/// A file as Hive writes it, of days since 1970 and nanoseconds within them.
fn int96(times: &[(i32, u64)], footer: &[(&str, &str)]) -> Vec<u8> {
    let schema = parse_message_type("message hive_schema { optional int96 seen; }").unwrap();
    let mut writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), Default::default()).unwrap();
    let times = Vec::from_iter(times.iter().map(|&(day, nanos)| {
        Int96::from(vec![nanos as u32, (nanos >> 32) as u32, (day + JULIAN_1970) as u32])
    }));
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int96Type>().write_batch(&times, Some(&vec![1; times.len()]), None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    for &(key, value) in footer {
        writer.append_key_value_metadata(KeyValue::new(key.into(), value.to_owned()));
    }
    writer.into_inner().unwrap()
}

#[test]
fn int96_times_are_exact_beyond_the_range_of_nanoseconds() {
    let file =
        int96(&[(-719_162, 0), (-1, NOON_NANOS + 1000), (2_932_896, NOON_NANOS)], &[(ZONE, "UTC")]);
    let expected = ["0001-01-01 00:00:00", "1969-12-31 12:00:00.000001", "9999-12-31 12:00:00"];
    assert_eq!(Dir::new().file(FILE, file).rows(), expected);
}

#[test]
fn an_int96_is_what_the_clock_showed_in_the_zone_that_hive_converted_it_from() {
    let (tokyo, in_1850) = ((ZONE, "Asia/Tokyo"), -43_829);
    for (day, footer, expected) in [
        (0, &[tokyo][..], "1970-01-01 21:00:00"),
        (0, &[(ZONE, "-05:00")], "1970-01-01 07:00:00"),
        (0, &[(ZONE, "GMT+05:30")], "1970-01-01 17:30:00"),
        (in_1850, &[tokyo], "1850-01-01 21:18:59"),
        (in_1850, &[tokyo, ("writer.zone.conversion.legacy", "true")], "1850-01-01 21:00:00"),
    ] {
        assert_eq!(Dir::new().file(FILE, int96(&[(day, NOON_NANOS)], footer)).rows(), [expected]);
    }
    let unknown = int96(&[(0, 0)], &[(ZONE, "Mars/Olympus")]);
    Dir::new().file(FILE, unknown).assert_fails(&[FILE, "Mars/Olympus"]);
}

#[test]
fn old_dates_that_hive_4_stored_as_julian_are_found_by_a_filter() {
    let warehouse = Dir::new();
    let table = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/hive/fixtures/4.1.0/types-parquet/table/delta_0000001_0000001_0000");
    let statements = format!(
        "CREATE TABLE t (id INT, day DATE) USING parquet LOCATION '{}';
         SELECT count(*) AS n FROM t WHERE day = '0001-01-01';
         SELECT count(*) AS n FROM t WHERE day < '0001-01-01'",
        table.display()
    );
    let mut sql = skep();
    sql.arg("--warehouse").arg(warehouse.root()).args(["sql", "--format", "json", &statements]);
    assert_eq!(success(sql.output().unwrap()), "{\"n\":1}\n{\"n\":0}\n");
}

#[test]
fn skeps_parquet_files_tell_hive_4_that_their_dates_are_gregorian() {
    let dir = Dir::new();
    let rows = batch([("day", Arc::new(Date32Array::from(vec![-719_162])))]);
    let warehouse = skep::connect(dir.root()).unwrap();
    warehouse.write(&rows, "t", skep::WriteMode::Error, skep::TableOptions::new()).unwrap();
    let file = File::open(dir.path("default.db/t/delta_0000001_0000001_0000/bucket_00000.parquet"));
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file.unwrap()).unwrap();
    let gregorian = KeyValue::new(PROLEPTIC_DATES.into(), "true".to_owned());
    assert!(footer.file_metadata().key_value_metadata().unwrap().contains(&gregorian));
}

#[test]
fn a_time_that_microseconds_cannot_hold_is_refused_by_its_column() {
    let nanos = batch([("seen", Arc::new(TimestampNanosecondArray::from(vec![1001])))]);
    let mut fine_at_the_end = vec![(0, 0); 10_000];
    fine_at_the_end.push((0, 1001));
    for file in
        [parquet(&nanos), orc(&[nanos]), int96(&fine_at_the_end, &[]), int96(&[(1 << 30, 0)], &[])]
    {
        Dir::new().file(FILE, file).assert_fails(&[FILE, "seen", "microsecond"]);
    }
}

#[test]
fn parquet_times_in_other_units_are_converted() {
    let millis = Arc::new(TimestampMillisecondArray::from(vec![1250]));
    let nanos = Arc::new(TimestampNanosecondArray::from(vec![-1000]));
    let file = parquet(&batch([("millis", millis), ("nanos", nanos)]));
    assert_eq!(
        Dir::new().file(FILE, file).rows(),
        ["1970-01-01 00:00:01.25,1969-12-31 23:59:59.999999"]
    );
}

#[test]
fn years_that_skep_would_not_store_are_read() {
    let days = [-719_529, 2_932_897];
    let dates: ArrayRef = Arc::new(Date32Array::from(days.to_vec()));
    let times =
        TimestampMicrosecondArray::from(days.map(|day| i64::from(day) * 86_400_000_000).to_vec());
    let nested = StructArray::from(batch([("t", Arc::new(times))]));
    let dir = Dir::new();
    dir.orc(FILE, batch([("d", dates), ("s", Arc::new(nested))]));
    let expected = r#"{"d":"-0001-12-31","s":{"t":"-0001-12-31 00:00:00"}}
{"d":"+10000-01-01","s":{"t":"+10000-01-01 00:00:00"}}
"#;
    assert_eq!(success(dir.cat(&["--format", "json"])), expected);
}

#[test]
fn a_nested_int96_is_checked_only_if_its_column_is_read() {
    let schema = "message hive_schema {
        required int64 plain (TIMESTAMP(NANOS,false));
        optional group seen (LIST) { repeated group bag { optional int96 array_element; } }
    }";
    let file = |nanos: u32| {
        let schema = Arc::new(parse_message_type(schema).unwrap());
        let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut plain = group.next_column().unwrap().unwrap();
        plain.typed::<Int64Type>().write_batch(&[5000], None, None).unwrap();
        plain.close().unwrap();
        let (mut seen, time) =
            (group.next_column().unwrap().unwrap(), vec![nanos, 0, JULIAN_1970 as u32]);
        seen.typed::<Int96Type>()
            .write_batch(&[time.into()], Some(&[2, 3]), Some(&[0, 1]))
            .unwrap();
        seen.close().unwrap();
        group.close().unwrap();
        writer.into_inner().unwrap()
    };
    let dir = Dir::new();
    let expected = r#"1970-01-01 00:00:00.000005,"[null,""1970-01-01 00:00:00.000007""]""#;
    assert_eq!(dir.file(FILE, file(7000)).rows(), [expected]);
    dir.file(FILE, file(7001)).assert_fails(&["seen", "finer"]);
    let others = skep::read_hive(dir.root()).columns(["plain"]).read().unwrap();
    assert_eq!(others.to_arrow().unwrap().num_rows(), 1);
}
