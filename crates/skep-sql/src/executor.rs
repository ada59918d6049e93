//! Runs plans on DataFusion, within a memory limit, for a caller that blocks.
//!
//! A hash join is the one big operator that cannot spill. A plan uses sort-merge joins instead if the
//! estimates say that a hash table would not fit, or if it runs out of memory before its first row.

use std::future::Future;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::config::ConfigNonZeroUsize;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::{DataFusionError, Result as DataFusionResult};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use parking_lot::Mutex;
use skep_core::{Result, error, interrupt};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::control::Progress;
use crate::errors::{Converted, from_datafusion, is_out_of_memory, to_datafusion};
use crate::limits::STACK_BYTES;
use crate::{Rows, functions, memory, pool};

/// A hash table takes a few times the bytes of its rows, and a plan may have several.
const HASH_JOIN_SHARE: usize = 4;
const BATCHES_AHEAD: usize = 4;
const SHUTDOWN_WAIT: Duration = Duration::from_millis(500);

/// Sessions that share one share its memory limit and its threads.
pub(crate) struct Executor {
    threads: usize,
    /// The memory limit, and the state for it once that has been needed.
    state: Mutex<(usize, Option<SessionState>)>,
    workers: Mutex<Option<Arc<Workers>>>,
}

impl Executor {
    pub(crate) fn new(threads: usize) -> Self {
        let state = Mutex::new((memory::default_limit(), None));
        Self { threads, state, workers: Mutex::default() }
    }

    pub(crate) fn set_memory_limit(&self, bytes: usize) {
        *self.state.lock() = (bytes, None);
    }

    /// The state for a statement that starts now.
    pub(crate) fn state(&self) -> Result<SessionState> {
        let mut state = match &mut *self.state.lock() {
            (_, Some(state)) => state.clone(),
            (memory_limit, none) => none.insert(self.new_state(*memory_limit)?).clone(),
        };
        state.mark_start_execution();
        Ok(state)
    }

    fn new_state(&self, memory_limit: usize) -> Result<SessionState> {
        let mut config = SessionConfig::new()
            .with_target_partitions(self.threads)
            .with_batch_size(pool::batch_rows(memory_limit, self.threads));
        let options = config.options_mut();
        options.catalog.create_default_catalog_and_schema = false;
        options.sql_parser.parse_float_as_decimal = true;
        options.sql_parser.map_string_types_to_utf8view = false;
        options.execution.time_zone = Some("UTC".into());
        // Scans take no dynamic filters, so building them would be wasted.
        options.optimizer.enable_dynamic_filter_pushdown = false;
        options.optimizer.enable_join_dynamic_filter_pushdown = false;
        // A repartition can deadlock on a spill file that is still open, so each takes one batch.
        options.execution.max_spill_file_size_bytes = ConfigNonZeroUsize::try_new(1).converted()?;
        let reserved = &mut options.execution.sort_spill_reservation_bytes;
        *reserved = (memory_limit / (32 * self.threads.max(2))).min(*reserved);
        let runtime = pool::runtime(memory_limit, self.threads).converted()?;
        functions::session_state(config, runtime).converted()
    }

    pub(crate) fn physical_plan(
        &self,
        state: &SessionState,
        plan: &LogicalPlan,
        progress: &Progress,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let physical = optimise(state.clone(), plan.clone(), progress)?;
        let memory_limit = self.state.lock().0;
        let is_too_big = |join: &HashJoinExec| {
            let estimate = StatisticsContext::new().compute(&**join.left(), &StatisticsArgs::new());
            let bytes = estimate.ok().and_then(|it| it.total_byte_size.get_value().copied());
            bytes.is_some_and(|bytes| bytes > memory_limit / HASH_JOIN_SHARE)
        };
        if has_hash_join(&physical, is_too_big) {
            without_hash_joins(state, plan, progress)
        } else {
            Ok(physical)
        }
    }

    /// Runs the plan up to its first rows. Returns the physical plan too, for its metrics.
    pub(crate) fn start(
        &self,
        state: &SessionState,
        plan: &LogicalPlan,
        progress: &Arc<Progress>,
    ) -> Result<(Rows, Arc<dyn ExecutionPlan>)> {
        let mut physical = self.physical_plan(state, plan, progress)?;
        let mut running = self.spawn(state, physical.clone(), progress)?;
        let mut first = running.next();
        if matches!(&first, Some(Err(why)) if is_out_of_memory(why))
            && has_hash_join(&physical, |_| true)
        {
            physical = without_hash_joins(state, plan, progress)?;
            running = self.spawn(state, physical.clone(), progress)?;
            first = running.next();
        }
        let first = first.transpose().converted()?;
        let batches = first
            .map(Ok)
            .into_iter()
            .chain(running.map(|batch| batch.map_err(|why| from_datafusion(&why))));
        Ok((Rows::new(physical.schema(), batches), physical))
    }

