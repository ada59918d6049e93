//! A table's directories: the live ones, and the replaced ones that pins or history may still need.
//!
//! Keeping every base for the whole retention would multiply a busy table's size. So replacements
//! are grouped into epochs of a third of the retention, and a compacted base is kept only if it was
//! live when its epoch began. Any version within an epoch is then that base plus deltas, which are all
//! kept. What an epoch replaced expires one retention after the epoch's end. That end is stored, not
//! worked out again, so that changing the retention cannot separate a version from its base. If an
//! epoch's directories are given up early, the epoch ends there, since its bases have lost their inputs.

mod logged;
mod redo;
mod spared;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_core::{
    BlockChecksums, DirEntry, DirKind, DirName, FileEntry, Millis, PartitionDirs, PartitionPath,
    Result, Seq, TableId, TxnId,
};

use self::logged::LogHold;
use crate::FilePlace;
use crate::store::{Key, Space, Store};

/// When a commit or a compaction happened.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) seq: Seq,
    pub(crate) time: Millis,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DirRecord {
    pub(crate) partition: PartitionPath,
    pub(crate) entry: Arc<DirEntry>,
    pub(crate) added: Seq,
    pub(crate) replaced: Option<Seq>,
    /// The end of its epoch, if history needs it.
    history_from: Option<Millis>,
    hold: Option<LogHold>,
}

/// The epoch in which directories are being replaced.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Epoch {
    first: Seq,
    end: Millis,
}

impl Epoch {
    /// Starts a new epoch if this one is over.
    pub(crate) fn advance(&mut self, now: Moment, retention: Millis) -> Self {
        if now.time >= self.end {
            *self = Self { first: now.seq, end: now.time.saturating_add(retention / 3) };
        }
        *self
    }

    pub(crate) fn close(&mut self) {
        self.end = 0;
    }
}

/// By the change that replaced them.
type Replaced = BTreeMap<Seq, Vec<DirRecord>>;

pub(crate) struct Manifest {
    table: TableId,
    loaded: bool,
    live: BTreeMap<PartitionPath, BTreeMap<DirName, DirRecord>>,
    /// Only pins keep these.
    transient: Replaced,
    historic: Replaced,
    /// History has no use for these, but a Delta log holds them.
    logged: Replaced,
    /// Only their being adopted keeps these.
    spared: Replaced,
    cleans_adopted: bool,
    /// The last change to each partition that the log has yet to show. `None` until a publisher asks.
    unpublished: Option<BTreeMap<PartitionPath, Seq>>,
}

fn key(table: TableId, partition: &str, name: &DirName) -> Key {
    Space::Dir.of(table).text(&format!("{partition}/{name}"))
}

impl DirRecord {
    fn expiry(&self, retention: Millis) -> Millis {
        self.history_from.filter(|_| retention > 0).map_or(0, |from| from.saturating_add(retention))
    }
}

impl Manifest {
    pub(crate) fn new(table: TableId) -> Self {
        Self {
            table,
            loaded: false,
            live: BTreeMap::new(),
            transient: BTreeMap::new(),
            historic: BTreeMap::new(),
            logged: BTreeMap::new(),
            spared: BTreeMap::new(),
            cleans_adopted: false,
            unpublished: None,
        }
    }

    pub(crate) fn load(&mut self, store: &Store) -> Result<()> {
        if !self.loaded {
            store.scan(Space::Dir.of(self.table))?.into_iter().for_each(|record| self.file(record));
            self.loaded = true;
        }
        Ok(())
    }

    fn file(&mut self, record: DirRecord) {
        self.unpublished.iter_mut().for_each(|changes| record.note_in(changes));
        match record.replaced {
            None => drop(
                self.live
                    .entry(record.partition.clone())
                    .or_default()
                    .insert(record.entry.name, record),
            ),
            Some(replaced) if record.history_from.is_some() => {
                self.historic.entry(replaced).or_default().push(record)
            }
            Some(replaced) if record.hold.is_some() => {
                self.logged.entry(replaced).or_default().push(record)
            }
            Some(replaced) if self.spares(&record) => {
                self.spared.entry(replaced).or_default().push(record)
            }
            Some(replaced) => self.transient.entry(replaced).or_default().push(record),
        }
    }

