//! The end of a file, which describes the rest.

use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use orc_rust::proto::{CalendarKind, Footer, Metadata, PostScript, StripeStatistics};
use prost::Message;

use super::input::decode_message;
use crate::compression::Codec;
use crate::error::{Result, corrupt, unsupported};
use crate::schema::Node;
use crate::{MAGIC, Source};

/// Enough for the whole tail of most files, and for all of a small one.
const FIRST_READ_BYTES: u64 = 16 << 10;
const JAVA_WRITER_ID: u32 = 0;

pub(super) struct Tail {
    file: File,
    pub codec: Codec,
    pub footer: Footer,
    pub writer_version: u32,
    pub root: Node,
    pub schema: SchemaRef,
    pub rows: u64,
    stored_stripe_statistics: Bytes,
    stripe_statistics: OnceLock<Vec<StripeStatistics>>,
}

impl Tail {
    pub(super) fn read(source: Arc<dyn Source>) -> Result<Self> {
        let file = File::open(source)?;
        let (postscript, footer_end) = file.postscript()?;
        if let [major @ (1..), minor, ..] = postscript.version[..] {
            return Err(unsupported(format!("format version {major}.{minor}")));
        }
        let codec = Codec::of(&postscript)?;

        let too_long = || corrupt("the footer is longer than the file");
        let footer_start =
            footer_end.checked_sub(postscript.footer_length()).ok_or_else(too_long)?;
        let start = footer_start.checked_sub(postscript.metadata_length()).ok_or_else(too_long)?;
        let mut stored = file.fetch(start..footer_end)?;
        let stored_stripe_statistics = stored.split_to((footer_start - start) as usize);
        let footer: Footer = decode_message(stored, codec, "the footer")?;
        if footer.encryption.as_ref().is_some_and(|encryption| !encryption.variants.is_empty()) {
            return Err(unsupported("encrypted columns"));
        }

        let root = Node::from_types(&footer.types)?;
        Ok(Self {
            file,
            codec,
            writer_version: postscript.writer_version(),
            schema: Arc::new(root.arrow_schema()),
            root,
            rows: check_stripes(&footer, start)?,
            footer,
            stored_stripe_statistics,
            stripe_statistics: OnceLock::new(),
        })
    }

    pub(super) fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        self.file.fetch(range)
    }

    /// As [`fetch`](Self::fetch), with one call of the source.
    pub(super) fn fetch_all(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let is_unread = |range: &Range<u64>| !range.is_empty() && range.start < self.file.kept_from;
        let unread = Vec::from_iter(ranges.iter().filter(|range| is_unread(range)).cloned());
        let mut read = self.file.source.read_ranges(&unread)?.into_iter();
        let bytes = |range: &Range<u64>| match is_unread(range) {
            true => exactly(read.next().unwrap_or_default(), range),
            false => self.fetch(range.clone()),
        };
        ranges.iter().map(bytes).collect()
    }

    pub(super) fn is_from_java(&self) -> bool {
        self.footer.writer() == JAVA_WRITER_ID
    }

    pub(super) fn has_hybrid_calendar(&self) -> bool {
        self.footer.calendar() == CalendarKind::JulianGregorian
    }

    /// One entry for each stripe, or none. Rows can be read without these, so damage to them only
    /// costs the chance to skip stripes.
    pub(super) fn stripe_statistics(&self) -> &[StripeStatistics] {
        self.stripe_statistics.get_or_init(|| {
            let stored = self.stored_stripe_statistics.clone();
            match decode_message(stored, self.codec, "the stripe statistics") {
                Ok(Metadata { stripe_stats })
                    if stripe_stats.len() == self.footer.stripes.len() =>
                {
                    stripe_stats
                }
                _ => Vec::new(),
            }
        })
    }
}

/// Returns the number of rows. Stripes may have padding or old footers between them.
fn check_stripes(footer: &Footer, content_end: u64) -> Result<u64> {
    let mut rows = 0u64;
    for stripe in &footer.stripes {
        let parts = [stripe.index_length(), stripe.data_length(), stripe.footer_length()];
        if parts.into_iter().fold(stripe.offset(), u64::saturating_add) > content_end {
            return Err(corrupt("a stripe lies outside the file"));
        }
        rows = rows.saturating_add(stripe.number_of_rows());
    }
    if rows != footer.number_of_rows() {
        return Err(corrupt("the rows of the stripes do not add up to the rows of the file"));
    }
    Ok(rows)
}

/// A source whose last bytes are kept, so that a small file takes one read in all.
struct File {
    source: Arc<dyn Source>,
    kept_from: u64,
    kept: Bytes,
}

impl File {
    fn open(source: Arc<dyn Source>) -> Result<Self> {
        let size = source.size();
        let kept_from = size.saturating_sub(FIRST_READ_BYTES);
        Ok(Self { kept: read_exactly(&*source, kept_from..size)?, kept_from, source })
    }

    fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        match range.start.checked_sub(self.kept_from) {
            Some(start) => Ok(self.kept.read(start..range.end - self.kept_from)?),
            None => read_exactly(&*self.source, range),
        }
    }

    /// The postscript and where it starts.
    fn postscript(&self) -> Result<(PostScript, u64)> {
        let missing = || corrupt("it does not end with a postscript");
        let (&length, rest) = self.kept.split_last().ok_or_else(missing)?;
        let start = rest.len().checked_sub(length.into()).ok_or_else(missing)?;
        let postscript = PostScript::decode(&rest[start..]).map_err(|_| missing())?;
        let is_orc = match &postscript.magic {
            Some(magic) => magic == MAGIC,
            // Hive 0.11 put it only at the start, where a file that was cut short has it too.
            None => {
                matches!(postscript.version[..], [] | [0, 11])
                    && Codec::of(&postscript).is_ok()
                    && start >= MAGIC.len()
                    && self.fetch(0..MAGIC.len() as u64)? == MAGIC
            }
        };
        if !is_orc || postscript.footer_length.is_none() {
            return Err(missing());
        }
        Ok((postscript, self.kept_from + start as u64))
    }
}

fn read_exactly(source: &dyn Source, range: Range<u64>) -> Result<Bytes> {
    if range.is_empty() {
        return Ok(Bytes::new());
    }
    exactly(source.read(range.clone())?, &range)
}

fn exactly(bytes: Bytes, range: &Range<u64>) -> Result<Bytes> {
    if bytes.len() as u64 != range.end - range.start {
        let message = format!("a read of bytes {range:?} returned {}", bytes.len());
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, message).into());
    }
    Ok(bytes)
}
