use std::panic::Location;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

/// Milliseconds since 1970-01-01 UTC, or a span of them.
pub type Millis = u64;

/// So many microseconds after 1970-01-01 UTC, as a message writes it.
pub fn time_text(micros: i64) -> String {
    let time = arrow::temporal_conversions::timestamp_us_to_datetime(micros);
    time.map_or_else(|| format!("{micros} µs after 1970"), |time| time.to_string())
}

/// The source of time for heartbeats, history and retention.
pub trait Clock: Send + Sync {
    /// The time now. It may step backwards.
    fn now(&self) -> Millis;

    /// What stands in for the operating system's scheduler, in a simulation.
    fn scheduler(&self) -> Option<&dyn Scheduler> {
        None
    }
}

/// Runs one thread at a time in an order of its choosing, so no thread may block on another.
pub trait Scheduler {
    /// The time for deadlines.
    fn instant(&self) -> Instant;

    /// Perhaps lets other threads run.
    fn offer_turn(&self);

    /// Lets other threads run and some time pass. The caller then looks again at what it waits for.
    fn idle(&self);

    /// Whether to leave out this wait for a sync, to show that the simulation notices.
    fn skips_sync(&self, site: &'static Location<'static>) -> bool;
}

/// The operating system's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Millis {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
    }
}
