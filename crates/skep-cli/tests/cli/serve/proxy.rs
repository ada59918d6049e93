//! A network that fails on demand, between clients and whichever server is running.

use std::io::Write;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use skep_metastore::Request;
use skep_metastore::remote::Ask;
use skep_metastore::wire::{self, Letter, MAX_MESSAGE};

use super::Server;

/// What becomes of a request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Answered,
    /// The connection is cut before the server has it.
    Lost,
    /// The connection is cut as soon as the server has it.
    Abandoned,
    /// The connection is cut in place of the answer.
    Unanswered,
}

type Rule = Box<dyn FnMut(&Request) -> Fate + Send>;

#[derive(Clone)]
pub(super) struct Proxy {
    pub(super) url: String,
    target: Arc<Mutex<String>>,
    rule: Arc<Mutex<Rule>>,
}

impl Proxy {
    pub(super) fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            url: format!("skep://{}", listener.local_addr().unwrap()),
            target: Arc::new(Mutex::new(server.address.clone())),
            rule: Arc::new(Mutex::new(Box::new(|_| Fate::Answered))),
        };
        let shared = proxy.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let proxy = shared.clone();
                std::thread::spawn(move || {
                    proxy.pass_on(&client);
                    let _ = client.shutdown(Shutdown::Both);
                });
            }
        });
        proxy
    }

    /// With no server, connections are closed at once. A dead server's port may be another test's by now.
    pub(super) fn point_at(&self, server: Option<&Server>) {
        *self.target.lock().unwrap() = server.map_or(String::new(), |it| it.address.clone());
    }

    pub(super) fn decide(&self, rule: impl FnMut(&Request) -> Fate + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }

    fn pass_on(&self, client: &TcpStream) -> Option<()> {
        let server = &TcpStream::connect(&*self.target.lock().unwrap()).ok()?;
        [client, server].iter().for_each(|it| it.set_nodelay(true).unwrap());
        let receive = |from| wire::receive(from, MAX_MESSAGE).ok();
        let send = |mut to: &TcpStream, body: Vec<u8>| {
            to.write_all(&[&(body.len() as u32).to_le_bytes()[..], &body].concat()).ok()
        };
        send(server, receive(client)?)?;
        send(client, receive(server)?)?;
        send(client, receive(server)?)?;
        loop {
            let letter = receive(client)?;
            let fate = match wire::decode::<Letter<Ask>>(&letter).unwrap().request {
                Ask::Request(request) => self.rule.lock().unwrap()(&request),
                Ask::Errand(_) => Fate::Answered,
            };
            (fate != Fate::Lost).then(|| send(server, letter))??;
            let answer = (fate != Fate::Abandoned).then(|| receive(server))??;
            (fate != Fate::Unanswered).then(|| send(client, answer))??;
        }
    }
}
