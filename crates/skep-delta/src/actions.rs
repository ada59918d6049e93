//! The actions of the Delta protocol that Skep writes, as they are spelt in JSON.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use skep_core::{Millis, Result, error};

const ESCAPED_IN_URI: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'=').remove(b'_').remove(b'-').remove(b'.');

/// By physical column name.
pub(crate) type PartitionValues = BTreeMap<String, Option<String>>;

/// One line of an entry, or one row of a checkpoint. One field is set, or none for a kind that Skep
/// does not write.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Action {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) protocol: Option<Protocol>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) meta_data: Option<Metadata>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) add: Option<Add>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) remove: Option<Remove>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Protocol {
    pub(crate) min_reader_version: u8,
    pub(crate) min_writer_version: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reader_features: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) writer_features: Option<BTreeSet<String>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) id: String,
    pub(crate) name: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) format: FileFormat,
    pub(crate) schema_string: String,
    pub(crate) partition_columns: Vec<String>,
    pub(crate) created_time: Option<Millis>,
    pub(crate) configuration: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileFormat {
    pub(crate) provider: String,
    pub(crate) options: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Add {
    pub(crate) path: String,
    pub(crate) partition_values: PartitionValues,
    pub(crate) size: u64,
    pub(crate) modification_time: Millis,
    pub(crate) data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deletion_vector: Option<Descriptor>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Remove {
    pub(crate) path: String,
    pub(crate) deletion_timestamp: Millis,
    pub(crate) data_change: bool,
    pub(crate) extended_file_metadata: Option<bool>,
    pub(crate) partition_values: Option<PartitionValues>,
    pub(crate) size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deletion_vector: Option<Descriptor>,
}

/// Where a deletion vector is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    pub(crate) storage_type: String,
    pub(crate) path_or_inline_dv: String,
    /// `None` for one that is inline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) offset: Option<u32>,
    pub(crate) size_in_bytes: u32,
    pub(crate) cardinality: u64,
}

impl Add {
    /// Its path within the table's directory. Writers differ in what they escape.
    pub(crate) fn file(&self) -> String {
        percent_decode_str(&self.path).decode_utf8_lossy().into()
    }

    pub(crate) fn removal(self, now: Millis, data_change: bool) -> Remove {
        Remove {
            path: self.path,
            deletion_timestamp: now,
            data_change,
            extended_file_metadata: Some(true),
            partition_values: Some(self.partition_values),
            size: Some(self.size),
            deletion_vector: self.deletion_vector,
        }
    }
}

/// Stands for what a version lists. It is a sum, so that the next one follows from the changes alone.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fingerprint(u32);

impl Fingerprint {
    pub(crate) fn of<'a>(files: impl IntoIterator<Item = &'a Add>) -> Result<Self> {
        let add = |sum: Self, it: &Add| sum.with(&(&it.path, it.size, &it.deletion_vector));
        files.into_iter().try_fold(Self::default(), add)
    }

    pub(crate) fn with(self, part: &impl Serialize) -> Result<Self> {
        Ok(Self(self.0.wrapping_add(crc32fast::hash(to_json(part)?.as_bytes()))))
    }

    pub(crate) fn replacing(self, old: Self, new: Self) -> Self {
        Self(self.0.wrapping_sub(old.0).wrapping_add(new.0))
    }
}

/// A path within the table's directory, as the URI by which actions name it.
pub(crate) fn uri_of(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED_IN_URI).to_string()
}

/// The actions that set these, and add and remove those files.
pub(crate) fn actions(
    protocol: Option<Protocol>,
    meta_data: Option<Metadata>,
    removes: impl IntoIterator<Item = Remove>,
    adds: impl IntoIterator<Item = Add>,
) -> impl Iterator<Item = Action> {
    let protocol = protocol.map(|it| Action { protocol: Some(it), ..Action::default() });
    let meta_data = meta_data.map(|it| Action { meta_data: Some(it), ..Action::default() });
    let removes = removes.into_iter().map(|it| Action { remove: Some(it), ..Action::default() });
    let adds = adds.into_iter().map(|it| Action { add: Some(it), ..Action::default() });
    protocol.into_iter().chain(meta_data).chain(removes).chain(adds)
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|why| error!(Io, "{why}"))
}

pub(crate) fn to_lines(actions: impl IntoIterator<Item: Serialize>) -> Result<String> {
    actions.into_iter().map(|action| Ok(to_json(&action)? + "\n")).collect()
}

pub(crate) fn from_lines(lines: &[u8]) -> Result<Vec<Action>> {
    let actions = serde_json::Deserializer::from_slice(lines).into_iter();
    actions.map(|action| action.map_err(|why| error!(Damaged, "{why}"))).collect()
}
