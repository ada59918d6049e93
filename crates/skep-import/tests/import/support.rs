use std::fs;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field};
use itertools::Itertools;
use skep_core::{Column, Result};
use skep_import::{Import, Input, Options, Watch};
use skep_text::text;

pub(crate) const MONEY: DataType = DataType::Decimal128(12, 2);

#[derive(Debug)]
pub(crate) struct Loaded {
    pub(crate) batch: RecordBatch,
    pub(crate) notes: String,
    /// How often the rows were asked to be written.
    pub(crate) writes: usize,
    pub(crate) was_read_twice: bool,
}

impl Loaded {
    /// Such as `id BIGINT, name STRING`.
    pub(crate) fn types(&self) -> String {
        let column = |field| Column::from_field(field, &mut 0).unwrap();
        let columns = self.batch.schema_ref().fields().iter().map(|field| column(field));
        columns.map(|column| format!("{} {}", column.name, column.ty)).join(", ")
    }

    /// Such as `1|a`.
    pub(crate) fn row(&self, row: usize) -> String {
        let cell = |values| text(values, row).unwrap().unwrap_or("NULL".into());
        self.batch.columns().iter().map(|values| cell(values)).join("|")
    }

    /// Such as `1|a / 2|NULL`.
    pub(crate) fn rows(&self) -> String {
        (0..self.batch.num_rows()).map(|row| self.row(row)).join(" / ")
    }
}

pub(crate) fn table<const N: usize>(columns: [(&str, DataType); N]) -> Vec<Column> {
    let column = |(name, ty)| Column::from_field(&Field::new(name, ty, true), &mut 0).unwrap();
    columns.map(column).into()
}

pub(crate) fn with(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    change(&mut options);
    options
}

/// The files are named `0`, `1` and so on, so that only their bytes say what they are.
pub(crate) fn load_all(files: &[&[u8]], table: &[Column], options: &Options) -> Result<Loaded> {
    let (dir, watch) = (tempfile::tempdir().unwrap(), Watch::new(|| Ok(())));
    for (name, bytes) in files.iter().enumerate() {
        fs::write(dir.path().join(name.to_string()), bytes).unwrap();
    }
    let (inputs, mut writes) = (Input::open_all(&[dir.path().into()], options, &watch)?, 0);
    let (batch, notes) =
        Import { inputs: &inputs, options, table, watch: &watch }.run(|plan, rows| {
            writes += 1;
            Ok(concat_batches(&plan.schema, &rows.collect::<Result<Vec<_>>>()?)?)
        })?;
    Ok(Loaded { batch, notes: notes.join("\n"), writes, was_read_twice: watch.is_second_reading() })
}

pub(crate) fn load(file: impl AsRef<[u8]>, table: &[Column], options: &Options) -> Result<Loaded> {
    load_all(&[file.as_ref()], table, options)
}

/// Into a new table, with no flags.
#[track_caller]
pub(crate) fn fresh(file: impl AsRef<[u8]>) -> Loaded {
    load(file, &[], &Options::default()).unwrap()
}

#[track_caller]
pub(crate) fn assert_fails(outcome: Result<Loaded>, parts: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?}: {message}");
}

#[track_caller]
pub(crate) fn assert_notes(loaded: &Loaded, parts: &[&str]) {
    assert!(parts.iter().all(|part| loaded.notes.contains(part)), "{parts:?}: {}", loaded.notes);
}
