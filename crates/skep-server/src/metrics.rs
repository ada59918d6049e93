//! What the server counts, for Prometheus.

use std::net::SocketAddr;
use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use skep_core::{ErrorKind, Result, error};
use skep_metastore::Metastore;
use skep_metastore::wire::Answer;
use skep_txn::CompactionState;

use crate::door::Refusal;

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// Past so many of a kind, only some refusals are logged, so that strangers cannot fill the log.
const ALWAYS_LOGGED: u64 = 100;

pub(crate) struct Metrics {
    requests: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram>,
    refusals: Family<Labels<1>, Counter>,
    connections: Gauge,
}

/// One of the connections that the server allows.
pub(crate) struct Seat<'a>(&'a Gauge);

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let (requests, refusals, connections) = Default::default();
        let buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.0001, 4.0, 10));
        Self { requests, durations: Family::new_with_constructor(buckets), refusals, connections }
    }

    pub(crate) fn take_seat(&self, seats: usize) -> Option<Seat<'_>> {
        let (taken, seat) = (self.connections.inc(), Seat(&self.connections));
        usize::try_from(taken).is_ok_and(|taken| taken < seats).then_some(seat)
    }

    pub(crate) fn count_request(&self, operation: &'static str, answer: &Answer, took: Duration) {
        let outcome = match &answer.outcome {
            None => "lease_lost",
            Some(Ok(_)) => "ok",
            Some(Err(error)) => match error.kind() {
                ErrorKind::Conflict => "conflict",
                ErrorKind::Io | ErrorKind::Damaged | ErrorKind::CommitUnknown => {
                    log::error!(operation; "{error}");
                    "failed"
                }
                _ => "refused",
            },
        };
        self.requests.get_or_create(&[("operation", operation), ("outcome", outcome)]).inc();
        self.durations.get_or_create(&[("operation", operation)]).observe(took.as_secs_f64());
    }

    pub(crate) fn count_refusal(&self, refusal: Refusal, peer: SocketAddr) {
        let reason = refusal.label();
        let count = self.refusals.get_or_create(&[("reason", reason)]).inc() + 1;
        if count <= ALWAYS_LOGGED || count.is_power_of_two() {
            log::warn!(reason, peer:%, count; "refused a connection");
        }
    }

    pub(crate) fn render(&self, metastore: &Metastore) -> Result<String> {
        let mut registry = Registry::with_prefix("skep");
        registry.register("requests", "Requests answered", self.requests.clone());
        registry.register("request_duration_seconds", "Time to answer", self.durations.clone());
        registry.register("refused_connections", "Connections refused", self.refusals.clone());
        registry.register("connections", "Connections of clients", self.connections.clone());
        let (txns, compactions) = (metastore.transactions()?, metastore.compactions()?);
        let aborted = txns.iter().filter(|txn| txn.aborted.is_some()).count();
        let in_state = |state| compactions.iter().filter(|it| it.state == state).count();
        let behind = metastore.logged_tables()?.iter().filter(|it| it.is_behind).count();
        for (name, help, value) in [
            ("leases", "Clients that hold a lease", metastore.leases_held()?),
            ("open_transactions", "Open transactions", txns.len() - aborted),
            ("aborted_transactions", "Aborted transactions whose files may be left", aborted),
            ("queued_compactions", "Compactions that wait", in_state(CompactionState::Initiated)),
            ("running_compactions", "Compactions that run", in_state(CompactionState::Working)),
            (
                "failed_compactions",
                "Failed compactions on record",
                in_state(CompactionState::Failed),
            ),
            ("delta_logs_behind", "Delta logs that lack a commit", behind),
        ] {
            let gauge = <Gauge>::default();
            gauge.set(i64::try_from(value).unwrap_or(i64::MAX));
            registry.register(name, help, gauge);
        }
        let mut text = String::new();
        encode(&mut text, &registry)
            .map_err(|why| error!(Io, "cannot write the metrics: {why}"))?;
        Ok(text)
    }
}
