//! Once the faults stop: locks are released, compaction finishes, and garbage goes for good.

use skep::Result;
use skep_compactor::Effort;
use skep_core::{Storage, is_within};
use skep_txn::Claim;

use crate::client::Client;
use crate::files::{check_is_tidy, leaves};
use crate::life::Kind;
use crate::run::{Run, STORE};
use crate::support::DAY;
use crate::world::Storm;

/// More rounds of the compactor than a seed can have work for.
const ROUNDS: usize = 100;

/// Runs the compactor until it rests. It times no session out, which would hide a leaked pin.
fn drain(client: &Client) {
    let (world, connection) = (&client.world, client.inner());
    let (upkeep, metastore) = (&connection.upkeep, &connection.metastore);
    let round = || {
        // Past the pause after failed compactions, and past the shorter retention.
        world.machine.advance(DAY / 12);
        while upkeep.initiator.step()? {}
        Ok(upkeep.cleaner.step()? | upkeep.worker.step(Claim::Any, Effort::Full)?)
    };
    metastore.mark_all_changed().unwrap();
    let rests = (0..ROUNDS).any(|_| !world.attempt("drain", &[], round).unwrap());
    let waiting = metastore.compactions().unwrap().into_iter().find(|it| it.is_active());
    ensure!(rests && waiting.is_none(), "the compactor does not finish: {waiting:?}");
}

impl Run {
    pub(crate) fn calm_down(mut self) {
        let (world, client) = (self.world.clone(), self.connect());
        let txns = client.inner().metastore.transactions().unwrap();
        ensure!(txns.iter().all(|txn| txn.aborted.is_some()), "one of {txns:?} is still open");
        drain(&client);
        self.check_live_tables(&client);
        if !self.passing.is_empty() {
            if world.dice.percent(40) {
                self.restart(true);
            }
            self.use_once_more();
        }
        self.restart(true);
        self.check_nothing_is_left();
    }

    /// Returns their directories.
    fn check_live_tables(&self, client: &Client) -> Vec<String> {
        let lives = self.permanent.iter().chain(&self.passing);
        lives
            .filter_map(|life| Some(check_is_tidy(client, life.live?, life.retention > DAY)))
            .collect()
    }

    /// A first attempt that may fail or die, since what that leaves half done is seldom met otherwise.
    fn stumble(&mut self, work: impl FnOnce(&mut Self, &Client) -> Result<()>) {
        let (world, client) = (self.world.clone(), self.connect());
        let fuse = if world.dice.percent(15) { world.dice.below(20) } else { u64::MAX };
        let rate = world.dice.pick(&[0, 40]);
        world.set_storm(Some(Storm { rate, full: 0..0, fuse, breaks_log: false }));
        let _ = work(self, &client);
        world.set_storm(None);
        if world.is_over() {
            self.restart(world.dice.percent(70));
        }
    }

    /// Brings each table back and drops it, and then lets the user act on one folder that is left.
    fn use_once_more(&mut self) {
        let (world, client) = (self.world.clone(), self.connect());
        drain(&client);
        self.passing.iter_mut().for_each(|life| life.revive(&client));
        drain(&client);
        self.check_live_tables(&client);
        self.stumble(|run, client| run.passing.iter_mut().try_for_each(|life| life.retire(client)));
        let client = self.connect();
        self.passing.iter_mut().try_for_each(|life| life.retire(&client)).unwrap();
        world.machine.advance(30 * DAY);
        self.stumble(|_, client| client.inner().upkeep.cleaner.step().map(drop));
        let client = self.connect();
        drain(&client);
        if let Some(folder) = &mut self.folder {
            folder.create(&client).unwrap();
            self.stumble(|run, client| run.folder.as_mut().unwrap().retire(client));
        }
        let client = self.connect();
        if let Some(folder) = &mut self.folder {
            folder.retire(&client).unwrap();
            drain(&client);
            if world.dice.percent(30) {
                return folder.reuse(&world);
            }
        }
        let Some(life) = self.passing.iter_mut().find(|life| life.kind == Kind::External) else {
            return;
        };
        let path = life.location().unwrap();
        match world.dice.below(3) {
            0 => {
                world.attempt("reclaim", &[], || client.inner().reclaim(&path, false)).unwrap();
                life.kind = Kind::Purging;
            }
            1 => {
                world.attempt("forget", &[], || client.inner().forget_finding(&path)).unwrap();
                self.forgotten = Some(path);
            }
            _ => {}
        }
    }

    fn check_nothing_is_left(&self) {
        let (world, client) = (&self.world, self.connect());
        drain(&client);
        let txns = client.inner().metastore.transactions().unwrap();
        ensure!(txns.is_empty(), "{txns:?} are still remembered");
        let mut kept = self.check_live_tables(&client);
        kept.push(STORE.into());
        let exists = |path: &str| world.machine.process().exists(path).unwrap();
        for life in &self.passing {
            let Some(path) = life.location() else { continue };
            if life.kind == Kind::External {
                ensure!(!exists(&format!("{path}/_skep/owner")), "{path} still has an owner");
                ensure!(exists(&format!("{path}/_skep/manifest")), "{path} has no manifest");
                kept.push(path);
            } else {
                ensure!(!exists(&path), "{path} was not purged");
            }
        }
        for path in self.folder.iter().flat_map(|folder| &folder.theirs) {
            ensure!(exists(path), "the user's {path} is gone");
            kept.push(path.clone());
        }
        for (path, _) in leaves(world, "/").iter().filter(|(_, is_file)| *is_file) {
            ensure!(kept.iter().any(|it| is_within(path, it)), "{path} is left over");
        }
        if let Some(path) = &self.forgotten {
            let findings = client.inner().audit().unwrap();
            ensure!(findings.iter().all(|it| it.path != *path), "{path} is reported again");
        }
    }
}
