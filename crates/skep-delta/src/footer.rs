//! Whether a Delta reader can make the table's present columns of a data file.
//!
//! Only the file can say. Its writer may have had any earlier definition, also one that came and went
//! between two versions of the log.

use parquet::arrow::{PARQUET_FIELD_ID_META_KEY, parquet_to_arrow_schema};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaDataReader};
use skep_core::{Column, FileEntry, Result, TableDef};
use skep_layout::{TableDir, from_parquet};
use skep_storage::open_checked;

/// How a file's columns differ from the table's. One that the file lacks is no difference.
#[derive(Default)]
pub(crate) struct Misfit {
    /// One has been renamed or dropped, so that readers must go by ids.
    pub(crate) in_names: bool,
    /// One has been widened.
    pub(crate) in_types: bool,
}

pub(crate) fn misfit(
    table: &TableDef,
    dir: &TableDir,
    path: &str,
    file: &FileEntry,
) -> Result<Misfit> {
    let path = dir.path_of(path);
    let opened = open_checked(&**dir.storage(), &path, &file.checksums)?;
    let blame = |error| from_parquet(error).context(&path);
    let end = opened.size().saturating_sub(FOOTER_SIZE as u64);
    let tail = FooterTail::try_from(&*opened.read(end..opened.size())?).map_err(blame)?;
    let footer = opened.read(end.saturating_sub(tail.metadata_length() as u64)..end)?;
    let schema = ParquetMetaDataReader::decode_schema(&footer).map_err(blame)?;

    let schema = parquet_to_arrow_schema(&schema, None).map_err(blame)?;
    if let Some(adopted) = &file.adopted {
        // Only numbers can be widened to another Delta type, and other writers store times in many ways.
        let is_widened = |&(id, index): &(u32, u32)| {
            let wanted = table.data_columns().find(|column| column.id == id).map(Column::field);
            let types = wanted.as_ref().zip(schema.fields().get(index as usize));
            types.is_some_and(|(a, b)| a.data_type().is_numeric() && a.data_type() != b.data_type())
        };
        return Ok(Misfit { in_names: false, in_types: adopted.columns.iter().any(is_widened) });
    }

    let mut misfit = Misfit::default();
    let mut columns = table.data_columns();
    for field in schema.fields() {
        let id = field.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok());
        // The columns are mostly in the same order, so this seldom has to search.
        let next = columns.next().filter(|column| Some(column.id) == id);
        let column = next.or_else(|| table.data_columns().find(|column| Some(column.id) == id));
        misfit.in_names |=
            table.mapping.is_none() && column.is_none_or(|column| column.name != *field.name());
        misfit.in_types |= column.is_some_and(|column| {
            !field.data_type().is_nested() && column.field().data_type() != field.data_type()
        });
    }
    Ok(misfit)
}
