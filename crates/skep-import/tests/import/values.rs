//! Numbers and dates in the spellings of many places.

use arrow::datatypes::DataType::{self, Date32, Float64, Int32, Timestamp};
use arrow::datatypes::TimeUnit::Microsecond;
use skep_core::Result;
use skep_import::{DateOrder, DecimalMark, Options};

use crate::support::*;

/// A file with these values in its column `v`, from line 2 on.
fn file(delimiter: char, values: &str) -> String {
    let rows = values.split(" / ").map(|value| format!("\"{value}\"{delimiter}\n"));
    format!("v{delimiter}\n{}", String::from_iter(rows))
}

fn typed(values: &str, ty: DataType, options: &Options) -> Result<Loaded> {
    load(file(';', values), &table([("v", ty)]), options)
}

#[test]
fn inferred_from_any_spelling() {
    for (values, ty, expected) in [
        ("1234,50 / -0,5 / 7", "DOUBLE", "1234.5 / -0.5 / 7.0"),
        ("1.234 / 1.234,5", "DOUBLE", "1234.0 / 1234.5"),
        ("1.234 / 0.5", "DOUBLE", "1.234 / 0.5"),
        ("1,234 / 1,000,000", "BIGINT", "1234 / 1000000"),
        ("12,34,567.5", "DOUBLE", "1234567.5"),
        ("1\u{a0}234,5 / 12 000 / 1'000", "DOUBLE", "1234.5 / 12000.0 / 1000.0"),
        ("(45.25) / 3.5- / \u{2212}2", "DOUBLE", "-45.25 / -3.5 / -2.0"),
        ("$1,234.50 / -$3 / $-4 / ($5)", "DOUBLE", "1234.5 / -3.0 / -4.0 / -5.0"),
        ("9,90 € / 1,5E+03", "DOUBLE", "9.9 / 1500.0"),
        ("12.345.678.901.234.567.890,12", "DECIMAL(38,2)", "12345678901234567890.12"),
        ("9007199254740993", "BIGINT", "9007199254740993"),
        ("123456789012345678901234", "DECIMAL(38,0)", "123456789012345678901234"),
        ("TRUE / false", "BOOLEAN", "true / false"),
        ("01/02/2024 / 31/01/2024", "DATE", "2024-02-01 / 2024-01-31"),
        ("1/2/2024 / 1/31/2024", "DATE", "2024-01-02 / 2024-01-31"),
        ("01.02.2024 / 2024-03-04", "DATE", "2024-02-01 / 2024-03-04"),
        ("2024/1/2 / 2 Jan 2024 / 02-JAN-2024", "DATE", "2024-01-02 / 2024-01-02 / 2024-01-02"),
        ("Sept 1st, 2024 / Monday, March 4, 2024", "DATE", "2024-09-01 / 2024-03-04"),
        (
            "1/31/2024 12:05 AM / 2/1/2024, 5:05:09 pm",
            "TIMESTAMP",
            "2024-01-31 00:05:00 / 2024-02-01 17:05:09",
        ),
        (
            "31.01.2024 8:30:00,25 / 01.02.2024",
            "TIMESTAMP",
            "2024-01-31 08:30:00.25 / 2024-02-01 00:00:00",
        ),
        (
            "Wed, 31 Jan 2024 17:05:09 GMT / 31 Jan 2024 17:05 +0200",
            "TIMESTAMP WITH LOCAL TIME ZONE",
            "2024-01-31 17:05:09 UTC / 2024-01-31 15:05:00 UTC",
        ),
    ] {
        let loaded = fresh(file(';', values));
        assert_eq!((loaded.types(), &*loaded.rows()), (format!("v {ty}"), expected), "{values}");
    }
}

#[test]
fn what_another_type_would_change_stays_a_string() {
    for values in [
        "01234 / 90210",
        "+4812345678",
        "123 456 789",
        "192.168.100.200",
        "1.2.24 / 1.10.24",
        "(1) / (2)",
        "Nan / Infinity",
        "12,34,5",
        "1,5 / 2.5",
        "$5 / €5",
        "5% / 7%",
        "13/01/2024 / 01/13/2024",
        "31/02/2024",
        "0000-01-01",
        "01/02/2024 / soon",
        "1234567890123456789012345678901234567890",
    ] {
        let loaded = fresh(file(';', values));
        assert_eq!((&*loaded.types(), &*loaded.rows()), ("v STRING", values));
    }
    assert_notes(
        &fresh("v,w\n1,a\nn/a,b\n3,c\n"),
        &["column 'v'", "STRING", "'n/a' on line 3", "--null"],
    );
}

