//! All that the manager holds in memory, and how it is loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use skep_core::{
    DatabaseDef, Error, Millis, Result, Seq, TableId, TableName, TxnId, bail, error, fold_case,
};

use crate::changed::Changed;
use crate::leases::Lease;
use crate::locks::Lock;
use crate::pins::Pin;
use crate::queue::Queue;
use crate::store::{Space, Store};
use crate::table::{Table, TableCounters, TableRecord};
use crate::transactions::Txn;
use crate::write_ids::Write;
use crate::{PinId, SessionId, receipts};

/// The version of everything that `docs/format.md` describes.
pub const FORMAT_VERSION: u32 = 1;

/// The last number given out of each kind.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Counters {
    pub(crate) seq: Seq,
    pub(crate) txn: i64,
    pub(crate) reserved_txn: i64,
    pub(crate) table: u64,
    pub(crate) pin: u64,
    pub(crate) session: u64,
    pub(crate) compaction: u64,
    /// Keeps commit times in order when the clock steps back.
    pub(crate) commit_time: Millis,
}

pub(crate) struct State {
    pub(crate) store: Store,
    pub(crate) counters: Counters,
    /// The clock, read when the current operation took the mutex.
    pub(crate) now: Millis,
    pub(crate) visible: Seq,
    pub(crate) syncing: bool,
    /// Why no more work is accepted.
    pub(crate) stopped: Option<Error>,
    /// The change that reserved the current block of transaction ids.
    pub(crate) txns_reserved_at: Seq,
    /// The change that last gave up files of history.
    pub(crate) history_cut_at: Seq,

    /// By folded name.
    pub(crate) databases: BTreeMap<String, DatabaseDef>,
    pub(crate) tables: BTreeMap<TableId, Table>,
    /// Each folded name with every table that has, or had, that name.
    pub(crate) names: BTreeSet<(TableName, TableId)>,

    /// The last heartbeat of each session.
    pub(crate) sessions: BTreeMap<SessionId, Millis>,
    pub(crate) leases: BTreeMap<SessionId, Lease>,
    /// The channels that have a receipt in the store.
    pub(crate) receipts: BTreeSet<(SessionId, u64)>,
    pub(crate) txns: BTreeMap<TxnId, Txn>,
    /// Aborted transactions that may still have files.
    pub(crate) aborted: BTreeMap<TxnId, Txn>,
    pub(crate) pins: BTreeMap<PinId, Pin>,
    /// Requests for locks, oldest first.
    pub(crate) waiting: Vec<(TxnId, Lock)>,

    pub(crate) queue: Queue,
    pub(crate) changed: Changed,
    /// Since when each Worker that is waited for has reported no progress. Not stored.
    pub(crate) idle_since: BTreeMap<TxnId, Instant>,
}