    fn save(&mut self, store: &mut Store, record: DirRecord) {
        store.put(key(self.table, &record.partition, &record.entry.name), &record);
        self.file(record);
    }

    pub(crate) fn add(
        &mut self,
        store: &mut Store,
        partition: PartitionPath,
        entry: Arc<DirEntry>,
        added: Seq,
    ) {
        let (replaced, history_from, hold) = Default::default();
        self.save(store, DirRecord { partition, entry, added, replaced, history_from, hold });
    }

    /// Retires live directories. `epoch` is `None` if what replaces them keeps all their events.
    pub(crate) fn replace(
        &mut self,
        store: &mut Store,
        partition: &str,
        names: &[DirName],
        now: Seq,
        epoch: Option<Epoch>,
    ) {
        for name in names {
            let Some(record) = self.live.get_mut(partition).and_then(|dirs| dirs.remove(name))
            else {
                continue;
            };
            // One that was adopted has no inputs here.
            let is_compacted_base =
                name.kind == DirKind::Base && record.entry.compacted_by > Some(TxnId(0));
            let needed = epoch
                .filter(|epoch| record.added < if is_compacted_base { epoch.first } else { now });
            let history_from = needed.map(|epoch| epoch.end);
            self.save(store, DirRecord { replaced: Some(now), history_from, ..record });
        }
        if self.live.get(partition).is_some_and(BTreeMap::is_empty) {
            self.live.remove(partition);
        }
    }

    /// The live directories, and then the replaced ones.
    pub(crate) fn all(&self) -> impl Iterator<Item = &DirRecord> {
        let replaced = [&self.transient, &self.historic, &self.logged, &self.spared]
            .into_iter()
            .flat_map(BTreeMap::values)
            .flatten();
        self.live.values().flat_map(BTreeMap::values).chain(replaced)
    }

    /// The durable directories that the cleaner has no claim on: those of history, and the live ones.
    pub(crate) fn kept(&self, visible: Seq) -> impl Iterator<Item = &DirRecord> {
        let unsynced = [&self.transient, &self.logged, &self.spared]
            .map(|it| it.range(visible.saturating_add(1)..));
        let replaced = unsynced.into_iter().flatten().chain(&self.historic);
        let live = self.live.values().flat_map(BTreeMap::values);
        live.chain(replaced.flat_map(|(_, dirs)| dirs)).filter(move |dir| dir.added <= visible)
    }

