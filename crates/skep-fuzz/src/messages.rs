//! An input is read as a frame from either end of the socket, and as requests one after another,
//! which the sample warehouse's manager serves. No real socket is involved.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use skep_core::{CatalogChange, DirEntry, DirKind, DirName, TableDef, TableId, TableName};
use skep_metastore::remote::Ask;
use skep_metastore::wire::{self, Answer, Letter};
use skep_metastore::{Metastore, Request, Response};
use skep_testkit::Machine;
use skep_txn::{
    AsOf, Call, Claim, Cleaned, CommitOutcome, CommitRequest, CompactionId, Lock, LockKind, Merge,
    Resource, Scope, Site, TableChange, WriteKind,
};

use crate::Target;
use crate::sample::{self, SAMPLE};

/// What processes send each other.
pub const MESSAGES: Target = Target { name: "messages", run, seeds };

fn run(input: &[u8]) {
    if let Ok(frame) = wire::receive(input, wire::MAX_MESSAGE) {
        let _ = wire::parse_greeting(&frame);
        if let Ok(letter) = wire::decode::<Letter<Request>>(&frame) {
            send(&letter);
        }
        if let Ok(letter) = wire::decode::<Letter<Ask>>(&frame) {
            send(&letter);
        }
        if let Ok(answer) = wire::decode::<Answer>(&frame) {
            send(&answer);
        }
    }
    if postcard::take_from_bytes::<Request>(input).is_ok() {
        serve(input);
    }
}

/// Whatever one end has, the other must be able to read.
fn send<T: Serialize + DeserializeOwned>(message: &T) {
    let frame = wire::encode(message).unwrap();
    wire::decode::<T>(&wire::receive(&frame[..], wire::MAX_MESSAGE).unwrap()).unwrap();
}

fn attach(machine: &Machine) -> Metastore {
    Metastore::attach(sample::open(machine, true).unwrap()).unwrap()
}

fn serve(mut input: &[u8]) {
    let machine = SAMPLE.machine();
    let metastore = attach(&machine);
    while let Ok((mut request, rest)) = postcard::take_from_bytes(input) {
        if let Request::Lock { wait, .. } | Request::Compaction { wait, .. } = &mut request {
            *wait = Duration::ZERO;
        }
        let answer = metastore.call(request);
        send(&answer);
        // Other committers would now wait for this one.
        if matches!(answer, Ok(Response::Commit(CommitOutcome::CheckKeys(_)))) {
            break;
        }
        input = rest;
    }
    // No request may leave a store that cannot be opened.
    sample::open(&machine, false).unwrap();
}

/// A client that writes down what it sends and gets.
struct Client {
    metastore: Metastore,
    requests: Vec<u8>,
    frames: Vec<Vec<u8>>,
}

impl Client {
    fn ask(&mut self, request: Request) -> Response {
        self.requests.extend(postcard::to_stdvec(&request).unwrap());
        let call = Call { session: self.metastore.session(), channel: 0, number: 1 };
        let letter =
            wire::encode(&Letter { call, is_repeat: false, request: &request, lease: None });
        let answer = Answer::from(self.metastore.call(request));
        self.frames.extend([letter.unwrap(), answer.to_frame().unwrap()]);
        answer.outcome.unwrap().unwrap()
    }

    fn table(&self) -> Arc<TableDef> {
        let name = TableName { database: TableName::DEFAULT_DATABASE.into(), table: "t".into() };
        self.metastore.find_table(None, name).unwrap()
    }
}

fn reading(client: &mut Client) -> Option<()> {
    let (session, def) = (client.metastore.session(), client.table());
    let Response::Pin(pin) = client.ask(Request::Pin { session, scope: Scope::All }) else {
        return None;
    };
    let table = def.id;
    client.ask(Request::FindTable { pin: Some(pin), name: def.name.clone() });
    client.ask(Request::Narrow { pin, tables: [table].into() });
    client.ask(Request::Snapshot { pin, table, partitions: None });
    client.ask(Request::History { table });
    client.ask(Request::KeptVersions { pin, table });
    client.ask(Request::Commits { table, versions: 0..2 });
    client.ask(Request::Past { pin, table, as_of: AsOf::Version(0) });
    client.ask(Request::Changes { pin, table, from: AsOf::Time(0), to: None });
    client.ask(Request::Holders { table });
    client.ask(Request::Inventory { table });
    client.ask(Request::Transactions {});
    client.ask(Request::Unpin { pin });
    Some(())
}

