//! Manifest entries for files that another program wrote.
//!
//! An entry is made in two steps. It is *described* from its files' footers, by [`loose_files`] or by a
//! Hive [`Takeover`](crate::hive::Takeover). It is then [`measure`]d, which reads every byte and decodes
//! every value, and so also shows that the table can be read.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::Fields;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use skep_core::{
    AdoptedDir, BucketProperty, Column, DirEntry, DirKind, FileEntry, Format, HiddenRows,
    PartitionDirs, Result, RowId, TableDef, TableSnapshot, TxnId, ValidTxnList, ValidWriteIdList,
    bail, fold_case, interrupt, is_inner_path,
};
use skep_layout::TableDir;
use skep_layout::bounds::BoundsBuilder;
use skep_storage::checksums_of;

use crate::hive::Footer;
use crate::{Batches, ScanRequest, plan_scan};

/// A file of plain rows, anywhere in its table's directory.
#[derive(Clone, Debug)]
pub struct LooseFile {
    /// Relative to the table's directory.
    pub path: String,
    /// Its rows that have been deleted.
    pub hidden: HiddenRows,
}

/// How a table's columns are found in its files. One that a file lacks is NULL. The fields of a struct
/// always go by name.
#[derive(Clone, Debug)]
pub enum Matching {
    /// By name, in any case. The map has the stored name for the id of each column that has another.
    Names(BTreeMap<u32, String>),
    /// A column's id is its Parquet field id.
    FieldIds,
}

impl Matching {
    fn find(&self, column: &Column, fields: &Fields) -> Result<Option<usize>> {
        let (id, name) = (column.id.to_string(), fold_case(self.name_of(column)));
        let mut found = fields.iter().enumerate().filter(|(_, field)| match self {
            Self::Names(_) => fold_case(field.name()) == name,
            Self::FieldIds => field.metadata().get(PARQUET_FIELD_ID_META_KEY) == Some(&id),
        });
        match (found.next(), found.next()) {
            (_, Some(_)) => bail!(Invalid, "it has column '{}' twice", column.name),
            (first, None) => Ok(first.map(|(index, _)| index)),
        }
    }

    fn name_of<'a>(&'a self, column: &'a Column) -> &'a str {
        match self {
            Self::Names(stored) => stored.get(&column.id).unwrap_or(&column.name),
            Self::FieldIds => &column.name,
        }
    }
}

/// Describes all the files of one partition as one entry. Their rows get the ids that Hive gives to
/// originals: write id 0, bucket 0, and row numbers that run on from file to file.
pub fn loose_files(
    table: &TableDef,
    dir: &TableDir,
    files: Vec<LooseFile>,
    matching: &Matching,
) -> Result<DirEntry> {
    let (root, storage) = (dir.path_of(""), &**dir.storage());
    let mut next_id = RowId { write_id: 0, bucket: BucketProperty::new(0, 0), row: 0 };
    let (mut entries, mut adopted) = (Vec::new(), AdoptedDir::default());
    for LooseFile { path: relative, hidden } in files {
        interrupt::check()?;
        if !is_inner_path(&relative) {
            bail!(Invalid, "'{relative}' is not a path within {root}");
        }
        let path = dir.path_of(&relative);
        let (footer, fields) = Footer::open(storage, &path, storage.open(&path)?.size())?;
        if footer.is_parquet() != (table.format == Format::Parquet) {
            bail!(Invalid, "the format of {path} is not {}", table.format);
        }
        if hidden.positions().and_then(|it| it.max()) >= Some(footer.rows()) {
            bail!(Damaged, "a row that is deleted from {path} is beyond its end");
        }
        let has_ids = fields.iter().any(|it| it.metadata().contains_key(PARQUET_FIELD_ID_META_KEY));
        if matches!(matching, Matching::FieldIds) && !has_ids {
            bail!(Invalid, "{path} has no field ids to find its columns by");
        }
        let places = table.data_columns().map(|column| matching.find(column, &fields));
        let places = places.collect::<Result<Vec<_>>>().map_err(|why| why.context(&path))?;
        entries.push(footer.to_entry((&root, table), &places, (0, Some(next_id)), hidden));
        next_id.row += footer.rows() as i64;
        adopted.files.push(relative);
    }
    Ok(DirEntry {
        name: DirEntry::name_of_originals(),
        compacted_by: Some(TxnId(0)),
        files: entries,
        adopted: Some(adopted),
    })
}

/// Gives a described file of this directory its checksums and its bounds.
pub fn measure(
    table: &Arc<TableDef>,
    table_dir: &TableDir,
    partition: &str,
    dir: &DirEntry,
    file: &FileEntry,
    threads: usize,
) -> Result<FileEntry> {
    let path = table_dir.path_of(&file.path(partition, dir.name));
    let checksums = checksums_of(&*table_dir.storage().open(&path)?)?;
    let file = FileEntry { checksums, ..file.clone() };
    if dir.name.kind == DirKind::DeleteDelta {
        return Ok(file);
    }
    let (name, compacted_by) = (dir.name, dir.compacted_by);
    let alone = DirEntry { name, compacted_by, files: vec![file.clone()], adopted: None };
    let snapshot = TableSnapshot {
        table: table.clone(),
        version: 0,
        write_ids: ValidWriteIdList::all_valid(),
        txns: ValidTxnList::ALL_VALID,
        partitions: vec![PartitionDirs { path: partition.into(), dirs: vec![Arc::new(alone)] }],
    };
    let columns = Some(table.data_columns().map(|column| column.name.clone()).collect());
    let plan = plan_scan(&snapshot, table_dir, &ScanRequest { columns, ..ScanRequest::default() })?;
    let mut bounds = Vec::from_iter(table.data_columns().map(BoundsBuilder::new));
    for batch in Batches::new(plan, threads) {
        bounds.iter_mut().zip(batch?.columns()).for_each(|(bounds, values)| bounds.add(values));
    }
    Ok(FileEntry { bounds: bounds.into_iter().map(BoundsBuilder::finish).collect(), ..file })
}
