//! `information_schema.tables` and `information_schema.columns`.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::MemTable;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use skep::internals::Connection;
use skep_core::{Millis, Ownership, Result, TableDef, TableKind, bail};
use skep_reader::plain;

use crate::errors::{Converted, to_datafusion};
use crate::listing::Listing;
use crate::lookup::Lookup;
use crate::parser::{CATALOG, type_text};

pub(crate) const NAME: &str = "information_schema";
/// These take a look at each table's directories, so they are filled only when asked for.
const OF_USE: [&str; 4] = ["size_bytes", "reclaimable_bytes", "last_write", "last_read"];

pub(crate) fn table(lookup: &Lookup, name: &str) -> Result<Arc<dyn TableProvider>> {
    match name {
        "tables" => Ok(Arc::new(Tables { lookup: lookup.clone(), schema: list(&[])?.schema() })),
        "columns" => Ok(Arc::new(in_memory(columns(lookup)?).converted()?)),
        _ => bail!(NotFound, "there is no table {NAME}.{name}; it has tables and columns"),
    }
}

fn in_memory(batch: RecordBatch) -> DataFusionResult<MemTable> {
    MemTable::try_new(batch.schema(), vec![vec![batch]])
}

/// MANAGED, EXTERNAL or VIEW.
pub(crate) fn type_of(table: &TableDef) -> &'static str {
    match (table.kind, table.ownership) {
        (TableKind::View, _) => "VIEW",
        (_, Ownership::Managed) => "MANAGED",
        (_, Ownership::External) => "EXTERNAL",
    }
}

/// What follows USING.
pub(crate) fn provider_of(table: &TableDef) -> Option<String> {
    let provider =
        if table.is_delta { "delta".into() } else { table.format.to_string().to_lowercase() };
    (table.kind != TableKind::View).then_some(provider)
}

fn columns(lookup: &Lookup) -> Result<RecordBatch> {
    // Another writer's table whose log cannot be read has no columns to list.
    let current = |table| lookup.reader().ok()?.current(table).ok();
    let tables = Vec::from_iter(lookup.all_tables()?.into_iter().filter_map(current));
    let columns = tables
        .iter()
        .flat_map(|table| (1..).zip(&table.columns).map(move |(at, column)| (table, at, column)));
    Listing::of(&Vec::from_iter(columns))
        .text("table_catalog", |_| CATALOG.to_owned())
        .text("table_schema", |(table, ..)| table.name.database.clone())
        .text("table_name", |(table, ..)| table.name.table.clone())
        .text("column_name", |(.., column)| column.name.clone())
        .number("ordinal_position", |(_, at, _)| *at)
        .text("data_type", |(.., column)| type_text(&column.ty))
        .text("is_nullable", |(.., column)| if column.nullable { "YES" } else { "NO" }.to_owned())
        .number("partition_index", |(table, _, column)| {
            table.partition_by.iter().position(|id| *id == column.id).map(|at| at as i64)
        })
        .text("comment", |(.., column)| column.comment.clone())
        .batch()
}

#[derive(Default)]
struct Use {
    size: Option<u64>,
    reclaimable: Option<u64>,
    last_write: Option<Millis>,
    last_read: Option<Millis>,
}

impl Use {
    fn of(connection: &Connection, table: &TableDef) -> Result<Self> {
        // One that was dropped since the snapshot, or is not yet committed, has no figures.
        let inventory = connection.inventory(table.id)?;
        let Some(inventory) = inventory.filter(|_| table.kind != TableKind::View) else {
            return Ok(Self::default());
        };
        let (last_write, last_read) = (inventory.last_write, inventory.last_read);
        if table.kind == TableKind::Plain {
            // Nor has one whose folder cannot be listed, which `skep audit` reports.
            let files = plain::list_files(
                &**connection.dir.storage(),
                &connection.dir.path_of(&table.location),
                table,
            )
            .ok();
            let last_write = files.iter().flatten().map(|file| file.modified).max();
            let size = files.map(|files| files.iter().map(|file| file.size).sum());
            return Ok(Self { size, reclaimable: size.map(|_| 0), last_write, last_read });
        }
        let bytes = |replaced| {
            inventory
                .dirs
                .iter()
                .filter(|dir| dir.is_replaced == replaced)
                .map(|dir| dir.entry.bytes())
                .sum::<u64>()
        };
        Ok(Self {
            size: Some(bytes(false) + bytes(true)),
            reclaimable: Some(bytes(true)),
            last_write,
            last_read,
        })
    }
}

fn list(tables: &[(Arc<TableDef>, Option<String>, Use)]) -> Result<RecordBatch> {
    Listing::of(tables)
        .text("table_catalog", |_| CATALOG.to_owned())
        .text("table_schema", |(table, ..)| table.name.database.clone())
        .text("table_name", |(table, ..)| table.name.table.clone())
        .text("table_type", |(table, ..)| type_of(table).to_owned())
        .text("provider", |(table, ..)| provider_of(table))
        .text("location", |(_, location, _)| location.clone())
        .number(OF_USE[0], |(.., it)| it.size.map(|bytes| bytes as i64))
        .number(OF_USE[1], |(.., it)| it.reclaimable.map(|bytes| bytes as i64))
        .time(OF_USE[2], |(.., it)| it.last_write)
        .time(OF_USE[3], |(.., it)| it.last_read)
        .text("comment", |(table, ..)| table.comment.clone())
        .batch()
}

struct Tables {
    lookup: Lookup,
    schema: SchemaRef,
}

impl Tables {
    fn rows(&self, with_use: bool) -> Result<RecordBatch> {
        let rows = self.lookup.all_tables()?.into_iter().map(|table| {
            self.lookup.progress.check()?;
            let connection = self.lookup.reader()?.connection();
            let location =
                (table.kind != TableKind::View).then(|| connection.dir.path_of(&table.location));
            let figures = if with_use { Use::of(connection, &table)? } else { Use::default() };
            Ok((table, location, figures))
        });
        list(&rows.collect::<Result<Vec<_>>>()?)
    }
}

#[async_trait]
impl TableProvider for Tables {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let is_of_use = |index: &usize| OF_USE.contains(&self.schema.field(*index).name().as_str());
        let rows = self
            .rows(projection.is_none_or(|wanted| wanted.iter().any(is_of_use)))
            .map_err(to_datafusion)?;
        in_memory(rows)?.scan(state, projection, filters, limit).await
    }
}

impl fmt::Debug for Tables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{NAME}.tables")
    }
}
