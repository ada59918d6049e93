//! Runs an iterator on a thread of its own, a few items ahead of its consumer.

use std::sync::mpsc::sync_channel;
use std::thread::{Builder, Scope};

use skep_core::{Result, error};

const ITEMS_AHEAD: usize = 4;

/// The same items, up to the first error. The thread stops once they are dropped.
pub(crate) fn ahead<'scope, T, I>(
    scope: &'scope Scope<'scope, '_>,
    items: I,
) -> Result<impl Iterator<Item = Result<T>> + Send + use<T, I>>
where
    T: Send + 'scope,
    I: Iterator<Item = Result<T>> + Send + 'scope,
{
    // The end is a message too, so that a thread that dies cannot pass for the end of the rows.
    let (sender, receiver) = sync_channel(ITEMS_AHEAD);
    Builder::new().name("skep-import".into()).spawn_scoped(scope, move || {
        for item in items.map(Some).chain([None]) {
            let is_last = !matches!(item, Some(Ok(_)));
            if sender.send(item).is_err() || is_last {
                break;
            }
        }
    })?;
    let mut receiver = Some(receiver);
    Ok(std::iter::from_fn(move || {
        let died = |_| Some(Err(error!(Invalid, "a thread of the import panicked")));
        let item = receiver.as_ref()?.recv().unwrap_or_else(died);
        receiver.take_if(|_| !matches!(item, Some(Ok(_))));
        item
    }))
}
