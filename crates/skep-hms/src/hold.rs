//! Taking a snapshot of a table, and keeping its files while they are read.
//!
//! 1. Open a transaction. Hive 4's cleaner waits for it.
//! 2. Take a shared read lock on the table. Hive 3's cleaner waits for that, as DROP and ALTER do.
//! 3. List the open and aborted transactions, and have them turned into the table's write ids.
//! 4. Ask for the table again, and for its partitions, which now include all that the snapshot has.
//! 5. Send heartbeats, and at the end commit. If the process dies, Hive's timeout ends the transaction.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skep_core::{
    Result, TableKind, TableName, TxnId, ValidTxnList, ValidWriteIdList, bail, error, interrupt,
};

use crate::connection::{Connection, Reply};
use crate::table::{HivePartition, HiveTable};
use crate::wire::{Struct, Value};

/// Far within Hive's `hive.txn.timeout`, which is 300 s unless it is set.
const HEARTBEAT: Duration = Duration::from_secs(2);
const LOCK_WAIT: Duration = Duration::from_secs(30);
const PARTITIONS_PER_CALL: usize = 100;

// Members of Hive's enums.
const INSERT_ONLY_TABLES: Value = Value::I32(2);
const SHARED_READ: Value = Value::I32(1);
const TABLE_LEVEL: Value = Value::I32(2);
const SELECT: Value = Value::I32(1);
const ACQUIRED: i64 = 1;
const WAITING: i64 = 2;

/// The names of a database's tables and views, in order.
pub fn table_names(uri: &str, database: &str) -> Result<Vec<String>> {
    let mut connection = Connection::open(uri)?;
    let name = [(1, database.into())];
    // The list of an unknown database's tables is just empty.
    match connection.call("get_database", name.clone())? {
        Reply::Threw(1, _) => {
            bail!(NotFound, "the Hive Metastore at {uri} has no database {database}")
        }
        other => connection.value_of("get_database", other)?,
    };
    let mut names = connection.ask("get_all_tables", name)?.list(Value::text)?;
    names.sort();
    Ok(names)
}

/// A table as of now, and what keeps its files. `None` if it is a view.
pub fn hold_table(uri: &str, name: &TableName) -> Result<Option<(HiveTable, Hold)>> {
    let (name, mut connection) = (&name.folded(), Connection::open(uri)?);
    let Some(table) = get_table(&mut connection, name)? else { return Ok(None) };
    let mut hold = Hold { connection: Arc::new(Mutex::new(connection)), txn: None, beating: None };
    let table = match table.kind {
        TableKind::Plain => table,
        _ => hold.snapshot(name)?,
    };
    let partitions = match table.partition_columns.is_empty() {
        true => table.partitions.clone(),
        false => get_partitions(&hold.connection, name)?,
    };
    Ok(Some((HiveTable { partitions, ..table }, hold)))
}

fn get_table(connection: &mut Connection, name: &TableName) -> Result<Option<HiveTable>> {
    let capabilities = [(1, Value::List(vec![INSERT_ONLY_TABLES]))];
    let request = [
        (1, name.database.as_str().into()),
        (2, name.table.as_str().into()),
        (3, capabilities.into()),
    ];
    let result = match connection.call("get_table_req", [(1, request.into())])? {
        Reply::Threw(2, _) => bail!(NotFound, "the Hive Metastore has no table {name}"),
        other => connection.value_of("get_table_req", other)?,
    };
    HiveTable::decode(name, result.fields()?.get(1)?.fields()?)
}

/// The connection is let go between calls, for the heartbeats.
fn get_partitions(connection: &Mutex<Connection>, name: &TableName) -> Result<Vec<HivePartition>> {
    let ask = |call, third| {
        let arguments =
            [(1, name.database.as_str().into()), (2, name.table.as_str().into()), (3, third)];
        connection.lock().ask(call, arguments)
    };
    let names = ask("get_partition_names", Value::I16(-1))?.list(|name| Ok(name.clone()))?;
    let mut partitions = Vec::new();
    for names in names.chunks(PARTITIONS_PER_CALL) {
        let found = ask("get_partitions_by_names", Value::List(names.into()))?;
        partitions.extend(found.list(|partition| HivePartition::decode(partition.fields()?))?);
    }
    if partitions.len() != names.len() {
        bail!(Conflict, "a partition of {name} was dropped while they were being listed");
    }
    Ok(partitions)
}

/// The ids of a list, parted into the open ones and those whose bits say that they are aborted.
fn open_and_aborted(reply: &Struct, list: i16, bits: i16) -> Result<(Vec<i64>, Vec<i64>)> {
    let (bits, mut parted) = (reply.get(bits)?.bytes()?, (Vec::new(), Vec::new()));
    for (index, id) in reply.get(list)?.list(Value::int)?.into_iter().enumerate() {
        let is_aborted = bits.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1);
        if is_aborted { &mut parted.1 } else { &mut parted.0 }.push(id);
    }
    Ok(parted)
}

