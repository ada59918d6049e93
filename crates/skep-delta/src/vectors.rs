//! Deletion vectors. Those of one version share a file, whose UUID is half the log's id and the version.
//! So an attempt that was stopped is overwritten by the next, and a file's name tells its age.

use bytes::Bytes;
use roaring::RoaringTreemap;
use skep_core::{ErrorKind, Result, error};
use skep_layout::DELTA_VECTORS_DIR;
use uuid::Uuid;

use crate::actions::Descriptor;
use crate::log_dir::Log;

const FILE_FORMAT: u8 = 1;
const MAGIC: u32 = 1_681_511_377;
const RELATIVE_PATH: &str = "u";

fn file_of(id: Uuid) -> String {
    format!("{DELTA_VECTORS_DIR}/deletion_vector_{id}.bin")
}

/// The version that wrote a file. `None` if it is not named as a file of vectors.
pub(crate) fn version_of(file: &str) -> Option<u64> {
    let (_, id) = file.strip_suffix(".bin")?.split_once("/deletion_vector_")?;
    Some(Uuid::parse_str(id).ok()?.as_u64_pair().1)
}

/// A vector as it is stored, between its size and its checksum.
pub(crate) fn encode(mut positions: RoaringTreemap) -> Result<Vec<u8>> {
    let mut bytes = MAGIC.to_le_bytes().to_vec();
    positions.optimize();
    positions.serialize_into(&mut bytes)?;
    Ok(bytes)
}

fn framed(vector: &[u8]) -> Vec<u8> {
    let (size, checksum) = (vector.len() as u32, crc32fast::hash(vector));
    [&size.to_be_bytes(), vector, &checksum.to_be_bytes()].concat()
}

/// The file that a version's new vectors are gathered for.
pub(crate) struct VectorFile {
    id: Uuid,
    bytes: Vec<u8>,
}

impl VectorFile {
    pub(crate) fn new(log_id: Uuid, version: u64) -> Self {
        Self { id: Uuid::from_u64_pair(log_id.as_u64_pair().0, version), bytes: vec![FILE_FORMAT] }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.len() == 1
    }

    pub(crate) fn push(&mut self, vector: &[u8], cardinality: u64) -> Result<Descriptor> {
        let offset = self.bytes.len() as u32;
        self.bytes.extend(framed(vector));
        i32::try_from(self.bytes.len()).map_err(|_| {
            error!(Invalid, "its deletion vectors would pass 2 GiB; run a major compaction")
        })?;
        Ok(Descriptor {
            storage_type: RELATIVE_PATH.into(),
            path_or_inline_dv: format!("{DELTA_VECTORS_DIR}{}", z85::encode(self.id.as_bytes())),
            offset: Some(offset),
            size_in_bytes: vector.len() as u32,
            cardinality,
        })
    }

    pub(crate) fn write(&self, log: &Log) -> Result<()> {
        let file = file_of(self.id);
        log.create_dir(DELTA_VECTORS_DIR)?;
        log.remove(&file)?;
        log.dir.write_file(&file, &self.bytes)?;
        log.sync(DELTA_VECTORS_DIR)
    }
}

impl Descriptor {
    /// The path of its file within the table's directory, if Skep can have written it.
    pub(crate) fn file(&self) -> Option<String> {
        let id = self.path_or_inline_dv.strip_prefix(DELTA_VECTORS_DIR)?;
        let id = z85::decode(Some(id).filter(|id| id.len() == 20 && id.is_ascii())?).ok()?;
        Uuid::from_slice(&id).ok().map(file_of)
    }

    /// The vector as [`encode`] gave it. `None` if it is missing or damaged.
    pub(crate) fn read(&self, log: &Log) -> Result<Option<Bytes>> {
        let Some((file, offset)) = self.file().zip(self.offset) else { return Ok(None) };
        let (start, size) = (u64::from(offset), self.size_in_bytes as usize);
        let read =
            log.dir.storage().open(&log.dir.path_of(&file)).and_then(|file| {
                Ok((file.read(0..1)?, file.read(start..start + size as u64 + 8)?))
            });
        match read {
            Ok((format, stored)) => {
                let vector = stored.slice(4..4 + size);
                Ok((*format == [FILE_FORMAT] && stored == framed(&vector)).then_some(vector))
            }
            Err(error) if matches!(error.kind(), ErrorKind::Io | ErrorKind::Interrupted) => {
                Err(error)
            }
            Err(_) => Ok(None),
        }
    }
}