    fn spawn(
        &self,
        state: &SessionState,
        plan: Arc<dyn ExecutionPlan>,
        progress: &Arc<Progress>,
    ) -> Result<Running> {
        let known = self.workers.lock().clone();
        let sound = known.filter(|workers| !workers.may_be_stuck.load(Ordering::Relaxed));
        let workers = sound.map_or_else(|| Workers::start(self.threads), Ok)?;
        // Stopping the old ones can take a while, so it happens outside the mutex.
        let replaced = self.workers.lock().replace(workers.clone());
        drop(replaced);
        let ((sender, batches), context) = (mpsc::channel(BATCHES_AHEAD), state.task_ctx());
        let task = workers.handle.spawn(async move {
            let mut stream = execute_stream(plan, context)?;
            while let Some(batch) = stream.next().await.transpose()? {
                if batch.num_rows() > 0 && sender.send(batch).await.is_err() {
                    break;
                }
            }
            Ok(())
        });
        Ok(Running { batches, task: Some(task), progress: progress.clone(), workers })
    }
}

fn has_hash_join(plan: &Arc<dyn ExecutionPlan>, test: impl Fn(&HashJoinExec) -> bool) -> bool {
    plan.exists(|node| Ok(node.downcast_ref::<HashJoinExec>().is_some_and(&test))).unwrap_or(false)
}

fn without_hash_joins(
    state: &SessionState,
    plan: &LogicalPlan,
    progress: &Progress,
) -> Result<Arc<dyn ExecutionPlan>> {
    let mut state = state.clone();
    let options = state.config_mut().options_mut();
    options.optimizer.prefer_hash_join = false;
    // With one partition DataFusion has only the hash join.
    options.execution.target_partitions = options.execution.target_partitions.max(2);
    optimise(state, plan.clone(), progress)
}

/// On a thread of its own, since the optimiser can take long and cannot be interrupted.
fn optimise(
    state: SessionState,
    plan: LogicalPlan,
    progress: &Progress,
) -> Result<Arc<dyn ExecutionPlan>> {
    let (sender, receiver) = oneshot::channel();
    std::thread::Builder::new().name("skep-plan".into()).stack_size(STACK_BYTES).spawn(
        move || {
            let physical = futures::executor::block_on(state.create_physical_plan(&plan));
            // The plan holds the snapshot, which must be let go by the time the statement ends.
            drop(plan);
            drop(sender.send(physical));
        },
    )?;
    wait(progress, receiver)?
        .map_err(|_| error!(Invalid, "the query engine failed to plan this statement"))?
        .converted()
}

struct Workers {
    handle: Handle,
    runtime: Option<Runtime>,
    process: u32,
    /// Set once a plan was stopped early. Some operators notice only when they have a row to give.
    may_be_stuck: AtomicBool,
}

impl Workers {
    fn start(threads: usize) -> Result<Arc<Self>> {
        let mut builder = Builder::new_multi_thread();
        builder
            .worker_threads(threads)
            .thread_name("skep-sql")
            .thread_stack_size(STACK_BYTES)
            .enable_time();
        let runtime = builder.build()?;
        Ok(Arc::new(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            process: std::process::id(),
            may_be_stuck: false.into(),
        }))
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            // A forked child has none of its threads.
            std::mem::forget(self.runtime.take());
        }
        // Waiting lets the tasks remove their spill files, but tokio forbids it in async code.
        let wait = if Handle::try_current().is_ok() { Duration::ZERO } else { SHUTDOWN_WAIT };
        self.runtime.take().into_iter().for_each(|runtime| runtime.shutdown_timeout(wait));
    }
}

/// A plan that is running. Dropping it stops the plan.
struct Running {
    batches: mpsc::Receiver<RecordBatch>,
    task: Option<JoinHandle<DataFusionResult<()>>>,
    progress: Arc<Progress>,
    workers: Arc<Workers>,
}

impl Iterator for Running {
    type Item = DataFusionResult<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let (task, batches) = (self.task.as_mut()?, &mut self.batches);
        let next = wait(&self.progress, async {
            match batches.recv().await {
                Some(batch) => Ok(Some(batch)),
                // Only the task's own result tells the end of the rows from a failure.
                None => task.await.unwrap_or_else(|why| Err(failed(&why))).map(|()| None),
            }
        });
        let next = next.unwrap_or_else(|why| Err(to_datafusion(why))).transpose();
        match next {
            Some(Ok(_)) => {}
            Some(Err(_)) => self.stop(),
            None => self.task = None,
        }
        next
    }
}

fn failed(why: &tokio::task::JoinError) -> DataFusionError {
    to_datafusion(error!(Invalid, "the query engine failed on this statement: {why}"))
}

impl Running {
    fn stop(&mut self) {
        if let Some(task) = self.task.take() {
            task.abort();
            self.workers.may_be_stuck.store(true, Ordering::Relaxed);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Blocks until the future is ready or the statement is cancelled. Unlike an executor's `block_on`,
/// it may be called from async code.
fn wait<T>(progress: &Progress, future: impl Future<Output = T>) -> Result<T> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let mut future = pin!(tokio::task::unconstrained(future));
    loop {
        progress.wake_on_cancel(&waker);
        progress.check()?;
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return Ok(value),
            Poll::Pending => std::thread::park_timeout(interrupt::POLL),
        }
    }
}
