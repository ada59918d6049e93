//! One seed: a few processes in turn, each with its actors and its faults, and then the calm.

use std::sync::Arc;
use std::time::Duration;

use skep::{Result, internals};
use skep_layout::WarehouseDir;
use skep_metastore::Metastore;
use skep_testkit::Actor;
use skep_txn::Manager;

use crate::client::Client;
use crate::files::{check_markers, put};
use crate::folder::Folder;
use crate::ledger::Found;
use crate::life::{Kind, Life, RETENTIONS};
use crate::support::{DAY, quiet};
use crate::txn::{PERMANENT, finish_scan};
use crate::world::{Storm, World};

const ROOT: &str = "/wh";
/// Stands in for the metastore's files.
pub(crate) const STORE: &str = "/wh/_skep/metastore";

pub(crate) struct Run {
    pub(crate) world: Arc<World>,
    manager: Arc<Manager>,
    pub(crate) permanent: Vec<Life>,
    pub(crate) passing: Vec<Life>,
    pub(crate) folder: Option<Folder>,
    /// A folder that the user has told the audit not to report.
    pub(crate) forgotten: Option<String>,
}

/// Recovery itself may be cut short.
fn boot(world: &Arc<World>, mut cuts_power: bool) -> Arc<Manager> {
    loop {
        world.reboot(cuts_power);
        let breaks_log = world.dice.percent(50);
        world.set_storm(world.dice.percent(5).then_some(Storm {
            rate: 20,
            full: 0..0,
            fuse: 0,
            breaks_log,
        }));
        let open = || Manager::open(world.machine.process(), world.clone(), &|_| false);
        if let Ok(manager) = world.attempt("open", &[], open) {
            world.set_storm(None);
            return Arc::new(manager);
        }
        cuts_power = world.dice.percent(50);
    }
}

/// An actor that takes so many steps, with pauses of up to `pause`, unless its process ends first.
fn repeat<'a>(
    client: Client,
    steps: u64,
    pause: u64,
    mut step: impl FnMut(&Client) -> Result<()> + Send + 'a,
) -> Actor<'a> {
    Box::new(move || {
        for _ in 0..steps {
            client.world.dawdle(pause);
            if client.world.is_over() {
                return;
            }
            // It has been judged already.
            let _ = step(&client);
        }
    })
}

impl Run {
    /// Each seed has a few kinds of table, since rare meetings are likelier in a small world.
    pub(crate) fn new(world: &Arc<World>) -> Self {
        let dice = &world.dice;
        put(world, STORE);
        let (permanent, passing, has_folder) = dice.pick(&[
            (2, 0, false),
            (2, 0, false),
            (1, 1, false),
            (1, 1, true),
            (1, 2, false),
            (1, 2, false),
        ]);
        let permanent = PERMANENT[..permanent].iter().map(|name| {
            Life::new(
                dice,
                (*name).into(),
                Kind::Managed,
                dice.pick(&[0, 0, DAY / 24]),
                *name == "parted",
            )
        });
        let permanent = permanent.collect();
        let database = dice.pick(&["default", "near", "far"]);
        let passing = ["x", "y"][..passing].iter().map(|name| {
            let kind = dice.pick(&[Kind::Managed, Kind::Managed, Kind::External, Kind::Purging]);
            Life::new(
                dice,
                format!("{database}.{name}"),
                kind,
                dice.pick(&RETENTIONS),
                dice.percent(40),
            )
        });
        let (passing, folder) = (passing.collect(), has_folder.then(|| Folder::new(world)));
        let mut run = Self {
            world: world.clone(),
            manager: boot(world, false),
            permanent,
            passing,
            folder,
            forgotten: None,
        };
        let client = run.connect();
        if database != "default" {
            let location = (database == "far").then_some("/far/away");
            client.inner().create_database(database.into(), location, |it| it).unwrap();
        }
        run.permanent.iter_mut().for_each(|life| life.create(&client, true).unwrap());
        run
    }

