//! All that the metastore knows to be in a table's directory: for those who look at it, and for the
//! warehouse that takes the directory over after a DROP.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_core::{
    BlockChecksums, DirEntry, DirName, FileEntry, Millis, PartitionPath, Result, Seq, TableDef,
    TableId, TxnId, WriteId, join,
};

use crate::manifest::DirRecord;
use crate::store::{self, Store};
use crate::table::Table;
use crate::{Leftovers, Manager, Site};

const MANIFEST_KEY: &[u8] = b"manifest";
/// Reading this often is recorded no more exactly.
const READ_TIME_GRAIN: Millis = 1000;

/// A directory that a commit or a compaction recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownDir {
    /// Its partition.
    pub partition: PartitionPath,
    /// Its name and files.
    pub entry: Arc<DirEntry>,
    /// Whether a later one has replaced it.
    pub is_replaced: bool,
}

impl KnownDir {
    pub(crate) fn of(record: &DirRecord) -> Self {
        let (partition, entry) = (record.partition.clone(), record.entry.clone());
        Self { partition, entry, is_replaced: record.replaced.is_some() }
    }

    /// Its path, relative to the table's directory. An adopted one's files may be elsewhere.
    pub fn path(&self) -> String {
        join(&self.partition, &self.entry.name.to_string())
    }

    /// As [`DirEntry::paths`].
    pub fn paths(&self) -> Vec<String> {
        self.entry.paths(&self.partition)
    }

    /// Its files, other than those that were given up.
    pub fn files(&self) -> impl Iterator<Item = (FilePlace, &FileEntry)> {
        let files =
            self.entry.files.iter().filter(|file| file.checksums != BlockChecksums::GIVEN_UP);
        files.map(|file| (FilePlace::of(&self.partition, self.entry.name, file), file))
    }
}

/// Where a committed file is in its table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FilePlace(String);

impl FilePlace {
    /// That of a file in this directory of this partition.
    pub fn of(partition: &str, dir: DirName, file: &FileEntry) -> Self {
        Self(file.path(partition, dir))
    }

    /// Its path, relative to the table's directory.
    pub fn path(&self) -> &str {
        &self.0
    }
}

/// Write ids that have not committed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unsettled {
    /// The ids.
    pub ids: RangeInclusive<WriteId>,
    /// Their transaction, unless a crash lost the record of it.
    pub txn: Option<TxnId>,
    /// Whether they are aborted rather than open.
    pub is_aborted: bool,
}

/// A table's directory as the metastore has it now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inventory {
    /// Where it is.
    pub site: Site,
    /// Its committed directories.
    pub dirs: Vec<KnownDir>,
    /// The writes that may have others.
    pub unsettled: Vec<Unsettled>,
    /// The outputs of compactions that are running.
    pub compacting: Vec<Leftovers>,
    /// Those of compactions that did not finish.
    pub leftovers: Vec<Leftovers>,
    /// The last write id given out.
    pub last_write_id: WriteId,
    /// When its rows last changed, or when it was created.
    pub last_write: Option<Millis>,
    /// About when it was last read.
    pub last_read: Option<Millis>,
}

impl Inventory {
    /// The unsettled write that would have a directory of this name.
    pub fn writer_of(&self, name: &DirName) -> Option<&Unsettled> {
        self.unsettled
            .iter()
            .find(|write| name.first == name.last && write.ids.contains(&name.last))
    }
}

/// What a dropped external table leaves in its directory, from which it can be created again. Another
/// program's table is described in the same way, to be adopted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PortableManifest {
    /// Its last definition.
    pub table: Arc<TableDef>,
    /// No directory has a higher write id.
    pub last_write_id: WriteId,
    /// Its directories. Their compactions count as seen by every snapshot of any warehouse.
    pub dirs: Vec<KnownDir>,
}

impl PortableManifest {
    /// Its bytes, framed as the metastore's records are.
    pub fn encode(&self) -> Result<Vec<u8>> {
        store::encode(MANIFEST_KEY, self)
    }

    /// The reverse of [`encode`](Self::encode).
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        store::decode(MANIFEST_KEY, bytes)
    }
}

impl Manager {
    /// What is in a table's directory, commits in flight included.
    pub fn inventory(&self, table: TableId) -> Result<Inventory> {
        self.run(|state| {
            state.loaded_table(table)?;
            let running = state.queue.all().filter(|request| request.table == table);
            let compacting = running.filter_map(|request| {
                let names = request.merges.iter().flat_map(|merge| merge.outputs.clone()).collect();
                Some(Leftovers { txn: request.txn?, partition: request.partition.clone(), names })
            });
            let table = state.table(table)?;
            let unsettled = table.writes.values().map(|write| Unsettled {
                ids: write.aborted.as_ref().map_or(write.first..=write.first, |it| it.ids.clone()),
                txn: write.txn,
                is_aborted: write.aborted.is_some(),
            });
            Ok(Inventory {
                site: table.site.clone(),
                dirs: table.known_dirs().collect(),
                unsettled: unsettled.collect(),
                compacting: compacting.collect(),
                leftovers: table.record.leftovers.clone(),
                last_write_id: table.counters.write_id,
                last_write: table.counters.last_write,
                last_read: table.counters.last_read,
            })
        })
    }

    /// Stops expecting these files. Any in a live directory are passed over.
    pub fn give_up_files(&self, table: TableId, lost: BTreeSet<FilePlace>) -> Result<()> {
        self.run_synced(|state| {
            state.loaded_table(table)?;
            let (table, store) = state.table_mut(table)?;
            table.manifest.give_up(store, &lost);
            Ok(((), state.next_seq()))
        })
    }

    /// Records that a user is reading the table. A crash may lose this.
    pub fn touch_table(&self, table: TableId) -> Result<()> {
        self.run(|state| {
            let now = state.now;
            let (table, store) = state.table_mut(table)?;
            if table.counters.last_read.is_none_or(|last| now.abs_diff(last) >= READ_TIME_GRAIN) {
                table.counters.last_read = Some(now);
                table.save_counters(store);
            }
            Ok(())
        })
    }
}

impl Table {
    pub(crate) fn known_dirs(&self) -> impl Iterator<Item = KnownDir> {
        self.manifest.all().map(KnownDir::of)
    }

    pub(crate) fn portable_manifest(&self, table: &Arc<TableDef>) -> PortableManifest {
        let dirs = self.known_dirs().map(|dir| {
            let compacted_by = dir.entry.compacted_by.map(|_| TxnId(0));
            KnownDir { entry: Arc::new(DirEntry { compacted_by, ..(*dir.entry).clone() }), ..dir }
        });
        let last_write_id = self.counters.write_id;
        PortableManifest { table: table.clone(), last_write_id, dirs: dirs.collect() }
    }

    /// Takes over an earlier table's directories. Its history is not this table's, and is garbage.
    pub(crate) fn adopt(&mut self, store: &mut Store, manifest: &PortableManifest, seq: Seq) {
        for dir in &manifest.dirs {
            self.manifest.add(store, dir.partition.clone(), dir.entry.clone(), seq);
            self.add_redo(dir.entry.redo_bytes(), 0);
            if manifest.table.is_delta {
                self.manifest.hold_for_log(store, &dir.partition, dir.entry.name, seq);
            }
            if dir.is_replaced {
                self.manifest.replace(store, &dir.partition, &[dir.entry.name], seq, None);
            }
        }
    }
}
