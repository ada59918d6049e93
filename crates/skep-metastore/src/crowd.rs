//! The connections of a listening socket, each with a thread of its own.
//!
//! Anyone can connect, and takes a thread and a descriptor before it has shown who it is. So there are
//! only so many such *strangers*, and a new one turns out the oldest.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::net::Shutdown;

use crate::os::Private;

const LEAST_GREETING_WAIT: Duration = Duration::from_millis(100);

/// One connection.
pub struct Guest<S: AsRawFd> {
    stream: Private<S>,
    accepted: Instant,
    /// Cleared by whichever comes first, its admission or its being turned out.
    is_stranger: AtomicBool,
}

impl<S: AsFd + AsRawFd> Guest<S> {
    /// Its socket.
    pub fn stream(&self) -> &S {
        &self.stream
    }

    /// Notes that it has shown who it is. `false` if it has been turned out first.
    pub fn admit(&self) -> bool {
        self.is_stranger.swap(false, SeqCst)
    }

    fn shut_down(&self, how: Shutdown) {
        let _ = rustix::net::shutdown(self.stream(), how);
    }
}

/// Ends a connection when dropped, though the crowd still holds the stream.
struct HangUp<S: AsFd + AsRawFd>(Arc<Guest<S>>);

impl<S: AsFd + AsRawFd> Drop for HangUp<S> {
    fn drop(&mut self) {
        self.0.shut_down(Shutdown::Both);
    }
}

/// The open connections, oldest first.
pub struct Crowd<S: AsRawFd> {
    guests: Vec<(Arc<Guest<S>>, JoinHandle<()>)>,
    most_strangers: usize,
}

impl<S: AsFd + AsRawFd + Send + Sync + 'static> Crowd<S> {
    /// One with no connections.
    pub fn new(most_strangers: usize) -> Self {
        Self { guests: Vec::new(), most_strangers }
    }

    /// Runs `converse` for a new connection, and then hangs up.
    pub fn add(&mut self, stream: S, converse: impl FnOnce(&Guest<S>) + Send + 'static) {
        self.make_room();
        let (stream, is_stranger) = (Private::new(stream), true.into());
        let guest = Arc::new(Guest { stream, accepted: Instant::now(), is_stranger });
        let theirs = HangUp(guest.clone());
        let thread = thread::Builder::new().name("skep-serve".into()).spawn(move || {
            let theirs = theirs;
            converse(&theirs.0);
        });
        self.guests.extend(thread.ok().map(|thread| (guest, thread)));
    }

    /// Closes the connections that have ended, and says whether any is left.
    pub fn sweep(&mut self) -> bool {
        self.guests.retain(|(_, thread)| !thread.is_finished());
        !self.guests.is_empty()
    }

    /// A client that is turned out by mistake connects again.
    fn make_room(&mut self) {
        self.sweep();
        let guests = self.guests.iter().map(|(guest, _)| guest);
        let mut strangers = guests.filter(|guest| guest.is_stranger.load(SeqCst));
        let Some(oldest) = strangers.next() else { return };
        if 1 + strangers.count() >= self.most_strangers {
            thread::sleep(LEAST_GREETING_WAIT.saturating_sub(oldest.accepted.elapsed()));
            if oldest.is_stranger.swap(false, SeqCst) {
                oldest.shut_down(Shutdown::Both);
            }
        }
    }

    /// Ends the waits for a next request. Answers can still be sent.
    pub fn stop_reading(&self) {
        self.guests.iter().for_each(|(guest, _)| guest.shut_down(Shutdown::Read));
    }

    /// Ends every connection, and returns their threads.
    pub fn hang_up(self) -> Vec<JoinHandle<()>> {
        self.guests.iter().for_each(|(guest, _)| guest.shut_down(Shutdown::Both));
        self.guests.into_iter().map(|(_, thread)| thread).collect()
    }
}
