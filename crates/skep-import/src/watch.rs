//! How far an import has come, and whether it is to go on.

use std::io::{self, Read};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use skep_core::Result;

/// Shared between an import and whoever shows its progress.
pub struct Watch {
    pub(crate) check: fn() -> Result<()>,
    rows: AtomicU64,
    bytes: AtomicU64,
    is_second_reading: AtomicBool,
}

impl Watch {
    /// `check` is called often, and its error ends the import.
    pub fn new(check: fn() -> Result<()>) -> Self {
        let (rows, bytes, is_second_reading) = Default::default();
        Self { check, rows, bytes, is_second_reading }
    }

    /// The rows of this reading so far.
    pub fn rows(&self) -> u64 {
        self.rows.load(Relaxed)
    }

    /// The bytes of this reading so far, as [`Input::size`](crate::Input::size) counts them.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// Whether the files are being read for the second time.
    pub fn is_second_reading(&self) -> bool {
        self.is_second_reading.load(Relaxed)
    }

    pub(crate) fn count(&self, rows: usize, bytes: u64) -> Result<()> {
        self.rows.fetch_add(rows as u64, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
        (self.check)()
    }

    pub(crate) fn start_again(&self) {
        self.is_second_reading.store(true, Relaxed);
        self.rows.store(0, Relaxed);
        self.bytes.store(0, Relaxed);
    }
}

/// Counts the bytes that are read through it, and fails once the import is to stop.
pub(crate) struct Watched<'a, R>(pub(crate) R, pub(crate) &'a Watch);

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.count(0, count as u64)?;
        Ok(count)
    }
}
