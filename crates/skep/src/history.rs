//! Reading a table's past: its commits, its old versions and its change feed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use skep_core::{Millis, Result, TableDef, TableId, TableKind, TableSnapshot, bail};
use skep_delta::{ForeignCommit, ForeignVersion};
use skep_reader::{Feed, Stamp};
use skep_txn::{AsOf, CommitRecord, WriteKind};

use crate::connection::Connection;
use crate::reader::{Contents, Reader};
use crate::{Scan, Table};

/// The metastore is asked for this many commit records at a time, so that no writer waits long.
const PAGE: u64 = 1000;

pub(crate) fn at_time(time: SystemTime) -> AsOf {
    let micros = |span: std::time::Duration| i64::try_from(span.as_micros()).unwrap_or(i64::MAX);
    AsOf::Time(time.duration_since(UNIX_EPOCH).map_or_else(|it| -micros(it.duration()), micros))
}

impl Table {
    /// The versions that can be read, newest first: `version`, `timestamp` in UTC, `operation`,
    /// `txn_id`, `write_ids`, `rows_inserted`, `rows_updated`, `rows_deleted`, `app_id` and `app_version`.
    pub fn history(&self) -> Result<RecordBatch> {
        self.reader()?.history(self.id, u64::MAX)
    }

    /// The rows that the versions from `from` to `to`, or to the latest, added and removed. Both are
    /// included. The rows come in no order, each with its `_change_type` (`insert`, `delete`,
    /// `update_preimage` or `update_postimage`), `_commit_version` and `_commit_timestamp`.
    pub fn changes(&self, from: u64, to: Option<u64>) -> Result<Scan> {
        let reader = self.reader()?;
        let feed = reader.feed(self.id, AsOf::Version(from), to.map(AsOf::Version))?;
        reader.scan(self.id, &Contents::Changes(feed), &Default::default())
    }
}

impl Connection {
    /// Calls `visit` with each of these versions that is still on record, oldest first.
    pub(crate) fn for_each_commit(
        &self,
        table: TableId,
        versions: Range<u64>,
        mut visit: impl FnMut(CommitRecord),
    ) -> Result<()> {
        for first in versions.clone().step_by(PAGE as usize) {
            let page = first..versions.end.min(first + PAGE);
            self.metastore.commits(table, page)?.into_iter().for_each(&mut visit);
        }
        Ok(())
    }
}

impl Reader {
    /// The newest version of a table, if it is another writer's.
    fn foreign_log(&self, id: TableId) -> Result<Option<Arc<ForeignVersion>>> {
        let table = match self.new_table(id) {
            Some(new) => new.clone(),
            None => self.connection().metastore.table(Some(self.pin.id), id)?,
        };
        table.is_foreign().then(|| self.foreign(&table)).transpose()
    }

    fn check_has_history(&self, id: TableId) -> Result<()> {
        let table = match self.new_table(id) {
            Some(new) => bail!(Invalid, "{} has no history until it is committed", new.name),
            None => self.connection().metastore.table(Some(self.pin.id), id)?,
        };
        table.check_not_foreign()?;
        match table.kind {
            TableKind::View => bail!(Invalid, "{} is a view, and has no history", table.name),
            TableKind::Plain => {
                bail!(Invalid, "{} is a table of plain files, and has no history", table.name)
            }
            _ => Ok(()),
        }
    }

    /// The newest `limit` rows of [`Table::history`].
    pub fn history(&self, id: TableId, limit: u64) -> Result<RecordBatch> {
        if let Some(latest) = self.foreign_log(id)? {
            return describe(latest.history(limit)?.into_iter().map(Line::from).collect());
        }
        self.check_has_history(id)?;
        let (oldest, latest) =
            self.connection().metastore.kept_versions(self.pin.id, id)?.into_inner();
        let (versions, mut commits) =
            (oldest.max((latest + 1).saturating_sub(limit))..latest + 1, Vec::new());
        self.connection().for_each_commit(id, versions, |commit| commits.push(commit))?;
        describe(commits.into_iter().rev().map(Line::from).collect())
    }

    /// As [`past`](Self::past), also for another writer's table: the definition then, and what to read.
    pub fn past_contents(&self, id: TableId, as_of: AsOf) -> Result<(Arc<TableDef>, Contents)> {
        if let Some(latest) = self.foreign_log(id)? {
            let version = latest.at(as_of)?;
            return Ok((version.table.clone(), Contents::Foreign(Arc::new(version))));
        }
        let snapshot = self.past(id, as_of)?;
        Ok((snapshot.table.clone(), Contents::Committed(snapshot)))
    }

