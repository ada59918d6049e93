//! Writing an object: a small one in one request, and a large or a staged one as a multipart upload.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use skep_core::{ErrorKind, Result, WriteFile, bail, if_found};

use super::{ObjectService, Pending, Upload};

const FIRST_PART_BYTES: usize = 8 << 20;
/// An upload may have 10,000 parts, so they double in size after each so many.
const PARTS_OF_ONE_SIZE: usize = 2000;
const MAX_PARTS: usize = 10_000;
/// With the one being filled, these are all that a file holds in memory.
const PARTS_IN_FLIGHT: usize = 2;

pub(super) fn put(
    service: &dyn ObjectService,
    path: &str,
    bytes: Bytes,
    replaces: bool,
) -> Result<()> {
    match service.put(path, bytes.clone(), replaces) {
        // It is our own if the answer to an earlier try was lost.
        Err(taken) if taken.kind() == ErrorKind::AlreadyExists => {
            let is_ours = if_found(service.size(path))? == Some(bytes.len() as u64)
                && service.get(path, None)()?.bytes == bytes;
            if is_ours { Ok(()) } else { Err(taken) }
        }
        stored => stored,
    }
}

/// Uploads that lack only their completion.
pub(super) type Stage = Arc<Mutex<Vec<Multipart>>>;

/// An upload that is aborted unless it is completed.
pub(super) struct Multipart {
    service: Arc<dyn ObjectService>,
    pub(super) upload: Upload,
    size: u64,
    receipts: Vec<String>,
    in_flight: VecDeque<Pending<String>>,
    is_complete: bool,
}

impl Multipart {
    fn begin(service: &Arc<dyn ObjectService>, path: &str) -> Result<Self> {
        if if_found(service.size(path))?.is_some() {
            bail!(AlreadyExists, "cannot create {path}: it exists");
        }
        let (upload, service) = (service.begin_upload(path)?, service.clone());
        let (size, receipts, in_flight, is_complete) = Default::default();
        Ok(Self { service, upload, size, receipts, in_flight, is_complete })
    }

    fn parts(&self) -> usize {
        self.receipts.len() + self.in_flight.len()
    }

    fn wait_until(&mut self, in_flight: usize) -> Result<()> {
        while self.in_flight.len() > in_flight {
            self.receipts.extend(self.in_flight.pop_front().map(|part| part()).transpose()?);
        }
        Ok(())
    }

    fn send(&mut self, part: Bytes) -> Result<()> {
        if self.parts() == MAX_PARTS {
            bail!(Invalid, "{} needs more than S3's {MAX_PARTS} parts", self.upload.path);
        }
        self.wait_until(PARTS_IN_FLIGHT - 1)?;
        self.size += part.len() as u64;
        self.in_flight.push_back(self.service.upload_part(&self.upload, self.parts(), part));
        Ok(())
    }

    pub(super) fn complete(mut self) -> Result<()> {
        match self.service.complete_upload(&self.upload, std::mem::take(&mut self.receipts)) {
            // The answer to an earlier try may have been lost.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                if if_found(self.service.size(&self.upload.path))? != Some(self.size) {
                    bail!(Io, "something else aborted the upload of {}", self.upload.path);
                }
            }
            completed => completed?,
        }
        self.is_complete = true;
        Ok(())
    }
}

impl Drop for Multipart {
    fn drop(&mut self) {
        if !self.is_complete {
            // A part that arrived after the abort would be kept.
            self.in_flight.drain(..).for_each(|part| drop(part()));
            // If this fails, the removal of its directory tries again.
            let _ = self.service.abort_upload(&self.upload);
        }
    }
}

pub(super) struct ObjectWriter {
    service: Arc<dyn ObjectService>,
    path: String,
    stage: Option<Stage>,
    part: Vec<u8>,
    multipart: Option<Multipart>,
    has_failed: bool,
}

impl ObjectWriter {
    pub(super) fn new(service: Arc<dyn ObjectService>, path: &str, stage: Option<Stage>) -> Self {
        Self {
            service,
            path: path.into(),
            stage,
            part: Vec::new(),
            multipart: None,
            has_failed: false,
        }
    }

    fn part_bytes(&self) -> usize {
        FIRST_PART_BYTES
            << (self.multipart.as_ref().map_or(0, Multipart::parts) / PARTS_OF_ONE_SIZE)
    }

    fn check_is_whole(&self) -> Result<()> {
        if self.has_failed {
            bail!(Io, "an earlier write to {} failed", self.path);
        }
        Ok(())
    }

    /// Sends what it holds as the next part.
    fn send_part(&mut self) -> Result<Multipart> {
        self.has_failed = true;
        let begun = self.multipart.take();
        let mut multipart =
            begun.map_or_else(|| Multipart::begin(&self.service, &self.path), Ok)?;
        multipart.send(std::mem::take(&mut self.part).into())?;
        self.has_failed = false;
        Ok(multipart)
    }
}

impl Write for ObjectWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.check_is_whole()?;
        if self.part.len() == self.part_bytes() && !bytes.is_empty() {
            self.multipart = Some(self.send_part()?);
            self.part.reserve_exact(self.part_bytes());
        }
        let taken = bytes.len().min(self.part_bytes() - self.part.len());
        self.part.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl WriteFile for ObjectWriter {
    fn finish(mut self: Box<Self>) -> Result<()> {
        self.check_is_whole()?;
        if self.multipart.is_none() && self.stage.is_none() {
            return put(&*self.service, &self.path, self.part.into(), false);
        }
        let mut multipart = self.send_part()?;
        multipart.wait_until(0)?;
        let Some(stage) = &self.stage else { return multipart.complete() };
        stage.lock().push(multipart);
        Ok(())
    }
}
