//! Stands in for `kernel.rs` in a build without `delta_kernel`, where no snapshot can be had.

use roaring::RoaringTreemap;
use skep_core::{Result, bail};
use skep_layout::TableDir;

use crate::actions::{Add, Descriptor, Metadata, Protocol};

pub(super) enum Snapshot {}

impl Snapshot {
    pub(super) fn load(dir: &TableDir, _version: Option<u64>) -> Result<Self> {
        bail!(
            Invalid,
            "{} holds the Delta log of another writer, and reading that needs the cargo feature \
             `delta-kernel` of `skep`",
            dir.path_of("")
        )
    }

    pub(super) fn version(&self) -> u64 {
        match *self {}
    }

    pub(super) fn description(&self) -> Result<(Protocol, Metadata)> {
        match *self {}
    }

    pub(super) fn oldest(&self) -> Result<u64> {
        match *self {}
    }

    pub(super) fn version_at(&self, _time: i64) -> Result<Option<u64>> {
        match *self {}
    }

    pub(super) fn for_each_file(&self, _visit: impl FnMut(Add) -> Result<()>) -> Result<()> {
        match *self {}
    }

    pub(super) fn vector(&self, _descriptor: &Descriptor) -> Result<RoaringTreemap> {
        match *self {}
    }
}
