//! JSON lines, and arrays of objects.

use arrow::datatypes::DataType::{self, Date32, Int32, Utf8};
use arrow::datatypes::Field;
use skep_import::{FileFormat, NewColumns, Options};

use crate::support::*;

#[test]
fn objects_may_be_laid_out_in_any_way() {
    let (one, two) =
        (r#"{"id":1,"name":"Zo\u00eb \"}\\"}"#, "{\n  \"NAME\" : \"\",\n  \"id\" : 2\n}");
    for file in [
        format!("{one}\n{two}\n"),
        format!("\u{feff}{one}\r\n \r\n{two}"),
        format!("{one}{two}"),
        format!("[{one},{two}]"),
        format!(" [\n  {one} ,\n  {two}\n]\n"),
        format!("[{one}]\n[]\n[{two}]\n"),
    ] {
        assert_eq!(fresh(&file).rows(), "1|Zoë \"}\\ / 2|", "{file}");
    }
    let wide = format!("[{{\"a\":\"{}\"}},{{\"a\":null}}]", "é\\n".repeat(200_000));
    assert_eq!(fresh(wide).rows(), format!("{} / NULL", "é\n".repeat(200_000)));
}

#[test]
fn types_come_from_every_value() {
    for (values, ty, expected) in [
        ("1 / 1.234 / NaN / \"-Infinity\"", "DOUBLE", "1.0 / 1.234 / NaN / -Infinity"),
        ("12345678901234567890123 / null", "DECIMAL(38,0)", "12345678901234567890123 / NULL"),
        ("\"1\" / \"1,234\"", "STRING", "1 / 1,234"),
        ("\"true\"", "STRING", "true"),
        ("1 / \"2\" / \"\"", "BIGINT", "1 / 2 / NULL"),
        ("1.50 / \"x\" / [1]", "STRING", "1.50 / x / [1]"),
        ("\"2024-01-02\" / \"31/01/2024\"", "DATE", "2024-01-02 / 2024-01-31"),
        ("[] / [1, null, 2.5]", "ARRAY<DOUBLE>", "[] / [1.0,null,2.5]"),
        (
            r#"{"a":"01"} / {"b":[true],"A":"2"}"#,
            "STRUCT<a:STRING,b:ARRAY<BOOLEAN>>",
            r#"{"a":"01","b":null} / {"a":"2","b":[true]}"#,
        ),
        (r#"{"a":1} / {"a":{"b":2}}"#, "STRUCT<a:STRING>", r#"{"a":"1"} / {"a":"{\"b\":2}"}"#),
        (r#"{"a":1,"A":2}"#, "STRING", r#"{"a":1,"A":2}"#),
        ("{} / [1]", "STRING", "{} / [1]"),
        ("null", "STRING", "NULL"),
    ] {
        let loaded =
            fresh(String::from_iter(values.split(" / ").map(|it| format!("{{\"v\":{it}}}\n"))));
        assert_eq!((loaded.types(), &*loaded.rows()), (format!("v {ty}"), expected), "{values}");
    }
    let deep = format!("{}1{}", "[".repeat(5000), "]".repeat(5000));
    assert!(fresh(format!("{{\"v\":{deep}}}")).types().contains("ARRAY<STRING>"));
}

#[test]
fn values_are_parsed_as_the_tables_types() {
    let place = DataType::Struct(vec![Field::new("x", Int32, true)].into());
    let table =
        table([("n", MONEY), ("s", Utf8), ("d", Date32), ("p", DataType::new_list(place, true))]);
    let file = r#"{"n":"1,5","s":7,"d":"2.1.2024","p":[{"X":"3"}]}{"n":1.25,"s":{"a": 1}}"#;
    let loaded = load(file, &table, &Options::default()).unwrap();
    assert_eq!(loaded.rows(), r#"1.50|7|2024-01-02|[{"x":3}] / 1.25|{"a": 1}|NULL|NULL"#);
    let more = "{\"n\":1}\n{\"p\":[{\"x\":1,\"y\":2}]}";
    assert_fails(
        load(more, &table, &Options::default()),
        &["line 2, column 'p'", "'y'", "--new-columns"],
    );
    let ignored = load(more, &table, &with(|it| it.new_columns = NewColumns::Ignore)).unwrap();
    assert_eq!(ignored.row(1), r#"NULL|NULL|NULL|[{"x":1}]"#);
}

#[test]
fn a_fault_is_named_by_its_line() {
    let (table, json) =
        (table([("a", Int32), ("b", Utf8)]), with(|it| it.format = Some(FileFormat::Json)));
    let cases: [(&[u8], [&str; 2]); 12] = [
        (
            b"[\n {\n  \"b\": \"\",\n  \"a\": \"x\"\n }\n]",
            ["line 4, column 'a'", "'x' does not fit INT"],
        ),
        (b"{\"a\":1}\n{\"a\":2,}\n", ["line 2", "not valid JSON"]),
        (b"{\"a\":1}\n{\"a\":2\n{\"a\":3}\n", ["line 3", "from line 2"]),
        (b"{\"a\":1}\n{\"b\":\"cut\n{\"a\":3}\n", ["line ", "not valid JSON"]),
        (b"{\"a\":1}\n{\"a\":2", ["line 2", "never closed"]),
        (b"[{\"a\":1},\n{\"a\":2}", ["line 2", "array is never closed"]),
        (b"[{\"a\":1},\n]", ["line 2", "after the comma"]),
        (b"[1, 2]", ["line 1", "an object for each row"]),
        (b"// exported\n{\"a\":1}", ["line 1", "--skip"]),
        (b"{\"a\":tru}", ["line 1", "not valid JSON"]),
        (b"{\"a\":1,\n\"A\":2}", ["line 2", "twice"]),
        (b"{\"a\":1,\n\"b\":\"caf\x81\"}", ["line 2", "--encoding"]),
    ];
    cases.iter().for_each(|(file, parts)| assert_fails(load(file, &table, &json), parts));
    let fenced = Options { skip: Some(1), skip_last: Some(1), ..json };
    assert_eq!(load("```json\n{\"a\":1}\n```\n", &table, &fenced).unwrap().rows(), "1|NULL");
}
