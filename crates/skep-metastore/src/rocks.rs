//! RocksDB as the manager's store.
//!
//! A power cut can tear the unsynced end of RocksDB's log in any way, and recovery must get past
//! that. But RocksDB cannot tell such a tear from the loss of synced commits, and would drop those in
//! silence. So the number of the last synced write is also kept outside it, in a [`SyncMark`], and a
//! store that would recover to less is refused before anything in it is changed. So is one
//! that lacks writes in the middle, which the [`Baton`] shows.
//!
//! A forked child has none of the threads that RocksDB believes it has. There the store does no
//! background work: what a process has written is flushed when the store is next opened.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use rocksdb::{
    BlockBasedOptions, DB, DBCompressionType, DBRecoveryMode, LogLevel, Options, ReadOptions,
    WriteBatch,
};
use skep_core::{Kv, KvBatch, Result, bail, error};

use crate::anchor::Anchor;
use crate::baton::Baton;
use crate::framing::check_logs;
use crate::suspects::name_suspects;
use crate::sync_mark::SyncMark;
use crate::{home, os, purge};

const BUFFER: usize = 8 << 20;
/// The write buffer of a store that must not flush. A forked child's is reopened well before it fills,
/// which would stall it.
const LARGE_BUFFER: usize = 256 << 20;

pub(crate) struct RocksKv {
    db: DB,
    /// After `db`, which uses it until it is closed.
    dir: Anchor,
    mark: Mutex<SyncMark>,
    baton: Mutex<Baton>,
    can_flush: bool,
    is_frugal: AtomicBool,
    bytes_written: AtomicUsize,
}

fn options() -> Options {
    let mut options = Options::default();
    // Only now has RocksDB registered its own handler.
    #[cfg(target_env = "gnu")]
    os::spare_children_exit_handlers();
    options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
    options.set_track_and_verify_wals_in_manifest(true);
    // Any build of RocksDB can then open the files, whatever codecs it was built with.
    options.set_compression_type(DBCompressionType::None);
    // An upgrade of RocksDB must not change the format by itself.
    let mut tables = BlockBasedOptions::default();
    tables.set_format_version(5);
    options.set_block_based_table_factory(&tables);
    options.set_write_buffer_size(BUFFER);
    options.set_max_open_files(128);
    // By default each open starts 15 threads for what is seldom more than a few files.
    options.set_max_file_opening_threads(1);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(2);
    if os::forks() > 0 {
        options.set_write_buffer_size(LARGE_BUFFER);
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
        fs::create_dir(&draft).map_err(home::failed(&draft))?;
        let dir = Anchor::at(&draft)?;
        DB::open(&options, &dir.path).map(drop).map_err(dir.failed())?;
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

    /// One that `is_frugal` writes only its log, and so needs little room.
    pub(crate) fn open(path: &Path, mark: SyncMark, is_frugal: bool) -> Result<Self> {
        // Read-only first, because an open for writing would discard what it could not read.
        let dir = Anchor::at(path)?;
        let baton = open_whole(&dir, &options(), &mark)?.1;
        let mut options = options();
        if is_frugal {
            sync_logs(path).map_err(home::failed(path))?;
            options.set_write_buffer_size(LARGE_BUFFER);
            options.set_disable_auto_compactions(true);
            let frugal = "allow_fallocate=false;avoid_flush_during_recovery=true";
            options = options.get_options_from_string(frugal).map_err(dir.failed())?;
        }
        // RocksDB remembers by name the stores that are open, a parent's among them.
        let spelling = (0..os::forks()).fold(dir.path.clone(), |path, _| path.join("."));
        let db = DB::open(&options, spelling).map_err(dir.failed())?;
        let store = Self::new((db, baton), dir, mark, os::forks() == 0);
        store.is_frugal.store(is_frugal, Ordering::Relaxed);
        Ok(store)
    }

    pub(crate) fn open_for_reading(path: &Path, mark: SyncMark) -> Result<Self> {
        let mut options = options();
        // Every file is held open, since an owner may remove it.
        options.set_max_open_files(-1);
        let dir = Anchor::at(path)?;
        Ok(Self::new(open_whole(&dir, &options, &mark)?, dir, mark, false))
    }

    fn new((db, baton): (DB, Baton), dir: Anchor, mark: SyncMark, can_flush: bool) -> Self {
        let (is_frugal, bytes_written) = Default::default();
        Self {
            db,
            dir,
            mark: mark.into(),
            baton: baton.into(),
            can_flush,
            is_frugal,
            bytes_written,
        }
    }

    pub(crate) fn is_frugal(&self) -> bool {
        self.is_frugal.load(Ordering::Relaxed)
    }

    /// Lets a frugal store flush and compact again.
    pub(crate) fn relax(&self) -> Result<()> {
        if self.can_flush {
            let buffer = BUFFER.to_string();
            let usual = [("write_buffer_size", &*buffer), ("disable_auto_compactions", "false")];
            self.db.set_options(&usual).map_err(self.dir.failed())?;
        }
        self.is_frugal.store(false, Ordering::Relaxed);
        Ok(())
    }
}

/// A recovery that flushes nothing goes on from the old logs, whose ends may never have been synced.
fn sync_logs(store: &Path) -> io::Result<()> {
    for entry in fs::read_dir(store)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "log") {
            File::open(path)?.sync_data()?;
        }
    }
    Ok(())
}

