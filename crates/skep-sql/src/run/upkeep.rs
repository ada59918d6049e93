//! COMPACT, OPTIMIZE, VACUUM, FSCK and REFRESH.

use skep::CompactionKind;
use skep_core::{Millis, Result, TableKind};

use super::{Run, check_transactional};
use crate::Output;
use crate::listing::Listing;
use crate::parser::ast::{Name, PartitionSpec};
use crate::planner::Usage;

impl Run<'_> {
    pub(super) fn compact(
        &self,
        name: &Name,
        spec: &PartitionSpec,
        kind: CompactionKind,
        wait: bool,
    ) -> Result<()> {
        let (table, connection) = (self.find(name)?, self.connection()?);
        check_transactional(&table, "a compaction")?;
        let all = self.lookup()?.reader()?.partitions(table.id)?;
        let partitions = self.partitions(&table, spec)?.select(&table, all)?.into_iter();
        let until_stopped = partitions.map(|partition| self.progress.check().map(|()| partition));
        connection.compact(&table, until_stopped, kind, wait)
    }

    pub(super) fn vacuum(
        &self,
        name: &Name,
        retain: Option<Millis>,
        dry_run: bool,
    ) -> Result<Output> {
        let (table, connection) = (self.find(name)?, self.connection()?);
        check_transactional(&table, "VACUUM")?;
        if dry_run {
            return Listing::of(&connection.vacuum_preview(table.id, retain)?)
                .text("path", String::clone)
                .output();
        }
        match &connection.vacuum(table.id, retain)?[..] {
            [] => Ok(Output::Done),
            obstacles => Listing::of(obstacles).text("kept_because", String::clone).output(),
        }
    }

    pub(super) fn fsck(&self, name: &Name, dry_run: bool) -> Result<Output> {
        let table = self.find(name)?;
        check_transactional(&table, "FSCK REPAIR TABLE")?;
        let lost = self.connection()?.repair(table.id, dry_run, &|| self.progress.check())?;
        Listing::of(&lost)
            .text("path", |file| file.path.clone())
            .number("rows_lost", |file| i64::try_from(file.rows_lost).ok())
            .number("rows_revived", |file| i64::try_from(file.rows_revived).ok())
            .text("detail", |file| file.detail.clone())
            .output()
    }

    /// No listing is cached, so all that is left to do is to say whether the table can be read.
    pub(super) fn refresh(&self, name: &Name) -> Result<()> {
        let (table, lookup) = (self.find(name)?, self.lookup()?);
        if table.kind == TableKind::View {
            return self
                .planning(&lookup, Usage::default(), |planner| planner.view(&table).map(drop));
        }
        lookup.reader()?.contents(table.id)?;
        lookup.reader()?.partitions(table.id).map(drop)
    }
}
