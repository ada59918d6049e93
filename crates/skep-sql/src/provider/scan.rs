//! The leaf of a physical plan. Its partitions take splits from one queue.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::source::{DataSource, OpenArgs};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, Partitioning};
use futures::StreamExt;
use itertools::Itertools;
use parking_lot::Mutex;
use skep::internals::{Explainer, Reader};
use skep_reader::{BatchIter, Batches, Opening, ScanPlan, open_ahead};

use crate::control::Progress;
use crate::errors::to_datafusion;

#[derive(Clone)]
pub(super) struct Scan {
    pub(super) name: String,
    pub(super) schema: SchemaRef,
    /// For each column of `schema`, its position in the plan's batches.
    pub(super) positions: Vec<usize>,
    pub(super) plan: Arc<ScanPlan>,
    pub(super) partitions: usize,
    pub(super) limit: Option<usize>,
    /// As [`InOrder`](super::InOrder).
    pub(super) in_order: Option<usize>,
    pub(super) statistics: Arc<Statistics>,
    pub(super) progress: Arc<Progress>,
    pub(super) snapshot: Option<Reader>,
    pub(super) explainer: Explainer,
    pub(super) metrics: ExecutionPlanMetricsSet,
}

type Openings = Box<dyn Iterator<Item = Opening> + Send>;

/// One partition's pass over the splits that fall to it.
struct Pass {
    scan: Scan,
    splits: Openings,
    batches: BatchIter,
    rows_left: usize,
    metrics: BaselineMetrics,
}

impl Pass {
    /// Pending after a split that gave no row, so that a task that is no longer wanted can end.
    fn next_batch(&mut self) -> skep::Result<Poll<Option<RecordBatch>>> {
        let (scan, _timer) = (&self.scan, self.metrics.elapsed_compute().timer());
        let mut has_opened = false;
        while self.rows_left > 0 {
            let Some(batch) = self.batches.next().transpose()? else {
                if std::mem::replace(&mut has_opened, true) {
                    return Ok(Poll::Pending);
                }
                let Some(split) = self.splits.next() else { break };
                scan.progress.check()?;
                self.batches = Box::new(split.finish(&scan.plan.context)?.fuse());
                continue;
            };
            let rows = batch.num_rows().min(self.rows_left);
            self.rows_left -= rows;
            scan.progress.count_read(rows)?;
            self.metrics.record_output(rows);
            let columns =
                scan.positions.iter().map(|position| batch.column(*position).slice(0, rows));
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            let batch = RecordBatch::try_new_with_options(
                scan.schema.clone(),
                columns.collect(),
                &options,
            )?;
            return Ok(Poll::Ready(Some(batch)));
        }
        Ok(Poll::Ready(None))
    }
}

impl Scan {
    /// The splits at these positions, for so many partitions to share.
    fn openings(
        &self,
        positions: impl Iterator<Item = usize> + Send + 'static,
        readers: usize,
    ) -> Openings {
        let plan = self.plan.clone();
        let splits = positions.map_while(move |next| plan.splits.get(next).cloned());
        // Under a LIMIT, most of what is fetched ahead would never be read.
        let readers = if self.limit.is_some() { 0 } else { readers };
        Box::new(open_ahead(splits, self.plan.context.clone(), readers))
    }

    fn stream(&self, partition: usize, splits: Openings) -> SendableRecordBatchStream {
        let (splits, batches): (Openings, BatchIter) = match self.in_order {
            Some(threads) => (
                Box::new(std::iter::empty()),
                Box::new(Batches::new((*self.plan).clone(), threads)),
            ),
            None => (splits, Box::new(std::iter::empty())),
        };
        let mut pass = Pass {
            scan: self.clone(),
            splits,
            batches,
            rows_left: self.limit.unwrap_or(usize::MAX),
            metrics: BaselineMetrics::new(&self.metrics, partition),
        };
        let batches = futures::stream::poll_fn(move |context| match pass.next_batch() {
            Ok(Poll::Pending) => {
                context.waker().wake_by_ref();
                Poll::Pending
            }
            Ok(Poll::Ready(batch)) => Poll::Ready(batch.map(Ok)),
            Err(error) => Poll::Ready(Some(Err(to_datafusion(pass.scan.explainer.explain(error))))),
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches.fuse()))
    }
}

impl DataSource for Scan {
    fn open(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(self.stream(partition, self.openings((partition..).step_by(self.partitions), 1)))
    }

    fn create_sibling_state(&self, _: &ConfigOptions) -> Option<Arc<dyn Any + Send + Sync>> {
        (self.partitions > 1)
            .then(|| Arc::new(Mutex::new(self.openings(0.., self.partitions))) as _)
    }

    fn open_with_args(&self, args: OpenArgs) -> Result<SendableRecordBatchStream> {
        match args.sibling_state.and_then(|state| state.downcast::<Mutex<Openings>>().ok()) {
            Some(queue) => Ok(self
                .stream(args.partition, Box::new(std::iter::from_fn(move || queue.lock().next())))),
            None => self.open(args.partition, args.context),
        }
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let columns = self.schema.fields().iter().map(|field| field.name()).join(", ");
        let rows: usize = self.plan.splits.iter().map(|split| split.stored_rows()).sum();
        write!(
            f,
            "table={}, columns=[{columns}], splits={}, stored_rows={rows}",
            self.name,
            self.plan.splits.len()
        )?;
        self.limit.map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.partitions)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(self.schema.clone())
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        Ok(match partition {
            Some(_) if self.partitions > 1 => Arc::new(Statistics::new_unknown(&self.schema)),
            _ => self.statistics.clone(),
        })
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Arc<dyn DataSource>> {
        Some(Arc::new(Self { limit, ..self.clone() }))
    }

    fn fetch(&self) -> Option<usize> {
        self.limit
    }

    fn metrics(&self) -> ExecutionPlanMetricsSet {
        self.metrics.clone()
    }

    fn try_swapping_with_projection(
        &self,
        _: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan")
            .field("table", &self.name)
            .field("holds_snapshot", &self.snapshot.is_some())
            .finish()
    }
}
