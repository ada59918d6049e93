//! Compresses the pages of one column of a row group, and describes them for the footer.

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, EncodingMask, PageType};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::packing::varint;

/// A smaller page says little about those after it.
const LEAST_TELLING_BYTES: usize = 512;

/// The codecs that are applied here.
pub(super) enum Compressor {
    None,
    Snappy(Box<snap::raw::Encoder>),
    Zstd(i32),
}

impl Compressor {
    pub(super) fn of(compression: Compression) -> Option<Self> {
        match compression {
            Compression::UNCOMPRESSED => Some(Self::None),
            Compression::SNAPPY => Some(Self::Snappy(snap::raw::Encoder::new().into())),
            Compression::ZSTD(level) => Some(Self::Zstd(level.compression_level())),
            _ => None,
        }
    }

    fn compress(&mut self, page: &[u8]) -> Result<Bytes> {
        Ok(Bytes::from(match self {
            Self::None => page.to_vec(),
            Self::Snappy(snappy) => snappy.compress_vec(page)?,
            Self::Zstd(level) => zstd::bulk::compress(page, *level)?,
        }))
    }
}

/// A Snappy block of one literal, which is as fast to write and to read as a copy.
fn snappy_literal(page: &[u8]) -> Bytes {
    const LENGTH_IN_4_BYTES: u8 = 63 << 2;
    let mut block = Vec::with_capacity(page.len() + 10);
    varint(page.len() as u64, &mut block);
    if let Some(length) = page.len().checked_sub(1) {
        block.push(LENGTH_IN_4_BYTES);
        block.extend_from_slice(&(length as u32).to_le_bytes());
        block.extend_from_slice(page);
    }
    block.into()
}

pub(super) struct Chunk<'a> {
    compressor: &'a mut Compressor,
    /// Set once a packed page has shown that Snappy saves too little to be worth its time.
    is_dense: bool,
    dictionary: Option<CompressedPage>,
    pages: Vec<CompressedPage>,
    /// `None` if the file has no index of pages.
    bounds: Option<ColumnIndexBuilder>,
}

impl<'a> Chunk<'a> {
    pub(super) fn new(compressor: &'a mut Compressor, bounds: Option<ColumnIndexBuilder>) -> Self {
        Self { compressor, is_dense: false, dictionary: None, pages: Vec::new(), bounds }
    }

    pub(super) fn add_page(
        &mut self,
        page: &[u8],
        rows: usize,
        encoding: Encoding,
        statistics: impl FnOnce() -> Statistics,
    ) -> Result<()> {
        let is_packed =
            encoding != Encoding::PLAIN && matches!(self.compressor, Compressor::Snappy(_));
        let buf = if is_packed && self.is_dense {
            snappy_literal(page)
        } else {
            self.compressor.compress(page)?
        };
        self.is_dense |=
            is_packed && page.len() >= LEAST_TELLING_BYTES && buf.len() > page.len() / 2;
        let compressed = Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages.push(CompressedPage::new(compressed, page.len()));
        if let Some(bounds) = &mut self.bounds {
            let known = statistics();
            let [min, max] = [known.min_bytes_opt(), known.max_bytes_opt()];
            let nulls = known.null_count_opt().unwrap_or(0) as i64;
            let owned = |bound: Option<&[u8]>| bound.unwrap_or_default().to_vec();
            bounds.append(min.is_none(), owned(min), owned(max), nulls);
        }
        Ok(())
    }

    pub(super) fn set_dictionary(&mut self, page: &[u8], values: usize) -> Result<()> {
        let compressed = Page::DictionaryPage {
            buf: self.compressor.compress(page)?,
            num_values: values as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        self.dictionary = Some(CompressedPage::new(compressed, page.len()));
        Ok(())
    }

    pub(super) fn finish(
        self,
        column: ColumnDescPtr,
        compression: Compression,
        statistics: Statistics,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        let size =
            self.dictionary.iter().chain(&self.pages).map(|page| page.data().len() + 32).sum();
        let mut bytes = TrackedWrite::new(Vec::with_capacity(size));
        let (mut writer, mut places) =
            (SerializedPageWriter::new(&mut bytes), OffsetIndexBuilder::new());
        let (mut kinds, mut rows, mut uncompressed) = (Vec::<PageEncodingStats>::new(), 0, 0);
        let (dictionary_offset, mut data_offset) = (self.dictionary.as_ref().map(|_| 0), None);
        for page in self.dictionary.into_iter().chain(self.pages) {
            let (page_type, encoding) = (page.page_type(), page.encoding());
            match kinds.last_mut().filter(|it| (it.page_type, it.encoding) == (page_type, encoding))
            {
                Some(kind) => kind.count += 1,
                None => kinds.push(PageEncodingStats { page_type, encoding, count: 1 }),
            }
            let written = writer.write_page(page)?;
            uncompressed += written.uncompressed_size as i64;
            if page_type == PageType::DATA_PAGE {
                data_offset.get_or_insert(written.offset as i64);
                places
                    .append_offset_and_size(written.offset as i64, written.compressed_size as i32);
                places.append_row_count(written.num_values.into());
                rows += u64::from(written.num_values);
            }
        }
        let bytes = Bytes::from(bytes.into_inner()?);
        let encodings = kinds.iter().map(|kind| &kind.encoding).chain([&Encoding::RLE]);
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(compression)
            .set_encodings_mask(EncodingMask::new_from_encodings(encodings))
            .set_page_encoding_stats(kinds)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed)
            .set_num_values(rows as i64)
            .set_data_page_offset(
                data_offset.ok_or_else(|| ParquetError::General("a column has no page".into()))?,
            )
            .set_dictionary_page_offset(dictionary_offset)
            .set_statistics(statistics);
        let close = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows,
            metadata: metadata.build()?,
            bloom_filter: None,
            offset_index: self.bounds.is_some().then(|| places.build()),
            column_index: self.bounds.map(ColumnIndexBuilder::build).transpose()?,
        };
        Ok((bytes, close))
    }
}
