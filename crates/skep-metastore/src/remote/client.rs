//! A client's calls, their repeats, and its heartbeats.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skep_core::{Error, ErrorKind, Result, bail, error};
use skep_txn::Call;

use super::address::Address;
use super::lease::Lease;
use super::link::{Dialer, Failure, Link, Manner};
use super::{Ask, Errand, Premises, check_token};
use crate::home::choose_session;
use crate::wire::{self, Answer, Letter};
use crate::{Request, Response};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// However long this process was paused, a call tries this often.
const LEAST_ATTEMPTS: u32 = 3;
/// How long to wait where the outcome hardly matters, or the server is known to be away.
const BRIEFLY: Duration = Duration::from_secs(1);
const MOST_IDLE_LINKS: usize = 32;

/// Dropping it ends the session.
pub(crate) struct Remote {
    client: Arc<Client>,
    _stops_heartbeats: mpsc::Sender<()>,
}

struct Client {
    dialer: Dialer,
    premises: Premises,
    lease: Mutex<Lease>,
    /// As the server last said.
    lease_length: AtomicU64,
    /// The last call on each channel that is not in use. A channel outlives its connections.
    idle_channels: Mutex<Vec<Call>>,
    idle_links: Mutex<Vec<Link>>,
    /// Set from giving up on the server until its next answer. Else undoing one statement would wait
    /// for it several times over.
    is_away: AtomicBool,
}

/// How hard a call tries.
#[derive(Clone, Copy, PartialEq)]
enum Effort {
    /// It is repeated, and the lease is given up if its outcome stays unknown.
    Full,
    /// It is repeated, and the caller may be interrupted.
    Errand,
    /// It is sent once.
    Single(Duration),
}

impl Remote {
    pub(crate) fn dial(address: &str, token: Option<&str>) -> Result<Self> {
        let address = Address::parse(address)?;
        let Some(token) = token else {
            bail!(Invalid, "the server at {address} needs its token; set SKEP_TOKEN")
        };
        check_token(token)?;
        let dialer = Dialer::new(address, token)?;
        let manner = Manner { patience: dialer.address.timeout, is_interruptible: true };
        let link = dialer.dial(manner).map_err(|it| blame(&dialer, it))?;
        let client = Arc::new(Client {
            dialer,
            premises: link.terms.premises.clone(),
            lease: Lease::new().into(),
            lease_length: link.terms.lease.into(),
            idle_channels: Mutex::default(),
            idle_links: vec![link].into(),
            is_away: false.into(),
        });
        let (beating, (stop, stopped)) = (client.clone(), mpsc::channel());
        thread::Builder::new()
            .name("skep-heartbeat".into())
            .spawn(move || beating.beat(&stopped))
            .map_err(|cause| error!(Io, "cannot start a thread for heartbeats: {cause}"))?;
        Ok(Self { client, _stops_heartbeats: stop })
    }

    pub(crate) fn premises(&self) -> &Premises {
        &self.client.premises
    }

    pub(crate) fn call(&self, request: Request) -> Result<Response> {
        self.client.ask(Ask::Request(request), Effort::Full)
    }

    pub(crate) fn delegate(&self, errand: &Errand) -> Result<()> {
        self.client.ask(Ask::Errand(errand), Effort::Errand).map(drop)
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        // If this is lost, the lease lapses.
        if !self.client.is_away.load(Relaxed) {
            let farewell = Request::CloseSession { session: choose_session() };
            let _ = self.client.ask(Ask::Request(farewell), Effort::Single(BRIEFLY));
        }
    }
}

fn blame(dialer: &Dialer, failure: Failure) -> Error {
    let address = &dialer.address;
    match failure {
        Failure::Cut(why) => error!(Io, "cannot reach the server at {address}: {why}"),
        Failure::Silent => error!(Io, "the server at {address} does not answer"),
        Failure::Refused(error) => error,
    }
}

