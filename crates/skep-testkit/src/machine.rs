//! A disk and a clock in memory, behind the engine's `Storage`, `Kv` and `Clock`.

use std::io::{self, Write};
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use skep_core::{
    Clock, ErrorKind, Kv, KvBatch, Listed, Millis, ReadFile, Result, Storage, WriteFile, bail,
};

use crate::Dice;
use crate::disk::{Files, Inode, Node};
use crate::log::Log;
use crate::objects::Objects;

/// A kind of call on the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "named after the methods of Storage and Kv")]
pub enum Op {
    Open,
    Read,
    List,
    Exists,
    Create,
    Write,
    SyncFile,
    CreateDir,
    SyncDir,
    Rename,
    Remove,
    KvRead,
    KvWrite,
    KvSync,
}

/// One call on the disk.
#[derive(Clone, Debug)]
pub struct Io {
    /// Its kind.
    pub op: Op,
    /// The path, or nothing for the key-value store.
    pub path: String,
    /// How many bytes it reads or writes.
    pub bytes: u64,
    /// For a sync, the line of the engine that asks for it.
    pub site: &'static Location<'static>,
}

/// What is to become of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It works.
    Pass,
    /// It fails and does nothing.
    Fail,
    /// It takes effect and then reports an error.
    FailAfter,
    /// It fails. A write or a removal gets half way first.
    Tear,
    /// A sync reports success and does nothing. Any other call works.
    Skip,
}

/// Which unsynced writes a crash takes with it. A killed process loses neither.
#[derive(Clone, Copy, Debug, Default)]
pub struct Loss {
    /// Those to the key-value store.
    pub log: bool,
    /// Those to files and directories.
    pub files: bool,
}

impl Loss {
    /// Every combination.
    pub const ALL: [Self; 4] = [
        Self { log: false, files: false },
        Self { log: true, files: false },
        Self { log: false, files: true },
        Self { log: true, files: true },
    ];
}

type Hook = Arc<dyn Fn(&Io) -> Verdict + Send + Sync>;

#[derive(Default)]
struct Disk {
    files: Files,
    log: Log,
    objects: Objects,
    crashes: u64,
    hook: Option<Hook>,
}

/// The machine. Clones share it. Its clock moves only when told to.
#[derive(Clone, Default)]
pub struct Machine {
    disk: Arc<Mutex<Disk>>,
    now: Arc<AtomicU64>,
}

impl Machine {
    /// A process's view of the disk, on which every call fails after the next crash.
    pub fn process(&self) -> Arc<Process> {
        Arc::new(Process { disk: self.disk.clone(), crashes: self.disk.lock().crashes })
    }

    /// Kills every process, and removes the hook.
    pub fn crash(&self, loss: Loss) {
        let mut disk = self.disk.lock();
        disk.crashes += 1;
        let _hook = disk.hook.take();
        if loss.log {
            disk.log.lose_unsynced();
        }
        if loss.files {
            disk.files.lose_unsynced();
        }
        drop(disk);
    }

    /// A [`crash`](Self::crash) in which the dice say how much of what was not synced is lost.
    pub fn cut_power(&self, dice: &Dice) {
        self.crash(Loss::default());
        let mut disk = self.disk.lock();
        disk.log.lose_some(dice);
        disk.files.lose_some(dice);
    }

    /// Asks `hook` before each call. It may block, or use the machine itself.
    pub fn intercept(&self, hook: impl Fn(&Io) -> Verdict + Send + Sync + 'static) {
        let _earlier = self.disk.lock().hook.replace(Arc::new(hook));
    }

    /// Lets every call pass.
    pub fn heal(&self) {
        let _earlier = self.disk.lock().hook.take();
    }

    /// Runs `work`, and returns its result with the calls made meanwhile.
    pub fn record<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<Io>) {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let log = calls.clone();
        self.intercept(move |io| {
            log.lock().push(io.clone());
            Verdict::Pass
        });
        let result = work();
        self.heal();
        (result, std::mem::take(&mut calls.lock()))
    }

    pub(crate) fn with_objects<T>(&self, look: impl FnOnce(&mut Objects) -> T) -> T {
        look(&mut self.disk.lock().objects)
    }

    /// Moves the clock on.
    pub fn advance(&self, by: Millis) {
        self.now.fetch_add(by, Ordering::Relaxed);
    }
}

impl Clock for Machine {
    fn now(&self) -> Millis {
        self.now.load(Ordering::Relaxed)
    }
}

/// The disk as one process sees it.
#[derive(Clone)]
pub struct Process {
    disk: Arc<Mutex<Disk>>,
    crashes: u64,
}

impl Process {
    #[track_caller]
    fn call<T>(
        &self,
        op: Op,
        path: &str,
        bytes: u64,
        effect: impl FnOnce(&mut Disk, Verdict) -> Result<T>,
    ) -> Result<T> {
        let (hook, site) = (self.disk.lock().hook.clone(), Location::caller());
        let verdict =
            hook.map_or(Verdict::Pass, |hook| hook(&Io { op, path: path.into(), bytes, site }));
        let mut disk = self.disk.lock();
        if disk.crashes != self.crashes {
            bail!(Io, "the process is dead");
        }
        match verdict {
            Verdict::Pass | Verdict::Skip => return effect(&mut disk, verdict),
            Verdict::Tear if matches!(op, Op::Write | Op::Remove) => {
                drop(effect(&mut disk, verdict))
            }
            Verdict::FailAfter => drop(effect(&mut disk, verdict)),
            Verdict::Fail | Verdict::Tear => {}
        }
        bail!(Io, "an injected fault in {op:?} {path}")
    }

