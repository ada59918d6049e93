//! Arrow's PyCapsule interface, by which batches cross with no copy.

#![allow(unsafe_code, reason = "the interface is C's")]

use std::ffi::{CStr, c_int};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, FixedSizeListArray, RecordBatch, RecordBatchOptions,
    RecordBatchReader, StructArray, make_array, new_empty_array,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow::ffi_stream::FFI_ArrowArrayStream;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use skep::Result;
use skep_core::{bail, error};

use crate::call::call;
use crate::errors::to_python;

const STREAM: &CStr = c"arrow_array_stream";
const SCHEMA: &CStr = c"arrow_schema";

/// Another library's stream. Arrow's own reader refuses Polars' columns of nothing but NULLs, and drops
/// the message of a stream that fails to give its schema.
pub(crate) struct Imported {
    stream: FFI_ArrowArrayStream,
    pub(crate) schema: SchemaRef,
}

pub(crate) fn import_stream(frame: &Bound<'_, PyAny>) -> PyResult<Imported> {
    let capsule = frame.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(STREAM))?;
    // SAFETY: a capsule of this name holds an ArrowArrayStream. Moving it out leaves it marked as
    // released, so the capsule will not release it again.
    let mut stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
    call(frame.py(), move || {
        let (mut schema, get_schema) = (FFI_ArrowSchema::empty(), stream.get_schema);
        ask(&mut stream, get_schema, &mut schema)?;
        let schema = Schema::try_from(&schema)?;
        // Its storage is a count of periods, which would pass for the value.
        let is_period = |field: &&Field| field.extension_type_name() == Some("pandas.period");
        if let Some(field) = schema.flattened_fields().into_iter().find(is_period) {
            bail!(
                Invalid,
                "column '{}' holds periods; convert them with to_timestamp()",
                field.name()
            );
        }
        Ok(Imported { stream, schema: Arc::new(schema) })
    })
}

type Callback<T> = unsafe extern "C" fn(*mut FFI_ArrowArrayStream, *mut T) -> c_int;

fn ask<T>(
    stream: &mut FFI_ArrowArrayStream,
    callback: Option<Callback<T>>,
    out: &mut T,
) -> Result<()> {
    let Some(callback) = callback.filter(|_| stream.release.is_some()) else {
        bail!(Invalid, "the frame has been read already");
    };
    // SAFETY: the stream is not released, and its message lasts until it is called again.
    unsafe {
        if callback(stream, out) == 0 {
            return Ok(());
        }
        let why = stream.get_last_error.map(|get| get(stream)).filter(|why| !why.is_null());
        let why =
            why.map_or("no cause is known".into(), |why| CStr::from_ptr(why).to_string_lossy());
        Err(error!(Invalid, "the frame could not be read: {why}"))
    }
}

impl Imported {
    pub(crate) fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let (mut array, get_next) = (FFI_ArrowArray::empty(), self.stream.get_next);
        ask(&mut self.stream, get_next, &mut array)?;
        if array.is_released() {
            return Ok(None);
        }
        let ty = DataType::Struct(self.schema.fields().clone());
        // SAFETY: the stream's arrays are of its schema.
        let rows = unsafe {
            drop_null_buffers(&mut array, &ty);
            from_ffi_and_data_type(array, ty)?
        };
        if rows.null_count() > 0 {
            bail!(Invalid, "a whole row of the frame is NULL");
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        let columns = array_of(rows)?.as_struct().columns().to_vec();
        Ok(Some(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?))
    }
}

/// As `make_array`, which applies the offset of a slice twice to a struct within it.
fn array_of(data: ArrayData) -> Result<ArrayRef> {
    let children = data.child_data().iter().cloned().map(array_of).collect::<Result<Vec<_>>>()?;
    let (start, len, nulls) = (data.offset(), data.len(), data.nulls().cloned());
    Ok(match (data.data_type().clone(), &children[..]) {
        // Java's Arrow leaves the offsets of an empty array unset.
        (ty, _) if len == 0 => new_empty_array(&ty),
        (DataType::Struct(fields), _) => {
            let parts = children.iter().map(|child| child.slice(start, len)).collect();
            Arc::new(StructArray::try_new_with_length(fields, parts, nulls, len)?)
        }
        (DataType::FixedSizeList(item, size), [items]) => {
            let items = items.slice(start * size as usize, len * size as usize);
            Arc::new(FixedSizeListArray::try_new_with_length(item, size, items, nulls, len)?)
        }
        (_, [child]) if child.data_type().is_nested() || child.is_empty() => {
            make_array(data.into_builder().child_data(vec![child.to_data()]).build()?)
        }
        _ => make_array(data),
    })
}

/// Polars gives an array of the type Null one buffer, where the format says none.
///
/// # Safety
/// The array must be valid, and of that type.
unsafe fn drop_null_buffers(array: &mut FFI_ArrowArray, ty: &DataType) {
    let children = match ty {
        DataType::Null => return array.n_buffers = 0,
        DataType::Struct(fields) => fields,
        DataType::LargeList(item) | DataType::FixedSizeList(item, _) | DataType::Map(item, _) => {
            std::slice::from_ref(item)
        }
        _ => return,
    };
    for (place, child) in children.iter().enumerate().take(array.num_children()) {
        // SAFETY: the array has this child.
        unsafe { drop_null_buffers(&mut **array.children.add(place), child.data_type()) };
    }
}

pub(crate) fn export_stream(
    py: Python<'_>,
    batches: impl RecordBatchReader + Send + 'static,
) -> PyResult<Bound<'_, PyCapsule>> {
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), STREAM)
}

pub(crate) fn export_schema<'py>(
    py: Python<'py>,
    schema: &Schema,
) -> PyResult<Bound<'py, PyCapsule>> {
    let schema = FFI_ArrowSchema::try_from(schema).map_err(|why| to_python(py, &why.into()))?;
    PyCapsule::new_with_value(py, schema, SCHEMA)
}