impl State {
    /// Reads everything but the tables' manifests, which are read on first use.
    pub(crate) fn load(mut store: Store, now: Millis) -> Result<Self> {
        // Before any other record is decoded, since a newer Skep may have changed them all.
        let version = store.get::<u32>(Space::Format.key())?;
        if let Some(version) = version.filter(|version| *version > FORMAT_VERSION) {
            bail!(
                Invalid,
                "the warehouse has format version {version}; this Skep reads up to {FORMAT_VERSION}"
            );
        }
        let counters = match (version, store.get::<Counters>(Space::Counters.key())?) {
            (Some(FORMAT_VERSION), Some(counters)) => counters,
            (None, None) => initialise(&mut store)?,
            _ => bail!(Damaged, "the metastore has lost its format version or its counters"),
        };
        let databases = store.scan::<DatabaseDef>(Space::Database.key())?;
        let (aborted, txns) = store
            .scan::<Txn>(Space::Txn.key())?
            .into_iter()
            .map(|txn| (txn.id, txn))
            .partition(|(_, txn)| txn.aborted.is_some());
        let pins: BTreeMap<_, _> =
            store.scan::<Pin>(Space::Pin.key())?.into_iter().map(|pin| (pin.id, pin)).collect();
        let leases = store.scan::<Lease>(Space::Lease.key())?;
        let tables = load_tables(&store)?;
        let names = tables
            .values()
            .flat_map(|table| table.record.defs.iter().map(|(_, def)| (def.name.folded(), def.id)))
            .collect();
        let mut state = Self {
            now,
            visible: counters.seq,
            syncing: false,
            stopped: None,
            txns_reserved_at: 0,
            history_cut_at: 0,
            databases: databases
                .into_iter()
                .map(|database| (fold_case(&database.name), database))
                .collect(),
            names,
            tables,
            sessions: BTreeMap::new(),
            leases: leases.into_iter().map(|lease| (lease.session, lease)).collect(),
            receipts: receipts::load(&store)?.collect(),
            txns,
            aborted,
            pins,
            waiting: Vec::new(),
            queue: Queue::load(&store)?,
            changed: Changed::load(&store)?,
            idle_since: BTreeMap::new(),
            counters,
            store,
        };
        let of_pins = state.pins.values().map(|pin| pin.session);
        let of_cleaners = state.tables.values().filter_map(|table| table.counters.cleaner);
        let of_receipts = state.receipts.iter().map(|(session, _)| *session);
        let sessions = of_pins
            .chain(of_cleaners)
            .chain(of_receipts)
            .chain(state.leases.keys().copied())
            .chain(state.txns.values().map(|txn| txn.session));
        state.sessions = sessions.map(|session| (session, now)).collect();
        state.check_ranges().map(|()| state)
    }

    pub(crate) fn save_counters(&mut self) {
        self.store.put(Space::Counters.key(), &self.counters);
    }

    /// Numbers a change that its caller will wait to see synced.
    pub(crate) fn next_seq(&mut self) -> Seq {
        self.counters.seq += 1;
        self.save_counters();
        self.counters.seq
    }

    pub(crate) fn table(&self, id: TableId) -> Result<&Table> {
        self.tables.get(&id).ok_or_else(was_dropped)
    }

    pub(crate) fn table_mut(&mut self, id: TableId) -> Result<(&mut Table, &mut Store)> {
        Ok((self.tables.get_mut(&id).ok_or_else(was_dropped)?, &mut self.store))
    }

    /// The table with its manifest in memory.
    pub(crate) fn loaded_table(&mut self, id: TableId) -> Result<&Table> {
        let (table, store) = self.table_mut(id)?;
        table.manifest.load(store)?;
        Ok(table)
    }
}

pub(crate) fn was_dropped() -> Error {
    error!(NotFound, "the table has been dropped")
}

fn initialise(store: &mut Store) -> Result<Counters> {
    let name = TableName::DEFAULT_DATABASE;
    let database = DatabaseDef {
        name: name.into(),
        location: format!("{name}.db"),
        comment: None,
        properties: BTreeMap::new(),
    };
    store.put(Space::Format.key(), &FORMAT_VERSION);
    store.put(Space::Counters.key(), &Counters::default());
    store.put(Space::Database.key().text(name), &database);
    store.flush().map(|()| Counters::default())
}

fn load_tables(store: &Store) -> Result<BTreeMap<TableId, Table>> {
    let records = store.scan::<TableRecord>(Space::Table.key())?;
    let counters = store.scan::<TableCounters>(Space::TableCounters.key())?;
    let inconsistent = || error!(Damaged, "the metastore's records of a table are incomplete");
    if !records.iter().map(|record| record.id).eq(counters.iter().map(|counters| counters.table)) {
        return Err(inconsistent());
    }
    let mut tables: BTreeMap<_, _> = records
        .into_iter()
        .zip(counters)
        .map(|(record, counters)| Ok((record.id, Table::new(record, counters)?)))
        .collect::<Result<_>>()?;
    for write in store.scan::<Write>(Space::Write.key())? {
        tables.get_mut(&write.table).ok_or_else(inconsistent)?.writes.insert(write.first, write);
    }
    Ok(tables)
}
