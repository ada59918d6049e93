//! RocksDB as the manager's store.
//!
//! A power cut can tear the unsynced end of RocksDB's log in any way, and recovery must get past
//! that. But RocksDB cannot tell such a tear from the loss of synced commits, and would drop those in
//! silence. So the number of the last synced write is also kept outside it, in a [`SyncMark`], and a
//! store that would recover to less is refused before anything in it is changed.
//!
//! A forked child has none of the threads that RocksDB believes it has. There the store does no
//! background work: what a process has written is flushed when the store is next opened.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rocksdb::{
    BottommostLevelCompaction, CompactOptions, DB, DBCompressionType, DBRecoveryMode, LogLevel,
    Options, ReadOptions, WriteBatch,
};
use skep_core::{Error, ErrorKind, Kv, KvBatch, Result, bail, error};

use crate::framing::check_logs;
use crate::suspects::name_suspects;
use crate::sync_mark::SyncMark;
use crate::{home, os};

/// A forked child's write buffer. The store is reopened well before it fills, which would stall it.
const FORKED_BUFFER: usize = 256 << 20;
/// A file that was rewritten stays for as long as a read that began before.
const PURGE_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct RocksKv {
    db: DB,
    path: PathBuf,
    mark: Mutex<SyncMark>,
    can_flush: bool,
    bytes_written: AtomicUsize,
}

fn failed(path: &Path) -> impl Fn(rocksdb::Error) -> Error {
    move |cause| {
        use rocksdb::ErrorKind::{Corruption, InvalidArgument, NotFound};
        let is_missing = cause.as_ref().contains("No such file");
        let damaged = is_missing || matches!(cause.kind(), Corruption | InvalidArgument | NotFound);
        let kind = if damaged { ErrorKind::Damaged } else { ErrorKind::Io };
        Error::new(kind, format!("the metastore at {}: {cause}", path.display()))
    }
}

fn options() -> Options {
    let mut options = Options::default();
    options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
    options.set_track_and_verify_wals_in_manifest(true);
    // Any build of RocksDB can then open the files, whatever codecs it was built with.
    options.set_compression_type(DBCompressionType::None);
    options.set_write_buffer_size(8 << 20);
    options.set_max_open_files(128);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(2);
    if os::forks() > 0 {
        options.set_write_buffer_size(FORKED_BUFFER);
        options.set_disable_auto_compactions(true);
    }
    options
}

impl RocksKv {
    /// Builds an empty store aside and renames it, so that one with files missing is known to be
    /// damaged and is never taken for a new one.
    pub(crate) fn create(path: &Path) -> Result<()> {
        let (draft, mut options) = (path.with_extension("new"), options());
        if draft.exists() {
            fs::remove_dir_all(&draft).map_err(home::failed(&draft))?;
        }
        options.create_if_missing(true);
        DB::open(&options, &draft).map(drop).map_err(failed(&draft))?;
        fs::rename(&draft, path).map_err(home::failed(path))?;
        // The warehouse and the directories above it may be new too. One that we may not read is not.
        for dir in path.ancestors().skip(1) {
            match File::open(dir).and_then(|dir| dir.sync_all()) {
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => break,
                // A read-only file system higher up has nothing of ours to sync.
                Err(cause)
                    if matches!(
                        cause.kind(),
                        io::ErrorKind::InvalidInput | io::ErrorKind::ReadOnlyFilesystem
                    ) => {}
                synced => synced.map_err(home::failed(dir))?,
            }
        }
        Ok(())
    }

    pub(crate) fn open(path: &Path, mark: SyncMark) -> Result<Self> {
        // Read-only first, because an open for writing would discard what it could not read.
        drop(open_whole(path, &options(), &mark)?);
        // RocksDB remembers by name the stores that are open, a parent's among them.
        let spelling = (0..os::forks()).fold(path.to_path_buf(), |path, _| path.join("."));
        let db = DB::open(&options(), spelling).map_err(failed(path))?;
        Ok(Self::new(db, path, mark, os::forks() == 0))
    }

