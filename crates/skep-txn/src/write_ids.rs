//! Transaction ids and write ids are reserved in blocks, and a block is synced before any file can
//! bear one of its ids. Giving out an id within a block needs no sync, so a power cut can lose the
//! record of it. Hence an open that finds a block unfinished treats the rest of it as aborted, and
//! the cleaner looks for its files by listing. A clean close gives the rest back.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use skep_core::{PartitionPath, Result, Seq, TableId, TxnId, WriteId};

use crate::Manager;
use crate::state::State;
use crate::store::{Key, Space, Store};
use crate::table::Table;

const TXN_BLOCK: i64 = 1024;
pub(crate) const WRITE_BLOCK: WriteId = 128;

/// Write ids that are open or aborted. A committed one has no record.
#[derive(Serialize, Deserialize)]
pub(crate) struct Write {
    pub(crate) table: TableId,
    pub(crate) first: WriteId,
    /// `None` for the rest of a block.
    pub(crate) txn: Option<TxnId>,
    /// `None` while open.
    pub(crate) aborted: Option<AbortedWrites>,
}

/// Aborted write ids whose files may exist.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AbortedWrites {
    /// The ids.
    pub ids: RangeInclusive<WriteId>,
    /// Where their files may be. `None` if anywhere.
    pub partitions: Option<BTreeSet<PartitionPath>>,
}

fn key(table: TableId, first: WriteId) -> Key {
    Space::Write.of(table).number(first as u64)
}

impl Manager {
    /// A new write id for the transaction, above every id that its snapshot sees.
    pub fn allocate_write_id(&self, txn: TxnId, table: TableId) -> Result<WriteId> {
        self.run_synced(|state| {
            state.check_unaltered(txn, table)?;
            if state.table(table)?.unused_write_ids() == 0 {
                let seq = state.next_seq();
                state.table_mut(table)?.0.reserve_write_ids(seq);
            }
            state.update_txn(txn, |txn| txn.tables.insert(table))?;
            let txns_reserved_at = state.txns_reserved_at;
            let (entry, store) = state.table_mut(table)?;
            entry.counters.write_id += 1;
            entry.save_counters(store);
            let id = entry.counters.write_id;
            entry.save_write(store, Write { table, first: id, txn: Some(txn), aborted: None });
            Ok((id, entry.reserved_at.max(txns_reserved_at)))
        })
    }
}

impl Table {
    fn unused_write_ids(&self) -> WriteId {
        self.counters.reserved_write_id - self.counters.write_id
    }

    fn reserve_write_ids(&mut self, seq: Seq) {
        self.counters.reserved_write_id = self.counters.write_id + WRITE_BLOCK;
        self.reserved_at = seq;
    }

    /// Lets the next reservation ride on a commit's sync. The caller saves the counters.
    pub(crate) fn top_up_write_ids(&mut self, seq: Seq) {
        if self.unused_write_ids() < WRITE_BLOCK / 2 {
            self.reserve_write_ids(seq);
        }
    }

    fn save_write(&mut self, store: &mut Store, write: Write) {
        store.put(key(write.table, write.first), &write);
        self.writes.insert(write.first, write);
    }

    pub(crate) fn forget_write(&mut self, store: &mut Store, first: WriteId) {
        self.writes.remove(&first);
        store.remove(key(self.record.id, first));
    }

    /// Each open write id with its transaction.
    pub(crate) fn open_writes(&self) -> impl Iterator<Item = (WriteId, TxnId)> {
        self.writes
            .values()
            .filter(|write| write.aborted.is_none())
            .filter_map(|write| Some((write.first, write.txn?)))
    }

    pub(crate) fn aborted_ids(&self) -> impl Iterator<Item = WriteId> {
        self.writes
            .values()
            .filter_map(|write| write.aborted.as_ref())
            .flat_map(|aborted| aborted.ids.clone())
    }

    pub(crate) fn ids_of(&self, txn: TxnId) -> Vec<WriteId> {
        self.open_writes().filter(|(_, owner)| *owner == txn).map(|(id, _)| id).collect()
    }

    pub(crate) fn abort_writes(
        &mut self,
        store: &mut Store,
        txn: TxnId,
        ids: Vec<WriteId>,
        partitions: Option<&BTreeSet<PartitionPath>>,
    ) {
        for id in ids {
            let aborted = Some(AbortedWrites { ids: id..=id, partitions: partitions.cloned() });
            self.save_write(
                store,
                Write { table: self.record.id, first: id, txn: Some(txn), aborted },
            );
        }
    }
}

impl State {
    pub(crate) fn next_txn_id(&mut self) -> TxnId {
        self.counters.txn += 1;
        if self.counters.txn > self.counters.reserved_txn {
            self.counters.reserved_txn = self.counters.txn + TXN_BLOCK;
            self.txns_reserved_at = self.next_seq();
        }
        self.save_counters();
        TxnId(self.counters.txn)
    }

    /// As [`Table::top_up_write_ids`].
    pub(crate) fn top_up_txn_ids(&mut self, seq: Seq) {
        if self.counters.reserved_txn - self.counters.txn < TXN_BLOCK / 2 {
            self.counters.reserved_txn = self.counters.txn + TXN_BLOCK;
            self.txns_reserved_at = seq;
            self.save_counters();
        }
    }

    pub(crate) fn abandon_reserved_ids(&mut self) {
        self.counters.txn = self.counters.txn.max(self.counters.reserved_txn);
        for table in self.tables.values_mut().filter(|table| table.unused_write_ids() > 0) {
            let ids = table.counters.write_id + 1..=table.counters.reserved_write_id;
            table.counters.write_id = *ids.end();
            table.save_counters(&mut self.store);
            let (id, first) = (table.record.id, *ids.start());
            table.save_write(
                &mut self.store,
                Write {
                    table: id,
                    first,
                    txn: None,
                    aborted: Some(AbortedWrites { ids, partitions: None }),
                },
            );
        }
    }

    pub(crate) fn give_back_reserved_ids(&mut self) {
        self.counters.reserved_txn = self.counters.txn;
        self.save_counters();
        for table in self.tables.values_mut().filter(|table| table.unused_write_ids() > 0) {
            table.counters.reserved_write_id = table.counters.write_id;
            table.save_counters(&mut self.store);
        }
    }
}
