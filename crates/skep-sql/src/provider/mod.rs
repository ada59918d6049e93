//! Skep's tables as DataFusion's.

mod bound;
mod catalog;
mod pruning;
mod scan;
mod statistics;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use skep::internals::{Contents, Reader};
use skep_core::{Format, Result, RowIdColumns, Storage, TableDef, fold_case};
use skep_reader::plain::plan_plain_scan;
use skep_reader::{ScanPlan, ScanRequest};

pub(crate) use self::bound::BoundTable;
pub use self::catalog::catalog;
pub(crate) use self::pruning::Pruner;
use self::scan::Scan;
use crate::control::Progress;
use crate::errors::to_datafusion;
use crate::lookup::Lookup;

/// Below this, one task reads a table, and so in the order of its files.
const ROWS_WORTH_SHARING: usize = 32_768;

/// In a session's configuration, it has the one task of a scan decode on this many threads, in the order of the rows.
pub(crate) struct InOrder(pub(crate) usize);

pub(crate) enum Origin {
    Snapshot(Reader),
    /// An old version or a change feed, which the reader has found and keeps.
    History(Reader, Arc<Contents>),
    /// A file or folder that a query named.
    Path(Arc<dyn Storage>, String),
}

/// Its columns have folded names. ROW__ID, if it is shown, comes last.
pub(crate) struct SkepTable {
    table: Arc<TableDef>,
    origin: Origin,
    schema: SchemaRef,
    progress: Arc<Progress>,
    scans_hold_snapshot: bool,
}

impl SkepTable {
    pub(crate) fn new(
        table: Arc<TableDef>,
        origin: Origin,
        row_ids: bool,
        lookup: &Lookup,
    ) -> Self {
        let fields = table
            .columns
            .iter()
            .map(|column| column.field())
            .chain(row_ids.then(RowIdColumns::field));
        let fields = fields.map(|field| {
            Field::new(fold_case(field.name()), field.data_type().clone(), field.is_nullable())
        });
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        Self {
            table,
            origin,
            schema,
            progress: lookup.progress.clone(),
            scans_hold_snapshot: lookup.scans_hold_snapshot,
        }
    }

    fn plan(&self, request: &ScanRequest) -> Result<(ScanPlan, Option<Arc<Contents>>)> {
        let (reader, contents) = match &self.origin {
            Origin::Path(storage, root) => {
                let plan = plan_plain_scan(storage.clone(), root, &self.table, request)?;
                return Ok((plan, None));
            }
            Origin::Snapshot(reader) => {
                (reader, Arc::new(reader.contents_for(&self.table, request)?))
            }
            Origin::History(reader, contents) => (reader, contents.clone()),
        };
        reader.touch_table(self.table.id);
        Ok((reader.plan(&contents, request)?, Some(contents)))
    }
}

#[async_trait]
impl TableProvider for SkepTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters skip partitions, files and row groups, and some rows of a wide scan. DataFusion has the last word.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let wanted =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let columns = Vec::from_iter(wanted.iter().map(|index| self.table.columns.get(*index)));
        let row_ids = columns.iter().any(Option::is_none);
        let in_order = state.config().get_extension::<InOrder>().map(|it| it.0);
        // A CSV file has no columns apart, and a scan in order is stopped only between the rows it returns.
        let defers = self.table.format != Format::Csv && in_order.is_none();
        let deferred = Vec::from_iter(columns.iter().flatten().copied().filter(|_| defers));
        let request = ScanRequest {
            columns: Some(columns.iter().flatten().map(|column| column.name.clone()).collect()),
            filter: Pruner::new(&self.table, filters, &deferred, state)
                .map(|pruner| Arc::new(pruner) as _),
            row_ids,
        };
        let (plan, contents) = self.plan(&request).map_err(to_datafusion)?;
        // The reader puts row ids first.
        let mut after_ids = usize::from(row_ids)..;
        let positions = columns
            .iter()
            .map(|column| column.and_then(|_| after_ids.next()).unwrap_or(0))
            .collect();
        let schema = Arc::new(self.schema.project(&wanted)?);
        let rows = plan.splits.iter().map(|split| split.stored_rows()).sum();
        let sharers =
            if rows < ROWS_WORTH_SHARING { 1 } else { state.config().target_partitions() };
        let (name, reader) = match &self.origin {
            Origin::Snapshot(reader) | Origin::History(reader, _) => {
                (self.table.name.to_string(), Some(reader))
            }
            Origin::Path(_, root) => (root.clone(), None),
        };
        Ok(DataSourceExec::from_data_source(Scan {
            name,
            statistics: Arc::new(statistics::estimate(
                &schema,
                &columns,
                rows,
                contents.as_deref(),
            )),
            schema,
            positions,
            partitions: sharers.min(plan.splits.len()).max(1),
            plan: Arc::new(plan),
            limit,
            in_order,
            progress: self.progress.clone(),
            snapshot: reader.filter(|_| self.scans_hold_snapshot).cloned(),
            explainer: reader.map(Reader::explainer).unwrap_or_default(),
            metrics: Default::default(),
        }))
    }
}

impl fmt::Debug for SkepTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SkepTable").field(&self.table.name).finish()
    }
}
