//! Which column each of a file's goes to.

use arrow::datatypes::DataType::{Int32, Utf8};
use skep_core::{Column, Type};
use skep_import::{NewColumns, Options};

use crate::support::*;

fn orders() -> Vec<Column> {
    table([("order_id", Int32), ("café", Utf8)])
}

#[test]
fn names_match_in_any_case_spacing_and_order() {
    let files: [&[u8]; 4] = [
        "CAFÉ , Order ID\na,1\n".as_bytes(),
        "orderId;cafe\u{301}\n2;b\n".as_bytes(),
        "{\"Café\":\"c\",\"order-id\":3}".as_bytes(),
        b"order_id\n4\n",
    ];
    for table in [orders(), Vec::new()] {
        let loaded = load_all(&files, &table, &Options::default()).unwrap();
        let expected =
            if table.is_empty() { "a|1 / b|2 / c|3 / NULL|4" } else { "1|a / 2|b / 3|c / 4|NULL" };
        assert_eq!(loaded.rows(), expected);
        assert_notes(&loaded, &["/3: columns that it lacks are NULL"]);
    }
    let alike = table([("a_b", Int32), ("ab", Int32)]);
    assert_eq!(load("a b,AB\n1,2\n", &alike, &Options::default()).unwrap().rows(), "1|2");
    let echo = table([("x", Utf8), ("y", Utf8)]);
    assert_eq!(load("x\nx\n", &echo, &Options::default()).unwrap().rows(), "x|NULL");
    let ignoring = with(|it| it.new_columns = NewColumns::Ignore);
    assert_eq!(load("x,z\nx,x\n", &echo, &ignoring).unwrap().rows(), "x|NULL");
    assert_eq!(fresh("a b,a_b,rate %,rate\n1,2,3,4\n").rows(), "1|2|3|4");
}

#[test]
fn a_column_that_the_table_lacks() {
    let (file, action) = ("order_id,extra\n1,2\n", |action| with(|it| it.new_columns = action));
    assert_fails(load(file, &orders(), &Options::default()), &["'extra'", "--new-columns"]);
    assert_fails(load("order_id,\n1,x\n", &orders(), &Options::default()), &["'_c1'"]);
    assert_eq!(load(file, &orders(), &action(NewColumns::Add)).unwrap().rows(), "1|NULL|2");
    let ignored = load(file, &orders(), &action(NewColumns::Ignore)).unwrap();
    assert_eq!(ignored.rows(), "1|NULL");
    assert_notes(&ignored, &["left out: extra"]);
    assert_fails(
        load("x,y\n1,2\n", &orders(), &action(NewColumns::Ignore)),
        &["none of its", "x, y"],
    );
}

#[test]
fn names_and_types_given_by_hand() {
    let bare = with(|it| it.no_header = true);
    assert_eq!(load("1,a\n", &orders(), &bare).unwrap().rows(), "1|a");
    assert_eq!(load("1,,a\n", &[], &bare).unwrap().types(), "_c0 BIGINT, _c1 STRING, _c2 STRING");
    let named = with(|it| it.columns = vec!["café".into(), "order_id".into()]);
    assert_eq!(load("x,x\na,1\n", &orders(), &named).unwrap().rows(), "1|a");
    assert_fails(load("x,y,z\na,1,2\n", &[], &named), &["3 columns", "--columns names 2"]);
    assert_fails(load("x,X\na,1\n", &[], &Options::default()), &["twice", "--columns"]);
    let typed =
        with(|it| it.types = vec![("*".into(), Type::String), ("Order Id".into(), Type::Int)]);
    assert_eq!(load("order_id,n\n007,1\n", &[], &typed).unwrap().types(), "order_id INT, n STRING");
    assert_fails(load("id\n1\n", &[], &typed), &["--type", "'Order Id'"]);
    let other = table([("order_id", Utf8)]);
    assert_fails(load("order_id\n1\n", &other, &typed), &["--type", "in the table it is STRING"]);
}

#[test]
fn a_columns_limits_are_checked_where_the_line_is_known() {
    let (mut table, none) = (orders(), Options::default());
    (table[0].nullable, table[1].ty) = (false, Type::Varchar(2));
    assert_fails(
        load("order_id,café\n1,a\n,b\n", &table, &none),
        &["line 3, column 'order_id'", "NULL"],
    );
    assert_fails(
        load("order_id,café\n1,a\n2,abc\n", &table, &none),
        &["line 3, column 'café': 'abc' does"],
    );
    assert_fails(load("café\na\n", &table, &none), &["lacks the column 'order_id'"]);
}

#[test]
fn an_upsert_is_given_only_the_files_columns() {
    let upsert = with(|it| (it.key, it.order_by) = (vec!["Order ID".into()], vec!["seq".into()]));
    let (first, wider) = (b"order_id,seq\n1,5\n", "order_id,café,seq\n2,a,6\n".as_bytes());
    assert_eq!(load(first, &orders(), &upsert).unwrap().types(), "order_id INT, seq BIGINT");
    assert_fails(
        load("order_id,seq\n,5\n", &orders(), &upsert),
        &["line 2, column 'order_id'", "NULL"],
    );
    assert_fails(load("café,seq\na,5\n", &orders(), &upsert), &["--key", "'Order ID'"]);
    assert_fails(
        load_all(&[first, wider], &orders(), &upsert),
        &["/0: it lacks the column 'café'"],
    );
}

#[test]
fn an_empty_file() {
    assert_fails(load("", &[], &Options::default()), &["empty"]);
    let loaded = load("\n", &orders(), &Options::default()).unwrap();
    assert_eq!(loaded.rows(), "");
    assert_notes(&loaded, &["no rows"]);
}
