//! Lets a host stop a long call on the thread that made it, as Ctrl-C does in Python.
//!
//! The host names a test for the length of the call. Long loops and waits [`check`] it at places
//! where failing leaves nothing behind, and never once a commit has been sent.

use std::cell::Cell;
use std::time::Duration;

use crate::{Result, bail};

/// How long a wait may go without a [`check`].
pub const POLL: Duration = Duration::from_millis(100);

type Test = fn() -> bool;

thread_local!(static IS_ASKED: Cell<Option<Test>> = const { Cell::new(None) });

/// Runs `work`, which fails with `Interrupted` soon after `is_asked` starts to say so.
pub fn watching<T>(is_asked: Test, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Test>);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_ASKED.set(self.0);
        }
    }
    let _outer = Restore(IS_ASKED.replace(Some(is_asked)));
    work()
}

/// Whether this thread can be interrupted at all.
pub fn is_watched() -> bool {
    IS_ASKED.get().is_some()
}

/// Fails if the host has asked this thread to stop.
pub fn check() -> Result<()> {
    if IS_ASKED.get().is_some_and(|is_asked| is_asked()) {
        bail!(Interrupted, "the statement was cancelled");
    }
    Ok(())
}
