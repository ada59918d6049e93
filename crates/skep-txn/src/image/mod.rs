//! The committed records at one moment, taken out of the manager to be checked or copied at leisure.
//!
//! The caller first takes a pin of [`Scope::AllFiles`](crate::Scope::AllFiles). The cleaner then starts
//! on no file that the image names, whatever is committed, compacted or dropped meanwhile.

mod checks;
mod copy;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use copy::BackupPlaces;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_core::{
    DirName, Kv, KvBatch, Millis, PartitionDirs, PartitionPath, Result, Seq, TableDef, TableId,
    TableSnapshot, ValidTxnList, ValidWriteIdList,
};

use crate::state::State;
use crate::store::{self, Space, Store};
use crate::table::Table;
use crate::{KnownDir, Manager, Tenure};

/// The spaces left out are about running processes and queued work, or about paths on this machine.
const OF_WAREHOUSE: [Space; 4] = [Space::Format, Space::Counters, Space::DataRoot, Space::Database];
const OF_TABLE: [Space; 8] = [
    Space::Table,
    Space::TableCounters,
    Space::Write,
    Space::Dir,
    Space::Commit,
    Space::DeletedRows,
    Space::AppVersion,
    Space::Changed,
];

/// An [`Image`] as it is stored and sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Export {
    time: Millis,
    records: Vec<(Vec<u8>, Vec<u8>)>,
}

/// The records of a warehouse, or of one of its tables.
pub struct Image {
    state: State,
    records: Arc<Records>,
}

/// A table, a view or a table in the trash, with the directories that it should have.
pub struct Holding {
    /// Its last definition, at the location that it last took.
    pub table: Arc<TableDef>,
    /// Whether only UNDROP can reach it.
    pub is_dropped: bool,
    /// The live ones by partition, and then the replaced ones that history keeps.
    pub dirs: Vec<KnownDir>,
}

impl Holding {
    /// What there is to read of each partition.
    pub fn partitions(&self) -> impl Iterator<Item = TableSnapshot> {
        let live = &self.dirs[..self.dirs.partition_point(|dir| !dir.is_replaced)];
        live.chunk_by(|a, b| a.partition == b.partition).map(|dirs| TableSnapshot {
            table: self.table.clone(),
            version: 0,
            write_ids: ValidWriteIdList::all_valid(),
            txns: ValidTxnList::ALL_VALID,
            partitions: vec![PartitionDirs {
                path: dirs[0].partition.clone(),
                dirs: dirs.iter().map(|dir| dir.entry.clone()).collect(),
            }],
        })
    }
}

impl Manager {
    /// The records of one table or of all, once they are durable.
    pub fn export(&self, only: Option<TableId>) -> Result<Export> {
        self.run_synced(|state| {
            let of_tables =
                OF_TABLE.map(|space| only.map_or_else(|| space.key(), |id| space.of(id)));
            let mut records = Vec::new();
            for prefix in OF_WAREHOUSE.map(Space::key).into_iter().chain(of_tables) {
                records.extend(state.store.scan_undecoded(prefix)?);
            }
            Ok((Export { time: state.now_or_last_commit(), records }, state.counters.seq))
        })
    }
}

impl Image {
    /// `Damaged` if any record fails its checksum.
    pub fn load(export: Export) -> Result<Self> {
        export.records.iter().try_for_each(|(key, value)| store::body_of(key, value).map(drop))?;
        let records = Arc::new(Records(Mutex::new(export.records.into_iter().collect())));
        let mut state = State::load(Store::new(records.clone()), export.time)?;
        for table in state.tables.values_mut() {
            table.manifest.load(&state.store)?;
            table.start_log_anew(&mut state.store);
        }
        state.store.flush()?;
        Ok(Self { state, records })
    }

    /// All that can be read or brought back.
    pub fn holdings(&self) -> Vec<Holding> {
        let now = self.state.now;
        let holding = |table: &Table| {
            let location = table.site.location.clone();
            let def = TableDef { location, ..(**table.last_def()?).clone() };
            let garbage =
                expired(table, now).into_iter().map(|(_, partition, name)| (partition, name));
            let garbage = BTreeSet::from_iter(garbage);
            let is_kept =
                |dir: &KnownDir| !garbage.contains(&(dir.partition.clone(), dir.entry.name));
            Some(Holding {
                table: Arc::new(def),
                is_dropped: table.record.dropped.is_some(),
                dirs: table.known_dirs().filter(is_kept).collect(),
            })
        };
        self.state.tables.values().filter(|table| is_held(table, now)).filter_map(holding).collect()
    }
}

fn is_held(table: &Table, now: Millis) -> bool {
    let is_managed = table.site.tenure == Tenure::Managed;
    table.last_def().is_some() && table.expiry().is_none_or(|expiry| is_managed && now < expiry)
}

/// The directories that nothing needs, whether or not the cleaner may remove them.
fn expired(table: &Table, now: Millis) -> BTreeSet<(Seq, PartitionPath, DirName)> {
    let dirs = table.manifest.unneeded(table.retention(), now).chain(table.manifest.spared());
    dirs.filter_map(|dir| Some((dir.replaced?, dir.partition.clone(), dir.entry.name))).collect()
}

struct Records(Mutex<BTreeMap<Vec<u8>, Vec<u8>>>);

impl Kv for Records {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.0.lock().get(key).cloned())
    }

    fn scan(&self, prefix: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let records = self.0.lock();
        let within =
            records.range(prefix.to_vec()..).take_while(|(key, _)| key.starts_with(prefix));
        Ok(within.map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    fn write(&self, batch: KvBatch) -> Result<()> {
        let mut records = self.0.lock();
        for (key, value) in batch {
            match value {
                Some(value) => records.insert(key, value),
                None => records.remove(&key),
            };
        }
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }
}
