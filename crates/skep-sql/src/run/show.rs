//! SHOW.

use std::collections::BTreeMap;

use skep::CompactionKind;
use skep_core::{Result, TableId, TableKind, TableName, bail, fold_case};
use skep_txn::{CompactionState, LockKind, TxnInfo};

use super::{Run, check_transactional};
use crate::Output;
use crate::listing::Listing;
use crate::parser::ast::{Listed, Name, Show, Word};

impl Run<'_> {
    pub(super) fn show(&self, show: &Show) -> Result<Output> {
        match show {
            Show::Databases { like } => {
                let names = self.lookup()?.databases()?.into_iter().map(|database| database.name);
                Listing::of(&Vec::from_iter(names.filter(|name| matches(like, name))))
                    .text("database_name", String::clone)
                    .output()
            }
            Show::Tables { database, like, which } => {
                self.show_tables(database.as_ref(), like, *which)
            }
            Show::Partitions { table, partition } => {
                let table = self.find(table)?;
                if table.partition_by.is_empty() {
                    bail!(Invalid, "{} is not partitioned", table.name);
                }
                let (named, lookup) = (self.partitions(&table, partition)?, self.lookup()?);
                let paths = lookup
                    .reader()?
                    .partitions(table.id)?
                    .into_iter()
                    .filter(|path| named.contains(path));
                Listing::of(&Vec::from_iter(paths)).text("partition", String::clone).output()
            }
            Show::Properties { table, key } => {
                let table = self.find(table)?;
                let is_wanted =
                    |known: &str| key.as_ref().is_none_or(|key| fold_case(key) == fold_case(known));
                let properties =
                    Vec::from_iter(table.properties.iter().filter(|(known, _)| is_wanted(known)));
                if let (Some(key), []) = (key, &properties[..]) {
                    bail!(NotFound, "{} has no property '{key}'", table.name);
                }
                Listing::of(&properties)
                    .text("key", |it| it.0.clone())
                    .text("value", |it| it.1.clone())
                    .output()
            }
            Show::Columns(table) => Listing::of(&self.find(table)?.columns)
                .text("col_name", |it| it.name.clone())
                .output(),
            Show::Snapshot(table) => {
                let table = self.find(table)?;
                check_transactional(&table, "SHOW SNAPSHOT")?;
                Listing::of(&[self.lookup()?.reader()?.snapshot(table.id)?])
                    .text("valid_write_ids", |snapshot| {
                        snapshot.write_ids_for_listing().to_string()
                    })
                    .text("valid_txns", |snapshot| snapshot.txns.to_string())
                    .number("version", |snapshot| snapshot.version as i64)
                    .output()
            }
            Show::History { table, limit } => self.describe_history(table, *limit),
            Show::Transactions => Listing::of(&self.transactions()?)
                .number("txnid", |txn| txn.id.0)
                .text("state", |txn| {
                    if txn.aborted.is_some() { "ABORTED" } else { "OPEN" }.to_owned()
                })
                .time("startedtime", |txn| txn.started)
                .time("lastheartbeattime", |txn| txn.last_heartbeat)
                .text("type", |txn| {
                    if txn.is_compaction { "COMPACTION" } else { "DEFAULT" }.to_owned()
                })
                .text("abort_reason", |txn| txn.aborted.clone())
                .output(),
            Show::Locks { table } => self.show_locks(table.as_ref()),
            Show::Compactions => self.show_compactions(),
            Show::Create(table) => self.show_create(table),
            Show::Table { table, extended } => self.describe_table(table, *extended),
            Show::Query(query) => self.describe_query(query),
            Show::Database { name, extended } => self.describe_database(name, *extended),
        }
    }

    fn show_tables(
        &self,
        database: Option<&Word>,
        like: &Option<String>,
        which: Listed,
    ) -> Result<Output> {
        let name = match database {
            Some(name) => self.database(name)?.name,
            None => self.database.into(),
        };
        if which != Listed::Dropped {
            let mut tables = self.lookup()?.tables(&name)?;
            tables.retain(|table| {
                matches(like, &table.name.table)
                    && (which == Listed::All || table.kind == TableKind::View)
            });
            return Listing::of(&tables)
                .text("tab_name", |table| table.name.table.clone())
                .output();
        }
        let mut dropped =
            self.connection.as_ref().map_or(Ok(Vec::new()), |it| it.dropped_tables())?;
        dropped.retain(|it| {
            fold_case(&it.table.name.database) == fold_case(&name)
                && matches(like, &it.table.name.table)
        });
        Listing::of(&dropped)
            .text("tab_name", |it| it.table.name.table.clone())
            .time("dropped_at", |it| it.time)
            .time("expires_at", |it| it.expires)
            .output()
    }

    fn transactions(&self) -> Result<Vec<TxnInfo>> {
        self.connection.as_ref().map_or(Ok(Vec::new()), |connection| connection.transactions())
    }

    /// The names of those of the tables that are committed and not dropped.
    fn names_of(
        &self,
        tables: impl Iterator<Item = TableId>,
    ) -> Result<BTreeMap<TableId, TableName>> {
        let mut names = BTreeMap::new();
        for id in tables {
            names.extend(self.connection()?.name_of(id)?.map(|name| (id, name)));
        }
        Ok(names)
    }

    fn show_locks(&self, table: Option<&Name>) -> Result<Output> {
        let (only, transactions) =
            (table.map(|name| self.find(name)).transpose()?, self.transactions()?);
        let mut locks = Vec::from_iter(transactions.iter().flat_map(|txn| {
            let held = txn.locks.iter().map(move |lock| (txn, lock, "ACQUIRED"));
            held.chain(txn.waiting_for.iter().map(move |lock| (txn, lock, "WAITING")))
        }));
        locks.retain(|(_, lock, _)| {
            only.as_ref().is_none_or(|table| lock.resource.table == Some(table.id))
        });
        let names = self.names_of(locks.iter().filter_map(|(_, lock, _)| lock.resource.table))?;
        let name = |id: Option<TableId>| names.get(&id?);
        Listing::of(&locks)
            .text("database", |(_, lock, _)| {
                name(lock.resource.table).map_or(&lock.resource.database, |it| &it.database).clone()
            })
            .text("table", |(_, lock, _)| {
                name(lock.resource.table)
                    .map(|it| it.table.clone())
                    .or(lock.resource.new_name.clone())
            })
            // As in Hive. Skep locks whole tables.
            .text("partition", |_| None::<String>)
            .text("lock_state", |(.., state)| state.to_string())
            .text("lock_type", |(_, lock, _)| {
                String::from(match lock.kind {
                    LockKind::SharedRead => "SHARED_READ",
                    LockKind::SharedWrite => "SHARED_WRITE",
                    LockKind::ExclusiveWrite => "EXCL_WRITE",
                    LockKind::Exclusive => "EXCLUSIVE",
                })
            })
            .number("transaction_id", |(txn, ..)| txn.id.0)
            .time("last_heartbeat", |(txn, ..)| txn.last_heartbeat)
            .output()
    }

    fn show_compactions(&self) -> Result<Output> {
        let compactions = self.connection.as_ref().map_or(Ok(Vec::new()), |it| it.compactions())?;
        let names = self.names_of(compactions.iter().map(|it| it.table))?;
        Listing::of(&compactions)
            .number("compactionid", |it| it.id.0 as i64)
            .text("dbname", |it| names.get(&it.table).map(|name| name.database.clone()))
            .text("tabname", |it| names.get(&it.table).map(|name| name.table.clone()))
            .text("partname", |it| Some(it.partition.clone()).filter(|path| !path.is_empty()))
            .text("type", |it| {
                if it.kind == CompactionKind::Major { "MAJOR" } else { "MINOR" }.to_owned()
            })
            .text("state", |it| {
                String::from(match it.state {
                    CompactionState::Initiated => "initiated",
                    CompactionState::Working => "working",
                    CompactionState::ReadyForCleaning => "ready for cleaning",
                    CompactionState::Succeeded => "succeeded",
                    CompactionState::Failed => "failed",
                    CompactionState::Refused => "refused",
                })
            })
            .time("enqueuetime", |it| it.queued)
            .time("starttime", |it| it.started)
            .number("duration", |it| {
                it.ended.zip(it.started).map(|(end, start)| end.saturating_sub(start) as i64)
            })
            .text("errormessage", |it| it.error.clone())
            .number("txnid", |it| it.txn.map(|txn| txn.0))
            .output()
    }
}

/// Hive's patterns: `*` or `%` for any text, and `|` between alternatives.
fn matches(pattern: &Option<String>, name: &str) -> bool {
    let name = fold_case(name);
    let fits = |pattern: &str| {
        let mut parts = pattern.trim().split(['*', '%']);
        let (first, last) = (parts.next().unwrap_or_default(), parts.next_back());
        let rest = name
            .strip_prefix(first)
            .and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)));
        rest.is_some_and(|rest| last.map_or(rest.is_empty(), |last| rest.ends_with(last)))
    };
    pattern.as_ref().is_none_or(|pattern| fold_case(pattern).split('|').any(fits))
}