    /// Each actor has a session and a compactor of its own, as a process would.
    pub(crate) fn connect(&self) -> Client {
        let dir = WarehouseDir::new(self.world.machine.process(), ROOT.into());
        let options =
            quiet().lock_wait(Duration::from_millis(self.world.dice.pick(&[0, 300, 1000])));
        let wh = internals::connect(Metastore::attach(self.manager.clone()).unwrap(), dir, options);
        let wh = wh.unwrap();
        if self.world.dice.percent(50) {
            internals::force_redo(&wh).unwrap();
        }
        let names = self.permanent.iter().chain(&self.passing).map(|life| life.name.clone());
        Client { world: self.world.clone(), wh, names: names.collect() }
    }

    pub(crate) fn play(mut self) {
        let world = self.world.clone();
        for later in (0..2 + world.dice.below(2)).rev() {
            self.storm(later > 0);
            if later > 0 || world.is_over() || world.is_aimed_at() {
                self.restart(world.dice.percent(60));
            }
        }
        self.calm_down();
    }

    fn storm(&mut self, may_end: bool) {
        let (world, manager) = (self.world.clone(), self.manager.clone());
        let (dice, is_quiet) = (&world.dice, !self.passing.is_empty());
        let mut actors = Vec::new();
        for _ in 0..if is_quiet { 1 + dice.below(2) } else { 3 + dice.below(2) } {
            actors.push(repeat(self.connect(), 2 + dice.below(2), 60, Client::work));
        }
        for _ in 0..=dice.below(2) {
            actors.push(repeat(self.connect(), 4, 150, Client::keep_up));
        }
        if dice.percent(25) {
            actors.push(repeat(self.connect(), 15, 40, Client::watch));
            // Or the watcher would seldom look while a new database is not yet durable.
            actors.push(repeat(self.connect(), 6, 60, Client::create_database));
        }
        let ending = if may_end { dice.below(100) } else { 100 };
        if ending < 15 {
            let world = world.clone();
            actors.push(Box::new(move || {
                world.dawdle(500);
                world.close(|| manager.close());
            }));
        }
        let mut clients = Vec::from_iter((0..=self.passing.len()).map(|_| self.connect()));
        for life in &mut self.passing {
            actors.push(repeat(clients.pop().unwrap(), 4, 60, |client| life.step(client)));
        }
        if let Some(folder) = &mut self.folder {
            actors.push(repeat(clients.pop().unwrap(), 5, 60, |client| folder.step(client)));
        }
        let fills_at = world.turns.now() + dice.below(600);
        world.set_storm(Some(Storm {
            rate: dice.pick(&[0, 2, 6, 15]),
            full: fills_at..fills_at + dice.pick(&[0, 0, 0, 0, 50, 300]),
            fuse: if (15..90).contains(&ending) { dice.below(130) } else { u64::MAX },
            breaks_log: ending < 30,
        }));
        world.turns.run(actors);
        world.set_storm(None);
    }

    /// Starts a new process and checks what it finds. Sometimes the power then goes again at once.
    pub(crate) fn restart(&mut self, cuts_power: bool) {
        self.manager = boot(&self.world, cuts_power);
        self.check();
        if self.world.is_aimed_at() || self.world.dice.percent(5) {
            self.restart(true);
        }
    }

    /// Reads every table, and checks that and all that went before against the model.
    pub(crate) fn check(&mut self) {
        let (client, mut found) = (self.connect(), Found::new());
        for life in self.permanent.iter_mut().chain(&mut self.passing) {
            let table = client.wh.table(&life.name).ok();
            life.check(table.as_ref().map(internals::table_id));
            let (Some(table), Some(id)) = (table, life.live) else { continue };
            let scan = self.world.attempt("check", &[], || table.scan().row_ids().read()).unwrap();
            let (view, history) = (finish_scan(&self.world, scan), client.read_history(&table));
            found.insert(id, (table.version().unwrap(), view.unwrap(), history.unwrap()));
            check_markers(&client, id);
        }
        self.world.ledger.lock().check(&found);
        self.folder.iter_mut().for_each(|folder| folder.check(&client));
        client.watch().and_then(|()| client.audit()).unwrap();
    }
}