/// Opens the store for reading, unless it has lost writes that were synced.
fn open_whole(dir: &Anchor, options: &Options, mark: &SyncMark) -> Result<(DB, Baton)> {
    let path = &dir.name;
    check_logs(path)?;
    let blame = |error| name_suspects(path, error);
    let lost = |how: &str| {
        blame(error!(Damaged, "the metastore at {} has lost commits: {how}", path.display()))
    };
    let db =
        DB::open_for_read_only(options, &dir.path, false).map_err(dir.failed()).map_err(blame)?;
    let (last, synced) = (db.latest_sequence_number(), mark.synced());
    if last < synced {
        let mark = mark.path().display();
        return Err(lost(&format!(
            "it ends at write {last}, and {mark} says that {synced} were synced"
        )));
    }
    let baton = Baton::find(&db).map_err(dir.failed()).map_err(blame)?;
    let gap = || lost("its files are from different moments, with a gap between them");
    Ok((db, baton.ok_or_else(gap)?))
}

impl Kv for RocksKv {
    fn instance(&self) -> Result<Option<String>> {
        self.dir.instance().map(Some)
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.db.get(key).map_err(self.dir.failed())
    }

    fn scan(&self, prefix: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(rocksdb::PrefixRange(prefix));
        let pairs = self.db.iterator_opt(rocksdb::IteratorMode::Start, options);
        pairs
            .map(|pair| {
                pair.map(|(key, value)| (key.into(), value.into())).map_err(self.dir.failed())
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
        let mut baton = self.baton.lock();
        baton.hand_on(&mut changes, self.db.latest_sequence_number());
        let written = self.bytes_written.fetch_add(changes.size_in_bytes(), Ordering::Relaxed);
        if !self.can_flush && written + changes.size_in_bytes() > LARGE_BUFFER / 3 {
            bail!(Io, "a forked process has filled the metastore's buffer");
        }
        self.db.write(changes).map_err(self.dir.failed())
    }

    fn sync(&self) -> Result<()> {
        let written = self.db.latest_sequence_number();
        self.db.flush_wal(true).map_err(self.dir.failed())?;
        self.mark.lock().raise(written)
    }

    fn purge(&self) -> Result<bool> {
        if self.can_flush { purge::rewrite(&self.db, &self.dir).map(|()| true) } else { Ok(false) }
    }
}

impl Drop for RocksKv {
    /// Leaves nothing that is only in a `.log` file, which people and backup tools take for waste.
    fn drop(&mut self) {
        let flushed = if self.can_flush && !self.is_frugal() {
            self.db.flush().map_err(self.dir.failed())
        } else {
            Ok(())
        };
        if let Err(error) = flushed.and_then(|()| self.mark.get_mut().sync()) {
            log::warn!("{error}");
        }
    }
}
