//! A table that Hive's metastore has described, in Skep's terms: its definition, and where its files are.

use arrow::datatypes::Schema;
use skep_catalog::{TableSpec, define_table, parse_table_name};
use skep_core::{
    Column, PartitionPath, Result, TableDef, TableName, ValidTxnList, ValidWriteIdList, bail,
    error, is_absolute, is_s3, is_within, join,
};
use skep_hms::{HiveColumn, HivePartition, HiveTable, Hold, hold_table, parse_type};
use skep_layout::partition::escape;
use skep_layout::plain::folder::own_spelling;

/// The table of this name in the metastore at `uri`, and what keeps its files.
pub(crate) fn hold(uri: &str, name: &str) -> Result<(HiveTable, Hold)> {
    let name = parse_table_name(name)?;
    hold_table(uri, &name)?.ok_or_else(|| error!(Invalid, "{name} is a view, and has no files"))
}

pub(crate) fn snapshot_of(table: &HiveTable) -> Result<(ValidWriteIdList, ValidTxnList)> {
    Ok((table.valid_write_ids.parse()?, table.valid_txns.parse()?))
}

pub(crate) fn columns_of(columns: &[HiveColumn]) -> Result<Vec<Column>> {
    let column = |HiveColumn { name, ty, comment }: &HiveColumn| {
        let ty = parse_type(ty).map_err(|why| why.context(format!("column '{name}'")))?;
        Ok(Column { id: 0, name: name.clone(), ty, nullable: true, comment: comment.clone() })
    };
    columns.iter().map(column).collect()
}

/// A checked definition, with the partition columns last.
pub(crate) fn define(
    name: TableName,
    data: &[Column],
    partitioning: &[Column],
    spec: TableSpec,
) -> Result<TableDef> {
    let all = || data.iter().chain(partitioning);
    let comments = all().filter_map(|column| Some((column.name.clone(), column.comment.clone()?)));
    let spec = TableSpec {
        partition_by: partitioning.iter().map(|column| column.name.clone()).collect(),
        column_comments: comments.collect(),
        ..spec
    };
    define_table(name, &Schema::new(Vec::from_iter(all().map(Column::field))), &spec)
}

/// The directory that Hive gives to a partition unless it is told another.
pub(crate) fn hive_path(table: &HiveTable, partition: &HivePartition) -> Result<PartitionPath> {
    if table.partition_columns.len() != partition.values.len() {
        bail!(Invalid, "the partition at {} lacks a value for each column", partition.location);
    }
    let levels = table.partition_columns.iter().zip(&partition.values);
    let levels =
        levels.map(|(column, value)| format!("{}={}", escape(&column.name), escape(value)));
    Ok(Vec::from_iter(levels).join("/"))
}

/// Whether it is no sign of loss that the partition's directory, `dir`, is missing. An object store
/// keeps no empty one.
pub(crate) fn may_lack_dir(partition: &HivePartition, dir: &str) -> bool {
    is_s3(dir) && partition.total_size.unwrap_or(0) == 0
}

/// Skep's spelling of a partition's path.
pub(crate) fn own_path(table: &TableDef, path: &str) -> Result<PartitionPath> {
    let levels = path.split('/').zip(table.partition_columns());
    let levels = levels.map(|(level, column)| own_spelling(level, column));
    let levels = levels.collect::<Result<Vec<_>>>();
    Ok(levels.map_err(|why| why.context(format!("partition {path}")))?.join("/"))
}

/// Where the directories that a metastore names are to be found here.
#[derive(Clone, Debug, Default)]
pub(crate) struct Locations(Vec<(String, String)>);

/// One spelling for the places that Skep can read.
fn normalised(location: &str) -> String {
    let location = location.trim_end_matches('/');
    match location.split_once(':') {
        Some(("file", path)) => format!("/{}", path.trim_start_matches('/')),
        Some(("s3a" | "s3n", rest)) => format!("s3:{rest}"),
        _ => location.into(),
    }
}

impl Locations {
    pub(crate) fn add(&mut self, old: &str, new: &str) {
        self.0.push((normalised(old), if new == "/" { new.into() } else { normalised(new) }));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// With any mapping, one must apply, or a mistake in it would lead to the original and not the copy.
    pub(crate) fn path_of(&self, location: &str) -> Result<String> {
        let path = normalised(location);
        let fitting = self.0.iter().filter(|(old, _)| is_within(&path, old));
        let path = match fitting.max_by_key(|(old, _)| old.len()) {
            Some((old, new)) => return Ok(join(new, path[old.len()..].trim_start_matches('/'))),
            None if self.is_empty() => path,
            None => bail!(Invalid, "no --map-location has a beginning of {location} as its OLD"),
        };
        if !is_absolute(&path) {
            bail!(
                Invalid,
                "Skep cannot read {location}; copy or mount it, and say where with --map-location OLD=NEW"
            );
        }
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_mapping_that_ends_at_a_slash_applies() {
        let mut locations = Locations::default();
        assert_eq!(locations.path_of("file:/a/t").unwrap(), "/a/t");
        assert_eq!(locations.path_of("s3a://b/t/").unwrap(), "s3://b/t");
        assert!(locations.path_of("hdfs://nn/w/t").is_err());
        locations.add("hdfs://nn/w/", "/copy/");
        locations.add("hdfs://nn/w/big", "/disk2");
        locations.add("/old", "file:///new");
        for (location, path) in [
            ("hdfs://nn/w/t/p=1", "/copy/t/p=1"),
            ("hdfs://nn/w/big", "/disk2"),
            ("hdfs://nn/w/bigger", "/copy/bigger"),
            ("file:/old/t", "/new/t"),
        ] {
            assert_eq!(locations.path_of(location).unwrap(), path);
        }
        assert!(locations.path_of("file:/older/t").is_err());
    }
}
