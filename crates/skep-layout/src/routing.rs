//! Sends each row to the one file of its partition and bucket.
//!
//! Hive allows one file per bucket in a directory, and an open file holds a row group in memory. So
//! the first few targets stream into their files, and the rest wait in a [`Backlog`] until the end.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::row::{RowConverter, SortField};
use skep_core::{Column, PartitionPath, Result, TableDef};

use crate::bucket_hash::bucket_of;
use crate::spill::Backlog;
use crate::{conform_batch, partition};

const MAX_OPEN_FILES: usize = 4;
const SLICE_ROWS: usize = 64 * 1024;

/// A partition and a bucket: the rows of one file.
pub(crate) type Target = (PartitionPath, u16);

/// Where a [`Router`] puts a table's rows.
pub(crate) trait Files {
    type File;

    fn table(&self) -> &Arc<TableDef>;

    fn create(&mut self, target: &Target) -> Result<Self::File>;

    /// `rows` has the table's data columns.
    fn write(&self, file: &mut Self::File, rows: &RecordBatch) -> Result<()>;

    fn finish(&mut self, file: Self::File) -> Result<()>;
}

pub(crate) struct Router<F> {
    open: BTreeMap<Target, F>,
    backlog: Backlog,
}

impl<F> Router<F> {
    pub(crate) fn new() -> Self {
        Self { open: BTreeMap::new(), backlog: Backlog::default() }
    }

    /// Adds rows, whose columns are matched to the table's by name.
    pub(crate) fn write(
        &mut self,
        files: &mut impl Files<File = F>,
        batch: &RecordBatch,
    ) -> Result<()> {
        // Slices keep the conversions of a huge batch small.
        for offset in (0..batch.num_rows()).step_by(SLICE_ROWS) {
            let slice = batch.slice(offset, SLICE_ROWS.min(batch.num_rows() - offset));
            self.route(files, &conform_batch(&slice, files.table())?)?;
        }
        Ok(())
    }

    fn route(&mut self, files: &mut impl Files<File = F>, batch: &RecordBatch) -> Result<()> {
        let table = files.table().clone();
        let with_ids = |ids: &[u32]| -> Vec<_> {
            ids.iter()
                .filter_map(|id| {
                    table.columns.iter().zip(batch.columns()).find(|(column, _)| column.id == *id)
                })
                .collect()
        };
        let (columns, values): (Vec<_>, Vec<_>) = with_ids(&table.partition_by)
            .into_iter()
            .map(|(column, values)| (column.clone(), values.clone()))
            .unzip();
        let hashed =
            table.bucketing.as_ref().map(|bucketing| (bucketing, with_ids(&bucketing.columns)));
        let bucket = |row| {
            hashed.as_ref().map_or(0, |(bucketing, columns)| bucket_of(bucketing, columns, row))
        };
        let is_data = |index: &usize| !table.partition_by.contains(&table.columns[*index].id);
        let data = batch.project(&Vec::from_iter((0..table.columns.len()).filter(is_data)))?;

        let mut waiting = Vec::new();
        for (target, rows) in group_rows(&columns, &values, batch.num_rows(), bucket)? {
            if self.open.len() < MAX_OPEN_FILES && !self.open.contains_key(&target) {
                self.open.insert(target.clone(), files.create(&target)?);
            }
            match self.open.get_mut(&target) {
                Some(file) if rows.len() == data.num_rows() => files.write(file, &data)?,
                Some(file) => {
                    files.write(file, &take_record_batch(&data, &UInt32Array::from(rows))?)?
                }
                None => waiting.push((target, rows)),
            }
        }
        self.backlog.add(&data, waiting)
    }

    pub(crate) fn open_files(&mut self) -> impl Iterator<Item = &mut F> {
        self.open.values_mut()
    }

    pub(crate) fn finish(self, files: &mut impl Files<File = F>) -> Result<()> {
        self.open.into_values().try_for_each(|file| files.finish(file))?;
        for (target, batches) in self.backlog.targets() {
            let mut file = files.create(target)?;
            for batch in batches {
                files.write(&mut file, &batch?)?;
            }
            files.finish(file)?;
        }
        Ok(())
    }
}

/// The indices of `rows` rows, grouped by target. `values` holds the partition `columns`.
pub(crate) fn group_rows(
    columns: &[Column],
    values: &[ArrayRef],
    rows: usize,
    bucket_of: impl Fn(usize) -> u16,
) -> Result<Vec<(Target, Vec<u32>)>> {
    let converter = RowConverter::new(
        values.iter().map(|values| SortField::new(values.data_type().clone())).collect(),
    )?;
    let keys = (!values.is_empty()).then(|| converter.convert_columns(values)).transpose()?;
    let mut groups: Vec<(Target, Vec<u32>)> = Vec::new();
    let mut known = HashMap::new();
    let mut previous = None;
    for row in 0..rows {
        let key = (keys.as_ref().map(|keys| keys.row(row)), bucket_of(row));
        let group = match previous {
            Some((previous, group)) if previous == key => group,
            _ => *known.entry(key).or_insert(groups.len()),
        };
        if group == groups.len() {
            groups.push(((partition::path_of(columns, values, row)?, key.1), Vec::new()));
        }
        groups[group].1.push(row as u32);
        previous = Some((key, group));
    }
    Ok(groups)
}
