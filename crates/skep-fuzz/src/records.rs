//! An input is the length of a key in one byte, the key, and a record's body. The record gets a valid
//! checksum and is put into the sample warehouse, which is then used. With no body it is removed.

use skep::{CompactionKind, Result, Table, Warehouse, filter, internals};
use skep_core::Kv;
use skep_txn::{Manager, PortableManifest};

use crate::Target;
use crate::sample::{self, SAMPLE, rows};

/// The metastore's records.
pub const RECORDS: Target = Target { name: "records", run, seeds };

const RECORD_VERSION: u8 = 1;
const CHECKSUM_BYTES: usize = 4;

/// The value that holds `body` under `key`, as `docs/format-records.md` gives it.
pub fn seal(key: &[u8], body: &[u8]) -> Vec<u8> {
    let value = [&[RECORD_VERSION], body].concat();
    let checksum = crc32fast::hash(&[key, &value].concat());
    [&value[..], &checksum.to_le_bytes()].concat()
}

fn run(input: &[u8]) {
    let Some((length, rest)) = input.split_first() else { return };
    let Some((key, body)) = rest.split_at_checked(usize::from(*length)) else { return };
    let _ = PortableManifest::decode(&seal(b"manifest", body));
    // Using a warehouse takes long, and would show nothing of a record that is never looked up.
    if !SAMPLE.records.iter().any(|(known, _)| known == key) {
        return;
    }
    let machine = SAMPLE.machine();
    let value = (!body.is_empty()).then(|| seal(key, body));
    machine.process().write(vec![(key.into(), value)]).unwrap();
    let Ok(manager) = sample::open(&machine, true) else { return };
    if read_records(&manager).is_err() {
        return;
    }
    SAMPLE.put_files(&*machine.process());
    let Ok(warehouse) = sample::connect(&machine, &manager) else { return };
    use_tables(&warehouse);
    drop(warehouse);

    // As after a crash: this ends the sample's transaction, and frees what its pins kept.
    let reopened = sample::open(&machine, false).and_then(|it| sample::connect(&machine, &it));
    if let Ok(warehouse) = reopened {
        let _ = warehouse.undrop_table("dropped");
        // Only now, since a compaction may rightly wait for a process that is alive.
        let _ = warehouse.table("u").and_then(|table| table.compact(CompactionKind::Major));
        let _ = warehouse.maintain();
    }
}

/// Decodes the records that opening does not.
fn read_records(manager: &Manager) -> Result<()> {
    manager.notes()?;
    manager.transactions()?;
    manager.dropped_tables()?;
    for tenancy in manager.tenancies()?.into_iter().filter(|tenancy| !tenancy.is_dropped) {
        manager.inventory(tenancy.table)?;
        manager.history(tenancy.table)?;
        manager.app_version(tenancy.table, "app".into())?;
    }
    Ok(())
}

fn use_tables(warehouse: &Warehouse) {
    let Ok(connection) = internals::connection(warehouse) else { return };
    let _ = connection.audit();
    for def in connection.metastore.tables(None, "default".into()).unwrap_or_default() {
        let _ = connection.inspect(def.name.clone());
        let _ = warehouse.table(&def.name.to_string()).and_then(|table| use_table(&table));
    }
}

fn use_table(table: &Table) -> Result<()> {
    let _ = table.count();
    let _ = table.scan().filter(filter::eq("id", 2)).row_ids().to_arrow();
    let _ = table.history();
    let _ = table.scan().version(1).count();
    let _ = table.changes(0, None).and_then(|changes| changes.to_arrow());
    table.append(rows([5, 6])).map(drop)
}

fn seeds() -> Vec<Vec<u8>> {
    let input = |(key, value): &(Vec<u8>, Vec<u8>)| {
        [&[key.len() as u8], &key[..], &value[1..value.len() - CHECKSUM_BYTES]].concat()
    };
    SAMPLE.records.iter().map(input).collect()
}