impl Client {
    fn beat(&self, stopped: &mpsc::Receiver<()>) {
        let mut is_heard = true;
        loop {
            // Several in each, since they also tell waiting calls that the server is alive.
            let lease = Duration::from_millis(self.lease_length.load(Relaxed));
            let longest_silence = lease.min(self.dialer.address.timeout);
            let pause =
                if is_heard { longest_silence / 4 } else { BRIEFLY.min(longest_silence / 4) };
            if stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                return;
            }
            let heartbeat = Ask::Request(Request::Heartbeat { session: choose_session() });
            is_heard = self.ask(heartbeat, Effort::Single(longest_silence / 2)).is_ok();
        }
    }

    fn ask(&self, ask: Ask<Request, &Errand>, effort: Effort) -> Result<Response> {
        let mut last_call = self.idle_channels.lock().pop();
        let outcome = self.ask_after(&mut last_call, ask, effort);
        self.idle_channels.lock().extend(last_call);
        outcome
    }

    fn ask_after(
        &self,
        last_call: &mut Option<Call>,
        mut ask: Ask<Request, &Errand>,
        effort: Effort,
    ) -> Result<Response> {
        for _ in 0..LEAST_ATTEMPTS {
            let call = *last_call.insert(self.lease.lock().next_call(*last_call));
            if let Ask::Request(request) = &mut ask {
                request.move_to(call.session);
            }
            let mut was_sent = false;
            let answer = self.deliver(call, &ask, effort, &mut was_sent);
            let mut lease = self.lease.lock();
            match (answer, &ask) {
                (Ok(Answer { outcome: Some(outcome), writes }), _) => {
                    lease.note(call, writes);
                    // What it could not release would be held for as long as the lease.
                    if matches!(&ask, Ask::Request(request) if request.is_release())
                        && outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Io)
                    {
                        lease.give_up(call);
                    }
                    return outcome;
                }
                (Ok(_), _) => lease.give_up(call),
                (Err(error), Ask::Request(request)) if effort == Effort::Full => {
                    if was_sent || request.is_release() {
                        lease.give_up(call);
                    }
                    return Err(if was_sent { request.in_doubt(error) } else { error });
                }
                (Err(error), _) => return Err(error),
            }
        }
        bail!(Io, "the server at {} grants no lease", self.dialer.address)
    }

    /// Sends the call until it is answered.
    fn deliver(
        &self,
        call: Call,
        ask: &Ask<Request, &Errand>,
        effort: Effort,
        was_sent: &mut bool,
    ) -> Result<Answer> {
        let (timeout, is_away) = (self.dialer.address.timeout, self.is_away.load(Relaxed));
        let (mut failing_since, mut pause, mut attempts) = (None, FIRST_PAUSE, 0);
        loop {
            let failure = match self.attempt(call, ask, effort, was_sent) {
                Ok(answer) => {
                    self.is_away.store(false, Relaxed);
                    return Ok(answer);
                }
                Err(failure) => failure,
            };
            if !matches!(failure, Failure::Refused(_)) && *was_sent {
                // They have most likely met the same fate.
                self.idle_links.lock().clear();
            }
            attempts += 1;
            let waited = failing_since.get_or_insert_with(Instant::now).elapsed();
            match failure {
                Failure::Refused(error) => return Err(error),
                _ if matches!(effort, Effort::Single(_)) => {}
                Failure::Cut(_) if attempts < LEAST_ATTEMPTS || (waited < timeout && !is_away) => {
                    thread::sleep(pause);
                    pause = LONGEST_PAUSE.min(pause * 2);
                    continue;
                }
                _ => self.is_away.store(true, Relaxed),
            }
            return Err(blame(&self.dialer, failure));
        }
    }

    fn attempt(
        &self,
        call: Call,
        request: &Ask<Request, &Errand>,
        effort: Effort,
        was_sent: &mut bool,
    ) -> Result<Answer, Failure> {
        let patience = match effort {
            Effort::Single(patience) => patience,
            _ => self.dialer.address.timeout,
        };
        let manner = Manner { patience, is_interruptible: effort == Effort::Errand };
        let idle = self.idle_links.lock().pop();
        let mut link = idle.map_or_else(|| self.connect(manner), Ok)?;
        let lease = Some(self.lease.lock().renewal(call, link.terms.lease));
        let letter = Letter { call, is_repeat: *was_sent, request, lease };
        let (frame, most) =
            (wire::encode(&letter).map_err(Failure::Refused)?, link.terms.max_message);
        if frame.len() > most as usize {
            let size = frame.len();
            let why =
                format!("a request has {size} bytes, and it allows {most}; see --max-message");
            return Err(self.dialer.refusal(&why));
        }
        *was_sent = true;
        let answer = wire::decode(&link.exchange(&frame, manner)?)
            .map_err(|it| Failure::Cut(it.to_string()))?;
        let mut idle = self.idle_links.lock();
        if idle.len() < MOST_IDLE_LINKS {
            idle.push(link);
        }
        Ok(answer)
    }

    fn connect(&self, manner: Manner) -> Result<Link, Failure> {
        let patience = if self.is_away.load(Relaxed) { BRIEFLY } else { manner.patience };
        let link = self.dialer.dial(Manner { patience, ..manner })?;
        if !link.terms.premises.is_same(&self.premises) {
            return Err(self.dialer.refusal("it now has another warehouse; connect again"));
        }
        self.lease_length.store(link.terms.lease, Relaxed);
        Ok(link)
    }
}
