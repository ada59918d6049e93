//! Keys and records. `docs/format-records.md` lists them.
//!
//! A value is a version byte, a postcard body, and a CRC-32 of the key and both. Postcard is not
//! self-describing: a change to any stored type needs a new version and a way to read the old one.
//! Even a new last variant does, or an older Skep would take it for damage.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use skep_core::{Error, Kv, KvBatch, Result, TableId, bail, error};

const RECORD_VERSION: u8 = 1;

/// The first byte of a key.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Space {
    Format = b'F',
    Counters = b'C',
    DataRoot = b'O',
    Database = b'D',
    Table = b'T',
    TableCounters = b'S',
    Write = b'W',
    Dir = b'M',
    Commit = b'V',
    DeletedRows = b'R',
    AppVersion = b'A',
    Txn = b'X',
    Pin = b'P',
    Compaction = b'Q',
    Changed = b'N',
    Note = b'L',
    Receipt = b'K',
    Lease = b'E',
    LogHead = b'H',
    LogPartition = b'G',
}

/// A key, or a prefix of keys.
pub(crate) struct Key(Vec<u8>);

impl Space {
    pub(crate) fn key(self) -> Key {
        Key(vec![self as u8])
    }

    pub(crate) fn of(self, table: TableId) -> Key {
        self.key().number(table.0)
    }
}

impl Key {
    pub(crate) fn number(mut self, number: u64) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    pub(crate) fn text(mut self, text: &str) -> Self {
        self.0.extend(text.as_bytes());
        self
    }
}

/// The key-value store, and the batch that the current operation is building.
pub(crate) struct Store {
    kv: Arc<dyn Kv>,
    batch: KvBatch,
    unencodable: Option<Error>,
}

fn checksum(key: &[u8], body: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(body);
    hasher.finalize().to_le_bytes()
}

pub(crate) fn encode(key: &[u8], record: &impl Serialize) -> Result<Vec<u8>> {
    let value = postcard::to_extend(record, vec![RECORD_VERSION]);
    let mut value = value.map_err(|why| error!(Io, "a record cannot be encoded: {why}"))?;
    value.extend(checksum(key, &value));
    Ok(value)
}

/// A record's body, once its checksum and its version have been checked.
pub(crate) fn body_of<'a>(key: &[u8], value: &'a [u8]) -> Result<&'a [u8]> {
    let name = key.escape_ascii();
    match value.split_last_chunk().filter(|(body, sum)| checksum(key, body) == **sum) {
        Some(([RECORD_VERSION, body @ ..], _)) => Ok(body),
        Some(([version, ..], _)) => bail!(
            Invalid,
            "the metastore's record {name} has version {version}, which needs a newer Skep"
        ),
        _ => bail!(Damaged, "the metastore's record {name} fails its checksum"),
    }
}

pub(crate) fn decode<T: DeserializeOwned>(key: &[u8], value: &[u8]) -> Result<T> {
    let name = key.escape_ascii();
    match postcard::take_from_bytes(body_of(key, value)?) {
        Ok((record, [])) => Ok(record),
        // Saving it again would drop what was not understood.
        Ok(_) => bail!(Damaged, "the metastore's record {name} is longer than its type"),
        Err(why) => bail!(Damaged, "the metastore's record {name} cannot be read: {why}"),
    }
}

impl Store {
    pub(crate) fn new(kv: Arc<dyn Kv>) -> Self {
        Self { kv, batch: Vec::new(), unencodable: None }
    }

    /// Reads do not see the batch being built.
    pub(crate) fn get<T: DeserializeOwned>(&self, Key(key): Key) -> Result<Option<T>> {
        self.kv.get(&key)?.map(|value| decode(&key, &value)).transpose()
    }

    pub(crate) fn scan<T: DeserializeOwned>(&self, Key(prefix): Key) -> Result<Vec<T>> {
        self.kv.scan(&prefix)?.iter().map(|(key, value)| decode(key, value)).collect()
    }

    pub(crate) fn scan_undecoded(&self, Key(prefix): Key) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        self.kv.scan(&prefix)
    }

    pub(crate) fn keys(&self, Key(prefix): Key) -> Result<Vec<Key>> {
        Ok(self.kv.scan(&prefix)?.into_iter().map(|(key, _)| Key(key)).collect())
    }

    pub(crate) fn put<T: Serialize>(&mut self, Key(key): Key, record: &T) {
        match encode(&key, record) {
            Ok(value) => self.batch.push((key, Some(value))),
            Err(error) => self.unencodable = Some(error),
        }
    }

    pub(crate) fn remove(&mut self, Key(key): Key) {
        self.batch.push((key, None));
    }

    pub(crate) fn has_changes(&self) -> bool {
        !self.batch.is_empty()
    }

    /// Writes the batch, unsynced.
    pub(crate) fn flush(&mut self) -> Result<()> {
        let batch = std::mem::take(&mut self.batch);
        match self.unencodable.take() {
            Some(error) => Err(error),
            None if batch.is_empty() => Ok(()),
            None => self.kv.write(batch),
        }
    }
}

#[cfg(test)]
mod tests {
    use skep_core::ErrorKind;

    use super::{decode, encode};

    #[test]
    fn a_record_with_more_fields_than_its_type_is_refused() {
        let value = encode(b"k", &(1_u64, 2_u64)).unwrap();
        assert_eq!(decode::<(u64, u64)>(b"k", &value), Ok((1, 2)));
        assert_eq!(decode::<(u64,)>(b"k", &value).unwrap_err().kind(), ErrorKind::Damaged);
    }
}
