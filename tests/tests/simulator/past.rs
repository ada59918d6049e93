//! Reads of old versions and of the change feed, which the ledger checks like any other.

use std::ops::RangeInclusive;

use skep::ErrorKind::{self, NotFound};
use skep::{Result, Table, internals};

use crate::client::Client;
use crate::ledger::{Start, Step, Work};
use crate::rows::{changes_in, first_of_feed, kept_versions};
use crate::txn::{finish_scan, or_dropped};

impl Client {
    /// A version and a part of the feed. They may expire before the read begins, but not after.
    pub(crate) fn read_past(&self, name: &str) -> Result<()> {
        let (world, table) = (&*self.world, self.find(name)?);
        let kept = world.attempt("history", &or_dropped(name, &[]), || kept_versions(&table))?;
        let versions = Vec::from_iter(kept);
        let [a, b] = [(); 2].map(|()| world.dice.pick(&versions));
        self.read_version(&table, a.min(b), &[NotFound], 300)?;
        if a == b {
            Ok(())
        } else {
            self.read_feed(&table, a.min(b) + 1..=a.max(b), &[NotFound], 300)
        }
    }

    /// With nobody else at work, all that the history lists can be read.
    pub(crate) fn read_all_history(&self, name: &str) -> Result<()> {
        let table = self.find(name)?;
        let kept = kept_versions(&table)?;
        (*kept.start()..*kept.end()).try_for_each(|it| self.read_version(&table, it, &[], 0))?;
        let feed = first_of_feed(&kept)..=*kept.end();
        if feed.is_empty() { Ok(()) } else { self.read_feed(&table, feed, &[], 0) }
    }

    fn hold_open(&self, span: u64) {
        if span > 0 {
            self.world.dawdle(span);
        }
    }

    fn read_version(
        &self,
        table: &Table,
        version: u64,
        allowed: &[ErrorKind],
        span: u64,
    ) -> Result<()> {
        let (world, id) = (&*self.world, internals::table_id(table));
        let scan =
            world.attempt(format_args!("scan version {version} of {id:?}"), allowed, || {
                table.scan().version(version).row_ids().read()
            })?;
        self.hold_open(span);
        let (start, steps) =
            (Start::At(version..=version), vec![Step::Read(finish_scan(world, scan)?)]);
        world.count("reads of a version");
        world.ledger.lock().enter(vec![Work { table: id, start, steps, version: None }], false);
        Ok(())
    }

    fn read_feed(
        &self,
        table: &Table,
        versions: RangeInclusive<u64>,
        allowed: &[ErrorKind],
        span: u64,
    ) -> Result<()> {
        let (world, id) = (&*self.world, internals::table_id(table));
        let scan =
            world.attempt(format_args!("scan changes {versions:?} of {id:?}"), allowed, || {
                table.changes(*versions.start(), Some(*versions.end()))
            })?;
        self.hold_open(span);
        let changes = changes_in(&world.attempt("finish a feed", &[], || scan.to_arrow())?);
        world.count("reads of a feed");
        world.ledger.lock().feeds.push((id, versions, changes));
        Ok(())
    }
}
