//! Opening a split fetches its bytes, and decodes only a filter's. So splits in S3 are opened ahead of their turn, each
//! on a thread of its own, and their round trips overlap with one another and with decoding.

use std::collections::VecDeque;
use std::thread::JoinHandle;

use skep_core::{Result, error};

use crate::{BatchIter, Split, SplitContext};

const SPLITS_FOR_EACH_READER: usize = 8;
/// Two of our own row groups.
const ROWS_FOR_EACH_READER: usize = 256 * 1024;
const MAX_SPLITS_AHEAD: usize = 64;

/// A split whose turn has come.
pub struct Opening(State);

enum State {
    Unopened(Split),
    Started(JoinHandle<Result<BatchIter>>),
}

impl Opening {
    fn start(split: Split, context: &SplitContext) -> Self {
        let (own, context) = (split.clone(), context.clone());
        let thread =
            std::thread::Builder::new().name("skep-fetch".into()).spawn(move || own.open(&context));
        Self(thread.map_or(State::Unopened(split), State::Started))
    }

    /// As [`Split::open`].
    pub fn finish(self, context: &SplitContext) -> Result<BatchIter> {
        match self.0 {
            State::Unopened(split) => split.open(context),
            State::Started(thread) => {
                thread.join().map_err(|_| error!(Invalid, "a scan's thread panicked"))?
            }
        }
    }
}

/// The splits in their order, with enough of them under way to feed so many `readers`.
pub fn open_ahead(
    splits: impl Iterator<Item = Split> + Send,
    context: SplitContext,
    readers: usize,
) -> impl Iterator<Item = Opening> + Send {
    let (mut splits, mut ahead) = (splits.fuse(), VecDeque::<(usize, Opening)>::new());
    std::iter::from_fn(move || {
        let next = match ahead.pop_front() {
            Some((_, opening)) => opening,
            None => match splits.next()? {
                split if split.is_in_s3() => Opening(State::Unopened(split)),
                split => return Some(Opening(State::Unopened(split))),
            },
        };
        while ahead.len() < MAX_SPLITS_AHEAD.min(readers * SPLITS_FOR_EACH_READER)
            && ahead.iter().map(|(rows, _)| rows).sum::<usize>() < readers * ROWS_FOR_EACH_READER
            && let Some(split) = splits.next()
        {
            ahead.push_back((split.stored_rows(), Opening::start(split, &context)));
        }
        Some(next)
    })
}
