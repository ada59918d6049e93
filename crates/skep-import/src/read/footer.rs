//! Text without its last lines.

use std::io::{self, Read};

use skep_core::error;
use skep_text::parts::{DELIMITERS, MAX_ROW_BYTES};

use crate::input::BUFFER_BYTES;

/// Holds back so many lines, not counting empty rows, and never gives those that are last.
pub(super) struct WithoutFooter<R> {
    inner: R,
    lines: usize,
    buffer: Vec<u8>,
    /// The part of the buffer that is certain to be above the footer, and has not been given yet.
    ready: std::ops::Range<usize>,
}

impl<R: Read> WithoutFooter<R> {
    pub(super) fn new(inner: R, lines: usize) -> Self {
        Self { inner, lines, buffer: Vec::new(), ready: 0..0 }
    }

    fn footer_start(&self) -> usize {
        let is_content = |byte: &u8| !byte.is_ascii_whitespace() && !DELIMITERS.contains(byte);
        let (mut start, mut left) = (self.buffer.len() + 1, self.lines);
        for line in self.buffer.rsplit(|byte| matches!(byte, b'\n' | b'\r')) {
            start -= line.len() + 1;
            left -= usize::from(line.iter().any(is_content));
            if left == 0 {
                break;
            }
        }
        start
    }
}

impl<R: Read> Read for WithoutFooter<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.ready.is_empty() {
            self.buffer.drain(..std::mem::take(&mut self.ready).end);
            if self.buffer.len() > MAX_ROW_BYTES {
                let most = MAX_ROW_BYTES >> 20;
                return Err(error!(Invalid, "--skip-last covers over {most} MiB").into());
            }
            let wanted = BUFFER_BYTES.max(self.buffer.len()) as u64;
            if self.inner.by_ref().take(wanted).read_to_end(&mut self.buffer)? == 0 {
                return Ok(0);
            }
            self.ready = 0..self.footer_start();
        }
        let count = (&self.buffer[self.ready.clone()]).read(out)?;
        self.ready.start += count;
        Ok(count)
    }
}
