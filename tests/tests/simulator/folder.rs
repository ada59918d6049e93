//! A plain table that purges its files when it is dropped. One actor has it to itself.

use std::collections::BTreeSet;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use skep::ErrorKind::AlreadyExists;
use skep::internals::{self, NewTable};
use skep::{Format, Result};
use skep_catalog::{TableSpec, parse_table_name};
use skep_testkit::model::new_rows;

use crate::client::Client;
use crate::files::put;
use crate::rows::to_batch;
use crate::txn::is_unknown;
use crate::world::World;

const NAME: &str = "plain";
const FOLDER: &str = "/plain/rows";
const FILE: &str = "/plain/rows.csv";

#[derive(Debug)]
pub(crate) struct Folder {
    location: &'static str,
    format: Format,
    is_partitioned: bool,
    /// The user's files there, which no purge may take.
    pub(crate) theirs: Vec<String>,
    is_live: bool,
    is_in_doubt: bool,
    was_dropped: bool,
    /// The stamps of the rows that it has, and of those that a failed insert may have left.
    certain: BTreeSet<i64>,
    possible: BTreeSet<i64>,
}

impl Folder {
    pub(crate) fn new(world: &World) -> Self {
        let (location, format) = world.dice.pick(&[
            (FILE, Format::Csv),
            (FOLDER, Format::Csv),
            (FOLDER, Format::Csv),
            (FOLDER, Format::Parquet),
            (FOLDER, Format::Orc),
        ]);
        let has_notes = location == FOLDER && world.dice.percent(40);
        let theirs = Vec::from_iter(has_notes.then(|| format!("{FOLDER}/_notes")));
        theirs
            .iter()
            .map(String::as_str)
            .chain((location == FILE).then_some(FILE))
            .for_each(|path| put(world, path));
        let (is_live, is_in_doubt, was_dropped, certain, possible) = Default::default();
        let is_partitioned = location == FOLDER && world.dice.percent(50);
        Self {
            location,
            format,
            is_partitioned,
            theirs,
            is_live,
            is_in_doubt,
            was_dropped,
            certain,
            possible,
        }
    }

    pub(crate) fn step(&mut self, client: &Client) -> Result<()> {
        match client.world.dice.below(100) {
            _ if !self.is_live => self.create(client),
            0..20 => self.retire(client),
            20..35 => self.read(client),
            _ => self.insert(client),
        }
    }

    pub(crate) fn create(&mut self, client: &Client) -> Result<()> {
        if self.is_live || (self.location == FILE && self.was_dropped) {
            return Ok(());
        }
        let properties = [("external.table.purge".into(), "true".into())].into();
        let new = NewTable {
            name: parse_table_name(NAME)?,
            schema: Some(to_batch(&[]).schema()),
            spec: TableSpec {
                plain: true,
                format: Some(self.format),
                partition_by: Vec::from_iter(self.is_partitioned.then(|| "zone".into())),
                properties,
                ..TableSpec::default()
            },
            location: Some(self.location.into()),
        };
        let outcome = client.world.attempt("create plain", &[AlreadyExists], || {
            let txn = client.wh.transaction()?;
            internals::within(&txn, |txn| txn.create_table(&new))?;
            txn.commit().map(drop)
        });
        self.follow(client, outcome)
    }

    pub(crate) fn retire(&mut self, client: &Client) -> Result<()> {
        if !self.is_live {
            return Ok(());
        }
        let outcome = client.world.attempt("drop plain", &[], || client.wh.drop_table(NAME));
        self.follow(client, outcome)
    }

    fn follow(&mut self, client: &Client, outcome: Result<()>) -> Result<()> {
        self.is_in_doubt = is_unknown(&client.world, &outcome);
        outcome.map(|()| self.come_or_go())
    }

    fn come_or_go(&mut self) {
        self.was_dropped |= self.is_live;
        self.is_live = !self.is_live;
        (self.certain, self.possible) = Default::default();
    }

    fn insert(&mut self, client: &Client) -> Result<()> {
        if self.location == FILE {
            return Ok(());
        }
        let world = &client.world;
        let (stamp, faults) = (world.ledger.lock().next_stamp(), world.faults());
        let outcome = world.attempt(format_args!("insert into plain, stamp {stamp}"), &[], || {
            let txn = client.wh.transaction()?;
            let (id, rows) = (
                internals::table_id(&txn.table(NAME)?),
                to_batch(&new_rows(&[(0, Some(stamp as u8 % 2))], stamp)),
            );
            internals::within(&txn, |txn| txn.append_plain(id, rows.into()))
        });
        // Files are named after the real time, and two of one millisecond would sort at random.
        std::thread::sleep(std::time::Duration::from_millis(1));
        if outcome.is_ok() {
            self.certain.insert(stamp);
        } else if world.is_over() || world.faults() > faults + 1 {
            // It takes a second fault to keep an insert from undoing itself.
            self.possible.insert(stamp);
        }
        outcome.map(drop)
    }

    fn read(&self, client: &Client) -> Result<()> {
        if self.location == FILE {
            return Ok(());
        }
        let scan = || client.wh.table(NAME)?.scan().columns(["stamp"]).to_arrow();
        let rows = client.world.attempt("scan plain", &[], scan)?;
        let mut found = rows.column(0).as_primitive::<Int64Type>().values().to_vec();
        found.retain(|stamp| !self.possible.contains(stamp));
        found.sort_unstable();
        ensure!(found.iter().eq(&self.certain), "{found:?} was found in {self:?}");
        Ok(())
    }

    /// Checks whether it is there, and its rows.
    pub(crate) fn check(&mut self, client: &Client) {
        let is_found = client.wh.table(NAME).is_ok();
        if std::mem::take(&mut self.is_in_doubt) && is_found != self.is_live {
            self.come_or_go();
        }
        ensure!(is_found == self.is_live, "the catalog disagrees with {self:?}");
        if is_found {
            self.read(client).unwrap();
        }
    }

    /// The user puts a new file where the purged table was.
    pub(crate) fn reuse(&mut self, world: &World) {
        let path = if self.location == FILE { FILE.into() } else { format!("{FOLDER}/mine.csv") };
        put(world, &path);
        self.theirs.push(path);
    }
}