fn writing(client: &mut Client) -> Option<()> {
    let (session, def) = (client.metastore.session(), client.table());
    let Response::Begin(begun) = client.ask(Request::Begin { session, scope: Scope::All }) else {
        return None;
    };
    let (txn, table) = (begun.txn, def.id);
    let lock = Lock { resource: Resource::table(&def), kind: LockKind::SharedWrite };
    client.ask(Request::Lock { txn, lock, wait: Duration::ZERO });
    let Response::AllocateWriteId(id) = client.ask(Request::AllocateWriteId { txn, table }) else {
        return None;
    };

    let name = TableName { table: "new".into(), ..def.name.clone() };
    let mut new = TableDef { name, location: "default.db/new".into(), ..(*def).clone() };
    let reservation = Request::ReserveTable { txn, site: Site::of(&new), last_write_id: 0 };
    let Response::ReserveTable(reserved) = client.ask(reservation) else { return None };
    new.id = reserved;

    let name = DirName::of_statement(DirKind::Delta, id, 0);
    let change = TableChange {
        writes: [(id, WriteKind::Insert)].into(),
        dirs: vec![(
            "zone=a".into(),
            Arc::new(DirEntry { name, compacted_by: None, files: Vec::new(), adopted: None }),
        )],
        ..TableChange::default()
    };
    let request = CommitRequest {
        txn,
        catalog: vec![CatalogChange::PutTable(Arc::new(new))],
        tables: BTreeMap::from([(table, Arc::new(change)), (reserved, Arc::default())]),
        app: None,
        keys_checked: None,
        releases_pin: false,
        reads: [(table, Default::default())].into(),
    };
    client.ask(Request::Commit { request });
    client.ask(Request::Snapshot { pin: begun.pin, table, partitions: None });
    Some(())
}

fn compacting(client: &mut Client) -> Option<()> {
    let session = client.metastore.session();
    client.ask(Request::TakeChanged {});
    let Response::Claim(Some(job)) = client.ask(Request::Claim { session, claim: Claim::Any })
    else {
        return None;
    };
    let (txn, input) = (job.begun.txn, job.status.snapshot.partitions[0].dirs[0].clone());
    let name = DirName { statement: None, ..input.name };
    client.ask(Request::Plan {
        txn,
        merges: vec![Merge { inputs: vec![input.name], outputs: vec![name] }],
    });
    let output =
        DirEntry { name, compacted_by: Some(txn), files: input.files.clone(), adopted: None };
    client.ask(Request::Publish { txn, outputs: vec![Arc::new(output)] });
    client.ask(Request::Compaction { id: CompactionId(1), wait: Duration::ZERO });
    Some(())
}

fn cleaning(client: &mut Client) -> Option<()> {
    let session = client.metastore.session();
    let request =
        Request::NextGarbage { session, tables: TableId(0)..=TableId(9), retention: Some(0) };
    let Response::NextGarbage(Some(garbage)) = client.ask(request) else { return None };
    client.ask(Request::Cleaned { session, garbage, outcome: Cleaned::Wholly });
    client.ask(Request::DroppedTables {});
    Some(())
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![wire::greeting(wire::WELCOME)];
    for conversation in [reading, writing, compacting, cleaning] {
        let metastore = attach(&SAMPLE.machine());
        let mut client = Client { metastore, requests: Vec::new(), frames: Vec::new() };
        conversation(&mut client).unwrap();
        seeds.push(client.requests);
        seeds.extend(client.frames);
    }
    seeds
}
