//! The requests and errands of a client that has been admitted.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use skep_metastore::remote::Ask;
use skep_metastore::wire::{self, Answer, Letter};
use skep_metastore::{Request, Response};
use skep_txn::{CommitOutcome, Renewal};

use crate::Service;
use crate::door::{Refusal, Stream};

impl Service {
    pub(crate) fn answer_letters(&self, mut stream: Stream<'_>) -> io::Result<Option<Refusal>> {
        while !self.is_stopping.load(SeqCst) {
            let frame = match wire::receive(&mut stream, self.settings.max_message) {
                Err(cause) if cause.kind() == io::ErrorKind::InvalidData => Vec::new(),
                frame => frame?,
            };
            let Ok(Letter { call, is_repeat, request, lease: Some(lease) }) = wire::decode(&frame)
            else {
                return Ok(Some(Refusal::Message));
            };
            drop(frame);
            let started = Instant::now();
            let (operation, answer) = match request {
                Ask::<Request>::Request(request) => {
                    let lease = Some(Renewal { length: self.terms.lease, ..lease });
                    (request.operation(), self.relay(Letter { call, is_repeat, request, lease }))
                }
                Ask::Errand(errand) => {
                    ("errand", self.connection.run_errand(errand).map(Response::Heartbeat).into())
                }
            };
            if self.is_closed.load(SeqCst) {
                break;
            }
            self.metrics.count_request(operation, &answer, started.elapsed());
            wire::send(stream.get_mut(), &answer.to_frame()?)?;
        }
        Ok(None)
    }

    /// Passes a letter on, and wakes the background work that a local process would.
    fn relay(&self, letter: Letter<Request>) -> Answer {
        let answer = self.connection.metastore.relay(letter);
        match &answer.outcome {
            Some(Ok(Response::Commit(CommitOutcome::Committed(commit)))) => {
                self.connection.publish_for_client(commit);
                self.connection.wake_upkeep();
            }
            Some(Ok(Response::Abort(_) | Response::Enqueue(_))) => self.connection.wake_upkeep(),
            _ => {}
        }
        answer
    }
}
