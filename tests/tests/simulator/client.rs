//! One connection's random work: as a user of the tables, as a watcher or as the compactor.

use std::sync::Arc;

use skep::ErrorKind::Conflict;
use skep::internals::{self, Connection, FindingKind};
use skep::{CompactionKind, Result, Table, TransactionOptions, Warehouse};
use skep_compactor::Effort;
use skep_layout::plain::folder::is_draft;
use skep_testkit::model::{self, Statement};
use skep_testkit::strategies::statement;
use skep_txn::Claim;

use crate::ledger::{Start, Step, Work};
use crate::rows::{counts, execute};
use crate::support::DAY;
use crate::txn::{PERMANENT, Txn, finish_scan, is_unknown, or_dropped};
use crate::world::World;

/// The application whose position in the first table is watched.
pub(crate) const FEED: &str = "feed";

pub(crate) struct Client {
    pub(crate) world: Arc<World>,
    pub(crate) wh: Warehouse,
    /// The tables that it uses.
    pub(crate) names: Vec<String>,
}

impl Client {
    pub(crate) fn inner(&self) -> Arc<Connection> {
        internals::connection(&self.wh).unwrap()
    }

    pub(crate) fn begin(&self) -> Result<Txn<'_>> {
        Txn::begin(&self.world, &self.wh, TransactionOptions::new())
    }

    pub(crate) fn statement(&self) -> Statement {
        self.world.dice.draw(statement()).unwrap()
    }

    fn any_table(&self) -> String {
        self.world.dice.pick(&self.names)
    }

    pub(crate) fn find(&self, name: &str) -> Result<Table> {
        self.world
            .attempt(format_args!("find {name}"), &or_dropped(name, &[]), || self.wh.table(name))
    }

    /// One piece of a user's work. Any error has been judged already.
    pub(crate) fn work(&self) -> Result<()> {
        match self.world.dice.below(100) {
            0..38 => self.write_alone(&self.any_table()),
            38..68 => self.transact(),
            68..75 => self.read_past(&self.any_table()),
            75..81 => self.read_alone(&self.any_table(), 300),
            81..88 => self.read_long(),
            88..93 => self.feed(),
            93..97 => self.create_database(),
            _ => self.audit(),
        }
    }

    pub(crate) fn write_alone(&self, name: &str) -> Result<()> {
        let (world, table, statement) = (&*self.world, self.find(name)?, self.statement());
        let (id, stamp) = (internals::table_id(&table), world.ledger.lock().next_stamp());
        let start = Start::At(world.ledger.lock().floor(id)..=u64::MAX);
        let what = format!("alone, {statement:?} in {name}, stamp {stamp}");
        let is_partitioned =
            world.attempt("describe", &or_dropped(name, &[]), || table.partition_by())?.len() == 1;
        let outcome = world
            .attempt(what, &or_dropped(name, &[Conflict]), || execute(&table, &statement, stamp));
        let mut on_nothing = model::Table::new(is_partitioned).draft();
        on_nothing.apply(&statement, stamp);
        let steps = vec![Step::Write(statement, stamp, outcome.as_ref().ok().map(counts))];
        let work = Work { table: id, start, steps, version: None };
        if is_unknown(world, &outcome) {
            world.ledger.lock().enter(vec![work], true);
            return outcome.map(drop);
        }
        let result = outcome?;
        let version = result.version.unwrap();
        let work = match counts(&result) != [0; 3] || on_nothing.has_changes() {
            true => Work { version: Some(version), ..work },
            false => Work { start: Start::At(version..=version), ..work },
        };
        world.count("commits");
        let mut ledger = world.ledger.lock();
        ledger.raise_floor(id, version);
        ledger.enter(vec![work], false);
        Ok(())
    }

    /// Holds its scan open for up to `span`.
    pub(crate) fn read_alone(&self, name: &str, span: u64) -> Result<()> {
        let (world, table) = (&*self.world, self.find(name)?);
        let id = internals::table_id(&table);
        let start = Start::At(world.ledger.lock().floor(id)..=u64::MAX);
        let what = format!("alone, scan {name}");
        let scan = world.attempt(what, &or_dropped(name, &[]), || table.scan().row_ids().read())?;
        world.dawdle(span);
        let steps = vec![Step::Read(finish_scan(world, scan)?)];
        world.ledger.lock().enter(vec![Work { table: id, start, steps, version: None }], false);
        Ok(())
    }

    fn transact(&self) -> Result<()> {
        let (dice, mut txn) = (&self.world.dice, self.begin()?);
        for _ in 0..=dice.below(3) {
            let name = self.any_table();
            // A transaction goes on after a statement that fails.
            let _ = match dice.below(100) {
                0..76 => txn.write(&name, self.statement()),
                76..86 => txn.read(&name),
                86..94 => txn.read_late(&name),
                _ => txn.add_column(&name),
            };
        }
        txn.end(dice.percent(85))
    }

    fn read_long(&self) -> Result<()> {
        let mut txn = self.begin()?;
        for name in &self.names {
            self.world.dawdle(300);
            let _ = txn.read(name);
        }
        txn.end(false)
    }

    fn feed(&self) -> Result<()> {
        let position = self.world.ledger.lock().next_stamp();
        let options = TransactionOptions::new().app_version(FEED, position);
        let mut txn = Txn::begin(&self.world, &self.wh, options)?;
        let written = txn.write(PERMANENT[0], Statement::Append(vec![(0, None)]));
        txn.end(written.is_ok()).and(written).map(|()| self.note_position(Some(position)))
    }

    fn note_position(&self, position: Option<i64>) {
        let mut ledger = self.world.ledger.lock();
        ledger.position = ledger.position.max(position);
    }

    pub(crate) fn create_database(&self) -> Result<()> {
        let name = format!("d{}", self.world.ledger.lock().next_stamp());
        self.world.attempt("create a database", &[], || self.wh.create_database(&name))?;
        self.world.ledger.lock().databases.push(name);
        Ok(())
    }

    /// Asks for what is not read through a snapshot, all of which must last too.
    pub(crate) fn watch(&self) -> Result<()> {
        let (world, ledger) = (&*self.world, self.world.ledger.lock());
        let (databases, position) = (ledger.databases.clone(), ledger.position);
        drop(ledger);
        let found = world.attempt("list the databases", &[], || self.wh.databases())?;
        ensure!(databases.iter().all(|name| found.contains(name)), "one of {databases:?} is lost");
        world
            .ledger
            .lock()
            .databases
            .extend(found.into_iter().filter(|it| !databases.contains(it)));
        let found = world.attempt("ask for the position", &[], || {
            self.wh.table(PERMANENT[0])?.app_version(FEED)
        })?;
        ensure!(found >= position, "the feed has gone back from {position:?} to {found:?}");
        self.note_position(found);
        Ok(())
    }

    /// No file may be unaccounted for or missing, whatever is in flight.
    pub(crate) fn audit(&self) -> Result<()> {
        let mut findings = self.world.attempt("audit", &[], || self.inner().audit())?;
        // A plain insert leaves no record by which the cleaner could know its files.
        let is_draft = |path: &str| path.rsplit('/').next().is_some_and(is_draft);
        findings.retain(|finding| finding.kind != FindingKind::Left && !is_draft(&finding.path));
        ensure!(findings.is_empty(), "the audit found {findings:?}");
        Ok(())
    }

    /// One step of the compactor.
    pub(crate) fn keep_up(&self) -> Result<()> {
        let (world, upkeep) = (&*self.world, self.inner().upkeep.clone());
        match world.dice.below(100) {
            0..35 => {
                while world.attempt("initiate", &[], || upkeep.initiator.step())? {}
                if world.attempt("work", &[], || upkeep.worker.step(Claim::Any, Effort::Full))? {
                    world.count("automatic compactions");
                }
            }
            35..55 => {
                let (name, kind) = (
                    self.any_table(),
                    world.dice.pick(&[CompactionKind::Minor, CompactionKind::Major]),
                );
                let what = format!("compact {name}, {kind:?}");
                world.attempt(what, &or_dropped(&name, &[]), || {
                    self.wh.table(&name)?.compact(kind)
                })?;
            }
            55..59 => {
                let name = self.any_table();
                world.attempt(format_args!("vacuum {name}"), &or_dropped(&name, &[]), || {
                    upkeep.cleaner.vacuum(internals::table_id(&self.wh.table(&name)?), Some(0))
                })?;
            }
            59..94 => {
                if world.attempt("clean", &[], || upkeep.cleaner.step())? {
                    world.count("cleanings");
                }
            }
            _ => {
                world.note("time passes");
                world.machine.advance(world.dice.pick(&[DAY / 12, 4 * DAY]));
            }
        }
        Ok(())
    }
}
