//! Finding and fetching the streams of a stripe.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use bytes::Bytes;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::{RowIndex, StripeFooter, StripeInformation};

use super::decoder::Decoder;
use super::input::{Input, decode_message};
use super::tail::Tail;
use crate::encoding::{rle_v1, rle_v2};
use crate::error::{Result, corrupt, unsupported};
use crate::schema::Node;
use crate::time::Clock;

pub(super) struct Streams<'a> {
    pub tail: &'a Tail,
    footer: StripeFooter,
    fetched: HashMap<(usize, StreamKind), Bytes>,
}

impl<'a> Streams<'a> {
    /// Fetches the streams of `columns`, with one read for each stretch of adjacent ones.
    pub(super) fn fetch(
        tail: &'a Tail,
        stripe: &StripeInformation,
        columns: &HashSet<usize>,
        with_row_index: bool,
    ) -> Result<Self> {
        let footer_start = stripe.offset() + stripe.index_length() + stripe.data_length();
        let stored = tail.fetch(footer_start..footer_start + stripe.footer_length())?;
        let footer: StripeFooter = decode_message(stored, tail.codec, "a stripe footer")?;

        let mut wanted: Vec<(_, Range<u64>)> = Vec::new();
        let mut end = stripe.offset();
        for stream in &footer.streams {
            let start = end;
            end = start.saturating_add(stream.length());
            if end > footer_start {
                return Err(corrupt("a stream lies outside its stripe"));
            }
            let Ok(kind) = StreamKind::try_from(stream.kind.unwrap_or_default()) else { continue };
            let is_needed = match kind {
                StreamKind::Present | StreamKind::Data | StreamKind::Length => true,
                StreamKind::DictionaryData | StreamKind::Secondary => true,
                StreamKind::RowIndex => with_row_index,
                _ => false,
            };
            let column = stream.column() as usize;
            if is_needed && columns.contains(&column) {
                wanted.push(((column, kind), start..end));
            }
        }

        let mut fetched = HashMap::new();
        let stretches = wanted.chunk_by(|(_, a), (_, b)| a.end == b.start);
        let ranges =
            Vec::from_iter(stretches.clone().map(|it| it[0].1.start..it[it.len() - 1].1.end));
        for (adjacent, mut bytes) in stretches.zip(tail.fetch_all(&ranges)?) {
            for (key, range) in adjacent {
                fetched.insert(*key, bytes.split_to((range.end - range.start) as usize));
            }
        }
        Ok(Self { tail, footer, fetched })
    }

    /// Writers leave out streams that would be empty.
    pub(super) fn input(&self, node: &Node, kind: StreamKind) -> Input {
        Input::new(self.fetched.get(&(node.id, kind)).cloned().unwrap_or_default(), self.tail.codec)
    }

    pub(super) fn has(&self, node: &Node, kind: StreamKind) -> bool {
        self.fetched.contains_key(&(node.id, kind))
    }

    pub(super) fn integers<const SIGNED: bool>(
        &self,
        node: &Node,
        kind: StreamKind,
    ) -> Result<Decoder<i64>> {
        let decode_run = match self.encoding(node)? {
            Encoding::Direct | Encoding::Dictionary => rle_v1::decode_run::<SIGNED>,
            Encoding::DirectV2 | Encoding::DictionaryV2 => rle_v2::decode_run::<SIGNED>,
        };
        Ok(Decoder::new(self.input(node, kind), decode_run))
    }

    /// `None` if the column has no dictionary.
    pub(super) fn dictionary_size(&self, node: &Node) -> Result<Option<usize>> {
        let has_one = matches!(self.encoding(node)?, Encoding::Dictionary | Encoding::DictionaryV2);
        Ok(has_one.then(|| self.footer.columns[node.id].dictionary_size() as usize))
    }

    fn encoding(&self, node: &Node) -> Result<Encoding> {
        let encoding = self.footer.columns.get(node.id).ok_or_else(|| corrupt("no encoding"))?;
        let code = encoding.kind.unwrap_or_default();
        Encoding::try_from(code).map_err(|_| unsupported(format!("encoding {code}")))
    }

    /// The positions at which each row group starts. Empty if the index was not fetched.
    pub(super) fn row_index(&self, node: &Node) -> Result<Vec<Vec<u64>>> {
        let Some(stored) = self.fetched.get(&(node.id, StreamKind::RowIndex)) else {
            return Ok(Vec::new());
        };
        let index: RowIndex = decode_message(stored.clone(), self.tail.codec, "a row index")?;
        Ok(index.entry.into_iter().map(|entry| entry.positions).collect())
    }

    pub(super) fn writer_clock(&self) -> Result<Clock> {
        Clock::in_zone(self.footer.writer_timezone(), self.tail.is_from_java())
    }
}
