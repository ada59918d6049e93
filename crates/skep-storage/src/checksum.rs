//! A CRC-32 for each fixed-size block of a file, kept in the manifest and checked on every read.
//!
//! Checking here covers every byte of both file formats, footers included, before a decoder sees
//! it. A read is widened to whole blocks, so its cost follows what is read and not the file's size.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use skep_core::{
    BlockChecksums, Error, ErrorKind, FileEntry, ReadFile, Result, Storage, WriteFile, bail, error,
    interrupt,
};

const BLOCK_SIZE: usize = 64 * 1024;

type Create = Box<dyn FnOnce() -> Result<Box<dyn WriteFile>> + Send>;

/// Writes a new file and works out its checksums on the way.
pub struct ChecksumWriter {
    file: Option<Box<dyn WriteFile>>,
    /// Makes `file` when it is first needed.
    create: Option<Create>,
    /// The start of the block being filled. Holding it back also batches small writes.
    partial: Vec<u8>,
    checksums: BlockChecksums,
}

impl ChecksumWriter {
    /// Creates the file, which must not exist.
    pub fn create(storage: &dyn Storage, path: &str) -> Result<Self> {
        Ok(Self::new(Some(storage.create(path)?), None))
    }

    /// One that calls `create` only once it has a block to write, or is finished as a file.
    pub fn deferred(create: impl FnOnce() -> Result<Box<dyn WriteFile>> + Send + 'static) -> Self {
        Self::new(None, Some(Box::new(create)))
    }

    fn new(file: Option<Box<dyn WriteFile>>, create: Option<Create>) -> Self {
        let checksums =
            BlockChecksums { size: 0, block_size: BLOCK_SIZE as u32, blocks: Vec::new() };
        Self { file, create, partial: Vec::new(), checksums }
    }

    fn count(&mut self, bytes: &[u8]) {
        self.checksums.blocks.extend(bytes.chunks(BLOCK_SIZE).map(crc32fast::hash));
        self.checksums.size += bytes.len() as u64;
    }

    fn write_blocks(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.count(bytes);
        if let Some(create) = self.create.take() {
            self.file = Some(create()?);
        }
        self.file.as_mut().ok_or_else(not_created)?.write_all(bytes)
    }

    fn write_partial(&mut self) -> io::Result<()> {
        let mut block = std::mem::take(&mut self.partial);
        self.write_blocks(&block)?;
        block.clear();
        self.partial = block;
        Ok(())
    }

    /// Ends a deferred file of up to `room` bytes without creating it, and returns them. Any other is
    /// [finished](Self::finish).
    pub fn finish_or_keep(mut self, room: u64) -> Result<(BlockChecksums, Option<Arc<[u8]>>)> {
        if self.create.is_none() || self.partial.len() as u64 > room {
            return Ok((self.finish()?, None));
        }
        let redo = Arc::from(self.partial.as_slice());
        self.count(&redo);
        Ok((self.checksums, Some(redo)))
    }

    /// Makes the file's bytes durable.
    pub fn finish(mut self) -> Result<BlockChecksums> {
        self.write_partial()?;
        self.file.ok_or_else(not_created)?.finish()?;
        Ok(self.checksums)
    }
}

fn not_created() -> Error {
    error!(Io, "a file could not be created")
}

impl Write for ChecksumWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.partial.is_empty() && bytes.len() >= BLOCK_SIZE {
            let whole = bytes.len() - bytes.len() % BLOCK_SIZE;
            return self.write_blocks(&bytes[..whole]).map(|()| whole);
        }
        let taken = bytes.len().min(BLOCK_SIZE - self.partial.len());
        self.partial.extend_from_slice(&bytes[..taken]);
        if self.partial.len() == BLOCK_SIZE {
            self.write_partial()?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Reads all of a file that another program wrote, and works out its checksums.
pub fn checksums_of(file: &dyn ReadFile) -> Result<BlockChecksums> {
    const PIECE: usize = 64 * BLOCK_SIZE;
    let (size, mut blocks) = (file.size(), Vec::new());
    for start in (0..size).step_by(PIECE) {
        interrupt::check()?;
        let piece = file.read(start..size.min(start + PIECE as u64))?;
        blocks.extend(piece.chunks(BLOCK_SIZE).map(crc32fast::hash));
    }
    Ok(BlockChecksums { size, block_size: BLOCK_SIZE as u32, blocks })
}

/// Opens the bytes that a manifest entry stands for: its redo, or else the file at `path`.
pub fn open_entry(
    storage: &dyn Storage,
    path: &str,
    entry: &FileEntry,
) -> Result<Arc<dyn ReadFile>> {
    match &entry.redo {
        Some(redo) => Ok(open_redo(path, redo)),
        None => open_checked(storage, path, &entry.checksums),
    }
}

/// Reads a file's redo, for which its record's checksum vouches.
pub fn open_redo(path: &str, redo: &Arc<[u8]>) -> Arc<dyn ReadFile> {
    Arc::new(SmallFile { bytes: Bytes::from_owner(redo.clone()), path: path.into() })
}

/// Opens a committed file. It is `Damaged` if it is missing, has another size, or later turns out
/// to have an altered block.
pub fn open_checked(
    storage: &dyn Storage,
    path: &str,
    checksums: &BlockChecksums,
) -> Result<Arc<dyn ReadFile>> {
    if *checksums == BlockChecksums::GIVEN_UP {
        bail!(Damaged, "{path} is missing, and has been given up");
    }
    let file = storage.open_sized(path, checksums.size).map_err(|error| as_damage(path, error))?;
    if file.size() != checksums.size {
        bail!(Damaged, "{path} has {} bytes, but {} were committed", file.size(), checksums.size);
    }
    let block_size = u64::from(checksums.block_size);
    if block_size == 0 || checksums.size.div_ceil(block_size) != checksums.blocks.len() as u64 {
        bail!(Damaged, "the checksums recorded for {path} do not fit its size");
    }
    let checked =
        CheckedFile { file, path: path.into(), block_size, blocks: checksums.blocks.clone() };
    // A small file is read once, not once for its footer and again for each column.
    if checked.blocks.len() <= 1 {
        return Ok(Arc::new(SmallFile {
            bytes: checked.read(0..checksums.size)?,
            path: checked.path,
        }));
    }
    Ok(Arc::new(checked))
}

/// A committed file may neither go nor change.
fn as_damage(path: &str, error: Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => error!(Damaged, "{path} is missing"),
        ErrorKind::Conflict => error!(Damaged, "{error}"),
        _ => error,
    }
}

