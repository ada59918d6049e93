//! A client's calls, their repeats, and its heartbeats.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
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
const MOST_IDLE_LINES: usize = 32;

/// Dropping it ends the session.
pub(crate) struct Remote {
    client: Arc<Client>,
    _stops_heartbeats: mpsc::Sender<()>,
}

struct Client {
    dialer: Dialer,
    premises: Premises,
    lease: Mutex<Lease>,
    idle: Mutex<Vec<Line>>,
    /// Set from giving up on the server until its next answer. Else undoing one statement would wait
    /// for it several times over.
    is_away: AtomicBool,
}

/// A sequence of calls, which outlives its connections.
#[derive(Default)]
struct Line {
    last_call: Option<Call>,
    link: Option<Link>,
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
        let (premises, lease) =
            (link.terms.premises.clone(), Duration::from_millis(link.terms.lease));
        let idle = Mutex::new(vec![Line { last_call: None, link: Some(link) }]);
        let client = Arc::new(Client {
            dialer,
            premises,
            lease: Lease::new().into(),
            idle,
            is_away: false.into(),
        });
        let (beating, (stop, stopped)) = (client.clone(), mpsc::channel());
        thread::Builder::new()
            .name("skep-heartbeat".into())
            .spawn(move || beating.beat(lease, &stopped))
            .map_err(|cause| error!(Io, "cannot start a thread for heartbeats: {cause}"))?;
        Ok(Self { client, _stops_heartbeats: stop })
    }

    pub(crate) fn premises(&self) -> &Premises {
        &self.client.premises
    }

    pub(crate) fn call(&self, request: Request) -> Result<Response> {
        self.client.on_idle_line(Ask::Request(request), Effort::Full)
    }

    pub(crate) fn delegate(&self, errand: &Errand) -> Result<()> {
        self.client.on_idle_line(Ask::Errand(errand), Effort::Errand).map(drop)
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        // If this is lost, the lease lapses.
        if !self.client.is_away.load(Relaxed) {
            let farewell = Request::CloseSession { session: choose_session() };
            let _ = self.client.on_idle_line(Ask::Request(farewell), Effort::Single(BRIEFLY));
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
    fn beat(&self, mut lease: Duration, stopped: &mpsc::Receiver<()>) {
        let mut line = Line::default();
        loop {
            // Several in each, since they also tell waiting calls that the server is alive.
            let longest_silence = lease.min(self.dialer.address.timeout);
            let pause = if line.link.is_some() {
                longest_silence / 4
            } else {
                BRIEFLY.min(longest_silence / 4)
            };
            if stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                return;
            }
            let heartbeat = Ask::Request(Request::Heartbeat { session: choose_session() });
            let _ = self.ask(&mut line, heartbeat, Effort::Single(longest_silence / 2));
            lease = line.link.as_ref().map_or(lease, |it| Duration::from_millis(it.terms.lease));
        }
    }

    fn on_idle_line(&self, ask: Ask<Request, &Errand>, effort: Effort) -> Result<Response> {
        let mut line = self.idle.lock().pop().unwrap_or_default();
        let outcome = self.ask(&mut line, ask, effort);
        let mut idle = self.idle.lock();
        if idle.len() >= MOST_IDLE_LINES {
            line.link = None;
        }
        idle.push(line);
        outcome
    }

    fn ask(
        &self,
        line: &mut Line,
        mut ask: Ask<Request, &Errand>,
        effort: Effort,
    ) -> Result<Response> {
        for _ in 0..LEAST_ATTEMPTS {
            let call = self.lease.lock().next_call(line.last_call);
            line.last_call = Some(call);
            if let Ask::Request(request) = &mut ask {
                request.move_to(call.session);
            }
            let mut was_sent = false;
            let answer = self.deliver(&mut line.link, call, &ask, effort, &mut was_sent);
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
        link: &mut Option<Link>,
        call: Call,
        ask: &Ask<Request, &Errand>,
        effort: Effort,
        was_sent: &mut bool,
    ) -> Result<Answer> {
        let (timeout, is_away) = (self.dialer.address.timeout, self.is_away.load(Relaxed));
        let (mut failing_since, mut pause, mut attempts) = (None, FIRST_PAUSE, 0);
        loop {
            let failure = match self.attempt(link, call, ask, effort, was_sent) {
                Ok(answer) => {
                    self.is_away.store(false, Relaxed);
                    return Ok(answer);
                }
                Err(failure) => failure,
            };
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
                _ => {
                    self.is_away.store(true, Relaxed);
                    self.idle.lock().iter_mut().for_each(|line| line.link = None);
                }
            }
            return Err(blame(&self.dialer, failure));
        }
    }

    fn attempt(
        &self,
        kept: &mut Option<Link>,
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
        let mut link = kept.take().map_or_else(|| self.connect(manner), Ok)?;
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
        *kept = Some(link);
        Ok(answer)
    }

    fn connect(&self, manner: Manner) -> Result<Link, Failure> {
        let patience = if self.is_away.load(Relaxed) { BRIEFLY } else { manner.patience };
        let link = self.dialer.dial(Manner { patience, ..manner })?;
        if !link.terms.premises.is_same(&self.premises) {
            return Err(self.dialer.refusal("it now has another warehouse; connect again"));
        }
        Ok(link)
    }
}
