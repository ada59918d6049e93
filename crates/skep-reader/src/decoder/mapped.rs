//! A Delta table's Parquet file, whose columns and struct fields have physical names.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use skep_core::{
    Column, ColumnMapping, Format, MappingMode, ReadFile, Result, RowIdRuns, Type, bail, fold_case,
};

use super::{Decoder, PlainDecoder};
use crate::BatchIter;
use crate::filter::ColumnRange;

pub(crate) struct MappedDecoder {
    plain: PlainDecoder,
    mapping: Arc<ColumnMapping>,
    columns: FieldIndex,
}

/// The columns of a file, or the fields of one of its structs.
struct FieldIndex {
    by_id: HashMap<u32, usize>,
    by_name: HashMap<String, usize>,
    by_folded_name: HashMap<String, usize>,
}

impl FieldIndex {
    fn of(fields: &Fields) -> Self {
        let id = |field: &Field| field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok();
        let numbered = || fields.iter().zip(0..);
        Self {
            by_id: numbered().filter_map(|(field, at)| Some((id(field)?, at))).collect(),
            by_name: numbered().map(|(field, at)| (field.name().clone(), at)).collect(),
            by_folded_name: numbered().map(|(field, at)| (fold_case(field.name()), at)).collect(),
        }
    }

    fn find(&self, mapping: &ColumnMapping, column: &Column) -> Option<usize> {
        if mapping.mode == MappingMode::Id && !self.by_id.is_empty() {
            return self.by_id.get(&column.id).copied();
        }
        let name = mapping.name_of(column);
        self.by_name.get(name).or_else(|| self.by_folded_name.get(&fold_case(name))).copied()
    }
}

impl MappedDecoder {
    pub(crate) fn open(file: Arc<dyn ReadFile>, mapping: Arc<ColumnMapping>) -> Result<Self> {
        let plain = PlainDecoder::open(file, Format::Parquet)?;
        let columns = FieldIndex::of(&plain.fields);
        if mapping.mode == MappingMode::Id && columns.by_id.is_empty() {
            bail!(Damaged, "it has no field ids, and the table finds its columns by them");
        }
        Ok(Self { plain, mapping, columns })
    }
}

impl Decoder for MappedDecoder {
    fn chunk_rows(&self) -> Vec<u64> {
        self.plain.chunk_rows()
    }

    fn locate(&self, column: &Column, _position: usize) -> Option<usize> {
        self.columns.find(&self.mapping, column)
    }

    fn range(&self, chunk: usize, index: usize, column: &Column) -> Result<ColumnRange> {
        self.plain.range(chunk, index, column)
    }

    fn read(
        &self,
        chunk: usize,
        indices: &[usize],
        keep: Option<BooleanBuffer>,
    ) -> Result<BatchIter> {
        self.plain.read(chunk, indices, keep)
    }

    fn row_ids(&self, chunk: usize, rows: usize) -> Result<RowIdRuns> {
        self.plain.row_ids(chunk, rows)
    }

    fn delete_events(&self, chunk: usize) -> Result<BatchIter> {
        self.plain.delete_events(chunk)
    }
}

/// A file's values with the column's own names for the fields of structs, and without those that it no
/// longer has. It also makes the one widening of Delta's that conforming does not: dates to timestamps.
pub(crate) fn unmapped(
    mapping: &ColumnMapping,
    values: &ArrayRef,
    column: &Column,
) -> Result<ArrayRef> {
    let child = |values: &ArrayRef, column: &Column| -> Result<_> {
        let values = unmapped(mapping, values, column)?;
        Ok((Field::new(&column.name, values.data_type().clone(), true), values))
    };
    let nulls = values.nulls().cloned();
    Ok(match (values.data_type(), &column.ty) {
        (DataType::Struct(stored), Type::Struct(columns)) => {
            let (stored, arrays) = (FieldIndex::of(stored), values.as_struct().columns());
            let found =
                columns.iter().filter_map(|it| Some(child(&arrays[stored.find(mapping, it)?], it)));
            let (fields, arrays): (Vec<_>, _) = found.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.into(), arrays, nulls, values.len())?)
        }
        (DataType::List(_), Type::Array(item)) => {
            let list = values.as_list::<i32>();
            let (field, items) = child(list.values(), item)?;
            Arc::new(ListArray::try_new(field.into(), list.offsets().clone(), items, nulls)?)
        }
        (DataType::Map(..), Type::Map { key, value }) => {
            let map = values.as_map();
            let ((key, keys), (value, items)) =
                (child(map.keys(), key)?, child(map.values(), value)?);
            let fields = Fields::from(vec![key.with_nullable(false), value]);
            let entries = StructArray::try_new(fields.clone(), vec![keys, items], None)?;
            let field = Field::new_struct("entries", fields, false);
            Arc::new(MapArray::try_new(field.into(), map.offsets().clone(), entries, nulls, false)?)
        }
        (DataType::Date32, Type::Timestamp) => {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            cast_with_options(values, column.field().data_type(), &strict)?
        }
        _ => values.clone(),
    })
}
