//! The manager in the process that owns the metastore.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use skep_core::{ErrorKind, Result, SystemClock, bail, error};
use skep_txn::{Call, Manager, SessionId, Standing};

use crate::home::{Home, Presence};
use crate::rocks::RocksKv;
use crate::sync_mark::SyncMark;
use crate::wire::{Answer, Letter};
use crate::{Request, Response, reserve};

pub(crate) struct Host {
    pub(crate) home: Home,
    presence: Arc<Presence>,
    state: RwLock<Store>,
    /// The number of the latest call on each channel of a remote client, locked while it is served.
    turns: Mutex<BTreeMap<(SessionId, u64), Turn>>,
}

type Turn = Arc<Mutex<u64>>;

enum Store {
    Unopened,
    Open(Running),
    Closed,
}

pub(crate) struct Running {
    pub(crate) manager: Manager,
    kv: Arc<RocksKv>,
}

impl Store {
    fn running(&self) -> Option<&Running> {
        if let Self::Open(running) = self { Some(running) } else { None }
    }
}

impl Host {
    pub(crate) fn new(home: Home, presence: Arc<Presence>) -> Self {
        Self { home, presence, state: RwLock::new(Store::Unopened), turns: Mutex::default() }
    }

    pub(crate) fn check_in_place(&self) -> Result<()> {
        self.presence.check_in_place(&self.home)
    }

    pub(crate) fn answer(&self, letter: Letter<Request>) -> Answer {
        let Letter { call, is_repeat, request, lease } = letter;
        let Some(renewal) = lease else { return self.serve(request, Some(call), is_repeat).into() };
        // Over a network, a call and its repeats can arrive in any order, or together.
        let turn = self.turns.lock().entry((call.session, call.channel)).or_default().clone();
        let mut last = turn.lock();
        if call.number < *last {
            return Err(error!(Io, "the request was overtaken by a later one")).into();
        }
        let is_repeat = std::mem::replace(&mut *last, call.number) == call.number || is_repeat;
        let in_doubt = |error| if is_repeat { request.in_doubt(error) } else { error };
        let recall = |it: &Running| request.recall(&it.manager.answering(call));
        let outcome =
            match self.running().and_then(|it| it.manager.renew_lease(call.session, &renewal)) {
                Ok(Standing::Held) => Some(self.serve_for(request, call, is_repeat)),
                Ok(Standing::Lapsed) => {
                    self.running().and_then(|it| recall(&it)).map_err(in_doubt).transpose()
                }
                Ok(Standing::Unknown) if is_repeat && matches!(request, Request::Commit { .. }) => {
                    Some(Err(in_doubt(error!(Io, "its client lost its lease long ago"))))
                }
                Ok(Standing::Unknown) => None,
                Err(error) => Some(Err(in_doubt(error))),
            };
        let writes = self.store_if_open(|manager| manager.lease_writes(call.session));
        Answer { outcome, writes: writes.flatten().unwrap_or(0) }
    }

    fn serve_for(&self, request: Request, call: Call, is_repeat: bool) -> Result<Response> {
        let (txn, pin) = request.handles();
        if let Some(Err(error)) =
            self.store_if_open(|it| Ok(it.check_holder(call.session, txn, pin)))
            && error.kind() == ErrorKind::Conflict
        {
            return Err(error);
        }
        self.serve(request, Some(call), is_repeat)
    }

    fn store_if_open<T>(&self, look: impl FnOnce(&Manager) -> Result<T>) -> Option<T> {
        look(&self.state.read().running()?.manager).ok()
    }

