//! Limits that hold for values as they are decoded, from the metastore, a manifest or a socket.
//!
//! A checksum shows that a record is as it was written, not that a sound Skep wrote it. Past these
//! limits a value could overflow a sum or the stack, or make Arrow panic.

use std::cell::Cell;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::types::{MAX_NESTING, is_decimal};
use crate::{RowId, Type, is_inner_path};

/// A petabyte.
const MAX_FILE_BYTES: u64 = 1 << 50;
const MAX_CHUNK_ROWS: u64 = 1 << 32;
const MAX_FIRST_ROW: i64 = 1 << 62;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

fn such_that<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
    test: impl FnOnce(&T) -> bool,
) -> Result<T, D::Error> {
    Some(T::deserialize(from)?).filter(test).ok_or_else(|| D::Error::custom("out of range"))
}

pub(crate) fn column_type<'de, D: Deserializer<'de>>(from: D) -> Result<Type, D::Error> {
    let depth = DEPTH.get();
    if depth > MAX_NESTING {
        return Err(D::Error::custom("nested too deep"));
    }
    DEPTH.set(depth + 1);
    let ty = such_that(from, |ty| match ty {
        Type::Decimal { precision, scale } => is_decimal(*precision, *scale),
        Type::Struct(fields) => !fields.is_empty(),
        Type::Map { key, .. } => !key.nullable,
        _ => true,
    });
    DEPTH.set(depth);
    ty
}

pub(crate) fn file_size<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    such_that(from, |size| *size <= MAX_FILE_BYTES)
}

pub(crate) fn chunk_rows<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u64>, D::Error> {
    such_that(from, |chunks: &Vec<u64>| chunks.iter().all(|rows| *rows <= MAX_CHUNK_ROWS))
}

pub(crate) fn first_id<'de, D: Deserializer<'de>>(from: D) -> Result<Option<RowId>, D::Error> {
    such_that(from, |id: &Option<RowId>| id.is_none_or(|id| (0..MAX_FIRST_ROW).contains(&id.row)))
}

pub(crate) fn inner_path<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    such_that(from, |path: &String| is_inner_path(path))
}

pub(crate) fn inner_paths<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    such_that(from, |paths: &Vec<String>| paths.iter().all(|path| is_inner_path(path)))
}