/// Keeps Hive from removing the files of a snapshot, until it is dropped.
pub struct Hold {
    connection: Arc<Mutex<Connection>>,
    /// `None` for a table that has no transactions.
    txn: Option<i64>,
    beating: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

fn heartbeat(connection: &Mutex<Connection>, txn: i64) -> Result<()> {
    connection.lock().tell("heartbeat", [(1, [(1, Value::I64(0)), (2, Value::I64(txn))].into())])
}

impl Hold {
    /// Fails if Hive has ended the transaction, and so may have removed files since.
    pub fn check(&self) -> Result<()> {
        let beat = self.txn.map_or(Ok(()), |txn| heartbeat(&self.connection, txn));
        beat.map_err(|why| why.context("the snapshot is no longer held"))
    }

    fn ask(&self, call: &str, request: impl Into<Value>) -> Result<Struct> {
        self.connection.lock().ask(call, [(1, request.into())])?.fields().cloned()
    }

    fn snapshot(&mut self, name: &TableName) -> Result<HiveTable> {
        let user = std::env::var("USER").unwrap_or_else(|_| "skep".into());
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or("unknown".into());
        let who = [user.as_str(), host.trim(), "skep"].map(Value::from);
        let txn = self.begin(who.clone())?;
        self.lock(txn, name, who)?;

        let reply = self.connection.lock().ask("get_open_txns", Struct::default())?;
        let (open, aborted) = open_and_aborted(reply.fields()?, 2, 4)?;
        let txns = ValidTxnList::new(
            TxnId(reply.fields()?.get(1)?.int()?),
            open.into_iter().filter(|id| *id != txn).map(TxnId),
            aborted.into_iter().map(TxnId),
        );
        let (full_name, txns) = (format!("{}.{}", name.database, name.table), txns.to_string());
        let request =
            [(1, Value::List(vec![full_name.as_str().into()])), (2, txns.as_str().into())];
        let reply = self.ask("get_valid_write_ids", request)?;
        let [ids] = reply.list(1, Value::fields)?[..] else {
            bail!(Io, "the Hive Metastore did not give one list of write ids for {name}");
        };
        let (open, aborted) = open_and_aborted(ids, 3, 5)?;
        let write_ids = ValidWriteIdList::new(&full_name, ids.get(2)?.int()?, open, aborted);

        let table = get_table(&mut self.connection.lock(), name)?;
        let table = table.filter(|table| table.kind != TableKind::Plain);
        let table = table.ok_or_else(|| error!(Conflict, "{name} was replaced meanwhile"))?;
        Ok(HiveTable { valid_write_ids: write_ids.to_string(), valid_txns: txns, ..table })
    }

    fn begin(&mut self, [user, host, agent]: [Value; 3]) -> Result<i64> {
        let opened =
            self.ask("open_txns", [(1, Value::I32(1)), (2, user), (3, host), (4, agent)])?;
        let [txn] = opened.list(1, Value::int)?[..] else {
            bail!(Io, "the Hive Metastore did not open one transaction");
        };
        self.txn = Some(txn);
        let (connection, (stop, stopped)) = (self.connection.clone(), mpsc::channel());
        let beat = move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = heartbeat(&connection, txn) {
                    return log::warn!("Hive may now remove files that are being read: {error}");
                }
            }
        };
        self.beating = Some((stop, thread::Builder::new().name("skep-hms".into()).spawn(beat)?));
        Ok(txn)
    }

    fn lock(&self, txn: i64, name: &TableName, [user, host, agent]: [Value; 3]) -> Result<()> {
        let component = [
            (1, SHARED_READ),
            (2, TABLE_LEVEL),
            (3, name.database.as_str().into()),
            (4, name.table.as_str().into()),
            (6, SELECT),
            (7, Value::Bool(true)),
        ];
        let (components, txn) = (Value::List(vec![component.into()]), Value::I64(txn));
        let mut reply = self
            .ask("lock", [(1, components), (2, txn.clone()), (3, user), (4, host), (5, agent)])?;
        let deadline = Instant::now() + LOCK_WAIT;
        loop {
            match reply.get(2)?.int()? {
                ACQUIRED => return Ok(()),
                WAITING if Instant::now() < deadline => thread::sleep(interrupt::POLL),
                _ => bail!(
                    Conflict,
                    "one of Hive's statements has {name} to itself; try again later"
                ),
            }
            reply = self.ask("check_lock", [(1, reply.get(1)?.clone()), (2, txn.clone())])?;
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.beating.take() {
            drop(stop);
            drop(thread.join());
        }
        let Some(txn) = self.txn else { return };
        // Also on a thread that has been asked to stop.
        let commit =
            || self.connection.lock().tell("commit_txn", [(1, [(1, Value::I64(txn))].into())]);
        if let Err(error) = interrupt::watching(|| false, commit) {
            log::warn!("Hive's transaction {txn} may stay open until it times out: {error}");
        }
    }
}
