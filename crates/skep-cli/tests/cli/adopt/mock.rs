//! A Hive Metastore on loopback, with one database, `shop`.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

use skep_hms::wire::{Struct, Value, decode, encode};
use thrift::protocol::{TMessageIdentifier, TMessageType};

/// The transaction that every client gets. Of the others, 20 is open and 21 aborted.
const TXN: i64 = 30;

#[derive(Clone, Default)]
pub(super) struct Table {
    pub(super) location: String,
    pub(super) input_format: &'static str,
    pub(super) columns: Vec<(&'static str, &'static str)>,
    pub(super) partition_columns: Vec<(&'static str, &'static str)>,
    /// The one value of each, and its location.
    pub(super) partitions: Vec<(String, String)>,
    pub(super) parameters: Vec<(&'static str, String)>,
    /// The watermark, and each invalid id with whether it is aborted.
    pub(super) write_ids: (i64, Vec<(i64, bool)>),
    pub(super) is_view: bool,
}

impl Table {
    /// A full ACID table of the one column `v`.
    pub(super) fn at(location: String, watermark: i64) -> Self {
        Self {
            location,
            input_format: "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
            columns: vec![("v", "string")],
            parameters: vec![("transactional", "TRUE".into())],
            write_ids: (watermark, Vec::new()),
            ..Self::default()
        }
    }

    /// At the snapshot of `busy_table`.
    pub(super) fn busy(location: String) -> Self {
        Self { write_ids: (8, vec![(3, true), (6, true), (7, false)]), ..Self::at(location, 0) }
    }

    fn storage(&self, location: &str) -> Value {
        [
            (1, columns(&self.columns)),
            (2, location.into()),
            (3, self.input_format.into()),
            (6, Value::I32(-1)),
        ]
        .into()
    }
}

fn columns(columns: &[(&str, &str)]) -> Value {
    Value::List(
        columns.iter().map(|&(name, ty)| [(1, name.into()), (2, ty.into())].into()).collect(),
    )
}

#[derive(Default)]
pub(super) struct State {
    pub(super) tables: BTreeMap<&'static str, Table>,
    pub(super) calls: Vec<String>,
    /// How often a lock is still to be found waiting.
    pub(super) lock_waits: usize,
    /// A call that throws.
    pub(super) refuses: &'static str,
}

pub(super) struct Mock {
    pub(super) uri: String,
    shared: Arc<(Mutex<State>, Condvar)>,
}

/// Has each connection served by a thread of its own, and returns the address.
pub(super) fn listen(serve: impl Fn(TcpStream) + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let uri = format!("thrift://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (stream, serve) in listener.incoming().flatten().zip(std::iter::repeat(serve)) {
            thread::spawn(move || serve(stream));
        }
    });
    uri
}

impl Mock {
    pub(super) fn of(tables: impl IntoIterator<Item = (&'static str, Table)>) -> Self {
        let state = State { tables: tables.into_iter().collect(), ..State::default() };
        let shared = Arc::new((Mutex::new(state), Condvar::new()));
        let served = shared.clone();
        let uri = listen(move |mut stream| {
            while let Ok((head, arguments)) = decode(&stream) {
                let body = served.0.lock().unwrap().answer(&head.name, &arguments);
                served.1.notify_all();
                let head = TMessageIdentifier { message_type: TMessageType::Reply, ..head };
                stream.write_all(&encode(&head, &body).unwrap()).unwrap();
            }
        });
        Self { uri, shared }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.shared.0.lock().unwrap()
    }

    pub(super) fn wait_for_another(&self, call: &str) {
        let mut state = self.state();
        state.calls.clear();
        drop(self.shared.1.wait_while(state, |it| !it.calls.iter().any(|made| made == call)));
    }
}

impl State {
    fn answer(&mut self, call: &str, arguments: &Struct) -> Struct {
        self.calls.push(call.into());
        let thrown = |id| Struct::from([(id, [(1, "not today".into())].into())]);
        let request = |id| arguments.get(1).unwrap().fields().unwrap().get(id).unwrap();
        let returned: Value = match call {
            _ if call == self.refuses => return thrown(1),
            "get_database" if arguments.text(1).unwrap().unwrap() != "shop" => return thrown(1),
            "get_database" => [].into(),
            "get_all_tables" => {
                Value::List(self.tables.keys().map(|name| (*name).into()).collect())
            }
            "get_table_req" => {
                let Some(table) = self.tables.get(&*request(2).text().unwrap()) else {
                    return thrown(2);
                };
                let parameters = table
                    .parameters
                    .iter()
                    .map(|(key, value)| ((*key).into(), value.as_str().into()));
                let table = [
                    (7, table.storage(&table.location)),
                    (8, columns(&table.partition_columns)),
                    (9, Value::Map(parameters.collect())),
                    (12, if table.is_view { "VIRTUAL_VIEW" } else { "MANAGED_TABLE" }.into()),
                ];
                [(1, table.into())].into()
            }
            "get_partition_names" | "get_partitions_by_names" => {
                let table = &self.tables[&*arguments.text(2).unwrap().unwrap()];
                let asked = arguments.list(3, Value::text).ok();
                let answers =
                    table.partitions.iter().filter_map(|(value, location)| match &asked {
                        None => Some(value.as_str().into()),
                        Some(asked) => asked.contains(value).then(|| {
                            [
                                (1, Value::List(vec![value.as_str().into()])),
                                (6, table.storage(location)),
                            ]
                            .into()
                        }),
                    });
                Value::List(answers.collect())
            }
            "open_txns" => [(1, Value::List(vec![Value::I64(TXN)]))].into(),
            "lock" | "check_lock" => {
                let state = if self.lock_waits > 0 { 2 } else { 1 };
                self.lock_waits = self.lock_waits.saturating_sub(1);
                [(1, Value::I64(5)), (2, Value::I32(state))].into()
            }
            "get_open_txns" => {
                let listed = Value::List([20, 21, TXN].map(Value::I64).into());
                [(1, Value::I64(TXN)), (2, listed), (4, Value::Bytes(vec![0b010]))].into()
            }
            "get_valid_write_ids" => {
                assert_eq!(request(2).text().unwrap(), "30:20:20:21");
                let name = request(1).list(Value::text).unwrap().remove(0);
                let (watermark, invalid) =
                    &self.tables[name.strip_prefix("shop.").unwrap()].write_ids;
                let bits = invalid
                    .iter()
                    .rev()
                    .fold(0, |bits, (_, is_aborted)| bits << 1 | u8::from(*is_aborted));
                let invalid = Value::List(invalid.iter().map(|(id, _)| Value::I64(*id)).collect());
                let list =
                    [(2, Value::I64(*watermark)), (3, invalid), (5, Value::Bytes(vec![bits]))];
                [(1, Value::List(vec![list.into()]))].into()
            }
            "heartbeat" | "commit_txn" => return Struct::default(),
            other => panic!("{other} was called"),
        };
        [(0, returned)].into()
    }
}
