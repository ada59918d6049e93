use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use rustix::buffer::spare_capacity;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use skep_core::{Error, ErrorKind, Listed, ReadFile, Result, Storage, WriteFile, bail, error};

/// The local file system.
#[derive(Clone, Copy, Debug, Default)]
pub struct LocalStorage;

fn failed<'a>(action: &'static str, path: &'a str) -> impl Fn(io::Error) -> Error + 'a {
    move |cause| {
        let kind = match cause.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::AlreadyExists => ErrorKind::AlreadyExists,
            io::ErrorKind::CrossesDevices => ErrorKind::Invalid,
            _ => ErrorKind::Io,
        };
        Error::new(kind, format!("cannot {action} {path}: {cause}"))
    }
}

fn unless(expected: io::ErrorKind, outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|cause| if cause.kind() == expected { Ok(()) } else { Err(cause) })
}

/// Refuses a URL where a local path is needed. The error shows only its scheme, as the rest may hold a password.
pub fn check_is_local(path: &str) -> Result<()> {
    if let Some((scheme, _)) = path.split_once("://") {
        bail!(Invalid, "{scheme}://… is a URL, and a local path is needed here");
    } else if ["s3:/", "s3a:/"].iter().any(|start| path.starts_with(start)) {
        bail!(
            Invalid,
            "s3:/… lacks a slash, which Python's pathlib takes out; give s3://… as a string"
        );
    }
    Ok(())
}

/// One call in place of one for each part of the path. `false` if in doubt.
#[cfg(target_os = "linux")]
fn is_resolved(path: &str) -> bool {
    use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    path.strip_prefix('/').is_some_and(skep_core::is_inner_path)
        && openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn is_resolved(_: &str) -> bool {
    false
}

impl Storage for LocalStorage {
    fn open(&self, path: &str) -> Result<Arc<dyn ReadFile>> {
        let file = File::open(path).map_err(failed("open", path))?;
        let size = file.metadata().map_err(failed("open", path))?.len();
        Ok(Arc::new(LocalReader { file, size, path: path.into() }))
    }

    fn create(&self, path: &str) -> Result<Box<dyn WriteFile>> {
        let file = File::create_new(path).map_err(failed("create", path))?;
        Ok(Box::new(LocalWriter { file, path: path.into() }))
    }

    fn create_dir(&self, path: &str) -> Result<bool> {
        match fs::create_dir(path) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            other => other.map(|()| true).map_err(failed("create", path)),
        }
    }

    fn sync_dir(&self, path: &str) -> Result<()> {
        File::open(path).and_then(|dir| dir.sync_all()).map_err(failed("sync", path))
    }

    fn list(&self, path: &str) -> Result<Vec<Listed>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(path).map_err(failed("list", path))? {
            let entry = entry.map_err(failed("list", path))?;
            // A dangling link is listed as a file, so that whoever needs it fails on it by name.
            let metadata = match fs::metadata(entry.path()).or_else(|_| entry.metadata()) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                other => other.map_err(failed("list", path))?,
            };
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_link = entry.file_type().map_err(failed("list", path))?.is_symlink();
            let millis = metadata
                .mtime()
                .saturating_mul(1000)
                .saturating_add(metadata.mtime_nsec() / 1_000_000);
            let modified = u64::try_from(millis).unwrap_or(0);
            let (is_dir, size) = (metadata.is_dir(), metadata.len());
            entries.push(Listed { name, is_dir, is_link, size, modified });
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        fs::rename(from, to).map_err(failed("rename", &format!("{from} to {to}")))
    }

    fn rename_new(&self, from: &str, to: &str) -> Result<()> {
        let renamed = match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // Some file systems, NFS among them, lack the flag.
            Err(Errno::INVAL | Errno::NOSYS) => {
                fs::hard_link(from, to).and_then(|()| fs::remove_file(from))
            }
            other => other.map_err(io::Error::from),
        };
        renamed.map_err(failed("rename", &format!("{from} to {to}")))
    }

    fn remove_file(&self, path: &str) -> Result<()> {
        unless(io::ErrorKind::NotFound, fs::remove_file(path)).map_err(failed("remove", path))
    }

    fn remove_dir_all(&self, path: &str) -> Result<()> {
        unless(io::ErrorKind::NotFound, fs::remove_dir_all(path)).map_err(failed("remove", path))
    }

    fn remove_empty_dir(&self, path: &str) -> Result<bool> {
        use io::ErrorKind::{DirectoryNotEmpty, NotADirectory, NotFound, ResourceBusy};
        match unless(NotFound, fs::remove_dir(path)) {
            // The last two are a link and a mount point, which someone put there on purpose.
            Err(cause)
                if matches!(cause.kind(), DirectoryNotEmpty | NotADirectory | ResourceBusy) =>
            {
                Ok(false)
            }
            other => other.map(|()| true).map_err(failed("remove", path)),
        }
    }

    fn resolve(&self, path: &str) -> Result<String> {
        check_is_local(path)?;
        if is_resolved(path) {
            return Ok(path.into());
        }
        let unusable = |cause| error!(Invalid, "cannot use the path '{path}': {cause}");
        let mut resolved = PathBuf::new();
        for part in std::path::absolute(path).map_err(unusable)?.components() {
            if part == Component::ParentDir {
                resolved.pop();
                continue;
            }
            resolved.push(part);
            if resolved.is_symlink() {
                resolved = resolved.canonicalize().map_err(unusable)?;
            }
        }
        let text = resolved.into_os_string().into_string();
        text.map_err(|_| error!(Invalid, "'{path}' leads to a path that is not UTF-8"))
    }

    fn exists(&self, path: &str) -> Result<bool> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match fs::symlink_metadata(path) {
            Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(false),
            other => other.map(|_| true).map_err(failed("look at", path)),
        }
    }
}

struct LocalReader {
    file: File,
    size: u64,
    path: String,
}

impl ReadFile for LocalReader {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let short = || error!(Damaged, "{} ends before byte {}", self.path, range.end);
        if range.start > range.end || range.end > self.size {
            return Err(short());
        }
        let len = (range.end - range.start) as usize;
        let mut bytes = Vec::new();
        if bytes.try_reserve_exact(len).is_err() {
            bail!(Io, "there is no memory for {len} bytes of {}", self.path);
        }
        // Reading into spare capacity saves zeroing the buffer first.
        while bytes.len() < len {
            let offset = range.start + bytes.len() as u64;
            match rustix::io::pread(&self.file, spare_capacity(&mut bytes), offset) {
                Ok(0) => return Err(short()),
                Ok(_) | Err(Errno::INTR) => {}
                Err(cause) => return Err(failed("read", &self.path)(cause.into())),
            }
        }
        bytes.truncate(len);
        Ok(bytes.into())
    }
}

struct LocalWriter {
    file: File,
    path: String,
}

impl Write for LocalWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(bytes).map_err(failed("write", &self.path))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl WriteFile for LocalWriter {
    fn finish(self: Box<Self>) -> Result<()> {
        self.file.sync_data().map_err(failed("sync", &self.path))
    }
}
