//! The partitions that the Initiator has yet to look at. A commit marks its partitions in its own
//! batch, so that work which is due outlives the process that made it due.

use std::collections::{BTreeMap, BTreeSet};

use skep_core::{PartitionPath, Result, TableId, TxnId};

use crate::store::{Key, Space, Store};
use crate::{Manager, PartitionStatus};

type Partition = (TableId, PartitionPath);

pub(crate) struct Changed {
    marked: BTreeSet<Partition>,
    /// To be looked at again once the transaction, whose open write id was in the way, has ended.
    held_back: BTreeMap<TxnId, BTreeSet<Partition>>,
}

fn key((table, partition): &Partition) -> Key {
    Space::Changed.of(*table).text(partition)
}

impl Changed {
    pub(crate) fn load(store: &Store) -> Result<Self> {
        Ok(Self {
            marked: store.scan(Space::Changed.key())?.into_iter().collect(),
            held_back: BTreeMap::new(),
        })
    }

    pub(crate) fn mark(&mut self, store: &mut Store, partition: Partition) {
        if !self.marked.contains(&partition) {
            store.put(key(&partition), &partition);
            self.marked.insert(partition);
        }
    }

    pub(crate) fn unmark(
        &mut self,
        store: &mut Store,
        table: TableId,
        test: impl Fn(&str) -> bool,
    ) {
        for partition in self.marked.extract_if(.., |(id, path)| *id == table && test(path)) {
            store.remove(key(&partition));
        }
    }

    /// Marks in memory only, where losing the mark would at worst put a compaction off.
    pub(crate) fn remind(&mut self, partitions: impl IntoIterator<Item = Partition>) {
        self.marked.extend(partitions);
    }

    pub(crate) fn txn_ended(&mut self, txn: TxnId) {
        self.marked.extend(self.held_back.remove(&txn).into_iter().flatten());
    }
}

impl Manager {
    /// Makes the Initiator look at every partition of every table.
    pub fn mark_all_changed(&self) -> Result<()> {
        self.run(|state| {
            for id in state.tables.keys().copied().collect::<Vec<_>>() {
                let partitions: Vec<_> = state
                    .loaded_table(id)?
                    .manifest
                    .partitions()
                    .map(|path| (id, path.clone()))
                    .collect();
                state.changed.remind(partitions);
            }
            Ok(())
        })
    }

    /// The next partition that has changed since the Initiator last saw it.
    pub fn take_changed(&self) -> Result<Option<PartitionStatus>> {
        self.run(|state| {
            while let Some(partition) = state.changed.marked.pop_first() {
                state.store.remove(key(&partition));
                if state
                    .table(partition.0)
                    .and_then(|table| table.def_at(state.visible).and(table.def()))
                    .is_err()
                {
                    continue;
                }
                let status = state.partition_status(partition.0, &partition.1)?;
                let table = state.table(partition.0)?;
                let newest = table.manifest.live(&partition.1).map(|dir| dir.name.last).max();
                let in_the_way = table.open_writes().next().filter(|(id, _)| Some(*id) < newest);
                if let Some((_, txn)) = in_the_way {
                    state.changed.held_back.entry(txn).or_default().insert(partition);
                }
                return Ok(Some(self.fit_for_receipt(status)));
            }
            Ok(None)
        })
    }
}
