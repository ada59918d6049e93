//! One process's part in a warehouse: it finds the owner, or becomes it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skep_core::{Error, Result, error};
use skep_txn::Call;

use crate::channel::{Channel, Silence};
use crate::home::{Card, Home, Presence};
use crate::server::Owner;
use crate::wire::{Answer, Letter};
use crate::{Request, Response};

const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// After giving up on a stopped owner, calls fail at once for this long. Else undoing one statement
/// would wait for it several times over.
const SULK: Duration = Duration::from_secs(1);

pub(crate) struct Member {
    /// Once set, it stays for as long as the member.
    owner: OnceLock<Owner>,
    idle: Mutex<Vec<Line>>,
    lines: AtomicU64,
    /// Held while looking for the owner. It has the last failure to get an answer.
    search: Mutex<Option<(Instant, Error)>>,
    home: Home,
    patience: Duration,
    presence: Arc<Presence>,
}

/// A sequence of calls, which outlives its connections.
struct Line {
    last_call: Call,
    channel: Option<Channel>,
}

impl Member {
    pub(crate) fn join(home: Home, presence: Presence, patience: Duration) -> Result<Self> {
        let (owner, idle, lines, search) = Default::default();
        let member = Self { owner, idle, lines, search, home, patience, presence: presence.into() };
        member.call(Request::Heartbeat { session: member.presence.session() }).map(|_| member)
    }

    pub(crate) fn call(&self, request: Request) -> Result<Response> {
        if let Some(owner) = self.owner.get() {
            return owner.host.serve(request, None, false);
        }
        let mut line = self.take_line();
        line.last_call.number += 1;
        self.deliver(Letter { call: line.last_call, is_repeat: false, request, lease: None }, line)?
            .local()
    }

    /// Passes on the letter of a client on another machine.
    pub(crate) fn relay(&self, letter: Letter<Request>) -> Answer {
        match self.owner.get() {
            Some(owner) => owner.host.answer(letter),
            None => {
                self.deliver(letter, self.take_line()).unwrap_or_else(|error| Err(error).into())
            }
        }
    }

    /// Closes the store if this member owns it, though calls may be under way.
    pub(crate) fn step_down(&self) {
        self.owner.get().into_iter().for_each(Owner::close);
    }

    pub(crate) fn home(&self) -> &Home {
        &self.home
    }

    fn take_line(&self) -> Line {
        let idle = self.idle.lock().pop();
        idle.unwrap_or_else(|| {
            let channel = self.lines.fetch_add(1, Ordering::Relaxed);
            Line {
                last_call: Call { session: self.presence.session(), channel, number: 0 },
                channel: None,
            }
        })
    }

    fn deliver(&self, mut letter: Letter<Request>, mut line: Line) -> Result<Answer> {
        let mut asked = None;
        loop {
            letter.is_repeat |= asked.is_some();
            let Letter { is_repeat, request, .. } = &letter;
            let in_doubt = |error| if *is_repeat { request.in_doubt(error) } else { error };
            self.presence.check_in_place(&self.home).map_err(in_doubt)?;
            let channel = match line
                .channel
                .take()
                .map_or_else(|| self.find_owner(), |it| Ok(Some(it)))
                .map_err(in_doubt)?
            {
                Some(channel) if asked == Some(channel.owner.session) => {
                    return Err(in_doubt(error!(
                        Io,
                        "process {} failed to answer a request", channel.owner.process
                    )));
                }
                Some(channel) => channel,
                None => match self.owner.get() {
                    Some(owner) => return Ok(owner.host.answer(letter)),
                    None => continue,
                },
            };
            match channel.exchange(&letter) {
                Ok(answer) => {
                    self.idle.lock().push(Line { channel: Some(channel), ..line });
                    return Ok(answer);
                }
                Err(Silence::Gone) => asked = Some(channel.owner.session),
                Err(Silence::Refused(error)) => return Err(request.in_doubt(error)),
                Err(Silence::Unsent(error)) => return Err(in_doubt(error)),
                Err(Silence::Stopped) => {
                    let error = self.silent(Some(channel.owner));
                    *self.search.lock() = Some((Instant::now(), error.clone()));
                    self.idle.lock().clear();
                    return Err(request.in_doubt(error));
                }
            }
        }
    }

    /// A channel to the owner, or `None` once that is this member.
    fn find_owner(&self) -> Result<Option<Channel>> {
        let mut last_failure = self.search.lock();
        if let Some((_, error)) = last_failure.as_ref().filter(|(when, _)| when.elapsed() < SULK) {
            return Err(error.clone());
        }
        let own = Card { session: self.presence.session(), process: std::process::id() };
        let (mut known, mut since, mut pause) = (None, Instant::now(), Duration::from_micros(200));
        while self.owner.get().is_none() {
            self.presence.check_in_place(&self.home)?;
            if let Some(lock) = self.home.try_to_own(own)? {
                let owner = Owner::start(self.home.clone(), self.presence.clone(), own, lock)?;
                self.owner.get_or_init(|| owner);
                self.idle.lock().clear();
                break;
            }
            let card = self.home.owner().filter(|card| *card != own);
            if card != known {
                (known, since) = (card, Instant::now());
            }
            let is_stopped = match card
                .map(|card| Channel::open(&self.home, card, &self.presence, self.patience))
            {
                Some(Ok(channel)) => return Ok(Some(channel)),
                Some(Err(Silence::Refused(error) | Silence::Unsent(error))) => return Err(error),
                Some(Err(Silence::Stopped)) => true,
                Some(Err(Silence::Gone)) | None => since.elapsed() > self.patience,
            };
            if is_stopped {
                return Err(last_failure.insert((Instant::now(), self.silent(card))).1.clone());
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Ok(None)
    }

    fn silent(&self, owner: Option<Card>) -> Error {
        error!(
            Io,
            "{} owns the warehouse at {}, and has not answered for {:?}; it may be stopped, or in another network namespace",
            owner.map_or("another process".into(), |owner| format!("process {}", owner.process)),
            self.home.warehouse.display(),
            self.patience
        )
    }
}