#[test]
fn what_is_ambiguous_is_asked_and_a_flag_settles_it() {
    let mark = |mark| with(|it| it.decimal_mark = Some(mark));
    let order = |order| with(|it| it.date_order = Some(order));
    let (point, comma) = (mark(DecimalMark::Point), mark(DecimalMark::Comma));
    let [dmy, mdy, ymd] =
        [DateOrder::DayFirst, DateOrder::MonthFirst, DateOrder::YearFirst].map(order);
    for (value, ty, flag, options, expected) in [
        ("1.234", Float64, "--decimal-mark", &point, "1.234"),
        ("1.234", Int32, "--decimal-mark", &comma, "1234"),
        ("1,234", Float64, "--decimal-mark", &comma, "1.234"),
        ("01/02/2024", Date32, "--date-order", &dmy, "2024-02-01"),
        ("01-02-2024", Date32, "--date-order", &mdy, "2024-01-02"),
        ("31/01/69", Date32, "--date-order", &dmy, "1969-01-31"),
        ("24/01/02", Date32, "--date-order", &ymd, "2024-01-02"),
        ("2-Jan-68", Date32, "--date-order", &mdy, "2068-01-02"),
    ] {
        for table in [Vec::new(), table([("v", ty)])] {
            let file = file(';', value);
            assert_fails(
                load(&file, &table, &Options::default()),
                &["/0: line 2, column 'v'", value, flag],
            );
            assert_eq!(load(&file, &table, options).unwrap().rows(), expected);
        }
    }
    assert_fails(typed("1.5", Float64, &comma), &["line 2", "decimal comma"]);
    assert_fails(typed("01/31/2024", Date32, &dmy), &["line 2", "does not fit DATE"]);
}

#[test]
fn the_rest_of_a_file_can_settle_it() {
    for (file, expected) in [
        ("a,b\n1.234,\"1,234\"\n", "1.234|1234"),
        ("a\tb\n1.234\tx\n", "1.234|x"),
        ("a;b\n12.000;0,5\n", "12000|0.5"),
        ("a;b\n12.345;0.5\n", "12.345|0.5"),
        ("a,b\n01/02/2024,13/02/2024\n", "2024-02-01|2024-02-13"),
        ("a;b\n0.5;0,5\n", "0.5|0.5"),
    ] {
        assert_eq!(fresh(file).rows(), expected, "{file:?}");
    }
    assert_notes(
        &fresh("a,b\n1,\"1,234\"\n"),
        &["column 'b'", "'1,234' on line 2 is read as 1234"],
    );
    for file in ["a\tb\n1,234\tx\n", "a,b\n1.234,\"0,5\"\n", "a;b;c\n1.234;0,5;0.5\n"] {
        assert_fails(load(file, &[], &Options::default()), &["column 'a'", "--decimal-mark"]);
    }
    let two = load_all(&[b"a;b\n1.234;0,5\n", b"a,b\n1.234,0.5\n"], &[], &Options::default());
    assert_eq!(two.unwrap().rows(), "1234.0|0.5 / 1.234|0.5");
}

#[test]
fn a_tables_type_decides() {
    let none = Options::default();
    for (values, ty, expected) in [
        ("007 / +5 / 7.0 / 1e3", Int32, "7 / 5 / 7 / 1000"),
        ("1.234.567 / 12 000 / (3) / 1.000", Int32, "1234567 / 12000 / -3 / 1000"),
        ("1.234,5 € / 0,10", MONEY, "1234.50 / 0.10"),
        ("1,5 / NaN / -inf", Float64, "1.5 / NaN / -Infinity"),
        ("20240102 / 2024-1-2 / 13.1.2024 00:00", Date32, "2024-01-02 / 2024-01-02 / 2024-01-13"),
        ("2024-01-02T08:30+02:00", Timestamp(Microsecond, None), "2024-01-02 06:30:00"),
        ("01/02/2024 / 1.234", DataType::Utf8, "01/02/2024 / 1.234"),
        ("yes / N", DataType::Boolean, "true / false"),
    ] {
        assert_eq!(typed(values, ty, &none).unwrap().rows(), expected);
    }
    for (values, ty, why) in [
        ("1 / x", Int32, "'x' does not fit INT"),
        ("1 / 3000000000", Int32, "does not fit INT"),
        ("1,5 / 0,125", MONEY, "'0,125' does not fit DECIMAL(12,2)"),
        ("1 / n/a", Int32, "--null 'n/a'"),
        ("1,5 / 2.5", Float64, "another way than '1,5' on line 2"),
        ("$5 / €5", MONEY, "another currency than '$5' on line 2"),
        ("13/01/2024 / 01/13/2024", Date32, "another way"),
        ("2024-01-02 / 45293", Date32, "spreadsheet"),
        ("2024-01-02 / 0000-01-02", Date32, "years 1 to 9999"),
        ("2024-01-02 / 13/1/2024 08:30", Date32, "does not fit DATE"),
    ] {
        assert_fails(typed(values, ty, &none), &["/0: line 3, column 'v': ", why]);
    }
}
