//! Reads of old versions and of the change feed, which the ledger checks like any other.

use std::ops::RangeInclusive;

use skep::ErrorKind::NotFound;
use skep::{Result, Table, internals};

use crate::client::Client;
use crate::ledger::{Feed, History, Start, Step, View, Work};
use crate::rows::{changes_in, first_of_feed, kept_versions};
use crate::txn::{finish_scan, or_dropped};

/// How long a client may hold a scan open.
const SPAN: u64 = 300;

impl Client {
    /// A version and a part of the feed. They may expire before the read begins, but not after.
    pub(crate) fn read_past(&self, name: &str) -> Result<()> {
        let (world, table) = (&*self.world, self.find(name)?);
        let kept = world.attempt("history", &or_dropped(name, &[]), || kept_versions(&table))?;
        let (id, versions) = (internals::table_id(&table), Vec::from_iter(kept));
        let [a, b] = [(); 2].map(|()| world.dice.pick(&versions));
        let (old, new) = (a.min(b), a.max(b));
        let steps = vec![Step::Read(self.read_version(&table, old, SPAN)?)];
        let work = Work { table: id, start: Start::At(old..=old), steps, version: None };
        world.ledger.lock().enter(vec![work], false);
        if old < new {
            let feed = self.read_feed(&table, old + 1..=new, SPAN)?;
            world.ledger.lock().feeds.push((id, feed));
        }
        Ok(())
    }

    /// With nobody else at work, all that the history lists can be read.
    pub(crate) fn read_history(&self, table: &Table) -> Result<History> {
        let kept = kept_versions(table)?;
        let (versions, feed) = (*kept.start()..*kept.end(), first_of_feed(&kept)..=*kept.end());
        let versions = versions.map(|it| Ok((it, self.read_version(table, it, 1)?)));
        Ok(History {
            versions: versions.collect::<Result<_>>()?,
            feed: (!feed.is_empty()).then(|| self.read_feed(table, feed, 1)).transpose()?,
        })
    }

    fn read_version(&self, table: &Table, version: u64, span: u64) -> Result<View> {
        let what = format!("scan version {version} of {:?}", internals::table_id(table));
        let start = || table.scan().version(version).row_ids().read();
        let scan = self.world.attempt(what, &[NotFound], start)?;
        self.world.dawdle(span);
        self.world.count("reads of a version");
        finish_scan(&self.world, scan)
    }

    fn read_feed(&self, table: &Table, versions: RangeInclusive<u64>, span: u64) -> Result<Feed> {
        let what = format!("scan changes {versions:?} of {:?}", internals::table_id(table));
        let start = || table.changes(*versions.start(), Some(*versions.end()));
        let scan = self.world.attempt(what, &[NotFound], start)?;
        self.world.dawdle(span);
        self.world.count("reads of a feed");
        let changes = changes_in(&self.world.attempt("finish a feed", &[], || scan.to_arrow())?);
        Ok(Feed { versions, changes })
    }
}