    pub(crate) fn open_for_reading(path: &Path, mark: SyncMark) -> Result<Self> {
        let mut options = options();
        // Every file is held open, since an owner may remove it.
        options.set_max_open_files(-1);
        Ok(Self::new(open_whole(path, &options, &mark)?, path, mark, false))
    }

    fn new(db: DB, path: &Path, mark: SyncMark, can_flush: bool) -> Self {
        Self {
            db,
            path: path.into(),
            mark: Mutex::new(mark),
            can_flush,
            bytes_written: AtomicUsize::new(0),
        }
    }

    /// The logs and table files that hold any record.
    fn files_of_records(&self) -> io::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let path = entry?.path();
            if path.extension().is_some_and(|it| it == "log" || it == "sst")
                && path.metadata().is_ok_and(|file| file.len() > 0)
            {
                files.push(path);
            }
        }
        Ok(files)
    }
}

/// Opens the store for reading, unless it has lost writes that were synced.
fn open_whole(path: &Path, options: &Options, mark: &SyncMark) -> Result<DB> {
    check_logs(path)?;
    let blame = |error| name_suspects(path, error);
    let db = DB::open_for_read_only(options, path, false).map_err(failed(path)).map_err(blame)?;
    if db.latest_sequence_number() < mark.synced() {
        return Err(blame(error!(
            Damaged,
            "the metastore at {} has lost commits: it ends at write {}, and {} says that {} were synced",
            path.display(),
            db.latest_sequence_number(),
            mark.path().display(),
            mark.synced()
        )));
    }
    Ok(db)
}

impl Kv for RocksKv {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.db.get(key).map_err(failed(&self.path))
    }

    fn scan(&self, prefix: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(rocksdb::PrefixRange(prefix));
        let pairs = self.db.iterator_opt(rocksdb::IteratorMode::Start, options);
        pairs
            .map(|pair| {
                pair.map(|(key, value)| (key.into(), value.into())).map_err(failed(&self.path))
            })
            .collect()
    }

    fn write(&self, batch: KvBatch) -> Result<()> {
        let mut changes = WriteBatch::default();
        for (key, value) in batch {
            match value {
                Some(value) => changes.put(key, value),
                None => changes.delete(key),
            }
        }
        let written = self.bytes_written.fetch_add(changes.size_in_bytes(), Ordering::Relaxed);
        if !self.can_flush && written + changes.size_in_bytes() > FORKED_BUFFER / 3 {
            bail!(Io, "a forked process has filled the metastore's buffer");
        }
        self.db.write(changes).map_err(failed(&self.path))
    }

    fn sync(&self) -> Result<()> {
        let written = self.db.latest_sequence_number();
        self.db.flush_wal(true).map_err(failed(&self.path))?;
        self.mark.lock().raise(written)
    }

    /// RocksDB does not say whether a compaction failed, so the proof is that every file is a new one.
    fn purge(&self) -> Result<bool> {
        if !self.can_flush {
            return Ok(false);
        }
        let old = self.files_of_records().map_err(home::failed(&self.path))?;
        self.db.flush().map_err(failed(&self.path))?;
        let mut options = CompactOptions::default();
        options.set_exclusive_manual_compaction(true);
        options.set_bottommost_level_compaction(BottommostLevelCompaction::Force);
        self.db.compact_range_opt(None::<&[u8]>, None::<&[u8]>, &options);
        let deadline = Instant::now() + PURGE_WAIT;
        while let Some(file) = old.iter().find(|file| file.exists()) {
            if Instant::now() > deadline {
                bail!(Io, "the metastore could not rewrite {}", file.display());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        let synced = File::open(&self.path).and_then(|dir| dir.sync_all());
        synced.map(|()| true).map_err(home::failed(&self.path))
    }
}

impl Drop for RocksKv {
    /// Leaves nothing that is only in a `.log` file, which people and backup tools take for waste.
    fn drop(&mut self) {
        let flushed =
            if self.can_flush { self.db.flush().map_err(failed(&self.path)) } else { Ok(()) };
        if let Err(error) = flushed.and_then(|()| self.mark.get_mut().sync()) {
            log::warn!("{error}");
        }
    }
}
