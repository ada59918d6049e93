//! What an export writes is read back equal, however much it looks like a title, a total or a formula.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use skep_core::Column;
use skep_import::Options;
use skep_testkit::strategies::seeded;
use skep_text::{Printer, Style};

use crate::support::*;

const NAMES: [&str; 10] = ["a", "b;c", "1", "# d", "sep=;", "e:", "=f", "{\"g", "h, i", "true"];
const WORDS: [&str; 7] = ["Total", "a", "1", "2,5", "sep=;", "'=1", "NULL"];

fn text() -> impl Strategy<Value = Option<String>> {
    let odd = "[a1,;|\t\"'=# \r\n蜂\u{feff}]{0,3}";
    option::weighted(0.7, prop_oneof![odd, select(&WORDS[..]).prop_map(String::from)])
}

/// Strings, and last a column of numbers unless it is the only one.
fn batches() -> impl Strategy<Value = RecordBatch> {
    let rows = vec(([text(), text()], option::of(0..3i32)), 0..5);
    (subsequence(&NAMES[..], 1..=3).prop_shuffle(), rows).prop_map(|(names, rows)| {
        let columns = names.iter().enumerate().map(|(index, name)| {
            let values: ArrayRef = match index > 0 && index + 1 == names.len() {
                true => Arc::new(Int32Array::from_iter(rows.iter().map(|row| row.1))),
                false => {
                    Arc::new(StringArray::from_iter(rows.iter().map(|row| row.0[index].as_ref())))
                }
            };
            (name, values, true)
        });
        RecordBatch::try_from_iter_with_nullable(columns).unwrap()
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_names_and_strings(batch in batches(), form in 0..4) {
        let fields = batch.schema_ref().fields();
        let names = Vec::from_iter(fields.iter().map(|field| field.name().clone()));
        let table = Vec::from_iter(fields.iter().map(|it| Column::from_field(it, &mut 0).unwrap()));
        let options = with(|it| it.spreadsheet = form == 2);
        let printer = match form {
            0 => Printer::new(Style::Json, names.clone(), Vec::new()),
            1 => Printer::export(b'\t', false, names.clone(), Vec::new()),
            _ => Printer::export(b',', options.spreadsheet, names.clone(), Vec::new()),
        };
        let mut printer = printer.unwrap();
        printer.write(&batch).unwrap();
        let file = printer.finish().unwrap();
        let shown = String::from_utf8_lossy(&file);
        prop_assert_eq!(load(&file, &table, &options).map(|it| it.batch), Ok(batch.clone()), "{:?}", shown);
        // With no table to say otherwise, a name that is a value may rightly be asked about.
        if form > 0 && !names.iter().any(|name| name == "1" || name == "true") {
            let new = load(&file, &[], &options).map(|it| it.batch);
            let shape = |batch: RecordBatch| {
                (batch.num_rows(), Vec::from_iter(batch.schema_ref().fields().iter().map(|it| it.name().clone())))
            };
            prop_assert_eq!(new.map(shape), Ok((batch.num_rows(), names)), "{:?}", shown);
        }
    }

    #[test]
    fn any_text_gives_rows_or_an_error_that_names_the_file(
        file in prop_oneof![
            "[a1,;./\"() \n\r€é-]{0,30}",
            "v;w\n([0-9]{1,4}[-/., :]|Jan|PM|€|\\(|\\)|e|T){1,8};",
            "\\[?\\{\"a\":[\\[\\]{}\":,a1\\\\ \né]{0,16}",
        ]
    ) {
        if let Err(error) = load(&file, &[], &Options::default()) {
            prop_assert!(error.to_string().contains("/0"), "{}", error);
        }
    }
}