    pub(crate) fn serve(
        &self,
        request: Request,
        call: Option<Call>,
        is_repeat: bool,
    ) -> Result<Response> {
        let in_doubt = |error| if is_repeat { request.in_doubt(error) } else { error };
        let running = self.running().map_err(in_doubt)?;
        let answering = call.map(|call| running.manager.answering(call));
        let manager = answering.as_ref().unwrap_or(&running.manager);
        if is_repeat && let Some(answer) = request.recall(manager).map_err(in_doubt)? {
            return Ok(answer);
        }
        if request.needs_room() && running.kv.is_frugal() {
            let reserve = &self.home.reserve;
            reserve.take()?;
            // The reserve may have taken the last of the room.
            running.kv.relax().inspect_err(|_| reserve.give_up())?;
        }
        // A member whose lock is held needs no heartbeat.
        if matches!(request, Request::TimeOutSessions {}) {
            self.home.live_sessions()?.into_iter().try_for_each(|session| manager.join(session))?;
            self.turns.lock().retain(|(session, _), turn| {
                Arc::strong_count(turn) > 1 || manager.lease_writes(*session) != Ok(None)
            });
        }
        request.serve(manager)
    }

    /// Opens the store on first use, and again after a failed write has stopped the manager. So the
    /// warehouse works again once a full disk has room.
    pub(crate) fn running(&self) -> Result<MappedRwLockReadGuard<'_, Running>> {
        self.check_in_place()?;
        let is_running =
            |state: &Store| state.running().is_some_and(|it| !it.manager.has_stopped());
        let mut state = self.state.read();
        if !is_running(&state) {
            drop(state);
            let mut exclusive = self.state.write();
            if !is_running(&exclusive) && !matches!(*exclusive, Store::Closed) {
                let is_again =
                    matches!(std::mem::replace(&mut *exclusive, Store::Unopened), Store::Open(_));
                *exclusive = Store::Open(self.open(is_again)?);
            }
            state = RwLockWriteGuard::downgrade(exclusive);
        }
        RwLockReadGuard::try_map(state, Store::running)
            .map_err(|_| error!(Io, "the warehouse is closed"))
    }

    fn open(&self, is_again: bool) -> Result<Running> {
        let reserve = &self.home.reserve;
        if !reserve.is_needed() {
            // A quota does not show in the disk's free room.
            match reserve.take().and_then(|()| self.recover(is_again, false)) {
                Err(error) if reserve::says_full(&error) => {}
                outcome => return outcome,
            }
        }
        reserve.give_up();
        self.recover(is_again, true)
    }

    fn recover(&self, is_again: bool, is_frugal: bool) -> Result<Running> {
        let (home, alive) = (&self.home, self.home.live_sessions()?);
        let mark = SyncMark::open(home.sync_mark.clone())?;
        match home.has_store()? {
            false if is_again || mark.synced() > 0 => {
                bail!(Damaged, "{} is missing", home.store.display())
            }
            false => RocksKv::create(&home.store)?,
            true => {}
        }
        let kv = Arc::new(RocksKv::open(&home.store, mark, is_frugal)?);
        let manager =
            Manager::open(kv.clone(), Arc::new(SystemClock), &|session| alive.contains(&session))?;
        alive.into_iter().try_for_each(|session| manager.join(session))?;
        Ok(Running { manager, kv })
    }

    /// Ends the sessions of dead members, and says whether any other is alive.
    pub(crate) fn reap(&self) -> bool {
        // In another warehouse's directory, every member would look dead.
        if self.check_in_place().is_err() {
            return true;
        }
        let Store::Open(Running { manager, .. }) = &*self.state.read() else { return true };
        let Ok(sessions) = manager.sessions() else { return true };
        let others = sessions.into_iter().filter(|session| *session != self.presence.session());
        others
            .filter(|session| {
                self.home.is_alive(*session) || manager.close_session(*session).is_err()
            })
            .count()
            > 0
    }

    /// Wakes every request that is waiting, and closes the store once they have all left it.
    pub(crate) fn close(&self) {
        self.reap();
        if let Store::Open(Running { manager, .. }) = &*self.state.read_recursive()
            && let Err(error) =
                manager.close_session(self.presence.session()).and_then(|()| manager.close())
        {
            log::warn!(
                "the warehouse was not closed cleanly, and will be recovered when next opened: {error}"
            );
        }
        *self.state.write() = Store::Closed;
        if self.check_in_place().is_ok() {
            self.home.reserve.take_what_fits();
        }
    }
}