    fn on_files<T>(
        &self,
        op: Op,
        path: &str,
        effect: impl FnOnce(&mut Files) -> Result<T>,
    ) -> Result<T> {
        self.call(op, path, 0, |disk, _| effect(&mut disk.files))
    }

    pub(crate) fn on_objects<T>(
        &self,
        op: Op,
        path: &str,
        bytes: u64,
        effect: impl FnOnce(&mut Objects, Verdict) -> Result<T>,
    ) -> Result<T> {
        self.call(op, path, bytes, |disk, verdict| effect(&mut disk.objects, verdict))
    }

    fn on_log<T>(&self, op: Op, effect: impl FnOnce(&mut Log) -> T) -> Result<T> {
        self.call(op, "", 0, |disk, _| Ok(effect(&mut disk.log)))
    }

    #[track_caller]
    fn syncing(
        &self,
        op: Op,
        path: &str,
        sync: impl FnOnce(&mut Disk) -> Result<()>,
    ) -> Result<()> {
        self.call(
            op,
            path,
            0,
            |disk, verdict| if verdict == Verdict::Skip { Ok(()) } else { sync(disk) },
        )
    }
}

impl Kv for Process {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.on_log(Op::KvRead, |log| log.pairs.get(key).cloned())
    }

    fn scan(&self, prefix: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        self.on_log(Op::KvRead, |log| {
            let pairs =
                log.pairs.range(prefix.to_vec()..).take_while(|(key, _)| key.starts_with(prefix));
            pairs.map(|(key, value)| (key.clone(), value.clone())).collect()
        })
    }

    fn write(&self, batch: KvBatch) -> Result<()> {
        self.on_log(Op::KvWrite, |log| log.write(batch))
    }

    fn sync(&self) -> Result<()> {
        // What is written while it runs is not covered.
        let written = self.disk.lock().log.written;
        self.syncing(Op::KvSync, "", |disk| {
            disk.log.sync(written);
            Ok(())
        })
    }
}

impl Storage for Process {
    fn open(&self, path: &str) -> Result<Arc<dyn ReadFile>> {
        self.on_files(Op::Open, path, |files| {
            match files.find(path).map(|inode| files.node(inode))? {
                Node::File { bytes, .. } => Ok(Arc::new(Reader {
                    process: self.clone(),
                    path: path.into(),
                    bytes: bytes.clone().into(),
                }) as _),
                Node::Dir(_) => bail!(Io, "{path} is a directory"),
            }
        })
    }

    fn create(&self, path: &str) -> Result<Box<dyn WriteFile>> {
        let inode = self.on_files(Op::Create, path, |files| {
            files.create(path, Node::File { bytes: Vec::new(), synced: 0 })
        })?;
        Ok(Box::new(Writer { process: self.clone(), path: path.into(), inode }))
    }

    fn create_dir(&self, path: &str) -> Result<bool> {
        self.on_files(Op::CreateDir, path, |files| match files.create(path, Node::dir()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            other => other.map(|_| true),
        })
    }

    fn sync_dir(&self, path: &str) -> Result<()> {
        self.syncing(Op::SyncDir, path, |disk| {
            disk.files.find(path).map(|inode| disk.files.sync(inode))
        })
    }

    fn list(&self, path: &str) -> Result<Vec<Listed>> {
        self.on_files(Op::List, path, |files| files.list(path))
    }

    fn exists(&self, path: &str) -> Result<bool> {
        self.on_files(Op::Exists, path, |files| Ok(files.find(path).is_ok()))
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.on_files(Op::Rename, to, |files| files.rename(from, to))
    }

    fn rename_new(&self, from: &str, to: &str) -> Result<()> {
        self.on_files(Op::Rename, to, |files| match files.find(to) {
            Ok(_) => bail!(AlreadyExists, "{to} exists"),
            Err(_) => files.rename(from, to),
        })
    }

    fn remove_file(&self, path: &str) -> Result<()> {
        self.remove_dir_all(path)
    }

    fn remove_dir_all(&self, path: &str) -> Result<()> {
        self.call(Op::Remove, path, 0, |disk, verdict| {
            disk.files.remove(path, verdict == Verdict::Tear);
            Ok(())
        })
    }

    fn remove_empty_dir(&self, path: &str) -> Result<bool> {
        self.on_files(Op::Remove, path, |files| {
            Ok(files
                .list(path)
                .unwrap_or_default()
                .is_empty()
                .then(|| files.remove(path, false))
                .is_some())
        })
    }
}

struct Reader {
    process: Process,
    path: String,
    bytes: Bytes,
}

impl ReadFile for Reader {
    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.process.call(Op::Read, &self.path, range.end.saturating_sub(range.start), |_, _| {
            if range.start > range.end || range.end > self.size() {
                bail!(Damaged, "{} ends before byte {}", self.path, range.end);
            }
            Ok(self.bytes.slice(range.start as usize..range.end as usize))
        })
    }
}

struct Writer {
    process: Process,
    path: String,
    inode: Inode,
}

impl Write for Writer {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        Ok(self.process.call(Op::Write, &self.path, more.len() as u64, |disk, verdict| {
            let more = if verdict == Verdict::Tear { &more[..more.len() / 2] } else { more };
            if let Node::File { bytes, .. } = disk.files.node(self.inode) {
                bytes.extend_from_slice(more);
            }
            Ok(more.len())
        })?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl WriteFile for Writer {
    fn finish(self: Box<Self>) -> Result<()> {
        self.process.syncing(Op::SyncFile, &self.path, |disk| {
            disk.files.sync(self.inode);
            Ok(())
        })
    }
}
