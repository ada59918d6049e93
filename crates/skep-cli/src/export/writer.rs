//! One exported file, in any of the formats.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use skep::Result;
use skep::arrow::array::RecordBatch;
use skep::arrow::datatypes::{DataType, Field, Schema};
use skep_core::{Column, Format, TableDef, TableName, bail, error, fold_case, join};
use skep_import::FileFormat;
use skep_layout::plain::PlainFileWriter;
use skep_storage::LocalStorage;
use skep_text::{Printer, Style};
use tempfile::TempDir;

use super::gzip::MaybeGzip;
use crate::failure::Failure;
use crate::output::column_names;

/// How the rows become bytes.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub(super) format: FileFormat,
    pub(super) is_gzipped: bool,
    pub(super) for_spreadsheet: bool,
}

impl Form {
    /// Parquet or ORC.
    pub(super) fn columnar(self) -> Option<Format> {
        match self.format {
            FileFormat::Parquet => Some(Format::Parquet),
            FileFormat::Orc => Some(Format::Orc),
            _ => None,
        }
    }
}

/// Refuses columns that a reader could not tell apart.
pub(super) fn check_names(schema: &Schema) -> Result<()> {
    let mut seen = HashSet::new();
    match column_names(schema).iter().find(|name| !seen.insert(fold_case(name))) {
        Some(name) => bail!(Invalid, "two columns are named '{name}'; rename one with AS"),
        None => Ok(()),
    }
}

/// Creates a Parquet or ORC file, and syncs its bytes. `created` is called before it has any rows.
pub(super) fn write_columns(
    path: &str,
    format: Format,
    schema: &Schema,
    mut rows: impl Iterator<Item = Result<RecordBatch>>,
    created: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut writer =
        PlainFileWriter::create(Arc::new(LocalStorage), path, &describe(schema, format)?)?;
    created()?;
    rows.try_for_each(|batch| writer.write(&batch?))?;
    writer.finish().map(drop)
}

/// Writes the rows in any form, and gives `out` back.
pub(super) fn write_stream<W: Write>(
    out: W,
    form: Form,
    schema: &Schema,
    rows: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<W, Failure> {
    let (mut out, names) = (MaybeGzip::new(out, form.is_gzipped), column_names(schema));
    if let Some(format) = form.columnar() {
        let failed = |cause| error!(Io, "cannot use {}: {cause}", std::env::temp_dir().display());
        let folder = TempDir::with_prefix("skep-export-").map_err(failed)?;
        let path = join(&folder.path().to_string_lossy(), "rows");
        write_columns(&path, format, schema, rows, || Ok(()))?;
        io::copy(&mut File::open(path).map_err(failed)?, &mut out)?;
        return Ok(out.finish()?);
    }
    // Text can hold types that no column can, such as intervals.
    let mut printer = match form.format {
        FileFormat::Json => Printer::new(Style::Json, names, out),
        FileFormat::Tsv => Printer::export(b'\t', form.for_spreadsheet, names, out),
        _ => Printer::export(b',', form.for_spreadsheet, names, out),
    }?;
    for batch in rows {
        printer.write(&batch?)?;
    }
    Ok(printer.finish()?.finish()?)
}

/// The table that a file of these rows would belong to. A bare `NULL` is taken for a string.
fn describe(schema: &Schema, format: Format) -> Result<TableDef> {
    let mut next_id = 1;
    let columns = schema.fields().iter().map(|field| {
        let field = Field::clone(field).with_nullable(true);
        let is_untyped = field.data_type().is_null();
        let field = if is_untyped { field.with_data_type(DataType::Utf8) } else { field };
        Column::from_field(&field, &mut next_id)
    });
    let name = TableName { database: "export".into(), table: format.to_string() };
    Ok(TableDef { format, ..TableDef::new(name, columns.collect::<Result<_>>()?) })
}
