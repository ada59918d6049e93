//! Output that may be gzipped.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

/// The encoder writes to memory, since one that is dropped ends its stream, and a failed export would
/// then look whole.
pub(super) struct MaybeGzip<W> {
    encoder: Option<GzEncoder<Vec<u8>>>,
    out: W,
}

impl<W: Write> MaybeGzip<W> {
    pub(super) fn new(out: W, is_gzipped: bool) -> Self {
        Self {
            encoder: is_gzipped.then(|| GzEncoder::new(Vec::new(), Compression::default())),
            out,
        }
    }

    pub(super) fn finish(mut self) -> io::Result<W> {
        if let Some(encoder) = self.encoder {
            self.out.write_all(&encoder.finish()?)?;
        }
        self.out.flush().map(|()| self.out)
    }
}

impl<W: Write> Write for MaybeGzip<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(encoder) = &mut self.encoder else { return self.out.write(bytes) };
        let count = encoder.write(bytes)?;
        self.out.write_all(&std::mem::take(encoder.get_mut())).map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
