//! One version's file. Its first line is a `commitInfo` with a checksum of the whole, which also tells
//! Skep's entries from another writer's.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skep_core::{Millis, Result, bail};

use crate::actions::{Fingerprint, to_lines};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FirstLine {
    commit_info: CommitInfo,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CommitInfo {
    pub(crate) timestamp: Millis,
    pub(crate) operation: String,
    operation_parameters: BTreeMap<String, String>,
    engine_info: String,
    /// The table's own version, which this one shows.
    skep_version: u64,
    /// Skep's first version, if those before it are another writer's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) skep_adopted_at: Option<u64>,
    /// Of the files, the protocol and the metadata. Without it, only Skep's own checkpoint is trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) skep_fingerprint: Option<Fingerprint>,
    pub(crate) skep_checksum: u32,
}

pub(crate) struct Entry {
    pub(crate) info: CommitInfo,
    /// The other actions, one on each line.
    pub(crate) body: Bytes,
}

impl Entry {
    pub(crate) fn new(
        timestamp: Millis,
        operation: &str,
        (skep_version, skep_adopted_at): (u64, Option<u64>),
        fingerprint: Fingerprint,
        body: String,
    ) -> Result<Self> {
        let info = CommitInfo {
            timestamp,
            operation: operation.into(),
            operation_parameters: BTreeMap::new(),
            engine_info: concat!("Skep/", env!("CARGO_PKG_VERSION")).into(),
            skep_version,
            skep_adopted_at,
            skep_fingerprint: Some(fingerprint),
            skep_checksum: 0,
        };
        Self::signed(info, body.into())
    }

    fn signed(info: CommitInfo, body: Bytes) -> Result<Self> {
        let mut entry = Self { info: CommitInfo { skep_checksum: 0, ..info }, body };
        entry.info.skep_checksum = crc32fast::hash(&entry.encode()?);
        Ok(entry)
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        let first = to_lines([FirstLine { commit_info: self.info.clone() }])?;
        Ok([first.as_bytes(), &self.body].concat())
    }

    /// `None` if it is another writer's.
    pub(crate) fn decode(bytes: &Bytes) -> Result<Option<Self>> {
        let end = bytes.iter().position(|byte| *byte == b'\n').map_or(bytes.len(), |at| at + 1);
        match serde_json::from_slice::<FirstLine>(&bytes[..end]) {
            Ok(first) => {
                let entry = Self::signed(first.commit_info, bytes.slice(end..))?;
                if entry.encode()? == *bytes {
                    return Ok(Some(entry));
                }
            }
            Err(_) => {
                let first = serde_json::from_slice::<Value>(&bytes[..end]);
                if first.is_ok_and(|first| first.pointer("/commitInfo/skepChecksum").is_none()) {
                    return Ok(None);
                }
            }
        }
        bail!(Damaged, "it fails its checksum")
    }
}