    /// A table at a version that this reader sees, with the definition that it had then. Its files are
    /// kept for as long as the reader's own.
    pub fn past(&self, id: TableId, as_of: AsOf) -> Result<TableSnapshot> {
        self.check_has_history(id)?;
        let snapshot = self.connection().metastore.past(self.pin.id, id, as_of)?;
        self.check_in_place(&snapshot.table).map(|()| snapshot)
    }

    /// The changes between two points, both included, with their files kept in the same way.
    pub fn feed(&self, id: TableId, from: AsOf, to: Option<AsOf>) -> Result<Feed> {
        if let Some(latest) = self.foreign_log(id)? {
            bail!(
                Invalid,
                "table_changes cannot read {}, which is another writer's Delta table; compare two \
                 of its versions with VERSION AS OF",
                latest.table.name
            );
        }
        self.check_has_history(id)?;
        let mut span = self.connection().metastore.changes(self.pin.id, id, from, to)?;
        self.check_in_place(&span.snapshot.table)?;
        let (mut writes, mut creation) = (BTreeMap::new(), None);
        let mut replaced: BTreeMap<u64, Arc<TableDef>> = BTreeMap::new();
        self.for_each_pinned_commit(id, span.versions, |commit| {
            let stamp = |is_update| Stamp { version: commit.version, time: commit.time, is_update };
            let of_writes =
                commit.writes.iter().map(|(id, kind)| (*id, stamp(*kind == WriteKind::Update)));
            match commit.version {
                0 => creation = Some(stamp(false)),
                _ => writes.extend(of_writes),
            }
            replaced.extend(span.replaced.remove(&commit.seq).map(|old| (commit.version, old)));
        })?;
        Ok(Feed { snapshot: span.snapshot, writes: Arc::new(writes), creation, replaced })
    }

    /// For versions whose records the pin keeps, unless it has timed out.
    pub(crate) fn for_each_pinned_commit(
        &self,
        id: TableId,
        versions: Range<u64>,
        visit: impl FnMut(CommitRecord),
    ) -> Result<()> {
        self.connection().for_each_commit(id, versions, visit)?;
        self.connection().metastore.version(Some(self.pin.id), id).map(drop)
    }
}

/// A row of DESCRIBE HISTORY.
struct Line {
    version: u64,
    time: Millis,
    operation: Option<String>,
    txn: Option<i64>,
    write_ids: Option<String>,
    /// Inserted, updated and deleted.
    rows: [Option<i64>; 3],
    app: Option<(String, i64)>,
}

impl From<CommitRecord> for Line {
    fn from(commit: CommitRecord) -> Self {
        let counts = [commit.counts.inserted, commit.counts.updated, commit.counts.deleted];
        Self {
            version: commit.version,
            time: commit.time,
            operation: Some(commit.operations.join(", ")),
            txn: Some(commit.txn.0),
            write_ids: Some(Vec::from_iter(commit.writes.keys().map(i64::to_string)).join(",")),
            rows: counts.map(|count| count.try_into().ok()),
            app: commit.app.map(|app| (app.app_id, app.version)),
        }
    }
}

impl From<ForeignCommit> for Line {
    fn from(ForeignCommit { version, time, operation, rows, app }: ForeignCommit) -> Self {
        Self { version, time, operation, txn: None, write_ids: None, rows, app }
    }
}

fn describe(lines: Vec<Line>) -> Result<RecordBatch> {
    let number = |value: fn(&Line) -> Option<i64>| -> ArrayRef {
        Arc::new(Int64Array::from_iter(lines.iter().map(value)))
    };
    let text = |value: fn(&Line) -> Option<&String>| -> ArrayRef {
        Arc::new(StringArray::from_iter(lines.iter().map(value)))
    };
    let times = lines.iter().map(|it| i64::try_from(it.time).ok()?.checked_mul(1000));
    let columns = [
        ("version", number(|it| it.version.try_into().ok())),
        ("timestamp", Arc::new(TimestampMicrosecondArray::from_iter(times))),
        ("operation", text(|it| it.operation.as_ref())),
        ("txn_id", number(|it| it.txn)),
        ("write_ids", text(|it| it.write_ids.as_ref())),
        ("rows_inserted", number(|it| it.rows[0])),
        ("rows_updated", number(|it| it.rows[1])),
        ("rows_deleted", number(|it| it.rows[2])),
        ("app_id", text(|it| Some(&it.app.as_ref()?.0))),
        ("app_version", number(|it| Some(it.app.as_ref()?.1))),
    ];
    Ok(RecordBatch::try_from_iter_with_nullable(
        columns.map(|(name, values)| (name, values, true)),
    )?)
}
