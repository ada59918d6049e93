//! A request is carried out once, even if the process that owns the metastore dies before it answers.
//!
//! A client numbers its calls on each of its channels. An operation that changes the store writes its
//! answer, with that number, in the same batch as the change. So whoever owns the metastore next has
//! either both or neither: a call that is sent again is answered from its receipt, or else was never
//! carried out. A channel has one call at a time, and each receipt replaces its last.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_core::{Result, error};

use crate::state::State;
use crate::store::{Key, Space, Store};
use crate::{Manager, PartitionStatus, SessionId};

/// Identifies one request of a client in another process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// The client.
    pub session: SessionId,
    /// Which of its channels.
    pub channel: u64,
    /// Which of that channel's calls.
    pub number: u64,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    call: Call,
    answer: Vec<u8>,
}

fn key(session: SessionId, channel: u64) -> Key {
    Space::Receipt.key().number(session.0).number(channel)
}

impl Manager {
    /// What this handle's call was answered, if it was carried out.
    pub fn receipt<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let Some(call) = self.call else { return Ok(None) };
        let receipt = self.enter()?.store.get::<Receipt>(key(call.session, call.channel))?;
        let answer =
            receipt.filter(|it| it.call == call).map(|it| postcard::from_bytes(&it.answer));
        answer
            .transpose()
            .map_err(|why| error!(Damaged, "a receipt in the metastore cannot be read: {why}"))
    }

    /// An idle client's receipt would keep the bounds and the redo of files that are long gone, and with
    /// them values that were erased. A Worker gets its files' entries from its snapshot.
    pub(crate) fn fit_for_receipt(&self, mut status: PartitionStatus) -> PartitionStatus {
        if self.call.is_some() {
            let dirs = status.snapshot.partitions.iter_mut().flat_map(|it| &mut it.dirs);
            dirs.flat_map(|dir| &mut Arc::make_mut(dir).files)
                .for_each(|it| (it.bounds, it.redo) = Default::default());
        }
        status
    }

    /// Adds the answer to the batch, if that changes anything.
    pub(crate) fn keep_receipt(&self, state: &mut State, answer: &impl Serialize) {
        let Some(call) = self.call.filter(|_| state.store.has_changes()) else { return };
        // An answer that cannot be encoded could not be sent either. Its receipt then fails to decode.
        let answer = postcard::to_stdvec(answer).unwrap_or_default();
        state.receipts.insert((call.session, call.channel));
        state.store.put(key(call.session, call.channel), &Receipt { call, answer });
    }
}

/// The channels that have receipts.
pub(crate) fn load(store: &Store) -> Result<impl Iterator<Item = (SessionId, u64)> + use<>> {
    Ok(store
        .scan::<Receipt>(Space::Receipt.key())?
        .into_iter()
        .map(|it| (it.call.session, it.call.channel)))
}

impl State {
    pub(crate) fn forget_receipts(&mut self, session: SessionId) {
        for (_, channel) in self.receipts.extract_if((session, 0)..=(session, u64::MAX), |_| true) {
            self.store.remove(key(session, channel));
        }
    }
}
