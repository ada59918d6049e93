//! Text that names no encoding: UTF-8, or else Windows-1252, which is how spreadsheets save CSV.
//!
//! The two agree on ASCII, so the choice can wait for the first other byte, however late it comes.

use std::io::{self, Cursor, Read};
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs::WINDOWS_1252;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::input::Bytes;

const SAMPLE_BYTES: u64 = 64 << 10;
/// Whole words of other bytes than ASCII are in another alphabet.
const LONGEST_RUN: usize = 3;
const UNASSIGNED: [u8; 5] = [0x81, 0x8d, 0x8f, 0x90, 0x9d];

pub(crate) struct Utf8OrWestern<'a> {
    text: Bytes<'a>,
    /// Set if it is Windows-1252. `None` once the choice is made.
    verdict: Option<&'a AtomicBool>,
}

impl<'a> Utf8OrWestern<'a> {
    pub(crate) fn new(text: Bytes<'a>, is_western: &'a AtomicBool) -> Self {
        Self { text, verdict: Some(is_western) }
    }
}

impl Read for Utf8OrWestern<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        let Some(verdict) = self.verdict.take_if(|_| !buffer[..count].is_ascii()) else {
            return Ok(count);
        };
        let mut sample = buffer[..count].to_vec();
        let mut rest = std::mem::replace(&mut self.text, Box::new(io::empty()));
        rest.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        verdict.store(is_western(&sample), Ordering::Relaxed);
        self.text = Box::new(Cursor::new(sample).chain(rest));
        if verdict.load(Ordering::Relaxed) {
            let mut decoder = DecodeReaderBytesBuilder::new();
            decoder.encoding(Some(WINDOWS_1252)).bom_sniffing(false);
            let text = std::mem::replace(&mut self.text, Box::new(io::empty()));
            self.text = Box::new(decoder.build(text));
        }
        self.text.read(buffer)
    }
}

/// Anything else is left as it is, so that its first bad byte is an error with a line.
fn is_western(sample: &[u8]) -> bool {
    // UTF-8 with a damaged byte has other characters that are whole.
    sample.utf8_chunks().all(|chunk| chunk.valid().is_ascii())
        && sample.split(u8::is_ascii).all(|run| run.len() <= LONGEST_RUN)
        && !sample.iter().any(|byte| *byte == 0 || UNASSIGNED.contains(byte))
}
