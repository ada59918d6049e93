//! Delimiters, encodings, titles and other things around the values of a CSV file.

use std::io::Write;

use arrow::datatypes::DataType::{Int64, Utf8};
use flate2::write::GzEncoder;
use skep_import::Options;

use crate::support::*;

const CLEAN: &str = "id,name,qty\n1,Zoë,30\n2,\"a, b\",\n";
const ROWS: &str = "1|Zoë|30 / 2|a, b|NULL";

#[track_caller]
fn assert_clean(file: impl AsRef<[u8]>, options: &Options) {
    for table in [Vec::new(), table([("id", Int64), ("name", Utf8), ("qty", Int64)])] {
        let shown = String::from_utf8_lossy(file.as_ref());
        let loaded = load(&file, &table, options).unwrap_or_else(|why| panic!("{shown:?}: {why}"));
        assert_eq!(loaded.types(), "id BIGINT, name STRING, qty BIGINT", "{shown:?}");
        assert_eq!(loaded.rows(), ROWS, "{shown:?}");
    }
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_messy_file_gives_the_rows_of_the_clean_one() {
    let above = [
        "\u{feff}",
        "\n\n",
        "sep=,\n",
        "Sales report\n",
        "Sales report,,\n,,\n",
        "Sales; by \"region\"\n\n",
        "# Exported: 2024-02-18\n# Source: till, shop\n",
        "Exported:,2024-02-18\nBy:,Ann\n\n",
        "Who,,How many\n",
    ];
    let others = [
        "id;name;qty\n1;Zoë;30\n2;a, b;\n",
        "sep=;\r\nid;name;qty\r\n1;Zoë;30\r\n2;a, b;\r\n",
        "sep=~\nid~name~qty\n1~Zoë~30\n2~a, b~\n",
        "id\tname\tqty\n1\tZoë\t30\n2\ta, b\t\n",
        "id|name|qty|\n1|Zoë|30|\n2|a, b||\n",
        "id,name,qty\n1,Zoë,30,\n2,\"a, b\",,\n",
        "id,name,qty,,\n1,Zoë,30\n2,\"a, b\",\n",
        "id,,name,qty\n1,,Zoë,30\n2,,\"a, b\",\n",
        "id, name, qty\n1, Zoë, 30\n2, \"a, b\", \n",
        "id ,name ,\"qty\n\"\n 1 ,Zoë, 30\n2,\"a, b\", \n",
        "id,name,qty\n\n1,Zoë,30\n,,\n  \n2,\"a, b\",\n,,\n\n",
        "\"id\",\"name\",\"qty\"\n\"1\",\"Zoë\",\"30\"\n\"\",\"\",\"\"\n\"2\",\"a, b\",\"\"\n",
    ];
    let ends = ["\r\n", "\r"].map(|end| CLEAN.replace('\n', end));
    let files = above.map(|lines| format!("{lines}{CLEAN}")).into_iter().chain(ends);
    for file in files.chain(others.map(String::from)).chain([CLEAN.trim_end().into()]) {
        assert_clean(file, &Options::default());
    }
}

#[test]
fn encodings_and_gzip() {
    let units = || "\u{feff}".encode_utf16().chain(CLEAN.encode_utf16());
    let little = Vec::from_iter(units().flat_map(u16::to_le_bytes));
    let (half, rest) = CLEAN.as_bytes().split_at(20);
    let in_two_members = [gzipped(half), gzipped(rest)].concat();
    for file in
        [&little, &units().flat_map(u16::to_be_bytes).collect(), &gzipped(&little), &in_two_members]
    {
        assert_clean(file, &Options::default());
    }
    let western = encoding_rs::WINDOWS_1252;
    let (file, named) = (western.encode(CLEAN).0, with(|it| it.encoding = Some(western)));
    assert_clean(&file, &named);
    assert_clean(format!("\u{feff}{CLEAN}"), &named);
    let refused = |file: &[u8], parts| assert_fails(load(file, &[], &Options::default()), parts);
    assert_clean(&file, &Options::default());
    let late = fresh([b"name\n".as_slice(), &b"plain\n".repeat(100_000), b"Zo\xeb \x80"].concat());
    assert_eq!(late.row(100_000), "Zoë €");
    assert_notes(&late, &["Windows-1252", "--encoding"]);
    let as_utf8 = with(|it| it.encoding = Some(encoding_rs::UTF_8));
    assert_fails(load(&file, &[], &as_utf8), &["line 2, column 'name'", "not UTF-8"]);
    refused(&encoding_rs::WINDOWS_1251.encode("id,name\n1,Москва\n").0, &["line 2", "--encoding"]);
    refused(b"id,name\n1,Zo\xeb\n2,Zo\xc3\xab\n", &["line 2", "not UTF-8"]);
    refused(&little[2..], &["--encoding"]);
    refused(b"PK\x03\x04\x14\0\x06\0", &["spreadsheet"]);
    let whole = gzipped(CLEAN.as_bytes());
    refused(&whole[..whole.len() - 4], &["/0: "]);
}

#[test]
fn what_is_left_out_is_said() {
    let loaded = fresh(format!("Sales\n\n{CLEAN},,\n"));
    assert_notes(&loaded, &["line 3 is the header", "Sales", "1 empty row", "--keep-empty-rows"]);
    let kept = load(format!("{CLEAN},,\n\n"), &[], &with(|it| it.keep_empty_rows = true)).unwrap();
    assert_eq!(kept.rows(), format!("{ROWS} / NULL|NULL|NULL"));
    assert_notes(&fresh("a\n1\n\n\n"), &["2 blank lines are NULL"]);
    assert_eq!(fresh(CLEAN).notes, "");
}

#[test]
fn a_footer_is_refused_until_it_is_skipped() {
    for (footer, lines) in [("Total,,30\n,,\n", 1), ("\n(2 rows)\r\nEnd", 2), ("```\n", 1)] {
        let file = format!("{CLEAN}{footer}");
        assert_fails(load(&file, &[], &Options::default()), &["line ", "--skip-last"]);
        assert_clean(&file, &with(|it| it.skip_last = Some(lines)));
    }
    let company = "name,qty\nShell,1\nTotal,2\n";
    let kept = load(company, &[], &with(|it| it.skip_last = Some(0))).unwrap();
    assert_eq!(kept.rows(), "Shell|1 / Total|2");
    assert_eq!(fresh("name,qty\nTotal,2\nShell,1\n").rows(), "Total|2 / Shell|1");
    let long = format!("n,text\n{}End\n", format!("1,{}\n", "x".repeat(999)).repeat(600));
    assert_eq!(load(long, &[], &with(|it| it.skip_last = Some(2))).unwrap().batch.num_rows(), 599);
}

#[test]
fn a_row_is_never_taken_for_a_header_or_a_title() {
    let refused = |file, parts| assert_fails(load(file, &[], &Options::default()), parts);
    refused("1,a\n2,b\n", &["line 1", "--no-header", "--skip 0"]);
    refused("1,a\n", &["--no-header"]);
    refused("name\nSmith, John\nDoe, Jane\n", &["line 1", "line 2", "--skip 0 or --skip 1"]);
    refused("name,,year\nAnn,x,2020\nBob,y,2021\n", &["--skip 0 or --skip 1"]);
    refused("Sales,,\nland,2024-01-01,2024-02-01\nNO,5,6\n", &["--skip 0 or --skip 1"]);
    refused("id,name\n1,a,b\n2,c,d\n", &["line 2, column 3", "3 fields"]);
    refused("id,name\n1\n2\n", &["line 2, column 'name'", "1 field"]);
    refused("id,name\n1,\"a\n2,b\n", &["line 2, column 'name'", "never closed"]);
    let from_top = with(|it| it.skip = Some(0));
    assert_eq!(
        load("name\nSmith, John\nDoe, Jane\n", &[], &from_top).unwrap().rows(),
        "Smith, John / Doe, Jane"
    );
    assert_eq!(load("0,1\n5,6\n", &[], &from_top).unwrap().types(), "0 BIGINT, 1 BIGINT");
    for (file, types, rows) in [
        ("land,2020,2021\nNO,5,6\n", "land STRING, 2020 BIGINT, 2021 BIGINT", "NO|5|6"),
        (",name\n0,a\n1,b\n", "_c0 BIGINT, name STRING", "0|a / 1|b"),
        ("Sales, March\n\nid,name\n1,a\n", "id BIGINT, name STRING", "1|a"),
        ("# From: till, shop\nid,name\n1,a\n", "id BIGINT, name STRING", "1|a"),
        ("id,name\n\nnone,a\n\n1,b\n", "id STRING, name STRING", "none|a / 1|b"),
        ("#id,name\n1,a\n", "#id BIGINT, name STRING", "1|a"),
        ("price\n1,5\n\n2,25\n", "price DOUBLE", "1.5 / NULL / 2.25"),
        ("a;b\n1,5;2,5\n", "a DOUBLE, b DOUBLE", "1.5|2.5"),
        ("ORCID,tags\nx,a;b;c\ny,d;e;f\n", "ORCID STRING, tags STRING", "x|a;b;c / y|d;e;f"),
        ("id,name\n", "id STRING, name STRING", ""),
    ] {
        let loaded = fresh(file);
        assert_eq!((&*loaded.types(), &*loaded.rows()), (types, rows), "{file:?}");
    }
}

#[test]
fn flags_say_what_cannot_be_found() {
    let rows = |file, options| load(file, &[], &options).unwrap().rows();
    let spark = "a,b\n1,\"x\\\"y\"\n";
    assert_fails(
        load(spark, &[], &Options::default()),
        &["line 2, column 'b'", "--escape", "--quote"],
    );
    assert_eq!(rows(spark, with(|it| it.escape = Some(b'\\'))), "1|x\"y");
    assert_eq!(rows("a\tb\n1\t\"Al\" Y\n", with(|it| it.quote = Some(None))), "1|\"Al\" Y");
    assert_eq!(rows("a b\n1 x\n", with(|it| it.delimiter = Some(b' '))), "1|x");
    assert_eq!(rows("1|x|\n2|y|\n", with(|it| it.no_header = true)), "1|x / 2|y");
    assert_eq!(rows("1,5;x\n2,5;y\n", with(|it| it.no_header = true)), "1.5|x / 2.5|y");
    assert_fails(load("{\"a\":1}", &[], &with(|it| it.trim = true)), &["--trim", "json"]);
}

#[test]
fn strings_are_kept_as_they_are() {
    let file = "a,b\n1, x \n2,\" y \"\n3,\"\"\n4,\n5,NA\n";
    let loaded = fresh(file);
    assert_eq!(loaded.rows(), "1| x  / 2| y  / 3| / 4|NULL / 5|NA");
    assert_notes(&loaded, &["' x ' on line 2", "--trim"]);
    let options = with(|it| (it.trim, it.nulls) = (true, vec!["NA".into(), "".into()]));
    assert_eq!(load(file, &[], &options).unwrap().rows(), "1|x / 2| y  / 3|NULL / 4|NULL / 5|NULL");
    let all_quoted = "\"a\",\"b\"\n\"1\",\"\"\n";
    assert_eq!(fresh(all_quoted).rows(), "1|NULL");
    assert_eq!(fresh(format!("{all_quoted}\"2\",\n")).rows(), "1| / 2|NULL");
}

#[test]
fn a_total_above_a_remark_and_rows_above_a_namesake_are_not_taken_in_silence() {
    let report = "Name,Amount\nAnn,5\nBob,6\nTotal,11\nExported 2026-10-09,\n";
    assert_fails(load(report, &[], &Options::default()), &["line 4", "--skip-last 2"]);
    let without = load(report, &[], &with(|it| it.skip_last = Some(2))).unwrap();
    assert_eq!(without.rows(), "Ann|5 / Bob|6");

    let columns = table([("id", Int64), ("name", Utf8)]);
    let lenient = with(|it| it.new_columns = skep_import::NewColumns::Ignore);
    assert_fails(load("1,a\n2,b\n3,name\n4,z\n", &columns, &lenient), &["--skip"]);
}
