//! The mutex around the state, and group commit.

use std::panic::Location;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};
use serde::Serialize;
use skep_core::{Clock, Error, Kv, Result, Scheduler, Seq, error};

use crate::state::State;
use crate::store::Store;
use crate::table::Table;
use crate::{Call, SessionId};

const PINS_SKIPPED: u64 = 1 << 24;

pub(crate) type Locked<'a> = MutexGuard<'a, State>;

/// The transaction manager of one warehouse. Any number of threads may call it.
pub struct Manager {
    pub(crate) kv: Arc<dyn Kv>,
    clock: Arc<dyn Clock>,
    state: Arc<Mutex<State>>,
    synced: Arc<Condvar>,
    /// Signalled when a transaction ends or stops waiting, which is what all other waits are for.
    pub(crate) released: Arc<Condvar>,
    /// The call that this handle keeps receipts for.
    pub(crate) call: Option<Call>,
}

impl Manager {
    /// Loads the state, and ends the transactions and pins of each local session that is not alive.
    pub fn open(
        kv: Arc<dyn Kv>,
        clock: Arc<dyn Clock>,
        is_alive: &dyn Fn(SessionId) -> bool,
    ) -> Result<Self> {
        let mut state = State::load(Store::new(kv.clone()), clock.now())?;
        state.abandon_reserved_ids();
        state.tables.values_mut().for_each(Table::hasten_redo);
        // After a failed sync, the record of a pin that a live process holds may have been lost.
        state.counters.pin += PINS_SKIPPED;
        let dead =
            Vec::from_iter(state.local_sessions().filter(|(session, _)| !is_alive(*session)));
        dead.into_iter().for_each(|(session, _)| state.end_session(session));
        state.save_counters();
        state.store.flush()?;
        // The last owner may have died between writing a commit and syncing it.
        kv.sync()?;
        state.visible = state.counters.seq;
        Ok(Self {
            kv,
            clock,
            state: Arc::new(Mutex::new(state)),
            synced: Arc::default(),
            released: Arc::default(),
            call: None,
        })
    }

    /// A handle for carrying out one call, which leaves a receipt.
    pub fn answering(&self, call: Call) -> Self {
        Self {
            kv: self.kv.clone(),
            clock: self.clock.clone(),
            state: self.state.clone(),
            synced: self.synced.clone(),
            released: self.released.clone(),
            call: Some(call),
        }
    }

    /// Whether it was closed, or a write or a sync has failed.
    pub fn has_stopped(&self) -> bool {
        self.state.lock().stopped.is_some()
    }

    /// Gives back the unused ids, so that the next open knows that no file bears them, and stops.
    pub fn close(&self) -> Result<()> {
        let mut state = self.enter()?;
        // One sync at a time. Else a commit could be in doubt while a later one is acknowledged.
        while state.syncing {
            self.block(&self.synced, &mut state, None);
        }
        state.stopped.clone().map_or(Ok(()), Err)?;
        state.give_back_reserved_ids();
        self.flush(&mut state)?;
        self.stop(&mut state, error!(Invalid, "the warehouse is closed"));
        // Commits in flight are covered too.
        self.kv.sync()?;
        state.visible = state.counters.seq;
        Ok(())
    }