    /// The replaced directories that only pins keep.
    pub(crate) fn transient(&self) -> impl Iterator<Item = &DirRecord> {
        self.transient.values().flatten()
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = &PartitionPath> {
        self.live.keys()
    }

    pub(crate) fn partition_count(&self) -> usize {
        self.live.len()
    }

    pub(crate) fn live(&self, partition: &str) -> impl Iterator<Item = &Arc<DirEntry>> {
        self.live
            .get(partition)
            .into_iter()
            .flat_map(|dirs| dirs.values().map(|record| &record.entry))
    }

    /// Whether any of these live directories is older than `seq`.
    pub(crate) fn any_before(&self, partition: &str, names: &[DirName], seq: Seq) -> bool {
        let added = |name| Some(self.live.get(partition)?.get(name)?.added);
        names.iter().filter_map(added).any(|added| added < seq)
    }

    /// Every directory that had not been replaced at `seq`, in all partitions or in some.
    pub(crate) fn since(
        &self,
        seq: Seq,
        only: Option<&BTreeSet<PartitionPath>>,
    ) -> Vec<PartitionDirs> {
        let mut partitions: BTreeMap<&str, Vec<_>> = match only {
            Some(only) => only
                .iter()
                .map(|path| (path.as_str(), self.live(path).cloned().collect()))
                .collect(),
            None => self
                .partitions()
                .map(|path| (path.as_str(), self.live(path).cloned().collect()))
                .collect(),
        };
        let replaced_later = [&self.transient, &self.historic, &self.logged, &self.spared]
            .into_iter()
            .flat_map(|class| class.range(seq.saturating_add(1)..));
        for record in replaced_later.flat_map(|(_, records)| records) {
            if only.is_none_or(|only| only.contains(&record.partition)) {
                partitions.entry(&record.partition).or_default().push(record.entry.clone());
            }
        }
        partitions
            .into_iter()
            .map(|(path, dirs)| PartitionDirs { path: path.into(), dirs })
            .collect()
    }

    /// Those of the [`unneeded`](Self::unneeded) directories that may be removed.
    pub(crate) fn expired(
        &self,
        retention: Millis,
        now: Millis,
    ) -> impl Iterator<Item = &DirRecord> {
        self.unneeded(retention, now).filter(|record| !self.spares(record))
    }

    /// The replaced directories that neither history nor a Delta log needs any longer, other than
    /// those that have been spared already.
    pub(crate) fn unneeded(
        &self,
        retention: Millis,
        now: Millis,
    ) -> impl Iterator<Item = &DirRecord> {
        let historic = self.out_of_history(retention, now).filter(|record| record.hold.is_none());
        self.transient().chain(historic)
    }

    /// Takes the expired directories out of history for good, and says whether there were any.
    pub(crate) fn expire(&mut self, store: &mut Store, retention: Millis, now: Millis) -> bool {
        let mut any = false;
        while let Some(first) = self.historic.first_entry()
            && first.get().iter().all(|record| record.expiry(retention) <= now)
        {
            any = true;
            for record in first.remove() {
                self.save(store, DirRecord { history_from: None, ..record });
            }
        }
        any
    }

    fn out_of_history(&self, retention: Millis, now: Millis) -> impl Iterator<Item = &DirRecord> {
        self.historic.values().flatten().take_while(move |record| record.expiry(retention) <= now)
    }

    pub(crate) fn next_expiry(&self, retention: Millis) -> Option<Millis> {
        self.transient
            .values()
            .chain(self.historic.values())
            .flatten()
            .next()
            .map(|record| record.expiry(retention))
    }

    /// Marks files of replaced directories as lost. Their entries stay, so that a snapshot which
    /// needs one fails instead of reading fewer rows.
    pub(crate) fn give_up(&mut self, store: &mut Store, lost: &BTreeSet<FilePlace>) {
        let classes = [&mut self.transient, &mut self.historic, &mut self.logged, &mut self.spared];
        for record in classes.into_iter().flat_map(BTreeMap::values_mut).flatten() {
            let (partition, dir) = (&record.partition, record.entry.name);
            let is_lost = |file: &FileEntry| lost.contains(&FilePlace::of(partition, dir, file));
            if record.entry.files.iter().any(is_lost) {
                let files = Arc::make_mut(&mut record.entry).files.iter_mut();
                files
                    .filter(|file| is_lost(file))
                    .for_each(|file| file.checksums = BlockChecksums::GIVEN_UP);
                store.put(key(self.table, partition, &dir), &*record);
            }
        }
    }

    /// Forgets replaced directories whose files are gone.
    pub(crate) fn forget(
        &mut self,
        store: &mut Store,
        gone: &BTreeSet<(Seq, PartitionPath, DirName)>,
    ) {
        for seq in gone.iter().map(|(seq, ..)| *seq).collect::<BTreeSet<_>>() {
            for class in [&mut self.transient, &mut self.historic, &mut self.spared] {
                let Some(mut records) = class.remove(&seq) else { continue };
                for record in records.extract_if(.., |record| {
                    gone.contains(&(seq, record.partition.clone(), record.entry.name))
                }) {
                    store.remove(key(self.table, &record.partition, &record.entry.name));
                }
                class.extend((!records.is_empty()).then_some((seq, records)));
            }
        }
    }
}