fn check_range(path: &str, size: u64, range: &Range<u64>) -> Result<()> {
    if range.start > range.end || range.end > size {
        bail!(Damaged, "{path} ends before byte {}", range.end);
    }
    Ok(())
}

struct CheckedFile {
    file: Arc<dyn ReadFile>,
    path: String,
    block_size: u64,
    blocks: Vec<u32>,
}

impl CheckedFile {
    fn whole_blocks(&self, range: &Range<u64>) -> Result<Range<u64>> {
        check_range(&self.path, self.size(), range)?;
        let end = range.end.next_multiple_of(self.block_size).min(self.size());
        Ok(range.start - range.start % self.block_size..end)
    }

    /// Checks the blocks that hold a range, and cuts it out of them.
    fn verified(&self, range: &Range<u64>, bytes: Bytes) -> Result<Bytes> {
        let first = range.start / self.block_size;
        let start = first * self.block_size;
        let expected = self.blocks.iter().zip(0u64..).skip(first as usize);
        for (block, (checksum, index)) in bytes.chunks(self.block_size as usize).zip(expected) {
            if crc32fast::hash(block) != *checksum {
                bail!(
                    Damaged,
                    "{} fails its checksum in the block at byte {}",
                    self.path,
                    index * self.block_size
                );
            }
        }
        Ok(bytes.slice((range.start - start) as usize..(range.end - start) as usize))
    }
}

impl ReadFile for CheckedFile {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let bytes = self.file.read(self.whole_blocks(&range)?);
        self.verified(&range, bytes.map_err(|error| as_damage(&self.path, error))?)
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let blocks =
            ranges.iter().map(|range| self.whole_blocks(range)).collect::<Result<Vec<_>>>()?;
        let all = self.file.read_ranges(&blocks).map_err(|error| as_damage(&self.path, error))?;
        ranges.iter().zip(all).map(|(range, bytes)| self.verified(range, bytes)).collect()
    }
}

struct SmallFile {
    bytes: Bytes,
    path: String,
}

impl ReadFile for SmallFile {
    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        check_range(&self.path, self.size(), &range)?;
        Ok(self.bytes.slice(range.start as usize..range.end as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::LocalStorage;

    fn written(
        dir: &tempfile::TempDir,
        len: usize,
        piece: usize,
    ) -> (String, Vec<u8>, BlockChecksums) {
        let path = format!("{}/{len}-{piece}", dir.path().display());
        let bytes: Vec<u8> = (0..len).map(|index| (index * 31 % 251) as u8).collect();
        let mut writer = ChecksumWriter::create(&LocalStorage, &path).unwrap();
        bytes.chunks(piece).for_each(|piece| writer.write_all(piece).unwrap());
        let checksums = writer.finish().unwrap();
        (path, bytes, checksums)
    }

    #[test]
    fn any_range_reads_back_however_it_was_written() {
        let dir = tempfile::tempdir().unwrap();
        for len in [0, 1, BLOCK_SIZE, BLOCK_SIZE + 1, 3 * BLOCK_SIZE, 3 * BLOCK_SIZE + 7] {
            for piece in [1000, BLOCK_SIZE, 2 * BLOCK_SIZE + 3] {
                let (path, bytes, checksums) = written(&dir, len, piece);
                let file = open_checked(&LocalStorage, &path, &checksums).unwrap();
                for range in [0..len, len / 3..len / 2, len..len] {
                    assert_eq!(
                        file.read(range.start as u64..range.end as u64).unwrap(),
                        bytes[range]
                    );
                }
                assert_eq!(file.read(0..len as u64 + 1).unwrap_err().kind(), ErrorKind::Damaged);
            }
        }
    }

    #[test]
    fn a_flipped_bit_fails_only_the_reads_of_its_block() {
        let dir = tempfile::tempdir().unwrap();
        let (path, mut bytes, checksums) = written(&dir, 3 * BLOCK_SIZE, 5000);
        bytes[BLOCK_SIZE + 9] ^= 1;
        std::fs::write(&path, bytes).unwrap();
        let file = open_checked(&LocalStorage, &path, &checksums).unwrap();
        assert!(file.read(0..BLOCK_SIZE as u64).is_ok());
        let error = file.read(0..BLOCK_SIZE as u64 + 1).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("{path} fails its checksum in the block at byte 65536")
        );
    }
}