    pub(crate) fn enter(&self) -> Result<Locked<'_>> {
        self.clock.scheduler().into_iter().for_each(Scheduler::offer_turn);
        let mut state = self.state.lock();
        state.now = self.clock.now();
        state.stopped.clone().map_or(Ok(state), Err)
    }

    /// Runs an operation and writes what it changed, without a sync.
    pub(crate) fn run<T: Serialize>(
        &self,
        operation: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        let mut state = self.enter()?;
        let outcome = operation(&mut state).inspect(|answer| self.keep_receipt(&mut state, answer));
        self.flush(&mut state)?;
        outcome
    }

    /// As [`run`](Self::run), for an operation that does no harm if it is carried out twice. It leaves
    /// no receipt, so its answer may be large or hold a table's values.
    pub(crate) fn run_repeatable<T>(
        &self,
        operation: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        let mut state = self.enter()?;
        let outcome = operation(&mut state);
        self.flush(&mut state).and(outcome)
    }

    /// As [`run`](Self::run), for an operation that may end transactions.
    pub(crate) fn run_and_wake<T: Serialize>(
        &self,
        operation: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        let outcome = self.run(operation);
        self.released.notify_all();
        outcome
    }

    /// Runs an operation and waits until the sequence number that it returns is durable.
    #[track_caller]
    pub(crate) fn run_synced<T: Serialize + Clone>(
        &self,
        operation: impl FnOnce(&mut State) -> Result<(T, Seq)>,
    ) -> Result<T> {
        self.run_synced_with(T::clone, operation)
    }

    /// The same, where a repeat of the call is to get another answer.
    #[track_caller]
    pub(crate) fn run_synced_with<T: Serialize>(
        &self,
        for_receipt: impl FnOnce(&T) -> T,
        operation: impl FnOnce(&mut State) -> Result<(T, Seq)>,
    ) -> Result<T> {
        let mut state = self.enter()?;
        let outcome = operation(&mut state);
        if let Ok((answer, _)) = &outcome
            && self.call.is_some()
            && state.store.has_changes()
        {
            self.keep_receipt(&mut state, &for_receipt(answer));
        }
        self.flush(&mut state)?;
        let (value, seq) = outcome?;
        self.sync_to(&mut state, seq).map(|()| value)
    }

    pub(crate) fn flush(&self, state: &mut State) -> Result<()> {
        self.call.iter().for_each(|call| state.count_write_of(call.session));
        state.store.flush().map_err(|cause| self.fail(state, cause))
    }

    /// Whoever finds no sync running starts one, and it serves all that has been written by then.
    #[track_caller]
    pub(crate) fn sync_to(&self, state: &mut Locked<'_>, seq: Seq) -> Result<()> {
        let site = Location::caller();
        if state.visible < seq && self.clock.scheduler().is_some_and(|it| it.skips_sync(site)) {
            return Ok(());
        }
        while state.visible < seq {
            if state.syncing {
                self.block(&self.synced, state, None);
                continue;
            }
            if let Some(error) = &state.stopped {
                return Err(error.clone());
            }
            let written = state.counters.seq;
            state.syncing = true;
            let outcome = MutexGuard::unlocked(state, || self.kv.sync());
            state.syncing = false;
            self.synced.notify_all();
            outcome.map_err(|cause| self.fail(state, cause))?;
            state.visible = state.visible.max(written);
        }
        Ok(())
    }

    /// Waits for [`released`](Self::released). `false` once the deadline has passed.
    pub(crate) fn wait(&self, state: &mut Locked<'_>, deadline: Option<Instant>) -> Result<bool> {
        if deadline.is_some_and(|deadline| self.instant() >= deadline) {
            return Ok(false);
        }
        self.block(&self.released, state, deadline);
        state.now = self.clock.now();
        state.stopped.clone().map_or(Ok(true), Err)
    }

    /// The time for deadlines.
    pub(crate) fn instant(&self) -> Instant {
        self.clock.scheduler().map_or_else(Instant::now, Scheduler::instant)
    }

    /// It may return with no signal and before the deadline.
    fn block(&self, signal: &Condvar, state: &mut Locked<'_>, deadline: Option<Instant>) {
        match (self.clock.scheduler(), deadline) {
            (Some(scheduler), _) => MutexGuard::unlocked(state, || scheduler.idle()),
            (None, Some(deadline)) => drop(signal.wait_until(state, deadline)),
            (None, None) => signal.wait(state),
        }
    }

    fn fail(&self, state: &mut State, cause: Error) -> Error {
        let error = error!(Io, "the metastore could not be written: {cause}");
        self.stop(state, error.clone());
        error
    }

    fn stop(&self, state: &mut State, reason: Error) {
        state.stopped.get_or_insert(reason);
        self.released.notify_all();
    }
}
